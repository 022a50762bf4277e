apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpolicies.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: WorkloadPolicy
    plural: workloadpolicies
    shortNames:
    - swp
    - wp
    singular: workloadpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: ..['status','spec','metadata'].name
      name: Engine-Name
      type: string
    - jsonPath: .spec.groupRef.name
      name: Group
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.enabled
      name: Enabled
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Engaged")].status
      name: Engaged
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.overrides[0].schedule
      name: Schedule
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A workload policy: conditions on a running query, and an action."
        properties:
          spec:
            properties:
              action:
                description: What happens to a query that meets the conditions, or is big during an overload.
                enum:
                - CancelQuery
                - SetSessionVariable
                - RejectBigQueries
                type: string
              adopt:
                description: >-
                  Set this to true to take over something that already exists in the engine.
                  Defaults to false.
                type: boolean
              allQueries:
                description: >-
                  Set this to true, instead of groupRef, to watch every query in the cluster.
                  That includes the queries of your dashboards.
                type: boolean
              clusterRef:
                description: The EngineCluster that this belongs to. Immutable.
                properties:
                  name:
                    description: The `metadata.name` of the resource.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      The namespace of the resource. Defaults to this one. A reference to another
                      namespace's cluster needs an EngineTenant there.
                    maxLength: 63
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: clusterRef is immutable
                  rule: self == oldSelf
              conditions:
                description: The policy acts on a query that meets all of these conditions.
                items:
                  properties:
                    metric:
                      description: >-
                        What to measure. Times, rows and bytes are measured on each backend, not summed
                        over the query.
                      enum:
                      - QueryTime
                      - BeScanRows
                      - BeScanBytes
                      - BeScanBytesFromRemoteStorage
                      - QueryBeMemoryBytes
                      - CpuTime
                      - Username
                      type: string
                    operator:
                      enum:
                      - ">"
                      - ">="
                      - "="
                      - <=
                      - <
                      type: string
                    value:
                      description: "What to compare the metric with: a duration for QueryTime and CpuTime, a quantity such as 100Mi for bytes, a number of rows, or a user name."
                      maxLength: 128
                      minimum: 0.0
                      pattern: >-
                        ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$|^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^\pL[\pL0-9._-]*$
                      x-kubernetes-int-or-string: true
                  required:
                  - metric
                  - operator
                  - value
                  type: object
                  x-kubernetes-validations:
                  - message: value of QueryTime must be a duration with a unit, such as 60s
                    rule: "!(self.metric == 'QueryTime') || (type(self.value) == string && (self.value.endsWith('s') || self.value.endsWith('m') || self.value.endsWith('h')) && duration(self.value) >= duration('0s'))"
                  - message: value of CpuTime must be a duration with a unit, such as 60s
                    rule: "!(self.metric == 'CpuTime') || (type(self.value) == string && (self.value.endsWith('s') || self.value.endsWith('m') || self.value.endsWith('h')) && duration(self.value) >= duration('0s'))"
                  - message: value of BeScanRows must be a whole number
                    rule: "!(self.metric == 'BeScanRows') || (type(self.value) == int || !self.value.matches(r'\\D'))"
                  - message: value must be a number of bytes, such as 100Mi
                    rule: "!(self.metric in ['BeScanBytes', 'BeScanBytesFromRemoteStorage', 'QueryBeMemoryBytes']) || (type(self.value) == int || self.value < 'A' && !self.value.endsWith('m') && isQuantity(self.value))"
                  - message: value of Username must be a user name
                    rule: "!(self.metric == 'Username') || (type(self.value) == string && self.value.matches(r'^\\pL'))"
                  - message: operator of Username must be =
                    rule: self.metric != 'Username' || self.operator == '='
                maxItems: 16
                minItems: 1
                type: array
              deletionPolicy:
                description: >-
                  What happens in the engine when you delete this resource. Delete removes what
                  the resource manages, and Retain leaves it in place. Defaults to Retain if the
                  resource adopted something, and otherwise to Delete.
                enum:
                - Delete
                - Retain
                type: string
              enabled:
                default: true
                description: Set this to false to keep the policy but stop it from acting. Defaults to true.
                type: boolean
              expiresAt:
                description: From this RFC 3339 time on, the policy acts as if it were disabled.
                format: date-time
                maxLength: 64
                pattern: ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$
                type: string
              groupRef:
                description: The WorkloadGroup whose queries are watched, in every one of its compute groups.
                properties:
                  name:
                    description: The `metadata.name` of the resource.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      The namespace of the resource. Defaults to this one. A reference to another
                      namespace's cluster needs an EngineTenant there.
                    maxLength: 63
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              name:
                description: The policy's name in the engine. Defaults to `metadata.name`. Immutable.
                maxLength: 64
                pattern: ^\pL[\pL0-9_-]{0,63}$
                type: string
              overload:
                description: >-
                  Says when the action RejectBigQueries applies, and which queries count as big.
                  That action takes this instead of conditions.
                properties:
                  bigQueryPartitions:
                    description: A query is big if it scans more partitions of one table than this.
                    format: int64
                    minimum: 1.0
                    type: integer
                  bigQueryRows:
                    description: >-
                      A query is big if it scans more rows than this. Doris counts one table's rows
                      before filters.
                    format: int64
                    minimum: 1.0
                    type: integer
                  engageAt:
                    description: >-
                      Big queries are refused once the ratio of waiting to running queries, waiting /
                      max(running, 1), reaches this. Defaults to 1, or to 50 where Kylin's tasks are
                      counted.
                    format: double
                    minimum: 0.01
                    type: number
                  hold:
                    description: >-
                      How long the load must stay low before big queries are allowed again. The time
                      doubles whenever the overload returns soon after, up to 16 times this value, and
                      the added time ends once the engine refuses far fewer queries. By default it is
                      5s at first, and then 1m to 8m.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 10m, up to 596h
                      rule: duration(self) <= duration('596h')
                  releaseAt:
                    description: >-
                      Big queries are allowed again once the ratio has stayed at or below this for
                      the time in `hold`. Defaults to half of engageAt.
                    format: double
                    minimum: 0.0
                    type: number
                  watchGroupRef:
                    description: The WorkloadGroup whose queue is watched. Defaults to groupRef.
                    properties:
                      name:
                        description: The `metadata.name` of the resource.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: >-
                          The namespace of the resource. Defaults to this one. A reference to another
                          namespace's cluster needs an EngineTenant there.
                        maxLength: 63
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: releaseAt must be below engageAt
                  rule: "!has(self.engageAt) || !has(self.releaseAt) || self.releaseAt < self.engageAt"
              priority:
                description: >-
                  If several policies with the same action match a query, the one with the
                  highest priority acts. Defaults to 0.
                format: uint8
                maximum: 100.0
                minimum: 0.0
                type: integer
              sessionVariables:
                additionalProperties:
                  maxLength: 128
                  pattern: ^[a-zA-Z0-9_.:/+-]+$
                  type: string
                description: The variables that SetSessionVariable sets, by name.
                maxProperties: 16
                minProperties: 1
                type: object
            required:
            - action
            - clusterRef
            type: object
            x-kubernetes-validations:
            - message: "set either groupRef or allQueries: true"
              rule: has(self.groupRef) != (has(self.allQueries) && self.allQueries)
            - message: sessionVariables goes with action SetSessionVariable, and only with it
              rule: (self.action == 'SetSessionVariable') == has(self.sessionVariables)
            - message: "action SetSessionVariable takes allQueries: true and Username conditions only"
              rule: >-
                self.action != 'SetSessionVariable' || !has(self.groupRef) &&
                (!has(self.conditions) || self.conditions.all(c, c.metric == 'Username'))
            - message: >-
                action RejectBigQueries takes overload, and no conditions or priority; the
                other actions take conditions
              rule: "self.action == 'RejectBigQueries' ? has(self.overload) && !has(self.conditions) && !has(self.priority) : has(self.conditions) && !has(self.overload)"
            - message: >-
                overload needs bigQueryRows or bigQueryPartitions, to tell big queries from
                small ones
              rule: "!has(self.overload) || !has(self.groupRef) || has(self.overload.bigQueryRows) || has(self.overload.bigQueryPartitions)"
          status:
            default:
              observedGeneration: -1
            properties:
              appliedGeneration:
                description: >-
                  The last generation that was Ready. It is set only while the resource is not
                  Ready.
                format: int64
                type: integer
              claim:
                description: >-
                  A copy of the claim annotation, kept here because `kubectl replace` removes
                  annotations.
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: What is wrong, and how to fix it.
                      type: string
                    observedGeneration:
                      default: 0
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              gates:
                description: The state of each overload gate that has ever engaged.
                items:
                  properties:
                    engaged:
                      type: boolean
                    hold:
                      description: >-
                        How long the load had to stay low before a release, the last time that the gate
                        engaged.
                      type: string
                    node:
                      description: The query node, on an engine where each has a gate of its own.
                      type: string
                    since:
                      description: When the gate last engaged or released.
                      format: date-time
                      type: string
                  required:
                  - engaged
                  - hold
                  - since
                  type: object
                type: array
              name:
                description: If the resource is a tenant's, its name in the engine, with the tenant's prefix.
                type: string
              observedGeneration:
                default: 0
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  resource.
                format: int64
                type: integer
              overrides:
                description: >-
                  The fields in which the engine follows a schedule or the expiry, instead of the
                  spec.
                items:
                  properties:
                    field:
                      type: string
                    schedule:
                      description: The WorkloadSchedule that sets the field. Without one, the resource has expired.
                      type: string
                    value:
                      type: string
                  required:
                  - field
                  - value
                  type: object
                type: array
              pending:
                description: In Observe mode or during a pause, the statements that would be sent.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: WorkloadPolicy
        type: object
        x-kubernetes-validations:
        - message: "metadata.name does not fit the engine (no dot, no leading digit, at most 64 long): set spec.name"
          rule: has(self.spec.name) || self.metadata.name.matches('^[a-z][a-z0-9-]{0,63}$')
        - message: spec.name is immutable
          rule: "(has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)"
    served: true
    storage: true
    subresources:
      status: {}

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
    - wp
    singular: workloadpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.groupRef.name
      name: Group
      type: string
    - jsonPath: .spec.action
      name: Action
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
                description: What happens when they do.
                enum:
                - CancelQuery
                - SetSessionVariable
                type: string
              adopt:
                description: Take over what already exists in the engine. Defaults to false.
                type: boolean
              allQueries:
                description: True to watch every query of the cluster, the dashboard's included.
                type: boolean
              clusterRef:
                description: The EngineCluster that this belongs to. Immutable.
                properties:
                  name:
                    description: Its `metadata.name`.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: clusterRef is immutable
                  rule: self == oldSelf
              conditions:
                description: All of these must hold.
                items:
                  properties:
                    metric:
                      description: Times, rows and bytes are measured on each backend, not summed over the query.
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
                      description: >-
                        A duration for QueryTime and CpuTime, a quantity for bytes, a number of rows,
                        or a user name.
                      maxLength: 128
                      minimum: 0.0
                      x-kubernetes-int-or-string: true
                  required:
                  - metric
                  - operator
                  - value
                  type: object
                  x-kubernetes-validations:
                  - message: value of QueryTime must be a duration with a unit, such as 60s
                    rule: "!(self.metric == 'QueryTime') || (type(self.value) == string ? self.value.matches(r'^([0-9]+(\\.[0-9]+)?(ms|s|m|h))+$') : false)"
                  - message: value of CpuTime must be a duration with a unit, such as 60s
                    rule: "!(self.metric == 'CpuTime') || (type(self.value) == string ? self.value.matches(r'^([0-9]+(\\.[0-9]+)?(ms|s|m|h))+$') : false)"
                  - message: value of BeScanRows must be a whole number
                    rule: "!(self.metric == 'BeScanRows') || (type(self.value) == string ? self.value.matches(r'^[0-9]+$') : true)"
                  - message: value must be a number of bytes, such as 100Mi
                    rule: "!(self.metric in ['BeScanBytes', 'BeScanBytesFromRemoteStorage', 'QueryBeMemoryBytes']) || (type(self.value) == string ? self.value.matches(r'^[0-9]+(\\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$') : true)"
                  - message: value of Username must be a user name
                    rule: "!(self.metric == 'Username') || (type(self.value) == string ? self.value.matches(r'^\\pL[\\pL0-9._-]*$') : false)"
                  - message: operator of Username must be =
                    rule: self.metric != 'Username' || self.operator == '='
                maxItems: 16
                minItems: 1
                type: array
              deletionPolicy:
                description: >-
                  What deleting this resource does in the engine. Defaults to Retain if it
                  adopted something, else to Delete.
                enum:
                - Delete
                - Retain
                type: string
              enabled:
                description: Defaults to true.
                type: boolean
              groupRef:
                description: The WorkloadGroup whose queries are watched, in every one of its compute groups.
                properties:
                  name:
                    description: Its `metadata.name`.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              name:
                description: The policy's name in the engine. Defaults to `metadata.name`. Immutable.
                maxLength: 64
                pattern: ^\pL[\pL0-9_-]{0,63}$
                type: string
              priority:
                description: Among matching policies with the same action, the highest runs. Defaults to 0.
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
            - conditions
            type: object
            x-kubernetes-validations:
            - message: "set either groupRef or allQueries: true"
              rule: has(self.groupRef) != (has(self.allQueries) && self.allQueries)
            - message: sessionVariables goes with action SetSessionVariable, and only with it
              rule: (self.action == 'SetSessionVariable') == has(self.sessionVariables)
            - message: "action SetSessionVariable takes allQueries: true and Username conditions only"
              rule: >-
                self.action != 'SetSessionVariable' || !has(self.groupRef) &&
                self.conditions.all(c, c.metric == 'Username')
          status:
            default:
              observedGeneration: -1
            properties:
              appliedGeneration:
                description: While not Ready, the last generation that was.
                format: int64
                type: integer
              claim:
                description: A copy of the claim annotation, which outlives `kubectl replace`.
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
                      description: The thing at fault, and the remedy.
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
              observedGeneration:
                default: 0
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  resource.
                format: int64
                type: integer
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

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sqlblockrules.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: SqlBlockRule
    plural: sqlblockrules
    shortNames:
    - ssbr
    - sbr
    singular: sqlblockrule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: ..['status','spec','metadata'].name
      name: Engine-Name
      type: string
    - jsonPath: .spec.global
      name: Global
      type: boolean
    - jsonPath: .spec.enabled
      name: Enabled
      type: boolean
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
        description: A rule that refuses a query by its text, or by how much it would scan.
        properties:
          spec:
            properties:
              adopt:
                description: >-
                  Set this to true to take over something that already exists in the engine.
                  Defaults to false.
                type: boolean
              cardinality:
                description: The most rows that one table scan may read, as estimated before filters.
                format: int64
                minimum: 1.0
                type: integer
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
                description: >-
                  Set this to false to keep the rule but stop it from refusing anything. Defaults
                  to true.
                type: boolean
              expiresAt:
                description: From this RFC 3339 time on, the rule acts as if it were disabled.
                format: date-time
                maxLength: 64
                pattern: ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$
                type: string
              global:
                description: >-
                  Set this to true to apply the rule to every account. Otherwise it applies only
                  to accounts whose AccountRouting lists it.
                type: boolean
              name:
                description: The rule's name in the engine. Defaults to `metadata.name`. Immutable.
                maxLength: 64
                pattern: ^\pL[\pL0-9_-]{0,63}$
                type: string
              partitionNum:
                description: The most partitions that one table scan may read.
                format: int64
                minimum: 1.0
                type: integer
              requirePartitionFilter:
                description: Refuse a scan of a partitioned table that has no filter on its partitions.
                type: boolean
              samples:
                description: >-
                  Statements to try the rule on. A rule that gets one of them wrong is not
                  applied.
                properties:
                  mustMatch:
                    description: Statements that the rule is meant to refuse.
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 32
                    type: array
                  mustNotMatch:
                    description: Statements that the rule must let through.
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 32
                    type: array
                type: object
              sql:
                description: >-
                  A Java regular expression, searched anywhere in the statement. Begin with
                  `(?i)` to ignore case, as StarRocks always does.
                maxLength: 8192
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: >-
                    sql cannot be NULL or \N, which the engine reads as unset; put it in a group
                    such as (NULL)
                  rule: "!(self in ['NULL', '\\\\N'])"
              sqlDigest:
                description: "StarRocks 4.1: the Digest that the audit log shows for a statement. It ignores literals and comments, so it stands for all statements of one shape."
                maxLength: 32
                pattern: ^[0-9a-f]{32}$
                type: string
              sqlHash:
                description: The MD5 of the exact statement, in lower case.
                maxLength: 32
                pattern: ^[0-9a-f]{32}$
                type: string
              tabletNum:
                description: The most tablets that one table scan may read.
                format: int64
                minimum: 1.0
                type: integer
            required:
            - clusterRef
            type: object
            x-kubernetes-validations:
            - message: >-
                set exactly one of sql, sqlHash, sqlDigest, or scan limits (partitionNum,
                tabletNum, cardinality, requirePartitionFilter)
              rule: "[has(self.sql), has(self.sqlHash), has(self.sqlDigest), has(self.partitionNum) || has(self.tabletNum) || has(self.cardinality) || has(self.requirePartitionFilter) && self.requirePartitionFilter].exists_one(kind, kind)"
            - message: samples go with sql or sqlHash, not scan limits or sqlDigest
              rule: "!has(self.samples) || has(self.sql) || has(self.sqlHash)"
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
        title: SqlBlockRule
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

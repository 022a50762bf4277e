apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accountroutings.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: AccountRouting
    plural: accountroutings
    shortNames:
    - sar
    - ar
    singular: accountrouting
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .spec.defaultGroupRef.name
      name: Default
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
        description: >-
          The groups, block rules and limits of a user, of a role's members, or of all
          users.
        properties:
          spec:
            properties:
              adopt:
                description: >-
                  Set this to true to take over something that already exists in the engine.
                  Defaults to false.
                type: boolean
              allUsers:
                description: >-
                  Set this to true, instead of user or role, to cover every user but root, admin
                  and Sluice's own account. A user's or role's routing wins for each field that it
                  sets. Immutable.
                type: boolean
              blockRuleRefs:
                description: The SqlBlockRules that apply to the account's queries.
                items:
                  description: A resource in the same namespace.
                  properties:
                    name:
                      description: The `metadata.name` of the resource.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              classifiers:
                description: "StarRocks: only queries that match one of these classifiers are sent to defaultGroupRef. The routing's user or role is added to each classifier as a condition."
                items:
                  description: >-
                    Conditions that must all hold. Of the classifiers that match a query, the one
                    with the highest score wins.
                  properties:
                    db:
                      description: Matches queries that read these databases and no others.
                      items:
                        maxLength: 128
                        pattern: ^[a-zA-Z0-9_.:/+-]+$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    planCpuCostRange:
                      description: The planner's estimate of CPU cost, such as "[0, 1e9)".
                      maxLength: 64
                      pattern: ^\[ *[0-9.eE+-]+ *, *[0-9.eE+-]+ *\)$
                      type: string
                    planMemCostRange:
                      description: The planner's estimate of memory cost, such as "[0, 1e9)".
                      maxLength: 64
                      pattern: ^\[ *[0-9.eE+-]+ *, *[0-9.eE+-]+ *\)$
                      type: string
                    queryType:
                      description: The kinds of statement. Naming both also covers UPDATE and DELETE.
                      items:
                        enum:
                        - select
                        - insert
                        type: string
                      maxItems: 2
                      minItems: 1
                      type: array
                    role:
                      description: >-
                        Matches sessions in which this role is active. The routing's user must match as
                        well.
                      maxLength: 64
                      pattern: ^\pL[\pL0-9_-]{0,63}$
                      type: string
                    sourceIp:
                      description: The client's address as the frontend sees it, such as 10.0.0.0/24.
                      maxLength: 18
                      pattern: ^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$
                      type: string
                  type: object
                maxItems: 64
                minItems: 1
                type: array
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
              cpuResourceLimit:
                description: A relative cap on one query's scan threads.
                format: int32
                maximum: 2147483647.0
                minimum: -1.0
                type: integer
                x-kubernetes-validations:
                - message: must be positive, or -1 for the engine's choice
                  rule: self != 0
              defaultComputeGroup:
                description: >-
                  In cloud mode, the compute group that the user's queries run in. The user must
                  be allowed to use it.
                maxLength: 64
                pattern: ^[a-zA-Z][a-zA-Z0-9_]*$
                type: string
              defaultGroupRef:
                description: >-
                  The WorkloadGroup that queries run in unless they name another. On Doris its
                  use is granted too.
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
              deletionPolicy:
                description: >-
                  What happens in the engine when you delete this resource. Delete removes what
                  the resource manages, and Retain leaves it in place. Defaults to Retain if the
                  resource adopted something, and otherwise to Delete.
                enum:
                - Delete
                - Retain
                type: string
              exceptUsers:
                description: The users that allUsers leaves alone.
                items:
                  maxLength: 128
                  pattern: ^[\pL0-9_][\pL0-9._-]*$
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: set
              execMemLimit:
                description: How much memory one query may use on each backend, such as 2Gi.
                maxLength: 32
                minimum: -1.0
                pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    must be a number of bytes above 0 and below 8Ei, such as 100Mi, or -1 for no
                    limit
                  rule: "type(self) == string ? self.matches(r'^[0-9]+(\\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$') && quantity(self).asApproximateFloat() > 0.0 && quantity(self).asApproximateFloat() < 9223372036854775807.0 : self != 0"
              expiresAt:
                description: >-
                  At this RFC 3339 time, Sluice undoes the routing, and its users get their
                  earlier settings back.
                format: date-time
                maxLength: 64
                pattern: ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$
                type: string
              groupRefs:
                description: Further WorkloadGroups that the account may use.
                items:
                  description: An EngineCluster or a WorkloadGroup, which may be in another namespace.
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
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              host:
                description: The host part of the user's identity. Defaults to `%`. Immutable.
                maxLength: 253
                pattern: ^[a-zA-Z0-9._%:-]+$
                type: string
              insertTimeout:
                description: How long an INSERT may run.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be a whole number of seconds such as 30s or 10m, at least 1s
                  rule: duration(self) >= duration('1s') && duration(self).getMilliseconds() % 1000 == 0
                - message: must be at most 596523h, which is the most that the engine can store
                  rule: duration(self) <= duration('2147483647s')
              maxQueryInstances:
                description: How many fragment instances the user's queries may have at once.
                format: int32
                maximum: 2147483647.0
                minimum: -1.0
                type: integer
                x-kubernetes-validations:
                - message: must be positive, or -1 for the engine's choice
                  rule: self != 0
              maxUserConnections:
                description: How many connections the user may have to each frontend.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                type: integer
              parallelFragmentExecInstanceNum:
                description: How many instances of each fragment run on each backend.
                format: int32
                maximum: 2147483647.0
                minimum: -1.0
                type: integer
                x-kubernetes-validations:
                - message: must be positive, or -1 for the engine's choice
                  rule: self != 0
              priority:
                description: >-
                  If several routings set the same field for a user, the one with the highest
                  priority wins. Of equal priorities, a user's routing wins over a role's, and that
                  over allUsers. Defaults to 0.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              queryTimeout:
                description: >-
                  How long a query may run. On Doris 4.x, lowering it also ends queries that are
                  already running.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be a whole number of seconds such as 30s or 10m, at least 1s
                  rule: duration(self) >= duration('1s') && duration(self).getMilliseconds() % 1000 == 0
                - message: must be at most 596523h, which is the most that the engine can store
                  rule: duration(self) <= duration('2147483647s')
              resourceTags:
                description: >-
                  Outside cloud mode, the compute groups that the user's queries may run in. A
                  change takes effect at the next login.
                items:
                  maxLength: 64
                  pattern: ^[a-zA-Z][a-zA-Z0-9_]*$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              role:
                description: >-
                  A role that exists in the engine. Its members get these settings, except for
                  any setting that a member's own AccountRouting sets.
                maxLength: 64
                pattern: ^\pL[\pL0-9_-]{0,63}$
                type: string
              user:
                description: >-
                  A user that exists in the engine. Put a name that is all digits in quotes.
                  Immutable.
                maxLength: 128
                pattern: ^[\pL0-9_][\pL0-9._-]*$
                type: string
            required:
            - clusterRef
            type: object
            x-kubernetes-validations:
            - message: "set either user (with an optional host) or role, or allUsers: true; only with classifiers may all be left out"
              rule: "has(self.user) ? !has(self.role) : (has(self.role) || has(self.classifiers) || has(self.allUsers) && self.allUsers) && !has(self.host)"
            - message: allUsers takes the place of user, role and classifiers
              rule: "!(has(self.allUsers) && self.allUsers) || !has(self.user) && !has(self.role) && !has(self.classifiers)"
            - message: "exceptUsers needs allUsers: true"
              rule: "!has(self.exceptUsers) || has(self.allUsers) && self.allUsers"
            - message: allUsers is immutable
              rule: >-
                (has(self.allUsers) && self.allUsers) == (has(oldSelf.allUsers) &&
                oldSelf.allUsers)
            - message: classifiers need a defaultGroupRef to send queries to
              rule: "!has(self.classifiers) || has(self.defaultGroupRef)"
            - message: user, host and role are immutable
              rule: "(has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : has(self.role) ? has(oldSelf.role) && self.role == oldSelf.role : !has(self.classifiers) || !has(oldSelf.user) && !has(oldSelf.role)) && (has(self.host) ? self.host : '%') == (has(oldSelf.host) ? oldSelf.host : '%')"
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
        title: AccountRouting
        type: object
    served: true
    storage: true
    subresources:
      status: {}

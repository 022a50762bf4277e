apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadschedules.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: WorkloadSchedule
    plural: workloadschedules
    shortNames:
    - sws
    singular: workloadschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      type: string
    - jsonPath: .status.nextTransition
      name: Next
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
        description: Changes the limits of groups, and switches policies and rules, at certain times.
        properties:
          spec:
            properties:
              adopt:
                description: >-
                  Set this to true to take over something that already exists in the engine.
                  Defaults to false.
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
              deletionPolicy:
                description: >-
                  What happens in the engine when you delete this resource. Delete removes what
                  the resource manages, and Retain leaves it in place. Defaults to Retain if the
                  resource adopted something, and otherwise to Delete.
                enum:
                - Delete
                - Retain
                type: string
              expiresAt:
                description: From this RFC 3339 time on, the schedule is inactive.
                format: date-time
                maxLength: 64
                pattern: ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]\d\d:\d\d)$
                type: string
              groups:
                description: The groups that get other limits while the schedule is active.
                items:
                  properties:
                    groupRef:
                      description: The WorkloadGroup.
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
                    set:
                      description: The limits that take the place of the group's own. Its other limits stay.
                      minProperties: 1
                      properties:
                        cpuCoreLimit:
                          description: "StarRocks: the older name of cpuWeight. Despite its name, it is not a hard limit."
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        cpuHardLimit:
                          description: "Doris 2.1 and 3.x: the highest percentage of each backend's CPU that the group may use while the CPU mode is Hard. The groups with one tag may have up to 100% in total."
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        cpuShare:
                          description: "Before Doris 4: the group's weight when CPU is short, while the CPU mode is Soft."
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        cpuWeight:
                          description: "StarRocks: a relative share of CPU, up to a backend's number of cores, which is also the default."
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        cpuWeightPercent:
                          description: "StarRocks 4.1: a relative share of CPU, as a percentage of each backend's cores. Defaults to 100."
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        enableMemoryOvercommit:
                          description: "Before Doris 4: whether the group may exceed memoryLimit while the backend has memory to spare."
                          type: boolean
                        exclusiveCpuCores:
                          description: "StarRocks: how many cores of each backend are reserved for the group. The group uses no other cores."
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        exclusiveCpuPercent:
                          description: "StarRocks 4.1: the percentage of each backend's cores that is reserved for the group, up to 99. It is rounded down to whole cores, and the group uses no others."
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        maxConcurrency:
                          description: >-
                            How many queries may run at once. The limit applies to each Doris frontend, to
                            each Kylin node, or to a whole StarRocks cluster. On Doris, 0 lets no query run.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        maxCpuCores:
                          description: "StarRocks: new queries wait while the group uses more than this many cores on a backend. Queries that are already running are not slowed down. StarRocks 3.5 does not enforce it."
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        maxCpuPercent:
                          description: >-
                            The highest percentage of each backend's CPU that the group may use. It is
                            enforced only on backends that have a CPU cgroup.
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        maxMemoryPercent:
                          description: The highest percentage of each backend's memory that the group may use.
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        maxQueueSize:
                          description: >-
                            How many queries may wait on each frontend. If this is unset or 0, a query is
                            rejected when maxConcurrency queries are already running.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                        maxRemoteScanThreadNum:
                          description: The maximum number of threads that scan remote storage.
                          format: int32
                          maximum: 2147483647.0
                          minimum: -1.0
                          type: integer
                          x-kubernetes-validations:
                          - message: must be positive, or -1 for the engine's choice
                            rule: self != 0
                        memoryHighWatermark:
                          description: The share of the group's memory at which queries are paused.
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        memoryLimit:
                          description: "Before Doris 4: the group's percentage of each backend's memory. The groups with one tag may have up to 100% in total, of which the built-in group `normal` starts with 30%."
                          maxLength: 8
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100(\.0{1,4})?|[1-9][0-9]?(\.[0-9]{1,4})?|0\.0{0,3}[1-9][0-9]{0,3})%$
                          x-kubernetes-int-or-string: true
                        memoryLowWatermark:
                          description: The share of the group's memory at which queries begin to spill.
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        minCpuPercent:
                          description: >-
                            The percentage of each backend's CPU that is reserved for the group. The groups
                            of one compute group may reserve up to 100% in total.
                          maxLength: 4
                          maximum: 100.0
                          minimum: 0.0
                          pattern: ^(100|[1-9]?[0-9])%$
                          x-kubernetes-int-or-string: true
                        minMemoryPercent:
                          description: >-
                            The percentage of each backend's memory that is reserved for the group. The
                            groups of one compute group may reserve up to 100% in total.
                          maxLength: 4
                          maximum: 100.0
                          minimum: 0.0
                          pattern: ^(100|[1-9]?[0-9])%$
                          x-kubernetes-int-or-string: true
                        minRemoteScanThreadNum:
                          description: The minimum number of threads that scan remote storage.
                          format: int32
                          maximum: 2147483647.0
                          minimum: -1.0
                          type: integer
                          x-kubernetes-validations:
                          - message: must be positive, or -1 for the engine's choice
                            rule: self != 0
                        queueTimeout:
                          description: >-
                            How long a query may wait in the queue. If this is unset, it waits until its
                            query time-out, except on Doris 2.0, where it does not wait at all.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 10m, up to 596h
                            rule: duration(self) <= duration('596h')
                        readBytesPerSecond:
                          description: >-
                            How many bytes per second the group may read from each data directory, such as
                            100Mi.
                          maxLength: 32
                          minimum: -1.0
                          pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        remoteReadBytesPerSecond:
                          description: >-
                            How many bytes per second the group may read from remote storage on each
                            backend.
                          maxLength: 32
                          minimum: -1.0
                          pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        scanThreadNum:
                          description: The number of threads that scan local tables.
                          format: int32
                          maximum: 2147483647.0
                          minimum: -1.0
                          type: integer
                          x-kubernetes-validations:
                          - message: must be positive, or -1 for the engine's choice
                            rule: self != 0
                        slotMemoryPolicy:
                          description: How the group's memory is divided among its slots.
                          enum:
                          - none
                          - fixed
                          - dynamic
                          type: string
                        spillMemLimitThreshold:
                          description: "StarRocks: the share of the group's memory at which queries begin to spill."
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        spillThresholdHighWatermark:
                          description: "Early Doris 2.1 and 3.0: the share of the group's memory at which every query that can spill does so."
                          maxLength: 4
                          maximum: 100.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        spillThresholdLowWatermark:
                          description: "Early Doris 2.1 and 3.0: the share of the group's memory at which large queries begin to spill."
                          maxLength: 4
                          maximum: 100.0
                          minimum: -1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                      type: object
                  required:
                  - groupRef
                  - set
                  type: object
                maxItems: 64
                type: array
              policies:
                description: The policies that are switched on or off while the schedule is active.
                items:
                  properties:
                    enabled:
                      description: Takes the place of the policy's own `enabled`.
                      type: boolean
                    policyRef:
                      description: The WorkloadPolicy.
                      properties:
                        name:
                          description: The `metadata.name` of the resource.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - enabled
                  - policyRef
                  type: object
                maxItems: 64
                type: array
              priority:
                description: >-
                  If several active schedules set the same field, the one with the highest
                  priority wins, and of equal ones the older. Defaults to 0.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              rules:
                description: The block rules that are switched on or off while the schedule is active.
                items:
                  properties:
                    enabled:
                      description: Takes the place of the rule's own `enabled`.
                      type: boolean
                    ruleRef:
                      description: The SqlBlockRule.
                      properties:
                        name:
                          description: The `metadata.name` of the resource.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - enabled
                  - ruleRef
                  type: object
                maxItems: 64
                type: array
              timeZone:
                description: The time zone of the windows, by its IANA name, such as Europe/Berlin.
                maxLength: 64
                minLength: 1
                type: string
              windows:
                description: >-
                  The schedule is active during any of these. Without windows, it is always
                  active.
                items:
                  description: A stretch of time that recurs. It includes its start, and not its end.
                  properties:
                    days:
                      description: The days of the week on which it starts. Defaults to all of them.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    daysOfMonth:
                      description: >-
                        The days of the month on which it starts, where -1 is the last. Defaults to all
                        of them. If `days` is set too, a day must be in both lists.
                      items:
                        format: int32
                        maximum: 31.0
                        minimum: -31.0
                        type: integer
                      maxItems: 62
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    from:
                      description: >-
                        The local time at which it starts, such as "22:00". Defaults to the start of
                        the day.
                      maxLength: 5
                      pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    to:
                      description: >-
                        The local time at which it ends, which is on the next day unless it is later
                        than `from`. Defaults to the end of the day.
                      maxLength: 5
                      pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                  type: object
                maxItems: 16
                type: array
            required:
            - clusterRef
            type: object
            x-kubernetes-validations:
            - message: windows need a timeZone, such as Europe/Berlin or UTC
              rule: "!has(self.windows) || self.windows.size() == 0 || has(self.timeZone)"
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
              nextTransition:
                description: When the schedule next becomes active or inactive, if that is within 400 days.
                type: string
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
        title: WorkloadSchedule
        type: object
    served: true
    storage: true
    subresources:
      status: {}

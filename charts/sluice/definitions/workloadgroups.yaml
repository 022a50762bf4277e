apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadgroups.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: WorkloadGroup
    plural: workloadgroups
    shortNames:
    - swg
    - wg
    singular: workloadgroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: ..['status','spec','metadata'].name
      name: Engine-Name
      type: string
    - jsonPath: .spec.maxConcurrency
      name: Slots
      type: integer
    - jsonPath: .spec.maxQueueSize
      name: Queue
      type: integer
    - jsonPath: .spec['maxCpuPercent','cpuHardLimit']
      name: CPU
      type: string
    - jsonPath: .spec['maxMemoryPercent','memoryLimit']
      name: Memory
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
        description: "A workload group: slots, a queue, and shares of CPU, memory and IO."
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
              computeGroups:
                description: >-
                  The compute groups in which to create this group. If this is unset, it is
                  created in the default compute group.
                items:
                  maxLength: 64
                  pattern: ^[a-zA-Z][a-zA-Z0-9_]*$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: set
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
              deletionPolicy:
                description: >-
                  What happens in the engine when you delete this resource. Delete removes what
                  the resource manages, and Retain leaves it in place. Defaults to Retain if the
                  resource adopted something, and otherwise to Delete.
                enum:
                - Delete
                - Retain
                type: string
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
                minimum: 0.0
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
              memPool:
                description: "StarRocks 4.x: the groups that name one pool share one maxMemoryPercent, which each must state. The engine cannot change either field later."
                maxLength: 128
                pattern: ^[a-zA-Z0-9_.:/+-]+$
                type: string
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
              name:
                description: The group's name in the engine. Defaults to `metadata.name`. Immutable.
                maxLength: 64
                pattern: ^\pL[\pL0-9_-]{0,63}$
                type: string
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
                x-kubernetes-validations:
                - message: >-
                    must be a number of bytes above 0 and below 8Ei, such as 100Mi, or -1 for no
                    limit
                  rule: "type(self) == string ? self.matches(r'^[0-9]+(\\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$') && quantity(self).asApproximateFloat() > 0.0 && quantity(self).asApproximateFloat() < 9223372036854775807.0 : self != 0"
              remoteReadBytesPerSecond:
                description: >-
                  How many bytes per second the group may read from remote storage on each
                  backend.
                maxLength: 32
                minimum: -1.0
                pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    must be a number of bytes above 0 and below 8Ei, such as 100Mi, or -1 for no
                    limit
                  rule: "type(self) == string ? self.matches(r'^[0-9]+(\\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$') && quantity(self).asApproximateFloat() > 0.0 && quantity(self).asApproximateFloat() < 9223372036854775807.0 : self != 0"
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
                x-kubernetes-validations:
                - message: must be positive, or -1 for none
                  rule: type(self) == string || self != 0
              tag:
                description: "Doris 2.1 and 3.x: the group exists only on backends with this workload group tag."
                maxLength: 256
                pattern: ^[a-zA-Z][a-zA-Z0-9_-]{0,63}(,[a-zA-Z][a-zA-Z0-9_-]{0,63})*$
                type: string
              type:
                description: "StarRocks: the group's type, which the engine cannot change later. Defaults to normal."
                enum:
                - normal
                - short_query
                - mv
                type: string
              warehouses:
                description: "StarRocks 4.1: the warehouses in which the group has its share of CPU. If this is unset, it has it in all of them."
                items:
                  maxLength: 64
                  pattern: ^\pL[\pL0-9_-]{0,63}$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: set
            required:
            - clusterRef
            type: object
            x-kubernetes-validations:
            - message: minCpuPercent must not exceed maxCpuPercent
              rule: "!has(self.minCpuPercent) || !has(self.maxCpuPercent) || (type(self.minCpuPercent) == string ? int(self.minCpuPercent.replace('%', '')) : self.minCpuPercent) <= (type(self.maxCpuPercent) == string ? int(self.maxCpuPercent.replace('%', '')) : self.maxCpuPercent)"
            - message: minMemoryPercent must not exceed maxMemoryPercent
              rule: "!has(self.minMemoryPercent) || !has(self.maxMemoryPercent) || (type(self.minMemoryPercent) == string ? int(self.minMemoryPercent.replace('%', '')) : self.minMemoryPercent) <= (type(self.maxMemoryPercent) == string ? int(self.maxMemoryPercent.replace('%', '')) : self.maxMemoryPercent)"
            - message: memoryLowWatermark must not exceed memoryHighWatermark
              rule: "!has(self.memoryLowWatermark) || !has(self.memoryHighWatermark) || (type(self.memoryLowWatermark) == string ? int(self.memoryLowWatermark.replace('%', '')) : self.memoryLowWatermark) <= (type(self.memoryHighWatermark) == string ? int(self.memoryHighWatermark.replace('%', '')) : self.memoryHighWatermark)"
            - message: spillThresholdLowWatermark must not exceed spillThresholdHighWatermark
              rule: "!has(self.spillThresholdLowWatermark) || !has(self.spillThresholdHighWatermark) || (type(self.spillThresholdLowWatermark) == string ? int(self.spillThresholdLowWatermark.replace('%', '')) : self.spillThresholdLowWatermark) <= (type(self.spillThresholdHighWatermark) == string ? int(self.spillThresholdHighWatermark.replace('%', '')) : self.spillThresholdHighWatermark)"
            - message: set both minRemoteScanThreadNum and maxRemoteScanThreadNum, or neither
              rule: >-
                (has(self.minRemoteScanThreadNum) && self.minRemoteScanThreadNum > 0) ==
                (has(self.maxRemoteScanThreadNum) && self.maxRemoteScanThreadNum > 0)
            - message: minRemoteScanThreadNum must not exceed maxRemoteScanThreadNum
              rule: "!has(self.minRemoteScanThreadNum) || !has(self.maxRemoteScanThreadNum) || self.minRemoteScanThreadNum <= self.maxRemoteScanThreadNum"
            - message: >-
                set only one of cpuWeight, cpuCoreLimit, cpuWeightPercent, exclusiveCpuCores
                and exclusiveCpuPercent
              rule: "[has(self.cpuWeight), has(self.cpuCoreLimit), has(self.exclusiveCpuCores), has(self.cpuWeightPercent), has(self.exclusiveCpuPercent)].filter(set, set).size() <= 1"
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
              quota:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                  x-kubernetes-int-or-string: true
                description: If the group is a tenant's, the quota of that tenant.
                type: object
            type: object
        required:
        - spec
        title: WorkloadGroup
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

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: enginetenants.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: EngineTenant
    plural: enginetenants
    shortNames:
    - stn
    singular: enginetenant
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .status.used.groups
      name: Groups
      type: string
    - jsonPath: .status.used.maxConcurrency
      name: Slots
      type: string
    - jsonPath: .status.used['maxCpuPercent','cpuHardLimit']
      name: CPU
      type: string
    - jsonPath: .status.used['maxMemoryPercent','memoryLimit']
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
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Lets a team manage its own groups, policies, rules and users from its own
          namespaces.
        properties:
          spec:
            properties:
              allowShortQuery:
                description: "StarRocks: whether the team may have a group of type short_query. Defaults to false."
                type: boolean
              clusterRef:
                description: The EngineCluster to lend a part of. It is in the same namespace. Immutable.
                properties:
                  name:
                    description: The `metadata.name` of the resource.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: clusterRef is immutable
                  rule: self == oldSelf
              computeGroups:
                description: >-
                  The compute groups, resource tags, group tags and warehouses that the team may
                  name. Without any, its groups are in the default one.
                items:
                  maxLength: 64
                  pattern: ^[a-zA-Z][a-zA-Z0-9_]*$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              namePrefix:
                description: >-
                  What the names of the team's groups, policies and rules begin with in the
                  engine. Defaults to `metadata.name` and an underscore. Immutable.
                maxLength: 32
                minLength: 1
                pattern: ^\pL[\pL0-9_-]*$
                type: string
              namespaces:
                description: >-
                  The team's namespaces. Removing one undoes all that its resources have done in
                  the engine.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              quota:
                description: The most that the team's resources may add up to.
                properties:
                  cpuHardLimit:
                    description: The sum of the groups' cpuHardLimit. Defaults to 0.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  cpuShare:
                    description: The sum of the groups' cpuShare.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  cpuWeight:
                    description: The sum of the groups' cpuWeight or cpuCoreLimit.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  cpuWeightPercent:
                    description: The sum of the groups' cpuWeightPercent.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  exclusiveCpuCores:
                    description: The sum of the groups' exclusiveCpuCores. Defaults to 0.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  exclusiveCpuPercent:
                    description: The sum of the groups' exclusiveCpuPercent. Defaults to 0.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  groups:
                    description: How many WorkloadGroups. Unlimited if unset.
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  maxConcurrency:
                    description: The sum of the groups' maxConcurrency.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  maxCpuCores:
                    description: The sum of the groups' maxCpuCores.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  maxCpuPercent:
                    description: The sum of the groups' maxCpuPercent.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  maxMemoryPercent:
                    description: The sum of the groups' maxMemoryPercent.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  maxQueueSize:
                    description: The sum of the groups' maxQueueSize.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  maxRemoteScanThreadNum:
                    description: The sum of the groups' maxRemoteScanThreadNum.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  memoryLimit:
                    description: The sum of the groups' memoryLimit. Defaults to 0.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  minCpuPercent:
                    description: The sum of the groups' minCpuPercent. Defaults to 0.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  minMemoryPercent:
                    description: The sum of the groups' minMemoryPercent. Defaults to 0.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  minRemoteScanThreadNum:
                    description: The sum of the groups' minRemoteScanThreadNum.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  policies:
                    description: How many WorkloadPolicies. Unlimited if unset.
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  readBytesPerSecond:
                    description: The sum of the groups' readBytesPerSecond.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  remoteReadBytesPerSecond:
                    description: The sum of the groups' remoteReadBytesPerSecond.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  rules:
                    description: How many SqlBlockRules. Unlimited if unset.
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  scanThreadNum:
                    description: The sum of the groups' scanThreadNum.
                    maxLength: 32
                    minimum: 0.0
                    pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                    x-kubernetes-int-or-string: true
                  schedules:
                    description: How many WorkloadSchedules. Defaults to 4.
                    format: uint16
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                type: object
              roles:
                description: >-
                  The roles that the team may route. Properties are set only on those members who
                  are also in `users`.
                items:
                  maxLength: 64
                  pattern: ^\pL[\pL0-9_-]{0,63}$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              sharedGroupRefs:
                description: The WorkloadGroups of this namespace that the team may route its accounts to.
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
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              users:
                description: >-
                  The users that the team may route. An entry may have one `*`, which stands for
                  any text.
                items:
                  maxLength: 128
                  minLength: 1
                  pattern: ^[\pL0-9._-]*\*?[\pL0-9._-]*$
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
            required:
            - clusterRef
            - namespaces
            type: object
            x-kubernetes-validations:
            - message: namePrefix is immutable
              rule: "has(self.namePrefix) ? has(oldSelf.namePrefix) && self.namePrefix == oldSelf.namePrefix : !has(oldSelf.namePrefix)"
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
              used:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i|[eE][0-9]{1,2})?$|^[0-9]+(\.[0-9]+)?%$
                  x-kubernetes-int-or-string: true
                description: How much of each quota the tenant's resources use.
                type: object
            type: object
        required:
        - spec
        title: EngineTenant
        type: object
    served: true
    storage: true
    subresources:
      status: {}

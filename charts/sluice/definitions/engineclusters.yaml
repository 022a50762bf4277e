apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: engineclusters.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: EngineCluster
    plural: engineclusters
    shortNames:
    - seng
    - ec
    singular: enginecluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.engine
      name: Engine
      type: string
    - jsonPath: .spec.endpoint.host
      name: Host
      type: string
    - jsonPath: .spec.mode
      name: Mode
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
        description: One engine cluster that Sluice manages.
        properties:
          spec:
            properties:
              applyLimitInfoToSourceScanRowsEnabled:
                description: "Kylin, from its next restart: a scan directly below a LIMIT counts as no more rows than that."
                type: boolean
              autoAdjustBigQueryRowsThresholdEnabled:
                description: "Kylin, from its next restart: each node moves that threshold to the fewest rows that a slow query scanned."
                type: boolean
              backends:
                description: "Doris: selects the BE pods in this namespace. Sluice makes them privileged when they are created, so that they can enforce CPU settings."
                properties:
                  container:
                    description: With `selector`, the name of the container that runs the BE.
                    maxLength: 63
                    minLength: 1
                    type: string
                  dorisCluster:
                    description: Selects the BE and CN pods of this DorisCluster.
                    properties:
                      name:
                        description: The `metadata.name` of the resource.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  dorisDisaggregatedCluster:
                    description: Selects the compute pods of this DorisDisaggregatedCluster.
                    properties:
                      name:
                        description: The `metadata.name` of the resource.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  selector:
                    description: Selects the pods that have these labels. Set `container` as well.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: an empty selector would match every pod
                      rule: >-
                        has(self.matchLabels) && size(self.matchLabels) > 0 ||
                        has(self.matchExpressions) && size(self.matchExpressions) > 0
                type: object
                x-kubernetes-validations:
                - message: set one of dorisCluster, dorisDisaggregatedCluster and selector
                  rule: "[has(self.dorisCluster), has(self.dorisDisaggregatedCluster), has(self.selector)].exists_one(set, set)"
                - message: selector and container go together
                  rule: has(self.selector) == has(self.container)
              bigQueryDuration:
                description: "Kylin, from its next restart: a query that takes this long is slow."
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be a whole number of seconds such as 30s or 10m, at least 1s
                  rule: duration(self) >= duration('1s') && duration(self).getMilliseconds() % 1000 == 0
                - message: must be at most 596523h, which is the most that the engine can store
                  rule: duration(self) <= duration('2147483647s')
              bigQuerySourceScanRowsThreshold:
                description: "Kylin, from its next restart: a query that scans this many rows is big. -1 derives it from the executor cores."
                format: int64
                minimum: -1.0
                type: integer
              bigQueryThresholdUpdateInterval:
                description: "Kylin, from its next restart: how often the threshold is adjusted."
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be a whole number of seconds such as 30s or 10m, at least 1s
                  rule: duration(self) >= duration('1s') && duration(self).getMilliseconds() % 1000 == 0
                - message: must be at most 596523h, which is the most that the engine can store
                  rule: duration(self) <= duration('2147483647s')
              cpuMode:
                description: "Doris 2.1 and 3.x: Soft enforces each group's cpuShare, and Hard enforces its cpuHardLimit. Sluice switches to Hard only once every group has a cpuHardLimit."
                enum:
                - Soft
                - Hard
                type: string
              credentialsSecretRef:
                description: >-
                  A Secret with the keys `username` and `password`. The account needs an
                  administrator's rights, such as ADMIN_PRIV on Doris.
                properties:
                  name:
                    description: The `metadata.name` of the resource.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              drainTimeout:
                description: >-
                  How long a group's queries may take to finish before the group is dropped
                  anyway. Defaults to 5m.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 500ms, 30s or 10m, up to 596h
                  rule: duration(self) <= duration('596h')
              enableGroupLevelQueryQueue:
                description: "StarRocks: queries beyond a group's maxConcurrency wait instead of being rejected. It needs enable_query_queue_v2 to be false, and from 4.1 that is true by default."
                type: boolean
              enableQueryQueueLoad:
                description: "StarRocks: let loads wait in the cluster's queue."
                type: boolean
              enableQueryQueueSelect:
                description: "StarRocks: let SELECTs wait in the cluster's queue."
                type: boolean
              enableQueryQueueStatistic:
                description: "StarRocks: let statistics queries wait in the cluster's queue."
                type: boolean
              enableSqlBlacklist:
                description: "StarRocks and Kylin: turns on the rules that match SQL text. Sluice turns it on again after a StarRocks frontend restarts."
                type: boolean
              enableSqlDigest:
                description: "StarRocks: makes the frontends compute the digest of each statement, which rules with sqlDigest need. Sluice turns it on again after a frontend restarts."
                type: boolean
              endpoint:
                description: The address of any frontend, or of a Service in front of several.
                properties:
                  host:
                    description: An IP address or DNS name. A name without a dot is a Service in this namespace.
                    maxLength: 253
                    pattern: ^[a-zA-Z0-9._:-]+$
                    type: string
                  port:
                    default: 9030
                    description: The frontend's query port, or Kylin's HTTP port.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - host
                type: object
              engine:
                description: The engine that you expect at the endpoint. If this is unset, Sluice detects it.
                enum:
                - Doris
                - SelectDB
                - StarRocks
                - Kylin
                type: string
              grants:
                default: Managed
                description: "Doris: who grants the use of workload groups. With Managed, Sluice does. With External, it leaves grants to another system, such as Ranger."
                enum:
                - Managed
                - External
                type: string
              mode:
                default: Apply
                description: >-
                  In Apply mode, Sluice changes the engine to match your resources. In Observe
                  mode it only reports what it would change, except that it still releases an engaged
                  overload gate.
                enum:
                - Apply
                - Observe
                type: string
              queryLimitEnabled:
                description: "Kylin, from its next restart: schedule small queries ahead of big ones."
                type: boolean
              queryQueueConcurrencyLimit:
                description: "StarRocks: how many queries may run at once in the cluster. 0 means no limit."
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              queryQueueCpuUsedPermilleLimit:
                description: "StarRocks: queries wait while a backend's CPU use, in thousandths, is above this. 0 means no limit."
                format: int32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              queryQueueMaxQueuedQueries:
                description: "StarRocks: how many queries may wait, over all groups. If this resource turns a queue on, it defaults to 0, which means no limit."
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              queryQueueMemUsedPctLimit:
                description: "StarRocks: queries wait while a backend uses more than this percentage of its memory. 0 means no limit."
                maxLength: 4
                maximum: 100.0
                minimum: 0.0
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              queryQueuePendingTimeout:
                description: "StarRocks: how long a query may wait. Before 4.0.6, a query that runs for longer is no longer counted against any limit."
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be a whole number of seconds such as 30s or 10m, at least 1s
                  rule: duration(self) >= duration('1s') && duration(self).getMilliseconds() % 1000 == 0
                - message: must be at most 596523h, which is the most that the engine can store
                  rule: duration(self) <= duration('2147483647s')
              rejectionInterval:
                description: >-
                  How often to count rejections and queue time-outs for the metrics. Defaults to
                  1m. Set 0s to turn counting off.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be 0s, or from 1s to 1h
                  rule: >-
                    duration(self) == duration('0s') || duration(self) >= duration('1s') &&
                    duration(self) <= duration('1h')
              resyncInterval:
                description: How often Sluice checks the engine for changes made by others. Defaults to 10s.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be from 1s to 24h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
              sampleInterval:
                description: How often to sample the queues for the metrics. Defaults to 2s.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be from 100ms to 1h
                  rule: duration(self) >= duration('100ms') && duration(self) <= duration('1h')
              shareStateSwitchImplement:
                description: "Kylin, from its next restart: jdbc lets an overload policy refuse big queries."
                enum:
                - jdbc
                - close
                type: string
              tls:
                description: >-
                  Set this to require TLS. An empty object, `{}`, trusts the public certificate
                  authorities.
                properties:
                  caSecretRef:
                    description: A Secret whose key `ca.crt` holds the only authorities to trust.
                    properties:
                      name:
                        description: The `metadata.name` of the resource.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  clientCertSecretRef:
                    description: >-
                      A Secret with the keys `tls.crt` and `tls.key`, for a frontend that asks for a
                      client certificate.
                    properties:
                      name:
                        description: The `metadata.name` of the resource.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  insecureSkipVerify:
                    description: Encrypts the connection without verifying the frontend's certificate.
                    type: boolean
                  serverName:
                    description: The name in the frontends' certificate. Defaults to the endpoint's host.
                    maxLength: 253
                    minLength: 1
                    type: string
                type: object
            required:
            - credentialsSecretRef
            - endpoint
            type: object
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
              backends:
                description: Each pod that `spec.backends` selects.
                items:
                  properties:
                    containerID:
                      description: >-
                        The ID of the container that was examined, which changes when the container
                        restarts.
                      type: string
                    enforcing:
                      description: >-
                        Whether this BE enforces the groups' CPU settings. It is unset while that is
                        not known.
                      type: boolean
                    message:
                      description: What is wrong, and how to fix it.
                      type: string
                    pod:
                      type: string
                    reason:
                      description: Why CPU settings are or are not enforced, with the most serious reason first.
                      enum:
                      - NamespaceNotAllowed
                      - ContainerUnsuitable
                      - NoCpuController
                      - CgroupFailed
                      - PathOverridden
                      - RestartNeeded
                      - BackendsNotSet
                      - NoPods
                      - Unverified
                      - NotAnswering
                      - Starting
                      - Enforcing
                      type: string
                  required:
                  - pod
                  - reason
                  type: object
                type: array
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
              engine:
                description: The dialect in use, such as doris-4.
                type: string
              fingerprint:
                description: >-
                  The cluster's ID and its frontends. Sluice compares these to notice when two
                  EngineClusters point at the same engine.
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
              version:
                description: The version that the engine reports.
                type: string
            type: object
        required:
        - spec
        title: EngineCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}

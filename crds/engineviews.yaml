apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: engineviews.sluice.dev
spec:
  group: sluice.dev
  names:
    kind: EngineView
    plural: engineviews
    singular: engineview
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A request of the sluice command for what the operator sees in an engine. It
          lasts for seconds.
        properties:
          spec:
            properties:
              clusterRef:
                description: The EngineCluster, which must be in the same namespace.
                properties:
                  name:
                    description: The `metadata.name` of the resource.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              subject:
                description: >-
                  Load is a sample of the queues and the running queries. State is the groups,
                  rules, policies and accounts. Tenants is the resources that other namespaces have
                  on the cluster, and TenantPolicies is only their WorkloadPolicies.
                enum:
                - Load
                - State
                - Tenants
                - TenantPolicies
                type: string
              user:
                description: With the subject State, the user whose queries are to be explained.
                maxLength: 256
                minLength: 1
                nullable: true
                type: string
            required:
            - clusterRef
            - subject
            type: object
          status:
            description: Each version of the status is one message to the command.
            nullable: true
            properties:
              error:
                description: Why there will be no answer.
                nullable: true
                type: string
              operatorVersion:
                description: The version of the operator that answers.
                type: string
              part:
                description: The latest part of the answer. Each part replaces the one before it.
                nullable: true
                properties:
                  number:
                    description: Counts from 1.
                    format: int32
                    type: integer
                  of:
                    description: How many parts the answer has.
                    format: int32
                    type: integer
                  text:
                    description: >-
                      The joined texts are gzipped JSON in Base64. The JSON may change with any
                      release.
                    type: string
                required:
                - number
                - of
                - text
                type: object
              waitedSeconds:
                description: >-
                  How long the operator has had the request. It rises to show that the operator
                  is at work.
                format: int64
                type: integer
            required:
            - operatorVersion
            - waitedSeconds
            type: object
        required:
        - spec
        title: EngineView
        type: object
    served: true
    storage: true
    subresources:
      status: {}

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantclaims.sluice.dev
spec:
  group: sluice.dev
  names:
    kind: TenantClaim
    plural: tenantclaims
    singular: tenantclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tenant
      name: Tenant
      type: string
    - jsonPath: .spec.namespace
      name: In-Namespace
      type: string
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .spec.name
      name: Resource
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What one resource of a tenant owns in the engine
        properties:
          spec:
            description: >-
              The claim of a tenant's resource. It is kept beside the EngineCluster, where
              the tenant cannot change it, and is named after the resource's uid. Sluice creates
              and deletes these itself. Back them up with the resources, and keep them out of
              Git.
            properties:
              cluster:
                description: The name of the EngineCluster.
                type: string
              field:
                description: "The field of the resource's spec that says what it stands for: name, user or role."
                type: string
              kind:
                description: The kind of the resource.
                enum:
                - EngineCluster
                - EngineTenant
                - WorkloadGroup
                - SqlBlockRule
                - AccountRouting
                - WorkloadPolicy
                - WorkloadSchedule
                type: string
              name:
                description: The name of the resource.
                type: string
              namespace:
                description: The namespace of the resource.
                type: string
              tenant:
                description: The name of the EngineTenant under which the claim was last written.
                type: string
              text:
                description: The claim, in the same form as the annotation that other resources have.
                type: string
              value:
                description: The value of that field.
                type: string
            required:
            - cluster
            - field
            - kind
            - name
            - namespace
            - tenant
            - text
            - value
            type: object
        required:
        - spec
        title: TenantClaim
        type: object
    served: true
    storage: true

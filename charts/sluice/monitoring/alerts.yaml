# Each rule drops the labels of the scrape, so that a change of leader does not restart its `for`.
# A rule about groups or resources keeps `owner_namespace`, by which Alertmanager can page the team that owns them.
groups:
  - name: sluice
    rules:
      - alert: SluiceQueueSaturated
        expr: |
          max by (namespace, cluster, owner_namespace, compute_group, group) (
            sluice_group_queue_saturation_ratio >= 0.8
            or (sluice_group_slot_saturation_ratio >= 1 and sluice_group_queue_capacity == 0)
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Group {{ $labels.group }} of {{ $labels.namespace }}/{{ $labels.cluster }} is about to reject queries
          runbook_url: docs/metrics.md#sluicequeuesaturated

      - alert: SluiceLongWait
        expr: max by (namespace, cluster, owner_namespace, compute_group, group) (sluice_group_oldest_wait_seconds) > 15
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Queries wait {{ $value }} s in group {{ $labels.group }} of {{ $labels.namespace }}/{{ $labels.cluster }}
          runbook_url: docs/metrics.md#sluicelongwait

      - alert: SluiceGateEngaged
        expr: max by (namespace, cluster, owner_namespace, policy) (sluice_gate_engaged) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.owner_namespace }}/{{ $labels.policy }} of {{ $labels.namespace }}/{{ $labels.cluster }} keeps refusing big queries
          runbook_url: docs/metrics.md#sluicegateengaged

      - alert: SluiceFrontendDown
        expr: max by (namespace, cluster, frontend) (sluice_frontend_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Frontend {{ $labels.frontend }} of {{ $labels.namespace }}/{{ $labels.cluster }} does not answer
          runbook_url: docs/metrics.md#sluicefrontenddown

      - alert: SluiceEngineUnreachable
        expr: |
          max by (namespace, cluster, reason) (
            sluice_resources{kind="EngineCluster", reason=~"ClusterUnreachable|SecretNotFound|AuthenticationFailed|PrivilegeMissing"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: EngineCluster {{ $labels.namespace }}/{{ $labels.cluster }} reports {{ $labels.reason }}
          runbook_url: docs/metrics.md#sluiceengineunreachable

      - alert: SluiceResourceStalled
        expr: max by (namespace, cluster, owner_namespace, kind, reason) (sluice_resources{state="Stalled"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} in {{ $labels.owner_namespace }} stalled by {{ $labels.reason }} on {{ $labels.namespace }}/{{ $labels.cluster }}"
          runbook_url: docs/metrics.md#sluiceresourcestalled

      - alert: SluiceDeletionBlocked
        expr: max by (namespace, cluster, owner_namespace, kind) (sluice_blocked_deletions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A deleted {{ $labels.kind }} in {{ $labels.owner_namespace }} cannot go from {{ $labels.namespace }}/{{ $labels.cluster }}
          runbook_url: docs/metrics.md#sluicedeletionblocked

      # The reason is left out, since it changes as the BEs are restarted one by one.
      - alert: SluiceCpuNotEnforced
        expr: max by (namespace, cluster, owner_namespace) (sluice_groups_with_cpu_settings{enforced="False"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some BE of {{ $labels.namespace }}/{{ $labels.cluster }} does not enforce CPU settings
          runbook_url: docs/metrics.md#sluicecpunotenforced

      # Occasions rather than repairs, since one mistake may take many repairs.
      - alert: SluiceRepeatedDrift
        expr: sum by (namespace, cluster, owner_namespace, kind) (changes(sluice_drift_repairs_total[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing what some {{ $labels.kind }} in {{ $labels.owner_namespace }} owns on {{ $labels.namespace }}/{{ $labels.cluster }}
          runbook_url: docs/metrics.md#sluicerepeateddrift

      - alert: SluiceNoLeader
        expr: absent(sluice_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sluice leads, so nothing is reconciled or sampled
          runbook_url: docs/metrics.md#sluicenoleader

# promtool test rules config/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a nearly full queue pages, and so do full slots with no queue, but not a spike or a queue with room
    interval: 1m
    input_series:
      - {series: 'sluice_group_queue_saturation_ratio{group="full"}', values: 0.8x5}
      - {series: 'sluice_group_queue_saturation_ratio{group="spike"}', values: 0 0 0 0 0 1}
      - {series: 'sluice_group_slot_saturation_ratio{group="queueless"}', values: 1x5}
      - {series: 'sluice_group_queue_capacity{group="queueless"}', values: 0x5}
      - {series: 'sluice_group_queue_saturation_ratio{group="roomy"}', values: 0.5x5}
      - {series: 'sluice_group_slot_saturation_ratio{group="roomy"}', values: 1x5}
      - {series: 'sluice_group_queue_capacity{group="roomy"}', values: 10x5}
    promql_expr_test:
      - expr: &firing count by (alertname, group, frontend, kind, policy) (ALERTS{alertstate="firing", alertname!="SluiceNoLeader"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="SluiceQueueSaturated", group="full"}', value: 1}
          - {labels: '{alertname="SluiceQueueSaturated", group="queueless"}', value: 1}

  - name: a long wait is followed across a change of leader
    interval: 1m
    input_series:
      - series: sluice_group_oldest_wait_seconds{pod="a", namespace="olap", cluster="dw", compute_group="default", group="adhoc"}
        values: 20 20 stale
      - series: sluice_group_oldest_wait_seconds{pod="b", namespace="olap", cluster="dw", compute_group="default", group="adhoc"}
        values: _ _ 25
      - {series: 'sluice_group_oldest_wait_seconds{group="quick"}', values: 3x2}
    alert_rule_test:
      - {alertname: SluiceLongWait, eval_time: 1m}
      - alertname: SluiceLongWait
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olap, cluster: dw, compute_group: default, group: adhoc}
            exp_annotations:
              summary: Queries wait 25 s in group adhoc of olap/dw
              runbook_url: docs/metrics.md#sluicelongwait

  - name: outages and stuck resources alert, but not a surge, a restart, a drain or a wait
    interval: 1m
    input_series:
      - {series: 'sluice_gate_engaged{policy="lasting"}', values: 1x20}
      - {series: 'sluice_gate_engaged{policy="surge"}', values: 0x14 1x5}
      - {series: 'sluice_frontend_up{frontend="dead"}', values: 0x20}
      - {series: 'sluice_frontend_up{frontend="restarting"}', values: 1x17 0 0 0}
      - {series: 'sluice_resources{kind="EngineCluster", state="Reconciling", reason="AuthenticationFailed"}', values: 1x20}
      - {series: 'sluice_resources{cluster="other", kind="EngineCluster", state="Ready", reason="Applied"}', values: 1x20}
      - {series: 'sluice_resources{kind="SqlBlockRule", state="Stalled", reason="Conflict"}', values: 2x20}
      - {series: 'sluice_resources{kind="AccountRouting", state="Reconciling", reason="AccountNotFound"}', values: 1x20}
      - {series: 'sluice_blocked_deletions{kind="SqlBlockRule"}', values: 1x20}
      - {series: 'sluice_blocked_deletions{kind="WorkloadGroup"}', values: 0x14 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SluiceGateEngaged", policy="lasting"}', value: 1}
          - {labels: '{alertname="SluiceFrontendDown", frontend="dead"}', value: 1}
          - {labels: '{alertname="SluiceEngineUnreachable"}', value: 1}
          - {labels: '{alertname="SluiceResourceStalled", kind="SqlBlockRule"}', value: 1}
          - {labels: '{alertname="SluiceDeletionBlocked", kind="SqlBlockRule"}', value: 1}

  - name: CPU settings that do not hold alert whatever the reason, but not those that may hold
    interval: 1m
    input_series:
      - {series: 'sluice_groups_with_cpu_settings{cluster="a", enforced="False", reason="NamespaceNotAllowed"}', values: 1x9 stale}
      - {series: 'sluice_groups_with_cpu_settings{cluster="a", enforced="False", reason="RestartNeeded"}', values: _x10 1x10}
      - {series: 'sluice_groups_with_cpu_settings{cluster="b", enforced="Unknown", reason="BackendsNotSet"}', values: 1x20}
      - {series: 'sluice_groups_with_cpu_settings{cluster="c", enforced="True", reason="Enforcing"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SluiceCpuNotEnforced"}', value: 1}

  - name: drift on three occasions alerts, but not many repairs at once
    interval: 1m
    input_series:
      - {series: 'sluice_drift_repairs_total{kind="WorkloadGroup"}', values: 0 1 1 2 2 3}
      - {series: 'sluice_drift_repairs_total{kind="AccountRouting"}', values: 0 500x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="SluiceRepeatedDrift", kind="WorkloadGroup"}', value: 1}

  - name: an alert names the namespace that owns the group or resource, even if another uses the same name
    interval: 1m
    input_series:
      - {series: 'sluice_group_queue_saturation_ratio{owner_namespace="growth", group="growth_etl"}', values: 1x20}
      - {series: 'sluice_group_queue_saturation_ratio{group="by_hand"}', values: 1x20}
      - {series: 'sluice_group_slot_saturation_ratio{owner_namespace="sales", group="sales_etl"}', values: 1x20}
      - {series: 'sluice_group_queue_capacity{owner_namespace="sales", group="sales_etl"}', values: 0x20}
      - {series: 'sluice_group_oldest_wait_seconds{owner_namespace="growth", group="growth_etl"}', values: 20x20}
      - {series: 'sluice_gate_engaged{namespace="olap", cluster="dw", owner_namespace="growth", policy="shed"}', values: 1x20}
      - {series: 'sluice_gate_engaged{namespace="olap", cluster="dw", owner_namespace="sales", policy="shed"}', values: 0x20}
      - {series: 'sluice_resources{owner_namespace="growth", kind="WorkloadGroup", state="Stalled"}', values: 1x20}
      - {series: 'sluice_resources{owner_namespace="sales", kind="WorkloadGroup", state="Stalled"}', values: 1x20}
      - {series: 'sluice_resources{owner_namespace="olap", kind="EngineCluster", reason="ClusterUnreachable"}', values: 1x20}
      - {series: 'sluice_blocked_deletions{owner_namespace="growth", kind="WorkloadGroup"}', values: 0x20}
      - {series: 'sluice_blocked_deletions{owner_namespace="sales", kind="WorkloadGroup"}', values: 1x20}
      - {series: 'sluice_groups_with_cpu_settings{owner_namespace="sales", enforced="False"}', values: 1x20}
      - {series: 'sluice_drift_repairs_total{owner_namespace="growth", kind="WorkloadGroup"}', values: 0 1 2 3x17}
      - {series: 'sluice_drift_repairs_total{owner_namespace="sales", kind="WorkloadGroup"}', values: 0 1 2x18}
    promql_expr_test:
      - expr: count by (alertname, owner_namespace) (ALERTS{alertstate="firing", alertname!="SluiceNoLeader"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SluiceQueueSaturated", owner_namespace="growth"}', value: 1}
          - {labels: '{alertname="SluiceQueueSaturated", owner_namespace="sales"}', value: 1}
          - {labels: '{alertname="SluiceQueueSaturated"}', value: 1}
          - {labels: '{alertname="SluiceLongWait", owner_namespace="growth"}', value: 1}
          - {labels: '{alertname="SluiceGateEngaged", owner_namespace="growth"}', value: 1}
          - {labels: '{alertname="SluiceResourceStalled", owner_namespace="growth"}', value: 1}
          - {labels: '{alertname="SluiceResourceStalled", owner_namespace="sales"}', value: 1}
          - {labels: '{alertname="SluiceEngineUnreachable"}', value: 1}
          - {labels: '{alertname="SluiceDeletionBlocked", owner_namespace="sales"}', value: 1}
          - {labels: '{alertname="SluiceCpuNotEnforced", owner_namespace="sales"}', value: 1}
          - {labels: '{alertname="SluiceRepeatedDrift", owner_namespace="growth"}', value: 1}
    alert_rule_test:
      - alertname: SluiceGateEngaged
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: olap, cluster: dw, owner_namespace: growth, policy: shed}
            exp_annotations:
              summary: Policy growth/shed of olap/dw keeps refusing big queries
              runbook_url: docs/metrics.md#sluicegateengaged

  - name: a standby alone is no leader
    interval: 1m
    input_series:
      - {series: 'sluice_leader{pod="a"}', values: 1x9 stale}
      - {series: 'sluice_leader{pod="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: SluiceNoLeader, eval_time: 9m}
      - alertname: SluiceNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of Sluice leads, so nothing is reconciled or sampled
              runbook_url: docs/metrics.md#sluicenoleader

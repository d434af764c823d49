# Tests of the chart's alert rules, for `promtool test rules`. The chart puts its own namespace in place of NAMESPACE.
rule_files: [../charts/ecs-operator/monitoring/alerts.yaml]

tests:
  - name: a standby alone, or a leader in another namespace, is no leader
    interval: 1m
    input_series:
      - {series: 'ecs_operator_leader{namespace="NAMESPACE", pod="a"}', values: 1x9 stale}
      - {series: 'ecs_operator_leader{namespace="NAMESPACE", pod="b"}', values: 0x19 1x10}
      - {series: 'ecs_operator_leader{namespace="other", pod="c"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: EcsOperatorHasNoLeader}
      - {eval_time: 14m, alertname: EcsOperatorHasNoLeader}
      - eval_time: 16m
        alertname: EcsOperatorHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No ecs-operator is working. ECS keeps running, but nothing is deployed or repaired.
      - {eval_time: 21m, alertname: EcsOperatorHasNoLeader}

  - name: stalled objects alert by reason, until they recover
    interval: 1m
    input_series:
      - series: 'ecs_operator_objects{namespace="NAMESPACE", kind="EcsService", environment="prod", state="stalled", reason="RolledBack"}'
        values: 2x9 0x10
      - series: 'ecs_operator_objects{namespace="NAMESPACE", kind="EcsService", environment="prod", state="reconciling", reason="RollingOut"}'
        values: 5x20
    alert_rule_test:
      - {eval_time: 4m, alertname: EcsOperatorObjectsStalled}
      - eval_time: 6m
        alertname: EcsOperatorObjectsStalled
        exp_alerts:
          - exp_labels: {severity: warning, kind: EcsService, environment: prod, reason: RolledBack}
            exp_annotations:
              summary: 2 EcsService in prod stalled with RolledBack.
              description: "`kubectl get ecs --all-namespaces` shows which, and `kubectl describe` what to do."
      - {eval_time: 11m, alertname: EcsOperatorObjectsStalled}

  - name: a failed job alerts for half an hour, and one that completes does not
    interval: 1m
    input_series:
      - {series: 'ecs_operator_jobs_total{namespace="NAMESPACE", outcome="complete"}', values: 0+1x60}
      - {series: 'ecs_operator_jobs_total{namespace="NAMESPACE", outcome="failed"}', values: 0x9 1x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: EcsOperatorJobFailed}
      - eval_time: 11m
        alertname: EcsOperatorJobFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An EcsJob has failed in the last half hour.
              description: "`kubectl get ecsjobs --all-namespaces` shows which, and `ecs-operator status job/NAME` why."
      - {eval_time: 45m, alertname: EcsOperatorJobFailed}

  - name: a deletion alerts once it has been blocked for half an hour
    interval: 1m
    input_series:
      - series: 'ecs_operator_objects{namespace="NAMESPACE", kind="EcsEnvironment", environment="prod", state="stalled", reason="DeletionBlocked"}'
        values: 1x40
      - series: 'ecs_operator_objects{namespace="NAMESPACE", kind="EcsService", environment="prod", state="reconciling", reason="Deleting"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 29m, alertname: EcsOperatorDeletionBlocked}
      - eval_time: 31m
        alertname: EcsOperatorDeletionBlocked
        exp_alerts:
          - exp_labels: {severity: warning, kind: EcsEnvironment, environment: prod}
            exp_annotations: {summary: 1 EcsEnvironment in prod cannot be deleted.}

  - name: only a table that is read much too slowly alerts
    interval: 1m
    input_series:
      - series: 'ecs_operator_sweep_stretch_ratio{namespace="NAMESPACE", account="1", region="eu-west-1", table="services"}'
        values: 2x40
      - series: 'ecs_operator_sweep_stretch_ratio{namespace="NAMESPACE", account="1", region="eu-west-1", table="roles"}'
        values: 1.2x40
    alert_rule_test:
      - {eval_time: 29m, alertname: EcsOperatorIntervalsStretched}
      - eval_time: 31m
        alertname: EcsOperatorIntervalsStretched
        exp_alerts:
          - exp_labels: {severity: info, account: "1", region: eu-west-1, table: services}
            exp_annotations:
              summary: Reading services in 1/eu-west-1 takes longer than its interval.
              description: Raise awsRateFactor or the intervals.

  - name: calls fail when they are throttled, denied or unanswered, and not when something is not found
    interval: 1m
    input_series:
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="ecs", result="success"}', values: 0+85x40}
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="ecs", result="throttled"}', values: 0+5x40}
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="ecs", result="denied"}', values: 0+4x40}
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="ecs", result="unanswered"}', values: 0+3x40}
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="iam", result="success"}', values: 0+50x40}
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="iam", result="not_found"}', values: 0+45x40}
      - {series: 'ecs_operator_aws_calls_total{namespace="NAMESPACE", service="iam", result="throttled"}', values: 0+5x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: EcsOperatorAwsCallsFailing}
      - eval_time: 30m
        alertname: EcsOperatorAwsCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, service: ecs}
            exp_annotations: {summary: "Over a tenth of the calls to ecs are throttled, denied or unanswered."}

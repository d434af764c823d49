groups:
  - name: ecs-operator
    rules:
      - alert: EcsOperatorHasNoLeader
        expr: absent(ecs_operator_leader{namespace="NAMESPACE"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No ecs-operator is working. ECS keeps running, but nothing is deployed or repaired.
      - alert: EcsOperatorObjectsStalled
        expr: sum by (kind, environment, reason) (ecs_operator_objects{namespace="NAMESPACE", state="stalled"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} in {{ $labels.environment }} stalled with {{ $labels.reason }}."
          description: "`kubectl get ecs --all-namespaces` shows which, and `kubectl describe` what to do."
      # A cron job may delete a failed job at once, and `task` leaves failed ones about, so this counts endings.
      - alert: EcsOperatorJobFailed
        expr: sum(increase(ecs_operator_jobs_total{namespace="NAMESPACE", outcome="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An EcsJob has failed in the last half hour.
          description: "`kubectl get ecsjobs --all-namespaces` shows which, and `ecs-operator status job/NAME` why."
      - alert: EcsOperatorDeletionBlocked
        expr: sum by (kind, environment) (ecs_operator_objects{namespace="NAMESPACE", reason="DeletionBlocked"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} in {{ $labels.environment }} cannot be deleted."
      - alert: EcsOperatorIntervalsStretched
        expr: max by (account, region, table) (ecs_operator_sweep_stretch_ratio{namespace="NAMESPACE"}) > 1.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Reading {{ $labels.table }} in {{ $labels.account }}/{{ $labels.region }} takes longer than its interval."
          description: Raise awsRateFactor or the intervals.
      - alert: EcsOperatorAwsCallsFailing
        expr: |
          sum by (service) (rate(ecs_operator_aws_calls_total{namespace="NAMESPACE", result=~"throttled|unanswered|denied"}[15m]))
            / sum by (service) (rate(ecs_operator_aws_calls_total{namespace="NAMESPACE"}[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.service }} are throttled, denied or unanswered."

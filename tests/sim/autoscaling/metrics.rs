//! Scaling on queues, on any metric, and on a route whose traffic ECS shifts.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::harness::*;

/// By the policy's name, without its prefix.
async fn policies(t: &Test) -> BTreeMap<String, Value> {
    let entry = |policy: &Resource| {
        let name = text(&policy.config["PolicyName"]).trim_start_matches("ecs-operator-").to_owned();
        (name, policy.config["TargetTrackingScalingPolicyConfiguration"].clone())
    };
    t.snapshot().await.of_kind("ScalingPolicy").into_iter().map(entry).collect()
}

fn queries(policy: &Value) -> &[Value] {
    items(&policy["CustomizedMetricSpecification"]["Metrics"])
}

/// Works out as much of CloudWatch's metric math as the operator uses. NaN stands for missing data.
fn evaluate(expression: &str, inputs: &BTreeMap<&str, f64>) -> f64 {
    let expression = expression.trim();
    let depths = expression.chars().scan(0, |depth, c| {
        *depth += i32::from(c == '(') - i32::from(c == ')');
        Some(*depth)
    });
    let depths = depths.collect_vec();
    let at_depth = |sign, depth| {
        expression.char_indices().filter(move |(_, c)| *c == sign).map(|(at, _)| at).filter({
            let depths = &depths;
            move |at| depths[*at] == depth
        })
    };
    for sign in ['>', '+', '/'] {
        if let Some(at) = at_depth(sign, 0).next() {
            let (left, right) = (evaluate(&expression[..at], inputs), evaluate(&expression[at + 1..], inputs));
            return match sign {
                '>' => f64::from(left > right),
                '+' => left + right,
                _ => left / right,
            };
        }
    }
    let Some(open) = expression.find('(') else {
        return expression.parse().unwrap_or_else(|_| inputs[expression]);
    };
    let ends = [open].into_iter().chain(at_depth(',', 1)).chain([expression.len() - 1]);
    let arguments = ends.tuple_windows().map(|(from, to)| evaluate(&expression[from + 1..to], inputs)).collect_vec();
    match (&expression[..open], arguments.as_slice()) {
        ("", [inner]) => *inner,
        ("FILL", [value, otherwise]) => *if value.is_nan() { otherwise } else { value },
        ("IF", [condition, then, otherwise]) => *if *condition == 0.0 { otherwise } else { then },
        _ => panic!("cannot work out {expression}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_queues_backlog_starts_the_first_task_and_lets_the_last_go() {
    let t = Test::start().await;
    t.unrestrict().await;
    t.call("sqs", "CreateQueue", "QueueName: orders").await;
    let spec = "autoscaling: {minReplicas: 0, maxReplicas: 9, queue: {name: orders, messagesPerTask: 20}}";
    let state = t.worker("worker", spec).await.ready().await;
    assert_eq!(t.ecs_service(&state).await["desiredCount"], 0);
    assert_eq!(state.condition("PreflightPassed").reason, "Passed");

    let policy = &policies(&t).await["queue-orders"];
    assert_eq!(policy["TargetValue"], 20.0);
    let expression = queries(policy).iter().find_map(|query| query["Expression"].as_str()).unwrap();
    // The messages that wait, those being worked on, the tasks, and the value.
    let cases =
        [(0, 0, None, 0.0), (1, 0, None, 21.0), (100, 20, Some(3), 40.0), (0, 1, Some(1), 1.0), (0, 0, Some(1), 0.0)];
    for (waiting, working, tasks, expected) in cases {
        let inputs =
            [("waiting", waiting.into()), ("working", working.into()), ("tasks", tasks.map_or(f64::NAN, f64::from))];
        assert_eq!(evaluate(expression, &inputs.into()), expected, "{inputs:?}");
    }

    // An untouched queue would stop reporting.
    let mark = t.settle().await;
    t.drift_checks(2).await;
    assert!(!t.calls_since(&mark).action("GetQueueAttributes").is_empty());
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_is_missing_or_not_granted_leaves_the_policies_as_they_are() {
    let t = Test::start().await;
    t.environment("default", "policy: {grants: [{arns: ['arn:aws:sqs:*:*:orders*']}]}").await;
    t.call("sqs", "CreateQueue", "QueueName: orders").await;
    let spec = "autoscaling: {minReplicas: 1, maxReplicas: 9, queue: {name: orders, messagesPerTask: 20}}";
    let worker = t.worker("worker", spec).await;
    worker.ready().await;
    let mark = t.settle().await;

    worker.patch("autoscaling: {queue: {name: orders-typo}}").await;
    assert!(worker.stalled("UnresolvedReference").await.mentions("the queue orders-typo does not exist"));
    worker.patch("autoscaling: {queue: {name: payroll}}").await;
    assert!(worker.stalled("PolicyDenied").await.mentions("spec.autoscaling.queue.name"));
    worker.patch("autoscaling: {queue: {name: orders}, metrics: [{namespace: Payroll, name: Total, target: 1}]}").await;
    worker.wait_for("a denial", |it| it.mentions("metrics/Payroll")).await;

    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn any_metric_is_tracked_with_the_cooldowns() {
    let t = Test::start().await;
    t.unrestrict().await;
    let spec = "
        autoscaling:
          minReplicas: 1
          maxReplicas: 9
          cpuPercent: 60
          metrics: [{namespace: Celery, name: Backlog, dimensions: {queue: default}, target: 0.5}]
          scaleInCooldownSeconds: 120
          scaleOutCooldownSeconds: 0";
    let worker = t.worker("worker", spec).await;
    worker.ready().await;

    let tracked = policies(&t).await;
    let own = tracked.values().find(|policy| policy["TargetValue"] == 0.5).unwrap();
    let expected =
        "{Namespace: Celery, MetricName: Backlog, Dimensions: [{Name: queue, Value: default}], Statistic: Average}";
    assert_eq!(own["CustomizedMetricSpecification"], expected.into_value());
    assert!(tracked.values().all(|policy| policy["ScaleInCooldown"] == 120 && policy["ScaleOutCooldown"] == 0));
    t.assert_quiet().await;

    worker.patch("autoscaling: {metrics: null, scaleInCooldownSeconds: null}").await;
    worker.ready().await;
    let tracked = policies(&t).await;
    assert!(tracked.len() == 1 && tracked["cpu"]["ScaleInCooldown"].is_null(), "{tracked:?}");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn under_blue_green_both_target_groups_count() {
    let t = Test::start().await;
    let spec =
        "autoscaling: {minReplicas: 1, maxReplicas: 9, requests: {perTarget: 500}, responseTime: {milliseconds: 250}}";
    let web = t.service("web", spec).await;
    web.ready().await;
    assert_eq!(
        policies(&t).await["response-time"]["CustomizedMetricSpecification"]["MetricName"],
        "TargetResponseTime"
    );

    web.patch("deployment: {strategy: BlueGreen}").await;
    let state = web.ready().await;
    let tracked = policies(&t).await;
    assert_eq!(tracked["response-time"]["TargetValue"], 0.25);
    let groups = state.resources_of("TargetGroup");
    assert_eq!(groups.len(), 2);
    for (policy, group) in tracked.values().cartesian_product(&groups) {
        assert!(json!(queries(policy)).to_string().contains(&format!("targetgroup/{}/", group.name)), "{policy}");
    }

    let mark = t.settle().await;
    web.set_image("example/web:2").await;
    web.ready().await;
    assert!(t.writes_since(&mark).service("application-autoscaling").is_empty());

    web.patch("deployment: null").await;
    web.ready().await;
    assert!(policies(&t).await["requests"]["PredefinedMetricSpecification"].is_object());
    t.finish().await;
}

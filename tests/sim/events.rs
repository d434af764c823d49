//! Events from EventBridge: what they make quicker, and that nothing depends on them.

use std::time::Duration;

use sandbox::aws::{Delivery, REGION};
use tokio::time::{Instant, sleep};

use crate::harness::*;

const CONDITION: &str = "EventsArriving";
const ECS_RULE: &str = "Name: ecs-operator-sandbox-ecs";
const COLLEAGUE: &str = "user/colleague called";

/// With a service of two tasks, whose deployment has shown that events arrive.
async fn with_events() -> Test {
    let t = Test::start().await;
    let environment = t.environment("default", t.set_up_events().await).await;
    assert_eq!(environment.get().await.condition(CONDITION).reason, "AwaitingEvents");
    t.service("web", "replicas: 2").await.ready().await;
    feed_becomes(&t, "Receiving").await;
    t.settle().await;
    t
}

async fn feed_becomes(t: &Test, reason: &str) -> State {
    t.environment_named("default").wait_for(reason, |state| state.condition(CONDITION).reason == reason).await
}

async fn queue_url(t: &Test) -> Value {
    t.environment_named("default").get().await["spec"]["events"]["queueUrl"].clone()
}

async fn send(t: &Test, body: impl ToString) {
    t.call("sqs", "SendMessage", json!({"QueueUrl": queue_url(t).await, "MessageBody": body.to_string()})).await;
}

async fn messages_left(t: &Test) -> Value {
    let mut reply = t.call("sqs", "GetQueueAttributes", json!({"QueueUrl": queue_url(t).await})).await;
    reply["Attributes"]["ApproximateNumberOfMessages"].take()
}

/// In ten minutes, which are twenty status intervals.
async fn health_reads(t: &Test) -> usize {
    sleep(Duration::from_secs(100)).await;
    let mark = t.mark();
    sleep(Duration::from_mins(10)).await;
    t.calls_since(&mark).action("DescribeServices").len()
}

/// Says whether status shows a lost task once this much of AWS's time has passed.
async fn shows_a_lost_task_within(t: &Test, seconds: u64) -> bool {
    let web = t.service_named("web");
    t.stop_a_task(&web.get().await).await;
    sleep(Duration::from_secs(seconds)).await;
    let shows_it = web.get().await["status"]["readyReplicas"] == 1;
    sleep(Duration::from_mins(3)).await;
    web.ready().await;
    shows_it
}

/// Scales it behind the operator's back, so that its tasks change for good.
async fn scale_by_hand(t: &Test, count: u32) {
    let arn = t.service_named("web").get().await.id("Service");
    t.aws.set_desired_count(arn.split('/').nth(1).unwrap(), &arn, count).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_lost_task_shows_in_three_seconds_and_settled_services_are_polled_rarely() {
    let t = with_events().await;
    assert_eq!(health_reads(&t).await, 2);
    for _ in 0..3 {
        assert!(shows_a_lost_task_within(&t, 3).await);
    }
    assert_eq!(messages_left(&t).await, "0");
    t.assert_quiet().await;

    t.environment("default", "").await;
    assert_eq!(health_reads(&t).await, 20);
    assert_eq!(t.environment_named("default").get().await.condition(CONDITION).status, "");
    let mark = t.mark();
    sleep(Duration::from_mins(1)).await;
    assert!(t.calls_since(&mark).service("sqs").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_read_that_trails_its_event_is_repeated() {
    let t = with_events().await;
    t.aws.inject(Fault::on("ecs", "DescribeServices").lag(Duration::from_secs(4)));
    assert!(shows_a_lost_task_within(&t, 9).await);
    assert!(t.environment_named("default").history().iter().all(|it| it.condition(CONDITION).reason != "EventMissed"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_writes_nothing_and_keeps_relying_on_events() {
    let t = with_events().await;
    let mark = t.mark();
    t.restart_operator().await;
    assert_eq!(health_reads(&t).await, 2);
    t.assert_no_writes_since(&mark);
    assert!(shows_a_lost_task_within(&t, 3).await);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn polling_resumes_while_the_queue_cannot_be_read() {
    let t = with_events().await;
    t.aws.deny("sqs:ReceiveMessage");
    let environment = feed_becomes(&t, "QueueUnreachable").await;
    assert!(environment.is_ready() && environment.mentions("sqs:ReceiveMessage"));
    t.environment_named("default").event("QueueUnreachable", "Services are polled").await;
    assert_eq!(health_reads(&t).await, 20);

    t.aws.allow("sqs:ReceiveMessage");
    feed_becomes(&t, "Receiving").await;
    assert_eq!(health_reads(&t).await, 2);

    t.aws.inject(Fault::on("sqs", "*").hang());
    feed_becomes(&t, "QueueUnreachable").await;
    assert_eq!(health_reads(&t).await, 20);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_is_missing_or_misspelt_holds_up_no_service() {
    let t = Test::start().await;
    let url = |region: &str, account: &str| format!("https://sqs.{region}.amazonaws.com/{account}/missing");
    let missing = url(REGION, t.aws.account_id());
    for malformed in ["arn:aws:sqs:us-east-1:1:events".into(), format!("{missing}/"), format!("{missing}.fifo")] {
        let refusal = t.environment_named("default").try_patch(json!({"events": {"queueUrl": malformed}})).await;
        assert_shows(&refusal.unwrap_err(), &["the URL of a standard queue"]);
    }
    for (url, problem) in [
        (missing, "not found"),
        (url("eu-west-1", t.aws.account_id()), "in the region eu-west-1"),
        (url(REGION, "111122223333"), "in the account 111122223333"),
    ] {
        t.environment("default", json!({"events": {"queueUrl": url}})).await;
        t.worker("worker", json!({"tags": {"try": problem}})).await.ready().await;
        assert!(feed_becomes(&t, "QueueUnreachable").await.is_ready());
        assert_shows(&t.cli("doctor default").await.stdout, &["failed   event queue", problem]);
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn polling_resumes_once_a_change_is_found_that_no_event_announced() {
    let t = with_events().await;
    t.call("events", "DisableRule", ECS_RULE).await;
    // Until then, the deployment's own events could explain a change.
    sleep(Duration::from_mins(2)).await;
    let began = Instant::now();
    scale_by_hand(&t, 3).await;

    let environment = feed_becomes(&t, "EventMissed").await;
    assert!(began.elapsed() < Duration::from_mins(7), "a drift interval has to be enough");
    assert!(environment.is_ready() && environment.mentions("changed with no event"));
    t.service_named("web").wait_for("two tasks", |it| it.is_ready() && it["status"]["replicas"] == 2).await;
    t.settle().await;
    assert_eq!(health_reads(&t).await, 20);

    t.call("events", "EnableRule", ECS_RULE).await;
    assert!(shows_a_lost_task_within(&t, 3).await);
    feed_becomes(&t, "Receiving").await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn events_that_are_repeated_late_and_out_of_order_change_no_release() {
    let t = with_events().await;
    let delivery = Delivery { lost: 0.0, repeated: 0.5, longest_delay: Duration::from_secs(25) };
    t.aws.configure(|settings| settings.event_delivery = delivery);
    let (web, mark) = (t.service_named("web"), t.mark());
    web.set_image("example/web:2").await;
    web.ready().await;
    t.assert_quiet().await;
    assert_eq!(t.writes_since(&mark).actions(), ["RegisterTaskDefinition", "UpdateService"]);
    assert!(t.environment_named("default").get().await.is(CONDITION));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn forged_and_malformed_messages_cause_only_reads() {
    let t = Test::start().await;
    let web = t.service("web", "").await.ready().await;
    t.environment("default", t.set_up_events().await).await;
    let mark = t.settle().await;

    let (service, cluster) = (web.resource("Service"), web.id("Cluster"));
    let event = |kind: &str, detail: Value| {
        let place = json!({"source": "aws.ecs", "account": t.aws.account_id(), "region": REGION});
        merged(place, json!({"detail-type": kind, "resources": [service.id], "detail": detail}))
    };
    let task = json!({"clusterArn": cluster, "group": format!("service:{}", service.name), "lastStatus": "STOPPED"});
    let everything = Value::from_iter(web.resources().into_iter().map(|resource| resource.id));
    let call = event(
        "AWS API Call via CloudTrail",
        json!({"eventSource": "ecs.amazonaws.com", "eventName": "DeleteService", "requestParameters": everything}),
    );
    for body in [
        event("ECS Task State Change", task),
        event("ECS Task State Change", json!([])),
        event("ECS Deployment State Change", json!({"eventName": "SERVICE_DEPLOYMENT_FAILED"})),
        call.clone(),
        event("Object Created", json!({})),
        json!({"order": 7}),
    ] {
        send(&t, body).await;
    }
    sleep(Duration::from_secs(100)).await;

    assert!(!t.calls_since(&mark).action("DescribeRules").is_empty());
    assert_eq!(messages_left(&t).await, "2", "what the rules do not send is left in the queue");
    t.assert_no_writes_since(&mark);
    assert_eq!(health_reads(&t).await, 20, "an event that no read confirms shows nothing");
    let web = t.service_named("web");
    // The operator's own writes must not be taken for what the call has changed.
    send(&t, call).await;
    sleep(Duration::from_secs(2)).await;
    for team in ["one", "two"] {
        web.patch(json!({"tags": {"team": team}})).await;
        web.ready().await;
    }
    assert!(web.events().await.iter().all(|event| !event.note.contains("CloudTrail")));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_messages_of_someone_elses_queue_are_left_there() {
    let t = Test::start().await;
    let url = t.call("sqs", "CreateQueue", "QueueName: orders").await["QueueUrl"].take();
    t.kill_operators();
    t.environment("default", json!({"events": {"queueUrl": url}})).await;
    for order in 0..50 {
        send(&t, json!({"order": order})).await;
    }
    t.start_operator().await;
    assert!(feed_becomes(&t, "QueueUnreachable").await.mentions("for someone else"));
    assert_eq!(messages_left(&t).await, "50");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_change_by_someone_else_is_undone_at_once_and_the_event_names_them() {
    let t = with_events().await;
    let web = t.service_named("web");
    web.patch("{replicas: null, autoscaling: {minReplicas: 2, maxReplicas: 3, cpuPercent: 60}}").await;
    let state = web.ready().await;
    let (service, role) = (state.id("Service"), state.resource("ExecutionRole").name);
    let ssh = json!({"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]});
    let target = json!({
        "ServiceNamespace": "ecs",
        "ScalableDimension": "ecs:service:DesiredCount",
        "ResourceId": service.rsplit(':').next(),
        "MaxCapacity": 9,
    });
    let exec = json!({"cluster": state.id("Cluster"), "service": service, "healthCheckGracePeriodSeconds": 7});
    let delay = json!([{"Key": "deregistration_delay.timeout_seconds", "Value": "7"}]);
    let changes = [
        ("ec2", "AuthorizeSecurityGroupIngress", json!({"GroupId": state.id("SecurityGroup"), "IpPermissions": [ssh]})),
        ("iam", "AttachRolePolicy", json!({"RoleName": role, "PolicyArn": "arn:aws:iam::aws:policy/PowerUserAccess"})),
        ("logs", "PutRetentionPolicy", json!({"logGroupName": state.resource("LogGroup").name, "retentionInDays": 1})),
        ("elbv2", "ModifyTargetGroup", json!({"TargetGroupArn": state.id("TargetGroup"), "HealthCheckPath": "/other"})),
        (
            "elbv2",
            "ModifyTargetGroupAttributes",
            json!({"TargetGroupArn": state.id("TargetGroup"), "Attributes": delay}),
        ),
        ("application-autoscaling", "RegisterScalableTarget", target),
        ("ecs", "UpdateService", exec),
        ("elbv2", "DeleteRule", json!({"RuleArn": state.id("ListenerRule")})),
    ];
    t.aws.configure(|settings| settings.watch_traffic = false);
    for (api, action, params) in changes {
        let mark = t.settle().await;
        t.call(api, action, params).await;
        sleep(Duration::from_secs(15)).await;
        assert!(!t.writes_since(&mark).service(api).is_empty(), "{action} was not undone");
        let note = format!("{COLLEAGUE} {action}");
        let events = web.events().await;
        assert!(events.iter().any(|event| event.note.ends_with(&note) && event.r#type == "Warning"), "{action}");
        web.ready().await;
    }

    let mark = t.settle().await;
    t.call("elbv2", "DeleteListener", json!({"ListenerArn": state.id("Listener")})).await;
    sleep(Duration::from_secs(20)).await;
    assert_eq!(t.writes_since(&mark).actions(), ["CreateListener", "CreateRule"]);
    t.environment_named("default").event("Created", &format!("{COLLEAGUE} DeleteListener")).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_needed_no_repair_is_not_blamed_for_a_later_edit() {
    let t = with_events().await;
    let web = t.service_named("web");
    let tags = json!({"resourceArn": web.get().await.id("Service"), "tags": [{"key": "team", "value": "a"}]});
    t.call("ecs", "TagResource", tags).await;
    sleep(Duration::from_secs(10)).await;
    web.patch("replicas: 3").await;
    let event = web.event("Updated", "desiredCount").await;
    assert!(event.r#type == "Normal" && !event.note.contains("CloudTrail"), "{}", event.note);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn without_a_trail_drift_is_repaired_within_the_drift_interval() {
    let t = with_events().await;
    t.aws.configure(|settings| settings.has_trail = false);
    let web = t.service_named("web").get().await;
    for _ in 0..3 {
        let mark = t.settle().await;
        t.call_on_service(&web, "UpdateService", "healthCheckGracePeriodSeconds: 7").await;
        sleep(Duration::from_secs(302)).await;
        assert_eq!(t.writes_since(&mark).actions(), ["UpdateService"]);
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn environments_share_a_queue_under_the_role_of_setup_and_one_without_it_is_polled() {
    let t = Test::setup().without_environment().start().await;
    let template = t.set_up(&format!("--trust arn:aws:iam::{}:root --events", t.aws.account_id())).await;
    t.environment("default", template.output("EnvironmentSpec").parse::<Value>().unwrap()).await;
    // This one has other credentials, and so an inventory of its own.
    let second = t.environment("second", json!({"events": {"queueUrl": template.output("QueueUrl")}})).await;
    t.environment("polled", "").await;
    t.service("web", "replicas: 2").await.ready().await;
    t.worker("second", "environmentName: second").await.ready().await;
    t.worker("polled", "environmentName: polled").await.ready().await;

    feed_becomes(&t, "Receiving").await;
    second.wait_for("events", |state| state.is(CONDITION)).await;
    for _ in 0..4 {
        assert!(shows_a_lost_task_within(&t, 3).await);
    }
    assert_eq!(health_reads(&t).await, 2 + 2 + 20);
    assert_eq!(denials(&t.aws), "");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_long_job_ends_in_status_as_soon_as_its_task_does() {
    let t = with_events().await;
    t.aws.configure(|settings| settings.task_run_time = Duration::from_hours(1));
    let job = t.job("report", "").await;
    sleep(Duration::from_mins(20)).await;
    let state = job.get().await;
    let task = &state["status"]["attempts"][0]["taskArn"];
    t.call("ecs", "StopTask", json!({"cluster": text(task).split('/').nth(1), "task": task})).await;
    sleep(Duration::from_secs(5)).await;
    assert!(job.get().await.is("Failed"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_is_not_the_holder_takes_no_events_from_the_one_that_is() {
    let t = with_events().await;
    let second = t.second_cluster().without_environment().start().await;
    let environment = second.environment("default", json!({"events": {"queueUrl": queue_url(&t).await}})).await;
    second.service("web", "replicas: 2").await;
    assert_eq!(environment.stalled("Conflict").await.condition(CONDITION).status, "");
    sleep(Duration::from_mins(1)).await;

    let mark = t.mark();
    sleep(Duration::from_mins(10)).await;
    assert!(t.calls_since(&mark).action("ReceiveMessage").len() <= 30);
    second.finish().await;
    t.finish().await;
}

//! What a fleet costs in calls, and how it behaves at AWS's rate limits.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use sandbox::aws::Calls;
use tokio::time::Instant;

use crate::harness::*;

async fn all_ready(services: &[Object<'_>]) {
    for service in services {
        service.ready().await;
    }
}

fn counts(calls: &Calls) -> BTreeMap<&str, usize> {
    calls.iter().map(|call| call.action.as_str()).counts().into_iter().collect()
}

fn assert_never_stalled(services: &[Object]) {
    for state in services.iter().flat_map(Object::history) {
        assert!(!state.is("Stalled"), "{:?}", state.conditions());
    }
}

/// How many batched reads a burst of writes takes depends on timing, so that is left to the benchmark.
#[tokio::test(start_paused = true)]
async fn each_service_costs_its_writes_and_few_reads_of_its_own() {
    const FLEET: usize = 20;
    let t = Test::start().await;
    let each =
        |actions: &[(&'static str, usize)]| actions.iter().map(|(action, each)| (*action, each * FLEET)).collect();
    let read_one_by_one = |calls: Calls| calls.action("DescribeTaskDefinition").len();
    // This one brings, and keeps, everything that is shared.
    t.service("first", "taskRole: {}").await.ready().await;

    let mark = t.settle().await;
    let mut services = Vec::new();
    for number in 0..FLEET {
        services.push(t.service(&format!("web{number}"), "taskRole: {}").await);
    }
    all_ready(&services).await;
    let creation = [
        ("AuthorizeSecurityGroupIngress", 1),
        ("CreateLogGroup", 1),
        ("CreateRole", 2),
        ("CreateRule", 1),
        ("CreateSecurityGroup", 1),
        ("CreateService", 1),
        ("CreateTargetGroup", 1),
        ("ModifyTargetGroupAttributes", 1),
        ("PutRetentionPolicy", 1),
        ("PutRolePolicy", 1),
        ("RegisterTaskDefinition", 1),
    ];
    assert_eq!(counts(&t.writes_since(&mark)), each(&creation));
    assert!(t.calls_since(&mark).action("DescribeTargetGroupAttributes").len() < FLEET);
    assert_eq!(read_one_by_one(t.calls_since(&mark)), 0);

    t.settle().await;
    t.drift_checks(1).await;
    let mark = t.mark();
    t.drift_checks(2).await;
    let calls = t.calls_since(&mark);
    let mut counted = counts(&calls);
    // The first and the last sweep of another table may lie partly outside.
    let sweeps = counted["DescribeLogGroups"] + 2;
    let polls = counted.remove("DescribeServices").unwrap();
    let polled: usize = calls.iter().filter_map(|call| call.params["services"].as_array()).map(Vec::len).sum();
    assert!(polled >= polls * 6, "{polls} polls read only {polled} services");
    assert!(counted.remove("DescribeTargetGroupAttributes").unwrap() <= (FLEET + 1) * sweeps);
    assert!(counted.values().all(|count| *count <= 6 * sweeps), "in at most {sweeps} drift checks: {counted:?}");
    t.assert_no_writes_since(&mark);

    let mark = t.mark();
    for service in &services {
        service.set_image("example/web:2").await;
    }
    all_ready(&services).await;
    assert_eq!(counts(&t.writes_since(&mark)), each(&[("RegisterTaskDefinition", 1), ("UpdateService", 1)]));
    assert!(t.calls_since(&mark).action("ListTasks").is_empty());
    assert_eq!(read_one_by_one(t.calls_since(&mark)), 0);

    let mark = t.mark();
    for service in &services {
        service.start_deleting().await;
    }
    for service in &services {
        service.gone().await;
    }
    let destruction = [
        ("DeleteRole", 2),
        ("DeleteRolePolicy", 1),
        ("DeleteRule", 1),
        ("DeleteSecurityGroup", 1),
        ("DeleteService", 1),
        ("DeleteTargetGroup", 1),
        ("DeleteTaskDefinitions", 2),
        ("DeregisterTaskDefinition", 2),
        ("TagResource", 1),
    ];
    assert_eq!(counts(&t.writes_since(&mark).succeeded()), each(&destruction));
    assert_eq!(t.calls_since(&mark).action("ListTagsForResource").len(), FLEET);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn preflight_is_not_repeated_while_a_first_write_waits() {
    let t = Test::start().await;
    let write = t.aws.inject(Fault::on("logs", "CreateLogGroup").times(1).hold_after());
    let worker = t.worker("worker", "").await;
    t.within_timeout("the first write", write.reached()).await;

    let polls = async |count| {
        let mark = t.mark();
        t.eventually("health polls", async || t.calls_since(&mark).action("DescribeServices").len() >= count).await;
        t.calls_since(&mark)
    };
    polls(2).await;
    assert_eq!(polls(3).await.action("SimulatePrincipalPolicy").len(), 0);

    t.aws.clear_faults();
    worker.ready().await;
    t.finish().await;
}

/// The operator takes AWS's limits for twice what they are.
#[tokio::test(start_paused = true)]
async fn a_hundred_new_images_wait_for_the_limit_on_registrations_and_none_rolls_back() {
    let t = Test::setup().values("awsRateFactor: 2").start().await;
    let spec = "{executionRole: {create: false}, logs: {enabled: false}}";
    let mut services = Vec::new();
    for number in 0..100 {
        services.push(t.worker(&format!("worker{number}"), spec).await);
    }
    all_ready(&services).await;

    t.aws.configure(|settings| settings.rate_limits = Some(1.0));
    // So that the limit is met however slowly the edits arrive.
    t.operator().pause();
    let mark = t.mark();
    for service in &services {
        service.set_image("example/worker:2").await;
    }
    t.operator().resume();
    all_ready(&services).await;

    let expected = BTreeMap::from([("RegisterTaskDefinition", 100), ("UpdateService", 100)]);
    assert_eq!(counts(&t.writes_since(&mark).succeeded()), expected);
    for service in &services {
        assert!(service.get().await.task_definition_arn().ends_with(":2"));
    }
    assert_never_stalled(&services);
    // Smaller tests show that nothing is left, and deleting these would double the time.
    t.abandon();
}

#[tokio::test(start_paused = true)]
async fn when_someone_else_uses_up_the_limit_it_backs_off_fails_nothing_and_recovers() {
    let t = Test::start().await;
    let services = [t.worker("idle", "").await, t.worker("edited", "").await];
    all_ready(&services).await;

    let mark = t.settle().await;
    t.aws.use_up_rate_limits("ecs", 1.0);
    services[1].set_image("example/worker:2").await;
    services[1].reason("Throttled").await;

    let tries = t.calls_since(&mark).action("RegisterTaskDefinition");
    let pauses = tries.iter().take(6).tuple_windows().map(|(first, next)| next.at - first.at);
    assert!(pauses.sum::<Duration>().as_secs() >= 3, "it did not back off: {tries}");
    assert!(services[0].get().await.is_ready());

    t.aws.use_up_rate_limits("ecs", 0.0);
    all_ready(&services).await;
    assert_eq!(t.writes_since(&mark).succeeded().actions(), ["RegisterTaskDefinition", "UpdateService"]);
    assert_never_stalled(&services);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_metric_and_the_environment_say_while_an_interval_is_stretched() {
    let t = Test::start().await;
    t.worker("worker", "").await.ready().await;
    let environment = t.environment_named("default");

    t.aws.use_up_rate_limits("ecs", 1.0);
    let names_health = |state: &State| state.condition("IntervalsStretched").message.contains("services");
    assert_eq!(
        environment.wait_for("stretched", names_health).await.condition("IntervalsStretched").reason,
        "RateLimited"
    );
    let (_, metrics) = t.operator().get("/metrics").await;
    let is_ratio = |line: &&str| line.starts_with("ecs_operator_sweep_stretch_ratio") && line.contains("\"services\"");
    let ratio: f64 = metrics.lines().find(is_ratio).unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(ratio > 1.0, "{metrics}");

    t.aws.use_up_rate_limits("ecs", 0.0);
    environment.wait_for("no stretching", |state| !state.is("IntervalsStretched")).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_saying_that_an_interval_is_stretched_until_it_knows_better() {
    let t = Test::start().await;
    t.worker("worker", "").await.ready().await;
    let environment = t.environment_named("default");
    t.aws.use_up_rate_limits("ecs", 1.0);
    environment.wait_for("stretched", |state| state.is("IntervalsStretched")).await;

    t.kill_operators();
    t.aws.use_up_rate_limits("ecs", 0.0);
    let restarted = Instant::now();
    t.start_operator().await;

    environment.wait_for("no stretching", |state| !state.is("IntervalsStretched")).await;
    assert!(restarted.elapsed() >= Duration::from_secs(300), "it was dropped within ten status intervals");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_tagging_api_that_is_behind_or_denied_leads_to_no_wrong_write() {
    let t = Test::start().await;
    let worker = t.worker("worker", "tags: {team: shop}").await;
    let name = worker.ready().await.resource("LogGroup").name;
    let group = async || t.snapshot().await.find("LogGroup", &name).cloned().unwrap();
    let ours = group().await;

    t.aws.deny("tag:GetResources");
    t.call("logs", "UntagResource", json!({"resourceArn": ours.id, "tagKeys": ["team"]})).await;
    t.eventually("the tag to be put back", async || group().await.tags == ours.tags).await;
    t.aws.allow("tag:GetResources");

    // Someone else takes the name, and the tagging API still shows our tags.
    t.settle().await;
    t.kill_operators();
    t.aws.configure(|settings| drop(settings.frozen_tag_index.insert(ours.id.clone(), ours.tags.clone())));
    t.call("logs", "DeleteLogGroup", json!({"logGroupName": name})).await;
    t.call("logs", "CreateLogGroup", json!({"logGroupName": name})).await;
    let mark = t.mark();
    t.start_operator().await;
    worker.stalled("Conflict").await;
    worker.delete().await;
    assert!(t.writes_since(&mark).service("logs").is_empty());

    t.call("logs", "DeleteLogGroup", json!({"logGroupName": name})).await;
    t.finish().await;
}

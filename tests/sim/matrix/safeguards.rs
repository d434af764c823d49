//! One test for each safeguard that chance is unlikely to reach. Each fails if its safeguard is taken out.

use std::time::Duration;

use crate::harness::*;
use crate::simulation::{Simulation, SimulationSetup};

/// Longer than any of these tests, so that a fault lasts until the test clears it.
const THROUGHOUT: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn teardown_leaves_what_has_our_name_but_not_our_tags() {
    let sim = Simulation::start().await;
    let t = &sim.t;
    let web = t.service("web", "").await;
    let ours = web.ready().await.resource("TargetGroup").name;
    let name = format!("{}-theirs", ours.rsplit_once('-').unwrap().0);
    let group = json!({"Name": name, "VpcId": t.default_vpc().await, "Protocol": "HTTP", "Port": 80});
    t.foreign_call("elbv2", "CreateTargetGroup", group).await;

    web.delete().await;

    assert!(t.aws.snapshot().find("TargetGroup", &name).is_some(), "the foreign target group was deleted");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_repeated_while_reads_fail_to_show_it() {
    let sim = Simulation::start().await;
    let t = &sim.t;
    sim.inject(Fault::on("ecs", "ListTaskDefinitions").lag(Duration::from_secs(20)), THROUGHOUT);
    let worker = t.worker("worker", "").await;
    worker.ready().await;
    t.drift_checks(1).await;

    worker.set_image("example/worker:2").await;
    worker.ready().await;

    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").len(), 2);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_discovery_name_is_deleted_though_the_last_listing_missed_its_namespace() {
    let sim = SimulationSetup { values: json!({"driftInterval": "1h"}), ..SimulationSetup::default() }.start().await;
    let t = &sim.t;
    t.environment("default", "discovery: {namespace: prod.internal}").await.ready().await;
    sim.inject(Fault::on("servicediscovery", "ListNamespaces").lag(Duration::from_secs(20)), THROUGHOUT);
    let worker = t.worker("worker", "discovery: {name: orders}").await;
    worker.ready().await;

    worker.delete().await;

    assert!(
        t.owned_by("default/worker").await.of_kind("DiscoveryService").is_empty(),
        "the name was left in Cloud Map"
    );
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn teardown_finds_the_last_write_of_a_dead_operator_though_reads_lag() {
    let sim = Simulation::start().await;
    let t = &sim.t;
    let creation = t.aws.inject(Fault::on("ec2", "CreateSecurityGroup").hold_after());
    sim.inject(Fault::on("ec2", "DescribeSecurityGroups").lag(Duration::from_secs(25)), THROUGHOUT);
    let worker = t.worker("worker", "").await;
    t.within_timeout("the creation", creation.reached()).await;
    sim.kill_operator();
    worker.start_deleting().await;

    sim.start_operator().await;
    worker.gone().await;

    assert!(
        t.owned_by("default/worker").await.of_kind("SecurityGroup").is_empty(),
        "the security group was left behind"
    );
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_environments_teardown_finds_the_last_write_of_a_dead_operator_though_reads_lag() {
    let sim = Simulation::start().await;
    let t = &sim.t;
    let creation = t.aws.inject(Fault::on("ecs", "CreateCluster").hold_after());
    sim.inject(Fault::on("ecs", "DescribeClusters").lag(Duration::from_secs(25)), THROUGHOUT);
    let (worker, environment) = (t.worker("worker", "").await, t.environment_named("default"));
    t.within_timeout("the creation", creation.reached()).await;
    sim.kill_operator();
    // The service's own teardown would outlast the lag.
    worker.remove_finalizers().await;
    worker.delete().await;
    environment.start_deleting().await;

    sim.start_operator().await;
    environment.gone().await;

    assert!(t.aws.snapshot().of_kind("Cluster").iter().all(|it| it.name == "fleet"), "the cluster was left behind");
    sim.abandon();
}

#[tokio::test(start_paused = true)]
async fn a_task_definition_is_deleted_whatever_comes_after_its_deregistration() {
    let sim = Simulation::start().await;
    let t = &sim.t;
    let (crashed, unheard) = (t.worker("crashed", "").await, t.worker("unheard", "").await);
    tokio::join!(crashed.ready(), unheard.ready());
    let deregistration = |name| Fault::on("ecs", "DeregisterTaskDefinition").mentioning(name).times(1);

    let held = t.aws.inject(deregistration("crashed").hold_after());
    crashed.start_deleting().await;
    t.within_timeout("the deregistration", held.reached()).await;
    sim.kill_operator();
    sim.start_operator().await;
    t.aws.inject(deregistration("unheard").lose_reply());
    tokio::join!(crashed.gone(), unheard.delete());

    assert_eq!(t.call("ecs", "ListTaskDefinitions", "status: INACTIVE").await["taskDefinitionArns"], json!([]));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_joins_after_the_count_keeps_the_load_balancer() {
    let sim = Simulation::start().await;
    let t = &sim.t;
    let spec = |keep_unused: u32, idle: &str| {
        let internal = json!({"name": "internal", "attributes": {"idle_timeout.timeout_seconds": idle}});
        json!({"keepUnusedSeconds": keep_unused, "loadBalancers": [{"name": "public"}, internal]})
    };
    let environment = t.environment("default", spec(3600, "61")).await;
    let counts = |services: i64| move |it: &State| it.is_ready() && it["status"]["services"] == services;
    let inside = t.service("inside", "routes: [{loadBalancer: internal}]").await;
    let leaver = t.service("leaver", "").await;
    tokio::join!(inside.ready(), leaver.ready());
    leaver.delete().await;
    environment.wait_for("one service", counts(1)).await;

    // This pass counts no user of the public load balancer, and is held before it gets to remove it.
    let pass = t.aws.inject(Fault::on("elbv2", "ModifyLoadBalancerAttributes").mentioning("\"62\"").hold_before());
    environment.patch(spec(0, "62")).await;
    t.within_timeout("the environment's write", pass.reached()).await;
    // The newcomer is admitted, but has no rule yet that AWS would show.
    let newcomer = t.aws.inject(Fault::on("elbv2", "CreateTargetGroup").hold_before());
    t.service("newcomer", "").await;
    t.within_timeout("the newcomer's first write", newcomer.reached()).await;
    let mark = t.mark();
    pass.release();
    environment.wait_for("two services", counts(2)).await;

    let deletions = t.writes_since(&mark).action("Delete*");
    assert!(deletions.is_empty(), "{deletions}");
    sim.finish().await;
}

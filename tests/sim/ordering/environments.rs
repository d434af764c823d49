//! Edits to an environment that move what its services depend on.

use super::*;
use crate::invariants::ending::REFUSALS;
use crate::simulation::Damage;

const ROUTE: &str = "hosts: [web.example.com]";

#[tokio::test(start_paused = true)]
async fn a_load_balancer_that_is_pointed_at_an_existing_listener_drops_no_request() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    let mark = sim.t.mark();

    sim.environment("default", "loadBalancers: [{name: public, existing: {listenerArns: [$LISTENER]}}]").await;
    sim.pass(Duration::from_mins(10)).await;

    let outcomes = [sim.outcome("default").await, sim.outcome(WEB).await];
    if outcomes.iter().any(|reason| REFUSALS.contains(&&**reason)) {
        sim.t.assert_no_aws_writes_since(&mark);
    } else {
        assert_eq!(outcomes, ["Ready", "Ready"]);
        assert_eq!(sim.t.writes_since(&mark).succeeded().action("DeleteLoadBalancer").len(), 1);
    }
    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:1"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn releases_and_scaling_go_on_after_the_last_certificate_is_removed() {
    let sim = Simulation::start().await;
    sim.environment("default", "loadBalancers: [{name: public, certificateArns: [$CERTIFICATE_A]}]").await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    let mark = sim.t.mark();

    sim.environment("default", "loadBalancers: [{name: public}]").await;
    sim.pass(Duration::from_mins(2)).await;
    sim.service(WEB, merged(spec("example/web:2", 8080, ROUTE), json!({"replicas": 3}))).await;
    sim.pass(Duration::from_mins(10)).await;

    assert!(sim.t.writes_since(&mark).action("ModifyListener").len() <= 1, "the listener is written again and again");
    assert_eq!(sim.running(WEB), ["example/web:2"; 3]);
    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_release_does_not_wait_for_the_deletion_of_many_records() {
    let sim = Simulation::start().await;
    let route = |index: usize| {
        let hosts = Vec::from_iter((0..30).map(|host| format!("r{index}-{host}.example.com")));
        json!({"name": format!("r{index}"), "hosts": hosts})
    };
    let many = sim.deploy("default/many", json!({"routes": [route(0), route(1), route(2)]})).await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    let slow = Fault::on("route53", "ChangeResourceRecordSets").delay(Duration::from_secs(15));
    let deletion = sim.inject(slow, Duration::from_mins(10));
    many.start_deleting().await;
    sim.until("the first deletion", || deletion.hits() > 0).await;

    let mark = sim.t.mark();
    sim.service(WEB, spec("example/web:2", 8080, ROUTE)).await;
    sim.pass(Duration::from_secs(14)).await;

    assert_eq!(sim.t.writes_since(&mark).action("UpdateService").mentioning("default-web").len(), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_whose_listener_is_gone_is_not_available_while_its_next_revision_waits() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    sim.kill_operator();
    sim.damage(WEB, Damage::DeleteListener).await;
    // A refused edit keeps the environment from making the listener again, and the tags make a new revision.
    sim.environment("default", "{loadBalancers: [{name: public, scheme: Internal}], tags: {team: shop}}").await;

    sim.start_operator().await;
    sim.pass(Duration::from_mins(7)).await;

    assert!(!sim.state(WEB).is("Available"));
    sim.abandon();
}

#[tokio::test(start_paused = true)]
async fn after_its_listener_is_made_again_a_service_is_available_only_once_it_answers() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    sim.environment("default", "loadBalancers: [{name: public, scheme: Internal}]").await;
    sim.rest().await;
    sim.damage(WEB, Damage::DeleteListener).await;
    sim.until("the loss to be reported", || !sim.state(WEB).is("Available")).await;

    sim.environment("default", "").await;
    sim.until("the repair", || sim.state(WEB).is("Available") || sim.state(WEB).is_ready()).await;

    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:1"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_load_balancer_is_not_made_again_without_a_zone_of_its_tasks() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    sim.environment("default", "loadBalancers: [{name: public, subnets: {ids: [$SUBNET_A, $SUBNET_B]}}]").await;
    assert_eq!(sim.outcome("default").await, "InvalidSpec");
    let mark = sim.t.mark();

    sim.damage(WEB, Damage::DeleteLoadBalancer).await;
    sim.until("the refusal", || sim.state("default").mentions("give it a subnet there")).await;

    assert!(sim.t.writes_since(&mark).action("CreateLoadBalancer").is_empty());
    sim.environment("default", "").await;
    sim.rest().await;
    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:1"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_service_does_not_keep_a_refused_move_from_being_undone() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;

    sim.environment("default", "cluster: {name: renamed}").await;
    sim.service("default/api", spec("example/api:1", 8080, "hosts: [api.example.com]")).await;
    assert_eq!(sim.outcome("default/api").await, "EnvironmentChanged");
    sim.environment("default", "").await;
    sim.until("the new service", || sim.state("default/api").is_ready()).await;

    assert_eq!([sim.outcome("default").await, sim.outcome(WEB).await], ["Ready", "Ready"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_retained_service_that_comes_back_on_another_load_balancer_drops_no_request() {
    let sim = Simulation::start().await;
    let borrowed = spec("example/web:1", 8080, "{hosts: [web.example.com], loadBalancer: borrowed}");
    sim.deploy(WEB, merged(borrowed, json!({"deletionPolicy": "Retain"}))).await.start_deleting().await;
    sim.disturb();
    sim.rest().await;

    sim.deploy(WEB, spec("example/web:2", 8080, ROUTE)).await;

    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_retained_service_that_comes_back_with_another_host_keeps_its_record_until_the_new_tasks_serve() {
    let sim = Simulation::start().await;
    let retained = merged(spec("example/web:1", 8080, ROUTE), json!({"deletionPolicy": "Retain"}));
    sim.deploy(WEB, retained).await.start_deleting().await;
    sim.disturb();
    sim.rest().await;

    sim.deploy(WEB, spec("example/web:2", 8080, "hosts: [new.example.com]")).await;

    assert_eq!(sim.answer("new.example.com", "/"), format!("{WEB} example/web:2"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_retained_service_that_comes_back_in_conflict_can_still_be_removed() {
    let sim = Simulation::start().await;
    let retained = |route| merged(spec("example/web:1", 8080, route), json!({"deletionPolicy": "Retain"}));
    sim.deploy(WEB, retained(ROUTE)).await;
    sim.deploy("default/api", spec("example/api:1", 8080, "hosts: [api.example.com]")).await;
    let web = sim.service(WEB, retained("hosts: [api.example.com]")).await;
    assert_eq!(sim.outcome(WEB).await, "Conflict");

    web.start_deleting().await;
    sim.disturb();
    sim.rest().await;

    assert_eq!(sim.running(WEB).len(), 2);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_boundary_that_is_removed_stays_while_a_role_keeps_a_policy_for_old_tasks() {
    const ADMINISTRATOR: &str = "arn:aws:iam::aws:policy/AdministratorAccess";
    let sim = Simulation::start().await;
    let granted = json!({"grants": [{"arns": [ADMINISTRATOR]}], "permissionsBoundaryArn": "$BOUNDARY_A"});
    sim.environment("default", json!({"policy": granted})).await;
    sim.deploy(WEB, json!({"taskRole": {"policyArns": [ADMINISTRATOR]}})).await;
    let mark = sim.t.mark();

    sim.environment("default", "policy: {grants: []}").await;
    sim.deploy(WEB, "enableExecuteCommand: true").await;

    let writes = sim.t.writes_since(&mark).mentioning("-task");
    let position = |action: &str| writes.iter().position(|call| call.action == action).unwrap();
    assert!(position("DetachRolePolicy") < position("DeleteRolePermissionsBoundary"));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_record_that_stays_for_a_denied_service_is_not_forgotten_after_its_zone_has_left_the_spec() {
    let sim = Simulation::start().await;
    let borrowed = "{paths: [/cart], hosts: [cart.example.com], loadBalancer: borrowed}";
    sim.deploy("shop/cart", spec("example/web:1", 8080, borrowed)).await;
    sim.deploy("blog/wiki", spec("example/web:1", 8080, "hosts: [wiki.example.com]")).await;
    sim.environment("default", "{dns: null, policy: {namespaceSelector: {matchLabels: {team: shop}}}}").await;
    sim.rest().await;

    // The environment reports on its new load balancer while it is still reading its records.
    sim.deploy("shop/cart", spec("example/web:1", 8080, "{paths: [/cart], loadBalancer: internal}")).await;

    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_record_moves_only_once_its_new_load_balancer_redirects_plain_http() {
    let sim = Simulation::start().await;
    sim.environment("default", "loadBalancers: [{name: public, certificateArns: [$CERTIFICATE_A]}, {name: plain}]")
        .await;
    sim.deploy(WEB, spec("example/web:1", 8080, "{hosts: [web.example.com], loadBalancer: plain}")).await;
    let mark = sim.t.mark();
    let redirect = Fault::on("elbv2", "CreateRule").mentioning("HTTP_301").server_error();
    let failing = sim.inject(redirect, Duration::from_mins(12));

    sim.service(WEB, spec("example/web:1", 8080, "{hosts: [web.example.com], loadBalancer: public}")).await;
    sim.pass(Duration::from_mins(11)).await;

    assert!(failing.hits() > 0);
    assert!(sim.t.writes_since(&mark).action("ChangeResourceRecordSets").is_empty());
    sim.until("the move", || sim.state(WEB).is_ready()).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_login_that_is_refused_on_an_existing_listener_promises_nothing_there() {
    let sim = Simulation::start().await;
    let ports = "[{name: http, containerPort: 8080}, {name: admin, containerPort: 7002}]";
    let open = "{name: main, port: http, hosts: [web.example.com], loadBalancer: borrowed}";
    let guarded = "{name: admin, port: admin, hosts: [web.example.com], paths: [/admin], \
        certificateArns: [$CERTIFICATE_A], auth: {jwt: {issuer: 'https://id.test', jwksEndpoint: 'https://id.test/keys', \
        additionalClaims: [{name: aud, values: [shop]}]}}}";
    let containers = format!("[{{name: web, image: 'example/web:1', ports: {ports}}}]");
    sim.deploy(WEB, format!("{{containers: {containers}, routes: [{open}, {guarded}]}}")).await;

    let existing = "existing: {listenerArns: [$LISTENER]}";
    sim.environment(
        "default",
        format!("loadBalancers: [{{name: public, {existing}}}, {{name: borrowed, {existing}}}]"),
    )
    .await;
    sim.pass(Duration::from_mins(1)).await;

    assert_eq!(sim.outcome(WEB).await, "InvalidSpec");
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_host_stays_served_when_its_certificate_is_issued_during_a_release_that_drops_it() {
    let sim = Simulation::start().await;
    sim.deploy(WEB, spec("example/web:1", 8080, ROUTE)).await;
    sim.environment("default", "dns: {issueCertificates: true}").await;
    sim.pass(Duration::from_secs(10)).await;

    sim.service(WEB, spec("example/unhealthy:1", 8080, "{}")).await;
    sim.pass(Duration::from_mins(4)).await;

    assert_eq!(sim.answer("web.example.com", "/"), format!("{WEB} example/web:1"));
    sim.deploy(WEB, spec("example/web:2", 8080, ROUTE)).await;
    sim.finish().await;
}

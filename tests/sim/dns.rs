//! Which zones get a record, and who may write it.

use crate::harness::*;

/// The alias records of a zone, each with its target.
async fn aliases(t: &Test, zone: &str) -> Vec<(String, String)> {
    let records = t.records(zone).await;
    let aliases = records.iter().filter(|record| record["Type"] == "A");
    aliases.map(|record| (text(&record["Name"]).into(), text(&record["AliasTarget"]["DNSName"]).into())).collect()
}

async fn hosts(t: &Test, zone: &str) -> Vec<String> {
    aliases(t, zone).await.into_iter().map(|(host, _)| host).collect()
}

#[tokio::test(start_paused = true)]
async fn a_private_zone_gets_every_host_and_its_public_namesake_only_the_public_ones() {
    let t = Test::start().await;
    let public = t.create_hosted_zone("example.test").await;
    let private = t.create_private_zone("example.test", &t.default_vpc().await).await;
    t.environment("default", json!({"dns": {"hostedZoneIds": [public, private]}})).await;

    let shop = t.service("shop", "routes: [{hosts: [shop.example.test]}]").await;
    let admin =
        t.service("admin", "routes: [{hosts: [admin.example.test, admin.other.test], loadBalancer: internal}]").await;
    shop.ready().await;
    admin
        .wait_for("a warning", |it| it.is_ready() && it.mentions("no hosted zone") && it.mentions("admin.other.test"))
        .await;

    assert_eq!(hosts(&t, &public).await, ["shop.example.test."]);
    assert_eq!(hosts(&t, &private).await, ["admin.example.test.", "shop.example.test."]);
    t.assert_quiet().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_in_another_region_leaves_a_record_alone_until_it_takes_over() {
    let home = Test::start().await;
    let zone = home.create_hosted_zone("example.test").await;
    let spec = "routes: [{hosts: [shop.example.test]}]";
    home.environment("default", json!({"dns": {"hostedZoneIds": [zone]}})).await;
    let at_home = home.service("shop", spec).await.ready().await;
    let before = aliases(&home, &zone).await;
    let mark = home.settle().await;

    let abroad = home.second_cluster().without_environment().start().await;
    let environment =
        abroad.environment("default", json!({"region": "eu-west-1", "dns": {"hostedZoneIds": [zone]}})).await;
    let copy = abroad.service("shop", spec).await;
    assert!(copy.stalled("Conflict").await.mentions("take-over"));
    let report = abroad.cli("orphans").await.success();
    assert_shows(
        &report,
        &[&at_home.id("Service"), &at_home.id("ExecutionRole"), "shop.example.test", "Another Kubernetes cluster"],
    );
    copy.delete().await;
    environment.delete().await;
    home.assert_no_aws_writes_since(&mark);

    let environment =
        abroad.environment("default", json!({"region": "eu-west-1", "dns": {"hostedZoneIds": [zone]}})).await;
    environment.annotate("take-over", "1").await;
    home.service_named("shop").stalled("Conflict").await;
    assert_eq!(aliases(&home, &zone).await, before, "it serves until there is something to take its place");
    abroad.service("shop", spec).await.ready().await;
    assert!(aliases(&home, &zone).await[0].1.contains("eu-west-1"));

    home.service_named("shop").delete().await;
    home.environment_named("default").delete().await;
    assert_eq!(hosts(&home, &zone).await, ["shop.example.test."]);
    abroad.finish().await;
    home.finish().await;
}

fn other_record(kind: &str) -> Value {
    let mut record = json!({"Name": "shop.example.test.", "Type": kind, "TTL": 60});
    let value = match kind {
        "A" => "192.0.2.1",
        "AAAA" => "2001:db8::1",
        _ => "old.example.net",
    };
    record["ResourceRecords"] = json!([{"Value": value}]);
    record
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_handed_over_is_replaced_in_one_change_once_the_service_answers() {
    for kinds in [&["A", "AAAA"][..], &["CNAME"]] {
        let t = Test::start().await;
        let zone = t.create_hosted_zone("example.test").await;
        for kind in kinds {
            t.change_record(&zone, "CREATE", other_record(kind)).await;
        }
        t.exempt(|resource| resource.name.starts_with("shop.example.test"));
        let environment = t.environment("default", json!({"dns": {"hostedZoneIds": [zone]}})).await;
        t.aws.pause_at(Stage::ScaleUp);
        let shop = t.service("shop", "routes: [{hosts: [shop.example.test]}]").await;
        assert!(shop.stalled("Conflict").await.mentions("dns.adoptRecords"));

        environment.patch("dns: {adoptRecords: [Shop.example.test]}").await;
        shop.wait_for("its rollout", |it| it.condition("ServiceReady").reason == "RollingOut").await;
        t.drift_checks(1).await;
        assert!(t.aws.calls().action("ChangeResourceRecordSets").is_empty());

        t.aws.resume();
        shop.ready().await;
        assert_eq!(t.aws.calls().action("ChangeResourceRecordSets").len(), 1);
        let records = t.records(&zone).await;
        let left = Vec::from_iter(records.iter().filter(|record| record["Name"] == "shop.example.test."));
        assert!(matches!(left[..], [only] if only["AliasTarget"].is_object()), "{left:?}");
        environment.patch("dns: {adoptRecords: null}").await;
        environment.ready().await;
        t.assert_quiet().await;
        t.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_routing_policy_is_never_replaced() {
    let t = Test::start().await;
    let zone = t.create_hosted_zone("example.test").await;
    let mut record = other_record("CNAME");
    (record["SetIdentifier"], record["Weight"]) = ("blue".into(), 1.into());
    t.change_record(&zone, "CREATE", record).await;
    t.environment("default", json!({"dns": {"hostedZoneIds": [zone], "adoptRecords": ["shop.example.test"]}})).await;

    let state = t.service("shop", "routes: [{hosts: [shop.example.test]}]").await.stalled("Conflict").await;

    assert!(state.mentions("routing policy"));
    t.finish().await;
}

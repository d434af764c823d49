//! `orphans` lists what no object claims, and its advice works.

use std::collections::BTreeSet;

use crate::harness::shop::{Shop, force_away};
use crate::harness::*;

/// The ids that are listed for `service`, or with `null` for an environment.
fn listed(report: &Value, service: Value) -> BTreeSet<String> {
    let groups = items(&report["orphans"]).iter().filter(|it| it["service"] == service);
    groups.flat_map(|it| items(&it["resources"])).map(|it| text(&it["id"]).to_owned()).collect()
}

/// The ids that a status gives. It has all the tagged subnets in one.
fn reported(state: &State, ownership: &str) -> BTreeSet<String> {
    let resources = state.resources().into_iter().filter(|it| it.ownership == ownership && it.kind != "PreDeploy");
    resources.flat_map(|it| Vec::from_iter(it.id.split(',').map(str::to_owned))).collect()
}

#[tokio::test(start_paused = true)]
async fn it_finds_all_that_a_forced_removal_leaves_and_nothing_else() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let orphans = async |flags: &str| -> Value {
        serde_json::from_str(&t.cli(&format!("orphans --output json {flags}")).await.success()).unwrap()
    };
    t.create_load_balancer("foreign").await;
    let tags = json!([
        {"key": format!("{GROUP}/installation"), "value": "other"},
        {"key": format!("{GROUP}/environment"), "value": "default"},
    ]);
    let theirs = t.call("ecs", "CreateCluster", json!({"clusterName": "theirs", "tags": tags})).await;
    let shop = Shop::prepare(&t, "shop").await;
    shop.create().await;
    t.worker("claimed", "").await.ready().await;
    shop.settled().await;
    let (service, environment) = (shop.service.get().await, shop.environment.get().await);

    assert_eq!(orphans("").await["orphans"], json!([]));
    let everyones = orphans("--all-installations").await;
    assert_eq!(listed(&everyones, Value::Null), [text(&theirs["cluster"]["clusterArn"]).to_owned()].into());
    assert!(text(&everyones["orphans"][0]["advice"]).contains("Another installation"));

    t.kill_operators();
    let mark = t.mark();
    force_away(&shop.service).await;
    let report = orphans("").await;
    assert_eq!(items(&report["orphans"]).len(), 1, "{report:#}");
    assert_eq!(listed(&report, "default/shop".into()), reported(&service, "Owned"));

    force_away(&shop.environment).await;
    assert!(t.cli("orphans").await.failure().contains("--installation-id"));
    t.aws.inject(Fault::any().short_pages(1));
    let report = orphans("--installation-id sandbox").await;
    assert_eq!(listed(&report, Value::Null), reported(&environment, "Shared"));
    assert_eq!(listed(&report, "default/claimed".into()), BTreeSet::new());

    t.aws.deny("secretsmanager:ListSecrets");
    let partial = t.cli("orphans --installation-id sandbox").await;
    assert!(partial.stdout.contains("EcsService default/shop") && partial.stdout.contains(&service.id("Service")));
    assert!(partial.failure().contains("ListSecrets"));
    t.aws.allow("secretsmanager:ListSecrets");
    t.aws.clear_faults();
    t.assert_no_aws_writes_since(&mark);

    // As advised: apply both again, and delete them.
    t.start_operator().await;
    shop.apply_environment().await;
    shop.create().await;
    shop.service.ready().await;
    t.finish().await;
}

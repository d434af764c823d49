//! Today's operator takes over what an earlier release left, and carries on from there.
//!
//! Each folder in `fixtures` was recorded from a release by `record.rs`, with the objects of `shop.yaml`.

mod fixture;
mod load;
mod record;

use std::collections::BTreeSet;

use itertools::Itertools;
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::Api;
use sandbox::aws::Call;

use self::fixture::Fixture;
use self::load::{all_steady, load, set_status};
use crate::harness::*;

const SERVICES: [&str; 5] = ["web", "checkout", "stock", "worker", "legacy"];

/// An image with this tag exits with an error.
const CRASHING: &str = "crashing";

#[tokio::test]
async fn format_1_is_taken_over_with_no_restart_then_edited_and_deleted() {
    let t = Test::setup().values("readSecrets: true").without_environment().without_operator().start().await;
    load(&t, &Fixture::read("format-1")).await;

    take_over(&t).await;
    edit(&t).await;

    // By default an adopted service stays, and so does a log group that holds logs.
    service(&t, "legacy").patch("deletionPolicy: Delete").await;
    t.exempt(|it| it.kind == "LogGroup" || (it.kind == "Service" && it.name == "legacy"));
    service(&t, "legacy").delete().await;
    assert!(items(&t.call("ecs", "ListServices", "cluster: old").await["serviceArns"]).is_empty());
    t.finish().await;
}

/// Why an upgrade may make this write. Users should find each reason in CHANGELOG.md.
fn reason_for(write: &Call) -> Option<&'static str> {
    let params = &write.params;
    Some(match (write.service.as_str(), write.action.as_str()) {
        ("ecs", "UpdateService") if params["healthCheckGracePeriodSeconds"] == 60 && !write.mentions("checkout") => {
            "a service with routes that sets no grace period gets 60 seconds, in place"
        }
        ("iam", "PutRolePolicy") if text(&params["RoleName"]).ends_with("-exec") => {
            "an execution role may pull GuardDuty's agent, and through a pull-through cache"
        }
        ("iam", "UntagRole" | "TagRole") => "a service's tags come off its roles, where they would be principal tags",
        ("route53", "ChangeResourceRecordSets") if changes_only_markers(params) => "a record's marker names its holder",
        ("elbv2", "AddTags") if matches!(items(&params["Tags"]), [tag] if tag["Key"] == "ecs-operator.dev/subnets") => {
            "a load balancer records its subnets, so that they are chosen only once"
        }
        ("elbv2", "CreateRule") if is_redirect(params) && !write.mentions("ecs-operator.dev/service") => {
            "the environment makes the redirects that routes share"
        }
        // `resource_ids` shows that no other rule has gone.
        ("elbv2", "DeleteRule") => "a route's own redirect goes once a shared one stands behind it",
        _ => return None,
    })
}

fn is_redirect(rule: &Value) -> bool {
    rule["Actions"][0]["Type"] == "redirect"
}

fn changes_only_markers(params: &Value) -> bool {
    items(&params["ChangeBatch"]["Changes"]).iter().all(|change| change["ResourceRecordSet"]["Type"] == "TXT")
}

async fn take_over(t: &Test) {
    // The autoscaler has moved on since the release last looked.
    t.call_on_service(&service(t, "web").get().await, "UpdateService", "desiredCount: 3").await;
    all_steady(t).await;
    let (before, resources, mark) = (what_must_stay(t).await, resource_ids(t).await, t.mark());
    let mut loaded = Vec::new();
    for name in SERVICES {
        loaded.push(service(t, name).get().await);
        // The loaded status already says Ready. A wrong count shows when the operator has written its own.
        set_status(&service(t, name), &json!({"readyReplicas": 99})).await;
    }

    t.start_operator().await;
    for name in SERVICES {
        service(t, name).wait_for("a new status", |now| now["status"]["readyReplicas"] != 99).await;
    }
    t.drift_checks(2).await;
    t.assert_quiet().await;

    let writes = t.writes_since(&mark);
    let unexplained = writes.iter().filter(|write| reason_for(write).is_none()).join("\n");
    assert!(unexplained.is_empty(), "the upgrade wrote to AWS:\n{unexplained}");
    println!("The upgrade made {writes:?}");
    assert_eq!(differences(&before, &what_must_stay(t).await), [""; 0]);
    assert_eq!(resource_ids(t).await, resources);
    for (name, loaded) in SERVICES.into_iter().zip(loaded) {
        let versions = service(t, name).history().into_iter();
        for state in versions.filter(|state| state.uid() == loaded.uid() && state.is_current()) {
            let is_as_before = state.condition("Stalled").reason == loaded.condition("Stalled").reason;
            assert!(state.is("Available") && is_as_before, "{name} had the status {}", state["status"]);
        }
    }
    for name in ["default", "old"] {
        assert!(t.environment_named(name).get().await.is_ready(), "the environment {name} is not Ready");
    }
}

/// Each service's tasks, deployment and outcome, and every stored revision.
async fn what_must_stay(t: &Test) -> Leaves {
    let mut all = Leaves::new();
    for name in SERVICES {
        let state = service(t, name).get().await;
        let (status, live) = (&state["status"], t.ecs_service(&state).await);
        let facts = json!({
            "tasks": t.task_arns(&state).await.iter().map(text).sorted().collect_vec(),
            "deployments": items(&live["deployments"]).iter().map(|it| &it["id"]).collect_vec(),
            "network": live["networkConfiguration"],
            "ready": state.condition("Ready").reason,
            "failure": status["lastFailure"]["reason"],
            "taskDefinition": status["taskDefinitionArn"],
            "url": status["url"],
            "finalizers": state["metadata"]["finalizers"],
        });
        all.extend(leaves(name, &facts));
    }
    for revision in revisions(t).await {
        let facts = json!({"number": revision["revision"], "data": revision["data"]});
        all.extend(leaves(text(&revision["metadata"]["name"]), &facts));
    }
    all
}

async fn resource_ids(t: &Test) -> BTreeSet<String> {
    let identity = |resource: &Resource| match is_redirect(&resource.config) {
        true => "a redirect to HTTPS".to_owned(),
        false => format!("{} {}", resource.kind, resource.id),
    };
    t.snapshot().await.iter().map(identity).collect()
}

async fn edit(t: &Test) {
    let [web, checkout, stock, worker, legacy] = SERVICES.map(|name| service(t, name));
    let (old_worker, old_checkout, old_legacy) = (worker.get().await, checkout.get().await, legacy.get().await);
    let mark = t.mark();

    set_tag(&web, "2").await;
    set_tag(&stock, "2").await;
    t.secret("shop/queue", "PASSWORD: third").await;
    set_tag(&checkout, CRASHING).await;
    set_tag(&legacy, CRASHING).await;

    for updated in [&web, &stock] {
        let definition = t.task_definition(&updated.ready().await).await;
        assert!(text(&definition["containerDefinitions"][0]["image"]).ends_with(":2"), "{definition}");
    }
    assert_eq!(web.get().await["status"]["replicas"], 3);

    assert_eq!(secret_value(t, &worker.redeployed_since(&old_worker).await).await, "third");

    // These go back to revisions that the earlier release stored.
    checkout.stalled("RolledBack").await;
    legacy.stalled("RolledBack").await;
    all_steady(t).await;
    t.settle().await;
    for old in [&old_checkout, &old_legacy] {
        assert_eq!(t.ecs_service(old).await["taskDefinition"], old.task_definition_arn());
    }
    assert_eq!(secret_value(t, &old_checkout).await, "first");

    let writes = t.writes_since(&mark).succeeded();
    assert_eq!(writes.clone().action("RunTask").len(), 1);
    assert_eq!(writes.clone().action("RegisterTaskDefinition").len(), SERVICES.len());
    assert_eq!(writes.action("Create*").actions(), [""; 0]);

    let numbers = |revision: &Value| {
        (text(&revision["metadata"]["ownerReferences"][0]["name"]).to_owned(), revision["revision"].as_i64())
    };
    let newest = revisions(t).await.iter().map(numbers).into_grouping_map().max();
    assert_eq!(json!(newest), json!({"web": 2, "checkout": 3, "stock": 3, "worker": 3, "legacy": 2}));
}

/// The value that the tasks get for their one variable from a copied Secret.
async fn secret_value(t: &Test, state: &State) -> Value {
    let definition = t.task_definition(state).await;
    let reference = text(&definition["containerDefinitions"][0]["secrets"][0]["valueFrom"]);
    let (version, _stage, key, arn) = reference.rsplitn(4, ':').collect_tuple().unwrap();
    let reply = t.call("secretsmanager", "GetSecretValue", json!({"SecretId": arn, "VersionId": version})).await;
    text(&reply["SecretString"]).parse::<Value>().unwrap()[key].take()
}

fn service<'t>(t: &'t Test, name: &str) -> Object<'t> {
    t.service_named(&format!("shop/{name}"))
}

/// Gives the service's image another tag.
async fn set_tag(service: &Object<'_>, tag: &str) {
    let state = service.get().await;
    let (repository, _) = text(&state["spec"]["containers"][0]["image"]).rsplit_once(':').unwrap();
    service.set_image(&format!("{repository}:{tag}")).await;
}

/// By service and number.
async fn revisions(t: &Test) -> Vec<Value> {
    let api = Api::<ControllerRevision>::namespaced(t.kube.clone(), "shop");
    let mut all = api.list(&Default::default()).await.unwrap().items;
    all.sort_by_key(|it| {
        (it.metadata.owner_references.iter().flatten().map(|owner| &owner.name).join(""), it.revision)
    });
    all.iter().map(|revision| json!(revision)).collect()
}

//! `plan` says what the operator then does, and needs to write nothing for that.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::harness::*;

/// The verb and the kind of an event, and the call that it tells of.
const CALLS: [(&str, &str, &str); 10] = [
    ("Created", "LoadBalancer", "CreateLoadBalancer"),
    ("Deleted", "LoadBalancer", "DeleteLoadBalancer"),
    ("Created", "Listener", "CreateListener"),
    ("Deleted", "Listener", "DeleteListener"),
    ("Created", "ListenerRule", "CreateRule"),
    ("Deleted", "ListenerRule", "DeleteRule"),
    ("Created", "TargetGroup", "CreateTargetGroup"),
    ("Deleted", "TargetGroup", "DeleteTargetGroup"),
    ("Created", "TaskDefinition", "RegisterTaskDefinition"),
    ("Deleted", "TaskDefinition", "DeregisterTaskDefinition"),
];

/// The plan as text, and as the changes that it lists.
async fn plan(t: &Test, manifests: &[Value]) -> (String, Plan) {
    let text = t.run_plan("", manifests).await.success();
    println!("{text}");
    (text, Plan(t.run_plan("-o json", manifests).await.success().parse().unwrap()))
}

struct Plan(Value);

impl Plan {
    fn changes(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["objects"]).iter().flat_map(|object| items(&object["changes"]))
    }

    /// Such as `create TargetGroup`.
    fn outline(&self) -> Vec<String> {
        self.changes().map(|it| format!("{} {}", text(&it["action"]), text(&it["kind"]))).sorted().collect()
    }

    fn restarts(&self) -> bool {
        items(&self.0["objects"]).iter().any(|object| object["restartsTasks"] == true)
    }

    /// The events in which the operator would tell of these writes.
    fn events(&self) -> BTreeSet<String> {
        let events = self.changes().flat_map(|change| {
            let event = |verb: &str, name: &Value| format!("{verb} {} {}", text(&change["kind"]), text(name));
            match text(&change["action"]) {
                "create" | "run" => vec![event("Created", &change["name"])],
                "change" => vec![event("Updated", &change["name"])],
                "destroy" => vec![event("Deleted", &change["name"])],
                // The old one stays until it falls out of the history.
                _ if change["kind"] == "TaskDefinition" => vec![event("Created", &change["name"])],
                _ => vec![event("Created", &change["name"]), event("Deleted", &change["replaces"])],
            }
        });
        events.collect()
    }
}

/// The writes that the operator has told of since `earlier` was taken, without their fields.
async fn told(t: &Test, earlier: &[Value]) -> BTreeSet<String> {
    let new = events(t).await.into_iter().filter(|event| !earlier.contains(event));
    let writes = new.filter(|event| ["Created", "Updated", "Deleted"].contains(&text(&event["reason"])));
    let told: BTreeSet<String> = writes.map(|it| text(&it["note"]).split(" (").next().unwrap().to_owned()).collect();
    // Some resources take a second call to finish, which is part of creating them.
    let completes =
        |note: &String| note.strip_prefix("Updated").is_some_and(|it| told.contains(&format!("Created{it}")));
    told.iter().filter(|note| !completes(note)).cloned().collect()
}

async fn events(t: &Test) -> Vec<Value> {
    let api = kube::Api::<k8s_openapi::api::events::v1::Event>::all(t.kube.clone());
    api.list(&Default::default()).await.unwrap().iter().map(|event| json!(event)).collect()
}

/// The ids of the service's deployments, of which a restart makes a new one.
async fn deployments(t: &Test, service: &Object<'_>) -> Option<Vec<Value>> {
    let live = t.ecs_service(&service.try_get().await?).await;
    Some(items(&live["deployments"]).iter().map(|it| it["id"].clone()).collect())
}

/// Plans, applies, and expects the operator to write to just the resources that the plan named.
async fn plan_and_apply(t: &Test, manifests: &[Value]) -> (String, Plan) {
    let (text, plan) = plan(t, manifests).await;
    let service = t.service_named("web");
    let (mark, earlier, before) = (t.mark(), events(t).await, deployments(t, &service).await);
    for manifest in manifests {
        t.apply(manifest.clone()).await;
    }
    t.start_operator().await;

    let expected = plan.events();
    let all_told = async || Some(told(t, &earlier).await).filter(|told| told.is_superset(&expected)).ok_or(&expected);
    t.eventually("the writes of the plan", all_told).await;
    service.ready().await;
    t.environment_named("default").ready().await;
    t.settle().await;
    assert_eq!(told(t, &earlier).await, expected);
    // The events are the operator's own word, so hold them against what AWS was asked.
    for (verb, kind, call) in CALLS {
        let planned = expected.iter().filter(|event| event.starts_with(&format!("{verb} {kind} "))).count();
        assert_eq!(t.writes_since(&mark).succeeded().action(call).len(), planned, "{call}");
    }
    let after = deployments(t, &service).await;
    assert_eq!(before.is_some() && before != after, plan.restarts());
    (text, plan)
}

fn web(image: &str, spec: impl Yaml) -> Value {
    let mut manifest = Test::service_manifest("web", spec);
    manifest["spec"]["containers"][0]["image"] = image.into();
    manifest
}

fn source(kind: &str, name: &str, field: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: data})
}

fn environment(spec: Value) -> Value {
    Test::environment_manifest("default", spec)
}

#[tokio::test(start_paused = true)]
async fn it_predicts_a_first_deployment_a_new_image_and_a_new_target_group() {
    let t = Test::setup().without_operator().start().await;
    let history = "deployment: {revisionHistoryLimit: 2}";
    let first = [web("example/web:1", history)];

    assert_eq!(t.run_plan("--exit-code", &first).await.code, Some(3));
    assert!(t.service_named("web").try_get().await.is_none());
    let (text, created) = plan_and_apply(&t, &first).await;
    let kinds = "Cluster ExecutionRole Listener ListenerRule LoadBalancer LoadBalancerSecurityGroup LogGroup \
                 SecurityGroup Service TargetGroup TaskDefinition";
    assert_eq!(created.outline(), kinds.split(' ').map(|kind| format!("create {kind}")).collect_vec());
    assert_shows(&text, &["containers[web].image: example/web:1", "Plan: 11 to create. No task restarts."]);

    let unchanged = t.run_plan("--exit-code", &first).await.success();
    assert_eq!(unchanged, "EcsService default/web: no changes\n\nNo changes.\n");

    let (text, edited) = plan_and_apply(&t, &[web("example/web:2", history)]).await;
    assert_eq!(edited.outline(), ["change Service", "replace TaskDefinition"]);
    assert_shows(&text, &["~ containers[web].image: example/web:1 → example/web:2", "Its tasks will restart."]);

    let mut moved = web("example/web:2", history);
    moved["spec"]["containers"][0]["ports"][0]["containerPort"] = 9090.into();
    let (text, changed) = plan_and_apply(&t, &[moved.clone()]).await;
    let expected = ["change SecurityGroup", "change Service", "destroy TaskDefinition", "replace TaskDefinition"];
    assert_eq!(changed.outline(), expected);
    assert_shows(&text, &["- ingress: tcp 8080 from default-", "+ ingress: tcp 9090 from default-"]);

    moved["spec"]["routes"][0]["healthCheck"] = json!({"path": "/ready"});
    let (text, replaced) = plan_and_apply(&t, &[moved]).await;
    let expected =
        ["change ListenerRule", "change Service", "create Standby", "destroy Standby", "replace TargetGroup"];
    assert_eq!(replaced.outline(), expected);
    assert_shows(&text, &["~ healthCheck.path: / → /ready"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_predicts_what_goes_with_a_route_and_what_an_environment_changes() {
    let t = Test::setup().without_operator().start().await;
    let zone = t.create_hosted_zone("example.com").await;
    let shared = json!({"dns": {"hostedZoneIds": [zone]}, "discovery": {"namespace": "prod.internal"}});
    let routes = "
        discovery: {}
        routes:
          - {name: shop, hosts: [shop.example.com]}
          - {name: admin, hosts: [admin.example.com], loadBalancer: internal}";
    plan_and_apply(&t, &[environment(shared.clone()), web("example/web:1", routes)]).await;

    let (_, removal) =
        plan_and_apply(&t, &[web("example/web:1", "routes: [{name: shop, hosts: [shop.example.com]}]")]).await;
    let destroyed =
        "Discovery Discovery DnsRecord Listener ListenerRule LoadBalancer LoadBalancerSecurityGroup TargetGroup";
    let destroyed = destroyed.split(' ').map(|kind| format!("destroy {kind}"));
    let changed = ["change SecurityGroup", "change Service"].map(String::from);
    assert_eq!(removal.outline(), changed.into_iter().chain(destroyed).collect_vec());

    let mut tagged = shared;
    tagged["tags"] = json!({"team": "shop"});
    let (text, retagged) = plan_and_apply(&t, &[environment(tagged)]).await;
    assert!(!retagged.restarts());
    assert_shows(&text, &["EcsService default/web (not in the files)", "+ tags.team: shop"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_predicts_a_switch_to_blue_green_and_a_shift() {
    let t = Test::setup().without_operator().start().await;
    plan_and_apply(&t, &[web("example/web:1", "")]).await;
    let blue_green = "deployment: {strategy: BlueGreen, bakeTimeMinutes: 1}";

    let (_, switch) = plan_and_apply(&t, &[web("example/web:1", blue_green)]).await;
    assert!(switch.outline().contains(&"create TargetGroup".to_owned()), "{:?}", switch.outline());

    let (_, shift) = plan_and_apply(&t, &[web("example/web:2", blue_green)]).await;
    assert_eq!(shift.outline(), ["change Service", "replace TaskDefinition"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn configuration_in_the_files_counts_and_no_secret_value_is_shown() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.secret("db", "url: first-hush").await;
    t.config_map("web", "MODE: old").await;
    let spec = "
        containers: [{name: web, image: example/web:1, envFrom: [{secretRef: {name: db}}, {configMapRef: {name: web}}]}]
        deployment: {preDeploy: [{name: migrate, args: [migrate]}]}";
    let state = t.worker("web", spec).await.ready().await;
    t.settle().await;
    let files = [
        source("Secret", "db", "stringData", json!({"url": "second-hush"})),
        source("ConfigMap", "web", "data", json!({"MODE": "new\u{1b}[2J"})),
    ];
    let definition = t.task_definition(&state).await;
    let version = text(&definition["containerDefinitions"][0]["secrets"][0]["valueFrom"]).rsplit(':').next().unwrap();

    let (_, unchanged) = plan(&t, &[source("Secret", "db", "stringData", json!({"url": "first-hush"}))]).await;
    assert_eq!(unchanged.outline(), [""; 0]);
    let (text, plan) = plan_and_apply(&t, &files).await;

    assert_eq!(plan.outline(), ["change Secret", "change Service", "replace TaskDefinition", "run PreDeploy"]);
    assert_shows(
        &text,
        &[r"~ containers[web].env.MODE: old → new\u{1b}[2J", "~ secretValues: (hidden) → (new, hidden)"],
    );
    for output in [text, plan.0.to_string()] {
        assert!(!output.contains("hush") && !output.contains(version), "{output}");
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn after_a_rollback_it_says_that_restoring_a_secret_may_restart_nothing() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.aws.set_image("example/worker:2", Behaviour::Exit(1));
    let files = |image: &str, url: &str| {
        let container = json!({"name": "worker", "image": image, "envFrom": [{"secretRef": {"name": "db"}}]});
        let worker = Test::worker_manifest("worker", json!({"containers": [container]}));
        [source("Secret", "db", "stringData", json!({"url": url})), worker]
    };
    let (good, bad) = (files("example/worker:1", "first"), files("example/worker:2", "second"));
    let release = async |manifests: &[Value]| {
        t.kill_operators();
        for manifest in manifests {
            t.apply(manifest.clone()).await;
        }
        t.start_operator().await;
    };
    let worker = t.service_named("worker");
    release(&good).await;
    worker.ready().await;
    release(&bad).await;
    worker.stalled("RolledBack").await;
    t.settle().await;

    let note = "cannot read the Secrets' values that serve since the rollback";
    assert_shows(&t.run_plan("", &good).await.success(), &[note, "If the files restore them, they restart nothing."]);
    let unchanged = t.run_plan("", &bad).await.success();
    assert!(unchanged.contains("This revision has failed") && !unchanged.contains(note), "{unchanged}");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_fails_where_the_operator_would_stall() {
    let t = Test::start().await;
    let service = t.service("web", "").await;
    service.ready().await;
    t.aws.set_image("example/web:2", Behaviour::Exit(1));
    service.set_image("example/web:2").await;
    service.stalled("RolledBack").await;
    t.settle().await;

    let failed = t.run_plan("", &[web("example/web:2", "")]).await.success();
    assert_shows(&failed, &["This revision has failed", "ecs-operator.dev/reconcile"]);

    let others = [
        ("rival", "routes: [{paths: [/web]}]"),
        ("greedy", "taskRole: {policyArns: ['arn:aws:iam::aws:policy/AdministratorAccess']}"),
        ("lost", "environmentName: nowhere"),
        (
            "bare",
            "containers: [{name: a, image: a, ports: [{containerPort: 80}], envFrom: [{configMapRef: {name: none}}]}]",
        ),
        ("web", "adopt: {serviceName: other}"),
    ];
    let refused = t.run_plan("--exit-code", &others.map(|(name, spec)| Test::service_manifest(name, spec))).await;
    assert_eq!(refused.code, Some(1), "{refused}");
    let expected = [
        "default/rival\n  Conflict: ",
        "default/greedy\n  PolicyDenied: ",
        "default/lost\n  EnvironmentNotFound: ",
        "default/bare\n  ConfigNotFound: ",
        "adopt is immutable",
        "5 objects cannot go ahead.",
    ];
    assert_shows(&refused.stdout, &expected);

    let invalid = t.run_plan("", &[Test::service_manifest("web", "desiredCount: 2")]).await;
    assert_shows(&invalid.failure(), &["spec.desiredCount: unknown field"]);
    let invalid = t.run_plan("-o json", &[Test::service_manifest("web", "desiredCount: 2")]).await;
    assert_eq!(invalid.stdout.parse::<Value>().unwrap()["findings"][0]["field"], "spec.desiredCount");

    // What cannot be read is not taken to be absent.
    t.aws.deny("elasticloadbalancing:DescribeTargetGroups");
    let blind = t.cli_with_input("plan -", &web("example/web:3", "").to_string()).await;
    t.aws.allow("elasticloadbalancing:DescribeTargetGroups");
    assert!(
        blind.code == Some(1) && blind.stdout.contains("AccessDenied") && !blind.stdout.contains("create"),
        "{blind}"
    );
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_kept_failure_can_be_scaled_and_a_namespace_keeps_its_labels() {
    let t = Test::start().await;
    t.namespace("shop", "team: shop").await;
    t.aws.set_image("example/worker:1", Behaviour::Exit(1));
    let worker = |replicas: i32| {
        Test::worker_manifest("shop/worker", json!({"replicas": replicas, "deployment": {"onFailure": "Keep"}}))
    };
    t.apply(worker(1)).await.stalled("RolloutFailed").await;

    let for_shop = json!({"policy": {"namespaceSelector": {"matchLabels": {"team": "shop"}}}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let text = t.run_plan("", &[environment(for_shop), namespace, worker(0)]).await.success();

    assert_shows(&text, &["~ desiredCount: 1 → 0", "Plan: 1 to change."]);
    t.finish().await;
}

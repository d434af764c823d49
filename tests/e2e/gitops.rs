//! The kinds under the tools that deploy from Git. The operator's own chart is in `chart.rs`.

use std::fs;

use itertools::Itertools;
use sandbox::{Scratch, tools};

use crate::backend::offline_tool;
use crate::harness::*;

/// A scratch folder with these files, and with a copy of two of the integrations.
fn folder(files: &[(&str, &str)]) -> Scratch {
    let folder = Scratch::new().unwrap();
    let write = |path: &str, content: &str| {
        fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), content).unwrap();
    };
    for integration in ["argocd", "kustomize"] {
        for file in fs::read_dir(tools::repository().join("integrations").join(integration)).unwrap() {
            let file = file.unwrap();
            write(&format!("{integration}/{}", file.file_name().display()), &fs::read_to_string(file.path()).unwrap());
        }
    }
    files.iter().for_each(|(path, content)| write(path, content));
    folder
}

async fn kustomize(folder: &Scratch, path: &str) -> Vec<Value> {
    let output = offline_tool("kustomize", &format!("build {}", folder.join(path).display()), "").await;
    serde_saphyr::from_multiple(&output.success()).unwrap()
}

fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().filter(|object| object["kind"] == kind).exactly_one().unwrap()
}

const BASE: &str = "
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsEnvironment
metadata: {name: main}
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata: {name: web}
spec:
  environmentName: main
  containers:
    - name: web
      image: example/web:1
      ports: [{containerPort: 8080}]
      envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: database}}]
      env:
        - {name: A, valueFrom: {configMapKeyRef: {name: settings, key: A}}}
        - {name: B, valueFrom: {secretKeyRef: {name: database, key: B}}}
    - {name: agent, image: example/agent:1}
  routes: [{hosts: [staging.example.com]}]
  network: {allowFrom: [{service: {name: web}}]}
  deployment: {preDeploy: [{name: first}, {name: second}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: beside}
spec: {template: {spec: {containers: [{name: a, image: a}, {name: b, image: b}]}}}
";

/// Builds `overlay` over a base that lists the component.
async fn overlaid(mut overlay: Value) -> Vec<Value> {
    let base = "
resources: [objects.yaml]
components: [../kustomize]
configMapGenerator: [{name: settings, literals: [A=a]}]
secretGenerator: [{name: database, literals: [B=b]}]";
    overlay["resources"] = json!(["../base"]);
    let files = [
        ("base/objects.yaml", BASE),
        ("base/kustomization.yaml", base),
        ("prod/kustomization.yaml", &overlay.to_string()),
    ];
    kustomize(&folder(&files), "prod").await
}

fn patch(api_version: &str, kind: &str, name: &str, spec: &str) -> Value {
    json!({"patch": format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}")})
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}

#[tokio::test]
async fn kustomize_merges_containers_and_replaces_routes_and_steps() {
    let changes = "containers: [{name: web, env: [{name: C, value: c}]}], routes: [{hosts: [example.com]}],
        deployment: {preDeploy: [{name: second}]}";
    let objects = overlaid(json!({"patches": [
        patch("ecs-operator.dev/v1alpha1", "EcsService", "web", changes),
        patch("apps/v1", "Deployment", "beside", "template: {spec: {containers: [{name: a, image: c}]}}"),
    ]}))
    .await;

    let spec = &only(&objects, "EcsService")["spec"];
    assert_eq!(names(&spec["containers"]), ["web", "agent"]);
    assert_eq!(spec["containers"][0]["image"], "example/web:1");
    assert_eq!(names(&spec["containers"][0]["env"]).into_iter().sorted().collect_vec(), ["A", "B", "C"]);
    assert_eq!(spec["routes"], json!([{"hosts": ["example.com"]}]));
    assert_eq!(names(&spec["deployment"]["preDeploy"]), ["second"]);
    // A schema of one's own can displace the one that Kustomize has for built-in kinds.
    assert_eq!(names(&only(&objects, "Deployment")["spec"]["template"]["spec"]["containers"]), ["a", "b"]);
}

#[tokio::test]
async fn kustomize_rewrites_the_names_that_a_service_refers_to() {
    let objects = overlaid(json!({"namePrefix": "prod-", "namespace": "shop"})).await;

    let name = |kind| &only(&objects, kind)["metadata"]["name"];
    let spec = &only(&objects, "EcsService")["spec"];
    assert!(text(name("ConfigMap")).starts_with("prod-settings-"));
    for (reference, kind) in [
        ("/containers/0/envFrom/0/configMapRef/name", "ConfigMap"),
        ("/containers/0/envFrom/1/secretRef/name", "Secret"),
        ("/containers/0/env/0/valueFrom/configMapKeyRef/name", "ConfigMap"),
        ("/containers/0/env/1/valueFrom/secretKeyRef/name", "Secret"),
        ("/environmentName", "EcsEnvironment"),
        ("/network/allowFrom/0/service/name", "EcsService"),
    ] {
        assert_eq!(spec.pointer(reference), Some(name(kind)), "{reference}");
    }
    assert_eq!(only(&objects, "EcsService")["metadata"]["namespace"], "shop");
    assert_eq!(only(&objects, "EcsEnvironment")["metadata"].get("namespace"), None);
}

#[tokio::test]
async fn kustomize_sets_replicas_and_images() {
    let overlay =
        json!({"replicas": [{"name": "web", "count": 3}], "images": [{"name": "example/web", "newTag": "2"}]});
    let objects = overlaid(overlay).await;

    let spec = &only(&objects, "EcsService")["spec"];
    assert_eq!((&spec["replicas"], &spec["containers"][0]["image"]), (&json!(3), &json!("example/web:2")));
}

const HEALTH_CHECK: &str = include_str!("../../integrations/argocd/health.lua");

#[tokio::test]
async fn the_argo_cd_component_adds_the_health_check_for_every_kind() {
    let folder = folder(&[
        ("install/cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}"),
        ("install/kustomization.yaml", "{resources: [cm.yaml], components: [../argocd], namespace: argocd}"),
    ]);

    let objects = kustomize(&folder, "install").await;

    let settings = only(&objects, "ConfigMap");
    assert_eq!(settings["metadata"]["name"], "argocd-cm");
    let mut expected = json!({"url": "kept"});
    for kind in ["EcsService", "EcsEnvironment", "EcsJob", "EcsCronJob"] {
        expected[format!("resource.customizations.health.{GROUP}_{kind}")] = HEALTH_CHECK.into();
    }
    assert_eq!(settings["data"], expected);
}

fn lua(value: &Value) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03}")).join(""));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).join(",")),
        Value::Object(fields) => {
            format!("{{{}}}", fields.iter().map(|(key, it)| format!("[{}]={}", quoted(key), lua(it))).join(","))
        }
        plain => plain.to_string(),
    }
}

/// Runs the health check as Argo CD does, without Lua's libraries.
async fn assert_health(state: &State, status: &str, reason: &str) {
    let (script, object) = (lua(&json!(HEALTH_CHECK)), lua(state));
    let program = format!(
        "local health = assert(load({script}, 'health.lua', 't', {{obj = {object}, ipairs = ipairs}}))()
        print(health.status .. ' ' .. health.message)"
    );
    let health = offline_tool("lua", "-", &program).await.success();
    assert!(health.starts_with(&format!("{status} {reason}")), "{health} for {}", state["status"]);
}

#[tokio::test]
async fn argo_cd_sees_a_new_object_as_progressing() {
    let t = Test::setup().without_operator().start().await;

    for object in [t.worker("worker", "").await, t.environment_named("default")] {
        assert_health(&object.get().await, "Progressing", "Waiting").await;
    }
    t.finish().await;
}

#[tokio::test]
async fn argo_cd_follows_a_services_health() {
    let t = Test::start().await;
    t.aws.pause_at(Stage::ScaleUp);
    let worker = t.worker("worker", "").await;
    assert_health(&worker.wait_for("a rollout", |s| s.is("Reconciling")).await, "Progressing", "").await;
    t.aws.resume();
    assert_health(&worker.ready().await, "Healthy", "").await;

    // The status still says Ready, but of the generation before.
    t.kill_operators();
    t.aws.set_image("example/worker:2", Behaviour::Exit(1));
    worker.set_image("example/worker:2").await;
    assert_health(&worker.get().await, "Progressing", "Waiting").await;
    t.start_operator().await;
    assert_health(&worker.stalled("RolledBack").await, "Degraded", "RolledBack").await;

    worker.patch("suspend: true").await;
    assert_health(&worker.reason("Suspended").await, "Suspended", "").await;
    t.finish().await;
}

#[tokio::test]
async fn argo_cd_follows_an_environments_health() {
    let t = Test::start().await;
    let environment = t.environment_named("default");
    assert_health(&environment.ready().await, "Healthy", "").await;

    environment.patch("tags: {'aws:reserved': a}").await;
    assert_health(&environment.stalled("InvalidSpec").await, "Degraded", "InvalidSpec").await;
    t.finish().await;
}

#[tokio::test]
async fn argo_cd_follows_jobs_and_a_promotion() {
    let t = Test::start().await;
    t.aws.set_image("example/job:2", Behaviour::Exit(1));
    t.aws.set_image("example/job:3", Behaviour::NeverFinishes);
    for (version, reason, health) in
        [(1, "Complete", "Healthy"), (2, "BackoffLimitExceeded", "Degraded"), (3, "Running", "Progressing")]
    {
        let spec = format!("containers: [{{name: job, image: 'example/job:{version}'}}]");
        let job = t.job(&format!("job-{version}"), spec).await;
        assert_health(&job.reason(reason).await, health, reason).await;
    }
    assert_health(&t.cron_job("nightly", "").await.ready().await, "Healthy", "").await;

    let web = t.service("web", "deployment: {strategy: BlueGreen, promotion: Manual}").await;
    web.ready().await;
    web.set_image("example/web:2").await;
    assert_health(&web.reason("AwaitingPromotion").await, "Suspended", "AwaitingPromotion").await;
    t.finish().await;
}

#[tokio::test]
async fn the_flux_example_has_values_that_the_chart_takes() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../integrations/flux/ecs.yaml")).unwrap();
    let values = &only(&objects, "HelmRelease")["spec"]["values"];

    let rendered = offline_tool("helm", "template charts/ecs-operator --values -", &values.to_string()).await;

    assert!(rendered.success().contains(text(&values["aws"]["roleArn"])));
}

/// Prints the errors that a JSON Schema, given as the argument, finds in standard input.
const SCHEMA_CHECK: &str = "
import json, sys, jsonschema
validator = jsonschema.Draft7Validator(json.load(open(sys.argv[1])))
validator.check_schema(validator.schema)
for document in json.load(sys.stdin):
    for error in validator.iter_errors(document):
        print(error.message)";

#[tokio::test]
async fn the_editors_schemas_accept_the_examples_and_mark_a_typo() {
    let examples = fs::read_dir(tools::repository().join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let examples = examples.filter(|path| path.extension().is_some_and(|it| it == "yaml"));
    let examples: Vec<Value> =
        examples.flat_map(|path| serde_saphyr::from_multiple(&fs::read_to_string(path).unwrap()).unwrap()).collect();
    let folder = folder(&[("check.py", SCHEMA_CHECK)]);

    for kind in ["EcsService", "EcsEnvironment", "EcsCronJob"] {
        let mut documents = examples.iter().filter(|it| it["kind"] == kind).cloned().collect_vec();
        documents[0]["spec"]["tgas"] = json!({});
        let arguments =
            format!("{}/check.py integrations/schemas/{}_v1alpha1.json", folder.display(), kind.to_lowercase());
        let errors = offline_tool("python", &arguments, &json!(documents).to_string()).await.success();
        assert!(errors.lines().count() == 1 && errors.contains("'tgas'"), "{kind}: {errors}");
    }
}

fn application_chart(spec: &str) -> Scratch {
    folder(&[
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/web.yaml", &Test::service_manifest("web", spec).to_string()),
    ])
}

#[tokio::test]
async fn helm_waits_until_a_service_is_ready() {
    let t = Test::start().await;
    let (chart, web) = (application_chart(""), t.service_named("web"));
    let install = format!("install app {}/app --wait --timeout 5m", chart.display());
    t.aws.pause_at(Stage::ScaleUp);

    let installed = async {
        t.helm(&install).await.success();
        web.get().await
    };
    let held_back = async {
        t.eventually("the ECS service", async || !t.aws.calls().action("CreateService").is_empty()).await;
        // A Helm that did not wait would have returned by the next of these.
        t.drift_checks(1).await;
        t.aws.resume();
    };
    let (state, ()) = tokio::join!(installed, held_back);

    assert!(state.is_ready(), "{}", state["status"]);
    t.finish().await;
}

#[tokio::test]
async fn helm_fails_when_a_service_stalls() {
    let t = Test::start().await;
    let chart = application_chart("{cpu: 256, memory: 16Gi}");

    let install = format!("install app {}/app --wait --timeout 2m", chart.display());
    let error = t.helm(&install).await.failure();

    assert!(error.contains("Failed") && !error.contains("deadline exceeded"), "{error}");
    t.service_named("web").stalled("InvalidSpec").await;
    t.finish().await;
}

/// A chart whose service waits for a job, which is a hook or an ordinary resource.
fn chart_with_job(hook: Option<&str>, image: &str) -> Scratch {
    let mut job = Test::job_manifest("migrate", json!({"containers": [{"name": "job", "image": image}]}));
    if let Some(hook) = hook {
        job["metadata"]["annotations"] = json!({"helm.sh/hook": hook});
    }
    folder(&[
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/job.yaml", &job.to_string()),
        ("app/templates/web.yaml", &Test::worker_manifest("web", "deployment: {after: [{job: migrate}]}").to_string()),
    ])
}

#[tokio::test]
async fn helm_succeeds_and_fails_with_a_job_whether_or_not_it_is_a_hook() {
    for hook in [None, Some("pre-install,pre-upgrade")] {
        let t = Test::start().await;
        t.aws.set_image("example/job:2", Behaviour::Exit(1));
        let install = async |image| {
            let chart = chart_with_job(hook, image);
            t.helm(&format!("upgrade --install app {}/app --wait --timeout 3m", chart.display())).await
        };

        let error = install("example/job:2").await.failure();
        assert!(error.contains("Failed") && !error.contains("deadline exceeded"), "{error}");
        assert!(t.job_named("migrate").get().await.is("Failed"));
        assert!(t.aws.calls().action("CreateService").is_empty());

        t.helm("uninstall app --wait").await.success();
        install("example/job:1").await.success();
        assert!(t.job_named("migrate").get().await.is("Complete"));
        t.finish().await;
    }
}

//! The Helm chart, with real Helm.

use itertools::Itertools;
use sandbox::{Output, Release, Scratch};

use crate::backend::offline_tool;
use crate::harness::*;

const RELEASE: &str = "ecs-operator charts/ecs-operator --namespace ecs-operator";
const REQUIRED: &str = "--set installationId=test,image.repository=registry.example/ecs-operator";

async fn template(flags: &str, values: &str) -> Output {
    offline_tool("helm", &format!("template {RELEASE} {flags} --values -"), values).await
}

async fn render(values: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&template(REQUIRED, values).await.success()).unwrap()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn pod(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
}

/// Whether the operator's service account may do what `request` says, as in `get secrets`.
async fn may(t: &Test, request: &str) -> bool {
    let account = "system:serviceaccount:ecs-operator:ecs-operator";
    let answer = t.kubectl(&format!("auth can-i {request} --as={account}")).await;
    assert!(answer.stdout.starts_with("yes") || answer.stdout.starts_with("no"), "{answer}");
    answer.code == Some(0)
}

#[tokio::test]
async fn mistaken_values_are_refused() {
    let without_id = template("--set image.repository=a", "").await.failure();
    assert!(without_id.contains("installationId"), "{without_id}");
    let without_image = template("--set installationId=a", "").await.failure();
    assert!(without_image.contains("image.repository"), "{without_image}");

    for (values, expected) in [
        ("driftIntervall: 5m", "driftIntervall"),
        ("driftInterval: often", "driftInterval"),
        ("driftInterval: 0s", "driftInterval is 0s"),
        ("driftInterval: 6d24h1ms", "driftInterval is 6d24h1ms"),
        ("statusInterval: 99ms", "statusInterval is 99ms"),
        ("awsRateFactor: 0", "awsRateFactor"),
        ("awsRateFactor: half", "awsRateFactor"),
        ("httpAddress: localhost", "httpAddress"),
        ("watchNamespaces: ['a,b']", "watchNamespaces"),
        ("aws: {roleArn: operator}", "roleArn"),
        ("permissionsBoundary: tasks", "permissionsBoundary"),
        ("leaderElection: false", "replicaCount"),
    ] {
        let refusal = template(REQUIRED, values).await.failure();
        assert!(refusal.contains(expected), "{values}: {refusal}");
    }
}

#[tokio::test]
async fn the_shortest_and_the_longest_interval_reach_the_operator() {
    let objects = render("{statusInterval: 100ms, driftInterval: 6d24h}").await;

    let args = pod(&objects)["containers"][0]["args"].as_array().unwrap();
    for expected in ["--status-interval=100ms", "--drift-interval=6d24h"] {
        assert!(args.contains(&expected.into()), "{args:?}");
    }
}

#[tokio::test]
async fn by_default_two_probed_replicas_have_a_disruption_budget() {
    let objects = render("").await;

    assert_eq!(of_kind(&objects, "Deployment")[0]["spec"]["replicas"], 2);
    assert_eq!(of_kind(&objects, "PodDisruptionBudget")[0]["spec"]["maxUnavailable"], 1);
    let container = &pod(&objects)["containers"][0];
    assert_eq!(container["livenessProbe"]["httpGet"]["path"], "/healthz");
    assert_eq!(container["readinessProbe"]["httpGet"]["path"], "/readyz");
    let metrics = &of_kind(&objects, "Service")[0]["spec"]["ports"][0];
    assert_eq!(metrics["targetPort"], container["ports"][0]["name"]);
    let lint = format!("lint --strict charts/ecs-operator {REQUIRED}");
    offline_tool("helm", &lint, "").await.success();
}

#[tokio::test]
async fn the_alerts_and_the_dashboard_are_options_over_metrics_that_exist() {
    let kinds = ["ServiceMonitor", "PrometheusRule", "ConfigMap"];
    let by_default = render("").await;
    assert!(kinds.iter().all(|kind| of_kind(&by_default, kind).is_empty()));
    let values = "metrics: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}";
    let objects = render(values).await;
    let [monitor, rules, dashboard] = kinds.map(|kind| of_kind(&objects, kind)[0]);

    assert_eq!(monitor["spec"]["endpoints"][0]["port"], of_kind(&objects, "Service")[0]["spec"]["ports"][0]["name"]);
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(text(&dashboard["data"]["ecs-operator.json"])).unwrap();
    let alerts = items(&rules["spec"]["groups"][0]["rules"]);
    assert!(alerts.iter().all(|alert| text(&alert["expr"]).contains(r#"namespace="ecs-operator""#)));
    let queries = alerts.iter().chain(items(&dashboard["panels"]).iter().map(|panel| &panel["targets"][0]));
    let words = queries.flat_map(|query| text(&query["expr"]).split(|c: char| !c.is_alphanumeric() && c != '_'));
    let used = words.filter(|word| word.starts_with("ecs_operator_")).unique().collect_vec();

    let t = Test::start().await;
    t.worker("worker", "").await.ready().await;
    t.eventually("every metric to be served", async || {
        let (_, served) = t.operator().get("/metrics").await;
        let is_served = |name: &str| served.lines().any(|line| line.split(['{', ' ']).next() == Some(name));
        used.iter().find(|name| !is_served(name)).map_or(Ok(()), Err)
    })
    .await;
    t.finish().await;
}

#[tokio::test]
async fn every_flag_of_run_is_a_value() {
    let objects = render("{watchNamespaces: [shop, blog], permissionsBoundary: 'arn:aws:iam::aws:policy/b'}").await;
    let arguments = items(&pod(&objects)["containers"][0]["args"]);
    let help = offline_cli("run --help", "").await.success();

    let words = help.lines().filter_map(|line| line.split_whitespace().next());
    let flags = words.filter(|word| word.starts_with("--"));
    let flags = flags.map(|flag| flag.split(['=', '[']).next().unwrap());
    // These choose a cluster from outside; a Pod uses its own.
    let flags = flags.filter(|flag| !matches!(*flag, "--context" | "--kubeconfig" | "--namespace"));
    let rendered = arguments.iter().filter_map(|a| Some(text(a).split_once('=')?.0));

    assert_eq!(rendered.sorted().collect_vec(), flags.sorted().dedup().collect_vec());
}

#[tokio::test]
async fn aws_credentials_come_from_irsa_pod_identity_or_a_secret() {
    let role = "arn:aws:iam::123456789012:role/operator";
    let irsa = render(&format!("aws: {{roleArn: '{role}', region: eu-west-1}}")).await;
    let account = &of_kind(&irsa, "ServiceAccount")[0]["metadata"];
    assert_eq!(account["annotations"]["eks.amazonaws.com/role-arn"], role);
    let region = json!({"name": "AWS_REGION", "value": "eu-west-1"});
    assert!(items(&pod(&irsa)["containers"][0]["env"]).contains(&region));

    let associated = render("serviceAccount: {create: false, name: associated}").await;
    assert!(of_kind(&associated, "ServiceAccount").is_empty());
    assert_eq!(pod(&associated)["serviceAccountName"], "associated");
    assert_eq!(of_kind(&associated, "RoleBinding")[0]["subjects"][0]["name"], "associated");

    let keys = render("aws: {credentialsSecretName: keys}").await;
    assert_eq!(pod(&keys)["containers"][0]["envFrom"], json!([{"secretRef": {"name": "keys"}}]));
}

#[tokio::test]
async fn a_new_role_makes_new_pods() {
    let mut templates = Vec::new();
    for values in [
        "",
        "aws: {roleArn: 'arn:aws:iam::123456789012:role/one'}",
        "aws: {roleArn: 'arn:aws:iam::123456789012:role/two'}",
        "serviceAccount: {annotations: {eks.amazonaws.com/role-arn: three}}",
    ] {
        let objects = render(&format!("podAnnotations: {{mine: kept}}\n{values}")).await;
        let template = &of_kind(&objects, "Deployment")[0]["spec"]["template"];
        assert_eq!(template["metadata"]["annotations"]["mine"], "kept");
        templates.push(template.to_string());
    }
    assert!(templates.iter().all_unique());
}

#[tokio::test]
async fn it_listens_on_both_address_families_by_default() {
    let objects = render("").await;
    let container = &pod(&objects)["containers"][0];
    assert!(items(&container["args"]).contains(&"--http-address=:8080".into()));
    assert_eq!(container["ports"][0]["containerPort"], 8080);
}

#[tokio::test]
async fn it_is_whole_without_the_rest_of_the_repository_and_with_the_line_endings_of_windows() {
    let (chart, copy) = (sandbox::tools::repository().join(Release::CHART), Scratch::new().unwrap());
    for entry in walkdir::WalkDir::new(&chart).min_depth(1) {
        let entry = entry.unwrap();
        assert!(!entry.path_is_symlink(), "{} is a link", entry.path().display());
        let path = copy.join(entry.path().strip_prefix(&chart).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir(path).unwrap();
        } else {
            std::fs::write(path, std::fs::read_to_string(entry.path()).unwrap().replace('\n', "\r\n")).unwrap();
        }
    }

    let helm = format!("template ecs-operator {} --namespace ecs-operator {REQUIRED}", copy.display());
    let objects: Vec<Value> = serde_saphyr::from_multiple(&offline_tool("helm", &helm, "").await.success()).unwrap();

    assert_eq!(objects, render("").await);
    assert_eq!(of_kind(&objects, "CustomResourceDefinition").len(), 4);
}

#[tokio::test]
async fn its_pod_is_admitted_under_the_restricted_profile() {
    let t = Test::setup().without_operator().start().await;
    t.kubectl("label namespace ecs-operator pod-security.kubernetes.io/enforce=restricted").await.success();
    let create = async |spec: &Value| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}, "spec": spec});
        t.kubectl_with_input("create -n ecs-operator --dry-run=server -f -", &pod.to_string()).await
    };

    let lax = render("securityContext: {allowPrivilegeEscalation: true}").await;
    assert!(create(pod(&lax)).await.failure().contains("violates PodSecurity"));
    create(pod(&render("").await)).await.success();
    t.kubectl("label namespace ecs-operator pod-security.kubernetes.io/enforce-").await.success();
    t.finish().await;
}

#[tokio::test]
async fn the_service_account_may_do_no_more_than_it_needs() {
    let t = Test::setup().without_operator().start().await;

    // Helm returns before the API server knows the new kinds and roles, and until then it refuses everything.
    t.eventually("the roles to apply", async || may(&t, "patch ecsservices --subresource=status -n shop").await).await;
    for request in [
        "get secrets",
        "create ecsservices",
        "delete ecsservices",
        "delete ecscronjobs",
        "delete ecsenvironments",
        "update configmaps",
        "create pods",
        "list customresourcedefinitions",
        "update leases -n kube-system",
    ] {
        assert!(!may(&t, request).await, "it may {request}");
    }
    t.finish().await;
}

#[tokio::test]
async fn watched_namespaces_confine_the_operator_and_its_permissions() {
    let values = "{watchNamespaces: [shop], readSecrets: true}";
    let t = Test::setup().values(values).start().await;
    assert!(may(&t, "list secrets -n shop").await);
    assert!(!may(&t, "list secrets -n default").await);
    assert!(!may(&t, "list ecsservices --all-namespaces").await);

    let outside = t.worker("default/outside", "").await;
    t.worker("shop/inside", "").await.ready().await;

    assert_eq!(outside.get().await.observed_generation(), -1);
    t.finish().await;
}

#[tokio::test]
async fn editors_may_edit_services_but_not_environments() {
    let t = Test::setup().controller_manager().without_operator().start().await;
    for role in ["view", "edit"] {
        let bind = format!("create clusterrolebinding {role} --clusterrole={role} --user={role}");
        t.kubectl(&bind).await.success();
    }
    let can = async |request: &str| t.kubectl(&format!("auth can-i {request}")).await.code == Some(0);

    t.eventually("roles to be aggregated", async || {
        can("create ecsservices --as=edit").await && can("list ecsservices --as=view").await
    })
    .await;

    for jobs in ["ecsjobs", "ecscronjobs"] {
        assert!(can(&format!("create {jobs} --as=edit")).await && can(&format!("list {jobs} --as=view")).await);
        assert!(!can(&format!("create {jobs} --as=view")).await);
    }
    assert!(!can("create ecsservices --as=view").await);
    assert!(!can("patch ecsenvironments --as=edit").await);
    assert!(!can("patch ecsservices --subresource=status --as=edit").await);
    t.finish().await;
}

#[tokio::test]
async fn the_default_environment_is_created_once_and_then_left_alone() {
    let values = "defaultEnvironment: {create: true, spec: {tags: {from: chart}}}";
    let setup = Test::setup().values(values).own_cluster();
    let t = setup.without_environment().without_operator().start().await;
    let environment = t.environment_named("default");
    assert_eq!(environment.get().await["spec"]["tags"]["from"], "chart");
    environment.patch("tags: {from: admin}").await;
    let edited = environment.get().await;

    t.helm(&format!("upgrade {RELEASE} --reuse-values")).await.success();
    assert_eq!(environment.get().await, edited);
    t.helm("rollback ecs-operator 1 --namespace ecs-operator").await.success();
    assert_eq!(environment.get().await, edited);
    t.helm("uninstall ecs-operator --namespace ecs-operator").await.success();
    assert_eq!(environment.get().await, edited);
    t.helm(&format!("install {RELEASE} {REQUIRED}")).await.success();
    assert_eq!(environment.get().await, edited);
    t.finish().await;
}

#[tokio::test]
#[ignore = "slow: .ci/run runs it"]
async fn an_upgrade_from_the_packaged_chart_upgrades_the_crds() {
    let t = Test::setup().own_cluster().without_operator().start().await;
    let crd = "crd/ecsservices.ecs-operator.dev";
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/tags";
    let older = json!([{"op": "remove", "path": field}]);
    t.kubectl(&format!("patch {crd} --type=json --patch={older}")).await.success();
    let tagged = async || t.try_apply(Test::service_manifest("web", "tags: {a: b}")).await.is_ok();
    t.eventually("the older schema", async || !tagged().await).await;

    let scratch = Scratch::new().unwrap();
    t.helm(&format!("package {} --destination {}", Release::CHART, scratch.display())).await.success();
    let package = scratch.join(format!("ecs-operator-{}.tgz", env!("CARGO_PKG_VERSION")));
    t.helm(&format!("upgrade ecs-operator {} -n ecs-operator --force-conflicts", package.display())).await.success();

    t.eventually("the newer schema", tagged).await;
    t.finish().await;
}

#[tokio::test]
async fn uninstalling_destroys_nothing() {
    let values = "defaultEnvironment: {create: true}";
    let t = Test::setup().values(values).own_cluster().without_environment().start().await;
    let web = t.service("web", "").await;
    web.ready().await;
    let mark = t.settle().await;

    // In a cluster the Pods would go with the Deployment.
    t.operator().terminate().await;
    t.helm("uninstall ecs-operator --namespace ecs-operator").await.success();
    let release = Release::install(t.cluster(), &Release::default_values()).await.unwrap();
    t.start_operator_of(&release).await;
    t.drift_checks(2).await;

    t.assert_no_aws_writes_since(&mark);
    for object in [web, t.environment_named("default")] {
        assert_eq!(object.ready().await["metadata"].get("deletionTimestamp"), None);
    }
    t.finish().await;
}

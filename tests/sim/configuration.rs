//! Variables from Secrets Manager, Parameter Store, ConfigMaps and Kubernetes Secrets.

use std::collections::BTreeMap;

use itertools::Itertools;
use sandbox::aws::REGION;

use crate::harness::*;

/// Every secret value here starts like this.
const CONFIDENTIAL: &str = "hunter";

pub fn container(fields: impl Yaml) -> Value {
    let mut container = fields.into_value();
    container["name"] = "worker".into();
    container["image"] = "example/worker:1".into();
    json!({"containers": [container]})
}

/// What a new task would be given: ECS reads the secrets as it starts one.
pub async fn variables(t: &Test, state: &State) -> Value {
    let definition = json!({"taskDefinition": t.ecs_service(state).await["taskDefinition"]});
    let definition = t.call("ecs", "DescribeTaskDefinition", definition).await;
    variables_of(t, &definition["taskDefinition"]["containerDefinitions"][0]).await
}

pub async fn variables_of(t: &Test, container: &Value) -> Value {
    let mut variables = json!({});
    for variable in items(&container["environment"]) {
        variables[text(&variable["name"])] = variable["value"].clone();
    }
    for secret in items(&container["secrets"]) {
        let parts = text(&secret["valueFrom"]).split(':').collect_vec();
        let mut params = json!({"SecretId": parts[..7].join(":")});
        for (name, part) in [("VersionStage", parts[8]), ("VersionId", parts[9])] {
            if !part.is_empty() {
                params[name] = part.into();
            }
        }
        let stored = t.call("secretsmanager", "GetSecretValue", params).await;
        variables[text(&secret["name"])] = text(&stored["SecretString"]).into_value()[parts[7]].take();
    }
    variables
}

/// Runs `change`, and expects exactly one rollout.
pub async fn rolls_once<T>(t: &Test, service: &Object<'_>, change: impl Future<Output = T>) -> State {
    let (before, mark) = (service.ready().await, t.settle().await);
    change.await;
    let after = service.redeployed_since(&before).await;
    t.drift_checks(1).await;
    for action in ["RegisterTaskDefinition", "UpdateService"] {
        assert_eq!(t.writes_since(&mark).action(action).len(), 1, "{action}");
    }
    after
}

pub async fn assert_nothing_revealed(t: &Test, service: &Object<'_>) {
    let mut calls = t.aws.calls().into_iter().collect_vec();
    calls.retain(|call| call.service != "secretsmanager");
    let states = service.history().into_iter();
    let places = [
        ("a status", states.map(|it| it["status"].clone()).join("")),
        ("an event", format!("{:?}", service.events().await)),
        ("the log", t.operator().log()),
        ("a call", calls.iter().map(|call| &call.params).join("")),
        ("a revision", json!(t.api_server().objects("controllerrevisions")).to_string()),
    ];
    for (place, content) in places {
        assert!(!content.contains(CONFIDENTIAL), "{place} holds a secret");
    }
}

#[tokio::test(start_paused = true)]
async fn aws_secrets_are_granted_exactly_and_a_rotation_rolls_once() {
    let t = Test::start().await;
    t.unrestrict().await;
    let create = async |name| {
        let secret = t.create_aws_secret(name, json!({"password": "hunter1"})).await;
        text(&secret["ARN"]).to_owned()
    };
    let rotate = async |arn: &str| {
        let params = json!({"SecretId": arn, "SecretString": r#"{"password":"hunter2"}"#});
        t.foreign_call("secretsmanager", "PutSecretValue", params).await
    };
    let (watched, unwatched) = (create("watched").await, create("unwatched").await);
    t.put_parameter("/shop/mode", "hunter3").await;
    let env = json!({"env": [
        {"name": "A", "valueFrom": {"awsSecret": {"arn": watched, "key": "password", "restartOnChange": true}}},
        {"name": "B", "valueFrom": {"awsSecret": {"arn": unwatched}}},
        {"name": "C", "valueFrom": {"awsParameter": {"name": "/shop/mode", "restartOnChange": true}}},
    ]});
    let worker = t.worker("worker", container(env)).await;
    let state = worker.ready().await;

    let definition = t.task_definition(&state).await;
    let sources: BTreeMap<_, _> = (items(&definition["containerDefinitions"][0]["secrets"]).iter())
        .map(|it| (text(&it["name"]), text(&it["valueFrom"])))
        .collect();
    let expected = json!({"A": format!("{watched}:password::"), "B": unwatched, "C": "/shop/mode"});
    assert_eq!(json!(sources), expected);
    let mut granted = t.role_statements(&state.resource("ExecutionRole").name).await;
    granted.retain(|it| !["logs:", "ecr:"].iter().any(|service| text(&it["Action"][0]).starts_with(service)));
    let parameter = format!("arn:aws:ssm:{REGION}:{}:parameter/shop/mode", t.aws.account_id());
    let expected = json!([
        {"Effect": "Allow", "Action": ["secretsmanager:GetSecretValue"], "Resource": [unwatched, watched]},
        {"Effect": "Allow", "Action": ["ssm:GetParameters"], "Resource": [parameter]},
    ]);
    assert_eq!(json!(granted), expected);

    let mark = t.settle().await;
    rotate(&unwatched).await;
    t.drift_checks(2).await;
    t.assert_no_aws_writes_since(&mark);
    rolls_once(&t, &worker, rotate(&watched)).await;
    rolls_once(&t, &worker, t.put_parameter("/shop/mode", "hunter4")).await;

    assert!(t.aws.calls().action("GetSecretValue").is_empty());
    assert_nothing_revealed(&t, &worker).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn config_maps_and_secrets_work_as_in_a_pod_and_an_edit_rolls_once() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let start = t.mark();
    t.config_map("settings", "{LEVEL: info, MODE: mapped}").await;
    t.secret("db", "{URL: hunter1, UNUSED: hunter2}").await;
    t.secret("api", "TOKEN: hunter3").await;
    t.secret("unrelated", "KEY: hunter4").await;
    let fields = "
        envFrom:
          - configMapRef: {name: settings}
          - {secretRef: {name: api}, prefix: API_}
          - configMapRef: {name: absent, optional: true}
        env:
          - {name: MODE, value: own}
          - {name: VERBOSITY, valueFrom: {configMapKeyRef: {name: settings, key: LEVEL}}}
          - {name: DATABASE, valueFrom: {secretKeyRef: {name: db, key: URL}}}";
    let worker = t.worker("worker", container(fields)).await;

    let state = worker.ready().await;
    let mut expected = "
        {LEVEL: info, VERBOSITY: info, MODE: own, API_TOKEN: hunter3, DATABASE: hunter1}"
        .into_value();
    assert_eq!(variables(&t, &state).await, expected);

    let edit = t.config_map("settings", "{LEVEL: debug, MODE: mapped}");
    rolls_once(&t, &worker, edit).await;
    let edit = t.secret("db", "{URL: hunter5, UNUSED: hunter2}");
    let state = rolls_once(&t, &worker, edit).await;
    for (name, value) in [("LEVEL", "debug"), ("VERBOSITY", "debug"), ("DATABASE", "hunter5")] {
        expected[name] = value.into();
    }
    assert_eq!(variables(&t, &state).await, expected);

    let mark = t.mark();
    t.secret("db", "{URL: hunter5, UNUSED: hunter6}").await;
    t.restart_operator().await;
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);

    for unused in ["hunter2", "hunter4", "hunter6"] {
        assert!(t.aws.calls().mentioning(unused).is_empty(), "{unused}");
    }
    let requests = t.kube_requests_since(&start).into_iter();
    let fetched = requests.filter(|it| it.resource == "secrets" && it.verb == "get");
    let fetched = fetched.map(|it| it.name).sorted().dedup().collect_vec();
    assert_eq!(fetched, ["api", "db"]);
    assert_nothing_revealed(&t, &worker).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_restores_the_old_values() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.config_map("settings", "LEVEL: info").await;
    t.secret("db", "URL: hunter1").await;
    let sources = "envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: db}}]";
    let worker = t.worker("worker", container(sources)).await;
    let good = worker.ready().await;

    // Suspended, so that the three edits make one revision.
    worker.patch("suspend: true").await;
    worker.observed().await;
    t.aws.set_image("example/worker:2", Behaviour::Exit(1));
    worker.set_image("example/worker:2").await;
    t.config_map("settings", "LEVEL: debug").await;
    t.secret("db", "URL: hunter2").await;
    t.restart_operator().await;
    worker.patch("suspend: false").await;

    let state = worker.reason("RolledBack").await;
    t.settle().await;
    assert_eq!(t.aws.calls().action("PutSecretValue").mentioning("hunter2").len(), 1);
    assert_eq!(t.ecs_service(&state).await["taskDefinition"], good.task_definition_arn());
    assert_eq!(variables(&t, &state).await, json!({"LEVEL": "info", "URL": "hunter1"}));
    assert_nothing_revealed(&t, &worker).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn secrets_are_off_by_default_and_a_late_config_map_is_awaited() {
    let t = Test::start().await;
    let start = t.mark();
    t.secret("db", "URL: hunter1").await;

    let reader = t.worker("reader", container("envFrom: [{secretRef: {name: db}}]")).await;
    let early = t.worker("early", container("envFrom: [{configMapRef: {name: late}}]")).await;

    let explains = |s: &State| s.is("Stalled") && s.mentions("readSecrets");
    reader.wait_for("a pointer to the chart's value", explains).await;
    let waiting = early.reason("ConfigNotFound").await;
    assert!(waiting.is("Reconciling") && waiting.mentions("late"));
    t.assert_no_aws_writes_since(&start);

    t.config_map("late", "LEVEL: info").await;
    assert_eq!(variables(&t, &early.ready().await).await, json!({"LEVEL": "info"}));
    assert!(t.kube_requests_since(&start).iter().all(|it| it.resource != "secrets"));
    t.finish().await;
}

/// The version of the copied Secrets that the serving task definition names.
async fn copy_version(t: &Test, state: &State) -> String {
    let definition = t.task_definition(state).await;
    text(&definition["containerDefinitions"][0]["secrets"][0]["valueFrom"]).rsplit(':').next().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn the_version_that_serves_keeps_a_label_however_often_a_secret_is_rotated() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.secret("db", "URL: hunter0").await;
    let worker = t.worker("worker", container("envFrom: [{secretRef: {name: db}}]")).await;
    let good = worker.ready().await;
    let serving = copy_version(&t, &good).await;
    t.aws.set_image("example/worker:2", Behaviour::NeverFinishes);
    // A step that hangs keeps each new revision from being deployed.
    worker.patch("deployment: {preDeploy: [{name: migrate}]}").await;
    worker.ready().await;
    worker.set_image("example/worker:2").await;
    worker.observed().await;
    let labels = async || {
        let params = json!({"SecretId": good.id("Secret"), "IncludeDeprecated": true});
        let reply = t.call("secretsmanager", "ListSecretVersionIds", params).await;
        let versions = items(&reply["Versions"]).iter();
        BTreeMap::from_iter(
            versions.map(|it| (text(&it["VersionId"]).to_owned(), items(&it["VersionStages"]).to_vec())),
        )
    };

    // More often than a secret can have labels.
    for rotation in 1..=22 {
        t.secret("db", format!("URL: hunter{rotation}")).await;
        t.eventually("a new version", async || labels().await.len() > rotation).await;
        assert!(!labels().await[&serving].is_empty(), "after {rotation} rotations");
    }

    let label = labels().await[&serving][0].clone();
    let params = json!({"SecretId": good.id("Secret"), "VersionStage": label, "RemoveFromVersionId": serving});
    t.call("secretsmanager", "UpdateSecretVersionStage", params).await;
    t.eventually("the label to be put back", async || !labels().await[&serving].is_empty()).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_copys_version_does_not_follow_from_its_values_and_yet_changes_only_with_them() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.secret("db", "URL: hunter1").await;
    let spec = container("envFrom: [{secretRef: {name: db}}]");
    let worker = t.worker("worker", spec.clone()).await;
    let first = copy_version(&t, &worker.ready().await).await;
    worker.delete().await;

    t.aws.set_image("example/worker:1", Behaviour::Exit(1));
    t.worker("worker", spec).await;
    worker.wait_for("its undoing", |state| state.is("Stalled") && state.resources().is_empty()).await;
    let created = t.aws.calls().action("CreateSecret");
    assert_eq!((created.len(), created.clone().mentioning(&first).len()), (2, 1));

    // With the copy gone, only new values start another try.
    let mark = t.settle().await;
    t.restart_operator().await;
    t.settle().await;
    t.assert_no_aws_writes_since(&mark);
    t.aws.set_image("example/worker:1", Behaviour::Healthy);
    t.secret("db", "URL: hunter2").await;
    worker.ready().await;

    let while_it_is_away = async {
        t.kill_operators();
        t.secret("db", "URL: hunter3").await;
        t.start_operator().await;
    };
    let state = rolls_once(&t, &worker, while_it_is_away).await;
    assert_eq!(variables(&t, &state).await, json!({"URL": "hunter3"}));
    assert_nothing_revealed(&t, &worker).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn restart_on_change_follows_the_region_that_an_arn_names() {
    let t = Test::start().await;
    t.unrestrict().await;
    let elsewhere = t.aws.client().region("eu-west-1");
    let call = async |service, action, params| t.foreign(elsewhere.call(service, action, params)).await.unwrap();
    let put_parameter = |value: &str| {
        call("ssm", "PutParameter", json!({"Name": "/shop/mode", "Value": value, "Type": "String", "Overwrite": true}))
    };
    let secret = call("secretsmanager", "CreateSecret", json!({"Name": "db", "SecretString": "hunter1"})).await;
    put_parameter("hunter1").await;
    t.put_parameter("/shop/mode", "a namesake").await;
    let parameter = format!("arn:aws:ssm:eu-west-1:{}:parameter/shop/mode", t.aws.account_id());
    let env = json!({"env": [
        {"name": "A", "valueFrom": {"awsSecret": {"arn": secret["ARN"], "restartOnChange": true}}},
        {"name": "B", "valueFrom": {"awsParameter": {"name": parameter, "restartOnChange": true}}},
    ]});
    let worker = t.worker("worker", container(env)).await;

    let rotation = json!({"SecretId": secret["ARN"], "SecretString": "hunter2"});
    rolls_once(&t, &worker, call("secretsmanager", "PutSecretValue", rotation)).await;
    rolls_once(&t, &worker, put_parameter("hunter2")).await;
    t.finish().await;
}

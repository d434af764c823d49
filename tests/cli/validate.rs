//! What `validate` says about one manifest.

use serde_json::json;

use crate::run::{Folder, Outcome, piped, service, yaml};

const CONTAINERS: &str = "containers: [{name: web, image: web, ports: [{containerPort: 80}]}]";

#[track_caller]
fn refuses_spec(fields: &str, message: &str) {
    let manifest = service(&format!("{CONTAINERS}, {fields}"));
    piped("validate -", manifest).exits(1).prints(message);
}

#[track_caller]
fn refuses_container(fields: &str, message: &str) {
    let manifest = service(&format!("containers: [{{name: web, image: web, {fields}}}]"));
    piped("validate -", manifest).exits(1).prints(message);
}

#[test]
fn every_example_is_valid() {
    let mut command = Folder::new().command("validate examples");
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output();
    Outcome::from(output.unwrap()).exits(0).never_says("warning");
}

#[test]
fn errors_give_file_line_and_field() {
    let manifest = "\
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: web
spec:
  desiredCount: 2
  containers:
    - name: web
      imgae: nginx
";
    let folder = Folder::new().with("web.yaml", manifest);
    assert_eq!(
        folder.run("validate web.yaml").exits(1).stdout,
        "\
web.yaml:6:3: error: EcsService/web: spec.desiredCount: unknown field; use replicas
web.yaml:9:7: error: EcsService/web: spec.containers[0].imgae: unknown field; did you mean image?
1 object checked: 2 errors
"
    );
    let report = yaml(&folder.run("validate -o json web.yaml").exits(1).stdout);
    assert_eq!(report["valid"], false);
    assert_eq!(
        report["findings"][0],
        json!({
            "severity": "error", "file": "web.yaml", "line": 6, "column": 3,
            "object": "EcsService/web", "field": "spec.desiredCount",
            "message": "unknown field; use replicas",
        })
    );
}

#[test]
fn typos_and_ecs_spellings_get_the_right_name() {
    refuses_container("portMappings: []", "use ports");
    refuses_container("PortMapping: []", "use ports");
    refuses_container("environment: []", "use env");
    refuses_container("working_dir: /", "did you mean workingDir?");
    refuses_container("ports: [{containerPort: 1, protocol: tcp}]", "did you mean TCP?");
    refuses_spec("replica: 1", "did you mean replicas?");
    refuses_spec("taskRoleArn: x", "use taskRole.arn");
    refuses_spec("logs: {colour: red}", "choose from ");
}

#[test]
fn the_schema_is_applied() {
    refuses_spec("replicas: -1", "spec.replicas: must be at least 0");
    refuses_spec("replicas: '2'", "remove the quotes");
    refuses_spec("cpu: 0.5", "put it in quotes");
    refuses_spec("routes: [{tls: true}]", "choose from Redirect, Only, Disabled");
    refuses_spec("serviceConnect: true", "write {}");
    refuses_spec("healthCheckGracePeriodSeconds: 3000000000", "must be at most");
    refuses_spec("memory: 4294967296", "spec.memory: must be at most 2147483647");
    refuses_spec("memory: 4294967296Mi", "spec.memory: \"4294967296Mi\" does not match");
    refuses_container("healthCheck: {command: [CMD, a], timeout: 61}", "timeout: must be at most 60");
    refuses_spec("routes: [{paths: [/a]}, {paths: [/b]}]", "called \"http\" too");
    refuses_spec("routes: [{name: Bad}]", "does not match");
    refuses_spec("autoscaling: {minReplicas: 1}", "maxReplicas: required");
    refuses_spec("replicas: 1, replicas: 2", "spec.replicas: set twice");
    refuses_container("args: run", "expected a list");
    refuses_container("args: [null]", "args[0]: expected text");
    refuses_container("env: [{name: A, value: on}]", "found a boolean; put it in quotes");
    refuses_container("env: [{name: A, value: 80}]", "found a number; put it in quotes");
    piped("validate -", service("containers: []")).exits(1).prints("at least 1 item");
}

#[test]
fn cel_rules_are_applied() {
    refuses_spec(
        "autoscaling: {minReplicas: 3, maxReplicas: 2}",
        "spec.autoscaling: minReplicas must not exceed maxReplicas",
    );
    let long = service(CONTAINERS).replacen("web", &"w".repeat(64), 1);
    piped("validate -", long).exits(1).prints("at most 63");
}

#[test]
fn the_model_is_applied() {
    refuses_spec("cpu: 256, memory: 4Gi", "spec.memory: Fargate has no size");
    refuses_spec("routes: [{port: grpc}]", "no container has a TCP port");
    refuses_spec("routes: [{paths: [/a, /b]}], deployment: {strategy: Canary}", "needs several rules");
    let pinned = service(CONTAINERS).replace("shop", "shop, annotations: {ecs-operator.dev/replicas: many}");
    piped("validate -", pinned).exits(1).prints("not a number");
}

#[test]
fn what_kubectl_prints_is_valid() {
    let manifest = service(&format!("{CONTAINERS}, replicas: null"))
        .replace("shop", "shop, uid: a1, generation: 3, creationTimestamp: null, finalizers: [a]");
    piped("validate -", manifest + "status: {replicas: 1}").exits(0);
}

#[test]
fn a_pods_variable_reference_is_a_warning() {
    let container = "{name: web, image: web, args: ['--port=$(PORT)', 'echo $(date)']}";
    piped("validate -", service(&format!("containers: [{container}]")))
        .exits(0)
        .prints("warning: EcsService/web: spec.containers[0].args[0]: $(PORT) is not expanded")
        .never_says("date");
}

#[test]
fn fargates_limits_are_errors_and_what_it_ignores_is_a_warning() {
    refuses_container("stopTimeout: 600", "spec.containers[0].stopTimeout: Fargate takes 2 to 120 seconds");
    refuses_spec(
        "runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}, capacityProviderStrategy: [capacityProvider: FARGATE_SPOT]",
        "spec.capacityProviderStrategy: FARGATE_SPOT runs no Windows tasks",
    );
    let exec =
        service("enableExecuteCommand: true, containers: [{name: web, image: web, readonlyRootFilesystem: true}]");
    piped("validate -", exec).exits(0).prints("warning: EcsService/web: spec.containers[0].readonlyRootFilesystem");
}

#[test]
fn a_slip_in_kind_or_version_is_not_another_kind() {
    for (right, wrong, message) in [
        ("EcsService", "ECSService", "did you mean EcsService?"),
        ("v1alpha1", "v1", "must be ecs-operator.dev/v1alpha1"),
        (".dev", ".io", "must be ecs-operator.dev/v1alpha1"),
    ] {
        let manifest = service(CONTAINERS).replace(right, wrong);
        piped("validate -", manifest).exits(1).prints(message);
    }
    let foreign = service("size: 1").replace("ecs-operator.dev", "example.com");
    piped("validate -", foreign).exits(0);
}

#[test]
fn colour_is_for_terminals_and_a_manifest_cannot_add_any() {
    let manifest = service(r#""\e[31m\u009b": 1, containers: []"#);
    let folder = Folder::new().with("a.yaml", manifest);
    for line in ["validate a.yaml", "validate -o json a.yaml"] {
        folder.run(line).exits(1).never_says("\x1b").never_says("\u{9b}");
    }
    let mut forced = folder.command("validate a.yaml");
    Outcome::from(forced.env("CLICOLOR_FORCE", "1").output().unwrap())
        .prints("\x1b[31merror")
        .prints(r"\u{1b}[31m\u{9b}");
}

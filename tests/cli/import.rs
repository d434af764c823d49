//! What `import` makes of a task definition and its service.

use serde_json::json;

use crate::run::{Folder, Outcome, piped, yaml};

const DEFINITION: &str = include_str!("fixtures/describe-task-definition.json");
const SERVICE: &str = include_str!("fixtures/describe-services.json");

fn adopt(service: &str) -> Outcome {
    Folder::new()
        .with("task.json", DEFINITION)
        .with("service.json", service)
        .run("import --adopt -n shop service.json task.json")
}

/// Imports a task definition and a service, both in YAML's flow style, and validates the result.
#[track_caller]
fn import(definition: &str, service: Option<&str>) -> Outcome {
    let service = service.map(|fields| format!("---\n{{serviceName: web, {fields}}}"));
    let input = format!("{{{definition}}}\n{}", service.unwrap_or_default());
    let outcome = piped("import -", input).exits(0);
    piped("validate -", &outcome.stdout).exits(0);
    outcome
}

const WEB: &str = "containerDefinitions: [{name: web, image: web, memory: 64}]";

#[test]
fn a_described_service_becomes_a_short_equal_manifest() {
    let outcome = adopt(SERVICE).exits(0).never_says("not carried").never_says("assumed");
    assert_eq!(outcome.stdout, include_str!("fixtures/adopted.yaml"));
}

#[test]
fn the_cluster_of_a_service_that_is_not_adopted_is_reported() {
    let outcome = import(WEB, Some("cluster: legacy, launchType: FARGATE"));
    assert!(outcome.stderr.contains("legacy"), "{}", outcome.stderr);
}

#[test]
fn the_listed_grants_are_all_that_the_manifest_needs() {
    let outcome = adopt(SERVICE).exits(0);
    let (_, needs) = outcome.stderr.split_once("its EcsEnvironment\n").unwrap();
    let files = format!(
        "{}---\napiVersion: ecs-operator.dev/v1alpha1\nkind: EcsEnvironment\nmetadata: {{name: default}}\nspec:\n{needs}",
        outcome.stdout
    );
    piped("validate -", &files).exits(0).never_says("warning");
    assert_eq!(yaml(needs)["cluster"], json!({"existingName": "prod"}));
    assert_eq!(yaml(needs)["policy"]["grants"][0]["arns"].as_array().unwrap().len(), 9);
}

#[test]
fn a_service_that_something_else_deploys_is_not_adopted() {
    for (old, new, reason) in [
        ("\"ECS\"", "\"CODE_DEPLOY\"", "cannot adopt Shop_Web: CodeDeploy deploys it"),
        ("\"ECS\"", "\"EXTERNAL\"", "an external controller deploys it"),
        ("\"ACTIVE\"", "\"DRAINING\"", "it is DRAINING"),
    ] {
        let outcome = adopt(&SERVICE.replace(old, new)).exits(1).remarks(reason);
        assert_eq!(outcome.stdout, "");
    }
    import(WEB, Some("deploymentController: {type: CODE_DEPLOY}")).remarks("deploymentController: CODE_DEPLOY");
}

#[test]
fn ecs_defaults_are_spelled_out_where_ours_differ() {
    let outcome = import(WEB, Some("desiredCount: 0")).remarks("hostAccess: true");
    assert_eq!(
        outcome.spec(),
        json!({
            "replicas": 0, "launchType": "EC2", "networkMode": "bridge", "propagateTags": "NONE",
            "containers": [{"name": "web", "image": "web", "memory": 64}],
            "executionRole": {"create": false}, "logs": {"enabled": false},
        })
    );
}

#[test]
fn a_circuit_breaker_is_carried_only_where_it_differs_from_ecs_defaults() {
    for (settings, expected) in [
        ("resetOnHealthyTask: true, thresholdConfiguration: {type: BOUNDED_PERCENT, value: 50}", json!(null)),
        ("resetOnHealthyTask: false", json!({"circuitBreaker": {"resetOnHealthyTask": false}})),
    ] {
        let breaker = format!("{{enable: true, rollback: true, {settings}}}");
        let service = format!("deploymentConfiguration: {{deploymentCircuitBreaker: {breaker}}}");
        assert_eq!(import(WEB, Some(&service)).spec()["deployment"], expected, "{settings}");
    }
}

#[test]
fn the_launch_type_comes_from_the_service_then_the_task_then_a_guess() {
    let both = format!("{WEB}, networkMode: awsvpc, cpu: 256, memory: 512, requiresCompatibilities: [EC2, FARGATE]");
    assert_eq!(import(&both, None).spec().get("launchType"), None);
    assert_eq!(import(&both, Some("launchType: EC2")).spec()["launchType"], "EC2");
    let daemon = import(&both, Some("schedulingStrategy: DAEMON, desiredCount: 4")).spec();
    assert_eq!((&daemon["launchType"], daemon.get("replicas")), (&json!("EC2"), None));

    let unsaid = format!("{WEB}, networkMode: awsvpc, cpu: 256");
    import(&format!("{unsaid}, memory: 512"), None).remarks("FARGATE is assumed");
    import(&format!("{unsaid}, memory: 300"), None).remarks("EC2 is assumed");
}

#[test]
fn logging_stays_as_it_was() {
    let logging = |name: &str, region: &str| {
        format!(
            "{{name: {name}, image: a, logConfiguration: {{logDriver: awslogs, options: \
            {{awslogs-group: g, awslogs-region: {region}, awslogs-stream-prefix: p}}}}}}"
        )
    };
    let spec = |second: &str| {
        let arn = "taskDefinitionArn: 'arn:aws:ecs:eu-west-1:111122223333:task-definition/a:1'";
        let first = logging("a", "eu-west-1");
        import(&format!("{arn}, containerDefinitions: [{first}, {second}]"), None).spec()
    };
    let group = |spec: &serde_json::Value, index: usize| {
        spec["containers"][index]["logConfiguration"]["options"]["awslogs-group"].clone()
    };
    let abroad = spec(&logging("b", "us-east-1"));
    assert_eq!(abroad["logs"], json!({"groupName": "g", "streamPrefix": "p"}));
    assert_eq!([group(&abroad, 0), group(&abroad, 1)], [json!(null), json!("g")]);
    let silent = spec("{name: b, image: b}");
    assert_eq!(silent["logs"], json!({"enabled": false}));
    assert_eq!([group(&silent, 0), group(&silent, 1)], [json!("g"), json!(null)]);
}

#[test]
fn a_missing_execution_role_is_made_only_if_the_task_needs_one() {
    let secret = "containerDefinitions: [{name: a, image: a, secrets: [{name: A, valueFrom: a}]}]";
    let outcome = import(secret, None).remarks("the operator will make it");
    assert_eq!(outcome.spec().get("executionRole"), None);
}

#[test]
fn each_target_group_keeps_its_container() {
    let containers = "containerDefinitions: [\
        {name: a, image: a, portMappings: [{name: shop, containerPort: 80, hostPort: 80}]}, \
        {name: b, image: b, portMappings: [{name: admin, containerPort: 80, hostPort: 0}]}]";
    let group = |name: &str| format!("arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/{name}/1");
    let balancers = json!([
        {"targetGroupArn": group("One"), "containerName": "b", "containerPort": 80},
        {"targetGroupArn": group("Two"), "containerName": "a", "containerPort": 80},
        {"loadBalancerName": "old", "containerName": "a", "containerPort": 80},
    ]);
    let spec = import(containers, Some(&format!("loadBalancers: {balancers}")))
        .remarks("old is a Classic Load Balancer")
        .spec();
    assert_eq!(
        spec["routes"],
        json!([
            {"name": "one", "port": "admin", "targetGroupArn": group("One")},
            {"name": "two", "port": "shop", "targetGroupArn": group("Two")},
        ])
    );
    assert_eq!(spec["containers"][0]["ports"][0]["hostPort"], 80);
}

#[test]
fn constraints_a_proxy_fsx_and_a_registry_port_are_carried() {
    let fsx = json!([{"name": "share", "fsxWindowsFileServerVolumeConfiguration": {
        "fileSystemId": "fs-1", "rootDirectory": "share",
        "authorizationConfig": {"credentialsParameter": "/login", "domain": "corp.example.com"},
    }}]);
    let definition = format!(
        "{WEB}, networkMode: awsvpc, volumes: {fsx}, placementConstraints: [{{type: memberOf, expression: a}}]"
    );
    let service = "launchType: EC2, placementConstraints: [{type: distinctInstance}], \
        serviceRegistries: [{registryArn: 'arn:aws:servicediscovery:eu-west-1:111122223333:service/srv-1', port: 81}]";
    let spec = import(&definition, Some(service))
        .never_says("not carried")
        .remarks(":fsx:*:*:file-system/fs-1")
        .remarks(":ssm:*:*:parameter/login")
        .spec();
    assert_eq!(spec["volumes"], fsx);
    assert_eq!(spec["taskPlacementConstraints"], yaml("[expression: a]"));
    assert_eq!(spec["placementConstraints"], yaml("[type: distinctInstance]"));
    assert_eq!(spec["discovery"]["srvPort"], 81);

    let properties = "{AppPorts: 80, ProxyIngressPort: 81, ProxyEgressPort: 82, IgnoredUID: 7}";
    let proxy = format!("{{Type: APPMESH, ContainerName: web, ProxyConfigurationProperties: {properties}}}");
    let spec = import(&format!("{WEB}, networkMode: awsvpc, ProxyConfiguration: {proxy}"), None).spec();
    let expected = "{containerName: web, properties: [{name: AppPorts, value: '80'}, {name: ProxyIngressPort, value: '81'}, \
        {name: ProxyEgressPort, value: '82'}, {name: IgnoredUID, value: '7'}]}";
    assert_eq!(spec["proxyConfiguration"], yaml(expected));
}

#[test]
fn windows_keeps_its_default_network_mode() {
    let fsx = "volumes: [{name: a, fsxWindowsFileServerVolumeConfiguration: {fileSystemId: fs-1, rootDirectory: a, \
        authorizationConfig: {credentialsParameter: /login, domain: corp.example.com}}}]";
    for (task, container, expected) in [
        ("runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}", "image: a", "default"),
        (fsx, "image: a", "default"),
        ("placementConstraints: [{expression: 'attribute:ecs.os-type == windows'}]", "image: a", "default"),
        ("family: a", "image: mcr.microsoft.com/windows/servercore/iis", "default"),
        ("family: a", r"image: a, workingDirectory: 'C:\app'", "default"),
        ("family: a", "image: a, entryPoint: [powershell]", "default"),
        ("networkMode: default", "image: a", "default"),
        ("networkMode: awsvpc, requiresCompatibilities: [EC2]", "image: windows", "null"),
        ("family: a", "image: a", "bridge"),
    ] {
        let definition = format!("{task}, containerDefinitions: [{{name: a, memory: 512, {container}}}]");
        let spec = import(&definition, None).never_says("not carried").spec();
        assert_eq!(spec["networkMode"], yaml(expected), "{definition}");
    }
}

#[test]
fn the_grace_period_stays_what_it_was() {
    let definition = "containerDefinitions: [{name: web, image: web, memory: 64, portMappings: [containerPort: 80]}]";
    let routed = "loadBalancers: [{containerName: web, containerPort: 80, \
        targetGroupArn: 'arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/a/1'}]";
    for (service, expected) in [
        (format!("{routed}, healthCheckGracePeriodSeconds: 0"), json!(0)),
        (format!("{routed}, healthCheckGracePeriodSeconds: 60"), json!(60)),
        (routed.to_owned(), json!(0)),
        ("healthCheckGracePeriodSeconds: 30".to_owned(), json!(30)),
        ("healthCheckGracePeriodSeconds: 0".to_owned(), json!(null)),
    ] {
        assert_eq!(import(definition, Some(&service)).spec()["healthCheckGracePeriodSeconds"], expected, "{service}");
    }
}

#[test]
fn what_the_operator_made_is_neither_adopted_nor_copied() {
    let tags =
        "{ecs-operator.dev/installation: acme, ecs-operator.dev/environment: prod, ecs-operator.dev/service: shop/web}";
    piped("import --adopt -", format!("{{{WEB}}}\n---\n{{serviceName: web, desiredCount: 1, tags: {tags}}}"))
        .exits(1)
        .remarks("kubectl get ecsservice -n shop web");

    let variables = "environment: {ECS_OPERATOR_LB_DNS: old.example.com, A: a}";
    let outcome = import(&format!("containerDefinitions: [{{name: a, image: a, memory: 64, {variables}}}]"), None);
    assert_eq!(
        outcome.remarks("sets ECS_OPERATOR_LB_DNS").spec()["containers"][0]["env"],
        yaml("[{name: A, value: a}]")
    );
}

#[test]
fn a_log_group_ties_the_manifest_to_its_region() {
    piped("import -", DEFINITION).exits(0).prints("groupName").remarks("  region: eu-west-1");
}

#[test]
fn nothing_is_dropped_silently() {
    let definition = "enableFaultInjection: true, tags: {'aws:stack': a}, \
        containerDefinitions: [{name: a, image: a, essentail: false, env: [{name: A}], user: a, user: b, \
        stopTimeout: soon, ulimits: [{name: nofile}], environment: [{name: A, value: a}, {name: A, value: b}]}]";
    let outcome = import(definition, Some("deploymentConfiguration: {strategy: CANARY}"))
        .remarks("enableFaultInjection (<stdin>:1:2): fault injection is not supported")
        .remarks("tags[aws:stack]")
        .remarks("did you mean essential?")
        .remarks("containerDefinitions[0].env ")
        .remarks("set twice")
        .remarks("\"soon\" is not a whole number")
        .remarks("it lacks softLimit")
        .remarks("A is set more than once")
        .remarks("CANARY needs a route");
    assert_eq!(outcome.spec()["containers"][0]["env"], json!([{"name": "A", "value": "b"}]));
}

#[test]
fn service_connect_is_carried_from_the_primary_deployment() {
    let server = json!({
        "portName": "http", "clientAliases": [{"dnsName": "web", "port": 80}], "timeout": {"idleTimeoutSeconds": 60},
        "tls": {"issuerCertificateAuthority": {"awsPcaAuthorityArn": "arn:aws:acm-pca:::ca"}},
    });
    let connect = json!({"enabled": true, "namespace": "shop.local", "services": [server]});

    let outcome = adopt(&SERVICE.replace("{\"enabled\": false}", &connect.to_string())).remarks("services[0].tls");

    let carried =
        json!({"port": "http", "dnsName": "web", "clientPort": 80, "idleTimeoutSeconds": 60, "discoveryName": "http"});
    assert_eq!(outcome.spec()["serviceConnect"], json!({"services": [carried], "namespace": "shop.local"}));
}

#[test]
fn each_placeholder_is_listed() {
    let template = r#"{
        "executionRoleArn": "arn:aws:iam::account_id:role/a",
        "taskRoleArn": "REPLACE_ME_ROLE",
        "containerDefinitions": [{
            "name": "web", "image": "<IMAGE>", "memory": ${memory},
            "command": ["sh", "-c", "echo $HOME <b>"],
            "environment": [{"name": "A", "value": "{{ a }}-${b}"}]
        }]
    }"#;
    piped("import -", template)
        .exits(0)
        .remarks("spec.executionRole.arn: account_id")
        .remarks("spec.taskRole.arn: REPLACE_ME_ROLE")
        .remarks("spec.containers[0].image: <IMAGE>")
        .remarks("${memory} cannot stand for a whole number")
        .remarks("env[0].value: {{ a }}")
        .remarks("env[0].value: ${b}")
        .never_says("args[2]")
        .never_says("to mend");
}

#[test]
fn what_validate_would_refuse_is_listed() {
    piped("import -", format!("{{{WEB}, cpu: 300, requiresCompatibilities: [FARGATE]}}"))
        .exits(0)
        .remarks("to mend before applying\n  spec.cpu: Fargate has no size");
}

#[test]
fn any_text_survives_and_none_drives_the_terminal() {
    let texts = [
        "",
        "on",
        "y",
        "null",
        "~",
        "010",
        "0123",
        "1e3",
        "0x1F",
        "1:30",
        "2026-01-01",
        "a: b",
        "a #b",
        "a,b",
        "a:",
        "-",
        "- a",
        "*a",
        " a ",
        "a\nb\n",
        "\x1b[2J",
        "\u{9b}\u{85}\u{2028}",
        "😀",
        "\"\\",
    ];
    let labels: serde_json::Map<_, _> = texts.iter().map(|it| (it.to_string(), json!(it))).collect();
    let input = json!([{"name": "a", "image": "a", "command": texts, "dockerLabels": labels, "\x1b[1m": 1}]);
    for line in ["import -", "import -o json -"] {
        let outcome = piped(line, input.to_string()).exits(0).never_says("\x1b").never_says("\u{9b}");
        piped("validate -", &outcome.stdout).exits(0);
        let container = &outcome.spec()["containers"][0];
        assert_eq!(container["args"], json!(texts));
        assert_eq!(container["dockerLabels"], json!(labels));
    }
}

#[test]
fn text_that_reorders_a_line_is_escaped_and_survives() {
    let labels = json!({"a\u{202e}b": "c\u{2066}d"});
    let input = json!([{"name": "a", "image": "a", "dockerLabels": labels}]);
    let outcome = piped("import -", input.to_string()).exits(0).never_says("\u{202e}").never_says("\u{2066}");
    assert_eq!(outcome.spec()["containers"][0]["dockerLabels"], labels);
}

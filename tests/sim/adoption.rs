//! Taking over a service that already runs.

use itertools::Itertools;
use sandbox::aws::REGION;

use crate::harness::*;

/// An operator whose environment `default` is in someone else's cluster `prod`.
async fn start() -> Test {
    let t = Test::setup().without_environment().start().await;
    t.call("ecs", "CreateCluster", "clusterName: prod").await;
    let environment = "{cluster: {existingName: prod}, policy: {unrestricted: true}}";
    t.environment("default", environment).await;
    t
}

/// Creates a Fargate service in `prod`, with these members over the usual ones, and returns the
/// `network` of an equal spec.
async fn create_service(t: &Test, name: &str, definition: impl Yaml, service: impl Yaml) -> Value {
    let with = |mut usual: Value, members: Value| {
        let members = members.as_object().unwrap().clone();
        usual.as_object_mut().unwrap().extend(members);
        usual
    };
    let vpc = t.default_vpc().await;
    let subnets = t.subnets_of(&vpc).await[..2].to_vec();
    let groups = [t.create_security_group(&vpc, &format!("of-{name}")).await];
    let usual_definition = json!({
        "family": "legacy", "cpu": "256", "memory": "512",
        "networkMode": "awsvpc", "requiresCompatibilities": ["FARGATE"],
        "containerDefinitions": [{"name": "worker", "image": "example/worker:1"}],
    });
    let usual_service = json!({
        "cluster": "prod", "serviceName": name, "taskDefinition": "legacy",
        "launchType": "FARGATE", "desiredCount": 2,
        "networkConfiguration": {"awsvpcConfiguration": {
            "subnets": subnets, "securityGroups": groups, "assignPublicIp": "ENABLED",
        }},
    });
    t.foreign(async {
        let definition = with(usual_definition, definition.into_value());
        t.call("ecs", "RegisterTaskDefinition", definition).await;
        let service = with(usual_service, service.into_value());
        t.call("ecs", "CreateService", service).await;
    })
    .await;
    t.eventually("the service to be steady", async || {
        describe(t, name).await["deployments"][0]["rolloutState"] == "COMPLETED"
    })
    .await;
    json!({"subnets": {"ids": subnets}, "securityGroupIds": groups, "createSecurityGroup": false})
}

async fn describe(t: &Test, name: &str) -> Value {
    let params = json!({"cluster": "prod", "services": [name], "include": ["TAGS"]});
    t.call("ecs", "DescribeServices", params).await["services"][0].take()
}

async fn tasks(t: &Test, name: &str) -> Value {
    let params = json!({"cluster": "prod", "serviceName": name});
    t.call("ecs", "ListTasks", params).await["taskArns"].take()
}

/// A spec that equals the usual service.
fn adopting(name: &str, network: &Value) -> Value {
    json!({
        "adopt": {"serviceName": name},
        "network": network,
        "logs": {"enabled": false},
        "executionRole": {"create": false},
    })
}

#[tokio::test(start_paused = true)]
async fn a_namesake_is_a_conflict_until_it_is_adopted_with_no_restart() {
    let t = start().await;
    // Names are deterministic, so a first life shows what they will be.
    let worker = t.worker("worker", "").await;
    let name = worker.ready().await.resource("Service").name;
    worker.delete().await;
    let network = create_service(&t, &name, "", "").await;
    let (running, mark) = (tasks(&t, &name).await, t.settle().await);

    let refused = t.worker("worker", "").await.stalled("Conflict").await;
    assert!(refused.mentions(&name) && refused.mentions("adopt"));
    worker.delete().await;
    t.assert_no_aws_writes_since(&mark);

    t.exempt(|it| it.kind == "Service");
    let mut spec = adopting(&name, &network);
    spec["deletionPolicy"] = "Delete".into();
    let plan = t.cli_with_input("plan -", &Test::worker_manifest("worker", spec.clone()).to_string()).await;
    assert_shows(&plan.success(), &["Plan: 1 to change. No task restarts."]);
    let state = t.worker("worker", spec).await.ready().await;
    t.settle().await;
    assert_eq!(state["status"]["readyReplicas"], 2);
    assert_eq!(tasks(&t, &name).await, running);
    assert!(t.owned_by("default/worker").await.find("Service", &name).is_some());

    worker.delete().await;
    assert_ne!(describe(&t, &name).await["status"], "ACTIVE");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_imported_service_is_adopted_with_no_restart_and_retained_on_deletion() {
    let t = start().await;
    let backend = t.create_backend("shop", 8080).await;
    let secret = t.create_aws_secret("shop", json!({"url": "x"})).await;
    t.call("logs", "CreateLogGroup", "logGroupName: /ecs/shop").await;
    let logging = json!({"logDriver": "awslogs", "options": {
        "awslogs-group": "/ecs/shop", "awslogs-region": REGION, "awslogs-stream-prefix": "ecs",
    }});
    let definition = json!({
        "requiresCompatibilities": ["EC2", "FARGATE"],
        "runtimePlatform": {"cpuArchitecture": "X86_64", "operatingSystemFamily": "LINUX"},
        "executionRoleArn": t.create_task_role("shop-execution").await,
        "taskRoleArn": t.create_task_role("shop-task").await,
        "volumes": [{"name": "scratch", "host": {}}],
        "proxyConfiguration": {"type": "APPMESH", "containerName": "agent", "properties": [
            {"name": "IgnoredUID", "value": "1337"}, {"name": "EgressIgnoredPorts", "value": ""},
            {"name": "AppPorts", "value": "8080"},
            {"name": "ProxyIngressPort", "value": "15000"}, {"name": "ProxyEgressPort", "value": "15001"},
        ]},
        "containerDefinitions": [{
            "name": "web", "image": "example/web:1", "cpu": 0, "essential": true,
            "privileged": false, "dockerLabels": {}, "versionConsistency": "enabled",
            "portMappings": [{"containerPort": 8080, "hostPort": 8080, "protocol": "tcp"}],
            "environment": [{"name": "Z", "value": "1"}, {"name": "A", "value": ""}],
            "secrets": [{"name": "URL", "valueFrom": format!("{}:url::", text(&secret["ARN"]))}],
            "mountPoints": [{"sourceVolume": "scratch", "containerPath": "/tmp", "readOnly": false}],
            "healthCheck": {"command": ["CMD", "/check"], "startPeriod": 0},
            "logConfiguration": logging,
        }, {
            "name": "agent", "image": "example/agent:1", "essential": false,
            "logConfiguration": logging,
        }],
    });
    let subnets = t.subnets_of(&t.default_vpc().await).await;
    let service = json!({
        "loadBalancers": [{
            "targetGroupArn": backend.target_group_arn, "containerName": "web", "containerPort": 8080,
        }],
        "networkConfiguration": {"awsvpcConfiguration": {
            "subnets": subnets[..2], "securityGroups": [backend.security_group_id],
        }},
        "healthCheckGracePeriodSeconds": 30,
        "enableECSManagedTags": true,
        "tags": [{"key": "team", "value": "shop"}],
    });
    create_service(&t, "shop", definition, service).await;
    let (before, running) = (describe(&t, "shop").await, tasks(&t, "shop").await);
    t.exempt(|it| it.kind == "Service");

    let imported = t.cli("import --cluster prod --service shop -n default").await;
    assert!(t.aws.calls().writes().is_empty());
    // Exactly what the command says is needed, in place of `unrestricted`.
    let (_, needs) = imported.stderr.split_once("of its EcsEnvironment\n").unwrap();
    t.environment("default", needs).await;
    t.apply_all(&imported.success()).await;

    let shop = t.service_named("shop");
    let state = shop.ready().await;
    assert_eq!(state.task_definition_arn(), text(&before["taskDefinition"]));
    let again = t.cli("import --cluster prod --service shop").await.failure();
    assert!(again.contains("already belongs to the EcsService default/shop"), "{again}");
    t.restart_operator().await;
    t.assert_quiet().await;
    shop.delete().await;

    let after = describe(&t, "shop").await;
    for member in ["status", "taskDefinition", "enableECSManagedTags", "loadBalancers"] {
        assert_eq!(after[member], before[member], "{member}");
    }
    assert_eq!(tasks(&t, "shop").await, running);
    assert!(items(&after["tags"]).contains(&before["tags"][0]));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_live_configuration_is_the_first_good_revision() {
    let t = start().await;
    let network = create_service(&t, "legacy", "", "").await;
    let before = describe(&t, "legacy").await;
    t.exempt(|it| it.kind == "Service");
    t.aws.set_image("example/worker:2", Behaviour::Exit(1));
    let mut spec = adopting("legacy", &network);
    spec["containers"] = json!([{"name": "worker", "image": "example/worker:2"}]);
    spec["network"]["createSecurityGroup"] = true.into();
    spec["deletionPolicy"] = "Delete".into();

    let worker = t.worker("worker", spec).await;

    let state = worker.stalled("RolledBack").await;
    assert!(state.is("Available"));
    t.settle().await;
    let after = describe(&t, "legacy").await;
    for member in ["status", "taskDefinition", "networkConfiguration", "desiredCount"] {
        assert_eq!(after[member], before[member], "{member}");
    }

    worker.set_image("example/worker:3").await;
    let definition = t.task_definition(&worker.ready().await).await;
    assert_eq!(definition["containerDefinitions"][0]["image"], "example/worker:3");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn what_something_else_manages_is_refused_with_the_reason() {
    let t = start().await;
    let controller = |kind| json!({"deploymentController": {"type": kind}});
    let tags = json!({"tags": [
        {"key": format!("{GROUP}/installation"), "value": "elsewhere"},
        {"key": format!("{GROUP}/environment"), "value": "default"},
        {"key": format!("{GROUP}/service"), "value": "default/taken"},
    ]});
    let cases = [
        ("taken", tags, "elsewhere"),
        ("blue", controller("CODE_DEPLOY"), "CODE_DEPLOY"),
        ("scripted", controller("EXTERNAL"), "EXTERNAL"),
    ];
    let mut specs = Vec::new();
    for (name, members, _) in &cases {
        let network = create_service(&t, name, "", members.clone()).await;
        specs.push(adopting(name, &network));
    }

    for ((name, _, why), spec) in cases.iter().zip_eq(specs) {
        let state = t.worker(name, spec).await.stalled("Conflict").await;
        let message = state.condition("Stalled").message;
        assert!(message.contains(why), "{message}");
    }
    let absent = t.worker("absent", "adopt: {serviceName: misspelt}").await;
    let explains = |s: &State| s.is("Stalled") && s.mentions("misspelt");
    absent.wait_for("the missing service to be named", explains).await;

    assert!(t.aws.calls().writes().is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn what_would_stop_an_adoption_midway_is_reported_before_any_write() {
    let t = start().await;
    let scale = async |action: &str, name: &str, members: Value| {
        let target = json!({
            "ServiceNamespace": "ecs", "ScalableDimension": "ecs:service:DesiredCount",
            "ResourceId": format!("service/prod/{name}"),
        });
        t.foreign_call("application-autoscaling", action, merged(target, members)).await;
    };
    let mut specs = Vec::new();
    for name in ["short", "tracked", "old"] {
        let mut spec = adopting(name, &create_service(&t, name, "", "").await);
        spec["autoscaling"] = json!({"minReplicas": 1, "maxReplicas": 4, "cpuPercent": 60});
        specs.push((name, spec));
    }
    let range = json!({"MinCapacity": 1, "MaxCapacity": 3});
    scale("RegisterScalableTarget", "tracked", range.clone()).await;
    let policy = json!({
        "PolicyName": "theirs", "PolicyType": "TargetTrackingScaling",
        "TargetTrackingScalingPolicyConfiguration": {
            "TargetValue": 50, "PredefinedMetricSpecification": {"PredefinedMetricType": "ECSServiceAverageCPUUtilization"},
        },
    });
    scale("PutScalingPolicy", "tracked", policy).await;
    t.aws.configure(|aws| (aws.short_service_arns, aws.scalable_targets_get_arns) = (["short".into()].into(), false));
    scale("RegisterScalableTarget", "old", range).await;

    let causes = ["has a short ARN", "policy \"theirs\" on ECSServiceAverageCPUUtilization", "too old to have an ARN"];
    for ((name, spec), cause) in specs.into_iter().zip_eq(causes) {
        let plan = t.cli_with_input("plan -", &Test::worker_manifest(name, spec.clone()).to_string()).await;
        assert_shows(&plan.stdout, &["Conflict", cause]);
        let state = t.worker(name, spec).await.stalled("Conflict").await;
        assert_shows(&state.condition("Stalled").message, &[cause]);
    }
    assert!(t.aws.calls().writes().is_empty());

    // The old target stands in nobody's way, so long as it is not to become ours.
    t.exempt(|it| matches!(it.kind.as_str(), "Service" | "ScalableTarget" | "ScalingPolicy"));
    t.service_named("old").patch("autoscaling: null").await;
    t.service_named("old").ready().await;
    scale("DeleteScalingPolicy", "tracked", json!({"PolicyName": "theirs"})).await;
    t.service_named("tracked").ready().await;
    t.cli("orphans").await.success();
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn service_connect_is_imported_and_adopted_with_no_restart() {
    let t = start().await;
    let namespace = json!({"Name": "shop.local", "Vpc": t.default_vpc().await});
    t.foreign_call("servicediscovery", "CreatePrivateDnsNamespace", namespace).await;
    let definition = "containerDefinitions: [{name: web, image: 'example/web:1', portMappings: [{name: http, containerPort: 8080, appProtocol: http}]}]";
    let server =
        json!({"portName": "http", "clientAliases": [{"port": 80}], "timeout": {"perRequestTimeoutSeconds": 30}});
    let connect =
        json!({"serviceConnectConfiguration": {"enabled": true, "namespace": "shop.local", "services": [server]}});
    create_service(&t, "shop", definition, connect).await;
    let configuration = async || describe(&t, "shop").await["deployments"][0]["serviceConnectConfiguration"].take();
    let (before, running) = (configuration().await, tasks(&t, "shop").await);
    t.exempt(|it| ["Service", "TaskDefinition"].contains(&it.kind.as_str()));

    t.apply_all(&t.cli("import --cluster prod --service shop -n default").await.success()).await;
    let shop = t.service_named("shop");
    shop.ready().await;
    t.assert_quiet().await;
    assert_eq!(tasks(&t, "shop").await, running);

    shop.set_image("example/web:2").await;
    shop.ready().await;
    assert_eq!(configuration().await, before);
    t.abandon();
}

#[tokio::test(start_paused = true)]
async fn what_no_spec_has_set_stays_and_import_names_what_cannot_be_said() {
    let t = Test::start().await;
    t.foreign_call("ecs", "CreateCluster", "{clusterName: own}").await;
    t.environment("default", "{cluster: {existingName: own}, policy: {unrestricted: true}}").await;
    let vpc = t.default_vpc().await;
    let definition = "
        {family: legacy, networkMode: awsvpc, requiresCompatibilities: [FARGATE], cpu: '256', memory: '512',
         containerDefinitions: [{name: app, image: 'example/legacy:1'}]}";
    let (subnets, group) = (t.subnets_of(&vpc).await, t.create_security_group(&vpc, "legacy").await);
    t.call("ecs", "RegisterTaskDefinition", definition).await;
    let breaker = json!({"enable": true, "rollback": true, "thresholdConfiguration": {"type": "COUNT", "value": 7}});
    for name in ["legacy", "second"] {
        let service = json!({
            "cluster": "own", "serviceName": name, "taskDefinition": "legacy", "desiredCount": 1, "launchType": "FARGATE",
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": subnets, "securityGroups": [group]}},
            "deploymentConfiguration": {"deploymentCircuitBreaker": breaker},
            "vpcLatticeConfigurations": [{"portName": "http", "roleArn": "arn:role", "targetGroupArn": "arn:group"}],
            "gatewayConnectors": [{"gatewayArn": "arn:gateway", "containerName": "app"}],
        });
        t.call("ecs", "CreateService", service).await;
    }
    t.exempt(|resource| resource.name.contains("legacy") || resource.kind == "TaskDefinition");

    let output = t.cli("import --cluster own -o json").await;
    assert_shows(&output.stderr, &["legacy: not carried", "second: not carried", "VPC Lattice", "Service Gateway"]);
    let list: Value = output.success().parse().unwrap();
    let [legacy, second] = items(&list["items"]) else { panic!("{list}") };
    assert_eq!(
        [&legacy["spec"]["adopt"]["serviceName"], &second["spec"]["adopt"]["serviceName"]],
        ["legacy", "second"]
    );
    assert_eq!(legacy["spec"]["deployment"]["circuitBreaker"]["thresholdConfiguration"]["value"], 7);

    let mut manifest = legacy.clone();
    manifest["spec"]["deployment"] = json!({"maximumPercent": 300});
    manifest["spec"].as_object_mut().unwrap().remove("enableECSManagedTags");
    let service = t.apply(manifest).await;
    service.ready().await;
    service.patch("containers: [{name: app, image: 'example/legacy:2'}]").await;
    let state = service.ready().await;

    let live = t.ecs_service(&state).await;
    assert_eq!(live["deploymentConfiguration"]["deploymentCircuitBreaker"]["thresholdConfiguration"]["value"], 7);
    assert_eq!(live["enableECSManagedTags"], false);
    let params = json!({"serviceRevisionArns": [live["currentServiceRevisions"][0]["arn"]]});
    let revision = t.call("ecs", "DescribeServiceRevisions", params).await["serviceRevisions"][0].take();
    assert!(revision["vpcLatticeConfigurations"][0].is_object() && revision["gatewayConnectors"][0].is_object());

    // The service that is already managed is named, and the other still printed.
    let output = t.cli("import --cluster own").await;
    assert_shows(&output.stderr, &["already belongs to"]);
    assert!(output.success().contains("serviceName: second"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn import_goes_on_with_a_note_when_it_cannot_read_the_service_revision() {
    let t = start().await;
    create_service(&t, "shop", "", "").await;
    let command = "import --cluster prod --service shop";
    let whole = t.cli(command).await;
    assert!(!whole.stderr.contains("gatewayConnectors"), "{whole}");

    t.aws.deny("ecs:DescribeServiceRevisions");
    let partial = t.cli(command).await;

    let note = "gatewayConnectors: it may use ECS Service Gateway";
    assert_shows(&partial.stderr, &["shop: not carried", note, "ecs:DescribeServiceRevisions"]);
    assert_eq!(partial.success(), whole.success());
    t.finish().await;
}

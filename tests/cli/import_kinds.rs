//! `import` tells what a file is, and never takes it for something else.

use serde_json::json;

use crate::run::{Folder, piped, yaml};

const COPILOT: &str = "name: api\ntype: Backend Service\nimage: {location: 'example/api:${TAG}', port: 8080}\n";

#[test]
fn a_file_of_another_kind_is_refused_by_name() {
    let cases = [
        (COPILOT, "a Copilot Backend Service; add --copilot-env"),
        ("services:\n  web: {image: nginx, ports: ['80:80']}\n", "a Compose file"),
        ("version: '3'\nname: shop\nservices:\n  web: {build: .}\n", "a Compose file"),
        ("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}", "a Kubernetes Deployment"),
        ("- {apiVersion: v1, kind: Pod}\n", "a Kubernetes Pod"),
        ("{apiVersion: ecs-operator.dev/v1alpha1, kind: EcsService}", "an EcsService already"),
        ("{apiVersion: v2, name: shop, version: 1.0.0}", "a Helm chart"),
        ("{version: 1, task_definition: {services: {web: {cpu_shares: 1}}}}", "ecs-params.yml"),
        ("{name: web, image: nginx, ports: [{containerPort: 80}], env: []}", "no task definition"),
    ];
    for (file, expected) in cases {
        let outcome = piped("import -", file).exits(1).remarks(expected);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn a_copilot_folder_is_recognised_beside_its_addons() {
    let addon = "Resources: {Table: {Type: AWS::DynamoDB::Table}}";
    let folder = Folder::new().with("copilot/api/addons/db.yml", addon).with("copilot/api/manifest.yml", COPILOT);
    folder.run("import .").exits(1).remarks("add --copilot-env");
}

#[test]
fn what_is_printed_of_a_copilot_service_has_its_stickiness_and_no_false_problem() {
    let manifest = "name: web\ntype: Load Balanced Web Service\nimage: {location: web, port: 80}\n\
                    http: {path: /, stickiness: true, redirect_to_https: true}";
    let folder = Folder::new().with("copilot/web/manifest.yml", manifest);
    let outcome = folder.run("import . --copilot-env test --copilot-app shop").exits(0).prints("stickiness: {}");
    assert!(!outcome.stderr.contains("<app_domain>"), "{}", outcome.stderr);
}

#[test]
fn a_copilot_manifest_takes_its_variables_from_the_shell() {
    let folder =
        Folder::new().with("copilot/.workspace", "application: shop").with("copilot/api/manifest.yml", COPILOT);
    folder.run("import . --copilot-env test").exits(0).prints("example/api:${TAG}").remarks("TAG");

    let output = folder.command("import . --copilot-env test -n team -o json").env("TAG", "7").output().unwrap();
    let list = yaml(&String::from_utf8(output.stdout).unwrap());
    assert_eq!(list["items"][0]["kind"], "EcsEnvironment");
    assert_eq!(list["items"][1]["metadata"], json!({"name": "api", "namespace": "team"}));
    assert_eq!(list["items"][1]["spec"]["containers"][0]["image"], "example/api:7");
}

#[test]
fn an_escaped_copilot_variable_is_no_placeholder() {
    let import = |variables: &str| {
        let folder = Folder::new().with("api.yml", format!("{COPILOT}variables: {{{variables}}}"));
        folder.run("import api.yml --copilot-env test --copilot-app shop").exits(0)
    };
    let outcome = import(r"A: '\${LITERAL}'").prints("${LITERAL}").remarks("${TAG} is not set");
    assert!(!outcome.stderr.contains("LITERAL"), "{}", outcome.stderr);

    import(r"A: '\${TAG}'").remarks("spec.containers[0].image: ${TAG}");
}

#[test]
fn a_wrong_type_in_a_copilot_environment_is_named() {
    for given in ["Enviroment", "environment", "Env"] {
        Folder::new()
            .with("copilot/api/manifest.yml", COPILOT)
            .with("copilot/environments/test/manifest.yml", "name: test\ntype: Environment\n")
            .with("copilot/environments/prod/manifest.yml", format!("name: prod\ntype: {given}\n"))
            .run("import . --copilot-env prod --copilot-app shop")
            .exits(1)
            .remarks(&format!("prod/manifest.yml:2:1: type: {given:?} is not an environment's type"));
    }
    Folder::new()
        .with("prod.yml", "name: prod\ntype: Enviroment\n")
        .run("import prod.yml --copilot-env prod --copilot-app shop")
        .exits(1)
        .remarks("write Environment");
}

const DEFINITION: &str = "
Resources:
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: report
      Cpu: 256
      Memory: 512
      NetworkMode: awsvpc
      ContainerDefinitions: [{Name: report, Image: example/report}]
";
const NETWORK: &str = "{AwsVpcConfiguration: {Subnets: [subnet-1], SecurityGroups: [sg-1]}}";

#[test]
fn a_scheduled_task_becomes_a_cron_job() {
    let parameters = format!("{{TaskDefinitionArn: !Ref Task, LaunchType: FARGATE, NetworkConfiguration: {NETWORK}}}");
    let state = json!({
        "Resource": "arn:aws:states:::ecs:runTask.sync",
        "Parameters": {"TaskDefinition": "${Task}", "LaunchType": "FARGATE", "NetworkConfiguration": yaml(NETWORK)},
        "Retry": [{"MaxAttempts": 2}],
    });
    let machine = json!({"TimeoutSeconds": 600, "States": {"Run": state}});
    let cases = [
        (
            format!(
                "  Rule: {{Type: AWS::Events::Rule, Properties: {{ScheduleExpression: 'cron(0 3 ? * 2-6 *)', Targets: [{{EcsParameters: {parameters}}}]}}}}"
            ),
            json!(["0 3 * * 1-5", null, null, null, null]),
        ),
        (
            format!(
                "  Nightly: {{Type: AWS::Scheduler::Schedule, Properties: {{ScheduleExpression: rate(1 hour), ScheduleExpressionTimezone: Asia/Tokyo, State: DISABLED, Target: {{EcsParameters: {parameters}}}}}}}"
            ),
            json!(["0 * * * *", "Asia/Tokyo", true, null, null]),
        ),
        (
            format!(
                "  Rule: {{Type: AWS::Events::Rule, Properties: {{ScheduleExpression: rate(1 day), Targets: [{{Arn: !Ref Machine}}]}}}}\n  \
                 Machine: {{Type: AWS::StepFunctions::StateMachine, Properties: {{DefinitionSubstitutions: {{Task: !Ref Task}}, DefinitionString: '{machine}'}}}}"
            ),
            json!(["0 0 * * *", null, null, 600, 2]),
        ),
    ];
    for (resources, expected) in cases {
        let outcome = piped("import -", format!("{DEFINITION}{resources}")).exits(0).prints("kind: EcsCronJob");
        let spec = outcome.never_says("to mend").spec();
        let job = &spec["jobTemplate"]["spec"];
        let found = [
            &spec["schedule"],
            &spec["timeZone"],
            &spec["suspend"],
            &job["activeDeadlineSeconds"],
            &job["backoffLimit"],
        ];
        assert_eq!(json!(found), expected);
        assert_eq!(job["network"]["securityGroupIds"], json!(["sg-1"]));
    }

    let unclear =
        "  Rule: {Type: AWS::Events::Rule, Properties: {ScheduleExpression: rate(1 day), Targets: [{Arn: function}]}}";
    piped("import -", format!("{DEFINITION}{unclear}")).exits(1).remarks("which task the schedule runs");
}

#[test]
fn a_service_beside_its_definition_keeps_its_volume_provider_and_hooks() {
    let function = "arn:aws:lambda:eu-west-1:123456789012:function:check";
    let hook = json!({"hookTargetArn": function, "lifecycleStages": ["POST_SCALE_UP"], "hookDetails": {"a": [1]}});
    let both = json!({
        "taskDefinition": {
            "family": "api", "memory": "512", "networkMode": "awsvpc", "requiresCompatibilities": ["MANAGED_INSTANCES"],
            "containerDefinitions": [{"name": "api", "image": "api", "mountPoints": [{"sourceVolume": "data", "containerPath": "/data"}]}],
            "volumes": [{"name": "data", "configuredAtLaunch": true}],
        },
        "services": [{
            "serviceName": "api", "desiredCount": 3, "enableECSManagedTags": false,
            "capacityProviderStrategy": [{"capacityProvider": "managed"}],
            "volumeConfigurations": [{"name": "data", "managedEBSVolume": {"sizeInGiB": 30}}],
            "deploymentConfiguration": {"strategy": "BLUE_GREEN", "lifecycleHooks": [hook, {"targetType": "PAUSE", "lifecycleStages": ["PRE_SCALE_UP"]}]},
        }],
    });

    let spec =
        piped("import -", both.to_string()).exits(0).remarks("deployment.promotion").never_says("to mend").spec();

    assert_eq!(
        json!([spec["replicas"], spec["launchType"], spec["enableECSManagedTags"]]),
        json!([3, "MANAGED_INSTANCES", false])
    );
    assert_eq!(spec["volumes"], json!([{"name": "data", "managedEBSVolume": {"sizeInGiB": 30}}]));
    assert_eq!(spec["deployment"]["lifecycleHooks"], json!([hook]));
}

#[test]
fn tasks_with_no_room_for_a_group_of_their_own_are_reached_through_the_environments() {
    let web = "{name: web, type: Load Balanced Web Service, image: {location: web, port: 80}, http: {path: /}";
    for (groups, joins) in [("sg-1, sg-2, sg-3", false), ("sg-1, sg-2, sg-3, sg-4", true)] {
        let folder =
            Folder::new().with("web.yml", format!("{web}, network: {{vpc: {{security_groups: [{groups}]}}}}}}"));
        let printed = folder.run("import web.yml --copilot-env test --copilot-app shop").exits(0).stdout;
        assert_eq!(printed.contains("<ENVIRONMENT_SECURITY_GROUP_ID>"), joins, "{printed}");
        assert_eq!(printed.contains("createSecurityGroup: false"), joins, "{printed}");
    }
}

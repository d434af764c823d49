//! Containers, storage, roles, networks and jobs.

use super::*;

#[test]
fn tasks_have_copilots_defaults() {
    let cases = [
        ("", "cpu", "256"),
        ("", "memory", "512"),
        ("", "taskRole", "null"),
        ("platform: linux/arm", "runtimePlatform", "{cpuArchitecture: ARM64}"),
        ("platform: windows/amd64", "runtimePlatform", "{operatingSystemFamily: WINDOWS_SERVER_2019_CORE}"),
        ("platform: {osfamily: linux, architecture: x86_64}", "runtimePlatform", "null"),
        ("entrypoint: sh -c 'a b'", "containers/0/command", "[sh, -c, a b]"),
        ("storage: {ephemeral: 20}", "ephemeralStorage", "null"),
        ("logging: {retention: 7}", "containers/1", "null"),
        ("logging: {destination: {Name: loki}}", "containers/1/name", "firelens_log_router"),
        ("observability: {tracing: awsxray}", "taskRole/statements/0/resources", "['*']"),
        ("env_file: a.env", "containers/0/environmentFiles", "[{value: <API_ENV_FILE_ARN>}]"),
        ("env_file: a.env", "executionRole/arnFrom/stackOutput", "{stack: shop-prod-api, resource: ExecutionRole}"),
        ("sidecars: {a: {image: a, port: 53/udp}}", "containers/1/ports", "[{containerPort: 53, protocol: UDP}]"),
        ("sidecars: {a: {image: {build: .}}}", "containers/1/image", "<API_A_IMAGE>"),
        (
            "sidecars: {a: {image: a, healthcheck: {timeout: 3s}}}",
            "containers/1/healthCheck",
            "{command: [CMD-SHELL, 'curl -f http://localhost/ || exit 1'], interval: 10, retries: 2, timeout: 3}",
        ),
    ];
    check(BACKEND, "api", &cases);
}

#[test]
fn variables_and_secrets_keep_their_sources() {
    let arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbCdEf";
    let cases = [
        ("variables: {A: 1.10}".into(), json!("1.10")),
        ("variables: {A: no}".into(), json!("no")),
        ("variables: {A: }".into(), json!("")),
        ("variables: {A: {from_cfn: b}}".into(), json!({"stackOutput": {"export": "b"}})),
        ("secrets: {A: /b}".into(), json!({"awsParameter": {"name": "/b"}})),
        ("secrets: {A: {secretsmanager: 'b:c::'}}".into(), json!({"awsSecret": {"name": "b", "key": "c"}})),
        (format!("secrets: {{A: '{arn}::OLD:'}}"), json!({"awsSecret": {"arn": arn, "versionStage": "OLD"}})),
    ];
    for (rest, expected) in cases {
        assert_eq!(import(BACKEND, &rest).variable("/api/containers/0", "A"), expected, "{rest}");
    }
}

#[test]
fn every_container_is_told_of_topics_and_queues() {
    let rest = "sidecars: {a: {image: a}}
publish: {topics: [{name: done, fifo: true}]}
subscribe:
  topics:
    - {name: shared, service: api}
    - {name: new-order, service: my-api, queue: {fifo: true}}";
    let imported = import(WORKER, rest);
    for container in ["/worker/containers/0", "/worker/containers/1"] {
        assert_eq!(
            imported.variable(container, "COPILOT_SNS_TOPIC_ARNS"),
            r#"{"done.fifo":"arn:aws:sns:<AWS_REGION>:<AWS_ACCOUNT_ID>:shop-prod-worker-done.fifo"}"#
        );
        assert_eq!(imported.variable(container, "COPILOT_QUEUE_URI")["stackOutput"]["resource"], "EventsQueue");
        assert_eq!(
            imported.variable(container, "COPILOT_TOPIC_QUEUE_URIS"),
            r#"{"myapiNeworderfifoEventsQueue":"<WORKER_MYAPINEWORDERFIFO_QUEUE_URL>"}"#
        );
    }
    imported.assert_note("--logical-resource-id myapineworderfifoEventsQueue");
}

#[test]
fn volumes_are_read_only_and_encrypted() {
    let volume = |efs| format!("storage: {{volumes: {{data: {{path: /data, efs: {efs}}}}}}}");
    let managed = "
transitEncryption: ENABLED
fileSystemIdFrom: {stackOutput: {export: shop-prod-FilesystemID}}
authorizationConfig: {iam: ENABLED, accessPointIdFrom: {stackOutput: {stack: shop-prod-api, resource: AccessPoint}}}";
    let efs = "volumes/0/efsVolumeConfiguration";
    let cases = [
        (&*volume("false"), efs, "null"),
        (&volume("false"), "containers/0/volumeMounts", "[{name: data, mountPath: /data, readOnly: true}]"),
        (&volume("false"), "containers/0/env/4", r#"{name: COPILOT_MOUNT_POINTS, value: '{"data":"/data"}'}"#),
        (&volume("true"), efs, managed),
        (&volume("{uid: 1, gid: 1}"), efs, managed),
        (&volume("{id: fs-1}"), efs, "{transitEncryption: ENABLED, fileSystemId: fs-1}"),
        (&volume("{id: fs-1}"), "taskRole/arnFrom/stackOutput/resource", "TaskRole"),
    ];
    check(BACKEND, "api", &cases);
}

#[test]
fn tasks_are_placed_as_in_copilot() {
    let cases = [
        ("", "network/assignPublicIp", "true"),
        ("", "network/securityGroups", "[{stackOutput: {export: shop-prod-EnvironmentSecurityGroup}}]"),
        ("network: {vpc: {placement: private}}", "network/subnetsFrom/stackOutput/export", "shop-prod-PrivateSubnets"),
        ("network: {vpc: {placement: {subnets: [subnet-1]}}}", "network/assignPublicIp", "false"),
        ("network: {vpc: {placement: {subnets: {from_tags: {a: [b]}}}}}", "network/subnets", "{tags: {a: b}}"),
        (
            "network: {vpc: {placement: {subnets: {from_tags: {a: [b, c]}}}}}",
            "network/subnets/ids",
            "[<API_SUBNET_ID>]",
        ),
        ("network: {vpc: {security_groups: {deny_default: true, groups: [sg-1]}}}", "network/securityGroups", "null"),
        ("network: {vpc: {security_groups: [sg-1, sg-2, sg-3]}}", "network/createSecurityGroup", "null"),
        ("network: {vpc: {security_groups: [sg-1, sg-2, sg-3, sg-4]}}", "network/createSecurityGroup", "false"),
    ];
    check(BACKEND, "api", &cases);
}

#[test]
fn task_definition_overrides_are_carried_where_a_spec_can_hold_them() {
    let rule = |path, value| format!("taskdef_overrides: [{{path: '{path}', value: {value}}}]");
    let cases = [
        (
            &*rule("ContainerDefinitions[0].Ulimits[-]", "{Name: nofile, SoftLimit: 1, HardLimit: '2'}"),
            "containers/0/ulimits",
            "[{name: nofile, softLimit: 1, hardLimit: 2}]",
        ),
        (
            &rule("ContainerDefinitions[0].LinuxParameters.InitProcessEnabled", "true"),
            "containers/0/linuxParameters",
            "{initProcessEnabled: true}",
        ),
        (
            &rule("ContainerDefinitions[0].PortMappings[-]", "{ContainerPort: 53, Protocol: udp}"),
            "containers/0/ports/1",
            "{containerPort: 53, protocol: UDP}",
        ),
        (&rule("ContainerDefinitions[0].Environment[-]", "{Name: A, Value: 1}"), "containers/0/env/4/value", "'1'"),
        (&rule("ContainerDefinitions[0].User", "1000"), "containers/0/user", "'1000'"),
        (&rule("ContainerDefinitions[0].DockerLabels", "{Team: 1}"), "containers/0/dockerLabels", "{Team: '1'}"),
    ];
    check(BACKEND, "api", &cases);

    let refused = [
        ("TaskRoleArn", "a"),
        ("ContainerDefinitions[3].User", "a"),
        ("ContainerDefinitions[0].Unknown", "a"),
        ("ContainerDefinitions[0].User", "!Ref A"),
        ("ContainerDefinitions[0].Environment[0].Value", "a"),
    ];
    for (path, value) in refused {
        let imported = import(BACKEND, &rule(path, value));
        imported.assert_note(&format!("taskdef_overrides[0]: {path} cannot be set"));
        assert_eq!(imported.specs, import(BACKEND, "").specs, "{path}");
    }
}

#[test]
fn schedules_become_five_fields() {
    let cases = [
        ("0 9 ? * MON-FRI", "0 9 * * MON-FRI", "runs twice"),
        ("@midnight", "@daily", "runs twice"),
        ("@every 1m", "* * * * *", "follows the clock"),
        ("@every 1h30m", "0 * * * *", "cannot repeat every 90 minutes"),
        ("rate(15 minutes)", "*/15 * * * *", "follows the clock"),
        ("rate(6 hours)", "0 */6 * * *", "follows the clock"),
        ("rate(7 days)", "0 0 * * 0", "follows the clock"),
        ("rate(2 days)", "0 0 */2 * *", "cannot repeat"),
        ("cron(0/5 8 ? * 2-6 *)", "0/5 8 * * 1-5", "runs twice"),
        ("cron(0 8 ? * 3#2 *)", "0 8 * * 2#2", "runs twice"),
        ("cron(0 8 L * ? 2030)", "0 8 L * *", "not only in 2030"),
        ("none", "@yearly", "suspended"),
    ];
    for (given, expected, note) in cases {
        let imported = import(JOB, &format!("on: {{schedule: '{given}'}}"));
        assert_eq!(imported.at("/job/schedule"), expected, "{given}");
        assert_eq!(imported.at("/job/suspend") == true, given == "none", "{given}");
        imported.assert_note(note);
    }
}

#[test]
fn jobs_overlap_and_retry_as_in_copilot() {
    let rest = "on: {schedule: '@daily'}\nretries: 3\ntimeout: 1.5h\nsidecars: {a: {image: a}}";
    let cases = [
        (rest, "concurrencyPolicy", "Allow"),
        (rest, "jobTemplate/spec/backoffLimit", "3"),
        (rest, "jobTemplate/spec/activeDeadlineSeconds", "5400"),
        (rest, "jobTemplate/spec/container", "job"),
    ];
    check(JOB, "job", &cases);
}

use super::fixture::*;
use crate::model::validate;

#[track_caller]
fn refused(fields: &str, expected: &str) {
    assert_refused(validate::service(&spec(fields)), expected);
}

#[test]
fn all_problems_are_reported_together() {
    let problems = validate::service(&spec("cpu: 300, routes: [{port: 1}], logs: {retentionDays: 2}")).unwrap_err();
    let fields: Vec<_> = problems.0.iter().map(|it| it.field.as_str()).collect();
    assert_eq!(fields, ["spec.cpu", "spec.routes[0].port", "spec.logs.retentionDays"]);
}

#[test]
fn containers() {
    for (fields, expected) in [
        ("essential: false", ": must be essential"),
        ("ports: [{containerPort: 80}, {containerPort: 80}]", ": declared twice"),
        ("ports: [{containerPort: 80, hostPort: 81}]", "[0].ports[0].hostPort: must equal"),
        ("ports: [{containerPortRange: 9-1}]", "[0].ports[0].containerPortRange: rising"),
        ("memory: 10, memoryReservation: 20", "[0].memory: memoryReservation"),
        ("healthCheck: {command: [curl]}", "[0].healthCheck.command: CMD"),
        ("hostname: a", "[0].hostname: awsvpc"),
        ("privileged: true", "[0].privileged: Fargate"),
        ("volumeMounts: [{name: a, mountPath: /a}]", "[0].volumeMounts[0].name: there are none"),
        ("dependsOn: [{containerName: web, condition: START}]", "[0].dependsOn[0].containerName: no other container"),
        ("logConfiguration: {logDriver: awsfirelens}", "[0].logConfiguration.logDriver: firelensConfiguration"),
    ] {
        refused(&container(fields), &format!("spec.containers{expected}"));
    }
    refused("containers: [{name: a, image: a}, {name: a, image: b}]", "spec.containers: two containers");
}

#[test]
fn start_order() {
    let waiting = |condition, other| {
        format!(
            "containers: [{{name: a, image: a, dependsOn: [{{containerName: b, condition: {condition}}}]}}, {{name: b, image: b, {other}}}]"
        )
    };
    assert_eq!(validate::service(&spec(&waiting("SUCCESS", "essential: false"))), Ok(()));
    refused(&waiting("SUCCESS", ""), "spec.containers[0].dependsOn[0]: is essential");
    refused(&waiting("HEALTHY", ""), "spec.containers[0].dependsOn[0]: no healthCheck");
    refused(
        &waiting("START", "dependsOn: [{containerName: a, condition: START}]"),
        "spec.containers[0].dependsOn: circle",
    );
}

#[test]
fn hosts_and_paths() {
    for host in ["'*'", "localhost", "'a*.io'", "'a.*.io'", "10.0.0.1", "-a.io", "a..io", "bücher.de", "'a.io:80'"] {
        refused(&format!("routes: [{{hosts: [{host}]}}]"), "spec.routes[0].hosts: is not a name");
    }
    for (path, expected) in [
        ("'/api/*'", "prefixes"),
        ("api", "must start"),
        ("/a//b", "single slashes"),
        (&"/a".repeat(16), "15 segments"),
    ] {
        refused(&format!("routes: [{{paths: [{path}]}}]"), &format!("spec.routes[0].paths: {expected}"));
    }
}

#[test]
fn fields_that_contradict_each_other() {
    let theirs = "targetGroupArn: 'arn:aws:elasticloadbalancing:r:a:targetgroup/a/1'";
    for (fields, expected) in [
        ("networkMode: bridge", "spec.networkMode: Fargate"),
        ("launchType: EC2, ephemeralStorage: {sizeInGiB: 30}", "spec.ephemeralStorage: only Fargate"),
        ("launchType: EXTERNAL, routes: [{}]", "spec.routes: EXTERNAL"),
        ("launchType: EC2, schedulingStrategy: DAEMON, replicas: 2", "spec.replicas: DAEMON"),
        (
            "capacityProviderStrategy: [{capacityProvider: FARGATE}, {capacityProvider: own}]",
            "spec.capacityProviderStrategy: mixed",
        ),
        ("network: {createSecurityGroup: false}", "spec.network.securityGroupIds: name a group"),
        ("network: {securityGroupIds: [sg-1, sg-2, sg-3, sg-4, sg-5]}", "spec.network.securityGroupIds: allows 5"),
        ("network: {allowFrom: [{cidr: 10.0.0.0}]}", "spec.network.allowFrom[0].cidr: not a range"),
        ("enableExecuteCommand: true, taskRole: {create: false}", "spec.taskRole.create: need a task role"),
        ("executionRole: {create: false}", "spec.executionRole.create: need an execution role"),
        (
            "autoscaling: {minReplicas: 1, maxReplicas: 2, requests: {perTarget: 1}}",
            "spec.autoscaling.requests.route: there are none",
        ),
        ("deployment: {canary: {}}", "spec.deployment.canary: Rolling"),
        ("deployment: {strategy: Linear}", "spec.deployment.strategy: need a route"),
        ("deployment: {maximumPercent: 100}", "spec.deployment.maximumPercent: neither start nor stop"),
        (
            "deployment: {preDeploy: [{name: a, container: none}]}",
            "spec.deployment.preDeploy[0].container: choose from web",
        ),
        (&format!("routes: [{{{theirs}, paths: [/a]}}]"), "spec.routes[0]: only name and port"),
        (
            &format!("routes: [{{{theirs}}}], deployment: {{strategy: BlueGreen}}"),
            "spec.deployment.strategy: needs the Rolling",
        ),
    ] {
        refused(fields, expected);
    }
}

#[test]
fn statements() {
    let statement = |fields| format!("taskRole: {{statements: [{{resources: ['*'], {fields}}}]}}");
    refused(&statement("actions: [GetObject]"), "spec.taskRole.statements[0].actions: like s3:GetObject");
    for conditions in
        ["actions: ['a:b'], conditions: {Bool: true}", "actions: ['a:b'], conditions: {StringEquals: {a: []}}"]
    {
        refused(&statement(conditions), "spec.taskRole.statements[0].conditions: operator");
    }
    refused(&statement("actions: ['a:b'], conditions: {StringEquals: {a: ☃}}"), "spec.taskRole.statements[0]: Latin-1");
}

#[test]
fn tags() {
    for (key, expected) in [
        ("ecs-operator.dev/service", "reserved"),
        ("ECS-Operator.dev/holder", "reserved"),
        ("aws:a", "reserved"),
        ("a,b", "only letters"),
    ] {
        refused(&format!("tags: {{'{key}': a}}"), &format!("spec.tags[{key:?}]: {expected}"));
    }
}

#[test]
fn environments() {
    let listener = |balancer| format!("'arn:aws:elasticloadbalancing:r:a:listener/app/{balancer}/1/2'");
    let existing = |listeners: &[String]| {
        format!("loadBalancers: [{{name: a, existing: {{listenerArns: [{}]}}}}]", listeners.join(", "))
    };
    assert_eq!(validate::environment(&environment(&existing(&[listener("a")]))), Ok(()));
    for (fields, expected) in [
        (
            existing(&[listener("a"), listener("b")]).as_str(),
            "spec.loadBalancers[0].existing.listenerArns: several load balancers",
        ),
        ("loadBalancers: [{name: a, allowedCidrs: [everyone]}]", "spec.loadBalancers[0].allowedCidrs: not a range"),
        ("policy: {grants: [{arns: ['arn:aws:s3:*']}]}", "spec.policy.grants[0].arns: all six fields"),
        ("policy: {permissionsBoundaryArn: boundary}", "spec.policy.permissionsBoundaryArn: does not have the form"),
    ] {
        assert_refused(validate::environment(&environment(fields)), expected);
    }
}

#[test]
fn settings_of_the_whole_task() {
    let fsx = "volumes: [{name: a, fsxWindowsFileServerVolumeConfiguration: {fileSystemId: fs-1, rootDirectory: share, \
        authorizationConfig: {credentialsParameter: /login, domain: corp.example.com}}}]";
    let (ec2, constraint) = ("launchType: EC2, memory: 512", "{type: memberOf, expression: a}");
    let six = [constraint; 6].join(", ");
    for (fields, expected) in [
        (fsx.to_owned(), "volumes[0].fsxWindowsFileServerVolumeConfiguration: Windows"),
        (format!("{ec2}, {fsx}, executionRole: {{create: false}}"), "executionRole.create: FSx"),
        (format!("taskPlacementConstraints: [{constraint}]"), "taskPlacementConstraints: Fargate"),
        (
            format!("{ec2}, taskPlacementConstraints: [{six}], placementConstraints: [{six}]"),
            "taskPlacementConstraints: allows 10",
        ),
        ("proxyConfiguration: {containerName: envoy}".into(), "proxyConfiguration.containerName: choose from web"),
        (
            format!("{ec2}, networkMode: bridge, proxyConfiguration: {{containerName: web}}"),
            "proxyConfiguration: awsvpc",
        ),
        (format!("{ec2}, networkMode: bridge, discovery: {{srvPort: 80}}"), "discovery.srvPort: awsvpc"),
    ] {
        refused(&fields, &format!("spec.{expected}"));
    }
}

#[test]
fn volumes_of_files_and_ebs_volumes() {
    let items = |paths: &[&str]| {
        let items = Vec::from_iter(paths.iter().map(|path| format!("{{key: a, path: '{path}'}}")));
        format!("configMap: {{name: a, items: [{}]}}", items.join(", "))
    };
    let ebs = |fields| format!("managedEBSVolume: {{sizeInGiB: 10, {fields}}}");
    for (fields, expected) in [
        (items(&["../a"]), ".configMap.items[0].path: inside the volume"),
        (items(&["/a"]), ".configMap.items[0].path: inside the volume"),
        (items(&["a", "a/b"]), ".configMap.items: cannot both be files"),
        (items(&["a", "a"]), ".configMap.items: cannot both be files"),
        ("configMap: {name: a}, secret: {secretName: a}".into(), ": set only one"),
        (ebs("volumeType: io2"), ".managedEBSVolume.iops: io2 needs it"),
        (ebs("iops: 5001"), ".managedEBSVolume.iops: at most 5000"),
        (ebs("volumeType: io1, iops: 501"), ".managedEBSVolume.iops: at most 500"),
        (ebs("volumeType: st1"), ".managedEBSVolume.sizeInGiB: at least 125"),
        (ebs("volumeType: standard"), ".managedEBSVolume.volumeType: Fargate"),
        (ebs("volumeType: gp2, throughput: 200"), ".managedEBSVolume.throughput: only gp3"),
        (ebs("kmsKeyId: alias/a"), ".managedEBSVolume.kmsKeyId: does not have the form"),
    ] {
        refused(&format!("volumes: [{{name: a, {fields}}}]"), &format!("spec.volumes[0]{expected}"));
    }
    let two = format!("volumes: [{{name: a, {0}}}, {{name: b, {0}}}]", ebs(""));
    refused(&two, "spec.volumes[1].managedEBSVolume: only one");
    let named = "containers: [{name: ecs-operator-files, image: a}], volumes: [{name: a, configMap: {name: a}}]";
    refused(named, "spec.containers: another name");
}

#[test]
fn hooks_early_success_and_selectors() {
    let hook = "{hookTargetArn: 'arn:aws:lambda:r:1:function:a', lifecycleStages: [PRE_SCALE_UP]}";
    refused(&format!("deployment: {{lifecycleHooks: [{hook}]}}"), "spec.deployment.lifecycleHooks: Rolling");
    refused(
        "deployment: {earlySuccessCriteria: {healthyPercent: 80}}",
        "spec.deployment.earlySuccessCriteria.healthyPercent: minimumHealthyPercent",
    );
    refused("network: {securityGroups: [{tags: {}}]}", "spec.network.securityGroups[0].tags: at least one");
    refused(
        "network: {securityGroupIds: [sg-1, sg-2, sg-3], securityGroups: [{name: a}, {name: b}]}",
        "spec.network.securityGroupIds: 5 groups",
    );
}

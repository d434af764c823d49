//! AWS's documented limits: each with a spec just outside it, and one just inside.

use super::fixture::*;
use crate::api::NetworkMode;
use crate::model::validate;

const BRIDGE: &str = "launchType: EC2, networkMode: bridge";
const WINDOWS: &str = "runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}";

/// Fields with a `%`, a value for it that is refused, one that passes, and `field: part of the message`.
type Case<'a> = (&'a str, &'a str, &'a str, &'a str);

#[track_caller]
fn assert_limits(whole: impl Fn(&str) -> String, parent: &str, cases: &[Case]) {
    for (fields, refused, accepted, expected) in cases {
        let check = |value: &str| validate::service(&spec(&whole(&fields.replace('%', value))));
        assert_refused(check(refused), &format!("{parent}.{expected}"));
        assert_eq!(check(accepted), Ok(()), "{fields} with {accepted}");
    }
}

#[track_caller]
fn assert_spec_limits(cases: &[Case]) {
    assert_limits(str::to_owned, "spec", cases);
}

#[track_caller]
fn assert_container_limits(task: &str, cases: &[Case]) {
    assert_limits(|fields| format!("{task}, {}", container(fields)), "spec.containers[0]", cases);
}

#[test]
fn images() {
    let (long, longest) = ("a".repeat(256), "a".repeat(255));
    let pinned = format!("{longest}@sha256:{}", "aF".repeat(32));
    let image = "containers: [{name: a, image: '%'}]";
    assert_spec_limits(&[
        (image, &long, &longest, "containers[0].image: 255"),
        (image, "a@sha256:00", &pinned, "containers[0].image: 64 hexadecimal"),
        (image, "https://example.com/a", "example.com:5000/a:1", "containers[0].image: not an image"),
        (image, "a:", "a", "containers[0].image: not an image"),
    ]);
}

#[test]
#[rustfmt::skip]
fn containers_on_fargate() {
    let awslogs = "logConfiguration: {logDriver: awslogs, options: {%}}";
    let options = "logConfiguration: {logDriver: awslogs, options: {awslogs-group: a, awslogs-region: r, awslogs-stream-prefix: a, %}}";
    let complete = "awslogs-group: a, awslogs-region: r, awslogs-stream-prefix: a";
    let router = "firelensConfiguration: {type: fluentbit, options: {%}}";
    assert_container_limits("launchType: FARGATE", &[
        ("stopTimeout: %", "121", "120", "stopTimeout: 2 to 120"),
        ("stopTimeout: %", "1", "2", "stopTimeout: 2 to 120"),
        ("startTimeout: %", "121", "120", "startTimeout: 2 to 120"),
        ("linuxParameters: {capabilities: {add: [%]}}", "NET_ADMIN", "SYS_PTRACE", "linuxParameters.capabilities.add: only SYS_PTRACE"),
        ("logConfiguration: {logDriver: %}", "gelf", "splunk, options: {splunk-url: a, splunk-token: a}", "logConfiguration.logDriver: no gelf"),
        ("logConfiguration: {logDriver: splunk, options: {splunk-url: a}, secretOptions: [{name: %, valueFrom: /a}]}", "a", "splunk-token", "logConfiguration.options: splunk-token"),
        (awslogs, "awslogs-group: a, awslogs-region: r", complete, "logConfiguration.options: awslogs-stream-prefix"),
        (awslogs, "awslogs-stream-prefix: 'a:b'", complete, "logConfiguration.options.awslogs-stream-prefix: neither"),
        (options, "mode: fast", "mode: blocking", "logConfiguration.options.mode: non-blocking"),
        (options, "max-buffer-size: big", "max-buffer-size: 25MB", "logConfiguration.options.max-buffer-size: like 25m"),
        (router, "config-file-type: s3, config-file-value: a", "config-file-type: file, config-file-value: a", "firelensConfiguration.options.config-file-type: Fargate"),
        (router, "config-file-type: url, config-file-value: a", "", "firelensConfiguration.options.config-file-type: choose from"),
        (router, "config-file-type: file", "", "firelensConfiguration.options: set both"),
        (router, "enable-ecs-log-metadata: maybe", "enable-ecs-log-metadata: 'false'", "firelensConfiguration.options.enable-ecs-log-metadata: true, false"),
        ("ports: [{containerPortRange: 10-20}, {%}]", "containerPort: 20", "containerPort: 20, protocol: UDP", "ports[1]: overlaps"),
    ]);
}

#[test]
#[rustfmt::skip]
fn containers_on_instances() {
    let login = "'credentialspec:arn:aws:s3:::a/a.json'";
    assert_container_limits(BRIDGE, &[
        ("stopTimeout: 600, startTimeout: 600, healthCheck: {command: [%]}", "CMD", "CMD, a", "healthCheck.command: then the command"),
        ("user: '%'", "a:b:c", "0:staff", "user: user:group"),
        ("user: '%'", "-1", "www-data", "user: positive"),
        ("env: [{name: '%'}]", " ", "a b", "env[0].name: blank"),
        ("environmentFiles: [{value: 'arn:aws:s3:::a/%'}]", "a.txt", "a.env", "environmentFiles[0].value: .env"),
        ("credentialSpecs: [%]", &format!("{login}, {login}"), login, "credentialSpecs: only one"),
        ("credentialSpecs: [%]", "'spec:/a'", login, "credentialSpecs[0]: credentialspec:ARN"),
        ("dnsServers: ['%']", "dns.example.com", "fd00::2", "dnsServers[0]: IP address"),
        ("extraHosts: [{hostname: a, ipAddress: %}]", "b", "10.0.0.1", "extraHosts[0].ipAddress: IP address"),
        ("dockerSecurityOptions: ['%']", "seccomp:unconfined", "no-new-privileges:true", "dockerSecurityOptions[0]: apparmor"),
        ("resourceRequirements: [{type: %, value: '1'}]", "InferenceAccelerator", "GPU", "resourceRequirements[0].type: GPU"),
        ("resourceRequirements: [{type: %, value: ALL}]", "NeuronDevice", "GPU", "resourceRequirements[0].type: Managed Instances"),
        ("resourceRequirements: [{type: GPU, value: '%'}]", "0.5", "2", "resourceRequirements[0].value: number of GPUs"),
        ("ulimits: [{name: nofile, softLimit: 2, hardLimit: %}]", "1", "2", "ulimits[0].softLimit: hardLimit"),
        ("ulimits: [{name: memlock, softLimit: -1, hardLimit: %}]", "1", "-1", "ulimits[0].softLimit: hardLimit"),
        ("systemControls: [{namespace: %, value: a}]", "vm.max_map_count", "fs.mqueue.msg_max", "systemControls[0].namespace: net.*"),
        ("linuxParameters: {capabilities: {drop: [%]}}", "CAP_CHOWN", "all", "linuxParameters.capabilities.drop: not allowed"),
        ("linuxParameters: {sharedMemorySize: %}", "0", "1", "linuxParameters.sharedMemorySize: at least 1"),
        ("linuxParameters: {devices: [{hostPath: '%'}]}", "", "/dev/a", "linuxParameters.devices[0].hostPath: blank"),
        ("linuxParameters: {devices: [{hostPath: /a, permissions: [%]}]}", "rw", "mknod", "linuxParameters.devices[0].permissions: read"),
        ("linuxParameters: {tmpfs: [{containerPath: %, size: 1}]}", "a", "/a", "linuxParameters.tmpfs[0].containerPath: start with /"),
        ("linuxParameters: {tmpfs: [{containerPath: /a, size: 1, mountOptions: [%]}]}", "size=1", "mode=1777", "linuxParameters.tmpfs[0].mountOptions: noexec"),
        ("logConfiguration: {logDriver: awslogs, options: {awslogs-group: a, %}}", "a: a", "awslogs-region: r", "logConfiguration.options: awslogs-region"),
        ("ports: [{containerPortRange: 10-20, hostPort: %}]", "10", "0", "ports[0].hostPort: ECS chooses"),
        ("ports: [{containerPortRange: 10-20}, {containerPortRange: %-30}]", "20", "21", "ports[1]: overlaps"),
    ]);
    assert_container_limits("launchType: EC2, networkMode: host", &[
        ("ports: [{%}]", "containerPortRange: 10-20", "containerPort: 10", "ports[0].containerPortRange: host network mode"),
        ("systemControls: [{namespace: %, value: a}]", "net.core.somaxconn", "kernel.sem", "systemControls[0].namespace: networkMode"),
    ]);
    assert_container_limits("launchType: EC2, ipcMode: host", &[
        ("systemControls: [{namespace: %, value: a}]", "kernel.sem", "net.core.somaxconn", "systemControls[0].namespace: ipcMode"),
    ]);
}

#[test]
#[rustfmt::skip]
fn containers_beside_each_other() {
    let (router, neuron) = ("firelensConfiguration: {type: fluentbit}", "resourceRequirements: [{type: NeuronDevice, value: ALL}]");
    let pair = |task: &str, first: &str| format!("{task}, containers: [{{name: a, image: a, {first}}}, {{name: b, image: b, %}}]");
    let (range, managed) = ("ports: [{containerPortRange: 10-20}]", "capacityProviderStrategy: [{capacityProvider: managed}]");
    assert_spec_limits(&[
        (&pair(BRIDGE, range), "links: [c]", "links: ['a:db.local']", "containers[1].links[0]: no other container"),
        (&pair(BRIDGE, range), "links: ['a:']", range, "containers[1].links[0]: name:alias"),
        (&pair("launchType: EC2", range), range, "", "containers[1].ports[0]: overlaps"),
        (&pair(BRIDGE, "ports: [{containerPort: 1, hostPort: 80}]"), "ports: [{containerPort: 2, hostPort: 80}]", "ports: [{containerPort: 1, hostPort: 80, protocol: UDP}]", "containers: hostPort 80"),
        (&pair(BRIDGE, router), router, "", "containers[1].firelensConfiguration: only one"),
        (&pair(managed, neuron), neuron, "", "containers: only one container"),
        (&pair(managed, range), "resourceRequirements: [{type: NeuronDevice, value: '1'}]", neuron, "containers[1].resourceRequirements[0].value: only ALL"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_needs_an_execution_role() {
    let role = "logs: {enabled: false}, executionRole: {create: %}";
    for (fields, expected) in [
        ("repositoryCredentials: {credentialsParameter: 'arn:aws:secretsmanager:r:a:secret:a'}", "secrets"),
        ("logConfiguration: {logDriver: splunk, options: {splunk-url: a}, secretOptions: [{name: splunk-token, valueFrom: /a}]}", "secrets"),
        ("environmentFiles: [{value: 'arn:aws:s3:::a/a.env'}]", "environmentFiles"),
        ("logConfiguration: {logDriver: awslogs, options: {awslogs-group: a, awslogs-region: r, awslogs-stream-prefix: a}}", "logs on Fargate"),
    ] {
        assert_spec_limits(&[(&format!("{role}, {}", container(fields)), "false", "true", &format!("executionRole.create: {expected}"))]);
    }
    let private = "launchType: %, logs: {enabled: false}, executionRole: {create: false}, containers: [{name: a, image: 111122223333.dkr.ecr.r.amazonaws.com/a}]";
    assert_spec_limits(&[(private, "FARGATE", "EC2", "executionRole.create: ECR")]);
}

#[test]
#[rustfmt::skip]
fn windows() {
    let on_instances = |fields: &str| format!("{BRIDGE}, runtimePlatform: {{operatingSystemFamily: %}}, {fields}");
    let assert_linux_only = |fields: &str, field: &str| {
        assert_spec_limits(&[(&on_instances(fields), "WINDOWS_SERVER_2022_CORE", "LINUX", &format!("{field}: Windows"))]);
    };
    for fields in [
        "user: a", "privileged: true", "readonlyRootFilesystem: true", "linuxParameters: {initProcessEnabled: true}",
        "ulimits: [{name: core, softLimit: 1, hardLimit: 1}]", "systemControls: [{namespace: net.a, value: a}]",
        "links: [b]", "disableNetworking: true", "dnsServers: [10.0.0.2]", "dnsSearchDomains: [a]",
        "extraHosts: [{hostname: a, ipAddress: 10.0.0.2}]", "firelensConfiguration: {type: fluentbit}",
    ] {
        let (name, _) = fields.split_once(':').unwrap();
        assert_linux_only(&format!("containers: [{{name: a, image: a, {fields}}}, {{name: b, image: b}}]"), &format!("containers[0].{name}"));
    }
    assert_linux_only("pidMode: task", "pidMode");
    assert_linux_only("ipcMode: task", "ipcMode");
    assert_linux_only("volumes: [{name: a, efsVolumeConfiguration: {fileSystemId: fs-1}}]", "volumes[0].efsVolumeConfiguration");
    assert_linux_only("volumes: [{name: a, dockerVolumeConfiguration: {driver: nfs}}]", "volumes[0].dockerVolumeConfiguration.driver");
    assert_limits(|fields| format!("{WINDOWS}, {fields}"), "spec", &[
        ("capacityProviderStrategy: [{capacityProvider: %}]", "FARGATE_SPOT", "FARGATE", "capacityProviderStrategy: no Windows"),
        ("launchType: EC2, networkMode: %", "host", "default", "networkMode: only awsvpc and default"),
        ("platformVersion: %", "1.4.0", "1.0.0", "platformVersion: 1.0.0"),
    ]);
    assert_spec_limits(&[
        ("runtimePlatform: {cpuArchitecture: ARM64, operatingSystemFamily: %}", "WINDOWS_SERVER_2022_CORE", "LINUX", "runtimePlatform.cpuArchitecture: Windows"),
        ("launchType: %, runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2016_FULL}", "FARGATE", "EC2", "runtimePlatform.operatingSystemFamily: choose from"),
        ("launchType: EC2, runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_%}", "2022", "2022_FULL", "runtimePlatform.operatingSystemFamily: choose from"),
        ("launchType: %, networkMode: default", "FARGATE", "EC2", "networkMode: Fargate"),
    ]);
}

#[test]
fn windows_is_left_its_default_network_mode() {
    let fsx = "volumes: [{name: a, fsxWindowsFileServerVolumeConfiguration: {fileSystemId: fs-1, rootDirectory: a, \
        authorizationConfig: {credentialsParameter: /login, domain: corp.example.com}}}]";
    for (fields, expected) in [
        (BRIDGE.to_owned(), Some(NetworkMode::Bridge)),
        ("launchType: EC2, networkMode: default".to_owned(), None),
        (format!("{BRIDGE}, {WINDOWS}"), None),
        (format!("{BRIDGE}, {fsx}"), None),
        (format!("launchType: EXTERNAL, {WINDOWS}"), None),
        (format!("launchType: EC2, {WINDOWS}"), Some(NetworkMode::Awsvpc)),
    ] {
        let definition = wanted!(stack(&fields, "cluster: {existingName: hosts}"), TaskDefinition).remove(0);
        assert_eq!(definition.stated_network_mode(), expected, "{fields}");
    }
}

#[test]
fn platform_versions() {
    for (fields, too_old, least) in [
        ("runtimePlatform: {cpuArchitecture: ARM64}".to_owned(), "1.3.0", "1.4.0"),
        ("cpu: 8".to_owned(), "1.3.0", "1.4.0"),
        ("ephemeralStorage: {sizeInGiB: 21}".to_owned(), "1.3.0", "1.4.0"),
        ("pidMode: task".to_owned(), "1.3.0", "1.4.0"),
        ("enableExecuteCommand: true".to_owned(), "1.3.0", "1.4.0"),
        ("volumes: [{name: a, efsVolumeConfiguration: {fileSystemId: fs-1}}]".to_owned(), "1.3.0", "1.4.0"),
        (container("environmentFiles: [{value: 'arn:aws:s3:::a/a.env'}]"), "1.3.0", "1.4.0"),
        (container("systemControls: [{namespace: net.a, value: a}]"), "1.3.0", "1.4.0"),
        (container("linuxParameters: {capabilities: {add: [SYS_PTRACE]}}"), "1.3.0", "1.4.0"),
        ("capacityProviderStrategy: [{capacityProvider: FARGATE_SPOT}]".to_owned(), "1.2.0", "1.3.0"),
        (container("stopTimeout: 30"), "1.2.0", "1.3.0"),
        (container("healthCheck: {command: [CMD, a]}"), "1.0.0", "1.1.0"),
    ] {
        let expected = format!("platformVersion: {least} or later");
        assert_spec_limits(&[(&format!("platformVersion: %, {fields}"), too_old, least, &expected)]);
    }
    assert_spec_limits(&[("platformVersion: %", "latest", "LATEST", "platformVersion: like 1.4.0")]);
}

#[test]
#[rustfmt::skip]
fn tasks_and_services() {
    let efs = "volumes: [{name: a, efsVolumeConfiguration: {fileSystemId: fs-1, %}}]";
    let rooted = "volumes: [{name: a, efsVolumeConfiguration: {fileSystemId: fs-1, transitEncryption: ENABLED, authorizationConfig: {accessPointId: fsap-1}, rootDirectory: %}}]";
    let proxy = "proxyConfiguration: {containerName: web, properties: [{name: AppPorts, value: '1'}, {name: ProxyIngressPort, value: '2'}, {name: ProxyEgressPort, value: '3'}, {name: %, value: '4'}]}";
    let (strategy, constraint) = ("launchType: EC2, placementStrategy: [{%}]", "launchType: EC2, placementConstraints: [{%}]");
    let statement = "taskRole: {statements: [{resources: ['*'], %}]}";
    let text = |length| "a".repeat(length);
    assert_spec_limits(&[
        (efs, "transitEncryptionPort: 2999", "transitEncryptionPort: 2999, transitEncryption: ENABLED", "volumes[0].efsVolumeConfiguration.transitEncryption: ENABLED"),
        (rooted, "/a", "/", "volumes[0].efsVolumeConfiguration.rootDirectory: access point"),
        (proxy, "EgressIgnoredPorts", "IgnoredGID", "proxyConfiguration.properties: IgnoredUID or IgnoredGID"),
        (strategy, "type: binpack, field: disk", "type: binpack, field: MEMORY", "placementStrategy[0].field: cpu or memory"),
        (strategy, "type: spread", "type: spread, field: instanceId", "placementStrategy[0].field: instanceId"),
        (strategy, "type: random, field: cpu", "type: random", "placementStrategy[0].field: no field"),
        (constraint, "type: distinctInstance, expression: a", "type: distinctInstance", "placementConstraints[0].expression: no expression"),
        (constraint, "type: memberOf", "type: memberOf, expression: a", "placementConstraints[0].expression: needs an expression"),
        ("launchType: EC2, placementConstraints: [{type: memberOf, expression: %}]", &text(2001), &text(2000), "placementConstraints[0].expression: 2000"),
        ("capacityProviderStrategy: [{capacityProvider: FARGATE}, {capacityProvider: %}]", "FARGATE", "FARGATE_SPOT", "capacityProviderStrategy: only once"),
        ("capacityProviderStrategy: [{capacityProvider: '%'}]", "a b", "a-b", "capacityProviderStrategy[0].capacityProvider: name"),
        ("logs: {maxBufferSize: %}", "lots", "25m", "logs.maxBufferSize: like 25m"),
        ("routes: [{}], deployment: {strategy: Canary, canary: {percent: %}}", "12.55", "0.3", "deployment.canary.percent: 0.1"),
        ("routes: [{}], deployment: {strategy: Linear, linear: {stepPercent: %}}", "33.33", "33.3", "deployment.linear.stepPercent: 0.1"),
        ("deployment: {alarmNames: [%]}", &text(256), &text(255), "deployment.alarmNames[0]: 255"),
        ("deployment: {preDeploy: [{name: a, args: [%]}]}", &text(8139), &text(8138), "deployment.preDeploy[0]: 8192"),
        ("deployment: {preDeploy: [{name: a, env: [{name: '%', value: a}]}]}", "", "A", "deployment.preDeploy[0].env[0].name: blank"),
        ("routes: [{healthCheck: {successCodes: '%'}}]", "200-500", "200,300-499", "routes[0].healthCheck.successCodes: 200 to 499"),
        ("routes: [{healthCheck: {successCodes: '%'}}]", "299-200", "200-299", "routes[0].healthCheck.successCodes: rising"),
        ("routes: [{protocolVersion: GRPC, healthCheck: {successCodes: '%'}}]", "200", "0-99", "routes[0].healthCheck.successCodes: 0 to 99"),
        (statement, "actions: ['*:Get']", "actions: ['s3:Get*']", "taskRole.statements[0].actions: not an action"),
        (statement, "actions: ['a:b'], conditions: {StringEqual: {a: a}}", "actions: ['a:b'], conditions: {'ForAnyValue:StringLikeIfExists': {a: a}}", "taskRole.statements[0].conditions: not an operator"),
    ]);
}

#[test]
#[rustfmt::skip]
fn environments() {
    let assert_limit = |(fields, refused, accepted, expected): Case| {
        let check = |value: &str| validate::environment(&environment(&fields.replace('%', value)));
        assert_refused(check(refused), &format!("spec.{expected}"));
        assert_eq!(check(accepted), Ok(()), "{fields} with {accepted}");
    };
    assert_limit(("assumeRole: {roleArn: a, externalId: '%'}", "a b", "a:b/c", "assumeRole.externalId: STS"));
    assert_limit(("discovery: {namespace: %}", "a..b", "a.b", "discovery.namespace: 1 to 63"));
    assert_limit(("loadBalancers: [{name: a, sslPolicy: %}]", "TLS13", "ELBSecurityPolicy-2016-08", "loadBalancers[0].sslPolicy: ELB's"));
    for (key, refused, accepted, expected) in [
        ("idle_timeout.timeout_seconds", "'4001'", "'4000'", "1 to 4000"),
        ("client_keep_alive.seconds", "'59'", "'60'", "60 to 604800"),
        ("routing.http.desync_mitigation_mode", "strict", "strictest", "monitor"),
        ("routing.http.xff_header_processing.mode", "keep", "preserve", "append"),
        ("routing.http2.enabled", "'1'", "'false'", "true, false"),
        ("load_balancing.cross_zone.enabled", "'false'", "'true'", "choose from true"),
        ("access_logs.s3.enabled", "'true'", "'true', access_logs.s3.bucket: a", "access_logs.s3.bucket"),
        ("some.new.key", "a".repeat(1025).as_str(), "a", "1024"),
    ] {
        let fields = format!("loadBalancers: [{{name: a, attributes: {{{key}: %}}}}]");
        assert_limit((&fields, refused, accepted, &format!("loadBalancers[0].attributes[{key:?}]: {expected}")));
    }
    for (key, expected) in [("idle-timeout", "letters"), ("dns_record.client_routing_policy", "network load balancer")] {
        let fields = "loadBalancers: [{name: a, attributes: {%: a}}]";
        assert_limit((fields, key, "a", &format!("loadBalancers[0].attributes[{key:?}]: {expected}")));
    }
}

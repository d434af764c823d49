use serde_json::Value;

use super::fixture::*;
use crate::api::{EcsEnvironmentSpec, EcsServiceSpec, Policy};
use crate::model::needs::Needs;
use crate::model::policy::{Permit, Tenant};
use crate::model::{Problems, validate};

fn with_permit<T>(
    namespace: &str,
    environment: &EcsEnvironmentSpec,
    ask: impl FnOnce(Permit) -> Result<T, Problems>,
) -> Result<T, Problems> {
    let labels = yaml(&format!("{{team: {namespace}, kubernetes.io/metadata.name: {namespace}}}"));
    let tenant = Tenant { namespace, labels: &labels, location: &location(), cluster: "main" };
    ask(Permit::new(environment, &tenant)?)
}

fn check_as(namespace: &str, spec: &EcsServiceSpec, subnets: &[String], policy: &Policy) -> Result<(), Problems> {
    let environment = EcsEnvironmentSpec { policy: Some(policy.clone()), ..EcsEnvironmentSpec::default() };
    with_permit(namespace, &environment, |permit| permit.check(spec, subnets))
}

fn policy(fields: &str) -> Policy {
    environment(&format!("policy: {{{fields}}}")).policy.unwrap()
}

/// Whether the namespace `shop` may have a spec, which has to be valid.
#[track_caller]
fn allowed(fields: &str, grants: &str) -> bool {
    validate::service(&spec(fields)).unwrap();
    check_as("shop", &spec(fields), &[], &policy(&format!("grants: [{grants}]"))).is_ok()
}

fn statement(action: &str, resource: &str) -> String {
    format!("taskRole: {{statements: [{{actions: ['{action}'], resources: ['{resource}']}}]}}")
}

/// Each way to name something in AWS, and its ARN, with `OWNER` for a part of the name.
fn references() -> Vec<(String, &'static str)> {
    let secret = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:OWNER/db";
    let parameter = "arn:aws:ssm:eu-west-1:111122223333:parameter/OWNER/db";
    let group = "arn:aws:ec2:eu-west-1:111122223333:security-group/sg-OWNER";
    let (role, managed, file) = (
        "arn:aws:iam::111122223333:role/OWNER/app",
        "arn:aws:iam::111122223333:policy/OWNER",
        "arn:aws:s3:::files/OWNER/a.env",
    );
    let in_container = [
        ("env: [{name: A, valueFrom: {awsSecret: {arn: 'ARN', key: a}}}]", secret),
        ("env: [{name: A, valueFrom: {awsParameter: {name: 'ARN'}}}]", parameter),
        ("env: [{name: A, valueFrom: {awsParameter: {name: '/OWNER/db:3'}}}]", parameter),
        ("environmentFiles: [{value: 'ARN'}]", file),
        ("repositoryCredentials: {credentialsParameter: 'ARN'}", secret),
        ("credentialSpecs: ['credentialspec:ARN']", file),
        ("credentialSpecs: ['credentialspecdomainless:ARN']", parameter),
        (
            "logConfiguration: {logDriver: splunk, options: {splunk-url: a}, secretOptions: [{name: splunk-token, valueFrom: 'ARN:key::'}]}",
            secret,
        ),
        (
            "logConfiguration: {logDriver: splunk, options: {splunk-url: a}, secretOptions: [{name: splunk-token, valueFrom: /OWNER/db}]}",
            parameter,
        ),
        (
            "logConfiguration: {logDriver: awslogs, options: {awslogs-group: OWNER, awslogs-region: us-east-1}}",
            "arn:aws:logs:us-east-1:111122223333:log-group:OWNER",
        ),
        ("firelensConfiguration: {type: fluentbit, options: {config-file-type: s3, config-file-value: 'ARN'}}", file),
    ];
    let in_spec = [
        ("taskRole: {arn: 'ARN'}", role),
        ("executionRole: {arn: 'ARN'}", role),
        ("taskRole: {policyArns: ['ARN']}", managed),
        ("executionRole: {policyArns: ['ARN']}", managed),
        ("routes: [{certificateArns: ['ARN']}]", "arn:aws:acm:eu-west-1:111122223333:certificate/OWNER"),
        (
            "routes: [{targetGroupArn: 'ARN'}]",
            "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/OWNER/1",
        ),
        ("network: {securityGroupIds: [sg-OWNER]}", group),
        ("network: {allowFrom: [{securityGroupId: sg-OWNER}]}", group),
        ("network: {subnets: {ids: [subnet-OWNER]}}", "arn:aws:ec2:eu-west-1:111122223333:subnet/subnet-OWNER"),
        ("logs: {groupName: /OWNER/app}", "arn:aws:logs:eu-west-1:111122223333:log-group:/OWNER/app"),
        (
            "volumes: [{name: v, efsVolumeConfiguration: {fileSystemId: fs-OWNER}}]",
            "arn:aws:elasticfilesystem:eu-west-1:111122223333:file-system/fs-OWNER",
        ),
        (
            "volumes: [{name: v, efsVolumeConfiguration: {fileSystemId: fs-all, transitEncryption: ENABLED, authorizationConfig: {accessPointId: fsap-OWNER}}}]",
            "arn:aws:elasticfilesystem:eu-west-1:111122223333:access-point/fsap-OWNER",
        ),
        ("discovery: {registryArn: 'ARN'}", "arn:aws:servicediscovery:eu-west-1:111122223333:service/srv-OWNER"),
        ("adopt: {serviceName: OWNER}", "arn:aws:ecs:eu-west-1:111122223333:service/main/OWNER"),
    ];
    let all = in_container
        .map(|(fields, arn)| (format!("launchType: EC2, {}", container(fields)), arn))
        .into_iter()
        .chain(in_spec.map(|(fields, arn)| (fields.into(), arn)));
    all.map(|(fields, arn)| (fields.replace("ARN", arn), arn)).collect()
}

#[test]
fn whatever_a_service_names_needs_a_grant() {
    for (fields, arn) in references() {
        let grant = format!("{{arns: ['{}', 'arn:*:*:*:*:file-system/fs-all']}}", arn.replace("OWNER", "ours"));
        assert!(allowed(&fields.replace("OWNER", "ours"), &grant), "{fields}");
        assert!(!allowed(&fields.replace("OWNER", "ours"), ""), "{fields}");
        assert!(!allowed(&fields.replace("OWNER", "theirs"), &grant), "{fields}");
    }
}

#[test]
fn what_is_a_services_own_needs_none() {
    let own = "routes: [{hosts: [a.io], listenerPort: 80}], discovery: {}, enableExecuteCommand: true, volumes: [{name: v, host: {}}],
        network: {allowFrom: [{service: {name: api, namespace: blog}}, {cidr: 10.0.0.0/8}]},
        taskRole: {statements: [{effect: Deny, actions: ['*'], resources: ['*']}]}";
    assert!(allowed(own, ""));
    assert!(allowed(
        &container("envFrom: [{secretRef: {name: db}}], linuxParameters: {capabilities: {drop: [ALL]}}"),
        ""
    ));
}

#[test]
fn subnets_chosen_by_tag_need_a_grant_too() {
    let policy = policy("grants: [{arns: ['arn:aws:ec2:*:*:subnet/subnet-1']}]");
    let check = |subnet: &str| check_as("shop", &spec("network: {subnets: {tags: {a: b}}}"), &[subnet.into()], &policy);
    assert_eq!(check("subnet-1"), Ok(()));
    assert_refused(check("subnet-2"), "spec.network.subnets.tags: subnet/subnet-2");
}

#[test]
fn a_statement_must_lie_inside_one_grant() {
    let grants = "{actions: ['s3:Get*'], arns: ['arn:aws:s3:::data/{namespace}/*']}, {actions: ['s3:PutObject'], arns: ['arn:aws:s3:::inbox/*']}";
    for (action, resource, expected) in [
        ("s3:GetObject", "arn:aws:s3:::data/shop/a", true),
        ("S3:getobject*", "arn:aws:s3:::data/shop/*", true),
        ("s3:Get*", "arn:aws:s3:::data/shop/*/a?/${aws:username}", true),
        ("s3:PutObject", "arn:aws:s3:::inbox/a", true),
        ("s3:PutObject", "arn:aws:s3:::data/shop/a", false),
        ("s3:*", "arn:aws:s3:::data/shop/a", false),
        ("s3:Ge?Object", "arn:aws:s3:::data/shop/a", false),
        ("*", "arn:aws:s3:::data/shop/a", false),
        ("s3:GetObject", "*", false),
        ("s3:GetObject", "arn:aws:s3:::data/*", false),
        ("s3:GetObject", "arn:aws:s3:::data/shop*", false),
        ("s3:GetObject", "arn:aws:s3:::data/sho?/a", false),
        ("s3:GetObject", "arn:aws:s3:::data/shop-2/a", false),
        ("s3:GetObject", "arn:aws:s3:::data/Shop/a", false),
        ("s3:GetObject", "arn:aws:s3:::data/{namespace}/a", false),
    ] {
        assert_eq!(allowed(&statement(action, resource), grants), expected, "{action} on {resource}");
    }
}

#[test]
fn no_grant_reaches_by_accident_what_the_operator_keeps_for_other_namespaces() {
    let (secret, log, role) = (
        "secretsmanager:eu-west-1:111122223333:secret:",
        "logs:eu-west-1:111122223333:log-group:",
        "iam::111122223333:role/",
    );
    let (theirs, own) = ("ecs-operator/acme/prod/blog/shop/env-AbC123", "ecs-operator/acme/prod/shop/web/env-AbC123");
    // The last two say whether it may be named directly, and in a statement.
    for (namespace, kind, pattern, name, directly, in_statement) in [
        ("ecs-operator", secret, "{namespace}/*", theirs, false, false),
        ("ecs-operator", secret, "{namespace}/*", "ecs-operator/*", false, false),
        ("ecs-operator", log, "/{namespace}/*", "/ecs-operator/acme/prod/blog/web", false, false),
        ("ecs-operator", role, "{namespace}/*", "ecs-operator/acme/blog-web-task", false, false),
        ("acme", role, "*/{namespace}/*", "ecs-operator/acme/blog-web-task", false, false),
        ("shop", secret, "*/{namespace}/*", theirs, false, false),
        ("shop", secret, "*/{namespace}/*", "*/shop/*", false, false),
        ("shop", secret, "*/{namespace}/*", "ecs-?perator/acme/prod/blog/shop/*", false, false),
        ("shop", secret, "*/{namespace}/*", "ecs-operator/*/prod/shop/*", false, false),
        ("shop", secret, "ecs-operator/*/*/{namespace}/*", theirs, false, false),
        ("shop", secret, "*/{namespace}/*", own, true, true),
        ("shop", secret, "*/{namespace}/*", "prod/shop/db", true, true),
        ("shop", secret, "*", theirs, false, false),
        ("shop", secret, "ecs-operator/acme/prod/blog/*", theirs, true, true),
        ("shop", log, "/ecs-operator/*", "/ecs-operator/acme/prod/blog/web", true, true),
        ("aws", log, "/{namespace}/*", "/aws/lambda/billing", false, false),
        ("service-role", role, "{namespace}/*", "service-role/admin", false, false),
        ("shop", log, "/aws/lambda/{namespace}/*", "/aws/lambda/shop/a", true, true),
    ] {
        let arn = format!("arn:aws:{kind}{name}");
        let direct = if kind == secret {
            container(&format!("env: [{{name: A, valueFrom: {{awsSecret: {{arn: '{arn}'}}}}}}]"))
        } else if kind == log {
            format!("logs: {{groupName: '{name}'}}")
        } else {
            format!("taskRole: {{arn: '{arn}'}}")
        };
        let policy = policy(&format!("grants: [{{actions: ['*'], arns: ['arn:aws:{kind}{pattern}']}}]"));
        let passes =
            [direct, statement("any:Action", &arn)].map(|it| check_as(namespace, &spec(&it), &[], &policy).is_ok());
        assert_eq!(passes, [directly, in_statement], "{name} under {pattern} for {namespace}");
    }
    let every_secret = "arn:aws:secretsmanager:*:*:secret:*";
    let grant = format!("{{actions: ['secretsmanager:*'], arns: ['{every_secret}']}}");
    assert!(allowed(&statement("secretsmanager:DescribeSecret", every_secret), &grant));
}

#[test]
fn a_wildcard_stays_within_its_field() {
    let grant = "{actions: ['ssm:*'], arns: ['arn:aws:ssm:*:*:parameter/shop/*']}";
    assert!(!allowed(&statement("ssm:GetParameter", "arn:aws:ssm:r:a:parameter/blog/x:y:parameter/shop/z"), grant));
}

#[test]
fn granting_an_action_on_everything_grants_no_role() {
    let (metrics, admin) = (
        "{actions: ['cloudwatch:PutMetricData'], arns: ['*']}",
        "taskRole: {policyArns: ['arn:aws:iam::aws:policy/AdministratorAccess']}",
    );
    assert!(allowed(&statement("cloudwatch:PutMetricData", "*"), metrics));
    assert!(!allowed(admin, metrics));
    assert!(allowed(admin, "{arns: ['*']}"));
    assert!(allowed(admin, "{arns: ['*'], actions: ['*']}"));
}

#[test]
fn hosts_need_a_grant_once_any_grant_lists_one() {
    let own = "{hosts: ['*.{namespace}.example.com']}";
    let anothers = "{hosts: [blog.io], namespaceSelector: {matchLabels: {team: blog}}}";
    for (hosts, grants, expected) in [
        ("A.shop.example.com., '*.shop.example.com', '*.eu.shop.example.com'", own, true),
        ("a.shop.example.com, a.blog.example.com", own, false),
        ("a.myshop.example.com", own, false),
        ("'*.example.com'", own, false),
        ("", own, false),
        ("", "{hosts: ['*']}", true),
        ("shop.io", anothers, false),
        ("blog.io", anothers, false),
    ] {
        assert_eq!(allowed(&format!("routes: [{{hosts: [{hosts}]}}]"), grants), expected, "{hosts} with {grants}");
    }
}

#[test]
fn other_listener_ports_need_a_grant() {
    assert!(allowed("routes: [{listenerPort: 8443}]", "{listenerPorts: [8443]}"));
    assert!(!allowed("routes: [{listenerPort: 8444}]", "{listenerPorts: [8443]}"));
}

#[test]
fn every_way_into_the_host_needs_host_access() {
    for fields in [
        "networkMode: host",
        "networkMode: bridge",
        "pidMode: host",
        "ipcMode: host",
        "volumes: [{name: v, host: {sourcePath: /}}]",
        "volumes: [{name: v, dockerVolumeConfiguration: {}}]",
        &container("privileged: true"),
        &container("linuxParameters: {devices: [{hostPath: /dev/sda}]}"),
        &container("linuxParameters: {capabilities: {add: [SYS_ADMIN]}}"),
        &container("dockerSecurityOptions: ['apparmor:unconfined']"),
    ] {
        let fields = format!("launchType: EC2, {fields}");
        assert!(!allowed(&fields, "{arns: ['*'], hostAccess: false}"), "{fields}");
        assert!(allowed(&fields, "{hostAccess: true}"), "{fields}");
    }
    assert!(!allowed("launchType: EXTERNAL", ""));
}

#[test]
fn selectors_choose_who_may_use_an_environment_or_a_grant() {
    let spec = spec("routes: [{listenerPort: 81}]");
    for (fields, shop, blog) in [
        ("unrestricted: true", true, true),
        ("unrestricted: true, namespaceSelector: {}", true, true),
        ("unrestricted: true, namespaceSelector: {matchLabels: {team: shop}}", true, false),
        ("unrestricted: true, namespaceSelector: {matchExpressions: [{key: team, operator: Resembles}]}", false, false),
        (
            "grants: [{listenerPorts: [81], namespaceSelector: {matchExpressions: [{key: team, operator: NotIn, values: [shop]}]}}]",
            false,
            true,
        ),
    ] {
        let passes = ["shop", "blog"].map(|namespace| check_as(namespace, &spec, &[], &policy(fields)).is_ok());
        assert_eq!(passes, [shop, blog], "{fields}");
    }
}

#[test]
fn a_pattern_that_blurs_namespaces_is_refused_and_grants_nothing() {
    for pattern in ["{namespace}*", "{namespace}-*", "*{namespace}", "team-{namespace}/*", "{namespace}{namespace}"] {
        let grant = format!("{{arns: ['arn:aws:iam::*:role/{pattern}']}}");
        assert_refused(
            validate::environment(&environment(&format!("policy: {{grants: [{grant}]}}"))),
            "spec.policy.grants[0]: touches",
        );
        let name = pattern.replace("{namespace}", "shop").replace('*', "x");
        assert!(!allowed(&format!("taskRole: {{arn: 'arn:aws:iam::111122223333:role/{name}'}}"), &grant), "{pattern}");
    }
}

#[test]
fn a_denial_shows_the_grant_that_lifts_it_for_that_namespace() {
    let spec = spec(FULL_SERVICE);
    let mut policy = policy("grants: [{hosts: [other.io]}]");
    for problem in check_as("shop", &spec, &[], &policy).unwrap_err().0 {
        let (_, grant) = problem.message.split_once("policy.grants: ").unwrap();
        policy.grants.push(serde_json::from_value(yaml::<Value>(grant)).unwrap());
    }
    assert_eq!(check_as("shop", &spec, &[], &policy), Ok(()));
    assert!(check_as("blog", &spec, &[], &policy).is_err());
}

#[test]
fn what_reaches_others_traffic_or_overrules_the_environment_needs_a_grant() {
    let existing = "loadBalancers: [{name: public, existing: {listenerArns: [any]}}, {name: own}]";
    let private = "network: {assignPublicIp: false}";
    let public_ip = "network: {assignPublicIp: true}";
    for (fields, of_environment, grants, expected) in [
        ("routes: [{hosts: ['*.test']}]", "", "", false),
        ("routes: [{hosts: ['*.shop.test']}]", "", "{hosts: ['*.{namespace}.test']}", true),
        ("routes: [{}]", "", "", true),
        ("routes: [{}]", existing, "", false),
        ("routes: [{}]", existing, "{hosts: ['*']}", true),
        ("routes: [{hosts: [shop.test]}]", existing, "", true),
        ("routes: [{loadBalancer: own}]", existing, "", true),
        (public_ip, "", "", true),
        (public_ip, private, "", false),
        (public_ip, private, "{arns: ['*'], publicIp: false}", false),
        (public_ip, private, "{publicIp: true}", true),
    ] {
        let environment = environment(&format!("policy: {{grants: [{grants}]}}, {of_environment}"));
        let result = with_permit("shop", &environment, |permit| permit.check(&spec(fields), &[]));
        assert_eq!(result.is_ok(), expected, "{fields} in {of_environment:?} with {grants:?}: {result:?}");
    }
}

#[test]
fn no_grant_lets_a_route_match_a_load_balancers_own_name() {
    for host in ["*.com", "*.amazonaws.com", "*.elb.amazonaws.com", "*.com.cn", "web-1.eu-west-1.ELB.amazonaws.com."] {
        let spec = spec(&format!("routes: [{{hosts: ['{host}']}}]"));
        assert_refused(validate::service(&spec), "spec.routes[0].hosts: own DNS name");
        assert_refused(
            check_as("shop", &spec, &[], &policy("unrestricted: true")),
            "spec.routes[0].hosts: own DNS name",
        );
    }
    assert!(allowed("routes: [{hosts: ['*.notamazonaws.com', api.execute-api.amazonaws.com]}]", "{hosts: ['*']}"));
}

#[test]
fn a_private_repository_needs_a_grant_unless_it_is_named_after_the_namespace() {
    let blogs = "{arns: ['arn:aws:ecr:*:*:repository/blog/*']}";
    for (image, grants, expected) in [
        ("111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop:1", "", true),
        ("111122223333.dkr.ecr.us-east-1.amazonaws.com/shop/web@sha256:abc", "", true),
        ("111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop-eu/web:1", "", false),
        ("111122223333.dkr-ecr.eu-west-1.on.aws/blog/web", "", false),
        ("111122223333.dkr.ecr.eu-west-1.amazonaws.com/blog/web:1", blogs, true),
        ("999999999999.dkr.ecr.eu-west-1.amazonaws.com/shop/web:1", "", false),
        ("111122223333.dkr.ecr.eu-west-1.amazonaws.com:443/blog/web:1", "", false),
        ("111122223333.DKR.ECR.EU-WEST-1.amazonaws.com./blog/web:1", "", false),
        ("111122223333.DKR.ECR.EU-WEST-1.amazonaws.com:443/blog/web:1", blogs, true),
        ("public.ecr.aws/blog/web:1", "", true),
    ] {
        let spec = spec(&format!("containers: [{{name: web, image: '{image}'}}]"));
        let result = check_as("shop", &spec, &[], &policy(&format!("grants: [{grants}]")));
        assert_eq!(result.is_ok(), expected, "{image}");
    }
}

#[test]
fn the_environment_provides_only_what_is_still_granted() {
    let certified = format!("routes: [{{certificateArns: ['{CERTIFICATE}']}}]");
    for (fields, grants, expected) in [
        ("routes: [{hosts: [a.io]}]", "", true),
        ("routes: [{hosts: [a.io]}]", "{hosts: [b.io]}", false),
        ("routes: [{listenerPort: 81}]", "", false),
        ("routes: [{listenerPort: 81}]", "{listenerPorts: [81]}", true),
        (&certified, "", false),
        (&certified, "{arns: ['*']}", true),
    ] {
        let needs = Needs::of(&revision(fields, ""));
        let environment = environment(&format!("policy: {{grants: [{grants}]}}"));
        let allowed = with_permit("shop", &environment, |permit| Ok(permit.allows_needs(&needs)));
        assert_eq!(allowed, Ok(expected), "{fields} with {grants:?}");
    }
}

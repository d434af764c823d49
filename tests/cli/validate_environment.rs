//! A service checked against the other objects in the files, and only as far as they say.

use crate::run::{Outcome, piped, service};

const CONTAINERS: &str = "containers: [{name: web, image: web, ports: [{containerPort: 80}]}]";
const GROUP: &str = "network: {securityGroupIds: [sg-1]}";

fn environment(spec: &str) -> String {
    format!(
        "---\napiVersion: ecs-operator.dev/v1alpha1\nkind: EcsEnvironment\nmetadata: {{name: default}}\nspec: {{{spec}}}\n"
    )
}

fn namespace(labels: &str) -> String {
    format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: shop, labels: {{{labels}}}}}\n")
}

fn validate(fields: &str, others: &str) -> Outcome {
    piped("validate -", service(&format!("{CONTAINERS}, {fields}")) + others)
}

#[test]
fn an_environment_is_checked_itself() {
    piped("validate -", environment("").replace("spec: {}", "")).exits(0);
    let closed = "loadBalancers: [{name: public, ipAddressType: dualstack, allowedCidrs: [10.0.0.0/8]}]";
    piped("validate -", environment(closed)).exits(1).prints("add an IPv6 range");
    piped("validate -", environment("accountId: 123456789012")).exits(1).prints("put it in quotes");
    piped("validate -", environment("policy: {grants: [{arns: [bucket]}]}"))
        .exits(1)
        .prints("EcsEnvironment/default: spec.policy.grants[0].arns");
}

#[test]
fn what_depends_on_the_environment_is_an_error_only_beside_it() {
    for (fields, message) in [
        (GROUP, "not granted; add this to the environment's policy.grants"),
        ("routes: [{loadBalancer: edge}]", "has no \"edge\""),
        ("routes: [{protocolVersion: GRPC}]", "need a route with TLS"),
        ("discovery: {}", "sets no discovery.namespace"),
        ("launchType: EC2", "cluster.existingName"),
    ] {
        validate(fields, "").exits(0);
        validate(fields, &environment("")).exits(1).prints(message);
    }
    validate("routes: [{listenerPort: 80}]", "").exits(0);
}

#[test]
fn a_mistake_in_a_load_balancer_hides_no_missing_grant() {
    let mistyped = environment("loadBalancers: [{name: public, allowedCidrs: [10.0.0.0/33]}]");
    validate(GROUP, &mistyped).exits(1).prints("allowedCidrs").prints("not granted");
}

#[test]
fn what_only_aws_knows_is_no_error() {
    let listener = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:listener/app/a/1/2";
    let spec = format!(
        "policy: {{unrestricted: true}}, network: {{subnets: {{tags: {{tier: private}}}}}}, \
         loadBalancers: [{{name: public, existing: {{listenerArns: ['{listener}']}}}}]"
    );
    for fields in [
        "routes: [{name: a, protocolVersion: GRPC}, {name: b, listenerPort: 8080, paths: [/b]}]",
        "network: {subnets: {ids: [subnet-1, subnet-2]}}",
    ] {
        validate(fields, &environment(&spec)).exits(0);
    }
}

#[test]
fn an_unknown_account_or_region_denies_nothing() {
    let policy = "policy: {grants: [{arns: ['arn:aws:ec2:eu-west-1:111122223333:security-group/sg-1', \
                  'arn:aws:iam::111122223333:role/*', 'arn:aws:ecs:*:*:service/prod/old']}]}";
    for (known, status) in [
        ("tags: {}", 0),
        ("region: eu-west-1", 0),
        ("region: us-east-1", 1),
        ("accountId: '111122223333'", 0),
        ("accountId: '444455556666'", 1),
        ("assumeRole: {roleArn: 'arn:aws:iam::444455556666:role/a'}", 1),
        ("cluster: {existingName: prod}", 0),
        ("cluster: {existingName: test}", 1),
    ] {
        let fields = format!("{GROUP}, adopt: {{serviceName: old}}");
        validate(&fields, &environment(&format!("{known}, {policy}"))).exits(status);
    }
    let elsewhere = "taskRole: {arn: 'arn:aws:iam::444455556666:role/a'}";
    validate(elsewhere, &environment(policy)).exits(1);
}

#[test]
fn unknown_namespace_labels_are_a_warning() {
    let policy = environment("policy: {grants: [{namespaceSelector: {matchLabels: {team: shop}}, arns: ['*']}]}");
    validate(GROUP, &policy).exits(0).prints("depends on the labels of the Namespace shop");
    validate(GROUP, &(namespace("team: shop") + &policy)).exits(0).never_says("warning");
    validate(GROUP, &(namespace("team: blog") + &policy)).exits(1);
}

#[test]
fn an_unknown_namespace_is_a_warning() {
    let files = service(&format!("{CONTAINERS}, routes: [{{hosts: [www.shop.example.com]}}]"))
        .replace(", namespace: shop", "")
        + &environment("policy: {grants: [{hosts: ['*.{namespace}.example.com']}]}");
    piped("validate -", &files).exits(0).prints("pass --namespace");
    piped("validate -n shop -", &files).exits(0).never_says("warning");
    piped("validate -n blog -", &files).exits(1);
}

#[test]
fn a_secret_whose_data_is_no_map_is_refused_without_its_value() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: hunter2}";
    let outcome = piped("validate -", secret).exits(1).prints("stringData: must be a map");
    assert!(!outcome.stdout.contains("hunter2"));
}

#[test]
fn a_config_map_or_secret_among_the_files_must_have_the_key() {
    for (kind, reference) in [("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")] {
        let user = service(&format!(
            "containers: [{{name: web, image: web, env: [{{name: A, valueFrom: {{{reference}: {{name: db, key: url}}}}}}]}}]"
        ));
        let source = |namespace: &str, key: &str| {
            format!(
                "{user}---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: db, namespace: {namespace}}}\ndata: {{{key}: c2VjcmV0}}"
            )
        };
        piped("validate -", &user).exits(0);
        piped("validate -", source("shop", "url")).exits(0);
        piped("validate -", source("blog", "uri")).exits(0);
        piped("validate -", source("shop", "uri"))
            .exits(1)
            .prints(&format!("{kind} db has no key \"url\""))
            .never_says("c2VjcmV0");
    }
}

#[test]
fn it_says_when_policy_went_unchecked() {
    let note = "note: policy was not checked, since the EcsEnvironment default is not among the files";
    validate(GROUP, "").exits(0).prints(note);
    validate(GROUP, &environment("policy: {unrestricted: true}")).exits(0).never_says("policy was not checked");
    let report = piped("validate -o json -", service(CONTAINERS)).exits(0).stdout;
    assert_eq!(crate::run::yaml(&report)["uncheckedPolicies"], serde_json::json!(["default"]));
}

#[test]
fn a_repository_is_the_namespaces_own_only_in_the_account_that_the_environment_has() {
    let image = "containers: [{name: web, image: '111111111111.dkr.ecr.eu-west-1.amazonaws.com/shop/web:1'}]";
    for (status, code) in [("{}", 0), ("{accountId: '111111111111'}", 0), ("{accountId: '222222222222'}", 1)] {
        piped("validate -n shop -", format!("{}{}status: {status}\n", service(image), environment(""))).exits(code);
    }
}

//! `setup` and `iam-policy`.

use serde_json::{Value, json};

use crate::run::{Folder, Outcome, yaml};

const PROVIDER: &str = "arn:aws:iam::123456789012:oidc-provider/oidc.example/id/1";

fn setup(flags: &str) -> Outcome {
    Folder::new().run(format!("setup --installation-id prod {flags}").trim())
}

fn trust(template: &Value) -> &Value {
    &template["Resources"]["Role"]["Properties"]["AssumeRolePolicyDocument"]["Statement"][0]
}

#[test]
fn pod_identity_trusts_one_service_account_of_one_cluster() {
    let template = yaml(&setup("--eks-cluster 010 --namespace ops --service-account ecs").exits(0).stdout);

    let tags = json!({
        "aws:RequestTag/kubernetes-namespace": "ops",
        "aws:RequestTag/kubernetes-service-account": "ecs",
        "aws:RequestTag/eks-cluster-name": "010",
    });
    assert_eq!(trust(&template)["Condition"]["StringEquals"], tags);
    let association = &template["Resources"]["Association"]["Properties"];
    assert_eq!(
        [&association["ClusterName"], &association["Namespace"], &association["ServiceAccount"]],
        ["010", "ops", "ecs"]
    );
    setup("").exits(0).remarks("--eks-cluster").never_says("PodIdentityAssociation");
}

#[test]
fn irsa_trusts_one_service_account_and_one_audience() {
    let template = yaml(&setup(&format!("--oidc-provider {PROVIDER}")).exits(0).stdout);

    let claims = json!({
        "oidc.example/id/1:sub": "system:serviceaccount:ecs-operator:ecs-operator",
        "oidc.example/id/1:aud": "sts.amazonaws.com",
    });
    assert_eq!(trust(&template)["Principal"], json!({"Federated": PROVIDER}));
    assert_eq!(trust(&template)["Condition"]["StringEquals"], claims);
}

#[test]
fn an_external_id_is_asked_of_assuming_the_role_and_not_of_tagging_the_session() {
    let template = yaml(&setup("--trust arn:aws:iam::123456789012:role/operator --external-id agreed").exits(0).stdout);

    let statements = &template["Resources"]["Role"]["Properties"]["AssumeRolePolicyDocument"]["Statement"];
    assert_eq!(statements[0]["Action"], json!(["sts:AssumeRole"]));
    assert_eq!(statements[0]["Condition"], json!({"StringEquals": {"sts:ExternalId": "agreed"}}));
    assert_eq!([&statements[1]["Action"], &statements[1]["Condition"]], [&json!(["sts:TagSession"]), &Value::Null]);
}

#[test]
fn a_boundary_of_ones_own_replaces_the_one_that_is_made() {
    for format in ["cloudformation", "terraform"] {
        let flags = format!("--permissions-boundary arn:aws:iam::123456789012:policy/ours -o {format}");
        let printed =
            setup(&flags).exits(0).never_says("prod-boundary").never_says("${Boundary}").never_says("_boundary.arn");
        // In the condition of the operator's policy, and in two outputs.
        assert_eq!(printed.stdout.matches("policy/ours").count(), 3);
    }
}

#[test]
fn events_come_with_the_role_or_alone_and_only_their_rules_may_send() {
    setup("--eks-cluster main").exits(0).never_says("AWS::SQS").never_says("QueueUrl:");
    let whole = yaml(&setup("--eks-cluster main --events").exits(0).stdout);
    assert!(whole["Outputs"]["ChartValues"]["Value"].to_string().contains("queueUrl"));

    let alone = Folder::new().run("setup --installation-id eu.prod --events-only").exits(0).never_says("AWS::IAM");
    assert_eq!(alone.stderr, "");
    let resources = &yaml(&alone.stdout)["Resources"];
    assert_eq!(resources["Queue"]["Properties"]["QueueName"], "ecs-operator-eu_prod-events");
    let senders = &resources["QueuePolicy"]["Properties"]["PolicyDocument"]["Statement"][0]["Condition"];
    let rules = json!([{"Fn::Sub": "${EcsRule.Arn}"}, {"Fn::Sub": "${CallsRule.Arn}"}]);
    assert_eq!(senders, &json!({"ArnEquals": {"aws:SourceArn": rules}}));
    setup("--events-only --eks-cluster main").exits(2).remarks("cannot be used with");
}

#[test]
fn a_pattern_for_every_role_gets_a_warning() {
    let with = |role: &str| setup(&format!("--eks-cluster main --pass-role arn:aws:iam::123456789012:role/{role}"));
    with("*").exits(0).remarks("covers every role");
    assert_eq!(with("apps/*").exits(0).stderr, "");
}

#[test]
fn text_that_a_template_would_interpret_is_refused_with_its_flag() {
    for flags in [
        "--eks-cluster ${AWS::Region}",
        "--eks-cluster arn:aws:eks:eu-west-1:123456789012:cluster/main",
        "--oidc-provider https://oidc.example/id/1",
        "--trust *",
        "--trust arn:aws:iam::123456789012:role/*",
        "--trust arn:aws:sts::123456789012:assumed-role/admin/me",
        "--pass-role arn:aws:iam::123456789012:role/%{a}",
        "--assume-role arn:aws:iam::123456789012:role/a\"b",
        "--allow-boundary arn:aws:iam::123456789012:policy/*",
        "--namespace *",
        "--service-account a\nb",
    ] {
        setup(flags).exits(2).remarks(flags.split(' ').next().unwrap());
    }
    setup(&format!("--eks-cluster main --oidc-provider {PROVIDER}")).exits(2).remarks("cannot be used with");
    setup("--eks-cluster main --external-id ab").exits(2);
    setup("--external-id ab").exits(2).remarks("--trust");
}

#[test]
fn iam_policy_says_when_it_no_longer_fits_inline() {
    let with_roles = |count| {
        let roles = " --assume-role arn:aws:iam::210987654321:role/ecs-operator-production".repeat(count);
        Folder::new().run(&format!("iam-policy --installation-id prod{roles}")).exits(0)
    };
    assert_eq!(with_roles(1).stderr, "");
    let long = with_roles(100).remarks("hold 10240").remarks("ecs-operator setup");
    assert!(long.stdout.parse::<Value>().is_ok());
}

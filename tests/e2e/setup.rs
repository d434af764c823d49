//! What `setup` prints, held to other people's checkers and to the chart.

use std::fs;

use sandbox::{Scratch, SetupTemplate, run, tools};

use crate::backend::offline_tool;
use crate::harness::*;

const FLAGS: [&str; 5] = [
    "--events --eks-cluster main --pass-role arn:aws:iam::123456789012:role/apps/* --assume-role arn:aws:iam::*:role/deployer",
    "--oidc-provider arn:aws:iam::123456789012:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/AB12",
    "--events --trust arn:aws:iam::123456789012:role/operator --external-id agreed --allow-boundary arn:aws:iam::123456789012:policy/b",
    "--namespace ops --service-account ecs --permissions-boundary arn:aws:iam::210987654321:policy/ecs-operator-prod-boundary",
    "--events-only",
];

/// What a user's own module has.
const PROVIDER: &str = r#"terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
"#;

async fn printed(flags: &str, format: &str) -> String {
    offline_cli(&format!("setup --installation-id prod {flags} --output {format}"), "").await.success()
}

#[tokio::test]
async fn cfn_lint_accepts_the_templates() {
    let folder = Scratch::new().unwrap();
    let mut lint = tools::command("cfn-lint", &folder).unwrap();
    // The optional checks include IAM's actions and the sizes of policies.
    lint.current_dir(&*folder).args(["--include-checks=I", "--template"]);
    for (index, flags) in FLAGS.into_iter().enumerate() {
        // It would have a user's own ARNs written with references.
        let template =
            printed(flags, "cloudformation").await + "Metadata: {cfn-lint: {config: {ignore_checks: [I3042]}}}";
        fs::write(folder.join(format!("{index}.yaml")), template).unwrap();
        lint.arg(format!("{index}.yaml"));
    }

    assert_eq!(run(lint, "").await.unwrap().success().trim(), "");
}

#[tokio::test]
async fn opentofu_accepts_the_files_and_their_layout() {
    let folder = Scratch::new().unwrap();
    let mut modules = String::new();
    for (index, flags) in FLAGS.into_iter().enumerate() {
        fs::create_dir(folder.join(index.to_string())).unwrap();
        fs::write(folder.join(format!("{index}/main.tf")), printed(flags, "terraform").await).unwrap();
        fs::write(folder.join(format!("{index}/versions.tf")), PROVIDER).unwrap();
        modules += &format!("module \"m{index}\" {{\n  source = \"./{index}\"\n}}\n");
    }
    fs::write(folder.join("main.tf"), modules).unwrap();
    let plugins = tools::tofu_plugin_flag().unwrap();

    for arguments in [&["init", &plugins][..], &["validate"], &["fmt", "-check", "-diff", "-recursive"]] {
        let mut tofu = tools::command("tofu", &folder).unwrap();
        tofu.current_dir(&*folder).env("TF_CLI_ARGS", "-no-color").args(arguments);
        let said = run(tofu, "").await.unwrap().success();
        assert!(!said.contains("Deprecated"), "{said}");
    }
}

#[tokio::test]
async fn its_output_is_a_values_file_for_the_chart() {
    let boundary = "--permissions-boundary=arn:aws:iam::210987654321:policy/ecs-operator-prod-boundary";
    let role = "arn:aws:iam::210987654321:role/ecs-operator-prod";
    let expected = [
        "serviceAccountName: ecs-operator".to_owned(),
        format!("eks.amazonaws.com/role-arn: {role}"),
        format!("roleArn: {role}"),
        "serviceAccountName: ecs\n".to_owned(),
    ];
    for (flags, expected) in FLAGS.into_iter().zip(expected) {
        let template = SetupTemplate::read(&printed(flags, "cloudformation").await, "aws", "210987654321").unwrap();
        let helm = "template any charts/ecs-operator --set image.repository=image --values -";

        let rendered = offline_tool("helm", helm, template.output("ChartValues")).await.success();

        assert_shows(&rendered, &["--installation-id=prod", boundary, &expected]);
    }
}

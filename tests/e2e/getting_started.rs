//! The two ways to start, with the commands that their pages show.

use std::path::Path;
use std::process::Command;

use sandbox::{Cluster, Port, Process, Scratch, run, tools};

use crate::harness::*;

fn shell_blocks(page: &str) -> Vec<String> {
    let page = std::fs::read_to_string(tools::repository().join("docs").join(page)).unwrap();
    page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

/// It stops at the first failure, and reaches only the sandbox.
fn bash(script: &str, cluster: &Cluster, aws: &Aws, home: &Path) -> Command {
    let kubectl = tools::path("kubectl").unwrap();
    let programs = [Path::new(env!("CARGO_BIN_EXE_ecs-operator")), &kubectl, Path::new("/bin/cat")];
    let mut bash = tools::isolated("/bin/bash".as_ref(), home);
    bash.args(["-e", "-o", "pipefail", "-c", script]).envs(aws.env()).env("KUBECONFIG", cluster.kubeconfig());
    bash.env("PATH", std::env::join_paths(programs.map(|program| program.parent().unwrap())).unwrap());
    bash
}

#[tokio::test]
async fn four_commands_lead_to_a_url_and_one_removes_it_all() {
    let (cluster, aws) = tokio::try_join!(Cluster::start(), Aws::start()).unwrap();
    let (home, port, empty) = (Scratch::new().unwrap(), Port::reserve().unwrap(), aws.snapshot());
    let shell = |line: &str| {
        let mut bash = bash(line, &cluster, &aws, &home);
        bash.current_dir(tools::repository());
        bash.env("ECS_OPERATOR_HTTP_ADDRESS", port.address().to_string());
        bash.env("ECS_OPERATOR_STATUS_INTERVAL", "1s").env("ECS_OPERATOR_CONSISTENCY_WINDOW", "2s");
        bash
    };
    let page = shell_blocks("getting-started.md").concat();
    let commands = Vec::from_iter(page.lines());
    assert!(commands[0].starts_with("cargo install") && commands[3].starts_with("kubectl apply"), "{commands:?}");

    // It needs nothing to be installed.
    assert_shows(&run(shell("ecs-operator doctor"), "").await.unwrap().success(), &["Kubernetes v1.", "an empty"]);
    let (mut operator, mut printed) = (None, String::new());
    for line in &commands[1..] {
        if line.starts_with("ecs-operator run") {
            operator = Some(Process::spawn(&mut shell(&format!("exec {line}")), &home.join("log")).unwrap());
        } else {
            printed += &run(shell(line), "").await.unwrap().success();
        }
    }

    assert_shows(&printed, &["hello: Ready", ".elb.amazonaws.com"]);
    let now = aws.snapshot();
    let left = now.added_since(&empty);
    assert!(matches!(left[..], [only] if only.kind == "LogGroup"), "{left:#?}\n{}", operator.unwrap().log());
}

/// The commands that need the AWS CLI, Docker or a Pod are left out. `container` tests the role, the image and the chart.
#[tokio::test]
async fn the_manifests_for_production_serve_https_for_one_team_and_under_grants() {
    let t = Test::setup().without_environment().start().await;
    let variables = [
        ("ACCOUNT", t.aws.account_id().to_owned()),
        ("VPC", t.default_vpc().await),
        ("DOMAIN", "example.com".into()),
        ("ZONE", t.create_hosted_zone("example.com").await),
    ];
    t.record_baseline().await;
    let (home, blocks) = (Scratch::new().unwrap(), shell_blocks("production.md"));
    let block = |part: &str| blocks.iter().find(|block| block.contains(part)).unwrap().as_str();

    // The namespace stays from the first time to the second.
    for (policy, skipped) in [("unrestricted", "curl"), ("grants", "kubectl create namespace")] {
        let parts = ["kind: EcsEnvironment", policy, "doctor", "helm install", "kind: EcsService"].map(block).concat();
        let script = parts.replace("\\\n", "");
        let script =
            script.lines().filter(|line| !["helm", "curl", skipped].iter().any(|start| line.starts_with(start)));
        let mut shell = bash(&Vec::from_iter(script).join("\n"), t.cluster(), &t.aws, &home);
        shell.current_dir(&*home).envs(variables.clone());

        assert_shows(&run(shell, "").await.unwrap().success(), &["hello/web: Ready", "https://hello.example.com"]);
        t.service_named("hello/web").delete().await;
    }
    t.finish().await;
}

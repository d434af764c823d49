//! The crate and the chart as they would be published.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use regex::Regex;
use sandbox::{Release, Scratch, run, tools};

use crate::harness::*;

#[tokio::test]
async fn the_crate_holds_its_lock_file_its_sources_and_all_that_they_include() {
    let (root, target) = (tools::repository(), Scratch::new().unwrap());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root).env("CARGO_TARGET_DIR", &*target);
    cargo.args(["package", "--package=ecs-operator", "--list", "--allow-dirty", "--offline"]);
    let listed = run(cargo, "").await.unwrap().success();
    let packaged: BTreeSet<_> = listed.lines().filter_map(|path| root.join(path).canonicalize().ok()).collect();

    let inclusion = Regex::new(r#"include_(?:str|bytes)!\(\s*"([^"]+)""#).unwrap();
    let mut needed = vec![root.join("Cargo.lock"), root.join("LICENSE")];
    let files = walkdir::WalkDir::new(root.join("src")).into_iter().map(|entry| entry.unwrap().into_path());
    for source in files.filter(|path| path.extension().is_some_and(|it| it == "rs")) {
        let code = fs::read_to_string(&source).unwrap();
        needed.extend(inclusion.captures_iter(&code).map(|found| source.with_file_name(&found[1])));
        needed.push(source);
    }
    needed.retain(|path| !packaged.contains(&path.canonicalize().unwrap()));
    assert!(needed.is_empty(), "Cargo.toml's include leaves out {needed:?}");
}

/// `cargo install --git` refuses to choose among several.
#[tokio::test]
async fn the_repository_has_one_binary() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(tools::repository()).args(["metadata", "--format-version=1", "--no-deps", "--offline"]);
    let metadata: Value = run(cargo, "").await.unwrap().success().parse().unwrap();
    let targets = items(&metadata["packages"]).iter().flat_map(|package| items(&package["targets"]));
    let binaries = Vec::from_iter(targets.filter(|it| it["kind"] == json!(["bin"])).map(|it| text(&it["name"])));
    assert_eq!(binaries, ["ecs-operator"]);
}

#[tokio::test]
#[ignore = "slow: .ci/run runs it"]
async fn the_packaged_chart_installs_an_operator_that_works() {
    let t = Test::setup().own_cluster().without_environment().without_operator().start().await;
    t.helm("uninstall ecs-operator --namespace ecs-operator").await.success();
    t.kubectl(&format!("delete crd ecsservices.{GROUP} ecsenvironments.{GROUP} ecsjobs.{GROUP} ecscronjobs.{GROUP}"))
        .await
        .success();
    let scratch = Scratch::new().unwrap();
    t.helm(&format!("package {} --destination {}", Release::CHART, scratch.display())).await.success();

    let mut helm = t.command("helm").await;
    helm.current_dir(&*scratch).args(["install", Release::NAME, "--namespace", Release::NAMESPACE, "--values=-"]);
    helm.arg(format!("ecs-operator-{}.tgz", env!("CARGO_PKG_VERSION")));
    run(helm, &Release::default_values().to_string()).await.unwrap().success();

    t.start_operator_of(&Release::read(t.cluster()).await.unwrap()).await;
    t.worker("worker", "").await.ready().await;
    t.finish().await;
}

//! What the end-to-end tests rely on a cluster for.

use anyhow::Result;
use sandbox::{Cluster, Output, Release, run};

async fn kubectl(cluster: &Cluster, arguments: &str) -> Result<Output> {
    let mut command = cluster.command("kubectl")?;
    command.args(arguments.split_whitespace());
    run(command, "").await
}

#[tokio::test]
async fn a_cluster_audits_and_can_be_wiped() -> Result<()> {
    let cluster = Cluster::start().await?;
    let kubectl = async |arguments: &str| kubectl(&cluster, arguments).await.unwrap();
    let release = Release::install(&cluster, &Release::default_values()).await?;
    for change in [
        "create namespace shop",
        "label namespace default team=shop",
        "apply -n shop -f examples/hello.yaml",
        r#"patch -n shop ecssvc hello --type=merge -p {"metadata":{"finalizers":["a.example/b"]}}"#,
    ] {
        kubectl(change).await.success();
    }

    let audit = cluster.audit_log();
    let as_operator = format!("--token={}", release.token);
    kubectl(&format!("{as_operator} get -n shop ecssvc hello")).await.success();
    kubectl(&format!("{as_operator} delete -n shop ecssvc hello")).await.failure();

    assert_eq!(kubectl("get ecs -A -o name").await.success().lines().count(), 2);

    let mut requests = audit.requests()?;
    requests.retain(|request| request.resource == "ecsservices");
    let seen = requests.iter().map(|r| (r.is_write(), r.is_refused_by_rbac));
    assert_eq!(Vec::from_iter(seen), [(false, false), (true, true)]);

    cluster.wipe().await?;
    assert_eq!(kubectl("get ecs -A -o name").await.success(), "");
    assert_eq!(kubectl("get namespaces -l team -o name").await.success(), "");
    kubectl("create namespace shop").await.success();
    assert_eq!(Release::read(&cluster).await?.arguments, release.arguments);
    Ok(())
}

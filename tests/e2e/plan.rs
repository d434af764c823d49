//! `plan` under a team's own RBAC roles.

use crate::harness::*;

#[tokio::test]
async fn a_team_can_plan_with_access_to_its_own_namespace() {
    let t = Test::start().await;
    t.namespace("shop", "").await;
    t.service("other", "").await.ready().await;
    t.settle().await;
    t.kill_operators();
    for command in [
        "create serviceaccount ci -n shop",
        "create role ci -n shop --verb=list --resource=ecsservices,controllerrevisions",
        "create rolebinding ci -n shop --role=ci --serviceaccount=shop:ci",
        "create clusterrole ci --verb=list --resource=ecsenvironments",
        "create clusterrolebinding ci --clusterrole=ci --serviceaccount=shop:ci",
        "create role own -n shop --verb=get --resource=namespaces",
        "create rolebinding own -n shop --role=own --serviceaccount=shop:ci",
    ] {
        t.kubectl(command).await.success();
    }
    let mut config: Value = t.kubectl("config view --raw --flatten -o json").await.success().parse().unwrap();
    config["users"][0]["user"]["as"] = "system:serviceaccount:shop:ci".into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();

    let (flags, manifest) = (format!("--kubeconfig {}", file.path().display()), Test::service_manifest("shop/web", ""));
    let attempt = async || t.run_plan(&flags, std::slice::from_ref(&manifest)).await.checked();
    let text = t.eventually("the roles to take effect", attempt).await;

    assert_shows(&text, &["Not all of its services can be read", "Plan: 7 to create."]);
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}});
    assert_shows(&t.run_plan(&flags, &[settings]).await.success(), &["No changes."]);
    t.finish().await;
}

//! The image's container, started as the chart's Pod would be, under the role that `setup` prints.
//!
//! These need the image, and a network of their own. `scripts/test-image` gives them both.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use sandbox::{Cluster, Container, Release, http_get};

use crate::harness::*;

#[tokio::test]
#[ignore = "scripts/test-image runs it"]
async fn a_whole_life_with_pod_identity_in_an_ipv4_cluster() {
    live_in_container(Ipv4Addr::LOCALHOST.into(), |_| "--eks-cluster main".into(), "/eks-main").await;
}

#[tokio::test]
#[ignore = "scripts/test-image runs it"]
async fn a_whole_life_with_irsa_in_an_ipv6_cluster() {
    let trust = |account: &str| format!("--oidc-provider arn:aws:iam::{account}:oidc-provider/{}", Cluster::ISSUER);
    live_in_container(Ipv6Addr::LOCALHOST.into(), trust, "/web-identity-token").await;
}

/// `trust` gives the flags of `setup` for an account. `session` is part of the name of the session that results.
async fn live_in_container(address: IpAddr, trust: impl Fn(&str) -> String, session: &str) {
    let t = Test::setup().cluster_on(address).without_operator().start().await;
    let template = t.set_up(&trust(t.aws.account_id())).await;
    // Apart from these, which suit the sandbox's pace, the values are those that a user would have.
    let paced = ["statusInterval", "driftInterval", "consistencyWindow", "awsRateFactor"];
    let mut values = Value::from_iter(paced.map(|name| (name, Release::default_values()[name].take())));
    values["image"] = json!({"repository": "localhost/ecs-operator", "tag": "test"});
    Release::install(t.cluster(), &merged(values, template.output("ChartValues").parse().unwrap())).await.unwrap();

    let container = Container::of(t.cluster(), &t.aws).await.unwrap();
    let probes = ["livenessProbe", "readinessProbe"].map(|probe| container.probe_url(probe).unwrap());
    let operator = t.start_container(container).await;
    for url in probes {
        assert_eq!(http_get(url).await.unwrap().0, 200);
    }
    crate::lifecycle::live(&t).await;
    t.environment_named("default").delete().await;

    assert!(operator.terminate().await.success(), "{}", operator.log());
    assert!(
        operator.log().contains("became the leader") && !operator.log().contains("\"ERROR\""),
        "{}",
        operator.log()
    );
    let sessions = t.aws.sessions();
    let is_expected = |arn: &String| arn.contains(&format!("assumed-role/{}{session}", template.role_name));
    assert!(!sessions.is_empty() && sessions.iter().all(is_expected), "{sessions:?}");
    assert_eq!(denials(&t.aws), "");
    t.finish().await;
}

//! Probes, metrics, logs, signals and the Lease.

use crate::harness::*;

#[tokio::test]
async fn probes_pass_and_metrics_count_the_work() {
    let t = Test::start().await;
    let operator = t.operator();
    assert_eq!(operator.get("/healthz").await.0, 200);
    assert_eq!(operator.get("/readyz").await.0, 200);

    t.worker("worker", "").await.ready().await;

    let (status, metrics) = operator.get("/metrics").await;
    assert_eq!(status, 200);
    let mut samples = metrics.lines().filter(|line| !line.starts_with('#'));
    assert_eq!(samples.find(|line| !line.starts_with("ecs_operator_")), None);
    let counts_one_creation = |line: &str| line.contains("CreateService") && line.ends_with(" 1");
    assert!(metrics.lines().any(counts_one_creation), "{metrics}");
    t.finish().await;
}

#[tokio::test]
async fn a_client_secret_is_in_no_log_at_the_finest_level() {
    let values = "{readSecrets: true, extraEnv: [{name: RUST_LOG, value: trace}]}";
    let t = Test::setup().values(values).start().await;
    let balancer = json!({"name": "public", "certificateArns": [t.create_certificate("*.example.com").await]});
    t.environment("default", json!({"loadBalancers": [balancer]})).await;
    let url = "https://id.test";
    let oidc = json!({
        "issuer": url, "authorizationEndpoint": url, "tokenEndpoint": url, "userInfoEndpoint": url,
        "clientId": "web", "clientSecret": {"secretKeyRef": {"name": "login", "key": "secret"}},
    });

    t.secret("login", "secret: hunter2-first").await;
    t.service("web", json!({"routes": [{"auth": {"oidc": oidc}}]})).await.ready().await;
    t.secret("login", "secret: hunter2-second").await;
    t.eventually("the new secret", async || t.aws.view(|aws| aws.client_secrets() == ["hunter2-second"])).await;

    let log = t.operator().log();
    // The last is how the API server encodes the start of both.
    assert!(log.contains("ModifyRule") && !log.contains("hunter2") && !log.contains("aHVudGVy"));
    t.finish().await;
}

#[tokio::test]
async fn logs_are_json_and_name_the_service() {
    let t = Test::start().await;
    t.worker("billing", "").await.ready().await;

    t.operator().terminate().await;

    let log = t.operator().log();
    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(entry["level"].is_string() && entry["level"] != "ERROR", "{line}");
    }
    assert!(log.contains("billing"), "{log}");
    t.finish().await;
}

#[tokio::test]
async fn sigterm_in_the_middle_of_a_creation_is_a_clean_stop() {
    let t = Test::start().await;
    let slow = Fault::on("ecs", "CreateService").delay(std::time::Duration::from_secs(1));
    let slow = t.aws.inject(slow);
    let web = t.service("web", "").await;
    t.within_timeout("CreateService", slow.reached()).await;

    let status = t.operator().terminate().await;

    assert!(status.success(), "{status}");
    slow.clear();
    t.start_operator().await;
    web.ready().await;
    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").len(), 1);
    assert_eq!(t.snapshot().await.of_kind("Service").len(), 1);
    t.finish().await;
}

#[tokio::test]
async fn a_leader_that_is_told_to_stop_hands_its_lease_to_a_standby() {
    let t = Test::setup().values("leaderElection: true").start().await;
    let (leader, worker) = (t.operator(), t.worker("worker", "").await);
    worker.ready().await;
    let standby = t.start_operator().await;
    assert!(!standby.log().contains("became the leader"));

    assert!(leader.terminate().await.success());

    assert!(!leader.log().contains("could not release"), "{}", leader.log());
    worker.reconcile().await;
    assert!(standby.log().contains("became the leader"));
    t.finish().await;
}

//! `import --cluster --service`, against a loopback server that answers with the fixtures.

use axum::http::{HeaderMap, StatusCode};
use serde_json::json;
use tokio::net::TcpListener;

use crate::run::{Folder, Outcome};

const SERVICE: &str = include_str!("fixtures/describe-services.json");
const IDENTITY: &str = "<GetCallerIdentityResponse><GetCallerIdentityResult>\
    <Arn>arn:aws:iam::111122223333:user/test</Arn><Account>111122223333</Account>\
    </GetCallerIdentityResult></GetCallerIdentityResponse>";

/// Without `scalable_targets`, asking for them is denied.
async fn import(services: &str, scalable_targets: Option<usize>) -> Outcome {
    let services = services.to_owned();
    let answer = move |headers: HeaderMap, request: String| async move {
        let target = headers.get("x-amz-target").map(|it| it.to_str().unwrap());
        let body = match (target.and_then(|it| it.rsplit('.').next()), scalable_targets) {
            (None, _) => IDENTITY.into(),
            (Some("DescribeServices"), _) => services,
            (Some("DescribeTaskDefinition"), _) => include_str!("fixtures/describe-task-definition.json").into(),
            // AWS may leave a page empty although more follow.
            (Some("DescribeScalableTargets"), Some(_)) if !request.contains("second-page") => {
                json!({"ScalableTargets": [], "NextToken": "second-page"}).to_string()
            }
            (Some("DescribeScalableTargets"), Some(count)) => {
                json!({"ScalableTargets": vec![json!({"MinCapacity": 1}); count]}).to_string()
            }
            _ => {
                let denied = json!({"__type": "AccessDeniedException", "message": "not allowed"});
                return (StatusCode::BAD_REQUEST, denied.to_string());
            }
        };
        (StatusCode::OK, body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());

    let folder = Folder::new();
    let mut command = folder.command("import --cluster prod --service Shop_Web -n shop");
    command.envs([
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_CONFIG_FILE", "absent"),
        ("AWS_SHARED_CREDENTIALS_FILE", "absent"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    let output = tokio::process::Command::from(command).output().await;
    output.unwrap().into()
}

#[tokio::test]
async fn a_live_service_is_adopted() {
    let mut expected = crate::run::yaml(include_str!("fixtures/adopted.yaml"))["spec"].take();
    expected.as_object_mut().unwrap().remove("tags");
    let outcome = import(SERVICE, Some(0)).await.exits(0);
    assert_eq!(outcome.never_says("not carried").spec(), expected);
}

#[tokio::test]
async fn an_autoscaler_keeps_the_count_even_from_a_second_page() {
    for (targets, why) in [(Some(1), "Auto Scaling sets it"), (None, "may be autoscaled")] {
        let outcome = import(SERVICE, targets).await.exits(0).remarks(why);
        assert_eq!(outcome.spec().get("replicas"), None);
    }
}

#[tokio::test]
async fn a_missing_service_and_one_under_code_deploy_are_refused() {
    let missing = r#"{"services": [], "failures": [{"reason": "MISSING"}]}"#;
    import(missing, Some(0)).await.exits(1).remarks("Shop_Web");
    let foreign = SERVICE.replace("\"ECS\"", "\"CODE_DEPLOY\"");
    import(&foreign, Some(0)).await.exits(1).remarks("CodeDeploy deploys it");
}

#[test]
fn a_service_needs_its_cluster_and_no_files() {
    Folder::new().run("import --service web").exits(2);
    Folder::new().run("import --cluster prod --service web a.json").exits(2);
    Folder::new().run("import --cluster prod a.json").exits(2);
}

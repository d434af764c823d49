//! The server over real HTTP.

use std::time::Duration;

use serde_json::{Value, json};

use crate::aws::{Aws, Fault, json::Fields};

async fn start() -> Aws {
    Aws::start().await.unwrap()
}

/// The body of the reply, or nothing if the connection broke.
async fn logs(aws: &Aws, action: &str, params: Value) -> Option<Value> {
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .post(aws.endpoint())
        .header("authorization", "AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/logs/aws4_request")
        .header("x-amz-target", format!("Logs_20140328.{action}"));
    request.json(&params).send().await.ok()?.json().await.ok()
}

async fn create(aws: &Aws, name: &str) -> Option<Value> {
    logs(aws, "CreateLogGroup", json!({"logGroupName": name, "tags": {"owner": "us"}})).await
}

async fn page(aws: &Aws, token: &Value) -> Value {
    logs(aws, "DescribeLogGroups", json!({"nextToken": token})).await.unwrap()
}

fn group_count(aws: &Aws) -> usize {
    aws.snapshot().of_kind("LogGroup").len()
}

#[tokio::test]
async fn a_lost_reply_is_applied_and_an_error_is_not() {
    let aws = start().await;
    aws.inject(Fault::writes().nth(1).throttle());
    aws.inject(Fault::writes().nth(2).lose_reply());
    assert_eq!(create(&aws, "a").await.unwrap()["__type"], "ThrottlingException");
    assert_eq!(create(&aws, "a").await, None);
    create(&aws, "a").await;
    let errors: Vec<_> = aws.calls().into_iter().map(|call| call.error.unwrap_or_default()).collect();
    assert_eq!(errors, ["ThrottlingException", "", "ResourceAlreadyExistsException"]);
}

#[tokio::test]
async fn a_call_is_held_before_or_after_it_is_applied() {
    for (fault, groups) in [(Fault::writes().hold_before(), 0), (Fault::writes().hold_after(), 1)] {
        let aws = start().await;
        let held = aws.inject(fault);
        let (reply, ()) = tokio::join!(create(&aws, "a"), async {
            held.reached().await;
            held.discard();
        });
        assert_eq!((reply, group_count(&aws)), (None, groups));
    }
}

#[tokio::test]
async fn short_and_empty_pages_lose_nothing() {
    let aws = start().await;
    for name in ["a", "b", "c"] {
        create(&aws, name).await;
    }
    aws.inject(Fault::any().short_pages(2));
    aws.inject(Fault::any().empty_pages());
    let mut pages = vec![page(&aws, &Value::Null).await];
    while let Some(token) = pages.last().and_then(|page| page.get("nextToken")) {
        pages.push(page(&aws, token).await);
    }
    let sizes: Vec<_> = pages.iter().map(|page| page.list("logGroups").len()).collect();
    assert_eq!(sizes, [0, 2, 1]);
}

#[tokio::test]
async fn a_lagging_read_misses_a_recent_write() {
    let aws = start().await;
    let lag = aws.inject(Fault::reads().lag(Duration::from_secs(3600)));
    create(&aws, "a").await;
    assert_eq!(page(&aws, &Value::Null).await.list("logGroups").len(), 0);
    lag.clear();
    assert_eq!(page(&aws, &Value::Null).await.list("logGroups").len(), 1);
}

#[tokio::test]
async fn a_bucket_admits_its_burst() {
    let aws = start().await;
    aws.configure(|settings| settings.rate_limits = Some(0.0));
    for name in 0..12 {
        create(&aws, &name.to_string()).await;
    }
    assert_eq!(group_count(&aws), 10);
}

#[tokio::test]
async fn tagging_on_create_takes_its_own_permission() {
    let aws = start().await;
    let allow = |actions: Value| {
        aws.enforce_policy(Some(json!({"Statement": [{"Effect": "Allow", "Action": actions, "Resource": "arn:aws:logs:*:*:log-group:/ours/*"}]})))
    };
    allow(json!("logs:CreateLogGroup"));
    assert!(create(&aws, "/ours/a").await.unwrap().text("message").contains("logs:TagResource"));
    allow(json!(["logs:CreateLogGroup", "logs:TagResource"]));
    assert_eq!(create(&aws, "/ours/a").await, Some(json!({})));
    assert_eq!(create(&aws, "/theirs/a").await.unwrap()["__type"], "AccessDeniedException");
}

#[tokio::test]
async fn an_action_that_is_not_emulated_is_a_violation() {
    let aws = start().await;
    logs(&aws, "DescribeQueries", json!({})).await;
    assert_eq!(aws.violations(), ["the sandbox cannot answer logs:DescribeQueries"]);
}

#[tokio::test]
async fn equal_accounts_have_equal_normalised_snapshots() {
    let (one, other) = (start().await, start().await);
    create(&one, "a").await;
    create(&other, "a").await;
    let before = one.snapshot();
    assert_eq!(before.normalised(), other.snapshot().normalised());

    logs(&one, "PutRetentionPolicy", json!({"logGroupName": "a", "retentionInDays": 7})).await;
    let after = one.snapshot();
    assert_ne!(after.normalised(), before.normalised());
    assert_eq!((after.changed_since(&before).len(), after.added_since(&before).len()), (1, 0));
}

#[tokio::test]
async fn a_misreported_member_keeps_its_value_whatever_is_written() {
    let aws = start().await;
    create(&aws, "a").await;
    let fault = aws.inject(Fault::on("logs", "Describe*").misreport("retentionInDays", json!(1)));
    logs(&aws, "PutRetentionPolicy", json!({"logGroupName": "a", "retentionInDays": 7})).await;
    assert_eq!(page(&aws, &Value::Null).await["logGroups"][0]["retentionInDays"], 1);
    fault.clear();
    assert_eq!(page(&aws, &Value::Null).await["logGroups"][0]["retentionInDays"], 7);
}

#[tokio::test]
async fn events_expire_and_their_streams_stay() {
    let aws = start().await;
    let days = |count: u64| Duration::from_secs(count * 86_400);
    let read =
        async |action| logs(&aws, action, json!({"logGroupName": "a", "orderBy": "LastEventTime"})).await.unwrap();
    let stored = async || page(&aws, &Value::Null).await["logGroups"][0].int("storedBytes");
    create(&aws, "a").await;
    logs(&aws, "PutRetentionPolicy", json!({"logGroupName": "a", "retentionInDays": 7})).await;
    aws.put_log_event("a", "new", Duration::ZERO);
    assert_eq!(stored().await, Some(0));
    aws.put_log_event("a", "old", days(5));
    assert!(stored().await > Some(0));

    aws.age_logs("a", days(3));
    let (events, streams) = (read("FilterLogEvents").await, read("DescribeLogStreams").await);
    let names = |items: &[Value]| Vec::from_iter(items.iter().map(|item| item.text("logStreamName").to_owned()));
    assert_eq!(names(events.list("events")), ["new"]);
    assert_eq!(names(streams.list("logStreams")), ["old", "new"]);
    assert!(streams["logStreams"][0].has("lastEventTimestamp"));
}

//! `logs` merges what a service's containers have logged, and follows it.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::harness::*;

const SPEC: &str = "containers: [{name: web, image: example/web:1}, {name: proxy, image: example/proxy:1}]";

/// Writes as a task would have.
async fn log(t: &Test, group: &str, stream: &str, at: Timestamp, message: &str) {
    let mut params = json!({"logGroupName": group, "logStreamName": format!("ecs/{stream}")});
    t.aws.call("logs", "CreateLogStream", params.clone()).await.ok();
    params["logEvents"] = json!([{"timestamp": at.as_millisecond(), "message": message}]);
    t.call("logs", "PutLogEvents", params).await;
}

#[tokio::test(start_paused = true)]
async fn streams_are_merged_by_time_and_cannot_drive_the_terminal() {
    let t = Test::start().await;
    let group = t.worker("web", format!("replicas: 0\n{SPEC}")).await.ready().await.resource("LogGroup").name;
    let empty = t.cli("logs web").await;
    assert!(empty.stdout.is_empty() && empty.stderr.contains("Nothing was logged in the last 1h"), "{empty}");
    let hostile = "\x1b[31mred\x1b[0m \x1b]0;title\x07\u{9b}2J\rover\n\tat Main\n";
    for (stream, age, message) in [
        ("web/aaaaaaaa11", 90_000, "old"),
        ("web/aaaaaaaa11", 2_000, "first"),
        ("web/bbbbbbbb22", 1_000, hostile),
        ("proxy/aaaaaaaa11", 1_500, "second"),
    ] {
        log(&t, &group, stream, t.aws.now() - SignedDuration::from_secs(age), message).await;
    }
    t.aws.inject(Fault::on("logs", "FilterLogEvents").short_pages(1));

    let expected = "web   aaaaaaaa first\n\
                    proxy aaaaaaaa second\n\
                    web   bbbbbbbb red \\u{1b}]0;title\\u{7}\\u{9b}2J\\rover\n\
                    web   bbbbbbbb \tat Main\n";
    assert_eq!(t.cli("logs web").await.success(), expected);
    assert_eq!(t.cli("logs web -c proxy").await.success(), "proxy aaaaaaaa second\n");
    let dated = t.cli("logs web -c web --since 2d --timestamps").await.success();
    let (time, rest) = dated.lines().next().unwrap().split_once(' ').unwrap();
    assert!(time.parse::<Timestamp>().is_ok() && rest == "web aaaaaaaa old", "{dated}");

    let lines = t.cli("logs web -o json").await.success();
    assert!(lines.chars().all(|c| c == '\n' || !c.is_control()), "{lines}");
    let last: Value = lines.lines().last().unwrap().parse().unwrap();
    assert_eq!((text(&last["task"]), text(&last["message"])), ("bbbbbbbb22", hostile));
    assert_shows(&t.cli("logs web -c db").await.failure(), &["no container db; choose from web, proxy"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn following_waits_for_the_first_task_and_prints_each_line_once() {
    let t = Test::setup().without_operator().start().await;
    let web = t.worker("web", SPEC).await;
    let follower = t.spawn_cli("logs web -f --installation-id sandbox");
    let shows = async |text: &str| t.eventually(text, async || follower.output().contains(text)).await;
    shows("does not exist yet").await;

    t.start_operator().await;
    let group = web.ready().await.resource("LogGroup").name;
    shows("starting example/web:1").await;
    let newest = t.aws.now();
    for (message, age) in [("on time", 0), ("late", 10), ("last", 0)] {
        log(&t, &group, &format!("web/{age}"), newest - SignedDuration::from_secs(age), message).await;
        shows(&format!(" {message}\n")).await;
    }

    let output = follower.output();
    assert!(output.contains("starting example/proxy:1") && output.lines().all_unique(), "{output}");
    drop(follower);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_warns_of_containers_whose_logs_it_cannot_single_out() {
    let t = Test::setup().without_operator().start().await;
    let spec = "
        containers:
          - {name: web, image: example/web:1, logConfiguration: {logDriver: awslogs, options: {awslogs-group: shared}}}
          - {name: audit, image: example/audit:1, logConfiguration: {logDriver: splunk}}";
    let web = t.worker("web", spec).await;
    t.call("logs", "CreateLogGroup", json!({"logGroupName": "shared"})).await;
    log(&t, "shared", "anyone", t.aws.now(), "hello").await;

    let both = t.cli("logs web --installation-id sandbox").await;
    assert_shows(&both.stderr, &["web has no stream prefix, so all of shared", "audit does not log to CloudWatch"]);
    assert_shows(&both.success(), &[" hello\n"]);
    let audit = t.cli("logs web -c audit --installation-id sandbox").await;
    assert_shows(&audit.failure(), &["there are no logs to read"]);

    web.delete().await;
    t.call("logs", "DeleteLogGroup", json!({"logGroupName": "shared"})).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn it_marks_a_step_and_tail_keeps_the_last_lines() {
    let t = Test::start().await;
    t.worker("web", "deployment: {preDeploy: [{name: migrate, args: [migrate]}]}").await.ready().await;

    let all = t.cli("logs web").await.success();

    let marks = Vec::from_iter(all.lines().map(|line| line.contains(" [step migrate] ")));
    assert_eq!(marks, [true, true, false], "{all}");
    assert_eq!(t.cli("logs web --tail 2").await.success(), all.split_once('\n').unwrap().1);
    assert_shows(&t.cli("logs web -o json").await.success(), &[r#""step":"migrate""#]);
    t.finish().await;
}

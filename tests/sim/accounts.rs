//! Several regions and accounts under one operator.

use futures::future::join_all;
use itertools::Itertools;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn names_are_valid_distinct_and_stable_across_namespaces_and_regions() {
    let t = Test::start().await;
    t.namespace("other", "").await;
    t.environment("europe", "region: eu-west-1").await;
    let long = "a".repeat(62);
    let (first, second) = (format!("{long}1"), format!("{long}2"));
    let names = [&first, &second, "a.b", "a-b", "other/a-b"];
    let mut services = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let spec = format!("routes: [{{paths: [/{index}]}}]");
        services.push(t.service(name, spec).await);
    }
    let states = join_all(services.iter().map(|service| service.ready())).await;

    // The same object once more, in another region, while the first one's resources remain.
    let spec = "{deletionPolicy: Retain, routes: []}";
    let at_home = t.worker("twin", spec).await;
    let at_home_state = at_home.ready().await;
    at_home.delete().await;
    let abroad = t.worker("twin", "environmentName: europe").await;
    let abroad_state = abroad.ready().await;
    assert!(abroad_state.id("Service").contains(":eu-west-1:"));
    abroad.delete().await;
    t.worker("twin", "").await.ready().await;

    let all = states.iter().chain([&at_home_state, &abroad_state]);
    let owned = all.flat_map(State::resources).filter(|it| it.ownership == "Owned" && it.kind != "ListenerRule");
    let repeated = owned.map(|it| (it.kind, it.name)).duplicates();
    assert_eq!(repeated.collect_vec(), []);

    let mark = t.settle().await;
    t.kill_operators();
    join_all(services.iter().map(|service| service.wipe_status())).await;
    t.start_operator().await;
    for (service, before) in services.iter().zip(&states) {
        assert_eq!(service.ready().await.resources(), before.resources());
    }
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}

/// A new account's id, and its role, which the test's own account may assume with the external id `agreed`.
async fn other_account(t: &Test) -> (String, String) {
    let other = t.aws.new_account();
    let trust = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow",
        "Principal": {"AWS": format!("arn:aws:iam::{}:root", t.aws.account_id())},
        "Action": ["sts:AssumeRole", "sts:TagSession"],
        "Condition": {"StringEquals": {"sts:ExternalId": "agreed"}},
    }]});
    let role = json!({"RoleName": "deployer", "AssumeRolePolicyDocument": trust.to_string()});
    let role = other.call("iam", "CreateRole", role).await.unwrap();
    let linked = json!({"AWSServiceName": "ecs.amazonaws.com"});
    other.call("iam", "CreateServiceLinkedRole", linked).await.unwrap();
    (other.account_id().to_owned(), text(&role["Role"]["Arn"]).to_owned())
}

#[tokio::test(start_paused = true)]
async fn another_account_is_reached_through_a_role_whose_credentials_are_renewed() {
    let t = Test::start().await;
    let (other, role) = other_account(&t).await;

    t.enforce_iam_policy(&format!("--installation-id sandbox --assume-role {role}")).await;

    let spec = json!({"accountId": other, "assumeRole": {"roleArn": role}});
    let environment = t.environment("other", spec).await;
    environment.wait_for("the refusal", |it| it.is("Stalled") && it.mentions(&role)).await;

    // Only AWS's own message tells this refusal from the last.
    t.aws.deny("sts:TagSession");
    environment.patch("assumeRole: {externalId: agreed}").await;
    environment.wait_for("AWS's reason", |it| it.mentions("is not authorized to perform: sts:TagSession")).await;

    t.aws.allow("sts:TagSession");
    let web = t.service("web", "environmentName: other").await;
    web.ready().await;
    let state = environment.ready().await;
    assert_eq!(state["status"]["accountId"], other);

    t.aws.expire_credentials();
    web.set_image("example/web:2").await;
    web.ready().await;

    assert!(!web.history().iter().any(|state| state.generation() == 2 && state.is("Stalled")));
    let writes = t.aws.calls().writes().into_iter();
    let accounts = writes.map(|call| call.account).unique().collect_vec();
    assert_eq!(accounts, [other]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn commands_read_another_account_through_its_environments_role() {
    let t = Test::start().await;
    let (_, role) = other_account(&t).await;
    t.environment("other", json!({"assumeRole": {"roleArn": role, "externalId": "agreed"}})).await;
    t.worker("web", "environmentName: other").await.ready().await;
    t.settle().await;
    t.kill_operators();
    t.enforce_iam_policy(&format!("--read-only --assume-role {role}")).await;

    let scaled = Test::worker_manifest("web", "{environmentName: other, replicas: 3}");
    let plan = t.cli_with_input("plan -", &scaled.to_string()).await.success();
    assert_shows(&plan, &["~ desiredCount: 1 → 3", "Plan: 1 to change."]);
    assert_shows(&t.cli("logs web").await.success(), &["starting example/worker:1"]);

    t.aws.enforce_policy(None);
    t.finish().await;
}

//! One manifest becomes a running service, follows edits, and leaves nothing behind.

use itertools::Itertools;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn every_kind_is_reported_tagged_and_destroyed() {
    let t = Test::start().await;
    let shop = t.full_stack().await.service;

    let state = shop.ready().await;

    let kinds = [
        ("Cluster", "Shared"),
        ("Subnets", "External"),
        ("ExecutionRole", "Owned"),
        ("TaskRole", "Owned"),
        ("SecurityGroup", "Owned"),
        ("LoadBalancerSecurityGroup", "Shared"),
        ("LogGroup", "Owned"),
        ("TargetGroup", "Owned"),
        ("LoadBalancer", "Shared"),
        ("Listener", "Shared"),
        ("ListenerRule", "Owned"),
        ("DnsRecord", "Shared"),
        ("TaskDefinition", "Owned"),
        ("Service", "Owned"),
    ];
    for (kind, ownership) in kinds {
        assert!(state.is(&format!("{kind}Ready")), "{kind} is not ready");
        let listed = state.resources_of(kind);
        let ownerships = listed.iter().map(|r| &r.ownership).dedup().collect_vec();
        assert_eq!(ownerships, [ownership], "{kind}");
    }

    let snapshot = t.snapshot().await;
    let taggable = |kind: &str| !matches!(kind, "Subnets" | "DnsRecord");
    for listed in state.resources().iter().filter(|r| taggable(&r.kind)) {
        let same = |r: &&Resource| r.id.trim_end_matches(":*") == listed.id.trim_end_matches(":*");
        let found = snapshot.iter().find(same);
        let tags = &found.unwrap_or_else(|| panic!("{listed:?} is not in AWS")).tags;
        let ours = |name: &str| tags.get(&format!("{GROUP}/{name}")).map(String::as_str);
        let owned = listed.ownership == "Owned";
        assert_eq!(ours("installation"), Some("sandbox"), "{listed:?}");
        assert_eq!(ours("environment"), Some("default"), "{listed:?}");
        assert_eq!(ours("service"), owned.then_some("default/shop"), "{listed:?}");
        assert_eq!(ours("created-by"), owned.then_some(state.uid()), "{listed:?}");
        assert!(tags.contains_key("cost-center"), "{listed:?}");
        assert_eq!(tags.contains_key("team"), owned && !listed.kind.ends_with("Role"), "{listed:?}");
    }

    shop.delete().await;
    t.nothing_left().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_host_gets_https_a_redirect_and_an_alias_record() {
    let t = Test::start().await;
    let stack = t.full_stack().await;

    let state = stack.service.ready().await;

    assert_eq!(state["status"]["url"], "https://shop.example.com/api");
    let listeners = t.listeners(&state.id("LoadBalancer")).await;
    assert_eq!(listeners.keys().collect_vec(), [&80, &443]);
    let (http, https) = (&listeners[&80], &listeners[&443]);
    assert_eq!(https["Certificates"][0]["CertificateArn"], stack.certificate_arn);

    let redirects = t.rules(text(&http["ListenerArn"])).await;
    assert_eq!(redirects[0]["Actions"][0]["RedirectConfig"]["Protocol"], "HTTPS");
    let forwards = t.rules(text(&https["ListenerArn"])).await;
    assert!(forwards[0]["Actions"].to_string().contains(&state.id("TargetGroup")));
    assert_shows(&forwards[0]["Conditions"].to_string(), &[r#""shop.example.com""#, r#""/api""#, r#""/api/*""#]);

    let records = t.records(&stack.zone_id).await;
    let alias = records.iter().find(|record| record["Type"] == "A").unwrap();
    let balancer = t.load_balancer(&state.id("LoadBalancer")).await;
    assert_eq!(alias["Name"], "shop.example.com.");
    assert!(text(&alias["AliasTarget"]["DNSName"]).contains(text(&balancer["DNSName"])));
    assert!(records.iter().any(|record| record["Type"] == "TXT"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn edits_reach_each_resource_in_place() {
    let t = Test::start().await;
    let shop = t.full_stack().await.service;
    let before = shop.ready().await;

    shop.patch(
        "
        cpu: 512
        logs: {retentionDays: 90}
        tags: {team: null, owner: checkout}
        taskRole:
          statements: [{effect: Allow, actions: ['s3:PutObject'], resources: ['arn:aws:s3:::shop/*']}]
        routes: [{hosts: [shop.example.com], paths: [/v2], healthCheck: {path: /healthz, intervalSeconds: 20}}]",
    )
    .await;
    let state = shop.ready().await;

    for kind in ["Service", "TargetGroup", "TaskRole", "LogGroup", "SecurityGroup"] {
        assert_eq!(state.id(kind), before.id(kind), "{kind} was replaced");
    }
    assert_eq!(state["status"]["url"], "https://shop.example.com/v2");
    assert_eq!(t.task_definition(&state).await["cpu"], "512");
    assert_eq!(t.target_group(&state.id("TargetGroup")).await["HealthCheckIntervalSeconds"], "20");
    let params = json!({"logGroupNamePrefix": state.resource("LogGroup").name});
    let logs = t.call("logs", "DescribeLogGroups", params).await;
    assert_eq!(logs["logGroups"][0]["retentionInDays"], 90);

    // The old tasks keep what they were allowed until they have stopped.
    t.settle().await;
    let statements = t.role_statements(&state.resource("TaskRole").name).await;
    let actions = statements.iter().flat_map(|s| items(&s["Action"])).collect_vec();
    assert_eq!(actions, ["s3:PutObject"]);
    let owned = t.owned_by("default/shop").await;
    for resource in owned.iter().filter(|r| r.kind != "TaskDefinition") {
        let tags = &resource.tags;
        assert_eq!(tags.contains_key("owner"), resource.kind != "Role", "{resource:?}");
        assert!(!tags.contains_key("team"), "{resource:?}");
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn ready_waits_until_this_generation_serves() {
    let t = Test::start().await;
    let web = t.service("web", "").await;
    let old = web.ready().await;

    t.aws.pause_at(Stage::ScaleUp);
    web.set_image("example/web:2").await;
    t.eventually("the rollout to start", async || {
        t.ecs_service(&old).await["taskDefinition"] != old.task_definition_arn()
    })
    .await;
    t.drift_checks(1).await;

    let during = web.observed().await;
    assert!(!during.is("Ready") && during.is("Reconciling") && during.is("Available"));
    assert_eq!(during.task_definition_arn(), old.task_definition_arn());

    // The old tasks are gone well before ECS calls a deployment complete.
    t.aws.pause_at(Stage::CleanUp);
    let handed_over = web.wait_for("the handover", |it| it["status"]["taskDefinitionArn"] != old.task_definition_arn());
    let handed_over = handed_over.await;
    assert!(!handed_over.is("Ready") && handed_over.is("Available"));

    t.aws.resume();
    let new = web.ready().await;
    let definition = t.task_definition(&new).await;
    assert_eq!(definition["containerDefinitions"][0]["image"], "example/web:2");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn events_tell_the_story_resource_by_resource() {
    let t = Test::start().await;
    let web = t.service("web", "").await;
    let state = web.ready().await;
    let mut owned = state.resources();
    owned.retain(|resource| resource.ownership == "Owned");
    assert!(owned.len() >= 7, "{owned:?}");

    let told = async |reason: &str, kind: &str, name: &str| {
        t.eventually(format!("{reason} {kind} {name}"), async || {
            let mut events = web.events().await.into_iter();
            events.any(|e| e.reason == reason && e.note.contains(kind) && e.note.contains(name))
        })
        .await
    };
    for resource in &owned {
        told("Created", &resource.kind, &resource.name).await;
    }

    web.patch("logs: {retentionDays: 7, retainOnDelete: false}").await;
    told("Updated", "LogGroup", &state.resource("LogGroup").name).await;

    web.delete().await;
    for resource in &owned {
        told("Deleted", &resource.kind, &resource.name).await;
    }
    let events = web.events().await;
    assert!(events.iter().all(|event| event.r#type == "Normal"), "{events:#?}");
    t.finish().await;
}

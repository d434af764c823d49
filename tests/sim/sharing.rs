//! What an environment's services share appears with its first user and goes with its last.

use std::collections::BTreeMap;

use futures::future::join_all;
use itertools::Itertools;

use crate::harness::*;

async fn injected_dns_name(t: &Test, state: &State) -> Option<String> {
    let definition = t.task_definition(state).await;
    let mut variables = items(&definition["containerDefinitions"][0]["environment"]).iter();
    let variable = variables.find(|variable| variable["name"] == "ECS_OPERATOR_LB_DNS")?;
    Some(text(&variable["value"]).to_owned())
}

async fn count(t: &Test, kind: &str) -> usize {
    t.snapshot().await.of_kind(kind).len()
}

/// A rule's first host and shortest path, such as `shop.example.com/api`.
fn address(rule: &Value) -> String {
    let first = |config: &str| {
        let conditions = items(&rule["Conditions"]).iter();
        let values = conditions.flat_map(|condition| items(&condition[config]["Values"]));
        values.map(text).min().unwrap_or_default()
    };
    let path = first("PathPatternConfig").trim_end_matches('*');
    let host = first("HostHeaderConfig");
    format!("{host}/{}", path.trim_start_matches('/'))
}

async fn add_rule(t: &Test, listener: &str, priority: usize, action: Value) {
    let path = format!("/foreign-{priority}");
    let paths = json!({"Values": [path, format!("{path}/*")]});
    let rule = json!({
        "ListenerArn": listener,
        "Priority": priority,
        "Conditions": [{"Field": "path-pattern", "PathPatternConfig": paths}],
        "Actions": [action],
    });
    t.call("elbv2", "CreateRule", rule).await;
}

async fn use_listener(t: &Test, listener: &str) {
    let balancer = json!({"name": "public", "existing": {"listenerArns": [listener]}});
    t.environment("default", json!({"policy": {"grants": [{"hosts": ["*"]}]}, "loadBalancers": [balancer]})).await;
}

#[tokio::test(start_paused = true)]
async fn the_first_route_makes_the_load_balancer_and_the_last_removes_it() {
    let t = Test::start().await;
    let environment = t.environment_named("default");
    environment.ready().await;
    assert!(t.aws.calls().writes().is_empty());

    let first = t.service("first", "routes: []").await;
    let state = first.ready().await;
    assert_eq!(count(&t, "Cluster").await, 1);
    assert_eq!(count(&t, "LoadBalancer").await, 0);
    assert_eq!(injected_dns_name(&t, &state).await, None);

    first.patch("routes: [{paths: [/first]}]").await;
    let state = first.ready().await;
    assert_eq!(state.resource("LoadBalancer").ownership, "Shared");
    let balancer = t.load_balancer(&state.id("LoadBalancer")).await;
    let dns_name = injected_dns_name(&t, &state).await;
    assert_eq!(dns_name.as_deref(), balancer["DNSName"].as_str());

    // The second service joins while the load balancer is being deleted.
    let deletion = t.aws.inject(Fault::on("elbv2", "DeleteLoadBalancer").hold_before());
    first.patch("routes: []").await;
    t.within_timeout("the load balancer's deletion", deletion.reached()).await;
    let second = t.service("second", "").await;
    second.observed().await;
    deletion.release();
    let state = second.ready().await;
    let balancer = t.load_balancer(&state.id("LoadBalancer")).await;
    let dns_name = injected_dns_name(&t, &state).await;
    assert_eq!(dns_name.as_deref(), balancer["DNSName"].as_str());
    assert_eq!(t.rules(&state.id("Listener")).await.len(), 1);
    environment
        .wait_for("the users to be counted", |state| {
            let users = |kind: &str| {
                let mut resources = items(&state["status"]["resources"]).iter();
                resources.find(|it| it["kind"] == kind)?["users"].as_i64()
            };
            (users("Cluster"), users("LoadBalancer")) == (Some(2), Some(1))
        })
        .await;

    second.delete().await;
    t.eventually("the load balancer to go", async || count(&t, "LoadBalancer").await == 0).await;
    assert_eq!(count(&t, "Cluster").await, 1);
    first.delete().await;
    t.nothing_left().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn twenty_services_at_once_get_lasting_priorities_beside_foreign_rules() {
    let t = Test::start().await;
    let listener = t.create_load_balancer("corporate").await.listener_arn;
    // The last two are the first that the operator would choose for a path of one segment.
    let foreign = [1, 20000, 48750, 48751];
    for priority in foreign {
        let response = json!({"StatusCode": "403", "ContentType": "text/plain"});
        let action = json!({"Type": "fixed-response", "FixedResponseConfig": response});
        add_rule(&t, &listener, priority, action).await;
    }
    use_listener(&t, &listener).await;
    let root = t.service("root", "routes: [{paths: [/]}]").await;
    root.ready().await;

    let names = (1..20).map(|n| format!("api-{n}")).collect_vec();
    let services = join_all(names.iter().map(|name| t.service(name, ""))).await;
    for service in &services {
        service.ready().await;
    }

    let priorities = async || -> BTreeMap<String, u32> {
        let rules = t.rules(&listener).await;
        let priority = |rule: &Value| text(&rule["Priority"]).parse().unwrap();
        rules.iter().map(|it| (address(it), priority(it))).collect()
    };
    let before = priorities().await;
    assert_eq!(before.len(), foreign.len() + 20);
    for name in &names {
        assert!((20000..before["/"]).contains(&before[&format!("/{name}")]));
    }

    let mark = t.settle().await;
    t.restart_operator().await;
    for (path, holder) in [("/api-7", "default/api-7"), ("/foreign-1", "did not make")] {
        let routes = json!({"routes": [{"paths": [path]}]});
        let duplicate = t.service("duplicate", routes).await;
        assert!(duplicate.stalled("Conflict").await.mentions(holder));
    }
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);
    assert_eq!(priorities().await, before);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_shared_hosts_record_and_certificate_last_until_its_last_service_is_gone() {
    let t = Test::start().await;
    let zone = t.create_hosted_zone("example.com").await;
    let wildcard = t.create_certificate("*.example.com").await;
    let own = t.create_certificate("shop.example.com").await;
    let spec = json!({
        "dns": {"hostedZoneIds": [zone]},
        "loadBalancers": [{"name": "public", "certificateArns": [wildcard]}, {"name": "internal"}],
        "policy": {"unrestricted": true},
    });
    t.environment("default", spec).await;
    let shop = |path: &str| {
        let route = json!({"hosts": ["shop.example.com"], "paths": [path], "certificateArns": [own]});
        json!({"routes": [route]})
    };
    let routes = "
        routes:
          - {name: office, loadBalancer: internal, paths: [/rest]}
          - {name: any, paths: [/a/b/c], tls: Disabled}
          - {name: wildcard, hosts: ['*.example.com'], paths: [/a/b], tls: Only, dns: false}";
    let rest = t.service("rest", routes).await.ready().await;
    let web = t.service("web", shop("/")).await;
    let state = web.ready().await;
    let api = t.service("api", shop("/api")).await;
    api.ready().await;

    let public = state.id("LoadBalancer");
    let mut balancers = rest.resources_of("LoadBalancer").into_iter();
    let internal = balancers.find(|it| it.id != public).unwrap();
    let internal = t.load_balancer(&internal.id).await;
    assert_eq!(internal["Scheme"], "internal");
    let dns_name = injected_dns_name(&t, &rest).await;
    assert_eq!(dns_name.as_deref(), internal["DNSName"].as_str());

    let listeners = t.listeners(&public).await;
    let listener = |port: u16| text(&listeners[&port]["ListenerArn"]);
    let rules = async |port: u16| {
        let describe = |it: &Value| format!("{} {}", text(&it["Actions"][0]["Type"]), address(it));
        let rules = t.rules(listener(port)).await;
        rules.iter().map(describe).collect_vec()
    };
    let http = ["redirect shop.example.com/", "forward /a/b/c"];
    let https = ["forward shop.example.com/api", "forward shop.example.com/", "forward *.example.com/a/b"];
    assert_eq!(rules(80).await, http);
    assert_eq!(rules(443).await, https);
    assert_eq!(listeners[&443]["Certificates"][0]["CertificateArn"], wildcard);

    let has_own_certificate = async || {
        let params = json!({"ListenerArn": listener(443)});
        let reply = t.call("elbv2", "DescribeListenerCertificates", params);
        reply.await.to_string().contains(&own)
    };
    let records = t.records(&zone).await;
    let types = records.iter().map(|record| text(&record["Type"]));
    assert_eq!(types.sorted().collect_vec(), ["A", "TXT"]);

    let mark = t.mark();
    web.delete().await;
    t.settle().await;
    assert!(t.writes_since(&mark).service("route53").is_empty());
    assert_eq!(t.records(&zone).await, records);
    assert!(has_own_certificate().await);

    api.delete().await;
    t.eventually("the record and the certificate to go", async || {
        t.records(&zone).await.is_empty() && !has_own_certificate().await
    })
    .await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_full_of_rules_refuses_a_service_until_there_is_room() {
    let t = Test::setup().without_operator().start().await;
    t.aws.configure(|aws| aws.rules_per_load_balancer = 2);
    t.start_operator().await;
    let first = t.service("first", "routes: [{paths: [/a, /b]}]").await;
    first.ready().await;
    let mark = t.settle().await;

    let second = t.service("second", "").await;
    assert!(second.stalled("QuotaExceeded").await.mentions("3 rules"));
    t.assert_no_aws_writes_since(&mark);

    first.delete().await;
    second.ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_full_of_target_groups_keeps_room_for_a_replacement() {
    let t = Test::start().await;
    let (vpc, mut groups) = (t.default_vpc().await, Vec::new());
    let listener = t.create_load_balancer("corporate").await.listener_arn;
    for n in 0..98 {
        let group = json!({"Name": format!("g{n}"), "Protocol": "HTTP", "Port": 80, "VpcId": vpc});
        let reply = t.call("elbv2", "CreateTargetGroup", group).await;
        let arn = &reply["TargetGroups"][0]["TargetGroupArn"];
        groups.push(json!({"TargetGroupArn": arn, "Weight": 1}));
    }
    for (index, groups) in groups.chunks(5).enumerate() {
        let action = json!({"Type": "forward", "ForwardConfig": {"TargetGroups": groups}});
        add_rule(&t, &listener, index + 1, action).await;
    }
    use_listener(&t, &listener).await;
    let last = t.service("last", "").await;
    let old = last.ready().await.id("TargetGroup");
    let mark = t.settle().await;

    let extra = t.service("extra", "").await;
    let state = extra.stalled("QuotaExceeded").await;
    assert!(state.mentions("100 target groups"));
    t.assert_no_aws_writes_since(&mark);

    last.patch("routes: [{paths: [/last], protocol: HTTPS}]").await;
    assert_ne!(last.ready().await.id("TargetGroup"), old);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_environment_in_use_can_neither_move_nor_go() {
    let t = Test::start().await;
    let environment = t.environment_named("default");
    let web = t.service("web", "").await;
    web.ready().await;
    let mark = t.settle().await;

    for (edit, what) in [
        ("loadBalancers: [{name: public, scheme: Internal}]", "scheme"),
        ("region: eu-west-1", "region"),
        ("cluster: {name: other}", "cluster"),
    ] {
        t.environment("default", edit).await;
        let state = environment.stalled("EnvironmentChanged").await;
        assert!(state.mentions(what), "{:?}", state.conditions());
        t.settle().await;
    }
    t.environment("default", "").await.ready().await;
    web.ready().await;

    environment.start_deleting().await;
    environment.reason("DeletionBlocked").await;
    t.drift_checks(1).await;
    t.assert_no_aws_writes_since(&mark);
    assert!(web.get().await.is_ready());

    web.delete().await;
    environment.gone().await;
    t.finish().await;
}

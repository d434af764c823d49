//! The manifests in `examples/`, deployed with real ids in place of their placeholders.
//!
//! Each runs under the policy that `iam-policy` prints. It becomes Ready, stays silent, survives a bad
//! image and is removed.

use itertools::Itertools;
use sandbox::aws::REGION;
use sandbox::aws::audit::Request;
use sandbox::tools;

use crate::harness::*;
use crate::invariants::{INTERNET, SERVICE_TAG};

async fn start() -> Test {
    start_with(Test::setup()).await
}

async fn start_with(setup: Setup) -> Test {
    let t = setup.without_operator().start().await;
    t.enforce_iam_policy("--installation-id sandbox").await;
    t.aws.set_image("*-crashing", Behaviour::Exit(1));
    t.aws.set_image("*-missing", Behaviour::ImageNotFound);
    t.start_operator().await;
    t
}

/// The rest of an example's life, once its services are Ready.
async fn live_on_and_finish(t: Test, services: &[&str]) {
    for name in services {
        let history = t.service_named(name).history();
        let stalled = history.iter().find(|state| state.is("Stalled"));
        assert!(stalled.is_none(), "{name} stalled on its way: {stalled:?}");
    }
    t.assert_quiet().await;
    // One at a time, since a service may wait for another.
    for name in services {
        survive_bad_images(&t, name).await;
    }
    t.assert_quiet().await;
    let deletions = t.aws.calls().into_iter().filter(|call| call.action.starts_with("Delete"));
    let deletions = deletions.filter(|call| call.action != "DeleteTaskDefinitions").join("\n");
    assert!(deletions.is_empty(), "{deletions}");

    let aws = t.aws.clone();
    t.finish().await;
    assert_eq!(denials(&aws), "");
}

async fn survive_bad_images(t: &Test, name: &str) {
    let service = t.service_named(name);
    let good = service.ready().await;
    let (image, tasks) = (text(&good["spec"]["containers"][0]["image"]), t.task_arns(&good).await);

    for (suffix, causes) in [("crashing", &["ContainerExited", "PreDeployFailed"][..]), ("missing", &["ImageNotFound"])]
    {
        service.set_image(&format!("{image}-{suffix}")).await;
        let is_back = |it: &State| it.is_stalled_for("RolledBack") && it.is("Available");
        let failed = service.wait_for("the good revision to serve again", is_back).await;
        let failure = &failed["status"]["lastFailure"];
        assert!(causes.contains(&text(&failure["reason"])), "{name}: {failure}");
        assert_eq!(failed.task_definition_arn(), good.task_definition_arn(), "{name}");
    }
    service.set_image(image).await;
    assert_eq!(service.ready().await.task_definition_arn(), good.task_definition_arn(), "{name}");

    // A daemon's task has to stop before its successor can start.
    if good["spec"]["schedulingStrategy"] != "DAEMON" {
        assert_eq!(t.task_arns(&good).await, tasks, "{name}");
        let mut later = service.history().into_iter().filter(|state| state.generation() > good.generation());
        assert!(later.all(|state| state.is("Available")), "{name}");
    }
}

async fn deploy(t: &Test, example: &str, replacements: &[(&str, &str)]) {
    t.apply_all(&read(t, example, replacements)).await;
}

fn read(t: &Test, example: &str, replacements: &[(&str, &str)]) -> String {
    let path = tools::repository().join("examples").join(example);
    let mut manifests = std::fs::read_to_string(path).unwrap();
    for (placeholder, real) in replacements {
        assert!(manifests.contains(placeholder), "{example} has no {placeholder}");
        manifests = manifests.replace(placeholder, real);
    }
    manifests.replace("111122223333", t.aws.account_id()).replace("eu-west-1", REGION)
}

#[test]
fn every_example_is_deployed_here() {
    for entry in std::fs::read_dir(tools::repository().join("examples")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_deployed = include_str!("examples.rs").contains(&format!("{name:?}"));
        assert!(is_deployed || !name.ends_with(".yaml"), "no test deploys {name}");
    }
}

#[tokio::test(start_paused = true)]
async fn hello_answers_on_the_load_balancer() {
    let t = start().await;

    deploy(&t, "hello.yaml", &[]).await;

    let hello = t.service_named("hello").ready().await;
    let balancer = t.load_balancer(&hello.id("LoadBalancer")).await;
    assert_eq!(hello["status"]["url"], format!("http://{}", text(&balancer["DNSName"])));
    live_on_and_finish(t, &["hello"]).await;
}

#[tokio::test(start_paused = true)]
async fn the_smallest_environment_is_enough_for_hello() {
    let t = start_with(Test::setup().without_environment()).await;

    deploy(&t, "environment.yaml", &[]).await;
    deploy(&t, "hello.yaml", &[]).await;

    t.service_named("hello").ready().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_worker_gets_its_secret_from_secrets_manager() {
    let t = start_with(Test::setup().values("readSecrets: true")).await;

    deploy(&t, "secret.yaml", &[]).await;

    let worker = t.service_named("billing/worker").ready().await;
    let container = &t.task_definition(&worker).await["containerDefinitions"][0];
    assert_eq!(container["secrets"][0]["name"], "TOKEN");
    live_on_and_finish(t, &["billing/worker"]).await;
}

#[tokio::test(start_paused = true)]
async fn the_web_app_migrates_once_and_serves_https() {
    let t = start().await;
    let certificate = t.create_certificate("shop.example.com").await;
    let zone = t.create_hosted_zone("example.com").await;
    let clients = t.create_security_group(&t.default_vpc().await, "database-clients").await;
    let secret = json!({"Name": "shop/database", "SecretString": r#"{"url":"postgres://db"}"#});
    let secret = t.call("secretsmanager", "CreateSecret", secret).await;

    let replacements = [
        ("arn:aws:acm:eu-west-1:111122223333:certificate/EXAMPLE", certificate.as_str()),
        ("arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop/database-AbCdEf", text(&secret["ARN"])),
        ("Z0EXAMPLE", &zone),
        ("sg-0example", &clients),
    ];
    deploy(&t, "web-app.yaml", &replacements).await;

    let web = t.service_named("shop/web").ready().await;
    assert_eq!(web["status"]["url"], "https://shop.example.com");
    let records = t.records(&zone).await;
    assert!(records.iter().any(|it| it["Name"] == "shop.example.com." && it["Type"] == "A"), "{records:?}");
    assert_eq!(t.aws.calls().action("RunTask").succeeded().mentioning("migrate").len(), 1);
    assert_eq!(t.snapshot().await.of_kind("ScalingPolicy").len(), 1);

    let worker = t.service_named("shop/worker").ready().await;
    let providers = &t.ecs_service(&worker).await["capacityProviderStrategy"];
    assert_eq!(providers[0]["capacityProvider"], "FARGATE_SPOT");
    let container = &t.task_definition(&worker).await["containerDefinitions"][0];
    assert!(items(&container["environment"]).contains(&json!({"name": "QUEUE_NAME", "value": "orders"})));
    assert_eq!(container["secrets"][0]["valueFrom"], format!("{}:url::", text(&secret["ARN"])));

    let nightly = t.cron_job_named("shop/nightly");
    assert!(nightly.ready().await["status"]["nextScheduleTime"].is_string());
    nightly.patch("schedule: '*/10 * * * *'").await;
    nightly.wait_for("a success", |it| it["status"]["lastSuccessfulTime"].is_string()).await;
    assert_eq!(t.aws.calls().action("RunTask").succeeded().mentioning("send-reports").len(), 1);
    nightly.patch("suspend: true").await;
    live_on_and_finish(t, &["shop/web", "shop/worker"]).await;
}

#[tokio::test(start_paused = true)]
async fn two_teams_share_a_load_balancer_but_no_host() {
    let t = start().await;
    let vpc = t.default_vpc().await;
    let two_zones = &t.subnets_of(&vpc).await[..2];
    let listener = t.create_load_balancer_in("corporate", &vpc, two_zones).await.listener_arn;

    let placeholder = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:listener/app/corporate/EXAMPLE/EXAMPLE";
    deploy(&t, "two-teams.yaml", &[(placeholder, &listener)]).await;

    let mut groups = Vec::new();
    for name in ["billing/api", "billing/web", "search/web"] {
        let state = t.service_named(name).ready().await;
        assert_eq!(state.resource("LoadBalancer").ownership, "External");
        groups.push(state.id("TargetGroup"));
    }
    let rules = t.rules(&listener).await;
    let priorities = rules.iter().map(|rule| text(&rule["Priority"]).parse::<u32>().unwrap()).collect_vec();
    assert!(priorities.iter().all(|it| (20_000..=29_999).contains(it)), "{priorities:?}");
    let place = |group: &String| rules.iter().position(|rule| rule["Actions"].to_string().contains(group)).unwrap();
    assert!(place(&groups[0]) < place(&groups[1]));

    let intruding = "{environmentName: shared, routes: [{loadBalancer: corporate, hosts: [pay.billing.example.com]}]}";
    t.service("search/intruder", intruding).await.stalled("PolicyDenied").await;
    live_on_and_finish(t, &["billing/api", "billing/web", "search/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn the_canary_gives_a_new_image_a_tenth_of_the_traffic_first() {
    let t = start().await;
    t.aws.set_alarm("checkout-5xx", false);
    deploy(&t, "canary.yaml", &[]).await;
    let checkout = t.service_named("checkout");
    let first = checkout.ready().await;

    t.aws.pause_at(Stage::TrafficShift);
    deploy(&t, "canary.yaml", &[("nginx:1.27", "nginx:1.28")]).await;

    t.eventually("a tenth of the traffic to shift", async || {
        let rules = t.rules(&first.id("Listener")).await;
        let groups = items(&rules[0]["Actions"][0]["ForwardConfig"]["TargetGroups"]).iter();
        let weights = groups.map(|it| text(&it["Weight"]).parse::<u32>().unwrap()).sorted().collect_vec();
        matches!(weights[..], [new, old] if new > 0 && old == 9 * new)
    })
    .await;
    t.aws.resume();
    assert_ne!(checkout.ready().await.task_definition_arn(), first.task_definition_arn());
    live_on_and_finish(t, &["checkout"]).await;
}

#[tokio::test(start_paused = true)]
async fn ec2_runs_a_web_service_and_a_daemon() {
    let t = start().await;
    t.call("ecs", "CreateCluster", "clusterName: fleet").await;
    t.aws.add_ec2_capacity("fleet", 2).unwrap();

    deploy(&t, "ec2.yaml", &[("my-cluster", "fleet")]).await;

    let web = t.service_named("platform/web").ready().await;
    assert_eq!(t.target_group(&web.id("TargetGroup")).await["TargetType"], "instance");
    let daemon = t.service_named("platform/node-exporter").ready().await;
    assert_eq!(t.ecs_service(&daemon).await["schedulingStrategy"], "DAEMON");
    assert_eq!(t.task_arns(&daemon).await.len(), 2);
    live_on_and_finish(t, &["platform/web", "platform/node-exporter"]).await;
}

/// Applies an example's namespace, and then its other objects in an order that follows from `seed`.
async fn deploy_shuffled(t: &Test, example: &str, seed: u64) {
    let manifests = read(t, example, &[("Z0EXAMPLE", &t.create_hosted_zone("example.com").await)]);
    let mut documents = manifests.split("---\n").collect_vec();
    fastrand::Rng::with_seed(seed).shuffle(&mut documents[1..]);
    t.apply_all(&documents.join("---\n")).await;
}

#[tokio::test(start_paused = true)]
async fn five_services_call_each_other_behind_https_in_whatever_order_they_are_applied() {
    let names = ["store/ui", "store/catalog", "store/carts", "store/checkout", "store/orders"];
    for seed in 0..4 {
        let t = start().await;
        deploy_shuffled(&t, "microservices.yaml", seed).await;
        for name in names {
            t.service_named(name).ready().await;
        }

        for name in names {
            let state = t.service_named(name).get().await;
            let deployments = t.call_on_service(&state, "ListServiceDeployments", "{}").await;
            assert_eq!(items(&deployments["serviceDeployments"]).len(), 1, "{name}");
            for url in items(&state["spec"]["containers"][0]["env"]).iter().map(|it| text(&it["value"])) {
                let gap = t.aws.view(|aws| {
                    let services = aws.services();
                    let client = services.iter().find(|it| aws.tag(it.arn, SERVICE_TAG) == Some(name)).unwrap();
                    aws.call(&client.tasks.iter().collect_vec(), url.trim_start_matches("http://"), 80).gap
                });
                assert_eq!(gap, None, "{name} calls {url}");
            }
        }
        let page = t.aws.view(|aws| aws.send(&Request::get(INTERNET, "store.example.com", 80, "/")));
        assert!(page.gap.is_none() && page.is_over_tls && !page.is_untrusted, "{:?}", page.gap);
        live_on_and_finish(t, if seed == 0 { &names } else { &[] }).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_broker_takes_tcp_and_keeps_its_admin_pages_behind_a_login() {
    for seed in 0..3 {
        let t = start_with(Test::setup().values("readSecrets: true")).await;
        deploy_shuffled(&t, "broker.yaml", seed).await;
        t.service_named("messaging/broker").ready().await;

        let send = |client, host, port| t.aws.view(|aws| aws.send(&Request::get(client, host, port, "/")));
        assert_eq!(send([172, 31, 0, 9].into(), "mq.example.com", 5672).gap, None);
        assert!(send(INTERNET, "mq.example.com", 5672).gap.is_some());
        let admin = send(INTERNET, "admin.example.com", 80);
        assert!(admin.gap.is_none() && admin.login.is_some() && !admin.is_untrusted, "{:?}", admin.gap);
        live_on_and_finish(t, &["messaging/broker"]).await;
    }
}

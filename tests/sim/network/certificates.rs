//! Certificates that the environment gets from ACM.

use super::*;

fn host(name: &str) -> Value {
    routes(&format!("{{hosts: [{name}]}}"))
}

fn requests(sim: &Simulation) -> usize {
    sim.t.aws.calls().action("RequestCertificate").succeeded().len()
}

fn validation_records(sim: &Simulation) -> Vec<Resource> {
    sim.t.aws.snapshot().iter().filter(|it| is_validation_record(it)).cloned().collect()
}

fn caa_record(name: &str, issuer: &str) -> Value {
    json!({"Name": name, "Type": "CAA", "TTL": 60, "ResourceRecords": [{"Value": format!("0 issue \"{issuer}\"")}]})
}

#[tokio::test(start_paused = true)]
async fn a_host_is_all_that_https_takes() {
    let sim = start(ISSUING).await;

    sim.apply_as_planned(Test::service_manifest(WEB, host("shop.example.com"))).await;
    sim.deploy("default/blog", host("blog.example.com")).await;

    assert_eq!(sim.fetch("http://shop.example.com"), "default/web over TLS");
    assert_eq!(sim.fetch("https://blog.example.com"), "default/blog over TLS");
    assert_eq!(sim.state(WEB)["status"]["url"], "https://shop.example.com");
    assert!(sim.state(WEB).is("CertificateReady"));
    assert_eq!(requests(&sim), 1);

    sim.delete(&sim.state(WEB)).await;
    sim.rest().await;
    assert_eq!(sim.owned("Certificate").len(), 1);
    sim.delete(&sim.state("default/blog")).await;
    sim.until("the certificate to go", || sim.owned("Certificate").is_empty()).await;
    assert_eq!(validation_records(&sim).len(), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_host_that_a_given_certificate_covers_gets_no_other() {
    let sim = start(&format!("{{{ISSUING}, {CERTIFIED}}}")).await;

    sim.deploy(WEB, host("shop.example.com, example.com")).await;

    assert_eq!(sim.owned("Certificate").iter().map(|it| &it.name).collect_vec(), ["example.com"]);
    assert_eq!(sim.fetch("http://example.com"), "default/web over TLS");
    assert_eq!(sim.fetch("http://shop.example.com"), "default/web over TLS");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn plain_http_serves_until_https_can() {
    let sim = start("").await;
    sim.deploy(WEB, host("shop.example.com")).await;
    let (seen, tasks) = (sim.follow_url("http://shop.example.com"), sim.t.task_arns(&sim.state(WEB)).await);

    sim.environment("default", ISSUING).await;
    assert_eq!(sim.outcome(WEB).await, "Ready");

    assert_eq!(seen.all(), ["default/web", "default/web over TLS"]);
    assert_eq!(sim.t.task_arns(&sim.state(WEB)).await, tasks);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_certificate_holds_up_only_its_route_and_says_why() {
    let sim = start(ISSUING).await;
    let zone = sim.scenery.get("ZONE");
    sim.t.change_record(zone, "CREATE", caa_record("bank.example.com", "other.test")).await;
    sim.deploy("default/shop", host("shop.example.com")).await;

    let both = "{name: a, hosts: [www.bank.example.com]}, {name: b, hosts: [www.example.com]}";
    sim.service(WEB, routes(both)).await;

    sim.assert_outcome(WEB, "CertificateFailed", "CAA").await;
    assert_eq!(sim.fetch("http://www.bank.example.com"), "default/web");
    assert_eq!(sim.fetch("http://www.example.com"), "default/web over TLS");
    assert!(sim.state("default/shop").is_ready());
    sim.service(WEB, with_image(routes(both), "example/web:2")).await;
    sim.pass(Duration::from_mins(120)).await;
    sim.t.serves(&sim.state(WEB), "example/web:2").await;
    assert_eq!(requests(&sim), 2);

    sim.t.change_record(zone, "DELETE", caa_record("bank.example.com", "other.test")).await;
    sim.handle(&sim.state("default")).annotate("reconcile", "1").await;
    sim.until("HTTPS", || sim.state(WEB).is_ready()).await;
    assert_eq!(sim.fetch("http://www.bank.example.com"), "default/web over TLS");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_is_not_delegated_is_named_as_the_cause() {
    let sim = start(ISSUING).await;
    sim.t.aws.configure(|aws| aws.undelegated_zones = ["example.com".into()].into());

    sim.service(WEB, host("shop.example.com")).await;
    sim.pass(Duration::from_mins(15)).await;
    assert_eq!(sim.fetch("http://shop.example.com"), "default/web");
    assert!(sim.state(WEB).is("Available") && !sim.state(WEB).is("CertificateReady"));
    sim.assert_outcome(WEB, "CertificateFailed", "not delegated").await;

    sim.t.aws.configure(|aws| aws.undelegated_zones.clear());
    sim.until("HTTPS", || sim.state(WEB).is_ready()).await;
    assert_eq!(sim.fetch("http://shop.example.com"), "default/web over TLS");
    assert_eq!(requests(&sim), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_hundred_hosts_that_share_no_wildcard_fit_one_load_balancer() {
    let sim = start(ISSUING).await;
    let name = |number: usize| format!("www.team-{number}.example.com");

    // The first come one by one, which is the worst case, and the rest together.
    for group in 0..25 {
        let hosts = (0..4).map(|index| name(4 * group + index)).join(", ");
        sim.service(&format!("default/s{group}"), host(&hosts)).await;
        if group < 8 {
            sim.rest().await;
        }
    }
    sim.rest().await;

    for number in 0..100 {
        let expected = format!("default/s{} over TLS", number / 4);
        assert_eq!(sim.fetch(&format!("http://{}", name(number))), expected);
    }
    assert!(sim.objects().iter().all(State::is_ready));
    assert!(sim.owned("Certificate").len() <= 25, "{}", sim.owned("Certificate").len());
    assert!(requests(&sim) <= 50, "{}", requests(&sim));
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_the_request_makes_no_second_certificate() {
    let sim = start(ISSUING).await;
    sim.kill_operator_after("RequestCertificate");
    sim.service(WEB, host("shop.example.com")).await;
    sim.until("the crash", || !sim.operator_is_running()).await;
    sim.spare_operator();

    // By now ACM has forgotten the token.
    sim.pass(Duration::from_mins(70)).await;
    sim.start_operator().await;
    sim.until("HTTPS", || sim.state(WEB).is_ready()).await;

    assert_eq!(requests(&sim), 1);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn certificates_that_keep_vanishing_do_not_use_up_the_quota() {
    let t = Test::start().await;
    let dns = json!({"hostedZoneIds": [t.create_hosted_zone("example.com").await], "issueCertificates": true});
    let environment = t.environment("default", json!({"dns": dns})).await;
    t.aws.configure(|aws| aws.undelegated_zones = ["example.com".into()].into());
    t.service(WEB, host(&(0..9).map(|number| format!("www.team-{number}.example.com")).join(", "))).await;

    for round in 0..40 {
        tokio::time::sleep(Duration::from_mins(10)).await;
        for certificate in t.snapshot().await.of_kind("Certificate") {
            t.call("acm", "DeleteCertificate", json!({"CertificateArn": certificate.id})).await;
        }
        if round % 10 == 0 {
            t.restart_operator().await;
        }
    }

    let requests = t.aws.calls().action("RequestCertificate").succeeded().len();
    assert!((140..=152).contains(&requests), "{requests}");
    assert!(environment.stalled("QuotaExceeded").await.mentions("yearly quota"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_given_certificate_serves_until_an_issued_one_can() {
    let sim = start(ISSUING).await;
    let tls = "{name: db, loadBalancer: edge, protocol: TLS, hosts: [db.example.com]";
    let spec = |given: &str| routes(&format!("{{name: web, hosts: [shop.example.com]{given}}}, {tls}{given}}}"));
    sim.deploy(WEB, spec(", certificateArns: [$CERTIFICATE_A]")).await;
    sim.deploy("default/other", routes("{hosts: [a.eu.example.com], certificateArns: [$CERTIFICATE_B]}")).await;
    let seen = ["http://shop.example.com", "https://shop.example.com", "tcp://db.example.com:443"]
        .map(|url| sim.follow_url(url));

    sim.deploy(WEB, spec("")).await;

    assert!(seen.iter().all(|it| it.all() == ["default/web over TLS"]), "{:?}", seen.map(|it| it.all()));
    assert!(!format!("{:?}", sim.owned("Listener")).contains(sim.scenery.get("CERTIFICATE_A")));
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn https_goes_on_beside_a_pending_certificate_and_while_acm_cannot_be_read() {
    let sim = start(ISSUING).await;
    let given =
        "{name: a, hosts: [a.eu.example.com], certificateArns: [$CERTIFICATE_B]}, {name: b, hosts: [shop.example.com]}";
    sim.deploy(WEB, routes(given)).await;
    let seen = ["http://a.eu.example.com", "http://shop.example.com"].map(|url| sim.follow_url(url));

    sim.t.aws.configure(|aws| aws.undelegated_zones = ["example.com".into()].into());
    sim.service(WEB, routes(&format!("{given}, {{name: c, hosts: [b.eu.example.com, www.new.example.com]}}"))).await;
    sim.pass(Duration::from_mins(10)).await;
    let plain = sim.follow_url("http://www.new.example.com");
    sim.t.aws.deny("acm:*");
    sim.pass(Duration::from_mins(15)).await;
    sim.t.aws.allow("acm:*");

    assert!(seen.iter().all(|it| it.all() == ["default/web over TLS"]), "{:?}", seen.map(|it| it.all()));
    assert_eq!(plain.all(), [WEB]);
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_certificate_is_kept_renewable_and_attached() {
    let sim = start(ISSUING).await;
    sim.deploy(WEB, host("shop.example.com, example.com")).await;
    let [record] = &validation_records(&sim)[..] else { panic!("a wildcard shares the record of its parent") };

    let change = json!({"Changes": [{"Action": "DELETE", "ResourceRecordSet": record.config}]});
    sim.drift(
        "route53",
        "ChangeResourceRecordSets",
        json!({"HostedZoneId": sim.scenery.get("ZONE"), "ChangeBatch": change}),
    )
    .await;
    assert_eq!(validation_records(&sim), std::slice::from_ref(record));

    let https = sim.owned("Listener").into_iter().find(|it| it.name.ends_with(":443")).unwrap();
    let extra = json!([{"CertificateArn": https.config["ExtraCertificates"][0]}]);
    sim.drift("elbv2", "RemoveListenerCertificates", json!({"ListenerArn": https.id, "Certificates": extra})).await;
    for host in ["example.com", "shop.example.com"] {
        assert_eq!(sim.fetch(&format!("https://{host}")), "default/web over TLS");
    }

    sim.t.aws.configure(|aws| {
        aws.undelegated_zones = ["example.com".into()].into();
        aws.certificates_are_due_for_renewal = true;
    });
    sim.disturb_unseen();
    sim.assert_outcome("default", "CertificateFailed", "cannot be renewed").await;
    assert_eq!(sim.fetch("http://shop.example.com"), "default/web over TLS");
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn the_default_certificate_gives_way_when_its_last_user_leaves() {
    let sim = start(ISSUING).await;
    sim.deploy(WEB, host("www.first.example.com")).await;
    sim.deploy("default/blog", host("www.second.example.com")).await;
    let seen = sim.follow_url("https://www.second.example.com");

    sim.delete(&sim.state(WEB)).await;
    sim.until("its certificate to go", || sim.owned("Certificate").len() == 1).await;

    assert_eq!(seen.all(), ["default/blog over TLS"]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn certificates_go_when_the_environment_stops_issuing_them() {
    let sim = start(ISSUING).await;
    sim.deploy(WEB, host("shop.example.com")).await;

    sim.environment("default", "dns: null").await;

    sim.until("the certificate to go", || sim.owned("Certificate").is_empty()).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn orphans_finds_a_certificate_and_a_redirect_that_a_forced_removal_leaves() {
    let t = Test::start().await;
    let dns = json!({"hostedZoneIds": [t.create_hosted_zone("example.com").await], "issueCertificates": true});
    let environment = t.environment("default", json!({"dns": dns})).await;
    let web = t.service(WEB, host("shop.example.com")).await;
    web.ready().await;
    let shared = environment.ready().await;

    t.kill_operators();
    shop::force_away(&web).await;
    shop::force_away(&environment).await;

    let listed = t.cli("orphans --installation-id sandbox -o json").await.stdout;
    assert_shows(&listed, &[&shared.id("Certificate"), &shared.id("HttpsRedirect")]);
    t.abandon();
}

#[tokio::test(start_paused = true)]
async fn a_host_keeps_its_given_certificate_while_a_sibling_awaits_their_wildcard() {
    let sim = start(ISSUING).await;
    let [shop, blog] =
        [sim.t.create_certificate("shop.example.com").await, sim.t.create_certificate("blog.example.com").await];
    let spec = |hosts: &str, given: &str| {
        let both = format!("hosts: [{hosts}], certificateArns: [{given}]");
        routes(&format!("{{name: web, {both}}}, {{name: tls, loadBalancer: edge, protocol: TLS, dns: false, {both}}}"))
    };
    sim.deploy(WEB, spec("shop.example.com, blog.example.com", &format!("'{shop}', '{blog}'"))).await;
    let seen = ["http://shop.example.com", "http://blog.example.com"].map(|url| sim.follow_url(url));
    sim.t.aws.configure(|aws| aws.undelegated_zones = ["example.com".into()].into());

    sim.service(WEB, spec("shop.example.com, blog.example.com, new.example.com", "")).await;
    sim.pass(Duration::from_mins(15)).await;

    assert!(seen.iter().all(|it| it.all() == ["default/web over TLS"]), "{:?}", seen.map(|it| it.all()));
    assert_eq!(sim.fetch("http://new.example.com"), WEB);
    let with_both = |it: &&Resource| [&shop, &blog].iter().all(|arn| it.config.to_string().contains(*arn));
    assert_eq!(sim.owned("Listener").iter().filter(with_both).count(), 2);
    sim.delete_everything().await;
}

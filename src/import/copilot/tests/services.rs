//! Routes, discovery, scaling and the environment that they need.

use super::*;

const CERTIFICATES: &str = "http: {public: {certificates: [arn:public]}, private: {certificates: [arn:private]}}";

#[test]
fn rules_become_routes_with_copilots_defaults() {
    let usual = "[{name: http, port: 80, deregistrationDelaySeconds: 60, healthCheck: \
        {path: /, intervalSeconds: 30, healthyThreshold: 5, unhealthyThreshold: 2, successCodes: '200'}}]";
    let proxy = "http: {target_container: proxy}\nsidecars: {proxy: {image: a, port: 443}}";
    let cases = [
        ("", "routes", usual),
        ("http: {alias: ''}", "routes", usual),
        ("http: true", "routes", usual),
        ("http: {path: /}", "routes", usual),
        ("http: {path: api/}", "routes/0/paths", "[/api]"),
        ("http: {healthcheck: up}", "routes/0/healthCheck/path", "/up"),
        ("http: {healthcheck: {grace_period: 2m}}", "healthCheckGracePeriodSeconds", "120"),
        ("http: {version: gRPC}", "routes/0/healthCheck/successCodes", "null"),
        ("http: {target_port: 81}", "containers/0/ports/1", "{containerPort: 81}"),
        ("http: {allowed_source_ips: [10.0.0.0/8, 0.0.0.0/0]}", "routes/0/match", "null"),
        (proxy, "routes/0/protocol", "HTTPS"),
        (proxy, "discovery/srvPort", "443"),
        ("http: {stickiness: true, additional_rules: [{path: a}]}", "routes/1/stickiness", "{}"),
        ("deployment: {rolling: recreate}", "deployment", "{minimumHealthyPercent: 0, maximumPercent: 100}"),
    ];
    check(WEB, "web", &cases);
}

#[test]
fn a_rule_is_split_where_one_route_cannot_say_it() {
    let plain = import(WEB, "http: {alias: a.example.com, redirect_to_https: false}");
    assert_eq!(plain.each("/web/routes", "tls"), yaml("[Only, Disabled]"));

    let sources = import(WEB, "http: {alias: a.example.com, path: a, allowed_source_ips: [a, b, c]}");
    assert_eq!(sources.each("/web/routes", "match"), yaml("[{sourceCidrs: [a, b]}, {sourceCidrs: [c]}]"));
    assert_eq!(sources.each("/web/routes", "name"), yaml("[http, http-sources-2]"));
}

#[test]
fn a_tls_listener_shows_that_every_service_has_a_domain() {
    let game = "name: game\ntype: Load Balanced Web Service\nimage: {location: game, port: 80}\n";
    let imported = try_import(&[(game, "http: false\nnlb: {port: 443/tls}"), (WEB, "http: {path: /}")]).unwrap();
    assert_eq!(imported.at("/web/routes/0/hosts"), yaml("[web.prod.shop.<APP_DOMAIN>]"));
}

#[test]
fn an_additional_tls_listener_gets_a_host_and_a_certificate() {
    let imported = import(WEB, "nlb: {port: 80, additional_listeners: [{port: 443/tls}]}");
    assert_eq!(imported.each("/web/routes", "name"), yaml("[tcp-80, tls-443]"));
    assert_eq!(imported.at("/web/routes/1/hosts"), yaml("[web-nlb.prod.shop.<APP_DOMAIN>]"));
    assert_eq!(imported.at("/shop-prod/dns/issueCertificates"), true);
}

#[test]
fn grpc_without_a_certificate_is_noted() {
    import(BACKEND, "http: {path: /, version: grpc}").assert_note("only over HTTPS");
}

#[test]
fn hosts_get_a_zone_and_a_certificate_but_no_record_yet() {
    let issued = |zone| format!("{{hostedZoneIds: [{zone}], issueCertificates: true}}");
    let cases = [
        ("", WEB, "http: {alias: shop.com}", "shop.com", issued("<DOMAIN_HOSTED_ZONE_ID>")),
        ("", WEB, "http: {alias: a.shop.example.com}", "a.shop.example.com", issued("<APP_HOSTED_ZONE_ID>")),
        ("", WEB, "http: {version: grpc}", "web.prod.shop.<APP_DOMAIN>", issued("<ENVIRONMENT_HOSTED_ZONE_ID>")),
        ("", WEB, "nlb: {port: 443/tls}", "web-nlb.prod.shop.<APP_DOMAIN>", issued("<ENVIRONMENT_HOSTED_ZONE_ID>")),
        (CERTIFICATES, WEB, "http: {alias: [{name: a.com, hosted_zone: Z1}]}", "a.com", "{hostedZoneIds: [Z1]}".into()),
        (CERTIFICATES, BACKEND, "http: {alias: a.com}", "a.com", "null".into()),
        (
            "",
            BACKEND,
            "http: {path: /}",
            "api.prod.shop.internal",
            "{hostedZoneIds: [<INTERNAL_HOSTED_ZONE_ID>]}".into(),
        ),
    ];
    for (environment, start, rest, host, dns) in cases {
        let imported = try_import(&[(ENVIRONMENT, environment), (start, rest)]).unwrap();
        let route = imported.at(if start == WEB { "/web/routes/0" } else { "/api/routes/0" });
        assert_eq!((&route["hosts"], &route["dns"]), (&json!([host]), &json!(false)), "{rest}");
        assert_eq!(imported.at("/shop-prod/dns"), yaml(&dns), "{rest}");
    }
}

#[test]
fn two_services_with_one_path_show_that_there_is_a_domain() {
    let other = WEB.replace("name: web", "name: other");
    let imported = try_import(&[(WEB, "http: {path: /}"), (&other, "http: {path: /}")]).unwrap();
    assert_eq!(imported.at("/other/routes/0/hosts/0"), "other.prod.shop.<APP_DOMAIN>");
}

#[test]
fn an_imported_load_balancer_is_an_existing_one() {
    let imported = import(WEB, "http: {alb: 'arn:aws:elasticloadbalancing:r:1:loadbalancer/app/Edge/1', path: /}");
    assert_eq!(imported.at("/web/routes/0/loadBalancer"), "imported-edge");
    assert_eq!(imported.at("/shop-prod/loadBalancers/2/existing/listenerArns/1"), "<IMPORTED_EDGE_HTTPS_LISTENER_ARN>");
    imported.assert_note("http.alb: a route is a Conflict");
}

#[test]
fn listeners_lead_to_the_ports_that_copilot_chooses() {
    let sidecar = "nlb: {port: 25, target_container: a}\nsidecars: {a: {image: a, port: 2525}}";
    let cases = [
        ("nlb: {port: 25}", "routes/0/port", "25"),
        ("nlb: {port: 25}", "routes/0/loadBalancer", "web-nlb"),
        ("nlb: {port: 25}", "routes/1", "null"),
        ("nlb: {port: 25}", "containers/0/ports", "[{containerPort: 25}, {containerPort: 80}]"),
        ("nlb: {port: 25}", "healthCheckGracePeriodSeconds", "60"),
        ("nlb: {port: 25, target_port: 80}", "containers/0/ports", "[{containerPort: 80}]"),
        ("nlb: {port: 80/udp}", "containers/0/ports", "[{containerPort: 80, protocol: UDP}]"),
        ("nlb: {port: 80/udp}", "routes/0/healthCheck/port", "80"),
        ("nlb: {port: 53/TCP_UDP}", "routes/0/protocol", "TCP"),
        (sidecar, "routes/0/port", "2525"),
    ];
    check(WEB, "web", &cases);
}

#[test]
fn service_connect_servers_name_their_clients() {
    let connect = "network: {connect: true}";
    let imported =
        try_import(&[(BACKEND, "network: {connect: {alias: orders}}"), (WORKER, connect), (WEB, "")]).unwrap();
    assert_eq!(imported.at("/api/serviceConnect"), yaml("{services: [{port: target, dnsName: orders}]}"));
    assert_eq!(imported.at("/api/network/allowFrom"), yaml("[{service: {name: worker}}]"));
    assert_eq!(imported.at("/worker/serviceConnect"), json!({}));
    assert_eq!(imported.at("/worker/discovery"), Value::Null);
    assert_eq!(imported.at("/web/serviceConnect"), Value::Null);
}

#[test]
fn count_is_read_in_all_its_forms() {
    let spot = "[{capacityProvider: FARGATE_SPOT, weight: 1}]";
    let cooldowns =
        "count: {range: 1-2, cooldown: {in: 30s}, requests: 9, cpu_percentage: {value: 1, cooldown: {in: 40s}}}";
    let cases = [
        ("", "replicas", "1"),
        ("count: 0", "replicas", "0"),
        ("count: {spot: 2}", "capacityProviderStrategy", spot),
        ("count: {range: {min: 1, max: 9, spot_from: 1}}", "capacityProviderStrategy", spot),
        ("count: {range: {min: 3, max: 9, spot_from: 3}}", "capacityProviderStrategy/1/base", "2"),
        (
            "count: {range: 1-4, memory_percentage: 80, response_time: 1.5s}",
            "autoscaling",
            "{minReplicas: 1, maxReplicas: 4, memoryPercent: 80, responseTime: {milliseconds: 1500}, \
             scaleInCooldownSeconds: 120, scaleOutCooldownSeconds: 60}",
        ),
        (cooldowns, "autoscaling/scaleInCooldownSeconds", "40"),
        (
            "http: {additional_rules: [{path: a}]}\ncount: {range: 1-2, requests: 9}",
            "autoscaling/requests/route",
            "http",
        ),
    ];
    check(WEB, "web", &cases);
    import(WEB, cooldowns).assert_note("one cooldown for scaling in, the longest: 40s");

    let backlog = "count: {range: 0-5, queue_delay: {acceptable_latency: 1s, msg_processing_time: 300ms}}
subscribe: {topics: [{name: a, service: b, queue: true}]}";
    let cases = [
        (backlog, "autoscaling/queue/messagesPerTask", "4"),
        (backlog, "autoscaling/additionalQueues/0/nameFrom/stackOutput/resource", "baEventsQueue"),
    ];
    check(WORKER, "worker", &cases);
}

#[test]
fn the_environment_keeps_what_it_imports() {
    let vpc = "network: {vpc: {id: vpc-1, subnets: {public: [{id: subnet-1}], private: [{id: subnet-2}]}}}";
    let cases = [
        ("", "network", "{vpcId: <VPC_ID>}"),
        (
            "",
            "policy",
            "{unrestricted: true, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop-prod}}}",
        ),
        (vpc, "network", "{vpcId: vpc-1, subnets: {ids: [subnet-2]}}"),
        (
            vpc,
            "loadBalancers",
            "[{name: public, subnets: {ids: [subnet-1]}}, {name: internal, subnets: {ids: [subnet-2]}}]",
        ),
        (CERTIFICATES, "loadBalancers/1/certificateArns", "['arn:private']"),
        ("http: {public: {ingress: {source_ips: [10.0.0.0/8]}}}", "loadBalancers/0/allowedCidrs", "[10.0.0.0/8]"),
        (
            "http: {public: {access_logs: {bucket_name: logs}}}",
            "loadBalancers/0/attributes",
            "{access_logs.s3.enabled: 'true', access_logs.s3.bucket: logs}",
        ),
    ];
    check(ENVIRONMENT, "shop-prod", &cases);
}

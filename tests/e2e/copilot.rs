//! The way out of Copilot that docs/migrating.md describes, from a folder to the cut-over.

use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::Mutex;
use sandbox::aws::audit::{Change, Request};
use sandbox::aws::{REGION, Stack};

use crate::harness::*;

const HOST: &str = "shop.example.com";
/// What the fixture's manifests name.
const CERTIFICATE: &str = "arn:aws:acm:eu-west-1:123456789012:certificate/11111111-2222-3333-4444-555555555555";
const ZONE: &str = "Z0123456789ABCDEFGHIJ";

fn put_stack(t: &Test, name: &str, [outputs, exports, resources]: [Value; 3]) -> String {
    let strings = |map| serde_json::from_value(map).unwrap();
    t.aws.put_stack(name, Stack { outputs: strings(outputs), exports: strings(exports), resources: strings(resources) })
}

/// Makes what Copilot's stacks would hold, and returns the environment's security group.
async fn deploy_with_copilot(t: &Test, vpc: &str, zone: &str) -> String {
    let public = t.subnets_of(vpc).await[..2].join(",");
    let private = t.add_subnet(vpc, "172.31.200.0/24", "us-east-1a", Egress::Nat, "").await;
    let group = t.create_security_group(vpc, "environment").await;
    t.create_load_balancer("copilot").await;
    let balancer = t.call("elbv2", "DescribeLoadBalancers", "Names: [copilot]").await["LoadBalancers"][0].take();
    let alias = json!({"DNSName": balancer["DNSName"], "HostedZoneId": balancer["CanonicalHostedZoneId"], "EvaluateTargetHealth": true});
    t.change_record(zone, "CREATE", json!({"Name": HOST, "Type": "A", "AliasTarget": alias})).await;
    let exports = json!({
        "shop-prod-EnvironmentSecurityGroup": group,
        "shop-prod-PublicSubnets": public,
        "shop-prod-PrivateSubnets": private,
        "shop-prod-ReportsBucket": "reports",
    });
    put_stack(t, "shop-prod", [json!({"PublicLoadBalancerDNSName": balancer["DNSName"]}), exports, json!({})]);

    t.put_parameter("/copilot/shop/prod/secrets/session-key", "key").await;
    t.create_aws_secret("shop/payments", json!({"token": "token"})).await;
    let outputs = json!({
        "OrdersTableName": "orders",
        "SigningKey": t.create_aws_secret("signing", json!({})).await["ARN"],
        "CacheSecurityGroup": t.create_security_group(vpc, "cache").await,
    });
    let addons = put_stack(t, "shop-prod-orders-AddonsStack-1A", [outputs, json!({}), json!({})]);
    let queue = t.call("sqs", "CreateQueue", "QueueName: shop-prod-mailer-EventsQueue-1A").await;

    let cloud_map = async |action, params| t.call("servicediscovery", action, params).await;
    let operation = cloud_map("CreatePrivateDnsNamespace", json!({"Name": "prod.shop.local", "Vpc": vpc})).await;
    let namespace = cloud_map("GetOperation", operation).await["Operation"]["Targets"]["NAMESPACE"].take();
    for name in ["web", "orders", "mailer"] {
        let records = json!({"DnsRecords": [{"Type": "A", "TTL": 10}, {"Type": "SRV", "TTL": 10}]});
        let registry =
            cloud_map("CreateService", json!({"Name": name, "NamespaceId": namespace, "DnsConfig": records})).await;
        let role = format!("shop-prod-{name}-TaskRole-1A");
        t.create_task_role(&role).await;
        let resources = json!({"TaskRole": role, "AddonsStack": addons, "EventsQueue": queue["QueueUrl"]});
        let outputs = json!({"DiscoveryServiceARN": registry["Service"]["Arn"]});
        put_stack(t, &format!("shop-prod-{name}"), [outputs, json!({}), resources]);
    }
    group
}

#[tokio::test]
async fn an_application_moves_in_whole_and_its_host_never_stops_resolving() {
    let t = Test::setup().without_environment().start().await;
    let (vpc, zone) = (t.default_vpc().await, t.create_hosted_zone("example.com").await);
    let group = deploy_with_copilot(&t, &vpc, &zone).await;
    t.exempt(|resource| resource.name.starts_with(HOST));

    let imported = t.cli("import tests/cli/fixtures --copilot-env prod").await;
    assert_shows(&imported.stderr, &["<VPC_ID>", "<WEB_IMAGE>", "App Runner", "dns.adoptRecords"]);
    let manifests = (imported.success().replace("<VPC_ID>", &vpc).replace("<WEB_IMAGE>", "example/web:1"))
        .replace("<AWS_REGION>", REGION)
        .replace("<AWS_ACCOUNT_ID>", t.aws.account_id())
        .replace(CERTIFICATE, &t.create_certificate(HOST).await)
        .replace(ZONE, &zone);
    t.cli_with_input("validate -", &manifests).await.success();
    t.namespace("shop-prod", "").await;
    t.kubectl_with_input("apply -f -", &manifests).await.success();

    for name in ["mailer", "orders", "web"] {
        let state = t.service_named(&format!("shop-prod/{name}")).ready().await;
        assert!(t.ecs_service(&state).await["networkConfiguration"].to_string().contains(&group), "{name}");
    }
    t.cron_job_named("shop-prod/report").ready().await;
    assert!(t.aws.calls().action("ChangeResourceRecordSets").is_empty());

    // At each change to the zone: where a request ends, by the record as it then is.
    let ends = Arc::new(Mutex::new(Vec::new()));
    let seen = ends.clone();
    t.aws.audit(move |view, change| {
        if matches!(change, Change::Write { service: "route53", by_test: false, .. }) {
            let delivery = view.send(&Request::get(Ipv4Addr::new(203, 0, 113, 1), HOST, 443, "/"));
            seen.lock().push((delivery.recipients.len(), delivery.is_untrusted));
        }
    });
    let (web, mark) = (t.service_named("shop-prod/web"), t.mark());
    let cut_over = manifests
        .replace("      dns: false\n", "")
        .replace("  dns:\n", &format!("  dns:\n    adoptRecords: [{HOST}]\n"));
    t.kubectl_with_input("apply -f -", &cut_over).await.success();
    web.wait_for("its record", |it| it.is_ready() && !it.resources_of("DnsRecord").is_empty()).await;

    assert_eq!(*ends.lock(), [(2, false)]);
    assert!(t.writes_since(&mark).action("RegisterTaskDefinition").is_empty());
    t.finish().await;
}

//! IPv6 and web ACLs.

use super::*;

fn public(fields: &str) -> Value {
    Test::environment_manifest(
        "default",
        merged(
            crate::simulation::Scenery::environment("default"),
            format!("loadBalancers: [{{name: public, {fields}}}]").into_value(),
        ),
    )
}

fn record_types(sim: &Simulation) -> Vec<String> {
    let records = sim.t.aws.snapshot().filter(|it| it.kind == "DnsRecord" && it.name.starts_with("www."));
    records.iter().map(|it| text(&it.config["Type"]).to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_becomes_dual_stack_in_place_and_goes_back() {
    let sim = start("").await;
    sim.deploy(WEB, routes("{hosts: [www.example.com]}")).await;
    let (balancer, seen) = (sim.state(WEB).id("LoadBalancer"), sim.follow_url("http://www.example.com"));
    let address_type = || sim.owned("LoadBalancer").remove(0).config["IpAddressType"].take();

    sim.apply_as_planned(public("ipAddressType: dualstack")).await;
    assert_eq!(address_type(), "dualstack");
    assert_eq!(record_types(&sim), ["A", "AAAA"]);
    assert!(sim.t.ingress(&sim.state("default").id("LoadBalancerSecurityGroup")).await.join(" ").contains("::/0"));

    sim.apply_as_planned(public("")).await;
    assert_eq!((address_type(), record_types(&sim)), ("ipv4".into(), vec!["A".into()]));
    assert_eq!(seen.all(), [WEB]);

    sim.apply_as_planned(public("ipAddressType: dualstack")).await;
    sim.drift("elbv2", "SetIpAddressType", json!({"LoadBalancerArn": balancer, "IpAddressType": "ipv4"})).await;
    assert_eq!(address_type(), "dualstack");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn dual_stack_needs_subnets_with_ipv6() {
    let t = Test::start().await;
    t.environment("default", "loadBalancers: [{name: public, ipAddressType: dualstack}]").await;

    let service = t.service("web", "").await;

    service.wait_for("the cause", |it| it.is("Stalled") && it.mentions("IPv6")).await;
    assert_eq!(t.aws.calls().action("CreateLoadBalancer").len(), 0);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_web_acl_comes_before_the_first_request_and_is_changed_repaired_and_removed() {
    let sim = start("loadBalancers: [{name: public, webAclArn: $WEB_ACL_A}]").await;
    let acl = || sim.owned("LoadBalancer").remove(0).config["WebAcl"].take();
    sim.deploy(WEB, "").await;
    let first = |action| sim.t.aws.calls().succeeded().into_iter().position(|call| call.action == action).unwrap();
    assert!(first("AssociateWebACL") < first("CreateListener"));
    assert!(sim.state("default").is("WebAclReady"));

    sim.apply_as_planned(public("webAclArn: $WEB_ACL_B")).await;
    sim.drift("wafv2", "DisassociateWebACL", json!({"ResourceArn": sim.state(WEB).id("LoadBalancer")})).await;
    assert_eq!(acl(), sim.scenery.get("WEB_ACL_B"));

    sim.apply_as_planned(public("")).await;
    assert_eq!(acl(), Value::Null);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_web_acl_that_someone_else_has_associated_stays() {
    let sim = start("").await;
    sim.deploy(WEB, "").await;

    let association =
        json!({"ResourceArn": sim.state(WEB).id("LoadBalancer"), "WebACLArn": sim.scenery.get("WEB_ACL_A")});
    sim.drift("wafv2", "AssociateWebACL", association).await;

    assert_eq!(sim.owned("LoadBalancer")[0].config["WebAcl"], sim.scenery.get("WEB_ACL_A"));
    sim.delete_everything().await;
}

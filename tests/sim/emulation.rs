//! The networks and zones that the harness makes in the emulated AWS.

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn subnets_have_sizes_and_zones_and_a_name_may_have_two_hosted_zones() {
    let t = Test::setup().without_environment().without_operator().start().await;
    let vpc = t.create_vpc("10.0.0.0/16").await;
    let a = t.add_subnet(&vpc, "10.0.0.0/24", "us-east-1a", Egress::Public, "{kubernetes.io/role/elb: '1'}").await;
    let b = t.add_subnet(&vpc, "10.0.1.0/27", "us-east-1b", Egress::Public, "").await;
    let small = t.add_subnet(&vpc, "10.0.2.0/28", "us-east-1b", Egress::Nat, "").await;
    let full = t.add_subnet(&vpc, "10.0.3.0/27", "us-east-1b", Egress::Isolated, "").await;
    let local = t.add_subnet(&vpc, "10.0.4.0/24", LOCAL_ZONE, Egress::Public, "").await;
    t.aws.occupy_addresses(&full, 20);

    for (other, refusal) in [(&small, "IP space"), (&full, "IP space"), (&local, "Local Zones")] {
        let outcome = t.aws.call("elbv2", "CreateLoadBalancer", json!({"Name": "no", "Subnets": [a, other]})).await;
        assert!(outcome.unwrap_err().message.contains(refusal), "{refusal}");
    }
    t.create_load_balancer_in("yes", &vpc, &[a.clone(), b]).await;
    let describe = async |id| t.call("ec2", "DescribeSubnets", json!({"SubnetIds": [id]})).await["subnetSet"][0].take();
    assert_eq!(describe(&a).await["availableIpAddressCount"], "250");
    assert_eq!(describe(&a).await["tagSet"][0]["key"], "kubernetes.io/role/elb");
    assert_eq!(describe(&local).await["availabilityZone"], LOCAL_ZONE);
    for (zone, kind) in [("us-east-1a", "availability-zone"), (LOCAL_ZONE, "local-zone")] {
        let reply = t.call("ec2", "DescribeAvailabilityZones", json!({"ZoneNames": [zone]})).await;
        assert_eq!(reply["availabilityZoneInfo"][0]["zoneType"], kind);
    }

    let public = t.create_hosted_zone("example.test").await;
    let private = t.create_private_zone("example.test", &vpc).await;
    let public = t.call("route53", "GetHostedZone", json!({"Id": public})).await;
    let private = t.call("route53", "GetHostedZone", json!({"Id": private})).await;
    assert_eq!(public["HostedZone"]["Config"]["PrivateZone"], "false");
    assert_eq!(private["HostedZone"]["Config"]["PrivateZone"], "true");
    assert_eq!(private["VPCs"], json!([{"VPCId": vpc, "VPCRegion": "us-east-1"}]));
    t.finish().await;
}

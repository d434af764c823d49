//! Records a fixture from a release. Run it in a checkout of that release, whose chart it installs:
//!
//! ```sh
//! E2E_FIXTURE=NAME E2E_OPERATOR=/path/to/ecs-operator scripts/test --test e2e upgrade::record -- --ignored
//! ```
//!
//! Then add a test that loads it. A fixture is never recorded again from a later release.

use sandbox::aws::REGION;

use super::fixture::{Account, Cluster, Fixture, Request, id_at};
use super::load::{all_steady, cluster_uid, revision_name, send_when_ready};
use super::{CRASHING, revisions, service, set_tag};
use crate::harness::*;

/// Where the reply to each call has an id that AWS made up.
const IDS: [(&str, &str); 20] = [
    ("acm RequestCertificate", "/CertificateArn"),
    ("application-autoscaling RegisterScalableTarget", "/ScalableTargetARN"),
    ("ec2 AllocateAddress", "/allocationId"),
    ("ec2 CreateInternetGateway", "/internetGateway/internetGatewayId"),
    ("ec2 CreateNatGateway", "/natGateway/natGatewayId"),
    ("ec2 CreateRouteTable", "/routeTable/routeTableId"),
    ("ec2 CreateSecurityGroup", "/groupId"),
    ("ec2 CreateSubnet", "/subnet/subnetId"),
    ("ec2 CreateVpc", "/vpc/vpcId"),
    ("ecs CreateService", "/service/deployments/0/id"),
    ("ecs UpdateService", "/service/deployments/0/id"),
    ("elbv2 CreateListener", "/Listeners/0/ListenerArn"),
    ("elbv2 CreateLoadBalancer", "/LoadBalancers/0/DNSName"),
    ("elbv2 CreateLoadBalancer", "/LoadBalancers/0/LoadBalancerArn"),
    ("elbv2 CreateRule", "/Rules/0/RuleArn"),
    ("elbv2 CreateTargetGroup", "/TargetGroups/0/TargetGroupArn"),
    ("route53 CreateHostedZone", "/HostedZone/Id"),
    ("secretsmanager CreateSecret", "/ARN"),
    ("servicediscovery CreateService", "/Service/Id"),
    ("servicediscovery ListNamespaces", "/Namespaces/0/Id"),
];

#[tokio::test]
#[ignore = "writes a fixture, from the release that E2E_OPERATOR names"]
async fn record_a_fixture() {
    let name = std::env::var("E2E_FIXTURE").expect("E2E_FIXTURE names the fixture");
    assert!(std::env::var_os("E2E_OPERATOR").is_some(), "E2E_OPERATOR names the released binary");
    let t = Test::setup().values("readSecrets: true").without_environment().start().await;
    let crashing_images = format!("*:{CRASHING}");
    t.aws.set_image(&crashing_images, Behaviour::Exit(1));

    let mut others = Others { t: &t, requests: Vec::new(), manifests: include_str!("shop.yaml").to_owned() };
    others.prepare_account().await;
    let mut objects = Vec::new();
    for manifest in items(&others.manifests.into_value()) {
        let object = t.apply(manifest.clone()).await;
        if manifest.get("spec").is_some() {
            object.ready().await;
        }
        objects.push(object);
    }
    make_history(&t).await;
    t.kill_operators();

    let mut stored = Vec::new();
    for object in objects {
        stored.push(lasting_part(object.get().await.0));
    }
    for revision in revisions(&t).await {
        assert_eq!(revision["metadata"]["name"], revision_name(&revision));
        stored.push(lasting_part(revision));
    }
    let (id, by_operator) = (t.aws.account_id().to_owned(), operators_requests(&t).await);
    let aws = Account { id, crashing_images, by_others: others.requests, by_operator };
    Fixture { aws, kubernetes: Cluster { uid: cluster_uid(&t).await, objects: stored } }.write(&name);
    t.abandon();
}

async fn make_history(t: &Test) {
    set_tag(&service(t, "checkout"), "2").await;
    service(t, "checkout").ready().await;

    set_tag(&service(t, "stock"), CRASHING).await;
    service(t, "stock").stalled("RolledBack").await;

    let before = service(t, "worker").get().await;
    t.secret("shop/queue", "PASSWORD: second").await;
    service(t, "worker").redeployed_since(&before).await;

    all_steady(t).await;
    t.drift_checks(1).await;
    t.assert_quiet().await;
}

/// Leaves out what the API server fills in, but for the UIDs and generations that something else refers to.
fn lasting_part(object: Value) -> Value {
    let mut metadata = json!({"creationTimestamp": null, "managedFields": null, "resourceVersion": null});
    if object["kind"] != "EcsService" && object["kind"] != "EcsEnvironment" {
        metadata["uid"] = Value::Null;
        metadata["generation"] = Value::Null;
        return merged(object, json!({"metadata": metadata, "spec": null, "status": null}));
    }
    merged(object, json!({"metadata": metadata}))
}

async fn operators_requests(t: &Test) -> Vec<Request> {
    let mut requests = Vec::new();
    // ECS forgets a task an hour after it has stopped, so an upgrade finds no trace of a step but its tag.
    for call in t.aws.calls().writes().succeeded().into_iter().filter(|call| call.action != "RunTask") {
        let reply = call.reply.expect("a write that has succeeded has a reply");
        requests.push(answered(format!("{} {}", call.service, call.action), call.params, &reply));
        // Its reply has only the id of an operation.
        if call.action == "CreatePrivateDnsNamespace" {
            let listed = t.call("servicediscovery", "ListNamespaces", "").await;
            requests.push(answered("servicediscovery ListNamespaces".to_owned(), json!({}), &listed));
        }
    }
    requests
}

fn answered(call: String, params: Value, reply: &Value) -> Request {
    let pointers = IDS.iter().filter(|(name, _)| *name == call).map(|(_, pointer)| *pointer);
    let ids = pointers.map(|pointer| (pointer.to_owned(), id_at(reply, pointer).to_owned())).collect();
    Request { call, params, ids }
}

/// Makes and records what is in the account before the operator.
struct Others<'t> {
    t: &'t Test,
    requests: Vec<Request>,
    /// The text of `shop.yaml`, with what has been made so far filled in.
    manifests: String,
}

impl Others<'_> {
    async fn prepare_account(&mut self) {
        self.fill_in("ACCOUNT", &self.t.aws.account_id().into());
        let zone = self.make("route53 CreateHostedZone", "{Name: example.com, CallerReference: shop}").await;
        self.fill_in("ZONE", &text(&zone).replace("/hostedzone/", "").into());
        let request = "{DomainName: '*.example.com', ValidationMethod: DNS}";
        let certificate = self.make("acm RequestCertificate", request).await;
        self.fill_in("CERTIFICATE", &certificate);

        let vpc = self.make("ec2 CreateVpc", "CidrBlock: 10.0.0.0/16").await;
        self.fill_in("VPC", &vpc);
        let gateway = self.make("ec2 CreateInternetGateway", "").await;
        self.make("ec2 AttachInternetGateway", json!({"InternetGatewayId": gateway, "VpcId": vpc})).await;
        let public = self.subnets(&vpc, 0, "kubernetes.io/role/elb", json!({"GatewayId": gateway})).await;
        let address = self.make("ec2 AllocateAddress", "Domain: vpc").await;
        let nat = self.make("ec2 CreateNatGateway", json!({"SubnetId": public[0], "AllocationId": address})).await;
        let private = self.subnets(&vpc, 10, "kubernetes.io/role/internal-elb", json!({"NatGatewayId": nat})).await;
        self.legacy_service(&vpc, &private[..2]).await;
    }

    /// One in each of three zones. Only two have the tag, so a release that chose by it would choose differently.
    async fn subnets(&mut self, vpc: &Value, first_range: usize, tag: &str, way_out: Value) -> Vec<Value> {
        let table = self.make("ec2 CreateRouteTable", json!({"VpcId": vpc})).await;
        let route = merged(json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"}), way_out);
        self.make("ec2 CreateRoute", route).await;
        let mut subnets = Vec::new();
        for (index, letter) in ['a', 'b', 'c'].into_iter().enumerate() {
            let (cidr, zone) = (format!("10.0.{}.0/24", first_range + index), format!("{REGION}{letter}"));
            let subnet = json!({"VpcId": vpc, "CidrBlock": cidr, "AvailabilityZone": zone});
            let subnet = self.make("ec2 CreateSubnet", subnet).await;
            self.make("ec2 AssociateRouteTable", json!({"RouteTableId": table, "SubnetId": subnet})).await;
            subnets.push(subnet);
        }
        self.make("ec2 CreateTags", json!({"Resources": subnets[..2], "Tags": [{"Key": tag, "Value": "1"}]})).await;
        subnets
    }

    /// The service to adopt, in a cluster and behind a load balancer of its own.
    async fn legacy_service(&mut self, vpc: &Value, subnets: &[Value]) {
        let group = json!({"VpcId": vpc, "GroupName": "legacy", "Description": "legacy"});
        let group = self.make("ec2 CreateSecurityGroup", group).await;
        let members =
            json!({"IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080, "UserIdGroupPairs": [{"GroupId": group}]});
        self.make("ec2 AuthorizeSecurityGroupIngress", json!({"GroupId": group, "IpPermissions": [members]})).await;
        let balancer = json!({"Name": "legacy", "Scheme": "internal", "Subnets": subnets, "SecurityGroups": [group]});
        let balancer = self.make("elbv2 CreateLoadBalancer", balancer).await;
        let targets = json!({"Name": "legacy", "VpcId": vpc, "Protocol": "HTTP", "Port": 8080, "TargetType": "ip"});
        let targets = self.make("elbv2 CreateTargetGroup", targets).await;
        let listener = json!({
            "LoadBalancerArn": balancer, "Protocol": "HTTP", "Port": 80,
            "DefaultActions": [{"Type": "forward", "TargetGroupArn": targets}],
        });
        self.make("elbv2 CreateListener", listener).await;

        self.make("ecs CreateCluster", "clusterName: old").await;
        let definition = json!({
            "family": "legacy", "cpu": "256", "memory": "512",
            "networkMode": "awsvpc", "requiresCompatibilities": ["FARGATE"],
            "containerDefinitions": [
                {"name": "legacy", "image": "example/legacy:1", "portMappings": [{"containerPort": 8080}]},
            ],
        });
        self.make("ecs RegisterTaskDefinition", definition).await;
        let service = json!({
            "cluster": "old", "serviceName": "legacy", "taskDefinition": "legacy",
            "launchType": "FARGATE", "desiredCount": 2,
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": subnets, "securityGroups": [group]}},
            "loadBalancers": [{"targetGroupArn": targets, "containerName": "legacy", "containerPort": 8080}],
        });
        self.make("ecs CreateService", service).await;
        all_steady(self.t).await;

        self.fill_in("TARGET_GROUP", &targets);
        self.fill_in("SECURITY_GROUP", &group);
        self.fill_in("SUBNET_A", &subnets[0]);
        self.fill_in("SUBNET_B", &subnets[1]);
    }

    /// Returns the whole id or ARN of what the call made, if it made something that has one.
    async fn make(&mut self, call: &str, params: impl Yaml) -> Value {
        let unanswered = Request { call: call.to_owned(), params: params.into_value(), ids: Default::default() };
        let reply = send_when_ready(self.t, &unanswered, unanswered.params.clone()).await;
        let request = answered(unanswered.call, unanswered.params, &reply);
        let made = request.ids.keys().next_back().and_then(|pointer| reply.pointer(pointer)).cloned();
        self.requests.push(request);
        made.unwrap_or_default()
    }

    fn fill_in(&mut self, name: &str, value: &Value) {
        self.manifests = self.manifests.replace(&format!("@{name}@"), text(value));
    }
}

//! What other people have made in the account and the cluster, and what images do.

use std::collections::BTreeMap;

use sandbox::aws::REGION;

use crate::harness::*;

/// Its tasks exit, in a service and in a step.
pub const CRASHING_IMAGE: &str = "example/crashing:1";
pub const MISSING_IMAGE: &str = "example/missing:1";
pub const UNHEALTHY_IMAGE: &str = "example/unhealthy:1";
/// These answer the health checks `/old` and `/new` respectively, and `/admin`.
pub const OLD_IMAGE: &str = "example/old:1";
pub const NEW_IMAGE: &str = "example/new:1";
/// A pre-deploy step with this argument exits with 1, whatever its image.
pub const FAILING_STEP: &str = "fail";

/// The ids of the things that a manifest can name as `$NAME`.
pub struct Scenery(BTreeMap<String, String>);

impl Scenery {
    pub(super) async fn build(t: &Test) -> Self {
        t.aws.set_image("example/crashing:*", Behaviour::Exit(1));
        t.aws.set_image("example/missing:*", Behaviour::ImageNotFound);
        t.aws.set_image("example/unhealthy:*", Behaviour::responds_with(500));
        t.aws.set_image("example/old:*", Behaviour::serves(["/old", "/admin"]));
        t.aws.set_image("example/new:*", Behaviour::serves(["/new", "/admin"]));
        t.aws.set_command(FAILING_STEP, Behaviour::Exit(1));

        let mut scenery = Self(BTreeMap::new());
        scenery.add("ACCOUNT", t.aws.account_id());
        scenery.add("REGION", REGION);
        let account = t.aws.account_id();
        scenery.add("QUEUE", &format!("https://sqs.{REGION}.amazonaws.com/{account}/ecs-operator-sandbox-events"));
        scenery.add_network(t).await;
        for (name, key) in [("a", "A"), ("b", "B")] {
            scenery.add_workload_inputs(t, name, key).await;
        }
        t.put_stack_for("a", scenery.get("SECRET_A"), scenery.get("GROUP"), scenery.get("REGISTRY")).await;
        t.put_stack_for("b", scenery.get("SECRET_B"), scenery.get("BACKEND_GROUP"), scenery.get("REGISTRY")).await;
        scenery.add("ECS_ROLE", &t.create_ecs_role("ecs").await);
        for namespace in ["default", "shop", "blog"] {
            t.namespace(namespace, json!({"team": namespace})).await;
            for (name, key) in [("a", "A"), ("b", "B")] {
                t.config_map(&format!("{namespace}/{name}"), json!({key: name})).await;
                t.secret(&format!("{namespace}/{name}"), json!({key: name})).await;
            }
        }
        let root = json!({"AWS": format!("arn:aws:iam::{}:root", t.aws.account_id())});
        let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": root, "Action": ["sts:AssumeRole", "sts:TagSession"]}]});
        let role = json!({"RoleName": "operator", "AssumeRolePolicyDocument": trust.to_string()});
        scenery.add("OPERATOR_ROLE", text(&t.call("iam", "CreateRole", role).await["Role"]["Arn"]));
        t.call("ecs", "CreateCluster", "clusterName: fleet").await;
        t.aws.add_ec2_capacity("fleet", 3).unwrap();
        t.call("logs", "CreateLogGroup", "logGroupName: /ecs-operator/sandbox/default/default/foreign").await;
        scenery
    }

    async fn add_network(&mut self, t: &Test) {
        let vpc = t.default_vpc().await;
        let subnets = t.subnets_of(&vpc).await;
        t.call("ec2", "CreateTags", json!({"Resources": subnets, "Tags": [{"Key": "tier", "Value": "all"}]})).await;
        t.call("ec2", "AssociateVpcCidrBlock", json!({"VpcId": vpc, "AmazonProvidedIpv6CidrBlock": true})).await;
        for (index, id) in subnets.iter().enumerate() {
            let range = format!("2001:db8:0:{index}::/64");
            t.call("ec2", "AssociateSubnetCidrBlock", json!({"SubnetId": id, "Ipv6CidrBlock": range})).await;
        }
        self.add("SUBNET_A", &subnets[0]);
        self.add("SUBNET_B", &subnets[1]);
        let group = t.create_security_group(&vpc, "foreign").await;
        t.call("ec2", "CreateTags", json!({"Resources": [group], "Tags": [{"Key": "role", "Value": "db"}]})).await;
        self.add("GROUP", &group);
        self.add("VPC", &vpc);

        let zone = t.create_hosted_zone("example.com").await;
        let record = "{Name: foreign.example.com, Type: A, TTL: 60, ResourceRecords: [{Value: 192.0.2.1}]}";
        t.change_record(&zone, "CREATE", record.into_value()).await;
        self.add("ZONE", &zone);
        self.add("CERTIFICATE_A", &t.create_certificate("*.example.com").await);
        self.add("CERTIFICATE_B", &t.create_certificate("*.eu.example.com").await);

        let balancer = t.create_load_balancer("borrowed").await;
        let http = json!({"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]});
        let opening = json!({"GroupId": balancer.security_group_id, "IpPermissions": [http]});
        t.call("ec2", "AuthorizeSecurityGroupIngress", opening).await;
        let rule = json!({
            "ListenerArn": balancer.listener_arn,
            "Priority": 30000,
            "Conditions": [{"Field": "path-pattern", "PathPatternConfig": {"Values": ["/foreign"]}}],
            "Actions": [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "200"}}],
        });
        t.call("elbv2", "CreateRule", rule).await;
        self.add("LISTENER", &balancer.listener_arn);

        let backend = t.create_backend("backend", 8080).await;
        self.add("TARGET_GROUP", &backend.target_group_arn);
        self.add("BACKEND_GROUP", &backend.security_group_id);

        let call = async |action, params| t.call("servicediscovery", action, params).await;
        let operation = call("CreatePrivateDnsNamespace", json!({"Name": "foreign.internal", "Vpc": vpc})).await;
        let namespace = call("GetOperation", operation).await["Operation"]["Targets"]["NAMESPACE"].take();
        let records = json!({"DnsRecords": [{"Type": "A", "TTL": 10}]});
        let registry =
            call("CreateService", json!({"Name": "a", "NamespaceId": namespace, "DnsConfig": records})).await;
        self.add("REGISTRY", text(&registry["Service"]["Arn"]));
    }

    async fn add_workload_inputs(&mut self, t: &Test, name: &str, key: &str) {
        t.put_parameter(&format!("/{name}"), name).await;
        t.call("logs", "CreateLogGroup", json!({"logGroupName": format!("foreign-{name}")})).await;
        t.aws.set_alarm(name, false);
        let acl = t.call("wafv2", "CreateWebACL", json!({"Name": name})).await;
        self.add(&format!("WEB_ACL_{key}"), text(&acl["Summary"]["ARN"]));
        let secret = t.create_aws_secret(name, json!({name: "value"})).await;
        self.add(&format!("SECRET_{key}"), text(&secret["ARN"]));
        self.add(&format!("VERSION_{key}"), text(&secret["VersionId"]));
        self.add(&format!("ROLE_{key}"), &t.create_task_role(name).await);
        let everything =
            json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
        let boundary = json!({"PolicyName": format!("boundary-{name}"), "PolicyDocument": everything.to_string()});
        self.add(&format!("BOUNDARY_{key}"), text(&t.call("iam", "CreatePolicy", boundary).await["Policy"]["Arn"]));
    }

    fn add(&mut self, name: &str, id: &str) {
        self.0.insert(name.to_owned(), id.to_owned());
    }

    pub fn get(&self, name: &str) -> &str {
        &self.0[name]
    }

    /// Replaces each `$NAME` in a document's strings.
    pub fn fill_in(&self, document: &Value) -> Value {
        let filled = self.0.iter().fold(document.to_string(), |text, (name, id)| text.replace(&format!("${name}"), id));
        serde_json::from_str(&filled).unwrap()
    }

    /// An environment with a load balancer of each sort, DNS and Cloud Map, that lets services name anything.
    pub fn environment(name: &str) -> Value {
        json!({
            "loadBalancers": [
                {"name": "public"},
                {"name": "internal"},
                {"name": "edge", "type": "Network"},
                {"name": "borrowed", "existing": {"listenerArns": ["$LISTENER"]}},
            ],
            "dns": {"hostedZoneIds": ["$ZONE"]},
            "discovery": {"namespace": format!("{name}.internal")},
            "policy": {"unrestricted": true},
        })
    }

    /// Whether a spec has an image or a step that always fails.
    pub fn cannot_work(spec: &Value) -> bool {
        let is_bad = |image: &str| ["crashing", "missing", "unhealthy"].iter().any(|it| image.contains(it));
        let mut steps = items(&spec["deployment"]["preDeploy"]).iter();
        items(&spec["containers"]).iter().any(|it| is_bad(text(&it["image"])))
            || steps.any(|it| it["args"][0] == FAILING_STEP)
    }
}

//! Whatever is changed or deleted behind the operator's back is put right.

use sandbox::aws::Snapshot;

use crate::harness::*;

/// A settled full stack, and ways to damage it.
struct Vandal<'t> {
    t: &'t Test,
    shop: Object<'t>,
    zone_id: String,
    intact: Value,
    load_balancers: Vec<String>,
}

impl<'t> Vandal<'t> {
    async fn of(t: &'t Test) -> Self {
        let stack = t.full_stack().await;
        Self::of_service(t, stack.service, stack.zone_id).await
    }

    async fn of_service(t: &'t Test, shop: Object<'t>, zone_id: String) -> Self {
        shop.ready().await;
        t.settle().await;
        let snapshot = t.snapshot().await;
        let (intact, load_balancers) = (snapshot.normalised(), dns_names(&snapshot));
        Self { t, shop, zone_id, intact, load_balancers }
    }

    /// Does the damage while the operator cannot look, then expects AWS to become as it was.
    async fn repaired(&self, what: &str, damage: impl AsyncFnOnce(&State)) {
        let t = self.t;
        let state = self.shop.ready().await;
        t.operator().pause();
        damage(&state).await;
        assert!(!self.differences().await.is_empty(), "{what} changed nothing");
        t.operator().resume();

        t.eventually(format!("the repair of {what}"), async || {
            let differences = self.differences().await;
            if differences.is_empty() { Ok(()) } else { Err(differences) }
        })
        .await;
        // Lets the status catch up with the ids of whatever was made again.
        t.settle().await;
    }

    /// The same for one call, whose parameters come from the service's state.
    async fn call(&self, service: &str, action: &str, params: impl FnOnce(&State) -> Value) {
        let damage = async |state: &State| drop(self.t.call(service, action, params(state)).await);
        self.repaired(action, damage).await;
    }

    async fn differences(&self) -> Vec<String> {
        let snapshot = self.t.snapshot().await;
        let (mut intact, mut now) = (self.intact.clone(), snapshot.normalised());
        // A new load balancer has a new DNS name, which the digest of a task definition covers.
        if dns_names(&snapshot) != self.load_balancers {
            for resource in [&mut intact, &mut now].into_iter().flat_map(|it| it.as_object_mut().unwrap().values_mut())
            {
                resource["tags"][format!("{GROUP}/definition")].take();
            }
        }
        let (intact, now) = (intact.as_object().unwrap(), now.as_object().unwrap());
        let added = now.keys().filter(|key| !intact.contains_key(*key));
        let changed = intact.iter().filter(|(key, was)| now.get(*key) != Some(was));
        changed
            .map(|(key, was)| format!("{key} was {was} and is {}", json!(now.get(key))))
            .chain(added.map(|key| format!("{key} is new")))
            .collect()
    }

    async fn https_listener(&self) -> String {
        let balancer = self.shop.get().await.id("LoadBalancer");
        text(&self.t.listeners(&balancer).await[&443]["ListenerArn"]).to_owned()
    }

    async fn forwarding_rule(&self) -> String {
        let rules = self.t.rules(&self.https_listener().await).await;
        text(&rules[0]["RuleArn"]).to_owned()
    }
}

fn dns_names(snapshot: &Snapshot) -> Vec<String> {
    snapshot.of_kind("LoadBalancer").iter().map(|balancer| text(&balancer.config["DNSName"]).to_owned()).collect()
}

fn teapot() -> Value {
    let response = json!({"StatusCode": "418", "ContentType": "text/plain"});
    json!([{"Type": "fixed-response", "FixedResponseConfig": response}])
}

#[tokio::test(start_paused = true)]
async fn roles() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let policy = |statement| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let anything = policy(json!({"Effect": "Allow", "Action": "*", "Resource": "*"}));
    let trusting_ec2 = policy(json!({
        "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"},
    }));
    let state = v.shop.get().await;
    let roles = ["ExecutionRole", "TaskRole"].map(|kind| state.resource(kind).name);

    v.repaired("trust, policy and tags", async |_| {
        for role in &roles {
            let params = json!({"RoleName": role, "PolicyDocument": trusting_ec2});
            t.call("iam", "UpdateAssumeRolePolicy", params).await;
            let listed = t.call("iam", "ListRolePolicies", json!({"RoleName": role})).await;
            let name = &listed["PolicyNames"][0];
            let params = json!({"RoleName": role, "PolicyName": name, "PolicyDocument": anything});
            t.call("iam", "PutRolePolicy", params).await;
            t.call("iam", "UntagRole", json!({"RoleName": role, "TagKeys": ["team"]})).await;
        }
    })
    .await;
    v.repaired("added policies and a boundary", async |_| {
        let (role, admin) = (&roles[1], "arn:aws:iam::aws:policy/AdministratorAccess");
        t.call("iam", "AttachRolePolicy", json!({"RoleName": role, "PolicyArn": admin})).await;
        t.call("iam", "PutRolePolicy", json!({"RoleName": role, "PolicyName": "more", "PolicyDocument": anything}))
            .await;
        t.call("iam", "PutRolePermissionsBoundary", json!({"RoleName": role, "PermissionsBoundary": admin})).await;
    })
    .await;
    v.repaired("removed policies", async |_| {
        for role in &roles {
            t.delete_role_policies(role).await;
        }
    })
    .await;
    v.repaired("deleted roles", async |_| {
        for role in &roles {
            t.delete_role_by_hand(role).await;
        }
    })
    .await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn security_groups() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let state = v.shop.get().await;
    let (tasks, balancer) = (state.id("SecurityGroup"), state.id("LoadBalancerSecurityGroup"));
    let anywhere = json!([{"CidrIp": "0.0.0.0/0"}]);
    let tcp = |port: u16| json!([{"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": anywhere}]);
    let from_balancer = json!([{
        "IpProtocol": "tcp", "FromPort": 8080, "ToPort": 8080,
        "UserIdGroupPairs": [{"GroupId": balancer}],
    }]);
    let everything = json!([{"IpProtocol": "-1", "IpRanges": anywhere}]);

    for (action, group, rules) in [
        ("RevokeSecurityGroupIngress", &tasks, from_balancer),
        ("RevokeSecurityGroupIngress", &balancer, tcp(443)),
        ("AuthorizeSecurityGroupIngress", &tasks, tcp(22)),
        ("AuthorizeSecurityGroupIngress", &balancer, tcp(22)),
        ("RevokeSecurityGroupEgress", &tasks, everything),
    ] {
        v.call("ec2", action, |_| json!({"GroupId": group, "IpPermissions": rules})).await;
    }
    let untag = json!({"Resources": [tasks, balancer], "Tags": [{"Key": "cost-center"}]});
    v.call("ec2", "DeleteTags", |_| untag).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn log_group_and_cluster() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let state = v.shop.get().await;
    let (logs, cluster) = (state.resource("LogGroup"), state.id("Cluster"));
    let (log_group, log_group_arn) = (&logs.name, logs.id.trim_end_matches(":*"));
    let no_insights = json!([{"name": "containerInsights", "value": "disabled"}]);

    for (service, action, params) in [
        ("logs", "PutRetentionPolicy", json!({"logGroupName": log_group, "retentionInDays": 1})),
        ("logs", "UntagResource", json!({"resourceArn": log_group_arn, "tagKeys": ["team"]})),
        ("logs", "DeleteLogGroup", json!({"logGroupName": log_group})),
        ("ecs", "UpdateClusterSettings", json!({"cluster": cluster, "settings": no_insights})),
        ("ecs", "UntagResource", json!({"resourceArn": cluster, "tagKeys": ["cost-center"]})),
    ] {
        v.call(service, action, |_| params).await;
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn target_group() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let arn = v.shop.get().await.id("TargetGroup");
    let health_check = json!({
        "TargetGroupArn": arn, "HealthCheckPath": "/other", "HealthCheckIntervalSeconds": 60,
        "HealthCheckTimeoutSeconds": 9, "HealthyThresholdCount": 9, "UnhealthyThresholdCount": 9,
        "Matcher": {"HttpCode": "204"},
    });
    let delay = json!([{"Key": "deregistration_delay.timeout_seconds", "Value": "600"}]);

    for (action, params) in [
        ("ModifyTargetGroup", health_check),
        ("ModifyTargetGroupAttributes", json!({"TargetGroupArn": arn, "Attributes": delay})),
        ("RemoveTags", json!({"ResourceArns": [arn], "TagKeys": ["team"]})),
    ] {
        v.call("elbv2", action, |_| params).await;
    }
    v.repaired("a deleted target group", async |_| {
        t.call("elbv2", "DeleteRule", json!({"RuleArn": v.forwarding_rule().await})).await;
        t.call("elbv2", "DeleteTargetGroup", json!({"TargetGroupArn": arn})).await;
    })
    .await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn load_balancer() {
    let t = Test::start().await;
    let vpc = t.default_vpc().await;
    let other_group = t.create_security_group(&vpc, "other").await;
    let v = Vandal::of(&t).await;
    let state = v.shop.get().await;
    let arn = state.id("LoadBalancer");
    // Taking the tasks' own zones away would cut their traffic before the operator could act.
    let two_subnets = t.occupied_subnets(&state).await;
    let timeout = json!([{"Key": "idle_timeout.timeout_seconds", "Value": "5"}]);

    for (action, params) in [
        ("ModifyLoadBalancerAttributes", json!({"LoadBalancerArn": arn, "Attributes": timeout})),
        ("SetSecurityGroups", json!({"LoadBalancerArn": arn, "SecurityGroups": [other_group]})),
        ("SetSubnets", json!({"LoadBalancerArn": arn, "Subnets": two_subnets})),
        ("RemoveTags", json!({"ResourceArns": [arn], "TagKeys": ["cost-center"]})),
        ("DeleteLoadBalancer", json!({"LoadBalancerArn": arn})),
    ] {
        v.call("elbv2", action, |_| params).await;
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn listener() {
    let t = Test::start().await;
    let other_certificate = t.create_certificate("other.example.org").await;
    let v = Vandal::of(&t).await;
    let arn = v.https_listener().await;

    for (field, value) in [("SslPolicy", json!("ELBSecurityPolicy-2016-08")), ("DefaultActions", teapot())] {
        let params = json!({"ListenerArn": arn, field: value});
        v.repaired(field, async |_| drop(t.call("elbv2", "ModifyListener", params).await)).await;
    }
    // A normalised snapshot masks ids, so it cannot tell one certificate from another.
    let certificates = async || {
        let described = t.call("elbv2", "DescribeListeners", json!({"ListenerArns": [arn]})).await;
        described["Listeners"][0]["Certificates"].clone()
    };
    let intact = certificates().await;
    assert!(intact[0]["CertificateArn"].is_string(), "{intact}");
    let swap = json!({"ListenerArn": arn, "Certificates": [{"CertificateArn": other_certificate}]});
    t.call("elbv2", "ModifyListener", swap).await;
    t.eventually("the repair of the certificate", async || certificates().await == intact).await;

    v.call("elbv2", "DeleteListener", |_| json!({"ListenerArn": arn})).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn listener_rule() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let arn = v.forwarding_rule().await;
    let elsewhere = json!([{"Field": "path-pattern", "PathPatternConfig": {"Values": ["/other"]}}]);

    for (action, params) in [
        ("ModifyRule", json!({"RuleArn": arn, "Conditions": elsewhere})),
        ("ModifyRule", json!({"RuleArn": arn, "Actions": teapot()})),
        ("SetRulePriorities", json!({"RulePriorities": [{"RuleArn": arn, "Priority": 50000}]})),
        ("RemoveTags", json!({"ResourceArns": [arn], "TagKeys": ["team"]})),
        ("DeleteRule", json!({"RuleArn": arn})),
    ] {
        v.call("elbv2", action, |_| params).await;
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn dns_record() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let zone = &v.zone_id;
    let records = t.records(zone).await;
    let alias = records.iter().find(|record| record["Type"] == "A").unwrap();
    let address = json!({
        "Name": alias["Name"], "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "192.0.2.1"}],
    });

    v.repaired("a changed alias", async |_| t.change_record(zone, "UPSERT", address).await).await;
    v.repaired("a deleted alias", async |_| t.change_record(zone, "DELETE", alias.clone()).await).await;
    v.repaired("an emptied zone", async |_| {
        for record in t.records(zone).await {
            t.change_record(zone, "DELETE", record).await;
        }
    })
    .await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn service() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;
    let mut network = t.ecs_service(&v.shop.get().await).await["networkConfiguration"].take();
    let subnets = &mut network["awsvpcConfiguration"]["subnets"];
    *subnets = json!([subnets[0]]);

    for (field, value) in [
        ("desiredCount", json!(5)),
        ("healthCheckGracePeriodSeconds", json!(1)),
        ("enableExecuteCommand", json!(true)),
        ("propagateTags", json!("NONE")),
        ("deploymentConfiguration", json!({"minimumHealthyPercent": 50, "maximumPercent": 150})),
        ("networkConfiguration", network),
        ("loadBalancers", json!([])),
    ] {
        v.repaired(field, async |state| {
            t.call_on_service(state, "UpdateService", json!({field: value})).await;
        })
        .await;
    }
    v.call("ecs", "UntagResource", |s| json!({"resourceArn": s.id("Service"), "tagKeys": ["team"]})).await;
    v.repaired("a deleted service", async |state| t.delete_service_by_hand(state).await).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn task_definition() {
    let t = Test::start().await;
    let rogue = "
        family: rogue
        cpu: '256'
        memory: '512'
        networkMode: awsvpc
        requiresCompatibilities: [FARGATE]
        containerDefinitions: [{name: web, image: example/rogue:1, portMappings: [{containerPort: 8080}]}]";
    t.call("ecs", "RegisterTaskDefinition", rogue).await;
    let v = Vandal::of(&t).await;

    v.repaired("another task definition", async |state| {
        t.call_on_service(state, "UpdateService", "taskDefinition: rogue:1").await;
    })
    .await;
    v.call("ecs", "UntagResource", |s| json!({"resourceArn": s.task_definition_arn(), "tagKeys": ["team"]})).await;
    v.call("ecs", "DeregisterTaskDefinition", |s| json!({"taskDefinition": s.task_definition_arn()})).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn secret_autoscaling_discovery_and_subnet_tags() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let environment = "{discovery: {namespace: prod.internal}, network: {tagSubnets: true}, tags: {team: shop}}";
    t.environment("default", environment).await;
    t.secret("db", "url: one").await;
    let spec = "
        containers: [{name: worker, image: example/worker:1, envFrom: [{secretRef: {name: db}}]}]
        discovery: {name: shop}
        autoscaling: {minReplicas: 1, maxReplicas: 4, cpuPercent: 60}";
    let v = Vandal::of_service(&t, t.worker("shop", spec).await, String::new()).await;
    let (state, snapshot) = (v.shop.get().await, t.snapshot().await);
    let [secret, target, policy, registry, namespace] =
        ["Secret", "ScalableTarget", "ScalingPolicy", "DiscoveryService", "Namespace"]
            .map(|kind| snapshot.of_kind(kind)[0]);
    let scaling = |params: Value| state.scaling_params(params);
    let mut tracking = policy.config["TargetTrackingScalingPolicyConfiguration"].clone();
    tracking["TargetValue"] = 5.into();
    let named = json!({"PolicyName": policy.config["PolicyName"]});
    let mut retuned = scaling(named.clone());
    (retuned["PolicyType"], retuned["TargetTrackingScalingPolicyConfiguration"]) =
        ("TargetTrackingScaling".into(), tracking);
    let registry_id = registry.id.rsplit('/').next();
    let slow_records = json!({"DnsConfig": {"DnsRecords": [{"Type": "A", "TTL": 999}]}});
    let subnet = &state.resources_of("Subnets")[0].id;

    v.repaired("changes", async |_| {
        for (service, action, params) in [
            ("secretsmanager", "UntagResource", json!({"SecretId": secret.id, "TagKeys": ["team"]})),
            ("application-autoscaling", "RegisterScalableTarget", scaling(json!({"MaxCapacity": 9}))),
            ("application-autoscaling", "PutScalingPolicy", retuned),
            ("application-autoscaling", "UntagResource", json!({"ResourceARN": target.id, "TagKeys": ["team"]})),
            ("servicediscovery", "UpdateService", json!({"Id": registry_id, "Service": slow_records})),
            ("servicediscovery", "UntagResource", json!({"ResourceARN": registry.id, "TagKeys": ["team"]})),
            ("servicediscovery", "UntagResource", json!({"ResourceARN": namespace.id, "TagKeys": ["team"]})),
            (
                "ec2",
                "DeleteTags",
                json!({"Resources": [subnet], "Tags": [{"Key": format!("{GROUP}/sandbox/default")}]}),
            ),
        ] {
            t.call(service, action, params).await;
        }
    })
    .await;
    v.call("application-autoscaling", "DeleteScalingPolicy", |_| scaling(named)).await;
    v.call("application-autoscaling", "DeregisterScalableTarget", |_| scaling(json!({}))).await;
    v.call("secretsmanager", "DeleteSecret", |_| json!({"SecretId": secret.id})).await;
    v.repaired("a deleted discovery name and namespace", async |state| {
        t.delete_service_by_hand(state).await;
        t.call("servicediscovery", "DeleteService", json!({"Id": registry_id})).await;
        t.call("servicediscovery", "DeleteNamespace", json!({"Id": namespace.id.rsplit('/').next()})).await;
    })
    .await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn everything_at_once() {
    let t = Test::start().await;
    let v = Vandal::of(&t).await;

    v.repaired("an emptied account", async |state| t.delete_stack_by_hand(state, &v.zone_id).await).await;

    let rolled_back = |state: &State| state.conditions().iter().any(|c| c.reason == "RolledBack");
    assert!(!v.shop.history().iter().any(rolled_back));
    let definition = t.task_definition(&v.shop.ready().await).await;
    assert_eq!(definition["containerDefinitions"][0]["environment"][0]["value"], dns_names(&t.snapshot().await)[0]);
    t.finish().await;
}

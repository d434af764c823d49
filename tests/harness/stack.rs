//! A service with every basic kind of resource, and taking one apart by hand.

use serde_json::{Value, json};

use super::{Object, State, Test, items, text};

pub struct Stack<'t> {
    /// `default/shop`, served at `https://shop.example.com/api`.
    pub service: Object<'t>,
    pub zone_id: String,
    pub certificate_arn: String,
}

impl Test {
    /// Configures the environment `default` for HTTPS and DNS, and applies a service to it.
    pub async fn full_stack(&self) -> Stack<'_> {
        let zone_id = self.create_hosted_zone("example.com").await;
        let certificate_arn = self.create_certificate("*.example.com").await;
        let environment = format!(
            "
            cluster: {{containerInsights: true}}
            loadBalancers:
              - name: public
                scheme: InternetFacing
                certificateArns: ['{certificate_arn}']
                sslPolicy: ELBSecurityPolicy-TLS13-1-2-2021-06
                attributes: {{idle_timeout.timeout_seconds: '120'}}
            dns: {{hostedZoneIds: [{zone_id}]}}
            tags: {{cost-center: '42'}}
            policy: {{unrestricted: true}}"
        );
        self.environment("default", environment).await;
        let spec = "
            replicas: 2
            healthCheckGracePeriodSeconds: 45
            routes:
              - hosts: [shop.example.com]
                paths: [/api]
                healthCheck: {path: /healthz, intervalSeconds: 10}
                deregistrationDelaySeconds: 20
            taskRole:
              policyArns: ['arn:aws:iam::aws:policy/AWSXRayDaemonWriteAccess']
              statements: [{effect: Allow, actions: ['s3:GetObject'], resources: ['arn:aws:s3:::shop/*']}]
            logs: {retentionDays: 14}
            tags: {team: shop}";
        Stack { service: self.service("shop", spec).await, zone_id, certificate_arn }
    }

    /// Deletes all that the state of a [`Self::full_stack`] lists. No operator may be running.
    pub async fn delete_stack_by_hand(&self, state: &State, zone_id: &str) {
        for record in self.records(zone_id).await {
            self.change_record(zone_id, "DELETE", record).await;
        }
        self.delete_service_by_hand(state).await;
        let steps = [
            ("LoadBalancer", "elbv2", "DeleteLoadBalancer", "LoadBalancerArn"),
            ("TargetGroup", "elbv2", "DeleteTargetGroup", "TargetGroupArn"),
            ("SecurityGroup", "ec2", "DeleteSecurityGroup", "GroupId"),
            ("LoadBalancerSecurityGroup", "ec2", "DeleteSecurityGroup", "GroupId"),
            ("TaskDefinition", "ecs", "DeregisterTaskDefinition", "taskDefinition"),
            ("Cluster", "ecs", "DeleteCluster", "cluster"),
        ];
        for (kind, service, action, parameter) in steps {
            let params = json!({parameter: state.id(kind)});
            let attempt = async || self.aws.call(service, action, params.clone()).await;
            self.eventually(action, attempt).await;
        }
        for kind in ["ExecutionRole", "TaskRole"] {
            self.delete_role_by_hand(&state.resource(kind).name).await;
        }
        let params = json!({"logGroupName": state.resource("LogGroup").name});
        self.call("logs", "DeleteLogGroup", params).await;
    }

    pub async fn delete_service_by_hand(&self, state: &State) {
        self.call_on_service(state, "DeleteService", "force: true").await;
        let is_inactive = async || self.ecs_service(state).await["status"] == "INACTIVE";
        self.eventually("the service to drain", is_inactive).await;
    }

    pub async fn delete_role_by_hand(&self, name: &str) {
        self.delete_role_policies(name).await;
        self.call("iam", "DeleteRole", json!({"RoleName": name})).await;
    }

    /// Both the inline and the attached ones.
    pub async fn delete_role_policies(&self, name: &str) {
        let role = json!({"RoleName": name});
        let inline = self.call("iam", "ListRolePolicies", role.clone()).await;
        for policy in items(&inline["PolicyNames"]) {
            let params = json!({"RoleName": name, "PolicyName": policy});
            self.call("iam", "DeleteRolePolicy", params).await;
        }
        let attached = self.call("iam", "ListAttachedRolePolicies", role).await;
        for policy in items(&attached["AttachedPolicies"]) {
            let params = json!({"RoleName": name, "PolicyArn": text(&policy["PolicyArn"])});
            self.call("iam", "DetachRolePolicy", params).await;
        }
    }

    pub async fn change_record(&self, zone_id: &str, action: &str, record: Value) {
        let changes = json!([{"Action": action, "ResourceRecordSet": record}]);
        let params = json!({"HostedZoneId": zone_id, "ChangeBatch": {"Changes": changes}});
        self.call("route53", "ChangeResourceRecordSets", params).await;
    }
}

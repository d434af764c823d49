//! Which resources and condition keys each service's actions are authorised against.

use super::{
    Need, dependent,
    needs::{Needs, linked_role},
};
use crate::aws::{
    ecs, iam,
    json::{Fields, last_segment},
    logs,
};

impl Needs<'_> {
    pub fn ecs(&mut self) {
        let (params, scope) = (self.params, self.scope);
        let cluster = params.maybe("clusterName").unwrap_or(params.text("cluster"));
        let cluster_arn = self.arn(format!("cluster/{}", ecs::cluster_name(cluster)));
        let member = |kind, name: &str| {
            if name.starts_with("arn:") { name.to_owned() } else { ecs::member_arn(scope.place, kind, cluster, name) }
        };
        let definition = scope.ecs.definition(params.text("taskDefinition"));
        match self.request.action.as_str() {
            "CreateCluster" => self.create("TagResource", &cluster_arn),
            "DescribeClusters" => self
                .named(&["clusters"])
                .iter()
                .for_each(|name| self.on_arn(&self.arn(format!("cluster/{}", last_segment(name))))),
            "DeleteCluster" | "UpdateCluster" | "UpdateClusterSettings" | "PutClusterCapacityProviders" => {
                self.on_arn(&cluster_arn)
            }
            "RegisterTaskDefinition" => {
                self.create("TagResource", &self.arn(format!("task-definition/{}:*", params.text("family"))))
            }
            "DeleteTaskDefinitions" => self
                .named(&["taskDefinitions"])
                .iter()
                .for_each(|name| self.on_arn(&self.arn(format!("task-definition/{}", last_segment(name))))),
            "CreateService" => self.create("TagResource", &member("service", params.text("serviceName"))),
            "UpdateService" | "DeleteService" | "DescribeServices" | "ListServiceDeployments" => {
                self.named(&["service", "services"]).iter().for_each(|name| self.on_arn(&member("service", name)))
            }
            "DescribeServiceDeployments"
            | "DescribeServiceRevisions"
            | "StopServiceDeployment"
            | "ContinueServiceDeployment" => {
                for arn in self.named(&["serviceDeploymentArns", "serviceRevisionArns", "serviceDeploymentArn"]) {
                    let service = arn
                        .rsplit_once('/')
                        .unwrap_or_default()
                        .0
                        .replace(":service-deployment/", ":service/")
                        .replace(":service-revision/", ":service/");
                    self.on_arn(&service);
                    self.on(&arn, &service);
                }
            }
            "RunTask" => {
                self.on_arn(definition.map_or(params.text("taskDefinition"), |(arn, _)| arn));
                self.tag_on_create("TagResource", &member("task", "*"));
            }
            "StopTask" | "DescribeTasks" | "ExecuteCommand" => {
                self.named(&["task", "tasks"]).iter().for_each(|name| self.on_arn(&member("task", name)))
            }
            "ListTasks" => self.on_arn(&member("container-instance", "*")),
            "ListServices" => self.on_arn("*"),
            _ => self.on_named(&["resourceArn"]),
        }
        if params.has("cluster") {
            self.add_key("ecs:cluster", &cluster_arn);
        }
        if self.request.starts_with(&["Register", "CreateService", "UpdateService", "RunTask"]) {
            let roles = definition.map_or(params, |(_, body)| body);
            for key in ["executionRoleArn", "taskRoleArn"] {
                self.pass_role(params["overrides"].maybe(key).or(roles.maybe(key)), "ecs-tasks.amazonaws.com");
            }
            let volumes = params.list("volumeConfigurations").iter().map(|volume| &volume["managedEBSVolume"]);
            for given in volumes.chain(params["deploymentConfiguration"].list("lifecycleHooks")) {
                self.pass_role(given.maybe("roleArn"), iam::ECS);
            }
            for entry in params.list("loadBalancers") {
                self.pass_role(entry["advancedConfiguration"].maybe("roleArn"), iam::ECS);
            }
        }
    }

    pub fn elb(&mut self) {
        let (params, name) = (self.params, self.params.text("Name"));
        match self.request.action.as_str() {
            _ if !self.request.is_write() => {}
            "CreateLoadBalancer" => {
                let kind = if params["Type"] == "network" { "net" } else { "app" };
                self.create("AddTags", &self.arn(format!("loadbalancer/{kind}/{name}/*")));
                self.linked_role_if_absent(iam::ELB);
            }
            "CreateTargetGroup" => self.create("AddTags", &self.arn(format!("targetgroup/{name}/*"))),
            "SetRulePriorities" => {
                params.list("RulePriorities").iter().for_each(|pair| self.on_arn(pair.text("RuleArn")))
            }
            action => {
                self.on_named(&["LoadBalancerArn", "ListenerArn", "RuleArn", "TargetGroupArn", "ResourceArns"]);
                for pool in
                    params.list("Actions").iter().filter_map(|it| it["AuthenticateCognitoConfig"].maybe("UserPoolArn"))
                {
                    self.needs.push(Need::new("cognito-idp:DescribeUserPoolClient", pool));
                }
                match action {
                    "CreateListener" => self.tag_on_create(
                        "AddTags",
                        &(params.text("LoadBalancerArn").replace(":loadbalancer/", ":listener/") + "/*"),
                    ),
                    "CreateRule" => self.tag_on_create(
                        "AddTags",
                        &(params.text("ListenerArn").replace(":listener/", ":listener-rule/") + "/*"),
                    ),
                    _ => {}
                }
            }
        }
    }

    /// WAF calls ELB in the caller's name.
    pub fn waf(&mut self) {
        let balancer = self.params.text("ResourceArn");
        let actions: &[&str] = match self.request.action.as_str() {
            "AssociateWebACL" => &["SetWebACL", "CreateWebACLAssociation"],
            "DisassociateWebACL" => &["SetWebACL", "DeleteWebACLAssociation"],
            _ => &["GetLoadBalancerWebACL"],
        };
        self.on_named(&["WebACLArn"]);
        for action in actions {
            let need = Need::new(&format!("elasticloadbalancing:{action}"), balancer);
            self.push_tagged(need, self.scope.tags.of(balancer));
        }
    }

    pub fn ec2(&mut self) {
        if !self.request.is_write() {
            return;
        }
        for id in self.named(&["GroupId", "Resources"]) {
            let kind = match id.split('-').next().unwrap_or_default() {
                "sg" => "security-group",
                "sgr" => "security-group-rule",
                other => other,
            };
            let arn = match self.scope.ec2.subnets.get(&id) {
                Some(subnet) => dependent::network_arn(self.scope, &subnet.vpc, &format!("subnet/{id}")),
                None => self.arn(format!("{kind}/{id}")),
            };
            self.on(&arn, &id);
        }
        if self.request.action == "CreateSecurityGroup" {
            self.create("CreateTags", &self.arn("security-group/*"));
            // The request's tags are not in the context of the VPC.
            let vpc = self.params.maybe("VpcId").unwrap_or(&self.scope.ec2.default_vpc);
            self.push_tagged(
                Need::new("ec2:CreateSecurityGroup", &dependent::network_arn(self.scope, vpc, &format!("vpc/{vpc}"))),
                self.scope.tags.of(vpc),
            );
        } else if self.request.starts_with(&["Authorize"]) && self.params.has("TagSpecifications") {
            self.create("CreateTags", &self.arn("security-group-rule/*"));
        }
    }

    pub fn iam(&mut self) {
        let (params, name) = (self.params, self.params.text("RoleName"));
        let role = self.scope.roles.get(name);
        match self.request.action.as_str() {
            "CreateServiceLinkedRole" => self.needs.push(linked_role(self.scope, params.text("AWSServiceName"))),
            "CreateRole" => {
                self.create("TagRole", &self.arn(format!("role{}{name}", params.maybe("Path").unwrap_or("/"))))
            }
            _ if name.is_empty() => self.on_named(&["PolicySourceArn", "PolicyArn"]),
            // IAM cannot know the path of a role that does not exist.
            action => match role {
                Some(role) => self.push_tagged(self.need(action, role.arn()), &role.tags),
                None => self.on_arn(&self.arn(format!("role/{name}"))),
            },
        }
        self.add_key("iam:PolicyARN", params.text("PolicyArn"));
        self.add_key(
            "iam:PermissionsBoundary",
            params.maybe("PermissionsBoundary").or(role.and_then(|role| role.boundary.as_deref())).unwrap_or_default(),
        );
    }

    pub fn logs(&mut self) {
        let group = logs::group_arn(self.scope.place, logs::group_name(self.params));
        match self.request.action.as_str() {
            "DescribeLogGroups" => {}
            "TagResource" | "UntagResource" | "ListTagsForResource" => self.on_arn(&group),
            action => {
                self.on(&format!("{group}:log-stream:"), &group);
                if action == "CreateLogGroup" {
                    self.tag_on_create("TagResource", &group);
                }
            }
        }
    }

    pub fn route53(&mut self) {
        let kind = if self.request.action == "GetChange" { "change" } else { "hostedzone" };
        for id in self.named(&["Id", "HostedZoneId"]) {
            self.on_arn(&format!("arn:{}:route53:::{kind}/{}", self.scope.place.partition(), last_segment(&id)));
        }
        for change in self.params["ChangeBatch"].list("Changes") {
            let record = &change["ResourceRecordSet"];
            self.add_key("route53:ChangeResourceRecordSetsActions", change.text("Action"));
            self.add_key("route53:ChangeResourceRecordSetsRecordTypes", record.text("Type"));
            self.add_key(
                "route53:ChangeResourceRecordSetsNormalizedRecordNames",
                &record.text("Name").trim_end_matches('.').to_lowercase().replace('*', "\\052"),
            );
        }
    }

    pub fn autoscaling(&mut self) {
        let params = self.params;
        match self.scope.scaling.target_arn(params.text("ResourceId")) {
            _ if self.request.starts_with(&["Describe"]) => {}
            _ if params.has("ResourceARN") => self.on_named(&["ResourceARN"]),
            Some(arn) => self.on_arn(arn),
            None => self.create("TagResource", &self.arn("scalable-target/*")),
        }
        self.add_key("application-autoscaling:service-namespace", params.text("ServiceNamespace"));
        self.add_key("application-autoscaling:scalable-dimension", params.text("ScalableDimension"));
        if self.request.action == "RegisterScalableTarget" {
            self.linked_role_if_absent(iam::AUTOSCALING);
        }
    }

    pub fn discovery(&mut self) {
        for id in self.named(&["Id", "NamespaceId"]) {
            let id = last_segment(&id);
            self.on_arn(&self.arn(format!("{}/{id}", if id.starts_with("ns-") { "namespace" } else { "service" })));
        }
        match self.request.action.as_str() {
            "CreatePrivateDnsNamespace" => self.create("TagResource", "*"),
            "CreateService" => self.create("TagResource", &self.arn("service/*")),
            _ => self.on_named(&["ResourceARN"]),
        }
    }

    pub fn secrets(&mut self) {
        let future_arn = |name: &str| {
            if name.starts_with("arn:") {
                name.to_owned()
            } else {
                self.scope.place.arn("secretsmanager", format!("secret:{name}-AbCdEf"))
            }
        };
        if self.request.action == "CreateSecret" {
            self.create("TagResource", &future_arn(self.params.text("Name")));
            self.add_key("secretsmanager:Name", self.params.text("Name"));
        } else if let Some(id) = self.params.maybe("SecretId") {
            self.on_arn(&self.scope.secrets.arn(id).map_or_else(|| future_arn(id), str::to_owned));
        }
    }
}

//! The permissions that a call takes: its own action on each resource, tagging on create, and passing roles.

use serde_json::Value;

use super::Need;
use crate::aws::{
    iam,
    json::Fields,
    queues,
    request::{Request, Service},
    state::Scope,
    tags::{self, Tags},
};

pub fn of(scope: &Scope, request: &Request) -> Vec<Need> {
    let mut call = Needs { scope, request, params: &request.params, needs: Vec::new() };
    match request.service {
        Service::Ecs => call.ecs(),
        Service::Elb => call.elb(),
        Service::Ec2 => call.ec2(),
        Service::Iam => call.iam(),
        Service::Logs => call.logs(),
        Service::Route53 => call.route53(),
        Service::Autoscaling => call.autoscaling(),
        Service::Discovery => call.discovery(),
        Service::Secrets => call.secrets(),
        Service::CloudFormation | Service::CloudWatch | Service::Events => {}
        Service::Sqs => {
            return vec![call.need(request.action.trim_end_matches("Batch"), &queues::arn(scope, call.params))];
        }
        Service::Sts if matches!(&*request.action, "GetCallerIdentity" | "AssumeRoleWithWebIdentity") => {
            return Vec::new();
        }
        Service::Sts if request.action == "AssumeRole" => {
            call.on_named(&["RoleArn"]);
            // The caller has its credentials from Pod Identity, whose session tags are passed on.
            call.needs.push(Need::new("sts:TagSession", request.params.text("RoleArn")));
        }
        Service::Acm if request.action == "RequestCertificate" => call.create("AddTagsToCertificate", "*"),
        Service::Waf => call.waf(),
        Service::Sts | Service::Acm | Service::Ssm | Service::Tagging => call.on_named(&["RoleArn", "CertificateArn"]),
    }
    if !call.needs.iter().any(|need| need.action == request.iam_action()) {
        call.needs.insert(0, call.need(&request.action, "*"));
    }
    call.needs
}

pub fn linked_role(scope: &Scope, service: &str) -> Need {
    Need::new("iam:CreateServiceLinkedRole", &iam::linked_role_arn(scope, service)).with("iam:AWSServiceName", service)
}

pub struct Needs<'a> {
    pub scope: &'a Scope<'a>,
    pub request: &'a Request,
    pub params: &'a Value,
    pub needs: Vec<Need>,
}

impl Needs<'_> {
    fn prefix(&self) -> &'static str {
        self.request.service.iam_prefix()
    }

    pub fn arn(&self, resource: impl std::fmt::Display) -> String {
        self.scope.place.arn(self.prefix(), resource)
    }

    fn requested_tags(&self) -> Tags {
        let params = self.params;
        [&params["Tags"], &params["tags"], &params["TagSpecifications"][0]["Tags"]]
            .into_iter()
            .flat_map(tags::parse)
            .collect()
    }

    /// With the tags and tag keys that the request names.
    pub fn need(&self, action: &str, resource: &str) -> Need {
        let mut need = Need::new(&format!("{}:{action}", self.prefix()), resource);
        for (key, value) in self.requested_tags() {
            need = need.with(&format!("aws:RequestTag/{key}"), &value).with("aws:TagKeys", &key);
        }
        ["TagKeys", "tagKeys"]
            .into_iter()
            .flat_map(|key| self.params.texts(key))
            .fold(need, |need, key| need.with("aws:TagKeys", key))
    }

    pub fn push_tagged(&mut self, need: Need, tags: &Tags) {
        let with_tag = |need: Need, (key, value)| {
            need.with(&format!("aws:ResourceTag/{key}"), value)
                .with(&format!("{}:ResourceTag/{key}", self.prefix()), value)
        };
        self.needs.push(tags.iter().map(|(key, value)| (key, value.as_str())).fold(need, with_tag));
    }

    /// The call's own action on a resource whose tags are kept under `key`.
    pub fn on(&mut self, resource: &str, key: &str) {
        self.push_tagged(self.need(&self.request.action, resource), self.scope.tags.of(key));
    }

    pub fn on_arn(&mut self, arn: &str) {
        self.on(arn, arn);
    }

    /// The strings in these members, each a string or a list.
    pub fn named(&self, keys: &[&str]) -> Vec<String> {
        keys.iter()
            .flat_map(|key| self.params.maybe(key).into_iter().chain(self.params.texts(key)))
            .map(str::to_owned)
            .collect()
    }

    pub fn on_named(&mut self, keys: &[&str]) {
        self.named(keys).iter().for_each(|arn| self.on_arn(arn));
    }

    pub fn tag_on_create(&mut self, action: &str, resource: &str) {
        if !self.requested_tags().is_empty() {
            self.needs.push(
                self.need(action, resource).with(&format!("{}:CreateAction", self.prefix()), &self.request.action),
            );
        }
    }

    pub fn create(&mut self, tag_action: &str, resource: &str) {
        self.on(resource, "");
        self.tag_on_create(tag_action, resource);
    }

    /// Gives every need so far a condition key.
    pub fn add_key(&mut self, key: &str, value: &str) {
        self.needs = std::mem::take(&mut self.needs).into_iter().map(|need| need.with(key, value)).collect();
    }

    pub fn pass_role(&mut self, role: Option<&str>, service: &str) {
        if let Some(role) = role {
            let arn = if role.starts_with("arn:") {
                role.to_owned()
            } else {
                self.scope.place.arn("iam", format!("role/{role}"))
            };
            self.needs.push(Need::new("iam:PassRole", &arn).with("iam:PassedToService", service));
        }
    }

    pub fn linked_role_if_absent(&mut self, service: &str) {
        if iam::linked_role(self.scope, service).is_none() {
            self.needs.push(linked_role(self.scope, service));
        }
    }
}

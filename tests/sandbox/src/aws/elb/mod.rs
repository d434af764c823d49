//! Application and network load balancers.

mod attributes;
mod balancers;
mod health_checks;
mod listeners;
mod logins;
mod rule_checks;
mod rules;
mod target_groups;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub use self::{
    balancers::{Balancer, finish_provisioning},
    listeners::Listener,
    rules::Rule,
    target_groups::{Health, Target, TargetGroup, ZONE_NOT_ENABLED},
};
use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags,
    versions::Shared,
};

const INVALID: &str = "ValidationError";
const TAGS: tags::Rules = tags::Rules::new(INVALID, "TooManyTags");

/// Each by ARN.
#[derive(Clone, Default)]
pub struct Elb {
    pub balancers: BTreeMap<String, Shared<Balancer>>,
    pub groups: BTreeMap<String, Shared<TargetGroup>>,
    pub listeners: BTreeMap<String, Listener>,
    /// With each listener's default rule.
    pub rules: BTreeMap<String, Shared<Rule>>,
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    match request.action.as_str() {
        "CreateLoadBalancer" => balancers::create(scope, request),
        "DeleteLoadBalancer" => balancers::delete(scope, params.text("LoadBalancerArn")),
        "DescribeLoadBalancers" => balancers::describe(scope, params),
        "SetSecurityGroups" | "SetSubnets" | "SetIpAddressType" => balancers::change(scope, params),
        "CreateTargetGroup" => target_groups::create(scope, params),
        "DeleteTargetGroup" => target_groups::delete(scope, params.text("TargetGroupArn")),
        "DescribeTargetGroups" => target_groups::describe(scope, params),
        "ModifyTargetGroup" => target_groups::modify(scope, params),
        "DescribeTargetHealth" => target_groups::describe_health(scope, params),
        "DescribeLoadBalancerAttributes" | "DescribeTargetGroupAttributes" => attributes::describe(scope, params),
        "ModifyLoadBalancerAttributes" | "ModifyTargetGroupAttributes" => attributes::modify(scope, params),
        // Nothing here sets these two, and OpenTofu reads them.
        "DescribeListenerAttributes" => {
            scope.elb.listener(params.text("ListenerArn")).map(|_| json!({"Attributes": []}))
        }
        "DescribeCapacityReservation" => {
            scope.elb.balancer(params.text("LoadBalancerArn")).map(|_| json!({"CapacityReservationState": []}))
        }
        "CreateListener" => listeners::create(scope, params),
        "ModifyListener" => listeners::modify(scope, params),
        "DeleteListener" => listeners::delete(scope, params.text("ListenerArn")),
        "DescribeListeners" => listeners::describe(scope, params),
        "AddListenerCertificates" => listeners::add_certificates(scope, params),
        "RemoveListenerCertificates" => listeners::remove_certificates(scope, params),
        "DescribeListenerCertificates" => listeners::describe_certificates(scope, params),
        "CreateRule" => rules::create(scope, params),
        "ModifyRule" => rules::modify(scope, params),
        "SetRulePriorities" => rules::set_priorities(scope, params),
        "DeleteRule" => rules::delete(scope, params),
        "DescribeRules" => rules::describe(scope, params),
        "AddTags" | "RemoveTags" | "DescribeTags" => tag(scope, request),
        "DescribeAccountLimits" => Ok(limits(scope)),
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn not_found(kind: &str, arn: &str) -> AwsError {
    AwsError::new(&format!("{kind}NotFound"), format!("'{arn}' not found"))
}

fn check_name(name: &str) -> Result<()> {
    let valid = is_name(name, 32, "-") && !name.starts_with('-') && !name.ends_with('-');
    require!(
        valid,
        INVALID,
        "The name '{name}' must have 1 to 32 alphanumeric characters or hyphens, and cannot begin or end with a hyphen"
    );
    Ok(())
}

/// The ARN under which a load balancer's listeners, or its or a listener's rules, are found.
fn children(parent: &str, kind: &str) -> String {
    let (head, path) = parent.split_once('/').unwrap_or_default();
    format!("{}:{kind}/{path}/", head.rsplit_once(':').unwrap_or_default().0)
}

fn tag(scope: &mut Scope, request: &Request) -> Result {
    let arns = request.params.texts("ResourceArns");
    require!((1..=20).contains(&arns.len()), INVALID, "Between 1 and 20 resource ARNs must be specified");
    if let Some(arn) = arns.iter().find(|arn| !scope.tags.knows(arn)) {
        let kinds = [(":targetgroup/", "TargetGroup"), (":listener/", "Listener"), (":listener-rule/", "Rule")];
        return Err(not_found(
            kinds.iter().find(|(marker, _)| arn.contains(marker)).map_or("LoadBalancer", |(_, kind)| kind),
            arn,
        ));
    }
    if request.action == "DescribeTags" {
        let described = arns.iter().map(|arn| json!({"ResourceArn": arn, "Tags": tags::upper(scope.tags.of(arn))}));
        return Ok(json!({"TagDescriptions": described.collect::<Value>()}));
    }
    for arn in arns {
        scope.tags.add(arn, &request.params["Tags"], &TAGS)?;
        scope.tags.remove(arn, &request.params.texts("TagKeys"));
    }
    Ok(json!({}))
}

fn limits(scope: &Scope) -> Value {
    let limits = [
        ("application-load-balancers", 50),
        ("network-load-balancers", 50),
        ("target-groups", 3000),
        ("listeners-per-application-load-balancer", listeners::PER_BALANCER),
        ("certificates-per-application-load-balancer", listeners::CERTIFICATES_PER_BALANCER),
        ("rules-per-application-load-balancer", scope.settings.rules_per_load_balancer),
        ("target-groups-per-application-load-balancer", scope.settings.target_groups_per_load_balancer),
        ("target-groups-per-action-on-application-load-balancer", 5),
        ("condition-values-per-alb-rule", 5),
        ("condition-wildcards-per-alb-rule", 6),
        ("targets-per-application-load-balancer", 1000),
    ];
    json!({"Limits": limits.map(|(name, max)| json!({"Name": name, "Max": max}))})
}

impl Elb {
    pub fn collect(&self, out: &mut Collector) {
        let with_attributes =
            |description: Value, attributes| super::json::merged(&description, json!({"Attributes": attributes}));
        for (arn, balancer) in &self.balancers {
            out.add(
                "LoadBalancer",
                balancer.name(),
                arn,
                with_attributes(
                    super::json::merged(&balancer.description, json!({"WebAcl": balancer.web_acl})),
                    &balancer.attributes,
                ),
            );
        }
        for (arn, group) in &self.groups {
            out.add(
                "TargetGroup",
                group.description.text("TargetGroupName"),
                arn,
                with_attributes(group.description.clone(), &group.attributes),
            );
        }
        for (arn, listener) in &self.listeners {
            let name = format!("{}:{}", self.balancers[&listener.balancer].name(), listener.settings.text("Port"));
            let mut configuration = self.describe_listener(arn);
            // The default certificate may be in the list too, which makes no difference.
            let default = configuration["Certificates"][0]["CertificateArn"].clone();
            let extra = listener.extra_certificates.iter().filter(|arn| default != arn.as_str());
            configuration["ExtraCertificates"] = json!(Vec::from_iter(extra));
            out.add("Listener", &name, arn, configuration);
            for (arn, rule) in self.rules_of(arn).filter(|(_, rule)| rule.priority.is_some()) {
                let mut values: Vec<_> =
                    rule.conditions.iter().flat_map(|condition| condition.texts("Values")).collect();
                values.sort_unstable();
                out.add("ListenerRule", &format!("{name} {}", values.join(" ")), arn, rule.description(arn));
            }
        }
    }
}

//! The permissions that a service uses, or checks for, in its caller's name while it answers a call.

use super::Need;
use crate::aws::{
    json::Fields,
    request::{Request, Service},
    state::Scope,
};

/// Stands for the account that shares its VPCs with the caller's.
const NETWORK_ACCOUNT: &str = "999988887777";

pub fn of(scope: &Scope, request: &Request) -> Vec<Need> {
    let actions: &[&str] = match (request.service, request.action.as_str()) {
        (Service::Elb, "CreateLoadBalancer") => &[
            "ec2:DescribeAccountAttributes",
            "ec2:DescribeAddresses",
            "ec2:DescribeAvailabilityZones",
            "ec2:DescribeInternetGateways",
            "ec2:DescribeSecurityGroups",
            "ec2:DescribeSubnets",
            "ec2:DescribeVpcs",
            "ec2:GetSecurityGroupsForVpc",
            "ec2:ValidateSecurityGroupQuotasForInterface",
        ],
        (Service::Elb, "SetSecurityGroups") => &[
            "ec2:DescribeSecurityGroups",
            "ec2:GetSecurityGroupsForVpc",
            "ec2:ValidateSecurityGroupQuotasForInterface",
        ],
        (Service::Elb, "SetSubnets") => {
            &["ec2:DescribeAvailabilityZones", "ec2:DescribeInternetGateways", "ec2:DescribeSubnets"]
        }
        (Service::Elb, "CreateTargetGroup") => &["ec2:DescribeInternetGateways", "ec2:DescribeVpcs"],
        (Service::Discovery, "CreatePrivateDnsNamespace") => &[
            "ec2:DescribeRegions",
            "ec2:DescribeVpcs",
            "route53:CreateHostedZone",
            "route53:GetHostedZone",
            "route53:ListHostedZonesByName",
        ],
        (Service::CloudFormation, "DescribeStacks") if !request.params.has("StackName") => {
            &["cloudformation:ListStacks"]
        }
        (Service::Autoscaling, "PutScalingPolicy")
            if request.params["TargetTrackingScalingPolicyConfiguration"].has("CustomizedMetricSpecification") =>
        {
            &["cloudwatch:GetMetricData"]
        }
        (Service::Autoscaling, "RegisterScalableTarget") => return scaling_probes(scope, request),
        _ => &[],
    };
    actions.iter().map(|action| Need::new(action, "*")).collect()
}

/// Application Auto Scaling tries each call with no alarm's name, so only a grant on `*` passes.
fn scaling_probes(scope: &Scope, request: &Request) -> Vec<Need> {
    let service = scope.place.arn("ecs", request.params.text("ResourceId"));
    let on_service = |action| {
        let tags = scope.tags.of(&service).iter();
        tags.fold(Need::new(action, &service), |need, (key, value)| need.with(&format!("aws:ResourceTag/{key}"), value))
    };
    let on_alarms = ["cloudwatch:DeleteAlarms", "cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"];
    let mut needs = Vec::from(on_alarms.map(|action| Need::new(action, "*")));
    needs.extend(["ecs:DescribeServices", "ecs:UpdateService"].map(on_service));
    needs
}

/// The ARN of a VPC or one of its subnets. Every VPC that can be a shared one is taken for one, which
/// leaves only the default VPC, and a shared VPC's ARNs name the account that owns it.
pub fn network_arn(scope: &Scope, vpc: &str, resource: &str) -> String {
    let mut owner = scope.place.clone();
    if vpc != scope.ec2.default_vpc {
        owner.account = NETWORK_ACCOUNT.to_owned();
    }
    owner.arn("ec2", resource)
}

//! Cuts listings into pages of AWS's sizes.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::faults::Effect;
use crate::aws::{
    AwsError,
    error::{Result, require},
    json::{Fields, hex},
    request::{Request, Service},
};

const TOKEN_LIFETIME: Duration = Duration::from_secs(120);

/// How one action pages.
struct Listing {
    items: &'static str,
    size: &'static str,
    token_in: &'static str,
    token_out: &'static str,
    default: usize,
    max: usize,
}

impl Listing {
    fn of(request: &Request) -> Option<Self> {
        use Service::*;
        let (items, default, max) = match (request.service, request.action.as_str()) {
            (Acm, "ListCertificates") => ("CertificateSummaryList", 1000, 1000),
            (Ecs, "ListClusters") => ("clusterArns", 100, 100),
            (Ecs, "ListServices") => ("serviceArns", 10, 100),
            (Ecs, "ListTasks") => ("taskArns", 100, 100),
            (Ecs, "ListTaskDefinitions") => ("taskDefinitionArns", 100, 100),
            (Ecs, "ListTaskDefinitionFamilies") => ("families", 100, 100),
            (Ecs, "ListServiceDeployments") => ("serviceDeployments", 20, 100),
            (Elb, "DescribeLoadBalancers") => ("LoadBalancers", 400, 400),
            (Elb, "DescribeTargetGroups") => ("TargetGroups", 400, 400),
            (Elb, "DescribeListeners") => ("Listeners", 400, 400),
            (Elb, "DescribeListenerCertificates") => ("Certificates", 400, 400),
            (Elb, "DescribeRules") => ("Rules", 400, 400),
            (Ec2, "DescribeSecurityGroups") => ("securityGroupInfo", usize::MAX, 1000),
            (Ec2, "DescribeSecurityGroupRules") => ("securityGroupRuleSet", 1000, 1000),
            (Ec2, "DescribeNetworkInterfaces") => ("networkInterfaceSet", usize::MAX, 1000),
            (Ec2, "DescribeVpcs") => ("vpcSet", usize::MAX, 1000),
            (Ec2, "DescribeSubnets") => ("subnetSet", usize::MAX, 1000),
            (Ec2, "DescribeRouteTables") => ("routeTableSet", usize::MAX, 100),
            (Ec2, "DescribeVpcEndpoints") => ("vpcEndpointSet", 1000, 1000),
            (Iam, "GetAccountAuthorizationDetails") => ("RoleDetailList", 100, 1000),
            (Iam, "ListRoles") => ("Roles", 100, 1000),
            (Iam, "ListRolePolicies") => ("PolicyNames", 100, 1000),
            (Iam, "ListAttachedRolePolicies") => ("AttachedPolicies", 100, 1000),
            (Iam, "SimulatePrincipalPolicy") => ("EvaluationResults", 100, 1000),
            (Logs, "DescribeLogGroups") => ("logGroups", 50, 50),
            (Logs, "DescribeLogStreams") => ("logStreams", 50, 50),
            (Logs, "FilterLogEvents") => ("events", 10_000, 10_000),
            (Autoscaling, "DescribeScalableTargets") => ("ScalableTargets", 50, 50),
            (Autoscaling, "DescribeScalingPolicies") => ("ScalingPolicies", 10, 10),
            (Autoscaling, "DescribeScheduledActions") => ("ScheduledActions", 50, 50),
            (CloudFormation, "DescribeStacks") => ("Stacks", 100, 100),
            (CloudFormation, "ListExports") => ("Exports", 100, 100),
            (CloudFormation, "ListStackResources") => ("StackResourceSummaries", 100, 100),
            (CloudWatch, "DescribeAlarms") => ("MetricAlarms", 50, 100),
            (Discovery, "ListNamespaces") => ("Namespaces", 100, 100),
            (Discovery, "ListServices") => ("Services", 100, 100),
            (Secrets, "ListSecrets") => ("SecretList", 100, 100),
            (Secrets, "ListSecretVersionIds") => ("Versions", 100, 100),
            (Route53, "ListHostedZones") => ("HostedZones", 100, 100),
            (Ssm, "DescribeParameters") => ("Parameters", 10, 50),
            _ => return None,
        };
        let (size, token_in, token_out) = match request.service {
            Ecs => ("maxResults", "nextToken", "nextToken"),
            Acm => ("MaxItems", "NextToken", "NextToken"),
            Logs => ("limit", "nextToken", "nextToken"),
            Elb => ("PageSize", "Marker", "NextMarker"),
            CloudWatch => ("MaxRecords", "NextToken", "NextToken"),
            Iam => ("MaxItems", "Marker", "Marker"),
            Route53 => ("MaxItems", "Marker", "NextMarker"),
            Ec2 => ("MaxResults", "NextToken", "nextToken"),
            _ => ("MaxResults", "NextToken", "NextToken"),
        };
        Some(Self { items, size, token_in, token_out, default, max })
    }

    fn page_size(&self, request: &Request) -> Result<usize> {
        let Some(asked) = request.params.int(self.size).map(|size| size.max(0) as usize) else {
            return Ok(self.default);
        };
        // Application Auto Scaling takes a larger size and returns what it will.
        let allowed = match request.service {
            Service::Autoscaling => 1..=usize::MAX,
            Service::Ec2 => 5..=self.max,
            _ => 1..=self.max,
        };
        require!(
            allowed.contains(&asked),
            invalid(request.service),
            "{} must be between {} and {}",
            self.size,
            allowed.start(),
            self.max
        );
        let by_id =
            ["GroupIds", "SecurityGroupRuleIds", "SubnetIds", "VpcIds"].iter().any(|ids| request.params.has(ids));
        require!(
            request.service != Service::Ec2 || !by_id,
            "InvalidParameterCombination",
            "A list of ids cannot be used with the parameter maxResults"
        );
        Ok(asked.min(self.max))
    }
}

fn invalid(service: Service) -> &'static str {
    match service {
        Service::Ec2 => "InvalidParameterValue",
        Service::Elb | Service::Iam => "ValidationError",
        Service::Discovery | Service::Route53 => "InvalidInput",
        Service::Autoscaling | Service::Ssm => "ValidationException",
        _ => "InvalidParameterException",
    }
}

/// What faults do to pages.
#[derive(Clone, Copy)]
pub struct Shape {
    at_most: usize,
    starts_empty: bool,
}

impl Shape {
    pub fn under<'a>(effects: impl Iterator<Item = &'a Effect>) -> Self {
        effects.fold(Self { at_most: usize::MAX, starts_empty: false }, |shape, effect| match effect {
            Effect::ShortPages(items) => Self { at_most: (*items).max(1), ..shape },
            Effect::EmptyPages => Self { starts_empty: true, ..shape },
            _ => shape,
        })
    }
}

/// Listings under way, kept as they were at their first page so that a deletion shifts nothing.
#[derive(Default)]
pub struct Pages(BTreeMap<String, (Instant, Vec<Value>)>);

impl Pages {
    pub fn begin(&mut self, request: &Request, mut result: Value, shape: Shape) -> Result {
        if request.action == "ListResourceRecordSets" {
            return Ok(page_of_records(request, result, shape));
        }
        let Some(listing) = Listing::of(request) else {
            return Ok(result);
        };
        let size = listing.page_size(request)?.min(shape.at_most);
        let size = if shape.starts_empty { 0 } else { size };
        let mut next = None;
        if shape.starts_empty || result.list(listing.items).len() > size {
            let id = hex(16);
            let rest = result[listing.items].as_array_mut().map(|items| items.split_off(size)).unwrap_or_default();
            self.0.retain(|_, (used, _)| used.elapsed() < TOKEN_LIFETIME);
            next = Some(format!("{id}-0"));
            self.0.insert(id, (Instant::now(), rest));
        }
        Ok(with_token(request, &listing, result, next))
    }

    /// The page that the request's token asks for, if it has one.
    pub fn resume(&mut self, request: &Request, shape: Shape) -> Option<Result> {
        let listing = Listing::of(request)?;
        let token = request.params.maybe(listing.token_in).filter(|token| !token.is_empty())?;
        Some(listing.page_size(request).and_then(|size| {
            let page = self.page(request, &listing, token, size.min(shape.at_most));
            page.ok_or_else(|| AwsError::new(invalid(request.service), "The pagination token is not valid."))
        }))
    }

    fn page(&mut self, request: &Request, listing: &Listing, token: &str, size: usize) -> Option<Value> {
        let (id, start) = token.split_once('-')?;
        let (used, items) = self.0.get_mut(id)?;
        *used = Instant::now();
        let start: usize = start.parse().ok()?;
        let end = start.saturating_add(size).min(items.len());
        let next = (end < items.len()).then(|| format!("{id}-{end}"));
        Some(with_token(request, listing, json!({listing.items: items.get(start..end)?}), next))
    }
}

fn with_token(request: &Request, listing: &Listing, mut page: Value, next: Option<String>) -> Value {
    if matches!(request.service, Service::Iam | Service::Route53) {
        page["IsTruncated"] = next.is_some().into();
    }
    if let Some(next) = next {
        page[listing.token_out] = next.into();
    }
    page
}

/// Route 53 has no token: it names the record that comes next.
fn page_of_records(request: &Request, mut result: Value, shape: Shape) -> Value {
    let asked = request.params.int("MaxItems").unwrap_or(300).clamp(1, 300) as usize;
    let size = asked.min(shape.at_most);
    let next = result.list("ResourceRecordSets").get(size).cloned();
    if let Some(records) = result["ResourceRecordSets"].as_array_mut() {
        records.truncate(size);
    }
    result["MaxItems"] = asked.into();
    result["IsTruncated"] = next.is_some().into();
    if let Some(next) = next {
        result["NextRecordName"] = next["Name"].clone();
        result["NextRecordType"] = next["Type"].clone();
        result["NextRecordIdentifier"] = next["SetIdentifier"].clone();
    }
    result
}

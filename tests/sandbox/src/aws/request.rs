//! A call, whatever protocol it came in.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Acm,
    Autoscaling,
    CloudFormation,
    CloudWatch,
    Discovery,
    Ec2,
    Ecs,
    Elb,
    Events,
    Iam,
    Logs,
    Route53,
    Secrets,
    Sqs,
    Ssm,
    Sts,
    Tagging,
    Waf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Json,
    Query,
    Ec2,
    RestXml,
    Cbor,
}

impl Service {
    pub const ALL: [Self; 18] = [
        Self::Acm,
        Self::Autoscaling,
        Self::CloudFormation,
        Self::CloudWatch,
        Self::Discovery,
        Self::Ec2,
        Self::Ecs,
        Self::Elb,
        Self::Events,
        Self::Iam,
        Self::Logs,
        Self::Route53,
        Self::Secrets,
        Self::Sqs,
        Self::Ssm,
        Self::Sts,
        Self::Tagging,
        Self::Waf,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|service| service.name() == name || service.iam_prefix() == name)
    }

    /// The AWS CLI's name, or a shorter one that signatures use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Acm => "acm",
            Self::Autoscaling => "application-autoscaling",
            Self::CloudFormation => "cloudformation",
            Self::CloudWatch => "monitoring",
            Self::Discovery => "servicediscovery",
            Self::Ec2 => "ec2",
            Self::Ecs => "ecs",
            Self::Elb => "elbv2",
            Self::Events => "events",
            Self::Iam => "iam",
            Self::Logs => "logs",
            Self::Route53 => "route53",
            Self::Secrets => "secretsmanager",
            Self::Sqs => "sqs",
            Self::Ssm => "ssm",
            Self::Sts => "sts",
            Self::Tagging => "tagging",
            Self::Waf => "wafv2",
        }
    }

    /// The name in IAM actions, ARNs and signatures.
    pub fn iam_prefix(self) -> &'static str {
        match self {
            Self::CloudWatch => "cloudwatch",
            Self::Elb => "elasticloadbalancing",
            Self::Tagging => "tag",
            other => other.name(),
        }
    }

    pub fn protocol(self) -> Protocol {
        match self {
            Self::CloudWatch => Protocol::Cbor,
            Self::Ec2 => Protocol::Ec2,
            Self::CloudFormation | Self::Elb | Self::Iam | Self::Sts => Protocol::Query,
            Self::Route53 => Protocol::RestXml,
            _ => Protocol::Json,
        }
    }

    pub fn is_global(self) -> bool {
        matches!(self, Self::Iam | Self::Route53)
    }
}

/// An account and a region.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub account: String,
    pub region: String,
}

impl Place {
    pub fn partition(&self) -> &'static str {
        match &self.region {
            region if region.starts_with("cn-") => "aws-cn",
            region if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        }
    }

    pub fn arn(&self, service: &str, resource: impl std::fmt::Display) -> String {
        let region = if matches!(service, "iam" | "sts") { "" } else { &self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition(), self.account)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub service: Service,
    pub action: String,
    pub place: Place,
    pub params: Value,
    /// The ARN of the session that signed it; none for a call out of band.
    pub caller: Option<String>,
    pub user_agent: Option<String>,
}

impl Request {
    pub fn new(service: Service, action: &str, place: &Place, params: Value) -> Self {
        Self { service, action: action.to_owned(), place: place.clone(), params, caller: None, user_agent: None }
    }

    /// Taking messages from a queue changes no resource.
    pub fn is_write(&self) -> bool {
        !self.starts_with(&["Describe", "List", "Get", "BatchGet", "Filter", "Simulate", "AssumeRole"])
            && !self.starts_with(&["ReceiveMessage", "DeleteMessage"])
    }

    pub fn starts_with(&self, verbs: &[&str]) -> bool {
        verbs.iter().any(|verb| self.action.starts_with(verb))
    }

    pub fn iam_action(&self) -> String {
        format!("{}:{}", self.service.iam_prefix(), self.action)
    }
}

//! AWS's token buckets.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::aws::{
    AwsError,
    error::Result,
    request::{Place, Request, Service},
};

/// A bucket's name, burst and refill per second.
type Limit<'a> = (&'a str, f64, f64);

#[derive(Default)]
pub struct Limits {
    buckets: BTreeMap<(Service, Place, String), Bucket>,
    /// The share of each service's refill that someone else takes.
    taken: BTreeMap<Service, f64>,
}

struct Bucket {
    tokens: f64,
    at: Instant,
}

impl Limits {
    pub fn use_up(&mut self, service: &str, share: f64) {
        let service = Service::named(service).unwrap_or_else(|| panic!("there is no service {service}"));
        if share > 0.0 {
            self.buckets.retain(|(owner, ..), _| *owner != service);
            self.taken.insert(service, share.min(1.0));
        } else {
            self.taken.remove(&service);
        }
    }

    /// Takes a token from each bucket that the call counts against, or from none.
    pub fn admit(&mut self, request: &Request, speed: Option<f64>) -> Result<()> {
        let taken = self.taken.get(&request.service).copied();
        let Some(speed) = speed.or(taken.map(|_| 1.0)) else {
            return Ok(());
        };
        let mut place = request.place.clone();
        if request.service.is_global() {
            place.region.clear();
        }
        let now = Instant::now();
        let mut keys = Vec::new();
        for (name, burst, refill) in limits(request) {
            let key = (request.service, place.clone(), name.to_owned());
            let tokens = if taken.is_some() { 0.0 } else { burst };
            let bucket = self.buckets.entry(key.clone()).or_insert(Bucket { tokens, at: now });
            let gained = (now - bucket.at).as_secs_f64() * refill * speed * (1.0 - taken.unwrap_or(0.0));
            *bucket = Bucket { tokens: (bucket.tokens + gained).min(burst), at: now };
            if bucket.tokens < 1.0 {
                return Err(throttled(request.service));
            }
            keys.push(key);
        }
        for key in keys {
            self.buckets.entry(key).and_modify(|bucket| bucket.tokens -= 1.0);
        }
        Ok(())
    }
}

pub fn throttled(service: Service) -> AwsError {
    match service {
        Service::Ec2 => AwsError::new("RequestLimitExceeded", "Request limit exceeded.").status(503),
        Service::Tagging => AwsError::new("ThrottledException", "Rate exceeded"),
        Service::Discovery => AwsError::new("RequestLimitExceeded", "Rate exceeded"),
        Service::Elb | Service::Iam | Service::Route53 | Service::Sts => AwsError::new("Throttling", "Rate exceeded"),
        _ => AwsError::new("ThrottlingException", "Rate exceeded"),
    }
}

/// Services for which AWS publishes no figure have no limit here.
fn limits(request: &Request) -> Vec<Limit<'_>> {
    let (action, write) = (request.action.as_str(), request.is_write());
    let own = match request.service {
        Service::Ecs => ecs_limit(action, write),
        Service::Elb => {
            let own = match action {
                "CreateLoadBalancer" | "SetSubnets" => ("resource intensive", 10.0, 0.2),
                _ if write => ("writes", 20.0, 3.0),
                _ => ("reads", 40.0, 10.0),
            };
            return vec![own, ("all", 40.0, 10.0)];
        }
        Service::Ec2 => match action {
            "CreateTags" | "DeleteTags" => (action, 100.0, 10.0),
            "AuthorizeSecurityGroupIngress" | "RevokeSecurityGroupIngress" => (action, 50.0, 5.0),
            "DescribeSecurityGroups" | "DescribeNetworkInterfaces"
                if request.params.as_object().is_some_and(|params| params.is_empty()) =>
            {
                ("unfiltered reads", 50.0, 10.0)
            }
            _ if write => ("writes", 50.0, 5.0),
            _ => ("reads", 100.0, 20.0),
        },
        Service::Logs => match action {
            "CreateLogGroup" | "DeleteLogGroup" | "DescribeLogGroups" => (action, 10.0, 10.0),
            _ if action.contains("Retention") || action.to_lowercase().contains("tag") => (action, 5.0, 5.0),
            _ => return Vec::new(),
        },
        Service::Acm => match action {
            "ListCertificates" => (action, 1.0, 1.0),
            "DescribeCertificate" | "DeleteCertificate" | "ListTagsForCertificate" => (action, 10.0, 10.0),
            _ => (action, 5.0, 5.0),
        },
        Service::Route53 => ("all", 50.0, 10.0),
        Service::Tagging => ("reads", 15.0, 15.0),
        Service::Sts => ("all", 600.0, 600.0),
        _ => return Vec::new(),
    };
    vec![own]
}

fn ecs_limit(action: &str, write: bool) -> Limit<'static> {
    let about = |noun| action.contains(noun);
    match action {
        "DeleteTaskDefinitions" => ("task definition deletes", 5.0, 1.0),
        "TagResource" | "UntagResource" => ("tag writes", 20.0, 10.0),
        "ListTagsForResource" => ("tag reads", 50.0, 20.0),
        _ if about("TaskDefinition") && write => ("task definition writes", 20.0, 1.0),
        _ if about("TaskDefinition") => ("task definition reads", 50.0, 20.0),
        _ if about("Cluster") && write => ("cluster writes", 20.0, 1.0),
        _ if about("Cluster") => ("cluster reads", 50.0, 20.0),
        _ if about("Service") && write => ("service writes", 50.0, 5.0),
        _ if about("ServiceDeployment") => ("deployment reads", 50.0, 20.0),
        _ if about("ServiceRevision") => ("revision reads", 50.0, 20.0),
        _ if about("Service") => ("service reads", 100.0, 20.0),
        _ if write => ("task writes", 100.0, 20.0),
        _ => ("task reads", 100.0, 20.0),
    }
}

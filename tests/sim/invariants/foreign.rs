//! Invariant 5: nothing foreign changes, and nothing leaks.

use std::collections::BTreeMap;

use sandbox::aws::audit::{Change, View};

use super::{ENVIRONMENT_TAG, Excuses, Moment, SERVICE_TAG, Verdict};
use crate::harness::*;

/// What was in AWS before the operator.
pub struct Foreign {
    resources: Vec<Resource>,
    /// The same, by service of AWS, for those that the operator writes to.
    by_service: BTreeMap<&'static str, Vec<Resource>>,
    /// How many objects were gone when AWS was last searched for what they left.
    searched_for: usize,
}

/// Without the tag that `network.tagSubnets` asks for.
fn without_marks(mut resource: Resource) -> Resource {
    resource.tags.retain(|_, value| resource.kind != "Subnet" || value != "shared");
    resource
}

impl Foreign {
    pub fn record(aws: &View) -> Self {
        let services = ["acm", "ec2", "ecs", "elbv2", "iam", "logs", "route53", "secretsmanager", "servicediscovery"];
        let by_service = services.into_iter().map(|service| (service, aws.resources(Some(service)))).collect();
        Self { resources: aws.resources(None), by_service, searched_for: 0 }
    }

    pub fn check(&mut self, moment: &Moment, excuses: &Excuses) -> Verdict {
        match moment.change {
            Some(Change::Write { by_test: false, service, params, .. }) => self.check_write(moment, service, params),
            Some(_) => Ok(()),
            None => self.check_leaks(moment, excuses),
        }
    }

    fn check_write(&self, moment: &Moment, service: &str, params: &Value) -> Verdict {
        // A write can change only what it names, and listing resources is costly.
        let params = params.to_string();
        let is_named =
            |it: &&Resource| params.contains(&it.id) || params.contains(it.name.split(' ').next().unwrap_or(""));
        let named = Vec::from_iter(self.by_service.get(service).into_iter().flatten().filter(is_named));
        if named.is_empty() {
            return Ok(());
        }
        let now = moment.aws.resources(Some(service));
        for was in named {
            match now.iter().find(|it| it.id == was.id).cloned().map(without_marks) {
                None => return Err(format!("the foreign {} {} was deleted", was.kind, was.name)),
                Some(is) if is != *was => return Err(format!("the foreign {was:?} became {is:?}")),
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn check_leaks(&mut self, moment: &Moment, excuses: &Excuses) -> Verdict {
        let deleted = moment.history.services.values().filter(|it| it.is_gone && !it.is_retained());
        let deleted = Vec::from_iter(deleted.filter(|it| excuses.has_had_fair_time(it.latest().applied)));
        if std::mem::replace(&mut self.searched_for, deleted.len()) == deleted.len() {
            return Ok(());
        }
        let resources = moment.aws.resources(None);
        let is_theirs = |it: &&Resource| deleted.iter().any(|service| it.tags.get(SERVICE_TAG) == Some(&service.name));
        resources.iter().filter(is_theirs).try_for_each(leaked)
    }

    /// For when every object is gone.
    pub fn check_nothing_left(&self, aws: &View) -> Verdict {
        let now = aws.resources(None);
        for was in &self.resources {
            if !now.iter().any(|it| it == was) {
                return Err(format!("the foreign {was:?} is now {:?}", now.iter().find(|it| it.id == was.id)));
            }
        }
        let is_ours = |it: &&Resource| it.tags.contains_key(ENVIRONMENT_TAG) || it.kind == "DnsRecord";
        now.iter().filter(is_ours).filter(|it| !self.resources.contains(it)).try_for_each(leaked)
    }
}

fn leaked(resource: &Resource) -> Verdict {
    // Logs outlast their service.
    if resource.kind == "LogGroup" || is_validation_record(resource) {
        return Ok(());
    }
    Err(format!("the {} {} was left behind", resource.kind, resource.name))
}

//! What a shared resource has to keep, or stay for, although no service asks for it. Retained services
//! and other people use an environment's resources without being counted.

use std::any::Any;
use std::collections::BTreeSet;

use itertools::Itertools;
use tokio::time::Instant;

use super::{certificates, redirects};
use crate::api::{ConditionDetail, Kind, Protocol, Reason};
use crate::inventory::{Eventually, NotYet, Snapshot};
use crate::model::arn::last_part;
use crate::model::certificates::Requests;
use crate::model::names::{Owner, WorkloadName};
use crate::model::needs::User;
use crate::model::shared::Observed;
use crate::model::stack::{Node, Output};
use crate::model::wanted::{DnsRecord, Listener, Want};
use crate::planner::Mode;
use crate::planner::graph::Next;
use crate::planner::traffic::{Previous, access, is_parked};
use crate::resources::certificate::LiveCertificate;
use crate::resources::common::elb;
use crate::resources::discovery::Inhabitants;
use crate::resources::dns::LiveRecord;
use crate::resources::listener::{Listeners, LiveListener};
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::registry::AnyLive;
use crate::resources::rule::{LiveRule, Rules};
use crate::resources::{Keep, Live, PlanContext, Resource};

pub struct Users<'a> {
    pub owner: &'a Owner,
    /// The services whose needs the stack covers.
    pub counted: BTreeSet<WorkloadName>,
    /// Those that have yet to be rolled out, so that what a retained or lost object left may still serve.
    pub newcomers: Vec<&'a User>,
    pub observed: &'a Observed,
    pub requests: Requests,
    pub mode: Mode,
    /// When their needs last changed.
    pub changed_at: Instant,
}

impl Users<'_> {
    fn counts(&self, rule: &LiveRule) -> bool {
        rule.owner().is_some_and(|owner| {
            owner.shared() == *self.owner && owner.workload.is_some_and(|service| self.counted.contains(&service))
        })
    }

    /// Whether a newcomer's rule may rely on a certificate that only an earlier object asked for.
    fn is_inherited(&self, rule: &LiveRule) -> bool {
        let Some(user) = self.newcomer_with(rule) else {
            return false;
        };
        let is_asked_for = |host: &String| user.needs.iter().flat_map(|needs| needs.hosts()).contains(host);
        !is_parked(rule) && (user.has_unknown_tasks || !rule.hosts.iter().all(is_asked_for))
    }

    fn newcomer_with(&self, rule: &LiveRule) -> Option<&User> {
        let service = rule.owner()?.workload?;
        self.newcomers.iter().copied().find(|user| user.workload == service)
    }

    pub fn next(&self, node: &Node, cx: &PlanContext) -> Eventually<Next> {
        match &node.want {
            Want::SecurityGroup(group) => {
                Ok(Next::Instead(Box::new(access::security_group(group, Previous::NONE, cx)?)))
            }
            Want::Listener(listener) if listener.protocol == Protocol::Https => self.secure_listener(listener, cx),
            Want::Certificate(certificate) if self.mode == Mode::Apply => {
                certificates::next(certificate, &self.requests, cx)
            }
            Want::ValidationRecord(record) if record.cname.is_none() && self.mode != Mode::Preview => {
                Ok(Next::Later(ConditionDetail::new(Reason::Provisioning, "waits for ACM to name it")))
            }
            Want::Rule(rule) => redirects::next(rule, cx),
            Want::DnsRecord(record)
                if self.mode != Mode::Preview && redirects::holds_up(record, &self.observed.redirects, cx)? =>
            {
                Ok(Next::Instead(Box::new(DnsRecord { is_in_transit: true, is_served: false, ..(**record).clone() })))
            }
            _ => Ok(Next::AsWanted),
        }
    }

    fn secure_listener(&self, listener: &Listener, cx: &PlanContext) -> Eventually<Next> {
        let problem = "has no certificate, but routes still use HTTPS on it; give its load balancer certificateArns, \
                       or set tls: Disabled in those routes";
        let Some(live) = listener.find(cx)? else {
            return if !listener.certificates.is_empty() {
                Ok(Next::AsWanted)
            } else if listener.awaits_certificate {
                Err(NotYet::waiting(Reason::Pending, "waits for its first certificate"))
            } else {
                Err(NotYet::stalled(Reason::InvalidSpec, problem))
            };
        };
        let kept = self.certificates_to_keep(listener, &live, cx)?;
        let with_kept = Box::new(Listener { certificates: &listener.certificates | &kept, ..listener.clone() });
        if listener.certificates.is_empty() && !listener.awaits_certificate {
            let why =
                ConditionDetail::new(Reason::InvalidSpec, format!("keeps what it has: the environment {problem}"));
            return Ok(Next::Degraded(with_kept, why));
        }
        Ok(Next::Instead(with_kept))
    }

    /// Those that a listener has, and that have to stay although they are not wanted.
    fn certificates_to_keep(
        &self,
        listener: &Listener,
        live: &LiveListener,
        cx: &PlanContext,
    ) -> Eventually<BTreeSet<String>> {
        let mut unwanted = &live.settings.certificates() - &listener.certificates;
        let is_unknown = listener.awaits_certificate && self.observed.unreadable.is_some();
        if unwanted.is_empty() || listener.certificates.is_empty() || is_unknown {
            return Ok(unwanted);
        }
        // A retained service may rely on a certificate that no object asks for.
        let rules = Rules::on(&cx.snapshot, [live.balancer.clone()])?;
        if rules.iter().any(|rule| rule.listener == live.arn && (!self.counts(rule) || self.is_inherited(rule))) {
            return Ok(unwanted);
        }
        if !listener.awaits_certificate {
            return Ok(BTreeSet::new());
        }
        // One that was given may serve a host until that has its own.
        let issued = LiveCertificate::of_environment(&cx.snapshot, self.owner)?;
        unwanted.retain(|arn| issued.iter().all(|it| it.owned.arn != *arn));
        Ok(unwanted)
    }

    /// Whether this is a plan, at whose end a listener no longer has a certificate.
    fn is_planned_without(&self, live: &LiveListener, certificate: &String, cx: &PlanContext) -> Eventually<bool> {
        if self.mode != Mode::Preview {
            return Ok(false);
        }
        let Some(wanted) = cx.stack.want::<Listener>(&live.id()) else {
            return Ok(false);
        };
        Ok(!(&wanted.certificates | &self.certificates_to_keep(wanted, live, cx)?).contains(certificate))
    }

    /// `going` has the ARNs and ids of what goes before it.
    pub fn keep(&self, live: &dyn AnyLive, going: &BTreeSet<String>, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let (id, Output { id: arn, .. }) = live.identity();
        let live: &dyn Any = live;
        if let Some(certificate) = live.downcast_ref::<LiveCertificate>() {
            let lets_go = |listener: &LiveListener| {
                Ok(going.contains(&listener.arn) || self.is_planned_without(listener, &arn, cx)?)
            };
            return certificates::keep(certificate, lets_go, cx);
        }
        if let Some(rule) = live.downcast_ref::<LiveRule>() {
            return redirects::keep(rule, &self.observed.redirects, going, self.mode == Mode::Preview, cx);
        }
        if let Some(record) = live.downcast_ref::<LiveRecord>() {
            return self.keep_record(record, going, cx);
        }
        if let Some(listener) = live.downcast_ref::<LiveListener>() {
            let rules = Rules::with_own(cx, &watching(cx), &listener.balancer)?;
            let has_rule = rules.iter().any(|rule| rule.listener == arn && !going.contains(&rule.arn));
            return Ok(has_rule.then(|| Keep::Needed("it still has rules".into())));
        }
        match id.kind {
            Kind::LoadBalancer => keep_balancer(arn, going, cx),
            Kind::LoadBalancerSecurityGroup => {
                let balancer = LiveBalancer::named(&cx.snapshot, &id.name)?;
                let stays = balancer.is_some_and(|balancer| !going.contains(&balancer.arn));
                Ok(stays.then(|| Keep::Needed("its load balancer stays".into())))
            }
            Kind::Discovery => self.keep_namespace(&arn, going, cx),
            _ => Ok(None),
        }
    }

    fn keep_record(&self, record: &LiveRecord, going: &BTreeSet<String>, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let rules = Rules::on(&watching(cx), cx.scope.balancers.clone()?)?;
        let uncounted = rules
            .iter()
            .filter(|rule| rule.is_for(&record.host) && !going.contains(&rule.arn))
            .filter(|rule| !self.counts(rule) || self.newcomer_with(rule).is_some());
        let retained = uncounted
            .filter_map(|rule| rule.owner())
            .find(|owner| owner.workload.is_some() && owner.shared() == *self.owner);
        Ok(retained.map(|owner| Keep::Needed(format!("the service {owner} still has a rule for it"))))
    }

    fn keep_namespace(&self, arn: &str, going: &BTreeSet<String>, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let Some(inhabitants) = watching(cx).get::<Inhabitants>(&last_part(arn).into())? else {
            return Ok(None);
        };
        let staying = &inhabitants.all - going;
        if staying.is_empty() {
            return Ok(None);
        }
        // ECS removes an endpoint some time after its service. Those of a retained service stay.
        if staying.is_subset(&inhabitants.endpoints) && cx.snapshot.taken < self.changed_at + cx.timing.propagation() {
            return Ok(Some(Keep::Until("ECS has removed its endpoints".into())));
        }
        Ok(Some(Keep::Needed("it still has services".into())))
    }
}

fn keep_balancer(arn: String, going: &BTreeSet<String>, cx: &PlanContext) -> Eventually<Option<Keep>> {
    let has_listener = if elb::is_network(&arn) {
        let listeners = Rules::on(&watching(cx), [arn])?;
        listeners.iter().any(|listener| !going.contains(&listener.arn))
    } else {
        let listeners = cx.snapshot.get::<Listeners>(&arn)?;
        listeners.is_some_and(|all| all.0.iter().any(|listener| !going.contains(&listener.arn)))
    };
    Ok(has_listener.then(|| Keep::Needed("it has a listener that stays".into())))
}

/// Nothing tells when a user that is not counted leaves, so it is looked for at the status interval.
fn watching(cx: &PlanContext) -> Snapshot {
    cx.snapshot.every(cx.timing.status)
}

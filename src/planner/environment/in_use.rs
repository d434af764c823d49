//! What a shared resource has to keep, or stay for, although no service asks for it. Retained services
//! and other people use an environment's resources without being counted.

use std::any::Any;
use std::collections::BTreeSet;

use crate::api::{ConditionDetail, Kind, Protocol, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::arn::last_part;
use crate::model::names::{Owner, WorkloadName};
use crate::model::stack::{Node, Output};
use crate::model::wanted::{Listener, Want};
use crate::planner::graph::Next;
use crate::planner::traffic::{Previous, access};
use crate::resources::discovery::Inhabitants;
use crate::resources::dns::LiveRecord;
use crate::resources::listener::{Listeners, LiveListener};
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::registry::AnyLive;
use crate::resources::rule::{LiveRule, Rules};
use crate::resources::{Keep, PlanContext, Resource};

pub struct Users<'a> {
    pub owner: &'a Owner,
    /// The services whose needs the stack covers.
    pub counted: BTreeSet<WorkloadName>,
}

impl Users<'_> {
    fn counts(&self, rule: &LiveRule) -> bool {
        rule.owner().is_some_and(|owner| {
            owner.shared() == *self.owner && owner.workload.is_some_and(|service| self.counted.contains(&service))
        })
    }

    pub fn next(&self, node: &Node, cx: &PlanContext) -> Eventually<Next> {
        match &node.want {
            Want::SecurityGroup(group) => {
                Ok(Next::Instead(Box::new(access::security_group(group, Previous::NONE, cx)?)))
            }
            Want::Listener(listener) if listener.protocol == Protocol::Https => self.secure_listener(listener, cx),
            _ => Ok(Next::AsWanted),
        }
    }

    fn secure_listener(&self, listener: &Listener, cx: &PlanContext) -> Eventually<Next> {
        let problem = "has no certificate, but routes still use HTTPS on it; give its load balancer certificateArns, \
                       or set tls: Disabled in those routes";
        let Some(live) = listener.find(cx)? else {
            return if listener.certificates.is_empty() {
                Err(NotYet::stalled(Reason::InvalidSpec, problem))
            } else {
                Ok(Next::AsWanted)
            };
        };
        let with_all = Listener { certificates: &listener.certificates | &live.certificates(), ..listener.clone() };
        if listener.certificates.is_empty() {
            let why =
                ConditionDetail::new(Reason::InvalidSpec, format!("keeps what it has: the environment {problem}"));
            return Ok(Next::Degraded(Box::new(with_all), why));
        }
        if with_all == *listener {
            return Ok(Next::AsWanted);
        }
        // A retained service may rely on a certificate that no object asks for.
        let rules = Rules::on(&cx.snapshot, [live.balancer])?;
        let has_other_users = rules.iter().any(|rule| rule.listener == live.arn && !self.counts(rule));
        Ok(if has_other_users { Next::Instead(Box::new(with_all)) } else { Next::AsWanted })
    }

    /// `going` has the ARNs and ids of what goes before it.
    pub fn keep(&self, live: &dyn AnyLive, going: &BTreeSet<String>, cx: &PlanContext) -> Eventually<Option<Keep>> {
        let (id, Output { id: arn, .. }) = live.identity();
        // Nothing tells when such a user leaves, so it is looked for at the status interval.
        let snapshot = cx.snapshot.every(cx.timing.status);
        let live: &dyn Any = live;
        let why = if let Some(record) = live.downcast_ref::<LiveRecord>() {
            let rules = Rules::on(&snapshot, cx.scope.balancers.clone()?)?;
            let uncounted = rules
                .iter()
                .filter(|rule| rule.hosts.contains(&record.host) && !going.contains(&rule.arn) && !self.counts(rule));
            let retained = uncounted.filter_map(|rule| rule.owner()).find(|owner| owner.shared() == *self.owner);
            retained.map(|owner| format!("the retained service {owner} has a rule for it"))
        } else if let Some(listener) = live.downcast_ref::<LiveListener>() {
            let rules = Rules::on(&snapshot, [listener.balancer.clone()])?;
            rules
                .iter()
                .any(|rule| rule.listener == arn && !going.contains(&rule.arn))
                .then(|| "it still has rules".into())
        } else {
            match id.kind {
                Kind::LoadBalancer => {
                    let listeners = cx.snapshot.get::<Listeners>(&arn)?;
                    let has_listener =
                        listeners.is_some_and(|all| all.0.iter().any(|listener| !going.contains(&listener.arn)));
                    has_listener.then(|| "it has a listener that stays".into())
                }
                Kind::LoadBalancerSecurityGroup => {
                    let balancer = LiveBalancer::named(&cx.snapshot, &id.name)?;
                    balancer
                        .is_some_and(|balancer| !going.contains(&balancer.arn))
                        .then(|| "its load balancer stays".into())
                }
                Kind::Discovery => {
                    let inhabitants = snapshot.get::<Inhabitants>(&last_part(&arn).into())?;
                    inhabitants.is_some_and(|all| !all.0.is_subset(going)).then(|| "it still has services".into())
                }
                _ => None,
            }
        };
        Ok(why.map(Keep::Needed))
    }
}

//! Invariant 7: status is true. `Available` only while served, and what makes no progress becomes `Stalled`.
//!
//! The harness itself checks that each version of a status is consistent.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use super::addresses::Address;
use super::history::Service;
use super::served::reaches;
use super::{Excuses, Moment, Verdict, owner};
use crate::harness::*;

/// How old the readings may be that a new claim rests on: a status interval, and the longest lag.
const OLDEST_READING: Duration = Duration::from_secs(150);
/// Longer than the progress deadline, a rollback and the slowest strategy of any test together.
const LONGEST_WORK: Duration = Duration::from_secs(60 * 60);

/// What a version of an object says of itself.
pub struct Summary {
    pub is_ready: bool,
    is_available: bool,
    /// The reason, if this generation is `Stalled`.
    pub stalled: Option<String>,
    ready: String,
}

impl Summary {
    pub fn of(state: &State) -> Self {
        let condition = |name: &str| items(&state["status"]["conditions"]).iter().find(|it| it["type"] == name);
        let holds = |name| condition(name).filter(|it| it["status"] == "True");
        Self {
            is_ready: state.is_current() && holds("Ready").is_some(),
            is_available: holds("Available").is_some(),
            stalled: holds("Stalled").filter(|_| state.is_current()).map(|it| text(&it["reason"]).to_owned()),
            ready: condition("Ready").map_or("no status".into(), |it| format!("{} {}", it["reason"], it["message"])),
        }
    }

    pub fn stalled_for(&self, reason: &str) -> bool {
        self.stalled.as_deref() == Some(reason)
    }

    fn is_at_work(&self) -> bool {
        !self.is_ready && self.stalled.is_none()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.ready)
    }
}

#[derive(Default)]
pub struct Claims {
    /// By service and condition.
    claims: BTreeMap<(String, &'static str), Claim>,
    /// By object, since when it has been neither `Ready` nor `Stalled`.
    at_work: BTreeMap<String, Instant>,
}

#[derive(Default)]
struct Claim {
    is_made: bool,
    is_true: bool,
    last_true: Option<Instant>,
}

impl Claims {
    pub fn check(&mut self, moment: &Moment, excuses: &Excuses) -> Verdict {
        for service in moment.history.services.values() {
            let (summary, is_there) = (&service.summary, !service.is_being_deleted());
            self.judge(service, "Available", is_there && summary.is_available, unavailable(moment, service), excuses)?;
            self.judge(service, "Ready", is_there && summary.is_ready, unready(moment, service), excuses)?;
            let changed = excuses.touched_at(&service.name).max(Some(service.latest().applied));
            self.check_progress(&service.name, !service.is_gone && summary.is_at_work(), summary, changed, excuses)?;
        }
        for (name, environment) in &moment.history.environments {
            let is_at_work = !environment.is_gone && environment.summary.is_at_work();
            let edits = moment.history.services.values().map(|it| it.latest().applied);
            let changed = edits.chain(environment.versions.last().map(|it| it.applied)).max();
            self.check_progress(name, is_at_work, &environment.summary, changed, excuses)?;
        }
        Ok(())
    }

    fn judge(
        &mut self,
        service: &Service,
        condition: &'static str,
        is_made: bool,
        objection: Option<String>,
        excuses: &Excuses,
    ) -> Verdict {
        let claim = self.claims.entry((service.name.clone(), condition)).or_default();
        let was_made = std::mem::replace(&mut claim.is_made, is_made);
        if std::mem::replace(&mut claim.is_true, objection.is_none()) || claim.is_true {
            claim.last_true = Some(Instant::now());
        }
        let Some(objection) = objection.filter(|_| is_made) else {
            return Ok(());
        };
        let is_false = match claim.last_true {
            // Damage may come before it has ever been true.
            None => excuses.touched_at(&service.name).is_none_or(|at| excuses.has_had_fair_time(at)),
            Some(at) if was_made => excuses.has_had_fair_time(at),
            // Damage shows only at the next drift check.
            Some(at) => at.elapsed() > OLDEST_READING && excuses.touched_at(&service.name).is_none(),
        };
        if is_false {
            return Err(format!("{} says that it is {condition}, but {objection}", service.name));
        }
        Ok(())
    }

    fn check_progress(
        &mut self,
        name: &str,
        is_at_work: bool,
        summary: &Summary,
        changed: Option<Instant>,
        excuses: &Excuses,
    ) -> Verdict {
        if !is_at_work {
            self.at_work.remove(name);
            return Ok(());
        }
        let since = *self.at_work.entry(name.to_owned()).or_insert_with(Instant::now);
        if excuses.unhindered_since(changed.map_or(since, |at| at.max(since))) > LONGEST_WORK {
            return Err(format!("{name} has been neither Ready nor Stalled for an hour: {summary}"));
        }
        Ok(())
    }
}

fn unavailable(moment: &Moment, service: &Service) -> Option<String> {
    if service.may_be_empty() {
        return None;
    }
    let adopted = service.state["spec"]["adopt"]["serviceName"].as_str();
    let is_own = |arn: &str| owner(moment.aws, arn) == Some(&service.name) || arn.rsplit('/').next() == adopted;
    let mut own = moment.aws.services().into_iter().filter(|it| is_own(it.arn));
    if !own.any(|it| it.tasks.iter().any(|task| task.is_healthy)) {
        return Some("it has no healthy task".to_owned());
    }
    let is_routed = service.in_force().all(|it| it.addresses.iter().any(|address| address.request().is_some()));
    let mut routes = moment.deliveries_of(service).iter().filter(|(address, _)| address.request().is_some()).peekable();
    let is_reached = routes.peek().is_none() || routes.any(|(_, delivery)| reaches(moment.aws, delivery, service));
    (is_routed && !is_reached).then(|| "none of its routes reaches it".to_owned())
}

fn unready(moment: &Moment, service: &Service) -> Option<String> {
    if service.may_be_empty() {
        return None;
    }
    // Status cannot say which spec of the environment it is about.
    let generation = &service.latest().generation;
    let mut objections = service.in_force().filter(|it| it.generation == *generation).map(|version| {
        let mut asked = moment.deliveries_of(service).iter().filter(|(it, _)| version.addresses.contains(it));
        let (address, delivery) = asked.find(|(address, delivery)| {
            // Resolvers may hold the answer from before the host was this service's.
            let is_held = matches!(**address, Address::Named(_)) && delivery.is_from_held_answer;
            !is_held && !reaches(moment.aws, delivery, service)
        })?;
        Some(format!("it does not get {address}: {}", delivery.gap.as_deref().unwrap_or("another service does")))
    });
    objections.try_fold(None, |_, objection| objection.map(Some)).flatten()
}

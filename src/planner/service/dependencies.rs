//! Holding a new revision until what `deployment.after` names is done.

use std::time::Duration;

use jiff::Timestamp;

use super::Planner;
use crate::api::{Metadata, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::dependencies;
use crate::model::names::WorkloadName;
use crate::planner::workload::WorkloadContext;
use crate::planner::{Mode, Peer, Peers};
use crate::runtime::Timing;

/// A dependency that changed this shortly before the service did was in the same `apply`.
const SAME_APPLY: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
enum DependencyState {
    /// With the time at which its latest work began.
    Done(Timestamp),
    Busy,
    Failed(String),
}

fn state_of(peer: &Peer) -> DependencyState {
    if !peer.object.meta().is_deleted()
        && let Some(record) = &peer.record
        && let Some(ending) = &record.ending
    {
        return if ending.is_success() {
            DependencyState::Done(record.started.unwrap_or_default())
        } else {
            DependencyState::Failed(format!("has failed ({})", ending.detail.reason))
        };
    }
    if let Some(stalled) = peer.object.holds("Stalled") {
        return DependencyState::Failed(format!("is stalled ({})", stalled.reason));
    }
    if peer.intent().is_none() {
        return DependencyState::Busy;
    }
    // Status may be a pass behind history.
    match peer.history.newest().map(|entry| &entry.attempt) {
        Some(attempt) if attempt.pin.is_some() => DependencyState::Failed("has been rolled back by hand".into()),
        Some(attempt) if attempt.outcome.is_rolled_out() && peer.object.holds("Ready").is_some() => {
            DependencyState::Done(attempt.asked)
        }
        _ => DependencyState::Busy,
    }
}

/// A job waits for its service only until that has served.
fn waits_for(name: &WorkloadName, peers: &dyn Peers) -> Vec<WorkloadName> {
    let Some(peer) = peers.get(name).filter(|peer| !peer.has_finished()) else {
        return Vec::new();
    };
    let has_yet_to_serve = |service: &WorkloadName| peers.get(service).is_some_and(|it| it.history.serving().is_none());
    match peer.intent() {
        Some(spec) => dependencies::of(spec, &name.namespace),
        None => Vec::from_iter(peer.object.runs_from().filter(has_yet_to_serve)),
    }
}

impl WorkloadContext<'_> {
    pub(super) fn check_no_cycle(&self) -> Eventually<()> {
        if self.spec.after().is_empty() {
            return Ok(());
        }
        match dependencies::cycle(&self.inputs.name, |name| waits_for(name, self.inputs.common.peers)) {
            Some(cycle) => Err(NotYet::stalled(Reason::DependencyFailed, cycle)),
            None => Ok(()),
        }
    }
}

impl Planner<'_> {
    /// Going back to the last good revision waits for nothing.
    pub(super) fn await_dependencies(&mut self, context: &WorkloadContext, hash: &str) -> Eventually<()> {
        let common = &self.inputs.common;
        let named = dependencies::of(context.spec, &self.inputs.name.namespace);
        let is_last_good = context.history.fallback().is_some_and(|good| good.attempt.hash == hash);
        if named.is_empty() || is_last_good || common.mode == Mode::Preview {
            return Ok(());
        }
        self.memory.dependent.take_if(|(known, _)| known != hash);
        let waited = common.instant - self.memory.dependent.get_or_insert((hash.into(), common.instant)).1;
        let applied = common.now.saturating_sub(waited + SAME_APPLY).unwrap_or_default();
        let mut awaited = None;
        for name in &named {
            let subject = format!("the {} {}", name.kind, name.name);
            let wait = match common.peers.get(name).as_ref().map(state_of) {
                None => {
                    self.poll();
                    let message = format!("{subject} does not exist; create it, or remove it from deployment.after");
                    return Err(self.missing(Reason::DependencyFailed, message));
                }
                Some(DependencyState::Failed(how)) => {
                    let message = format!("The new revision waits for {subject}, which {how}");
                    return Err(NotYet::stalled(Reason::DependencyFailed, message));
                }
                Some(DependencyState::Busy) => Some(subject),
                // What it has done may be the last release's work, with this one's still on its way to the API server.
                Some(DependencyState::Done(began)) => (began < applied && waited < Timing::ARRIVAL_GRACE)
                    .then(|| format!("{subject}, for a minute at most, in case that is about to change too")),
            };
            awaited = awaited.or(wait);
        }
        self.found(Reason::DependencyFailed);
        let Some(subject) = awaited else {
            return Ok(());
        };
        self.poll();
        self.has_deadline = true;
        Err(NotYet::waiting(Reason::WaitingForDependency, format!("The new revision waits for {subject}")))
    }
}

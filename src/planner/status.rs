//! From the report of a pass to conditions, resources and events.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use tokio::time::Instant;

use super::report::Rejection;
use super::{Report, ResourceReport, ResourceState, Update};
use crate::api::{ConditionDetail, Kind, LoadBalancerStatus, Reason, ResourceStatus};
use crate::inventory::NotYet;
use crate::model::stack::Output;
use crate::runtime::{ObjectLabels, Timing};

const MAX_MESSAGE: usize = 4000;
/// An environment can have thousands of DNS records, and an object has to fit etcd.
pub const MAX_RESOURCES: usize = 500;

/// Where an object stands, as `Ready`, `Reconciling` and `Stalled` tell it.
#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready(ConditionDetail),
    Reconciling(ConditionDetail),
    Stalled(ConditionDetail),
}

/// `text` within `limit` bytes, and without the control characters that a terminal would act on.
pub fn shorten(text: &str, limit: usize) -> String {
    let mut text: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// Kubernetes stores whole seconds, so a finer time would differ from the stored one in every pass.
pub fn time(at: jiff::Timestamp) -> Time {
    Time(jiff::Timestamp::from_second(at.as_second()).unwrap_or_default())
}

/// What keeps a resource from being ready, with a message that names it.
fn complaint(subject: impl Display, state: &ResourceState) -> Option<Readiness> {
    let named = |detail: &ConditionDetail| ConditionDetail::new(detail.reason, format!("{subject} {}", detail.message));
    Some(match state {
        ResourceState::Ready | ResourceState::Warning(_) | ResourceState::Kept(_) | ResourceState::NotReached => {
            return None;
        }
        ResourceState::Busy(detail) => Readiness::Reconciling(named(detail)),
        ResourceState::Degraded(detail) => Readiness::Stalled(named(detail)),
        ResourceState::NotYet(not_yet) if not_yet.is_stalled() => Readiness::Stalled(named(&not_yet.detail()?)),
        ResourceState::NotYet(not_yet) => Readiness::Reconciling(named(&not_yet.detail()?)),
        ResourceState::Rejected(Rejection::Refused(error)) => {
            Readiness::Stalled(ConditionDetail::new(Reason::AwsError, format!("{subject} was refused: {error}")))
        }
        ResourceState::Rejected(Rejection::Step(_)) => {
            Readiness::Stalled(ConditionDetail::new(Reason::RolloutFailed, format!("{subject} failed")))
        }
    })
}

fn worst(complaints: impl Iterator<Item = Readiness>) -> Option<Readiness> {
    complaints.min_by_key(|readiness| match readiness {
        Readiness::Stalled(_) => 0,
        Readiness::Reconciling(ConditionDetail { reason: Reason::DeletionBlocked | Reason::Retrying, .. }) => 1,
        Readiness::Reconciling(ConditionDetail { reason: Reason::Pending, .. }) => 3,
        _ => 2,
    })
}

impl Readiness {
    /// None while the inventory has yet to say.
    pub fn of(report: &Report, when_ready: &str) -> Option<Self> {
        // The service comes first, since what else waits usually waits for it.
        let resources = report.service().into_iter().chain(report.resources());
        let complaints = resources.filter_map(|resource| complaint(&resource.id, &resource.state));
        let search = report
            .search
            .clone()
            .and_then(Result::err)
            .and_then(|not_yet| complaint("What is to be removed", &not_yet.into()));
        let worst = worst(complaints.chain(search));
        let is_news = match &worst {
            Some(Self::Stalled(_)) => true,
            Some(Self::Reconciling(detail)) => {
                matches!(detail.reason, Reason::Retrying | Reason::Throttled) || !report.writes.is_empty()
            }
            _ => false,
        };
        (is_news || !report.is_reading())
            .then(|| worst.unwrap_or(Self::Ready(ConditionDetail::new(Reason::Ready, when_ready))))
    }

    /// Where a pass that has ended early leaves its object.
    pub fn after(not_yet: &NotYet) -> Option<Self> {
        not_yet.detail().map(if not_yet.is_stalled() { Self::Stalled } else { Self::Reconciling })
    }

    /// What waits for one and the same thing for too long is stalled. `waiting` remembers since when it has.
    pub(super) fn within_patience(
        self,
        waiting: &mut Option<(ConditionDetail, Instant)>,
        previous: &[Condition],
        now: Instant,
    ) -> Self {
        // Throttling is never a failure.
        let detail = match self {
            Self::Reconciling(detail) if detail.reason != Reason::Throttled => detail,
            other => {
                *waiting = None;
                return other;
            }
        };
        // Tasks that keep crashing change the count, which is no progress.
        let is_same = |reason: &str, message: &str| {
            reason == detail.reason.to_string()
                && (detail.reason == Reason::TasksStarting || message.ends_with(&detail.message))
        };
        waiting.take_if(|(earlier, _)| !is_same(&earlier.reason.to_string(), &earlier.message));
        let since = waiting.get_or_insert_with(|| (detail.clone(), now)).1;
        let lead = format!("No progress for {} minutes:", Timing::PATIENCE.as_secs() / 60);
        let stalled = ConditionDetail::new(detail.reason, format!("{lead} {}", detail.message));
        let was_stalled = previous.iter().any(|condition| {
            condition.type_ == "Stalled"
                && condition.message.starts_with(&lead)
                && is_same(&condition.reason, &condition.message)
        });
        if was_stalled || now - since >= Timing::PATIENCE { Self::Stalled(stalled) } else { Self::Reconciling(detail) }
    }

    pub fn detail(&self) -> &ConditionDetail {
        let (Self::Ready(detail) | Self::Reconciling(detail) | Self::Stalled(detail)) = self;
        detail
    }

    pub fn map_message(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Ready(detail) | Self::Reconciling(detail) | Self::Stalled(detail)) = &mut self;
        detail.message = reword(&detail.message);
        self
    }

    /// Suspension changes nothing about what is true, but nothing that differs will be mended.
    pub fn while_suspended(self) -> Self {
        match self {
            Self::Ready(detail) => {
                Self::Ready(ConditionDetail::new(Reason::Suspended, format!("Suspended. {}", detail.message)))
            }
            Self::Reconciling(detail) | Self::Stalled(detail) => Self::Stalled(ConditionDetail::new(
                Reason::Suspended,
                format!("Suspended, so nothing is written: {}", detail.message),
            )),
        }
    }

    /// `is_final` says that it is a job that has finished.
    pub fn as_metric(&self, kind: &'static str, environment: &str, is_final: bool) -> ObjectLabels {
        let state = match self {
            _ if self.detail().reason == Reason::Suspended => "suspended",
            Self::Stalled(_) if is_final => "failed",
            Self::Ready(_) => "ready",
            Self::Reconciling(_) => "reconciling",
            Self::Stalled(_) => "stalled",
        };
        ObjectLabels { kind, environment: environment.into(), state, reason: self.detail().reason.to_string() }
    }
}

/// The conditions of one generation. One that keeps its status keeps its time.
pub struct Conditions<'a> {
    previous: &'a [Condition],
    generation: i64,
    now: jiff::Timestamp,
    pub list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: i64, now: jiff::Timestamp, readiness: &Readiness) -> Self {
        let mut conditions = Self { previous, generation, now, list: Vec::new() };
        conditions.set("Ready", matches!(readiness, Readiness::Ready(_)), readiness.detail());
        match readiness {
            Readiness::Ready(_) => {}
            Readiness::Reconciling(detail) => conditions.set("Reconciling", true, detail),
            Readiness::Stalled(detail) => conditions.set("Stalled", true, detail),
        }
        conditions
    }

    pub fn set(&mut self, name: &str, holds: bool, detail: &ConditionDetail) {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.previous.iter().find(|it| it.type_ == name && it.status == status);
        let now = || time(self.now);
        self.list.push(Condition {
            type_: name.into(),
            status: status.into(),
            reason: detail.reason.to_string(),
            message: shorten(&detail.message, MAX_MESSAGE),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged.map_or_else(now, |it| it.last_transition_time.clone()),
        });
    }

    /// Carries over what this pass has learned nothing about.
    pub fn keep(&mut self, which: impl Fn(&str) -> bool) -> bool {
        let (before, generation) = (self.list.len(), Some(self.generation));
        self.list.extend(
            self.previous
                .iter()
                .filter(|it| which(&it.type_))
                .map(|it| Condition { observed_generation: generation, ..it.clone() }),
        );
        self.list.len() > before
    }

    /// One `<Kind>Ready` for each kind in the report.
    pub fn set_kinds(&mut self, report: Option<&Report>) {
        let Some(report) = report else {
            self.keep(|name| name.ends_with("Ready") && name != "Ready");
            return;
        };
        let mut kinds: BTreeMap<Kind, Vec<&ResourceReport>> = BTreeMap::new();
        for resource in report.resources().filter(|it| !matches!(it.state, ResourceState::Kept(_))) {
            kinds.entry(resource.id.kind).or_default().push(resource);
        }
        for (kind, resources) in kinds {
            let name = format!("{kind}Ready");
            let is_open = |resource: &&&ResourceReport| {
                resource.state.is_reading() || resource.state == ResourceState::NotReached
            };
            let warning = resources.iter().find_map(|it| {
                if let ResourceState::Warning(warning) = &it.state {
                    Some(format!("{} {warning}", it.id))
                } else {
                    None
                }
            });
            if let Some(worst) = worst(resources.iter().filter_map(|it| complaint(&it.id, &it.state))) {
                self.set(&name, false, worst.detail());
            } else if let Some(open) = resources.iter().find(is_open) {
                let is_current =
                    self.previous.iter().any(|it| it.type_ == name && it.observed_generation == Some(self.generation));
                if !(is_current && self.keep(|other| other == name)) {
                    self.set(
                        &name,
                        false,
                        &ConditionDetail::new(Reason::Pending, format!("{} waits for what comes before it", open.id)),
                    );
                }
            } else if let Some(warning) = warning {
                self.set(&name, true, &ConditionDetail::new(Reason::Warning, warning));
            } else {
                let more =
                    if resources.len() > 3 { format!(" and {} more", resources.len() - 3) } else { String::new() };
                self.set(
                    &name,
                    true,
                    &ConditionDetail::new(
                        Reason::Ready,
                        format!("{}{more} in place", resources.iter().take(3).map(|it| name_of(it)).join(", ")),
                    ),
                );
            }
        }
    }
}

fn name_of(resource: &ResourceReport) -> &str {
    let by_id = matches!(resource.id.kind, Kind::Subnets | Kind::TaskDefinition);
    resource
        .output
        .as_ref()
        .filter(|_| by_id)
        .map_or(&resource.id.name, |output| crate::model::arn::last_part(&output.id))
}

pub fn load_balancer(name: &str, output: &Output) -> Option<LoadBalancerStatus> {
    let alias = output.alias.clone()?;
    Some(LoadBalancerStatus { name: name.into(), dns_name: alias.dns_name, hosted_zone_id: alias.zone_id })
}

pub fn resources(report: Option<&Report>, previous: &[ResourceStatus]) -> Vec<ResourceStatus> {
    let Some(report) = report else {
        return previous.to_vec();
    };
    let mut list = Vec::new();
    for resource in report.resources().filter(|it| ![Kind::PreDeploy, Kind::Task].contains(&it.id.kind)) {
        let entry = |name: &str, id: &str| ResourceStatus {
            kind: resource.id.kind,
            name: name.into(),
            id: id.into(),
            ownership: resource.ownership,
            users: resource.users.map(|users| users as i32),
        };
        match &resource.output {
            Some(output) if resource.id.kind == Kind::Subnets => {
                list.extend(output.id.split(',').map(|id| entry(id, id)))
            }
            Some(output) => list.push(entry(&resource.id.name, &output.id)),
            None if resource.action.is_some() => {}
            None => list.extend(
                previous
                    .iter()
                    .filter(|it| {
                        it.kind == resource.id.kind && (it.name == resource.id.name || it.kind == Kind::Subnets)
                    })
                    .cloned(),
            ),
        }
    }
    list.sort_by_key(|it| (it.kind == Kind::DnsRecord, it.kind));
    list.truncate(MAX_RESOURCES);
    list
}

/// Tells what is new in the conditions: being ready, being stalled or held up, and warnings.
pub fn events(before: &[Condition], after: &[Condition]) -> Vec<Update> {
    let key = |condition: &Condition| {
        (condition.type_.clone(), condition.status.clone(), condition.reason.clone(), condition.observed_generation)
    };
    let news = after.iter().filter(|now| before.iter().all(|earlier| key(earlier) != key(now)));
    let events = news.filter_map(|now| {
        let is_warning = match (now.type_.as_str(), now.status.as_str(), now.reason.as_str()) {
            ("Ready", "True", _) | ("Reconciling", _, "AwaitingPromotion") => false,
            ("Stalled", ..) | ("Reconciling", _, "DeletionBlocked" | "Retrying") => true,
            (_, _, "Warning" | "QueueUnreachable" | "EventMissed") => true,
            _ => return None,
        };
        Some(Update::Event { is_warning, reason: now.reason.clone(), message: now.message.clone() })
    });
    events.collect()
}

//! From the outcomes of a pass to conditions, resources and events.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::api_server::{ApiServer, Subject};
use crate::api::{Kind, LoadBalancerStatus, Reason, ResourceStatus};
use crate::engine::{Outcome, Rejection, Report, State};
use crate::model::stack::Output;
use crate::resources::Note;
use crate::runtime::ObjectState;

const MAX_MESSAGE: usize = 4000;
/// An environment can have thousands of DNS records, and an object has to fit etcd.
const MAX_RESOURCES: usize = 500;

/// Where an object stands, as `Ready`, `Reconciling` and `Stalled` tell it.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Ready(Note),
    Reconciling(Note),
    Stalled(Note),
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

/// What keeps an outcome from being ready, with a message that names the resource.
fn complaint(subject: &str, state: &State) -> Option<Standing> {
    let named = |note: &Note| Note::new(note.reason, format!("{subject} {}", note.message));
    match state {
        State::Ready | State::Warning(_) | State::Kept(_) | State::Reading | State::NotReached => None,
        State::Busy(note) | State::Waiting(note) => Some(Standing::Reconciling(named(note))),
        State::Stalled(note) | State::NotConverging(note) => Some(Standing::Stalled(named(note))),
        State::Rejected(Rejection::Refused(error)) => {
            Some(Standing::Stalled(Note::new(Reason::AwsError, format!("{subject} was refused: {error}"))))
        }
        State::Rejected(Rejection::Step(_)) => {
            Some(Standing::Stalled(Note::new(Reason::RolloutFailed, format!("{subject} failed"))))
        }
    }
}

fn worst(complaints: impl Iterator<Item = Standing>) -> Option<Standing> {
    complaints.min_by_key(|standing| match standing {
        Standing::Stalled(_) => 0,
        Standing::Reconciling(Note { reason: Reason::DeletionBlocked | Reason::Retrying, .. }) => 1,
        Standing::Reconciling(Note { reason: Reason::Pending, .. }) => 3,
        _ => 2,
    })
}

impl Standing {
    /// None while the inventory has yet to say.
    pub fn of(report: &Report, when_ready: &str) -> Option<Self> {
        let complaints = report.outcomes().filter_map(|outcome| complaint(&outcome.id.to_string(), &outcome.state));
        let worst =
            worst(complaints.chain(report.survey.iter().filter_map(|state| complaint("What is to be removed", state))));
        match worst {
            Some(Self::Stalled(_)) => worst,
            _ if report.is_reading()
                && !report.has_written()
                && !matches!(&worst, Some(Self::Reconciling(note)) if note.reason == Reason::Retrying) =>
            {
                None
            }
            _ => worst.or(Some(Self::Ready(Note::new(Reason::Ready, when_ready)))),
        }
    }

    pub fn note(&self) -> &Note {
        let (Self::Ready(note) | Self::Reconciling(note) | Self::Stalled(note)) = self;
        note
    }

    /// Suspension changes nothing about what is true, but nothing that differs will be mended.
    pub fn while_suspended(self) -> Self {
        match self {
            Self::Ready(note) => Self::Ready(Note::new(Reason::Suspended, format!("Suspended. {}", note.message))),
            Self::Reconciling(note) | Self::Stalled(note) => Self::Stalled(Note::new(
                Reason::Suspended,
                format!("Suspended, so nothing is written: {}", note.message),
            )),
        }
    }

    pub fn as_metric(&self, kind: &'static str, environment: &str) -> ObjectState {
        let state = match self {
            _ if self.note().reason == Reason::Suspended => "suspended",
            Self::Ready(_) => "ready",
            Self::Reconciling(_) => "reconciling",
            Self::Stalled(_) => "stalled",
        };
        ObjectState { kind, environment: environment.into(), state, reason: self.note().reason.to_string() }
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
    pub fn new(previous: &'a [Condition], generation: i64, now: jiff::Timestamp, standing: &Standing) -> Self {
        let mut conditions = Self { previous, generation, now, list: Vec::new() };
        conditions.set("Ready", matches!(standing, Standing::Ready(_)), standing.note());
        match standing {
            Standing::Ready(_) => {}
            Standing::Reconciling(note) => conditions.set("Reconciling", true, note),
            Standing::Stalled(note) => conditions.set("Stalled", true, note),
        }
        conditions
    }

    pub fn set(&mut self, name: &str, holds: bool, note: &Note) {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.previous.iter().find(|it| it.type_ == name && it.status == status);
        let now = || Time(jiff::Timestamp::from_second(self.now.as_second()).unwrap_or_default());
        self.list.push(Condition {
            type_: name.into(),
            status: status.into(),
            reason: note.reason.to_string(),
            message: shorten(&note.message, MAX_MESSAGE),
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
        let mut kinds: BTreeMap<Kind, Vec<&Outcome>> = BTreeMap::new();
        for outcome in report.outcomes().filter(|it| !matches!(it.state, State::Kept(_))) {
            kinds.entry(outcome.id.kind).or_default().push(outcome);
        }
        for (kind, outcomes) in kinds {
            let name = format!("{kind}Ready");
            let is_open = |outcome: &&&Outcome| matches!(outcome.state, State::Reading | State::NotReached);
            let warning = outcomes.iter().find_map(|it| {
                if let State::Warning(warning) = &it.state { Some(format!("{} {warning}", it.id)) } else { None }
            });
            if let Some(worst) = worst(outcomes.iter().filter_map(|it| complaint(&it.id.to_string(), &it.state))) {
                self.set(&name, false, worst.note());
            } else if let Some(open) = outcomes.iter().find(is_open) {
                let is_current =
                    self.previous.iter().any(|it| it.type_ == name && it.observed_generation == Some(self.generation));
                if !(is_current && self.keep(|other| other == name)) {
                    self.set(
                        &name,
                        false,
                        &Note::new(Reason::Pending, format!("{} waits for what comes before it", open.id)),
                    );
                }
            } else if let Some(warning) = warning {
                self.set(&name, true, &Note::new(Reason::Warning, warning));
            } else {
                let more = if outcomes.len() > 3 { format!(" and {} more", outcomes.len() - 3) } else { String::new() };
                self.set(
                    &name,
                    true,
                    &Note::new(
                        Reason::Ready,
                        format!("{}{more} in place", outcomes.iter().take(3).map(|it| name_of(it)).join(", ")),
                    ),
                );
            }
        }
    }
}

fn name_of(outcome: &Outcome) -> &str {
    let by_id = matches!(outcome.id.kind, Kind::Subnets | Kind::TaskDefinition);
    outcome
        .output
        .as_ref()
        .filter(|_| by_id)
        .map_or(&outcome.id.name, |output| crate::model::arn::last_part(&output.id))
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
    for outcome in report.outcomes().filter(|it| it.id.kind != Kind::PreDeploy) {
        let entry = |name: &str, id: &str| ResourceStatus {
            kind: outcome.id.kind,
            name: name.into(),
            id: id.into(),
            ownership: outcome.ownership,
            users: outcome.users.map(|users| users as i32),
        };
        match &outcome.output {
            Some(output) if outcome.id.kind == Kind::Subnets => {
                list.extend(output.id.split(',').map(|id| entry(id, id)))
            }
            Some(output) => list.push(entry(&outcome.id.name, &output.id)),
            None if outcome.action.is_some() => {}
            None => list.extend(
                previous
                    .iter()
                    .filter(|it| it.kind == outcome.id.kind && (it.name == outcome.id.name || it.kind == Kind::Subnets))
                    .cloned(),
            ),
        }
    }
    list.sort_by_key(|it| (it.kind == Kind::DnsRecord, it.kind));
    list.truncate(MAX_RESOURCES);
    list
}

/// Tells each write that a pass made.
pub async fn tell_writes(api: &ApiServer, subject: &Subject, report: &Report) {
    for outcome in report.wanted.iter().chain(&report.leftovers) {
        let Some(action) = outcome.action.as_ref().filter(|action| action.done) else {
            continue;
        };
        let (verb, fields) = (action.verb.past_tense(), action.changes.0.iter().map(|change| change.field).join(", "));
        let fields = if fields.is_empty() { fields } else { format!(" ({fields})") };
        api.tell(subject, false, verb, &format!("{verb} {}{fields}", outcome.id)).await;
    }
}

/// Tells what is new in the conditions: being ready, being stalled or held up, and warnings.
pub async fn tell_changes(api: &ApiServer, subject: &Subject, before: &[Condition], after: &[Condition]) {
    for now in after {
        let was_so = before.iter().any(|it| {
            (&it.type_, &it.status, &it.reason, it.observed_generation)
                == (&now.type_, &now.status, &now.reason, now.observed_generation)
        });
        let is_warning = match (now.type_.as_str(), now.status.as_str(), now.reason.as_str()) {
            ("Ready", "True", _) => false,
            ("Stalled", ..) | ("Reconciling", _, "DeletionBlocked" | "Retrying") | (_, _, "Warning") => true,
            _ => continue,
        };
        if !was_so {
            api.tell(subject, is_warning, &now.reason, &now.message).await;
        }
    }
}

//! From the report of a walk to what a reviewer reads.

use serde::Serialize;
use serde_json::Value;

use super::fields::{self, Field};
use crate::api::{Kind, Ownership};
use crate::inventory::NotYet;
use crate::model::arn::last_part;
use crate::model::stack::Id;
use crate::model::tags;
use crate::planner::{Report, ResourceReport, ResourceState, Verb};

pub const SUSPENDED: &str = "It is suspended, so none of this happens until it is resumed.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Create,
    Change,
    Replace,
    Destroy,
    /// The task of a pre-deploy step or of a job.
    Run,
}

#[derive(Serialize)]
pub struct Step {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    pub fields: Vec<Field>,
}

impl Step {
    pub(super) fn is(&self, action: Action, id: &Id) -> bool {
        (self.action, self.kind, &self.name) == (action, id.kind, &id.name)
    }

    pub(super) fn replace(&mut self, old: &str, differences: Vec<Field>) {
        self.action = Action::Replace;
        self.replaces = Some(old.into());
        self.fields = differences;
    }
}

/// What would be written to the resources with this ownership, in the order in which it is.
pub fn of(report: &Report, ownership: Ownership) -> Vec<Step> {
    let glossary = Glossary::of(report);
    let wanted = || report.wanted.iter().filter(|resource| resource.ownership == ownership);
    let written = wanted().filter_map(|resource| {
        let action = resource.action.as_ref()?;
        Some(if action.verb == Verb::Create {
            let verb =
                if [Kind::PreDeploy, Kind::Task].contains(&resource.id.kind) { Action::Run } else { Action::Create };
            step(verb, resource, fields::between("", &Value::Null, &action.description))
        } else {
            let fields = action.changes.iter().flat_map(|change| {
                fields::between(change.field, &glossary.apply(&change.from), &glossary.apply(&change.to))
            });
            step(Action::Change, resource, fields.filter(|field| !is_bookkeeping(field)).collect())
        })
    });
    // A standby lasts only as long as the rollout.
    let destroyed = wanted().filter(|resource| resource.id.kind == Kind::Standby).chain(doomed(report));
    written.chain(destroyed.map(|resource| step(Action::Destroy, resource, Vec::new()))).collect()
}

fn step(action: Action, resource: &ResourceReport, fields: Vec<Field>) -> Step {
    Step { action, kind: resource.id.kind, name: resource.id.name.clone(), replaces: None, fields }
}

/// These tags repeat what other fields show.
fn is_bookkeeping(field: &Field) -> bool {
    field
        .path
        .strip_prefix("tags.")
        .is_some_and(|tag| [tags::USER_TAGS, tags::ATTRIBUTES, tags::SUBNETS].contains(&tag))
}

fn doomed(report: &Report) -> impl Iterator<Item = &ResourceReport> {
    report.leftovers.iter().filter(|leftover| leftover.is_to_be(Verb::Delete))
}

/// The ARNs and ids of what would be removed.
pub fn removed(report: &Report) -> impl Iterator<Item = String> {
    doomed(report).filter_map(|leftover| Some(leftover.output.as_ref()?.id.clone()))
}

/// What would wait, or stay although it is not wanted.
pub fn notes(report: &Report) -> Vec<String> {
    let note = |resource: &ResourceReport| match &resource.state {
        ResourceState::Kept(why) => Some(format!("{} is not needed, but stays: {why}.", resource.id)),
        ResourceState::Warning(message) => Some(format!("{} {message}.", resource.id)),
        ResourceState::NotYet(NotYet::Waiting(detail)) => Some(format!("{} {}.", resource.id, detail.message)),
        _ => None,
    };
    report.resources().filter_map(note).collect()
}

/// The names by which the plan knows resources, to put in place of their ARNs, ids and stand-ins.
struct Glossary(Vec<(String, String)>);

impl Glossary {
    fn of(report: &Report) -> Self {
        let entry = |ResourceReport { id, output, ownership, .. }: &ResourceReport| match (output, id.kind) {
            (None, Kind::TaskDefinition) => Some((id.stand_in(), format!("{} (new revision)", id.name))),
            (None, _) => Some((id.stand_in(), id.name.clone())),
            (Some(output), Kind::TargetGroup | Kind::SecurityGroup | Kind::LoadBalancerSecurityGroup) => {
                (*ownership != Ownership::External).then(|| (output.id.clone(), id.name.clone()))
            }
            _ => None,
        };
        Self(report.resources().filter_map(entry).collect())
    }

    fn apply(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.reword(text).into(),
            Value::Array(items) => items.iter().map(|item| self.apply(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(name, field)| (self.reword(name), self.apply(field))).collect()
            }
            other => other.clone(),
        }
    }

    fn reword(&self, text: &str) -> String {
        if text.contains(":task-definition/") && !text.contains('*') {
            return last_part(text).into();
        }
        self.0.iter().fold(text.into(), |text, (id, name)| text.replace(id, name))
    }
}

//! To the planner a replacement is a new resource and a leftover. A reviewer wants to see how they differ.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Action, Step, fields};
use crate::api::Kind;
use crate::model::arn::last_part;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::stack::{Id, Stack};
use crate::model::wanted::Want;
use crate::planner::ResourceReport;
use crate::resources::registry;
use crate::rollout::history::History;

/// `history` is the service's as it is today.
pub fn pair_up(changes: &mut Vec<Step>, service: &ResourceReport, history: &History, after: &Revision) {
    let mut fields = service.action.iter().flat_map(|action| &action.changes);
    let old_definition = fields.find(|change| change.field == "taskDefinition").and_then(|change| change.from.as_str());
    let before = match old_definition {
        Some(arn) => history.revision_with(arn),
        None => history.latest_revision(),
    };
    let stack = |revision| service::stack(revision, &Overrides::default(), Steps::Skip).ok();
    let (old, new) = (before.and_then(stack), stack(after));
    let differences = |old_id: &Id, new_id: &Id| fields::between("", &describe(&old, old_id), &describe(&new, new_id));

    if let Some((arn, node)) =
        old_definition.zip(new.iter().flat_map(|stack| stack.of_kind(Kind::TaskDefinition)).next())
    {
        let differences = differences(&node.id, &node.id);
        if let Some(step) = changes.iter_mut().find(|step| step.is(Action::Create, &node.id)) {
            step.replace(last_part(arn), differences);
        } else if let Some(step) = changes.iter_mut().find(|step| step.kind == Kind::Service)
            && old.is_some()
        {
            // It goes back to one that is still registered.
            step.fields.extend(differences.into_iter().map(|field| field.within("taskDefinition")));
        }
    }

    let old_groups = old.as_ref().map(target_groups).unwrap_or_default();
    for (rule, new) in new.as_ref().map(target_groups).unwrap_or_default() {
        let Some(old) = old_groups.get(&rule) else { continue };
        let position = |action, id| changes.iter().position(|step| step.is(action, id));
        if let (Some(created), Some(destroyed)) = (position(Action::Create, &new), position(Action::Destroy, old)) {
            changes[created].replace(&old.name, differences(old, &new));
            changes.remove(destroyed);
        }
    }
}

fn describe(stack: &Option<Stack>, id: &Id) -> Value {
    let node = stack.iter().flat_map(|stack| &stack.nodes).find(|node| node.id == *id);
    node.and_then(|node| registry::resource(node.want.as_any()))
        .map(|resource| resource.description())
        .unwrap_or_default()
}

/// The first target group of each rule.
fn target_groups(stack: &Stack) -> BTreeMap<Id, Id> {
    let group = |want: &Want| want.references().into_iter().find(|id| id.kind == Kind::TargetGroup);
    stack.of_kind(Kind::ListenerRule).filter_map(|node| Some((node.id(), group(&node.want)?))).collect()
}

//! Which call of someone else's a write undoes, as far as CloudTrail has told.

use tokio::time::Instant;

use crate::api::{Kind, Ownership, ResourceStatus};
use crate::inventory::{Inventory, OutsideCall};
use crate::planner::{Verb, Write};

/// Calls name a scalable target by its service.
fn name_in_calls(resource: &ResourceStatus) -> &str {
    if resource.kind == Kind::Autoscaling { &resource.name } else { &resource.id }
}

/// `resources` are those from before the write, so they have the id of one that was deleted.
pub fn take(write: &Write, resources: &[ResourceStatus], inventory: &Inventory) -> Option<OutsideCall> {
    if write.action.verb == Verb::Delete {
        return None;
    }
    let resource = resources.iter().find(|it| it.kind == write.id.kind && it.name == write.id.name)?;
    inventory.confirmed_calls().take(name_in_calls(resource), Instant::now())
}

/// For an object that was found ready: the calls until then needed no repair, and must not be blamed for an edit.
pub fn forget(resources: &[ResourceStatus], ownership: Ownership, inventory: &Inventory, found_at: Instant) {
    for resource in resources.iter().filter(|resource| resource.ownership == ownership) {
        inventory.confirmed_calls().take(name_in_calls(resource), found_at);
    }
}

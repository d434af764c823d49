//! EBS volumes, which a task definition declares and a service or a task configures.

use serde_json::Value;

use super::{INVALID, definitions::Definition};
use crate::aws::{
    error::{Result, require},
    iam,
    json::{Fields, items_mut, last_segment},
    state::Scope,
};

pub const FIELD: &str = "volumeConfigurations";

/// An empty list clears it, and a file system that was not named reads back as xfs.
pub fn complete(fields: &mut Value) {
    if fields.list(FIELD).is_empty() {
        fields.unset(FIELD);
    }
    items_mut(fields, FIELD).for_each(|volume| volume["managedEBSVolume"].or_default("filesystemType", "xfs"));
}

pub fn check(scope: &Scope, fields: &Value, definition: &Definition) -> Result<()> {
    let declared = definition.body.list("volumes").iter().filter(|volume| volume.flag("configuredAtLaunch"));
    let configured = fields.list(FIELD);
    require!(configured.len() <= 1, INVALID, "Only one volume can be configured at launch.");
    require!(
        declared.map(|volume| &volume["name"]).eq(configured.iter().map(|volume| &volume["name"])),
        INVALID,
        "The volume configuration does not match the task definition's volume with configuredAtLaunch."
    );
    for volume in configured.iter().map(|volume| &volume["managedEBSVolume"]) {
        require!(volume.has("sizeInGiB") || volume.has("snapshotId"), INVALID, "Specify a size or a snapshot.");
        require!(
            !volume.text("volumeType").starts_with("io") || volume.has("iops"),
            INVALID,
            "iops is required for io1 and io2 volumes."
        );
        let role = volume.text("roleArn");
        require!(
            role.starts_with("arn:") && scope.roles.is_assumable_by(last_segment(role), iam::ECS),
            INVALID,
            "ECS was unable to assume the configured ECS Infrastructure Role '{role}'."
        );
    }
    Ok(())
}

//! A task's EBS volume in the forms that ECS takes and returns.

use aws_sdk_ecs::types::{self as sdk, EbsResourceType, PropagateTags};

use crate::api::EbsVolume;
use crate::aws::Result;
use crate::model::service_config::{ServiceConfig, TaskVolume};

/// A service's volume and a task's have the same fields, but share no type.
macro_rules! with_fields {
    ($builder:expr, $ebs:expr) => {
        $builder
            .set_size_in_gib($ebs.size_in_gib)
            .set_snapshot_id($ebs.snapshot_id.clone())
            .set_volume_initialization_rate($ebs.volume_initialization_rate)
            .set_volume_type($ebs.volume_type.clone())
            .set_iops($ebs.iops)
            .set_throughput($ebs.throughput)
            .set_filesystem_type($ebs.filesystem_type.as_deref().map(Into::into))
            .set_encrypted($ebs.encrypted)
            .set_kms_key_id($ebs.kms_key_id.clone())
            .set_role_arn($ebs.role_arn.clone())
    };
}

pub fn for_service(config: &ServiceConfig) -> Result<Vec<sdk::ServiceVolumeConfiguration>> {
    let Some(TaskVolume { name, ebs }) = &config.volume else {
        return Ok(Vec::new());
    };
    let mut volume = with_fields!(sdk::ServiceManagedEbsVolumeConfiguration::builder(), ebs);
    let propagate_tags = PropagateTags::from(config.propagate_tags.as_str());
    if propagate_tags != PropagateTags::None {
        let tags = sdk::EbsTagSpecification::builder().resource_type(EbsResourceType::Volume);
        volume = volume.tag_specifications(tags.propagate_tags(propagate_tags).build()?);
    }
    Ok(vec![sdk::ServiceVolumeConfiguration::builder().name(name).managed_ebs_volume(volume.build()?).build()?])
}

pub fn for_task(config: &ServiceConfig) -> Result<Option<Vec<sdk::TaskVolumeConfiguration>>> {
    let Some(TaskVolume { name, ebs }) = &config.volume else {
        return Ok(None);
    };
    let volume = with_fields!(sdk::TaskManagedEbsVolumeConfiguration::builder(), ebs).build()?;
    Ok(Some(vec![sdk::TaskVolumeConfiguration::builder().name(name).managed_ebs_volume(volume).build()?]))
}

/// ECS has it only on deployments.
pub fn read(deployment: &sdk::Deployment) -> Option<TaskVolume> {
    let volume = deployment.volume_configurations().first()?;
    let given = volume.managed_ebs_volume()?;
    let ebs = EbsVolume {
        size_in_gib: given.size_in_gib,
        snapshot_id: given.snapshot_id.clone(),
        volume_initialization_rate: given.volume_initialization_rate,
        volume_type: given.volume_type.clone(),
        iops: given.iops,
        throughput: given.throughput,
        filesystem_type: given.filesystem_type().map(ToString::to_string),
        encrypted: given.encrypted,
        kms_key_id: given.kms_key_id.clone(),
        role_arn: Some(given.role_arn.clone()),
    };
    Some(TaskVolume { name: volume.name.clone(), ebs })
}

/// With ECS's defaults filled in, since it reads back some that it was not sent.
pub fn comparable(volume: &Option<TaskVolume>) -> Option<TaskVolume> {
    let TaskVolume { name, mut ebs } = volume.clone()?;
    if ebs.volume_type.get_or_insert("gp3".into()) == "gp3" {
        ebs.iops.get_or_insert(3000);
        ebs.throughput.get_or_insert(125);
    }
    ebs.filesystem_type.get_or_insert("xfs".into());
    ebs.encrypted.get_or_insert(true);
    Some(TaskVolume { name, ebs })
}

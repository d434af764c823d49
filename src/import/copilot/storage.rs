//! `storage`: volumes, and where containers mount them.

use super::field::Field;
use super::variables::imported;
use super::workload::Workload;
use crate::api::{EfsAuthorization, EfsVolume, EphemeralStorage, Volume, VolumeMount};

/// What every Fargate task has, and ECS does not let one ask for.
const FREE_GIB: i32 = 20;

pub fn ephemeral(workload: &Workload) -> Option<EphemeralStorage> {
    let size = workload.get("storage").get("ephemeral").number()?;
    (size != FREE_GIB).then_some(EphemeralStorage { size_in_gib: size })
}

pub fn volumes(workload: &Workload) -> Vec<Volume> {
    let volume = |(name, field): (&str, Field)| Volume {
        name: name.into(),
        efs_volume_configuration: efs(workload, &field.get("efs")),
        ..Default::default()
    };
    workload.get("storage").get("volumes").entries().into_iter().map(volume).collect()
}

fn efs(workload: &Workload, field: &Field) -> Option<EfsVolume> {
    if !field.is_on() {
        return None;
    }
    let mut volume = EfsVolume { transit_encryption: Some("ENABLED".into()), ..Default::default() };
    let mut authorization = EfsAuthorization::default();
    let id = field.option("id");
    if id.is_set() {
        match imported(&id) {
            Some(output) => volume.file_system_id_from = Some(output.into()),
            None => volume.file_system_id = id.text()?,
        }
        volume.root_directory = field.get("root_dir").text().filter(|directory| !directory.is_empty());
        let auth = field.get("auth");
        authorization.access_point_id = auth.get("access_point_id").text();
        authorization.iam = (auth.get("iam").flag() == Some(true)).then(|| "ENABLED".into());
    } else {
        // This is the environment's file system. The workload's access point has the user and the group.
        field.option("uid").take();
        field.option("gid").take();
        volume.file_system_id_from = Some(workload.application.stack().export("FilesystemID").into());
        authorization.access_point_id_from = Some(workload.stack.resource("AccessPoint").into());
        authorization.iam = Some("ENABLED".into());
    }
    volume.authorization_config = (authorization != EfsAuthorization::default()).then_some(authorization);
    Some(volume)
}

pub fn main_mounts(workload: &Workload) -> Vec<VolumeMount> {
    let volumes = workload.get("storage").get("volumes").entries();
    volumes.iter().filter_map(|(name, field)| mount(name, field)).collect()
}

pub fn sidecar_mounts(mount_points: &Field) -> Vec<VolumeMount> {
    let mount = |field: &Field| mount(&field.get("source_volume").required().text()?, field);
    mount_points.items().iter().filter_map(mount).collect()
}

fn mount(volume: &str, field: &Field) -> Option<VolumeMount> {
    Some(VolumeMount {
        name: volume.into(),
        mount_path: field.get("path").required().text()?,
        read_only: field.get("read_only").flag().unwrap_or(true).then_some(true),
    })
}

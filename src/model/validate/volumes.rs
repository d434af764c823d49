//! Volumes of files, and EBS volumes.

use itertools::Itertools;

use super::forbid;
use crate::api::{EbsVolume, EcsServiceSpec, LaunchType};
use crate::model::Problems;
use crate::model::files::{self, FileVolume, WRITER};

/// ECS's limit.
const MAX_CONTAINERS: usize = 10;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    files::volumes(spec).for_each(|volume| check_files(spec, &volume, problems));
    if files::volumes(spec).next().is_some() {
        let why = format!("files are written by one more container, {WRITER}");
        let is_full = spec.containers.len() >= MAX_CONTAINERS;
        forbid(problems, "spec", [("containers", is_full)], &format!("{why}, and ECS allows {MAX_CONTAINERS}"));
        let is_taken = spec.containers.iter().any(|container| container.name == WRITER);
        forbid(problems, "spec", [("containers", is_taken)], &format!("{why}; give yours another name"));
    }
    let ebs = spec.volumes.iter().enumerate().filter_map(|(index, it)| Some((index, it.managed_ebs_volume.as_ref()?)));
    for (count, (index, volume)) in ebs.enumerate() {
        let field = format!("spec.volumes[{index}].managedEBSVolume");
        if count > 0 {
            problems.add(&field, "a task can have only one EBS volume");
        }
        check_ebs(spec, &field, volume, problems);
    }
}

fn check_files(spec: &EcsServiceSpec, FileVolume { field, files, .. }: &FileVolume, problems: &mut Problems) {
    if spec.on_windows() {
        problems.add(field, "files are written only for Linux containers");
    }
    for (index, item) in files.items.iter().enumerate() {
        problems.take(format!("{field}.items[{index}].path"), files::check_path(&item.path));
    }
    let holds = |outer: &str, inner: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
    let mut pairs = files.items.iter().map(|item| &item.path).array_combinations();
    if let Some([one, other]) = pairs.find(|[one, other]| holds(one, other) || holds(other, one)) {
        problems.add(format!("{field}.items"), format!("{one:?} and {other:?} cannot both be files"));
    }
}

fn check_ebs(spec: &EcsServiceSpec, field: &str, volume: &EbsVolume, problems: &mut Problems) {
    if spec.launch_type == Some(LaunchType::External) || (spec.on_fargate() && spec.on_windows()) {
        problems.add(field, "ECS attaches none to external instances, or to Windows tasks on Fargate");
    }
    if spec.is_daemon() {
        problems.add(field, "ECS attaches none to the tasks of a DAEMON service");
    }
    let kind = volume.volume_type.as_deref().unwrap_or("gp3");
    let least_size = match kind {
        "io1" | "io2" => 4,
        "st1" | "sc1" => 125,
        _ => 1,
    };
    let mut refuse = |name, is_wrong, why: &str| forbid(problems, field, [(name, is_wrong)], why);
    let is_small = volume.size_in_gib.is_some_and(|size| size < least_size);
    refuse("sizeInGiB", is_small, &format!("{kind} needs at least {least_size}"));
    refuse("volumeType", kind == "standard" && spec.on_fargate(), "Fargate does not have this type");
    refuse("iops", kind.starts_with("io") && volume.iops.is_none(), &format!("{kind} needs it"));
    let takes_iops = ["gp3", "io1", "io2"].contains(&kind);
    refuse("iops", !takes_iops && volume.iops.is_some(), "only gp3, io1 and io2 take it");
    let (least_iops, iops_per_gib) = match kind {
        "gp3" => (3000, 500),
        "io1" => (100, 50),
        _ => (100, 1000),
    };
    if let Some(most) = volume.size_in_gib.map(|size| size.saturating_mul(iops_per_gib).max(least_iops)) {
        let why = format!("{kind} of this size has at most {most}");
        refuse("iops", takes_iops && volume.iops > Some(most), &why);
    }
    refuse("throughput", kind != "gp3" && volume.throughput.is_some(), "only gp3 takes it");
    let has_rate = volume.volume_initialization_rate.is_some();
    refuse("volumeInitializationRate", has_rate && volume.snapshot_id.is_none(), "it needs a snapshotId");
    refuse("kmsKeyId", volume.kms_key_id.is_some() && volume.encrypted == Some(false), "encrypted is false");
    let is_foreign = volume.filesystem_type.as_ref().is_some_and(|it| (it == "ntfs") != spec.on_windows());
    refuse("filesystemType", is_foreign, "Windows has only ntfs, and Linux only the others");
}

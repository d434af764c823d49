//! ConfigMaps and Secrets as files.
//!
//! ECS can mount neither. So each task gets one more container, which is given the contents as variables, writes them
//! into the task's scratch volumes and exits, and only then do the others start. They need no shell for that.

use std::collections::BTreeMap;
use std::sync::Arc;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use super::Problems;
use super::config::{Data, Source, SourceKind};
use crate::api::{
    Container, ContainerDependency, EcsEnvironmentSpec, EcsServiceSpec, Files, KeyToPath, Volume, VolumeMount,
};

/// The name of that container.
pub const WRITER: &str = "ecs-operator-files";
const DEFAULT_IMAGE: &str = "public.ecr.aws/docker/library/busybox:1.37.0";
/// For those of ConfigMaps together, and for those of Secrets together. In base64 that is two thirds of what a task
/// definition, or a secret, can hold.
pub const MAX_BYTES: usize = 32 * 1024;
pub const MAX_FILES: usize = 100;
const DEFAULT_MODE: i32 = 0o644;

/// It takes three arguments for each file, so that no user's text is ever part of it.
pub const SCRIPT: &str = r#"while [ $# -ge 3 ]; do
  data=$(printenv "$3"); mkdir -p "${1%/*}"
  echo "${data#base64:}" | base64 -d > "$1"; chmod "$2" "$1"; shift 3
done"#;

/// Its contents are in the writer's [`variable`] with its number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub volume: String,
    pub path: String,
    pub mode: i32,
}

pub fn variable(number: usize) -> String {
    format!("FILE_{number}")
}

/// With the prefix, not even an empty file makes an empty variable, which ECS might drop.
pub fn encode(bytes: &[u8]) -> String {
    format!("base64:{}", BASE64.encode(bytes))
}

/// A volume that is filled from a source.
pub struct FileVolume<'a> {
    pub field: String,
    pub name: &'a str,
    pub source: Source,
    pub files: &'a Files,
}

pub fn volumes(spec: &EcsServiceSpec) -> impl Iterator<Item = FileVolume<'_>> {
    spec.volumes.iter().enumerate().filter_map(|(index, volume)| {
        let (field, source, files) = match (&volume.config_map, &volume.secret) {
            (Some(map), _) => ("configMap", (SourceKind::ConfigMap, map.name.clone()), &map.files),
            (_, Some(secret)) => ("secret", (SourceKind::Secret, secret.secret_name.clone()), &secret.files),
            (None, None) => return None,
        };
        Some(FileVolume { field: format!("spec.volumes[{index}].{field}"), name: &volume.name, source, files })
    })
}

/// A file with where it comes from.
pub struct Content<'a> {
    pub file: File,
    pub source: Source,
    pub key: String,
    pub bytes: &'a [u8],
}

/// Every file of a spec. What is absent is added to `missing`, and what can never work to `invalid`.
pub fn contents<'a>(
    spec: &EcsServiceSpec,
    found: &'a BTreeMap<Source, Arc<Data>>,
    missing: &mut Problems,
    invalid: &mut Problems,
) -> Vec<Content<'a>> {
    let mut contents = Vec::new();
    for FileVolume { field, name, source, files } in volumes(spec) {
        let (kind, object) = &source;
        let is_optional = files.optional == Some(true);
        let Some(data) = found.get(&source) else {
            if !is_optional {
                missing.add(&field, format!("{kind} {object} does not exist; create it, or mark it optional"));
            }
            continue;
        };
        let every_key = || data.keys().map(|key| KeyToPath { key: key.clone(), path: key.clone(), mode: None });
        let items = if files.items.is_empty() { every_key().collect() } else { files.items.clone() };
        for KeyToPath { key, path, mode } in items {
            let mode = mode.or(files.default_mode).unwrap_or(DEFAULT_MODE);
            match data.bytes(&key) {
                Some(bytes) if invalid.take(&field, check_path(&path)).is_some() => {
                    let file = File { volume: name.into(), path, mode };
                    contents.push(Content { file, source: source.clone(), key, bytes });
                }
                None if !is_optional => missing.add(&field, format!("{kind} {object} has no key {key:?}")),
                _ => {}
            }
        }
    }
    match check_size(&contents) {
        Ok(()) => contents,
        Err(problem) => {
            invalid.add("spec.volumes", problem);
            Vec::new()
        }
    }
}

fn check_size(contents: &[Content]) -> Result<(), String> {
    let advice = "choose fewer with items, or put them into the image or on EFS";
    if contents.len() > MAX_FILES {
        return Err(format!("they have {} files, and a task can have {MAX_FILES}; {advice}", contents.len()));
    }
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        if contents.iter().filter(|it| it.source.0 == kind).map(|it| it.bytes.len()).sum::<usize>() > MAX_BYTES {
            return Err(format!("the files from {kind}s exceed the {MAX_BYTES} bytes that a task can have; {advice}"));
        }
    }
    Ok(())
}

pub fn check_path(path: &str) -> Result<(), String> {
    if path.split('/').any(|part| ["", ".", ".."].contains(&part)) || path.contains(char::is_control) {
        return Err(format!("{path:?} is no path of a file inside the volume, such as conf.d/site.conf"));
    }
    Ok(())
}

pub fn writer_image(spec: &EcsServiceSpec, environment: &EcsEnvironmentSpec) -> Option<String> {
    let image = environment.file_writer_image.as_deref().unwrap_or(DEFAULT_IMAGE);
    spec.volumes.iter().any(Volume::has_files).then(|| image.into())
}

pub fn writer(spec: &EcsServiceSpec, image: &str, files: &[File]) -> Container {
    let directory = |volume: &str| format!("/files/{volume}");
    let arguments = |(number, file): (usize, &File)| {
        [format!("{}/{}", directory(&file.volume), file.path), format!("{:o}", file.mode), variable(number)]
    };
    let mount = |it: FileVolume| VolumeMount { name: it.name.into(), mount_path: directory(it.name), read_only: None };
    Container {
        name: WRITER.into(),
        image: image.into(),
        command: ["sh", "-ec", SCRIPT, "sh"].map(String::from).into(),
        args: files.iter().enumerate().flat_map(arguments).collect(),
        essential: Some(false),
        user: Some("0".into()),
        volume_mounts: volumes(spec).map(mount).collect(),
        // Without a size for the task, ECS needs one for each container.
        memory_reservation: (!spec.on_fargate() && spec.memory.is_none()).then_some(8),
        ..Container::default()
    }
}

/// Has a container wait for its files, and keeps it from changing them.
pub fn prepare(container: &mut Container, spec: &EcsServiceSpec) {
    let mut reads_files = !container.volumes_from.is_empty() && volumes(spec).next().is_some();
    for mount in &mut container.volume_mounts {
        if volumes(spec).any(|volume| volume.name == mount.name) {
            mount.read_only = Some(true);
            reads_files = true;
        }
    }
    if reads_files {
        container.depends_on.push(ContainerDependency { container_name: WRITER.into(), condition: "SUCCESS".into() });
    }
}

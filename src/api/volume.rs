//! A task's volumes, and how containers mount them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crd::rule;
use super::{StringMap, ValueSource};

/// A volume. With only a name, it is scratch space that lasts as long as the task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// The name that `volumeMounts` refers to.
    #[schemars(regex(pattern = r"^[A-Za-z0-9_-]{1,255}$"))]
    pub name: String,
    /// A directory of the container instance.
    pub host: Option<HostVolume>,
    /// An EFS file system.
    pub efs_volume_configuration: Option<EfsVolume>,
    /// A Docker volume. Not on Fargate.
    pub docker_volume_configuration: Option<DockerVolume>,
    /// An FSx for Windows File Server file system. Only on Windows instances.
    pub fsx_windows_file_server_volume_configuration: Option<FsxVolume>,
    /// A new EBS volume for each task, which is deleted with it. A task can have one.
    #[serde(rename = "managedEBSVolume")]
    pub managed_ebs_volume: Option<EbsVolume>,
    /// A ConfigMap's keys as read-only files. Editing it rolls the tasks.
    pub config_map: Option<ConfigMapVolume>,
    /// A Kubernetes Secret's keys as read-only files. Editing it rolls the tasks. It is copied to Secrets
    /// Manager, and needs the chart's `readSecrets`.
    pub secret: Option<SecretVolume>,
}

impl Volume {
    /// Whether the operator fills it with files.
    pub fn has_files(&self) -> bool {
        self.config_map.is_some() || self.secret.is_some()
    }

    /// Whether it is kept on the container instance, where it can be any directory.
    pub fn is_on_host(&self) -> bool {
        self.docker_volume_configuration.is_some() || self.host.as_ref().is_some_and(|host| host.source_path.is_some())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapVolume {
    /// The ConfigMap's name, in the service's namespace.
    #[schemars(regex(pattern = r"^[a-z0-9][-.a-z0-9]{0,252}$"))]
    pub name: String,
    #[serde(flatten)]
    pub files: Files,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretVolume {
    /// The Secret's name, in the service's namespace.
    #[schemars(regex(pattern = r"^[a-z0-9][-.a-z0-9]{0,252}$"))]
    pub secret_name: String,
    #[serde(flatten)]
    pub files: Files,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    /// The keys that become files. Default: every key, under its own name.
    #[schemars(length(max = 100))]
    #[serde(default)]
    pub items: Vec<KeyToPath>,
    /// The files' permissions, such as 0440 in YAML or 288 in JSON. They belong to root. Default: 0644.
    #[schemars(range(min = 0, max = 511))]
    pub default_mode: Option<i32>,
    /// Leaves files out if the object or their key is missing.
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyToPath {
    /// The key to read.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
    /// The file's path inside the volume.
    #[schemars(length(min = 1, max = 255))]
    pub path: String,
    /// Its permissions. Default: `defaultMode`.
    #[schemars(range(min = 0, max = 511))]
    pub mode: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.sizeInGiB) || has(self.snapshotId)", "set sizeInGiB or snapshotId"))]
pub struct EbsVolume {
    /// The size. Default: the snapshot's.
    #[serde(rename = "sizeInGiB")]
    #[schemars(range(min = 1, max = 65536))]
    pub size_in_gib: Option<i32>,
    /// A snapshot that each volume starts as a copy of.
    #[schemars(regex(pattern = r"^snap-[0-9a-f]+$"))]
    pub snapshot_id: Option<String>,
    /// MiB a second at which the snapshot is fetched.
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
    /// Default: gp3.
    #[schemars(extend("enum" = ["gp2", "gp3", "io1", "io2", "st1", "sc1", "standard"]))]
    pub volume_type: Option<String>,
    /// Operations a second. io1 and io2 need it. Default: 3000 for gp3.
    #[schemars(range(min = 100))]
    pub iops: Option<i32>,
    /// MiB a second. Only for gp3.
    #[schemars(range(min = 125))]
    pub throughput: Option<i32>,
    /// It has to be that of the snapshot. Default: xfs, or ntfs on Windows.
    #[schemars(extend("enum" = ["ext3", "ext4", "xfs", "ntfs"]))]
    pub filesystem_type: Option<String>,
    /// Default: true.
    pub encrypted: Option<bool>,
    /// The ARN of the KMS key to encrypt with. Default: the account's key for EBS.
    pub kms_key_id: Option<String>,
    /// An existing role with which ECS manages the volumes. By default one is made.
    pub role_arn: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostVolume {
    /// The path on the host. Not on Fargate.
    pub source_path: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.fileSystemId) != has(self.fileSystemIdFrom)", "set either fileSystemId or fileSystemIdFrom"))]
pub struct EfsVolume {
    /// The file system's id.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub file_system_id: String,
    /// Where to find that id.
    pub file_system_id_from: Option<ValueSource>,
    /// The directory to mount. Default: /.
    pub root_directory: Option<String>,
    /// Whether traffic is encrypted. An access point and IAM both need ENABLED.
    #[schemars(extend("enum" = ["ENABLED", "DISABLED"]))]
    pub transit_encryption: Option<String>,
    /// The port of the encrypted tunnel.
    #[schemars(range(min = 0, max = 65535))]
    pub transit_encryption_port: Option<i32>,
    /// How the task is authorised.
    pub authorization_config: Option<EfsAuthorization>,
}

impl EfsVolume {
    /// None while it has yet to be looked up.
    pub fn known_id(&self) -> Option<&str> {
        if self.file_system_id_from.is_some() { None } else { Some(&self.file_system_id) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.accessPointId) && has(self.accessPointIdFrom))", "set accessPointId or accessPointIdFrom, not both"))]
pub struct EfsAuthorization {
    /// The access point to mount through.
    pub access_point_id: Option<String>,
    /// Where to find its id.
    pub access_point_id_from: Option<ValueSource>,
    /// Whether the task role is presented to EFS.
    #[schemars(extend("enum" = ["ENABLED", "DISABLED"]))]
    pub iam: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FsxVolume {
    /// The file system's id.
    pub file_system_id: String,
    /// The share or directory to mount.
    #[schemars(length(min = 1))]
    pub root_directory: String,
    /// The account that mounts it.
    pub authorization_config: FsxAuthorization,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FsxAuthorization {
    /// The ARN of the secret or parameter that holds the user name and password.
    pub credentials_parameter: String,
    /// The Active Directory domain.
    #[schemars(regex(pattern = r"^[A-Za-z0-9._-]{1,255}$"))]
    pub domain: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DockerVolume {
    /// Whether the volume lasts for a task or is shared on the host.
    #[schemars(extend("enum" = ["task", "shared"]))]
    pub scope: Option<String>,
    /// Creates a shared volume that does not exist.
    pub autoprovision: Option<bool>,
    /// The volume driver.
    pub driver: Option<String>,
    /// The driver's options.
    pub driver_opts: Option<StringMap>,
    /// Docker labels.
    pub labels: Option<StringMap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMount {
    /// One of `spec.volumes`.
    pub name: String,
    /// Where it appears in the container.
    pub mount_path: String,
    /// Refuses writes.
    pub read_only: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeFrom {
    /// The container whose volumes to mount.
    pub source_container: String,
    /// Refuses writes.
    pub read_only: Option<bool>,
}

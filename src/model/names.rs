//! The names of AWS resources.
//!
//! Names are how resources are found again, so they can never change between releases. Each has a
//! readable part, cut to fit, and a digest of the owner that makes it unique.

use std::fmt::{self, Display};

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::api::{ServiceReference, compact};

/// A lower-case digest of `value`'s JSON form, whatever the order of its fields.
pub fn digest(value: &impl Serialize, length: usize) -> String {
    let mut json = compact(value);
    json.sort_all_objects();
    let mut text = BASE32_DNSSEC.encode(&Sha256::digest(json.to_string()));
    text.truncate(length);
    text
}

/// The kinds of object that run tasks.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
pub enum WorkloadKind {
    #[default]
    #[strum(serialize = "EcsService")]
    Service,
    #[strum(serialize = "EcsJob")]
    Job,
    #[strum(serialize = "EcsCronJob")]
    CronJob,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Service, Self::Job, Self::CronJob];

    pub fn is_service(&self) -> bool {
        *self == Self::Service
    }

    /// How it is written before a name, as in `job/migrate`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Job => "job",
            Self::CronJob => "cronjob",
        }
    }
}

#[derive(Eq, Hash, PartialOrd, Ord, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadName {
    pub namespace: String,
    pub name: String,
    /// A service's is left out of the digests in its names.
    #[serde(default, skip_serializing_if = "WorkloadKind::is_service")]
    pub kind: WorkloadKind,
}

impl WorkloadName {
    pub fn new(kind: WorkloadKind, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), kind }
    }

    pub fn service(namespace: &str, name: &str) -> Self {
        Self::new(WorkloadKind::Service, namespace, name)
    }

    /// The service that this one's spec refers to.
    pub fn referring_to(&self, other: &ServiceReference) -> Self {
        Self::service(other.namespace.as_deref().unwrap_or(&self.namespace), &other.name)
    }

    /// `namespace/name`, whatever its kind.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            WorkloadKind::Service => write!(f, "{}/{}", self.namespace, self.name),
            kind => write!(f, "{}/{}/{}", self.namespace, kind.word(), self.name),
        }
    }
}

/// Who a resource belongs to: an environment, or one service, job or cron job in it.
#[derive(Eq, Hash, PartialOrd, Ord, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub installation: String,
    pub environment: String,
    #[serde(rename = "service")]
    pub workload: Option<WorkloadName>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnerKind {
    Environment,
    Service,
    /// Or a cron job.
    Job,
}

impl Owner {
    pub fn kind(&self) -> OwnerKind {
        match &self.workload {
            None => OwnerKind::Environment,
            Some(workload) if workload.kind.is_service() => OwnerKind::Service,
            Some(_) => OwnerKind::Job,
        }
    }

    pub fn environment(installation: &str, environment: &str) -> Self {
        Self { installation: installation.into(), environment: environment.into(), workload: None }
    }

    pub fn with_workload(&self, workload: WorkloadName) -> Self {
        Self { workload: Some(workload), ..self.clone() }
    }

    pub fn shared(&self) -> Self {
        Self::environment(&self.installation, &self.environment)
    }

    pub fn names<'a>(&'a self, region: &'a str) -> Names<'a> {
        Names { owner: self, region }
    }
}

impl Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.installation, self.environment)?;
        self.workload.iter().try_for_each(|workload| write!(f, "/{workload}"))
    }
}

/// The names of one owner's resources in one region.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    owner: &'a Owner,
    region: &'a str,
}

const OWNER_DIGEST: usize = 10;
const VARIANT_DIGEST: usize = 6;
/// The length of `balancing_prefix`'s end, which leaves ELB's 32 characters room for a variant.
const BALANCING_PREFIX: usize = 32 - 1 - VARIANT_DIGEST;

impl Names<'_> {
    /// The ECS service and its task definition family, the tasks' security group, or the cluster.
    pub fn base(&self) -> String {
        self.fitted(&self.readable(), 128)
    }

    pub fn role(&self, purpose: &str) -> String {
        format!("{}-{purpose}", self.fitted(&self.readable(), 64 - 1 - purpose.len()))
    }

    pub fn role_path(&self) -> String {
        format!("/ecs-operator/{}/", self.owner.installation)
    }

    pub fn log_group(&self) -> String {
        format!("/{}", self.secret())
    }

    /// It ends in a fixed word since Secrets Manager misreads names that end like its own suffix.
    pub fn copied_secret(&self) -> String {
        format!("{}/env", self.secret())
    }

    fn secret(&self) -> String {
        format!("ecs-operator/{}", self.owner)
    }

    /// Marks Cloud Map resources as candidates, which saves reading everyone's tags.
    pub fn description(&self) -> String {
        format!("Managed by ecs-operator for {}", self.owner)
    }

    /// The start of the name of each of this owner's load balancers or target groups.
    pub fn balancing_prefix(&self) -> String {
        let own = self.owner.workload.as_ref().map_or(&self.owner.environment, |service| &service.name);
        // ELB reserves the prefix `internal-`.
        let readable = own.strip_prefix("internal").map_or_else(|| own.clone(), |rest| format!("int{rest}"));
        self.fitted(&readable, BALANCING_PREFIX)
    }

    /// A load balancer or target group, told from its siblings by what AWS cannot change in place.
    pub fn balancing(&self, variant: &impl Serialize) -> String {
        format!("{}-{}", self.balancing_prefix(), digest(variant, VARIANT_DIGEST))
    }

    fn readable(&self) -> String {
        match &self.owner.workload {
            Some(workload) => format!("{}-{}", workload.namespace, workload.name),
            None => self.owner.environment.clone(),
        }
    }

    fn fitted(&self, readable: &str, limit: usize) -> String {
        let slug: String = readable
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .take(limit - 1 - OWNER_DIGEST)
            .collect();
        let name = format!("{}-{}", slug.trim_end_matches('-'), digest(&(self.owner, self.region), OWNER_DIGEST));
        // EC2 reserves the prefix `sg-`.
        name.strip_prefix("sg-").map_or_else(|| name.clone(), |rest| format!("sg0{rest}"))
    }
}

/// Whether `name` ends as every [`Names::base`] does.
pub fn has_owner_digest(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, end)| end.len() == OWNER_DIGEST)
}

/// The part of a load balancer's or target group's name that identifies its owner.
pub fn balancing_prefix_of(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(prefix, _)| prefix)
}

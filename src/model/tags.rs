//! Tags: the only thing that makes a resource ours.

use itertools::Itertools;

use super::Problems;
use super::names::{Owner, WorkloadKind, WorkloadName, digest};
use crate::api::StringMap;

pub type Tags = StringMap;

pub const PREFIX: &str = "ecs-operator.dev/";
pub const INSTALLATION: &str = "ecs-operator.dev/installation";
pub const ENVIRONMENT: &str = "ecs-operator.dev/environment";
pub const SERVICE: &str = "ecs-operator.dev/service";
pub const JOB: &str = "ecs-operator.dev/job";
pub const CRON_JOB: &str = "ecs-operator.dev/cron-job";
pub const CREATED_BY: &str = "ecs-operator.dev/created-by";
pub const HOLDER: &str = "ecs-operator.dev/holder";
/// A digest of the `take-over` value that set the holder, so that no value works twice.
pub const TAKE_OVER: &str = "ecs-operator.dev/take-over";
/// Which user tags are ours to remove, as a [`digest_list`].
pub const USER_TAGS: &str = "ecs-operator.dev/tags";
/// Which settings of a load balancer or a target group are ours to reset, as a [`digest_list`].
pub const ATTRIBUTES: &str = "ecs-operator.dev/attributes";
/// Which of its service's rules a listener rule is.
pub const RULE: &str = "ecs-operator.dev/rule";
/// On a rule that asks for a login or stands in the way round one: a digest of the client secret's version, if any.
pub const LOGIN: &str = "ecs-operator.dev/login";
/// On a network load balancer's listener: the hosts that lead to it, as a [`digest_list`].
pub const HOSTS: &str = "ecs-operator.dev/hosts";
/// On a load balancer whose web ACL is ours to remove.
pub const WEB_ACL: &str = "ecs-operator.dev/web-acl";
/// In the marker of a host whose AAAA record is ours.
pub const IPV6: &str = "ecs-operator.dev/ipv6";
/// On an ECS service whose Service Connect is ours to turn off.
pub const SERVICE_CONNECT: &str = "ecs-operator.dev/service-connect";
/// On an ECS service: which settings of its deployments are ours to reset.
pub const SETTINGS: &str = "ecs-operator.dev/settings";
/// On a scalable target that may have scheduled actions of ours. Others are spared the call that reads them.
pub const SCHEDULES: &str = "ecs-operator.dev/schedules";
/// On a certificate: a digest of the environment's `reconcile` annotation when it was asked for.
pub const RETRY: &str = "ecs-operator.dev/retry";
/// A digest of what a task definition was registered from, since ECS reads back something else.
pub const DEFINITION: &str = "ecs-operator.dev/definition";
/// The pre-deploy steps that have succeeded on a task definition, as a [`digest_list`], and the runs of others.
pub const PRE_DEPLOYED: &str = "ecs-operator.dev/pre-deployed";
/// On the task of a pre-deploy step: its time-out.
pub const TIMEOUT: &str = "ecs-operator.dev/timeout-seconds";
/// On the task of a pre-deploy step: the step's name.
pub const STEP: &str = "ecs-operator.dev/step";
/// How far an ECS service is with the `restart` annotation.
pub const RESTART: &str = "ecs-operator.dev/restart";
/// On an ECS service whose platform version was pinned, since LATEST may read back as a number too.
pub const PINNED: &str = "ecs-operator.dev/pinned";
/// The subnets that were chosen for a load balancer, so that a default is chosen once.
pub const SUBNETS: &str = "ecs-operator.dev/subnets";
/// On a log group that is kept only for its logs: when its service stopped writing to it.
pub const UNUSED_SINCE: &str = "ecs-operator.dev/unused-since";

/// Those of the operator's own that go once they are not wanted.
const REMOVABLE: [&str; 10] =
    [SETTINGS, SCHEDULES, USER_TAGS, ATTRIBUTES, LOGIN, HOSTS, SERVICE_CONNECT, PINNED, SUBNETS, UNUSED_SINCE];

/// AWS allows 50, and the rest are kept for the operator's own.
pub const MAX_USER_TAGS: usize = 40;

fn key_of(kind: WorkloadKind) -> &'static str {
    match kind {
        WorkloadKind::Service => SERVICE,
        WorkloadKind::Job => JOB,
        WorkloadKind::CronJob => CRON_JOB,
    }
}

/// Whether these tags name a service, a job or a cron job.
pub fn name_a_workload(tags: &Tags) -> bool {
    WorkloadKind::ALL.into_iter().any(|kind| tags.contains_key(key_of(kind)))
}

impl Owner {
    pub fn tags(&self) -> Tags {
        let mut tags = Tags::from([
            (INSTALLATION.into(), self.installation.clone()),
            (ENVIRONMENT.into(), self.environment.clone()),
        ]);
        tags.extend(self.workload.iter().map(|workload| (key_of(workload.kind).into(), workload.path())));
        tags
    }

    pub fn from_tags(tags: &Tags) -> Option<Self> {
        let workload = match WorkloadKind::ALL.into_iter().find_map(|kind| Some((kind, tags.get(key_of(kind))?))) {
            Some((kind, path)) => {
                Some(path.split_once('/').map(|(namespace, name)| WorkloadName::new(kind, namespace, name))?)
            }
            None => None,
        };
        Some(Self {
            installation: tags.get(INSTALLATION)?.clone(),
            environment: tags.get(ENVIRONMENT)?.clone(),
            workload,
        })
    }

    pub fn owns(&self, tags: &Tags) -> bool {
        Self::from_tags(tags).as_ref() == Some(self)
    }
}

/// The tags that every resource of `owner` is kept at.
pub fn managed(owner: &Owner, user_tags: &Tags) -> Tags {
    let mut tags = user_tags.clone();
    if !user_tags.is_empty() {
        tags.insert(USER_TAGS.into(), digest_list(user_tags.keys()));
    }
    tags.extend(owner.tags());
    tags
}

/// A set of names, short and plain enough for a tag's value.
pub fn digest_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| digest(name, 5)).join(" ")
}

/// The digests of both lists, as far as the 256 characters of a tag's value go.
pub fn merge_lists(first: &str, second: &str) -> String {
    first.split_whitespace().chain(second.split_whitespace()).unique().take(42).join(" ")
}

pub fn is_listed(tags: &Tags, list: &str, name: &str) -> bool {
    tags.get(list).is_some_and(|list| list.split(' ').contains(&digest(&name, 5).as_str()))
}

/// What to do to a resource's tags. Removal comes first, while the list of ours still names them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retag {
    pub remove: Vec<String>,
    pub set: Tags,
}

impl Retag {
    /// Leaves alone what others have put beside ours.
    pub fn between(live: &Tags, wanted: &Tags) -> Self {
        // The digests are short, so a user could craft a key that stands for one of the operator's.
        let was_users = |key: &str| !key.starts_with(PREFIX) && is_listed(live, USER_TAGS, key);
        let was_ours = |key: &str| REMOVABLE.contains(&key) || was_users(key);
        Self {
            remove: live.keys().filter(|key| !wanted.contains_key(*key) && was_ours(key)).cloned().collect(),
            set: wanted.clone().into_iter().filter(|(key, value)| live.get(key) != Some(value)).collect(),
        }
    }

    pub fn setting(key: &str, value: impl Into<String>) -> Self {
        Self { remove: Vec::new(), set: Tags::from([(key.into(), value.into())]) }
    }

    pub fn removing(key: &str) -> Self {
        Self { remove: vec![key.into()], set: Tags::new() }
    }

    pub fn is_shown_by(&self, tags: &Tags) -> bool {
        self.remove.iter().all(|key| !tags.contains_key(key))
            && self.set.iter().all(|(key, value)| tags.get(key) == Some(value))
    }

    pub fn is_empty(&self) -> bool {
        self.remove.is_empty() && self.set.is_empty()
    }
}

pub(super) fn validate(tags: &Tags, problems: &mut Problems) {
    let plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c));
    if tags.len() > MAX_USER_TAGS {
        problems.add("spec.tags", format!("at most {MAX_USER_TAGS} are possible, the environment's included"));
    }
    if let Some(key) = tags.keys().duplicates_by(|key| key.to_lowercase()).next() {
        problems.add("spec.tags", format!("{key:?} differs from another key only in case, which IAM ignores"));
    }
    for (key, value) in tags {
        let lower = key.to_lowercase();
        let problem = if lower.starts_with(PREFIX) || lower.starts_with("aws:") {
            format!("keys that start with {PREFIX} or aws: are reserved")
        } else if !(1..=127).contains(&key.chars().count()) || value.chars().count() > 256 {
            "a key has 1 to 127 characters and a value at most 256".into()
        } else if !plain(key) || !plain(value) {
            "AWS allows only letters, digits, spaces and _.:/=+-@".into()
        } else {
            continue;
        };
        problems.add(format!("spec.tags[{key:?}]"), problem);
    }
}

//! A service, a job or a cron job at one moment, as a tree.

use aws_sdk_ecs::types::{HealthStatus, Task};
use aws_sdk_elasticloadbalancingv2::types::{TargetHealthDescription, TargetHealthStateEnum};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use super::live::Live;
use super::phase::{Phase, phase};
use crate::api::{
    EcsServiceStatus, Failure, JobAttempt, Kind, LoadBalancerStatus, Metadata, Ownership, Reason, ResourceStatus,
    ShiftStatus, annotation,
};
use crate::model::arn::last_part;
use crate::model::names::WorkloadKind;
use crate::plan::Autoscaler;
use crate::planner::WorkloadObject;
use crate::resources::common::time;
use crate::rollout::evidence::{Deployment, DeploymentState};

/// Of a deployment that keeps failing, the latest few say it all.
const STOPPED_TASKS_SHOWN: usize = 3;

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    #[serde(skip)]
    pub kind: WorkloadKind,
    pub name: String,
    #[serde(rename = "state")]
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    pub warnings: Vec<String>,
    pub url: Option<String>,
    pub images: Vec<String>,
    /// Whether the tasks can serve, whatever a rollout is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shift: Option<ShiftStatus>,
    /// In a shift, the images that the spec asks for in place of those that serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_images: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// The name of the autoscaling schedule that is in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling_schedule: Option<String>,
    pub load_balancers: Vec<LoadBalancerStatus>,
    pub last_failure: Option<Failure>,
    /// Why deployments, tasks and targets are left out.
    pub aws_error: Option<String>,
    pub resources: Vec<Node>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub schedule: String,
    pub time_zone: String,
    pub last: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub next: Option<Timestamp>,
    pub active: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Good,
    Busy,
    Bad,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Node {
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ownership: Option<Ownership>,
    #[serde(flatten)]
    pub state: Option<State>,
    /// Where a task runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Node>,
}

#[derive(PartialEq, Serialize)]
pub struct State {
    pub health: Health,
    #[serde(rename = "state")]
    pub text: String,
}

impl Node {
    fn new(kind: impl ToString, name: impl ToString, health: Health, text: impl ToString) -> Self {
        let state = Some(State { health, text: text.to_string() });
        Self { kind: kind.to_string(), name: name.to_string(), state, ..Self::default() }
    }
}

impl Snapshot {
    pub fn of(object: &WorkloadObject, has_seen_inputs: bool, live: Result<Live, String>, now: Timestamp) -> Self {
        let status = reported(object);
        let aws_error = live.as_ref().err().cloned();
        let live = live.unwrap_or_default();
        let (phase, reason, message) = phase(object, &status, has_seen_inputs, live.service.as_ref());
        let tree = Tree { status: &status, live: &live, is_stalled: phase == Phase::Stalled };
        let attempts = object.job().and_then(|job| job.status.as_ref()).into_iter().flat_map(|it| &it.attempts);
        let resources = attempts.map(attempt).chain(tree.under(None)).chain(tree.missing()).collect();
        let schedule = object.cron_job().map(|cron_job| {
            let status = cron_job.status.clone().unwrap_or_default();
            Schedule {
                schedule: cron_job.spec.schedule.clone(),
                time_zone: cron_job.spec.time_zone.clone().unwrap_or("UTC".into()),
                last: status.last_schedule_time.map(|time| time.0),
                last_success: status.last_successful_time.map(|time| time.0),
                next: status.next_schedule_time.map(|time| time.0),
                active: status.active,
            }
        });
        let is_pinned = object.meta().annotation(annotation::ROLLBACK_TO).is_some();
        let shifts_to_spec = status.shift.is_some() && !is_pinned;
        let shifting = if shifts_to_spec { object.service().map(|service| &service.spec) } else { None };
        let images = shifting.iter().flat_map(|spec| &spec.containers).map(|container| container.image.clone());
        let previews = shifting.iter().flat_map(|spec| &spec.routes).filter_map(|route| route.preview.as_ref());
        let warnings = status.conditions.iter().filter(|it| it.reason == Reason::Warning.to_string());
        let autoscaler = object.service().and_then(|service| Autoscaler::of(service, now));
        Self {
            scaling_schedule: autoscaler.and_then(|autoscaler| autoscaler.schedule()),
            warnings: warnings.map(|it| it.message.clone()).collect(),
            new_images: images.filter(|image| !status.images.contains(image)).collect(),
            preview_hosts: previews.flat_map(|preview| preview.hosts.clone()).collect(),
            kind: object.kind(),
            name: object.name().path(),
            available: status.conditions.iter().find(|it| it.type_ == "Available").map(|it| it.status == "True"),
            stage: status.deployment_stage,
            shift: status.shift,
            schedule,
            url: status.url,
            images: status.images,
            load_balancers: status.load_balancers,
            last_failure: status.last_failure,
            phase,
            reason,
            message,
            aws_error,
            resources,
        }
    }
}

/// What any kind reports, in the form in which a service does.
fn reported(object: &WorkloadObject) -> EcsServiceStatus {
    let mut status: EcsServiceStatus = serde_json::from_value(object.to_json()["status"].take()).unwrap_or_default();
    if let Some(spec) = object.job_spec() {
        status.images = spec.task.containers.iter().map(|container| container.image.clone()).collect();
    }
    status
}

fn attempt(attempt: &JobAttempt) -> Node {
    let name = attempt.task_arn.as_deref().map_or("(none)", last_part);
    let (health, text) = match (&attempt.reason, &attempt.message) {
        (None, _) => (Health::Busy, "not ended yet"),
        _ if attempt.exit_code == Some(0) => (Health::Good, "exited with 0"),
        (Some(reason), message) => (Health::Bad, message.as_ref().unwrap_or(reason).as_str()),
    };
    Node { id: attempt.task_arn.clone(), ..Node::new("Task", name, health, text) }
}

struct Tree<'a> {
    status: &'a EcsServiceStatus,
    live: &'a Live,
    is_stalled: bool,
}

impl Tree<'_> {
    fn parent(&self, child: &ResourceStatus) -> Option<&ResourceStatus> {
        let of_kind = |kind| self.status.resources.iter().filter(move |it| it.kind == kind);
        let named =
            |kind, separator| of_kind(kind).find(|it| child.name.starts_with(&format!("{}{separator}", it.name)));
        let only_balancer = || of_kind(Kind::LoadBalancer).exactly_one().ok();
        match child.kind {
            Kind::Cluster | Kind::LoadBalancer | Kind::TargetGroup | Kind::Task => None,
            Kind::Service | Kind::Standby => of_kind(Kind::Cluster).next(),
            Kind::Listener => named(Kind::LoadBalancer, ":"),
            // On a network load balancer, it is the listener itself.
            Kind::ListenerRule | Kind::HttpsRedirect => {
                named(Kind::Listener, "/").or_else(|| named(Kind::LoadBalancer, ":"))
            }
            Kind::LoadBalancerSecurityGroup => named(Kind::LoadBalancer, "").or_else(only_balancer),
            Kind::DnsRecord | Kind::WebAcl | Kind::Certificate => only_balancer(),
            Kind::ValidationRecord => of_kind(Kind::Certificate).exactly_one().ok(),
            Kind::LogGroup | Kind::ExecutionRole | Kind::TaskRole | Kind::Secret => {
                of_kind(Kind::TaskDefinition).next()
            }
            Kind::Subnets
            | Kind::SecurityGroup
            | Kind::DeploymentRole
            | Kind::Discovery
            | Kind::ServiceConnect
            | Kind::TaskDefinition
            | Kind::PreDeploy
            | Kind::Autoscaling => of_kind(Kind::Service).next(),
        }
    }

    fn under(&self, parent: Option<&ResourceStatus>) -> Vec<Node> {
        self.status.resources.iter().filter(|it| self.parent(it) == parent).map(|it| self.node(it)).collect()
    }

    fn node(&self, resource: &ResourceStatus) -> Node {
        let (state, mut children) = match resource.kind {
            Kind::Service => (self.task_count(), self.deployments()),
            Kind::TargetGroup => self.live.targets.get(&resource.id).map(|all| targets(all)).unwrap_or_default(),
            _ => Default::default(),
        };
        children.extend(self.under(Some(resource)));
        let complaint = self.complaints().find_map(|(kind, condition)| {
            let text = condition.message.strip_prefix(&format!("{} {} ", resource.kind, resource.name))?;
            (kind == resource.kind.to_string()).then(|| State { health: self.health_of(condition), text: text.into() })
        });
        Node {
            kind: resource.kind.to_string(),
            name: match resource.kind {
                Kind::TaskDefinition => last_part(&resource.id).into(),
                _ => resource.name.clone(),
            },
            id: Some(resource.id.clone()),
            ownership: Some(resource.ownership),
            state: complaint.or(state),
            children,
            ..Node::default()
        }
    }

    /// Each `<Kind>Ready` condition that is false, with its kind.
    fn complaints(&self) -> impl Iterator<Item = (&str, &Condition)> {
        let unmet = self.status.conditions.iter().filter(|it| it.status == "False");
        unmet.filter_map(|it| Some((it.type_.strip_suffix("Ready").filter(|kind| !kind.is_empty())?, it)))
    }

    fn health_of(&self, condition: &Condition) -> Health {
        if self.is_stalled && condition.reason != Reason::Pending.to_string() { Health::Bad } else { Health::Busy }
    }

    /// The resources that a condition names and that do not exist yet.
    fn missing(&self) -> impl Iterator<Item = Node> {
        self.complaints().filter_map(|(kind, condition)| {
            let (name, text) = condition.message.strip_prefix(kind)?.trim_start().split_once(' ')?;
            let exists = self.status.resources.iter().any(|it| it.kind.to_string() == kind && it.name == name);
            (!exists).then(|| Node::new(kind, name, self.health_of(condition), text))
        })
    }

    fn task_count(&self) -> Option<State> {
        let live = self.live.service.as_ref().map(|it| (it.state.running, it.state.desired));
        let (running, desired) = live.or(self.status.ready_replicas.zip(self.status.replicas))?;
        let health = if running == desired { Health::Good } else { Health::Busy };
        Some(State { health, text: format!("{running} of {desired} tasks running") })
    }

    fn deployments(&self) -> Vec<Node> {
        let all = self.live.service.iter().flat_map(|it| &it.state.deployments);
        all.enumerate().map(|(at, it)| self.deployment(it, at == 0)).collect()
    }

    fn deployment(&self, deployment: &Deployment, is_primary: bool) -> Node {
        let (health, stage) = match (deployment.state, &self.status.deployment_stage) {
            (DeploymentState::Failed, _) => (Health::Bad, "failed".into()),
            _ if !is_primary => (Health::Busy, "being replaced".into()),
            (DeploymentState::Completed, _) => (Health::Good, "complete".into()),
            (DeploymentState::InProgress, Some(stage)) => (Health::Busy, format!("in progress ({stage})")),
            (DeploymentState::InProgress, None) => (Health::Busy, "in progress".to_owned()),
        };
        let mut text = format!("{stage}, {} running", deployment.running);
        if deployment.failed_tasks > 0 {
            text += &format!(", {} failed", deployment.failed_tasks);
        }
        let tasks = self.live.tasks.iter().filter(|task| task.started_by() == Some(&deployment.id));
        let (stopped, others): (Vec<_>, Vec<_>) =
            tasks.sorted_by_key(|it| (time(it.created_at()), it.task_arn())).partition(|it| is_stopped(it));
        Node {
            id: Some(deployment.id.clone()),
            created: Some(deployment.created),
            children: others.into_iter().chain(stopped.into_iter().tail(STOPPED_TASKS_SHOWN)).map(task).collect(),
            ..Node::new("Deployment", last_part(&deployment.task_definition), health, text)
        }
    }
}

fn is_stopped(task: &Task) -> bool {
    task.last_status() == Some("STOPPED")
}

fn task(task: &Task) -> Node {
    let arn = task.task_arn().unwrap_or_default();
    let status = task.last_status().unwrap_or_default().to_lowercase();
    let (health, text) = match task.health_status() {
        _ if is_stopped(task) => {
            let exits =
                task.containers().iter().filter_map(|it| Some((it.name()?, it.exit_code().filter(|it| *it != 0)?)));
            let exits = exits.map(|(name, code)| format!("; {name} exited with {code}")).join("");
            let was_asked = task.stop_code().is_some_and(|code| code.as_str().ends_with("Initiated"));
            let health = if was_asked { Health::Busy } else { Health::Bad };
            (health, format!("{status}: {}{exits}", task.stopped_reason().unwrap_or("no reason given")))
        }
        Some(HealthStatus::Unhealthy) => (Health::Bad, format!("{status}, unhealthy")),
        _ if task.last_status() != Some("RUNNING") => (Health::Busy, status),
        Some(HealthStatus::Healthy) => (Health::Good, format!("{status}, healthy")),
        _ => (Health::Good, status),
    };
    let address =
        task.containers().iter().flat_map(|it| it.network_interfaces()).find_map(|it| it.private_ipv4_address());
    Node {
        id: Some(arn.into()),
        place: Some(address.into_iter().chain(task.availability_zone()).join(", ")).filter(|it| !it.is_empty()),
        created: Some(time(task.created_at())),
        ..Node::new("Task", last_part(arn), health, text)
    }
}

fn targets(all: &[TargetHealthDescription]) -> (Option<State>, Vec<Node>) {
    let nodes = all.iter().filter_map(|it| {
        let (target, health) = (it.target()?, it.target_health()?);
        let name = format!("{}:{}", target.id()?, target.port()?);
        Some(match (health.state()?, health.description()) {
            (state @ TargetHealthStateEnum::Healthy, _) => Node::new("Target", name, Health::Good, state),
            (state @ TargetHealthStateEnum::Unhealthy, Some(why)) => {
                Node::new("Target", name, Health::Bad, format!("{state}: {why}"))
            }
            (state, _) => Node::new("Target", name, Health::Busy, state),
        })
    });
    let nodes = nodes.sorted_by(|a, b| a.name.cmp(&b.name)).collect_vec();
    let that_are = |health| nodes.iter().filter(|it| it.state.as_ref().is_some_and(|it| it.health == health)).count();
    let health = [Health::Bad, Health::Busy].into_iter().find(|it| that_are(*it) > 0).unwrap_or(Health::Good);
    let text = match nodes.len() {
        0 => "no targets".into(),
        total => format!("{} of {total} targets healthy", that_are(Health::Good)),
    };
    (Some(State { health, text }), nodes)
}

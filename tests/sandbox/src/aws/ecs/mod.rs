//! ECS, with its tasks and deployments.

mod clusters;
pub mod connect;
mod definition_checks;
pub mod definitions;
mod deployments;
mod events;
mod hooks;
mod lifecycle;
mod placement;
mod platform_checks;
pub mod revision;
mod rollout;
mod scheduler;
pub mod script;
pub mod service;
mod service_checks;
mod services;
mod shifting;
mod targets;
pub mod task;
mod tasks;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::{
    clusters::Cluster,
    definitions::Family,
    revision::Revision,
    service::{Service, Status},
    task::Task,
};
pub use self::{scheduler::step, targets::wake_for_health_checks, tasks::forget_stopped_tasks};
use super::{
    AwsError,
    error::{Result, refuse, require},
    json::{Fields, last_segment},
    request::{Place, Request},
    snapshot::Collector,
    state::Scope,
    tags,
    versions::Shared,
};

const INVALID: &str = "InvalidParameterException";
const CLIENT: &str = "ClientException";
const TAGS: tags::Rules = tags::Rules::new(INVALID, INVALID);

#[derive(Clone, Default)]
pub struct Ecs {
    /// By name.
    clusters: BTreeMap<String, Cluster>,
    families: BTreeMap<String, Family>,
    /// By ARN. Each holds its own tasks.
    pub services: BTreeMap<String, Shared<Service>>,
    /// The tasks of `RunTask`, by ARN.
    pub standalone: BTreeMap<String, Task>,
    /// The service of every other task.
    task_owners: BTreeMap<String, String>,
    /// For each client token of `RunTask`, what came of it.
    runs: BTreeMap<String, tasks::Run>,
    /// The services that have something to do. The others cost a step nothing.
    awake: BTreeSet<String>,
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    match request.action.as_str() {
        "CreateCapacityProvider" => clusters::create_provider(scope, params),
        "CreateCluster" => clusters::create(scope, request),
        "DescribeClusters" => clusters::describe(scope, params),
        "ListClusters" => Ok(clusters::list(scope)),
        "UpdateCluster" | "UpdateClusterSettings" => clusters::update(scope, params),
        "PutClusterCapacityProviders" => clusters::put_capacity_providers(scope, params),
        "DeleteCluster" => clusters::delete(scope, params),
        "RegisterTaskDefinition" => definitions::register(scope, request),
        "DescribeTaskDefinition" => definitions::describe(scope, params),
        "ListTaskDefinitions" => Ok(definitions::list(scope, params)),
        "ListTaskDefinitionFamilies" => Ok(definitions::list_families(scope, params)),
        "DeregisterTaskDefinition" => definitions::deregister(scope, params),
        "DeleteTaskDefinitions" => definitions::delete(scope, params),
        "CreateService" => services::create(scope, request),
        "UpdateService" => services::update(scope, request),
        "DeleteService" => services::delete(scope, params),
        "DescribeServices" => services::describe(scope, params),
        "ListServices" => services::list(scope, params),
        "ListServiceDeployments" => deployments::list(scope, params),
        "DescribeServiceDeployments" => deployments::describe(scope, params),
        "DescribeServiceRevisions" => deployments::describe_revisions(scope, params),
        "StopServiceDeployment" => deployments::stop(scope, params),
        "ContinueServiceDeployment" => deployments::resume(scope, params),
        "ExecuteCommand" => tasks::execute(scope, params),
        "RunTask" => tasks::run(scope, params),
        "StopTask" => tasks::stop(scope, request),
        "ListTasks" => tasks::list(scope, params),
        "DescribeTasks" => tasks::describe(scope, params),
        "TagResource" | "UntagResource" | "ListTagsForResource" => tag(scope, request),
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn tag(scope: &mut Scope, request: &Request) -> Result {
    let arn = request.params.text("resourceArn");
    require!(
        !arn.contains(":service/") || !has_short_arn(scope, arn),
        INVALID,
        "Long arn format must be used for tagging operations"
    );
    require!(scope.tags.knows(arn), INVALID, "The specified resource could not be found or is inactive: {arn}");
    match request.action.as_str() {
        "TagResource" => scope.tags.add(arn, &request.params["tags"], &TAGS)?,
        "UntagResource" => scope.tags.remove(arn, &request.params.texts("tagKeys")),
        _ => return Ok(json!({"tags": tags::lower(scope.tags.of(arn))})),
    }
    Ok(json!({}))
}

/// Services with such a name stand for those from before 2021, whose ARNs lack the cluster.
fn has_short_arn(scope: &Scope, service: &str) -> bool {
    scope.settings.short_service_arns.contains(last_segment(service))
}

/// Tags come back only when asked for.
fn included_tags(scope: &Scope, params: &Value, arn: &str) -> Value {
    if params.texts("include").contains(&"TAGS") { tags::lower(scope.tags.of(arn)) } else { Value::Null }
}

/// Describes up to `limit` things; those that are missing are failures inside a success.
fn batch(key: &str, arns: Vec<String>, limit: usize, describe: impl Fn(&str) -> Option<Value>) -> Result {
    require!(!arns.is_empty(), INVALID, "{key} cannot be empty.");
    require!(arns.len() <= limit, INVALID, "{key} can have at most {limit} items.");
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for arn in arns {
        match describe(&arn) {
            Some(description) => found.push(description),
            None => failures.push(json!({"arn": arn, "reason": "MISSING"})),
        }
    }
    Ok(Value::from_iter([(key, found), ("failures", failures)]))
}

pub fn cluster_name(name_or_arn: &str) -> &str {
    if name_or_arn.is_empty() { "default" } else { last_segment(name_or_arn) }
}

/// The ARN of a service or task, from its cluster and its name or ARN.
pub fn member_arn(place: &Place, kind: &str, cluster: &str, member: &str) -> String {
    place.arn("ecs", format!("{kind}/{}/{}", cluster_name(cluster), last_segment(member)))
}

impl Ecs {
    fn cluster(&self, name_or_arn: &str) -> Result<&Cluster> {
        let cluster = self.clusters.get(cluster_name(name_or_arn)).filter(|cluster| cluster.active);
        cluster.ok_or_else(|| AwsError::new("ClusterNotFoundException", "Cluster not found."))
    }

    fn cluster_mut(&mut self, name_or_arn: &str) -> Result<&mut Cluster> {
        self.cluster(name_or_arn)?;
        Ok(self.clusters.entry(cluster_name(name_or_arn).to_owned()).or_default())
    }

    /// The ARN of a service that exists, in whatever state.
    pub fn service_arn(&self, place: &Place, cluster: &str, service: &str) -> Result<String> {
        self.cluster(cluster)?;
        let arn = member_arn(place, "service", cluster, service);
        require!(self.services.contains_key(&arn), "ServiceNotFoundException", "Service not found.");
        Ok(arn)
    }

    pub fn is_active(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|service| service.status == Status::Active)
    }

    pub fn scale(&mut self, arn: &str, count: impl FnOnce(usize) -> usize) -> Result<()> {
        let Some(service) = self.services.get_mut(arn).filter(|service| service.status == Status::Active) else {
            refuse!("ServiceNotActiveException", "Service was not ACTIVE.");
        };
        service.desired = count(service.desired);
        self.awake.insert(arn.to_owned());
        Ok(())
    }

    pub fn add_instances(&mut self, cluster: &str, count: usize) -> Result<()> {
        self.cluster_mut(cluster)?.instances += count;
        self.wake_all();
        Ok(())
    }

    pub fn wake_all(&mut self) {
        let live = self.services.iter().filter(|(_, service)| service.status != Status::Inactive);
        self.awake.extend(live.map(|(arn, _)| arn.clone()));
    }

    fn live_tasks(&self) -> impl Iterator<Item = &Task> {
        let standalone = self.standalone.values().filter(|task| !task.is_stopped());
        self.services.values().flat_map(|service| &service.tasks).chain(standalone)
    }

    /// The ARN and revision of every task that has not stopped.
    pub fn attachments(&self) -> impl Iterator<Item = (&str, &Revision)> {
        self.live_tasks().map(|task| (task.arn.as_str(), &*task.revision))
    }

    /// Whether the service still means to take the traffic that this revision of it took.
    pub fn should_serve(&self, revision: &Revision) -> bool {
        self.services.get(&revision.service).is_some_and(|service| {
            service.status == Status::Active
                && !service.disturbed
                && service.minimum_healthy() > 0
                && service.primary().revision.bindings.len() >= revision.bindings.len()
        })
    }

    pub fn collect(&self, out: &mut Collector) {
        for (name, cluster) in self.clusters.iter().filter(|(_, cluster)| cluster.active) {
            out.add("Cluster", name, &cluster.arn, cluster.settings.clone());
        }
        for registered in self.families.values().flatten().filter(|registered| registered.status == "ACTIVE") {
            let definition = &registered.definition;
            out.add("TaskDefinition", last_segment(&definition.arn), &definition.arn, definition.body.clone());
        }
        for service in self.services.values().filter(|service| service.status != Status::Inactive) {
            out.add("Service", service.name(), &service.arn, service.configuration());
        }
        for task in self.standalone.values().filter(|task| !task.is_stopped()) {
            out.add("Task", task.origin.text("group"), &task.arn, task.origin.clone());
        }
    }
}

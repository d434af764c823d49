//! Clusters and their capacity providers.

use serde_json::{Value, json};

use super::{INVALID, TAGS, batch, cluster_name, included_tags, member_arn, service::Status};
use crate::aws::{
    error::{Result, require},
    iam,
    json::{Fields, is_name, items_mut, last_segment, under},
    policy,
    request::Request,
    state::Scope,
};

#[derive(Clone, Default)]
pub struct Cluster {
    pub arn: String,
    pub active: bool,
    pub settings: Value,
    pub instances: usize,
    /// Those of its capacity providers that have Managed Instances.
    pub managed_providers: Vec<String>,
}

pub fn create(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let name = params.maybe("clusterName").unwrap_or("default");
    require!(is_name(name, 255, "_-"), INVALID, "Cluster name must match ^[a-zA-Z0-9\\-_]{{1,255}}$, but was: {name}");
    let tags = TAGS.check(&params["tags"])?;
    let mut settings = json!({"settings": [{"name": "containerInsights", "value": "disabled"}], "capacityProviders": [], "defaultCapacityProviderStrategy": []});
    settings.copy(params, &["settings", "configuration", "capacityProviders", "defaultCapacityProviderStrategy"]);
    check_default_strategy(&settings)?;

    if policy::may_create_linked_role(scope, request, iam::ECS) {
        iam::ensure_linked_role(scope, iam::ECS);
    }
    if let Ok(existing) = scope.ecs.cluster(name) {
        let same = existing.settings["settings"] == settings["settings"] && *scope.tags.of(&existing.arn) == tags;
        require!(
            same,
            INVALID,
            "Arguments on this idempotent request are inconsistent with arguments used in previous request(s)."
        );
    } else {
        let arn = scope.place.arn("ecs", format!("cluster/{name}"));
        scope.tags.set(&arn, tags);
        scope.ecs.clusters.insert(name.to_owned(), Cluster { arn, active: true, settings, ..Cluster::default() });
    }
    Ok(reply(scope, name))
}

/// Only one for Managed Instances, which belongs to its cluster from the start and brings its own instances.
pub fn create_provider(scope: &mut Scope, params: &Value) -> Result {
    require!(params.has("managedInstancesProvider"), INVALID, "Only providers of Managed Instances are emulated.");
    let cluster = scope.ecs.cluster_mut(params.text("cluster"))?;
    let providers = cluster.settings.list("capacityProviders").iter().chain([&params["name"]]);
    cluster.settings["capacityProviders"] = providers.cloned().collect();
    cluster.managed_providers.push(params.text("name").to_owned());
    cluster.instances += 1;
    Ok(json!({"capacityProvider": {"name": params["name"]}}))
}

fn check_default_strategy(settings: &Value) -> Result<()> {
    let providers = settings.texts("capacityProviders");
    let known = settings
        .list("defaultCapacityProviderStrategy")
        .iter()
        .all(|item| providers.contains(&item.text("capacityProvider")));
    require!(
        known,
        INVALID,
        "The specified capacity provider strategy cannot contain a capacity provider that is not associated with the cluster."
    );
    Ok(())
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let mut names = params.texts("clusters");
    if names.is_empty() {
        names.push("default");
    }
    let arns = names.iter().map(|name| scope.place.arn("ecs", format!("cluster/{}", last_segment(name)))).collect();
    batch("clusters", arns, 100, |arn| description(scope, last_segment(arn), params))
}

pub fn list(scope: &Scope) -> Value {
    let active = scope.ecs.clusters.values().filter(|cluster| cluster.active);
    json!({"clusterArns": active.map(|cluster| &cluster.arn).collect::<Vec<_>>()})
}

pub fn update(scope: &mut Scope, params: &Value) -> Result {
    scope.ecs.cluster_mut(params.text("cluster"))?.settings.copy(params, &["settings", "configuration"]);
    Ok(reply(scope, params.text("cluster")))
}

pub fn put_capacity_providers(scope: &mut Scope, params: &Value) -> Result {
    let name = params.text("cluster");
    scope.ecs.cluster(name)?;
    require!(
        params.has("capacityProviders") && params.has("defaultCapacityProviderStrategy"),
        INVALID,
        "Both capacityProviders and defaultCapacityProviderStrategy are required."
    );
    check_default_strategy(params)?;
    let providers = params.texts("capacityProviders");
    let services = under(&scope.ecs.services, &member_arn(scope.place, "service", name, ""))
        .filter(|(_, service)| service.status == Status::Active);
    for item in services.flat_map(|(_, service)| service.primary().revision.fields.list("capacityProviderStrategy")) {
        require!(
            providers.contains(&item.text("capacityProvider")),
            "ResourceInUseException",
            "The specified capacity provider is in use and cannot be removed."
        );
    }
    scope.ecs.cluster_mut(name)?.settings.copy(params, &["capacityProviders", "defaultCapacityProviderStrategy"]);
    Ok(reply(scope, name))
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let name = cluster_name(params.text("cluster"));
    if scope.ecs.clusters.get(name).is_some_and(|cluster| !cluster.active) {
        return Ok(reply(scope, name));
    }
    let instances = scope.ecs.cluster(name)?.instances;
    let load = load(scope, name);
    require!(
        load.services + load.draining == 0,
        "ClusterContainsServicesException",
        "The Cluster cannot be deleted while Services are active."
    );
    require!(
        load.running + load.pending == 0,
        "ClusterContainsTasksException",
        "The Cluster cannot be deleted while Tasks are active."
    );
    require!(
        instances == 0,
        "ClusterContainsContainerInstancesException",
        "The Cluster cannot be deleted while Container Instances are active or draining."
    );
    let cluster = scope.ecs.cluster_mut(name)?;
    cluster.active = false;
    scope.tags.forget(&cluster.arn);
    Ok(reply(scope, name))
}

#[derive(Default)]
struct Load {
    services: usize,
    draining: usize,
    running: usize,
    pending: usize,
}

fn load(scope: &Scope, name: &str) -> Load {
    let mut load = Load::default();
    let mut tasks: Vec<_> =
        under(&scope.ecs.standalone, &member_arn(scope.place, "task", name, "")).map(|(_, task)| task).collect();
    for (_, service) in under(&scope.ecs.services, &member_arn(scope.place, "service", name, "")) {
        load.services += usize::from(service.status == Status::Active);
        load.draining += usize::from(service.status == Status::Draining);
        tasks.extend(&service.tasks);
    }
    load.pending = tasks.iter().filter(|task| task.is_pending()).count();
    load.running = tasks.iter().filter(|task| !task.is_stopped()).count() - load.pending;
    load
}

fn reply(scope: &Scope, name: &str) -> Value {
    json!({"cluster": description(scope, cluster_name(name), &json!({"include": ["TAGS", "SETTINGS", "CONFIGURATIONS"]}))})
}

fn description(scope: &Scope, name: &str, params: &Value) -> Option<Value> {
    let cluster = scope.ecs.clusters.get(name)?;
    let load = load(scope, name);
    let mut description = json!({
        "clusterArn": cluster.arn,
        "clusterName": name,
        "status": if cluster.active { "ACTIVE" } else { "INACTIVE" },
        "registeredContainerInstancesCount": cluster.instances,
        "runningTasksCount": load.running,
        "pendingTasksCount": load.pending,
        "activeServicesCount": load.services,
        "statistics": [],
        "settings": [],
        "tags": included_tags(scope, params, &cluster.arn),
    });
    description.copy(&cluster.settings, &["capacityProviders", "defaultCapacityProviderStrategy"]);
    for item in items_mut(&mut description, "defaultCapacityProviderStrategy") {
        item.or_default("weight", 0);
        item.or_default("base", 0);
    }
    for (include, key) in [("SETTINGS", "settings"), ("CONFIGURATIONS", "configuration")] {
        if params.texts("include").contains(&include) {
            description.copy(&cluster.settings, &[key]);
        }
    }
    Some(description)
}

//! What a run has come to, in a form in which two runs are equal if they had the same effect.

use std::collections::BTreeMap;

use sandbox::aws::Snapshot;

use super::{ENVIRONMENT_TAG, SERVICE_TAG, name_of};
use crate::harness::*;

/// The operator's resources in AWS, and the status of every object.
pub struct EndState {
    statuses: Leaves,
    aws: Leaves,
}

impl EndState {
    pub fn of(t: &Test) -> Self {
        let snapshot = t.aws.snapshot();
        let objects = ["ecsservices", "ecsenvironments"].into_iter().flat_map(|it| t.api_server().objects(it));
        let states = Vec::from_iter(objects.map(State));
        let names = lasting_names(&snapshot);
        let statuses = states.iter().flat_map(|it| leaves(&name_of(it), &renamed(&status(it, &snapshot), &names)));

        let is_ours = |it: &Resource| it.tags.contains_key(ENVIRONMENT_TAG) || it.kind == "DnsRecord";
        let ours = snapshot.filter(|it| is_ours(it) && !is_old_log_group(it, &snapshot) && !is_validation_record(it));
        let mut aws = leaves("", &renamed(&ours.normalised(), &names));
        aws.retain(|path, _| !depends_on_history(path));

        let mut state = Self { statuses: statuses.collect(), aws };
        for service in states.iter().filter(|it| it["kind"] == "EcsService" && !has_fixed_count(it)) {
            let name = name_of(service);
            state
                .statuses
                .retain(|path, _| *path != format!("{name}.replicas") && *path != format!("{name}.readyReplicas"));
            for ecs in service.resources_of("Service") {
                state.aws.retain(|path, _| !path.ends_with(&format!(" {}.config.desiredCount", ecs.name)));
            }
        }
        state
    }

    /// A line for each value that `found` does not have as this one does.
    pub fn differences(&self, found: &Self) -> Vec<String> {
        [differences(&self.statuses, &found.statuses), differences(&self.aws, &found.aws)].concat()
    }
}

/// One that is kept for its logs, and that no service writes to.
fn is_old_log_group(resource: &Resource, snapshot: &Snapshot) -> bool {
    let runs = |definition: &Resource| {
        snapshot.of_kind("Service").iter().any(|it| it.config["taskDefinition"] == definition.id)
    };
    let writes_to_it = |it: &&Resource| runs(it) && it.config.to_string().contains(&format!("\"{}\"", resource.name));
    resource.kind == "LogGroup" && !snapshot.of_kind("TaskDefinition").iter().any(writes_to_it)
}

/// Otherwise a service keeps the count that it has.
fn has_fixed_count(service: &State) -> bool {
    let is_annotated = !service["metadata"]["annotations"]["ecs-operator.dev/replicas"].is_null();
    is_annotated || !service["spec"]["replicas"].is_null() && service["spec"]["autoscaling"].is_null()
}

fn depends_on_history(path: &str) -> bool {
    // A rule has the lowest priority that was free in its band.
    path.ends_with(".Priority")
        // The digest covers generated ARNs.
        || path.ends_with("ecs-operator.dev/definition")
        // A task definition that replaces a deregistered one runs no pre-deploy step again.
        || path.ends_with("ecs-operator.dev/pre-deployed")
        // These name a version of a Secret, and the last request to try a certificate again.
        || path.ends_with("ecs-operator.dev/login") || path.ends_with("ecs-operator.dev/retry")
        // It records how the tasks were last replaced.
        || path.ends_with("ecs-operator.dev/restart")
        // Targets are registered with a port of their own, so a group keeps the one that it was made with.
        || path.starts_with(".TargetGroup ") && path.ends_with(".config.Port")
}

/// A target group keeps its name through edits, and either of a blue/green pair may be the live one. So a group is called
/// by its service and its protocols.
fn lasting_names(snapshot: &Snapshot) -> Vec<(String, String)> {
    let lasting = |group: &&Resource| {
        let service = group.tags.get(SERVICE_TAG)?;
        let [protocol, version] = ["Protocol", "ProtocolVersion"].map(|it| group.config[it].as_str().unwrap_or(""));
        Some((group.name.clone(), format!("{service}-{protocol}-{version}")))
    };
    snapshot.of_kind("TargetGroup").iter().filter_map(lasting).collect()
}

/// With `names` replaced, and everything that was sorted by them sorted again.
fn renamed(value: &Value, names: &[(String, String)]) -> Value {
    let rename = |text: &str| names.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
    match value {
        Value::String(text) => rename(text).into(),
        Value::Array(list) => {
            let mut renamed = Vec::from_iter(list.iter().map(|item| renamed(item, names)));
            if renamed != *list {
                renamed.sort_by_cached_key(Value::to_string);
            }
            renamed.into()
        }
        Value::Object(members) => {
            let mut members = Vec::from_iter(members.iter().map(|(key, it)| (rename(key), renamed(it, names))));
            members.sort_by_cached_key(|(key, member)| {
                (key.clone(), key.starts_with("TargetGroup ").then(|| without_port(member)))
            });
            let mut unique = serde_json::Map::new();
            for (mut key, member) in members {
                while unique.contains_key(&key) {
                    key.push('\'');
                }
                unique.insert(key, member);
            }
            unique.into()
        }
        other => other.clone(),
    }
}

fn without_port(group: &Value) -> String {
    merged(group.clone(), json!({"config": {"Port": null}})).to_string()
}

/// Without times, counters and messages, which quote both.
fn status(state: &State, snapshot: &Snapshot) -> Value {
    // A step runs only for a new task definition, so one that was added later may never have run. Whether
    // events arrive depends on what has happened, and not on the spec.
    let conditions = state
        .conditions()
        .into_iter()
        .filter(|it| it.r#type != "PreDeployReady" && it.r#type != "EventsArriving")
        .map(|it| (it.r#type, [it.status, it.reason]));
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for it in items(&state["status"]["resources"]) {
        if it["ownership"] == "Owned"
            && snapshot.iter().any(|held| it["name"] == held.name && is_old_log_group(held, snapshot))
        {
            continue;
        }
        let entry = format!("{} {} {}", meaning(text(&it["id"]), snapshot), text(&it["ownership"]), it["users"]);
        let of_kind = resources.entry(text(&it["kind"])).or_default();
        of_kind.push(entry);
        of_kind.sort();
    }
    let definition = state["status"]["taskDefinitionArn"].as_str().map(|arn| meaning(arn, snapshot));
    let lasting = json!({
        "conditions": BTreeMap::from_iter(conditions),
        "resources": resources,
        "taskDefinitionArn": definition,
        "lastFailure": {"generation": null, "message": null, "logStream": null},
        "observedGeneration": null,
        "steps": null,
        "lastHandledReconcile": null,
        // A load balancer that is made again has a new DNS name.
        "loadBalancers": Vec::from_iter(items(&state["status"]["loadBalancers"]).iter().map(|it| &it["name"])),
        "url": state["status"]["url"].as_str().filter(|url| !url.contains(".elb.")),
    });
    merged(state["status"].clone(), lasting)
}

/// What a generated id stands for. The id of something that is gone stays as it is, and so differs.
fn meaning(id: &str, snapshot: &Snapshot) -> String {
    if let Some(service) = snapshot.of_kind("Service").iter().find(|it| it.config["taskDefinition"] == id) {
        return format!("the task definition of {}", service.name);
    }
    snapshot.iter().find(|it| it.id == id).map_or(id, |it| &it.name).to_owned()
}

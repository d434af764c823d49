//! Task definitions, which read back with AWS's defaults and in another order.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{CLIENT, Ecs, INVALID, TAGS, definition_checks, included_tags};
use crate::aws::{
    AwsError,
    error::{Result, require},
    json::{Fields, items_mut, last_segment, merged},
    request::Request,
    state::Scope,
    tags,
};

/// Revision `n` is at index `n - 1` for ever: ECS never reuses a number.
pub type Family = Vec<Registered>;

#[derive(Clone)]
pub struct Registered {
    pub definition: Arc<Definition>,
    pub status: &'static str,
    deregistered_at: Option<f64>,
}

pub struct Definition {
    pub arn: String,
    pub body: Value,
}

impl Definition {
    pub fn containers(&self) -> &[Value] {
        self.body.list("containerDefinitions")
    }

    pub fn container(&self, name: &str) -> Option<&Value> {
        self.containers().iter().find(|container| container["name"] == name)
    }

    pub fn is_awsvpc(&self) -> bool {
        self.body["networkMode"] == "awsvpc"
    }
}

impl Registered {
    fn description(&self) -> Value {
        let state = json!({"taskDefinitionArn": self.definition.arn, "status": self.status, "deregisteredAt": self.deregistered_at});
        merged(&self.definition.body, state)
    }
}

impl Ecs {
    /// By ARN, `family:revision`, or family alone for its latest active revision.
    pub(super) fn registered(&self, reference: &str) -> Option<&Registered> {
        match last_segment(reference).split_once(':') {
            Some((family, revision)) => self.families.get(family)?.get(revision.parse::<usize>().ok()?.checked_sub(1)?),
            None => {
                self.families.get(last_segment(reference))?.iter().rfind(|registered| registered.status == "ACTIVE")
            }
        }
    }

    /// A definition's ARN and body.
    pub fn definition(&self, reference: &str) -> Option<(&str, &Value)> {
        self.registered(reference).map(|registered| (registered.definition.arn.as_str(), &registered.definition.body))
    }

    fn exact_revision(&mut self, reference: &str) -> Option<&mut Registered> {
        let (family, revision) = last_segment(reference).split_once(':')?;
        self.families.get_mut(family)?.get_mut(revision.parse::<usize>().ok()?.checked_sub(1)?)
    }

    /// A definition that new tasks may use.
    pub(super) fn usable_definition(&self, reference: &str) -> Result<Arc<Definition>> {
        let registered =
            self.registered(reference).ok_or_else(|| AwsError::new(CLIENT, "TaskDefinition not found."))?;
        require!(registered.status == "ACTIVE", CLIENT, "TaskDefinition is inactive");
        Ok(registered.definition.clone())
    }
}

pub fn register(scope: &mut Scope, request: &Request) -> Result {
    let tags = TAGS.check(&request.params["tags"])?;
    require!(!request.params.has("tags") || !tags.is_empty(), CLIENT, "Tags can not be empty.");
    let mut body = request.params.clone();
    body.unset("tags");
    require!(
        body.to_string().len() <= 65_536,
        CLIENT,
        "Actual length: '{}'. Max allowed length is '65536' bytes.",
        body.to_string().len()
    );
    fill_defaults(&mut body)?;
    definition_checks::check(&body)?;

    let name = body.text("family").to_owned();
    let family = scope.ecs.families.entry(name.clone()).or_default();
    let arn = scope.place.arn("ecs", format!("task-definition/{name}:{}", family.len() + 1));
    body["compatibilities"] = json!(definition_checks::compatibilities(&body));
    body["requiresAttributes"] = json!([{"name": "com.amazonaws.ecs.capability.docker-remote-api.1.18"}]);
    body["revision"] = json!(family.len() + 1);
    body["registeredAt"] = json!(scope.clock.seconds());
    body["registeredBy"] = json!(request.caller);
    let registered = Registered {
        definition: Arc::new(Definition { arn: arn.clone(), body }),
        status: "ACTIVE",
        deregistered_at: None,
    };
    let reply = json!({"taskDefinition": registered.description(), "tags": tags::lower(&tags)});
    family.push(registered);
    scope.tags.set(&arn, tags);
    Ok(reply)
}

fn fill_defaults(body: &mut Value) -> Result<()> {
    for (key, unit) in [("cpu", "vcpu"), ("memory", "gb")] {
        if let Some(size) = body.maybe(key) {
            let units =
                units(size, unit).ok_or_else(|| AwsError::new(CLIENT, format!("Invalid '{key}' setting for task.")))?;
            body[key] = units.to_string().into();
        }
    }
    body.or_default("volumes", json!([]));
    body.or_default("placementConstraints", json!([]));
    let binds_directly = matches!(body.text("networkMode"), "awsvpc" | "host");
    for container in items_mut(body, "containerDefinitions") {
        container.or_default("essential", true);
        container.or_default("cpu", 0);
        for list in ["portMappings", "environment", "mountPoints", "volumesFrom", "systemControls"] {
            container.or_default(list, json!([]));
        }
        for mapping in items_mut(container, "portMappings") {
            mapping.or_default("protocol", "tcp");
            if let Some(port) = mapping.int("containerPort") {
                mapping.or_default("hostPort", if binds_directly { port } else { 0 });
            }
        }
        if let Some(check) = container.get_mut("healthCheck") {
            for (key, default) in [("interval", 30), ("timeout", 5), ("retries", 3)] {
                check.or_default(key, default);
            }
        }
        for list in ["environment", "secrets"] {
            if let Some(Value::Array(items)) = container.get_mut(list) {
                fastrand::shuffle(items);
            }
        }
    }
    Ok(())
}

/// `1 vCPU` and `1 GB` are both 1024.
fn units(size: &str, unit: &str) -> Option<u32> {
    match size.to_lowercase().strip_suffix(unit) {
        Some(amount) => amount.trim().parse::<f64>().ok().map(|amount| (amount * 1024.0) as u32),
        None => size.parse().ok(),
    }
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let registered = scope
        .ecs
        .registered(params.text("taskDefinition"))
        .ok_or_else(|| AwsError::new(CLIENT, "Unable to describe task definition."))?;
    Ok(
        json!({"taskDefinition": registered.description(), "tags": included_tags(scope, params, &registered.definition.arn)}),
    )
}

pub fn list(scope: &Scope, params: &Value) -> Value {
    // Despite its name, the prefix must be the whole family.
    let families: Vec<_> = match params.maybe("familyPrefix") {
        Some(name) => scope.ecs.families.get(name).into_iter().collect(),
        None => scope.ecs.families.values().collect(),
    };
    let status = params.maybe("status").unwrap_or("ACTIVE");
    let mut arns: Vec<_> = families
        .into_iter()
        .flatten()
        .filter(|registered| registered.status == status)
        .map(|registered| &registered.definition.arn)
        .collect();
    if params["sort"] == "DESC" {
        arns.reverse();
    }
    json!({"taskDefinitionArns": arns})
}

pub fn list_families(scope: &Scope, params: &Value) -> Value {
    let families = scope.ecs.families.keys().filter(|name| name.starts_with(params.text("familyPrefix")));
    let wanted = families.filter(|name| match params.text("status") {
        "ACTIVE" => scope.ecs.registered(name).is_some(),
        "INACTIVE" => scope.ecs.registered(name).is_none(),
        _ => true,
    });
    json!({"families": wanted.collect::<Vec<_>>()})
}

pub fn deregister(scope: &mut Scope, params: &Value) -> Result {
    let registered = scope
        .ecs
        .exact_revision(params.text("taskDefinition"))
        .ok_or_else(|| AwsError::new(CLIENT, "The specified task definition does not exist."))?;
    require!(
        registered.status != "DELETE_IN_PROGRESS",
        CLIENT,
        "The task definition could not be deregistered because it is in the process of being deleted."
    );
    registered.status = "INACTIVE";
    registered.deregistered_at.get_or_insert(scope.clock.seconds());
    Ok(json!({"taskDefinition": registered.description()}))
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let references = params.texts("taskDefinitions");
    require!((1..=10).contains(&references.len()), INVALID, "taskDefinitions must have between 1 and 10 items.");
    let (mut deleted, mut failures) = (Vec::new(), Vec::new());
    for reference in references {
        match scope.ecs.exact_revision(reference) {
            None => failures.push(json!({"arn": reference, "reason": "The specified task definition does not exist."})),
            Some(registered) if registered.status == "ACTIVE" => failures.push(json!({"arn": reference, "reason": "The specified task definition is still in ACTIVE status. Please deregister the target and try again."})),
            Some(registered) => {
                registered.status = "DELETE_IN_PROGRESS";
                deleted.push(registered.description());
            }
        }
    }
    Ok(json!({"taskDefinitions": deleted, "failures": failures}))
}

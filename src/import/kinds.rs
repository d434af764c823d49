//! Tells files of other tools by their marks, since some have enough of ECS's words to pass for a container.

use super::conform::same_name;
use crate::manifest::document::{Content, Node};

const COPILOT_TYPES: [&str; 7] = [
    "Backend Service",
    "Environment",
    "Load Balanced Web Service",
    "Request-Driven Web Service",
    "Scheduled Job",
    "Static Site",
    "Worker Service",
];

/// What a document is and what to do with it, if it is of a kind that is not read as ECS's.
pub fn refusal(root: &Node) -> Option<String> {
    let text = |name| root.get(name).and_then(Node::text);
    let has = |name| root.get(name).is_some();
    // ECS lists its services, and Compose names them.
    let names_services = root.get("services").is_some_and(|services| {
        let is_named = |(name, service): &(String, Node)| {
            matches!(service.content, Content::Map(_)) && !name.to_lowercase().ends_with("configuration")
        };
        !services.fields().is_empty() && services.fields().iter().all(is_named)
    });
    let kind = if let Some(kind) = text("type").filter(|kind| COPILOT_TYPES.iter().any(|it| same_name(it, kind))) {
        return Some(format!("this is the manifest of a Copilot {kind}; add --copilot-env with an environment's name"));
    } else if text("application").is_some() && root.fields().len() == 1 {
        return Some("this is Copilot's workspace file; add --copilot-env with an environment's name".into());
    } else if let Some((version, kind)) = text("apiVersion").zip(text("kind")) {
        if version.starts_with("ecs-operator.dev/") {
            return Some(format!("this is an {kind} already"));
        }
        format!("a Kubernetes {kind}")
    } else if has("apiVersion") && has("name") && has("version") {
        "a Helm chart's Chart.yaml".into()
    } else if names_services {
        "a Compose file".into()
    } else if has("version") && (has("run_params") || has("task_definition")) {
        "the ECS CLI's ecs-params.yml".into()
    } else if has("terraform_version") {
        "Terraform's state or plan".into()
    } else {
        return None;
    };
    Some(format!("this is {kind}, which import does not read; give it a task definition, or use --cluster"))
}

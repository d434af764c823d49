//! What an imported service needs from its EcsEnvironment.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::api::{EcsServiceSpec, Grant, compact};
use crate::model::arn::{Arn, Location};
use crate::model::policy::{self, Request};

/// A piece of an environment's spec. `source_arn` is an ARN from the service's account and region.
pub fn environment(
    spec: &EcsServiceSpec,
    source_arn: Option<Arn>,
    cluster: Option<&str>,
    namespace: Option<&str>,
) -> Option<Value> {
    let location = Location {
        partition: source_arn.map_or("*", |arn| arn.partition).into(),
        account: source_arn.map_or("*", |arn| arn.account).into(),
        region: source_arn.map_or("*", |arn| arn.region).into(),
    };
    let requests = policy::requests(spec, &location, cluster.unwrap_or("*"));
    let grants = requests.iter().map(|(_, request)| request).unique();
    let grant = grants.map(Request::grant).reduce(|all, next| Grant {
        arns: [all.arns, next.arns].concat(),
        host_access: all.host_access.or(next.host_access),
        ..all
    });

    let mut needs = serde_json::Map::new();
    // `logs.groupName` names a group in the environment's region.
    if spec.adopt.is_some() || spec.logs.as_ref().is_some_and(|logs| logs.group_name.is_some()) {
        needs.extend(source_arn.map(|arn| ("region".into(), arn.region.into())));
    }
    if spec.adopt.is_some() || !spec.on_fargate() {
        let name = cluster.unwrap_or("<CLUSTER>");
        needs.insert("cluster".into(), json!({"existingName": name}));
    }
    if let Some(grant) = grant {
        let mut grant = compact(&grant);
        let namespace = namespace.unwrap_or("<NAMESPACE>");
        grant["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        needs.insert("policy".into(), json!({"grants": [grant]}));
    }
    (!needs.is_empty()).then(|| needs.into())
}

//! Reading services, jobs and cron jobs from the API server, for the commands.

use anyhow::Result;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};

use super::api_server::{Scope, is_status, read};
use crate::api::{EcsCronJob, EcsJob, EcsService};
use crate::model::names::WorkloadKind;
use crate::planner::WorkloadObject;

pub fn api(client: &Client, kind: WorkloadKind, scope: &Scope) -> Api<DynamicObject> {
    let resource = match kind {
        WorkloadKind::Service => ApiResource::erase::<EcsService>(&()),
        WorkloadKind::Job => ApiResource::erase::<EcsJob>(&()),
        WorkloadKind::CronJob => ApiResource::erase::<EcsCronJob>(&()),
    };
    match scope {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

fn typed(kind: WorkloadKind, object: DynamicObject) -> Result<WorkloadObject> {
    Ok(WorkloadObject::from_json(kind, serde_json::to_value(object)?)?)
}

/// In the client's namespace.
pub async fn get(client: &Client, kind: WorkloadKind, name: &str) -> Result<Option<WorkloadObject>> {
    match read(api(client, kind, &Some(client.default_namespace().into())).get(name)).await {
        Err(error) if is_status(&error, &[404]) => Ok(None),
        found => typed(kind, found?).map(Some),
    }
}

/// A cluster that lacks the CRD of a kind has none.
pub async fn list(client: &Client, kind: WorkloadKind, scope: &Scope) -> Result<Vec<WorkloadObject>> {
    match read(api(client, kind, scope).list(&ListParams::default())).await {
        Err(error) if is_status(&error, &[404]) => Ok(Vec::new()),
        listed => listed?.into_iter().map(|object| typed(kind, object)).collect(),
    }
}

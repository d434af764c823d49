//! The Kubernetes kinds, as users write them and as the operator reports on them.
//!
//! Doc comments on fields become the descriptions that `kubectl explain` prints. Optional fields
//! are `Option` or `Vec`, so that [`compact`] leaves them out and adding one changes no hash. Large ones are
//! boxed, since each of thousands of specs is held twice.

mod auth;
mod autoscaling;
mod container;
pub mod crd;
mod deployment;
mod environment;
mod job;
mod linux;
mod meta;
mod reference;
mod route;
mod service;
mod service_connect;
mod status;
mod task;
pub mod units;
mod volume;

pub use auth::*;
pub use autoscaling::*;
pub use container::*;
pub use deployment::*;
pub use environment::*;
pub use job::*;
pub use linux::*;
pub use meta::{Metadata, is_read};
pub use reference::*;
pub use route::*;
pub use service::*;
pub use service_connect::*;
pub use status::*;
pub use task::*;
pub use volume::*;

use serde::Serialize;
use serde_json::Value;

pub const FINALIZER: &str = "ecs-operator.dev/finalizer";

pub mod annotation {
    pub const RECONCILE: &str = "ecs-operator.dev/reconcile";
    pub const RESTART: &str = "ecs-operator.dev/restart";
    pub const REPLICAS: &str = "ecs-operator.dev/replicas";
    pub const TAKE_OVER: &str = "ecs-operator.dev/take-over";
    pub const ROLLBACK_TO: &str = "ecs-operator.dev/rollback-to";
    pub const PROMOTE: &str = "ecs-operator.dev/promote";
    pub const ABORT: &str = "ecs-operator.dev/abort";
    /// On an environment: the certificates that it has asked ACM for lately. The operator sets it.
    pub const CERTIFICATE_REQUESTS: &str = "ecs-operator.dev/certificate-requests";
    /// On a job: what has been run. The operator sets it.
    pub const RUNS: &str = "ecs-operator.dev/runs";
    /// On a cron job: up to when its schedule has been followed. The operator sets it.
    pub const SCHEDULED: &str = "ecs-operator.dev/scheduled";
    /// On a job that a schedule has made: the time for which it did.
    pub const SCHEDULED_FOR: &str = "ecs-operator.dev/scheduled-for";
}

/// A map of strings in a stable order.
pub type StringMap = std::collections::BTreeMap<String, String>;

/// The JSON form of `value` without nulls and empty lists.
pub fn compact(value: &impl Serialize) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null() && field.as_array().is_none_or(|list| !list.is_empty()));
                fields.values_mut().for_each(prune);
            }
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value).expect("our types have only string keys");
    prune(&mut value);
    value
}

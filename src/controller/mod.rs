//! The two control loops. They never call each other or read each other's status: a service records
//! the revision that it wants, and its environment converges the union of what those need.

pub mod api_server;
pub mod census;
mod claim;
pub mod commons;
mod environment;
mod memory;
pub mod revisions;
pub mod service;
pub mod sources;
pub mod status;
mod turnstile;
mod watches;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use self::api_server::ApiServer;
use self::memory::Memories;
use self::revisions::Revisions;
use self::sources::Sources;
use self::turnstile::Turnstile;
use self::watches::{Objects, Wakers};
use crate::aws::Accounts;
use crate::engine::Ledger;
use crate::model::names::{Owner, ServiceName};
use crate::resources::{Halt, Note};
use crate::runtime::{Clock, Fence, Metrics, Timing};

#[derive(Clone, Debug)]
pub struct Options {
    pub installation: String,
    pub timing: Timing,
    pub rate_factor: f64,
    /// Without any, all.
    pub namespaces: Vec<String>,
    pub read_secrets: bool,
}

/// What both loops share, for one term as the leader.
struct Context {
    options: Options,
    /// The UID of `kube-system`, which tells this Kubernetes cluster from others.
    holder: String,
    api: ApiServer,
    accounts: Accounts,
    metrics: Arc<Metrics>,
    objects: Objects,
    wake: Wakers,
    revisions: Revisions,
    sources: Sources,
    ledger: Ledger,
    turnstile: Turnstile,
    services: Memories<ServiceName, service::Memory>,
    environments: Memories<String, environment::Memory>,
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Context {
    fn owner(&self, environment: &str) -> Owner {
        Owner::environment(&self.options.installation, environment)
    }

    /// Held while a service joins an environment and while the environment deletes, so that nothing
    /// is deleted from under a newcomer and no two newcomers get the same host.
    async fn lock(&self, environment: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let lock = self.locks.lock().entry(environment.into()).or_default().clone();
        lock.lock_owned().await
    }
}

/// Why a pass ends early.
#[derive(Debug)]
pub enum Stop {
    /// The inventory has yet to answer, and will wake the object.
    Reading,
    Waiting(Note),
    Stalled(Note),
    Api(anyhow::Error),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Reading => Self::Reading,
            Halt::Waiting(note) => Self::Waiting(note),
            Halt::Refused(note) => Self::Stalled(note),
            Halt::Unreadable(error) if error.is_passing() => Self::Waiting(Note::from(&error)),
            Halt::Unreadable(error) => Self::Stalled(Note::from(&error)),
        }
    }
}

impl From<crate::aws::inventory::Unread> for Stop {
    fn from(unread: crate::aws::inventory::Unread) -> Self {
        Halt::from(unread).into()
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Api(error)
    }
}

/// Runs both loops until dropped. It returns only if it cannot start.
pub async fn run(
    client: kube::Client,
    aws: aws_config::SdkConfig,
    options: Options,
    metrics: Arc<Metrics>,
    fence: Fence,
) -> anyhow::Result<()> {
    let api = ApiServer::new(client, Clock::of(&aws), fence.clone());
    let (objects, wake, feeds) = watches::prepare(&options.namespaces);
    let context = Arc::new(Context {
        holder: api.cluster_id().await?,
        revisions: Revisions::load(&api.client, &options.namespaces).await?,
        accounts: Accounts::new(aws, options.rate_factor, options.timing, metrics.clone(), fence),
        sources: Sources::default(),
        ledger: Ledger::default(),
        turnstile: Turnstile::default(),
        services: Memories::default(),
        environments: Memories::default(),
        locks: Mutex::default(),
        options,
        api,
        metrics,
        objects,
        wake,
    });
    feeds.run(context).await;
    Ok(())
}

//! The control loops. They gather what the planner needs, and carry out what it decides.
//!
//! They never call each other: a service records the revision that it wants, and its environment converges
//! the union of what those need.

pub mod api_server;
mod blame;
mod context;
mod environment;
mod histories;
mod jobs;
pub mod lookup;
mod objects;
mod queue;
mod reconcile;
pub mod revisions;
mod service;
pub mod sources;
mod watches;
mod workload;

use std::sync::Arc;

use tokio::task::JoinSet;

use self::api_server::ApiServer;
use self::context::Context;
pub use self::context::Options;
use self::environment::EnvironmentReconciler;
use self::jobs::{CronJobReconciler, JobReconciler};
use self::objects::Objects;
use self::revisions::Revisions;
use self::service::ServiceReconciler;
use crate::aws::Accounts;
use crate::runtime::{Clock, Fence, Metrics};

/// Runs until dropped. It returns only if it cannot start.
pub async fn run(
    client: kube::Client,
    aws: aws_config::SdkConfig,
    options: Options,
    metrics: Arc<Metrics>,
    fence: Fence,
) -> anyhow::Result<()> {
    let api = ApiServer::new(client, Clock::of(&aws), fence.clone());
    let (objects, writers) = Objects::new(&options.namespaces);
    let context = Arc::new(Context {
        holder: api.cluster_id().await?,
        revisions: Revisions::load(&api.client, &options.namespaces).await?,
        accounts: Accounts::new(aws, options.rate_factor, options.timing, metrics.clone(), fence),
        sources: Default::default(),
        job_records: Default::default(),
        workloads: Default::default(),
        environments: Default::default(),
        shared: Default::default(),
        exclusive: Default::default(),
        options,
        api,
        metrics,
        objects,
    });
    let mut tasks = JoinSet::new();
    tasks.spawn(watches::run(writers, context.clone()));
    context.objects.ready().await;
    tasks.spawn(reconcile::run::<EnvironmentReconciler>(context.clone()));
    tasks.spawn(reconcile::run::<ServiceReconciler>(context.clone()));
    tasks.spawn(reconcile::run::<JobReconciler>(context.clone()));
    tasks.spawn(reconcile::run::<CronJobReconciler>(context));
    tasks.join_all().await;
    Ok(())
}

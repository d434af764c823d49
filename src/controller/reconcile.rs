//! The loop that every kind of object shares: gather, decide, store, write, report.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::core::DeserializeGuard;
use kube::core::object::HasStatus;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::api_server::{ApiServer, ObjectHandle, is_status};
use super::blame;
use super::context::Context;
use super::queue::WorkQueue;
use crate::api::{Metadata, Ownership, Reason, ResourceStatus, annotation, compact};
use crate::aws::{Access, Account, Caller};
use crate::executor;
use crate::inventory::{Eventually, NotYet, Snapshot, Subscription};
use crate::planner::status::Readiness;
use crate::planner::{Decision, Inputs, Memory, Mode, RetryTracker, Update, Write, status};
use crate::runtime::Counted;

/// What is particular to one kind of object. There is one for each object, for as long as that exists.
pub trait Reconciler: Default + Send + Sync + 'static {
    type Name: Clone + Display + Ord + Send + Sync;
    type Object: Resource<DynamicType = ()> + HasStatus<Status = Self::Status> + Send + Sync;
    type Status: Clone + Default + Serialize + DeserializeOwned + Send + Sync;
    type Memory: Default + Send;
    const KIND: &'static str;
    /// That of the resources in its status which it writes.
    const OWNERSHIP: Ownership = Ownership::Owned;

    fn queue(context: &Context) -> &Arc<WorkQueue<Self::Name>>;

    fn object(context: &Context, name: &Self::Name) -> Option<Arc<DeserializeGuard<Self::Object>>>;

    fn span(name: &Self::Name) -> tracing::Span;

    fn conditions(status: &Self::Status) -> &[Condition];

    fn resources(status: &Self::Status) -> &[ResourceStatus];

    /// The name of its environment, once that has been gathered.
    fn environment(&self) -> &str;

    /// Whose turn its writes take at a rate limit.
    fn caller(name: &Self::Name) -> Caller;

    /// Asks Kubernetes for what the decision needs, and says how to reach its account.
    fn gather(&mut self, pass: &Pass<Self>) -> impl Future<Output = Result<Option<Access>>> + Send;

    /// Called once it is known whether its account can be reached.
    fn note_account(&mut self, _pass: &Pass<Self>) {}

    fn decide(&self, pass: &Pass<Self>, common: Inputs, memory: &mut Memory<Self::Memory>) -> Decision<Self::Status>;

    /// Called just before the writes are made, and without any once they have been.
    fn note_writes(&self, _context: &Context, _writes: &[Write], _retries: &RetryTracker) {}

    /// The least time from one pass to the next.
    fn rest(_status: &Self::Status) -> Duration {
        Duration::from_millis(1)
    }

    fn forget(&self, context: &Context);
}

/// What one pass over one object starts from.
pub struct Pass<'a, R: Reconciler> {
    pub context: &'a Context,
    pub name: &'a R::Name,
    pub object: Arc<DeserializeGuard<R::Object>>,
    pub handle: ObjectHandle,
    pub status: R::Status,
    /// For one that is deleted or cannot be read: the spec as the API server has it now.
    pub raw_spec: Value,
    pub subscription: Arc<Subscription>,
    pub account: Eventually<Account>,
}

/// What is remembered of an object between passes. Nothing that must survive a restart is here.
#[derive(Default)]
struct ObjectState<R: Reconciler> {
    uid: String,
    reconciler: R,
    memory: Memory<R::Memory>,
    /// To what its last pass looked up, and if that ended early to what the last whole one did.
    subscriptions: Vec<Arc<Subscription>>,
    /// The versions of the object that its last pass has replaced.
    replaced: Vec<Option<String>>,
    rests_until: Option<Instant>,
    api_failures: u32,
    counted: Option<Counted>,
}

/// Passes over one object never overlap. All run in one task, so a crowd of them holds up nothing else.
pub async fn run<R: Reconciler>(context: Arc<Context>) {
    let (context, queue) = (&*context, R::queue(&context));
    let mut idle = BTreeMap::<R::Name, Box<ObjectState<R>>>::new();
    // For each: whether it has been woken since its pass began.
    let mut running = BTreeMap::new();
    let mut passes = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some((name, state, wake)) = passes.next() => {
                let wake = if running.remove(&name) == Some(true) { Some(Duration::ZERO) } else { wake };
                if let Some(wait) = wake {
                    queue.wake_at(R::Name::clone(&name), Instant::now() + wait);
                }
                idle.insert(name, state);
            }
            name = queue.next() => {
                if let Some(is_woken) = running.get_mut(&name) {
                    *is_woken = true;
                    continue;
                }
                let object = R::object(context, &name);
                let mut known = idle.remove(&name);
                if let Some(gone) = known.take_if(|state| object.as_ref().is_none_or(|object| object.meta().uid() != state.uid)) {
                    context.revisions.forget(&gone.uid);
                    context.job_records.forget(&gone.uid);
                    gone.reconciler.forget(context);
                }
                let Some(object) = object else { continue };
                let mut state = known.unwrap_or_else(|| Box::new(ObjectState { uid: object.meta().uid().into(), ..Default::default() }));
                running.insert(name.clone(), false);
                passes.push(async move {
                    let wake = Box::pin(state.reconcile(context, &name, object)).instrument(R::span(&name)).await;
                    (name, state, wake)
                });
                tokio::task::yield_now().await;
            }
        }
    }
}

impl<R: Reconciler> ObjectState<R> {
    /// Says when to look again.
    async fn reconcile(
        &mut self,
        context: &Context,
        name: &R::Name,
        object: Arc<DeserializeGuard<R::Object>>,
    ) -> Option<Duration> {
        let started = Instant::now();
        if let Some(until) = self.rests_until.filter(|until| started < *until) {
            return Some(until - started);
        }
        if std::mem::take(&mut self.replaced).contains(&object.meta().resource_version) {
            // The watch is about to show the operator's own write.
            return Some(Duration::from_secs(1));
        }
        let (queue, key) = (R::queue(context).clone(), name.clone());
        let mut pass = Pass {
            handle: ObjectHandle::new::<R::Object>(object.meta()),
            status: object.0.as_ref().ok().and_then(HasStatus::status).cloned().unwrap_or_default(),
            raw_spec: Value::Null,
            subscription: Subscription::new(move || queue.wake(key.clone())),
            account: Err(NotYet::Reading),
            context,
            name,
            object,
        };
        let result = self.carry_out(&mut pass).await;
        self.rests_until = Some(Instant::now() + R::rest(&pass.status));
        context.metrics.reconciled(R::KIND, result.is_ok(), started.elapsed());
        self.api_failures = if result.is_ok() { 0 } else { self.api_failures + 1 };
        result.unwrap_or_else(|error| {
            // Otherwise the object has changed or gone since it was seen, and its watch is about to say so.
            if !is_status(&error, &[404, 409]) {
                tracing::warn!(error = format!("{error:#}"), "a call to the API server failed");
            }
            Some(Duration::from_millis(250) * 2u32.pow(self.api_failures.min(6)))
        })
    }

    async fn carry_out(&mut self, pass: &mut Pass<'_, R>) -> Result<Option<Duration>> {
        let context = pass.context;
        if pass.handle.meta.is_deleted() || pass.object.0.is_err() {
            // The cache may be showing an object that has since gone, and whose namesake now owns everything.
            let Some(mut current) = context.api.current(&pass.handle).await? else {
                return Ok(None);
            };
            pass.handle.refresh(current.metadata);
            pass.status = R::Status::deserialize(&current.data["status"]).unwrap_or_default();
            pass.raw_spec = current.data["spec"].take();
        }
        if let Some(access) = self.reconciler.gather(pass).await? {
            pass.account = context.accounts.connect(&access).await.map_err(|error| match error.is_passing() {
                true => NotYet::Waiting((&error).into()),
                false => NotYet::stalled(Reason::PreflightFailed, format!("credentials: {error}")),
            });
        }
        self.reconciler.note_account(pass);

        let decided_at = Instant::now();
        let mut decision = self.decide(pass);
        let mut lock = None;
        if decision.is_exclusive {
            lock = Some(context.exclusive.lock().await);
            decision = self.decide(pass);
        }
        let Decision { updates, writes, readiness, status, mut wake, is_final, .. } = decision;
        let is_ready = matches!(readiness, Some(Readiness::Ready(_))) && writes.is_empty();
        self.subscriptions.truncate(usize::from(readiness.is_none()));
        self.subscriptions.push(pass.subscription.clone());
        if readiness.is_some() || wake.is_none() {
            self.counted = readiness.map(|readiness| {
                context.metrics.count(&readiness.as_metric(R::KIND, self.reconciler.environment(), is_final))
            });
        }
        self.store(pass, updates).await?;
        self.reconciler.note_writes(context, &writes, self.memory.retries.get_mut());
        drop(lock);

        if let Ok(account) = &pass.account
            && is_ready
        {
            blame::forget(R::resources(&pass.status), R::OWNERSHIP, &account.inventory, decided_at);
        }
        let mut events = Vec::new();
        if let Ok(Account { aws, inventory }) = &pass.account
            && !writes.is_empty()
        {
            let (aws, retries) = (aws.on_behalf_of(R::caller(pass.name)), self.memory.retries.get_mut());
            for write in executor::execute(writes, &aws, inventory, retries, context.options.timing).await {
                events.push(write.event(blame::take(&write, R::resources(&pass.status), inventory).as_ref()));
            }
            self.reconciler.note_writes(context, &[], retries);
            wake = Some(Duration::ZERO);
        }
        self.store(pass, events).await?;
        if let Some(status) = status {
            context.api.set_status(&pass.handle, compact(&status)).await?;
            self.replaced.push(pass.handle.meta.resource_version.clone());
            self.store(pass, status::events(R::conditions(&pass.status), R::conditions(&status))).await?;
        }
        Ok(wake)
    }

    fn decide(&mut self, pass: &Pass<R>) -> Decision<R::Status> {
        let context = pass.context;
        let common = Inputs {
            meta: &pass.handle.meta,
            installation: &context.options.installation,
            holder: &context.holder,
            snapshot: pass.account.clone().map(|account| Snapshot::new(account.inventory, pass.subscription.clone())),
            peers: context,
            now: context.api.clock.now(),
            instant: Instant::now(),
            timing: context.options.timing,
            mode: Mode::Apply,
        };
        self.reconciler.decide(pass, common, &mut self.memory)
    }

    async fn store(&mut self, pass: &mut Pass<'_, R>, updates: Vec<Update>) -> Result<()> {
        let Context { api, revisions, job_records, metrics, environments, .. } = pass.context;
        let handle = &mut pass.handle;
        for update in updates {
            match update {
                Update::AddFinalizer | Update::RemoveFinalizer => {
                    let version = handle.meta.resource_version.clone();
                    api.set_finalizer(handle, update == Update::AddFinalizer).await?;
                    self.replaced.extend((version != handle.meta.resource_version).then_some(version));
                }
                Update::SaveRevision(entry) => {
                    let before = revisions.of(&self.uid).needs();
                    revisions.save(api, handle, *entry).await?;
                    if revisions.of(&self.uid).needs() != before {
                        environments.wake(self.reconciler.environment().into());
                    }
                }
                Update::RemoveRevision(hash) => {
                    revisions.remove(api, handle, &hash).await?;
                    if revisions.of(&self.uid).newest().is_none() {
                        environments.wake(self.reconciler.environment().into());
                    }
                }
                Update::Annotate(name, value) => self.annotate(api, handle, name, value).await?,
                Update::SaveJobRecord(record) => {
                    self.annotate(api, handle, annotation::RUNS, Some(record.to_annotation())).await?;
                    job_records.put(&self.uid, record);
                }
                Update::CreateJob(job) => {
                    let (created, name) = (api.create_job(&job).await, job.metadata.name());
                    match &created {
                        Ok(()) => {
                            api.publish_event(handle, false, "Created", &format!("Created the EcsJob {name}")).await
                        }
                        Err(error) if is_status(error, &[400, 403, 422]) => {
                            api.publish_event(handle, true, "FailedCreate", &format!("{error:#}")).await
                        }
                        Err(_) => {}
                    }
                    created?
                }
                Update::DeleteJob(meta) => api.delete_job(&meta).await?,
                Update::JobEnded(outcome) => metrics.job_ended(outcome),
                Update::Event { is_warning, reason, message } => {
                    api.publish_event(handle, is_warning, &reason, &message).await
                }
                Update::RolloutEnded(outcome) => metrics.rollout_ended(outcome),
            }
        }
        Ok(())
    }

    async fn annotate(
        &mut self,
        api: &ApiServer,
        handle: &mut ObjectHandle,
        name: &str,
        value: Option<String>,
    ) -> Result<()> {
        if handle.meta.annotation(name) != value {
            let version = handle.meta.resource_version.clone();
            api.annotate(handle, name, value).await?;
            self.replaced.push(version);
        }
        Ok(())
    }
}

//! The environment's loop: the one writer of everything that services share.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use kube::Resource;
use kube::runtime::controller::Action;
use tokio::time::Instant;

use super::api_server::Subject;
use super::census::{self, Census};
use super::commons::{self, Commons};
use super::memory::Recollection;
use super::status::{self, Conditions, Standing};
use super::watches::EnvironmentObject;
use super::{Context, Stop, claim};
use crate::api::{
    EcsEnvironment, EcsEnvironmentSpec, EcsEnvironmentStatus, Kind, LoadBalancerStatus, Reason, annotation, compact,
};
use crate::aws::inventory::{View, Watch};
use crate::aws::{Access, Account, Caller};
use crate::engine::{Engine, Mode, Outcome, Pruning, Report, holder};
use crate::model::names::{Owner, ServiceName, digest};
use crate::model::needs::User;
use crate::model::setting::{Placement, Setting};
use crate::model::stack::Stack;
use crate::model::validate;
use crate::preflight::Preflight;
use crate::resources::{Brief, Note, Site};

/// A pass counts every service, and each new one asks for a pass. Resting in proportion keeps the
/// work for a large `apply` from growing with its square.
const REST_PER_SERVICE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Memory {
    rests_until: Option<Instant>,
    /// Who needed what, and since when that has been so.
    census: Option<(Vec<User>, Instant)>,
}

#[tracing::instrument(name = "environment", skip_all, fields(environment = object.meta().name))]
pub async fn reconcile(object: Arc<EnvironmentObject>, context: Arc<Context>) -> Action {
    context.objects.ready().await;
    let (started, subject) = (Instant::now(), Subject::new::<EcsEnvironment>(object.meta()));
    let name = subject.name().to_owned();
    let watch = Watch::new({
        let (wake, name) = (context.wake.clone(), name.clone());
        move || wake.environment(&name)
    });
    let mut memory = context.environments.take(&name, &subject);
    if let Some(rest) = memory.own.rests_until.and_then(|until| until.checked_duration_since(started)) {
        context.environments.put(name, memory);
        return Action::requeue(rest);
    }
    let previous = object.0.as_ref().ok().and_then(|it| it.status.clone()).unwrap_or_default();
    let mut pass = Pass {
        context: &context,
        owner: context.owner(&name),
        census: context.census(&name),
        watch: watch.clone(),
        status: previous.clone(),
        report: None,
        preflight: None,
        stretched: None,
        unknown: None,
        subject,
        memory: &mut memory,
    };
    let result = pass.run(&object, &previous).await;
    let is_whole = pass.report.as_ref().is_some_and(|report| !report.is_reading());
    pass.memory.own.rests_until = Some(Instant::now() + REST_PER_SERVICE * pass.census.named_by as u32);
    context.metrics.reconciled("EcsEnvironment", result.is_ok(), started.elapsed());
    memory.keep_watching(watch, is_whole);
    let action = memory.next_pass(result);
    context.environments.put(name, memory);
    action
}

struct Pass<'a> {
    context: &'a Context,
    subject: Subject,
    owner: Owner,
    census: Census,
    watch: Arc<Watch>,
    memory: &'a mut Recollection<Memory>,
    status: EcsEnvironmentStatus,
    report: Option<Report>,
    preflight: Option<Result<Note, Note>>,
    stretched: Option<Vec<&'static str>>,
    /// The services whose needs are unknown, once AWS has been asked.
    unknown: Option<Vec<ServiceName>>,
}

pub(super) fn stalled(reason: Reason, message: impl std::fmt::Display) -> Stop {
    Stop::Stalled(Note::new(reason, message))
}

impl Pass<'_> {
    async fn run(
        &mut self,
        object: &EnvironmentObject,
        previous: &EcsEnvironmentStatus,
    ) -> anyhow::Result<Option<Duration>> {
        let (api, timing) = (&self.context.api, self.context.options.timing);
        if self.subject.is_deleted() && !self.subject.has_finalizer() {
            return Ok(None);
        }
        let has_business = self.census.named_by > 0 || self.subject.is_deleted();
        if !claim::may_act(previous, &self.owner.installation, has_business) {
            self.memory.counted = None;
            return Ok(None);
        }
        api.set_finalizer(&mut self.subject, true).await?;
        if self.memory.is_new_request(&self.subject, previous.last_handled_reconcile.as_ref()) {
            self.context.ledger.forgive(&self.owner);
        }
        let outcome = match &object.0 {
            Ok(environment) => self.converge(&environment.spec).await,
            Err(invalid) => Err(stalled(Reason::InvalidSpec, format!("the spec cannot be read: {}", invalid.error))),
        };
        if let Some(report) = &self.report {
            status::tell_writes(api, &self.subject, report).await;
        }
        let standing = match outcome {
            Ok(standing) => standing,
            Err(Stop::Reading) => None,
            Err(Stop::Waiting(note)) => Some(Standing::Reconciling(note)),
            Err(Stop::Stalled(note)) => Some(Standing::Stalled(note)),
            Err(Stop::Api(error)) => return Err(error),
        };
        if self.subject.is_deleted() && self.is_done(standing.as_ref()).await? {
            self.context.ledger.forget(&self.owner);
            return api.set_finalizer(&mut self.subject, false).await.map(|()| None);
        }
        if let Some(standing) = standing {
            self.report_status(object, previous, standing).await?;
        }
        Ok(Some(self.report.as_ref().and_then(Report::retry_in).unwrap_or(timing.status).min(timing.status)))
    }

    /// Whether a deleted environment can be let go.
    async fn is_done(&self, standing: Option<&Standing>) -> anyhow::Result<bool> {
        let is_pruned = self.report.as_ref().is_some_and(Report::is_pruned);
        // One that never reached AWS has nothing there, so a mistake in its spec does not hold it.
        let never_owned = matches!(standing, Some(Standing::Stalled(_)))
            && self.report.is_none()
            && !commons::owns_anything(&self.status);
        let is_held_elsewhere =
            standing.is_some_and(|it| it.note().reason == Reason::Conflict) && self.report.is_none();
        let is_unused = self.holders().is_empty() && self.context.census(self.subject.name()) == self.census;
        Ok((is_unused && (is_pruned || never_owned || is_held_elsewhere))
            || self.context.api.is_definition_going(&self.subject).await?)
    }

    /// The services that have, or may have, something in AWS.
    fn holders(&self) -> Vec<&ServiceName> {
        let unknown = match &self.unknown {
            Some(unknown) => unknown.iter().collect_vec(),
            None => self.census.unrecorded.iter().map(|(name, _)| name).collect(),
        };
        self.census.admitted.iter().chain(unknown).unique().collect()
    }

    async fn converge(&mut self, spec: &EcsEnvironmentSpec) -> Result<Option<Standing>, Stop> {
        validate::environment_settings(spec).map_err(|problems| stalled(Reason::InvalidSpec, problems))?;
        let Account { aws, inventory } =
            self.context.accounts.connect(&Access::of(spec)).await.map_err(super::service::unreachable_account)?;
        self.stretched = inventory.stretched();
        let aws = aws.on_behalf_of(Caller::Tenant(self.owner.to_string().into()));
        let mut view = View::new(inventory, self.watch.clone());
        if let Some(since) = self.memory.check_since {
            view = view.since(since);
        }
        let setting = self.setting(Preflight::new(&aws, view.clone(), &self.owner, spec), spec);
        if let Some(Err(_)) = &self.preflight {
            // Looked up more often, so that the environment recovers soon after the cause is gone.
            self.setting(Preflight::new(&aws, view.every(self.context.options.timing.status), &self.owner, spec), spec)
                .ok();
        }
        let setting = setting?;
        let placement = self.pinned(spec, setting.placement())?;

        let commons = self.commons(spec);
        let labels_of = |namespace: &str| self.context.objects.namespace_labels(namespace).unwrap_or_default();
        let (users, counted) = census::allowed(&self.census.users, &setting, labels_of);
        let mut brief = Brief { holder: self.context.holder.clone(), counted, ..commons.brief(&setting) };
        let stack = commons.stack(&users, &setting, &view, &mut brief)?;
        let timing = self.context.options.timing;
        let site = Site {
            aws: &aws,
            view,
            timing,
            placement: &placement,
            stack: &stack,
            brief: &brief,
            outputs: Arc::default(),
            settled: true,
        };
        let is_suspended = spec.suspend == Some(true);
        self.hold(&site, is_suspended).await?;

        let engine =
            Engine { site, ledger: &self.context.ledger, mode: if is_suspended { Mode::Observe } else { Mode::Write } };
        let mut report = engine.walk().await;
        let pruned = self.prune(&engine, &mut report, &setting).await;
        self.status.load_balancers = self.load_balancers(&report, &setting);
        let standing = self.standing(&report, &stack, spec);
        self.report = Some(report);
        pruned?;
        Ok(standing.map(|standing| if is_suspended { standing.while_suspended() } else { standing }))
    }

    fn commons<'s>(&'s self, spec: &'s EcsEnvironmentSpec) -> Commons<'s> {
        Commons { spec, status: &self.status, users: &self.census.users }
    }

    fn setting(&mut self, preflight: Preflight, spec: &EcsEnvironmentSpec) -> Result<Setting, Stop> {
        let (setting, verdict) = self.commons(spec).setting(preflight, !self.subject.is_deleted());
        self.preflight = verdict;
        setting
    }

    fn pinned(&mut self, spec: &EcsEnvironmentSpec, placement: Placement) -> Result<Placement, Stop> {
        self.commons(spec).check_placement(&placement)?;
        let Placement { location, vpc_id, cluster } = placement.clone();
        (self.status.account_id, self.status.region) = (Some(location.account), Some(location.region));
        (self.status.vpc_id, self.status.cluster_name) = (Some(vpc_id), Some(cluster));
        Ok(placement)
    }

    /// Goes on only if this Kubernetes cluster is the holder, or has been asked to become it.
    async fn hold(&mut self, site: &Site<'_>, is_suspended: bool) -> Result<(), Stop> {
        let asked = self
            .subject
            .annotation(annotation::TAKE_OVER)
            .filter(|value| Some(value) != self.status.last_handled_take_over.as_ref());
        if let Some(value) = asked.filter(|_| !is_suspended) {
            let fresh = Site { view: site.view.no_older_than(site.timing.freshness()), ..site.clone() };
            holder::take_over(&fresh, &digest(&value, 12)).await?;
            self.status.last_handled_take_over = Some(value);
        }
        holder::held_elsewhere(site)?.map_or(Ok(()), |note| Err(Stop::Stalled(note)))
    }

    async fn prune(&mut self, engine: &Engine<'_>, report: &mut Report, setting: &Setting) -> Result<(), Stop> {
        let view = engine.site.view.no_older_than(engine.site.timing.freshness());
        if !self.unknown.insert(self.census.unknown(setting, &view)?).is_empty() {
            return Ok(());
        }
        let census = &mut self.memory.own.census;
        census.take_if(|(users, _)| *users != self.census.users);
        let counted_at = census.get_or_insert_with(|| (self.census.users.clone(), Instant::now())).1;
        let keep_seconds = if self.subject.is_deleted() { Some(0) } else { setting.spec.keep_unused_seconds };
        let grace = keep_seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into()));
        let is_last = self.subject.is_deleted() && self.holders().is_empty();
        let pruning = Pruning { created_by: None, grace, counted_at: Some(counted_at), is_last };

        engine.observing().prune(report, &pruning).await;
        if engine.mode == Mode::Write && report.leftovers.iter().any(|leftover| leftover.action.is_some()) {
            let _alone = self.context.lock(self.subject.name()).await;
            if self.context.census(self.subject.name()) != self.census
                || self.context.api.is_definition_going(&self.subject).await?
            {
                return Err(Stop::Reading);
            }
            engine.prune(report, &pruning).await;
        }
        Ok(())
    }

    /// One that this pass has not reached stays as it was.
    fn load_balancers(&self, report: &Report, setting: &Setting) -> Vec<LoadBalancerStatus> {
        let found = |name: &String| {
            let in_aws =
                setting.existing.get(name).map_or_else(|| setting.names().balancing(name), |it| it.name.clone());
            let outcome = report.outcomes().find(|it| it.id.kind == Kind::LoadBalancer && it.id.name == in_aws);
            let previous = || self.status.load_balancers.iter().find(|it| it.name == *name).cloned();
            match outcome {
                Some(Outcome { output: Some(output), .. }) => status::load_balancer(name, output),
                Some(Outcome { action: Some(_), .. }) => None,
                None if report.surveyed => None,
                _ => previous(),
            }
        };
        let named = setting.spec.load_balancers().into_iter().map(|balancer| balancer.name);
        let names = named.chain(self.status.load_balancers.iter().map(|it| it.name.clone())).unique();
        names.filter_map(|name| found(&name)).collect()
    }

    fn standing(&self, report: &Report, stack: &Stack, spec: &EcsEnvironmentSpec) -> Option<Standing> {
        let holders = if self.subject.is_deleted() { self.holders() } else { Vec::new() };
        if !holders.is_empty() {
            let names = holders.iter().take(5).join(", ");
            return Some(Standing::Reconciling(Note::new(
                Reason::DeletionBlocked,
                format!("{} services still use it; delete them first: {names}", holders.len()),
            )));
        }
        // A load balancer that nothing uses is not in the report.
        if let Err(problems) = validate::load_balancers(spec)
            && !self.subject.is_deleted()
        {
            return Some(Standing::Stalled(Note::new(Reason::InvalidSpec, problems)));
        }
        let when_ready = if stack.nodes.is_empty() {
            "No service needs anything yet"
        } else {
            "Everything that its services share is in place"
        };
        match (Standing::of(report, when_ready)?, &self.preflight) {
            (Standing::Ready(_), Some(Err(failed))) => Some(Standing::Stalled(failed.clone())),
            (Standing::Ready(_), None) => None,
            (standing, _) => Some(standing),
        }
    }

    async fn report_status(
        &mut self,
        object: &EnvironmentObject,
        previous: &EcsEnvironmentStatus,
        standing: Standing,
    ) -> anyhow::Result<()> {
        let (api, generation) = (&self.context.api, self.subject.generation());
        let stored = match &object.0 {
            Ok(_) => None,
            Err(_) => api
                .current(&self.subject)
                .await?
                .and_then(|it| serde_json::from_value::<EcsEnvironmentStatus>(it.data["status"].clone()).ok()),
        };
        let previous = stored.as_ref().unwrap_or(previous);
        let mut conditions = Conditions::new(&previous.conditions, generation, self.context.api.clock.now(), &standing);
        match &self.preflight {
            Some(Ok(note)) => conditions.set("PreflightPassed", true, note),
            Some(Err(note)) => conditions.set("PreflightPassed", false, note),
            None if standing.note().reason == Reason::PreflightFailed => {
                conditions.set("PreflightPassed", false, standing.note())
            }
            None => drop(conditions.keep(|name| name == "PreflightPassed")),
        }
        match self.stretched.as_deref() {
            Some([]) => {}
            Some(tables) => {
                let message = format!(
                    "AWS's rate limits slow the reading of {}; raise --aws-rate-factor or the intervals",
                    tables.join(", ")
                );
                conditions.set("IntervalsStretched", true, &Note::new(Reason::RateLimited, message));
            }
            None => drop(conditions.keep(|name| name == "IntervalsStretched")),
        }
        match self.unknown.as_deref() {
            Some([]) => {}
            Some(services) => {
                let message = format!(
                    "Nothing unused is removed until it is known what these running services need; see their status: {}",
                    services.iter().take(5).join(", ")
                );
                conditions.set("PruningHeld", true, &Note::new(Reason::Warning, message));
            }
            None => drop(conditions.keep(|name| name == "PruningHeld")),
        }
        conditions.set_kinds(self.report.as_ref());
        self.memory.check_since = None;
        self.memory.counted =
            Some(self.context.metrics.count(&standing.as_metric("EcsEnvironment", self.subject.name())));
        let status = EcsEnvironmentStatus {
            observed_generation: Some(generation),
            installation_id: Some(self.owner.installation.clone()),
            services: Some(self.census.named_by as i32),
            resources: status::resources(self.report.as_ref(), &previous.resources),
            last_handled_reconcile: self
                .subject
                .annotation(annotation::RECONCILE)
                .or(previous.last_handled_reconcile.clone()),
            conditions: conditions.list,
            ..stored.clone().unwrap_or_else(|| self.status.clone())
        };
        if status != *previous {
            api.set_status(&self.subject, compact(&status)).await?;
            status::tell_changes(api, &self.subject, &previous.conditions, &status.conditions).await;
        }
        Ok(())
    }
}

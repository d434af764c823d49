//! Finding the log streams of a service, a job or a cron job, and which step or job wrote each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::Timestamp;

use super::feed::{self, Feed, Line};
use crate::api::{EcsEnvironment, EcsEnvironmentSpec, EcsServiceSpec, Metadata};
use crate::aws::{self, Accounts, Aws};
use crate::cli::Host;
use crate::cli::target::Target;
use crate::model::arn::last_part;
use crate::model::connect;
use crate::model::names::{Owner, WorkloadKind, WorkloadName};
use crate::model::task::{self, LogStreams};
use crate::planner::WorkloadObject;

pub struct Reader {
    accounts: Accounts,
    aws: Aws,
    environment: EcsEnvironment,
    owner: Owner,
    /// Empty for all.
    containers: Vec<String>,
    start: Timestamp,
    feeds: Vec<Feed>,
    /// The groups of a service that this one has replaced, which need not exist.
    former_groups: BTreeSet<String>,
    /// By the id of their task.
    steps: BTreeMap<String, String>,
    jobs: BTreeMap<String, String>,
    warned: BTreeSet<String>,
}

impl Reader {
    /// It reads from the beginning, and nothing before [`Self::look_again`].
    pub async fn open(
        host: &dyn Host,
        target: &Target,
        installation: Option<&String>,
        containers: Vec<String>,
    ) -> Result<Self> {
        let environment = target.environment().await?;
        let status = environment.status.clone().unwrap_or_default();
        let installation = installation.or(status.installation_id.as_ref());
        let installation =
            installation.context("the operator has not seen its environment yet, so give --installation-id")?;
        let accounts = Accounts::read_only(host.sdk_config().await);
        Ok(Self {
            aws: accounts.reach(&environment.spec, &status).await?.aws,
            owner: Owner::environment(installation, environment.metadata.name()),
            start: Timestamp::UNIX_EPOCH,
            feeds: Vec::new(),
            former_groups: BTreeSet::new(),
            steps: BTreeMap::new(),
            jobs: BTreeMap::new(),
            warned: BTreeSet::new(),
            accounts,
            environment,
            containers,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.aws.clock.now()
    }

    pub fn start_at(&mut self, start: Timestamp) {
        self.start = start.max(Timestamp::UNIX_EPOCH);
    }

    /// Those that have logged to CloudWatch, or would.
    pub fn containers(&self) -> Vec<String> {
        self.feeds.iter().map(|feed| feed.container.clone()).unique().collect()
    }

    pub fn missing_groups(&self) -> impl Iterator<Item = &str> {
        self.feeds.iter().filter_map(Feed::missing_group).filter(|group| !self.former_groups.contains(*group)).unique()
    }

    /// The oldest line that has not been taken, until the look is at its end.
    pub async fn next(&mut self) -> aws::Result<Option<Line>> {
        let line = feed::earliest(&mut self.feeds).await?;
        Ok(line.map(|line| Line {
            step: self.steps.get(&line.task).cloned(),
            job: self.jobs.get(&line.task).cloned(),
            ..line
        }))
    }

    /// Asks for what is new, also in the streams of jobs that have started since.
    pub async fn look_again(&mut self, host: &dyn Host, target: &Target) -> Result<()> {
        self.feeds.iter_mut().for_each(Feed::look_again);
        let object = &target.object;
        let name = object.name();
        let jobs = match name.kind {
            WorkloadKind::Job => vec![object.clone()],
            WorkloadKind::CronJob => target.jobs().await?,
            // They only mark lines here, and a user may be allowed to read services alone.
            WorkloadKind::Service => target.jobs().await.unwrap_or_default(),
        };
        let is_job = name.kind == WorkloadKind::Job;
        if !is_job {
            for job in &jobs {
                let tasks = job.job_record(self.now()).attempts.into_iter().filter_map(|attempt| attempt.task_arn);
                self.jobs.extend(tasks.map(|arn| (last_part(&arn).into(), job.meta().name().into())));
            }
        }
        let steps = object.service().and_then(|service| service.status.as_ref()).into_iter().flat_map(|it| &it.steps);
        self.steps.extend(steps.map(|step| (last_part(&step.task_arn).into(), step.name.clone())));

        let mut streams: Vec<(String, LogStreams)> = Vec::new();
        if !is_job
            && object.runs_from().is_none()
            && let Some(spec) = object.task_spec()
        {
            streams.extend(self.of_all_tasks(host, spec, &name)?);
        } else {
            for job in &jobs {
                streams.extend(self.of_job(target, job).await?);
            }
        }
        for (container, streams) in streams {
            self.add(&container, streams).await?;
        }
        Ok(())
    }

    fn is_chosen(&self, container: &String) -> bool {
        self.containers.is_empty() || self.containers.contains(container)
    }

    /// By container, for those that use the awslogs driver.
    fn of_spec(&self, spec: &EcsServiceSpec, name: &WorkloadName) -> BTreeMap<String, LogStreams> {
        let owner = self.owner.with_workload(name.clone());
        let streams = |container| task::log_streams(spec, container, owner.names(&self.aws.location.region));
        spec.containers.iter().filter_map(|container| Some((container.name.clone(), streams(container)?))).collect()
    }

    /// The spec says where they are, so the logs of a first deployment can be read even after it has been undone.
    fn of_all_tasks(
        &mut self,
        host: &dyn Host,
        spec: &EcsServiceSpec,
        name: &WorkloadName,
    ) -> Result<Vec<(String, LogStreams)>> {
        let own = self.of_spec(spec, name);
        let mut all = Vec::new();
        for container in spec.containers.iter().map(|container| &container.name) {
            let warning = match own.get(container) {
                None => Some(format!("the container {container} does not log to CloudWatch with the awslogs driver")),
                Some(LogStreams { prefix: None, group, .. }) => Some(format!(
                    "the container {container} has no stream prefix, so all of {group} is shown as its output"
                )),
                Some(_) => None,
            };
            if let Some(warning) = warning
                && self.is_chosen(container)
                && self.warned.insert(warning.clone())
            {
                host.warn(warning)?;
            }
            all.extend(own.get(container).map(|streams| (container.clone(), streams.clone())));
        }
        // The proxy says much, so it is shown only on request.
        if self.containers.iter().any(|container| container == connect::LOG_PREFIX) {
            let owner = self.owner.with_workload(name.clone());
            let proxy = task::proxy_log_streams(spec, owner.names(&self.aws.location.region));
            all.extend(proxy.map(|streams| (connect::LOG_PREFIX.into(), streams)));
        }
        let former = spec.moved_from.iter().flat_map(|former| self.of_spec(spec, &name.referring_to(former)));
        let former = former.filter(|(container, streams)| own.get(container) != Some(streams)).collect_vec();
        self.former_groups.extend(former.iter().map(|(_, streams)| streams.group.clone()));
        all.extend(former);
        Ok(all)
    }

    /// Its tasks may share their log group with those of a service.
    async fn of_job(&self, target: &Target, job: &WorkloadObject) -> Result<Vec<(String, LogStreams)>> {
        let record = job.job_record(self.now());
        let Some(source) = record.request.map(|request| request.source) else {
            return Ok(Vec::new());
        };
        let service = if source.kind.is_service() { target.other(&source).await? } else { None };
        let of_spec = service.as_ref().unwrap_or(job).task_spec().map(|spec| self.of_spec(spec, &source));
        let mut all = Vec::new();
        for attempt in record.attempts {
            let Some(id) = attempt.task_arn.as_deref().map(last_part) else {
                continue;
            };
            let mut streams = of_spec.clone().unwrap_or_default();
            streams.retain(|_, streams| streams.prefix.is_some());
            for prefix in streams.values_mut().filter_map(|streams| streams.prefix.as_mut()) {
                prefix.push_str(id);
            }
            // The service may have changed or gone since.
            if let Some((group, stream)) = attempt.log_group.zip(attempt.log_stream) {
                let region = streams.remove(&attempt.container).and_then(|streams| streams.region);
                streams.insert(attempt.container, LogStreams { group, region, prefix: Some(stream) });
            }
            all.extend(streams);
        }
        Ok(all)
    }

    async fn add(&mut self, container: &String, streams: LogStreams) -> Result<()> {
        let is_known = self.feeds.iter().any(|feed| feed.container == *container && feed.streams == streams);
        if self.is_chosen(container) && !is_known {
            let region = streams.region.clone().or(Some(self.aws.location.region.clone()));
            let spec = EcsEnvironmentSpec { region, ..self.environment.spec.clone() };
            let account = self.accounts.reach(&spec, &self.environment.status.clone().unwrap_or_default()).await?;
            self.feeds.push(Feed::new(account.aws, container, streams, self.start));
        }
        Ok(())
    }
}

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, PostParams};

use super::Host;
use super::logs::{self, Reader};
use super::output::{self, FAINT, styled};
use super::target::{Target, TargetFlags};
use crate::api::{DeletionPolicy, EcsJob, EcsJobSpec, FromService, Metadata, compact};
use crate::controller::api_server::{create_job, read};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::model::validate;
use crate::planner::{WorkloadObject, cron_job};

pub const KINDS: &[WorkloadKind] = &[WorkloadKind::Service, WorkloadKind::CronJob];
const KEPT_SECONDS: i32 = 24 * 60 * 60;
/// The awslogs driver sends its lines every five seconds.
const LAST_LINES: Duration = Duration::from_secs(6);

/// Run a one-off task of a service, or fire a cron job now
///
/// It creates an EcsJob, prints the container's output, and exits with the container's code. A
/// service's task has the revision, roles and network of those that serve. The job goes on if you
/// stop this command. It is deleted a day after it has ended, or by its cron job's history limits.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator task web -n shop -- bin/rake orders:repair
  ecs-operator task cronjob/nightly -n shop")]
pub struct Args {
    /// The container to run [default: the only essential one]
    #[arg(short, long)]
    container: Option<String>,
    /// Stop the task after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: TargetFlags,
    /// Replaces the container's args
    #[arg(last = true)]
    args: Vec<String>,
}

pub async fn run(args: &Args, host: &dyn Host) -> Result<ExitCode> {
    let target = args.target.connect(host, KINDS).await?;
    let WorkloadName { name, namespace, kind } = target.object.name();
    if kind.is_service() && !args.target.has_kind() {
        let namesake = target.other(&WorkloadName::new(WorkloadKind::CronJob, &namespace, &name)).await?;
        ensure!(namesake.is_none(), "a service and a cron job have that name; give service/{name} or cronjob/{name}");
    }
    let job = job(args, &target)?;
    let params = PostParams::default();
    let job = read(create_job(&target.client, &job, &params)).await.context("creating an EcsJob")?;
    let name = job.metadata.name();
    host.remark(styled(
        FAINT,
        format!("Created the EcsJob {name}. `kubectl delete ecsjob {name} -n {namespace}` stops it."),
    ))?;
    follow(host, Target::new(target.client, WorkloadObject::from_json(WorkloadKind::Job, compact(&job))?)?).await
}

fn job(args: &Args, target: &Target) -> Result<EcsJob> {
    let name = target.object.meta().name();
    let mut job = match target.object.cron_job() {
        Some(cron_job) => {
            ensure!(
                args.args.is_empty() && args.container.is_none(),
                "a cron job runs as its jobTemplate says, so leave out -c and the arguments"
            );
            cron_job::new_job(cron_job)
        }
        None => {
            // Without any, a second copy of the server would run until someone noticed.
            ensure!(!args.args.is_empty(), "give what to run after --, as in `task {name} -- bin/rake db:seed`");
            let spec = &target.service()?.spec;
            if args.container.is_none() && validate::deciding_container(spec, None).is_err() {
                bail!("choose a container with -c: {}", spec.containers.iter().map(|it| &it.name).join(", "));
            }
            let from_service = Some(FromService {
                name: name.into(),
                container: args.container.clone(),
                args: args.args.clone(),
                env: Vec::new(),
            });
            let spec =
                EcsJobSpec { from_service, ttl_seconds_after_finished: Some(KEPT_SECONDS), ..Default::default() };
            EcsJob { metadata: ObjectMeta::default(), spec, status: None }
        }
    };
    job.metadata.generate_name = Some(format!("{}-task-", format!("{name:.52}").trim_end_matches(['-', '.'])));
    job.spec.task.deletion_policy = Some(DeletionPolicy::Delete);
    if let Some(timeout) = args.timeout {
        job.spec.active_deadline_seconds = Some(i32::try_from(timeout.as_secs().max(1)).unwrap_or(i32::MAX));
    }
    validate::job(&job.spec).map_err(|problems| anyhow::anyhow!("{problems}"))?;
    Ok(job)
}

async fn follow(host: &dyn Host, mut job: Target) -> Result<ExitCode> {
    let mut printer = Printer { host, reader: None, has_warned: false };
    let mut said = String::new();
    loop {
        job.poll(host).await?;
        printer.print_new_lines(&job).await?;
        if job.object.holds("Complete").or(job.object.holds("Failed")).is_some() {
            break;
        }
        if let Some(stalled) = job.object.holds("Stalled") {
            return give_up(host, &job, &stalled.message).await;
        }
        if let Some(state) = job.object.holds("Reconciling").filter(|state| state.message != said) {
            said.clone_from(&state.message);
            host.remark(styled(FAINT, &said))?;
        }
    }
    tokio::time::sleep(LAST_LINES).await;
    printer.print_new_lines(&job).await?;
    let Some(failed) = job.object.holds("Failed") else {
        return Ok(ExitCode::SUCCESS);
    };
    host.remark(format_args!("{}: {}", styled(output::BAD, &failed.reason), output::escaped(&failed.message)))?;
    let code = job.object.job_record(Timestamp::UNIX_EPOCH).attempts.last().and_then(|attempt| attempt.exit_code);
    Ok(ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).filter(|code| *code != 0).unwrap_or(1)))
}

/// A job that is stalled would run once its trouble is mended, long after its user has been told that it failed.
async fn give_up(host: &dyn Host, job: &Target, why: &str) -> Result<ExitCode> {
    if let Some(grants) = output::grants(why) {
        host.remark(grants)?;
    }
    let record = job.object.job_record(Timestamp::UNIX_EPOCH);
    if record.open_request().is_some() || record.failures > 0 {
        bail!("the {} is stalled, and its task may be running: {why}", job.title());
    }
    let api = Api::<EcsJob>::default_namespaced(job.client.clone());
    let deleted = read(api.delete(job.object.meta().name(), &DeleteParams::default())).await;
    deleted.with_context(|| format!("{why}; deleting the {}, which may yet run", job.title()))?;
    bail!("the task did not run, and its job has been deleted: {why}")
}

/// The job's outcome does not depend on whether its user can read its logs.
struct Printer<'a> {
    host: &'a dyn Host,
    reader: Option<Reader>,
    has_warned: bool,
}

impl Printer<'_> {
    async fn print_new_lines(&mut self, job: &Target) -> Result<()> {
        if let Err(error) = self.try_to_print(job).await
            && !self.has_warned
        {
            self.has_warned = true;
            self.host.warn(format_args!("its output cannot be read: {error:#}"))?;
        }
        Ok(())
    }

    async fn try_to_print(&mut self, job: &Target) -> Result<()> {
        let Some(attempt) = job.object.job_record(Timestamp::UNIX_EPOCH).attempts.pop() else {
            return Ok(());
        };
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(Reader::open(self.host, job, None, vec![attempt.container]).await?),
        };
        reader.look_again(self.host, job).await?;
        while let Some(line) = reader.next().await? {
            self.host.print(logs::parts(&line.message).join("\n"))?;
        }
        Ok(())
    }
}

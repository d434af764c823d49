mod subject;

use std::path::PathBuf;
use std::process::ExitCode;

use itertools::Itertools;
use kube::ResourceExt;

use self::subject::Subject;
use super::Host;
use super::flags::{InstallationFlags, KubernetesFlags};
use super::output::{self, Format, FormatFlag};
use crate::api::{EcsEnvironmentSpec, EcsEnvironmentStatus};
use crate::aws::{Access, Account, Accounts};
use crate::inventory::{NotYet, Snapshot};
use crate::model::installation::Installation;
use crate::model::names::Owner;
use crate::model::validate;
use crate::preflight::{Check, Preflight, Verdict};

/// Permissions are tried for this installation until there is a real one.
const MADE_UP_INSTALLATION: &str = "doctor";

/// Run an environment's preflight checks, with your own AWS credentials
///
/// It checks an EcsEnvironment in the cluster or in a manifest, and needs nothing to be installed.
/// Given neither, it checks the one named default, or else an empty one: your account and region,
/// and the default VPC. It writes nothing. The exit status is 1 if a check fails.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator doctor
  ecs-operator doctor environment.yaml
  ecs-operator doctor prod -f platform/
  AWS_PROFILE=prod ecs-operator doctor prod -o json")]
pub struct Args {
    /// The name of an EcsEnvironment, or the path of its manifest
    environment: Option<String>,
    /// Take the environment from a YAML or JSON file, a folder, or - for standard input; may be repeated
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    installation: InstallationFlags,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    kubernetes: KubernetesFlags,
}

impl Args {
    async fn subject(&self, host: &dyn Host) -> anyhow::Result<Subject> {
        let is_path = |text: &str| {
            text == "-" || text.contains('/') || [".yaml", ".yml", ".json"].iter().any(|end| text.ends_with(end))
        };
        match self.environment.as_deref() {
            Some(path) if is_path(path) => Subject::in_files(&[&[path.into()], &self.files[..]].concat(), None, host),
            name if !self.files.is_empty() => Subject::in_files(&self.files, name, host),
            Some(name) => Subject::in_cluster(name, &self.kubernetes, host).await,
            None => Subject::by_default(&self.kubernetes, host).await,
        }
    }
}

pub async fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let Subject { mut environment, mut checks } = args.subject(host).await?;
    let status = environment.status.take().unwrap_or_default();
    let Installation { id, permissions_boundary } = args.installation.given().or_reported(Some(&status));
    environment.spec.default_boundary_to(permissions_boundary.as_deref());
    let owner = Owner::environment(id.as_deref().unwrap_or(MADE_UP_INSTALLATION), &environment.name_any());
    let accounts = Accounts::read_only(host.sdk_config().await);
    checks.extend(preflight(&accounts, &owner, &environment.spec, &status).await);
    let is_denial = |check: &Check| check.verdict == Verdict::Failed && check.subject.starts_with("permissions");
    if id.is_none() && checks.iter().any(is_denial) {
        let fix = "permissions were tried for a made-up one; if yours are for one installation, give --installation-id";
        checks.push(Check::new("installation", Verdict::Warning, fix));
    }

    match args.output.format {
        Format::Json => host.print_json(&checks)?,
        _ => checks.iter().try_for_each(|check| host.print(line(check)))?,
    }
    Ok(if checks.iter().any(|check| check.verdict == Verdict::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn preflight(
    accounts: &Accounts,
    owner: &Owner,
    spec: &EcsEnvironmentSpec,
    status: &EcsEnvironmentStatus,
) -> Vec<Check> {
    let failed = |subject: &str, message: String| vec![Check::new(subject, Verdict::Failed, message)];
    if let Err(problems) = validate::environment_settings(spec) {
        return failed("spec", problems.to_string());
    }
    let account = match Access::of(spec) {
        // It is the role's permissions that are to be tried, even if the user's own reach its account.
        Access { region, role: role @ Some(_) } => {
            accounts.connect(&Access { region: region.or(status.region.clone()), role }).await
        }
        _ => accounts.reach(spec, status).await,
    };
    let Account { inventory, .. } = match account {
        Ok(account) => account,
        Err(error) => return failed("credentials", error.to_string()),
    };
    let checks = Snapshot::until_read(&inventory, |snapshot| {
        let mut preflight = Preflight::new(snapshot, owner, spec);
        // A missing zone or listener must not hide what is wrong with the subnets.
        let resolved = preflight.resolve(&[], false);
        preflight.resolve(&spec.load_balancers(), true);
        resolved.as_ref().and_then(|resolved| preflight.subnets(resolved, None));
        if preflight.is_in_right_account() {
            preflight.boundary();
            preflight.event_queue();
            preflight.shared(resolved.as_ref(), &spec.load_balancers());
            preflight.permissions(None);
        }
        if preflight.is_reading {
            return Err(NotYet::Reading);
        }
        Ok(preflight.checks.into_iter().unique_by(|check| (check.subject.clone(), check.message.clone())).collect())
    });
    checks.await.unwrap_or_default()
}

fn line(check: &Check) -> String {
    let (style, word) = match check.verdict {
        Verdict::Passed => {
            return format!("{}  {}", output::styled(output::GOOD, "passed "), output::escaped(&check.subject));
        }
        Verdict::Warning => (output::WARNING, "warning"),
        Verdict::Unknown => (output::WARNING, "unknown"),
        Verdict::Failed => (output::BAD, "failed "),
    };
    format!("{}  {}: {}", output::styled(style, word), output::escaped(&check.subject), output::escaped(&check.message))
}

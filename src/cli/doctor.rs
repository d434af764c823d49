use std::process::ExitCode;

use anyhow::Context;
use itertools::Itertools;
use kube::Api;

use super::Host;
use super::flags::{self, KubernetesFlags};
use super::output::{self, Format, FormatFlag};
use crate::api::{DEFAULT_ENVIRONMENT, EcsEnvironment, EcsEnvironmentSpec, EcsEnvironmentStatus};
use crate::aws::{Access, Account, Accounts};
use crate::inventory::{NotYet, Snapshot};
use crate::model::names::Owner;
use crate::model::validate;
use crate::preflight::{Check, Preflight, Verdict};

/// Run an environment's preflight checks, with your own AWS credentials
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator doctor
  AWS_PROFILE=prod ecs-operator doctor prod -o json")]
pub struct Args {
    /// The EcsEnvironment
    #[arg(default_value = DEFAULT_ENVIRONMENT)]
    environment: String,
    /// The installation whose permissions to try [default: the one in the environment's status]
    #[arg(long, env = "ECS_OPERATOR_INSTALLATION_ID", value_parser = flags::installation_id)]
    installation_id: Option<String>,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    kubernetes: KubernetesFlags,
}

pub async fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let name = &args.environment;
    let environment = Api::<EcsEnvironment>::all(host.kube_client(&args.kubernetes).await?).get_opt(name).await?;
    let environment = environment.with_context(|| format!("the EcsEnvironment {name} does not exist"))?;
    let status = environment.status.unwrap_or_default();
    let installation = args.installation_id.clone().or(status.installation_id.clone());
    let installation =
        installation.context("the operator has not seen this environment yet, so give --installation-id")?;
    let accounts = Accounts::read_only(host.sdk_config().await);
    let checks = checks(&accounts, &Owner::environment(&installation, name), &environment.spec, &status).await;

    match args.output.format {
        Format::Json => host.print_json(&checks)?,
        _ => checks.iter().try_for_each(|check| host.print(line(check)))?,
    }
    Ok(if checks.iter().any(|check| check.verdict == Verdict::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn checks(
    accounts: &Accounts,
    owner: &Owner,
    spec: &EcsEnvironmentSpec,
    status: &EcsEnvironmentStatus,
) -> Vec<Check> {
    let failed =
        |subject: &str, message: String| vec![Check { subject: subject.into(), verdict: Verdict::Failed, message }];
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

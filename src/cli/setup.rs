use std::process::ExitCode;

use super::Host;
use super::flags::{self, matching};
use super::output::{STRONG, WARNING, styled};
use crate::setup::{ServiceAccount, Setup, Trust, cloudformation, terraform};

/// Print the operator's IAM role, its policies and a permissions boundary
///
/// The template is for you to apply, once in each AWS account. With this role the operator can make
/// and change roles only with the boundary on, and can give tasks no other roles but those that you
/// list. Its output ChartValues (in Terraform, chart_values) is a values file for the Helm chart.
///
/// Without --eks-cluster, --oidc-provider or --trust, the role is for EKS Pod Identity, and you
/// make the association yourself. The command needs no credentials, and changes nothing.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator setup --installation-id prod --eks-cluster main --events > setup.yaml
  ecs-operator setup --installation-id prod --oidc-provider ARN -o terraform > ecs-operator.tf
  ecs-operator setup --installation-id prod --trust arn:aws:iam::123456789012:role/ecs-operator-prod")]
pub struct Args {
    /// The installation whose resources it may change
    #[arg(long, env = "ECS_OPERATOR_INSTALLATION_ID", value_name = "ID", value_parser = flags::installation_id)]
    installation_id: String,
    /// Trust EKS Pod Identity in this cluster, and associate the role with the service account
    #[arg(long, group = "trusted", value_name = "NAME", value_parser = cluster_name)]
    eks_cluster: Option<String>,
    /// Trust the service account through a cluster's OIDC provider in IAM (IRSA)
    #[arg(long, group = "trusted", value_name = "ARN", value_parser = provider_arn)]
    oidc_provider: Option<String>,
    /// Trust this role or user, such as the operator's role in another account
    #[arg(long, group = "trusted", value_name = "ARN", value_parser = principal_arn)]
    trust: Option<String>,
    /// With --trust, the external id that the environment has to give
    #[arg(long, requires = "trust", conflicts_with_all = ["eks_cluster", "oidc_provider"])]
    #[arg(value_name = "ID", value_parser = external_id)]
    external_id: Option<String>,
    /// The namespace that the chart is installed in
    #[arg(long, short, default_value = "ecs-operator", conflicts_with = "trust", value_parser = namespace)]
    namespace: String,
    /// The operator's service account
    #[arg(long, default_value = "ecs-operator", conflicts_with = "trust")]
    #[arg(value_name = "NAME", value_parser = service_account)]
    service_account: String,
    /// Let it give tasks this existing role; may hold *, and may be repeated
    #[arg(long, value_name = "ARN", value_parser = role_pattern)]
    pass_role: Vec<String>,
    /// Let it assume this role, which an environment names; may hold *, and may be repeated
    #[arg(long, value_name = "ARN", value_parser = role_pattern)]
    assume_role: Vec<String>,
    /// Use this policy of yours as the boundary, and make none
    #[arg(long, value_name = "ARN", value_parser = flags::policy_arn)]
    permissions_boundary: Option<String>,
    /// Also let environments name this boundary of yours; may be repeated
    #[arg(long, value_name = "ARN", value_parser = flags::policy_arn)]
    allow_boundary: Vec<String>,
    /// Add an SQS queue and the EventBridge rules that fill it, for an environment's events.queueUrl
    #[arg(long)]
    events: bool,
    /// Print only that queue and those rules, for a further region of an account that has the role
    #[arg(long, conflicts_with_all = ["trusted", "pass_role", "assume_role", "permissions_boundary", "allow_boundary"])]
    events_only: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "cloudformation")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Cloudformation,
    Terraform,
}

// None of these takes a character that means something to CloudFormation or Terraform.

fn cluster_name(text: &str) -> Result<String, String> {
    matching(text, r"[A-Za-z0-9][\w-]{0,99}", "the name of an EKS cluster, such as main, and not its ARN")
}

fn provider_arn(text: &str) -> Result<String, String> {
    let wanted = "the provider's ARN in IAM, such as \
                  arn:aws:iam::123456789012:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/ID";
    matching(text, r"arn:aws[a-z-]*:iam::\d{12}:oidc-provider/[\w.~/-]{1,255}", wanted)
}

fn principal_arn(text: &str) -> Result<String, String> {
    let wanted = "the ARN in IAM of a role, a user or an account, such as arn:aws:iam::123456789012:role/NAME";
    matching(text, r"arn:aws[a-z-]*:iam::\d{12}:(root|(role|user)/[\w+=,.@/-]{1,576})", wanted)
}

fn role_pattern(text: &str) -> Result<String, String> {
    let wanted = "a role's ARN, such as arn:aws:iam::123456789012:role/NAME";
    matching(text, r"arn:aws[a-z-]*:iam::(\d{12}|\*):role/[\w+=,.@/*?-]{1,576}", wanted)
}

fn external_id(text: &str) -> Result<String, String> {
    matching(text, r"[\w+=,.@:/-]{2,1224}", "2 to 1224 letters, digits and _+=,.@:/-")
}

fn namespace(text: &str) -> Result<String, String> {
    matching(text, r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "at most 63 lower-case letters, digits and hyphens")
}

fn service_account(text: &str) -> Result<String, String> {
    matching(text, r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "at most 253 lower-case letters, digits, dots and hyphens")
}

pub fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let account = ServiceAccount { namespace: args.namespace.clone(), name: args.service_account.clone() };
    let trust = match (&args.trust, &args.oidc_provider) {
        (Some(arn), _) => Trust::Principal { arn: arn.clone(), external_id: args.external_id.clone() },
        (_, Some(arn)) => Trust::Irsa { provider_arn: arn.clone(), account },
        _ => Trust::PodIdentity { cluster: args.eks_cluster.clone(), account },
    };
    let setup = Setup {
        installation: args.installation_id.clone(),
        trust,
        assumed_roles: args.assume_role.clone(),
        passed_roles: args.pass_role.clone(),
        own_boundary: args.permissions_boundary.clone(),
        other_boundaries: args.allow_boundary.clone(),
        has_role: !args.events_only,
        has_events: args.events || args.events_only,
    };
    setup.check_sizes()?;
    match args.output {
        Format::Cloudformation => host.print(crate::import::yaml::document(&cloudformation::template(&setup)))?,
        Format::Terraform => host.print(terraform::file(&setup))?,
    }
    if setup.has_role && matches!(setup.trust, Trust::PodIdentity { cluster: None, .. }) {
        host.remark(format_args!(
            "{}: the role is for EKS Pod Identity, and no Pod has it until it is associated; --eks-cluster does that",
            styled(STRONG, "note")
        ))?;
    }
    if let Some(pattern) = args.pass_role.iter().chain(&args.assume_role).find(|arn| arn.ends_with(":role/*")) {
        let label = styled(WARNING, "warning");
        host.remark(format_args!("{label}: {pattern} covers every role, so the operator may be an administrator"))?;
    }
    Ok(ExitCode::SUCCESS)
}

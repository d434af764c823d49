use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use itertools::Itertools;
use serde_json::json;

use super::Host;
use super::output::{ManifestFormat, STRONG, WARNING, escaped, escaped_data, styled};
use crate::aws::{Access, Accounts, Aws};
use crate::import::{self, Imported, Kind, Options, copilot, live, yaml};
use crate::manifest::document;

/// Print manifests for existing services, task definitions or a Copilot application
///
/// Reads task definitions, alone or with their services: console exports, the output of
/// `aws ecs describe-*`, container lists and CloudFormation templates, as JSON or YAML. A file may
/// be 16 MiB large and 64 levels deep.
///
/// The manifest goes to standard output. Standard error lists each placeholder, each field that
/// could not be carried, and the grants that the manifest needs.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator import --cluster prod --service web -n shop > web.yaml
  ecs-operator import task-definition.json service.json > web.yaml
  ecs-operator import copilot --copilot-env prod > prod.yaml")]
pub struct Args {
    /// Files, folders to search for them, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "cluster")]
    files: Vec<PathBuf>,
    /// An ECS cluster whose live services to read and take over, in place of files
    #[arg(long, conflicts_with = "files")]
    cluster: Option<String>,
    /// Only this service of the cluster
    #[arg(long, requires = "cluster", conflicts_with = "files")]
    service: Option<String>,
    /// Read the files as a Copilot application, as it is in this one of its environments
    #[arg(long, value_name = "NAME", conflicts_with_all = ["cluster", "adopt", "name"])]
    copilot_env: Option<String>,
    /// The Copilot application's name [default: the one in copilot/.workspace]
    #[arg(long, value_name = "NAME", requires = "copilot_env")]
    copilot_app: Option<String>,
    /// Take over the service that the files describe, instead of making a new one
    #[arg(long)]
    adopt: bool,
    /// The object's name [default: the service's, or the task definition's family]
    #[arg(long)]
    name: Option<String>,
    /// The object's namespace [default: none, or APP-ENV for Copilot]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The EcsEnvironment to run in [default: default, or APP-ENV for Copilot]
    #[arg(long)]
    environment: Option<String>,
    /// How to print the manifest
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ManifestFormat,
}

pub async fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let options = Options {
        name: args.name.clone(),
        namespace: args.namespace.clone(),
        environment: args.environment.clone(),
        adopt: args.adopt || args.cluster.is_some(),
    };
    let imported = if let Some(cluster) = &args.cluster {
        let account = Accounts::read_only(host.sdk_config().await).connect(&Access::default()).await?;
        from_cluster(&account.aws, cluster, args.service.as_deref(), &options).await?
    } else if let Some(environment) = &args.copilot_env {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let options = copilot::Options {
            environment: environment.clone(),
            application: args.copilot_app.clone(),
            environment_name: options.environment,
            namespace: options.namespace,
            variables: variables.collect(),
        };
        import::convert_copilot(&args.files, &options)?
    } else {
        let (documents, unreadable) = document::read(&args.files, &mut host.stdin(), import::parse);
        if !unreadable.is_empty() {
            host.remark(unreadable.iter().map(super::validate::line).format("\n"))?;
            return Ok(ExitCode::FAILURE);
        }
        import::convert(import::workloads(&documents)?, &options)?
    };
    print(host, &imported, args.output)?;
    imported.iter().try_for_each(|imported| report(host, imported))?;
    let is_printed = imported.iter().any(|imported| imported.manifest.is_some());
    Ok(if is_printed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn from_cluster(
    aws: &Aws,
    cluster: &str,
    service: Option<&str>,
    options: &Options,
) -> anyhow::Result<Vec<Imported>> {
    if let Some(service) = service {
        return import::convert(live::read(aws, cluster, service).await?, options);
    }
    ensure!(options.name.is_none(), "--name needs --service");
    let mut services = Vec::new();
    for name in live::list(aws, cluster).await? {
        let workloads = live::read(aws, cluster, &name).await;
        services.push((name, workloads));
    }
    Ok(import::convert_each(services, options))
}

fn print(host: &dyn Host, imported: &[Imported], format: ManifestFormat) -> io::Result<()> {
    let manifests = imported.iter().flat_map(|it| &it.manifest).collect_vec();
    match (format, manifests.as_slice()) {
        (_, []) => Ok(()),
        (ManifestFormat::Json, [manifest]) => host.print_json(manifest),
        (ManifestFormat::Json, _) => host.print_json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests})),
        (ManifestFormat::Yaml, _) => {
            let text = manifests.into_iter().map(yaml::document).join("\n---\n");
            host.print(escaped_data(&text))
        }
    }
}

fn report(host: &dyn Host, imported: &Imported) -> io::Result<()> {
    let name = &imported.name;
    let mut lines = Vec::new();
    for (kind, notes) in &imported.notes.iter().chunk_by(|note| note.kind) {
        let heading = match kind {
            Kind::Placeholder => "placeholders to fill in",
            Kind::Problem => "to mend before applying",
            Kind::NotCarried => "not carried",
            Kind::Changed => "changed or assumed",
        };
        lines.push(styled(WARNING, format!("{name}: {heading}")).to_string());
        lines.extend(notes.map(|it| format!("  {}: {}", escaped(&it.field), escaped(&it.message))));
    }
    if let Some(needs) = &imported.environment {
        let heading = format!("{name}: needs this in the spec of its EcsEnvironment");
        lines.push(styled(STRONG, heading).to_string());
        let needs = yaml::document(needs);
        lines.extend(needs.lines().map(|line| format!("  {}", escaped_data(line))));
    }
    lines.into_iter().try_for_each(|line| host.remark(line))
}

use std::process::ExitCode;

use serde_json::json;

use super::Host;
use super::output::ManifestFormat;
use crate::api::crd;

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator crds | kubectl apply --server-side -f -")]
pub struct Args {
    /// How to print them
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ManifestFormat,
}

pub fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let crds = crd::all();
    match args.output {
        ManifestFormat::Json => host.print_json(&json!({"apiVersion": "v1", "kind": "List", "items": crds}))?,
        ManifestFormat::Yaml => {
            for crd in &crds {
                host.print(format_args!("---\n{}", serde_saphyr::to_string(crd)?.trim_end()))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use itertools::Itertools;
use serde_json::json;

use super::Host;
use super::output::{self, BAD, Format, FormatFlag, GOOD, STRONG, WARNING, count, escaped, styled};
use crate::manifest::{Finding, Manifests, Severity};

/// Check manifests offline
///
/// Applies the schema, the CEL rules and the operator's own checks to each EcsService, EcsJob,
/// EcsCronJob and EcsEnvironment. A service or job is also checked against its environment's policy, its Namespace and
/// its ConfigMaps and Secrets, where those are among the files. Other kinds are passed over.
///
/// A file may be 16 MiB large and 64 levels deep. The exit status is 1 if there is an error;
/// warnings leave it at 0.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator validate deploy/ platform/environment.yaml
  kustomize build overlays/prod | ecs-operator validate -")]
pub struct Args {
    /// YAML or JSON files, folders to search for them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    output: FormatFlag,
}

pub fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let manifests = Manifests::read(&args.files, &mut host.stdin(), args.namespace.as_deref());
    let mut findings = manifests.check();
    if findings.is_empty() && manifests.is_empty() {
        bail!("the input holds no objects");
    }
    if findings.is_empty() && manifests.checked == 0 {
        let names = args.files.iter().map(|file| file.display().to_string());
        let files = names.map(|name| if name == "-" { "<stdin>".into() } else { name }).join(", ");
        let why = "there is no EcsService, EcsJob, EcsCronJob or EcsEnvironment here, so nothing was checked";
        findings.push(Finding { severity: Severity::Warning, ..Finding::error(&files, None, why) });
    }
    let valid = !findings.iter().any(Finding::is_error);
    match args.output.format {
        Format::Json => host.print_json(&json!({
            "valid": valid,
            "checked": manifests.checked,
            "passedOver": manifests.passed_over,
            "uncheckedPolicies": manifests.missing_environments(),
            "findings": findings,
        }))?,
        Format::Text => {
            let unchecked = manifests.missing_environments().into_iter().map(|name| {
                let (label, name) = (styled(STRONG, "note"), escaped(name));
                format!("{label}: policy was not checked, since the EcsEnvironment {name} is not among the files, or cannot be read")
            });
            let lines = findings.iter().map(line).chain(grants(&findings)).chain(unchecked);
            host.print(lines.chain([summary(&manifests, &findings)]).format("\n"))?
        }
    }
    Ok(ExitCode::from(u8::from(!valid)))
}

/// A finding as a compiler would print it.
pub fn line(finding: &Finding) -> String {
    let style = if finding.is_error() { BAD } else { WARNING };
    let parts = (finding.object.iter().chain(&finding.field)).chain([&finding.message]);
    format!(
        "{}: {}: {}",
        styled(STRONG, finding.place()),
        styled(style, finding.severity),
        escaped(parts.format(": ").to_string())
    )
}

pub fn grants(findings: &[Finding]) -> Option<String> {
    output::grants(&findings.iter().map(|finding| &finding.message).unique().join("\n"))
}

fn summary(manifests: &Manifests, findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|it| it.is_error()).count();
    let mut text = format!("{} checked", count(manifests.checked, "object"));
    if manifests.passed_over > 0 {
        text += &format!(", {} of other kinds passed over", manifests.passed_over);
    }
    text += &match errors {
        0 => format!(": {}", styled(GOOD, "no errors")),
        _ => format!(": {}", styled(BAD, count(errors, "error"))),
    };
    match findings.len() - errors {
        0 => text,
        warnings => format!("{text}, {}", styled(WARNING, count(warnings, "warning"))),
    }
}

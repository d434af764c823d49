use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::ensure;
use itertools::Itertools;
use serde_json::{Value, json};

use super::flags::{InstallationFlags, KubernetesFlags};
use super::output::{self, BAD, FAINT, Format, FormatFlag, GOOD, STRONG, WARNING, count, escaped, styled};
use super::{Host, validate};
use crate::aws::Accounts;
use crate::manifest::{Finding, Manifests};
use crate::plan::{self, Action, Field, Object, Reference, Step};

const HAS_CHANGES: u8 = 3;

/// Show what applying manifests would change in AWS
///
/// Lists each resource that would be created, changed, replaced or destroyed, field by field, and
/// says whether tasks would restart. EcsEnvironments, ConfigMaps and Secrets in the files count
/// over those in the cluster, and the services that use them are planned too.
///
/// It writes nothing, and never shows a secret's value. The exit status is 1 if an object would be
/// refused or would stall.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator plan web.yaml
  kustomize build overlays/prod | ecs-operator plan --exit-code -")]
pub struct Args {
    /// YAML or JSON files, folders to search for them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 3 if anything would change
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    installation: InstallationFlags,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    kubernetes: KubernetesFlags,
}

pub async fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let client = host.kube_client(&args.kubernetes).await?;
    let manifests =
        Manifests::read(&args.files, &mut host.stdin(), Some(client.default_namespace())).beside_a_cluster();
    let errors = manifests.check().into_iter().filter(Finding::is_error).collect_vec();
    if !errors.is_empty() {
        match args.output.format {
            Format::Json => host.print_json(&json!({"hasChanges": false, "objects": [], "findings": errors}))?,
            Format::Text => {
                host.remark(errors.iter().map(validate::line).chain(validate::grants(&errors)).format("\n"))?
            }
        }
        return Ok(ExitCode::FAILURE);
    }
    manifests.findings.iter().map(validate::line).try_for_each(|line| host.remark(line))?;
    ensure!(!manifests.is_empty(), "the input holds no objects");

    let accounts = Accounts::read_only(host.sdk_config().await);
    let objects = plan::make(&manifests, client, &accounts, &args.installation.given()).await?;
    let has_changes = objects.iter().any(|it| !it.changes.is_empty());
    match args.output.format {
        Format::Json => host.print_json(&json!({"hasChanges": has_changes, "objects": objects}))?,
        Format::Text => {
            let shown = objects.iter().filter(|it| it.in_files || !is_untouched(it));
            host.print(shown.map(section).chain([summary(&objects)]).format("\n\n"))?
        }
    }
    Ok(match objects.iter().any(|it| it.problem.is_some()) {
        true => ExitCode::FAILURE,
        false if has_changes && args.exit_code => ExitCode::from(HAS_CHANGES),
        false => ExitCode::SUCCESS,
    })
}

fn is_untouched(object: &Object) -> bool {
    object.changes.is_empty() && object.notes.is_empty() && object.problem.is_none()
}

fn section(object: &Object) -> String {
    let mut heading = styled(STRONG, format!("{} {}", object.kind, object.name)).to_string();
    match object.account.as_ref().zip(object.region.as_ref()) {
        Some((account, region)) => heading += &format!(" {}", styled(FAINT, format!("({account}, {region})"))),
        None if !object.in_files => heading += &format!(" {}", styled(FAINT, "(not in the files)")),
        None => {}
    }
    if object.changes.is_empty() && object.problem.is_none() {
        heading += ": no changes";
    }
    let mut lines = vec![heading];
    lines.extend(object.changes.iter().flat_map(step));
    for Reference { field, source, value } in &object.references {
        lines.push(format!("  {}", styled(FAINT, escaped(&format!("{field}: {source} is {value:?}")))));
    }
    lines.extend(object.problem.iter().map(|it| format!("  {}: {}", styled(BAD, it.reason), escaped(&it.message))));
    lines.extend(object.problem.iter().filter_map(|it| output::grants(&it.message)));
    lines.extend(object.warnings.iter().map(|it| format!("  {}: {}", styled(WARNING, "warning"), escaped(it))));
    lines.extend(object.restarts_tasks.then(|| format!("  {}", styled(WARNING, "Its tasks will restart."))));
    lines.extend(object.notes.iter().map(|note| format!("  {}", escaped(note))));
    lines.join("\n")
}

fn mark(action: Action) -> (Style, char) {
    match action {
        Action::Create => (GOOD, '+'),
        Action::Change => (WARNING, '~'),
        Action::Replace => (WARNING, '±'),
        Action::Destroy => (BAD, '-'),
        Action::Run => (GOOD, '>'),
    }
}

fn step(step: &Step) -> impl Iterator<Item = String> {
    let (style, sign) = mark(step.action);
    let action = styled(style, format!("{sign} {:7}", step.action));
    let name = match &step.replaces {
        Some(old) if old.starts_with(&format!("{}:", step.name)) => format!("{old} with a new revision"),
        Some(old) => format!("{old} with {}", step.name),
        None => step.name.clone(),
    };
    let is_new = matches!(step.action, Action::Create | Action::Run);
    let fields = step.fields.iter().map(move |it| field(it, is_new));
    [format!("  {action} {} {}", step.kind, escaped(name))].into_iter().chain(fields)
}

fn field(Field { path, from, to }: &Field, is_new: bool) -> String {
    let (action, value) = match (from, to) {
        _ if is_new => return format!("        {} {}", styled(FAINT, format!("{path}:")), escaped(flow(to))),
        (Value::Null, _) => (Action::Create, flow(to)),
        (_, Value::Null) => (Action::Destroy, flow(from)),
        _ => (Action::Change, format!("{} → {}", flow(from), flow(to))),
    };
    let (style, sign) = mark(action);
    format!("      {} {}: {}", styled(style, sign), escaped(path), escaped(value))
}

/// A value on one line, with quotes only where its ends would be unclear.
fn flow(value: &Value) -> String {
    let item = |value: &Value| match value.as_str() {
        Some(text) if text.contains([' ', ',']) => value.to_string(),
        _ => flow(value),
    };
    match value {
        Value::String(text) if !text.is_empty() && text.trim() == text => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(item).join(", ")),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            format!("{{{}}}", set.map(|(name, value)| format!("{name}: {}", item(value))).join(", "))
        }
        other => other.to_string(),
    }
}

fn summary(objects: &[Object]) -> String {
    let steps = objects.iter().flat_map(|it| &it.changes);
    let counts = [Action::Create, Action::Change, Action::Replace, Action::Destroy, Action::Run].map(|action| {
        let number = steps.clone().filter(|step| step.action == action).count();
        (number > 0).then(|| styled(mark(action).0, format!("{number} to {action}")).to_string())
    });
    let counts = counts.iter().flatten().join(", ");
    let blocked = objects.iter().filter(|it| it.problem.is_some()).count();
    let mut sentences = Vec::new();
    if !counts.is_empty() {
        sentences.push(format!("Plan: {counts}."));
        sentences.push(match objects.iter().filter(|it| it.restarts_tasks).count() {
            0 => "No task restarts.".into(),
            services => format!("The tasks of {} will restart.", count(services, "service")),
        });
    }
    if blocked > 0 {
        sentences.push(styled(BAD, format!("{} cannot go ahead.", count(blocked, "object"))).to_string());
    }
    if sentences.is_empty() { styled(GOOD, "No changes.").to_string() } else { sentences.join(" ") }
}

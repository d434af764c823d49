use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use super::Host;
use super::flags::{self, KubernetesFlags};
use super::output::{self, Format, FormatFlag};
use crate::api::{DEFAULT_ENVIRONMENT, EcsEnvironment, EcsEnvironmentSpec, EcsEnvironmentStatus, Kind};
use crate::aws::Accounts;
use crate::controller::lookup;
use crate::model::names::{Owner, WorkloadKind, WorkloadName};
use crate::resources::registry;
use crate::resources::search::{self, Claims, Scope, Unclaimed, search};

/// List the tagged AWS resources that no object in this cluster claims; changes nothing
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  ecs-operator orphans
  AWS_REGION=eu-west-1 ecs-operator orphans --installation-id acme -o json")]
#[command(mut_arg("namespace", |all_are_read| all_are_read.hide(true)))]
pub struct Args {
    /// [default: the one in the environments' status]
    #[arg(long, env = "ECS_OPERATOR_INSTALLATION_ID", value_parser = flags::installation_id)]
    installation_id: Option<String>,
    /// Also list what other installations have made, which other clusters may be using
    #[arg(long)]
    all_installations: bool,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    kubernetes: KubernetesFlags,
}

#[derive(Default, Serialize)]
struct Findings {
    /// Each as `account/region`.
    searched: Vec<String>,
    orphans: Vec<Orphans>,
    /// With any of these, the list is incomplete.
    errors: Vec<String>,
}

/// What one absent object has left behind.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Orphans {
    installation: String,
    environment: String,
    service: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cron_job: Option<String>,
    #[serde(skip)]
    workload: Option<WorkloadName>,
    /// The UID of its `kube-system`, if that is not this cluster's.
    other_holder: Option<String>,
    resources: Vec<Listed>,
    advice: String,
}

#[derive(Serialize)]
struct Listed {
    kind: Kind,
    id: String,
}

pub async fn run(args: &Args, host: &dyn Host) -> anyhow::Result<ExitCode> {
    let client = host.kube_client(&args.kubernetes).await?;
    let objects = Objects::read(&client).await?;
    let installations: BTreeSet<String> = match &args.installation_id {
        Some(id) => [id.clone()].into(),
        None => objects.environments.iter().filter_map(installation_of).collect(),
    };
    ensure!(
        args.all_installations || !installations.is_empty(),
        "no environment's status names an installation, so give --installation-id or --all-installations"
    );
    let system = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    let this_cluster = system.context("reading the namespace kube-system")?.uid();
    let scope =
        Scope { claimed: objects.claims(&installations), installations, all_installations: args.all_installations };

    let mut findings = Findings::default();
    let accounts = Accounts::read_only(host.sdk_config().await);
    let mut found = findings.search(&accounts, objects.places(), &scope).await;
    // An object that was applied during the search may have made resources already.
    let claimed_since = Objects::read(&client).await?.claims(&scope.installations);
    found.retain(|it| !claimed_since.covers(it));
    for (owner, resources) in &found.into_iter().chunk_by(|it| it.owner.clone()) {
        let is_ours = scope.installations.contains(&owner.installation);
        findings.orphans.push(Orphans::new(owner, resources.collect(), is_ours, this_cluster.as_ref()));
    }
    // Services have to go before what they share.
    findings.orphans.sort_by_key(|orphans| orphans.workload.is_none());

    match args.output.format {
        Format::Json => host.print_json(&findings)?,
        Format::Text => findings.print(host)?,
    }
    ensure!(findings.errors.is_empty(), "the list is incomplete: {}", findings.errors.join("; "));
    Ok(ExitCode::SUCCESS)
}

/// Untyped, since an object claims its resources even if its spec cannot be read.
struct Objects {
    environments: Vec<DynamicObject>,
    workloads: Vec<(WorkloadKind, DynamicObject)>,
}

type Place = (EcsEnvironmentSpec, EcsEnvironmentStatus);

fn installation_of(environment: &DynamicObject) -> Option<String> {
    environment.data["status"]["installationId"].as_str().map(Into::into)
}

fn place_of(environment: &DynamicObject) -> Option<search::Place> {
    let status = &environment.data["status"];
    Some(search::Place { account: status["accountId"].as_str()?.into(), region: status["region"].as_str()?.into() })
}

impl Objects {
    async fn read(client: &Client) -> anyhow::Result<Self> {
        let mut workloads = Vec::new();
        for kind in WorkloadKind::ALL {
            let objects = list(lookup::api(client, kind, &None), kind.into()).await?;
            workloads.extend(objects.into_iter().map(|object| (kind, object)));
        }
        let environments = Api::all_with(client.clone(), &ApiResource::erase::<EcsEnvironment>(&()));
        Ok(Self { environments: list(environments, "EcsEnvironment").await?, workloads })
    }

    /// An object belongs to the installation that its environment names, and failing that to each of `assumed`.
    fn claims(&self, assumed: &BTreeSet<String>) -> Claims {
        let owners = |name: &str| {
            let environment = self.environments.iter().find(|it| it.name_any() == name);
            let installations = environment.and_then(installation_of).map_or_else(|| assumed.clone(), |id| [id].into());
            installations.iter().map(|id| (Owner::environment(id, name), environment.and_then(place_of))).collect_vec()
        };
        let of_workloads = self.workloads.iter().flat_map(|(kind, object)| {
            let name = WorkloadName::new(*kind, &object.namespace().unwrap_or_default(), &object.name_any());
            let spec = object.data.pointer("/spec/jobTemplate/spec").unwrap_or(&object.data["spec"]);
            let environment = spec["environmentName"].as_str().unwrap_or(DEFAULT_ENVIRONMENT);
            owners(environment).into_iter().map(move |(owner, place)| (owner.with_workload(name.clone()), place))
        });
        Claims(self.environments.iter().flat_map(|it| owners(&it.name_any())).chain(of_workloads).collect())
    }

    /// What says where each environment is, and last a blank for the user's own account and region.
    fn places(&self) -> Vec<Place> {
        let read = |it: &DynamicObject| {
            let status = serde_json::from_value(it.data["status"].clone()).unwrap_or_default();
            Some((serde_json::from_value(it.data["spec"].clone()).ok()?, status))
        };
        self.environments.iter().filter_map(read).chain([Place::default()]).collect()
    }
}

/// None if the kind's CRD is gone.
async fn list(api: Api<DynamicObject>, kind: &str) -> anyhow::Result<Vec<DynamicObject>> {
    match api.list(&Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        listed => Ok(listed.with_context(|| format!("listing every {kind}"))?.items),
    }
}

impl Findings {
    /// A set, since each region of an account shows the same roles and records.
    async fn search(&mut self, accounts: &Accounts, places: Vec<Place>, scope: &Scope) -> BTreeSet<Unclaimed> {
        let mut found = BTreeSet::new();
        for (spec, status) in places {
            let aws = match accounts.reach(&spec, &status).await {
                Ok(account) => account.aws,
                // A user with no region of their own has asked only about the environments'.
                Err(error) if error.code() == "NoRegion" && !self.searched.is_empty() => continue,
                Err(error) => {
                    self.errors.push(error.to_string());
                    continue;
                }
            };
            let place = format!("{}/{}", aws.location.account, aws.location.region);
            if !self.searched.contains(&place) {
                let (resources, errors) = search(&aws, scope, &registry::searches()).await;
                found.extend(resources);
                self.errors.extend(errors.iter().map(|error| format!("in {place}, {error}")));
                self.searched.push(place);
            }
        }
        found
    }

    fn print(&self, host: &dyn Host) -> std::io::Result<()> {
        for orphans in &self.orphans {
            let Orphans { installation, environment, .. } = orphans;
            let title = match &orphans.workload {
                Some(name) => {
                    format!("{} {} (environment {environment}, installation {installation})", name.kind, name.path())
                }
                None => format!("EcsEnvironment {environment} (installation {installation})"),
            };
            host.print(output::styled(output::STRONG, title))?;
            for Listed { kind, id } in &orphans.resources {
                host.print(format_args!("  {:<25}  {}", kind.to_string(), output::escaped(id)))?;
            }
            host.print(format_args!("  {}\n", output::styled(output::WARNING, &orphans.advice)))?;
        }
        if self.searched.is_empty() {
            return Ok(());
        }
        let total = output::count(self.orphans.iter().map(|it| it.resources.len()).sum(), "orphaned resource");
        host.print(format_args!("{total} in {}", output::escaped(self.searched.join(", "))))
    }
}

impl Orphans {
    fn new(owner: Owner, resources: Vec<Unclaimed>, is_ours: bool, this_cluster: Option<&String>) -> Self {
        let other_holder = resources.iter().filter_map(|it| it.holder.clone()).find(|it| Some(it) != this_cluster);
        let remedy = match &owner.workload {
            Some(name) if !name.kind.is_service() => {
                "Apply the job again with suspend: true, so that it does not run; then delete it with deletionPolicy: Delete."
            }
            Some(_) => {
                "Apply the service again to manage these; then delete it with deletionPolicy: Delete to remove them."
            }
            None if resources.iter().all(|it| it.kind == Kind::LogGroup) => {
                "These hold the logs of deleted services. Delete them in CloudWatch once you no longer need them."
            }
            None => "Apply the environment again: it removes whichever of these no service uses.",
        };
        let advice = match &other_holder {
            _ if !is_ours => "Another installation made these, and may be using them. Check in its cluster.".into(),
            Some(holder) => format!(
                "Another Kubernetes cluster ({holder}) holds these, and may be using them. \
                 If it is gone for good, take the environment over. {remedy}"
            ),
            None => remedy.into(),
        };
        let path_of = |kind| owner.workload.as_ref().filter(|name| name.kind == kind).map(WorkloadName::path);
        Self {
            service: path_of(WorkloadKind::Service),
            job: path_of(WorkloadKind::Job),
            cron_job: path_of(WorkloadKind::CronJob),
            installation: owner.installation,
            environment: owner.environment,
            workload: owner.workload,
            other_holder,
            // Kinds are declared in the order of creation, so this is one in which they can be deleted.
            resources: resources.into_iter().rev().map(|it| Listed { kind: it.kind, id: it.id }).collect(),
            advice,
        }
    }
}

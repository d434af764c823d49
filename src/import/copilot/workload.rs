//! From a workload's manifest to a service or a cron job.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::addons::Addons;
use super::application::{Application, Stack, is_name};
use super::environment::Needs;
use super::field::Field;
use super::manifest::Manifest;
use super::nlb::Listener;
use super::workspace::folder_of;
use super::{
    Spec, containers, discovery, http, label, messaging, network, nlb, roles, routes, scaling, schedule, storage,
    taskdef_overrides,
};
use crate::api::{
    ConcurrencyPolicy, Deployment, EcsCronJobSpec, EcsJobSpec, EcsServiceSpec, JobTemplate, Logs, RuntimePlatform,
};
use crate::import::notes::Kind;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    LoadBalanced,
    Backend,
    Worker,
    Job,
    RequestDriven,
    StaticSite,
}

impl Type {
    pub fn of(manifest: &Manifest) -> Option<Self> {
        manifest.root().get("type").choice(&[
            ("Load Balanced Web Service", Self::LoadBalanced),
            ("Backend Service", Self::Backend),
            ("Worker Service", Self::Worker),
            ("Scheduled Job", Self::Job),
            ("Request-Driven Web Service", Self::RequestDriven),
            ("Static Site", Self::StaticSite),
        ])
    }

    /// What to do with a workload that does not run on ECS.
    fn alternative(self) -> Option<&'static str> {
        match self {
            Self::RequestDriven => Some(
                "a Request-Driven Web Service runs on App Runner; leave it there, or write an EcsService with its \
                 image, port and variables, and a route",
            ),
            Self::StaticSite => Some(
                "a Static Site is an S3 bucket behind CloudFront, and has no tasks; keep its stack, and upload new \
                 files with `aws s3 sync`",
            ),
            _ => None,
        }
    }
}

pub struct Workload<'a> {
    pub application: &'a Application,
    pub manifest: Field<'a>,
    /// As Copilot has it, which may be with capitals.
    pub name: String,
    pub r#type: Type,
    pub stack: Stack,
    pub addons: Addons,
    /// Those of its Network load balancer.
    pub listeners: &'a [Listener<'a>],
    /// Whether a CDK or YAML patch changes its stack, in ways that are not known here.
    pub is_patched: bool,
    /// The logical ids of the queues that single subscriptions have, by their keys in `COPILOT_TOPIC_QUEUE_URIS`.
    pub topic_queues: Vec<(String, String)>,
}

impl Workload<'_> {
    pub fn get(&self, key: &str) -> Field<'_> {
        self.manifest.get(key)
    }

    pub fn has_ports(&self) -> bool {
        matches!(self.r#type, Type::LoadBalanced | Type::Backend)
    }
}

/// The object's name and its spec.
pub fn convert(
    manifest: &Manifest,
    listeners: &[Listener],
    application: &Application,
    needs: &mut Needs,
) -> anyhow::Result<(String, Spec)> {
    let root = manifest.root();
    let form = "a name of letters, digits and hyphens";
    let name = root.get("name").required().parse(form, |name| is_name(name).then_some(name)).unwrap_or_default();
    let object_name = label(name).unwrap_or_default();
    let Some(r#type) = Type::of(manifest) else { return Ok((object_name, Spec::None)) };
    if let Some(alternative) = r#type.alternative() {
        root.get("type").not_carried(alternative);
        root.take();
        return Ok((object_name, Spec::None));
    }

    let mut workload = Workload {
        application,
        name: name.into(),
        r#type,
        stack: application.stack_of(name),
        addons: Addons::default(),
        listeners,
        is_patched: false,
        topic_queues: if r#type == Type::Worker { messaging::topic_queues(&root.get("subscribe")) } else { Vec::new() },
        manifest: root,
    };
    if let Some(folder) = folder_of(&manifest.file) {
        let note = |name, why| manifest.note(Kind::NotCarried, &folder.join(name).to_string_lossy(), None, why);
        workload.addons = Addons::read(&folder.join("addons"))?;
        workload.is_patched = folder.join("overrides").is_dir();
        if workload.addons.has_templates {
            note("addons", "the operator makes no addons; keep Copilot's stack, whose outputs the tasks go on reading");
        }
        if workload.is_patched {
            note("overrides", "they are not run; repeat here what they do to the task definition or the service");
        }
    }
    let spec = match r#type {
        Type::Job => Spec::CronJob(Box::new(cron_job(&workload, needs))),
        _ => Spec::Service(Box::new(service(&workload, needs))),
    };
    Ok((object_name, spec))
}

fn service(workload: &Workload, needs: &mut Needs) -> EcsServiceSpec {
    let mut spec = task(workload);
    let mut port = None;
    if workload.has_ports() {
        port = http::add_routes(workload, &mut spec, needs).or(workload.get("image").get("port").port());
    }
    if workload.r#type == Type::LoadBalanced {
        nlb::add_routes(workload, &mut spec, needs);
    }
    routes::finish(workload, &mut spec);
    discovery::apply(workload, port, &mut spec);
    scaling::apply(workload, &mut spec);
    spec.network = Some(Box::new(network::convert(workload, &spec.routes, needs)));
    spec.deployment = deployment(workload).map(Box::new);
    spec.enable_execute_command = workload.get("exec").short_for("enable").flag().filter(|is_on| *is_on);
    taskdef_overrides::apply(&workload.get("taskdef_overrides"), &mut spec);
    spec
}

fn cron_job(workload: &Workload, needs: &mut Needs) -> EcsCronJobSpec {
    let mut task = task(workload);
    task.network = Some(Box::new(network::convert(workload, &[], needs)));
    taskdef_overrides::apply(&workload.get("taskdef_overrides"), &mut task);
    for unused in [workload.get("count"), workload.get("exec"), workload.get("network").get("connect")] {
        unused.not_carried("Copilot does not apply it to a job");
    }
    let schedule = schedule::convert(&workload.get("on").get("schedule").required());
    let job = EcsJobSpec {
        container: (task.containers.len() > 1).then(|| workload.name.clone()),
        active_deadline_seconds: workload.get("timeout").seconds(),
        backoff_limit: workload.get("retries").number(),
        task,
        ..Default::default()
    };
    EcsCronJobSpec {
        suspend: schedule.is_none().then_some(true),
        schedule: schedule.unwrap_or("@yearly".into()),
        // Copilot starts a job whether or not the last has finished.
        concurrency_policy: Some(ConcurrencyPolicy::Allow),
        job_template: JobTemplate { metadata: None, spec: job },
        ..Default::default()
    }
}

/// What services and jobs have in common, apart from the network.
fn task(workload: &Workload) -> EcsServiceSpec {
    let retention_days = workload.get("logging").get("retention").number();
    let mut spec = EcsServiceSpec {
        environment_name: Some(workload.application.environment_name.clone()),
        cpu: Some(IntOrString::Int(workload.get("cpu").number().unwrap_or(256))),
        memory: Some(IntOrString::Int(workload.get("memory").number().unwrap_or(512))),
        runtime_platform: platform(&workload.get("platform")),
        ephemeral_storage: storage::ephemeral(workload),
        volumes: storage::volumes(workload),
        containers: containers::all(workload),
        logs: retention_days.map(|days| Logs { retention_days: Some(days), ..Default::default() }),
        ..Default::default()
    };
    roles::apply(workload, &mut spec);
    spec
}

fn platform(field: &Field) -> Option<RuntimePlatform> {
    let (system, architecture) = match field.is_map() {
        true => (field.get("osfamily").required().text()?, field.get("architecture").required().text()?),
        false => field.parse("a platform such as linux/arm64", |text| {
            text.split_once('/').map(|(system, architecture)| (system.into(), architecture.into()))
        })?,
    };
    let family = match system.to_uppercase().as_str() {
        "LINUX" => None,
        "WINDOWS" => Some("WINDOWS_SERVER_2019_CORE".into()),
        family if family.starts_with("WINDOWS_SERVER_") => Some(family.into()),
        _ => {
            field.fail(format!("{system:?} is neither linux nor windows"));
            None
        }
    };
    let cpu_architecture = match architecture.to_lowercase().as_str() {
        "amd64" | "x86_64" => None,
        "arm" | "arm64" => Some("ARM64".into()),
        _ => {
            field.fail(format!("{architecture:?} is not one of amd64, x86_64, arm, arm64"));
            None
        }
    };
    let platform = RuntimePlatform { cpu_architecture, operating_system_family: family };
    (platform != RuntimePlatform::default()).then_some(platform)
}

fn deployment(workload: &Workload) -> Option<Deployment> {
    let field = workload.get("deployment");
    let mut deployment = Deployment::default();
    if field.get("rolling").choice(&[("default", false), ("recreate", true)]) == Some(true) {
        deployment.minimum_healthy_percent = Some(0);
        deployment.maximum_percent = Some(100);
    }
    let alarms = field.get("rollback_alarms");
    if alarms.is_map() {
        for key in ["cpu_utilization", "memory_utilization"] {
            let why = "Copilot's alarm watches Copilot's service; make one for this service, and list it in \
                       deployment.alarmNames";
            alarms.get(key).not_carried(why);
        }
        // This one watches the queue, which both services share.
        if workload.r#type == Type::Worker && alarms.get("messages_delayed").number().is_some() {
            deployment.alarm_names.push(format!("{}-CopilotRollbackMsgsDelayedAlarm", workload.stack.0));
        }
    } else {
        deployment.alarm_names = alarms.texts();
    }
    (deployment != Deployment::default()).then_some(deployment)
}

//! Deploys `examples/hello.yaml` in the sandbox. Started by `scripts/demo`.

mod web_app;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anstream::println;
use anstyle::Style;
use anyhow::{Result, bail, ensure};
use clap::Parser;
use itertools::Itertools;
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use sandbox::aws::{Aws, Behaviour};
use sandbox::{Cluster, Operator, Release, run, tools};

const BOLD: Style = Style::new().bold();
const WITH_SECRET: &str = "examples/secret.yaml";
const FAILURE: &str = "jsonpath={.status.lastFailure.reason}";
const ROLLED_BACK: &str = r#"jsonpath={.status.conditions[?(@.type=="Ready")].reason}=RolledBack"#;

#[derive(Parser)]
struct Options {
    /// Go through a rollback, a Secret and a namespace's deletion, delete everything and stop.
    #[arg(long)]
    exit: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();

    step("Starting a Kubernetes API server and an emulated AWS");
    let (mut cluster, aws) = tokio::try_join!(Cluster::start(), Aws::start())?;
    aws.set_image("*:*crash*", Behaviour::Exit(1));
    aws.set_image("*:*missing*", Behaviour::ImageNotFound);
    aws.set_image("*:*unhealthy*", Behaviour::responds_with(503));
    aws.set_command("fail", Behaviour::Exit(1));
    let empty_account = aws.snapshot();

    step("Installing the Helm chart");
    let mut values = Release::default_values();
    values["readSecrets"] = true.into();
    let release = Release::install(&cluster, &values).await?;
    cluster.start_controller_manager()?;

    step("Starting the operator, as the chart's service account");
    let binary = tools::operator_beside_example()?;
    let mut operator = Operator::spawn(&binary, &cluster, &release, aws.env())?;
    operator.ready().await?;

    let mut terminal = Terminal {
        cluster: &cluster,
        operator: &operator,
        events: Api::all(cluster.client().await?),
        shown_events: HashSet::new(),
    };
    terminal.kubectl("apply -f examples/hello.yaml").await?;
    terminal.kubectl("wait ecsservice/hello --for=condition=Ready --timeout=2m").await?;
    terminal.kubectl("get ecsservices").await?;

    if options.exit {
        for (tag, cause) in
            [("crash", "ContainerExited"), ("unhealthy", "HealthCheckFailed"), ("missing", "ImageNotFound")]
        {
            terminal.kubectl(&format!("patch ecsservice hello --type json --patch {}", new_tag(tag))).await?;
            terminal.kubectl(&format!("wait ecsservice/hello --for={FAILURE}={cause} --timeout=2m")).await?;
            terminal.kubectl(&format!("wait ecsservice/hello --for={ROLLED_BACK} --timeout=2m")).await?;
        }
        terminal.kubectl(&format!("apply -f {WITH_SECRET}")).await?;
        terminal.kubectl("wait --namespace billing ecsservice/worker --for=condition=Ready --timeout=2m").await?;
        terminal.kubectl("delete namespace billing --timeout=2m").await?;
        terminal.kubectl("delete ecsservice hello").await?;
        terminal.kubectl("delete ecsenvironment default").await?;
        let account = aws.snapshot();
        let left = account.added_since(&empty_account);
        let kinds = left.iter().map(|resource| resource.kind.as_str()).collect_vec();
        ensure!(kinds == ["LogGroup", "LogGroup"], "left behind in AWS: {left:#?}");
        let log = operator.process.log();
        ensure!(!log.contains("could not record an event"), "the operator's log has needless warnings:\n{log}");
        step("Only the services' logs are left in AWS, until they expire");
        return Ok(());
    }

    invite(&cluster, &aws, &operator, binary).await?;
    Ok(tokio::signal::ctrl_c().await?)
}

/// A JSON patch that releases the image with this tag.
fn new_tag(tag: &str) -> String {
    format!(r#"[{{"op":"replace","path":"/spec/containers/0/image","value":"nginx:{tag}"}}]"#)
}

fn step(title: &str) {
    println!("{BOLD}==> {title}{BOLD:#}");
}

/// Tells the user how to reach the sandbox.
async fn invite(cluster: &Cluster, aws: &Aws, operator: &Operator, binary: PathBuf) -> Result<()> {
    let kubeconfig = cluster.kubeconfig();
    let bin = kubeconfig.with_file_name("bin");
    std::fs::create_dir(&bin)?;
    std::os::unix::fs::symlink(binary, bin.join("ecs-operator"))?;
    for program in ["kubectl", "helm"] {
        std::os::unix::fs::symlink(tools::path(program)?, bin.join(program))?;
    }
    web_app::write_plugin(&bin)?;
    let web_app = web_app::write_manifest(aws, &kubeconfig.with_file_name("")).await?;

    let script = kubeconfig.with_file_name("env.sh");
    let mut variables = aws.env();
    variables.push(("KUBECONFIG".into(), kubeconfig.display().to_string()));
    variables.push(("PATH".into(), format!("{}:$PATH", bin.display())));
    let mut exports = variables.iter().map(|(name, value)| format!("export {name}=\"{value}\"\n"));
    std::fs::write(&script, format!("unset AWS_PROFILE\n{}", exports.join("")))?;

    println!();
    step("The sandbox runs until you press Ctrl-C. In another terminal, try:");
    println!(
        "
    source {script}    # sets the sandbox's addresses, and dummy keys
    ecs-operator status hello
    kubectl scale ecsservice hello --replicas 3

An image whose tag holds crash, missing or unhealthy does just that. Release one, and watch the
operator find the cause and roll back while the old tasks serve on. A missing image is tried
again every few seconds here, since it may yet be pushed.

    kubectl patch ecsservice hello --type json --patch '{crash}'
    ecs-operator status hello --watch
    kubectl apply -f examples/hello.yaml    # the good manifest again

Give a service a Kubernetes Secret, and then delete its whole namespace:

    kubectl apply -f {WITH_SECRET}
    ecs-operator status worker --namespace billing --watch
    kubectl delete namespace billing

Run a web service with a migration, a worker and a nightly job, and follow docs/day-two.md.
Here `task web -- fail` exits with 1, and so does a step with that argument.

    kubectl apply -f {web_app}
    ecs-operator status worker -n shop --watch
    ecs-operator task web -n shop -- fix-orders

Or look behind the scenes:

    ecs-operator plan examples/canary.yaml
    kubectl explain ecsservice.spec
    tail -f {log}
    curl {url}/metrics

AWS is emulated: no container runs, and the service's URL does not answer.",
        crash = new_tag("crash"),
        script = script.display(),
        web_app = web_app.display(),
        log = operator.log_path().display(),
        url = operator.url(),
    );
    Ok(())
}

/// Runs kubectl as a user would, and shows the operator's events meanwhile.
struct Terminal<'a> {
    cluster: &'a Cluster,
    operator: &'a Operator,
    events: Api<Event>,
    shown_events: HashSet<String>,
}

impl Terminal<'_> {
    async fn kubectl(&mut self, arguments: &str) -> Result<()> {
        println!("\n{BOLD}$ kubectl {arguments}{BOLD:#}");
        let mut command = self.cluster.command("kubectl")?;
        command.args(arguments.split(' '));

        let mut running = tokio::spawn(run(command, ""));
        let started = Instant::now();
        let output = loop {
            let finished = tokio::time::timeout(Duration::from_millis(300), &mut running).await;
            self.show_new_events(started).await?;
            if let Ok(output) = finished {
                break output??;
            }
        };
        if output.code != Some(0) {
            bail!("{output}\nThe operator's log ends:\n{}", self.operator.process.log_tail(30));
        }
        println!("{}", output.stdout.trim_end());
        Ok(())
    }

    async fn show_new_events(&mut self, started: Instant) -> Result<()> {
        let mut events = self.events.list(&Default::default()).await?.items;
        events.sort_by(|a, b| a.event_time.cmp(&b.event_time));
        for event in events {
            if self.shown_events.insert(event.metadata.uid.unwrap_or_default()) {
                let (reason, note) = (event.reason.unwrap_or_default(), event.note.unwrap_or_default());
                println!("  {:5.1}s  {reason:<10} {note}", started.elapsed().as_secs_f32());
            }
        }
        Ok(())
    }
}

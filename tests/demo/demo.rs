//! Deploys `examples/hello.yaml` in the sandbox. Started by `scripts/demo`.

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
use sandbox::aws::Aws;
use sandbox::{Cluster, Operator, Release, run, tools};

const BOLD: Style = Style::new().bold();

#[derive(Parser)]
struct Options {
    /// Delete the service and stop once it is ready.
    #[arg(long)]
    exit: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();

    step("Starting a Kubernetes API server and an emulated AWS");
    let (cluster, aws) = tokio::try_join!(Cluster::start(), Aws::start())?;
    let empty_account = aws.snapshot();

    step("Installing the Helm chart");
    let release = Release::install(&cluster, &Release::default_values()).await?;

    step("Starting the operator, as the chart's service account");
    let binary = tools::operator_beside_example()?;
    let mut operator = Operator::spawn(&binary, &cluster, &release, aws.env())?;
    operator.ready().await?;

    let mut terminal = Terminal {
        cluster: &cluster,
        operator: &operator,
        events: Api::default_namespaced(cluster.client().await?),
        shown_events: HashSet::new(),
    };
    terminal.kubectl("apply -f examples/hello.yaml").await?;
    terminal.kubectl("wait ecsservice/hello --for=condition=Ready --timeout=2m").await?;
    terminal.kubectl("get ecsservices").await?;

    if options.exit {
        terminal.kubectl("delete ecsservice hello").await?;
        terminal.kubectl("delete ecsenvironment default").await?;
        let account = aws.snapshot();
        let left = account.added_since(&empty_account);
        ensure!(matches!(left[..], [only] if only.kind == "LogGroup"), "left behind in AWS: {left:#?}");
        step("Only the service's logs are left in AWS, until they expire");
        return Ok(());
    }

    invite(&cluster, &aws, &operator, binary)?;
    Ok(tokio::signal::ctrl_c().await?)
}

fn step(title: &str) {
    println!("{BOLD}==> {title}{BOLD:#}");
}

/// Tells the user how to reach the sandbox.
fn invite(cluster: &Cluster, aws: &Aws, operator: &Operator, binary: PathBuf) -> Result<()> {
    let kubeconfig = cluster.kubeconfig();
    let bin = kubeconfig.with_file_name("bin");
    std::fs::create_dir(&bin)?;
    std::os::unix::fs::symlink(binary, bin.join("ecs-operator"))?;
    for program in ["kubectl", "helm"] {
        std::os::unix::fs::symlink(tools::path(program)?, bin.join(program))?;
    }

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
    source {script}    # points kubectl and AWS clients at the sandbox
    ecs-operator status hello
    kubectl scale ecsservice hello --replicas 3
    ecs-operator plan examples/hello.yaml
    kubectl describe ecsservice hello
    kubectl explain ecsservice.spec
    kubectl delete ecsservice hello
    tail -f {log}
    curl {url}/metrics

AWS is emulated: no container runs, and the service's URL does not answer.",
        script = script.display(),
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

//! The steps that a user, other people and chance take, and running them.

use std::fmt;
use std::time::Duration;

use sandbox::{Side, Write};
use tokio::time::Instant;

use super::fields::{Choice, Specs, job_manifest};
use crate::invariants::{Summary, manifest};
use crate::simulation::{Damage, EventTrouble, Failure, Simulation, SimulationSetup, Trouble, simulate};

/// How long a [`Step::Kill`] waits for its write.
const PATIENCE: Duration = Duration::from_secs(8 * 60);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Creates or edits an object.
    Apply(&'static str, Vec<Choice>),
    /// The same from rest to rest, with `plan` run first.
    Plan(&'static str, Vec<Choice>),
    /// The same from rest to rest, and then `rollback` to the revision that served before.
    RollBack(&'static str, Vec<Choice>),
    /// Runs a command, such as `abort`, on a service.
    Command(&'static str, &'static str),
    /// Applies one of jobs.yaml beside a service. The next `Rest` suspends a cron job.
    Job(&'static str, &'static str),
    Delete(&'static str),
    WipeStatus(&'static str),
    /// Gives a namespace's ConfigMap and Secret a new value.
    ChangeConfiguration(&'static str),
    Damage(&'static str, Damage),
    AddSubnet,
    /// For this many seconds.
    Trouble(Trouble, u64),
    Events(EventTrouble),
    /// Waits for that moment. The operator then stays away until a `Start` or a `Rest`.
    Kill(Moment),
    Start,
    /// Seconds.
    Wait(u64),
    /// Waits until the operator has nothing left to do.
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Now,
    /// Counting from the next write, to AWS or to Kubernetes.
    AtWrite(usize, Side),
    /// When this call to AWS has succeeded.
    After(&'static str),
}

/// The seed also fixes AWS's ids, latencies and faults.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequence {
    pub seed: u64,
    pub steps: Vec<Step>,
}

impl Sequence {
    /// Returns the reasons that services were left stalled with.
    pub fn run(&self) -> Result<Vec<String>, Failure> {
        simulate(async { self.play(true).await.finish().await })
    }

    /// Takes every step, under all invariants but the last.
    pub async fn play(&self, is_quiet: bool) -> Simulation {
        let simulation = SimulationSetup { seed: self.seed, is_quiet, ..SimulationSetup::default() }.start().await;
        let mut specs = Specs::default();
        for (index, step) in self.steps.iter().enumerate() {
            take(&simulation, &mut specs, step, index).await;
            simulation.assert_invariants();
        }
        simulation
    }
}

async fn take(simulation: &Simulation, specs: &mut Specs, step: &Step, index: usize) {
    match *step {
        Step::Apply(object, ref choices) | Step::Plan(object, ref choices) => {
            specs.edit(object, choices);
            let is_leaving =
                || simulation.try_state(object).is_some_and(|it| it["metadata"]["deletionTimestamp"].is_string());
            if is_leaving() {
                simulation.rest().await;
            }
            // Only a suspended one is still there, and the user would wait for it.
            if is_leaving() {
                return;
            }
            let manifest = simulation.scenery.fill_in(&specs.manifest(object));
            match step {
                Step::Plan(..) => simulation.apply_as_planned(manifest).await,
                _ => drop(simulation.apply(manifest).await),
            }
        }
        Step::RollBack(service, ref choices) => {
            simulation.rest().await;
            let earlier = simulation.serving_revision(service).await;
            Box::pin(take(simulation, specs, &Step::Apply(service, choices.clone()), index)).await;
            simulation.rest().await;
            if let Some(number) = earlier {
                let output = simulation.command(&format!("rollback --to {number}"), service).await;
                // A short history may no longer have it.
                assert!(output.code == Some(0) || output.stderr.contains("there is no revision"), "{output}");
            }
        }
        Step::Command(command, service) => {
            simulation.invariants.excuses(|excuses| excuses.touch(service));
            simulation.command(command, service).await;
        }
        Step::Job(job, service) => drop(simulation.apply(job_manifest(job, service, index)).await),
        Step::Delete(object) => {
            if let Some(state) = simulation.try_state(object) {
                simulation.handle(&manifest(&state)).start_deleting().await;
            }
        }
        Step::WipeStatus(object) => {
            if let Some(state) = simulation.try_state(object) {
                match simulation.handle(&manifest(&state)).try_wipe_status().await {
                    Err(kube::Error::Api(status)) if status.code == 404 => {}
                    outcome => outcome.unwrap(),
                }
            }
        }
        Step::ChangeConfiguration(namespace) => simulation.change_configuration(namespace, &index.to_string()).await,
        Step::Damage(service, damage) => simulation.damage(service, damage).await,
        Step::AddSubnet => simulation.add_subnet().await,
        Step::Trouble(trouble, seconds) => simulation.cause(trouble, Duration::from_secs(seconds)),
        Step::Events(trouble) => simulation.trouble_events(trouble).await,
        Step::Kill(moment) => kill(simulation, moment).await,
        Step::Start => simulation.start_operator().await,
        Step::Wait(seconds) => simulation.pass(Duration::from_secs(seconds)).await,
        Step::Rest => simulation.rest().await,
    }
}

async fn kill(simulation: &Simulation, moment: Moment) {
    match moment {
        Moment::Now => return simulation.kill_operator(),
        Moment::After(action) => simulation.kill_operator_after(action),
        Moment::AtWrite(position, fatal_side) => {
            let mut writes = 0;
            simulation.kill_operator_at(move |_: &Write, side| {
                writes += usize::from(side == Side::Before);
                writes >= position && side == fatal_side
            });
        }
    }
    let began = Instant::now();
    let has_nothing_to_do =
        || simulation.objects().iter().map(Summary::of).all(|it| it.is_ready || it.stalled.is_some());
    while simulation.operator_is_running() && began.elapsed() < PATIENCE {
        simulation.pass(Duration::from_secs(10)).await;
        if has_nothing_to_do() {
            break;
        }
    }
    simulation.spare_operator();
    simulation.kill_operator();
}

/// As a stream of YAML documents, with the other steps as comments between them.
impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut specs = Specs::default();
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(f, "# {}. {step:?}", index + 1)?;
            if let Step::Apply(object, choices) | Step::Plan(object, choices) | Step::RollBack(object, choices) = step {
                specs.edit(object, choices);
                writeln!(f, "{}---", serde_saphyr::to_string(&specs.manifest(object)).map_err(|_| fmt::Error)?)?;
            }
        }
        Ok(())
    }
}

//! The crash matrix: the operator dies before and after each of its writes.
//!
//! A story is lived undisturbed first, and then again and again with a death at each point that is
//! new. A death can keep a later write from happening at all, so it is done only when a whole life
//! has met no new point.

mod outage;
mod points;
mod safeguards;
mod story;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use sandbox::aws::Calls;

use self::points::{Points, Sequel};
use self::story::{Phase, Story};
use crate::invariants::EndState;
use crate::simulation::{Simulation, SimulationSetup, on_all_cores, say, simulate};

const ABSENCE: Duration = Duration::from_secs(10 * 60);

#[test]
fn a_sample_of_fault_points() {
    let story = Story::all().pop().expect("the last story replaces a target group");
    let lives = Lives::begin(&story, BTreeSet::new()).unwrap();
    let is_wanted = |point: &str| {
        let writes = ["CreateTargetGroup", "RegisterTaskDefinition", "UpdateService", "DeleteService"];
        point.contains("\tAfter\t") && writes.iter().any(|write| point.contains(write))
    };
    let exhaust = |sequel, wanted| lives.exhaust(sequel, wanted).unwrap_or_else(|failure| panic!("{failure}"));

    assert!(exhaust(Sequel::Restart, is_wanted).len() >= 6);
    assert!(exhaust(Sequel::Absence, is_wanted).len() >= 6);
    assert_eq!(exhaust(Sequel::Delete, |point| point.contains("CreateLoadBalancer")).len(), 1);
}

#[test]
#[ignore = "scripts/simulate matrix"]
fn every_fault_point() {
    let stories = Story::all();
    let jobs = (0..stories.len()).cartesian_product([Sequel::Delete, Sequel::Absence, Sequel::Restart]);
    let outcomes = on_all_cores(jobs.collect(), |(index, sequel)| {
        // A phase that several stories begin with counts once.
        let told = stories[..index].iter().flat_map(Story::phases).map(Phase::title).collect();
        let outcome = Lives::begin(&stories[index], told).and_then(|lives| lives.exhaust(sequel, |_| true));
        match &outcome {
            Ok(points) => say(format!("Story {}, {sequel:?}: {} fault points passed", index + 1, points.len())),
            Err(failure) => say(format!("Story {} failed. {failure}", index + 1)),
        }
        outcome
    });

    let points = outcomes.iter().flatten().flatten().collect_vec();
    let count = |part: &str| points.iter().filter(|point| point.contains(part)).count();
    let [aws, restarts, absences, deletions] = ["\tAWS\t", "Restart\t", "Absence\t", "Delete\t"].map(count);
    say(format!("{} fault points passed, of which {aws} are writes to AWS and the rest to Kubernetes.", points.len()));
    say(format!("{restarts} were followed by a restart, {absences} by an absence and {deletions} by a deletion."));
    assert!(outcomes.iter().all(Result::is_ok), "the failures are printed above");
}

/// One story, lived many times.
struct Lives<'a> {
    undisturbed: Vec<Reference<'a>>,
    /// The titles of the phases that earlier stories have.
    told: BTreeSet<String>,
}

struct Reference<'a> {
    phase: Phase<'a>,
    state: EndState,
    made: BTreeMap<String, usize>,
}

async fn start() -> Simulation {
    let simulation = SimulationSetup { is_quiet: true, ..SimulationSetup::default() }.start().await;
    // A deployment that meets a role which is too new is started again. A death would change whether one does.
    simulation.t.aws.configure(|aws| aws.role_delay = Duration::ZERO);
    simulation
}

impl<'a> Lives<'a> {
    /// Lives the story undisturbed.
    fn begin(story: &'a Story, told: BTreeSet<String>) -> Result<Self, String> {
        let mut undisturbed = Vec::new();
        let outcome = simulate(async {
            let simulation = start().await;
            for phase in story.phases() {
                let mark = simulation.t.aws.mark();
                phase.begin(&simulation).await;
                simulation.rest().await;
                phase.assert_ended(&simulation);
                let (state, made) = (EndState::of(&simulation.t), made(simulation.t.aws.calls_since(mark)));
                undisturbed.push(Reference { phase, state, made });
            }
            simulation.abandon();
        });
        match outcome {
            Ok(()) => Ok(Self { undisturbed, told }),
            Err(failure) => Err(format!("{}, undisturbed: {failure}", story.phases()[undisturbed.len()].title())),
        }
    }

    /// Returns the points at which the operator died.
    fn exhaust(&self, sequel: Sequel, wanted: fn(&str) -> bool) -> Result<Vec<String>, String> {
        let points = Arc::new(Mutex::new(Points::new(sequel, wanted)));
        loop {
            let outcome = simulate(self.live(sequel, &points));
            let hit = std::mem::take(&mut points.lock().hit);
            outcome.map_err(|failure| format!("{sequel:?} after these deaths:\n{}\n{failure}", hit.join("\n")))?;
            if hit.is_empty() {
                return Ok(points.lock().taken.iter().map(|point| format!("{sequel:?}\t{point}")).collect());
            }
        }
    }

    async fn live(&self, sequel: Sequel, points: &Arc<Mutex<Points>>) {
        let simulation = start().await;
        let fate = points.clone();
        simulation.kill_operator_at(move |write, side| fate.lock().kills_at(write, side));
        let mut is_cut_short = false;
        for Reference { phase, state, made: expected } in &self.undisturbed {
            let is_application = matches!(phase, Phase::Apply(_));
            if is_application && is_cut_short {
                continue;
            }
            let may_die = !self.told.contains(&phase.title()) && (sequel != Sequel::Delete || is_application);
            points.lock().enter(may_die.then(|| phase.title()));
            let mark = simulation.t.aws.mark();
            phase.begin(&simulation).await;
            simulation.start_operator().await;
            while !simulation.rest_or_die().await {
                match sequel {
                    Sequel::Restart => {}
                    Sequel::Absence => simulation.pass(ABSENCE).await,
                    Sequel::Delete => {
                        is_cut_short = true;
                        break;
                    }
                }
                simulation.start_operator().await;
            }
            if is_application && is_cut_short {
                continue;
            }
            phase.assert_ended(&simulation);
            let differences = state.differences(&EndState::of(&simulation.t));
            assert!(differences.is_empty(), "{} ended otherwise:\n{}", phase.title(), differences.join("\n"));
            if !is_cut_short {
                let made = made(simulation.t.aws.calls_since(mark));
                assert_eq!(made, *expected, "in {}, something was made more or less often", phase.title());
            }
        }
        simulation.abandon();
    }
}

/// How often each kind of thing was made or started, which an end state does not show.
fn made(calls: Calls) -> BTreeMap<String, usize> {
    let making = calls.writes().succeeded().into_iter().filter(|call| {
        let makes = ["Create", "RegisterTask", "RunTask"].iter().any(|verb| call.action.starts_with(verb));
        // Tags are not things, and the account needs its service-linked role once.
        (makes && !["CreateTags", "CreateServiceLinkedRole"].contains(&&*call.action))
            || call.params["forceNewDeployment"] == true
    });
    making.map(|call| format!("{} {}", call.service, call.action)).counts().into_iter().collect()
}

//! The crash matrix: the operator dies before and after each of its writes.
//!
//! A story is lived undisturbed first, and then again and again with a death at each point that is
//! new. A death can keep a later write from happening at all, so it is done only when a whole life
//! has met no new point.

mod points;
mod story;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use sandbox::aws::Calls;

use self::points::{Reaper, Sequel};
use self::story::{ENVIRONMENT, Phase, SERVICE, Story};
use super::campaign::{Journal, OnFailure, in_lanes, setting};
use super::mortal::Mortal;
use super::oracle::EndState;
use super::scenery::Scenery;

/// Long, so that no sweep hides a lost wake-up for long, and none costs CPU.
const DRIFT_INTERVAL: &str = "30s";

#[tokio::test]
async fn a_sample_of_fault_points() {
    let scenery = Scenery::new(DRIFT_INTERVAL).await;
    let story = Story::with("replace the target group");
    let wanted = |point: &str| {
        let writes = ["CreateTargetGroup", "RegisterTaskDefinition", "POST controllerrevisions", "DeleteService"];
        match point.contains("\tRestart\t") {
            true => point.contains("\tAfter\t") && writes.iter().any(|write| point.contains(write)),
            false => point.contains("create web") && point.contains("CreateLoadBalancer"),
        }
    };
    let mut lives = Lives::begin(&scenery, &story, Arc::default(), wanted).await;

    assert_eq!(lives.live(Sequel::Restart).await.len(), 7);
    assert_eq!(lives.live(Sequel::Delete).await.len(), 1);
    drop(lives);
    scenery.t.finish().await;
}

#[test]
#[ignore = "the long run: scripts/chaos"]
fn every_fault_point() {
    let (phase, journal) = (setting("CHAOS_PHASE"), Arc::new(Journal::open()));
    let stories = if phase.is_empty() { Story::all() } else { vec![Story::with(&phase)] };
    let jobs = [Sequel::Restart, Sequel::Delete].into_iter().cartesian_product(&stories).collect();
    in_lanes(jobs, async |(sequel, story)| {
        let scenery = Scenery::new(DRIFT_INTERVAL).await;
        let mut lives = Lives::begin(&scenery, story, journal.clone(), |_| true).await;
        while !lives.live(sequel).await.is_empty() {}
        drop(lives);
        scenery.t.finish().await;
    });
}

/// One story, lived many times in one account.
struct Lives<'a> {
    scenery: &'a Scenery,
    operator: Mortal<'a, Reaper>,
    journal: Arc<Journal>,
    undisturbed: Vec<Reference<'a>>,
}

struct Reference<'a> {
    phase: Phase<'a>,
    state: EndState,
    made: HashMap<String, usize>,
}

impl<'a> Lives<'a> {
    /// Lives the story undisturbed.
    async fn begin(scenery: &'a Scenery, story: &'a Story, journal: Arc<Journal>, wanted: fn(&str) -> bool) -> Self {
        let t = &scenery.t;
        let operator = Mortal::start(t, Arc::new(Mutex::new(Reaper::new(journal.clone(), wanted)))).await;
        let mut undisturbed = Vec::new();
        for phase in story.phases() {
            let _context = OnFailure(|| format!("{}, undisturbed", phase.title()));
            let mark = t.aws.mark();
            phase.begin(scenery).await;
            phase.ended(t).await;
            let state = EndState::record(t, &[t.service_named(SERVICE)], &[t.environment_named(ENVIRONMENT)]).await;
            undisturbed.push(Reference { phase, state, made: made(t.aws.calls_since(mark)) });
        }
        Self { scenery, operator, journal, undisturbed }
    }

    /// Returns the points at which the operator died.
    async fn live(&mut self, sequel: Sequel) -> Vec<String> {
        let (t, reaper) = (&self.scenery.t, self.operator.fate.clone());
        let (service, environment) = ([t.service_named(SERVICE)], [t.environment_named(ENVIRONMENT)]);
        let (mut is_cut_short, mut passed) = (false, 0);
        for Reference { phase, state, made: expected } in &self.undisturbed {
            let is_application = matches!(phase, Phase::Apply(_));
            if is_application && is_cut_short {
                continue;
            }
            let _context =
                OnFailure(|| format!("{}, after these deaths:\n{}", phase.title(), reaper.lock().hit.join("\n")));
            let ended = async || {
                state.reached(t, &service, &environment).await;
                // The events that follow the last status belong to this phase.
                tokio::time::sleep(Duration::from_millis(200)).await;
            };
            let mark = t.aws.mark();
            reaper.lock().enter(phase.title(), (sequel == Sequel::Restart || is_application).then_some(sequel));
            phase.begin(self.scenery).await;
            if sequel == Sequel::Delete && is_application {
                is_cut_short = self.operator.unless_it_dies(ended()).await.is_none();
            } else {
                self.operator.through_deaths(ended).await;
            }
            if !is_cut_short {
                assert_eq!(made(t.aws.calls_since(mark)), *expected, "something was made more or less often");
            }
            // A deletion has passed only once the service is gone.
            if sequel == Sequel::Restart || !is_application {
                let hit = &reaper.lock().hit;
                hit[passed..].iter().for_each(|point| self.journal.passed(point));
                passed = hit.len();
            }
        }
        std::mem::take(&mut reaper.lock().hit)
    }
}

/// How often each kind of thing was made or started, which an end state does not show.
fn made(calls: Calls) -> HashMap<String, usize> {
    let making = calls.writes().succeeded().into_iter().filter(|call| {
        let makes = ["Create", "RegisterTask", "RunTask"].iter().any(|verb| call.action.starts_with(verb));
        // Tags are not things, and the account needs its service-linked role once.
        (makes && !["CreateTags", "CreateServiceLinkedRole"].contains(&&*call.action))
            || call.params["forceNewDeployment"] == true
    });
    making.map(|call| format!("{} {}", call.service, call.action)).counts()
}

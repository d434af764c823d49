//! A test that runs under the invariants, in an account with things of other people's wherever the operator works.
//!
//! The operator is stopped, killed and hindered through a [`Simulation`], so that the invariants know when it has had
//! time to act.

mod damage;
mod day_two;
mod events;
mod operator;
mod scenery;
mod threads;
mod timeline;
mod trouble;

use std::time::Duration;

use tokio::time::Instant;

pub use self::damage::Damage;
pub use self::events::EventTrouble;
use self::operator::Operator;
pub use self::scenery::*;
pub use self::threads::{Failure, on_all_cores, say, simulate};
pub use self::trouble::Trouble;
use crate::harness::*;
use crate::invariants::{FAIR_TIME, Invariant, Invariants, Summary, Violation, manifest, name_of};

/// How often the invariants that depend on time are checked, beside every change.
const CHECK_INTERVAL: Duration = Duration::from_secs(20);
/// Longer than any wait of the operator's between two writes while its objects are `Ready` or `Stalled`.
const SILENCE: Duration = Duration::from_secs(60);
/// By then a drift check has shown what was changed behind the operator's back.
const DRIFT_IS_SEEN: Duration = Duration::from_secs(6 * 60);

pub struct Simulation {
    pub t: Test,
    pub invariants: Invariants,
    pub scenery: Scenery,
    setup: SimulationSetup,
    operator: parking_lot::Mutex<Operator>,
    /// When the test last did something that the operator learns of only from a drift check.
    hidden_change: parking_lot::Mutex<Option<Instant>>,
    /// The latest moment at which the operator was found at rest, if the test has done nothing since.
    rested: parking_lot::Mutex<Option<sandbox::aws::Mark>>,
}

#[derive(Clone)]
pub struct SimulationSetup {
    pub seed: u64,
    /// Chart values.
    pub values: Value,
    /// Whether a failure unwinds with its [`Violation`] and prints nothing.
    pub is_quiet: bool,
}

impl Default for SimulationSetup {
    fn default() -> Self {
        Self { seed: 0, values: json!({}), is_quiet: false }
    }
}

impl SimulationSetup {
    /// With a running operator, and no environment yet.
    pub async fn start(self) -> Simulation {
        let values = merged(json!({"readSecrets": true}), self.values.clone());
        let mut t = Test::setup().seed(self.seed).values(values).without_environment().without_operator().start().await;
        t.prints_report = !self.is_quiet;
        // The first invariant covers all that this does, and knows what the test's own damage excuses.
        t.aws.configure(|aws| aws.watch_traffic = false);
        let scenery = Scenery::build(&t).await;
        let simulation = Simulation {
            invariants: Invariants::watch(&t),
            t,
            scenery,
            setup: self,
            operator: Default::default(),
            hidden_change: Default::default(),
            rested: Default::default(),
        };
        simulation.start_operator().await;
        simulation
    }
}

impl Simulation {
    /// With the environment `default` as [`Scenery::environment`] has it.
    pub async fn start() -> Self {
        let simulation = SimulationSetup::default().start().await;
        simulation.environment("default", "").await;
        simulation
    }

    /// Applies a manifest in which `$NAME` stands for something of the scenery's.
    pub async fn apply(&self, manifest: Value) -> Object<'_> {
        self.disturb();
        // Only then, since events take time to emulate.
        if manifest["spec"]["events"].is_object() {
            self.t.set_up_events().await;
        }
        self.t.apply(self.scenery.fill_in(&manifest)).await
    }

    /// As [`Test::service`].
    pub async fn service(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        self.apply(Test::service_manifest(name, spec)).await
    }

    /// With `spec` merged over [`Scenery::environment`].
    pub async fn environment(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        self.apply(Test::environment_manifest(name, merged(Scenery::environment(name), spec.into_value()))).await
    }

    /// Asks for an object's deletion with all that it owns.
    pub async fn delete(&self, manifest: &Value) {
        let object = self.handle(manifest);
        if manifest["kind"] == "EcsService" && self.state(&name_of(manifest))["spec"]["deletionPolicy"] != "Delete" {
            object.patch("deletionPolicy: Delete").await;
        }
        object.start_deleting().await;
    }

    /// For a change to the object that a manifest names.
    pub fn handle(&self, manifest: &Value) -> Object<'_> {
        self.disturb();
        match manifest["kind"] == "EcsService" {
            true => self.t.service_named(&name_of(manifest)),
            false => self.t.environment_named(&name_of(manifest)),
        }
    }

    /// Every environment, and then every service.
    pub fn objects(&self) -> Vec<State> {
        ["ecsenvironments", "ecsservices"].iter().flat_map(|it| self.t.api_server().objects(it)).map(State).collect()
    }

    /// By `namespace/name`, or the name of an environment.
    pub fn try_state(&self, name: &str) -> Option<State> {
        let object = match name.split_once('/') {
            Some((namespace, name)) => self.t.api_server().object("ecsservices", Some(namespace), name),
            None => self.t.api_server().object("ecsenvironments", None, name),
        };
        object.map(State)
    }

    pub fn state(&self, name: &str) -> State {
        self.try_state(name).unwrap_or_else(|| panic!("{name} does not exist"))
    }

    /// Lets time pass, and fails as soon as an invariant is broken.
    pub async fn pass(&self, duration: Duration) {
        let end = Instant::now() + duration;
        while Instant::now() < end {
            self.sleep_until(end.min(Instant::now() + CHECK_INTERVAL)).await;
            self.assert_invariants();
        }
    }

    /// Lets time pass until `condition` holds, looking every second.
    pub async fn until(&self, what: &str, condition: impl Fn() -> bool) {
        let began = Instant::now();
        while !condition() {
            assert!(began.elapsed() < 3 * FAIR_TIME, "waited an hour for {what}");
            self.pass(Duration::from_secs(1)).await;
        }
    }

    /// Starts the operator if it is away, and waits until it has nothing left to do.
    pub async fn rest(&self) {
        loop {
            self.start_operator().await;
            if self.rest_or_die().await {
                return;
            }
        }
    }

    /// Returns false if the operator dies first. It then stays away.
    pub async fn rest_or_die(&self) -> bool {
        self.clear_the_way().await;
        if self.rested.lock().is_some_and(|mark| self.t.aws.calls_since(mark).writes().is_empty()) {
            return true;
        }
        let began = Instant::now();
        let (mut mark, mut silent_since) = (self.t.aws.mark(), began);
        loop {
            self.sleep_until(Instant::now() + CHECK_INTERVAL).await;
            self.assert_invariants();
            if !self.operator_is_running() {
                return false;
            }
            let writes = self.t.aws.calls_since(std::mem::replace(&mut mark, self.t.aws.mark())).writes();
            self.clear_the_way().await;
            let objects = [self.objects(), self.jobs()].concat();
            let at_work = objects.iter().find(|it| is_at_work(it, &objects));
            // A failed release may be tried again at every drift check, and a write that AWS refuses more often.
            if at_work.is_some() || !writes.succeeded().is_empty() {
                silent_since = Instant::now();
            }
            let unhindered = |since| self.invariants.excuses(|it| it.unhindered_since(since));
            let has_seen_all = self.hidden_change.lock().is_none_or(|at| unhindered(at) >= DRIFT_IS_SEEN);
            if unhindered(silent_since) >= SILENCE && has_seen_all {
                break;
            }
            if unhindered(began) > 4 * FAIR_TIME {
                let states = objects.iter().map(|it| format!("\n{}: {}", name_of(it), Summary::of(it)));
                self.fail(
                    Invariant::ItEnds,
                    format!("the operator does not come to rest{}", String::from_iter(states)),
                );
            }
        }
        self.invariants.note_rest();
        *self.rested.lock() = Some(mark);
        true
    }

    /// Deletes every object, and checks that nothing is left. Returns how to start another simulation like this one.
    pub async fn delete_everything(self) -> SimulationSetup {
        for object in self.objects().iter().rev() {
            self.delete(&manifest(object)).await;
        }
        self.rest().await;
        if let Some(object) = self.objects().first() {
            self.fail(Invariant::ItEnds, format!("{} cannot be deleted: {}", name_of(object), Summary::of(object)));
        }
        self.assert_nothing_left();
        // If the next one fails, it may be for what happened here.
        self.print_timeline();
        self.abandon()
    }

    /// AWS holds the foreign resources, unchanged, and nothing else but logs.
    pub fn assert_nothing_left(&self) {
        if let Some(violation) = self.invariants.check_nothing_left() {
            self.fail(violation.invariant, violation.detail);
        }
    }

    /// Ends the simulation with everything left in place.
    pub fn abandon(self) -> SimulationSetup {
        self.assert_invariants();
        self.t.abandon();
        self.setup
    }

    pub fn assert_invariants(&self) {
        if let Some(Violation { invariant, detail }) = self.invariants.check() {
            self.fail(invariant, detail);
        }
    }

    pub fn fail(&self, invariant: Invariant, detail: String) -> ! {
        let violation = Violation { invariant, detail };
        if self.setup.is_quiet {
            std::panic::resume_unwind(Box::new(violation));
        }
        self.print_timeline();
        panic!("{violation}");
    }

    /// The operator may have something to do.
    pub fn disturb(&self) {
        *self.rested.lock() = None;
    }

    pub fn disturb_unseen(&self) {
        self.disturb();
        *self.hidden_change.lock() = Some(Instant::now());
    }
}

fn is_at_work(state: &State, all: &[State]) -> bool {
    let summary = Summary::of(state);
    let is_suspended = |it: &State| it["spec"]["suspend"] == true;
    let is_held =
        is_suspended(state) || all.iter().any(|it| is_suspended(it) && state["spec"]["environmentName"] == name_of(it));
    let awaits_successor = state["spec"]["movedTo"].is_object() && summary.stalled_for("DeletionBlocked");
    let is_leaving =
        state["metadata"]["deletionTimestamp"].is_string() && state["kind"] == "EcsService" && !awaits_successor;
    !is_held && (is_leaving || !summary.is_ready && summary.stalled.is_none())
}

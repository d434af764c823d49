//! The AWS calls that it takes to create, check, change and destroy a fleet in which every service has a route.

use std::fmt;
use std::time::Duration;

use sandbox::FleetPlan;
use sandbox::aws::Calls;
use tokio::time::sleep;

use super::fleet::{Fleet, WITHOUT_LIMITS, by_action};

const PHASES: [&str; 4] = ["Create", "Drift check", "New image", "Destroy"];
/// How many of these a phase takes depends on how long ECS is about it, so they are counted apart.
const POLL: &str = "DescribeServices";
const LOOK: Duration = Duration::from_secs(5);
const DRIFT_INTERVAL: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limits {
    Enforced,
    /// By AWS and by the operator.
    Lifted,
}

pub struct Run {
    size: usize,
    limits: Limits,
    phases: [Calls; 4],
}

pub async fn measure(size: usize, limits: Limits) -> Run {
    let plan = FleetPlan { size, routed_every: 1 };
    let mut flags = Vec::from_iter((limits == Limits::Lifted).then_some(WITHOUT_LIMITS));
    let enforce = |fleet: &Fleet| {
        fleet.t.aws.configure(|settings| settings.rate_limits = (limits == Limits::Enforced).then_some(1.0));
    };

    let fleet = Fleet::settled(plan).await;
    enforce(&fleet);
    let drift = check(&fleet, &flags).await;
    flags.push("--drift-interval=1h");
    let image = change(&fleet, &flags).await;
    fleet.t.abandon();

    // A fleet of its own, so that each service has one task definition when it is destroyed, as in OpenTofu.
    let fleet = Fleet::prepare(plan, 0).await;
    enforce(&fleet);
    let create = create(&fleet, &flags).await;
    let destroy = destroy(&fleet).await;
    fleet.t.finish().await;
    Run { size, limits, phases: [create, drift, image, destroy] }
}

async fn create(fleet: &Fleet, flags: &[&str]) -> Calls {
    let mark = fleet.t.mark();
    fleet.t.start_operator_with(flags).await;
    fleet.deploy(0..fleet.plan.size, 1).await;
    fleet.ready(fleet.plan.size, LOOK).await;
    fleet.t.settle().await;
    fleet.t.calls_since(&mark)
}

/// One whole interval holds one sweep of everything.
async fn check(fleet: &Fleet, flags: &[&str]) -> Calls {
    let operator = fleet.t.start_operator_with(flags).await;
    sleep(DRIFT_INTERVAL * 3 / 4).await;
    let mark = fleet.t.mark();
    sleep(DRIFT_INTERVAL).await;
    fleet.t.assert_no_writes_since(&mark);
    operator.terminate().await;
    fleet.t.calls_since(&mark)
}

async fn change(fleet: &Fleet, flags: &[&str]) -> Calls {
    let size = fleet.plan.size;
    fleet.t.start_operator_with(flags).await;
    fleet.ready(size, LOOK).await;
    fleet.t.settle().await;
    let mark = fleet.t.mark();
    fleet.deploy(0..size, 2).await;
    fleet.until(LOOK, async || fleet.metric("rollouts_total", &[("outcome", "succeeded")]).await == size).await;
    fleet.t.settle().await;
    assert_eq!(fleet.t.writes_since(&mark).len(), 2 * size, "{}", by_action(&fleet.t.writes_since(&mark)));
    fleet.t.calls_since(&mark)
}

/// Between two drift checks, of which the first has seen the whole fleet, with logs that are a day old.
async fn destroy(fleet: &Fleet) -> Calls {
    for index in 0..fleet.plan.size {
        let group = fleet.service(index).get().await.resource("LogGroup");
        fleet.t.aws.age_logs(&group.name, Duration::from_hours(24));
    }
    sleep(Duration::from_hours(1)).await;
    let mark = fleet.t.mark();
    for index in 0..fleet.plan.size {
        fleet.service(index).start_deleting().await;
    }
    let environment = fleet.t.environment_named("default");
    environment.start_deleting().await;
    fleet.until(LOOK, async || environment.try_get().await.is_none()).await;
    fleet.t.calls_since(&mark)
}

impl Run {
    /// For each service in each phase, without the polls.
    pub fn each(&self) -> [f64; 4] {
        let count = |calls: &Calls| calls.iter().filter(|call| call.action != POLL).count();
        self.phases.each_ref().map(|calls| count(calls) as f64 / self.size as f64)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "## Calls for each of {} services, with the rate limits {:?}\n", self.size, self.limits)?;
        writeln!(
            f,
            "| | Calls | Of which writes | Polls beside those | Failed | Seconds |\n|---|---|---|---|---|---|"
        )?;
        for ((phase, calls), each) in PHASES.iter().zip(&self.phases).zip(self.each()) {
            let [writes, polls] =
                [calls.clone().writes(), calls.clone().action(POLL)].map(|part| part.len() as f64 / self.size as f64);
            let failed = calls.clone().writes().failed().len();
            let last = calls.iter().rfind(|call| call.action != POLL);
            let seconds = last.map_or(0, |last| (last.at - calls[0].at).as_secs());
            writeln!(f, "| {phase} | {each:.2} | {writes:.2} | {polls:.2} | {failed} | {seconds} |")?;
        }
        PHASES.iter().zip(&self.phases).try_for_each(|(phase, calls)| write!(f, "\n{phase}: {}", by_action(calls)))
    }
}

/// For each settled service and status interval.
pub struct HealthReads {
    pub polled: f64,
    pub with_events: f64,
    /// What reading the queue adds to those.
    pub queue: f64,
}

pub async fn health_reads(size: usize) -> HealthReads {
    const INTERVALS: u32 = 40;
    let fleet = Fleet::settled(FleetPlan { size, routed_every: 5 }).await;
    fleet.t.start_operator().await;
    let watch = async || {
        sleep(Duration::from_secs(100)).await;
        let mark = fleet.t.mark();
        sleep(Duration::from_secs(30) * INTERVALS).await;
        fleet.t.calls_since(&mark)
    };
    let each = |calls: Calls| calls.len() as f64 / size as f64 / f64::from(INTERVALS);
    let polled = each(watch().await.action(POLL));
    fleet.turn_events_on().await;
    let calls = watch().await;
    fleet.t.abandon();
    HealthReads { polled, with_events: each(calls.clone().action(POLL)), queue: each(calls.service("sqs")) }
}

impl fmt::Display for HealthReads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { polled, with_events, queue } = self;
        write!(f, "## Health reads for each settled service and interval\n\n")?;
        write!(f, "{polled:.3} when polled, and {with_events:.3} with events, whose queue takes {queue:.3} more")
    }
}

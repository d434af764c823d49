//! AWS fails, stalls and lies while a service is created, updated and deleted, and while it rests.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use sandbox::aws::Trigger;

use crate::harness::shop::{Outcome, Shop};
use crate::harness::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Create,
    Update,
    Delete,
}

const STEPS: [Step; 3] = [Step::Create, Step::Update, Step::Delete];

/// A service's life, and what each step led to when nothing went wrong.
struct Life<'t> {
    t: &'t Test,
    shop: Shop<'t>,
    created: Outcome,
    updated: Outcome,
}

impl<'t> Life<'t> {
    async fn rehearse(t: &'t Test) -> Self {
        // ECS drains a replaced target group on its own clock, however long AWS keeps the operator waiting.
        t.aws.configure(|aws| aws.watch_traffic = false);
        let shop = Shop::prepare(t, "shop").await;
        shop.create().await;
        let created = shop.settled().await;
        shop.update().await;
        let updated = shop.settled().await;
        shop.service.delete().await;
        t.nothing_left().await;
        Self { t, shop, created, updated }
    }

    async fn begin(&self, step: Step) {
        match step {
            Step::Create => self.shop.create().await,
            Step::Update => self.shop.update().await,
            Step::Delete => self.shop.service.start_deleting().await,
        }
    }

    async fn ends_as_rehearsed(&self, step: Step) {
        match step {
            Step::Create => self.shop.returns_to(&self.created).await,
            Step::Update => self.shop.returns_to(&self.updated).await,
            Step::Delete => {
                self.shop.service.gone().await;
                self.t.nothing_left().await;
            }
        }
    }

    /// Each step has to succeed while its faults last, and without ever calling itself stalled.
    async fn endure(&self, faults: impl Fn(Step) -> Vec<Fault>) {
        let (mark, earlier) = (self.t.mark(), self.shop.service.history().len());
        for step in STEPS {
            let faults = faults(step).into_iter().map(|fault| self.t.aws.inject(fault)).collect_vec();
            self.begin(step).await;
            self.ends_as_rehearsed(step).await;
            assert_eq!(faults.iter().position(|fault| fault.hits() == 0), None, "a fault missed {step:?}");
            self.t.aws.clear_faults();
        }
        let stalled = self.shop.service.history().into_iter().skip(earlier).find(|it| it.is("Stalled"));
        assert_eq!(stalled.map(|it| it.condition("Stalled")), None);
        let runs = self.t.writes_since(&mark).action("RunTask").succeeded();
        let tasks = runs.iter().map(|call| text(&call.params["clientToken"])).unique();
        assert_eq!(tasks.count(), 2, "one migration for each release: {runs}");
    }
}

async fn start() -> Test {
    Test::setup().values("readSecrets: true").start().await
}

/// Narrows a trigger to one call of each action, counting from 1.
fn nth_of_each(position: usize, trigger: Trigger) -> Trigger {
    let counts = Mutex::new(HashMap::new());
    trigger.when(move |call| {
        let action = (call.service.clone(), call.action.clone());
        *counts.lock().entry(action).and_modify(|count| *count += 1).or_insert(1) == position
    })
}

fn expired(trigger: Trigger) -> Fault {
    trigger.error("ExpiredToken", "The security token included in the request is expired")
}

fn denied(trigger: Trigger) -> Fault {
    trigger.error("AccessDenied", "The role is not authorized to perform this")
}

#[tokio::test(start_paused = true)]
async fn lost_replies_throttling_and_expired_credentials_change_nothing() {
    let t = start().await;
    let life = Life::rehearse(&t).await;

    life.endure(|_| vec![Fault::writes().lose_reply(), nth_of_each(1, Fault::reads()).lose_reply()]).await;
    life.endure(|_| vec![expired(nth_of_each(1, Fault::any())), nth_of_each(2, Fault::any()).throttle()]).await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn reads_that_lag_and_come_in_empty_and_short_pages_change_nothing() {
    let t = start().await;
    let life = Life::rehearse(&t).await;

    let lag = Duration::from_secs(30);
    life.endure(|_| vec![Fault::any().lag(lag), Fault::any().empty_pages(), Fault::any().short_pages(1)]).await;
    t.finish().await;
}

/// A call that hangs costs the operator's time-out, and a write that may have happened is first
/// looked for. So these hit only a few writes.
#[tokio::test(start_paused = true)]
async fn server_errors_hung_calls_and_revoked_permissions_change_nothing() {
    let t = start().await;
    let life = Life::rehearse(&t).await;

    life.endure(|step| {
        let first = |service, action| Fault::on(service, action).times(1);
        let (failing, hanging) = match step {
            Step::Create => (first("elbv2", "CreateRule"), first("ecs", "CreateService").hang()),
            Step::Update => (first("ecs", "RegisterTaskDefinition"), first("ecs", "UpdateService").hold_after()),
            Step::Delete => (first("ecs", "DeleteService"), first("elbv2", "DescribeTargetGroups").hang()),
        };
        vec![failing.server_error(), hanging, nth_of_each(1, Fault::reads()).server_error()]
    })
    .await;

    for (step, action) in STEPS.into_iter().zip(["CreateRule", "UpdateService", "DeleteTargetGroup"]) {
        let revoked = t.aws.inject(denied(Fault::on("*", action)));
        life.begin(step).await;
        life.shop.service.wait_for("the refusal", |it| it.is("Stalled") && it.mentions(action)).await;
        revoked.clear();
        life.ends_as_rehearsed(step).await;
    }
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn no_failed_or_incomplete_read_of_a_settled_service_leads_to_a_write() {
    let t = Test::setup().values("{readSecrets: true, driftInterval: 30s}").start().await;
    let shop = Shop::prepare(&t, "shop").await;
    shop.create().await;
    t.service("neighbour", "").await.ready().await;
    let before = shop.settled().await;
    let mark = t.mark();

    for fault in [
        Fault::reads().server_error(),
        Fault::reads().lose_reply(),
        expired(Fault::reads()),
        denied(Fault::reads()),
        Fault::reads().empty_pages(),
        Fault::reads().short_pages(1),
        Fault::reads().throttle(),
    ] {
        let (fault, since) = (t.aws.inject(fault), t.mark());
        let has_lasted = |action: &&str| t.calls_since(&since).action(action).len() >= 4;
        t.eventually("repeated reads", async || ["DescribeServices", "DescribeClusters"].iter().all(has_lasted)).await;
        fault.clear();
        t.drift_checks(1).await;
        shop.returns_to(&before).await;
    }
    t.assert_no_aws_writes_since(&mark);

    // With these intervals, each table is read during the gap below, and a loss is believed only after it.
    t.kill_operators();
    t.start_operator_with(&["--status-interval=12s", "--drift-interval=1s"]).await;
    for object in [&shop.service, &shop.environment] {
        object.annotate("reconcile", "1").await;
        object.wait_for("a whole pass", |it| it.is_ready() && it["status"]["lastHandledReconcile"] == "1").await;
    }
    let others = Fault::reads().when(|call| call.action != "DescribeServices");
    t.aws.inject(others.during(Duration::from_millis(1500)).omit("shop"));
    let batch = t.aws.inject(Fault::on("ecs", "DescribeServices").mentioning("shop").times(1).omit("shop"));
    t.within_timeout("a read of the services", batch.reached()).await;
    let since = t.mark();
    t.eventually("three drift checks", async || t.calls_since(&since).action("DescribeLogGroups").len() > 3).await;
    t.assert_no_aws_writes_since(&mark);

    t.restart_operator().await;
    t.finish().await;
}

//! A deployment's way from its first task to success, failure or rollback.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    hooks,
    revision::Revision,
    script::Stage,
    service::{Deployment, RolloutState, Service},
    shifting::{miswiring, shift_plan, shift_test_traffic, shift_traffic},
};
use crate::aws::{
    json::{Fields, hex, merged},
    state::Scope,
};

/// ECS picks the bake time of a rolling deployment with alarms itself.
const ALARM_BAKE_MINUTES: f64 = 5.0;

#[derive(Clone)]
pub struct Rollout {
    pub(super) step: Step,
    since: Instant,
    is_rollback: bool,
    /// An alarm that fires at the start turns alarm monitoring off.
    watches_alarms: bool,
    /// Why the weights cannot be shifted. ECS accepts such a deployment and fails it afterwards.
    miswiring: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    ScaleUp,
    /// It waits at a hook before it gives them this percentage.
    Pause(f64),
    /// The new tasks have this percentage of the traffic.
    Shift(f64),
    Bake,
    CleanUp,
}

impl Service {
    pub fn deploy(&mut self, scope: &mut Scope, revision: Arc<Revision>) {
        self.abandon_rollout("Service deployment stopped because a newer deployment replaced it.");
        self.records.push(json!({
            "serviceDeploymentArn": format!("{}/{}", self.arn.replacen(":service/", ":service-deployment/", 1), hex(21)),
            "serviceArn": self.arn,
            "clusterArn": self.cluster_arn(),
            "createdAt": self.clock.seconds(),
            "startedAt": self.clock.seconds(),
            "sourceServiceRevisions": self.deployments.iter().map(|old| json!({"arn": old.revision.arn()})).collect::<Value>(),
            "targetServiceRevision": {"arn": revision.arn()},
            "deploymentConfiguration": self.deployment_configuration(),
        }));
        self.record(
            json!({"status": "IN_PROGRESS", "lifecycleStage": self.rollout_shifts_traffic().then_some("SCALE_UP")}),
        );
        self.rollout = Some(Rollout {
            step: Step::ScaleUp,
            since: Instant::now(),
            is_rollback: false,
            watches_alarms: self.deployment_configuration()["alarms"].flag("enable")
                && self.firing_alarms(scope).is_empty(),
            miswiring: miswiring(scope, &revision),
        });
        self.revisions.push(revision.clone());
        for deployment in &mut self.deployments {
            let own = self.tasks.iter().filter(|task| task.revision.number == deployment.revision.number);
            deployment.held_tasks = own.filter(|task| task.is_wanted()).count();
        }
        self.deployments.insert(0, Deployment::new(revision, self.clock.seconds()));
        self.update_endpoints(scope);
    }

    pub fn abandon_rollout(&mut self, reason: &str) {
        if self.rollout.take().is_some() {
            self.close_record(json!({"status": "STOPPED", "statusReason": reason, "stoppedAt": self.clock.seconds()}));
        }
    }

    pub fn is_rolling_back(&self) -> bool {
        self.rollout.as_ref().is_some_and(|rollout| rollout.is_rollback)
    }

    pub fn end_pause(&mut self, status: &str) {
        if let Some(record) = self.records.last_mut() {
            hooks::end_pause(record, status);
        }
    }

    fn record(&mut self, changes: Value) {
        if let Some(record) = self.records.last_mut() {
            *record = merged(record, changes);
            record["updatedAt"] = self.clock.seconds().into();
        }
    }

    fn close_record(&mut self, changes: Value) {
        self.record(merged(&changes, json!({"finishedAt": self.clock.seconds(), "lifecycleStage": null})));
    }

    pub fn advance_rollout(&mut self, scope: &mut Scope) {
        if self.watch_for_failure(scope) {
            return;
        }
        let Some(Rollout { step, since, is_rollback, watches_alarms, .. }) = self.rollout else {
            return;
        };
        let primary = self.primary().revision.clone();
        let configuration = self.rollout_configuration();
        let waited = |minutes: f64| scope.has_passed(Duration::from_secs_f64(minutes * 60.0), since);
        let paused = |stage| !is_rollback && scope.script.pause == Some(stage);
        let early = &configuration["earlySuccessCriteria"];
        let share = if early.flag("enable") { early.int("healthyPercent").unwrap_or(100) } else { 100 };
        let needed = (self.desired * share as usize).div_ceil(100);
        let is_up = self.tasks_of(&primary).filter(|task| task.healthy).count() >= needed;
        let defers_clean_up = early.flag("enable") && early["sourceServiceRevisionCleanup"] == "DEFERRED";
        // Whatever their stages, functions are called once, before any traffic shifts.
        let has_failed_hook = hooks::functions(configuration)
            .any(|hook| scope.script.failing_hooks.get(hook.text("hookTargetArn")) == Some(&true));
        let shifts = self.rollout_shifts_traffic() && !is_rollback;
        let bake_minutes = match configuration.number("bakeTimeInMinutes").unwrap_or(0.0) {
            0.0 if watches_alarms && !shifts => ALARM_BAKE_MINUTES,
            minutes => minutes,
        };
        let (first_percent, further_percent, wait_minutes) = shift_plan(configuration);
        let timeout = hooks::pause_timeout(configuration);
        let shift_to = |percent| if timeout.is_some() { Step::Pause(percent) } else { Step::Shift(percent) };
        let is_awaited = self.records.last().is_some_and(|record| hooks::awaited(record).is_some());
        let next = match step {
            Step::ScaleUp if paused(Stage::ScaleUp) => return,
            Step::ScaleUp if !is_up => {
                if !self.rollout_shifts_traffic() {
                    self.stop_replaced_tasks(scope);
                }
                return;
            }
            // A rollback lasts long enough for its failed deployment to be seen.
            Step::ScaleUp if is_rollback && !scope.timer.has_lasted(scope.settings.relaunch_delay, since) => {
                return;
            }
            Step::ScaleUp if shifts && has_failed_hook => {
                return self.fail(scope, "lifecycle hook failed", "a lifecycle hook failed.", true);
            }
            Step::ScaleUp if shifts && self.last_completed.is_none() => shift_to(100.0),
            Step::ScaleUp if shifts => shift_to(first_percent),
            Step::ScaleUp if watches_alarms => Step::Bake,
            Step::ScaleUp => Step::CleanUp,
            Step::Pause(percent) if !is_awaited => Step::Shift(percent),
            Step::Pause(_) if timeout.is_some_and(|timeout| scope.timer.has_lasted(timeout, since)) => {
                self.end_pause("TIMED_OUT");
                return self.fail(scope, "lifecycle hook timed out", "a lifecycle hook timed out.", true);
            }
            Step::Shift(_) if paused(Stage::TrafficShift) => return,
            Step::Shift(100.0) => Step::Bake,
            Step::Shift(percent) if waited(wait_minutes) => shift_to((percent + further_percent).min(100.0)),
            Step::Bake if waited(bake_minutes) && !paused(Stage::BakeTime) => Step::CleanUp,
            Step::CleanUp => return self.clean_up(scope, is_rollback),
            _ => return,
        };
        if next == Step::CleanUp && defers_clean_up {
            let reason = format!("ECS deployment {} completed.", primary.deployment_id());
            self.deployments[0].enter(RolloutState::Completed, reason, self.clock.seconds());
        }
        self.enter(scope, next);
    }

    fn enter(&mut self, scope: &mut Scope, step: Step) {
        if let Some(rollout) = &mut self.rollout {
            (rollout.step, rollout.since) = (step, Instant::now());
        }
        let primary = self.primary().revision.clone();
        let stage = match step {
            Step::ScaleUp => "SCALE_UP",
            Step::Pause(_) => "PRE_PRODUCTION_TRAFFIC_SHIFT",
            Step::Shift(_) => "PRODUCTION_TRAFFIC_SHIFT",
            Step::Bake => "BAKE_TIME",
            Step::CleanUp => "CLEAN_UP",
        };
        if self.rollout_shifts_traffic() {
            self.record(json!({"lifecycleStage": stage}));
        }
        if matches!(step, Step::Pause(_) | Step::Shift(_)) {
            shift_test_traffic(scope, &primary, 100.0);
        }
        let timeout = hooks::pause_timeout(self.rollout_configuration()).unwrap_or_default();
        if let (Step::Pause(_), Some(record)) = (step, self.records.last_mut()) {
            hooks::add_pause(record, self.clock.seconds() + timeout.as_secs_f64());
        }
        if let Step::Shift(percent) = step {
            shift_traffic(scope, &primary, percent);
            self.record(
                json!({"targetServiceRevision": {"arn": primary.arn(), "requestedProductionTrafficWeight": percent}}),
            );
        }
    }

    fn clean_up(&mut self, scope: &mut Scope, is_rollback: bool) {
        let primary = self.primary().revision.clone();
        self.stop_tasks(scope, usize::MAX, |task| task.revision.number != primary.number);
        if self.tasks_of(&primary).count() < self.tasks.len() || scope.script.pause == Some(Stage::CleanUp) {
            return;
        }
        let id = primary.deployment_id();
        self.deployments.truncate(1);
        self.update_endpoints(scope);
        self.deployments[0].enter(
            RolloutState::Completed,
            format!("ECS deployment {id} completed."),
            self.clock.seconds(),
        );
        self.event(format!("(deployment {id}) deployment completed."));
        self.close_record(json!({"status": if is_rollback { "ROLLBACK_SUCCESSFUL" } else { "SUCCESSFUL" }}));
        (self.rollout, self.last_completed) = (None, Some(primary));
    }

    /// Returns whether the deployment has just failed.
    fn watch_for_failure(&mut self, scope: &mut Scope) -> bool {
        let Some(rollout) = &self.rollout else {
            return false;
        };
        let configuration = self.deployment_configuration();
        let breaker = &configuration["deploymentCircuitBreaker"];
        let (failures, threshold) = (self.primary().failed_tasks, breaker_threshold(breaker, self.desired));
        let alarms = if rollout.watches_alarms { self.firing_alarms(scope) } else { Vec::new() };
        let (cause, reason, roll_back, monitor) = if let Some(miswiring) = &rollout.miswiring {
            (
                "invalid networking configuration",
                format!("of invalid networking configuration. {miswiring}"),
                true,
                json!({}),
            )
        } else if breaker.flag("enable") && failures >= threshold {
            let monitor = json!({"deploymentCircuitBreaker": {"status": "TRIGGERED", "failureCount": failures, "threshold": threshold}});
            (
                "tasks failed to start",
                "the circuit breaker threshold was exceeded.".to_owned(),
                breaker.flag("rollback"),
                monitor,
            )
        } else if !alarms.is_empty() {
            let monitor = json!({"alarms": {"status": "TRIGGERED", "alarmNames": configuration["alarms"]["alarmNames"], "triggeredAlarmNames": alarms}});
            (
                "alarm detected",
                "one or more active alarms were detected.".to_owned(),
                configuration["alarms"].flag("rollback"),
                monitor,
            )
        } else {
            return false;
        };
        self.record(monitor);
        self.fail(scope, cause, &reason, roll_back);
        true
    }

    fn firing_alarms(&self, scope: &Scope) -> Vec<String> {
        let mut names = self.deployment_configuration()["alarms"].strings("alarmNames");
        names.retain(|name| scope.script.is_firing(name));
        names
    }

    /// `cause` goes into the deployment and its event; `reason` follows "because" in its record.
    pub fn fail(&mut self, scope: &mut Scope, cause: &str, reason: &str, roll_back: bool) {
        let was_rollback = self.is_rolling_back();
        let failed = self.primary().revision.clone();
        let actor =
            if cause == "tasks failed to start" { "ECS deployment circuit breaker" } else { "ECS deployment failed" };
        self.deployments[0].enter(RolloutState::Failed, format!("{actor}: {cause}."), self.clock.seconds());
        self.event(format!("(deployment {}) deployment failed: {cause}.", failed.deployment_id()));
        self.rollout = None;
        let Some(good) = self.last_completed.clone().filter(|_| roll_back && !was_rollback) else {
            let status = if roll_back || was_rollback { "ROLLBACK_FAILED" } else { "STOPPED" };
            let candidate =
                if roll_back && !was_rollback { " No rollback candidate was found to run the rollback." } else { "" };
            return self.close_record(json!({"status": status, "statusReason": format!("Service deployment failed because {reason}{candidate}")}));
        };
        if self
            .records
            .last()
            .is_some_and(|record| record["targetServiceRevision"].has("requestedProductionTrafficWeight"))
        {
            shift_traffic(scope, &failed, 0.0);
        }
        shift_test_traffic(scope, &failed, 0.0);
        let id = good.deployment_id();
        let position = self.deployments.iter().position(|deployment| deployment.revision.number == good.number);
        let mut revived = position.map_or_else(
            || Deployment::new(good.clone(), self.clock.seconds()),
            |position| self.deployments.remove(position),
        );
        revived.enter(
            RolloutState::InProgress,
            format!("{actor}: rolling back to deploymentId {id}."),
            self.clock.seconds(),
        );
        revived.failed_tasks = 0;
        self.deployments.insert(0, revived);
        self.update_endpoints(scope);
        self.event(format!("rolling back to deployment {id}."));
        let reason = format!("Service deployment rolled back because {reason}");
        self.record(json!({"status": "ROLLBACK_IN_PROGRESS", "statusReason": reason, "rollback": {"reason": reason, "startedAt": self.clock.seconds(), "serviceRevisionArn": good.arn()}}));
        self.rollout = Some(Rollout {
            step: Step::ScaleUp,
            since: Instant::now(),
            is_rollback: true,
            watches_alarms: false,
            miswiring: None,
        });
    }
}

pub fn breaker_threshold(breaker: &Value, desired: usize) -> usize {
    let configuration = &breaker["thresholdConfiguration"];
    let value = configuration.int("value").unwrap_or(50).max(1) as usize;
    match configuration.text("type") {
        "COUNT" => value,
        "UNBOUNDED_PERCENT" => (desired * value).div_ceil(100).max(1),
        _ => (desired * value).div_ceil(100).clamp(3, 200),
    }
}

//! Keeps each service at its desired count.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::Instant;

use super::{
    lifecycle::behaviour,
    revision::Revision,
    rollout::Step,
    script::Behaviour,
    service::{RolloutState, Service, Status},
    task::{Phase, Stop, Task},
    tasks::forget_stopped_tasks,
};
use crate::aws::{elb::Health, json::Fields, state::Scope};

const STOPPED_TASKS_KEPT: usize = 100;

/// What a step can change in a service. While it changes, the next step follows at once.
#[derive(PartialEq)]
struct Progress {
    status: Status,
    deployment: String,
    state: RolloutState,
    step: Option<Step>,
    tasks: Vec<(Phase, Instant, bool)>,
    targets: Vec<Health>,
}

/// Moves every task and deployment one step on. Returns whether any of them changed.
pub fn step(scope: &mut Scope) -> bool {
    let mut has_changed = step_standalone_tasks(scope);
    for arn in scope.ecs.awake.clone() {
        let waits = scope.timer.waits();
        let has_settled = Service::edit(scope, &arn, |service, scope| {
            let before = service.progress(scope);
            let has_settled = service.step(scope);
            service.announce(scope);
            has_changed |= service.progress(scope) != before;
            has_settled
        });
        // A service that looks settled may be waiting for a health check to fail.
        if has_settled != Some(false) && scope.timer.waits() == waits {
            scope.ecs.awake.remove(&arn);
        }
    }
    has_changed
}

fn step_standalone_tasks(scope: &mut Scope) -> bool {
    forget_stopped_tasks(scope, scope.settings.stopped_task_lifetime);
    let live: Vec<_> = scope.ecs.standalone.values().filter(|task| !task.is_stopped()).cloned().collect();
    let mut has_changed = false;
    for mut task in live {
        let phase = task.phase;
        task.advance(scope, Duration::ZERO);
        if task.phase != phase {
            task.announce(scope);
            scope.ecs.standalone.insert(task.arn.clone(), task);
            has_changed = true;
        }
    }
    has_changed
}

/// Why no task of this revision can be placed, if none can.
pub fn lack_of_capacity(scope: &Scope, cluster: &str, revision: &Revision) -> Option<&'static str> {
    let scripted = *behaviour(scope.script, revision).1 == Behaviour::NoCapacity;
    // An Auto Scaling group's provider brings its own instances.
    let needs_instances = !revision.is_fargate() && revision.fields.has("launchType");
    match revision.is_fargate() {
        true if scripted => {
            Some("Capacity is unavailable at this time. Please try again later or in a different availability zone")
        }
        false if scripted => Some("RESOURCE:MEMORY"),
        _ if needs_instances && scope.ecs.cluster(cluster).is_ok_and(|cluster| cluster.instances == 0) => {
            Some("No Container Instances were found in your cluster")
        }
        _ => None,
    }
}

impl Service {
    /// Lends a service out together with the rest of the state, and wakes it.
    pub fn edit<T>(scope: &mut Scope, arn: &str, work: impl FnOnce(&mut Self, &mut Scope) -> T) -> Option<T> {
        let (arn, mut service) = scope.ecs.services.remove_entry(arn)?;
        let result = work(&mut service, scope);
        scope.ecs.awake.insert(arn.clone());
        scope.ecs.services.insert(arn, service);
        Some(result)
    }

    fn progress(&self, scope: &Scope) -> Progress {
        let targets = self
            .tasks
            .iter()
            .flat_map(|task| task.revision.bindings.iter().filter_map(|binding| task.target(scope, binding)));
        Progress {
            status: self.status,
            deployment: self.primary().revision.deployment_id(),
            state: self.primary().state,
            step: self.rollout.as_ref().map(|rollout| rollout.step),
            tasks: self.tasks.iter().map(|task| (task.phase, task.since, task.healthy)).collect(),
            targets: targets.map(|target| target.health.clone()).collect(),
        }
    }

    /// Returns whether it has settled.
    fn step(&mut self, scope: &mut Scope) -> bool {
        self.advance_tasks(scope);
        if self.status != Status::Active {
            return self.wind_down(scope);
        }
        if self.settings["schedulingStrategy"] == "DAEMON" {
            self.desired = scope.ecs.cluster(self.cluster_arn()).map_or(0, |cluster| cluster.instances);
        }
        self.advance_rollout(scope);
        self.scale(scope);
        self.replace_lost_tasks(scope);

        let has_failed = self.primary().state == RolloutState::Failed;
        let is_quiet = self.rollout.is_none() && self.tasks.iter().all(|task| task.healthy);
        let is_steady = is_quiet && !has_failed && self.tasks.len() == self.desired;
        if is_steady && !self.steady {
            self.event("has reached a steady state.");
            self.announce_steady_state(scope);
        }
        self.steady = is_steady;
        self.disturbed &= !is_steady;
        is_steady || is_quiet && has_failed
    }

    fn advance_tasks(&mut self, scope: &mut Scope) {
        let grace = Duration::from_secs(self.settings.int("healthCheckGracePeriodSeconds").unwrap_or(0) as u64);
        let grace = scope.settings.scaled(grace);
        let resets = self.deployment_configuration()["deploymentCircuitBreaker"]["resetOnHealthyTask"] != false;
        for mut task in std::mem::take(&mut self.tasks) {
            let was_healthy = task.healthy;
            if let Some(event) = task.advance(scope, grace) {
                self.event(event);
            }
            if let Some(deployment) =
                self.deployments.iter_mut().find(|deployment| deployment.revision.number == task.revision.number)
            {
                if resets && task.healthy && !was_healthy && deployment.state != RolloutState::Failed {
                    deployment.failed_tasks = 0;
                }
                if let Some(stop) = task
                    .stop
                    .as_ref()
                    .filter(|stop| task.is_stopped() && (stop.counts_as_failure || stop.exit_code.is_some()))
                {
                    deployment.failed_tasks += usize::from(stop.counts_as_failure);
                    deployment.next_launch = Instant::now() + scope.settings.relaunch_delay;
                }
            }
            task.announce(scope);
            if task.is_stopped() { self.stopped.push_front(Arc::new(task)) } else { self.tasks.push(task) }
        }
        for task in self.stopped.drain(STOPPED_TASKS_KEPT.min(self.stopped.len())..) {
            scope.ecs.task_owners.remove(&task.arn);
            scope.tags.forget(&task.arn);
        }
    }

    fn wind_down(&mut self, scope: &mut Scope) -> bool {
        self.stop_tasks(scope, usize::MAX, |_| true);
        if self.tasks.is_empty()
            && self.deleted_at.is_some_and(|at| scope.timer.has_lasted(scope.settings.service_draining, at))
        {
            self.status = Status::Inactive;
            self.update_endpoints(scope);
            scope.tags.forget(&self.arn);
        }
        self.status == Status::Inactive
    }

    fn scale(&mut self, scope: &mut Scope) {
        let revisions: Vec<_> = self.deployments.iter().map(|deployment| deployment.revision.clone()).collect();
        for revision in &revisions {
            self.stop_tasks(scope, self.wanted(revision).saturating_sub(self.desired), |task| {
                task.revision.number == revision.number
            });
        }
        let primary = &revisions[0];
        let mut missing = self.desired.saturating_sub(self.wanted(primary));
        if missing == 0
            || self.primary().state == RolloutState::Failed
            || !scope.timer.has_reached(self.primary().next_launch)
        {
            return;
        }
        if !self.rollout_shifts_traffic() {
            let room = self.maximum_running().saturating_sub(self.tasks.iter().filter(|task| task.is_wanted()).count());
            if room == 0 {
                return self.make_room(scope, missing);
            }
            missing = missing.min(room);
        }
        self.launch(scope, 0, missing);
    }

    fn wanted(&self, revision: &Revision) -> usize {
        self.tasks_of(revision).filter(|task| task.is_wanted()).count()
    }

    /// How many tasks of older deployments it has, and how many it needs beside its healthy new ones.
    fn old_tasks(&self) -> (usize, usize) {
        let primary = &self.primary().revision;
        let old = self.tasks.iter().filter(|task| task.is_wanted() && task.revision.number != primary.number).count();
        let replaced =
            if self.rollout_shifts_traffic() { 0 } else { self.tasks_of(primary).filter(|it| it.healthy).count() };
        (old, self.desired.saturating_sub(replaced))
    }

    /// In a rolling deployment each new task that is healthy takes the place of an old one, whatever any rule says.
    pub fn stop_replaced_tasks(&mut self, scope: &mut Scope) {
        let (old, needed) = self.old_tasks();
        if needed < self.desired {
            let primary = self.primary().revision.number;
            self.stop_tasks(scope, old.saturating_sub(needed), |task| task.revision.number != primary);
        }
    }

    /// Until new tasks have taken their place, the last deployment that completed replaces the tasks that it loses.
    fn replace_lost_tasks(&mut self, scope: &mut Scope) {
        let completed = self.last_completed.as_ref().map(|revision| revision.number);
        let position = self.deployments.iter().position(|deployment| Some(deployment.revision.number) == completed);
        let is_cleaning_up = self.rollout.as_ref().is_some_and(|rollout| rollout.step == Step::CleanUp);
        let Some(position) = position.filter(|position| *position > 0 && !is_cleaning_up) else {
            return;
        };
        let deployment = &self.deployments[position];
        let (old, needed) = self.old_tasks();
        let lost = deployment.held_tasks.saturating_sub(self.wanted(&deployment.revision));
        let mut count = lost.min(needed.saturating_sub(old));
        if !self.rollout_shifts_traffic() {
            // The new deployment has the first claim on the room.
            count = count.min(self.maximum_running().saturating_sub(old + self.desired));
        }
        if count > 0 && scope.timer.has_reached(deployment.next_launch) {
            self.launch(scope, position, count);
        }
    }

    /// Stops old tasks, as far as the minimum healthy percent allows.
    fn make_room(&mut self, scope: &mut Scope, needed: usize) {
        let primary = self.primary().revision.number;
        let healthy = self.tasks.iter().filter(|task| task.healthy).count();
        let useless = self
            .tasks
            .iter()
            .filter(|task| task.is_wanted() && !task.healthy && task.revision.number != primary)
            .count();
        let spare = useless + healthy.saturating_sub(self.minimum_healthy());
        self.stop_tasks(scope, needed.min(spare), |task| task.revision.number != primary);
    }

    fn launch(&mut self, scope: &mut Scope, deployment: usize, count: usize) {
        let revision = &self.deployments[deployment].revision.clone();
        if let Some(reason) = lack_of_capacity(scope, self.cluster_arn(), revision) {
            let because =
                if revision.is_fargate() { "" } else { " because no container instance met all of its requirements" };
            self.event(format!("was unable to place a task{because}. Reason: {reason}."));
            let next_launch = Instant::now() + scope.settings.relaunch_delay;
            self.deployments[deployment].next_launch = next_launch;
            scope.timer.wake_at(next_launch);
            return;
        }
        let mut origin = json!({"clusterArn": self.cluster_arn(), "group": format!("service:{}", self.name()), "startedBy": revision.deployment_id()});
        origin.copy(&self.settings, &["enableExecuteCommand"]);
        let tag_source = match self.settings.text("propagateTags") {
            "SERVICE" => &self.arn,
            "TASK_DEFINITION" => &revision.definition.arn,
            _ => "",
        };
        let tags = scope.tags.of(tag_source).clone();
        let mut names = Vec::new();
        for _ in 0..count {
            let mut task = Task::new(scope, revision.clone(), origin.clone());
            task.place(scope, &self.tasks);
            names.push(format!("(task {})", task.id()));
            scope.ecs.task_owners.insert(task.arn.clone(), self.arn.clone());
            scope.tags.set(&task.arn, tags.clone());
            self.tasks.push(task);
        }
        self.event(format!("has started {count} tasks: {}.", names.join(" ")));
    }

    /// Stops up to `count` of the chosen tasks, unhealthy ones first.
    pub fn stop_tasks(&mut self, scope: &mut Scope, count: usize, chosen: impl Fn(&Task) -> bool) {
        let reason = format!("Scaling activity initiated by (deployment {})", self.primary().revision.deployment_id());
        let mut tasks: Vec<_> = self.tasks.iter_mut().filter(|task| task.is_wanted() && chosen(task)).collect();
        tasks.sort_by_key(|task| task.healthy);
        let mut names = Vec::new();
        for task in tasks.into_iter().take(count) {
            task.drain(scope, Stop::new("ServiceSchedulerInitiated", &reason));
            names.push(format!("(task {})", task.id()));
        }
        if !names.is_empty() {
            self.event(format!("has stopped {} running tasks: {}.", names.len(), names.join(" ")));
        }
    }
}

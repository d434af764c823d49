//! The clocks and quotas of the emulated AWS.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Delivery;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The least time between two steps of tasks and deployments.
    pub tick: Duration,
    /// How long a read takes on average. A write takes four times as long.
    pub latency: Duration,
    /// How far back a lag can reach from before it was injected.
    pub versions_kept: Duration,
    /// How long a minute of AWS's time lasts. It scales bake times, grace periods, deregistration delays, a task's
    /// start and the next two settings.
    pub minute: Duration,
    /// In AWS's time, how long a new load balancer is `provisioning`. One that a test makes is ready at once.
    pub provisioning: Duration,
    /// In AWS's time, how long a new role cannot be assumed. One that a test makes is ready at once.
    pub role_delay: Duration,
    /// In AWS's time, the most by which one task starts more slowly than another.
    pub start_jitter: Duration,
    /// How long a task of `RunTask` and its token are remembered once it has stopped.
    pub stopped_task_lifetime: Duration,
    /// The wait before a failed task is replaced.
    pub relaunch_delay: Duration,
    /// How long a task may be unhealthy, beyond its grace period, before ECS stops it.
    pub unhealthy_time: Duration,
    /// How long a task started by `RunTask` runs.
    pub task_run_time: Duration,
    /// The least time for which a deleted service is `DRAINING`.
    pub service_draining: Duration,
    /// Overrides the duration that `AssumeRole` asks for.
    pub session_lifetime: Option<Duration>,
    /// Enforces AWS's token buckets, refilling this many times as fast as AWS does.
    pub rate_limits: Option<f64>,
    pub rules_per_load_balancer: usize,
    pub target_groups_per_load_balancer: usize,
    pub roles: usize,
    /// Whether a route that loses its traffic is a violation.
    pub watch_traffic: bool,
    /// Whether GuardDuty adds its agent to new Fargate tasks. It cannot be pulled, and they run on without it.
    pub guard_duty: bool,
    /// Whether every service returns 100 events, as one that has run for a while does.
    pub pad_events: bool,
    /// The names of the services that are too old to have the cluster in their ARN, or to be tagged.
    pub short_service_arns: BTreeSet<String>,
    /// False makes scalable targets as AWS did until March 2023, with no ARN and so with no tags.
    pub scalable_targets_get_arns: bool,
    /// The names of the alarms that are composite ones, once they have been set.
    pub composite_alarms: BTreeSet<String>,
    /// By ARN, the tags that the tagging API reports whatever the truth, as it can for hours.
    pub frozen_tag_index: BTreeMap<String, BTreeMap<String, String>>,
    /// The domains of the public zones that no registrar points to.
    pub undelegated_zones: BTreeSet<String>,
    /// Whether ACM has tried to renew each certificate.
    pub certificates_are_due_for_renewal: bool,
    /// Whether CloudTrail has a trail, without which no call reaches EventBridge.
    pub has_trail: bool,
    pub event_delivery: Delivery,
}

impl Settings {
    /// For tests in real time.
    pub(super) fn fast() -> Self {
        Self {
            tick: Duration::from_millis(100),
            latency: Duration::ZERO,
            versions_kept: Duration::ZERO,
            start_jitter: Duration::ZERO,
            stopped_task_lifetime: Duration::from_secs(3600),
            minute: Duration::from_millis(200),
            provisioning: Duration::from_secs(180),
            role_delay: Duration::from_secs(15),
            relaunch_delay: Duration::from_millis(300),
            unhealthy_time: Duration::from_secs(1),
            task_run_time: Duration::from_millis(300),
            service_draining: Duration::from_millis(200),
            session_lifetime: None,
            rate_limits: None,
            rules_per_load_balancer: 100,
            target_groups_per_load_balancer: 100,
            roles: 1000,
            watch_traffic: true,
            guard_duty: false,
            pad_events: false,
            short_service_arns: Default::default(),
            scalable_targets_get_arns: true,
            composite_alarms: Default::default(),
            frozen_tag_index: BTreeMap::new(),
            undelegated_zones: BTreeSet::new(),
            certificates_are_due_for_renewal: false,
            has_trail: true,
            event_delivery: Delivery::default(),
        }
    }

    /// AWS's own durations, for a paused clock.
    pub(super) fn real() -> Self {
        let mut settings = Self {
            tick: Duration::from_secs(1),
            latency: Duration::from_millis(60),
            start_jitter: Duration::from_secs(20),
            ..Self::fast()
        };
        settings.use_real_pace(Duration::from_secs(60));
        settings
    }

    /// Makes a minute last this long, and gives the waits of tasks and services AWS's proportions to it.
    pub fn use_real_pace(&mut self, minute: Duration) {
        self.minute = minute;
        self.relaunch_delay = minute / 4;
        self.unhealthy_time = minute / 2;
        self.task_run_time = minute;
        self.service_draining = minute / 2;
    }

    /// How long a wait in AWS's time lasts here.
    pub(super) fn scaled(&self, wait: Duration) -> Duration {
        Duration::try_from_secs_f64(wait.as_secs_f64() * (self.minute.as_secs_f64() / 60.0)).unwrap_or(Duration::MAX)
    }
}

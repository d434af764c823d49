//! How much of an environment the services and jobs of one namespace may use.

use std::ops::Add;

use super::needs::Needs;
use super::revision::Revision;
use super::{Problems, size};
use crate::api::{Limits, units};

/// What a service may come to use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub tasks: u64,
    /// In ECS units.
    pub cpu: u64,
    pub listener_rules: u64,
}

impl Usage {
    pub fn of_task(cpu: u64) -> Self {
        Self { tasks: 1, cpu, listener_rules: 0 }
    }

    /// Of `tasks` tasks that may be of any of these revisions.
    pub fn of<'a>(tasks: i32, revisions: impl IntoIterator<Item = (&'a Revision, &'a Needs)>) -> Self {
        let mut usage = Self::default();
        for (revision, needs) in revisions {
            usage.tasks = tasks.unsigned_abs().into();
            usage.cpu = usage.cpu.max(usage.tasks * task_cpu(revision));
            usage.listener_rules = usage.listener_rules.max(needs.rule_count() as u64);
        }
        usage
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tasks: self.tasks.saturating_add(other.tasks),
            cpu: self.cpu.saturating_add(other.cpu),
            listener_rules: self.listener_rules.saturating_add(other.listener_rules),
        }
    }
}

/// Outside Fargate a task need not have a size, and then reserves what its containers do.
pub fn task_cpu(revision: &Revision) -> u64 {
    let containers = revision.spec.containers.iter().filter_map(|container| container.cpu);
    match size::of(&revision.spec).ok().and_then(|size| size.cpu) {
        Some(cpu) => cpu.into(),
        None => containers.map(|cpu| u64::from(cpu.unsigned_abs())).sum(),
    }
}

/// The limits of one namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    tasks: Option<u64>,
    cpu: Option<u64>,
    listener_rules: Option<u64>,
}

impl Allowance {
    /// Each limit is the highest that a grant gives, or else the policy's.
    pub(super) fn of(policy: Option<&Limits>, granted: &[&Limits]) -> Self {
        let limit = |field: fn(&Limits) -> Option<u32>| {
            granted.iter().filter_map(|limits| field(limits)).max().or(policy.and_then(field)).map(u64::from)
        };
        Self {
            tasks: limit(|limits| limits.tasks.map(i32::unsigned_abs)),
            cpu: limit(|limits| limits.cpu.as_ref().and_then(units::cpu_units)),
            listener_rules: limit(|limits| limits.listener_rules.map(i32::unsigned_abs)),
        }
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a service that has `held` may have `asked`, beside what the `others` in its namespace have.
    /// Only growth is refused, so a lowered limit stops nothing that runs.
    pub fn check(&self, asked: Usage, held: Usage, others: Usage) -> Result<(), Problems> {
        let total = asked + others;
        let rows = [
            ("spec.replicas", "tasks", "tasks", self.tasks, total.tasks, asked.tasks > held.tasks),
            ("spec.cpu", "cpu", "CPU units", self.cpu, total.cpu, asked.cpu > held.cpu),
            (
                "spec.routes",
                "listenerRules",
                "listener rules",
                self.listener_rules,
                total.listener_rules,
                asked.listener_rules > held.listener_rules,
            ),
        ];
        let mut problems = Problems::default();
        for (field, name, unit, limit, total, grows) in rows {
            if let Some(limit) = limit
                && grows
                && total > limit
            {
                let fix = format!("ask for less, or raise limits.{name} in the environment's policy");
                problems.add(field, format!("the namespace could have {total} {unit}, and may have {limit}; {fix}"));
            }
        }
        problems.or(())
    }
}

pub(super) fn validate(field: &str, limits: Option<&Limits>, problems: &mut Problems) {
    if let Some(cpu) = limits.and_then(|limits| limits.cpu.as_ref())
        && units::cpu_units(cpu).is_none()
    {
        let fix = "write whole ECS units (4096) or vCPUs (4, \"200 vCPU\")";
        problems.add(format!("{field}.limits.cpu"), format!("cannot read {:?}; {fix}", units::text(cpu)));
    }
}

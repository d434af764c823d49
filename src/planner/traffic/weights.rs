//! Moving a rule's traffic from one target group to another without dropping any.

use super::Stage;
use crate::resources::rule::{ALL_TRAFFIC, LiveRule, Weights};

/// ELB's limit for one action.
const MAX_GROUPS: usize = 5;

pub struct Situation<'a> {
    /// The weights of our own target groups in the rule.
    pub now: Weights,
    pub target: &'a str,
    /// The second group of a service whose traffic ECS shifts.
    pub alternate: Option<&'a str>,
    pub stage: Stage,
    /// How many healthy tasks it takes to carry the traffic.
    pub minimum_tasks: usize,
    /// Whether ECS is still in charge of the weights.
    pub ecs_shifts: bool,
    /// The count of the ECS service, if that exists.
    pub desired: Option<i32>,
}

/// Those that a rule has now. One that answers by itself has none.
pub fn of(live: &LiveRule) -> Weights {
    live.weights().map(|(arn, weight)| (arn.clone(), *weight)).collect()
}

/// Whether the rule has just the wanted groups and sends traffic to one. How ECS has split it
/// between two is never drift.
pub fn are_final(now: &Weights, target: &str, alternate: Option<&str>) -> bool {
    now.len() == 1 + alternate.iter().len()
        && now.keys().all(|arn| arn == target || Some(arn.as_str()) == alternate)
        && now.values().any(|weight| *weight > 0)
}

/// A new group joins at weight 0, since ECS takes only a group that a rule refers to. It gets the traffic once
/// the rollout is over and it can carry that, or sooner if the old group has nothing left to serve with.
pub fn next<E>(situation: Situation, healthy: impl Fn(&str) -> Result<usize, E>) -> Result<Weights, E> {
    let Situation { now: mut weights, target, alternate, stage, minimum_tasks, ecs_shifts, desired } = situation;
    let is_wanted = |arn: &str| arn == target || Some(arn) == alternate;
    if weights.len() + 2 > MAX_GROUPS {
        weights.retain(|arn, weight| is_wanted(arn) || *weight > 0);
    }
    for arn in alternate.into_iter().chain([target]) {
        weights.entry(arn.into()).or_insert(0);
    }
    let (ours, old): (Vec<_>, Vec<_>) =
        weights.iter().filter(|(_, weight)| **weight > 0).map(|(arn, _)| arn).partition(|arn| is_wanted(arn));
    let mut has_left_old = old.is_empty();
    if !old.is_empty() || ours.is_empty() {
        let receiver = match alternate {
            Some(alternate) if healthy(alternate)? > healthy(target)? => alternate,
            _ => target,
        };
        let in_old = || old.iter().map(|arn| healthy(arn)).sum::<Result<usize, E>>();
        if !has_left_old {
            has_left_old = match stage {
                // ECS fails a first deployment unless one group of its pair has the traffic.
                Stage::RollingOut if alternate.is_some() && desired.is_none() => in_old()? == 0,
                Stage::RollingOut => !ecs_shifts && in_old()? == 0 && healthy(receiver)? > 0,
                // No task is going to come, and a standby would keep the old ones for good.
                Stage::RolledOut if desired == Some(0) => true,
                Stage::RolledOut => healthy(receiver)? >= minimum_tasks.max(1).min(in_old()?),
                Stage::Finished => true,
            };
        }
        if has_left_old {
            weights.iter_mut().for_each(|(arn, weight)| *weight = if arn == receiver { ALL_TRAFFIC } else { 0 });
        }
    }
    if has_left_old && stage != Stage::RollingOut {
        weights.retain(|arn, _| is_wanted(arn));
    }
    Ok(weights)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `old=100 new=0`.
    fn numbers(text: &str) -> Weights {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, number)| (name.into(), number.parse().unwrap())).collect()
    }

    #[test]
    fn traffic_moves_only_to_a_group_that_can_carry_it() {
        use Stage::{Finished, RolledOut, RollingOut};
        // The stage, the second group, the weights, the healthy tasks, and the next weights. It takes three tasks.
        let cases = [
            (RollingOut, None, "old=100", "old=3", "old=100 new=0"),
            (RollingOut, None, "old=100 new=0", "old=3 new=3", "old=100 new=0"),
            (RollingOut, None, "old=100 new=0", "new=1", "old=0 new=100"),
            (RollingOut, None, "old=100 new=0", "", "old=100 new=0"),
            (RollingOut, None, "old=0 new=100", "old=3", "old=0 new=100"),
            (RollingOut, None, "old=100 a=0 b=0 c=0", "old=3", "old=100 new=0"),
            (RolledOut, None, "old=100 new=0", "old=3 new=1", "old=100 new=0"),
            (RolledOut, None, "old=100 new=0", "old=3 new=3", "new=100"),
            (RolledOut, None, "old=100 new=0", "old=1 new=1", "new=100"),
            (RolledOut, None, "old=100 new=0", "", "new=100"),
            (RolledOut, None, "old=0 new=100", "", "new=100"),
            (Finished, None, "old=100", "old=3", "new=100"),
            (RollingOut, Some("green"), "", "", "new=100 green=0"),
            (RollingOut, Some("green"), "", "green=3", "new=0 green=100"),
            (RollingOut, Some("green"), "new=90 green=10", "green=3", "new=90 green=10"),
        ];
        for (stage, alternate, now, tasks, expected) in cases {
            let situation = Situation {
                now: numbers(now),
                target: "new",
                alternate,
                stage,
                minimum_tasks: 3,
                ecs_shifts: false,
                desired: Some(3),
            };
            let healthy = |arn: &str| Ok::<_, ()>(numbers(tasks).get(arn).map_or(0, |count| *count as usize));
            assert_eq!(next(situation, healthy), Ok(numbers(expected)), "{stage:?}, {now}, with {tasks}");
        }
    }

    #[test]
    fn a_pair_gets_the_traffic_of_an_empty_group_before_the_service_is_created() {
        for (tasks, expected) in [(0, "old=0 new=100 green=0"), (1, "old=100 new=0 green=0")] {
            let situation = Situation {
                now: numbers("old=100"),
                target: "new",
                alternate: Some("green"),
                stage: Stage::RollingOut,
                minimum_tasks: 1,
                ecs_shifts: false,
                desired: None,
            };
            assert_eq!(next(situation, |arn| Ok::<_, ()>(if arn == "old" { tasks } else { 0 })), Ok(numbers(expected)));
        }
    }

    #[test]
    fn a_service_that_is_scaled_to_zero_leaves_its_standby() {
        let situation = Situation {
            now: numbers("old=100 new=0"),
            target: "new",
            alternate: None,
            stage: Stage::RolledOut,
            minimum_tasks: 0,
            ecs_shifts: false,
            desired: Some(0),
        };
        assert_eq!(next(situation, |arn| Ok::<_, ()>(usize::from(arn == "old"))), Ok(numbers("new=100")));
    }

    #[test]
    fn weights_that_ecs_sets_are_left_alone() {
        assert!(are_final(&numbers("new=90 green=10"), "new", Some("green")));
        let now = numbers("new=0 green=100");
        let situation = Situation {
            now: now.clone(),
            target: "new",
            alternate: None,
            stage: Stage::RollingOut,
            minimum_tasks: 1,
            ecs_shifts: true,
            desired: Some(3),
        };
        assert_eq!(next(situation, |arn| Ok::<_, ()>(usize::from(arn == "new"))), Ok(now));
    }
}

//! What `deployment.after` makes a service wait for.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::names::{WorkloadKind, WorkloadName};
use crate::api::EcsServiceSpec;

/// The objects in `namespace` that a spec names.
pub fn of(spec: &EcsServiceSpec, namespace: &str) -> Vec<WorkloadName> {
    let named = spec.after().iter().filter_map(|dependency| match (&dependency.service, &dependency.job) {
        (Some(service), _) => Some(WorkloadName::service(namespace, service)),
        (_, Some(job)) => Some(WorkloadName::new(WorkloadKind::Job, namespace, job)),
        _ => None,
    });
    named.collect()
}

/// Says how `start` comes to wait for itself, if it does.
pub fn cycle(start: &WorkloadName, waits_for: impl Fn(&WorkloadName) -> Vec<WorkloadName>) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut paths = vec![vec![start.clone()]];
    while let Some(path) = paths.pop() {
        for next in waits_for(path.last()?) {
            let longer = path.iter().cloned().chain([next.clone()]).collect_vec();
            if next == *start {
                let chain = longer.iter().map(|step| format!("{} {}", step.kind, step.name)).join(" → ");
                return Some(format!("these wait for each other: {chain}; remove one from deployment.after"));
            }
            if seen.insert(next) {
                paths.push(longer);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_way_back_to_the_start_is_a_cycle() {
        // Each word is an edge.
        let cases = [
            ("ab bc ac", None),
            ("ab bc cb", None),
            ("aa", Some("EcsService a → EcsService a;")),
            ("ab ad bc ca", Some("EcsService a → EcsService b → EcsService c → EcsService a;")),
        ];
        for (edges, expected) in cases {
            let waits_for = |name: &WorkloadName| {
                let targets = edges.split(' ').filter_map(|edge| edge.strip_prefix(&name.name));
                targets.map(|target| WorkloadName::service("shop", target)).collect()
            };
            let found = cycle(&WorkloadName::service("shop", "a"), waits_for);
            assert_eq!(found.is_some(), expected.is_some(), "{edges}: {found:?}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{edges}");
        }
    }
}

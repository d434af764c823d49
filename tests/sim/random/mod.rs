//! Seeded sequences of edits, deletions, changes behind the operator's back, faults and kills, under the invariants.
//!
//! The tests that are ignored here are started by `scripts/simulate`.

mod coverage;
mod fields;
mod generator;
mod sequence;
mod shrink;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Instant;

use itertools::Itertools;

use self::generator::generate;
use self::sequence::Sequence;
use crate::simulation::{Failure, on_all_cores, say, simulate};

#[test]
fn a_fixed_sample_of_seeds_keeps_the_invariants() {
    let failures = failures_among(1..=20);
    if let Some((seed, failure)) = failures.first() {
        let seeds = failures.iter().map(|(seed, _)| seed).join(", ");
        panic!("These seeds failed: {seeds}\n\n{}", explain(generate(*seed), failure.clone()));
    }
}

#[test]
fn a_seed_replays_exactly() {
    let calls = |seed| {
        let log = simulate(async {
            let simulation = generate(seed).play(true).await;
            simulation.rest().await;
            let calls = simulation.t.aws.calls();
            simulation.abandon();
            calls.iter().map(|call| (call.at - calls[0].at, call.action.clone(), call.params.clone())).collect_vec()
        });
        log.unwrap()
    };
    for seed in 1..=3 {
        let (first, second) = (calls(seed), calls(seed));
        assert_eq!(first.iter().zip_longest(&second).find(|it| it.left() != it.right()), None);
    }
    assert_ne!(calls(1), calls(2));
}

#[test]
#[ignore = "scripts/simulate seeds"]
fn campaign() {
    let seeds = seeds();
    let failures = failures_among(seeds.clone());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (seed, failure) in &failures {
        groups.entry(failure.invariant).or_default().push((seed, failure));
    }
    for (invariant, group) in groups {
        say(format!("\n{}: {} failed", invariant.map_or("Panics".to_owned(), |it| it.to_string()), group.len()));
        for (seed, failure) in group {
            say(format!("  {seed}: {:.220}", failure.detail.lines().take(2).join(" ")));
        }
    }
    assert!(failures.is_empty(), "to shrink a failure and see its steps: scripts/simulate replay SEED");
}

#[test]
#[ignore = "scripts/simulate replay"]
fn replay() {
    let sequence = generate(*seeds().start());
    if let Err(failure) = sequence.run() {
        panic!("{}", explain(sequence, failure));
    }
}

#[test]
#[ignore = "scripts/simulate show"]
fn show() {
    let sequence = generate(*seeds().start());
    println!("{sequence}");
    simulate(async { sequence.play(false).await.finish().await }).unwrap();
}

fn seeds() -> RangeInclusive<u64> {
    let range = std::env::var("SEEDS").expect("SEEDS is not set: use scripts/simulate");
    let (first, last) = range.split_once('-').unwrap_or((&range, &range));
    let [first, last] = [first, last].map(|it| it.parse().expect("seeds are given as 7 or 1-200"));
    first..=last
}

/// One that fails stops no other.
fn failures_among(seeds: RangeInclusive<u64>) -> Vec<(u64, Failure)> {
    let outcomes = on_all_cores(seeds.collect(), |seed| {
        let began = Instant::now();
        (seed, generate(seed).run(), began.elapsed())
    });
    let seconds: f64 = outcomes.iter().map(|(_, _, time)| time.as_secs_f64()).sum();
    let stalls = outcomes.iter().filter_map(|(_, outcome, _)| outcome.as_ref().ok()).flatten().sorted();
    let stalls = stalls.dedup_with_count().map(|(count, reason)| format!("{count} {reason}")).join(", ");
    let count = outcomes.len();
    let failures = outcomes.into_iter().filter_map(|(seed, outcome, _)| Some((seed, outcome.err()?))).collect_vec();
    say(format!("{count} sequences, {} failed, {:.2} s of one core for each", failures.len(), seconds / count as f64));
    say(format!("Those that passed left these services stalled: {stalls}"));
    failures
}

fn explain(sequence: Sequence, failure: Failure) -> String {
    let seed = sequence.seed;
    let (sequence, failure) = shrink::shrink(sequence, failure, |candidate| candidate.run().err());
    // Once more, for the timeline that it prints.
    simulate(async { sequence.play(false).await.finish().await }).ok();
    format!("Seed {seed}, shrunk:\n{sequence}\n{failure}\nTo replay it: scripts/simulate replay {seed}")
}

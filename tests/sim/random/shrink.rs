//! Taking out of a failing sequence all that its failure does not need.

use super::fields::is_service;
use super::sequence::{Moment, Sequence, Step};
use crate::simulation::Failure;

/// A sequence that breaks the same invariant, and from which no single step or edit can be taken.
pub fn shrink(
    mut sequence: Sequence,
    mut failure: Failure,
    run: impl Fn(&Sequence) -> Option<Failure>,
) -> (Sequence, Failure) {
    loop {
        let before = sequence.clone();
        // From the end, so that removing a step moves none that is still to be tried.
        for index in (0..sequence.steps.len()).rev() {
            let length = sequence.steps.len();
            while sequence.steps.len() == length {
                let fails_alike = |candidate: Sequence| {
                    let found = run(&candidate).filter(|found| found.invariant == failure.invariant)?;
                    Some((candidate, found))
                };
                match simplifications(&sequence, index).into_iter().find_map(fails_alike) {
                    Some(smaller) => (sequence, failure) = smaller,
                    None => break,
                }
            }
        }
        if sequence == before {
            return (sequence, failure);
        }
    }
}

/// The sequence without the step at `index`, and with each simpler form of it.
fn simplifications(sequence: &Sequence, index: usize) -> Vec<Sequence> {
    let step = &sequence.steps[index];
    let mut replacements = Vec::new();
    if !creates_an_environment(sequence, index) {
        replacements.push(None);
    }
    match step {
        Step::Plan(object, choices) => {
            replacements.push(Some(Step::Apply(object, choices.clone())));
            replacements.extend(without_one(choices).map(|fewer| Some(Step::Plan(object, fewer))));
        }
        Step::Apply(object, choices) => {
            replacements.extend(without_one(choices).map(|fewer| Some(Step::Apply(object, fewer))));
        }
        Step::Kill(Moment::AtWrite(..) | Moment::After(_)) => replacements.push(Some(Step::Kill(Moment::Now))),
        Step::Wait(601..) => replacements.push(Some(Step::Wait(600))),
        _ => {}
    }
    let with = |replacement: Option<Step>| {
        let mut simpler = sequence.clone();
        simpler.steps.splice(index..=index, replacement);
        simpler
    };
    replacements.into_iter().map(with).collect()
}

fn creates_an_environment(sequence: &Sequence, index: usize) -> bool {
    let Step::Apply(object, _) = sequence.steps[index] else {
        return false;
    };
    let is_applied = |step: &Step| matches!(step, Step::Apply(name, _) if *name == object);
    let has_service =
        |step: &Step| matches!(step, Step::Apply(_, choices) if choices.contains(&("environment", object)));
    let is_used = object == "default" || sequence.steps.iter().any(has_service);
    !is_service(object) && is_used && !sequence.steps[..index].iter().any(is_applied)
}

fn without_one<T: Clone>(list: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..list.len()).map(|index| [&list[..index], &list[index + 1..]].concat())
}

#[test]
fn only_what_the_failure_needs_is_left() {
    let environment = Step::Apply("default", vec![("names", "no-dns")]);
    let service = Step::Plan("shop/cart", vec![("hosts", "none"), ("port", "9090"), ("count", "one")]);
    let steps = vec![environment, Step::Wait(5), service, Step::Rest, Step::Delete("shop/cart"), Step::Start];
    let failure = Failure { invariant: None, detail: String::new() };
    let run = |sequence: &Sequence| {
        let has_port = format!("{:?}", sequence.steps).contains("9090");
        (has_port && sequence.steps.contains(&Step::Delete("shop/cart"))).then(|| failure.clone())
    };

    let (shrunk, _) = shrink(Sequence { seed: 1, steps }, failure.clone(), run);

    let service = Step::Apply("shop/cart", vec![("port", "9090")]);
    assert_eq!(shrunk.steps, [Step::Apply("default", Vec::new()), service, Step::Delete("shop/cart")]);
}

//! Telling a write that never sticks from drift, so that it is not made over and over.

use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

use crate::api::{ConditionDetail, Reason};
use crate::resources::Change;

/// After this many writes that AWS accepts and does not show, a change is stuck.
const TRIES: u32 = 3;
const MAX_VALUE_CHARACTERS: usize = 600;

/// The changes to one resource that AWS has accepted, and that no read has shown yet.
#[derive(Clone, Default)]
pub(super) struct Repeats(Vec<Repeat>);

#[derive(Clone)]
struct Repeat {
    change: Change,
    writes: u32,
    /// When a stuck change is tried again, unless only a person can ask for that.
    next_try: Option<Instant>,
    /// Whether a walk asks for it only once the new tasks have been rolled out.
    is_late: bool,
}

impl Repeat {
    fn is_stuck(&self) -> bool {
        self.writes >= TRIES
    }
}

impl Repeats {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets the changes that a walk no longer finds.
    pub fn observe(&mut self, needed: &[Change], is_late: bool) {
        self.0.retain(|repeat| needed.contains(&repeat.change) || (repeat.is_late && !is_late));
    }

    /// Those that are not worth a write now.
    pub fn stuck(&self, now: Instant) -> Vec<Change> {
        let waiting = self.0.iter().filter(|repeat| repeat.is_stuck() && repeat.next_try.is_none_or(|at| now < at));
        waiting.map(|repeat| repeat.change.clone()).collect()
    }

    /// Notes a write that AWS has accepted. One that replaces tasks is never tried again unasked.
    pub fn accept(&mut self, written: &[Change], is_late: bool, now: Instant, wait: Duration) {
        for change in written {
            let next_try = if change.restarts { None } else { now.checked_add(wait) };
            match self.0.iter_mut().find(|repeat| repeat.change == *change) {
                Some(repeat) => (repeat.writes, repeat.next_try) = (repeat.writes + 1, next_try),
                None => self.0.push(Repeat { change: change.clone(), writes: 1, next_try, is_late }),
            }
        }
    }

    /// Gives each stuck change one more try, and the others a fresh start.
    pub fn retry(&mut self, now: Instant) {
        self.0.retain(Repeat::is_stuck);
        self.0.iter_mut().for_each(|repeat| repeat.next_try = Some(now));
    }

    /// Names each stuck field with both of its values.
    pub fn complaint(&self) -> Option<ConditionDetail> {
        let value =
            |value: &serde_json::Value| value.to_string().chars().take(MAX_VALUE_CHARACTERS).collect::<String>();
        let stuck = self.0.iter().filter(|repeat| repeat.is_stuck()).map(|Repeat { change, .. }| {
            format!("{} as {} in place of {}", change.field, value(&change.from), value(&change.to))
        });
        let fields = stuck.collect_vec().join(", and ");
        if fields.is_empty() {
            return None;
        }
        let message = format!(
            "does not converge: AWS has accepted {TRIES} writes, and still returns {fields}. \
             See whether something else changes it back, or write the value as AWS does"
        );
        Some(ConditionDetail::new(Reason::NotConverging, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::Diff;

    const WAIT: Duration = Duration::from_secs(3600);

    fn field(field: &'static str) -> Vec<Change> {
        vec![Change { field, from: "MEMORY".into(), to: "memory".into(), restarts: false }]
    }

    /// How many of ten passes write `needed`, which never sticks.
    fn writes(repeats: &mut Repeats, needed: &[Change], is_late: bool, now: Instant) -> usize {
        let pass = |_: &i32| {
            if is_late {
                repeats.observe(&[], false);
            }
            repeats.observe(needed, is_late);
            let is_due = repeats.stuck(now) != needed;
            if is_due {
                repeats.accept(needed, is_late, now, WAIT);
            }
            is_due
        };
        (0..10).filter(pass).count()
    }

    #[test]
    fn a_change_that_never_sticks_is_written_three_times_and_then_slowly() {
        for is_late in [false, true] {
            let (mut repeats, now) = (Repeats::default(), Instant::now());
            assert_eq!(writes(&mut repeats, &field("strategy"), is_late, now), 3);
            let message = repeats.complaint().unwrap().message;
            assert!(message.contains(r#"strategy as "MEMORY" in place of "memory""#), "{message}");
            assert_eq!(writes(&mut repeats, &field("strategy"), is_late, now + WAIT), 1);
        }
    }

    #[test]
    fn other_changes_go_ahead_and_a_stuck_one_is_forgotten_once_it_shows() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        writes(&mut repeats, &field("strategy"), false, now);
        let mut diff = Diff::without(repeats.stuck(now));
        assert!(!diff.differs("strategy", "MEMORY", "memory") && diff.differs("desiredCount", 1, 2));
        repeats.observe(&[], false);
        assert_eq!((repeats.complaint(), repeats.stuck(now)), (None, Vec::new()));
    }

    #[test]
    fn one_that_replaces_tasks_is_tried_again_only_when_asked() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        let mut needed = field("network");
        needed[0].restarts = true;
        assert_eq!(writes(&mut repeats, &needed, false, now), 3);
        assert_eq!(writes(&mut repeats, &needed, false, now + WAIT * 9), 0);
        repeats.retry(now);
        assert_eq!(writes(&mut repeats, &needed, false, now), 1);
    }
}

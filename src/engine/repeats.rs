//! Telling a write that never sticks from drift, so that it is not made over and over.

use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

use crate::api::Reason;
use crate::resources::{Change, Changes, Note};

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
    /// Whether it takes something away, which a walk asks for only once the old tasks are gone.
    is_narrowing: bool,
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
    pub fn observe(&mut self, needed: &Changes, settled: bool) {
        self.0.retain(|repeat| needed.0.contains(&repeat.change) || (repeat.is_narrowing && !settled));
    }

    /// Those of `needed` that are worth a write now.
    pub fn due(&self, needed: &Changes, now: Instant) -> Changes {
        let waits = |change: &Change| {
            let mut stuck = self.0.iter().filter(|repeat| repeat.is_stuck() && repeat.change == *change);
            stuck.any(|repeat| repeat.next_try.is_none_or(|at| now < at))
        };
        Changes(needed.0.iter().filter(|change| !waits(change)).cloned().collect())
    }

    /// Notes a write that AWS has accepted. One that replaces tasks is never tried again unasked.
    pub fn accept(&mut self, written: &Changes, settled: bool, now: Instant, wait: Duration) {
        for change in &written.0 {
            let next_try = if change.restarts { None } else { now.checked_add(wait) };
            match self.0.iter_mut().find(|repeat| repeat.change == *change) {
                Some(repeat) => (repeat.writes, repeat.next_try) = (repeat.writes + 1, next_try),
                None => self.0.push(Repeat { change: change.clone(), writes: 1, next_try, is_narrowing: settled }),
            }
        }
    }

    /// Gives each stuck change one more try, and the others a fresh start.
    pub fn retry(&mut self, now: Instant) {
        self.0.retain(Repeat::is_stuck);
        self.0.iter_mut().for_each(|repeat| repeat.next_try = Some(now));
    }

    /// Names each stuck field with both of its values.
    pub fn complaint(&self) -> Option<Note> {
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
        Some(Note::new(Reason::NotConverging, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(3600);

    fn field(name: &'static str) -> Changes {
        Changes::default().compare(name, "MEMORY", "memory")
    }

    /// How many of ten passes write `needed`, which never sticks.
    fn writes(repeats: &mut Repeats, needed: &Changes, settled: bool, now: Instant) -> usize {
        let pass = |_: &i32| {
            if settled {
                repeats.observe(&Changes::default(), false);
            }
            repeats.observe(needed, settled);
            let due = repeats.due(needed, now);
            repeats.accept(&due, settled, now, WAIT);
            !due.is_empty()
        };
        (0..10).filter(pass).count()
    }

    #[test]
    fn a_change_that_never_sticks_is_written_three_times_and_then_slowly() {
        for settled in [false, true] {
            let (mut repeats, now) = (Repeats::default(), Instant::now());
            assert_eq!(writes(&mut repeats, &field("strategy"), settled, now), 3);
            let message = repeats.complaint().unwrap().message;
            assert!(message.contains(r#"strategy as "MEMORY" in place of "memory""#), "{message}");
            assert_eq!(writes(&mut repeats, &field("strategy"), settled, now + WAIT), 1);
        }
    }

    #[test]
    fn other_changes_go_ahead_and_a_stuck_one_is_forgotten_once_it_shows() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        writes(&mut repeats, &field("strategy"), false, now);
        let both = field("strategy").compare("desiredCount", 1, 2);
        assert_eq!(repeats.due(&both, now), Changes::default().compare("desiredCount", 1, 2));

        repeats.observe(&Changes::default(), false);
        assert_eq!(repeats.complaint(), None);
        assert_eq!(repeats.due(&both, now), both);
    }

    #[test]
    fn one_that_replaces_tasks_is_tried_again_only_when_asked() {
        let (mut repeats, now) = (Repeats::default(), Instant::now());
        let mut needed = field("network");
        needed.0[0].restarts = true;
        assert_eq!(writes(&mut repeats, &needed, false, now), 3);
        assert_eq!(writes(&mut repeats, &needed, false, now + WAIT * 9), 0);
        repeats.retry(now);
        assert_eq!(writes(&mut repeats, &needed, false, now), 1);
    }
}

//! Whether events can be relied on to announce what happens to a cluster's tasks.
//!
//! Each change that a read finds is a test of that. One that an event has announced shows that they arrive, and one
//! that none has shows that they do not. An event by itself shows nothing, since anyone might have sent it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::runtime::Timing;

/// ECS says every six hours that a service is steady.
const LONGEST_SILENCE: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub enum FeedState {
    Arriving,
    /// No event has announced a change yet.
    Awaited,
    /// With what went wrong.
    Unreachable(String),
    /// With the ECS service whose tasks changed unannounced.
    Missed(String),
}

pub struct Feed {
    pub cluster: String,
    timing: Timing,
    evidence: Mutex<Evidence>,
}

#[derive(Default)]
struct Evidence {
    /// How the last try to read the queue has ended.
    queue: Option<Result<(), String>>,
    /// When the last event came, if one has announced a change since the last miss.
    heard_at: Option<Instant>,
    missed: Option<(String, Instant)>,
    /// By service, when the last event about its tasks came.
    announced: BTreeMap<String, Instant>,
    /// By service, when a read found a change whose event may yet come.
    unannounced: BTreeMap<String, Instant>,
}

impl Feed {
    /// `was_arriving` is what an earlier process had found.
    pub fn new(cluster: &str, was_arriving: bool, timing: Timing) -> Self {
        let evidence = Evidence { heard_at: was_arriving.then(Instant::now), ..Evidence::default() };
        Self { cluster: cluster.into(), timing, evidence: Mutex::new(evidence) }
    }

    /// Says whether that is news.
    pub fn note_queue(&self, outcome: Result<(), String>) -> bool {
        let mut evidence = self.evidence.lock();
        if outcome.is_err() {
            evidence.unannounced.clear();
        }
        evidence.queue.replace(outcome.clone()) != Some(outcome)
    }

    fn note_event(&self, now: Instant) {
        if let Some(heard_at) = &mut self.evidence.lock().heard_at {
            *heard_at = now;
        }
    }

    fn note_task_event(&self, service: &str, now: Instant) {
        let mut evidence = self.evidence.lock();
        evidence.announced.insert(service.into(), now);
        if evidence.unannounced.remove(service).is_some() {
            evidence.heard_at = Some(now);
        }
    }

    fn note_change(&self, service: &str, last_read: Instant, now: Instant) {
        let mut evidence = self.evidence.lock();
        // For a while after an event, reads may lag behind it.
        let explains_it = |event: &Instant| last_read <= *event || now <= *event + self.timing.consistency;
        if evidence.announced.get(service).is_some_and(explains_it) {
            evidence.heard_at = Some(now);
        } else if evidence.queue == Some(Ok(())) {
            evidence.unannounced.entry(service.into()).or_insert(now);
        }
    }

    /// None until the queue has answered.
    pub fn state(&self, now: Instant) -> Option<FeedState> {
        let mut evidence = self.evidence.lock();
        let of_use_for = self.timing.rare_status() * 2 + self.timing.consistency;
        evidence.announced.retain(|_, at| now < *at + of_use_for);
        let overdue = evidence.unannounced.extract_if(.., |_, at| now >= *at + self.timing.event_delay()).last();
        if let Some((service, _)) = overdue {
            evidence.missed = Some((service, now));
            evidence.heard_at = None;
        }
        let is_heard = evidence.heard_at.is_some_and(|at| now < at + LONGEST_SILENCE);
        // Where only some events are lost, the next that arrives must not end the polling.
        evidence.missed.take_if(|(_, at)| is_heard && now >= *at + self.timing.drift * 3);
        Some(match (evidence.queue.as_ref()?, &evidence.missed) {
            (Err(problem), _) => FeedState::Unreachable(problem.clone()),
            (Ok(()), Some((service, _))) => FeedState::Missed(service.clone()),
            (Ok(()), None) if is_heard => FeedState::Arriving,
            (Ok(()), None) => FeedState::Awaited,
        })
    }
}

/// Those of one account and region, for as long as their queues are read.
#[derive(Default)]
pub struct Feeds(Mutex<Vec<Weak<Feed>>>);

impl Feeds {
    pub(super) fn add(&self, feed: &Arc<Feed>) {
        let mut feeds = self.0.lock();
        feeds.retain(|known| known.strong_count() > 0);
        feeds.push(Arc::downgrade(feed));
    }

    fn all(&self) -> Vec<Arc<Feed>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn of(&self, cluster: &str) -> impl Iterator<Item = Arc<Feed>> {
        self.all().into_iter().filter(move |feed| feed.cluster == cluster)
    }

    pub fn note_event(&self, cluster: &str) {
        self.of(cluster).for_each(|feed| feed.note_event(Instant::now()));
    }

    pub fn note_task_event(&self, cluster: &str, service: &str) {
        self.of(cluster).for_each(|feed| feed.note_task_event(service, Instant::now()));
    }

    /// A read has found that a service's tasks are not what they were at `last_read`.
    pub(super) fn note_change(&self, cluster: &str, service: &str, last_read: Instant) {
        self.of(cluster).for_each(|feed| feed.note_change(service, last_read, Instant::now()));
    }

    /// The clusters whose events are arriving.
    pub(super) fn announced_clusters(&self, now: Instant) -> Vec<String> {
        let arriving = self.all().into_iter().filter(|feed| feed.state(now) == Some(FeedState::Arriving));
        arriving.map(|feed| feed.cluster.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, Debug)]
    enum Step {
        Event,
        /// With the second of the read before.
        Change(u64),
        Steady,
        QueueFails,
        QueueAnswers,
    }

    #[test]
    fn events_are_relied_on_only_while_they_announce_every_change() {
        use FeedState::{Arriving, Awaited};
        use Step::*;
        let missed = || FeedState::Missed("web".into());
        // Whether they arrived before a restart, what happens at which second, when it is asked, and the answer.
        let cases = [
            (false, vec![], 60, Awaited),
            (false, vec![(1, Event), (2, Steady)], 60, Awaited),
            (false, vec![(1, Event), (2, Change(0))], 3, Arriving),
            (false, vec![(2, Change(0)), (20, Event)], 60, Arriving),
            (true, vec![], 60, Arriving),
            (true, vec![(1, Event), (3, Change(2)), (90, Change(25))], 200, Arriving),
            (true, vec![(2, Change(0))], 20, Arriving),
            (true, vec![(2, Change(0))], 40, missed()),
            (true, vec![(1, Event), (300, Change(2))], 340, missed()),
            (true, vec![(2, Change(0)), (40, Steady)], 5000, missed()),
            (true, vec![(2, Change(0)), (100, Event), (101, Change(90))], 200, missed()),
            (true, vec![(2, Change(0)), (100, Event), (101, Change(90))], 1100, Arriving),
            (true, vec![(1, QueueFails)], 2, FeedState::Unreachable("denied".into())),
            (true, vec![(1, QueueFails), (2, Change(0)), (90, QueueAnswers)], 200, Arriving),
            (true, vec![], 50_000, Awaited),
            (true, vec![(20_000, Steady)], 50_000, Arriving),
        ];
        for (was_arriving, steps, asked, expected) in cases {
            let feed = Feed::new("prod", was_arriving, Timing::default());
            let start = Instant::now();
            let at = |second| start + Duration::from_secs(second);
            assert_eq!(feed.state(start), None);
            feed.note_queue(Ok(()));
            for &(second, step) in &steps {
                feed.state(at(second));
                match step {
                    Event => feed.note_task_event("web", at(second)),
                    Change(last_read) => feed.note_change("web", at(last_read), at(second)),
                    Steady => feed.note_event(at(second)),
                    QueueFails => drop(feed.note_queue(Err("denied".into()))),
                    QueueAnswers => drop(feed.note_queue(Ok(()))),
                }
            }
            assert_eq!(feed.state(at(asked)), Some(expected), "{steps:?}, asked at {asked}");
        }
    }
}

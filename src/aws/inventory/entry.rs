//! What is known about one key, and whether it can be trusted.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::{Read, Record, Unread, Watch};
use crate::aws::{AwsError, Class};

/// A passing error is not worth a change of status.
const FAILURES_BEFORE_REPORT: u32 = 3;

pub struct Entry<T> {
    reading: Option<Reading<T>>,
    /// Reads begun earlier cannot be trusted.
    valid_from: Option<Instant>,
    writers: u32,
    /// Set from a write until a read shows its result.
    dirty: Option<Dirty<T>>,
    /// Set while reads contradict the reading: one begun after this is believed.
    disputed_until: Option<Instant>,
    error: Option<AwsError>,
    /// Reads in a row that failed or did not show a write.
    misses: u32,
    /// Someone was told to wait, and has to be woken even if nothing changes.
    awaited: bool,
    watchers: Vec<Watcher>,
}

struct Watcher {
    watch: Weak<Watch>,
    every: Option<Duration>,
    awaits_first_reading: bool,
}

impl Watcher {
    fn is_alive(&self) -> bool {
        self.watch.strong_count() > 0
    }
}

struct Reading<T> {
    value: Option<Arc<T>>,
    at: Instant,
}

struct Dirty<T> {
    before: Option<Arc<T>>,
    /// Until then, a read that still shows `before` is taken to lag. None if nothing was changed.
    doubt_until: Option<Instant>,
}

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self {
            reading: None,
            valid_from: None,
            writers: 0,
            dirty: None,
            disputed_until: None,
            error: None,
            misses: 0,
            awaited: false,
            watchers: Vec::new(),
        }
    }
}

impl<T: Record> Entry<T> {
    pub fn get(&mut self, not_before: Option<Instant>) -> Read<Option<Arc<T>>> {
        let usable = self.reading.as_ref().filter(|reading| self.dirty.is_none() && Some(reading.at) >= not_before);
        match (&self.error, usable) {
            (Some(error), _) => Err(Unread::Failed(error.clone())),
            (None, Some(reading)) => Ok(reading.value.clone()),
            (None, None) => {
                self.awaited = true;
                Err(Unread::Pending)
            }
        }
    }

    pub fn watch(&mut self, watch: &Arc<Watch>, every: Option<Duration>) {
        let weak = Arc::downgrade(watch);
        // Thousands share an entry such as the cluster's, so only the newest are searched.
        if let Some(known) = self.watchers.iter_mut().rev().take(8).find(|known| known.watch.ptr_eq(&weak)) {
            known.every = known.every.into_iter().chain(every).min();
            return;
        }
        if self.watchers.len() == self.watchers.capacity() {
            self.drop_gone_watchers();
            self.watchers.reserve_exact(self.watchers.len() + 1);
        }
        let awaits_first_reading = self.reading.is_none() && self.error.is_none() && self.dirty.is_none();
        if awaits_first_reading {
            watch.await_first_reading();
        }
        self.watchers.push(Watcher { watch: weak, every, awaits_first_reading });
    }

    fn drop_gone_watchers(&mut self) {
        self.watchers.retain(Watcher::is_alive);
    }

    pub fn is_wanted(&mut self) -> bool {
        self.drop_gone_watchers();
        !self.watchers.is_empty() || self.dirty.is_some()
    }

    pub fn is_dirty(&self) -> bool {
        self.dirty.is_some()
    }

    pub fn is_being_written(&self) -> bool {
        self.writers > 0
    }

    /// The shortest interval at which anyone follows it.
    pub fn followed_every(&self) -> Option<Duration> {
        self.watchers.iter().filter(|it| it.is_alive()).filter_map(|it| it.every).min()
    }

    pub fn read_at(&self) -> Option<Instant> {
        self.reading.as_ref().map(|reading| reading.at)
    }

    /// How long to wait before reading again, if the last read settled nothing.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.misses > 0).then(|| Duration::from_millis(100) * 2u32.pow(self.misses.min(10)))
    }

    pub fn begin_write(&mut self) {
        self.writers += 1;
        self.awaited = true;
        let before = self.reading.as_ref().and_then(|reading| reading.value.clone());
        self.dirty.get_or_insert(Dirty { before, doubt_until: None });
    }

    pub fn end_write(&mut self, now: Instant, doubt_until: Option<Instant>) {
        self.writers -= 1;
        self.valid_from = Some(now);
        self.misses = 0;
        if let Some(dirty) = &mut self.dirty {
            dirty.doubt_until = dirty.doubt_until.max(doubt_until);
        }
    }

    /// If a read is not to be believed yet, when to read again. AWS may leave something out of a
    /// reply, so a loss that nobody expects has to last for `span`. With `any_change` so does any
    /// other change, which may be the loss of a part.
    pub fn dispute(&mut self, begun: Instant, value: Option<&T>, any_change: bool, span: Duration) -> Option<Instant> {
        let known = self.reading.as_ref()?.value.as_deref()?;
        let is_suspect = Some(known) != value && (value.is_none() || any_change || self.disputed_until.is_some());
        if !is_suspect || self.dirty.is_some() || self.followed_every().is_some_and(|every| every <= span) {
            return None;
        }
        Some(*self.disputed_until.get_or_insert_with(|| Instant::now() + span)).filter(|until| begun < *until)
    }

    /// Takes the result of a read, and returns whom to wake.
    pub fn record(&mut self, begun: Instant, now: Instant, result: Result<Option<T>, AwsError>) -> Vec<Arc<Watch>> {
        if self.writers > 0 || Some(begun) < self.valid_from {
            return Vec::new();
        }
        let changed = match result {
            Ok(value) if self.lags(value.as_ref(), now) => {
                self.misses += 1;
                false
            }
            Ok(value) => {
                self.valid_from = Some(begun);
                self.accept(value, now)
            }
            Err(error) => self.fail(error),
        };
        if changed { self.end_wait() } else { Vec::new() }
    }

    /// Takes a value that needs no read to confirm it, and returns whom to wake.
    pub fn set(&mut self, value: T, now: Instant) -> Vec<Arc<Watch>> {
        self.valid_from = Some(now);
        if self.writers == 0 && self.accept(Some(value), now) { self.end_wait() } else { Vec::new() }
    }

    fn end_wait(&mut self) -> Vec<Arc<Watch>> {
        self.awaited = false;
        let has_failed = self.error.is_some();
        let woken = self.watchers.iter_mut().filter_map(|watcher| {
            let watch = watcher.watch.upgrade()?;
            let awaits_others = std::mem::take(&mut watcher.awaits_first_reading) && !watch.note_first_reading();
            (has_failed || !awaits_others).then_some(watch)
        });
        woken.collect()
    }

    fn lags(&self, value: Option<&T>, now: Instant) -> bool {
        self.dirty.as_ref().filter(|dirty| Some(now) < dirty.doubt_until).is_some_and(|dirty| {
            match (value, &dirty.before) {
                (Some(value), Some(before)) => !value.shows_write(before),
                (value, before) => value.is_none() && before.is_none(),
            }
        })
    }

    fn accept(&mut self, value: Option<T>, now: Instant) -> bool {
        let same = self.reading.take().filter(|known| known.value.as_deref() == value.as_ref());
        let changed = same.is_none() || self.awaited || self.error.is_some();
        self.reading = Some(Reading { value: same.map_or_else(|| value.map(Arc::new), |known| known.value), at: now });
        (self.dirty, self.disputed_until, self.error, self.misses) = (None, None, None, 0);
        changed
    }

    fn fail(&mut self, error: AwsError) -> bool {
        self.misses += 1;
        let reportable = match error.class() {
            Class::Throttled => false,
            Class::Unanswered | Class::Transient => self.misses >= FAILURES_BEFORE_REPORT,
            _ => true,
        };
        reportable && self.error.replace(error.clone()) != Some(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::Aws;

    #[derive(Debug, PartialEq)]
    struct Version(u32);

    impl Record for Version {
        type Key = ();
        const NAME: &'static str = "versions";
        const BATCH: usize = 1;

        async fn read(_: &Aws, _: &[()]) -> crate::aws::Result<Vec<((), Self)>> {
            Ok(Vec::new())
        }
    }

    /// An entry that held version 1, and was written from second 1 to second 2 with doubt until 10.
    fn written() -> (Entry<Version>, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let at = move |second| start + Duration::from_secs(second);
        let mut entry = Entry::default();
        entry.record(at(0), at(0), Ok(Some(Version(1))));
        entry.begin_write();
        entry.end_write(at(2), Some(at(10)));
        (entry, at)
    }

    fn known(version: u32) -> Read<Option<Arc<Version>>> {
        Ok(Some(Arc::new(Version(version))))
    }

    #[test]
    fn a_write_is_pending_until_a_later_read_shows_it() {
        let (mut entry, at) = written();
        entry.record(at(3), at(3), Ok(Some(Version(1))));
        assert_eq!(entry.get(None), Err(Unread::Pending));
        entry.record(at(4), at(4), Ok(Some(Version(2))));
        assert_eq!(entry.get(None), known(2));
    }

    #[test]
    fn a_read_begun_before_the_write_ended_is_dropped() {
        let (mut entry, at) = written();
        entry.record(at(1), at(3), Ok(None));
        assert_eq!(entry.get(None), Err(Unread::Pending));
        entry.record(at(4), at(4), Ok(Some(Version(2))));
        entry.record(at(3), at(5), Ok(Some(Version(1))));
        assert_eq!(entry.get(None), known(2));
    }

    #[test]
    fn a_write_that_never_shows_is_given_up_on() {
        let (mut entry, at) = written();
        entry.record(at(11), at(11), Ok(Some(Version(1))));
        assert_eq!(entry.get(None), known(1));
    }

    #[test]
    fn a_failed_read_is_never_taken_for_absence() {
        let (mut entry, at) = written();
        let denied = AwsError::reported(Class::Denied, "reading", "AccessDenied", "no");
        entry.record(at(11), at(11), Err(denied.clone()));
        assert_eq!(entry.get(None), Err(Unread::Failed(denied)));
    }

    #[test]
    fn a_loss_that_nobody_expects_is_believed_once_it_has_lasted() {
        let (mut entry, at) = written();
        let span = Duration::from_secs(3600);
        assert_eq!(entry.dispute(at(3), None, false, span), None, "a write explains it");
        entry.record(at(3), at(3), Ok(Some(Version(2))));

        assert_eq!(entry.dispute(at(4), Some(&Version(3)), false, span), None);
        let until = entry.dispute(at(4), None, false, span).unwrap();
        assert_eq!(entry.dispute(at(5), Some(&Version(3)), false, span), Some(until));
        assert_eq!(entry.get(None), known(2));
        assert_eq!(entry.dispute(until, None, false, span), None);
    }

    #[test]
    fn only_a_change_wakes_a_watcher() {
        let (mut entry, at) = written();
        let watch = Watch::new(|| ());
        entry.watch(&watch, None);
        let woken = [(3, 2), (4, 2), (5, 3)]
            .map(|(second, version)| entry.record(at(second), at(second), Ok(Some(Version(version)))).len());
        assert_eq!(woken, [1, 0, 1]);
    }

    #[test]
    fn of_several_first_readings_the_last_wakes_and_so_does_a_failure_or_a_change() {
        let (watch, now) = (Watch::new(|| ()), Instant::now());
        let mut entries = [(); 4].map(|()| Entry::default());
        entries.iter_mut().for_each(|entry| entry.watch(&watch, None));
        let denied = AwsError::reported(Class::Denied, "reading", "AccessDenied", "no");

        let reads = [(0, Ok(None)), (1, Err(denied)), (0, Ok(Some(Version(1)))), (2, Ok(None)), (3, Ok(None))];
        assert_eq!(reads.map(|(entry, result)| entries[entry].record(now, now, result).len()), [0, 1, 1, 0, 1]);
    }
}

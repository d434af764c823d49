use super::*;
use crate::aws::Aws;

const LAG: Duration = Duration::from_secs(8);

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

/// An entry that held version 1, and the start of its time.
struct Case(Entry<Version>, Instant);

impl Case {
    fn new() -> Self {
        let mut case = Self(Entry::default(), Instant::now());
        case.read(0, Some(1));
        case
    }

    /// Version 2 was written at second 2, so reads may lag until second 10.
    fn written() -> Self {
        let mut case = Self::new();
        case.write(2, 2);
        case
    }

    fn at(&self, second: u64) -> Instant {
        self.1 + Duration::from_secs(second)
    }

    fn write(&mut self, second: u64, version: u32) {
        let check = move |found: Option<&Version>| found == Some(&Version(version));
        self.0.expect(
            Expectation::Holds(Check { part: Some("number".into()), holds: Box::new(check) }),
            self.at(second),
            LAG,
        );
    }

    fn reading(&self, second: u64, version: Option<u32>) -> Read<Version> {
        Read { begun: self.at(second), current_at: self.at(second), result: Ok(version.map(Version)) }
    }

    /// Says how many it wakes.
    fn read(&mut self, second: u64, version: Option<u32>) -> usize {
        self.0.record(self.reading(second, version)).len()
    }

    fn version(&self) -> Eventually<Option<u32>> {
        Ok(Demand::default().judge(&self.0.answer())?.map(|version| version.0))
    }
}

fn denied() -> AwsError {
    AwsError::reported(Class::Denied, "reading", "AccessDenied", "no")
}

#[test]
fn after_a_write_only_a_read_that_shows_it_is_believed() {
    type Reads = &'static [(u64, Option<u32>)];
    let cases: [(&str, Reads, Eventually<Option<u32>>); 7] = [
        ("none yet", &[], Err(NotYet::Reading)),
        ("lagging", &[(3, Some(1)), (4, None)], Err(NotYet::Reading)),
        ("caught up", &[(3, Some(1)), (4, Some(2))], Ok(Some(2))),
        ("begun before the write ended", &[(1, Some(2))], Err(NotYet::Reading)),
        ("back in time", &[(3, Some(2)), (4, Some(1))], Ok(Some(2))),
        ("overtaken by a later read", &[(12, Some(3)), (11, Some(2))], Ok(Some(3))),
        ("never shown", &[(11, Some(1))], Ok(Some(1))),
    ];
    for (name, reads, expected) in cases {
        let mut case = Case::written();
        for (second, version) in reads {
            case.read(*second, *version);
        }
        assert_eq!(case.version(), expected, "{name}");
    }
}

#[test]
fn a_write_replaces_what_was_expected_of_the_one_before() {
    let mut case = Case::written();
    case.read(3, Some(2));
    case.write(4, 1);
    case.read(5, Some(1));
    assert_eq!(case.version(), Ok(Some(1)));
}

#[test]
fn an_amendment_shows_at_once_and_in_each_read_that_may_lag() {
    let mut case = Case::new();
    let at_least_five = |found: Option<&Version>| Version(found.map_or(5, |version| version.0.max(5)));
    case.0.expect(Expectation::Amended(Box::new(at_least_five)), case.at(2), LAG);
    assert_eq!(case.version(), Ok(Some(5)));
    for (second, expected) in [(3, 5), (11, 1)] {
        case.read(second, Some(1));
        assert_eq!(case.version(), Ok(Some(expected)));
    }
}

#[test]
fn a_slow_read_shows_nothing_that_happened_after_it_began() {
    let mut case = Case::new();
    case.0.record(Read { current_at: case.at(60), ..case.reading(1, Some(1)) });
    let judged = |demand: Demand| demand.judge(&case.0.answer()).map(drop);
    assert_eq!(judged(Demand { since: Some(case.at(2)), ..Demand::default() }), Err(NotYet::Reading));
    assert_eq!(judged(Demand { current_at: Some(case.at(50)), ..Demand::default() }), Ok(()));
}

#[test]
fn a_read_that_is_dropped_leaves_its_entry_awaited() {
    let mut case = Case::new();
    case.read(5, Some(1));
    case.0.is_awaited = true;
    case.read(4, Some(1));
    assert!(case.0.is_awaited);
}

#[test]
fn a_failed_read_is_never_taken_for_absence() {
    let mut case = Case::written();
    case.0.record(Read { result: Err(denied()), ..case.reading(11, None) });
    assert_eq!(case.version(), Err(NotYet::Unreadable(denied())));
}

#[test]
fn a_loss_that_nobody_expects_is_believed_once_it_has_lasted() {
    let mut case = Case::written();
    let dispute = |case: &mut Case, second, version| {
        let read = case.reading(second, version);
        case.0.dispute(&read, false, Duration::from_secs(100))
    };
    assert_eq!(dispute(&mut case, 3, None), None, "a write explains it");
    case.read(3, Some(2));
    assert_eq!(dispute(&mut case, 4, Some(3)), None);
    assert_eq!(dispute(&mut case, 4, None), Some(case.at(104)));
    assert_eq!(dispute(&mut case, 5, Some(3)), Some(case.at(104)));
    assert_eq!(case.version(), Ok(Some(2)));
    assert_eq!(dispute(&mut case, 104, None), None);
}

#[test]
fn only_a_change_wakes_a_subscriber() {
    let mut case = Case::written();
    let subscription = Subscription::new(|| ());
    case.0.subscribe(&subscription, Demand::default());
    assert_eq!([(3, 2), (4, 2), (15, 3)].map(|(second, version)| case.read(second, Some(version))), [1, 0, 1]);
}

#[test]
fn of_several_first_readings_the_last_wakes_and_so_does_a_failure_or_a_change() {
    let subscription = Subscription::new(|| ());
    let now = Instant::now();
    let mut entries = [(); 4].map(|()| Entry::default());
    entries.iter_mut().for_each(|entry| entry.subscribe(&subscription, Demand::default()));
    let reads = [(0, Ok(None)), (1, Err(denied())), (0, Ok(Some(Version(1)))), (2, Ok(None)), (3, Ok(None))];
    let woken = reads.map(|(entry, result)| entries[entry].record(Read { begun: now, current_at: now, result }).len());
    assert_eq!(woken, [0, 1, 1, 0, 1]);
}

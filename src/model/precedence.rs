//! Which rule wins a request that several match, as bands of priorities. A load balancer tries low numbers first.
//!
//! A listener's range is cut into equal parts, one for each kind of host and depth of path. A plain rule takes the
//! lowest free number of its part, as it has in every release. The rest of a part is for the rules that stand just
//! behind those, and then for the rules that stand just ahead of the next part's.

use std::ops::RangeInclusive;

use super::filter::Filter;
use crate::api::Priorities;

/// Each depth of path has its own band of priorities, so there has to be a deepest.
pub const MAX_PATH_SEGMENTS: usize = 15;
const DEPTHS: i32 = MAX_PATH_SEGMENTS as i32 + 1;
const PARTS: i32 = 3 * DEPTHS;
/// A part is cut into this many slices, if each then has [`LEAST_SLICE`] numbers.
const SLICES: i32 = 16;
const LEAST_SLICE: i32 = 10;
/// Matches with more conditions than this have the same rank.
const MOST_CONDITIONS: usize = 4;

pub const WHOLE_RANGE: Priorities = Priorities { from: 1, to: 50_000 };
/// How many priorities it takes to have any rank but [`Rank::Plain`].
pub const LEAST_FOR_RANKS: i32 = PARTS * SLICES * LEAST_SLICE;

/// The order of rules with the same kind of host and depth of path. The first wins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rank {
    /// With this many conditions, of which more win.
    Filtered(usize),
    /// It asks for a login, or keeps requests from getting round one.
    Protecting,
    Plain,
    /// The environment's, for what no route answers on the listener.
    Fallback,
}

impl Rank {
    pub fn of(filter: &Filter, protects: bool) -> Self {
        match filter.conditions() {
            0 if protects => Self::Protecting,
            0 => Self::Plain,
            count => Self::Filtered(count.min(MOST_CONDITIONS)),
        }
    }

    /// The rank that wins over this one.
    pub fn ahead(self) -> Self {
        match self {
            Self::Filtered(count) => Self::Filtered(count + 1),
            Self::Protecting => Self::Filtered(1),
            Self::Plain | Self::Fallback => Self::Protecting,
        }
    }

    /// Its slices, counted from the start of its own part.
    fn slices(self) -> RangeInclusive<i32> {
        match self {
            Self::Filtered(count) => {
                let slice = -2 - count.min(MOST_CONDITIONS + 1) as i32;
                slice..=slice
            }
            Self::Protecting => -2..=-1,
            Self::Plain => 0..=6,
            Self::Fallback => 7..=8,
        }
    }
}

pub fn depth(path: &str) -> usize {
    path.split('/').filter(|segment| !segment.is_empty()).count()
}

pub fn has_ranks(range: Priorities) -> bool {
    range.to - range.from + 1 >= LEAST_FOR_RANKS
}

/// The share of `range` for rules of one precedence.
pub fn band(range: Priorities, host: Option<&String>, path: &str, rank: Rank) -> RangeInclusive<i32> {
    let by_host = host.map_or(2, |host| i32::from(host.starts_with('*')));
    let index = by_host * DEPTHS + (MAX_PATH_SEGMENTS - depth(path).min(MAX_PATH_SEGMENTS)) as i32;
    let width = (range.to - range.from + 1) / PARTS;
    let first = range.from + index * width;
    let (slice, slices) = (width / SLICES, rank.slices());
    // Nothing comes before the first part.
    if !has_ranks(range) || (index == 0 && *slices.start() < 0) {
        return first..=first + width - 1;
    }
    first + slices.start() * slice..=first + (slices.end() + 1) * slice - 1
}

/// Whether a rule for the path `prefix` gets every request that one for `path` does.
pub fn includes_path(prefix: &str, path: &str) -> bool {
    path.strip_prefix(prefix.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// In a rule, a wildcard stands for any number of labels.
pub fn covers(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix))
}

/// Whether `narrow` is a wildcard that stands for only some of the hosts that `wide` does.
pub fn is_narrower_wildcard(narrow: &str, wide: &str) -> bool {
    narrow != wide && narrow.starts_with('*') && covers(wide, narrow)
}

/// Whether a host is a wildcard below a subdomain, such as `*.eu.example.com`.
pub fn may_have_wider_wildcard(host: &str) -> bool {
    host.starts_with('*') && host.matches('.').count() > 2
}

/// Whether a rule for `patterns` gets every request for `host`. No patterns, and no host, stand for any.
pub fn includes_host(patterns: &[String], host: Option<&String>) -> bool {
    patterns.is_empty() || host.is_some_and(|host| patterns.iter().any(|pattern| covers(pattern, host)))
}

/// The hosts that two rules both get requests for, if there are any. An empty list stands for every host.
pub fn common_hosts(one: &[String], other: &[String]) -> Option<Vec<String>> {
    let mut common = Vec::from_iter(one.iter().filter(|host| includes_host(other, Some(host))).cloned());
    common.extend(other.iter().filter(|host| !one.contains(host) && includes_host(one, Some(host))).cloned());
    (!common.is_empty() || (one.is_empty() && other.is_empty())).then_some(common)
}

/// The path that two rules both get requests for, if there is one.
pub fn common_path<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    if includes_path(one, other) { Some(other) } else { includes_path(other, one).then_some(one) }
}

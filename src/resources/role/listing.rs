//! When to list all of an account's roles, in place of reading ours one by one.
//!
//! The listing has everyone's roles with their policies, so it may be slow, or not allowed.

use std::time::Duration;

use tokio::time::Instant;

/// The three possible roles of each of ten services.
const SMALL_FLEET: usize = 30;
/// About what it takes to read one role within our share of IAM's rate limit.
const TIME_PER_ROLE: Duration = Duration::from_millis(250);
const LEAST_TIME_LIMIT: Duration = Duration::from_secs(5);
/// After this long, a listing that was slow or failed gets another try.
const REMEMBERED: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct ListingHistory {
    /// The most roles that were asked for at once, which a sweep makes the size of the fleet.
    most_roles: usize,
    /// When the last listing ended, and how long it took or would have taken.
    last: Option<(Instant, Duration)>,
}

impl ListingHistory {
    /// How long to wait for a listing that is to find this many roles, if one is worth trying.
    pub fn time_limit(&mut self, roles: usize, now: Instant) -> Option<Duration> {
        self.most_roles = self.most_roles.max(roles);
        let one_by_one = TIME_PER_ROLE.saturating_mul(roles.try_into().unwrap_or(u32::MAX));
        let is_slower = self.last.is_some_and(|(at, took)| now < at + REMEMBERED && took >= one_by_one);
        (self.most_roles > SMALL_FLEET && !is_slower).then(|| one_by_one.max(LEAST_TIME_LIMIT))
    }

    pub fn note(&mut self, took: Duration, now: Instant) {
        self.last = Some((now, took));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_fleet_lists_and_only_while_that_is_quicker() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        // The fleet's size, what the last listing took, the seconds since, the roles wanted, and the time limit.
        let cases = [
            (30, None, 0, 30, None),
            (400, None, 0, 400, Some(100)),
            (400, None, 0, 1, Some(5)),
            (400, Some(seconds(2)), 0, 1, None),
            (400, Some(seconds(2)), 0, 40, Some(10)),
            (400, Some(Duration::MAX), 60, 400, None),
            (400, Some(Duration::MAX), 3600, 400, Some(100)),
        ];
        for (fleet, took, since, roles, limit) in cases {
            let mut history = ListingHistory { most_roles: fleet, last: took.map(|took| (start, took)) };
            let found = history.time_limit(roles, start + seconds(since));
            assert_eq!(found, limit.map(seconds), "{fleet} {took:?} {since} {roles}");
        }
    }
}

//! Which certificates an environment gets from ACM, and how often it may ask.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::environment::Zone;
use super::names::digest;

/// ACM's default quota for one certificate.
const MAX_NAMES: usize = 10;
/// ACM's limit for a certificate's first name.
const MAX_FIRST_NAME: usize = 64;
/// Up to this many names each have a certificate of their own, so that they cannot hold each other up.
const SEPARATE: usize = 10;

pub type Names = BTreeSet<String>;

/// A name in a certificate, with the public zone that validates it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuedName {
    pub name: String,
    pub zone_id: String,
    pub zone: String,
}

impl IssuedName {
    /// A wildcard, which its siblings share, unless the host is the zone itself.
    pub fn of(host: &str, zone: &Zone) -> Self {
        let name = match host.split_once('.') {
            Some((_, parent)) if host != zone.domain => format!("*.{parent}"),
            _ => host.into(),
        };
        Self { name, zone_id: zone.id.clone(), zone: zone.domain.clone() }
    }
}

/// A certificate's wildcard stands for exactly one label.
pub fn covers(names: &Names, host: &str) -> bool {
    names.contains(host) || host.split_once('.').is_some_and(|(_, parent)| names.contains(&format!("*.{parent}")))
}

/// What a certificate with these names is called in status.
pub fn title(names: &Names) -> String {
    match names.iter().exactly_one() {
        Ok(only) => only.clone(),
        Err(mut all) => format!("{}+{}", all.next().map_or("", String::as_str), digest(names, 6)),
    }
}

/// The most certificates that these names take up on a listener.
pub fn most_needed<'a>(names: impl Iterator<Item = &'a IssuedName>) -> usize {
    let by_zone = names.counts_by(|it| &it.zone_id);
    let bundles: usize = by_zone.values().map(|count| count.div_ceil(MAX_NAMES)).sum();
    by_zone.values().sum::<usize>().min(SEPARATE + bundles)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Issued,
    Pending,
    /// For good. Only another certificate can mend it.
    Failed,
}

/// One of the environment's certificates.
#[derive(Clone, Debug, PartialEq)]
pub struct Owned {
    pub arn: String,
    pub names: Names,
    pub state: State,
}

impl Owned {
    /// Of several certificates for one name, the least is used. Every reader comes to the same choice.
    pub fn preference(&self) -> impl Ord + use<> {
        (self.state, std::cmp::Reverse(self.names.len()), self.arn.clone())
    }
}

/// The issued certificate that serves a name.
pub fn serving<'a>(owned: &'a [Owned], name: &str) -> Option<&'a Owned> {
    owned.iter().filter(|it| it.state == State::Issued && it.names.contains(name)).min_by_key(|it| it.preference())
}

/// The names of each certificate that the environment is to have. Those that it has are kept wherever they will do.
pub fn choose(wanted: &BTreeSet<IssuedName>, owned: &[Owned]) -> Vec<Names> {
    let mut chosen = BTreeSet::new();
    let mut missing = Vec::new();
    for issued in wanted.iter().unique_by(|it| &it.name) {
        let having = owned.iter().filter(|it| it.names.contains(&issued.name));
        match having.min_by_key(|it| it.preference()) {
            Some(best) => {
                // Any of its names may be why it failed, so each is tried alone.
                chosen.insert(if best.state == State::Failed { alone(issued) } else { best.names.clone() });
            }
            None => missing.push(issued),
        }
    }
    if chosen.len() + missing.len() <= SEPARATE {
        return chosen.into_iter().chain(missing.into_iter().map(alone)).unique().collect();
    }
    // A zone that is not delegated holds up a whole certificate, so none has names from two.
    let mut new = Vec::new();
    for (_, missing) in &missing.into_iter().sorted_by_key(|it| &it.zone_id).chunk_by(|it| &it.zone_id) {
        let missing = missing.collect_vec();
        let mut open = missing.iter().map(|it| alone(it)).collect_vec();
        open.extend(to_absorb(&missing[0].zone_id, wanted, owned));
        new.extend(pack(open, missing.len()));
    }
    chosen.into_iter().chain(new).collect()
}

/// A name that is too long to come first is led by its zone's.
fn alone(issued: &IssuedName) -> Names {
    let lead = (issued.name.len() > MAX_FIRST_NAME).then(|| issued.zone.clone());
    lead.into_iter().chain([issued.name.clone()]).collect()
}

/// The wanted names of each issued certificate of a zone, the smallest first. A new one that has room replaces them.
fn to_absorb(zone_id: &str, wanted: &BTreeSet<IssuedName>, owned: &[Owned]) -> Vec<Names> {
    let mut by_certificate = BTreeMap::<_, Names>::new();
    for issued in wanted.iter().filter(|it| it.zone_id == zone_id) {
        let is_moving = owned.iter().any(|it| it.state == State::Pending && it.names.contains(&issued.name));
        if !is_moving && let Some(certificate) = serving(owned, &issued.name) {
            by_certificate.entry(&certificate.arn).or_default().extend(alone(issued));
        }
    }
    by_certificate.into_values().sorted_by_key(|names| (names.len(), names.clone())).collect()
}

/// Puts the first `needed` sets into as few certificates as will hold them, and the others where they fit.
fn pack(sets: Vec<Names>, needed: usize) -> Vec<Names> {
    let mut packed = Vec::<Names>::new();
    for (index, names) in sets.into_iter().enumerate() {
        match packed.iter_mut().find(|certificate| (&**certificate | &names).len() <= MAX_NAMES) {
            Some(certificate) => certificate.extend(names),
            None if index < needed => packed.push(names),
            None => {}
        }
    }
    packed
}

/// What an environment has asked for. It is stored before each request, so that no crash or loop gets round it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Requests {
    /// Each request moves it on by [`Self::COST`].
    paid_until: Timestamp,
    /// By their names between spaces, when the certificates that have yet to be seen were first asked for.
    open: BTreeMap<String, Timestamp>,
}

impl Requests {
    /// That comes to about 1,600 of the 5,000 that ACM allows in a year.
    const COST: SignedDuration = SignedDuration::from_hours(6);
    const BURST: i32 = 150;
    /// For this long, ACM answers a repeated token with the same certificate.
    const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(55);

    /// They count as pending, so that a new name does not change what is being asked for.
    pub fn under_way(&self, now: Timestamp) -> impl Iterator<Item = Owned> {
        let open = self.open.iter().filter(move |(_, since)| now.duration_since(**since) < Self::TOKEN_LIFETIME);
        open.map(|(names, _)| Owned {
            arn: String::new(),
            names: names.split(' ').map(Into::into).collect(),
            state: State::Pending,
        })
    }

    /// Notes the requests for those of `missing` that the budget allows.
    pub fn after(&self, missing: &[&Names], now: Timestamp) -> Self {
        let mut next = Self { open: BTreeMap::new(), ..*self };
        for key in missing.iter().map(|names| names.iter().join(" ")) {
            if let Some(since) = self.open.get(&key).filter(|since| now.duration_since(**since) < Self::TOKEN_LIFETIME)
            {
                next.open.insert(key, *since);
            } else if next.allows_one_from() <= now {
                next.paid_until = next.paid_until.max(now).saturating_add(Self::COST).unwrap_or(Timestamp::MAX);
                next.open.insert(key, now);
            }
        }
        next
    }

    pub fn allows_one_from(&self) -> Timestamp {
        self.paid_until.saturating_sub(Self::COST * (Self::BURST - 1)).unwrap_or_default()
    }

    /// What makes the request for a certificate the same one however often it is sent, if it may be sent.
    pub fn token(&self, names: &Names, owner: &impl Serialize) -> Option<String> {
        Some(digest(&(owner, self.open.get_key_value(&names.iter().join(" "))?), 32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_label() {
        let names = BTreeSet::from(["*.example.test", "shop.other.test"].map(String::from));
        let cases = [
            ("api.example.test", true),
            ("*.example.test", true),
            ("shop.other.test", true),
            ("example.test", false),
            ("api.eu.example.test", false),
            ("*.eu.example.test", false),
            ("*.other.test", false),
            ("api.badexample.test", false),
        ];
        for (host, is_covered) in cases {
            assert_eq!(covers(&names, host), is_covered, "{host}");
        }
    }
}

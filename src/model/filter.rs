//! A route's `match`: what a request has to have beside its host and path.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde::Serialize;

use super::firewall;
use crate::api::{NamedValues, RouteMatch};

/// A header or a query parameter, with the values that it may have.
pub type Named = (String, BTreeSet<String>);

/// In one spelling, so that two which match the same requests are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    pub headers: BTreeSet<Named>,
    pub query: BTreeSet<Named>,
    pub methods: BTreeSet<String>,
    pub source_cidrs: BTreeSet<String>,
}

/// A load balancer ignores their case.
pub fn named<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Named {
    (name.to_lowercase(), values.into_iter().map(str::to_lowercase).collect())
}

impl Filter {
    pub fn of(given: Option<&RouteMatch>) -> Self {
        let Some(given) = given else {
            return Self::default();
        };
        let each =
            |all: &[NamedValues]| all.iter().map(|it| named(&it.name, it.values.iter().map(|it| &**it))).collect();
        Self {
            headers: each(&given.headers),
            query: each(&given.query),
            methods: given.methods.iter().cloned().collect(),
            source_cidrs: given.source_cidrs.iter().filter_map(|text| firewall::cidr(text).ok()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.conditions() == 0
    }

    pub fn conditions(&self) -> usize {
        let lists = [&self.methods, &self.source_cidrs].into_iter().filter(|list| !list.is_empty()).count();
        self.headers.len() + self.query.len() + lists
    }

    /// The values of all its conditions.
    pub fn values(&self) -> impl Iterator<Item = &String> {
        let named = self.headers.iter().chain(&self.query).flat_map(|(_, values)| values);
        named.chain(&self.methods).chain(&self.source_cidrs)
    }

    /// Whether it is certain that no ordinary request passes both.
    pub fn excludes(&self, other: &Self) -> bool {
        let is_literal = |values: &BTreeSet<String>| values.iter().all(|value| !value.contains(['*', '?']));
        let differ = |ours: &BTreeSet<Named>, theirs: &BTreeSet<Named>| {
            itertools::iproduct!(ours, theirs)
                .any(|(a, b)| a.0 == b.0 && is_literal(&a.1) && is_literal(&b.1) && a.1.is_disjoint(&b.1))
        };
        let both_have = |a: &BTreeSet<String>, b: &BTreeSet<String>| !a.is_empty() && !b.is_empty();
        let share_a_range =
            itertools::iproduct!(&self.source_cidrs, &other.source_cidrs).any(|(a, b)| ranges_overlap(a, b));
        differ(&self.headers, &other.headers)
            || differ(&self.query, &other.query)
            || (both_have(&self.methods, &other.methods) && self.methods.is_disjoint(&other.methods))
            || (both_have(&self.source_cidrs, &other.source_cidrs) && !share_a_range)
    }
}

pub fn ranges_overlap(a: &str, b: &str) -> bool {
    matches!((a.parse::<IpNet>(), b.parse::<IpNet>()), (Ok(a), Ok(b)) if a.contains(&b) || b.contains(&a))
}

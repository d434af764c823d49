//! The order of wildcard hosts. Those of one depth of path share a band of priorities, in which each stands behind
//! those that are narrower.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::rules::Listing;
use crate::inventory::Eventually;
use crate::model::precedence::is_narrower_wildcard;
use crate::resources::PlanContext;
use crate::resources::rule::{Conditions, LiveRule, WantedRule};

/// Gives a rule its place before it gets its hosts, or it would have the requests of narrower ones in between.
/// Rules only move back, and the widest moves first.
pub(super) fn order(listing: &Listing, wanted: &mut WantedRule, cx: &PlanContext) -> Eventually<()> {
    let Conditions { hosts, paths, band, .. } = wanted.conditions.clone();
    if !hosts.iter().any(|host| host.starts_with('*')) {
        return Ok(());
    }
    let mut others = listing.on_listener(cx)?;
    others.retain(|other| wanted.live.as_ref().is_none_or(|live| live.arn != other.arn));
    let taken: BTreeSet<i32> = others.iter().map(|other| other.priority).collect();
    others.retain(|other| band.contains(&other.priority) && other.paths == paths && other.owner().is_some());

    let narrower = others.iter().filter(|other| is_narrower(&other.hosts, &hosts)).collect_vec();
    let has_to_move = |rule: &LiveRule| {
        others.iter().any(|other| other.priority > rule.priority && is_narrower(&other.hosts, &rule.hosts))
    };
    let first_place = narrower.iter().map(|other| other.priority).max().map(|last| {
        // Narrower rules that have yet to move back need room ahead of this one.
        let room = narrower.iter().filter(|other| has_to_move(other)).count();
        let mut free = (last + 1..=*band.end()).filter(|priority| !taken.contains(priority));
        free.nth(room).unwrap_or(last + 1)
    });
    if let Some(first) = first_place {
        wanted.conditions.band = first..=*band.end();
    }

    let Some(live) = wanted.live.as_ref().filter(|live| wanted.conditions.are_those_of(live)) else {
        return Ok(());
    };
    let place = live.priority.max(first_place.unwrap_or_default());
    let wider_ahead = others.iter().filter(|other| other.priority < place && is_narrower(&hosts, &other.hosts));
    if let Some(wider) = wider_ahead.max_by_key(|other| other.priority) {
        if wider.priority > live.priority {
            // Moving now would hand this rule's requests to the wider one.
            wanted.conditions.band = band;
        }
        wanted.pending.get_or_insert(format!("waits for the rule of {} to move behind it", wider.hosts.join(", ")));
    }
    Ok(())
}

/// Whether `narrow` has a wildcard that one of `wide` includes, and not the other way round too.
fn is_narrower(narrow: &[String], wide: &[String]) -> bool {
    let includes = |wide: &[String], narrow: &[String]| {
        wide.iter().cartesian_product(narrow).any(|(wide, narrow)| is_narrower_wildcard(narrow, wide))
    };
    includes(wide, narrow) && !includes(narrow, wide)
}

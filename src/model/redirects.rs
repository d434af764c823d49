//! The few rules with which an environment redirects the plain HTTP requests of many routes to HTTPS.
//!
//! They stand behind every route's own rule for the same address, so a route that leaves plain HTTP is redirected
//! from the moment at which its plain rule goes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::names::digest;
use super::needs::{Address, BalancerNeeds};
use super::precedence::{Rank, WHOLE_RANGE, band, common_hosts, covers};
use super::stack::Id;
use super::wanted::{Response, Rule, RuleAction, listener_id};

/// The hosts of a rule, in order, and its path.
pub type Scope = (Vec<String>, String);

/// Whether an address on port 80 is one of a scope's own, and not just among those that it matches.
pub(super) fn has_address((hosts, path): &Scope, address: &Address) -> bool {
    address.port == 80
        && address.filter.is_empty()
        && address.path == *path
        && address.host.as_ref().map_or(hosts.is_empty(), |host| hosts.contains(host))
}

/// What is asked of port 80 of one load balancer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// What is to be redirected, and whether HTTPS serves it already.
    pub redirected: BTreeMap<Scope, bool>,
    /// What must not be: it is served over plain HTTP, only over HTTPS, or has no certificate.
    pub exempt: BTreeSet<Address>,
}

impl Demand {
    pub fn add(&mut self, needs: &BalancerNeeds, is_serving: bool, is_covered: impl Fn(&String) -> bool) {
        self.exempt.extend(needs.not_redirected.iter().cloned());
        for (hosts, path) in &needs.redirected {
            let (covered, uncovered): (Vec<_>, Vec<_>) = hosts.iter().cloned().sorted().partition(&is_covered);
            self.exempt.extend(uncovered.into_iter().map(|host| Address::plain(Some(host), path)));
            if !covered.is_empty() || hosts.is_empty() {
                *self.redirected.entry((covered, path.clone())).or_default() |= is_serving;
            }
        }
    }

    pub fn asks_for(&self, address: &Address) -> bool {
        self.redirected.keys().any(|scope| has_address(scope, address))
    }

    /// Whether this address is to be redirected, and that waits for no rollout.
    pub fn is_due(&self, address: &Address) -> bool {
        self.redirected.iter().any(|(scope, is_serving)| *is_serving && has_address(scope, address))
    }

    /// Whether all requests for these hosts may be redirected, whatever their path.
    fn is_clear(&self, hosts: &[String]) -> bool {
        self.exempt.iter().all(|address| common_hosts(hosts, address.host.as_slice()).is_none())
    }

    /// The scopes to redirect, and the hosts to keep out of those.
    fn scopes(&self) -> (BTreeSet<Scope>, BTreeSet<String>) {
        let mut scopes = BTreeSet::new();
        let mut by_domain = BTreeMap::<Option<&str>, BTreeSet<Vec<String>>>::new();
        for ((hosts, path), is_serving) in &self.redirected {
            if self.is_clear(hosts) {
                let domain = hosts.iter().map(|host| domain_of(host)).all_equal_value().ok();
                by_domain.entry(domain).or_default().insert(hosts.clone());
            } else if *is_serving {
                // It may take requests from a plain route, so it waits until HTTPS can answer them.
                scopes.insert((hosts.clone(), path.clone()));
            }
        }
        if by_domain.values().flatten().any(Vec::is_empty) {
            return (BTreeSet::from([(Vec::new(), "/".into())]), BTreeSet::new());
        }
        let mut kept_out = BTreeSet::new();
        for (domain, lists) in by_domain {
            match domain.and_then(|domain| Some((domain, self.exceptions_in(domain)?))) {
                Some((domain, exceptions)) if exceptions.len() + 1 < lists.len() => {
                    let apex = lists.iter().flatten().find(|host| *host == domain).cloned();
                    scopes.insert(([format!("*.{domain}")].into_iter().chain(apex).collect(), "/".into()));
                    kept_out.extend(exceptions);
                }
                _ => scopes.extend(lists.into_iter().map(|hosts| (hosts, "/".into()))),
            }
        }
        kept_out.retain(|host| !scopes.iter().any(|(hosts, path)| hosts.contains(host) && path == "/"));
        (scopes, kept_out)
    }

    /// The exempt hosts under a domain. None if a wildcard, or every host, is exempt there.
    fn exceptions_in(&self, domain: &str) -> Option<BTreeSet<String>> {
        let wildcard = format!("*.{domain}");
        let mut exceptions = BTreeSet::new();
        for address in &self.exempt {
            let host = address.host.as_ref()?;
            if host.starts_with('*') && (covers(&wildcard, host) || covers(host, &wildcard)) {
                return None;
            }
            if covers(&wildcard, host) {
                exceptions.insert(host.clone());
            }
        }
        Some(exceptions)
    }

    /// Those that keep a host out come first. Each is named by what it does, so that an edit adds before it removes.
    pub fn rules(&self, load_balancer: &Id) -> Vec<Rule> {
        let rule = |(hosts, path): Scope, action: RuleAction| {
            let verb = if matches!(action, RuleAction::Respond(_)) { "except" } else { "redirect" };
            let name = format!("{verb}-{}", digest(&(&hosts, &path), 6));
            let band = band(WHOLE_RANGE, hosts.first(), &path, Rank::Fallback);
            Rule { hosts, path, band, ..Rule::new(name, load_balancer, listener_id(load_balancer, 80), action) }
        };
        let (scopes, kept_out) = self.scopes();
        let exceptions =
            kept_out.into_iter().map(|host| rule((vec![host], "/".into()), RuleAction::Respond(Response::not_found())));
        exceptions
            .chain(scopes.into_iter().map(|scope| rule(scope, RuleAction::RedirectToHttps { port: 443 })))
            .collect()
    }

    pub fn rule_count(&self) -> usize {
        let (scopes, kept_out) = self.scopes();
        scopes.len() + kept_out.len()
    }
}

/// The last two labels.
fn domain_of(host: &str) -> &str {
    host.rmatch_indices('.').nth(1).map_or(host, |(at, _)| &host[at + 1..])
}

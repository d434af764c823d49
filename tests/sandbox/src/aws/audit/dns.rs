//! What resolvers answer for a name: the records of now, and those that they may still hold.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use tokio::time::Instant;

use super::View;
use crate::aws::{json::Fields, route53::Zones};

/// That of a load balancer's own records, which an alias takes over.
const ALIAS_TTL: Duration = Duration::from_secs(60);

/// By zone and name, without the last dot.
type Name = (String, String);

/// The alias records, each with the DNS name that it points to.
#[derive(Default)]
pub struct Answers {
    current: BTreeMap<Name, String>,
    /// With the time until which a resolver may hold each.
    replaced: Vec<(Name, String, Instant)>,
}

impl Answers {
    pub fn update(&mut self, zones: &Zones) {
        let mut current = BTreeMap::new();
        for (id, zone) in &zones.0 {
            for record in zone.records.values().filter(|record| record["Type"] == "A") {
                let name = record.text("Name").trim_end_matches('.').replace("\\052", "*");
                let target = record["AliasTarget"].text("DNSName").trim_end_matches('.');
                current.insert((id.clone(), name), target.trim_start_matches("dualstack.").to_owned());
            }
        }
        let now = Instant::now();
        self.replaced.retain(|(_, _, until)| *until > now);
        for (name, target) in std::mem::replace(&mut self.current, current) {
            if self.current.get(&name) != Some(&target) {
                self.replaced.push((name, target, now + ALIAS_TTL));
            }
        }
    }
}

impl<'a> View<'a> {
    /// The id of the hosted zone that answers a client for a host. A private zone hides a public one from the VPC.
    pub fn zone_of(&self, host: &str, client: Ipv4Addr) -> Option<&'a str> {
        let holds = |zone: &str| host.strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        let zones = self.scope.zones.0.iter().filter(|(_, zone)| holds(zone.name.trim_end_matches('.')));
        let visible = zones.filter(|(_, zone)| zone.vpc.is_none() || client.is_private());
        visible.max_by_key(|(_, zone)| (zone.vpc.is_some(), zone.name.len())).map(|(id, _)| id.as_str())
    }

    /// The DNS name that a host points to, and those that it pointed to within a TTL.
    pub(super) fn resolve(&self, host: &str, client: Ipv4Addr) -> Option<(&'a str, Vec<&'a str>)> {
        let (answers, zone) = (&self.scope.audit.answers, self.zone_of(host, client)?);
        let wildcards = host.match_indices('.').map(|(index, _)| format!("*{}", &host[index..]));
        let mut held = Vec::new();
        for name in std::iter::once(host.to_owned()).chain(wildcards) {
            let name = (zone.to_owned(), name);
            let replaced = answers.replaced.iter().filter(|(old, _, until)| *old == name && *until > Instant::now());
            held.extend(replaced.map(|(_, target, _)| target.as_str()));
            if let Some(target) = answers.current.get(&name) {
                return Some((target, held));
            }
        }
        None
    }
}

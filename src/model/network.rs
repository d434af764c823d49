//! A VPC as found in AWS, and the choice of subnets in it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::tags::Tags;
use crate::api::{Scheme, SubnetSelector};

/// ECS's limit for one service.
const MAX_TASK_SUBNETS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vpc {
    pub id: String,
    pub cidrs: Vec<String>,
    pub ipv6_cidrs: Vec<String>,
    /// In the order of their ids.
    pub subnets: Vec<Subnet>,
    /// Whether images can be pulled from ECR without leaving the VPC.
    pub has_registry_endpoint: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    pub egress: Egress,
    pub tags: Tags,
    /// In a Local Zone, a Wavelength Zone or an Outpost.
    pub is_local: bool,
    /// Smaller than the /27 that a load balancer needs.
    pub is_small: bool,
    /// With fewer than the 8 free addresses that a load balancer needs.
    pub is_full: bool,
    pub has_ipv6: bool,
}

/// Where a subnet's default route leads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Egress {
    #[default]
    None,
    /// A NAT gateway or the like.
    Private,
    InternetGateway,
}

impl Subnet {
    /// Why a load balancer cannot be given it.
    fn unfit_for_balancer(&self) -> Option<String> {
        if self.is_small {
            Some(format!("{} is smaller than a /27", self.id))
        } else if self.is_full {
            Some(format!("{} has fewer than 8 free addresses", self.id))
        } else {
            None
        }
    }

    /// Whether it has the tag by which the AWS Load Balancer Controller would choose it.
    fn is_tagged_for(&self, scheme: Scheme) -> bool {
        let key = match scheme {
            Scheme::InternetFacing => "kubernetes.io/role/elb",
            Scheme::Internal => "kubernetes.io/role/internal-elb",
        };
        self.tags.get(key).is_some_and(|value| value.is_empty() || value == "1")
    }
}

impl Vpc {
    pub fn select(&self, selector: &SubnetSelector) -> Result<Vec<&Subnet>, String> {
        if let Some(tags) = &selector.tags {
            let found = self.matching(|subnet| tags.iter().all(|(key, value)| subnet.tags.get(key) == Some(value)));
            return non_empty(found).ok_or_else(|| format!("no subnet of {} has the tags {tags:?}", self.id));
        }
        if let Some(missing) = selector.ids.iter().find(|id| self.subnets.iter().all(|subnet| subnet.id != **id)) {
            return Err(format!("{missing:?} is not a subnet of {}", self.id));
        }
        non_empty(self.matching(|subnet| selector.ids.contains(&subnet.id))).ok_or_else(|| "name a subnet".into())
    }

    /// Those of `ids` that exist.
    pub fn with_ids(&self, ids: &BTreeSet<String>) -> Vec<&Subnet> {
        self.matching(|subnet| ids.contains(&subnet.id))
    }

    pub fn selected_task_subnets(&self, selector: &SubnetSelector) -> Result<Vec<&Subnet>, String> {
        match self.select(selector)? {
            subnets if subnets.len() <= MAX_TASK_SUBNETS => Ok(subnets),
            subnets => Err(format!("{} subnets match, and ECS takes at most {MAX_TASK_SUBNETS}", subnets.len())),
        }
    }

    /// Where tasks run if nobody has said: in the default that is `in_use`, or else in the best kind of
    /// subnet that there is. With `zones`, only in those.
    pub fn default_task_subnets(
        &self,
        in_use: &BTreeSet<String>,
        zones: Option<&BTreeSet<&str>>,
    ) -> Result<Vec<&Subnet>, String> {
        let is_in_reach = |subnet: &&Subnet| zones.is_none_or(|zones| zones.contains(subnet.zone.as_str()));
        let within = |subnets: Vec<_>| non_empty(subnets.into_iter().filter(is_in_reach).collect());
        let best = self.best_for_tasks().ok_or_else(|| format!("{} has no subnets", self.id))?;
        let subnets = within(self.with_ids(in_use)).or_else(|| within(best.clone())).ok_or_else(|| {
            format!("none of {} is in a zone that all of its load balancers have", ids(&best).join(", "))
        })?;
        Ok(if subnets.len() > MAX_TASK_SUBNETS { one_per_zone(subnets) } else { subnets })
    }

    fn best_for_tasks(&self) -> Option<Vec<&Subnet>> {
        let kinds = [Egress::Private, Egress::InternetGateway, Egress::None]
            .map(|egress| self.matching(|subnet| subnet.egress == egress && !subnet.is_local));
        for subnets in &kinds {
            let roomy = subnets.iter().copied().filter(|subnet| !subnet.is_small).collect_vec();
            if !roomy.is_empty() {
                return Some(roomy);
            }
            // A lone small subnet was made for something else, such as a transit gateway.
            if zones(subnets).len() > 1 {
                return Some(subnets.clone());
            }
        }
        kinds.into_iter().find_map(non_empty)
    }

    /// What a load balancer chooses from if nobody has said. An internal one goes where tasks run.
    pub fn default_balancer_subnets(&self, scheme: Scheme) -> Result<Vec<&Subnet>, String> {
        let is_reachable = |subnet: &Subnet| scheme == Scheme::Internal || subnet.egress == Egress::InternetGateway;
        let tagged = self.matching(|subnet| {
            subnet.is_tagged_for(scheme)
                && is_reachable(subnet)
                && !subnet.is_local
                && subnet.unfit_for_balancer().is_none()
        });
        if zones(&tagged).len() > 1 {
            return Ok(tagged);
        }
        match scheme {
            Scheme::Internal => self.best_for_tasks().ok_or_else(|| format!("{} has no subnets", self.id)),
            Scheme::InternetFacing => non_empty(self.matching(|subnet| is_reachable(subnet) && !subnet.is_local))
                .ok_or_else(|| format!("no subnet of {} has a route to an internet gateway", self.id)),
        }
    }

    fn matching(&self, test: impl Fn(&Subnet) -> bool) -> Vec<&Subnet> {
        self.subnets.iter().filter(|subnet| test(subnet)).collect()
    }
}

/// One of `candidates` in each zone, for a load balancer that is in `current` now. With `every_zone`,
/// a zone that has no fit subnet is an error, where otherwise it is left out.
pub fn for_balancer<'a>(
    candidates: Vec<&'a Subnet>,
    current: &BTreeSet<String>,
    every_zone: bool,
) -> Result<Vec<&'a Subnet>, String> {
    let has_regional = candidates.iter().any(|subnet| !subnet.is_local);
    let unfit = |subnet: &Subnet| {
        if current.contains(&subnet.id) {
            None
        } else if subnet.is_local && has_regional {
            Some(format!("{} is in a Local Zone, which cannot be mixed with the region's own", subnet.id))
        } else {
            subnet.unfit_for_balancer()
        }
    };
    let fit = candidates.iter().copied().filter(|subnet| unfit(subnet).is_none());
    let chosen = one_per_zone(fit.sorted_by_key(|subnet| !current.contains(&subnet.id)).collect());
    let covered = zones(&chosen);
    let left_out = candidates.iter().filter(|subnet| !covered.contains(subnet.zone.as_str()));
    let left_out = left_out.filter_map(|subnet| unfit(subnet)).join(", ");
    if !left_out.is_empty() && (every_zone || chosen.len() < 2) {
        return Err(left_out);
    }
    if chosen.len() < 2 {
        return Err(format!("it needs subnets in two zones, but has only {}", ids(&chosen).join(", ")));
    }
    Ok(chosen)
}

fn one_per_zone(subnets: Vec<&Subnet>) -> Vec<&Subnet> {
    subnets.into_iter().unique_by(|subnet| &subnet.zone).collect()
}

fn non_empty(subnets: Vec<&Subnet>) -> Option<Vec<&Subnet>> {
    if subnets.is_empty() { None } else { Some(subnets) }
}

pub fn ids(subnets: &[&Subnet]) -> Vec<String> {
    subnets.iter().map(|subnet| subnet.id.clone()).collect()
}

pub fn zones<'a>(subnets: &[&'a Subnet]) -> BTreeSet<&'a str> {
    subnets.iter().map(|subnet| subnet.zone.as_str()).collect()
}

//! Searching a whole account and region for tagged resources that nobody claims.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::future::{LocalBoxFuture, join_all};
use itertools::Itertools;

use super::common::ecs::ClusterNames;
use super::common::read_each;
use super::{Live, OwnedBy};
use crate::api::Kind;
use crate::aws::{Aws, AwsError, Result};
use crate::inventory::Record;
use crate::model::arn::last_part;
use crate::model::names::Owner;
use crate::model::roles;
use crate::model::tags::{self, Tags};

/// Whose resources to look for.
pub struct Scope {
    pub installations: BTreeSet<String>,
    pub all_installations: bool,
    pub claimed: Claims,
}

/// The owners that have an object, each with its account and region if its environment's status has them.
pub struct Claims(pub BTreeMap<Owner, Option<Place>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub account: String,
    pub region: String,
}

impl Claims {
    /// An object's namesake in another place, such as a copy of it in another region, claims nothing.
    pub fn covers(&self, found: &Unclaimed) -> bool {
        let Some(place) = self.0.get(&found.owner) else {
            return false;
        };
        let Some(place) = place else {
            return true;
        };
        let is_in_its_region = match (&found.region, found.kind) {
            (Some(region), _) => *region == place.region,
            (None, Kind::DnsRecord) => true,
            // A role's name holds a digest of its region.
            (None, _) => [roles::EXECUTION, roles::TASK, roles::DEPLOYMENT]
                .iter()
                .any(|purpose| found.owner.names(&place.region).role(purpose) == last_part(&found.id)),
        };
        found.account == place.account && is_in_its_region
    }
}

impl Scope {
    fn covers(&self, installation: &str) -> bool {
        self.all_installations || self.installations.contains(installation)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unclaimed {
    pub owner: Owner,
    pub kind: Kind,
    pub id: String,
    /// The Kubernetes cluster that may write to it, for the kinds that say.
    pub holder: Option<String>,
    pub account: String,
    /// None for a role. For a record, that of its load balancer.
    pub region: Option<String>,
}

impl Unclaimed {
    pub fn tagged(kind: Kind, id: impl Into<String>, tags: &Tags) -> Option<Self> {
        let owner = Owner::from_tags(tags)?;
        // A log group that is kept for its logs has passed to the environment.
        let owner = if tags.contains_key(tags::UNUSED_SINCE) { owner.shared() } else { owner };
        Some(Self { holder: tags.get(tags::HOLDER).cloned(), ..Self::new(owner, kind, id.into()) })
    }

    /// Its place is filled in once the search is over.
    pub fn new(owner: Owner, kind: Kind, id: String) -> Self {
        Self { owner, kind, id, holder: None, account: String::new(), region: None }
    }

    pub fn of(live: &impl Live) -> Option<Self> {
        let OwnedBy::Tags(tags) = live.owned_by() else { return None };
        Self::tagged(live.id().kind, live.output().id, tags)
    }
}

/// The search for one kind of resource.
pub type SearchKind = for<'a> fn(&'a Search<'a>) -> LocalBoxFuture<'a, Result<Vec<Unclaimed>>>;

/// What was found, and why any kind could not be searched.
pub async fn search(aws: &Aws, scope: &Scope, kinds: &[SearchKind]) -> (Vec<Unclaimed>, Vec<AwsError>) {
    let here = Place { account: aws.location.account.clone(), region: aws.location.region.clone() };
    let claimed_names = (scope.claimed.0.iter())
        .filter(|(_, place)| place.as_ref().is_none_or(|place| *place == here))
        .map(|(owner, _)| owner.names(&aws.location.region))
        .flat_map(|names| [names.base(), names.log_group()])
        .collect();
    let search = Search { aws, scope, claimed_names };
    let results = join_all(kinds.iter().map(|kind| kind(&search))).await;
    let (found, mut errors): (Vec<_>, Vec<_>) = results.into_iter().partition_result();
    // Several kinds begin with the same listing.
    errors.sort_by_key(ToString::to_string);
    errors.dedup();
    let mut found = found.concat();
    // Anyone could tag a subnet with a key like `installation/environment`, so it counts only for a known installation.
    let tagged = found.iter().filter(|resource| resource.kind != Kind::Subnets);
    let known: HashSet<_> =
        tagged.map(|resource| resource.owner.installation.clone()).chain(scope.installations.clone()).collect();
    found.retain(|resource| known.contains(&resource.owner.installation));
    for resource in &mut found {
        resource.account.clone_from(&here.account);
        if ![Kind::ExecutionRole, Kind::TaskRole, Kind::DeploymentRole, Kind::DnsRecord].contains(&resource.kind) {
            resource.region = Some(here.region.clone());
        }
    }
    found.retain(|it| scope.covers(&it.owner.installation) && !scope.claimed.covers(it));
    (found, errors)
}

pub struct Search<'a> {
    pub aws: &'a Aws,
    scope: &'a Scope,
    /// Where tags cost a call for each resource, those with these names are passed over.
    pub claimed_names: HashSet<String>,
}

impl Search<'_> {
    pub fn covers(&self, installation: &str) -> bool {
        self.scope.covers(installation)
    }

    pub async fn read<T: Record>(&self, keys: impl IntoIterator<Item = T::Key>) -> Result<Vec<(T::Key, T)>> {
        let keys = keys.into_iter().sorted().collect_vec();
        let batches = read_each(keys.chunks(T::BATCH), |batch| T::read(self.aws, batch)).await?;
        Ok(batches.into_iter().flatten().collect())
    }

    pub async fn live<T: Record + Live>(&self, keys: impl IntoIterator<Item = T::Key>) -> Result<Vec<Unclaimed>> {
        Ok(self.read::<T>(keys).await?.iter().filter_map(|(_, live)| Unclaimed::of(live)).collect())
    }

    pub async fn clusters(&self) -> Result<Vec<String>> {
        Ok(self.read::<ClusterNames>([()]).await?.into_iter().flat_map(|(_, names)| names.0).collect())
    }
}

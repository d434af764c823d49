//! Searching a whole account and region for tagged resources that nobody claims.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use aws_sdk_ecs::types::TaskDefinitionStatus;
use aws_sdk_secretsmanager::types::{Filter, FilterNameStringType};
use futures::FutureExt;
use futures::future::join_all;
use itertools::Itertools;

use super::autoscaling::LiveScaling;
use super::cluster::{ClusterNames, LiveCluster};
use super::common::definitions::Definition;
use super::common::{ec2, elb, read_each, tags_of, text};
use super::listener::Listeners;
use super::role::LiveRole;
use super::rule::Rules;
use super::service::ServiceNames;
use super::{Live, OwnedBy, discovery, dns};
use crate::api::Kind;
use crate::aws::{Aws, AwsError, Paged, Request, Result, Tolerate};
use crate::inventory::Record;
use crate::model::arn::last_part;
use crate::model::names::{Owner, has_owner_digest};
use crate::model::roles;
use crate::model::tags::{self, Tags};
use crate::rollout::evidence::LiveService;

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
    fn tagged(kind: Kind, id: impl Into<String>, tags: &Tags) -> Option<Self> {
        let owner = Owner::from_tags(tags)?;
        // A log group that is kept for its logs has passed to the environment.
        let owner = if tags.contains_key(tags::UNUSED_SINCE) { owner.shared() } else { owner };
        Some(Self { holder: tags.get(tags::HOLDER).cloned(), ..Self::new(owner, kind, id.into()) })
    }

    /// Its place is filled in once the search is over.
    fn new(owner: Owner, kind: Kind, id: String) -> Self {
        Self { owner, kind, id, holder: None, account: String::new(), region: None }
    }

    fn of(live: &impl Live) -> Option<Self> {
        let OwnedBy::Tags(tags) = live.owned_by() else { return None };
        Self::tagged(live.id().kind, live.output().id, tags)
    }
}

/// What was found, and why any kind could not be searched.
pub async fn search(aws: &Aws, scope: &Scope) -> (Vec<Unclaimed>, Vec<AwsError>) {
    let here = Place { account: aws.location.account.clone(), region: aws.location.region.clone() };
    let claimed_names = (scope.claimed.0.iter())
        .filter(|(_, place)| place.as_ref().is_none_or(|place| *place == here))
        .map(|(owner, _)| owner.names(&aws.location.region))
        .flat_map(|names| [names.base(), names.log_group()])
        .collect();
    let search = Search { aws, scope, claimed_names };
    let kinds = [
        search.clusters_and_services().boxed_local(),
        search.task_definitions().boxed_local(),
        search.scalable_targets().boxed_local(),
        search.load_balancing().boxed_local(),
        search.security_groups().boxed_local(),
        search.roles().boxed_local(),
        search.log_groups().boxed_local(),
        search.secrets().boxed_local(),
        search.cloud_map().boxed_local(),
        search.records().boxed_local(),
    ];
    let (found, mut errors): (Vec<_>, Vec<_>) = join_all(kinds).await.into_iter().partition_result();
    let mut found = found.concat();
    match search.subnet_tags(&found).await {
        Ok(subnets) => found.extend(subnets),
        Err(error) => errors.push(error),
    }
    for resource in &mut found {
        resource.account.clone_from(&here.account);
        if ![Kind::ExecutionRole, Kind::TaskRole, Kind::DeploymentRole, Kind::DnsRecord].contains(&resource.kind) {
            resource.region = Some(here.region.clone());
        }
    }
    found.retain(|it| scope.covers(&it.owner.installation) && !scope.claimed.covers(it));
    (found, errors)
}

struct Search<'a> {
    aws: &'a Aws,
    scope: &'a Scope,
    /// Where tags cost a call for each resource, those with these names are passed over.
    claimed_names: HashSet<String>,
}

type Found = Result<Vec<Unclaimed>>;

impl Search<'_> {
    async fn read<T: Record>(&self, keys: impl IntoIterator<Item = T::Key>) -> Result<Vec<(T::Key, T)>> {
        let keys = keys.into_iter().sorted().collect_vec();
        let batches = read_each(keys.chunks(T::BATCH), |batch| T::read(self.aws, batch)).await?;
        Ok(batches.into_iter().flatten().collect())
    }

    async fn live<T: Record + Live>(&self, keys: impl IntoIterator<Item = T::Key>) -> Found {
        Ok(self.read::<T>(keys).await?.iter().filter_map(|(_, live)| Unclaimed::of(live)).collect())
    }

    async fn clusters_and_services(&self) -> Found {
        let listed = self.read::<ClusterNames>([()]).await?;
        let clusters = || listed.iter().flat_map(|(_, names)| &names.0).cloned();
        let names = self.read::<ServiceNames>(clusters()).await?;
        let services = names.iter().flat_map(|(cluster, names)| names.0.iter().map(|it| (cluster.clone(), it.clone())));
        Ok([self.live::<LiveCluster>(clusters()).await?, self.live::<LiveService>(services).await?].concat())
    }

    async fn task_definitions(&self) -> Found {
        let request = self.aws.ecs.list_task_definitions().status(TaskDefinitionStatus::Active);
        let pages = request.pages(self.aws, "the region's task definitions").await?;
        let is_candidate = |family: &str| has_owner_digest(family) && !self.claimed_names.contains(family);
        let arns = (pages.iter().flat_map(|page| page.task_definition_arns()))
            .filter(|arn| last_part(arn).rsplit_once(':').is_some_and(|(family, _)| is_candidate(family)));
        let found = self.read::<Definition>(arns.cloned()).await?;
        Ok(found.iter().filter_map(|(arn, found)| Unclaimed::tagged(Kind::TaskDefinition, arn, &found.tags)).collect())
    }

    async fn scalable_targets(&self) -> Found {
        let request = self.aws.scaling.describe_scalable_targets().service_namespace(ServiceNamespace::Ecs);
        let pages = request.pages(self.aws, "scalable targets").await?;
        let ids = pages.iter().flat_map(|page| page.scalable_targets()).map(|target| text(target.resource_id()));
        self.live::<LiveScaling>(ids.filter(|id| !self.claimed_names.contains(last_part(id)))).await
    }

    /// Rules are looked for on everyone's load balancers, since an environment may use an existing one.
    async fn load_balancing(&self) -> Found {
        let aws = self.aws;
        let pages = aws.elb.describe_load_balancers().page_size(elb::PAGE).pages(aws, "load balancers").await?;
        let balancers = (pages.iter().flat_map(|page| page.load_balancers()))
            .map(|it| text(it.load_balancer_arn()))
            .filter(|arn| arn.contains(":loadbalancer/app/"))
            .collect_vec();
        let pages = aws.elb.describe_target_groups().page_size(elb::PAGE).pages(aws, "target groups").await?;
        let groups = pages.iter().flat_map(|page| page.target_groups()).map(|it| text(it.target_group_arn())).collect();

        let mut found = Vec::new();
        for (kind, arns) in [(Kind::LoadBalancer, balancers.clone()), (Kind::TargetGroup, groups)] {
            let tags = elb::read_tags(aws, arns).await?;
            found.extend(tags.iter().filter_map(|(arn, tags)| Unclaimed::tagged(kind, arn, tags)));
        }
        let (listeners, rules) = (
            self.read::<Listeners>(balancers.clone()).await?,
            self.read::<Rules>(balancers.into_iter().map(|balancer| (balancer, None))).await?,
        );
        found.extend(listeners.iter().flat_map(|(_, it)| &it.0).filter_map(Unclaimed::of));
        let rules = rules.iter().filter(|((_, owner), _)| owner.is_none()).flat_map(|(_, rules)| &rules.0);
        found.extend(rules.filter_map(|rule| Unclaimed::of(&**rule)));
        Ok(found)
    }

    async fn security_groups(&self) -> Found {
        let request = self.aws.ec2.describe_security_groups().filters(ec2::filter("tag-key", [tags::INSTALLATION]));
        let pages = request.max_results(ec2::PAGE).pages(self.aws, "security groups").await?;
        let groups = pages.iter().flat_map(|page| page.security_groups()).filter_map(|group| {
            let tags = ec2::from_tags(group.tags());
            let is_shared = !tags.contains_key(tags::SERVICE);
            let kind = if is_shared { Kind::LoadBalancerSecurityGroup } else { Kind::SecurityGroup };
            Unclaimed::tagged(kind, group.group_id()?, &tags)
        });
        Ok(groups.collect())
    }

    async fn roles(&self) -> Found {
        Ok(LiveRole::all(self.aws).await?.iter().filter_map(Unclaimed::of).collect())
    }

    async fn log_groups(&self) -> Found {
        let aws = self.aws;
        let pages = aws.logs.describe_log_groups().log_group_name_prefix("/ecs-operator/").pages(aws, "logs").await?;
        let is_candidate = |name: &str| {
            !self.claimed_names.contains(name) && name.split('/').nth(2).is_some_and(|it| self.scope.covers(it))
        };
        let arns = (pages.iter().flat_map(|page| page.log_groups()))
            .filter(|group| group.log_group_name().is_some_and(is_candidate))
            .filter_map(|group| Some(group.arn()?.trim_end_matches(":*")));
        let found = read_each(arns, |arn| async move {
            let reply = aws.logs.list_tags_for_resource().resource_arn(arn).send_with(aws, arn).await.unless_gone()?;
            Ok(reply.and_then(|reply| Unclaimed::tagged(Kind::LogGroup, arn, &Tags::from_iter(reply.tags?))))
        });
        Ok(found.await?.into_iter().flatten().collect())
    }

    async fn secrets(&self) -> Found {
        let copies = Filter::builder().key(FilterNameStringType::Name).values("ecs-operator/").build();
        let pages = self.aws.secrets.list_secrets().filters(copies).max_results(100).pages(self.aws, "secrets").await?;
        let secrets = pages.iter().flat_map(|page| page.secret_list()).filter_map(|secret| {
            let tags = tags_of(secret.tags().iter().map(|tag| (tag.key(), tag.value())));
            Unclaimed::tagged(Kind::Secret, secret.arn()?, &tags)
        });
        Ok(secrets.collect())
    }

    async fn cloud_map(&self) -> Found {
        let aws = self.aws;
        let namespaces = aws.cloud_map.list_namespaces().pages(aws, "the region's namespaces").await?;
        let services = aws.cloud_map.list_services().pages(aws, "the region's Cloud Map services").await?;
        let arns = (namespaces.iter().flat_map(|page| page.namespaces()).filter_map(|it| it.arn()))
            .chain(services.iter().flat_map(|page| page.services()).filter_map(|it| it.arn()));
        let found = read_each(arns, |arn| async move {
            Ok(discovery::read_tags(aws, arn).await?.and_then(|tags| Unclaimed::tagged(Kind::Discovery, arn, &tags)))
        });
        Ok(found.await?.into_iter().flatten().collect())
    }

    async fn records(&self) -> Found {
        let pages = self.aws.route53.list_hosted_zones().pages(self.aws, "the account's hosted zones").await?;
        let mut found = Vec::new();
        for zone in pages.iter().flat_map(|page| page.hosted_zones()).map(|zone| last_part(zone.id())) {
            for (host, records) in dns::marked_hosts(self.aws, zone).await? {
                let record = Unclaimed::tagged(Kind::DnsRecord, format!("{zone}/{host}"), &records.tags());
                found.extend(record.map(|record| Unclaimed { region: records.region(), ..record }));
            }
        }
        Ok(found)
    }

    /// Anyone could use a key like `installation/environment`, so it counts only for a known installation.
    async fn subnet_tags(&self, others: &[Unclaimed]) -> Found {
        let known: HashSet<&str> = (self.scope.installations.iter().map(String::as_str))
            .chain(others.iter().map(|it| it.owner.installation.as_str()))
            .collect();
        let pages = self.aws.ec2.describe_subnets().max_results(ec2::PAGE).pages(self.aws, "subnets").await?;
        let mut found = Vec::new();
        for subnet in pages.iter().flat_map(|page| page.subnets()) {
            let keys = subnet.tags().iter().filter(|tag| tag.value() == Some("shared")).filter_map(|tag| tag.key());
            let owners = keys.filter_map(|key| key.split_once('/')).filter(|(id, _)| known.contains(id));
            found.extend(owners.map(|(installation, environment)| {
                Unclaimed::new(Owner::environment(installation, environment), Kind::Subnets, text(subnet.subnet_id()))
            }));
        }
        Ok(found)
    }
}

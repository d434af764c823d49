//! The ECS cluster.

use std::collections::BTreeSet;

use aws_sdk_ecs::types::{CapacityProviderStrategyItem, ClusterField, ClusterSetting, ClusterSettingName};

use super::{Changes, Keep, Known, Live, Note, Progress, Resource, Site, Title, ecs, output, text};
use crate::api::{Kind, Reason};
use crate::aws::inventory::Record;
use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::model::arn::last_part;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Cluster;

/// A service can use only the providers that its cluster has.
const PROVIDERS: [&str; 2] = ["FARGATE", "FARGATE_SPOT"];

#[derive(Clone, Debug, PartialEq)]
pub struct LiveCluster {
    arn: String,
    name: String,
    active: bool,
    container_insights: bool,
    pub providers: BTreeSet<String>,
    default_strategy: Vec<CapacityProviderStrategyItem>,
    /// Whether services or container instances are in it.
    inhabited: bool,
    has_tasks: bool,
    pub tags: Tags,
}

impl Record for LiveCluster {
    type Key = String;
    const NAME: &'static str = "clusters";
    const BATCH: usize = 100;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let request = aws.ecs.describe_clusters().set_clusters(Some(names.to_vec()));
        let reply =
            request.include(ClusterField::Tags).include(ClusterField::Settings).via(aws, &names.join(", ")).await?;
        ecs::only_missing("DescribeClusters", reply.failures())?;
        // A deleted cluster lingers as INACTIVE.
        let found =
            reply.clusters().iter().filter(|cluster| cluster.status() != Some("INACTIVE")).map(|cluster| Self {
                arn: text(cluster.cluster_arn()),
                name: text(cluster.cluster_name()),
                active: cluster.status() == Some("ACTIVE"),
                container_insights: (cluster.settings().iter()).any(|it| {
                    it.name() == Some(&ClusterSettingName::ContainerInsights) && it.value() != Some("disabled")
                }),
                providers: cluster.capacity_providers().iter().cloned().collect(),
                default_strategy: cluster.default_capacity_provider_strategy().to_vec(),
                inhabited: cluster.active_services_count() > 0 || cluster.registered_container_instances_count() > 0,
                has_tasks: cluster.running_tasks_count() > 0 || cluster.pending_tasks_count() > 0,
                tags: ecs::from_tags(cluster.tags()),
            });
        Ok(found.map(|cluster| (cluster.name.clone(), cluster)).collect())
    }
}

impl LiveCluster {
    pub fn at(site: &Site) -> Known<Option<Self>> {
        Ok(site.view.get::<Self>(&site.placement.cluster)?.as_deref().cloned())
    }

    fn with_fargate(&self) -> BTreeSet<String> {
        self.providers.iter().cloned().chain(PROVIDERS.map(Into::into)).collect()
    }
}

/// The names of all the clusters in the region.
#[derive(Debug, PartialEq)]
pub struct ClusterNames(pub BTreeSet<String>);

impl Record for ClusterNames {
    type Key = ();
    const NAME: &'static str = "cluster_names";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, _: &[()]) -> Result<Vec<((), Self)>> {
        let pages = aws.ecs.list_clusters().pages(aws, "the region's clusters").await?;
        let arns = pages.iter().flat_map(|page| page.cluster_arns());
        Ok(vec![((), Self(arns.map(|arn| last_part(arn).to_owned()).collect()))])
    }
}

impl Cluster {
    fn insights(&self) -> ClusterSetting {
        let value = if self.container_insights { "enabled" } else { "disabled" };
        ClusterSetting::builder().name(ClusterSettingName::ContainerInsights).value(value).build()
    }
}

impl Resource for Cluster {
    type Live = LiveCluster;

    fn find(&self, site: &Site) -> Known<Option<LiveCluster>> {
        LiveCluster::at(site)
    }

    fn diff(&self, live: &LiveCluster, _: &Site) -> Known<Changes> {
        Ok(Changes::default().compare("containerInsights", live.container_insights, self.container_insights).compare(
            "capacityProviders",
            &live.providers,
            &live.with_fargate(),
        ))
    }

    fn progress(&self, live: &LiveCluster, site: &Site) -> Known<Progress> {
        if live.active {
            return Ok(Progress::Done);
        }
        site.following().get::<LiveCluster>(&live.name)?;
        Ok(Progress::Unusable(Note::new(Reason::Provisioning, "is not active yet")))
    }

    async fn create(&self, tags: &Tags, site: &Site<'_>) -> Result<()> {
        let (aws, name) = (site.aws, &site.placement.cluster);
        let request = (aws.ecs.create_cluster().cluster_name(name).settings(self.insights()))
            .set_capacity_providers(Some(PROVIDERS.map(Into::into).into()))
            .set_tags(ecs::to_tags(tags));
        site.view.write::<LiveCluster, _>(name, request.via(aws, name)).await.map(drop)
    }

    async fn update(&self, live: &LiveCluster, changes: &Changes, site: &Site<'_>) -> Result<()> {
        let (aws, name) = (site.aws, &live.name);
        let write = async {
            if changes.has("containerInsights") {
                aws.ecs.update_cluster_settings().cluster(name).settings(self.insights()).via(aws, name).await?;
            }
            if changes.has("capacityProviders") {
                (aws.ecs.put_cluster_capacity_providers().cluster(name))
                    .set_capacity_providers(Some(live.with_fargate().into_iter().collect()))
                    .set_default_capacity_provider_strategy(Some(live.default_strategy.clone()))
                    .via(aws, name)
                    .await?;
            }
            Ok(())
        };
        site.view.write::<LiveCluster, _>(name, write).await
    }
}

impl Live for LiveCluster {
    fn id(&self) -> Id {
        Id::new(Kind::Cluster, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn title(&self) -> Title<'_> {
        Title::Tags(&self.tags)
    }

    fn survey(site: &Site) -> Known<Vec<Self>> {
        Ok(Vec::from_iter(Self::at(site)?))
    }

    fn keep(&self, site: &Site) -> Known<Option<Keep>> {
        site.view.every(site.timing.status).get::<Self>(&self.name)?;
        Ok(match self {
            Self { inhabited: true, .. } => Some(Keep::Needed("other services or instances are in it".into())),
            Self { has_tasks: true, .. } => Some(Keep::Until("its tasks have stopped".into())),
            _ => None,
        })
    }

    async fn retag(&self, retag: &Retag, site: &Site<'_>) -> Result<()> {
        site.view.write::<Self, _>(&self.name, ecs::retag(site.aws, &self.arn, retag)).await
    }

    async fn delete(&self, site: &Site<'_>) -> Result<()> {
        let request = site.aws.ecs.delete_cluster().cluster(&self.name).via(site.aws, &self.name);
        site.view.write::<Self, _>(&self.name, request).await.unless_gone().map(drop)
    }
}

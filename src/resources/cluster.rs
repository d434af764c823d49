//! The ECS cluster.

use std::collections::BTreeSet;

use aws_sdk_ecs::types::{CapacityProviderStrategyItem, ClusterField, ClusterSetting, ClusterSettingName};
use serde_json::{Value, json};

use super::common::{ecs, output, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Keep, Live, Operation, OwnedBy, PlanContext, Progress, Resource};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::{Eventually, Expectations, NotYet, OutsideCall, Record};
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::{Cluster, Insights};

/// A service can use only the providers that its cluster has.
const PROVIDERS: [&str; 2] = ["FARGATE", "FARGATE_SPOT"];

#[derive(Clone, Debug, PartialEq)]
pub struct LiveCluster {
    arn: String,
    name: String,
    active: bool,
    container_insights: Insights,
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
        let reply = request
            .include(ClusterField::Tags)
            .include(ClusterField::Settings)
            .send_with(aws, &names.join(", "))
            .await?;
        ecs::only_missing("DescribeClusters", reply.failures())?;
        // A deleted cluster lingers as INACTIVE.
        let found =
            reply.clusters().iter().filter(|cluster| cluster.status() != Some("INACTIVE")).map(|cluster| Self {
                arn: text(cluster.cluster_arn()),
                name: text(cluster.cluster_name()),
                active: cluster.status() == Some("ACTIVE"),
                container_insights: (cluster.settings().iter())
                    .find(|it| it.name() == Some(&ClusterSettingName::ContainerInsights))
                    .and_then(|it| it.value()?.parse().ok())
                    .unwrap_or_default(),
                providers: cluster.capacity_providers().iter().cloned().collect(),
                default_strategy: cluster.default_capacity_provider_strategy().to_vec(),
                inhabited: cluster.active_services_count() > 0 || cluster.registered_container_instances_count() > 0,
                has_tasks: cluster.running_tasks_count() > 0 || cluster.pending_tasks_count() > 0,
                tags: ecs::from_tags(cluster.tags()),
            });
        Ok(found.map(|cluster| (cluster.name.clone(), cluster)).collect())
    }

    fn is_changed_by(name: &String, _: Option<&Self>, call: &OutsideCall) -> bool {
        // Every call about a service names its cluster too.
        !call.action.ends_with("Service") && call.mentions(name)
    }
}

impl LiveCluster {
    pub fn at(cx: &PlanContext) -> Eventually<Option<Self>> {
        Ok(cx.snapshot.get::<Self>(&cx.placement.cluster)?.as_deref().cloned())
    }

    fn operation(&self, step: Step) -> ClusterOperation {
        ClusterOperation { name: self.name.clone(), step }
    }

    fn with_fargate(&self) -> BTreeSet<String> {
        self.providers.iter().cloned().chain(PROVIDERS.map(Into::into)).collect()
    }
}

impl Resource for Cluster {
    type Live = LiveCluster;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveCluster>> {
        LiveCluster::at(cx)
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<ClusterOperation> {
        let step = Step::Create { container_insights: self.container_insights, tags };
        Ok(ClusterOperation { name: cx.placement.cluster.clone(), step })
    }

    fn update(&self, live: &LiveCluster, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<ClusterOperation>> {
        // Someone who has chosen the enhanced level by hand has the Container Insights that the spec asks for.
        let is_open =
            cx.release.environment.cluster.as_ref().is_some_and(|it| it.enhanced_container_insights.is_none());
        let level = match (self.container_insights, live.container_insights) {
            (Insights::Enabled, Insights::Enhanced) if is_open => Insights::Enhanced,
            (wanted, _) => wanted,
        };
        Ok(Some(live.operation(Step::Update {
            container_insights: diff.field("containerInsights", &live.container_insights, &level),
            providers: diff.field("capacityProviders", &live.providers, &live.with_fargate()),
            default_strategy: live.default_strategy.clone(),
        })))
    }

    fn describe(&self) -> Value {
        json!({"containerInsights": self.container_insights})
    }

    fn progress(&self, live: &LiveCluster, cx: &PlanContext) -> Eventually<Progress> {
        if live.active {
            return Ok(Progress::Done);
        }
        cx.following().get::<LiveCluster>(&live.name)?;
        Err(NotYet::waiting(Reason::Provisioning, "is not active yet"))
    }
}

impl Live for LiveCluster {
    type Operation = ClusterOperation;
    const ACTIONS: &[Actions] = &[
        ("ecs:DescribeClusters ListClusters", Scope::ANY),
        ("ecs:CreateCluster TagResource", ecs::NEW),
        ("ecs:DeleteCluster PutClusterCapacityProviders TagResource UntagResource UpdateClusterSettings", ecs::OWN),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Cluster, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::from_iter(Self::at(cx)?))
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        cx.snapshot.every(cx.timing.status).get::<Self>(&self.name)?;
        Ok(match self {
            Self { inhabited: true, .. } => Some(Keep::Needed("other services or instances are in it".into())),
            Self { has_tasks: true, .. } => Some(Keep::Until("its tasks have stopped".into())),
            _ => None,
        })
    }

    fn retag(&self, retag: Retag, _: &PlanContext) -> Option<ClusterOperation> {
        Some(self.operation(Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, _: &PlanContext) -> ClusterOperation {
        self.operation(Step::Delete)
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        search.live::<Self>(search.clusters().await?).await
    }
}

#[derive(Debug)]
pub struct ClusterOperation {
    name: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create {
        container_insights: Insights,
        tags: Tags,
    },
    Update {
        container_insights: Option<Insights>,
        providers: Option<BTreeSet<String>>,
        /// ECS takes the providers only together with this.
        default_strategy: Vec<CapacityProviderStrategyItem>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete,
}

impl Operation for ClusterOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let name = &self.name;
        match &self.step {
            Step::Create { container_insights, tags } => {
                expected.present::<LiveCluster>(name);
                let request = aws.ecs.create_cluster().cluster_name(name).settings(insights(*container_insights));
                let request = request.set_capacity_providers(Some(PROVIDERS.map(Into::into).into()));
                request.set_tags(ecs::to_tags(tags)).send_with(aws, name).await?;
            }
            Step::Update { container_insights, providers, default_strategy } => {
                if let Some(level) = *container_insights {
                    expected.shows::<LiveCluster>(name, "insights", move |live| live.container_insights == level);
                    aws.ecs
                        .update_cluster_settings()
                        .cluster(name)
                        .settings(insights(level))
                        .send_with(aws, name)
                        .await?;
                }
                if let Some(providers) = providers {
                    expected.shows::<LiveCluster>(name, "providers", |live| live.providers == live.with_fargate());
                    (aws.ecs.put_cluster_capacity_providers().cluster(name))
                        .set_capacity_providers(Some(providers.iter().cloned().collect()))
                        .set_default_capacity_provider_strategy(Some(default_strategy.clone()))
                        .send_with(aws, name)
                        .await?;
                }
            }
            Step::Retag { arn, retag } => {
                expected.retagged::<LiveCluster>(name, retag, |live| &live.tags);
                ecs::retag(aws, arn, retag).await?;
            }
            Step::Delete => {
                expected.absent::<LiveCluster>(name);
                aws.ecs.delete_cluster().cluster(name).send_with(aws, name).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

fn insights(level: Insights) -> ClusterSetting {
    let value: &str = level.into();
    ClusterSetting::builder().name(ClusterSettingName::ContainerInsights).value(value).build()
}

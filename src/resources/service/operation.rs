//! Writing ECS services.

use aws_sdk_ecs::types::{DeploymentLifecycleHookAction, StopServiceDeploymentStopType};

use super::{PLATFORM_VERSION, ServiceDeployment, compare, connect_mark, request};
use crate::aws::{Aws, Request, Result, Tolerate};
use crate::inventory::Expectations;
use crate::model::service_config::ServiceConfig;
use crate::model::tags::{self, Retag, Tags};
use crate::resources::common::ecs;
use crate::resources::{Diff, Operation};
use crate::rollout::evidence::LiveService;

#[derive(Debug)]
pub struct ServiceOperation {
    /// The cluster and the name.
    pub(super) key: (String, String),
    pub(super) step: Step,
}

#[derive(Debug)]
pub(super) enum Step {
    Create {
        config: Box<ServiceConfig>,
        count: i32,
        tags: Tags,
    },
    Update(Box<Update>),
    Scale {
        count: i32,
    },
    /// ECS then rolls it back.
    StopDeployment {
        arn: String,
    },
    ContinueDeployment {
        arn: String,
        hook_id: String,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete,
}

#[derive(Clone, Debug)]
pub(super) struct Update {
    pub before: LiveService,
    pub wanted: ServiceConfig,
    pub fields: Fields,
    pub count: Option<i32>,
    /// The digest of a `restart` annotation that is due.
    pub restart: Option<String>,
    pub redeploys: bool,
    /// The tag that says which of its settings are ours.
    pub settings_mark: Option<String>,
    /// For telling whether a reading shows it.
    pub comparison: Diff,
}

/// Which fields of the wanted configuration are sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Fields {
    pub task_definition: bool,
    pub network: bool,
    pub attachments: bool,
    pub registration: bool,
    pub connect: bool,
    pub volume: bool,
    pub managed_tags: bool,
    pub platform_version: bool,
    pub capacity_providers: bool,
    pub grace_period: bool,
    pub execute_command: bool,
    pub placement_strategy: bool,
    pub placement_constraints: bool,
    pub rebalancing: bool,
    pub propagate_tags: bool,
    pub rollout: bool,
}

impl Update {
    pub fn is_forced(&self) -> bool {
        self.restart.is_some() || self.redeploys || self.fields.capacity_providers
    }

    /// A deployment that ECS has already undone leaves only its event.
    fn is_shown_by(&self, live: &LiveService) -> bool {
        let last_ending = |service: &LiveService| {
            service.state.trouble.iter().find(|event| event.ends_a_deployment()).map(|event| event.at)
        };
        let has_new_deployment = self.before.state.deployments.iter().all(|earlier| earlier.id != live.primary_id());
        let has_fields = compare(live, &self.wanted, &mut self.comparison.anew()) == Fields::default()
            && self.count.is_none_or(|count| count == live.state.desired);
        has_new_deployment || last_ending(live) > last_ending(&self.before) || (has_fields && !self.is_forced())
    }
}

impl Operation for ServiceOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let key @ (cluster, name) = &self.key;
        match &self.step {
            Step::Create { config, count, tags } => {
                expected.becomes::<LiveService>(key, |found| found.is_some_and(|live| !live.draining));
                request::create(aws, key, config, *count, tags)?.send_with(aws, name).await?;
            }
            Step::Update(update) => self.update(aws, expected, update).await?,
            &Step::Scale { count } => {
                expected.shows::<LiveService>(key, "config", move |live| live.state.desired == count);
                aws.ecs
                    .update_service()
                    .cluster(cluster)
                    .service(name)
                    .desired_count(count)
                    .send_with(aws, name)
                    .await?;
            }
            Step::StopDeployment { arn } => {
                expected.read_again::<LiveService>(key);
                expected.becomes::<ServiceDeployment>(arn, |found| {
                    found.is_none_or(|record| record.is_stopping || record.is_over)
                });
                let request = aws.ecs.stop_service_deployment().service_deployment_arn(arn);
                request.stop_type(StopServiceDeploymentStopType::Rollback).send_with(aws, name).await?;
            }
            Step::ContinueDeployment { arn, hook_id } => {
                let ended = hook_id.clone();
                expected.becomes::<ServiceDeployment>(arn, move |found| {
                    found.and_then(|record| record.pause.as_ref()).is_none_or(|pause| pause.hook_id != ended)
                });
                let request = aws.ecs.continue_service_deployment().service_deployment_arn(arn).hook_id(hook_id);
                request.action(DeploymentLifecycleHookAction::Continue).send_with(aws, name).await?;
            }
            Step::Retag { arn, retag } => self.retag(aws, expected, arn, retag).await?,
            Step::Delete => {
                expected.becomes::<LiveService>(key, |found| found.is_none_or(|live| live.draining));
                aws.ecs
                    .delete_service()
                    .cluster(cluster)
                    .service(name)
                    .force(true)
                    .send_with(aws, name)
                    .await
                    .unless_gone()?;
            }
        }
        Ok(())
    }
}

impl ServiceOperation {
    async fn update(&self, aws: &Aws, expected: &mut Expectations, update: &Update) -> Result<()> {
        let before = &update.before;
        if let Some(token) = &update.restart {
            let under_way = Retag::setting(tags::RESTART, format!("{token} {}", before.primary_id()));
            self.retag(aws, expected, &before.arn, &under_way).await?;
        }
        // The tag comes before a pin and goes after it, so that a crash leaves no pin unmarked.
        let pins = update.wanted.platform_version.is_some();
        let changes_pin = update.fields.platform_version && pins != before.is_pinned();
        if changes_pin && pins {
            self.retag(aws, expected, &before.arn, &Retag::setting(tags::PINNED, PLATFORM_VERSION)).await?;
        }
        if update.fields.connect && !before.tags.contains_key(tags::SERVICE_CONNECT) {
            self.retag(aws, expected, &before.arn, &Retag { set: Tags::from([connect_mark()]), remove: Vec::new() })
                .await?;
        }
        if let Some(mark) = update.settings_mark.as_ref().filter(|mark| before.tags.get(tags::SETTINGS) != Some(mark)) {
            self.retag(aws, expected, &before.arn, &Retag::setting(tags::SETTINGS, mark)).await?;
        }
        let shown = update.clone();
        expected.shows::<LiveService>(&self.key, "config", move |live| shown.is_shown_by(live));
        request::update(aws, &self.key, update)?.send_with(aws, &before.name).await?;
        if changes_pin && !pins {
            self.retag(aws, expected, &before.arn, &Retag::removing(tags::PINNED)).await?;
        }
        Ok(())
    }

    async fn retag(&self, aws: &Aws, expected: &mut Expectations, arn: &str, retag: &Retag) -> Result<()> {
        expected.retagged::<LiveService>(&self.key, retag, |live| &live.tags);
        ecs::retag(aws, arn, retag).await
    }
}

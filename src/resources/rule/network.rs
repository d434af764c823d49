//! The listeners of a network load balancer. Each has one rule, its default one, so it is read and written as a rule
//! that matches everything.

use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::{LiveRule, actions};
use crate::aws::{Aws, Result};
use crate::model::filter::Filter;
use crate::model::routing::path_patterns;
use crate::model::tags::Tags;
use crate::resources::common::listener::Settings;
use crate::resources::common::{elb, read_each, text};

/// Stands for a listener, which has no ARN before its rule exists.
pub fn listener_key(balancer: &str, port: i32) -> String {
    format!("{balancer}:{port}")
}

pub(super) async fn read(aws: &Aws, balancer: &str, listeners: Vec<sdk::Listener>) -> Result<Vec<LiveRule>> {
    let mut tags = elb::read_tags(aws, listeners.iter().map(|it| text(it.listener_arn())).collect()).await?;
    let tagged = Vec::from_iter(listeners.into_iter().filter_map(|it| Some((tags.remove(it.listener_arn()?)?, it))));
    read_each(tagged, |(tags, listener)| as_rule(aws, balancer, listener, tags)).await
}

async fn as_rule(aws: &Aws, balancer: &str, listener: sdk::Listener, tags: Tags) -> Result<LiveRule> {
    let port = listener.port().unwrap_or_default();
    Ok(LiveRule {
        arn: text(listener.listener_arn()),
        balancer: balancer.into(),
        listener: listener_key(balancer, port),
        port,
        priority: 0,
        hosts: Vec::new(),
        paths: path_patterns("/", &Filter::default()),
        filter: Filter::default(),
        has_other_conditions: false,
        login: None,
        rewrite: None,
        effect: actions::read(listener.default_actions()).1,
        network: Some(Settings::read(aws, &listener, &tags).await?),
        tags,
    })
}

//! How and where tasks run, in the form that ECS takes. A service shares this with its pre-deploy steps and jobs.

use aws_sdk_ecs::types::{self as sdk, AssignPublicIp};
use itertools::Itertools;

use crate::aws::Result;
use crate::model::service_config::ServiceConfig;

impl ServiceConfig {
    pub(in crate::resources) fn sdk_capacity_providers(&self) -> Result<Vec<sdk::CapacityProviderStrategyItem>> {
        let item = sdk::CapacityProviderStrategyItem::builder;
        Ok(self
            .capacity_providers
            .iter()
            .map(|it| item().capacity_provider(&it.capacity_provider).set_weight(it.weight).set_base(it.base).build())
            .try_collect()?)
    }

    pub(in crate::resources) fn sdk_network(&self) -> Result<Option<sdk::NetworkConfiguration>> {
        let Some(network) = &self.network else {
            return Ok(None);
        };
        let awsvpc = (sdk::AwsVpcConfiguration::builder().set_subnets(Some(network.subnets.clone())))
            .set_security_groups(Some(network.security_groups.clone()))
            .assign_public_ip(if network.public_ip { AssignPublicIp::Enabled } else { AssignPublicIp::Disabled });
        Ok(Some(sdk::NetworkConfiguration::builder().awsvpc_configuration(awsvpc.build()?).build()))
    }

    pub(in crate::resources) fn sdk_placement_strategy(&self) -> Vec<sdk::PlacementStrategy> {
        let item = sdk::PlacementStrategy::builder;
        self.placement_strategy
            .iter()
            .map(|it| item().r#type(it.r#type.as_str().into()).set_field(it.field.clone()).build())
            .collect()
    }

    pub(in crate::resources) fn sdk_placement_constraints(&self) -> Vec<sdk::PlacementConstraint> {
        let item = sdk::PlacementConstraint::builder;
        self.placement_constraints
            .iter()
            .map(|it| item().r#type(it.r#type.as_str().into()).set_expression(it.expression.clone()).build())
            .collect()
    }
}

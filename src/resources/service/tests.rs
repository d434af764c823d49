//! What ECS fills in, reorders or respells in a service is no change.

use aws_sdk_ecs::types::{self as sdk, builders::ServiceBuilder};

use super::{Diff, compare, read};
use crate::api::{PlacementConstraint, PlacementStrategy, Strategy};
use crate::model::service_config::{Rollout, ServiceConfig, TaskNetwork};

type Pairs<'a> = &'a [(&'a str, Option<&'a str>)];

/// A service for which nothing was asked, as ECS returns it.
fn live() -> ServiceBuilder {
    let breaker = sdk::DeploymentCircuitBreaker::builder().reset_on_healthy_task(true).build();
    let deployment = sdk::DeploymentConfiguration::builder()
        .strategy(sdk::DeploymentStrategy::Rolling)
        .bake_time_in_minutes(0)
        .minimum_healthy_percent(100)
        .maximum_percent(200)
        .deployment_circuit_breaker(breaker);
    sdk::Service::builder()
        .deployment_configuration(deployment.build())
        .health_check_grace_period_seconds(0)
        .platform_version("LATEST")
        .scheduling_strategy(sdk::SchedulingStrategy::Replica)
}

fn wanted() -> ServiceConfig {
    let rollout = Rollout { minimum_percent: 100, maximum_percent: 200, ..Rollout::default() };
    ServiceConfig { propagate_tags: "NONE".into(), rollout, ..ServiceConfig::default() }
}

fn changed_fields(live: ServiceBuilder, wanted: ServiceConfig) -> Vec<&'static str> {
    let mut diff = Diff::default();
    compare(&read::convert(&live.build()), &wanted.sorted(), &mut diff);
    diff.due.iter().map(|change| change.field).collect()
}

#[test]
fn a_placement_strategy_is_compared_by_its_meaning() {
    let cases: [(Pairs, Pairs, bool); 10] = [
        (&[("binpack", Some("memory"))], &[("binpack", Some("MEMORY"))], true),
        (&[("binpack", Some("cpu"))], &[("binpack", Some("CPU"))], true),
        (&[("binpack", Some("MEMORY"))], &[("binpack", Some("memory"))], true),
        (&[("spread", Some("host"))], &[("spread", Some("instanceId"))], true),
        (&[("spread", Some("host"))], &[("spread", Some("host"))], true),
        (&[("spread", Some("HOST"))], &[("spread", Some("instanceid"))], true),
        (&[("random", Some("unused"))], &[("random", None)], true),
        (&[("binpack", Some("cpu"))], &[("binpack", Some("MEMORY"))], false),
        (&[("spread", Some("attribute:rack"))], &[("spread", Some("attribute:RACK"))], false),
        (&[("random", None), ("binpack", Some("cpu"))], &[("binpack", Some("CPU")), ("random", None)], false),
    ];
    for (sent, returned, is_equal) in cases {
        let settings = |pairs: Pairs| {
            let strategy = pairs
                .iter()
                .map(|(kind, field)| PlacementStrategy { r#type: kind.to_string(), field: field.map(String::from) });
            ServiceConfig { placement_strategy: strategy.collect(), ..wanted() }
        };
        let live = live().set_placement_strategy(Some(settings(returned).sdk_placement_strategy()));
        assert_eq!(changed_fields(live, settings(sent)).is_empty(), is_equal, "{sent:?} and {returned:?}");
    }
}

#[test]
fn placement_constraints_are_a_set() {
    let (apart, member) = (("distinctInstance", None), ("memberOf", Some("attribute:rack == a")));
    let cases: [(Pairs, Pairs, bool); 5] = [
        (&[apart, member], &[member, apart], true),
        (&[member, member], &[member], true),
        (&[("distinctInstance", Some(""))], &[apart], true),
        (&[apart, member], &[member], false),
        (&[member], &[("memberOf", Some("attribute:rack == b"))], false),
    ];
    for (sent, returned, is_equal) in cases {
        let settings = |pairs: Pairs| {
            let constraints = pairs.iter().map(|(kind, expression)| PlacementConstraint {
                r#type: kind.to_string(),
                expression: expression.map(String::from),
            });
            ServiceConfig { placement_constraints: constraints.collect(), ..wanted() }
        };
        let live = live().set_placement_constraints(Some(settings(returned).sdk_placement_constraints()));
        assert_eq!(changed_fields(live, settings(sent)).is_empty(), is_equal, "{sent:?} and {returned:?}");
    }
}

#[test]
fn subnets_and_security_groups_are_sets() {
    let cases: [(&[&str], &[&str], bool); 3] =
        [(&["a", "b"], &["b", "a"], true), (&["a", "b", "a"], &["a", "b"], true), (&["a", "b"], &["a"], false)];
    for (sent, returned, is_equal) in cases {
        let settings = |ids: &[&str]| {
            let ids = Vec::from_iter(ids.iter().map(ToString::to_string));
            let network = TaskNetwork { subnets: ids.clone(), security_groups: ids, public_ip: false };
            ServiceConfig { network: Some(network), ..wanted() }
        };
        let live = live().set_network_configuration(settings(returned).sdk_network().unwrap());
        assert_eq!(changed_fields(live, settings(sent)).is_empty(), is_equal, "{sent:?} and {returned:?}");
    }
}

#[test]
fn a_bake_time_that_is_left_out_is_zero() {
    for (minutes, changed) in [(0, vec![]), (5, vec!["deploymentConfiguration"])] {
        let returned = sdk::DeploymentConfiguration::builder().strategy(sdk::DeploymentStrategy::BlueGreen).build();
        let mut wanted = wanted();
        wanted.rollout.strategy = Strategy::BlueGreen;
        wanted.rollout.bake_minutes = Some(minutes);
        assert_eq!(changed_fields(live().deployment_configuration(returned), wanted), changed);
    }
}

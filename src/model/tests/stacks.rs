use insta::assert_snapshot;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;

use super::fixture::*;
use crate::api::{Kind, compact};
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::shared;

#[test]
fn smallest_service() {
    assert_snapshot!(outline(&stack("routes: [{}]", "")));
}

#[test]
fn service_that_uses_everything() {
    assert_snapshot!(outline(&stack(FULL_SERVICE, FULL_ENVIRONMENT)));
}

#[test]
fn service_on_other_peoples_infrastructure() {
    let fields = "launchType: EC2, networkMode: bridge, logs: {groupName: theirs}, executionRole: {arn: 'arn:aws:iam::111122223333:role/theirs'},
        routes: [{tls: Only}, {name: legacy, targetGroupArn: 'arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/theirs/1'}]";
    let environment =
        "cluster: {existingName: theirs}, loadBalancers: [{name: public, existing: {listenerArns: [any]}}]";
    assert_snapshot!(outline(&stack(fields, environment)));
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_stack_is_in_order_and_gets_what_it_shares(
        routes in select(&["", "{}", "{hosts: [a.example.com], certificateArns: ['arn:aws:acm:r:a:certificate/a']}", "{name: a}, {name: b, loadBalancer: theirs}"][..]),
        strategy in select(&["Rolling", "BlueGreen"][..]),
        steps in select(&["", "{name: a}, {name: b}"][..]),
        more in select(&["", "launchType: EC2, networkMode: host", "adopt: {serviceName: old}", "network: {allowFrom: [{securityGroupId: sg-1}], securityGroupIds: [sg-1]}"][..]),
        discovery in select(&["null", "{}", "{registryArn: 'arn:aws:servicediscovery:r:a:service/a'}"][..]),
        tag_subnets: bool,
    ) {
        let fields = format!(
            "routes: [{routes}], discovery: {discovery}, deployment: {{strategy: {strategy}, preDeploy: [{steps}]}},
            autoscaling: {{minReplicas: 1, maxReplicas: 2, cpuPercent: 50}}, {more}"
        );
        let cluster = if more.contains("EC2") { "{existingName: theirs}" } else { "{}" };
        let resolved_environment = resolved_environment(&format!(
            "{FULL_ENVIRONMENT}, cluster: {cluster}, network: {{tagSubnets: {tag_subnets}}},
            loadBalancers: [{{name: public}}, {{name: theirs, existing: {{listenerArns: [any]}}}}]"
        ));
        let own = try_stack(&spec(&fields), &resolved_environment).unwrap();
        let users = [user("shop/web", &[&fields], &resolved_environment)];
        let shared = shared::stack(&resolved_environment, &users, &users, &Default::default());

        assert_ordered(&own);
        assert_ordered(&shared);
        // One redirect serves many routes, so none has the name of any.
        for node in own.nodes.iter().filter(|node| shared.writes(node) && node.id.kind != crate::api::Kind::HttpsRedirect) {
            prop_assert!(shared.nodes.iter().any(|it| it.id == node.id && shared.writes(it)), "nobody makes {}", node.id);
        }
        let revision = try_revision("shop/web", &spec(&fields), &resolved_environment).unwrap();
        prop_assert_eq!(serde_json::from_value::<Revision>(compact(&revision)).unwrap(), revision);
    }
}

#[test]
fn a_rollback_runs_no_step() {
    let revision = revision(FULL_SERVICE, FULL_ENVIRONMENT);
    let steps =
        |steps| service::stack(&revision, &Overrides::default(), steps).unwrap().of_kind(Kind::PreDeploy).count();
    assert_eq!((steps(Steps::Run), steps(Steps::Skip)), (1, 0));
}

#[test]
fn only_a_route_of_ours_gives_containers_the_load_balancers_name() {
    for (fields, expected) in [
        ("routes: [{}]", true),
        ("", false),
        ("routes: [{}], adopt: {serviceName: old}", false),
        ("routes: [{targetGroupArn: 'arn:aws:elasticloadbalancing:r:a:targetgroup/a/1'}]", false),
    ] {
        assert_eq!(wanted!(stack(fields, ""), TaskDefinition)[0].load_balancer.is_some(), expected, "{fields}");
    }
}

#[test]
fn the_annotation_wins_over_autoscaling_which_wins_over_replicas() {
    let scaling = "replicas: 5, autoscaling: {minReplicas: 2, maxReplicas: 9}";
    for (fields, annotations, count, initial, range) in [
        ("", "{}", None, 1, None),
        ("replicas: 0", "{}", Some(0), 0, None),
        (scaling, "{}", None, 2, Some((2, 9))),
        (scaling, "ecs-operator.dev/replicas: '30'", Some(30), 30, Some((30, 30))),
    ] {
        let overrides = Overrides::of(&spec(fields), &yaml(annotations)).unwrap();
        let stack = service::stack(&revision(fields, ""), &overrides, Steps::Run).unwrap();
        let service = wanted!(stack, Service).remove(0);
        assert_eq!((service.count, service.initial_count), (count, initial));
        assert_eq!(wanted!(stack, Autoscaling).first().map(|it| it.bounds), range);
    }
    let negative = Overrides::of(&spec(""), &yaml("ecs-operator.dev/replicas: '-1'"));
    assert_refused(negative, "metadata.annotations[ecs-operator.dev/replicas]: from 0 to 5000");
}

#[test]
fn scaling_on_requests_waits_for_a_revision_with_the_route() {
    let live =
        spec("routes: [{}], autoscaling: {minReplicas: 1, maxReplicas: 2, cpuPercent: 50, requests: {perTarget: 100}}");
    let overrides = Overrides::of(&live, &[].into()).unwrap();
    let targets = |fields| {
        let stack = service::stack(&revision(fields, ""), &overrides, Steps::Skip).unwrap();
        assert_ordered(&stack);
        wanted!(stack, Autoscaling)[0].policies.iter().map(|it| it.target).collect_vec()
    };
    assert_eq!((targets("routes: [{}]"), targets("")), (vec![50.0, 100.0], vec![50.0]));
}

#[test]
fn rebalancing_is_on_only_where_ecs_accepts_it() {
    for (fields, expected) in [
        ("", true),
        ("deployment: {minimumHealthyPercent: 50, maximumPercent: 100}", false),
        ("launchType: EC2, schedulingStrategy: DAEMON", false),
        ("launchType: EC2, placementStrategy: [{type: binpack, field: cpu}]", false),
    ] {
        let stack = stack(fields, "cluster: {existingName: theirs}");
        assert_eq!(wanted!(stack, Service)[0].config.rebalancing, expected, "{fields}");
    }
}

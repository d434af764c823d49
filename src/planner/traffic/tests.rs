//! The next step from one revision, which serves, to another.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::groups::{self, Existing};
use super::reach::{Claimed, is_reachable};
use super::{Earlier, Previous, Stage, Traffic, access};
use crate::model::Problems;
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::stack::Stack;
use crate::model::tests::fixture::{assert_refused, resolved_environment, revision, spec, stack, try_revision};
use crate::model::wanted::{Role, Rule, Standby, TargetGroup};
use crate::planner::graph::Next;
use crate::planner::tests::account::{Account, live_rules};
use crate::resources::Retained;
use crate::resources::rule::{LiveRule, Rules, WantedRule};
use crate::resources::target_group::TargetHealth;

fn after(old: &Stack) -> Previous {
    Previous::Known(vec![Earlier { stack: old.clone(), task_definition: None, is_permitted: true }])
}

fn stack_of(revision: &Revision) -> Stack {
    service::stack(revision, &Overrides::default(), Steps::Run).unwrap()
}

/// The stack of these fields, with the target groups that admission chooses.
fn admit(fields: &str, old: &Stack, account: &Account) -> Result<Stack, Problems> {
    let new = revision(fields, "");
    let existing = Existing::read(&after(old), &account.context(old)).unwrap();
    Ok(stack_of(&Revision { group_names: groups::choose(&new, &existing)?, ..new }))
}

#[test]
fn a_target_group_is_replaced_only_if_old_and_new_tasks_cannot_share_it() {
    let other_port = "containers: [{name: web, image: 'example/web:2', ports: [{containerPort: 9090}]}], routes: [{}]";
    // The new fields, whether the group stays, and how many old tasks a standby holds.
    let cases = [
        ("routes: [{paths: [/new]}]", true, None),
        (other_port, true, None),
        ("routes: [{healthCheck: {intervalSeconds: 20}}]", true, None),
        ("routes: [{healthCheck: {path: /new}}], deployment: {strategy: BlueGreen}", true, None),
        ("routes: [{healthCheck: {path: /new}}]", false, Some(2)),
        ("routes: [{protocol: HTTPS}]", false, Some(2)),
        ("routes: [{loadBalancer: internal}]", false, Some(2)),
        ("routes: [{protocol: HTTPS}], deployment: {minimumHealthyPercent: 50}", false, Some(1)),
        ("routes: [{protocol: HTTPS}], deployment: {minimumHealthyPercent: 0, maximumPercent: 100}", false, None),
    ];
    let old = stack("routes: [{}]", "");
    let group_of = |stack: &Stack| stack.wants::<TargetGroup>().next().unwrap().name.clone();
    for (fields, stays, held) in cases {
        let (account, previous, peers) = (Account::serving(&old, &[]), after(&old), BTreeMap::new());
        let new = admit(fields, &old, &account).unwrap();
        let traffic = Traffic::new(&previous, &peers, Stage::RollingOut);
        let with_standbys = traffic.with_standbys(&account.context(&new)).unwrap();
        let standby = with_standbys.and_then(|stack| Some(stack.wants::<Standby>().next()?.count));
        assert_eq!((group_of(&new) == group_of(&old), standby), (stays, held), "{fields}");
    }
}

#[test]
fn without_a_service_a_new_network_mode_gets_a_new_target_group() {
    let old =
        stack("routes: [{}], launchType: EC2, networkMode: bridge, memory: 512", "cluster: {existingName: fleet}");
    let account = Account::serving(&old, &[]);
    let existing = Existing { service: None, ..Existing::read(&after(&old), &account.context(&old)).unwrap() };

    // No group has an unusual name, as one that was kept would.
    assert_eq!(groups::choose(&revision("routes: [{}]", ""), &existing).unwrap(), BTreeMap::new());
}

#[test]
fn a_replacement_that_would_leave_a_gap_is_refused() {
    let old = stack("routes: [{name: web}]", "");
    for (deployment, advice) in [
        ("{strategy: Canary}", "only under the Rolling strategy"),
        ("{minimumHealthyPercent: 50, maximumPercent: 100}", "raise deployment.maximumPercent"),
    ] {
        let fields = format!("routes: [{{name: web, protocol: HTTPS}}], deployment: {deployment}");
        assert_refused(admit(&fields, &old, &Account::serving(&old, &[])), &format!("spec.routes: {advice}"));
    }
}

#[test]
fn a_rule_takes_no_requests_from_another_until_the_new_tasks_serve() {
    use Stage::{RolledOut, RollingOut};
    // The old paths, the new ones, the stage, and what the last rule is to match next.
    let cases = [
        ("[/a]", "[/b]", RollingOut, "a.example.com /a"),
        ("[/a]", "[/b]", RolledOut, "a.example.com /b"),
        ("[/a]", "[/a, /b]", RollingOut, "a.example.com /b"),
        ("[/a]", "[/a, /a/b]", RollingOut, "parked"),
        ("[/a]", "[/a, /neighbour/b]", RollingOut, "parked"),
        ("[/a]", "[/a, /neighbour/b]", RolledOut, "a.example.com /neighbour/b"),
    ];
    let routes = |paths| format!("routes: [{{hosts: [a.example.com], paths: {paths}}}]");
    let neighbour =
        stack_of(&try_revision("shop/api", &spec(&routes("[/neighbour]")), &resolved_environment("")).unwrap());
    for (old_paths, new_paths, stage, expected) in cases {
        let (old, new) = (stack(&routes(old_paths), ""), stack(&routes(new_paths), ""));
        let account = Account::serving(&old, std::slice::from_ref(&neighbour));
        let (previous, peers) = (after(&old), BTreeMap::new());
        let traffic = Traffic::new(&previous, &peers, stage);
        let is_last = |rule: &Rule| rule.path.ends_with("/b");
        let node = new.nodes.iter().find(|node| node.want.as_any().downcast_ref().is_some_and(is_last)).unwrap();
        let Ok(Next::Instead(next)) = traffic.next(node, &account.context(&new)) else { panic!("it has no next step") };
        let conditions = &next.downcast_ref::<WantedRule>().unwrap().conditions;
        let matched = match &conditions.hosts[0] {
            host if host.ends_with(".invalid") => "parked".into(),
            host => format!("{host} {}", conditions.paths[0]),
        };
        assert_eq!(matched, expected, "{old_paths} to {new_paths}, {stage:?}");
    }
}

#[test]
fn a_service_is_reachable_only_through_a_rule_that_takes_requests() {
    use Claimed::{Available, NotDeployed, Unreachable};
    // What status has said, the host of its rule, its healthy targets, and whether it is reachable.
    let cases = [
        (Available, Some("a.example.com"), 2, true),
        (Available, Some("parked-1.invalid"), 2, false),
        (Available, None, 2, false),
        (Unreachable, Some("a.example.com"), 0, false),
        (Unreachable, Some("a.example.com"), 1, true),
        (NotDeployed, Some("a.example.com"), 2, true),
        (NotDeployed, Some("parked-1.invalid"), 2, false),
    ];
    let stack = stack("routes: [{hosts: [a.example.com]}]", "");
    let rule = live_rules(&stack).remove(0);
    for (claimed, host, healthy, expected) in cases {
        let account = Account::serving(&stack, &[]);
        let rules = host.map(|host| Arc::new(LiveRule { hosts: vec![host.into()], ..(*rule).clone() }));
        account.snapshot.put((rule.balancer.clone(), Some(stack.owner.clone())), Rules(Vec::from_iter(rules)));
        let group = rule.receivers().next().unwrap().to_string();
        account.snapshot.put(group, TargetHealth { registered: 2, healthy, ..TargetHealth::default() });

        let reachable = is_reachable(Previous::NONE, claimed, &account.context(&stack));

        assert_eq!(reachable, Ok(expected), "{claimed:?}, {host:?}, {healthy} healthy");
    }
}

#[test]
fn a_role_keeps_what_old_tasks_need_unless_the_policy_has_come_to_forbid_it() {
    let old = stack("taskRole: {statements: [{actions: ['s3:GetObject'], resources: ['*']}]}", "");
    let role = old.wants::<Role>().find(|role| format!("{:?}", role.statements).contains("s3:GetObject")).unwrap();
    let earlier =
        |is_permitted| Previous::Known(vec![Earlier { stack: old.clone(), task_definition: None, is_permitted }]);
    for (previous, expected) in [
        (Previous::NONE.clone(), Retained::Nothing),
        (Previous::Unknown, Retained::Everything),
        (earlier(true), Retained::These((role.statements.clone(), Default::default()))),
        (earlier(false), Retained::These(Default::default())),
    ] {
        assert_eq!(access::role(role, &previous).retained, expected);
    }
}

//! What is written, and what is removed.

use super::account::{Account, live_group};
use crate::api::{Kind, Reason};
use crate::aws::{AwsError, Class};
use crate::inventory::NotYet;
use crate::model::stack::Stack;
use crate::model::tags::{self, Tags};
use crate::model::tests::fixture::{owner, stack};
use crate::model::wanted::TargetGroup;
use crate::planner::graph::Next;
use crate::planner::prune::Pruning;
use crate::planner::status::Readiness;
use crate::planner::{Mode, Report, Verb};
use crate::resources::target_group::{LiveTargetGroup, TargetGroups};
use crate::rollout::evidence::LiveService;

/// A stack of one target group, and that group once it has been made.
fn one_group() -> (Stack, LiveTargetGroup) {
    let mut stack = stack("routes: [{}]", "");
    stack.nodes.retain(|node| node.id.kind == Kind::TargetGroup);
    stack.nodes[0].after.clear();
    let live = live_group(stack.wants::<TargetGroup>().next().unwrap(), &stack.tags);
    (stack, live)
}

fn verbs(report: &Report) -> Vec<Verb> {
    report.writes.iter().map(|write| write.action.verb).collect()
}

fn unreadable(class: Class) -> NotYet {
    NotYet::Unreadable(AwsError::reported(class, "a read", "Code", "a message"))
}

#[test]
fn only_what_is_missing_or_ours_and_different_is_written() {
    let (stack, live) = one_group();
    let mut drifted = live.clone();
    drifted.health_check.interval += 1;
    let with_tags = |tags: Tags| Some(LiveTargetGroup { tags, ..drifted.clone() });
    let cases = [
        (None, Some(Verb::Create), Reason::Creating),
        (Some(live), None, Reason::Ready),
        (Some(drifted.clone()), Some(Verb::Update), Reason::Updating),
        (with_tags(Tags::new()), None, Reason::Conflict),
        (with_tags(owner("blog/web").tags()), None, Reason::Conflict),
    ];
    for (live, verb, reason) in cases {
        let account = Account::empty();
        account.put_groups(&stack, Vec::from_iter(live));
        let mut graph = account.graph(&stack);
        let report = graph.walk(&|_, _| Ok(Next::AsWanted));
        assert_eq!(verbs(&report), Vec::from_iter(verb));
        assert_eq!(Readiness::of(&report, "").unwrap().detail().reason, reason);

        graph.mode = Mode::Preview;
        let preview = graph.walk(&|_, _| Ok(Next::AsWanted));
        assert_eq!((verbs(&preview), &preview.wanted[0].action), (Vec::new(), &report.wanted[0].action));
    }
}

#[test]
fn what_cannot_be_read_is_not_written() {
    let (stack, _) = one_group();
    let cases = [
        (NotYet::Reading, None),
        (unreadable(Class::Transient), Some((Reason::Retrying, false))),
        (unreadable(Class::Denied), Some((Reason::AccessDenied, true))),
    ];
    for (why, expected) in cases {
        let account = Account::empty();
        let graph = account.graph(&stack);
        account.snapshot.withhold::<TargetGroups>(graph.cx.names().balancing_prefix(), why);
        let report = graph.walk(&|_, _| Ok(Next::AsWanted));
        let readiness = Readiness::of(&report, "");
        let told = readiness.map(|readiness| (readiness.detail().reason, matches!(readiness, Readiness::Stalled(_))));
        assert_eq!((verbs(&report), told), (Vec::new(), expected));
    }
}

#[test]
fn a_leftover_goes_only_if_it_is_ours_and_all_that_could_use_it_has_been_read() {
    let (stack, live) = one_group();
    let ours_and =
        |key: &str, value: &str| stack.tags.clone().into_iter().chain([(key.into(), value.into())]).collect();
    // Its tags, what the read of the ECS service gives, the UID that it has to be created by, and whether it goes.
    let cases = [
        (stack.tags.clone(), None, None, true),
        (Tags::new(), None, None, false),
        (owner("blog/web").tags(), None, None, false),
        (ours_and(tags::HOLDER, "another cluster"), None, None, false),
        (stack.tags.clone(), Some(NotYet::Reading), None, false),
        (stack.tags.clone(), Some(unreadable(Class::Denied)), None, false),
        (ours_and(tags::CREATED_BY, "uid"), None, Some("uid"), true),
        (ours_and(tags::CREATED_BY, "an earlier uid"), None, Some("uid"), false),
    ];
    for (case, (tags, service, created_by, goes)) in cases.into_iter().enumerate() {
        let (account, nothing) = (Account::empty(), Stack::empty(stack.owner.clone()));
        account.put_groups(&stack, vec![LiveTargetGroup { tags, ..live.clone() }]);
        let graph = account.graph(&nothing);
        if let Some(why) = service {
            account.snapshot.withhold::<LiveService>(graph.cx.service_key(), why);
        }
        let mut report = Report::default();
        graph.prune(&mut report, &Pruning { created_by: created_by.map(Into::into), ..Pruning::default() });
        assert_eq!(verbs(&report) == [Verb::Delete], goes, "case {case}");
    }
}

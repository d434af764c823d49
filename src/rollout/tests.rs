use std::sync::Arc;

use super::diagnosis::{Cause, Evidence, diagnose};
use super::evidence::{Deployment, DeploymentRef, Task};
use super::history::{Content, Entry, Stored};
use super::*;
use crate::model::network::{Egress, Subnet, Vpc};
use crate::model::tests::fixture;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn history(outcome: Outcome, first: bool) -> History {
    let mut history = History::default();
    let attempt = Attempt { hash: "new".into(), first, outcome, ..Attempt::default() };
    history.put(Entry { order: 1, attempt, content: None });
    history
}

fn failed(blocked: bool) -> Outcome {
    Outcome::Failed(Box::new(Failed {
        failure: Default::default(),
        at: at(100),
        blocked,
        environment_generation: None,
        undone: false,
    }))
}

fn signals(now: i64) -> Signals {
    Signals { now: at(now), blocked_wait: Duration::from_secs(300), ..Signals::default() }
}

#[test]
fn only_a_hopeless_first_deployment_is_undone() {
    let action = |outcome, first, on_failure| choose(&history(outcome, first), "new", on_failure, &signals(101));
    assert_eq!(action(failed(false), true, OnFailure::Rollback), RolloutAction::Undo);
    assert_eq!(action(failed(false), false, OnFailure::Rollback), RolloutAction::Hold);
    assert_eq!(action(failed(true), true, OnFailure::Rollback), RolloutAction::Hold);
    assert_eq!(action(failed(false), true, OnFailure::Keep), RolloutAction::Hold);
}

#[test]
fn a_failure_holds_until_something_changes() {
    let action = |blocked, hash, signals| choose(&history(failed(blocked), false), hash, OnFailure::Rollback, &signals);
    assert_eq!(action(false, "new", signals(9999)), RolloutAction::Hold);
    assert_eq!(action(false, "newer", signals(101)), RolloutAction::Begin);
    assert_eq!(action(false, "new", Signals { retry: Some("1".into()), ..signals(101) }), RolloutAction::Begin);
    assert_eq!(action(true, "new", signals(399)), RolloutAction::Hold);
    assert_eq!(action(true, "new", signals(400)), RolloutAction::Begin);
}

fn verdict(deployments: &[(&str, i64, DeploymentState)], now: i64) -> Option<Ending> {
    let deployment = DeploymentRef { id: "ours".into(), task_definition: String::new(), created: at(100) };
    let deployments = deployments.iter().map(|(id, created, state)| Deployment {
        id: (*id).into(),
        created: at(*created),
        state: *state,
        ..Deployment::default()
    });
    let state = ServiceState { deployments: deployments.collect(), ..ServiceState::default() };
    judge(&Attempt { deployment: Some(deployment), ..Attempt::default() }, &EcsServiceSpec::default(), &state, at(now))
}

#[test]
fn a_completed_rollback_by_ecs_is_a_failure_but_a_newer_deployment_is_not() {
    assert_eq!(verdict(&[("old", 50, DeploymentState::Completed)], 200), Some(Ending::Abandoned(String::new())));
    assert_eq!(verdict(&[("newer", 150, DeploymentState::InProgress)], 200), None);
}

#[test]
fn the_deadline_counts_from_the_deployment_and_ends_with_it() {
    assert_eq!(verdict(&[("ours", 100, DeploymentState::InProgress)], 1000), None);
    assert_eq!(verdict(&[("ours", 100, DeploymentState::InProgress)], 1001), Some(Ending::Overdue { seconds: 900 }));
    assert_eq!(verdict(&[("ours", 100, DeploymentState::Completed)], 1001), None);
}

#[test]
fn a_failed_deployment_is_the_attempts_only_if_it_began_during_the_try() {
    let attempt = Attempt { started: at(100), predecessors: vec!["ecs-svc/1".into()], ..Attempt::default() };
    let found = |id: &str, second| {
        let message = format!("(service web) (deployment {id}) deployment failed: tasks failed to start.");
        let state = ServiceState { trouble: vec![Event { at: at(second), message }], ..ServiceState::default() };
        unrecorded_failure(&attempt, &state).map(str::to_owned)
    };
    assert_eq!(found("ecs-svc/2", 101).as_deref(), Some("ecs-svc/2"));
    assert_eq!(found("ecs-svc/1", 101), None);
    assert_eq!(found("ecs-svc/0", 99), None);
}

#[test]
fn tasks_that_have_replaced_the_old_ones_serve_before_their_deployment_completes() {
    let serves = |running, failed_tasks, until_now| {
        let new = Deployment { task_definition: "web:2".into(), running, failed_tasks, ..Deployment::default() };
        let state = ServiceState { desired: 2, running, deployments: vec![new], ..ServiceState::default() };
        state.serving(until_now).is_some()
    };
    assert!(serves(2, 0, Some("web:1")));
    assert!(serves(1, 1, Some("web:2")), "one that a rollback has revived");
    assert!(!serves(2, 0, None), "a first deployment");
    assert!(!serves(2, 1, Some("web:1")) && !serves(1, 0, Some("web:1")) && !serves(0, 0, Some("web:2")));
}

#[test]
fn an_attempt_stored_in_format_1_opens_whole() {
    let stored = serde_json::json!({
        "hash": "h", "generation": 2, "asked": "2026-01-01T00:00:00Z", "started": "2026-01-01T00:05:00Z", "tries": 1, "first": false, "retry": "r",
        "predecessors": ["ecs-svc/0"],
        "carrier": {"id": "ecs-svc/1", "taskDefinition": "web:2", "created": "2026-01-01T00:05:01Z"},
        "outcome": {"failed": {
            "failure": {"generation": 2, "reason": "OutOfMemory", "message": "m", "container": "web", "exitCode": 137},
            "at": "2026-01-01T00:06:00Z", "blocked": false, "environmentGeneration": 1, "undone": true,
        }},
    });
    let attempt: Attempt = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(crate::api::compact(&attempt), stored);
}

#[test]
fn logs_that_cannot_be_written_block_a_revision_and_wrong_log_options_fail_it() {
    let cause = |detail: &str| {
        let stopped_reason = format!("ResourceInitializationError: failed to validate logger args: {detail}");
        let task = Task { stop_code: "TaskFailedToStart".into(), stopped_reason, ..Task::default() };
        let evidence = Evidence { tasks: vec![&task], events: &[], since: at(0), complaint: None, definition: None };
        diagnose(&evidence).unwrap().cause
    };
    for detail in [
        "failed to create Cloudwatch log stream: AccessDeniedException: on log-group:/secrets",
        "The task cannot find the Amazon CloudWatch log group defined in the task definition",
        "ResourceNotFoundException: The specified log group does not exist.",
        ": signal: killed",
    ] {
        assert_eq!(cause(detail), Cause::LogsNotWritable, "{detail}");
    }
    assert_eq!(cause("unknown log opt 'awslogs-grup'"), Cause::TaskFailedToStart);
}

/// Each deployment as its state, its running tasks and its failed ones, the primary first.
fn state(deployments: &[(DeploymentState, i32, i32)]) -> ServiceState {
    let deployment =
        |&(state, running, failed_tasks)| Deployment { state, running, failed_tasks, ..Deployment::default() };
    ServiceState { deployments: deployments.iter().map(deployment).collect(), ..ServiceState::default() }
}

#[test]
fn what_has_served_is_read_from_aws() {
    use DeploymentState::{Completed, Failed, InProgress};
    for (deployments, healthy, served, outcome) in [
        (&[(Completed, 1, 0)][..], Some(0), true, Outcome::Good),
        (&[(Completed, 0, 0)], None, true, Outcome::Completed),
        (&[(InProgress, 1, 0)], None, true, Outcome::Completed),
        (&[(InProgress, 2, 1)], Some(1), true, Outcome::Completed),
        (&[(InProgress, 1, 0)], Some(0), false, Outcome::Running),
        (&[(InProgress, 1, 2)], None, false, Outcome::Running),
        (&[(InProgress, 0, 0)], None, false, Outcome::Running),
        (&[(Failed, 2, 3)], Some(2), true, Outcome::Running),
        (&[(Failed, 0, 3)], Some(0), false, Outcome::Running),
        (&[(Failed, 0, 3), (InProgress, 1, 0)], None, true, Outcome::Running),
        (&[(InProgress, 1, 0), (Completed, 1, 0)], Some(1), true, Outcome::Running),
    ] {
        let state = state(deployments);
        let found = (has_served(&state, healthy), outcome_when_replaced(&state, healthy));
        assert_eq!(found, (served, outcome), "{deployments:?} with {healthy:?} healthy");
    }
}

#[test]
fn the_deadline_starts_again_with_each_step_forward() {
    use DeploymentState::{Completed, InProgress};
    let known = deadline::Progress { lead: 0, at: at(200) };
    for (deployments, is_draining, moves) in [
        (&[(InProgress, 2, 0), (Completed, 2, 0)][..], false, false),
        (&[(InProgress, 3, 0), (Completed, 2, 0)], false, true),
        (&[(InProgress, 2, 0), (Completed, 1, 0)], false, true),
        (&[(InProgress, 1, 1), (Completed, 2, 0)], false, false),
        (&[(InProgress, 2, 0), (Completed, 2, 0)], true, true),
        (&[(InProgress, 2, 1), (Completed, 2, 0)], true, false),
        (&[(InProgress, 0, 0), (Completed, 2, 0)], true, false),
    ] {
        let progress = deadline::advance(Some(known), &state(deployments), is_draining, at(800));
        let deployment = Some(DeploymentRef { id: "ours".into(), task_definition: String::new(), created: at(100) });
        let due = deadline::of(&Attempt { deployment, progress, ..Attempt::default() }, &EcsServiceSpec::default());
        assert_eq!(due, Some(at(if moves { 1700 } else { 1100 })), "{deployments:?}, draining: {is_draining}");
    }
}

#[test]
fn a_change_to_the_vpc_makes_no_new_revision() {
    let add_subnet = |vpc: &mut Vpc| {
        vpc.subnets.push(Subnet { id: "subnet-new".into(), zone: "eu-west-1c".into(), ..vpc.subnets[1].clone() })
    };
    let make_public = |vpc: &mut Vpc| vpc.subnets.iter_mut().for_each(|subnet| subnet.egress = Egress::InternetGateway);
    let remove_subnet = |vpc: &mut Vpc| drop(vpc.subnets.remove(1));
    let by_tags = "network: {subnets: {tags: {tier: private}}}";
    type Change = fn(&mut Vpc);
    let cases: [(&str, &str, Change, _, _); 9] = [
        ("", "", add_subnet, Outcome::Good, true),
        ("", "", add_subnet, Outcome::Running, true),
        ("", "", make_public, Outcome::Good, true),
        (by_tags, by_tags, add_subnet, Outcome::Good, true),
        ("", by_tags, add_subnet, Outcome::Good, false),
        ("", "network: {assignPublicIp: true}", |_| (), Outcome::Good, false),
        ("", "network: {assignPublicIp: false}", add_subnet, Outcome::Good, true),
        ("", "", remove_subnet, Outcome::Good, false),
        ("", "", make_public, failed(true), false),
    ];
    for (index, (before, after, change, outcome, is_kept)) in cases.into_iter().enumerate() {
        let recorded = fixture::revision("", before);
        let choice = network::NetworkChoice::of(&fixture::environment(before));
        let attempt = Attempt { hash: recorded.hash(), outcome, network: choice, ..Attempt::default() };
        let content = Content::new(Stored { format: 1, revision: recorded.clone(), found: None });
        let mut history = History::default();
        history.put(Entry { order: 1, attempt, content: Some(content) });

        let mut resolved_environment = fixture::resolved_environment(after);
        change(Arc::make_mut(&mut resolved_environment.vpc));
        let fresh = fixture::try_revision("shop/web", &fixture::spec(""), &resolved_environment).unwrap();

        assert_ne!(fresh, recorded, "case {index}");
        assert_eq!(network::keep(fresh, &resolved_environment, &history) == recorded, is_kept, "case {index}");
    }
}

#[test]
fn a_blocked_revision_is_not_tried_again_unasked_if_each_try_stops_tasks_that_serve() {
    let deployment = Some(DeploymentRef { id: "ours".into(), task_definition: String::new(), created: at(100) });
    let deployed = Attempt { deployment, ..Attempt::default() };
    let daemon = "launchType: EC2, schedulingStrategy: DAEMON";
    for (fields, attempt, has_fallback, expected) in [
        ("", &deployed, true, true),
        (daemon, &deployed, true, false),
        ("deployment: {minimumHealthyPercent: 50, maximumPercent: 100}", &deployed, true, false),
        (daemon, &deployed, false, true),
        (daemon, &Attempt::default(), true, true),
    ] {
        assert_eq!(is_safe_to_retry(attempt, &fixture::spec(fields), has_fallback), expected, "{fields}");
    }
}

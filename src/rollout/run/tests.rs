use super::record::{with_run, with_success};
use super::*;
use crate::rollout::evidence::ContainerExit;

const NOW: i64 = 100_000;

fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(NOW - seconds).unwrap()
}

fn run(phase: Phase, age: i64) -> Run {
    Run {
        purpose: Purpose::PreDeploy,
        id: "first".into(),
        phase,
        attempt: "this".into(),
        since: ago(age),
        retry: String::new(),
    }
}

fn running(id: &str, age: i64, timeout_seconds: Option<i32>) -> Task {
    Task { group: format!("pre-deploy-{id}"), created: ago(age), timeout_seconds, ..Task::default() }
}

fn stopped(stop_code: &str, exit_code: i32) -> Task {
    let containers = vec![ContainerExit { name: "app".into(), exit_code: Some(exit_code), ..Default::default() }];
    Task { stopped: true, stop_code: stop_code.into(), containers, ..running("first", 9000, None) }
}

/// For a step with a time-out of 60 seconds, while reads may lag for 120.
fn decision(run: Option<Run>, task: Option<&Task>, retry: Option<&str>) -> Decision {
    decide(&Facts {
        purpose: Purpose::PreDeploy,
        run,
        first_id: "first".into(),
        tasks: Vec::from_iter(task),
        container: "app",
        timeout_seconds: 60,
        attempt: "this",
        retry,
        now: ago(0),
        lag: Duration::from_secs(120),
    })
}

#[test]
fn what_follows_from_the_note_and_the_task() {
    use Decision::*;
    use Phase::*;
    let again = || Start(Run { id: digest(&"first", 20), ..run(Requested, 0) });
    let earlier_try = |phase| Run { attempt: "earlier".into(), ..run(phase, 9000) };
    let (good, bad) = (stopped("EssentialContainerExited", 0), stopped("EssentialContainerExited", 1));
    let (stopped_by_hand, interrupted) = (stopped("UserInitiated", 0), stopped("SpotInterruption", 0));
    let (young, overdue) = (running("first", 59, None), running("first", 61, None));
    let (patient, hasty) = (running("first", 300, Some(3600)), running("first", 11, Some(10)));
    let stopping = Task { stopped_reason: "timed out".into(), ..overdue.clone() };
    let other = running("other", 300, Some(3600));

    let cases = [
        ("nothing yet", None, None, Start(run(Requested, 0))),
        ("another step runs", None, Some(&other), AwaitOther(other.clone())),
        ("it runs, with no note", None, Some(&young), Note(run(Started, 0))),
        ("it has succeeded, with no note", None, Some(&good), NoteSuccess),
        ("the reply was lost", Some(run(Requested, 5)), Some(&young), Note(run(Started, 5))),
        ("the token is good", Some(run(Requested, 600)), None, Repeat(run(Requested, 600))),
        ("the token may have expired", Some(run(Requested, 3600)), None, Note(run(Missing, 0))),
        ("it was refused", Some(run(Refused, 9000)), None, again()),
        ("it runs", Some(run(Started, 59)), Some(&young), Await(young.clone())),
        ("it is overdue", Some(run(Started, 61)), Some(&overdue), Stop(overdue.clone())),
        ("its own time-out is longer", Some(run(Started, 300)), Some(&patient), Await(patient.clone())),
        ("its own time-out is shorter", Some(run(Started, 11)), Some(&hasty), Stop(hasty.clone())),
        ("it is stopping", Some(run(Started, 61)), Some(&stopping), Await(stopping.clone())),
        ("it has succeeded", Some(run(Started, 9)), Some(&good), NoteSuccess),
        ("it has succeeded for an earlier try", Some(earlier_try(Started)), Some(&good), NoteSuccess),
        ("it has failed", Some(run(Started, 9)), Some(&bad), Note(run(Failed, 9))),
        ("it was stopped", Some(run(Started, 9)), Some(&stopped_by_hand), Note(run(Failed, 9))),
        ("it was interrupted", Some(run(Started, 9)), Some(&interrupted), Note(run(Failed, 9))),
        ("its failure is noted", Some(run(Failed, 9)), Some(&bad), Fail(Some(bad.clone()))),
        ("its failure outlasts the task", Some(run(Failed, 9000)), None, Fail(None)),
        ("an earlier try failed", Some(earlier_try(Failed)), Some(&bad), again()),
        ("a retry waits for another step", Some(earlier_try(Failed)), Some(&other), AwaitOther(other.clone())),
        ("its task is not shown", Some(run(Started, 1)), None, Note(run(Missing, 0))),
        ("reads may lag", Some(run(Missing, 119)), None, AwaitListing),
        ("its task is gone", Some(run(Missing, 120)), None, Unknown),
        ("a new try knows no more", Some(earlier_try(Missing)), None, Unknown),
        ("its task is shown after all", Some(run(Missing, 900)), Some(&good), NoteSuccess),
    ];
    for (case, run, task, expected) in cases {
        assert_eq!(decision(run, task, None), expected, "{case}");
    }
}

#[test]
fn only_an_annotation_that_answers_the_stall_runs_a_step_again() {
    let missing = |age, retry: &str| Run { retry: digest(&retry, 5), ..run(Phase::Missing, age) };
    let again = Decision::Start(Run { id: digest(&"first", 20), ..run(Phase::Requested, 0) });
    for (run, retry, expected) in [
        (run(Phase::Started, 9000), Some("1"), Decision::Note(missing(0, "1"))),
        (missing(60, "1"), Some("2"), Decision::Note(missing(60, "2"))),
        (missing(900, "1"), Some("1"), Decision::Unknown),
        (missing(900, "1"), None, Decision::Unknown),
        (missing(900, "1"), Some("2"), again),
    ] {
        assert_eq!(decision(Some(run.clone()), None, retry), expected, "{run:?} with {retry:?}");
    }
}

#[test]
fn notes_share_a_tag_with_the_steps_that_have_succeeded() {
    let run = Run { id: "i".repeat(20), retry: "abcde".into(), ..run(Phase::Requested, 0) };
    let checked = with_success("", "check");
    assert_eq!(checked, crate::model::tags::digest_list([&"check".to_owned()]));

    let mut value = with_run(&checked, "migrate", &run);
    assert_eq!(Run::noted_in(&value, "migrate").as_ref(), Some(&run));
    assert_eq!(Run::noted_in(&value, "check"), None);
    assert_eq!(with_success(&value, "migrate"), with_success(&checked, "migrate"));

    for number in 0..20 {
        let name = format!("renamed-{number}");
        value = with_run(&value, &name, &run);
        assert!(value.len() <= 256 && value.starts_with(&checked), "{value}");
        assert_eq!(Run::noted_in(&value, &name).as_ref(), Some(&run));
    }
}

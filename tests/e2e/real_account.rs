//! What `scripts/test-real-account` does, with the sandbox in place of the account.

#[path = "../real_account/trial/mod.rs"]
mod trial;

use std::future::pending;
use std::time::Duration;

use clap::Parser;
use parking_lot::Mutex;
use sandbox::aws::{Call, REGION, Snapshot};
use sandbox::{Release, Scratch};

use self::trial::life_cycle::{FAILING_IMAGE, FIRST_IMAGE, MISSING_IMAGE};
use self::trial::{Options, Trial};
use crate::harness::*;

const OTHER_ACCOUNT: &str = "111122223333";

fn options(flags: &str) -> Result<Options, clap::Error> {
    Options::try_parse_from(format!("test {flags}").split_whitespace())
}

struct Account {
    aws: Aws,
    empty: Snapshot,
    requested: Mutex<Vec<String>>,
    folder: Scratch,
}

impl Account {
    async fn new() -> Self {
        let aws = Aws::start().await.unwrap();
        aws.enforce_roles();
        aws.set_image(FAILING_IMAGE, Behaviour::Exit(0));
        aws.set_image(MISSING_IMAGE, Behaviour::ImageNotFound);
        Self { empty: aws.snapshot(), aws, requested: Mutex::default(), folder: Scratch::new().unwrap() }
    }

    /// It never names the account.
    fn report(&self) -> String {
        let report = std::fs::read_to_string(self.folder.join("report")).unwrap();
        assert!(!report.contains(self.aws.account_id()), "{report}");
        report
    }

    /// Whatever the outcome, nothing may be left.
    async fn run(&self, account_id: &str, interrupted: impl Future<Output = ()>) -> Result<(), String> {
        let report = self.folder.join("report");
        let trial = Trial {
            options: options(&format!("--account-id {account_id} --region {REGION} --report {}", report.display()))
                .unwrap(),
            aws: self.aws.sdk_config(),
            lag: Duration::from_secs(5),
            binary: env!("CARGO_BIN_EXE_ecs-operator").into(),
            credentials: self.aws.env(),
            values: Release::default_values(),
            answers: async |url: &str| {
                self.requested.lock().push(url.into());
                true
            },
        };
        let outcome = trial.run(interrupted).await.map_err(|error| format!("{error:#}"));
        let now = self.aws.snapshot();
        assert!(now.added_since(&self.empty).is_empty(), "{outcome:?} left {:#?}", now.added_since(&self.empty));
        assert_eq!(self.aws.violations(), [""; 0]);
        outcome
    }
}

#[test]
fn it_names_its_cost_and_needs_an_account_a_region_and_consent() {
    for flags in ["", "--region eu-west-1", "--account-id 111122223333", "--account-id prod --region eu-west-1"] {
        assert!(options(flags).is_err(), "{flags}");
    }
    let confirm = |flags: &str, answer: &str| {
        let mut shown = Vec::new();
        let options = options(&format!("--account-id {OTHER_ACCOUNT} --region eu-west-1 {flags}")).unwrap();
        let outcome = options.confirm(answer.as_bytes(), &mut shown);
        let shown = String::from_utf8(shown).unwrap();
        assert!([OTHER_ACCOUNT, "eu-west-1", "USD"].iter().all(|part| shown.contains(part)), "{shown}");
        outcome.is_ok()
    };
    assert!(confirm("", "111122223333\n") && confirm("--yes", ""));
    assert!(!confirm("", "yes\n") && !confirm("", ""));
}

#[tokio::test]
async fn it_passes_through_a_whole_life() {
    let account = Account::new().await;

    account.run(account.aws.account_id(), pending()).await.unwrap();

    // One for each of the web service's three images, and one for the idle service.
    assert_eq!(account.aws.calls().action("RegisterTaskDefinition").succeeded().len(), 4);
}

#[tokio::test]
async fn it_reports_the_one_assumption_that_aws_breaks() {
    let account = Account::new().await;
    let is_from_the_probe = |call: &Call| call.params["logGroupNamePrefix"].to_string().contains("-test-");
    account.aws.inject(Fault::on("logs", "DescribeLogGroups").when(is_from_the_probe).times(10).throttle());
    let is_unfiltered = |call: &Call| call.params.as_object().is_some_and(|params| params.len() == 1);
    let surprise = Fault::on("application-autoscaling", "DescribeScalableTargets").when(is_unfiltered);
    account.aws.inject(surprise.times(10).error("SlowDown", "Slow down"));

    let error = account.run(account.aws.account_id(), pending()).await.unwrap_err();

    assert_eq!(error, "AWS differs from what the operator assumes");
    let report = account.report();
    let with = |verdict: &str| Vec::from_iter(report.lines().filter(|row| row.contains(&format!("| {verdict} |"))));
    assert!(matches!(with("DIFFERS")[..], [only] if only.contains("SlowDown")), "{report}");
    assert!(with("not seen").iter().all(|row| row.contains("100 of 100 calls")), "{report}");
    assert_eq!(with("holds").len(), 17, "{report}");
    let requested = account.requested.lock();
    assert!(requested.len() == 5 && requested.iter().all(|url| url.contains(".elb.")), "{requested:?}");
}

#[tokio::test]
async fn it_writes_nothing_with_the_credentials_of_another_account() {
    let account = Account::new().await;

    let error = account.run(OTHER_ACCOUNT, pending()).await.unwrap_err();

    assert!(error.contains("not 111122223333"), "{error}");
    assert!(account.aws.calls().writes().is_empty());
}

#[tokio::test]
async fn it_cleans_up_after_a_failure() {
    let account = Account::new().await;
    account.aws.set_image(FIRST_IMAGE, Behaviour::ImageNotFound);

    let error = account.run(account.aws.account_id(), pending()).await.unwrap_err();

    assert!(error.contains("was not found"), "{error}");
    assert_shows(
        &account.report(),
        &["was not found", "The step was \"Creating the service\"", "| not seen |", "not its path | holds |"],
    );
}

#[tokio::test]
async fn it_cleans_up_after_an_interruption() {
    let account = Account::new().await;
    account.aws.pause_at(Stage::ScaleUp);
    let service_created = async {
        while account.aws.calls().action("CreateService").is_empty() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };

    let error = account.run(account.aws.account_id(), service_created).await.unwrap_err();

    assert_eq!(error, "interrupted");
}

//! An emulated AWS, in this process or on loopback.
//!
//! It holds all state itself, refuses what AWS refuses, runs ECS, logs every call, injects faults
//! and watches that no route loses its traffic.

mod acm;
mod alarms;
mod aliases;
pub mod audit;
mod autoscaling;
mod calls;
mod client;
mod clock;
mod discovery;
mod dispatch;
mod ec2;
mod ecs;
mod elb;
mod emulator;
mod error;
mod iam;
mod json;
mod logs;
mod policy;
mod request;
mod route53;
mod secrets;
mod server;
mod settings;
mod snapshot;
mod ssm;
mod state;
mod sts;
mod tags;
mod versions;
mod wire;

use std::{sync::Arc, time::Duration};

use aws_types::SdkConfig;
use jiff::Timestamp;
use serde_json::Value;
use tokio::task::JoinSet;

pub use self::{
    calls::{Call, Calls, Mark},
    client::Client,
    clock::Clock,
    ecs::script::{Behaviour, Stage},
    error::AwsError,
    server::{
        faults::{Fault, Trigger},
        injected::FaultHandle,
    },
    settings::Settings,
    snapshot::{Resource, Snapshot},
};
use self::{dispatch::Cause, emulator::Emulator, server::Server};
use crate::tripwire::{Endpoint, Tripwire};

/// The region of [`Aws::env`] and [`Aws::call`].
pub const REGION: &str = "us-east-1";

/// 2030-01-01T00:00:00Z.
const SIMULATION_START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// An AWS with an account of its own. It stops when dropped.
pub struct Aws {
    emulator: Arc<Emulator>,
    endpoint: Option<Endpoint>,
    _steps: JoinSet<()>,
}

impl Aws {
    /// Listens on a free loopback port, and keeps a pace at which a minute lasts 200 ms.
    pub async fn start() -> anyhow::Result<Self> {
        let mut aws = Self::new(Timestamp::now(), Settings::fast());
        aws.endpoint = Some(Endpoint::start(server::http::router(aws.server(None))).await?);
        Ok(aws)
    }

    /// Has no socket, and keeps AWS's own pace: it is meant for tokio's paused clock.
    /// On one thread, the seed of `fastrand` decides all that it does.
    pub fn in_process() -> Self {
        Self::new(SIMULATION_START, Settings::real())
    }

    fn new(start: Timestamp, settings: Settings) -> Self {
        let emulator = Arc::new(Emulator::new(Clock::starting_at(start), settings));
        Self { _steps: JoinSet::from_iter([emulator.clone().run()]), emulator, endpoint: None }
    }

    fn server(&self, tripwire: Option<Arc<Tripwire>>) -> Server {
        Server { emulator: self.emulator.clone(), tripwire }
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint.as_ref().expect("only Aws::start listens").url
    }

    /// A further endpoint, at which writes cross `tripwire`.
    pub(crate) async fn endpoint_behind(&self, tripwire: Arc<Tripwire>) -> anyhow::Result<Endpoint> {
        Endpoint::start(server::http::router(self.server(Some(tripwire)))).await
    }

    /// Points an SDK in this process here, and gives it this AWS's clock.
    pub fn sdk_config(&self) -> SdkConfig {
        server::in_process::sdk_config(self.server(None))
    }

    /// As [`Aws::sdk_config`], and writes cross `tripwire`.
    pub fn sdk_config_behind(&self, tripwire: Arc<Tripwire>) -> SdkConfig {
        server::in_process::sdk_config(self.server(Some(tripwire)))
    }

    pub fn clock(&self) -> Clock {
        self.emulator.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock().now()
    }

    pub fn account_id(&self) -> &str {
        &self.emulator.account
    }

    /// From now on, requests and replies have `alias` in place of `id`. The log and snapshots keep `id`.
    pub fn alias(&self, alias: &str, id: &str) {
        self.emulator.aliases.add(alias, id);
    }

    /// The variables that point an AWS SDK here and nowhere else.
    pub fn env(&self) -> Vec<(String, String)> {
        [
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_REGION", REGION),
            ("AWS_DEFAULT_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", "sandbox"),
            ("AWS_SECRET_ACCESS_KEY", "sandbox"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        self.emulator.change_everywhere(|state| change(&mut state.settings));
    }

    /// Every call that an SDK has made, in order of arrival.
    pub fn calls(&self) -> Calls {
        self.calls_since(Mark(0))
    }

    pub fn mark(&self) -> Mark {
        Mark(self.emulator.log.lock().len())
    }

    pub fn calls_since(&self, mark: Mark) -> Calls {
        Calls(self.emulator.log.lock()[mark.0..].to_vec())
    }

    /// See [`Client::call`].
    pub async fn call(&self, service: &str, action: &str, params: Value) -> Result<Value, AwsError> {
        self.client().call(service, action, params).await
    }

    /// Out-of-band access to its own account.
    pub fn client(&self) -> Client {
        Client::new(self.emulator.clone(), self.emulator.account.clone())
    }

    /// A further, empty account. A role created there can be assumed through this endpoint.
    pub fn new_account(&self) -> Client {
        Client::new(self.emulator.clone(), emulator::new_account_id())
    }

    /// Every resource in every account and region.
    pub fn snapshot(&self) -> Snapshot {
        snapshot::take(&mut self.emulator.state.lock())
    }

    /// Looks at the main account and region.
    pub fn view<T>(&self, look: impl FnOnce(&audit::View) -> T) -> T {
        let place = request::Place { account: self.emulator.account.clone(), region: REGION.to_owned() };
        self.emulator.state.lock().read(&place, Duration::ZERO, |scope| look(&audit::View::of(scope)))
    }

    /// Calls `observer` after every change to the main account and region. It must not call AWS.
    pub fn audit(&self, observer: impl FnMut(&audit::View, audit::Change) + Send + 'static) {
        self.client().change(|scope| scope.audit.observers.push(Box::new(observer)));
    }

    /// Decides what a task of `RunTask` does whose command begins with this word, whatever its image.
    pub fn set_command(&self, word: &str, behaviour: Behaviour) {
        self.emulator.state.lock().script.commands.insert(word.to_owned(), behaviour);
    }

    /// What must fail any test: a call that is not emulated, or a route that lost its traffic.
    pub fn violations(&self) -> Vec<String> {
        self.emulator.state.lock().violations.clone()
    }

    pub fn inject(&self, fault: Fault) -> FaultHandle {
        self.emulator.faults.inject(fault)
    }

    /// Clears every fault and releases the calls they hold.
    pub fn clear_faults(&self) {
        self.emulator.faults.clear();
    }

    /// Gives the group a network interface, so that it cannot be deleted.
    pub fn hold_security_group(&self, group_id: &str) {
        self.emulator.state.lock().script.held_groups.insert(group_id.to_owned());
    }

    pub fn release_security_group(&self, group_id: &str) {
        self.emulator.state.lock().script.held_groups.remove(group_id);
    }

    /// Ends every session that `AssumeRole` has begun so far.
    pub fn expire_credentials(&self) {
        self.emulator.sessions.expire();
    }

    /// Someone else empties a service's token buckets and takes `share` (0 to 1) of their refill.
    pub fn use_up_rate_limits(&self, service: &str, share: f64) {
        self.emulator.limits.lock().use_up(service, share);
    }

    /// Decides what tasks do whose image matches the pattern, those already running included.
    pub fn set_image(&self, image: &str, behaviour: Behaviour) {
        self.emulator.change_everywhere(|state| {
            state.script.set_image(image, behaviour);
            state.each_region(|scope| {
                scope.checks_at_once = true;
                scope.ecs.wake_all();
                ecs::step(scope);
                audit::after_change(scope, Cause::Script);
            });
        });
    }

    /// Lets an hour pass for the tasks of `RunTask` that have stopped: ECS forgets them and their tokens.
    pub fn forget_stopped_tasks(&self) {
        self.emulator
            .change_everywhere(|state| state.each_region(|scope| ecs::forget_stopped_tasks(scope, Duration::ZERO)));
    }

    /// An alarm exists from the first time that it is set.
    pub fn set_alarm(&self, name: &str, firing: bool) {
        self.emulator.change_everywhere(|state| {
            state.script.alarms.insert(name.to_owned(), firing);
        });
    }

    /// Every deployment that reaches this stage waits there.
    pub fn pause_at(&self, stage: Stage) {
        self.emulator.change_everywhere(|state| state.script.pause = Some(stage));
    }

    pub fn resume(&self) {
        self.emulator.change_everywhere(|state| state.script.pause = None);
    }

    /// See [`Client::set_desired_count`].
    pub fn set_desired_count(&self, cluster: &str, service: &str, count: u32) -> Result<(), AwsError> {
        self.client().set_desired_count(cluster, service, count)
    }

    /// See [`Client::add_ec2_capacity`].
    pub fn add_ec2_capacity(&self, cluster: &str, instances: u32) -> Result<(), AwsError> {
        self.client().add_ec2_capacity(cluster, instances)
    }

    /// Others take this many of a subnet's addresses.
    pub fn occupy_addresses(&self, subnet_id: &str, count: usize) {
        self.client().change(|scope| scope.ec2.take_addresses(subnet_id, count));
    }

    /// Adds an event that was logged this long ago. The group must exist.
    pub fn put_log_event(&self, group: &str, stream: &str, age: Duration) {
        self.client().change(|scope| {
            assert!(scope.logs.has_group(group), "there is no log group {group}");
            scope.logs.write(group, stream, "an earlier line", scope.clock.millis() - age.as_millis() as i64);
        });
    }

    /// Makes all that a log group holds this much older. The group must exist.
    pub fn age_logs(&self, group: &str, by: Duration) {
        self.client().change(|scope| {
            assert!(scope.logs.has_group(group), "there is no log group {group}");
            scope.logs.age(group, by, scope.clock.millis());
        });
    }

    /// Holds every call of an SDK to an IAM policy document. `None` allows everything.
    pub fn enforce_policy(&self, policy: Option<Value>) {
        self.emulator.state.lock().access.policy = policy;
    }

    /// Also holds every call of an SDK to an organisation's service control policy.
    pub fn enforce_organisation_policy(&self, policy: Option<Value>) {
        self.emulator.state.lock().access.organisation = policy;
    }

    /// Denies the IAM actions that match the pattern, whatever the policy says.
    pub fn deny(&self, action: &str) {
        self.emulator.state.lock().access.denied.insert(action.to_owned());
    }

    /// Undoes [`Aws::deny`].
    pub fn allow(&self, action: &str) {
        self.emulator.state.lock().access.denied.remove(action);
    }
}

impl Drop for Aws {
    fn drop(&mut self) {
        self.emulator.faults.discard();
    }
}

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
mod controls;
mod discovery;
mod dispatch;
mod ec2;
mod ecs;
mod elb;
mod emulator;
mod error;
mod events;
mod iam;
mod json;
mod logs;
mod pod_credentials;
mod policy;
mod queues;
mod request;
mod route53;
mod secrets;
mod server;
mod settings;
mod snapshot;
mod ssm;
mod stacks;
mod state;
mod sts;
mod tags;
mod versions;
mod waf;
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
    events::Delivery,
    pod_credentials::Association,
    server::{
        faults::{Fault, Trigger},
        injected::FaultHandle,
    },
    settings::Settings,
    snapshot::{Resource, Snapshot},
    stacks::Stack,
};
use self::{emulator::Emulator, server::Server};
use crate::{Tripwire, endpoint::Endpoint};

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

    /// Where it answers as the agent of EKS Pod Identity does.
    pub fn pod_identity_url(&self) -> String {
        format!("{}{}", self.endpoint(), pod_credentials::AGENT_PATH)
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
}

impl Drop for Aws {
    fn drop(&mut self) {
        self.emulator.faults.discard();
    }
}

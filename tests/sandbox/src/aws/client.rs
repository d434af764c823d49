//! Access out of band: how a test creates foreign resources, causes drift and looks at AWS.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    AwsError, REGION,
    dispatch::dispatch,
    emulator::Emulator,
    json,
    request::{Place, Protocol, Request, Service},
    state::Scope,
};

/// Someone else with full rights in one account and region.
#[derive(Clone)]
pub struct Client {
    emulator: Arc<Emulator>,
    place: Place,
}

impl Client {
    pub(super) fn new(emulator: Arc<Emulator>, account: String) -> Self {
        Self { emulator, place: Place { account, region: REGION.to_owned() } }
    }

    pub fn account_id(&self) -> &str {
        &self.place.account
    }

    pub fn region(&self, region: &str) -> Self {
        let mut client = self.clone();
        client.place.region = region.to_owned();
        client
    }

    /// Calls AWS past the log, faults, limits, policy and paging, but with the same refusals.
    ///
    /// Services have the AWS CLI's names and parameters the API's. Where the protocol is XML,
    /// every scalar in the result is a string, and EC2's members have their wire names.
    pub async fn call(&self, service: &str, action: &str, params: Value) -> Result<Value, AwsError> {
        let service = Service::named(service).ok_or_else(|| AwsError::not_emulated(service))?;
        let typed = |value| match service.protocol() {
            Protocol::Json | Protocol::Cbor => value,
            _ => json::stringify(value),
        };
        let request = Request::new(service, action, &self.place, typed(self.emulator.aliases.resolve(params)));
        dispatch(&self.emulator, &request, Duration::ZERO).map(|reply| typed(self.emulator.aliases.apply(reply)))
    }

    pub(super) fn change<T>(&self, work: impl FnOnce(&mut Scope) -> T) -> T {
        self.emulator.change(&self.place, work)
    }

    /// Scales a service as an autoscaler would.
    pub fn set_desired_count(&self, cluster: &str, service: &str, count: u32) -> Result<(), AwsError> {
        self.emulator.change(&self.place, |scope| {
            let arn = scope.ecs.service_arn(scope.place, cluster, service)?;
            scope.ecs.scale(&arn, |_| count as usize)
        })
    }

    /// Registers container instances, on which EC2, EXTERNAL and DAEMON services can run.
    pub fn add_ec2_capacity(&self, cluster: &str, instances: u32) -> Result<(), AwsError> {
        self.emulator.change(&self.place, |scope| scope.ecs.add_instances(cluster, instances as usize))
    }
}

//! Invariant 1: what is served stays served.
//!
//! An address is promised from the first time that it is served, if every spec in force that has had a healthy task asks
//! for it. So it outlasts an edit that drops it until the tasks of that edit serve.

use std::collections::BTreeMap;
use std::sync::Arc;

use sandbox::aws::audit::{Delivery, View};
use tokio::time::Instant;

use super::addresses::{self, Address};
use super::history::Service;
use super::{Excuses, Moment, Summary, Verdict, logins, owner};

#[derive(Default)]
pub struct Promises(BTreeMap<String, BTreeMap<Arc<Address>, Promise>>);

#[derive(Default)]
struct Promise {
    /// The most tasks that have served it, up to what the specs require. A service that is still growing has fewer.
    capacity: usize,
    is_kept: bool,
    /// When a call of the test's own last broke it.
    damaged: Option<Instant>,
}

/// Whether all requests reach healthy tasks of this service.
pub fn reaches(aws: &View, delivery: &Delivery, service: &Service) -> bool {
    delivery.gap.is_none()
        && delivery.recipients.iter().all(|it| owner(aws, it.service()).is_some_and(|name| service.is_served_by(name)))
}

/// How many tasks have to serve throughout. It is 0 where the user has asked for a gap.
fn required(service: &Service) -> usize {
    // Without a count a service keeps the one that it has, which began as 1.
    let kept = || service.versions.iter().filter_map(|it| it.count()).fold(1, usize::min);
    let count = service.in_force().map(|it| it.count().unwrap_or_else(kept)).min().unwrap_or(0);
    let percents = service.in_force().map(|it| it.spec["deployment"]["minimumHealthyPercent"].as_u64().unwrap_or(100));
    (count * percents.min().unwrap_or(0) as usize).div_ceil(100)
}

impl Promises {
    pub fn update(&mut self, moment: &Moment, excuses: &mut Excuses) {
        for service in moment.history.services.values() {
            let serving = Vec::from_iter(service.in_force().filter(|it| it.has_served));
            let required = required(service);
            let successor = service.successor().and_then(|name| moment.history.services.get(&name));
            let is_promised = |address: &Arc<Address>| {
                // A successor has tasks of its own, and takes only routes and names.
                let is_left_behind =
                    service.successor().is_some() && matches!(**address, Address::Port(..) | Address::Connect(..));
                // An edit that drops it may be rolled out by the successor alone.
                let is_dropped_in_move = successor.is_some_and(|successor| {
                    let latest = successor.latest();
                    latest.has_served
                        && latest.spec["movedFrom"].is_object()
                        && !latest.addresses.contains(address)
                        && !service.latest().addresses.contains(address)
                });
                // A login does not wait for the tasks of its edit.
                let is_closed = || {
                    let mut guarded = service.in_force().filter(|it| logins::has_any(&it.spec));
                    guarded.any(|it| addresses::is_turned_away(moment.aws, &it.spec, &it.environment, address))
                };
                required > 0
                    && !is_left_behind
                    && !is_dropped_in_move
                    && !serving.is_empty()
                    && serving.iter().all(|it| it.addresses.contains(address) && !it.withdrawn.contains(address))
                    && !is_closed()
            };
            let promises = self.0.entry(service.name.clone()).or_default();
            let deliveries = moment.deliveries_of(service);
            // What another service's `match` wins is not probed.
            let is_probed = |address: &Arc<Address>| deliveries.binary_search_by(|(it, _)| it.cmp(address)).is_ok();
            promises.retain(|address, _| is_probed(address) && is_promised(address));
            for (address, delivery) in deliveries {
                let capacity = if reaches(moment.aws, delivery, service) { delivery.capacity } else { 0 };
                if capacity > 0 && !promises.contains_key(address) && is_promised(address) {
                    promises.insert(address.clone(), Promise::default());
                }
                let Some(promise) = promises.get_mut(address) else {
                    continue;
                };
                promise.capacity = promise.capacity.max(capacity).min(required);
                let was_kept = std::mem::replace(&mut promise.is_kept, capacity >= promise.capacity);
                if was_kept && !promise.is_kept && moment.is_by_test() {
                    promise.damaged = Some(Instant::now());
                    excuses.touch(&service.name);
                }
                // An environment leaves a load balancer as it is while an edit to it is refused.
                let environment = moment.history.environments.get(service.environment_name());
                let refuses = |summary: &Summary| {
                    summary.stalled_for("EnvironmentChanged")
                        || summary.stalled_for("InvalidSpec") && summary.to_string().contains("it would leave out")
                };
                if !promise.is_kept && environment.is_some_and(|it| refuses(&it.summary)) {
                    promise.damaged = promise.damaged.map(|_| Instant::now());
                }
            }
        }
    }

    /// The capacity that an address is owed, if it lacks that and nothing excuses it.
    pub fn broken(&self, service: &Service, address: &Arc<Address>, excuses: &Excuses) -> Option<usize> {
        let promise = self.0.get(&service.name)?.get(address).filter(|it| !it.is_kept)?;
        let damaged = promise.damaged.max(excuses.harmed_at(&service.name));
        // What the environment no longer describes cannot be made again.
        let is_beyond_repair = service.in_force().any(|it| !it.withdrawn.is_empty());
        let is_excused =
            damaged.is_some_and(|at| is_beyond_repair || !excuses.has_had_fair_time(service.attended_since(at)));
        (!is_excused).then_some(promise.capacity)
    }

    pub fn check(&self, moment: &Moment, excuses: &Excuses) -> Verdict {
        for service in moment.history.services.values() {
            for (address, delivery) in moment.deliveries_of(service) {
                if let Some(owed) = self.broken(service, address, excuses) {
                    let overload = || format!("it has the capacity of {} tasks, and needs {owed}", delivery.capacity);
                    let why = delivery.gap.clone().unwrap_or_else(overload);
                    return Err(format!("{} no longer serves {address}: {why}", service.name));
                }
            }
        }
        Ok(())
    }
}

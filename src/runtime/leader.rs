//! Leader election on a Lease.
//!
//! Every change is a compare-and-swap, and all times are this process's own: a standby counts from
//! when it saw the Lease change, and a leader from before it asked.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::Instant;
use tokio::time::{sleep, timeout, timeout_at};

use super::{Clock, Fence};
use crate::model::names::digest;

const LEASE: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long stops, well before a standby may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const CHECK_EVERY: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Elector {
    leases: Api<Lease>,
    clock: Clock,
    name: String,
    identity: String,
    /// The Lease's version, and since when it has been that.
    seen: Option<(Option<String>, Instant)>,
}

/// One spell as the leader.
pub struct Term {
    pub fence: Fence,
    deadline: Instant,
}

impl Elector {
    pub fn new(client: Client, clock: Clock, installation: &str) -> Self {
        let pod = std::env::var("POD_NAME").unwrap_or_else(|_| "ecs-operator".into());
        Self {
            leases: Api::default_namespaced(client),
            clock,
            name: format!("ecs-operator-{}", digest(&installation, 10)),
            identity: format!("{pod}_{:08x}", fastrand::u32(..)),
            seen: None,
        }
    }

    /// Waits until this process is the leader.
    pub async fn acquire(&mut self) -> Term {
        loop {
            let deadline = Instant::now() + RENEW_DEADLINE;
            if self.try_claim().await == Some(true) {
                let fence = Fence::closed();
                fence.open_until(deadline);
                return Term { fence, deadline };
            }
            sleep(CHECK_EVERY).await;
        }
    }

    /// Keeps renewing, and returns once the term is over.
    pub async fn hold(&mut self, term: &mut Term) {
        loop {
            let renewal = async {
                sleep(RENEW_EVERY).await;
                (Instant::now() + RENEW_DEADLINE, self.try_claim().await)
            };
            match timeout_at(term.deadline, renewal).await {
                // After a gap another leader may have come and gone, so a late renewal starts a new term.
                Ok((deadline, Some(true))) if term.fence.is_open() => {
                    term.deadline = deadline;
                    term.fence.open_until(deadline);
                }
                Ok((_, None)) if term.fence.is_open() => {}
                _ => return term.fence.close(),
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&self, term: Term) {
        term.fence.close();
        let release = async {
            let mut lease = self.leases.get(&self.name).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(REQUEST_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the lease; a standby takes over when it expires");
        }
    }

    /// Whether this process holds the Lease now, or `None` if that could not be learned.
    async fn try_claim(&mut self) -> Option<bool> {
        match timeout(REQUEST_TIMEOUT, self.claim()).await {
            Ok(Ok(held)) => return Some(held),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => tracing::warn!(%error, "could not reach the lease"),
            Err(_) => tracing::warn!("the request for the lease timed out"),
        }
        None
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        let Some(mut lease) = self.leases.get_opt(&self.name).await? else {
            // If someone deleted it, its holder has yet to notice.
            if self.seen.is_some() && !self.has_expired(None) {
                return Ok(false);
            }
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
            self.leases
                .create(&PostParams::default(), &Lease { metadata, spec: Some(self.claimed(LeaseSpec::default())) })
                .await?;
            return Ok(true);
        };
        let spec = lease.spec.take().unwrap_or_default();
        let expired = self.has_expired(lease.metadata.resource_version.clone());
        if !expired
            && spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty() && *holder != self.identity)
        {
            return Ok(false);
        }
        lease.spec = Some(self.claimed(spec));
        self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        Ok(true)
    }

    fn has_expired(&mut self, version: Option<String>) -> bool {
        self.seen.take_if(|(seen, _)| *seen != version);
        self.seen.get_or_insert((version, Instant::now())).1.elapsed() >= LEASE
    }

    fn claimed(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(self.clock.now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(LEASE.as_secs() as i32), ..spec }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_takes_over_after_the_leader_has_stopped_and_within_20_seconds() {
        // The leader counts from before its last renewal, and a standby from after it.
        assert!(RENEW_DEADLINE + REQUEST_TIMEOUT < LEASE);
        // One renewal may time out without ending the term.
        assert!(RENEW_EVERY + REQUEST_TIMEOUT + RENEW_EVERY < RENEW_DEADLINE);

        // A standby sees the last renewal one check late at worst, and the expiry too. Then it claims.
        let request = Duration::from_millis(500);
        let check = CHECK_EVERY + request;
        assert!(check + LEASE + check + request <= Duration::from_secs(20));
    }
}

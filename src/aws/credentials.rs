//! Credentials that all the clients of one account share.
//!
//! The SDK's own cache cannot be told that AWS has refused what it holds.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use parking_lot::Mutex;

use crate::runtime::Clock;

/// Credentials that name no expiry may still be rotated on disk.
const LONGEST_USE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug)]
pub struct Cached(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    source: SharedCredentialsProvider,
    clock: Clock,
    /// With the time at which to renew them.
    held: Mutex<Option<(Credentials, SystemTime)>>,
    renewing: tokio::sync::Mutex<()>,
}

impl Cached {
    pub fn new(source: SharedCredentialsProvider, clock: Clock) -> Self {
        Self(Arc::new(Inner { source, clock, held: Mutex::default(), renewing: tokio::sync::Mutex::default() }))
    }

    pub async fn get(&self) -> provider::Result {
        let _alone = self.0.renewing.lock().await;
        let now = SystemTime::from(self.0.clock.now());
        if let Some((credentials, _)) = self.0.held.lock().clone().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(credentials);
        }
        let credentials = self.0.source.provide_credentials().await?;
        let lifetime = credentials.expiry().map(|expiry| expiry.duration_since(now).unwrap_or_default());
        let renew_at = now + lifetime.map_or(LONGEST_USE, |lifetime| LONGEST_USE.min(lifetime / 2));
        *self.0.held.lock() = Some((credentials.clone(), renew_at));
        Ok(credentials)
    }

    pub fn forget(&self) {
        *self.0.held.lock() = None;
    }
}

impl ProvideCredentials for Cached {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.get())
    }
}

//! The time of day. Durations are measured with tokio's `Instant`, which a simulation controls too.

use aws_config::SdkConfig;
use aws_smithy_async::time::SharedTimeSource;
use jiff::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Clock(SharedTimeSource);

impl Clock {
    /// The clock by which requests to AWS are signed.
    pub fn of(config: &SdkConfig) -> Self {
        Self(config.time_source().unwrap_or_default())
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::try_from(self.0.now()).unwrap_or_default()
    }
}

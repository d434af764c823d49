//! What the process needs around its controllers.

mod clock;
mod fence;
pub mod http;
pub mod leader;
pub mod logging;
mod metrics;
mod timing;

pub use clock::Clock;
pub use fence::Fence;
pub use metrics::{Counted, Metrics, ObjectLabels};
pub use timing::Timing;

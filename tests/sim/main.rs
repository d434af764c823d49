//! Simulated tests: the real operator, an API server in memory and an emulated AWS in one thread, on a paused
//! clock. They run at the default intervals and AWS's real durations, and know the operator only as a user does.
//!
//! Run them with `scripts/test --test sim [FILTER]`.

// These are public because no one target uses all of the harness.
pub mod backend;
#[path = "../harness/mod.rs"]
pub mod harness;

mod harness_checks;

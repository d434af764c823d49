//! End-to-end tests: the real binary, under the chart's service account, against a real API
//! server and an emulated AWS. They are for what a simulated test cannot show.
//!
//! Run them with `scripts/test --test e2e [FILTER]`.

// These are public because no one target uses all of the harness.
pub mod backend;
#[path = "../harness/mod.rs"]
pub mod harness;

mod api_server;
mod chart;
mod commands;
mod container;
mod copilot;
mod credentials;
mod getting_started;
mod gitops;
mod image;
mod kubectl;
mod lifecycle;
mod packaging;
mod plan;
mod real_account;
mod runtime;
mod setup;
mod upgrade;

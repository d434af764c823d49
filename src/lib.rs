//! The `ecs-operator` program. Its interface is the Kubernetes kinds and the command line, so
//! the library exports only [`main`], and [`execute`] to run a command line on another [`Host`].

mod api;
mod aws;
mod cli;
mod controller;
mod events;
mod executor;
mod import;
mod inventory;
mod manifest;
mod model;
mod plan;
mod planner;
mod preflight;
mod resources;
mod rollout;
mod runtime;
mod setup;

pub use cli::{Host, KubernetesFlags, execute, main};
pub use runtime::logging::LogFormat;

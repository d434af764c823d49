//! The `ecs-operator` program. Its interface is the two Kubernetes kinds and the command line, so
//! the library exports only [`main`], and [`execute`] to run a command line on another [`Host`].

mod api;
mod aws;
mod cli;
mod controller;
mod engine;
mod import;
mod manifest;
mod model;
mod plan;
mod preflight;
mod resources;
mod rollout;
mod runtime;

pub use cli::{Host, KubernetesFlags, execute, main};
pub use runtime::logging::LogFormat;

//! A real Kubernetes API server and an emulated AWS on loopback, for tests and the demo.
//!
//! No Pod runs here. The chart is installed with Helm as a [`Release`], and the [`Operator`] runs
//! as a plain process with the arguments and the service account of the chart's Deployment, or as
//! that Deployment's [`Container`].
//!
//! Simulated tests use an [`ApiServer`] in memory instead, and a [`RenderedChart`].

pub mod api_server;
pub mod aws;
mod chart;
pub mod cluster;
mod container;
mod endpoint;
mod fleet;
mod moto;
mod operator;
mod port;
mod process;
mod release;
mod scratch;
mod setup_template;
pub mod tools;
mod tripwire;

pub use api_server::ApiServer;
pub use chart::RenderedChart;
pub use cluster::Cluster;
pub use container::Container;
pub use fleet::FleetPlan;
pub use moto::Moto;
pub use operator::{Operator, sum_of_metric};
pub use port::{Port, answers, http_get};
pub use process::{Output, Process, Signal, run};
pub use release::Release;
pub use scratch::Scratch;
pub use setup_template::{ManagedPolicy, SetupTemplate};
pub use tripwire::{Side, Tripwire, Write};

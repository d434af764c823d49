//! From a spec to the AWS resources that it needs. Nothing here does I/O, so `validate`, `plan`
//! and `run` cannot disagree.

pub mod arn;
pub mod backend;
pub mod certificates;
pub mod claims;
pub mod config;
pub mod connect;
pub mod dependencies;
pub mod environment;
pub mod files;
pub mod filter;
mod firewall;
pub mod installation;
pub mod limits;
pub mod login;
pub mod lookups;
pub mod names;
pub mod needs;
pub mod network;
pub mod policy;
pub mod precedence;
mod probe;
mod problem;
pub mod redirects;
pub mod references;
mod reserved;
pub mod revision;
pub mod roles;
pub mod routing;
pub mod rules;
pub mod scaling;
pub mod schedule;
pub mod secret_versions;
pub mod service;
pub mod service_config;
pub mod shared;
mod size;
pub mod stack;
pub mod tags;
pub mod task;
#[cfg(test)]
pub(crate) mod tests;
pub mod validate;
pub mod wanted;
pub mod warnings;

pub use problem::{Problem, Problems};

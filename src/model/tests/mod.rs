//! Tests of the model, from a manifest's YAML to what it wants in AWS.
//!
//! After a deliberate change, `INSTA_UPDATE=always cargo test --lib model` rewrites the snapshots.

mod certificates;
mod claims;
mod config;
mod connect;
mod dns;
pub mod fixture;
mod hostile;
mod lasting;
mod limits;
mod lookups;
mod names;
mod network;
mod policy;
mod probe;
mod redirects;
mod roles;
mod route_options;
mod routing;
mod scaling;
mod secret_versions;
mod shared;
mod size;
mod stacks;
mod subnets;
mod tags;
mod usage;
mod validate;
mod warnings;

//! Simulated tests: the real operator, an API server in memory and an emulated AWS in one thread, on a paused
//! clock. They run at the default intervals and AWS's real durations, and know the operator only as a user does.
//!
//! Run them with `scripts/test --test sim [FILTER]`.

// These are public because no one target uses all of the harness.
pub mod backend;
#[path = "../harness/mod.rs"]
pub mod harness;

mod accounts;
mod adoption;
mod apply_order;
mod autoscaling;
mod bad_specs;
mod benchmark;
mod boundary;
mod capacity;
mod commands;
mod configuration;
mod cron_jobs;
mod deletion;
mod disasters;
mod discovery;
mod dns;
mod docs;
mod doctor;
mod drift;
mod emulation;
mod equivalence;
mod events;
mod examples;
mod external;
mod files;
mod grace_period;
mod grants;
mod hands_off;
mod harness_checks;
mod iam_policy;
mod invariants;
mod isolation;
mod jobs;
mod leadership;
mod least_privilege;
mod lifecycle;
mod logs;
mod matrix;
mod moves;
mod named_things;
mod namesakes;
mod network;
mod not_converging;
mod ordering;
mod plan;
mod preflight;
mod propagation;
mod random;
mod references;
mod retention;
mod role_reads;
mod rollouts;
mod runtime;
mod scale;
mod service_options;
mod settled;
mod setup;
mod sharing;
mod sidecars;
mod simulation;
mod spec_fields;
mod status;
mod subnets;
mod tenancy;

// With the system's allocator, a fifth of a simulation's time goes to allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

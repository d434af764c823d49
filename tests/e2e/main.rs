//! End-to-end tests: the real binary, under the chart's service account, against a real API
//! server and an emulated AWS. They know the operator only as a user does.
//!
//! Run them with `scripts/test --test e2e [FILTER]`.

// These are public because no one target uses all of the harness.
pub mod backend;
#[path = "../harness/mod.rs"]
pub mod harness;

mod accounts;
mod adoption;
mod autoscaling;
mod bad_specs;
mod capacity;
mod chaos;
mod chart;
mod configuration;
mod deletion;
mod disasters;
mod discovery;
mod dns;
mod docs;
mod drift;
mod emulation;
mod equivalence;
mod examples;
mod external;
mod gitops;
mod grace_period;
mod grants;
mod hands_off;
mod iam_policy;
mod image;
mod isolation;
mod kubectl;
mod leadership;
mod least_privilege;
mod lifecycle;
mod logs;
mod named_things;
mod namesakes;
mod not_converging;
mod packaging;
mod plan;
mod preflight;
mod propagation;
mod real_account;
mod retention;
mod role_reads;
mod rollouts;
mod runtime;
mod scale;
mod settled;
mod sharing;
mod sidecars;
mod status;
mod subnets;
mod tenancy;
mod upgrade;

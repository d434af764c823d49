//! Decisions, each from a snapshot that is filled in by hand.

pub mod account;
mod deletion;
mod graph;
mod status;

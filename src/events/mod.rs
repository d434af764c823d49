//! Events from EventBridge, which arrive in an SQS queue that someone else has made.
//!
//! Nothing that an event says is believed. It only makes the inventory read something sooner, so an event that is
//! late, repeated or forged costs a read, and one that is lost costs time.

mod consumer;
mod notice;
pub mod rules;

pub use self::consumer::Consumer;

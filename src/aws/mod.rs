//! The one way to AWS: clients, rate limits and errors.

mod accounts;
mod calls;
mod class;
mod client;
mod credentials;
mod error;
mod fenced;
mod limits;
pub mod permissions;
pub mod raw;

pub use accounts::{Access, Account, Accounts, Inventories};
pub use class::Class;
pub use client::{Aws, Caller, Paged, Request};
pub use error::{AwsError, Result, Tolerate};

//! The one door to AWS, and the inventory of what is behind it.

mod accounts;
mod calls;
mod class;
mod credentials;
mod door;
mod error;
mod fenced;
pub mod inventory;
mod limits;
pub mod permissions;
pub mod raw;

pub use accounts::{Access, Account, Accounts};
pub use class::Class;
pub use door::{Aws, Caller, Paged, Request};
pub use error::{AwsError, Result, Tolerate};

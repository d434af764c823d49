//! The emulated AWS, in this process and through the SDK.

mod faults;
mod refusals;
mod rollouts;
mod second_opinion;
mod shop;
mod time;

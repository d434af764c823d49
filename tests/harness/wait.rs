//! Waiting for outcomes.
//!
//! Waits are plain functions that return a future, because `#[track_caller]` does not work on
//! `async fn`, and a time-out should name the line of the test that waited.

use std::fmt::Debug;
use std::panic::Location;

use tokio::time::Instant;

use super::Test;
use crate::backend;

/// What a check returns: `true`, `Some` or `Ok` ends the wait.
pub trait Outcome {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("\nlast seen: {error:#?}"))
    }
}

impl Test {
    /// Repeats `check` until it passes. Fails early if the operator dies or breaks an invariant.
    #[track_caller]
    pub fn eventually<O: Outcome>(
        &self,
        what: impl Into<String>,
        mut check: impl AsyncFnMut() -> O,
    ) -> impl Future<Output = O::Value> {
        let (caller, what) = (Location::caller(), what.into());
        async move {
            let timeout = backend::timeout();
            let began = Instant::now();
            loop {
                self.assert_no_violation();
                let started = Instant::now();
                let Ok(outcome) = tokio::time::timeout(timeout, check()).await else {
                    panic!("{caller}: waited {timeout:?} for {what}");
                };
                match outcome.into_result() {
                    Ok(value) => return value,
                    Err(last) if began.elapsed() > timeout => {
                        panic!("{caller}: waited {timeout:?} for {what}{last}")
                    }
                    // A costly check must not starve what it waits for.
                    Err(_) => tokio::time::sleep(started.elapsed() + backend::poll_interval(began.elapsed())).await,
                }
            }
        }
    }

    /// Awaits a future, such as a fault's `reached()`, with the usual time-out.
    #[track_caller]
    pub fn within_timeout<F: Future>(&self, what: &str, future: F) -> impl Future<Output = F::Output> {
        let (caller, timeout) = (Location::caller(), backend::timeout());
        async move {
            let outcome = tokio::time::timeout(timeout, future).await;
            outcome.unwrap_or_else(|_| panic!("{caller}: waited {timeout:?} for {what}"))
        }
    }
}

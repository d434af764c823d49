//! Running many simulations, each on a thread and a clock of its own.

use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use crate::invariants::{Invariant, Violation};

#[derive(Clone, Debug)]
pub struct Failure {
    /// `None` for a panic, of the operator or of the harness.
    pub invariant: Option<Invariant>,
    pub detail: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.invariant {
            Some(invariant) => write!(f, "{invariant}: {}", self.detail),
            None => write!(f, "A panic: {}", self.detail),
        }
    }
}

/// Runs a simulation on a clock of its own.
pub fn simulate<T>(simulation: impl Future<Output = T>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    catch_unwind(AssertUnwindSafe(|| runtime.block_on(simulation))).map_err(|panic| {
        if let Some(Violation { invariant, detail }) = panic.downcast_ref() {
            return Failure { invariant: Some(*invariant), detail: detail.clone() };
        }
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Failure { invariant: None, detail: message.unwrap_or("it has no message").to_owned() }
    })
}

/// Returns the outcomes in the order of the jobs.
pub fn on_all_cores<J: Send, T: Send>(jobs: Vec<J>, run: impl Fn(J) -> T + Sync) -> Vec<T> {
    let (jobs, outcomes) = (Mutex::new(jobs.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || jobs.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            // A simulation's future is large in a debug build.
            let thread = std::thread::Builder::new().stack_size(16 << 20);
            let work = || {
                while let Some((index, job)) = next() {
                    let outcome = run(job);
                    outcomes.lock().push((index, outcome));
                }
            };
            thread.spawn_scoped(scope, work).unwrap();
        }
    });
    let mut outcomes = outcomes.into_inner();
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Prints past the test runner, which would hold the text back.
pub fn say(text: String) {
    let mut stderr = std::io::stderr().lock();
    writeln!(stderr, "{text}").unwrap();
}

//! A command line of the operator's, which runs as a task as it would in a process.

use std::ffi::OsString;
use std::future::poll_fn;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use send_wrapper::SendWrapper;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::host::SimulatedHost;
use super::log::Log;

/// It is killed when dropped.
pub struct Process {
    pub(super) host: Arc<SimulatedHost>,
    /// Empty once it has been killed. A command need not be `Send`, as a test has one thread.
    command: Arc<Mutex<Option<SendWrapper<LocalBoxFuture<'static, ()>>>>>,
    exit_code: Arc<OnceLock<i32>>,
    _task: AbortOnDropHandle<()>,
}

impl Process {
    pub(super) fn spawn(arguments: Vec<String>, host: SimulatedHost, log: Option<Log>) -> Self {
        let (host, exit_code) = (Arc::new(host), Arc::new(OnceLock::new()));
        let command = {
            let (host, exit_code) = (host.clone(), exit_code.clone());
            async move {
                let code = execute(arguments, &host).await;
                exit_code.get_or_init(|| code);
            }
        };
        let command = Arc::new(Mutex::new(Some(SendWrapper::new(command.boxed_local()))));

        let (polled, gate, mut opening) = (command.clone(), host.gate.clone(), None);
        let mut watchdog = Watchdog { at: Instant::now(), polls: 0 };
        let task = tokio::spawn(poll_fn(move |context| {
            if let Some(token) = gate.opening() {
                let opening = opening.insert(Box::pin(token.cancelled_owned()));
                std::task::ready!(opening.poll_unpin(context));
            }
            let mut command = polled.lock();
            let Some(command) = command.as_mut() else {
                return Poll::Ready(());
            };
            log.iter().for_each(Log::make_current);
            watchdog.note_poll();
            command.poll_unpin(context)
        }));
        Self { host, command, exit_code, _task: AbortOnDropHandle::new(task) }
    }

    /// It is gone when this returns.
    pub fn kill(&self) {
        self.command.lock().take();
        self.host.gate.close();
    }

    /// `None` unless it has ended by itself.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code.get().copied()
    }

    /// What it has printed so far: standard error, then standard output.
    pub fn output(&self) -> String {
        self.host.stderr.text() + &self.host.stdout.text()
    }
}

/// A paused clock moves only when every task waits, so a busy loop would hang the test.
struct Watchdog {
    at: Instant,
    polls: usize,
}

impl Watchdog {
    fn note_poll(&mut self) {
        let now = Instant::now();
        self.polls = if now == self.at { self.polls + 1 } else { 0 };
        self.at = now;
        assert!(self.polls < 5_000, "the command is in a busy loop, which never waits for time to pass");
    }
}

/// Runs `ecs-operator` to its end, and returns the exit status.
pub(super) async fn execute(arguments: Vec<String>, host: &SimulatedHost) -> i32 {
    let words = ["ecs-operator".to_owned()].into_iter().chain(arguments).map(OsString::from);
    let status = ecs_operator::execute(words.collect(), host).await;
    (0..=u8::MAX).find(|code| ExitCode::from(*code) == status).expect("a status is a byte").into()
}

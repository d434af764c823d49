//! One operator, under the chart's service account.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::Request;
use sandbox::Tripwire;
use sandbox::api_server::ServiceAccount;
use tower::ServiceExt;

use super::host::SimulatedHost;
use super::log::Log;
use super::process::Process;
use crate::harness::Test;

#[derive(Clone)]
pub struct Replica(Rc<Inner>);

struct Inner {
    process: Process,
    log: Log,
    may_exit: Cell<bool>,
}

impl Test {
    /// Kills every operator, and starts one whose writes cross `tripwire`. All but the last of the
    /// dead are let go, so that this can be done thousands of times.
    pub async fn respawn_operator_behind(&self, tripwire: Arc<Tripwire>) {
        self.assert_no_violation();
        self.kill_operators();
        self.assert_no_panic();
        let dead = self.replicas.lock().len();
        self.replicas.lock().drain(..dead.saturating_sub(1));
        self.keep(Replica::spawn_behind(self, self.site.arguments().to_vec(), Some(tripwire)));
    }
}

impl Replica {
    pub(crate) fn spawn(t: &Test, arguments: Vec<String>) -> Self {
        Self::spawn_behind(t, arguments, None)
    }

    fn spawn_behind(t: &Test, arguments: Vec<String>, tripwire: Option<Arc<Tripwire>>) -> Self {
        let host = SimulatedHost {
            api_server: Some(t.api_server().clone()),
            aws: Some(match &tripwire {
                Some(tripwire) => t.aws.sdk_config_behind(tripwire.clone()),
                None => t.aws.sdk_config(),
            }),
            account: Some(ServiceAccount { rules: t.site.chart.rules.clone(), tripwire }),
            ..Default::default()
        };
        let log = Log::new(t.aws.clock());
        let process = Process::spawn(arguments, host, Some(log.clone()));
        Self(Rc::new(Inner { process, log, may_exit: Cell::new(false) }))
    }

    /// Drops its future. It is gone when this returns.
    pub fn kill(&self) {
        self.0.process.kill();
    }

    /// Asks it to stop, as SIGTERM does, and returns its exit status.
    pub async fn terminate(&self) -> i32 {
        self.0.may_exit.set(true);
        self.0.process.host.stop.cancel();
        for _ in 0..600 {
            if let Some(code) = self.0.process.exit_code() {
                return code;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("the operator still runs 30 seconds after it was asked to stop");
    }

    /// Freezes it while the clock runs on, as SIGSTOP does.
    pub fn pause(&self) {
        self.0.process.host.gate.close();
    }

    pub fn resume(&self) {
        self.0.process.host.gate.open();
    }

    pub fn log(&self) -> String {
        self.0.log.lines.text() + &self.0.process.output() + &self.0.log.panics.text()
    }

    /// The status and body of a GET on its HTTP address.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let routes = self.0.process.host.routes.get().expect("the operator listens").clone();
        let Ok(response) = routes.oneshot(Request::get(path).body(Body::empty()).unwrap()).await;
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    /// Whether a probe of this path would pass.
    pub async fn answers(&self, path: &str) -> bool {
        self.0.process.host.routes.get().is_some() && self.get(path).await.0 == 200
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.process.exit_code().is_none() && self.0.process.host.gate.opening().is_none()
    }

    /// How it ended, if the test did not end it.
    pub(crate) fn unexpected_exit(&self) -> Option<String> {
        let panics = self.0.log.panics.text();
        if !panics.is_empty() {
            return Some(panics);
        }
        let code = self.0.process.exit_code()?;
        (!self.0.may_exit.get()).then(|| format!("exit status {code}"))
    }
}

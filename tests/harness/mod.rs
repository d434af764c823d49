//! Gives each test a cluster with the chart installed, an AWS account and the running operator.
//!
//! `tests/sim` and `tests/e2e` share it. Each has a module `backend`, which says what it runs on.
//! Everything here panics on failure, and a failed test prints what is needed to see why.

mod activity;
mod finish;
mod fixtures;
mod foreign;
pub mod invariants;
mod leaves;
mod manifests;
mod network_fixtures;
mod object;
mod observer;
mod operators;
mod plan;
mod reads;
mod report;
mod roles;
mod setup;
pub mod shop;
mod stack;
mod state;
mod wait;
mod workload_fixtures;
mod yaml;

use std::sync::Arc;

use parking_lot::Mutex;
pub use sandbox::aws::{Aws, Behaviour, Fault, Resource, Stage};
use sandbox::cluster::AuditLog;
pub use serde_json::{Value, json};

pub use self::activity::Mark;
pub use self::foreign::{holds_old_logs, is_validation_record};
pub use self::leaves::{Leaves, differences, leaves};
pub use self::network_fixtures::{Egress, LOCAL_ZONE};
pub use self::object::Object;
pub use self::reads::{assert_shows, items, text};
pub use self::roles::denials;
pub use self::setup::Setup;
pub use self::stack::Stack;
pub use self::state::State;
pub use self::yaml::{Yaml, merged};
use crate::backend::Site;
pub use crate::backend::{Replica, offline_cli};

/// The prefix of the operator's tags, annotations and finalizer, and the group of its kinds.
pub const GROUP: &str = "ecs-operator.dev";

pub struct Test {
    pub aws: Arc<Aws>,
    /// An administrator's client.
    pub kube: kube::Client,
    pub(crate) replicas: Mutex<Vec<Replica>>,
    observer: observer::Observer,
    /// Absent in a second cluster: the test that made the account checks it.
    foreign: Option<Mutex<foreign::Foreign>>,
    audit: AuditLog,
    finished: bool,
    /// Whether a failure prints the objects, the calls and the log.
    pub prints_report: bool,
    pub(crate) site: Site,
}

impl Drop for Test {
    fn drop(&mut self) {
        if std::thread::panicking() && self.prints_report {
            eprintln!("{}", self.report());
        }
        self.kill_operators();
        assert!(self.finished || std::thread::panicking(), "the test must end with `t.finish().await`");
    }
}

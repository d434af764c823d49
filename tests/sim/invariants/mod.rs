//! The eight invariants of `docs/guarantees.md`, one to a file.
//!
//! They know what a user knows: the objects in Kubernetes, and what can be seen in AWS. The first seven are checked
//! after every write to AWS, every step of its clock and every change to an object. The last needs the faults to have
//! stopped, so a [`crate::simulation::Simulation`] checks it at its end.

mod addresses;
mod connect;
mod end_state;
pub mod ending;
mod excuses;
mod foreign;
mod grants;
mod history;
mod kept;
mod local;
mod logins;
pub mod plan;
mod policy;
mod recipients;
mod roles;
mod runs;
mod security_groups;
mod served;
mod status;
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use sandbox::aws::audit::{Change, Delivery, View};
use tokio::time::Instant;

use self::addresses::Address;
pub use self::addresses::INTERNET;
pub use self::end_state::EndState;
pub use self::excuses::{Excuses, FAIR_TIME};
use self::history::{History, Service};
pub use self::status::Summary;
use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    StaysServed = 1,
    RightService,
    NoExtraAccess,
    NothingLost,
    NothingForeign,
    TroubleStaysLocal,
    StatusIsTrue,
    ItEnds,
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = match self {
            Self::StaysServed => "What is served stays served",
            Self::RightService => "No request reaches the wrong service",
            Self::NoExtraAccess => "No role or security group allows what neither revision allows",
            Self::NothingLost => "Nothing is lost or done twice",
            Self::NothingForeign => "Nothing foreign changes, and nothing leaks",
            Self::TroubleStaysLocal => "Trouble stays local",
            Self::StatusIsTrue => "Status is true",
            Self::ItEnds => "It ends",
        };
        write!(f, "Invariant {}, \"{title}\"", *self as u8)
    }
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant, self.detail)
    }
}

/// The error says what is wrong.
type Verdict = Result<(), String>;

/// For each service, what becomes of a request to each address that one of its specs in force asks for.
type Deliveries = BTreeMap<String, Vec<(Arc<Address>, Delivery)>>;

/// What every check is given.
struct Moment<'a> {
    aws: &'a View<'a>,
    /// `None` if AWS has not changed, and only time has passed or an object has changed.
    change: Option<&'a Change<'a>>,
    history: &'a History,
    deliveries: &'a Deliveries,
}

impl<'a> Moment<'a> {
    /// The action, if the operator has just written to this service of AWS.
    fn operator_wrote(&self, to: &str) -> Option<&'a str> {
        match self.change {
            Some(Change::Write { service, action, by_test: false, .. }) if *service == to => Some(action),
            _ => None,
        }
    }

    /// Whether this service of AWS has to be looked at: it has been written to, or this is a check of everything.
    fn concerns(&self, name: &str) -> bool {
        match self.change {
            Some(Change::Write { service, .. }) => *service == name,
            Some(_) => false,
            None => true,
        }
    }

    fn is_by_test(&self) -> bool {
        matches!(self.change, Some(Change::Write { by_test: true, .. } | Change::Script))
    }

    fn deliveries_of(&self, service: &Service) -> &'a [(Arc<Address>, Delivery)] {
        self.deliveries.get(&service.name).map_or(&[], Vec::as_slice)
    }
}

pub const SERVICE_TAG: &str = "ecs-operator.dev/service";
const JOB_TAG: &str = "ecs-operator.dev/job";
pub const ENVIRONMENT_TAG: &str = "ecs-operator.dev/environment";

/// The `namespace/name` of the service that a resource is tagged for.
fn owner<'a>(aws: &View<'a>, id: &str) -> Option<&'a str> {
    aws.tag(id, SERVICE_TAG)
}

/// Watches one test. Whatever is in AWS when it begins is someone else's.
#[derive(Clone)]
pub struct Invariants {
    aws: std::sync::Weak<Aws>,
    checker: Arc<Mutex<Checker>>,
}

struct Checker {
    began: Instant,
    history: History,
    excuses: Excuses,
    deliveries: Deliveries,
    promises: served::Promises,
    grants: grants::Grants,
    kept: kept::Kept,
    runs: runs::Runs,
    foreign: foreign::Foreign,
    local: local::Local,
    status: status::Claims,
    violation: Option<Violation>,
    /// Whether the test's own calls count as the operator's.
    blames_operator: bool,
}

impl Invariants {
    pub fn watch(t: &Test) -> Self {
        let mut history = History::default();
        for namespace in t.api_server().objects("namespaces") {
            t.aws.view(|aws| history.record(aws, "namespaces", &namespace, false));
        }
        let checker = Checker {
            began: Instant::now(),
            history,
            excuses: Excuses::default(),
            deliveries: Deliveries::new(),
            promises: Default::default(),
            grants: Default::default(),
            kept: Default::default(),
            runs: Default::default(),
            foreign: t.aws.view(foreign::Foreign::record),
            local: Default::default(),
            status: Default::default(),
            violation: None,
            blames_operator: false,
        };
        let invariants = Self { aws: Arc::downgrade(&t.aws), checker: Arc::new(Mutex::new(checker)) };

        let checker = invariants.checker.clone();
        t.aws.audit(move |aws, mut change| {
            let mut checker = checker.lock();
            if let Change::Write { by_test, .. } = &mut change {
                *by_test &= !checker.blames_operator;
            }
            checker.check(aws, Some(&change));
        });
        let watcher = invariants.clone();
        t.api_server().on_change(move |resource, object, is_deleted| {
            watcher.with(|checker, aws| {
                checker.runs.record(resource, object);
                if checker.history.record(aws, resource, object, is_deleted) {
                    checker.check(aws, None);
                }
            });
        });
        invariants
    }

    /// Checks everything, as is needed for what is wrong only once it has lasted. Returns the first violation so far.
    pub fn check(&self) -> Option<Violation> {
        self.with(|checker, aws| checker.check(aws, None));
        self.violation()
    }

    pub fn violation(&self) -> Option<Violation> {
        self.checker.lock().violation.clone()
    }

    /// Tells the checks what the test itself does.
    pub fn excuses<T>(&self, edit: impl FnOnce(&mut Excuses) -> T) -> T {
        edit(&mut self.checker.lock().excuses)
    }

    /// The operator has nothing left to do, so the specs that it has left behind no longer count.
    pub fn note_rest(&self) {
        self.checker.lock().history.note_rest();
    }

    /// For when every object has been deleted.
    pub fn check_nothing_left(&self) -> Option<Violation> {
        let aws = self.aws.upgrade()?;
        let detail = aws.view(|view| self.checker.lock().foreign.check_nothing_left(view)).err()?;
        Some(Violation { invariant: Invariant::NothingForeign, detail })
    }

    /// Each change of an object's generation or of its `Ready`, with its time.
    pub fn changes(&self) -> Vec<(Instant, String)> {
        self.checker.lock().history.changes.clone()
    }

    /// The last manifests of the services that were deleted with `Retain`, and have not been admitted since.
    pub fn retained(&self) -> Vec<Value> {
        let checker = self.checker.lock();
        checker.history.services.values().filter_map(|it| it.retained.clone()).collect()
    }

    /// The latest spec with which an environment was `Ready`.
    pub fn last_ready_spec(&self, environment: &str) -> Option<Value> {
        self.checker.lock().history.environments.get(environment)?.last_ready.clone()
    }

    /// Whether a load balancer has ever had chosen subnets. It keeps them as its default, and so do tasks.
    pub fn had_narrow_balancer(&self) -> bool {
        let checker = self.checker.lock();
        let mut versions = checker.history.environments.values().flat_map(|it| &it.versions);
        versions.any(|it| items(&it.spec["loadBalancers"]).iter().any(|balancer| balancer["subnets"]["ids"].is_array()))
    }

    /// For the tests of the invariants themselves.
    fn blame_the_operator_for_calls(&self) {
        self.checker.lock().blames_operator = true;
    }

    fn with(&self, work: impl FnOnce(&mut Checker, &View)) {
        if let Some(aws) = self.aws.upgrade() {
            aws.view(|view| work(&mut self.checker.lock(), view));
        }
    }
}

impl Checker {
    fn check(&mut self, aws: &View, change: Option<&Change>) {
        if self.violation.is_some() {
            return;
        }
        if let Err((invariant, detail)) = self.judge(aws, change) {
            let cause = match change {
                Some(Change::Write { action, by_test: false, params, .. }) => format!(", after {action} {params}"),
                Some(Change::Write { action, .. }) => format!(", after the test's {action}"),
                _ => String::new(),
            };
            let detail = format!("{detail}\n(at {} s{cause})", self.began.elapsed().as_secs());
            self.violation = Some(Violation { invariant, detail });
        }
    }

    fn judge(&mut self, aws: &View, change: Option<&Change>) -> Result<(), (Invariant, String)> {
        let traffic_has_changed = change.is_some_and(Change::may_move_traffic);
        if self.history.take_edited() || traffic_has_changed {
            self.history.note_serving(aws);
            self.deliveries = addresses::probe(aws, &self.history);
        }
        let moment = &Moment { aws, change, history: &self.history, deliveries: &self.deliveries };
        let breaks = |invariant| move |detail| (invariant, detail);
        if change.is_none() || traffic_has_changed {
            self.promises.update(moment, &mut self.excuses);
            recipients::check(moment, &self.promises, &self.excuses).map_err(breaks(Invariant::RightService))?;
            recipients::check_promotions(moment).map_err(breaks(Invariant::RightService))?;
            logins::check(moment, &self.excuses).map_err(breaks(Invariant::NoExtraAccess))?;
            self.promises.check(moment, &self.excuses).map_err(breaks(Invariant::StaysServed))?;
            self.status.check(moment, &self.excuses).map_err(breaks(Invariant::StatusIsTrue))?;
        }
        self.grants.check(moment, &self.excuses).map_err(breaks(Invariant::NoExtraAccess))?;
        self.kept.check(moment).map_err(breaks(Invariant::NothingLost))?;
        self.runs.check(moment).map_err(breaks(Invariant::NothingLost))?;
        self.foreign.check(moment, &self.excuses).map_err(breaks(Invariant::NothingForeign))?;
        self.local.check(moment, &self.excuses).map_err(breaks(Invariant::TroubleStaysLocal))
    }
}

/// An object without what the API server and the operator have added.
pub fn manifest(state: &State) -> Value {
    let mut metadata = json!({"name": state["metadata"]["name"]});
    for field in ["namespace", "annotations"] {
        if let Some(value) = state["metadata"].get(field) {
            metadata[field] = value.clone();
        }
    }
    json!({"apiVersion": state["apiVersion"], "kind": state["kind"], "metadata": metadata, "spec": state["spec"]})
}

/// `namespace/name`, or the name of an environment.
pub fn name_of(object: &Value) -> String {
    let name = text(&object["metadata"]["name"]);
    object["metadata"]["namespace"].as_str().map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

/// What becomes of a call by Service Connect from the tasks of the service `client`.
pub fn call_from(aws: &View, client: &str, name: &str, port: u16) -> Delivery {
    let services = aws.services();
    let own = services.iter().filter(|it| owner(aws, it.arn) == Some(client));
    aws.call(&Vec::from_iter(own.flat_map(|it| &it.tasks)), name, port)
}

/// Whether ECS itself moves a service's traffic in a deployment.
fn shifts_traffic(spec: &Value) -> bool {
    spec["deployment"]["strategy"].as_str().is_some_and(|strategy| strategy != "Rolling")
}

/// The ports of all of a spec's containers.
fn declared_ports(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["containers"]).iter().flat_map(|container| items(&container["ports"]))
}

/// The strings of a list that may be absent.
fn texts(list: &Value) -> impl Iterator<Item = &str> + Clone {
    items(list).iter().filter_map(Value::as_str)
}

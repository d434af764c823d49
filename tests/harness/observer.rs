//! Records every version of every object, and checks each against the invariants.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;

use super::object::Kind;
use super::{State, invariants};

#[derive(Default)]
pub struct Observer {
    record: Arc<Mutex<Record>>,
    _watches: JoinSet<()>,
}

#[derive(Default)]
struct Record {
    /// By the title of their object, oldest first.
    states: BTreeMap<String, Vec<State>>,
    violations: Vec<String>,
}

impl Observer {
    pub fn start(client: &Client) -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let mut watches = JoinSet::new();
        for kind in Kind::ALL {
            let api = Api::<DynamicObject>::all_with(client.clone(), &kind.resource());
            let record = record.clone();
            let versions = watcher(api, Default::default()).default_backoff().applied_objects();
            watches.spawn(versions.for_each(move |version| {
                // Errors are expected while a test has the API server stopped.
                if let Ok(object) = version {
                    record.lock().add(State(json!(object)));
                }
                async {}
            }));
        }
        Self { record, _watches: watches }
    }

    /// The recorded versions of an object from `version` on, oldest first.
    pub fn states(&self, title: &str, version: u64) -> Vec<State> {
        let record = self.record.lock();
        let states = record.states.get(title).map_or(&[][..], Vec::as_slice);
        states[states.partition_point(|state| state.version() < version)..].to_vec()
    }

    /// The last version of each object, newest first.
    pub fn latest(&self) -> Vec<State> {
        let mut latest = Vec::from_iter(self.record.lock().states.values().filter_map(|it| it.last().cloned()));
        latest.sort_by_key(|state| Reverse(state.version()));
        latest
    }

    pub fn violations(&self) -> Vec<String> {
        self.record.lock().violations.clone()
    }
}

impl Record {
    fn add(&mut self, state: State) {
        let states = self.states.entry(state.title()).or_default();
        let previous = states.iter().rfind(|old| old.uid() == state.uid());
        for rule in invariants::broken(&state, previous) {
            let (title, status) = (state.title(), &state["status"]);
            let violation = format!("{title} breaks the rule that {rule}: {status}");
            self.violations.push(violation);
        }
        states.push(state);
    }
}

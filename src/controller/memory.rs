//! What a loop remembers of an object between passes. Nothing that must survive a restart is here.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::controller::Action;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::api_server::{Subject, is_status};
use crate::api::annotation;
use crate::aws::inventory::Watch;
use crate::runtime::Counted;

pub struct Memories<K, M>(Mutex<HashMap<K, Recollection<M>>>);

impl<K, M> Default for Memories<K, M> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[derive(Default)]
pub struct Recollection<M> {
    uid: String,
    /// The generation, and the `reconcile` annotation.
    request: (i64, Option<String>),
    /// Set while a `reconcile` annotation waits for everything to be read again.
    pub check_since: Option<Instant>,
    /// Keeps the object subscribed to what its last pass looked up.
    watches: Vec<Arc<Watch>>,
    api_failures: u32,
    pub counted: Option<Counted>,
    pub own: M,
}

impl<K: Eq + Hash, M: Default> Memories<K, M> {
    /// Passes over one object never overlap, so each takes the memory and puts it back.
    pub fn take(&self, key: &K, subject: &Subject) -> Recollection<M> {
        let known = self.0.lock().remove(key).filter(|known| known.uid == subject.uid());
        known.unwrap_or_else(|| Recollection { uid: subject.uid().into(), ..Default::default() })
    }

    pub fn put(&self, key: K, memory: Recollection<M>) {
        self.0.lock().insert(key, memory);
    }

    pub fn retain(&self, exists: impl Fn(&K) -> bool) {
        self.0.lock().retain(|key, _| exists(key));
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

impl<M> Recollection<M> {
    /// Whether the user has asked for something since the last pass.
    pub fn is_new_request(&mut self, subject: &Subject, last_handled: Option<&String>) -> bool {
        let request = (subject.generation(), subject.annotation(annotation::RECONCILE));
        if request.1 != self.request.1 && request.1.as_ref().is_some_and(|value| Some(value) != last_handled) {
            self.check_since = Some(Instant::now());
        }
        std::mem::replace(&mut self.request, request) != self.request
    }

    /// Whether no pass of this process has come far enough to say where the object stands.
    pub fn is_unreported(&self) -> bool {
        self.counted.is_none()
    }

    /// A pass that ended early has not looked up everything, so the last whole one's watch stays too.
    pub fn keep_watching(&mut self, watch: Arc<Watch>, is_whole: bool) {
        self.watches.truncate(usize::from(!is_whole));
        self.watches.push(watch);
    }

    pub fn next_pass(&mut self, result: anyhow::Result<Option<Duration>>) -> Action {
        let error = match result {
            Ok(again) => {
                self.api_failures = 0;
                return again.map_or_else(Action::await_change, Action::requeue);
            }
            Err(error) => error,
        };
        // The object has changed or gone since it was seen, and its watch is about to say so.
        if !is_status(&error, &[404, 409]) {
            tracing::warn!(error = format!("{error:#}"), "a call to the API server failed");
        }
        self.api_failures += 1;
        Action::requeue(Duration::from_millis(250) * 2u32.pow(self.api_failures.min(6)))
    }
}

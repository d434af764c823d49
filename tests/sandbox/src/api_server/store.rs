//! The objects, and every change that led to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_smithy_async::time::SharedTimeSource;
use serde_json::{Value, json};

use super::kinds::{self, Kind};
use super::{items, text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: &'static Kind, namespace: &str, name: &str) -> Self {
        Self { resource: &kind.plural, namespace: namespace.into(), name: name.into() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self { resource: "namespaces", namespace: String::new(), name: name.into() }
    }
}

#[derive(Clone)]
pub struct Change {
    pub key: Key,
    pub before: Option<Arc<Value>>,
    pub object: Arc<Value>,
    pub is_gone: bool,
}

pub struct Store {
    objects: BTreeMap<Key, Arc<Value>>,
    /// A resource version is the number of changes so far.
    changes: Vec<Change>,
    /// A watch cannot start before this version.
    pub oldest_version: usize,
    /// What each field manager last applied to an object.
    pub applied: BTreeMap<Key, BTreeMap<String, Value>>,
    pub random: fastrand::Rng,
    clock: SharedTimeSource,
}

impl Store {
    pub fn new(clock: SharedTimeSource) -> Self {
        let random = fastrand::Rng::with_seed(fastrand::u64(..));
        Self {
            objects: BTreeMap::new(),
            changes: Vec::new(),
            oldest_version: 0,
            applied: BTreeMap::new(),
            random,
            clock,
        }
    }

    /// Adds an object that a cluster starts with.
    pub fn seed(&mut self, resource: &str, mut object: Value) {
        let kind = kinds::find(resource).expect("the kind is served");
        let key = Key::new(kind, "", text(&object["metadata"]["name"]));
        self.identify(kind, &key, &mut object);
        self.put(&key, object);
    }

    pub fn version(&self) -> usize {
        self.changes.len()
    }

    pub fn changes_after(&self, version: usize) -> &[Change] {
        &self.changes[version..]
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.objects.get(key).cloned()
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        self.objects.iter()
    }

    pub fn all_of(&self, resource: &str) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        let first = Key::new(kinds::find(resource).expect("the kind is served"), "", "");
        self.objects.range(first..).take_while(move |(key, _)| key.resource == resource)
    }

    /// Gives a new object what the server chooses for it.
    pub fn identify(&mut self, kind: &Kind, key: &Key, object: &mut Value) {
        let digits = format!("{:032x}", self.random.u128(..));
        let uid = [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-");
        object["apiVersion"] = kind.api_version.as_str().into();
        object["kind"] = kind.name.as_str().into();
        let metadata = &mut object["metadata"];
        metadata["name"] = key.name.as_str().into();
        metadata["uid"] = uid.into();
        metadata["creationTimestamp"] = self.now();
        if kind.is_namespaced {
            metadata["namespace"] = key.namespace.as_str().into();
        }
        if kind.schema.is_some() {
            metadata["generation"] = 1.into();
        }
        if kind.name == "Namespace" {
            metadata["labels"]["kubernetes.io/metadata.name"] = key.name.as_str().into();
        }
    }

    /// Stores a new version, unless nothing differs. An object that is being deleted goes once nothing holds it.
    pub fn put(&mut self, key: &Key, mut object: Value) -> Arc<Value> {
        let before = self.get(key);
        let is_gone = is_deleting(&object) && finalizers(&object).is_empty() && !self.holds_objects(key);
        if !is_gone && let Some(same) = before.clone().filter(|before| **before == object) {
            return same;
        }
        object["metadata"]["resourceVersion"] = (self.version() + 1).to_string().into();
        // As Go writes its maps.
        object.sort_all_objects();
        let object = Arc::new(object);
        if is_gone {
            self.objects.remove(key);
            self.applied.remove(key);
        } else {
            self.objects.insert(key.clone(), object.clone());
        }
        self.changes.push(Change { key: key.clone(), before, object: object.clone(), is_gone });
        object
    }

    pub fn start_deleting(&mut self, key: &Key, mut object: Value) -> Arc<Value> {
        if !is_deleting(&object) {
            object["metadata"]["deletionTimestamp"] = self.now();
            raise_generation(&mut object);
        }
        self.put(key, object)
    }

    fn holds_objects(&self, key: &Key) -> bool {
        key.resource == "namespaces" && self.objects.keys().any(|inner| inner.namespace == key.name)
    }

    fn now(&self) -> Value {
        let now = jiff::Timestamp::try_from(self.clock.now()).expect("the clock is in range");
        json!(format!("{now:.0}"))
    }
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"].get("deletionTimestamp").is_some()
}

pub fn finalizers(object: &Value) -> &[Value] {
    items(&object["metadata"]["finalizers"])
}

/// Sets a list in the metadata, where an empty one is left out.
pub fn set_list(object: &mut Value, field: &str, list: Vec<Value>) {
    if list.is_empty() {
        remove(&mut object["metadata"], field);
    } else {
        object["metadata"][field] = list.into();
    }
}

pub fn remove(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field)
}

pub fn raise_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

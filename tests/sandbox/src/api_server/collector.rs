//! What the controller manager does after a deletion: it collects garbage and empties namespaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::store::{Key, Store, finalizers, is_deleting, set_list};
use super::{items, text};

pub const ORPHAN: &str = "orphan";
pub const FOREGROUND: &str = "foregroundDeletion";

/// Takes one step. Each deletion that it makes leads to another step.
pub fn collect(store: &mut Store) {
    let objects: Vec<(Key, Arc<Value>)> = store.all().map(|(key, object)| (key.clone(), object.clone())).collect();
    let by_uid = BTreeMap::from_iter(objects.iter().map(|(_, object)| (text(&object["metadata"]["uid"]), object)));
    let is_waiting_with = |owner: &Value, finalizer: &str| {
        is_deleting(owner) && finalizers(owner).iter().any(|present| present == finalizer)
    };

    for (key, object) in objects.iter().filter(|(_, object)| !is_deleting(object)) {
        let references = items(&object["metadata"]["ownerReferences"]);
        let owner = |reference: &Value| by_uid.get(text(&reference["uid"]));
        let is_let_go = |reference: &Value| owner(reference).is_some_and(|owner| is_waiting_with(owner, ORPHAN));
        let is_lost = |reference: &Value| owner(reference).is_none_or(|owner| is_waiting_with(owner, FOREGROUND));
        let namespace = store.get(&Key::of_namespace(&key.namespace));
        if namespace.is_some_and(|it| is_deleting(&it)) || (!references.is_empty() && references.iter().all(is_lost)) {
            store.start_deleting(key, Value::clone(object));
        } else if references.iter().any(is_let_go) {
            let mut object = Value::clone(object);
            set_list(&mut object, "ownerReferences", references.iter().filter(|it| !is_let_go(it)).cloned().collect());
            store.put(key, object);
        }
    }

    // Their dependents have been seen to. Storing an empty namespace again removes it.
    for (key, object) in objects.iter().filter(|(_, object)| is_deleting(object)) {
        let rest = finalizers(object).iter().filter(|it| *it != ORPHAN && *it != FOREGROUND).cloned().collect();
        let mut object = Value::clone(object);
        set_list(&mut object, "finalizers", rest);
        store.put(key, object);
    }
}

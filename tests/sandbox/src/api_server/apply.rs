//! Server-side apply, as a merge of the live object, the manager's last manifest and its new one.

use serde_json::Value;

use super::items;

/// What the manifest names is set. What only the last one named is removed, unless someone has changed it since.
pub fn merge(live: &Value, last: &Value, manifest: &Value, schema: &Value) -> Value {
    match (live, manifest) {
        (Value::Object(live), Value::Object(manifest)) => {
            let mut merged = live.clone();
            for (name, value) in live.iter().filter(|(name, _)| !manifest.contains_key(*name)) {
                match last.get(name).map(|last| remainder(value, last)) {
                    Some(Some(rest)) => merged[name] = rest,
                    Some(None) => drop(merged.remove(name)),
                    None => {}
                }
            }
            for (name, value) in manifest {
                let live = live.get(name).unwrap_or(&Value::Null);
                merged.insert(name.clone(), merge(live, &last[name], value, &schema["properties"][name]));
            }
            merged.into()
        }
        (Value::Array(live), Value::Array(manifest)) if schema["x-kubernetes-list-type"] == "map" => {
            let key = &schema["items"]["properties"]["name"];
            let applied = manifest
                .iter()
                .map(|item| merge(namesake(live, item, key), namesake(items(last), item, key), item, &schema["items"]));
            let is_foreign =
                |item: &&Value| namesake(manifest, item, key).is_null() && namesake(items(last), item, key).is_null();
            applied.chain(live.iter().filter(is_foreign).cloned()).collect()
        }
        _ => manifest.clone(),
    }
}

/// What is left of a live value once the manager gives up what it applied.
fn remainder(live: &Value, last: &Value) -> Option<Value> {
    match (live, last) {
        (Value::Object(live), Value::Object(last)) => {
            let rest = live.iter().filter_map(|(name, value)| match last.get(name) {
                Some(last) => Some((name.clone(), remainder(value, last)?)),
                None => Some((name.clone(), value.clone())),
            });
            let rest = serde_json::Map::from_iter(rest);
            (!rest.is_empty()).then(|| rest.into())
        }
        // Its items differ from the manifest's by their defaults.
        (Value::Array(_), _) => None,
        _ => (live != last).then(|| live.clone()),
    }
}

/// The item of `list` with the same name, or null. `key` is the schema of names, which may have a default.
fn namesake<'a>(list: &'a [Value], item: &Value, key: &Value) -> &'a Value {
    let wanted = item.get("name").unwrap_or(&key["default"]);
    list.iter().find(|other| other.get("name").unwrap_or(&key["default"]) == wanted).unwrap_or(&Value::Null)
}

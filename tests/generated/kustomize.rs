//! What Kustomize has to be told about kinds that it does not know.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{Crd, element, fields};

/// Says which lists merge item by item, and which kind has no namespace.
pub fn openapi(crds: &[Crd]) -> Value {
    let (mut paths, mut definitions) = (json!({}), json!({}));
    for crd in crds {
        let (group, version, kind) = (crd.group(), crd.version(), crd.kind());
        let identity = json!({"group": group, "version": version, "kind": kind});
        let scope = if crd.is_namespaced() { "namespaces/{namespace}/" } else { "" };
        paths[format!("/apis/{group}/{version}/{scope}{}/{{name}}", crd.plural())] =
            json!({"get": {"x-kubernetes-group-version-kind": identity}});
        definitions[format!("{group}.{version}.{kind}")] = json!({
            "type": "object",
            "x-kubernetes-group-version-kind": [identity],
            "properties": {"spec": merging(&crd.schema()["properties"]["spec"])},
        });
    }
    let info = json!({"title": "ecs-operator", "version": crds[0].version()});
    json!({"swagger": "2.0", "info": info, "paths": paths, "definitions": definitions})
}

/// Keyed lists that Kustomize would get wrong. It silently drops a patch to a route that leaves its
/// name to the default, and it moves a patched step ahead of the others.
const REPLACED_WHOLE: [&str; 2] = ["routes", "preDeploy"];

/// The part of `schema` that leads to keyed lists.
fn merging(schema: &Value) -> Option<Value> {
    let inner = fields(element(schema))
        .filter(|(name, _)| !REPLACED_WHOLE.contains(&name.as_str()))
        .filter_map(|(name, field)| Some((name, merging(field)?)));
    let properties: Value = inner.collect();
    let leads_on = properties != json!({});
    let object = json!({"type": "object", "properties": properties});
    match schema["x-kubernetes-list-map-keys"].get(0) {
        Some(key) => Some(json!({
            "type": "array",
            "x-kubernetes-patch-strategy": "merge",
            "x-kubernetes-patch-merge-key": key,
            "items": object,
        })),
        None => leads_on.then_some(object),
    }
}

/// For each kind that a spec can name, the fields that do.
const REFERENCES: [(&str, &[&str]); 5] = [
    ("ConfigMap", &["configMapRef/name", "configMapKeyRef/name", "configMap/name"]),
    ("Secret", &["secretRef/name", "secretKeyRef/name", "secret/secretName"]),
    ("EcsEnvironment", &["environmentName"]),
    ("EcsService", &["service/name", "fromService/name", "after/service", "movedFrom/name", "movedTo/name"]),
    ("EcsJob", &["after/job"]),
];

pub fn transformers(crds: &[Crd]) -> String {
    let field_specs = |endings: &[&str]| {
        let mut specs = Vec::new();
        for (crd, ending) in crds.iter().cartesian_product(endings) {
            let all = paths("spec", &crd.schema()["properties"]["spec"]);
            let found = all.iter().filter(|path| path.ends_with(&format!("/{ending}")));
            specs.extend(found.map(|path| json!({"group": crd.group(), "kind": crd.kind(), "path": path})));
        }
        assert!(specs.len() >= endings.len(), "no field for one of {endings:?}");
        specs
    };
    let mut replicas = field_specs(&["replicas"]);
    replicas.iter_mut().for_each(|spec| spec["create"] = json!(true));
    let names = REFERENCES.map(|(kind, endings)| json!({"kind": kind, "fieldSpecs": field_specs(endings)}));
    let configuration = serde_saphyr::to_string(&json!({"nameReference": names, "replicas": replicas}));
    format!("# Generated from the CRDs by tests/generated.\n{}", configuration.unwrap())
}

fn paths(path: &str, schema: &Value) -> Vec<String> {
    let inner = fields(element(schema)).flat_map(|(name, field)| paths(&format!("{path}/{name}"), field));
    inner.chain([path.to_owned()]).collect()
}

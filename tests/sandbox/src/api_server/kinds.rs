//! The kinds that are served: the operator's own, from `crds/`, and the built-in ones that it uses.

use std::sync::LazyLock;

use serde_json::Value;

use super::schema::Schema;
use super::text;

const DEFINITIONS: [&str; 4] = [
    include_str!("../../../../crds/ecsenvironments.yaml"),
    include_str!("../../../../crds/ecsservices.yaml"),
    include_str!("../../../../crds/ecsjobs.yaml"),
    include_str!("../../../../crds/ecscronjobs.yaml"),
];

/// Each kind's group, name and plural, and whether it has a namespace.
const BUILT_IN: [(&str, &str, &str, bool); 7] = [
    ("", "Namespace", "namespaces", false),
    ("", "ConfigMap", "configmaps", true),
    ("", "Secret", "secrets", true),
    ("apps", "ControllerRevision", "controllerrevisions", true),
    ("coordination.k8s.io", "Lease", "leases", true),
    ("events.k8s.io", "Event", "events", true),
    ("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions", false),
];

pub struct Kind {
    pub group: String,
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// A custom resource has one, and with it a generation and the status subresource.
    pub schema: Option<Schema>,
}

pub fn all() -> &'static [Kind] {
    static ALL: LazyLock<Vec<Kind>> =
        LazyLock::new(|| BUILT_IN.map(built_in).into_iter().chain(DEFINITIONS.map(custom)).collect());
    &ALL
}

pub fn find(plural: &str) -> Option<&'static Kind> {
    all().iter().find(|kind| kind.plural == plural)
}

fn built_in((group, name, plural, is_namespaced): (&str, &str, &str, bool)) -> Kind {
    let api_version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
    Kind { group: group.into(), api_version, name: name.into(), plural: plural.into(), is_namespaced, schema: None }
}

fn custom(definition: &str) -> Kind {
    let definition: Value = serde_saphyr::from_str(definition).expect("the CRDs are valid YAML");
    let spec = &definition["spec"];
    let version = &spec["versions"][0];
    Kind {
        group: text(&spec["group"]).into(),
        api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])),
        name: text(&spec["names"]["kind"]).into(),
        plural: text(&spec["names"]["plural"]).into(),
        is_namespaced: spec["scope"] == "Namespaced",
        schema: Some(Schema::new(version["schema"]["openAPIV3Schema"].clone())),
    }
}

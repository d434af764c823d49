//! What the API server does with a new object: defaults, the schema, then the CEL rules.

use std::sync::LazyLock;

use kube::core::cel::{CompiledSchema, Validator, compile_schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::document::Node;
use super::schema::Schema;
use crate::api::crd;
use crate::model::Problems;
use crate::model::names::WorkloadKind;

pub struct Admission {
    schema: Schema,
    rules: CompiledSchema,
}

pub fn workload(kind: WorkloadKind) -> &'static Admission {
    static SERVICE: LazyLock<Admission> = LazyLock::new(|| Admission::new(crd::service()));
    static JOB: LazyLock<Admission> = LazyLock::new(|| Admission::new(crd::job()));
    static CRON_JOB: LazyLock<Admission> = LazyLock::new(|| Admission::new(crd::cron_job()));
    match kind {
        WorkloadKind::Service => &SERVICE,
        WorkloadKind::Job => &JOB,
        WorkloadKind::CronJob => &CRON_JOB,
    }
}

pub fn environment() -> &'static Admission {
    static ENVIRONMENT: LazyLock<Admission> = LazyLock::new(|| Admission::new(crd::environment()));
    &ENVIRONMENT
}

impl Admission {
    fn new(mut crd: Value) -> Self {
        let mut root = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        let rules = compile_schema(&root);
        // What every object has is not part of a CRD's schema, and status is not the user's to set.
        let properties = &mut root["properties"];
        properties["apiVersion"] = json!({"type": "string"});
        properties["kind"] = json!({"type": "string"});
        properties["metadata"] = metadata();
        properties["status"] = json!({});
        root["required"] = json!(["metadata", "spec"]);
        Self { schema: Schema::new(root), rules }
    }

    pub fn admit<T: DeserializeOwned>(&self, node: &Node) -> Result<T, Problems> {
        let object = self.schema.check(node)?;
        self.check_rules(&object, None)?;
        serde_path_to_error::deserialize(object).map_err(|error| Problems::one(error.path(), error.inner()))
    }

    /// With `old`, also the rules about what may change.
    pub fn check_rules(&self, object: &Value, old: Option<&Value>) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for error in Validator::new().validate_compiled(&self.rules, object, old).err().into_iter().flatten() {
            problems.add(error.field_path, error.message);
        }
        problems.or(())
    }
}

fn metadata() -> Value {
    const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let label_value = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
    json!({
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {"type": "string", "pattern": format!(r"^{LABEL}(\.{LABEL})*$")},
            "namespace": {"type": "string", "pattern": format!("^({LABEL})?$"), "maxLength": 63},
            "labels": {
                "type": "object",
                "additionalProperties": {"type": "string", "pattern": label_value, "maxLength": 63},
            },
            "annotations": {"type": "object", "additionalProperties": {"type": "string"}},
            // `kubectl get` prints these, and nothing here reads them.
            "creationTimestamp": {}, "deletionGracePeriodSeconds": {}, "deletionTimestamp": {},
            "finalizers": {}, "generateName": {}, "generation": {}, "managedFields": {},
            "ownerReferences": {}, "resourceVersion": {}, "selfLink": {}, "uid": {},
        },
    })
}

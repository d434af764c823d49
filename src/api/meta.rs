//! What the operator looks at in an object's metadata.

use kube::api::ObjectMeta;

use super::FINALIZER;

pub trait Metadata {
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn generation(&self) -> i64;
    fn annotation(&self, name: &str) -> Option<String>;
    fn is_deleted(&self) -> bool;
    fn has_finalizer(&self) -> bool;
}

impl Metadata for ObjectMeta {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.uid.as_deref().unwrap_or_default()
    }

    fn generation(&self) -> i64 {
        self.generation.unwrap_or_default()
    }

    fn annotation(&self, name: &str) -> Option<String> {
        self.annotations.as_ref()?.get(name).cloned()
    }

    fn is_deleted(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn has_finalizer(&self) -> bool {
        self.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }
}

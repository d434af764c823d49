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
    /// The name and UID of the EcsCronJob that has made it.
    fn cron_job(&self) -> Option<(&str, &str)>;
    /// Whether a tool would create it again if it were gone. It does that to a hook only when that is due anyway.
    fn is_kept_in_sync(&self) -> bool;
}

/// The labels and annotations by which Argo CD, Flux and Helm know their objects.
const SYNC_KEYS: [&str; 6] = [
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
    "meta.helm.sh/release-name",
];
const HOOK_KEYS: [&str; 2] = ["argocd.argoproj.io/hook", "helm.sh/hook"];

/// Whether the operator ever looks at the annotation with this name.
pub fn is_read(annotation: &str) -> bool {
    annotation.starts_with("ecs-operator.dev/") || SYNC_KEYS.contains(&annotation) || HOOK_KEYS.contains(&annotation)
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

    fn cron_job(&self) -> Option<(&str, &str)> {
        let owner = self.owner_references.iter().flatten().find(|owner| owner.kind == "EcsCronJob")?;
        Some((&owner.name, &owner.uid))
    }

    fn is_kept_in_sync(&self) -> bool {
        let has = |key: &&str| self.labels.iter().chain(&self.annotations).any(|all| all.contains_key(*key));
        SYNC_KEYS.iter().any(has) && !HOOK_KEYS.iter().any(has) && self.cron_job().is_none()
    }
}

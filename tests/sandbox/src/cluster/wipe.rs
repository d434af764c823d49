//! Emptying a cluster for its next user, which is far cheaper than starting another.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::Cluster;
use crate::Release;

const KINDS: [(&str, &str, &str); 9] = [
    ("ecs-operator.dev", "v1alpha1", "EcsCronJob"),
    ("ecs-operator.dev", "v1alpha1", "EcsJob"),
    ("ecs-operator.dev", "v1alpha1", "EcsService"),
    ("ecs-operator.dev", "v1alpha1", "EcsEnvironment"),
    ("apps", "v1", "ControllerRevision"),
    ("coordination.k8s.io", "v1", "Lease"),
    ("", "v1", "ConfigMap"),
    ("", "v1", "Secret"),
    ("", "v1", "Event"),
];

impl Cluster {
    /// Removes, finalizers or not, every object of the kinds that the operator reads or writes,
    /// and every added namespace. The operator's Helm release stays. No operator may be running.
    pub async fn wipe(&self) -> Result<()> {
        let client = self.client().await?;
        for (group, version, kind) in KINDS {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            wipe_kind(&client, &resource).await?;
        }
        wipe_namespaces(client).await
    }
}

async fn wipe_kind(client: &Client, resource: &ApiResource) -> Result<()> {
    let all = Api::<DynamicObject>::all_with(client.clone(), resource);
    for object in all.list_metadata(&Default::default()).await? {
        let api = match object.namespace().as_deref() {
            Some("kube-system") => continue,
            Some(Release::NAMESPACE) if object.labels().get("owner").is_some_and(|owner| owner == "helm") => continue,
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => all.clone(),
        };
        let name = object.name_any();
        api.delete(&name, &Default::default()).await?;
        if !object.finalizers().is_empty() {
            let patch = Patch::Merge(json!({"metadata": {"finalizers": null}}));
            api.patch(&name, &Default::default(), &patch).await?;
        }
    }
    Ok(())
}

async fn wipe_namespaces(client: Client) -> Result<()> {
    let api = Api::<Namespace>::all(client);
    for mut namespace in api.list(&Default::default()).await? {
        let name = namespace.name_any();
        if name == "default" {
            namespace.labels_mut().clear();
            api.replace(&name, &Default::default(), &namespace).await?;
        } else if !name.starts_with("kube-") && name != Release::NAMESPACE {
            // The namespace controller's job, but none is running.
            let deleted = api.delete(&name, &Default::default()).await?;
            if let Some(mut terminating) = deleted.left() {
                terminating.spec = None;
                api.replace_subresource("finalize", &name, &Default::default(), &terminating).await?;
            }
        }
    }
    Ok(())
}

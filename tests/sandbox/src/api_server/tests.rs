use aws_smithy_async::time::SharedTimeSource;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, Preconditions,
    WatchEvent,
};
use kube::{Api, ResourceExt};

use super::*;
use crate::Side;

fn server() -> ApiServer {
    ApiServer::new(SharedTimeSource::default())
}

fn services(server: &ApiServer) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("ecs-operator.dev", "v1alpha1", "EcsService"));
    Api::default_namespaced_with(server.client("default"), &resource)
}

async fn apply(api: &Api<DynamicObject>, mut spec: Value) -> kube::Result<DynamicObject> {
    spec["containers"] = json!([{"name": "web", "image": "web:1"}]);
    api.patch("web", &PatchParams::apply("test"), &Patch::Apply(json!({"metadata": {}, "spec": spec}))).await
}

async fn create(api: &Api<ConfigMap>, metadata: Value) -> kube::Result<ConfigMap> {
    api.create(&Default::default(), &serde_json::from_value(json!({"metadata": metadata})).unwrap()).await
}

fn code<T>(outcome: kube::Result<T>) -> u16 {
    match outcome {
        Ok(_) => 200,
        Err(kube::Error::Api(status)) => status.code,
        Err(_) => 0,
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_resource_has_defaults_rules_a_generation_and_a_separate_status() {
    let api = services(&server());
    let created = apply(&api, json!({"replicas": 1})).await.unwrap();
    assert_eq!(created.data["spec"]["environmentName"], "default");
    assert_eq!(created.data["status"], json!({"observedGeneration": -1}));
    assert_eq!(apply(&api, json!({"replicas": 1})).await.unwrap().metadata, created.metadata);
    for spec in [json!({"replicas": -1}), json!({"unknown": 1}), json!({"environmentName": "other"})] {
        assert_eq!(code(apply(&api, spec).await), 422);
    }

    let params = PatchParams::default();
    let both = |count: i32| Patch::Merge(json!({"spec": {"replicas": count}, "status": {"replicas": count, "x": 1}}));
    api.patch_status("web", &params, &both(2)).await.unwrap();
    let edited = api.patch("web", &params, &both(3)).await.unwrap();
    assert_eq!(edited.data["spec"]["replicas"], 3);
    assert_eq!(edited.data["status"], json!({"observedGeneration": -1, "replicas": 2}));
    assert_eq!(edited.metadata.generation, Some(2));

    assert_eq!(code(api.replace("web", &Default::default(), &created).await), 409);
    api.patch("web", &params.dry_run(), &both(4)).await.unwrap();
    assert_eq!(api.get("web").await.unwrap().metadata, edited.metadata);
}

#[tokio::test(start_paused = true)]
async fn an_apply_removes_only_what_its_manager_last_set() {
    let api = services(&server());
    apply(&api, json!({"replicas": 1, "tags": {"a": "1"}})).await.unwrap();
    api.patch("web", &Default::default(), &Patch::Merge(json!({"spec": {"tags": {"b": "2"}}}))).await.unwrap();

    let spec = apply(&api, json!({})).await.unwrap().data["spec"].take();

    assert_eq!((&spec["replicas"], &spec["tags"]), (&Value::Null, &json!({"b": "2"})));
}

#[tokio::test(start_paused = true)]
async fn pages_are_of_one_moment_and_a_watch_carries_on_from_it_until_an_outage() {
    let server = server();
    let api = Api::<ConfigMap>::default_namespaced(server.client("default"));
    for (name, labels) in [("a", json!({"x": "1"})), ("b", json!({})), ("c", json!({"x": "2"}))] {
        create(&api, json!({"name": name, "labels": labels})).await.unwrap();
    }
    let params = ListParams::default().labels("x").limit(1);
    let first = api.list_metadata(&params).await.unwrap();
    api.delete("c", &Default::default()).await.unwrap();
    let second = api.list(&params.continue_token(&first.metadata.continue_.unwrap())).await.unwrap();
    assert_eq!([first.items[0].name_any(), second.items[0].name_any()], ["a", "c"]);
    assert_eq!(second.metadata.continue_, None);

    let mut watch = api.watch(&Default::default(), &second.metadata.resource_version.unwrap()).await.unwrap().boxed();
    assert!(matches!(watch.try_next().await, Ok(Some(WatchEvent::Deleted(gone))) if gone.name_any() == "c"));
    server.stop();
    assert!(watch.try_next().await.is_err());
    assert_eq!(code(api.get("a").await), 0);
    server.start();
    assert_eq!(code(api.get("a").await), 200);
    let mut stale = api.watch(&Default::default(), "1").await.unwrap().boxed();
    assert!(matches!(stale.try_next().await, Ok(Some(WatchEvent::Error(status))) if status.code == 410));
}

#[tokio::test(start_paused = true)]
async fn deletion_follows_finalizers_owners_and_namespaces() {
    let server = server();
    let api = Api::<ConfigMap>::default_namespaced(server.client("default"));
    let names = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Vec::from_iter(api.list(&Default::default()).await.unwrap().iter().map(ResourceExt::name_any))
    };
    for (name, params) in
        [("a", DeleteParams::background()), ("b", DeleteParams::foreground()), ("c", DeleteParams::orphan())]
    {
        let owner = create(&api, json!({"name": name})).await.unwrap();
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": owner.uid()});
        create(&api, json!({"name": format!("of-{name}"), "ownerReferences": [reference]})).await.unwrap();
        let another = Preconditions { uid: Some("another".into()), resource_version: None };
        assert_eq!(code(api.delete(name, &params.clone().preconditions(another)).await), 409);
        api.delete(name, &params).await.unwrap();
    }
    assert_eq!(names().await, ["of-c"]);

    create(&api, json!({"name": "held", "finalizers": ["example.com/hold"]})).await.unwrap();
    Api::<Namespace>::all(server.client("default")).delete("default", &Default::default()).await.unwrap();
    assert_eq!(names().await, ["held"]);
    assert_eq!(code(create(&api, json!({"name": "late"})).await), 403);
    api.patch("held", &Default::default(), &Patch::Merge(json!({"metadata": {"finalizers": []}}))).await.unwrap();
    assert_eq!(names().await, [""; 0]);
    assert_eq!(server.object("namespaces", None, "default"), None);
}

#[tokio::test(start_paused = true)]
async fn a_service_account_is_held_to_its_rules_logged_and_stopped_by_its_tripwire() {
    let server = server();
    let rule = json!({"namespace": "default", "apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]});
    let tripwire = Tripwire::new(|_, side| side == Side::After);
    let account =
        ServiceAccount { rules: [serde_json::from_value(rule).unwrap()].into(), tripwire: Some(tripwire.into()) };
    let (client, log) = (server.client_of(account, "default"), server.audit_log());
    let api = Api::<ConfigMap>::default_namespaced(client.clone());

    assert_eq!(code(api.get("a").await), 403);
    assert_eq!(code(create(&Api::namespaced(client, "kube-system"), json!({"name": "a"})).await), 403);
    assert_eq!(code(create(&api, json!({"name": "unheard"})).await), 0);
    assert_eq!(code(create(&api, json!({"name": "unsent"})).await), 0);

    assert_eq!(server.objects("configmaps").len(), 1);
    let refusals = log.requests().unwrap().into_iter().map(|request| request.is_refused_by_rbac);
    assert_eq!(Vec::from_iter(refusals), [true, true, false]);
}

//! Applying, editing and following Kubernetes objects.

use k8s_openapi::api::events::v1::Event as KubeEvent;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::manifests::split;
use super::{GROUP, State, Test, Yaml, text};

const FIELD_MANAGER: &str = "test";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Service,
    Job,
    CronJob,
    Environment,
}

impl Kind {
    /// In an order in which they can be deleted.
    pub(super) const ALL: [Self; 4] = [Self::CronJob, Self::Job, Self::Service, Self::Environment];

    pub(super) fn resource(self) -> ApiResource {
        let kind = match self {
            Self::Service => "EcsService",
            Self::Job => "EcsJob",
            Self::CronJob => "EcsCronJob",
            Self::Environment => "EcsEnvironment",
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1alpha1", kind))
    }
}

/// A handle on an object by name, whether or not it exists.
#[derive(Clone)]
pub struct Object<'t> {
    test: &'t Test,
    pub api: Api<DynamicObject>,
    kind: String,
    namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// `Normal` or `Warning`.
    pub r#type: String,
    pub reason: String,
    pub note: String,
}

impl Test {
    /// Applies one manifest of any kind, on the server's side.
    pub async fn apply(&self, manifest: impl Yaml) -> Object<'_> {
        let outcome = self.try_apply(manifest).await;
        outcome.unwrap_or_else(|refusal| panic!("the API server refused it: {refusal}"))
    }

    /// Applies each document of a YAML file.
    pub async fn apply_all(&self, manifests: &str) {
        for manifest in serde_saphyr::from_multiple::<Value>(manifests).unwrap() {
            self.apply(manifest).await;
        }
    }

    /// Applies a manifest that the API server, or else the operator, has to refuse, and returns the message.
    pub async fn refusal_of(&self, manifest: impl Yaml) -> String {
        match self.try_apply(manifest).await {
            Err(message) => message,
            Ok(object) => object.stalled("InvalidSpec").await.condition("Stalled").message,
        }
    }

    /// The error is the API server's message.
    pub async fn try_apply(&self, manifest: impl Yaml) -> Result<Object<'_>, String> {
        let manifest = manifest.into_value();
        let (version, kind) = (text(&manifest["apiVersion"]), text(&manifest["kind"]));
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let metadata = &manifest["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or("default");
        let namespace = (!matches!(kind, "EcsEnvironment" | "Namespace")).then_some(namespace);
        if matches!(kind, "EcsService" | "EcsJob" | "EcsCronJob") {
            self.record_baseline().await;
        }
        let object = self.object(&resource, namespace, text(&metadata["name"]));
        let params = PatchParams::apply(FIELD_MANAGER).force();
        object.send(params, Patch::Apply(manifest)).await?;
        Ok(object)
    }

    pub fn service_named(&self, name: &str) -> Object<'_> {
        let (namespace, name) = split(name);
        self.object(&Kind::Service.resource(), Some(namespace), name)
    }

    pub fn job_named(&self, name: &str) -> Object<'_> {
        let (namespace, name) = split(name);
        self.object(&Kind::Job.resource(), Some(namespace), name)
    }

    pub fn cron_job_named(&self, name: &str) -> Object<'_> {
        let (namespace, name) = split(name);
        self.object(&Kind::CronJob.resource(), Some(namespace), name)
    }

    /// In the order of their names, which for those of one cron job is that of their times.
    pub async fn jobs(&self) -> Vec<Object<'_>> {
        self.all(Kind::Job).await
    }

    pub fn environment_named(&self, name: &str) -> Object<'_> {
        self.object(&Kind::Environment.resource(), None, name)
    }

    /// Every object of the kind; none if its CRD is gone.
    pub(super) async fn all(&self, kind: Kind) -> Vec<Object<'_>> {
        let resource = kind.resource();
        let api = Api::<DynamicObject>::all_with(self.kube.clone(), &resource);
        match api.list(&Default::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            listed => (listed.unwrap().iter())
                .map(|found| self.object(&resource, found.namespace().as_deref(), &found.name_any()))
                .collect(),
        }
    }

    fn object(&self, resource: &ApiResource, namespace: Option<&str>, name: &str) -> Object<'_> {
        let client = self.kube.clone();
        Object {
            test: self,
            api: match namespace {
                Some(namespace) => Api::namespaced_with(client, namespace, resource),
                None => Api::all_with(client, resource),
            },
            kind: resource.kind.clone(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }
}

/// Edits.
impl Object<'_> {
    /// Merges into the spec: `null` removes a field, and a list replaces the whole list.
    pub async fn patch(&self, spec: impl Yaml) {
        self.try_patch(spec).await.unwrap();
    }

    /// The error is the API server's message.
    pub async fn try_patch(&self, spec: impl Yaml) -> Result<(), String> {
        let patch = json!({"spec": spec.into_value()});
        self.send(patch_params(), Patch::Merge(patch)).await
    }

    /// Sets the first container's image.
    pub async fn set_image(&self, image: &str) {
        let mut containers = self.get().await["spec"]["containers"].clone();
        containers[0]["image"] = image.into();
        self.patch(json!({"containers": containers})).await;
    }

    /// Sets the annotation `ecs-operator.dev/NAME`, or removes it with `None`.
    pub async fn annotate<'v>(&self, name: &str, value: impl Into<Option<&'v str>>) {
        let annotations = json!({format!("{GROUP}/{name}"): value.into()});
        self.patch_metadata(json!({"annotations": annotations})).await;
    }

    pub async fn remove_finalizers(&self) {
        self.patch_metadata(json!({"finalizers": null})).await;
    }

    pub async fn wipe_status(&self) {
        self.try_wipe_status().await.unwrap();
    }

    pub async fn try_wipe_status(&self) -> kube::Result<()> {
        self.api.patch_status(&self.name, &patch_params(), &Patch::Merge(json!({"status": null}))).await.map(drop)
    }

    /// Asks for deletion, without waiting for it.
    pub async fn start_deleting(&self) {
        match self.api.delete(&self.name, &Default::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            outcome => drop(outcome.unwrap()),
        }
    }

    /// Deletes the object and waits until it is gone.
    pub async fn delete(&self) {
        self.start_deleting().await;
        self.gone().await;
    }

    async fn patch_metadata(&self, metadata: Value) {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.send(patch_params(), patch).await.unwrap();
    }

    async fn send(&self, params: PatchParams, patch: Patch<Value>) -> Result<(), String> {
        let params = params.validation_strict();
        match self.api.patch(&self.name, &params, &patch).await {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) => Err(status.message),
            Err(error) => panic!("patching {}: {error}", self.title()),
        }
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() }
}

/// Reads and waits.
impl Object<'_> {
    pub async fn get(&self) -> State {
        let state = self.try_get().await;
        state.unwrap_or_else(|| panic!("{} does not exist", self.title()))
    }

    pub async fn try_get(&self) -> Option<State> {
        let found = self.api.get_opt(&self.name).await.unwrap();
        found.map(|object| State(json!(object)))
    }

    /// Every version that was seen under this name, oldest first.
    pub fn history(&self) -> Vec<State> {
        self.test.observer.states(&self.title(), 0)
    }

    /// The first version from now on that `accept`s, however briefly it lasts.
    #[track_caller]
    pub fn wait_for(&self, what: &str, accept: impl Fn(&State) -> bool) -> impl Future<Output = State> {
        let title = self.title();
        let mut next_version = None;
        self.test.eventually(format!("{title}: {what}"), async move || {
            let states = match next_version {
                None => vec![self.try_get().await?],
                Some(version) => self.test.observer.states(&title, version),
            };
            next_version = Some(states.last()?.version() + 1);
            states.into_iter().find(&accept)
        })
    }

    /// Waits until the status is about the current generation.
    #[track_caller]
    pub fn observed(&self) -> impl Future<Output = State> {
        self.wait_for("a status for this generation", State::is_current)
    }

    /// Waits until the current generation is `Ready`.
    #[track_caller]
    pub fn ready(&self) -> impl Future<Output = State> {
        self.wait_for("Ready", State::is_ready)
    }

    /// Waits until a service is `Ready` with another task definition than `before` has.
    #[track_caller]
    pub fn redeployed_since(&self, before: &State) -> impl Future<Output = State> {
        self.wait_for("a new task definition", move |state| {
            state.is_ready() && state.task_definition_arn() != before.task_definition_arn()
        })
    }

    /// Waits until a job has completed or failed.
    #[track_caller]
    pub fn ended(&self) -> impl Future<Output = State> {
        self.wait_for("its end", |state| state.is("Complete") || state.is("Failed"))
    }

    /// Waits until the current generation is `Stalled` for this reason.
    #[track_caller]
    pub fn stalled(&self, reason: &str) -> impl Future<Output = State> {
        self.wait_for("Stalled", move |state| state.is_stalled_for(reason))
    }

    /// Waits until some condition of the current generation has this reason.
    #[track_caller]
    pub fn reason(&self, reason: &str) -> impl Future<Output = State> {
        self.wait_for(reason, move |state| state.is_current() && state.conditions().iter().any(|c| c.reason == reason))
    }

    /// Asks for a whole pass over the object, and waits until it has been made.
    pub async fn reconcile(&self) -> State {
        let token = self.get().await.version().to_string();
        self.annotate("reconcile", token.as_str()).await;
        self.wait_for("a whole pass", |state| state["status"]["lastHandledReconcile"] == token).await
    }

    #[track_caller]
    pub fn gone(&self) -> impl Future<Output = ()> {
        let what = format!("{} to be gone", self.title());
        self.test.eventually(what, async || self.try_get().await.is_none())
    }

    /// The events about this object, oldest first.
    pub async fn events(&self) -> Vec<Event> {
        let namespace = self.namespace.as_deref().unwrap_or("default");
        let api = Api::<KubeEvent>::namespaced(self.test.kube.clone(), namespace);
        let about = format!("regarding.kind={},regarding.name={}", self.kind, self.name);
        let params = kube::api::ListParams::default().fields(&about);
        let mut events = api.list(&params).await.unwrap().items;
        events.sort_by(|a, b| a.event_time.cmp(&b.event_time));
        let events = events.into_iter().map(|event| Event {
            r#type: event.type_.unwrap_or_default(),
            reason: event.reason.unwrap_or_default(),
            note: event.note.unwrap_or_default(),
        });
        events.collect()
    }

    /// Waits for an event with this reason whose note has this text.
    #[track_caller]
    pub fn event(&self, reason: &str, text: &str) -> impl Future<Output = Event> {
        let what = format!("a {reason} event about {text:?} on {}", self.title());
        self.test.eventually(what, async move || {
            let mut events = self.events().await.into_iter();
            events.find(|event| event.reason == reason && event.note.contains(text))
        })
    }

    fn title(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{} {namespace}/{}", self.kind, self.name),
            None => format!("{} {}", self.kind, self.name),
        }
    }
}

//! Sorts documents into the objects that matter to the operator.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Display;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use data_encoding::BASE64;
use itertools::Itertools;
use kube::Resource;
use kube::core::DeserializeGuard;
use serde::de::DeserializeOwned;

use super::admission::{self, Admission};
use super::document::{self, Content, Dialect, Node};
use super::{Finding, Severity, suggest};
use crate::api::{EcsEnvironment, EcsService, EcsServiceSpec, StringMap};
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::names::{WorkloadKind, WorkloadName};
use crate::model::{Problem, Problems};
use crate::planner::WorkloadObject;

/// An object, and the text that it came from.
pub struct Located<T> {
    pub object: T,
    pub origin: Origin,
}

pub struct Origin {
    file: String,
    node: Node,
}

impl Origin {
    /// Points each of `problems` at the line of its field.
    pub fn findings(&self, severity: Severity, problems: Problems) -> Vec<Finding> {
        let finding =
            |Problem { field, message }| Finding { severity, object: self.label(), ..self.error(&field, message) };
        problems.0.into_iter().map(finding).collect()
    }

    fn error(&self, field: &str, message: impl Display) -> Finding {
        Finding {
            field: Some(field.to_owned()).filter(|field| !field.is_empty()),
            ..Finding::error(&self.file, self.node.locate(field), message)
        }
    }

    fn text(&self, field: &str) -> Option<&str> {
        self.node.get(field)?.text()
    }

    fn metadata(&self, field: &str) -> Option<&str> {
        let text = self.node.get("metadata")?.get(field)?.text();
        text.filter(|text| !text.is_empty())
    }

    /// A field of the status that an object saved from a cluster has.
    pub(super) fn status(&self, field: &str) -> Option<&str> {
        let text = self.node.get("status")?.get(field)?.text();
        text.filter(|text| !text.is_empty())
    }

    fn label(&self) -> Option<String> {
        Some(format!("{}/{}", self.text("kind")?, self.metadata("name")?))
    }
}

/// What some files hold. Of two objects with one name the later counts, as with `kubectl apply`.
#[derive(Default)]
pub struct Manifests {
    pub(super) is_beside_a_cluster: bool,
    /// Those that the API server would accept, with its defaults.
    pub workloads: Vec<Located<WorkloadObject>>,
    pub environments: Vec<Located<EcsEnvironment>>,
    /// Files that cannot be read, and objects that the API server would refuse.
    pub findings: Vec<Finding>,
    /// How many objects of our kinds there are, refused ones included.
    pub checked: usize,
    /// How many are of other kinds, and so were not checked.
    pub passed_over: usize,
    default_namespace: Option<String>,
    namespaces: BTreeMap<String, StringMap>,
    sources: BTreeMap<(Option<String>, Source), Arc<Data>>,
    /// Where each of our objects was first seen, by its namespace and label.
    seen: BTreeMap<(Option<String>, String), String>,
}

impl Manifests {
    /// In a cluster, a Namespace among the files may have labels that the files do not give.
    pub fn beside_a_cluster(self) -> Self {
        Self { is_beside_a_cluster: true, ..self }
    }

    /// Whether the input held no object at all. Most likely the command that should have filled a pipe has failed.
    pub fn is_empty(&self) -> bool {
        self.checked + self.passed_over == 0
    }

    /// Those of its services, jobs, ConfigMaps and Secrets.
    pub fn named_namespaces(&self) -> Vec<String> {
        let of_workloads = self.workloads.iter().map(|it| &it.object.meta().namespace);
        of_workloads.chain(self.sources.keys().map(|(namespace, _)| namespace)).flatten().unique().cloned().collect()
    }

    /// Reads files, folders and `-`. Objects that name no namespace get `namespace`.
    pub fn read(paths: &[PathBuf], stdin: &mut dyn Read, namespace: Option<&str>) -> Self {
        let (documents, findings) =
            document::read(paths, stdin, |text, format| document::parse(text, format, Dialect::Strict));
        let mut manifests = Self { findings, default_namespace: namespace.map(Into::into), ..Self::default() };
        for document in documents {
            manifests.add(&document.file, document.root);
        }
        manifests
    }

    /// The objects in one document.
    pub fn of(file: &str, root: Node) -> Self {
        let mut manifests = Self::default();
        manifests.add(file, root);
        manifests
    }

    pub fn environment(&self, name: &str) -> Option<&Located<EcsEnvironment>> {
        (self.environments.iter()).rfind(|it| it.object.metadata.name.as_deref() == Some(name))
    }

    pub fn workload(&self, name: &WorkloadName) -> Option<&WorkloadObject> {
        self.workloads.iter().map(|it| &it.object).rfind(|object| object.name() == *name)
    }

    /// The labels of a Namespace that is among the files.
    pub fn namespace_labels(&self, name: &str) -> Option<&StringMap> {
        self.namespaces.get(name)
    }

    /// Those of the ConfigMaps and Secrets that `spec` uses which are among the files.
    pub fn sources(&self, namespace: Option<&str>, spec: &EcsServiceSpec) -> BTreeMap<Source, Arc<Data>> {
        let found = |source: Source| {
            let key = (namespace.map(Into::into), source);
            let data = self.sources.get(&key)?.clone();
            Some((key.1, data))
        };
        config::sources(spec).into_iter().filter_map(found).collect()
    }

    fn add(&mut self, file: &str, node: Node) {
        let origin = Origin { file: file.into(), node };
        let (version, kind) = (origin.text("apiVersion"), origin.text("kind"));
        let items = match kind {
            Some(kind) if kind.ends_with("List") => origin.node.get("items"),
            _ => Some(&origin.node).filter(|node| !node.items().is_empty()),
        };
        if let Some(items) = items {
            for item in items.items() {
                self.add(file, item.clone());
            }
            return;
        }
        if let Some((field, message)) = mistyped_kind_or_version(&origin) {
            self.checked += 1;
            self.findings.push(origin.error(field, message));
            return;
        }
        let namespace = origin.metadata("namespace").map(String::from);
        let namespace = namespace.or(self.default_namespace.clone());
        let ours = version == Some(&EcsService::api_version(&()));
        match (version, kind.unwrap_or_default(), origin.metadata("name")) {
            (_, "EcsService", _) if ours => {
                self.add_workload(WorkloadKind::Service, WorkloadObject::Service, namespace, origin)
            }
            (_, "EcsJob", _) if ours => self.add_workload(WorkloadKind::Job, WorkloadObject::Job, namespace, origin),
            (_, "EcsCronJob", _) if ours => {
                self.add_workload(WorkloadKind::CronJob, WorkloadObject::CronJob, namespace, origin)
            }
            (_, "EcsEnvironment", _) if ours => {
                let environment = self.admit(admission::environment(), &None, origin);
                self.environments.extend(environment);
            }
            (Some("v1"), "Namespace", Some(name)) => {
                let metadata = origin.node.get("metadata");
                let labels = texts(metadata.and_then(|it| it.get("labels"))).collect();
                self.namespaces.insert(name.into(), labels);
                self.passed_over += 1;
            }
            (Some("v1"), "ConfigMap" | "Secret", _) if let Some(field) = misshapen_data(&origin.node) => {
                self.checked += 1;
                self.findings.push(origin.error(field, "must be a map from keys to values"));
            }
            (Some("v1"), "ConfigMap", Some(name)) => {
                let texts = texts(origin.node.get("data")).map(|(key, text)| (key, Some(text)));
                let data = Data { binary: decoded(origin.node.get("binaryData")).collect(), ..texts.collect() };
                let source = (SourceKind::ConfigMap, name.into());
                self.sources.insert((namespace, source), Arc::new(data));
                self.passed_over += 1;
            }
            (Some("v1"), "Secret", Some(name)) => {
                let source = (SourceKind::Secret, name.into());
                self.sources.insert((namespace, source), Arc::new(secret_data(&origin.node)));
                self.passed_over += 1;
            }
            _ => self.pass_over(&origin),
        }
    }

    fn add_workload<K: Resource + DeserializeOwned>(
        &mut self,
        kind: WorkloadKind,
        as_workload: fn(Arc<DeserializeGuard<K>>) -> WorkloadObject,
        namespace: Option<String>,
        origin: Origin,
    ) {
        if let Some(Located { mut object, origin }) = self.admit::<K>(admission::workload(kind), &namespace, origin) {
            object.meta_mut().namespace = namespace;
            self.workloads.push(Located { object: as_workload(Arc::new(DeserializeGuard(Ok(object)))), origin });
        }
    }

    fn pass_over(&mut self, origin: &Origin) {
        self.passed_over += 1;
        let definition = origin.node.get("taskDefinition").unwrap_or(&origin.node);
        if definition.get("containerDefinitions").is_some() {
            let why = "this is an ECS task definition; `ecs-operator import` makes a manifest of it";
            let problems = Problems::one("", why);
            self.findings.extend(origin.findings(Severity::Warning, problems));
        }
    }

    fn admit<T: DeserializeOwned>(
        &mut self,
        admission: &Admission,
        namespace: &Option<String>,
        origin: Origin,
    ) -> Option<Located<T>> {
        self.checked += 1;
        self.warn_of_duplicate(namespace, &origin);
        match admission.admit(&origin.node) {
            Ok(object) => Some(Located { object, origin }),
            Err(problems) => {
                self.findings.extend(origin.findings(Severity::Error, problems));
                None
            }
        }
    }

    fn warn_of_duplicate(&mut self, namespace: &Option<String>, origin: &Origin) {
        let Some(label) = origin.label() else { return };
        match self.seen.entry((namespace.clone(), label)) {
            Entry::Vacant(entry) => {
                entry.insert(origin.error("", "").place());
            }
            Entry::Occupied(entry) => {
                let first = entry.get();
                let why = format!("this object replaces the one of the same name at {first}");
                let problems = Problems::one("metadata.name", why);
                self.findings.extend(origin.findings(Severity::Warning, problems));
            }
        }
    }
}

/// Catches a document that is meant to be one of ours, and would be passed over for a typo.
fn mistyped_kind_or_version(origin: &Origin) -> Option<(&'static str, String)> {
    const KINDS: [&str; 4] = ["EcsService", "EcsJob", "EcsCronJob", "EcsEnvironment"];
    let group = EcsService::group(&());
    let wanted = EcsService::api_version(&());
    let kind = origin.text("kind").unwrap_or_default();
    let version = origin.text("apiVersion").unwrap_or_default();
    let given_group = version.split('/').next().unwrap_or_default();
    let meant = !version.contains('/') || suggest::nearest(given_group, [&*group]).is_some();
    match (version == wanted, KINDS.contains(&kind)) {
        (true, false) => {
            let message = format!("{kind:?} is not a kind; {}", suggest::choice(kind, &KINDS));
            Some(("kind", message))
        }
        (false, known) if given_group == group || (known && meant) => Some(("apiVersion", format!("must be {wanted}"))),
        _ => None,
    }
}

/// A field that would be read as having no keys, and that the API server refuses.
fn misshapen_data(source: &Node) -> Option<&'static str> {
    let is_misshapen = |node: &Node| !matches!(node.content, Content::Map(_) | Content::Null);
    ["data", "binaryData", "stringData"].into_iter().find(|field| source.get(field).is_some_and(is_misshapen))
}

fn texts(map: Option<&Node>) -> impl Iterator<Item = (String, String)> {
    (map.into_iter().flat_map(Node::fields))
        .map(|(key, value)| (key.clone(), value.text().unwrap_or_default().to_owned()))
}

/// What is not base64 is still encrypted, as with SOPS. Its key is known all the same.
fn decoded(map: Option<&Node>) -> impl Iterator<Item = (String, Vec<u8>)> {
    texts(map).map(|(key, text)| (key, BASE64.decode(text.replace('\n', "").as_bytes()).unwrap_or_default()))
}

fn secret_data(secret: &Node) -> Data {
    let plain = texts(secret.get("stringData")).map(|(key, text)| (key, text.into_bytes()));
    Data::of_secret(decoded(secret.get("data")).chain(plain))
}

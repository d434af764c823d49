//! Each workload's history, kept in ControllerRevisions. The leader is their only writer, so it reads
//! them once and writes through.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::json;

use super::api_server::{ApiServer, ObjectHandle, is_status, read, scoped, scopes};
use super::histories::Histories;
use crate::api::{Metadata, compact};
use crate::model::names::{WorkloadName, digest};
use crate::rollout::history::{Attempt, Content, Entry, FORMAT, History, Stored};

/// The UID of the service, job or cron job.
const OWNER_LABEL: &str = "ecs-operator.dev/service-uid";
/// What became of the revision. It is an annotation because a revision's data is immutable.
const ATTEMPT_ANNOTATION: &str = "ecs-operator.dev/attempt";

#[derive(Default)]
pub struct Revisions(Mutex<Histories>);

impl Revisions {
    pub async fn load(client: &Client, namespaces: &[String]) -> Result<Self> {
        let mut histories: HashMap<String, Vec<Entry>> = HashMap::new();
        for scope in scopes(namespaces) {
            let (api, mut params) =
                (scoped::<ControllerRevision>(client, &scope), ListParams::default().labels(OWNER_LABEL).limit(250));
            loop {
                let page = read(api.list(&params)).await.context("listing ControllerRevisions")?;
                for object in page.items {
                    let (uid, name) =
                        (object.labels().get(OWNER_LABEL).cloned().unwrap_or_default(), object.name_any());
                    match parse(object) {
                        Ok(entry) => histories.entry(uid).or_default().push(entry),
                        Err(error) => tracing::warn!(
                            name,
                            error = format!("{error:#}"),
                            "passing over a ControllerRevision that cannot be read"
                        ),
                    }
                }
                let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else {
                    break;
                };
                params = params.continue_token(&token);
            }
        }
        let mut all = Histories::default();
        for (uid, entries) in histories {
            all.edit(&uid, |history| *history = History::from_iter(entries));
        }
        Ok(Self(Mutex::new(all)))
    }

    pub fn of(&self, uid: &str) -> Arc<History> {
        self.0.lock().of(uid)
    }

    pub(super) fn claimants(&self) -> BTreeSet<WorkloadName> {
        self.0.lock().claimants()
    }

    /// `count` is asked only if the last answer may no longer hold.
    pub(super) fn default_subnets(
        &self,
        environment: &str,
        count: impl FnOnce() -> BTreeSet<String>,
    ) -> BTreeSet<String> {
        let known = self.0.lock().default_subnets(environment);
        known.unwrap_or_else(|changes| {
            let subnets = count();
            self.0.lock().note_default_subnets(environment, &subnets, changes);
            subnets
        })
    }

    /// Whether the garbage collector has cut a service's revisions loose, as it does for `--cascade=orphan`.
    pub(super) async fn are_orphaned(api: &ApiServer, handle: &ObjectHandle) -> Result<bool> {
        let params = ListParams::default().labels(&format!("{OWNER_LABEL}={}", handle.meta.uid()));
        let revisions = read(api_for(api, handle).list_metadata(&params)).await?;
        Ok(revisions.iter().any(|revision| revision.owner_references().is_empty()))
    }

    pub(super) async fn save(&self, api: &ApiServer, handle: &ObjectHandle, entry: Entry) -> Result<()> {
        let (revisions, name) = (api_for(api, handle), object_name(&handle.meta, &entry.attempt.hash));
        let attempt = compact(&entry.attempt).to_string();
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {ATTEMPT_ANNOTATION: attempt}}, "revision": entry.order}));
        let params = PatchParams::default();
        let update = || api.write(revisions.patch(&name, &params, &patch));
        let create = async || {
            let content = entry.content.as_ref().context("a revision has no content")?;
            let object = ControllerRevision {
                metadata: metadata(handle, &name, &attempt),
                data: Some(pack(&content.stored)),
                revision: entry.order,
            };
            api.write(revisions.create(&PostParams::default(), &object)).await
        };
        let is_known = self.of(handle.meta.uid()).find(&entry.attempt.hash).is_some();
        match if is_known { update().await } else { create().await } {
            Err(error) if is_known && is_status(&error, &[404]) => create().await?,
            Err(error) if is_status(&error, &[409]) => update().await?,
            result => result?,
        };
        self.edit(handle.meta.uid(), |history| history.put(entry));
        Ok(())
    }

    pub(super) async fn remove(&self, api: &ApiServer, handle: &ObjectHandle, hash: &str) -> Result<()> {
        match api.write(api_for(api, handle).delete(&object_name(&handle.meta, hash), &DeleteParams::default())).await {
            Err(error) if !is_status(&error, &[404]) => return Err(error),
            _ => self.edit(handle.meta.uid(), |history| history.remove(hash)),
        }
        Ok(())
    }

    pub(super) fn forget(&self, uid: &str) {
        self.0.lock().forget(uid);
    }

    fn edit(&self, uid: &str, edit: impl FnOnce(&mut History)) {
        self.0.lock().edit(uid, edit);
    }
}

fn api_for(api: &ApiServer, handle: &ObjectHandle) -> Api<ControllerRevision> {
    scoped(&api.client, &handle.meta.namespace)
}

fn object_name(owner: &ObjectMeta, hash: &str) -> String {
    format!("{}-{}", owner.name(), digest(&(owner.uid(), hash), 10))
}

/// The content of the revision with this number, which is in memory only while it is in use.
pub async fn stored(
    client: &Client,
    owner: &ObjectMeta,
    history: &History,
    number: i64,
) -> Result<Option<Arc<Stored>>> {
    let Some(entry) = history.numbered(number) else {
        return Ok(None);
    };
    let mut content = entry.content.clone();
    if content.is_none() {
        let api = scoped::<ControllerRevision>(client, &owner.namespace);
        let found = read(api.get_opt(&object_name(owner, &entry.attempt.hash))).await?;
        content = found.and_then(|object| parse(object).ok()?.content);
    }
    Ok(content.map(|content| content.stored))
}

/// All of one workload's revisions that can be read, each with its content, oldest first.
pub async fn list(client: &Client, owner: &ObjectMeta) -> Result<Vec<Entry>> {
    let params = ListParams::default().labels(&format!("{OWNER_LABEL}={}", owner.uid()));
    let objects = read(scoped::<ControllerRevision>(client, &owner.namespace).list(&params)).await;
    let entries = objects.context("listing ControllerRevisions")?.into_iter().filter_map(|object| parse(object).ok());
    Ok(entries.sorted_by_key(|entry| entry.order).collect())
}

fn metadata(handle: &ObjectHandle, name: &str, attempt: &str) -> ObjectMeta {
    let reference = handle.reference();
    let owner = OwnerReference {
        api_version: reference.api_version.unwrap_or_default(),
        kind: reference.kind.unwrap_or_default(),
        name: handle.meta.name().into(),
        uid: handle.meta.uid().into(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    ObjectMeta {
        name: Some(name.into()),
        labels: Some([(OWNER_LABEL.into(), handle.meta.uid().into())].into()),
        annotations: Some([(ATTEMPT_ANNOTATION.into(), attempt.into())].into()),
        owner_references: Some(vec![owner]),
        ..Default::default()
    }
}

/// A patch makes the API server write the data out again in its own way, escaping these characters,
/// and then refuse the result as a change to immutable data. So it is one string that has none.
const REWRITTEN: &AsciiSet = &CONTROLS.add(b'%').add(b'&').add(b'<').add(b'>');

fn pack(stored: &Stored) -> RawExtension {
    let json = compact(stored).to_string();
    RawExtension(json!({"content": utf8_percent_encode(&json, REWRITTEN).to_string()}))
}

fn unpack(data: &RawExtension) -> Result<Stored> {
    let content = data.0["content"].as_str().context("its data has no content")?;
    // By way of a value, so that each list is no larger than it needs to be: thousands stay in memory.
    Ok(serde_json::from_value(percent_decode_str(content).decode_utf8()?.parse()?)?)
}

fn parse(object: ControllerRevision) -> Result<Entry> {
    let attempt: Attempt =
        serde_json::from_str(object.annotations().get(ATTEMPT_ANNOTATION).context("it has no attempt")?)?;
    let mut stored = unpack(&object.data.context("it has no data")?)?;
    stored.revision.group_names.clone_from(&attempt.target_groups);
    anyhow::ensure!(stored.format <= FORMAT, "its format {} is newer than this release", stored.format);
    Ok(Entry { order: object.revision, attempt, content: Some(Content::new(stored)) })
}

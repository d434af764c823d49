//! The ConfigMaps and Secrets that services use. A body stays in memory only while one holds it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::api_server::read;
use crate::inventory::Subscription;
use crate::model::config::{Data, Source, SourceKind};

/// By namespace and source.
#[derive(Default)]
pub struct Sources(Mutex<HashMap<(String, Source), Weak<Held>>>);

#[derive(Default)]
pub struct Held {
    data: OnceCell<Option<Arc<Data>>>,
    subscribers: Mutex<Vec<Weak<Subscription>>>,
}

impl Sources {
    /// Subscribes before it reads, so that no edit can fall between the two.
    pub async fn get(
        &self,
        client: &Client,
        namespace: &str,
        source: &Source,
        subscription: &Arc<Subscription>,
    ) -> anyhow::Result<(Arc<Held>, Option<Arc<Data>>)> {
        let held = {
            let mut all = self.0.lock();
            let slot = all.entry((namespace.into(), source.clone())).or_default();
            let held = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&held);
            let mut subscribers = held.subscribers.lock();
            subscribers.retain(|subscriber| subscriber.strong_count() > 0);
            subscribers.push(Arc::downgrade(subscription));
            drop(subscribers);
            held
        };
        let data = held.data.get_or_try_init(|| fetch(client, namespace, source)).await?.clone();
        Ok((held, data))
    }

    pub fn invalidate(&self, namespace: &str, source: Source) {
        let held = self.0.lock().remove(&(namespace.to_owned(), source));
        held.iter().for_each(wake);
    }

    pub fn invalidate_all(&self, kind: SourceKind) {
        self.0.lock().extract_if(|(_, source), _| source.0 == kind).for_each(|(_, held)| wake(&held));
    }
}

fn wake(held: &Weak<Held>) {
    if let Some(held) = held.upgrade() {
        held.subscribers.lock().iter().filter_map(Weak::upgrade).for_each(|subscriber| subscriber.wake());
    }
}

pub async fn fetch(client: &Client, namespace: &str, (kind, name): &Source) -> anyhow::Result<Option<Arc<Data>>> {
    let data = match kind {
        SourceKind::ConfigMap => {
            read(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name)).await?.map(|map| Data {
                values: map.data.into_iter().flatten().map(|(key, value)| (key, Some(value))).collect(),
                binary: map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect(),
                version: String::new(),
            })
        }
        SourceKind::Secret => {
            read(Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name)).await?.map(|secret| {
                let version =
                    format!("{} {}", secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default());
                Data {
                    version,
                    ..Data::of_secret(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)))
                }
            })
        }
    };
    Ok(data.map(Arc::new))
}

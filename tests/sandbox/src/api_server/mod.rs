//! A Kubernetes API server in memory, for simulated tests.
//!
//! It opens no socket and waits only on tokio's clock. It serves the kinds in [`kinds`], as far as the operator and
//! the tests use them. The end-to-end tests hold the operator to a real one.

mod apply;
mod collector;
mod kinds;
mod rbac;
mod read;
mod request;
mod schema;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_smithy_async::time::SharedTimeSource;
use axum::body::Body;
use axum::http::{self, Response, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub use self::rbac::Rule;
use self::request::{Request, Verb};
use self::status::Refusal;
use self::store::{Key, Store};
use crate::cluster::{self, AuditLog};
use crate::{Release, Tripwire, Write};

/// How long the garbage collector takes to notice a deletion.
const COLLECTOR_DELAY: Duration = Duration::from_millis(100);

type Listener = Arc<dyn Fn(&str, &Value, bool) + Send + Sync>;

#[derive(Clone)]
pub struct ApiServer(Arc<Shared>);

struct Shared {
    store: Mutex<Store>,
    is_up: AtomicBool,
    /// Wakes the watches, in a fixed order, after a change or a stop.
    news: Notify,
    latencies: Mutex<fastrand::Rng>,
    listeners: Mutex<Vec<Listener>>,
    requests: Arc<Mutex<Vec<cluster::Request>>>,
}

/// A caller that is held to RBAC rules, and whose requests are logged.
#[derive(Clone)]
pub struct ServiceAccount {
    pub rules: Arc<[Rule]>,
    pub tripwire: Option<Arc<Tripwire>>,
}

impl ApiServer {
    /// It has the CRDs and the usual namespaces. Its ids and latencies follow from the state of `fastrand`.
    pub fn new(clock: SharedTimeSource) -> Self {
        let mut store = Store::new(clock);
        for name in ["default", "kube-system", Release::NAMESPACE] {
            store.seed("namespaces", json!({"metadata": {"name": name}}));
        }
        for kind in kinds::all().iter().filter(|kind| kind.schema.is_some()) {
            let name = format!("{}.{}", kind.plural, kind.group);
            store.seed("customresourcedefinitions", json!({"metadata": {"name": name}}));
        }
        Self(Arc::new(Shared {
            store: Mutex::new(store),
            is_up: AtomicBool::new(true),
            news: Notify::new(),
            latencies: Mutex::new(fastrand::Rng::with_seed(fastrand::u64(..))),
            listeners: Mutex::default(),
            requests: Arc::default(),
        }))
    }

    /// An administrator's client, with this default namespace.
    pub fn client(&self, namespace: &str) -> kube::Client {
        self.connect(None, namespace)
    }

    pub fn client_of(&self, account: ServiceAccount, namespace: &str) -> kube::Client {
        self.connect(Some(account), namespace)
    }

    /// The requests that service accounts make from now on.
    pub fn audit_log(&self) -> AuditLog {
        AuditLog::from_end_of_list(self.0.requests.clone())
    }

    /// Breaks every watch, and refuses connections until [`Self::start`].
    pub fn stop(&self) {
        self.0.is_up.store(false, Ordering::Relaxed);
        self.0.news.notify_waiters();
    }

    /// A watch that has missed a change cannot resume, and has to list again.
    pub fn start(&self) {
        let mut store = self.0.store.lock();
        store.oldest_version = store.version();
        self.0.is_up.store(true, Ordering::Relaxed);
    }

    /// Every object of a resource, such as `ecsservices`, without a request.
    pub fn objects(&self, resource: &str) -> Vec<Value> {
        self.0.store.lock().all_of(resource).map(|(_, object)| Value::clone(object)).collect()
    }

    pub fn object(&self, resource: &str, namespace: Option<&str>, name: &str) -> Option<Value> {
        let key = Key::new(kinds::find(resource)?, namespace.unwrap_or_default(), name);
        self.0.store.lock().get(&key).map(|object| Value::clone(&object))
    }

    /// Calls `listener` after each change, with the resource, the object and whether it is gone.
    pub fn on_change(&self, listener: impl Fn(&str, &Value, bool) + Send + Sync + 'static) {
        self.0.listeners.lock().push(Arc::new(listener));
    }

    fn is_up(&self) -> bool {
        self.0.is_up.load(Ordering::Relaxed)
    }

    fn connect(&self, account: Option<ServiceAccount>, namespace: &str) -> kube::Client {
        let server = self.clone();
        let service = tower::service_fn(move |request| server.clone().receive(account.clone(), request));
        kube::Client::new(service, namespace)
    }

    /// An error stands for a failed connection.
    async fn receive(
        self,
        account: Option<ServiceAccount>,
        request: http::Request<kube::client::Body>,
    ) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        self.travel().await;
        ensure!(self.is_up(), "connection refused");
        if head.uri.path() == "/version" {
            return Ok(reply(StatusCode::OK, &json!(k8s_openapi::apimachinery::pkg::version::Info::default())));
        }
        let request = Request::parse(&head, &body)?;
        let answer = async { self.answer(account.as_ref(), &request) };
        let response = match account.as_ref().and_then(|account| account.tripwire.as_ref()) {
            Some(tripwire) if head.method != http::Method::GET => {
                let (method, path) = (head.method.to_string(), head.uri.path().to_owned());
                let write = Write::Kubernetes { method, path, body: request.body.clone() };
                let crossed = tripwire.cross(&write, answer, |response| response.status().is_success()).await;
                crossed.context("connection reset")?
            }
            _ => answer.await,
        };
        self.travel().await;
        Ok(response)
    }

    fn answer(&self, account: Option<&ServiceAccount>, request: &Request) -> Response<Body> {
        let is_allowed = account.is_none_or(|account| account.rules.iter().any(|rule| rule.allows(request)));
        let outcome = if is_allowed { self.serve(request) } else { Err(Refusal::forbidden(request)) };
        let response = outcome.unwrap_or_else(|refusal| reply(refusal.code, &refusal.to_json()));
        if account.is_some() {
            self.0.requests.lock().push(cluster::Request {
                verb: request.verb.name().to_owned(),
                resource: request.resource(),
                namespace: request.key.namespace.clone(),
                name: request.key.name.clone(),
                code: response.status().as_u16().into(),
                is_refused_by_rbac: !is_allowed,
            });
        }
        response
    }

    fn serve(&self, request: &Request) -> Result<Response<Body>, Refusal> {
        let object = match request.verb {
            Verb::Watch => return Ok(Response::new(read::watch(self.clone(), request.clone()))),
            Verb::List => return Ok(reply(StatusCode::OK, &read::list(&self.0.store.lock(), request))),
            Verb::Get => self.0.store.lock().get(&request.key).ok_or_else(|| Refusal::not_found(&request.key))?,
            Verb::Create => self.change(|store| write::create(store, request))?,
            Verb::Update => self.change(|store| write::replace(store, request))?,
            Verb::Patch => self.change(|store| write::patch(store, request))?,
            Verb::Delete => self.change(|store| write::delete(store, request))?,
        };
        let code = if request.verb == Verb::Create { StatusCode::CREATED } else { StatusCode::OK };
        Ok(reply(code, &read::as_requested(&object, request)))
    }

    /// Edits the store, and tells everyone who follows it.
    fn change<T>(&self, edit: impl FnOnce(&mut Store) -> T) -> T {
        let mut store = self.0.store.lock();
        let before = store.version();
        let outcome = edit(&mut store);
        let changes = store.changes_after(before).to_vec();
        drop(store);

        let listeners = self.0.listeners.lock().clone();
        for change in &changes {
            self.0.news.notify_waiters();
            for listener in &listeners {
                listener(change.key.resource, &change.object, change.is_gone);
            }
        }
        if changes.iter().any(|change| change.is_gone || store::is_deleting(&change.object)) {
            tokio::spawn(self.clone().collect_garbage());
        }
        outcome
    }

    async fn collect_garbage(self) {
        tokio::time::sleep(COLLECTOR_DELAY).await;
        self.change(collector::collect);
    }

    /// One way between a client and the server.
    async fn travel(&self) {
        let latency = Duration::from_millis(self.0.latencies.lock().u64(1..=4));
        tokio::time::sleep(latency).await;
    }
}

fn reply(code: StatusCode, body: &Value) -> Response<Body> {
    let mut response = Response::new(Body::from(body.to_string()));
    *response.status_mut() = code;
    response
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

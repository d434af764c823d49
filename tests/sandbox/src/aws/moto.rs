//! The client for moto. It remembers reads until the next write, so a settled fleet costs moto nothing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::RwLock;

use super::{
    AwsError,
    door::paging::Listing,
    error::{NOT_EMULATED, Result},
    json::Fields,
    request::{Place, Request, Service},
    wire,
};

pub struct Moto {
    url: String,
    http: reqwest::Client,
    caches: Mutex<HashMap<(Service, Place), Cache>>,
}

#[derive(Default)]
struct Cache {
    writes: u64,
    replies: HashMap<String, Result>,
    /// moto has no locks of its own: a read fails if a write changes what it is going through.
    access: Arc<RwLock<()>>,
}

impl Moto {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        // moto's server closes each connection after one reply.
        let http = reqwest::Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_secs(300))
            .build()?;
        Ok(Self { url: url.trim_end_matches('/').to_owned(), http, caches: Mutex::default() })
    }

    pub async fn call(&self, request: &Request) -> Result {
        let access = self.cache(request, |cache| cache.access.clone());
        if request.is_write() {
            let _alone = access.write().await;
            let reply = self.send(request).await;
            self.cache(request, |cache| {
                cache.writes += 1;
                cache.replies.clear();
            });
            return reply;
        }
        let key = format!("{} {}", request.action, request.params);
        let (writes, known) = self.cache(request, |cache| (cache.writes, cache.replies.get(&key).cloned()));
        if let Some(reply) = known {
            return reply;
        }
        let _shared = access.read().await;
        let reply = self.read_all_pages(request).await;
        // A certificate's status moves with the clock.
        let lasting = request.service != Service::Acm && !reply.as_ref().is_err_and(|error| error.code == NOT_EMULATED);
        self.cache(request, |cache| {
            if lasting && cache.writes == writes {
                cache.replies.insert(key, reply.clone());
            }
        });
        reply
    }

    fn cache<T>(&self, request: &Request, work: impl FnOnce(&mut Cache) -> T) -> T {
        let mut place = request.place.clone();
        if request.service.is_global() {
            place.region.clear();
        }
        work(self.caches.lock().entry((request.service, place)).or_default())
    }

    async fn read_all_pages(&self, request: &Request) -> Result {
        let Some(listing) = Listing::of(request) else {
            return self.send(request).await;
        };
        let mut request = request.clone();
        request.params.unset(listing.size);
        let mut items = Vec::new();
        loop {
            let mut page = self.send(&request).await?;
            items.extend_from_slice(page.list(listing.items));
            if page.text(listing.token_out).is_empty() {
                page.unset(listing.token_out);
                page[listing.items] = Value::Array(items);
                return Ok(page);
            }
            request.params[listing.token_in] = page[listing.token_out].take();
        }
    }

    async fn send(&self, request: &Request) -> Result {
        let broken = |cause: String| AwsError::not_emulated(format!("{}: {cause}", request.iam_action()));
        let message = wire::encode_request(request).ok_or_else(|| broken("unknown action".to_owned()))?;
        // moto routes by the credential's scope and checks no signature.
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential=sandbox/20200101/{}/{}/aws4_request, SignedHeaders=host, Signature=0",
            request.place.region,
            request.service.iam_prefix()
        );
        let mut http = self
            .http
            .request(message.method, format!("{}{}", self.url, message.path))
            .header("authorization", authorization)
            .header("x-moto-account-id", &request.place.account)
            .header("content-type", message.content_type);
        if let Some(target) = message.target {
            http = http.header("x-amz-target", target);
        }
        let response =
            http.body(message.body).send().await.map_err(|error| broken(format!("moto is away: {error}")))?;
        let status = response.status().as_u16();
        let body = response.text().await.map_err(|error| broken(error.to_string()))?;
        wire::decode_reply(request, status, &body)
            .unwrap_or_else(|| Err(broken(format!("moto answered {status}: {body:.200}"))))
    }
}

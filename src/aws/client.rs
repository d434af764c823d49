//! Rate limits, time-outs, the leadership check, metrics and error classes, applied to every call.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::convert::identity;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::calls::Call;
use super::class::Class;
use super::credentials::Cached;
use super::error::{Answer, AwsError, Result};
use super::fenced::FencedWrites;
use super::limits::{Limits, Ticket};
use crate::model::arn::Location;
use crate::runtime::Clock;
use crate::runtime::{Fence, Metrics, Timing};

const TIMEOUT: Duration = Duration::from_secs(30);
const THROTTLED_ATTEMPTS: u32 = 6;

/// On whose behalf a call is made. Callers take turns at each rate limit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// A namespace's services, or an environment.
    Tenant(Arc<str>),
    /// A read that someone is waiting for.
    Lookup,
    /// A periodic read of everything.
    Sweep,
}

/// What all accounts have in common.
pub(super) struct Middleware {
    pub limits: Limits,
    pub metrics: Arc<Metrics>,
    pub fence: Fence,
    pub timing: Timing,
}

/// The clients for one set of credentials in one region. Requests are built on them, and sent with
/// [`Request::send_with`].
pub struct Clients {
    pub ecs: aws_sdk_ecs::Client,
    pub elb: aws_sdk_elasticloadbalancingv2::Client,
    pub ec2: aws_sdk_ec2::Client,
    pub iam: aws_sdk_iam::Client,
    pub logs: aws_sdk_cloudwatchlogs::Client,
    pub route53: aws_sdk_route53::Client,
    pub scaling: aws_sdk_applicationautoscaling::Client,
    pub cloud_map: aws_sdk_servicediscovery::Client,
    pub secrets: aws_sdk_secretsmanager::Client,
    pub ssm: aws_sdk_ssm::Client,
    pub tagging: aws_sdk_resourcegroupstagging::Client,
    pub acm: aws_sdk_acm::Client,
    pub waf: aws_sdk_wafv2::Client,
    pub cloudwatch: aws_sdk_cloudwatch::Client,
    pub cloudformation: aws_sdk_cloudformation::Client,
    pub sqs: aws_sdk_sqs::Client,
    pub sts: aws_sdk_sts::Client,
    credentials: Cached,
    middleware: Arc<Middleware>,
    memos: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

#[derive(Clone)]
pub struct Aws {
    clients: Arc<Clients>,
    pub location: Arc<Location>,
    /// The ARN that AWS knows the operator by.
    pub principal: Arc<str>,
    pub caller: Caller,
    pub clock: Clock,
}

impl Deref for Aws {
    type Target = Clients;

    fn deref(&self) -> &Clients {
        &self.clients
    }
}

impl Aws {
    /// Learns whose credentials these are.
    pub(super) async fn connect(
        config: &SdkConfig,
        region: &str,
        credentials: Cached,
        middleware: Arc<Middleware>,
    ) -> Result<Self> {
        macro_rules! fenced {
            ($sdk:ident) => {{
                let config = $sdk::config::Builder::from(config).interceptor(FencedWrites(middleware.fence.clone()));
                $sdk::Client::from_conf(config.build())
            }};
        }
        let clients = Clients {
            ecs: fenced!(aws_sdk_ecs),
            elb: fenced!(aws_sdk_elasticloadbalancingv2),
            ec2: fenced!(aws_sdk_ec2),
            iam: fenced!(aws_sdk_iam),
            logs: fenced!(aws_sdk_cloudwatchlogs),
            route53: fenced!(aws_sdk_route53),
            scaling: fenced!(aws_sdk_applicationautoscaling),
            cloud_map: fenced!(aws_sdk_servicediscovery),
            secrets: fenced!(aws_sdk_secretsmanager),
            ssm: fenced!(aws_sdk_ssm),
            tagging: fenced!(aws_sdk_resourcegroupstagging),
            acm: fenced!(aws_sdk_acm),
            waf: fenced!(aws_sdk_wafv2),
            cloudwatch: fenced!(aws_sdk_cloudwatch),
            cloudformation: fenced!(aws_sdk_cloudformation),
            sqs: fenced!(aws_sdk_sqs),
            sts: fenced!(aws_sdk_sts),
            credentials,
            middleware,
            memos: Mutex::default(),
        };
        let unknown = Location { partition: String::new(), account: String::new(), region: region.into() };
        let aws = Self {
            clients: Arc::new(clients),
            location: Arc::new(unknown),
            principal: "".into(),
            caller: Caller::Lookup,
            clock: Clock::of(config),
        };
        let identity = aws.sts.get_caller_identity().send_with(&aws, "the credentials").await?;
        let principal = identity.arn().unwrap_or_default();
        let Some(arn) = crate::model::arn::Arn::parse(principal) else {
            return Err(AwsError::reported(
                Class::Unanswered,
                "sts:GetCallerIdentity",
                "NoAnswer",
                "the reply names no ARN",
            ));
        };
        let location = Location { partition: arn.partition.into(), account: arn.account.into(), region: region.into() };
        Ok(Self { location: Arc::new(location), principal: principal.into(), ..aws })
    }

    pub fn on_behalf_of(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    /// What readers remember between calls, one of each type.
    pub fn memo<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let memo = self.memos.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        memo.downcast().expect("memos are keyed by their type")
    }

    /// How long its reads may lag behind its writes.
    pub fn consistency_window(&self) -> Duration {
        self.middleware.timing.consistency
    }

    pub fn metrics(&self) -> &Metrics {
        &self.middleware.metrics
    }

    /// Waits until `call` may start.
    async fn admit(&self, call: Call) -> Result<Ticket, Answer> {
        let ticket = self.middleware.limits.take(&self.location, call.limit, &self.caller).await;
        // Renewing them can take a while, so it comes before the leadership check.
        match tokio::time::timeout(TIMEOUT, self.credentials.get()).await {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => return Err(Answer::without_credentials(&error)),
            Err(_) => {
                return Err(Answer::new(Class::Transient, "NoCredentials", "getting credentials timed out"));
            }
        }
        if call.is_write() && !self.middleware.fence.is_open() {
            return Err(Answer::new(Class::Transient, "NotLeader", "this process may not write"));
        }
        Ok(ticket)
    }

    /// Counts an attempt, and says how long to wait if it is worth another.
    fn account_for(
        &self,
        call: Call,
        resource: &str,
        attempt: u32,
        started: Instant,
        failure: Option<&Answer>,
    ) -> Option<Duration> {
        let class = failure.map(Answer::class);
        self.middleware.metrics.aws_call(
            call.service,
            call.action(),
            failure.map_or("success", Answer::as_result),
            started.elapsed(),
        );
        tracing::debug!(service = call.service, action = call.action(), resource, ?failure, "called AWS");
        let attempts = match class? {
            Class::Throttled => {
                self.middleware.limits.slow_down(&self.location, call.limit);
                THROTTLED_ATTEMPTS
            }
            _ if failure.is_some_and(Answer::is_expired) => {
                self.credentials.forget();
                2
            }
            // A write is never simply sent again: a read has to show first that it did not happen.
            Class::Unanswered if !call.is_write() => 2,
            _ => 1,
        };
        (attempt < attempts).then(|| Duration::from_millis(fastrand::u64(50..100) << attempt))
    }
}

/// A request that is listed in [`super::calls`].
pub trait Request: Clone + Send + Sync + 'static {
    type Output: Send;
    const CALL: Call;

    fn dispatch(self) -> BoxFuture<'static, Result<Self::Output, Answer>>;

    /// Sends the request. `resource` names its subject in errors and logs.
    fn send_with<'a>(self, aws: &'a Aws, resource: &'a str) -> BoxFuture<'a, Result<Self::Output>> {
        Box::pin(async move {
            let failed = |answer| AwsError::new(Self::CALL, resource, answer);
            let mut attempt = 0;
            loop {
                attempt += 1;
                let ticket = aws.admit(Self::CALL).await.map_err(failed)?;
                let started = Instant::now();
                let result = (tokio::time::timeout(TIMEOUT, self.clone().dispatch()).await)
                    .unwrap_or_else(|_| Err(Answer::new(Class::Unanswered, "NoAnswer", "the call timed out")));
                drop(ticket);
                match aws.account_for(Self::CALL, resource, attempt, started, result.as_ref().err()) {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => return result.map_err(failed),
                }
            }
        })
    }
}

/// The fewest pages that each whole-account listing is known to take.
#[derive(Default)]
struct ListingCosts(Mutex<HashMap<(&'static str, String), usize>>);

pub trait Paged: Request {
    /// The request for the page after `page`, if there is one.
    fn after(&self, page: &Self::Output) -> Option<Self>;

    /// Every page. A listing that fails midway yields nothing, so none is ever taken for complete.
    fn pages<'a>(self, aws: &'a Aws, resource: &'a str) -> BoxFuture<'a, Result<Vec<Self::Output>>> {
        Box::pin(async move { Ok(fetch(self, aws, resource, usize::MAX, identity).await?.0) })
    }

    /// Every page, unless that takes more than `budget` calls and asking item by item is cheaper.
    fn pages_within<'a>(
        self,
        budget: usize,
        aws: &'a Aws,
        resource: &'a str,
    ) -> BoxFuture<'a, Result<Option<Vec<Self::Output>>>> {
        self.map_pages_within(budget, aws, resource, identity)
    }

    /// The same for pages that are too large to hold all at once.
    fn map_pages_within<'a, T: Send + 'a>(
        self,
        budget: usize,
        aws: &'a Aws,
        resource: &'a str,
        convert: impl Fn(Self::Output) -> T + Send + 'a,
    ) -> BoxFuture<'a, Result<Option<Vec<T>>>> {
        Box::pin(async move {
            let (costs, key) = (aws.memo::<ListingCosts>(), (Self::CALL.action(), resource.to_owned()));
            if costs.0.lock().get(&key).copied().unwrap_or(1) > budget {
                return Ok(None);
            }
            let (pages, complete) = fetch(self, aws, resource, budget, convert).await?;
            costs.0.lock().insert(key, if complete { pages.len() } else { budget * 2 });
            Ok(complete.then_some(pages))
        })
    }
}

/// Up to `limit` pages, and whether they are all.
async fn fetch<R: Paged, T>(
    request: R,
    aws: &Aws,
    resource: &str,
    limit: usize,
    convert: impl Fn(R::Output) -> T,
) -> Result<(Vec<T>, bool)> {
    let (mut pages, mut next) = (Vec::new(), Some(request));
    while let Some(request) = next.take_if(|_| pages.len() < limit) {
        let page = request.clone().send_with(aws, resource).await?;
        next = request.after(&page);
        pages.push(convert(page));
    }
    Ok((pages, next.is_none()))
}

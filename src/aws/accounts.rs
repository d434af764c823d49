//! One connection and one inventory for each set of credentials and region.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::class::Class;
use super::client::{Aws, Middleware};
use super::credentials::Cached;
use super::error::{AwsError, Result};
use super::limits::Limits;
use crate::api::{AssumeRole, EcsEnvironmentSpec, EcsEnvironmentStatus};
use crate::inventory::Inventory;
use crate::model::arn::{Arn, Location};
use crate::runtime::{Clock, Fence, Metrics, Timing};

/// So that the services of one environment do not each try again.
const FAILURE_KEPT: Duration = Duration::from_secs(2);

/// How to reach an account. The default is the operator's own, in its own region.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub region: Option<String>,
    pub role: Option<AssumeRole>,
}

impl Access {
    pub fn of(spec: &EcsEnvironmentSpec) -> Self {
        Self { region: spec.region.clone(), role: spec.assume_role.clone() }
    }
}

#[derive(Clone)]
pub struct Account {
    pub aws: Aws,
    pub inventory: Arc<Inventory>,
}

/// Those that are open. An account and region has one for each role that reaches it.
#[derive(Clone, Default)]
pub struct Inventories(Arc<Mutex<Vec<Weak<Inventory>>>>);

impl Inventories {
    pub fn at(&self, location: &Location) -> Vec<Arc<Inventory>> {
        self.0.lock().iter().filter_map(Weak::upgrade).filter(|inventory| inventory.location() == location).collect()
    }
}

type Slot = tokio::sync::Mutex<Option<(Instant, Result<Account>)>>;

pub struct Accounts {
    base: SdkConfig,
    middleware: Arc<Middleware>,
    timing: Timing,
    slots: Mutex<HashMap<Access, Arc<Slot>>>,
    pub inventories: Inventories,
}

impl Accounts {
    pub fn new(base: SdkConfig, rate_factor: f64, timing: Timing, metrics: Arc<Metrics>, fence: Fence) -> Self {
        let middleware = Arc::new(Middleware { limits: Limits::new(rate_factor), metrics, fence, timing });
        Self { base, middleware, timing, slots: Mutex::default(), inventories: Inventories::default() }
    }

    /// For a command that only reads.
    pub fn read_only(base: SdkConfig) -> Self {
        Self::new(base, 0.5, Timing::default(), Arc::default(), Fence::closed())
    }

    /// For `exec`, whose session counts as a write.
    pub fn for_sessions(base: SdkConfig) -> Self {
        Self::new(base, 0.5, Timing::default(), Arc::default(), Fence::open())
    }

    /// The account of an environment, for a command. The user's own credentials are used if they are
    /// for it, since the environment's role may trust only the operator.
    pub async fn reach(&self, spec: &EcsEnvironmentSpec, status: &EcsEnvironmentStatus) -> Result<Account> {
        let region = spec.region.clone().or(status.region.clone());
        let own = self.connect(&Access { region: region.clone(), role: None }).await?;
        let of_role = spec.assume_role.as_ref().and_then(|role| Arn::parse(&role.role_arn)).map(|arn| arn.account);
        let given = &own.aws.location.account;
        match of_role.or(status.account_id.as_deref()).filter(|wanted| wanted != given) {
            None => Ok(own),
            Some(_) if of_role.is_some() => self.connect(&Access { region, role: spec.assume_role.clone() }).await,
            Some(wanted) => {
                let message = format!("yours are for the account {given}, and the environment is in {wanted}");
                Err(AwsError::reported(Class::Blocked, "checking credentials", "WrongAccount", message))
            }
        }
    }

    pub async fn connect(&self, access: &Access) -> Result<Account> {
        let Some(region) = access.region.clone().or_else(|| self.base.region().map(Region::to_string)) else {
            let message = "set the environment's region, or AWS_REGION";
            return Err(AwsError::reported(Class::Blocked, "choosing a region", "NoRegion", message));
        };
        let key = Access { region: Some(region.clone()), role: access.role.clone() };
        let slot = self.slots.lock().entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some((_, known)) = slot.as_ref().filter(|(at, known)| known.is_ok() || at.elapsed() < FAILURE_KEPT) {
            return known.clone();
        }
        let account = Box::pin(self.open(&region, access.role.as_ref())).await;
        *slot = Some((Instant::now(), account.clone()));
        account
    }

    async fn open(&self, region: &str, role: Option<&AssumeRole>) -> Result<Account> {
        let regional = self.base.to_builder().region(Region::new(region.to_owned())).build();
        let source = match role {
            None => regional.credentials_provider(),
            Some(role) => {
                let mut provider =
                    AssumeRoleProvider::builder(&role.role_arn).session_name("ecs-operator").configure(&regional);
                if let Some(id) = &role.external_id {
                    provider = provider.external_id(id);
                }
                Some(SharedCredentialsProvider::new(provider.build().await))
            }
        };
        let missing =
            || AwsError::reported(Class::Denied, "finding credentials", "NoCredentials", "none are configured");
        let credentials = Cached::new(source.ok_or_else(missing)?, Clock::of(&self.base));
        let config = (regional.into_builder())
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .identity_cache(IdentityCache::no_cache())
            // The middleware decides what is tried again.
            .retry_config(RetryConfig::disabled())
            .build();
        let aws = Aws::connect(&config, region, credentials, self.middleware.clone()).await;
        let aws = aws.map_err(|error| match role {
            Some(role) if error.message().contains("AccessDenied") => refused(role, &error),
            _ => error,
        })?;
        let inventory = Arc::new(Inventory::new(aws.clone(), self.timing));
        self.inventories.0.lock().push(Arc::downgrade(&inventory));
        Ok(Account { inventory, aws })
    }
}

/// The SDK reports this only as credentials that could not be loaded.
fn refused(role: &AssumeRole, error: &AwsError) -> AwsError {
    let request = format!("sts:AssumeRole on {}", role.role_arn);
    let said = error.message().trim_start_matches("AccessDenied: ").trim_end_matches('.');
    let fix = "Check that the role exists and trusts the operator for sts:AssumeRole and sts:TagSession, with this \
               externalId, and that --assume-role names it in the operator's `ecs-operator setup` or `iam-policy`";
    AwsError::reported(Class::Blocked, request, "AccessDenied", format!("{said}. {fix}"))
}

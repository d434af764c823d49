//! Everything that planning a resource may know beside its own wanted state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::api::{EcsEnvironmentSpec, SecretKey};
use crate::inventory::{Eventually, Snapshot};
use crate::model::config::{ClientSecret, SecretCopy};
use crate::model::environment::Placement;
use crate::model::names::{Names, Owner, OwnerKind};
use crate::model::service_config::ServiceConfig;
use crate::model::stack::{Id, Output, Stack};
use crate::model::tags::{self, Tags};
use crate::rollout::evidence::LiveService;
use crate::rollout::promotion::Approval;
use crate::runtime::Timing;

#[derive(Clone)]
pub struct PlanContext<'a> {
    pub snapshot: Snapshot,
    pub now: Timestamp,
    pub timing: Timing,
    pub placement: &'a Placement,
    pub stack: &'a Stack,
    /// The resources of the stack that have been found so far.
    pub outputs: Arc<BTreeMap<Id, Output>>,
    pub phase: Phase,
    pub writer: &'a Writer,
    pub release: &'a Release,
    pub retention: &'a Retention,
    pub scope: &'a SearchScope,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Converging,
    /// Everything of the owner is to go.
    TearingDown,
}

/// Who is writing.
#[derive(Clone, Debug, Default)]
pub struct Writer {
    /// The object's UID, unless it is an environment.
    pub uid: Option<String>,
    /// The Kubernetes cluster. It is empty in a plan that may not ask.
    pub holder: String,
}

impl Writer {
    /// The Kubernetes cluster that these tags name as the holder, unless it is this one.
    pub fn other_holder<'t>(&self, tags: &'t Tags) -> Option<&'t String> {
        tags.get(tags::HOLDER).filter(|holder| !self.holder.is_empty() && **holder != self.holder)
    }
}

/// What is being rolled out. An environment has only `retry`.
#[derive(Clone, Debug, Default)]
pub struct Release {
    /// The name of the ECS service.
    pub service: String,
    pub is_adopting: bool,
    /// Whether status has yet to say that its listener rules are ready.
    pub awaits_rules: bool,
    pub secret_copy: Option<SecretCopy>,
    /// Those of its logins, as far as they exist.
    pub client_secrets: BTreeMap<SecretKey, ClientSecret>,
    /// Whether its deployment has been judged, so that another would be no part of it.
    pub is_judged: bool,
    /// Whether any revision has been rolled out to the end.
    pub has_fallback: bool,
    /// Whether the service could be given the task definition of any revision in use, with no other change.
    pub can_swap_tasks: bool,
    /// How often this revision has been tried before.
    pub tries: u32,
    /// Tells this try from all others, also from those of other revisions.
    pub attempt_id: String,
    /// The `reconcile` annotation.
    pub retry: Option<String>,
    /// A failed deployment from before this time is started afresh.
    pub redeploy_before: Option<Timestamp>,
    pub approval: Approval,
    /// Whether ECS has a deployment of this revision that shifts traffic, and that has yet to be judged.
    pub is_shifting: bool,
    /// The service that has agreed to hand over to this one.
    pub predecessor: Option<Owner>,
    /// The hosts that have yet to be issued a certificate.
    pub awaited_hosts: BTreeSet<String>,
    /// The environment as it is today.
    pub environment: EcsEnvironmentSpec,
}

/// What stays although the stack does not name it.
#[derive(Clone, Debug, Default)]
pub struct Retention {
    /// The versions of the copied Secrets that revisions in use have.
    pub secret_versions: Vec<String>,
    /// The task definitions that they are known to have.
    pub task_definitions: Vec<String>,
    /// How many of the newest task definitions to keep beside those.
    pub history_limit: usize,
    pub keep_logs: KeepLogs,
    /// The log groups that revisions in use name.
    pub log_groups: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum KeepLogs {
    No,
    /// Keep the group if it holds any, until they have expired.
    #[default]
    IfAny,
    Always,
}

/// Where to look for what an owner has, as far as its name alone does not say.
#[derive(Clone, Debug)]
pub struct SearchScope {
    /// The ARNs of the load balancers that may have its listeners or rules.
    pub balancers: Eventually<BTreeSet<String>>,
    /// The names of the target groups that may have a standby.
    pub target_groups: Eventually<BTreeSet<String>>,
    /// The names in AWS of the load balancers that an environment may have made lately.
    pub balancer_names: BTreeSet<String>,
    /// The discovery namespaces that an environment may have made lately.
    pub namespaces: BTreeSet<String>,
    /// Whether an environment may have certificates. Without, it needs no permission to list them.
    pub has_certificates: bool,
    pub zones: BTreeSet<String>,
    /// Whether tasks may be running that the service's own security group does not wait for.
    pub has_loose_tasks: bool,
}

impl Default for SearchScope {
    fn default() -> Self {
        Self {
            balancers: Ok(BTreeSet::new()),
            target_groups: Ok(BTreeSet::new()),
            balancer_names: BTreeSet::new(),
            namespaces: BTreeSet::new(),
            has_certificates: false,
            zones: BTreeSet::new(),
            has_loose_tasks: false,
        }
    }
}

impl PlanContext<'_> {
    pub fn owner(&self) -> &Owner {
        &self.stack.owner
    }

    pub fn names(&self) -> Names<'_> {
        self.owner().names(&self.placement.location.region)
    }

    /// The ARN or id of a resource, if it exists.
    pub fn existing(&self, id: &Id) -> Option<&str> {
        self.outputs.get(id).map(|output| output.id.as_str())
    }

    /// The ARN or id of a resource, or a stand-in for one that has yet to be made.
    pub fn resolve(&self, id: &Id) -> String {
        self.existing(id).map_or_else(|| id.stand_in(), Into::into)
    }

    /// Replaces the names of other resources with their ARNs and ids.
    pub fn resolve_config(&self, config: &ServiceConfig) -> ServiceConfig {
        let mut config = config.clone();
        for (kind, name) in config.references_mut() {
            *name = self.resolve(&Id::new(kind, &*name));
        }
        config.sorted()
    }

    /// For what is expected to change soon.
    pub fn following(&self) -> Snapshot {
        self.snapshot.every(self.timing.poll())
    }

    pub fn with_snapshot(&self, snapshot: Snapshot) -> Self {
        Self { snapshot, ..self.clone() }
    }

    pub fn fresh(&self) -> Self {
        self.with_snapshot(self.snapshot.fresh())
    }

    pub fn service_key(&self) -> (String, String) {
        (self.placement.cluster.clone(), self.release.service.clone())
    }

    /// The ECS service with the release's name, whoever owns it.
    pub fn service(&self) -> Eventually<Option<Arc<LiveService>>> {
        if self.owner().kind() == OwnerKind::Job {
            return Ok(None);
        }
        self.snapshot.get::<LiveService>(&self.service_key())
    }

    pub fn own_service(&self) -> Eventually<Option<Arc<LiveService>>> {
        Ok(self.service()?.filter(|service| self.owner().owns(&service.tags)))
    }

    /// The owner's ECS service, unless it has been deleted and is draining.
    pub fn active_service(&self) -> Eventually<Option<Arc<LiveService>>> {
        Ok(self.own_service()?.filter(|service| !service.draining))
    }
}

//! The one list of the kinds of resource. It gives dispatch, the order in which they are removed, the search
//! for orphans and the operator's IAM actions.

use std::any::Any;
use std::fmt::Debug;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::search::SearchKind;
use super::{Diff, Keep, Live, Operation, OwnedBy, PlanContext, Progress, Resource};
use super::{log_group, pre_deploy, role, rule, security_group, service};
use crate::aws::permissions::Actions;
use crate::aws::{Aws, Result};
use crate::inventory::{Eventually, Expectations};
use crate::model::names::OwnerKind::{self, Environment, Job, Service};
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::{task, wanted};

/// The kinds of each tier are gone before those of the next are touched.
static TIERS: &[&[Kind]] = &[
    &[Kind::of::<wanted::Autoscaling>(&[Service])],
    &[Kind::of::<service::WantedService>(&[Service]), Kind::of::<wanted::Scale>(&[])],
    &[Kind::of::<wanted::PreDeploy>(&[]), Kind::never_wanted::<pre_deploy::LiveTask>(&[Service])],
    &[Kind::of::<wanted::DnsRecord>(&[Environment]), Kind::of::<wanted::ValidationRecord>(&[])],
    &[Kind::of::<rule::WantedRule>(&[Service, Environment]), Kind::of::<wanted::Registry>(&[Service])],
    &[Kind::of::<wanted::Standby>(&[Service]), Kind::of::<wanted::Listener>(&[Environment])],
    &[Kind::of::<wanted::LoadBalancer>(&[Environment]), Kind::of::<wanted::WebAcl>(&[])],
    &[
        Kind::of::<task::TaskDefinition>(&[Service, Job]),
        Kind::of::<wanted::FoundDefinition>(&[]),
        Kind::of::<wanted::TargetGroup>(&[Service]),
        Kind::of::<security_group::WantedGroup>(&[Service, Job, Environment]),
        Kind::of::<wanted::Namespace>(&[Environment]),
        Kind::of::<wanted::Cluster>(&[Environment]),
        Kind::never_wanted::<log_group::ExpiredLogGroup>(&[Environment]),
    ],
    // Tasks hold their security group, so roles outlive them.
    &[Kind::of::<role::WantedRole>(&[Service, Job]), Kind::of::<wanted::Secret>(&[Service, Job])],
    &[Kind::of::<wanted::LogGroup>(&[Service, Job])],
    &[Kind::of::<wanted::SubnetTag>(&[Environment])],
    &[Kind::of::<wanted::Certificate>(&[Environment])],
];

type ListOwned = fn(&PlanContext) -> Eventually<Vec<Box<dyn AnyLive>>>;

pub struct Kind {
    /// Whose leftovers of this kind are looked for. With none, another entry lists what it makes.
    owners: &'static [OwnerKind],
    as_resource: fn(&dyn Any) -> Option<&dyn AnyResource>,
    pub list_owned: ListOwned,
    search: SearchKind,
    actions: &'static [Actions],
}

impl Kind {
    const fn of<R: Resource>(owners: &'static [OwnerKind]) -> Self {
        Self { as_resource: |want| Some(want.downcast_ref::<R>()?), ..Self::never_wanted::<R::Live>(owners) }
    }

    const fn never_wanted<L: Live>(owners: &'static [OwnerKind]) -> Self {
        Self {
            owners,
            as_resource: |_| None,
            list_owned: |cx| Ok(L::list_owned(cx)?.into_iter().map(boxed).collect()),
            search: |search| L::search(search).boxed_local(),
            actions: L::ACTIONS,
        }
    }
}

/// The kinds that an owner can have, in the order of their removal.
pub fn tiers(owner: OwnerKind) -> impl Iterator<Item = Vec<&'static Kind>> {
    TIERS.iter().map(move |tier| tier.iter().filter(|kind| kind.owners.contains(&owner)).collect())
}

fn all() -> impl Iterator<Item = &'static Kind> {
    TIERS.iter().copied().flatten()
}

pub fn searches() -> Vec<SearchKind> {
    all().filter(|kind| !kind.owners.is_empty()).map(|kind| kind.search).collect()
}

pub fn actions() -> Vec<Actions> {
    all().flat_map(|kind| kind.actions).copied().collect()
}

/// None if `want` is of no registered kind.
pub fn resource(want: &dyn Any) -> Option<&dyn AnyResource> {
    all().find_map(|kind| (kind.as_resource)(want))
}

fn boxed<L: Live>(live: L) -> Box<dyn AnyLive> {
    Box::new(live)
}

/// A [`Resource`] of any kind.
pub trait AnyResource {
    fn is_adoptable(&self) -> bool;
    fn is_held(&self) -> bool;
    fn is_advisory(&self) -> bool;
    fn locate<'a>(&'a self, cx: &PlanContext) -> Eventually<Option<Box<dyn Located + 'a>>>;
    /// Those of a new one.
    fn tags(&self, cx: &PlanContext) -> Tags;
    fn creation(&self, tags: Tags, cx: &PlanContext) -> Eventually<Box<dyn AnyOperation>>;
    fn description(&self) -> Value;
}

impl<R: Resource> AnyResource for R {
    fn is_adoptable(&self) -> bool {
        R::ADOPTABLE
    }

    fn is_held(&self) -> bool {
        R::HELD
    }

    fn is_advisory(&self) -> bool {
        R::Live::ADVISORY
    }

    fn locate<'a>(&'a self, cx: &PlanContext) -> Eventually<Option<Box<dyn Located + 'a>>> {
        Ok(self.find(cx)?.map(|live| Box::new((self, live)) as Box<dyn Located>))
    }

    fn tags(&self, cx: &PlanContext) -> Tags {
        self.common_tags(cx).into_iter().chain(self.extra_tags(None, cx)).collect()
    }

    fn creation(&self, tags: Tags, cx: &PlanContext) -> Eventually<Box<dyn AnyOperation>> {
        Ok(Box::new(self.create(tags, cx)?))
    }

    fn description(&self) -> Value {
        self.describe()
    }
}

/// A wanted resource with the live one of its name.
pub trait Located {
    fn live(&self) -> &dyn AnyLive;
    fn tags(&self, cx: &PlanContext) -> Tags;
    fn update(&self, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<Box<dyn AnyOperation>>>;
    fn progress(&self, cx: &PlanContext) -> Eventually<Progress>;
    fn awaited_change(&self, cx: &PlanContext) -> Option<&'static str>;
}

impl<R: Resource> Located for (&R, R::Live) {
    fn live(&self) -> &dyn AnyLive {
        &self.1
    }

    fn tags(&self, cx: &PlanContext) -> Tags {
        self.0.common_tags(cx).into_iter().chain(self.0.extra_tags(Some(&self.1), cx)).collect()
    }

    fn update(&self, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<Box<dyn AnyOperation>>> {
        Ok(self.0.update(&self.1, diff, cx)?.map(|operation| Box::new(operation) as Box<dyn AnyOperation>))
    }

    fn progress(&self, cx: &PlanContext) -> Eventually<Progress> {
        self.0.progress(&self.1, cx)
    }

    fn awaited_change(&self, cx: &PlanContext) -> Option<&'static str> {
        self.0.awaited_change(&self.1, cx)
    }
}

/// A [`Live`] of any kind.
pub trait AnyLive: Any {
    fn identity(&self) -> (Id, Output);
    fn ownership(&self) -> OwnedBy<'_>;
    fn is_advisory(&self) -> bool;
    fn reason_to_keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>>;
    fn retagging(&self, retag: Retag, cx: &PlanContext) -> Option<Box<dyn AnyOperation>>;
    fn deletion(&self, cx: &PlanContext) -> Box<dyn AnyOperation>;
}

impl<L: Live> AnyLive for L {
    fn identity(&self) -> (Id, Output) {
        (self.id(), self.output())
    }

    fn ownership(&self) -> OwnedBy<'_> {
        self.owned_by()
    }

    fn is_advisory(&self) -> bool {
        L::ADVISORY
    }

    fn reason_to_keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        self.keep(cx)
    }

    fn retagging(&self, retag: Retag, cx: &PlanContext) -> Option<Box<dyn AnyOperation>> {
        Some(Box::new(self.retag(retag, cx)?))
    }

    fn deletion(&self, cx: &PlanContext) -> Box<dyn AnyOperation> {
        Box::new(self.delete(cx))
    }
}

/// An [`Operation`] of any kind.
pub trait AnyOperation: Any + Debug + Send + Sync {
    fn oldest_facts(&self) -> Option<Duration>;
    fn run<'a>(&'a self, aws: &'a Aws, expected: &'a mut Expectations) -> BoxFuture<'a, Result<()>>;
}

impl<O: Operation> AnyOperation for O {
    fn oldest_facts(&self) -> Option<Duration> {
        self.max_age()
    }

    fn run<'a>(&'a self, aws: &'a Aws, expected: &'a mut Expectations) -> BoxFuture<'a, Result<()>> {
        self.apply(aws, expected).boxed()
    }
}

//! Which Kubernetes cluster holds an installation's resources. Every other one only reads.

use std::sync::Arc;

use super::graph::Graph;
use super::prune::list_owned;
use super::{Action, Report, ResourceReport, Verb};
use crate::api::{Ownership, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::names::{Owner, OwnerKind};
use crate::model::stack::Stack;
use crate::model::tags::{self, Retag, Tags};
use crate::resources::cluster::LiveCluster;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::registry::{self, AnyLive};
use crate::resources::service::ServiceNames;
use crate::resources::{Diff, HOW_TO_TAKE_OVER, Live, OwnedBy, PlanContext};
use crate::rollout::evidence::LiveService;

fn other_holder<'a>(tags: &'a Tags, cx: &PlanContext) -> Option<&'a String> {
    let is_this_environment = Owner::from_tags(tags).is_some_and(|owner| owner.shared() == cx.owner().shared());
    cx.writer.other_holder(tags).filter(|_| is_this_environment)
}

/// Refuses if another cluster holds the owner's resources.
pub fn check(cx: &PlanContext) -> Eventually<()> {
    let cluster = LiveCluster::at(cx);
    let mut tags: Vec<Tags> = match cx.owner().kind() {
        OwnerKind::Service | OwnerKind::Job => cx.own_service()?.iter().map(|service| service.tags.clone()).collect(),
        OwnerKind::Environment => LiveBalancer::list_owned(cx)?.into_iter().map(|balancer| balancer.tags).collect(),
    };
    // A service's own tag is enough, so that one that runs never waits for a read of the cluster.
    if tags.is_empty() || cx.owner().kind() == OwnerKind::Environment {
        tags.extend(cluster?.map(|cluster| cluster.tags));
    }
    tags.iter().find_map(|tags| other_holder(tags, cx)).map_or(Ok(()), |holder| {
        let message = format!("another Kubernetes cluster ({holder}) holds these resources, so this one only reads");
        Err(NotYet::stalled(Reason::Conflict, format!("{message}; {HOW_TO_TAKE_OVER}")))
    })
}

/// What is left to do to make this cluster the holder of an environment's services, and then of what they
/// share. A resource remembers `token`, so that a restored copy of the annotation takes nothing back.
pub fn take_over(graph: &Graph, token: &str) -> Eventually<Report> {
    // A listing may leave out what the stack wants.
    let nothing = Stack::empty(graph.cx.owner().clone());
    let cx = graph.over(&nothing).cx.fresh();
    let is_due = |live: &dyn AnyLive| match live.ownership() {
        OwnedBy::Tags(tags) => {
            other_holder(tags, &cx).is_some() && tags.get(tags::TAKE_OVER).is_none_or(|used| used != token)
        }
        OwnedBy::Ours | OwnedBy::Borrowed => false,
    };
    let cluster = &cx.placement.cluster;
    let names = cx.snapshot.get::<ServiceNames>(cluster)?.map(|names| names.0.clone()).unwrap_or_default();
    let services = cx.snapshot.get_all::<LiveService>(names.into_iter().map(|name| (cluster.clone(), name)))?;
    let mut due =
        Vec::from_iter(services.into_iter().map(|service| Box::new(Arc::unwrap_or_clone(service)) as Box<dyn AnyLive>));
    due.retain(|live| is_due(&**live));
    if due.is_empty() {
        due = list_owned(&Vec::from_iter(registry::tiers(OwnerKind::Environment).flatten()), &cx)?;
        due.retain(|live| is_due(&**live));
    }
    let mut retag = Retag::setting(tags::HOLDER, &cx.writer.holder);
    retag.set.insert(tags::TAKE_OVER.into(), token.into());
    let mut report = Report::default();
    for live in due {
        let mut resource = ResourceReport::new(live.identity().0, Ownership::Shared);
        let mut diff = Diff::default();
        diff.differs("holder", "another cluster", "this one");
        let operations = Vec::from_iter(live.retagging(retag.clone(), &cx));
        report.writes.extend(graph.act(&mut resource, Action::new(Verb::Update, diff.due), operations, false));
        report.wanted.push(resource);
    }
    Ok(report)
}

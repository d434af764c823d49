//! An account that holds what a test puts there, and the context to plan in.

use std::cell::RefCell;
use std::sync::Arc;

use crate::api::Kind;
use crate::inventory::Snapshot;
use crate::model::environment::Placement;
use crate::model::stack::{Id, Output, Stack};
use crate::model::tags::{self, Tags};
use crate::model::tests::fixture::location;
use crate::model::wanted::{Rule, RuleAction, Service, TargetGroup};
use crate::planner::graph::Graph;
use crate::planner::{Mode, RetryTracker, SharedProgress};
use crate::resources::rule::{Conditions, Effect, LiveRule, Rules};
use crate::resources::target_group::{Attributes, DEREGISTRATION_DELAY, LiveTargetGroup, TargetGroups, TargetHealth};
use crate::resources::{Phase, PlanContext, Release, Retention, SearchScope, Writer};
use crate::rollout::evidence::{Deployment, DeploymentState, LiveService, ServiceState};
use crate::runtime::Timing;

pub struct Account {
    pub snapshot: Snapshot,
    placement: Placement,
    writer: Writer,
    release: Release,
    retention: Retention,
    scope: SearchScope,
    retries: RefCell<RetryTracker>,
    shared: SharedProgress,
}

pub fn arn(id: &Id) -> String {
    format!("arn/{}/{}", id.name, id.kind)
}

pub fn live_group(group: &TargetGroup, tags: &Tags) -> LiveTargetGroup {
    LiveTargetGroup {
        arn: arn(&Id::new(Kind::TargetGroup, &group.name)),
        name: group.name.clone(),
        protocol: <&str>::from(group.protocol).into(),
        version: <&str>::from(group.version).into(),
        targets_instances: group.targets_instances,
        balancers: Vec::new(),
        health_check: group.health_check.clone(),
        tags: tags.clone(),
    }
}

/// The stack's rules once they have been made.
pub fn live_rules(stack: &Stack) -> Vec<Arc<LiveRule>> {
    let live = |rule: &Rule| {
        let Conditions { hosts, paths, band, filter } = Conditions::of(rule);
        let effect = match &rule.action {
            RuleAction::Forward { target, .. } => Effect::Forward([(arn(target), 100)].into()),
            RuleAction::RedirectToHttps { port } => Effect::RedirectToHttps(*port),
            RuleAction::Redirect(redirect) => Effect::Redirect(redirect.clone()),
            RuleAction::Respond(response) => Effect::Respond(response.clone()),
        };
        Arc::new(LiveRule {
            arn: format!("{} {}", stack.owner, rule.name),
            balancer: arn(&rule.load_balancer),
            listener: arn(&rule.listener),
            port: 80,
            priority: *band.start(),
            has_other_conditions: false,
            tags: stack.tags.clone().into_iter().chain([(tags::RULE.into(), rule.name.clone())]).collect(),
            hosts,
            paths,
            effect,
            filter,
            login: rule.login.clone(),
            rewrite: rule.rewrite.clone(),
            network: None,
        })
    };
    stack.wants().map(live).collect()
}

impl Account {
    pub fn empty() -> Self {
        Self {
            snapshot: Snapshot::empty(location()),
            placement: Placement { location: location(), vpc_id: "vpc-1".into(), cluster: "cluster".into() },
            writer: Writer { uid: None, holder: "this cluster".into() },
            release: Release::default(),
            retention: Retention::default(),
            scope: SearchScope::default(),
            retries: RefCell::default(),
            shared: SharedProgress::default(),
        }
    }

    /// One in which two tasks of a stack serve, beside the rules of `neighbours`.
    pub fn serving(stack: &Stack, neighbours: &[Stack]) -> Self {
        let mut account = Self::empty();
        account.put_groups(stack, stack.wants().map(|group| live_group(group, &stack.tags)).collect());
        let (own, everyones) = (live_rules(stack), neighbours.iter().chain([stack]).flat_map(live_rules).collect());
        let balancer = own[0].balancer.clone();
        account.snapshot.put((balancer.clone(), Some(stack.owner.clone())), Rules(own));
        account.snapshot.put((balancer.clone(), None), Rules(everyones));
        account.scope.balancers = Ok([balancer].into());
        account.release.service = stack.of_kind(Kind::Service).next().unwrap().id.name.clone();

        let cx = account.context(stack);
        let deployment = Deployment { state: DeploymentState::Completed, running: 2, ..Deployment::default() };
        let service = LiveService {
            config: cx.resolve_config(&stack.wants::<Service>().next().unwrap().config),
            state: ServiceState { desired: 2, running: 2, deployments: vec![deployment], trouble: Vec::new() },
            tags: stack.tags.clone(),
            ..LiveService::default()
        };
        account.snapshot.put(cx.service_key(), service);
        account
    }

    pub fn put_groups(&self, stack: &Stack, groups: Vec<LiveTargetGroup>) {
        for group in &groups {
            self.snapshot.put(group.arn.clone(), TargetHealth { registered: 2, healthy: 2, ..TargetHealth::default() });
            let delay = stack.wants::<TargetGroup>().next().map_or(0, |wanted| wanted.deregistration_delay);
            self.snapshot
                .put(group.arn.clone(), Attributes([(DEREGISTRATION_DELAY.into(), i32::to_string(&delay))].into()));
        }
        self.snapshot.put(self.context(stack).names().balancing_prefix(), TargetGroups(groups));
    }

    /// As it is once everything of the stack has been found.
    pub fn context<'a>(&'a self, stack: &'a Stack) -> PlanContext<'a> {
        let outputs = stack.nodes.iter().map(|node| (node.id(), Output { id: arn(&node.id), alias: None }));
        PlanContext { outputs: Arc::new(outputs.collect()), ..self.graph(stack).cx }
    }

    pub fn graph<'a>(&'a self, stack: &'a Stack) -> Graph<'a> {
        let cx = PlanContext {
            snapshot: self.snapshot.clone(),
            now: jiff::Timestamp::UNIX_EPOCH,
            timing: Timing::default(),
            placement: &self.placement,
            outputs: Arc::default(),
            phase: Phase::Converging,
            writer: &self.writer,
            release: &self.release,
            retention: &self.retention,
            scope: &self.scope,
            stack,
        };
        Graph { cx, mode: Mode::Apply, retries: &self.retries, shared: &self.shared, is_late: false }
    }
}

//! Listener rules. The planner says what each is to match and to do next.

mod actions;
mod conditions;
mod login;
mod network;
mod operation;
mod priorities;
mod read;

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

pub use self::actions::{ALL_TRAFFIC, Effect, RuleActions, Weights};
pub use self::conditions::Conditions;
pub use self::network::listener_key;
use self::operation::{RuleOperation, Step};
pub use self::read::{LiveRule, Rules};
use super::common::listener::Settings;
use super::common::{elb, output};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, OwnedBy, PlanContext, Progress, Resource};
use crate::api::{ConditionDetail, Kind, Reason};
use crate::aws::Result;
use crate::aws::permissions::{Actions, Scope};
use crate::inventory::{Eventually, NotYet};
use crate::model::login::Login;
use crate::model::stack::{Id, Output};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::{NetworkListener, Rewrite, Rule, RuleAction};

#[derive(Clone, Debug, PartialEq)]
pub struct WantedRule {
    /// What it is to be in the end.
    pub rule: Rule,
    /// The live rule that becomes this one.
    pub live: Option<Arc<LiveRule>>,
    /// What it is to be called, to match and to do next.
    pub name: String,
    pub conditions: Conditions,
    pub actions: RuleActions,
    pub rewrite: Option<Rewrite>,
    /// Whether a network listener goes on listing the hosts that it has, so that their records stay.
    pub keeps_hosts: bool,
    /// Those that a network listener has, and keeps for now although they are not wanted.
    pub kept_certificates: BTreeSet<String>,
    /// Why that is not the end yet.
    pub pending: Option<String>,
}

impl WantedRule {
    /// The rule as it is to be in the end. One that forwards has no weights yet.
    pub fn new(rule: &Rule, live: Option<Arc<LiveRule>>, cx: &PlanContext) -> Self {
        let effect = match rule.action.clone() {
            RuleAction::Forward { .. } => Effect::Forward(Weights::new()),
            RuleAction::RedirectToHttps { port } => Effect::RedirectToHttps(port),
            RuleAction::Redirect(redirect) => Effect::of_redirect(redirect),
            RuleAction::Respond(response) => Effect::Respond(response),
        };
        let client_secret = rule.client_secret.as_ref().and_then(|key| cx.release.client_secrets.get(key)).cloned();
        Self {
            rule: rule.clone(),
            live,
            name: rule.name.clone(),
            conditions: Conditions::of(rule),
            actions: RuleActions { login: rule.login.clone(), client_secret, effect, is_sticky: false },
            rewrite: rule.rewrite.clone(),
            keeps_hosts: false,
            kept_certificates: BTreeSet::new(),
            pending: None,
        }
    }

    /// A rule's secret may stay only with the provider and the client that it was given for.
    fn check_secret(&self, live: Option<&LiveRule>) -> Eventually<()> {
        let RuleActions { login, client_secret, .. } = &self.actions;
        let lacks_it = matches!(login, Some(Login::Oidc { .. })) && client_secret.is_none();
        let can_keep_it = live.is_some_and(|live| live.login == *login);
        if lacks_it
            && !can_keep_it
            && let Some(key) = &self.rule.client_secret
        {
            let message = format!("needs the key {:?} of the Secret {} for its login; create it", key.key, key.name);
            return Err(NotYet::stalled(Reason::ConfigNotFound, message));
        }
        Ok(())
    }
}

impl NetworkListener {
    fn settings(&self, live: Option<&Settings>, kept: &BTreeSet<String>) -> Settings {
        // The default changes only once the old certificates go.
        let default = if kept.is_empty() { self.certificates.first() } else { None };
        let certificates = (default, self.certificates.iter().chain(kept).cloned().collect());
        Settings::wanted(self.protocol, self.ssl_policy.clone(), certificates, live)
    }
}

impl Resource for WantedRule {
    type Live = LiveRule;

    fn find(&self, _: &PlanContext) -> Eventually<Option<LiveRule>> {
        Ok(self.live.as_deref().cloned())
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<RuleOperation> {
        self.check_secret(None)?;
        let balancer = cx.resolve(&self.rule.load_balancer);
        let actions = Box::new(self.actions.clone());
        let (listener, step) = match &self.rule.network {
            Some(it) => {
                let settings = it.settings(None, &BTreeSet::new());
                let step = Step::CreateListener { port: it.port, settings, actions, tags };
                (listener_key(&balancer, it.port), step)
            }
            None => {
                let (conditions, rewrite) = (self.conditions.clone(), self.rewrite.clone());
                (cx.resolve(&self.rule.listener), Step::Create { conditions, actions, rewrite, tags })
            }
        };
        Ok(RuleOperation { key: (balancer, Some(cx.owner().clone())), listener, name: self.name.clone(), step })
    }

    fn update(&self, live: &LiveRule, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<RuleOperation>> {
        self.check_secret(Some(live))?;
        let Conditions { hosts, paths, filter, band } = &self.conditions;
        let mut matches_otherwise = diff.differs("hosts", &live.hosts, hosts);
        matches_otherwise |= diff.differs("paths", &live.paths, paths);
        matches_otherwise |= diff.differs("match", &live.filter, filter);
        matches_otherwise |= diff.differs("otherConditions", live.has_other_conditions, false);
        let mut acts_otherwise = diff.differs("action", &live.effect, &self.actions.effect);
        acts_otherwise |= diff.differs("auth", &live.login, &self.actions.login);
        if let Some(secret) = &self.actions.client_secret {
            // ELB never returns the secret, so the rule's tag says which version it was given.
            acts_otherwise |= diff.differs("clientSecretVersion", live.tags.get(tags::LOGIN), Some(&secret.version));
        }
        let actions = acts_otherwise.then(|| Box::new(self.actions.clone()));
        if let Some((wanted, now)) = self.rule.network.as_ref().zip(live.network.as_ref()) {
            let settings = wanted.settings(Some(now), &self.kept_certificates);
            now.compare(&settings, diff);
            let steps = now.steps(&settings, actions.map(|actions| actions.to_request()));
            return Ok(Some(live.operation(cx, Step::UpdateListener { live: Box::new(live.clone()), steps })));
        }
        let rewrite = diff.field("stripPrefix", &live.rewrite, &self.rewrite);
        let moves = !band.contains(&live.priority)
            && diff.differs("priority", live.priority.to_string(), format!("{} to {}", band.start(), band.end()));
        let step = Step::Update {
            live: Box::new(live.clone()),
            conditions: matches_otherwise.then(|| self.conditions.clone()),
            actions,
            rewrite,
            band: moves.then(|| band.clone()),
        };
        Ok(Some(live.operation(cx, step)))
    }

    fn describe(&self) -> Value {
        let rule = &self.rule;
        let action = match &rule.action {
            RuleAction::Forward { .. } => {
                json!(format!("forward to {}", rule.targets().iter().map(|id| &id.name).join(" or ")))
            }
            RuleAction::RedirectToHttps { port } => json!(format!("redirect to HTTPS on port {port}")),
            RuleAction::Redirect(redirect) => json!({"redirect": redirect}),
            RuleAction::Respond(response) => json!({"respond": response}),
        };
        if let Some(NetworkListener { protocol, certificates, .. }) = &rule.network {
            return json!({"protocol": protocol, "certificates": certificates, "action": action});
        }
        let filter = (!rule.filter.is_empty()).then_some(&rule.filter);
        json!({
            "hosts": rule.hosts,
            "path": rule.path,
            "match": filter,
            "auth": rule.login,
            "stripPrefix": rule.rewrite,
            "action": action,
        })
    }

    fn extra_tags(&self, live: Option<&LiveRule>, _: &PlanContext) -> Tags {
        let mut extra = Tags::from([(tags::RULE.into(), self.name.clone())]);
        if self.rule.protects || self.actions.login.is_some() {
            let is_oidc = matches!(self.actions.login, Some(Login::Oidc { .. }));
            let kept = if is_oidc { live.and_then(|live| live.tags.get(tags::LOGIN)) } else { None };
            let version = self.actions.client_secret.as_ref().map(|secret| &secret.version).or(kept);
            extra.insert(tags::LOGIN.into(), version.map_or("required", String::as_str).into());
        }
        if let Some(listener) = self.rule.network.as_ref().filter(|listener| !listener.hosts.is_empty()) {
            extra.insert(tags::HOSTS.into(), tags::digest_list(&listener.hosts));
        }
        if self.keeps_hosts
            && let Some(old) = live.and_then(|live| live.tags.get(tags::HOSTS))
        {
            let list = extra.entry(tags::HOSTS.into()).or_default();
            *list = tags::merge_lists(list, old);
        }
        extra
    }

    fn progress(&self, _: &LiveRule, _: &PlanContext) -> Eventually<Progress> {
        let pending = self.pending.as_ref().map(|why| ConditionDetail::new(Reason::RollingOut, why));
        Ok(pending.map_or(Progress::Done, Progress::Usable))
    }
}

impl LiveRule {
    fn operation(&self, cx: &PlanContext, step: Step) -> RuleOperation {
        let key = (self.balancer.clone(), Some(cx.owner().clone()));
        RuleOperation { key, listener: self.listener.clone(), name: self.name().into(), step }
    }
}

impl Live for LiveRule {
    type Operation = RuleOperation;
    const ACTIONS: &[Actions] = &[
        ("elasticloadbalancing:DescribeListeners DescribeRules DescribeTags", Scope::ANY),
        ("elasticloadbalancing:CreateRule", elb::NEW),
        // ELB makes this call in the operator's name.
        ("cognito-idp:DescribeUserPoolClient", Scope::ANY),
        ("elasticloadbalancing:DeleteRule ModifyRule", elb::OWN),
        (
            "elasticloadbalancing:SetRulePriorities",
            Scope::of(&["elasticloadbalancing:{region}:{account}:listener-rule/app/*"]),
        ),
        elb::TAGGING_AT_CREATION,
        elb::RETAGGING,
    ];

    fn id(&self) -> Id {
        let kind = if tags::name_a_workload(&self.tags) { Kind::ListenerRule } else { Kind::HttpsRedirect };
        Id::new(kind, format!("{}:{}/{}", elb::name_in(&self.balancer), self.port, self.name()))
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let rules = Rules::own(cx)?.into_iter();
        // Redirects go first: once the last forward is gone, no target group leads to this load balancer.
        Ok(rules.map(Arc::unwrap_or_clone).sorted_by_key(|rule| rule.target_groups().count()).collect())
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<RuleOperation> {
        Some(self.operation(cx, Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> RuleOperation {
        self.operation(cx, Step::Delete { arn: self.arn.clone(), is_listener: self.network.is_some() })
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        // The search for listeners finds those of a network load balancer.
        let mut balancers = elb::all_balancers(search.aws).await?;
        balancers.retain(|arn| !elb::is_network(arn));
        let listed = search.read::<Rules>(balancers.into_iter().map(|balancer| (balancer, None))).await?;
        let rules = listed.iter().filter(|((_, owner), _)| owner.is_none()).flat_map(|(_, rules)| &rules.0);
        Ok(rules.filter_map(|rule| Unclaimed::of(&**rule)).collect())
    }
}

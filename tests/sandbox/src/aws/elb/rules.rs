//! Listener rules.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Elb, INVALID, TAGS, children, logins, not_found, rule_checks};
use crate::aws::{
    error::{Result, require},
    json::{Fields, hex, items_mut, under},
    state::Scope,
};

#[derive(Clone)]
pub struct Rule {
    pub balancer: String,
    pub listener: String,
    /// None for a listener's default rule.
    pub priority: Option<i64>,
    pub conditions: Vec<Value>,
    pub actions: Vec<Value>,
    pub transforms: Vec<Value>,
    /// The target groups of `actions`, with their weights.
    pub forwards: Vec<(String, u32)>,
}

impl Rule {
    pub fn new(
        balancer: &str,
        listener: &str,
        priority: Option<i64>,
        conditions: Vec<Value>,
        actions: Vec<Value>,
    ) -> Self {
        Self {
            balancer: balancer.to_owned(),
            listener: listener.to_owned(),
            priority,
            conditions,
            actions,
            transforms: Vec::new(),
            forwards: Vec::new(),
        }
    }

    /// The type of its action that asks for one.
    pub fn login(&self) -> Option<&str> {
        self.actions.iter().find(|action| logins::is_login(action)).map(|action| action.text("Type"))
    }

    pub fn client_secret(&self) -> Option<&str> {
        logins::client_secret(&self.actions)
    }

    pub fn description(&self, arn: &str) -> Value {
        json!({
            "RuleArn": arn,
            "Priority": self.priority.map_or("default".to_owned(), |priority| priority.to_string()),
            "IsDefault": self.priority.is_none(),
            "Conditions": self.conditions,
            "Actions": logins::without_secret(&self.actions),
            "Transforms": self.transforms,
        })
    }
}

impl Elb {
    fn rule(&self, arn: &str) -> Result<&Rule> {
        Ok(self.rules.get(arn).ok_or_else(|| not_found("Rule", arn))?)
    }

    /// The rules of a listener or of a whole load balancer.
    pub(super) fn rules_of(&self, parent: &str) -> impl Iterator<Item = (&String, &Rule)> + use<'_> {
        under(&self.rules, &children(parent, "listener-rule")).map(|(arn, rule)| (arn, &**rule))
    }

    pub(super) fn put_rule(&mut self, arn: &str, mut rule: Rule) {
        self.remove_rule(arn);
        let groups = rule.actions.iter().flat_map(|action| action["ForwardConfig"].list("TargetGroups"));
        rule.forwards = groups
            .map(|group| (group.text("TargetGroupArn").to_owned(), group.int("Weight").unwrap_or(1) as u32))
            .collect();
        for (group, _) in &rule.forwards {
            if let Some(group) = self.groups.get_mut(group) {
                group.users.insert(arn.to_owned(), rule.balancer.clone());
            }
        }
        self.rules.insert(arn.to_owned(), rule.into());
    }

    pub(super) fn remove_rule(&mut self, arn: &str) {
        for (group, _) in self.rules.remove(arn).iter().flat_map(|rule| &rule.forwards) {
            if let Some(group) = self.groups.get_mut(group) {
                group.users.remove(arn);
            }
        }
    }

    /// ECS takes a listener of a network load balancer in place of a rule.
    fn rule_for<'a>(&'a self, arn: &'a str) -> &'a str {
        self.listeners.get(arn).filter(|_| arn.contains(":listener/net/")).map_or(arn, |it| &it.default_rule)
    }

    /// None if the rule does not name the group.
    pub fn weight(&self, rule: &str, group: &str) -> Option<u32> {
        self.rules.get(self.rule_for(rule))?.forwards.iter().find(|(arn, _)| arn == group).map(|(_, weight)| *weight)
    }

    /// Makes the rule forward to exactly these groups, as ECS does when it shifts traffic.
    pub fn set_weights(&mut self, arn: &str, weights: &[(&str, u32)]) {
        let arn = &self.rule_for(arn).to_owned();
        let Ok(mut rule) = self.rule(arn).cloned() else {
            return;
        };
        for action in rule.actions.iter_mut().filter(|action| action.has("ForwardConfig")) {
            let order: Vec<_> = items_mut(&mut action["ForwardConfig"], "TargetGroups")
                .map(|group| group["TargetGroupArn"].take())
                .collect();
            let mut weights = weights.to_vec();
            weights.sort_by_key(|(group, _)| order.iter().position(|arn| arn == group));
            action["ForwardConfig"]["TargetGroups"] = weights
                .iter()
                .map(|(group, weight)| json!({"TargetGroupArn": group, "Weight": weight.to_string()}))
                .collect();
            action.unset("TargetGroupArn");
        }
        self.put_rule(arn, rule);
    }
}

fn priority(params: &Value) -> Result<i64> {
    let priority = params.int("Priority").unwrap_or(0);
    require!((1..=50_000).contains(&priority), INVALID, "Priority '{priority}' must be between 1 and 50000");
    Ok(priority)
}

pub fn create(scope: &mut Scope, params: &Value) -> Result {
    let listener_arn = params.text("ListenerArn");
    let listener = scope.elb.listener(listener_arn)?;
    require!(!listener_arn.contains(":listener/net/"), INVALID, "This listener does not support rules");
    let tags = TAGS.check(&params["Tags"])?;
    let priority = priority(params)?;
    let conditions = rule_checks::conditions(params.list("Conditions"))?;
    let actions = rule_checks::actions(scope, &listener.balancer, &listener.settings, "", params.list("Actions"))?;
    require!(
        scope.elb.rules_of(listener_arn).all(|(_, rule)| rule.priority != Some(priority)),
        "PriorityInUse",
        "Priority '{priority}' is currently in use"
    );
    let count = scope.elb.rules_of(&listener.balancer).filter(|(_, rule)| rule.priority.is_some()).count();
    require!(
        count < scope.settings.rules_per_load_balancer,
        "TooManyRules",
        "You've reached the limit on the number of rules per load balancer"
    );

    let arn = children(listener_arn, "listener-rule") + &hex(16);
    let mut rule = Rule::new(&listener.balancer, listener_arn, Some(priority), conditions, actions);
    rule.transforms = rule_checks::transforms(params.list("Transforms"))?;
    let reply = json!({"Rules": [rule.description(&arn)]});
    scope.elb.put_rule(&arn, rule);
    scope.tags.set(&arn, tags);
    Ok(reply)
}

/// A rule that calls may change.
fn changeable<'a>(scope: &'a Scope, arn: &str) -> Result<&'a Rule> {
    let rule = scope.elb.rule(arn)?;
    require!(rule.priority.is_some(), "OperationNotPermitted", "Default rule '{arn}' cannot be modified or deleted");
    Ok(rule)
}

pub fn modify(scope: &mut Scope, params: &Value) -> Result {
    let arn = params.text("RuleArn");
    let mut rule = changeable(scope, arn)?.clone();
    let (conditions, actions) = (params.list("Conditions"), params.list("Actions"));
    let (transforms, resets) = (params.list("Transforms"), params.flag("ResetTransforms"));
    require!(
        !conditions.is_empty() || !actions.is_empty() || !transforms.is_empty() || resets,
        INVALID,
        "Either conditions or actions must be specified"
    );
    require!(transforms.is_empty() || !resets, INVALID, "Transforms cannot be both specified and reset");
    if !transforms.is_empty() || resets {
        rule.transforms = rule_checks::transforms(transforms)?;
    }
    if !conditions.is_empty() {
        rule.conditions = rule_checks::conditions(conditions)?;
    }
    if !actions.is_empty() {
        rule.actions =
            rule_checks::actions(scope, &rule.balancer, &scope.elb.listener(&rule.listener)?.settings, arn, actions)?;
    }
    let reply = json!({"Rules": [rule.description(arn)]});
    scope.elb.put_rule(arn, rule);
    Ok(reply)
}

/// The priorities move together, so two rules can swap.
pub fn set_priorities(scope: &mut Scope, params: &Value) -> Result {
    let moves: BTreeMap<_, _> = params
        .list("RulePriorities")
        .iter()
        .map(|pair| Ok((pair.text("RuleArn"), priority(pair)?)))
        .collect::<Result<_>>()?;
    for arn in moves.keys() {
        let mut taken = BTreeSet::new();
        let mut after = scope
            .elb
            .rules_of(&changeable(scope, arn)?.listener)
            .map(|(arn, rule)| moves.get(arn.as_str()).copied().or(rule.priority));
        require!(
            after.all(|priority| taken.insert(priority)),
            "PriorityInUse",
            "One or more priorities are currently in use"
        );
    }
    let mut rules = Vec::new();
    for (arn, priority) in moves {
        if let Some(rule) = scope.elb.rules.get_mut(arn) {
            rule.priority = Some(priority);
            rules.push(rule.description(arn));
        }
    }
    Ok(json!({"Rules": rules}))
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let arn = params.text("RuleArn");
    changeable(scope, arn)?;
    scope.elb.remove_rule(arn);
    scope.tags.forget(arn);
    Ok(json!({}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let arns = params.texts("RuleArns");
    require!(
        arns.is_empty() == params.has("ListenerArn"),
        INVALID,
        "You must specify either listener rule ARNs or a listener ARN"
    );
    let mut rules = arns.into_iter().map(|arn| Ok((arn, scope.elb.rule(arn)?))).collect::<Result<Vec<_>>>()?;
    if let Some(listener) = params.maybe("ListenerArn") {
        scope.elb.listener(listener)?;
        rules.extend(scope.elb.rules_of(listener).map(|(arn, rule)| (arn.as_str(), rule)));
        rules.sort_by_key(|(_, rule)| rule.priority.unwrap_or(i64::MAX));
    }
    Ok(json!({"Rules": rules.into_iter().map(|(arn, rule)| rule.description(arn)).collect::<Value>()}))
}

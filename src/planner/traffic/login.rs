//! The order of a change to a login. It comes before the first task that may rely on it, and goes after the last.

use std::any::Any;
use std::sync::Arc;

use super::addresses::matches_some;
use super::{Previous, Traffic, shifts_traffic};
use crate::api::Route;
use crate::inventory::Eventually;
use crate::model::Problems;
use crate::model::login::Logins;
use crate::model::precedence::{common_hosts, common_path};
use crate::model::revision::Revision;
use crate::model::stack::Stack;
use crate::model::task::TaskDefinition;
use crate::model::wanted::{Rule, RuleAction, Service, TargetGroup};
use crate::resources::registry::AnyLive;
use crate::resources::rule::{LiveRule, Rules, WantedRule};
use crate::resources::{Keep, PlanContext};

fn meets(rule: &Rule, hosts: &[String], path: &str) -> bool {
    common_hosts(&rule.hosts, hosts).is_some() && common_path(&rule.path, path).is_some()
}

fn meets_live(rule: &Rule, live: &LiveRule) -> bool {
    live.prefixes().iter().any(|path| meets(rule, &live.hosts, path))
}

/// Whether a rule has to be in effect at once, since its requests could otherwise reach the tasks without its login.
pub(super) fn is_urgent(rule: &Rule, own: &[Arc<LiveRule>], cx: &PlanContext) -> bool {
    let login = rule.login.as_ref();
    let mut open =
        cx.stack.wants::<Rule>().filter(|other| other.leads_round(login) && other.load_balancer == rule.load_balancer);
    rule.protects
        && (open.any(|other| meets(rule, &other.hosts, &other.path))
            || own.iter().any(|live| live.leads_round(login) && meets_live(rule, live)))
}

/// Whether an open rule would lead round a login that old tasks may rely on.
pub(super) fn would_expose(rule: &Rule, own: &[Arc<LiveRule>]) -> bool {
    rule.is_open() && own.iter().any(|live| live.protects() && meets_live(rule, live))
}

/// Whether an old rule has to stay for as long as one of the `open` ones does.
pub(super) fn shields<'a>(live: &LiveRule, mut open: impl Iterator<Item = &'a Arc<LiveRule>>) -> bool {
    let overlaps = |other: &LiveRule| other.prefixes().iter().any(|path| matches_some(live, &other.hosts, path));
    // Of two rules with a login, the one that stands ahead goes last.
    let leads_round = |other: &LiveRule| {
        other.leads_round(live.login.as_ref()) && (other.is_open() || live.priority < other.priority)
    };
    // One whose login someone has removed would wait for itself.
    live.protects()
        && !live.is_open()
        && open.any(|other| leads_round(other) && other.listener == live.listener && overlaps(other))
}

/// When all of a service's rules go, those that guard a login go last.
pub fn keep_in_teardown(live: &dyn AnyLive, cx: &PlanContext) -> Eventually<Option<Keep>> {
    let Some(rule) = (live as &dyn Any).downcast_ref::<LiveRule>() else {
        return Ok(None);
    };
    let is_needed = shields(rule, Rules::own(cx)?.iter());
    Ok(is_needed.then(|| Keep::Until("the rules that lead round its login have gone".into())))
}

impl Traffic<'_> {
    /// Leaves a rule its login until the tasks that it was asked for are gone.
    pub(super) fn keep_login(&self, wanted: &mut WantedRule) {
        let live = wanted.live.as_ref().and_then(|live| live.login.as_ref());
        if live.is_some() && wanted.actions.login.is_none() && !self.previous.is_none() && self.hold_back() {
            wanted.actions.login = live.cloned();
            wanted.pending.get_or_insert("keeps its login until the new tasks have been rolled out".into());
        }
    }
}

/// Refuses an edit during which a login could be lost or got round, or whose rollback could serve nothing.
/// `latest` has the routes of the spec, which a pinned revision is behind.
pub fn check_edit(revision: &Revision, latest: &[Route], stack: &Stack, previous: &Previous) -> Result<(), Problems> {
    check_strategy(stack, previous)?;
    let logins = Logins::new(&revision.spec.routes, revision);
    let latest = Logins::new(latest, revision);
    for earlier in previous.revisions() {
        let old = Vec::from_iter(earlier.stack.wants::<Rule>().cloned());
        let present = Vec::from_iter(stack.wants::<Rule>().chain(&old).cloned());
        for open in old.iter().filter(|rule| rule.login.is_none() || latest.of(rule).is_none()) {
            check_no_way_round(open, &new_guards(&logins, open, &present, &old))?;
            if !open.is_secure {
                check_rollback(open, &new_guards(&logins, open, &old, &old), stack, &earlier.stack)?;
            }
        }
    }
    Ok(())
}

fn check_strategy(stack: &Stack, previous: &Previous) -> Result<(), Problems> {
    let has_login = previous.stacks_and(stack).any(|stack| stack.wants::<Rule>().any(|rule| rule.login.is_some()));
    if has_login && previous.stacks_and(stack).any(|stack| stack.wants::<Service>().any(shifts_traffic)) {
        let why = "AWS does not say that ECS keeps a login when it shifts traffic, so the strategy cannot change together \
                   with auth; roll one of the two changes out first";
        return Err(Problems::one("spec.deployment.strategy", why));
    }
    Ok(())
}

/// The rules that would have to stand ahead of `open`, beside those `present`. What was an exception to a login among
/// the `old` rules already is no news.
fn new_guards(logins: &Logins, open: &Rule, present: &[Rule], old: &[Rule]) -> Vec<Rule> {
    let was_exception =
        |guard: &Rule| old.iter().any(|rule| rule.login.is_some() && rule.login != open.login && rule.includes(guard));
    let mut guards = logins.guards(open, present);
    guards.retain(|guard| !was_exception(guard));
    guards
}

/// Refuses if an old rule needs guards that neither revision has.
fn check_no_way_round(open: &Rule, missing_guards: &[Rule]) -> Result<(), Problems> {
    if missing_guards.is_empty() {
        return Ok(());
    }
    let route = open.route();
    let advice = match open.login {
        None => "first move or remove that route, and then add auth",
        Some(_) => "keep that route in this edit, and remove it in the next",
    };
    let why = format!(
        "until the rollout is over, the route {route} as it is now would lead to the new tasks without the login; \
         {advice}"
    );
    Err(Problems::one("spec.routes", why))
}

/// Refuses if a rollback would give an old rule on plain HTTP `guards` that turn its requests away.
fn check_rollback(plain: &Rule, guards: &[Rule], new: &Stack, old: &Stack) -> Result<(), Problems> {
    if guards.iter().any(|guard| is_redirected(guard, new)) && !has_same_tasks(new, old) {
        let route = plain.route();
        let why = format!(
            "the route {route} has no HTTPS yet, so a rollback could neither serve it nor ask for its login; first add \
             auth alone, and then change the tasks"
        );
        return Err(Problems::one("spec.routes", why));
    }
    Ok(())
}

/// Whether a stack's own rule sends some of a plain rule's requests on to HTTPS.
fn is_redirected(plain: &Rule, stack: &Stack) -> bool {
    let mut redirects = stack.wants::<Rule>().filter(|it| matches!(it.action, RuleAction::RedirectToHttps { .. }));
    redirects.any(|redirect| redirect.listener == plain.listener && meets(redirect, &plain.hosts, &plain.path))
}

/// Whether going from `old` to `new` starts no task, and changes nothing by which tasks are judged.
fn has_same_tasks(new: &Stack, old: &Stack) -> bool {
    new.wants::<TaskDefinition>().eq(old.wants::<TaskDefinition>())
        && new.wants::<TargetGroup>().eq(old.wants::<TargetGroup>())
        && new.wants::<Service>().map(|it| &it.config).eq(old.wants::<Service>().map(|it| &it.config))
}

//! What an environment redirects to HTTPS, and when one of its rules for that can go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::Kind;
use crate::inventory::{Eventually, Snapshot, if_readable};
use crate::model::certificates::{Names, covers};
use crate::model::environment::ResolvedEnvironment;
use crate::model::needs::{Address, BalancerNeeds, User};
use crate::model::precedence::includes_host;
use crate::model::redirects::Demand;
use crate::model::shared::Observed;
use crate::model::wanted::{DnsRecord, Listener, Rule, listener_id};
use crate::planner::graph::Next;
use crate::planner::traffic::redirect::{is_redirected, is_shared, plain_counterparts};
use crate::planner::traffic::{is_parked, listener_of};
use crate::resources::certificate::names_in;
use crate::resources::common::elb;
use crate::resources::listener::Listeners;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::rule::{Effect, LiveRule, Rules, WantedRule};
use crate::resources::{Keep, PlanContext, Resource};

/// What the demands of an environment's load balancers follow from.
pub struct Redirects<'a> {
    pub resolved: &'a ResolvedEnvironment,
    pub users: &'a [User],
    pub balancers: &'a [LiveBalancer],
    pub observed: &'a Observed,
    /// The ARNs of the rules that are known to go.
    pub going: &'a BTreeSet<String>,
    pub snapshot: &'a Snapshot,
}

impl Redirects<'_> {
    /// By the load balancer's name in AWS. One whose facts cannot be read has none, and keeps what it has.
    pub fn demands(&self) -> Eventually<BTreeMap<String, Demand>> {
        let mut demands = BTreeMap::new();
        for given in self.resolved.spec.load_balancers().iter().filter(|it| it.existing.is_none() && !it.is_network()) {
            let name = self.resolved.names().balancing(&given.name);
            let demand = if_readable(self.demand(&name, &given.certificate_arns))?;
            if let Some(demand) = demand
                && self.observed.unreadable.is_none()
            {
                demands.insert(name, demand);
            }
        }
        Ok(demands)
    }

    fn demand(&self, name: &str, own_certificates: &[String]) -> Eventually<Demand> {
        let mut needs = Vec::<(&BalancerNeeds, bool)>::new();
        for user in self.users {
            let all = user.needs.iter().enumerate();
            needs.extend(all.filter_map(|(index, it)| Some((it.of_balancer(name)?, index == 0 && user.is_rolled_out))));
        }
        let mut demand = Demand::default();
        let live = self.balancers.iter().find(|it| it.name == name).map(|it| it.arn.clone());
        let redirects = needs.iter().any(|(needs, _)| !needs.redirected.is_empty());
        if !redirects && Rules::of(self.snapshot, &self.resolved.owner, live.clone())?.is_empty() {
            return Ok(demand);
        }
        let secure = || needs.iter().filter_map(|(needs, _)| needs.listeners.get(&443));
        let mut given: BTreeSet<_> =
            secure().flat_map(|it| &it.certificates).chain(own_certificates).cloned().collect();
        let listeners = self.snapshot.get_all::<Listeners>(live.clone())?;
        given.extend(
            listeners
                .iter()
                .flat_map(|all| &all.0)
                .filter(|it| it.port == 443)
                .flat_map(|it| it.settings.certificates()),
        );
        let given = if_readable(names_in(self.snapshot, &given))?.flatten();
        let issued: Names = self.observed.serving.keys().cloned().collect();
        let mut rules = Rules::on(self.snapshot, live)?;
        rules.retain(|rule| !self.going.contains(&rule.arn) && !is_parked(rule));
        for (needs, is_serving) in &needs {
            let awaited: Names = needs.issued().map(|it| it.name.clone()).collect();
            demand.add(needs, *is_serving, |host| match (&given, covers(&awaited, host)) {
                (Some(names), _) if covers(names, host) => true,
                // Behind its plain rules, a redirect gets no request. Keeping each such host out of it would take
                // so many rules that a load balancer could fill up before the certificates come.
                (_, true) => covers(&issued, host) || has_plain_rules(host, needs, &rules),
                (given, false) => given.is_none(),
            });
        }
        add_live_rules(&mut demand, &needs, &rules);
        Ok(demand)
    }
}

/// Adds what follows from the rules that routes have today, whether or not a service asks for them.
fn add_live_rules(demand: &mut Demand, needs: &[(&BalancerNeeds, bool)], rules: &[Arc<LiveRule>]) {
    for rule in rules.iter().filter(|rule| !is_shared(rule)) {
        let addresses = rule.claim().addresses;
        if rule.port == 80 && !matches!(rule.effect, Effect::RedirectToHttps(_)) {
            // One that only stands in for its redirect is about to go.
            let stays = Vec::from_iter(addresses.into_iter().filter(|address| !demand.asks_for(address)));
            demand.exempt.extend(stays);
            continue;
        }
        // A retained service, or one that the policy no longer allows, keeps the redirect that it has.
        let is_asked_for = |address: &Address| needs.iter().any(|(needs, _)| needs.addresses.contains(address));
        for address in addresses.iter().filter(|it| it.port == 443 && it.filter.is_empty() && !is_asked_for(it)) {
            if rule.owner().is_some() && is_redirected(&Address::plain(address.host.clone(), &address.path), rules) {
                demand.redirected.insert((Vec::from_iter(address.host.clone()), address.path.clone()), true);
            }
        }
    }
}

/// Whether routes' own rules answer plain HTTP for all that is to be redirected on a host.
fn has_plain_rules(host: &String, needs: &BalancerNeeds, rules: &[Arc<LiveRule>]) -> bool {
    let mut scopes = needs.redirected.iter().filter(|(hosts, _)| hosts.contains(host));
    scopes.all(|(_, path)| has_own_rule(&Address::plain(Some(host.clone()), path), rules))
}

fn has_own_rule(address: &Address, rules: &[Arc<LiveRule>]) -> bool {
    rules.iter().any(|rule| !is_shared(rule) && rule.claim().addresses.contains(address))
}

pub fn next(rule: &Rule, cx: &PlanContext) -> Eventually<Next> {
    let own = Rules::of(&cx.snapshot, cx.owner(), cx.existing(&rule.load_balancer).map(String::from))?;
    let live = own.into_iter().find(|live| live.name() == rule.name && listener_of(live) == rule.listener);
    Ok(Next::Instead(Box::new(WantedRule::new(rule, live, cx))))
}

/// Whether a record would move its host to a load balancer that has yet to redirect plain HTTP for it.
pub fn holds_up(record: &DnsRecord, demands: &BTreeMap<String, Demand>, cx: &PlanContext) -> Eventually<bool> {
    if record.is_in_transit || cx.stack.want::<Listener>(&listener_id(&record.load_balancer, 80)).is_none() {
        return Ok(false);
    }
    let moves = match record.find(cx)? {
        Some(live) => record.awaited_change(&live, cx).is_some(),
        None => record.is_adopted,
    };
    if !moves {
        return Ok(false);
    }
    let rules = Rules::on(&cx.snapshot, cx.existing(&record.load_balancer).map(String::from))?;
    // While the demand cannot be read, any address may need a redirect.
    let demand = demands.get(&record.load_balancer.name);
    let lacks_redirect = |address: &Address| {
        address.host.as_ref() == Some(&record.host)
            && demand.is_none_or(|demand| demand.is_due(address))
            && !has_own_rule(address, &rules)
            && !is_redirected(address, &rules)
    };
    Ok(plain_counterparts(&rules).any(|address| lacks_redirect(&address)))
}

/// Why a rule of the environment that is not wanted has to stay. In a plan, all wanted rules count as made.
pub fn keep(
    live: &LiveRule,
    demands: &BTreeMap<String, Demand>,
    going: &BTreeSet<String>,
    is_plan: bool,
    cx: &PlanContext,
) -> Eventually<Option<Keep>> {
    let mut rules = Rules::with_own(cx, &cx.snapshot.every(cx.timing.status), &live.balancer)?;
    rules.retain(|rule| rule.arn != live.arn && !going.contains(&rule.arn) && !is_parked(rule));
    let unknown = Demand::default();
    let demand = demands.get(elb::name_in(&live.balancer)).unwrap_or(&unknown);
    let is_wanted =
        |rule: &LiveRule| cx.stack.of_kind(Kind::HttpsRedirect).any(|node| cx.existing(&node.id) == Some(&rule.arn));
    if !matches!(live.effect, Effect::RedirectToHttps(_)) {
        let is_in_its_way = |rule: &Arc<LiveRule>| {
            is_shared(rule)
                && !is_wanted(rule)
                && rule.priority > live.priority
                && includes_host(&rule.hosts, live.hosts.first())
        };
        let is_to_be_redirected = demand.redirected.keys().any(|(hosts, _)| hosts.first() == live.hosts.first());
        let must_stay = rules.iter().any(is_in_its_way) && !is_to_be_redirected;
        return Ok(must_stay.then(|| Keep::Needed("an older redirect would take its requests".into())));
    }
    if is_plan && demands.contains_key(elb::name_in(&live.balancer)) {
        return Ok(None);
    }
    // Other redirects that are not wanted do not count, or two would each stay for the other.
    let mut lasting = rules.clone();
    lasting.retain(|rule| is_wanted(rule) || !matches!(rule.effect, Effect::RedirectToHttps(_)));
    let relies_on_it = |address: &Address| {
        live.includes(address)
            && (demand.asks_for(address) || !demand.exempt.contains(address))
            && !has_own_rule(address, &rules)
            && !is_redirected(address, &lasting)
    };
    let mut addresses = plain_counterparts(&rules);
    Ok(addresses.any(|address| relies_on_it(&address)).then(|| Keep::Needed("a route relies on it".into())))
}

//! The part of a service's stack that brings it requests.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Builder, balancer_id};
use crate::api::{ConditionDetail, Kind, NetworkMode, Ownership, Protocol, Reason, Tls, previewed_by};
use crate::model::backend::Backend;
use crate::model::environment::Balancer;
use crate::model::revision::Overrides;
use crate::model::routing::{Routing, Served};
use crate::model::rules::{self, Coverage};
use crate::model::service_config::{Attachment, Shift};
use crate::model::stack::Id;
use crate::model::wanted::{self, Rule, RuleAction, Source, Want, listener_id};
use crate::model::{firewall, roles, shared};

impl Builder<'_> {
    pub(super) fn add_routes(&mut self, routing: &Routing, overrides: &Overrides) {
        let coverage = &overrides.coverage;
        let rules = rules::of(self.revision, &routing.served, coverage, &overrides.logins);
        for route in &routing.served {
            let load_balancer = balancer_id(self.revision, &route.balancer);
            let groups = self.add_balancer(&load_balancer, route, coverage);
            if let Some(backend) = route.backend() {
                self.ingress.extend(firewall::from_balancer(backend, &groups));
                self.add_target_groups(route, backend);
            }
            self.add_certificates(route);
        }
        for rule in &rules {
            self.add_rule(rule, &rules);
        }
        for route in &routing.served {
            if let Some(backend) = route.backend() {
                self.attach_route(route, backend, &rules);
            }
            self.add_redirect(route, coverage);
            self.add_records(route);
        }
        for (arn, endpoint) in &routing.attached {
            let target_group = self.stack.external(Kind::TargetGroup, arn).id().name;
            self.ingress.insert(firewall::tcp(endpoint.port, Source::BalancerOf(arn.clone())));
            self.attach(Attachment {
                target_group,
                container: endpoint.container.clone(),
                port: endpoint.port,
                shift: None,
            });
        }
    }

    /// Adds a load balancer and the listeners of `route`, and returns the balancer's groups.
    fn add_balancer(&mut self, id: &Id, route: &Served, coverage: &Coverage) -> Vec<Id> {
        if let Some(Balancer::Existing(existing)) = self.revision.balancers.get(&route.balancer) {
            let ports = route.listeners().iter().map(|it| it.0).collect_vec();
            shared::add_existing_balancer(&mut self.stack, existing, &ports);
            let groups = existing.security_groups.iter();
            return groups.map(|it| self.stack.external(Kind::LoadBalancerSecurityGroup, it).id()).collect();
        }
        let group = wanted::SecurityGroup { name: id.name.clone(), ..Default::default() };
        let node = self.stack.share(Kind::LoadBalancerSecurityGroup, &id.name, group);
        if let (Want::SecurityGroup(group), Some(protocol)) = (&mut node.want, route.network) {
            group.awaited_ports.insert((protocol.transport(), route.port));
        }
        let security_groups = vec![node.id()];
        let balancer = wanted::LoadBalancer {
            name: id.name.clone(),
            security_groups: security_groups.clone(),
            ..Default::default()
        };
        self.stack.share(Kind::LoadBalancer, &id.name, balancer);
        // On a network load balancer, the listener is the route's own.
        if route.network.is_some() {
            return security_groups;
        }
        for (port, protocol) in route.listeners() {
            let is_secure = protocol == Protocol::Https;
            if is_secure && coverage.deferred.contains(&route.name) {
                continue;
            }
            let node = self.stack.share(
                Kind::Listener,
                &listener_id(id, port).name,
                wanted::Listener::new(id, port, protocol),
            );
            if let (Want::Listener(listener), true) = (&mut node.want, is_secure) {
                listener.certificates.extend(coverage.certificates(route));
            }
        }
        security_groups
    }

    fn add_target_groups(&mut self, route: &Served, backend: &Backend) {
        let spec = &self.revision.spec;
        for name in self.revision.used_target_groups(&route.name, backend) {
            let group = wanted::TargetGroup {
                name: name.clone(),
                port: backend.endpoint.port,
                protocol: backend.protocol,
                version: backend.version,
                targets_instances: spec.network_mode() != NetworkMode::Awsvpc,
                health_check: backend.health_check.clone(),
                deregistration_delay: backend.deregistration_delay,
                attributes: backend.attributes.clone(),
            };
            self.stack.own(Kind::TargetGroup, &name, group);
        }
    }

    /// Nothing depends on these, so one that is pending or has failed holds up nothing else.
    fn add_certificates(&mut self, route: &Served) {
        if route.tls == Tls::Disabled {
            return;
        }
        for issued in route.issued.values() {
            let certificate = wanted::Certificate { names: BTreeSet::from([issued.name.clone()]), token: None };
            self.stack.share(Kind::Certificate, &issued.name, certificate);
        }
    }

    fn add_rule(&mut self, rule: &Rule, all: &[Rule]) {
        let comes_first = |other: &&Rule| match rule.action {
            RuleAction::RedirectToHttps { port } => {
                other.listener == listener_id(&rule.load_balancer, port) && other.route() == rule.route()
            }
            _ => {
                other.protects
                    && other.listener == rule.listener
                    && rule.leads_round(other.login.as_ref())
                    && (rule.is_open() || other.band.start() < rule.band.start())
            }
        };
        let mut after = all.iter().filter(comes_first).map(Rule::id).collect_vec();
        if rule.network.as_ref().is_some_and(|it| it.protocol.is_secure() && it.certificates.is_empty()) {
            let why = ConditionDetail::new(Reason::Pending, "waits for its first certificate");
            let held = wanted::Held { why, is_passing: true };
            after.push(self.stack.own(Kind::Listener, &rule.listener.name, held).id());
        }
        let id = self.stack.add(Ownership::Owned, rule.id(), rule.clone()).after(after).id();
        // ECS refuses a target group that no rule refers to, and new tasks may rely on their login.
        if rule.protects || !rule.targets().is_empty() {
            self.before_service.push(id);
        }
    }

    /// A target group that no rule refers to yet gets its tasks later.
    fn attach_route(&mut self, route: &Served, backend: &Backend, rules: &[Rule]) {
        let mut own = rules.iter().filter(|rule| rule.route() == route.name);
        let Some((rule, RuleAction::Forward { target, alternate })) =
            own.find(|rule| !rule.targets().is_empty()).map(|rule| (rule.id().name, &rule.action))
        else {
            return;
        };
        if previewed_by(&route.name).is_some() {
            let of_route = self.config.attachments.iter_mut().filter(|it| it.target_group == target.name);
            of_route.filter_map(|it| it.shift.as_mut()).for_each(|shift| shift.test_rule = Some(rule.clone()));
            return;
        }
        let shift = alternate.as_ref().map(|alternate| {
            let role = roles::deployment(self.revision);
            let role = self.stack.own(Kind::DeploymentRole, &role.name.clone(), role).id().name;
            Shift { alternate: alternate.name.clone(), rule, role, test_rule: None }
        });
        let (container, port) = (backend.endpoint.container.clone(), backend.endpoint.port);
        self.attach(Attachment { target_group: target.name.clone(), container, port, shift });
    }

    fn attach(&mut self, attachment: Attachment) {
        if !self.config.attachments.contains(&attachment) {
            self.config.attachments.push(attachment);
        }
    }

    fn add_redirect(&mut self, route: &Served, coverage: &Coverage) {
        if !route.shares_redirect {
            return;
        }
        let (_, uncovered) = coverage.split(route);
        let addresses = route.addresses(80).filter(|it| it.host.as_ref().is_none_or(|host| !uncovered.contains(host)));
        let load_balancer = balancer_id(self.revision, &route.balancer);
        let name = format!("{}/{}", listener_id(&load_balancer, 80).name, route.name);
        let redirect = wanted::SharedRedirect { load_balancer, addresses: addresses.collect() };
        if !redirect.addresses.is_empty() {
            self.stack.share(Kind::HttpsRedirect, &name, redirect);
        }
    }

    fn add_records(&mut self, route: &Served) {
        if !route.dns || route.hosts.is_empty() {
            return;
        }
        let load_balancer = balancer_id(self.revision, &route.balancer);
        for host in route.hosts.iter().sorted() {
            for (id, record) in wanted::DnsRecord::all(host, &self.revision.zones_of(host), &load_balancer) {
                self.stack.add(Ownership::Shared, id, record);
            }
        }
    }
}

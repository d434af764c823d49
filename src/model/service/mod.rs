//! The stack of one service.

mod routes;

use std::collections::BTreeSet;

use itertools::Itertools;

use super::connect::Connect;
use super::environment::Balancer;
use super::revision::{Overrides, Revision};
use super::roles::{self, Provision};
use super::routing::{self, Routing};
use super::scaling::RouteTargets;
use super::service_config::{Registration, ServiceConfig, Setting, TaskNetwork};
use super::stack::{Id, Output, Stack};
use super::task::{self, TaskDefinition};
use super::wanted::{self, Ingress};
use super::{Problems, backend, firewall, shared, tags};
use crate::api::{Kind, NetworkMode, Ownership, Tls};

/// Whether a revision's pre-deploy steps are part of its stack. A rollback skips them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Steps {
    Run,
    Skip,
}

pub fn stack(revision: &Revision, overrides: &Overrides, steps: Steps) -> Result<Stack, Problems> {
    let routing = routing::resolve(&revision.spec, &revision.balancers)?;
    let mut builder = Builder::new(revision);
    builder.add_subnets_and_cluster();
    builder.add_routes(&routing, overrides);
    builder.add_network();
    builder.add_service_roles();
    builder.add_task_definition(&routing)?;
    builder.add_discovery()?;
    builder.add_connect();
    if steps == Steps::Run {
        builder.add_pre_deploy();
    }
    builder.add_service(overrides, builder.config.rollout.settings());
    builder.add_endpoints();
    builder.add_autoscaling(overrides, &routing);
    Ok(builder.finish())
}

/// What the tasks of a job or a cron job need.
pub fn for_jobs(revision: &Revision) -> Result<Stack, Problems> {
    let mut builder = Builder::new(revision);
    builder.add_subnets_and_cluster();
    builder.add_network();
    builder.add_service_roles();
    builder.add_task_definition(&Routing::default())?;
    Ok(builder.finish())
}

/// The stack that keeps an adopted service as it was found.
pub fn as_found(revision: &Revision, found: &ServiceConfig, overrides: &Overrides) -> Stack {
    let mut builder = Builder::new(revision);
    for id in found.references() {
        match id.kind {
            Kind::TaskDefinition => {
                builder.stack.own(id.kind, &id.name, wanted::FoundDefinition { arn: id.name.clone() })
            }
            _ => builder.stack.external(id.kind, &id.name),
        };
    }
    builder.config = found.clone();
    builder.add_service(overrides, BTreeSet::new());
    builder.add_autoscaling(overrides, &Routing::default());
    builder.finish()
}

/// How and where a revision's tasks run.
pub fn launch(revision: &Revision) -> ServiceConfig {
    let spec = &revision.spec;
    let base = revision.names().base();
    let named = spec.network.iter().flat_map(|network| &network.security_group_ids).unique().cloned();
    let network = TaskNetwork {
        subnets: revision.subnets.iter().cloned().collect(),
        security_groups: spec.has_own_security_group().then(|| base.clone()).into_iter().chain(named).collect(),
        public_ip: revision.assign_public_ip,
    };
    let network = (spec.network_mode() == NetworkMode::Awsvpc).then_some(network);
    let mut config = ServiceConfig { task_definition: base, network, ..ServiceConfig::of(spec) };
    for role in config.service_roles() {
        role.get_or_insert_with(|| revision.names().role(roles::DEPLOYMENT));
    }
    config
}

/// The stack that only sets the count.
pub fn scaled(of: &Stack, count: i32) -> Stack {
    let mut stack = Stack { nodes: Vec::new(), ..of.clone() };
    for service in of.of_kind(Kind::Service) {
        stack.own(Kind::Service, &service.id.name, wanted::Scale { count });
    }
    stack
}

/// The address of the first route. `dns_name` gives a load balancer's, once it is known.
pub fn url(revision: &Revision, dns_name: impl Fn(&Id) -> Option<String>) -> Option<String> {
    let routing = routing::resolve(&revision.spec, &revision.balancers).ok()?;
    let route = routing.served.first()?;
    let named = route.hosts.iter().find(|host| !host.starts_with('*')).cloned();
    let host = named.or_else(|| dns_name(&balancer_id(revision, &route.balancer)))?;
    let (scheme, usual_port) = match route.network {
        Some(protocol) => (<&str>::from(protocol).to_lowercase(), 0),
        None if route.tls == Tls::Disabled => ("http".into(), 80),
        None => ("https".into(), 443),
    };
    let port = if route.port == usual_port { String::new() } else { format!(":{}", route.port) };
    Some(format!("{scheme}://{host}{port}{}", route.paths.first()?.trim_end_matches('/')))
}

/// A load balancer that a revision's routes name.
pub fn balancer_id(revision: &Revision, name: &str) -> Id {
    match revision.balancers.get(name) {
        Some(Balancer::Existing(existing)) => Id::new(Kind::LoadBalancer, &existing.name),
        _ => Id::new(
            Kind::LoadBalancer,
            revision.owner.shared().names(&revision.placement.location.region).balancing(&name),
        ),
    }
}

struct Builder<'a> {
    revision: &'a Revision,
    stack: Stack,
    config: ServiceConfig,
    ingress: BTreeSet<Ingress>,
    /// What the ECS service needs without referring to it.
    before_service: Vec<Id>,
}

impl<'a> Builder<'a> {
    fn new(revision: &'a Revision) -> Self {
        let stack =
            Stack { tags: tags::managed(&revision.owner, &revision.tags), ..Stack::empty(revision.owner.clone()) };
        Self { revision, stack, config: launch(revision), ingress: BTreeSet::new(), before_service: Vec::new() }
    }

    fn finish(mut self) -> Stack {
        shared::tag_subnets_first(&mut self.stack);
        self.stack
    }

    fn add_subnets_and_cluster(&mut self) {
        let Revision { subnets, placement, .. } = self.revision;
        shared::add_subnets(&mut self.stack, subnets, self.revision.tag_subnets);
        let cluster = match self.revision.existing_cluster {
            true => shared::add_existing_cluster(&mut self.stack, placement),
            false => self.stack.share(Kind::Cluster, &placement.cluster, wanted::Cluster::default()),
        };
        self.before_service.push(cluster.id());
    }

    fn add_network(&mut self) {
        let revision = self.revision;
        if self.config.network.is_none() {
            return;
        }
        if revision.spec.has_own_security_group() {
            let mut ingress = firewall::allowed(revision, &mut self.stack);
            ingress.append(&mut self.ingress);
            let name = revision.names().base();
            self.stack.own(
                Kind::SecurityGroup,
                &name,
                wanted::SecurityGroup { name: name.clone(), ingress, ..Default::default() },
            );
        }
        for id in revision.spec.network.iter().flat_map(|network| &network.security_group_ids) {
            self.stack.external(Kind::SecurityGroup, id);
        }
    }

    fn add_role(&mut self, kind: Kind, provision: Provision) -> Option<Id> {
        match provision {
            Provision::Made(role) => Some(self.stack.own(kind, &role.name.clone(), role).id()),
            Provision::Existing(arn) => Some(self.stack.external(kind, &arn).id()),
            Provision::None => None,
        }
    }

    fn add_service_roles(&mut self) {
        for role in self.config.service_roles().flatten() {
            let own = roles::deployment(self.revision);
            match *role == own.name {
                true => self.stack.own(Kind::DeploymentRole, role, own),
                false => self.stack.external(Kind::DeploymentRole, role),
            };
        }
    }

    fn add_log_group(&mut self) -> Option<(Id, Ownership)> {
        let logs = self.revision.spec.logs.clone().unwrap_or_default();
        let node = match logs.group_name {
            _ if !task::uses_default_logging(&self.revision.spec) => return None,
            Some(name) => {
                let id = self.revision.placement.location.arn("logs", &format!("log-group:{name}"));
                self.stack.add(Ownership::External, Id::new(Kind::LogGroup, name), Output { id, alias: None })
            }
            None => {
                let name = self.revision.names().log_group();
                let group = wanted::LogGroup { name: name.clone(), retention_days: logs.retention_days };
                self.stack.own(Kind::LogGroup, &name, group)
            }
        };
        Some((node.id(), node.ownership))
    }

    fn add_task_definition(&mut self, routing: &Routing) -> Result<(), Problems> {
        let revision = self.revision;
        let log_group = self.add_log_group();
        let own_log_group = log_group.as_ref().filter(|(_, ownership)| *ownership == Ownership::Owned);
        let copy = revision.config.copy_version.clone().map(|version| {
            let name = revision.names().copied_secret();
            let secret = wanted::Secret { name: name.clone(), version: version.clone() };
            (self.stack.own(Kind::Secret, &name, secret).id(), version)
        });
        // An adopted service gets no variable, since adding one would restart its tasks.
        let first_route = if revision.spec.adopt.is_some() { None } else { routing.served.first() };
        let definition = TaskDefinition {
            execution_role: self.add_role(
                Kind::ExecutionRole,
                roles::execution(revision, own_log_group.map(|(id, _)| id.name.as_str()))?,
            ),
            task_role: self.add_role(Kind::TaskRole, roles::task(revision)?),
            load_balancer: first_route.map(|route| balancer_id(revision, &route.balancer)),
            copy,
            ..TaskDefinition::of(revision, log_group.as_ref().map(|(id, _)| id.name.as_str()))?
        };
        self.stack
            .own(Kind::TaskDefinition, &self.config.task_definition, definition)
            .after(log_group.map(|(id, _)| id));
        Ok(())
    }

    fn add_discovery(&mut self) -> Result<(), Problems> {
        let spec = &self.revision.spec;
        let Some(discovery) = &spec.discovery else {
            return Ok(());
        };
        let endpoint = (discovery.port.is_some() || spec.network_mode() != NetworkMode::Awsvpc)
            .then(|| backend::endpoint(spec, discovery.port.as_ref()))
            .transpose()
            .map_err(|message| Problems::one("spec.discovery.port", message))?;
        let registry =
            match (&discovery.registry_arn, &self.revision.discovery_namespace, self.revision.discovery_name()) {
                (Some(arn), _, _) => self.stack.external(Kind::Discovery, arn),
                (None, Some(domain), Some(name)) => {
                    let namespace =
                        self.stack.share(Kind::Discovery, domain, wanted::Namespace { name: domain.clone() }).id();
                    let with_port = endpoint.is_some() || discovery.srv_port.is_some();
                    let registry = wanted::Registry { name: name.clone(), namespace, with_port };
                    self.stack.own(Kind::Discovery, &format!("{name}.{domain}"), registry)
                }
                _ => return Ok(()),
            };
        self.config.registration = Some(Registration {
            registry: registry.id().name,
            endpoint: endpoint.map(|it| (it.container, it.port)),
            port: discovery.srv_port,
        });
        Ok(())
    }

    fn add_connect(&mut self) {
        let revision = self.revision;
        let (Some(given), Some(name)) = (&revision.spec.service_connect, revision.connect_namespace()) else {
            return;
        };
        match given.namespace {
            Some(_) => self.stack.external(Kind::Discovery, name),
            None => self.stack.share(Kind::Discovery, name, wanted::Namespace { name: name.into() }),
        };
        let log_group = if task::logs_proxy(&revision.spec) { self.stack.of_kind(Kind::LogGroup).next() } else { None };
        let logs = log_group.map(|group| task::proxy_logging(revision, &group.id.name));
        self.config.connect = Some(Connect {
            namespace: name.into(),
            services: revision.servers(),
            logs: given.log_configuration.clone().or(logs),
        });
    }

    fn add_endpoints(&mut self) {
        if let Some(Connect { namespace, services, .. }) = &self.config.connect {
            let names = services.iter().map(|server| server.discovery_name.clone()).collect();
            let endpoints = wanted::Endpoints { namespace: Id::new(Kind::Discovery, namespace), names };
            let service = Id::new(Kind::Service, self.revision.service_name());
            self.stack.add(Ownership::External, Id::new(Kind::ServiceConnect, namespace), endpoints).after([service]);
        }
    }

    fn add_pre_deploy(&mut self) {
        let spec = &self.revision.spec;
        let launch =
            ServiceConfig { attachments: Vec::new(), registration: None, connect: None, ..self.config.clone() };
        for step in spec.pre_deploy() {
            let essential = spec.containers.iter().find(|container| container.essential != Some(false));
            let container = step.container.clone().or(essential.map(|it| it.name.clone())).unwrap_or_default();
            let want = wanted::PreDeploy { step: step.clone(), container, launch: launch.clone() };
            // A step changes data, so it runs only once everything else is in place.
            let node = self.stack.own(Kind::PreDeploy, &step.name, want).after(self.before_service.clone());
            self.before_service.push(node.id());
        }
    }

    fn add_service(&mut self, overrides: &Overrides, settings: BTreeSet<Setting>) {
        let service = wanted::Service {
            config: self.config.clone(),
            count: overrides.count(),
            initial_count: overrides.initial_count(),
            restart: overrides.restart.clone(),
            settings,
        };
        self.stack.own(Kind::Service, &self.revision.service_name(), service).after(self.before_service.clone());
    }

    /// Those of the HTTP route with this name, or of the only one.
    fn route_targets(&self, routing: &Routing, name: Option<&String>) -> Option<RouteTargets> {
        let mut routes = routing.served.iter().filter_map(|route| Some((route, route.backend()?)));
        let (route, backend) =
            routes.find(|(route, _)| route.network.is_none() && name.is_none_or(|name| *name == route.name))?;
        let (group, _) = self.revision.target_groups(&route.name, backend);
        // Its requests can be counted only once a rule leads to it.
        let attachment = self.config.attachments.iter().find(|attachment| attachment.target_group == group)?;
        let groups = [&group].into_iter().chain(attachment.shift.as_ref().map(|shift| &shift.alternate));
        Some(RouteTargets {
            load_balancer: balancer_id(self.revision, &route.balancer),
            target_groups: groups.map(|name| Id::new(Kind::TargetGroup, name)).collect(),
        })
    }

    fn add_autoscaling(&mut self, overrides: &Overrides, routing: &Routing) {
        let Some(given) = &overrides.autoscaling else {
            return;
        };
        let mut scaling = wanted::Autoscaling::of(given, overrides.now, |route| self.route_targets(routing, route));
        if let Some(count) = overrides.pinned_replicas {
            scaling = scaling.held_at(count);
        }
        let name = self.revision.service_name();
        self.stack.own(Kind::Autoscaling, &name, scaling).after([Id::new(Kind::Service, &name)]);
    }
}

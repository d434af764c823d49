//! Tenancy: what the services of a namespace may ask of an environment.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use wildmatch::WildMatchPattern;

use super::arn::{Arn, Location};
use super::limits::{self, Allowance};
use super::lookups::{self, Answer};
use super::needs::Needs;
use super::references::Reference;
use super::{Problems, references, reserved, roles, routing};
use crate::api::{EcsEnvironmentSpec, EcsServiceSpec, Effect, Grant, NetworkMode, Policy, Protocol, StringMap};

pub(super) const NAMESPACE: &str = "{namespace}";
const ADVICE: &str = "add this to the environment's policy.grants";

/// A service's namespace, and where its names and ids point.
pub struct Tenant<'a> {
    pub namespace: &'a str,
    pub labels: &'a StringMap,
    pub location: &'a Location,
    pub cluster: &'a str,
}

/// Something that needs a grant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    Arn(String),
    Action { action: String, resource: String },
    Host(String),
    AnyHost,
    ListenerPort(i32),
    HostAccess,
    PublicIp,
}

/// An environment's policy, as it applies to one namespace.
pub struct Permit<'a> {
    environment: &'a EcsEnvironmentSpec,
    tenant: &'a Tenant<'a>,
    grants: Vec<&'a Grant>,
    /// What every namespace has.
    own_repositories: Grant,
    is_unrestricted: bool,
    guards_hosts: bool,
}

impl<'a> Permit<'a> {
    /// Fails if the namespace may not use the environment at all.
    pub fn new(environment: &'a EcsEnvironmentSpec, tenant: &'a Tenant<'a>) -> Result<Self, Problems> {
        let policy = environment.policy.as_ref();
        if !selects(policy.and_then(|policy| policy.namespace_selector.as_ref()), tenant.labels) {
            let namespace = tenant.namespace;
            let message =
                format!("the environment's policy.namespaceSelector does not select the namespace {namespace}");
            return Err(Problems::one("spec.environmentName", message));
        }
        Ok(Self {
            environment,
            tenant,
            grants: grants_of(environment, tenant.labels),
            own_repositories: own_repositories(&tenant.location.account),
            is_unrestricted: policy.is_some_and(|policy| policy.unrestricted == Some(true)),
            guards_hosts: policy.iter().flat_map(|policy| &policy.grants).any(|grant| !grant.hosts.is_empty()),
        })
    }

    /// `selected_subnets` are those that the service's own subnet tags select.
    pub fn check(&self, spec: &EcsServiceSpec, selected_subnets: &[String]) -> Result<(), Problems> {
        let Tenant { location, cluster, .. } = *self.tenant;
        let mut problems = Problems::default();
        let mut asked = Vec::new();
        for (index, route) in spec.routes_with_previews() {
            let Some(balancer) = route.load_balancer() else {
                continue;
            };
            let field = route.hosts_field(index);
            for host in routing::hosts(&route) {
                problems.take(&field, routing::check_not_a_balancer(&host));
                asked.extend(self.request_for_host(Some(&host), balancer).map(|request| (field.clone(), request)));
            }
            if route.hosts.is_empty() && route.network_protocol().is_none() {
                asked.extend(self.request_for_host(None, balancer).map(|request| (field, request)));
            }
        }
        if self.is_unrestricted {
            return problems.or(());
        }
        if spec.network.as_ref().and_then(|network| network.assign_public_ip) == Some(true)
            && self.environment.network.as_ref().and_then(|network| network.assign_public_ip) == Some(false)
        {
            asked.push(("spec.network.assignPublicIp".into(), Request::PublicIp));
        }
        let subnets = selected_subnets.iter().map(|id| location.arn("ec2", &format!("subnet/{id}")));
        asked.extend(subnets.map(|arn| ("spec.network.subnets.tags".to_owned(), Request::Arn(arn))));

        self.deny(requests(spec, location, cluster).into_iter().chain(asked), problems)
    }

    /// For what references have turned out to stand for.
    pub fn check_named(&self, named: &[Reference]) -> Result<(), Problems> {
        if self.is_unrestricted {
            return Ok(());
        }
        self.deny(named.iter().map(|it| (it.field.clone(), Request::Arn(it.arn.clone()))), Problems::default())
    }

    fn deny(&self, asked: impl Iterator<Item = (String, Request)>, mut problems: Problems) -> Result<(), Problems> {
        for (field, request) in asked.unique_by(|it| it.1.clone()) {
            if problems.is_full() {
                break;
            }
            if !self.allows(&request) {
                problems.add(field, denial(&request, self.tenant.namespace, self.guards_hosts));
            }
        }
        problems.or(())
    }

    /// Whether the environment may still provide the records, listeners and certificates of a revision.
    pub fn allows_needs(&self, needs: &Needs) -> bool {
        if self.is_unrestricted {
            return true;
        }
        let mut asked = Vec::new();
        for (name, balancer) in &needs.balancers {
            let addresses = balancer.addresses.iter().filter(|it| it.host.is_some() || !balancer.is_network());
            asked.extend(addresses.filter_map(|it| self.request_for_host(it.host.as_deref(), name)));
            for (port, listener) in &balancer.listeners {
                asked.extend(request_for_port(*port, listener.protocol));
                asked.extend(listener.certificates.iter().cloned().map(Request::Arn));
            }
        }
        asked.iter().all(|request| self.allows(request))
    }

    /// A wildcard reaches others' hosts, and no host at all reaches what an existing listener's owner serves.
    fn request_for_host(&self, host: Option<&str>, balancer: &str) -> Option<Request> {
        let is_existing =
            || self.environment.load_balancers.iter().any(|it| it.name == balancer && it.existing.is_some());
        match host {
            Some(host) if self.guards_hosts || host.starts_with('*') => Some(Request::Host(host.into())),
            None if self.guards_hosts || is_existing() => Some(Request::AnyHost),
            _ => None,
        }
    }

    fn allows(&self, request: &Request) -> bool {
        let mut grants = self.grants.iter().copied().chain([&self.own_repositories]);
        grants.any(|grant| allows(grant, request, self.tenant.namespace))
    }
}

fn grants_of<'a>(environment: &'a EcsEnvironmentSpec, labels: &StringMap) -> Vec<&'a Grant> {
    let grants = environment.policy.iter().flat_map(|policy| &policy.grants);
    grants.filter(|grant| selects(grant.namespace_selector.as_ref(), labels)).collect()
}

/// The limits of the namespace with these labels. They hold in an unrestricted environment too.
pub fn allowance(environment: &EcsEnvironmentSpec, labels: &StringMap) -> Allowance {
    let granted = grants_of(environment, labels).into_iter().filter_map(|grant| grant.limits.as_ref()).collect_vec();
    Allowance::of(environment.policy.as_ref().and_then(|policy| policy.limits.as_ref()), &granted)
}

/// The ECR repositories of an account that are named after a namespace.
pub fn own_repositories(account: &str) -> Grant {
    let repository = format!("arn:*:ecr:*:{account}:repository/{NAMESPACE}");
    Grant { arns: vec![format!("{repository}/*"), repository], ..Grant::default() }
}

/// On a network load balancer, a port is one service's alone.
fn request_for_port(port: i32, protocol: Protocol) -> Option<Request> {
    if [80, 443].contains(&port) && !protocol.is_network() { None } else { Some(Request::ListenerPort(port)) }
}

/// What in `spec` may need a grant whatever else the environment says, with its field.
pub fn requests(spec: &EcsServiceSpec, location: &Location, cluster: &str) -> Vec<(String, Request)> {
    let mut requests =
        references::of(spec, location, cluster).into_iter().map(|it| (it.field, Request::Arn(it.arn))).collect_vec();
    for Answer { field, lookup, .. } in lookups::assume(spec, location).answers {
        requests.extend(lookup.source_arn(location).map(|arn| (field, Request::Arn(arn))));
    }
    // A metric has no ARN, so one is made of its namespace.
    for (index, metric) in spec.autoscaling.iter().flat_map(|scaling| &scaling.metrics).enumerate() {
        let arn = location.arn("cloudwatch", &format!("metrics/{}", metric.namespace));
        requests.push((format!("spec.autoscaling.metrics[{index}].namespace"), Request::Arn(arn)));
    }
    for (field, role) in [("executionRole", &spec.execution_role), ("taskRole", &spec.task_role)] {
        let statements = role.iter().flat_map(|role| &role.statements).enumerate();
        for (index, statement) in statements.filter(|(_, statement)| statement.effect != Some(Effect::Deny)) {
            let actions = statement.actions.iter().unique().cloned();
            let resources = statement.resources.iter().unique().cloned();
            for (action, resource) in actions.cartesian_product(resources) {
                requests.push((format!("spec.{field}.statements[{index}]"), Request::Action { action, resource }));
            }
        }
    }
    for (index, route) in spec.routes.iter().enumerate().filter(|(_, route)| route.load_balancer().is_some()) {
        let port = request_for_port(route.listener_port.unwrap_or(443), route.protocol.unwrap_or_default());
        requests.extend(port.map(|request| (format!("spec.routes[{index}].listenerPort"), request)));
    }
    // Clients would take a name with a dot for the one in DNS.
    for (index, server) in spec.service_connect.iter().flat_map(|connect| &connect.services).enumerate() {
        let host = server.dns_name.clone().filter(|name| name.contains('.'));
        requests
            .extend(host.map(|host| (format!("spec.serviceConnect.services[{index}].dnsName"), Request::Host(host))));
    }
    for (index, container) in spec.containers.iter().enumerate() {
        let repository = roles::ecr_repository(&container.image, location);
        requests.extend(repository.map(|arn| (format!("spec.containers[{index}].image"), Request::Arn(arn))));
    }
    requests.extend(host_access(spec).into_iter().map(|field| (format!("spec.{field}"), Request::HostAccess)));
    requests
}

/// The fields with which a task could reach into its host.
fn host_access(spec: &EcsServiceSpec) -> Vec<String> {
    let of_task = [
        ("networkMode", matches!(spec.network_mode(), NetworkMode::Host | NetworkMode::Bridge)),
        ("pidMode", spec.pid_mode.as_deref() == Some("host")),
        ("ipcMode", spec.ipc_mode.as_deref() == Some("host")),
    ];
    let mut fields = Vec::new();
    for (field, is_set) in of_task {
        if is_set {
            fields.push(field.to_owned());
        }
    }
    for (index, volume) in spec.volumes.iter().enumerate() {
        // A Docker volume's driver options can bind any directory of the host.
        if volume.is_on_host() {
            fields.push(format!("volumes[{index}]"));
        }
    }
    for (index, container) in spec.containers.iter().enumerate() {
        let linux = container.linux_parameters.as_ref();
        let capabilities = linux.and_then(|linux| linux.capabilities.as_ref());
        let loosens = |option: &String| !option.starts_with("no-new-privileges");
        let of_container = [
            ("privileged", container.privileged == Some(true)),
            ("linuxParameters.devices", linux.is_some_and(|linux| !linux.devices.is_empty())),
            ("linuxParameters.capabilities.add", capabilities.is_some_and(|given| !given.add.is_empty())),
            ("dockerSecurityOptions", container.docker_security_options.iter().any(loosens)),
        ];
        for (field, is_set) in of_container {
            if is_set {
                fields.push(format!("containers[{index}].{field}"));
            }
        }
    }
    fields
}

fn selects(selector: Option<&LabelSelector>, labels: &StringMap) -> bool {
    selector.is_none_or(|selector| Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels)))
}

fn allows(grant: &Grant, request: &Request, namespace: &str) -> bool {
    let arns = || {
        let patterns = sound(&grant.arns).filter(|pattern| !reserved::withholds(pattern, request, namespace));
        patterns.map(|pattern| pattern.replace(NAMESPACE, namespace))
    };
    let has = |patterns: &[String], text: &str| {
        sound(patterns).any(|pattern| {
            wildcard_matches(&pattern.to_lowercase().replace(NAMESPACE, namespace), &text.to_lowercase())
        })
    };
    match request {
        Request::Arn(arn) => {
            // Many harmless actions take only "*". Granting one must not hand out every role.
            let star_names_all = grant.actions.is_empty() || has(&grant.actions, "*");
            arns().any(|pattern| arn_matches(&pattern, arn) && (pattern != "*" || star_names_all))
        }
        Request::Action { action, resource } => {
            has(&grant.actions, action) && arns().any(|pattern| arn_matches(&pattern, resource))
        }
        Request::Host(host) => has(&grant.hosts, host),
        Request::AnyHost => has(&grant.hosts, "*"),
        Request::ListenerPort(port) => grant.listener_ports.contains(port),
        Request::HostAccess => grant.host_access == Some(true),
        Request::PublicIp => grant.public_ip == Some(true),
    }
}

/// A pattern that validation refuses grants nothing.
fn sound(patterns: &[String]) -> impl Iterator<Item = &String> {
    patterns.iter().filter(|pattern| !blurs_namespace(pattern))
}

/// Only `*` is special in a pattern, so a wildcard in `text` is covered by nothing but a `*`.
fn wildcard_matches(pattern: &str, text: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}

fn arn_matches(pattern: &str, arn: &str) -> bool {
    match (Arn::parse(pattern), Arn::parse(arn)) {
        (Some(pattern), Some(arn)) => {
            pattern.fields().iter().zip(arn.fields()).all(|(pattern, field)| wildcard_matches(pattern, field))
        }
        _ => pattern == "*",
    }
}

impl Request {
    /// The narrowest grant that allows it.
    pub fn grant(&self) -> Grant {
        let mut grant = Grant::default();
        match self {
            Self::Arn(arn) => grant.arns.push(arn.clone()),
            Self::Action { action, resource } => {
                grant.actions.push(action.clone());
                grant.arns.push(resource.clone());
            }
            Self::Host(host) => grant.hosts.push(host.clone()),
            Self::AnyHost => grant.hosts.push("*".into()),
            Self::ListenerPort(port) => grant.listener_ports.push(*port),
            Self::HostAccess => grant.host_access = Some(true),
            Self::PublicIp => grant.public_ip = Some(true),
        }
        grant
    }
}

fn denial(request: &Request, namespace: &str, guards_hosts: bool) -> String {
    let mut grant = crate::api::compact(&request.grant());
    grant["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let lead = if *request == Request::AnyHost {
        "a route without hosts is not granted; name a granted host, or"
    } else {
        "not granted;"
    };
    let caution = match request {
        Request::Host(_) | Request::AnyHost if !guards_hosts => " (every route then needs a granted host)",
        _ => "",
    };
    format!("{lead} {ADVICE}{caution}: {grant}")
}

/// The grants that the denials in a message ask for. A message has only one line, so there they are JSON.
pub fn grants_in(message: &str) -> Vec<Value> {
    let grant = |rest: &str| {
        let (_, json) = rest.split_once(": ")?;
        serde_json::Deserializer::from_str(json).into_iter().next()?.ok()
    };
    message.split(ADVICE).skip(1).filter_map(grant).collect()
}

pub(super) fn validate(policy: &Policy, problems: &mut Problems) {
    let mut selectors = vec![("spec.policy".to_owned(), &policy.namespace_selector)];
    limits::validate("spec.policy", policy.limits.as_ref(), problems);
    for (index, grant) in policy.grants.iter().enumerate() {
        let field = format!("spec.policy.grants[{index}]");
        for pattern in grant.arns.iter().filter(|pattern| *pattern != "*" && Arn::parse(pattern).is_none()) {
            problems
                .add(format!("{field}.arns"), format!("{pattern:?} is neither \"*\" nor an ARN with all six fields"));
        }
        for pattern in
            grant.arns.iter().chain(&grant.hosts).chain(&grant.actions).filter(|pattern| blurs_namespace(pattern))
        {
            let why = "so one namespace could match another's; put a separator such as / or . beside it";
            problems.add(
                &field,
                format!("in {pattern:?}, {NAMESPACE} touches * or a character that a namespace's name can hold, {why}"),
            );
        }
        limits::validate(&field, grant.limits.as_ref(), problems);
        selectors.push((field, &grant.namespace_selector));
    }
    for (field, selector) in selectors {
        if let Some(Err(error)) = selector.clone().map(Selector::try_from) {
            problems.add(format!("{field}.namespaceSelector"), error);
        }
    }
}

fn blurs_namespace(pattern: &str) -> bool {
    let blurs = |c: Option<char>| c.is_some_and(|c| c.is_ascii_alphanumeric() || "-*{}".contains(c));
    let pattern = pattern.to_ascii_lowercase();
    (pattern.match_indices(NAMESPACE)).any(|(at, _)| {
        blurs(pattern[..at].chars().next_back()) || blurs(pattern[at + NAMESPACE.len()..].chars().next())
    })
}

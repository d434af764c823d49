//! Service Connect: what ECS refuses, the endpoints that it makes in Cloud Map, and which of them a client knows.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    INVALID,
    definitions::Definition,
    revision::Revision,
    service::{Service, Status},
};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, is_name, items_mut},
    state::Scope,
};

pub const FIELD: &str = "serviceConnectConfiguration";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub dns_name: String,
    pub client_port: i64,
    pub discovery_name: String,
    /// Where the server's proxy listens.
    pub ingress_port: i64,
}

impl Endpoint {
    pub fn is_called(&self, name: &str, port: u16) -> bool {
        self.dns_name == name && self.client_port == i64::from(port)
    }
}

/// A revision's part in it.
#[derive(Default)]
pub struct Connect {
    /// The id of its namespace. Empty if it is off.
    pub namespace: String,
    pub own: Vec<Endpoint>,
    /// Those that there were when it was deployed.
    pub known: BTreeSet<Endpoint>,
}

impl Connect {
    pub(super) fn new(scope: &Scope, fields: &Value, definition: &Definition) -> Self {
        let Some((namespace, name)) = scope.discovery.find_namespace(fields[FIELD].text("namespace")) else {
            return Self::default();
        };
        let endpoint = |service: &Value| {
            let (alias, discovery_name) = (&service["clientAliases"][0], service.text("discoveryName"));
            let container_port = mapping(definition, service).and_then(|mapping| mapping.int("containerPort"));
            Endpoint {
                dns_name: alias.maybe("dnsName").map_or_else(|| format!("{discovery_name}.{name}"), str::to_owned),
                client_port: alias.int("port").unwrap_or(0),
                discovery_name: discovery_name.to_owned(),
                ingress_port: service.int("ingressPortOverride").or(container_port).unwrap_or(0),
            }
        };
        let own = Vec::from_iter(fields[FIELD].list("services").iter().map(endpoint));
        let known = endpoints_in(scope, namespace).map(|(_, endpoint)| endpoint).chain(&own).cloned().collect();
        Self { namespace: namespace.to_owned(), own, known }
    }
}

/// Each with the ARN of its service.
fn endpoints_in<'a>(scope: &'a Scope, namespace: &'a str) -> impl Iterator<Item = (&'a str, &'a Endpoint)> {
    let revisions = scope.ecs.services.values().flat_map(|service| service.live_revisions());
    let inside = revisions.filter(move |revision| revision.connect.namespace == namespace);
    inside.flat_map(|revision| revision.connect.own.iter().map(|endpoint| (revision.service.as_str(), endpoint)))
}

fn mapping<'a>(definition: &'a Definition, service: &Value) -> Option<&'a Value> {
    let mut mappings = definition.containers().iter().flat_map(|container| container.list("portMappings"));
    mappings.find(|mapping| mapping["name"] == service["portName"])
}

/// One that is off reads back as none.
pub fn complete(fields: &mut Value) {
    if !fields[FIELD].flag("enabled") {
        return fields.unset(FIELD);
    }
    for service in items_mut(&mut fields[FIELD], "services") {
        service.or_default("discoveryName", service["portName"].clone());
    }
}

/// `current` is the revision that the service with this ARN has so far.
pub fn check(
    scope: &Scope,
    arn: &str,
    fields: &Value,
    definition: &Definition,
    current: Option<&Revision>,
) -> Result<()> {
    if !fields.has(FIELD) {
        return Ok(());
    }
    let connect = Connect::new(scope, fields, definition);
    require!(
        !connect.namespace.is_empty(),
        "NamespaceNotFoundException",
        "The namespace {} was not found.",
        fields[FIELD].text("namespace")
    );
    let limits: i64 = definition.containers().iter().filter_map(|container| container.int("memory")).sum();
    require!(
        definition.body.int("memory") > Some(limits),
        INVALID,
        "Service Connect needs a task memory limit that is higher than the sum of the containers' limits."
    );
    for service in fields[FIELD].list("services") {
        check_server(service, definition, current)?;
    }
    for endpoint in &connect.own {
        let (name, alias) = (&endpoint.discovery_name, (&endpoint.dns_name, endpoint.client_port));
        let is_free = scope.discovery.may_have_endpoint(&connect.namespace, name, arn);
        require!(is_free, INVALID, "The discovery name {name} is already used in the namespace.");
        let mut others = endpoints_in(scope, &connect.namespace).filter(|(service, _)| *service != arn);
        require!(
            others.all(|(_, other)| (&other.dns_name, other.client_port) != alias),
            INVALID,
            "The client alias {}:{} is already used in the namespace.",
            alias.0,
            alias.1
        );
    }
    Ok(())
}

fn check_server(service: &Value, definition: &Definition, current: Option<&Revision>) -> Result<()> {
    let Some(port) = mapping(definition, service) else {
        refuse!(
            INVALID,
            "portName({}) does not refer to any named PortMapping in the container definitions.",
            service.text("portName")
        )
    };
    let name = service.text("discoveryName");
    require!(
        is_name(name, 64, "_-") && name == name.to_lowercase(),
        INVALID,
        "The discovery name {name} is not valid."
    );
    require!(service.list("clientAliases").len() == 1, INVALID, "Exactly one client alias must be specified.");
    require!(
        port.has("appProtocol") || !service["timeout"].has("perRequestTimeoutSeconds"),
        INVALID,
        "perRequestTimeoutSeconds cannot be set for a TCP service."
    );
    let before = current.and_then(|revision| {
        let mut servers = revision.fields[FIELD].list("services").iter();
        mapping(&revision.definition, servers.find(|old| old["portName"] == service["portName"])?)
    });
    require!(
        before.is_none_or(|old| old["appProtocol"] == port["appProtocol"]),
        INVALID,
        "The appProtocol of a Service Connect service cannot be changed."
    );
    Ok(())
}

impl Service {
    fn live_revisions(&self) -> impl Iterator<Item = &Revision> {
        self.deployments.iter().filter(|_| self.status != Status::Inactive).map(|deployment| &*deployment.revision)
    }

    /// An endpoint lasts while a deployment has it.
    pub fn update_endpoints(&self, scope: &mut Scope) {
        let mut wanted = BTreeSet::new();
        for Connect { namespace, own, .. } in self.live_revisions().map(|revision| &revision.connect) {
            wanted.extend(own.iter().map(|endpoint| (namespace.clone(), endpoint.discovery_name.clone())));
        }
        crate::aws::discovery::set_endpoints(scope, &self.arn, wanted);
    }
}

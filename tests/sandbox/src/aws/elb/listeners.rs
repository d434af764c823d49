//! Listeners and their certificates.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Balancer, Elb, INVALID, TAGS, children, not_found, rule_checks, rules::Rule};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, hex, merged, under},
    state::Scope,
};

pub const PER_BALANCER: usize = 50;
pub const CERTIFICATES_PER_BALANCER: usize = 25;

#[derive(Clone)]
pub struct Listener {
    pub balancer: String,
    /// Port, protocol, security policy and default certificate.
    pub settings: Value,
    pub extra_certificates: BTreeSet<String>,
    pub default_rule: String,
}

impl Listener {
    pub fn default_certificate(&self) -> Option<&str> {
        self.settings["Certificates"][0].maybe("CertificateArn")
    }

    pub fn has_tls(&self) -> bool {
        has_tls(self.settings.text("Protocol"))
    }

    pub fn certificates(&self) -> impl Iterator<Item = &str> {
        self.default_certificate().into_iter().chain(self.extra_certificates.iter().map(String::as_str))
    }
}

fn has_tls(protocol: &str) -> bool {
    matches!(protocol, "HTTPS" | "TLS")
}

impl Elb {
    pub(super) fn listener(&self, arn: &str) -> Result<&Listener> {
        self.listeners.get(arn).ok_or_else(|| not_found("Listener", arn))
    }

    fn listener_mut(&mut self, arn: &str) -> Result<&mut Listener> {
        self.listeners.get_mut(arn).ok_or_else(|| not_found("Listener", arn))
    }

    fn listeners_of(&self, balancer: &str) -> impl Iterator<Item = (&String, &Listener)> + use<'_> {
        under(&self.listeners, &children(balancer, "listener"))
    }

    /// The load balancers that have a listener with this certificate.
    pub fn users_of_certificate(&self, arn: &str) -> BTreeSet<&String> {
        let uses = |it: &&Listener| it.default_certificate() == Some(arn) || it.extra_certificates.contains(arn);
        self.listeners.values().filter(uses).map(|listener| &listener.balancer).collect()
    }

    pub(super) fn describe_listener(&self, arn: &str) -> Value {
        let listener = &self.listeners[arn];
        merged(
            &listener.settings,
            json!({"ListenerArn": arn, "LoadBalancerArn": listener.balancer, "DefaultActions": self.rules[&listener.default_rule].actions}),
        )
    }
}

fn check_certificates(scope: &Scope, params: &Value) -> Result<()> {
    for arn in named_certificates(params).filter(|arn| !arn.contains(":server-certificate/")) {
        let Some(certificate) = scope.certificates.get(&arn) else {
            refuse!("CertificateNotFound", "Certificate '{arn}' not found")
        };
        require!(
            certificate.is_issued(),
            "UnsupportedCertificate",
            "The certificate '{arn}' must have a fully-qualified domain name, a supported signature, and a supported key size."
        );
    }
    Ok(())
}

/// The settings after the call; what it does not name is as in `current`.
fn settings(balancer: &Balancer, current: &Value, params: &Value) -> Result {
    let mut settings = current.clone();
    if params.maybe("Protocol").is_some_and(|protocol| !has_tls(protocol)) {
        settings.unset("Certificates");
        settings.unset("SslPolicy");
        settings.unset("MutualAuthentication");
    }
    settings.copy(params, &["Port", "Protocol", "SslPolicy"]);
    if let Some(certificate) = params.list("Certificates").first() {
        settings["Certificates"] = json!([{"CertificateArn": certificate["CertificateArn"]}]);
    }
    require!(
        params.list("Certificates").len() <= 1,
        INVALID,
        "Only one default certificate can be specified for a listener"
    );
    require!(
        settings.int("Port").is_some_and(|port| (1..=65_535).contains(&port)),
        INVALID,
        "A listener port between 1 and 65535 must be specified"
    );
    let protocol = settings.text("Protocol").to_owned();
    let known = if balancer.is_network() { "TCP, TLS, UDP, TCP_UDP" } else { "HTTP, HTTPS" };
    require!(
        known.split(", ").any(|it| it == protocol),
        INVALID,
        "Listener protocol '{protocol}' must be one of '{known}'"
    );
    require!(
        !protocol.contains("UDP") || balancer.description["IpAddressType"] == "ipv4",
        INVALID,
        "A UDP listener on a dualstack load balancer needs source NAT prefixes"
    );
    if !has_tls(&protocol) {
        require!(
            !settings.has("Certificates") && !settings.has("SslPolicy"),
            INVALID,
            "A certificate or security policy cannot be specified for {protocol} listeners"
        );
        return Ok(settings);
    }
    require!(settings.has("Certificates"), INVALID, "A certificate must be specified for {protocol} listeners");
    settings.or_default("SslPolicy", "ELBSecurityPolicy-2016-08");
    if protocol == "HTTPS" {
        settings.or_default("MutualAuthentication", json!({"Mode": "off"}));
    }
    require!(
        settings.text("SslPolicy").starts_with("ELBSecurityPolicy-"),
        "SSLPolicyNotFound",
        "SSL policy '{}' not found",
        settings.text("SslPolicy")
    );
    Ok(settings)
}

pub fn create(scope: &mut Scope, params: &Value) -> Result {
    check_certificates(scope, params)?;
    let balancer = params.text("LoadBalancerArn");
    let tags = TAGS.check(&params["Tags"])?;
    let settings = settings(scope.elb.balancer(balancer)?, &json!({}), params)?;
    let actions = rule_checks::actions(scope, balancer, &settings, "", params.list("DefaultActions"))?;
    if let Some((arn, existing)) =
        scope.elb.listeners_of(balancer).find(|(_, listener)| listener.settings["Port"] == settings["Port"])
    {
        require!(
            existing.settings == settings && scope.elb.rules[&existing.default_rule].actions == actions,
            "DuplicateListener",
            "A listener already exists on this port for this load balancer"
        );
        return Ok(json!({"Listeners": [scope.elb.describe_listener(arn)]}));
    }
    require!(
        scope.elb.listeners_of(balancer).count() < PER_BALANCER,
        "TooManyListeners",
        "You've reached the limit on the number of listeners per load balancer"
    );

    let arn = children(balancer, "listener") + &hex(16);
    let default_rule = children(&arn, "listener-rule") + &hex(16);
    scope.elb.put_rule(&default_rule, Rule::new(balancer, &arn, None, Vec::new(), actions));
    scope.tags.set(&default_rule, Default::default());
    scope.tags.set(&arn, tags);
    scope.elb.listeners.insert(
        arn.clone(),
        Listener { balancer: balancer.to_owned(), settings, extra_certificates: BTreeSet::new(), default_rule },
    );
    Ok(json!({"Listeners": [scope.elb.describe_listener(&arn)]}))
}

pub fn modify(scope: &mut Scope, params: &Value) -> Result {
    check_certificates(scope, params)?;
    let arn = params.text("ListenerArn");
    let listener = scope.elb.listener(arn)?;
    let settings = settings(scope.elb.balancer(&listener.balancer)?, &listener.settings, params)?;
    let is_taken = scope
        .elb
        .listeners_of(&listener.balancer)
        .any(|(other, listener)| other != arn && listener.settings["Port"] == settings["Port"]);
    require!(!is_taken, "DuplicateListener", "A listener already exists on this port for this load balancer");
    if !params.list("DefaultActions").is_empty() {
        let actions = rule_checks::actions(
            scope,
            &listener.balancer,
            &settings,
            &listener.default_rule,
            params.list("DefaultActions"),
        )?;
        let (rule_arn, rule) =
            (listener.default_rule.clone(), Rule::new(&listener.balancer, arn, None, Vec::new(), actions));
        scope.elb.put_rule(&rule_arn, rule);
    }
    let mut forwards = scope.elb.rules[&scope.elb.listener(arn)?.default_rule].forwards.iter();
    require!(
        forwards.all(|(group, _)| scope.elb.groups.get(group).is_none_or(|group| rule_checks::fits(&settings, group))),
        "IncompatibleProtocols",
        "The listener and its target groups have incompatible protocols"
    );
    let listener = scope.elb.listener_mut(arn)?;
    if !has_tls(settings.text("Protocol")) {
        listener.extra_certificates.clear();
    }
    listener.settings = settings;
    Ok(json!({"Listeners": [scope.elb.describe_listener(arn)]}))
}

pub fn delete(scope: &mut Scope, arn: &str) -> Result {
    scope.elb.listener(arn)?;
    for rule in scope.elb.rules_of(arn).map(|(arn, _)| arn.clone()).collect::<Vec<_>>() {
        scope.elb.remove_rule(&rule);
        scope.tags.forget(&rule);
    }
    scope.elb.listeners.remove(arn);
    scope.tags.forget(arn);
    Ok(json!({}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let mut arns = params.texts("ListenerArns");
    require!(
        arns.is_empty() == params.has("LoadBalancerArn"),
        INVALID,
        "You must specify either listener ARNs or a load balancer ARN"
    );
    if let Some(balancer) = params.maybe("LoadBalancerArn") {
        scope.elb.balancer(balancer)?;
        arns.extend(scope.elb.listeners_of(balancer).map(|(arn, _)| arn.as_str()));
    }
    let listeners = arns.into_iter().map(|arn| scope.elb.listener(arn).map(|_| scope.elb.describe_listener(arn)));
    Ok(json!({"Listeners": listeners.collect::<Result<Value>>()?}))
}

fn named_certificates(params: &Value) -> impl Iterator<Item = String> {
    params.list("Certificates").iter().map(|certificate| certificate.text("CertificateArn").to_owned())
}

pub fn add_certificates(scope: &mut Scope, params: &Value) -> Result {
    check_certificates(scope, params)?;
    let arn = params.text("ListenerArn");
    let listener = scope.elb.listener(arn)?;
    require!(
        listener.has_tls(),
        INVALID,
        "A certificate cannot be specified for {} listeners",
        listener.settings.text("Protocol")
    );
    let held: usize =
        scope.elb.listeners_of(&listener.balancer).map(|(_, listener)| listener.extra_certificates.len()).sum();
    let added = named_certificates(params).filter(|arn| !listener.extra_certificates.contains(arn)).count();
    require!(
        held + added <= CERTIFICATES_PER_BALANCER,
        "TooManyCertificates",
        "You've reached the limit on the number of certificates per load balancer"
    );
    scope.elb.listener_mut(arn)?.extra_certificates.extend(named_certificates(params));
    Ok(
        json!({"Certificates": named_certificates(params).map(|arn| json!({"CertificateArn": arn, "IsDefault": false})).collect::<Value>()}),
    )
}

pub fn remove_certificates(scope: &mut Scope, params: &Value) -> Result {
    let listener = scope.elb.listener_mut(params.text("ListenerArn"))?;
    for arn in named_certificates(params) {
        let was_extra = listener.extra_certificates.remove(&arn);
        require!(
            was_extra || listener.default_certificate() != Some(&arn),
            "OperationNotPermitted",
            "The default certificate cannot be removed"
        );
    }
    Ok(json!({}))
}

pub fn describe_certificates(scope: &Scope, params: &Value) -> Result {
    let listener = scope.elb.listener(params.text("ListenerArn"))?;
    let default = listener.default_certificate().map(|arn| json!({"CertificateArn": arn, "IsDefault": true}));
    let extra = listener.extra_certificates.iter().map(|arn| json!({"CertificateArn": arn, "IsDefault": false}));
    Ok(json!({"Certificates": default.into_iter().chain(extra).collect::<Value>()}))
}

//! The hosts of routes, and where their DNS records and certificates come from.

use itertools::Itertools;

use super::application::{Application, aws};
use super::environment::Needs;
use super::field::Field;
use super::manifest::Manifest;
use super::workload::{Type, Workload};
use super::{http, nlb};
use crate::api::Route;

/// How Copilot serves HTTPS in the environment.
#[derive(Default)]
pub struct Https {
    has_public_certificates: bool,
    has_private_certificates: bool,
    /// Whether the application has a domain, under which each service gets a host and a certificate.
    has_domain: bool,
}

impl Https {
    /// No file says whether there is a domain, but some manifests work only with one.
    pub fn of(environment: &Manifest, workloads: &[Manifest], has_tls_listener: bool) -> Self {
        let has_certificates = |key| !environment.root().get("http").get(key).get("certificates").texts().is_empty();
        let has_public_certificates = has_certificates("public");
        let mut has_domain = has_tls_listener;
        let mut paths = Vec::new();
        for manifest in workloads.iter().filter(|manifest| Type::of(manifest) == Some(Type::LoadBalanced)) {
            has_domain |= has_alias(&manifest.root().get("nlb"));
            let rules = http::rules(&manifest.root(), Type::LoadBalanced);
            if rules.first().is_some_and(|main| !main.option("alb").is_set()) {
                has_domain |= !has_public_certificates && rules.iter().any(needs_https);
                paths.extend(rules.iter().map(http::path).unique());
            }
        }
        // Without hosts, two services could not have one path.
        has_domain |= !has_public_certificates && !paths.iter().all_unique();
        Self { has_public_certificates, has_private_certificates: has_certificates("private"), has_domain }
    }
}

fn has_alias(field: &Field) -> bool {
    field.option("alias").items().iter().any(|item| host(item).is_some())
}

/// An override may clear an alias with an empty one.
fn host(alias: &Field) -> Option<String> {
    alias.short_for("name").required().text().filter(|host| !host.is_empty())
}

fn needs_https(rule: &Field) -> bool {
    has_alias(rule)
        || rule.option("redirect_to_https").flag() == Some(true)
        || rule.option("version").text().is_some_and(|version| !version.eq_ignore_ascii_case("http1"))
}

/// Gives a route on the public load balancer its hosts, and says whether it has HTTPS.
pub fn on_public(workload: &Workload, rule: &Field, route: &mut Route, needs: &mut Needs) -> bool {
    let application = workload.application;
    let aliases = aliases(rule, needs);
    if application.https.has_public_certificates {
        if aliases.iter().any(|alias| !needs.zones.contains_key(alias)) {
            rule.option("alias").changed(
                "Copilot was given no zone for it, so list its zone in the environment's dns.hostedZoneIds, or at the \
                 cut-over change its record yourself",
            );
        }
        route.hosts = aliases;
        return true;
    }
    if !application.https.has_domain {
        rule.changed(format!(
            "it is served over plain HTTP at the new load balancer's address; if `copilot app show` names a domain, \
             add the alias {}.{}.DOMAIN, and import again",
            workload.name,
            application.subdomain()
        ));
        return false;
    }
    route.hosts = under_domain(application, aliases, &workload.name, needs);
    needs.issues_certificates = true;
    true
}

/// The same for the internal load balancer.
pub fn on_internal(workload: &Workload, rule: &Field, route: &mut Route, needs: &mut Needs) -> bool {
    let application = workload.application;
    needs.has_internal_routes = true;
    route.hosts = aliases(rule, needs);
    if application.https.has_private_certificates || !route.hosts.is_empty() {
        needs.has_internal_https = true;
        return true;
    }
    let host = format!("{}.{}.internal", workload.name, application.subdomain()).to_lowercase();
    let command = application.stack().command_for_output("InternalWorkloadsHostedZone");
    let zone = application.printed_by("internal hosted zone id", &command);
    needs.zones.insert(host.clone(), zone);
    route.hosts = vec![host];
    false
}

/// The same for an imported load balancer, which has its own certificates.
pub fn on_imported(rule: &Field, route: &mut Route, needs: &mut Needs) -> bool {
    route.hosts = aliases(rule, needs);
    !route.hosts.is_empty()
}

/// The hosts of a Network load balancer, whose certificates always come from the application's domain.
pub fn on_network(workload: &Workload, nlb: &Field, needs: &mut Needs) -> Vec<String> {
    let aliases = aliases(nlb, needs);
    if !workload.application.https.has_domain {
        return aliases;
    }
    needs.issues_certificates |= nlb::has_tls(workload.listeners);
    under_domain(workload.application, aliases, &format!("{}-nlb", workload.name), needs)
}

/// Reads `alias`, and adds the zones that are named with it to the environment's.
fn aliases(field: &Field, needs: &mut Needs) -> Vec<String> {
    let default_zone = field.option("hosted_zone");
    let alias = |item: &Field| {
        let host = host(item)?;
        if let Some(zone) = item.option("hosted_zone").text().or_else(|| default_zone.text()) {
            needs.zones.insert(host.clone(), zone);
        }
        Some(host)
    };
    field.option("alias").items().iter().filter_map(alias).collect()
}

/// The aliases, or else the host that Copilot makes of `name`. Their zones are added to the environment's.
fn under_domain(application: &Application, mut hosts: Vec<String>, name: &str, needs: &mut Needs) -> Vec<String> {
    if hosts.is_empty() {
        hosts.push(application.default_host(name));
    }
    for host in &hosts {
        needs.zones.entry(host.clone()).or_insert_with(|| zone_of(application, host));
    }
    hosts
}

/// Copilot keeps a zone for ENV.APP.DOMAIN and one for APP.DOMAIN, beside that of the domain itself.
fn zone_of(application: &Application, host: &str) -> String {
    let is_under = |labels: &str| format!(".{host}").contains(&format!(".{labels}."));
    if is_under(&application.subdomain()) {
        let command = application.stack().command_for_output("EnvironmentHostedZone");
        return application.printed_by("environment hosted zone id", &command);
    }
    // In shop.com, the application's name is the domain's.
    let has_own_zone = host.rsplit('.').skip(2).any(|label| label == application.name);
    let (words, zone) = match has_own_zone {
        true => ("app hosted zone id", format!("{}.DOMAIN", application.name)),
        false => ("domain hosted zone id", "the application's domain".into()),
    };
    let command = aws("route53 list-hosted-zones", "HostedZones[].[Name,Id]");
    application.placeholder(words, format!("the id of the public zone of {zone}, among those that {command} prints"))
}

//! From an environment's manifest, and from what its workloads need, to an EcsEnvironment.

use std::collections::BTreeSet;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::application::Application;
use super::field::Field;
use super::manifest::Manifest;
use super::network::ENVIRONMENT_GROUP;
use crate::api::{
    Cluster, Dns, EcsEnvironmentSpec, EnvironmentNetwork, LoadBalancer, Policy, StringMap, SubnetSelector,
};
use crate::import::notes::Kind;

/// What AWS gives to a listener that names none, as Copilot's do.
const DEFAULT_SSL_POLICY: &str = "ELBSecurityPolicy-2016-08";

/// What the workloads' routes need of the environment.
#[derive(Default)]
pub struct Needs {
    pub issues_certificates: bool,
    pub has_internal_routes: bool,
    pub has_internal_https: bool,
    /// The id of each host's zone.
    pub zones: StringMap,
    /// The load balancers of tasks that have no room for a security group that would admit them.
    pub in_environment_group: BTreeSet<String>,
    /// Beside the public and the internal one.
    balancers: Vec<LoadBalancer>,
}

impl Needs {
    pub fn add_balancer(&mut self, balancer: LoadBalancer) {
        if self.balancers.iter().all(|known| known.name != balancer.name) {
            self.balancers.push(balancer);
        }
    }
}

pub fn convert(manifest: &Manifest, application: &Application, needs: Needs) -> EcsEnvironmentSpec {
    let root = manifest.root();
    let note = |field, how: &str| manifest.note(Kind::Changed, field, None, how);
    if !root.is_set() {
        note("spec", "no manifest of the environment was found, so it is taken to import no VPC and no certificates");
    }
    root.get("name").take();
    root.get("type").take();
    let cdn = root.get("cdn");
    if cdn.is_on() {
        cdn.not_carried(
            "the operator makes no CloudFront distribution, and Copilot's leads to Copilot's load balancer; put one of \
             your own in front of the new one, and leave `dns: false` on the routes behind it",
        );
    }

    let vpc = vpc(&root.get("network").get("vpc"), application);
    let http = root.get("http");
    let mut public = public_balancer(&http.get("public"), application, &needs);
    let mut internal = internal_balancer(&http.get("private"), application, &needs);
    public.subnets = vpc.public_subnets.clone();
    internal.subnets = internal.subnets.or(vpc.private_subnets.clone());
    let mut load_balancers = vec![public, internal];
    for balancer in needs.balancers {
        let subnets = if balancer.is_network() { vpc.public_subnets.clone() } else { None };
        load_balancers.push(LoadBalancer { subnets, ..balancer });
    }
    for balancer in load_balancers.iter_mut().filter(|balancer| balancer.existing.is_none()) {
        if needs.in_environment_group.contains(&balancer.name) {
            let command = application.stack().command_for_output(ENVIRONMENT_GROUP);
            balancer.security_group_ids.push(application.printed_by("environment security group id", &command));
        }
    }
    if load_balancers.iter().any(|balancer| balancer.ssl_policy.as_deref() == Some(DEFAULT_SSL_POLICY)) {
        note("spec.loadBalancers", "sslPolicy is Copilot's, which allows TLS 1.0; remove it to require TLS 1.2");
    }
    if needs.issues_certificates {
        note("spec.dns.issueCertificates", "the operator gets certificates of its own, before any record is changed");
    }
    note("spec.region", "it is the operator's, as is the account; set region and assumeRole if Copilot's are others");
    note(
        "spec.policy",
        &format!(
            "services in the namespace {} may name anything in the account, since what their references lead to is \
             not known here; replace unrestricted with grants if others can write to it",
            application.namespace
        ),
    );

    let has_insights = root.get("observability").get("container_insights").flag() == Some(true);
    let issue_certificates = needs.issues_certificates.then_some(true);
    let dns =
        Dns { hosted_zone_ids: needs.zones.into_values().unique().collect(), issue_certificates, ..Default::default() };
    let subnets = vpc.private_subnets.or(vpc.public_subnets);
    EcsEnvironmentSpec {
        cluster: has_insights.then(|| Cluster { container_insights: Some(true), ..Default::default() }),
        network: Some(EnvironmentNetwork { vpc_id: Some(vpc.id), subnets, ..Default::default() }),
        load_balancers,
        dns: (dns != Dns::default()).then_some(dns),
        policy: Some(policy(&application.namespace)),
        ..Default::default()
    }
}

/// The subnets are known only where the VPC is imported.
struct Vpc {
    id: String,
    public_subnets: Option<SubnetSelector>,
    private_subnets: Option<SubnetSelector>,
}

fn vpc(field: &Field, application: &Application) -> Vpc {
    // These shape Copilot's VPC and its security group, which the tasks go on using.
    for key in ["cidr", "security_group", "flow_logs"] {
        let setting = field.get(key);
        if setting.take().is_some() {
            setting.changed("it stays in Copilot's stack, and holds for the new tasks too");
        }
    }
    let subnets = |key| {
        let id = |subnet: &Field| {
            subnet.get("cidr").take();
            subnet.get("az").take();
            subnet.get("id").text()
        };
        selector(field.get("subnets").get(key).items().iter().filter_map(id).collect())
    };
    let id = field.get("id").text().unwrap_or_else(|| {
        let command = application.stack().command_for_output("VpcId");
        application.printed_by("vpc id", &command)
    });
    Vpc { id, public_subnets: subnets("public"), private_subnets: subnets("private") }
}

fn selector(ids: Vec<String>) -> Option<SubnetSelector> {
    (!ids.is_empty()).then_some(SubnetSelector { ids, tags: None })
}

fn balancer(name: &str, field: &Field, has_https: bool) -> LoadBalancer {
    let certificate_arns = field.get("certificates").texts();
    let has_https = has_https || !certificate_arns.is_empty();
    let ssl_policy = field.get("ssl_policy").text().or(has_https.then(|| DEFAULT_SSL_POLICY.into()));
    LoadBalancer { name: name.into(), certificate_arns, ssl_policy, ..Default::default() }
}

fn public_balancer(field: &Field, application: &Application, needs: &Needs) -> LoadBalancer {
    let ingress = field.get("ingress");
    let former_ingress = field.get("security_groups").get("ingress").get("restrict_to");
    for cdn in [ingress.get("cdn"), former_ingress.get("cdn")] {
        if cdn.flag() == Some(true) {
            cdn.not_carried(
                "the new load balancer admits more than CloudFront; narrow its allowedCidrs, and name a group with \
                 CloudFront's prefix list in its securityGroupIds",
            );
        }
    }
    LoadBalancer {
        allowed_cidrs: [ingress.get("source_ips").texts(), former_ingress.get("source_ips").texts()].concat(),
        attributes: access_logs(&field.get("access_logs"), application),
        ..balancer("public", field, needs.issues_certificates)
    }
}

fn access_logs(field: &Field, application: &Application) -> Option<StringMap> {
    if !field.is_on() {
        return None;
    }
    let bucket = field.option("bucket_name").text().unwrap_or_else(|| {
        let command = application.stack().command_for_resource("ELBAccessLogsBucket");
        application.printed_by("access logs bucket", &command)
    });
    let settings =
        [("enabled", Some("true".into())), ("bucket", Some(bucket)), ("prefix", field.option("prefix").text())];
    Some(settings.into_iter().filter_map(|(key, value)| Some((format!("access_logs.s3.{key}"), value?))).collect())
}

fn internal_balancer(field: &Field, application: &Application, needs: &Needs) -> LoadBalancer {
    let mut balancer = balancer("internal", field, needs.has_internal_https);
    balancer.subnets = selector(field.get("subnets").texts());
    if needs.has_internal_https && balancer.certificate_arns.is_empty() {
        let meaning = "a certificate for the aliases of the Backend Services, as in http.private.certificates";
        balancer.certificate_arns.push(application.placeholder("internal certificate arn", meaning));
    }
    let from_vpc = field.get("ingress").get("vpc");
    let former = field.get("security_groups").get("ingress").get("from_vpc");
    if ![from_vpc.flag(), former.flag()].contains(&Some(true)) && needs.has_internal_routes {
        from_vpc.changed(
            "the internal load balancer admits the whole VPC, where Copilot's admits only its services; narrow its \
             allowedCidrs if that matters",
        );
    }
    balancer
}

fn policy(namespace: &str) -> Policy {
    let labels = StringMap::from([("kubernetes.io/metadata.name".into(), namespace.into())]);
    let namespace_selector = Some(LabelSelector { match_labels: Some(labels), match_expressions: None });
    Policy { unrestricted: Some(true), namespace_selector, ..Default::default() }
}

//! The way of an imagined request: DNS, load balancer, security group, listener, rule, target group and task.

use std::{fmt, net::Ipv4Addr, sync::Arc};

use serde_json::Value;

use super::{Task, View, rules};
use crate::aws::{
    ecs::revision::Revision,
    elb::{self, Health, Target},
    json::Fields,
};

const MOST_REDIRECTS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    /// A private address is inside the VPC.
    pub client: Ipv4Addr,
    pub host: String,
    pub port: u16,
    pub path: String,
    pub method: String,
    pub headers: Vec<(String, String)>,
    pub query: Vec<(String, String)>,
    /// A datagram, of which only the client, the host and the port matter.
    pub is_udp: bool,
}

impl Request {
    pub fn get(client: Ipv4Addr, host: &str, port: u16, path: &str) -> Self {
        let (host, path, method) = (host.into(), path.into(), "GET".into());
        Self { client, host, port, path, method, headers: Vec::new(), query: Vec::new(), is_udp: false }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{} from {}", self.host, self.port, self.path, self.client)?;
        if self.method != "GET" {
            write!(f, " as {}", self.method)?;
        }
        self.headers.iter().chain(&self.query).try_for_each(|(name, value)| write!(f, " with {name}={value}"))
    }
}

/// What becomes of many requests that are alike.
#[derive(Clone, Default)]
pub struct Delivery {
    /// The healthy tasks that get some of them.
    pub recipients: Vec<Recipient>,
    /// How many tasks' worth of requests they can take before the busiest is overloaded.
    pub capacity: usize,
    /// Why some of them reach no task.
    pub gap: Option<String>,
    /// Whether some went by a DNS answer that has been replaced.
    pub is_from_held_answer: bool,
    /// The load balancer's own answer: a status, and then a location or a body.
    pub answer: Option<String>,
    /// The path that the tasks get, if it has been rewritten.
    pub rewritten_path: Option<String>,
    pub is_over_tls: bool,
    /// Whether no certificate of the listener is for the host.
    pub is_untrusted: bool,
    /// The type of the login that the client is asked for. It is taken to succeed.
    pub login: Option<String>,
}

#[derive(Clone)]
pub struct Recipient {
    pub(super) revision: Arc<Revision>,
}

impl Recipient {
    /// The ARN of its ECS service.
    pub fn service(&self) -> &str {
        &self.revision.service
    }

    /// That of its first container.
    pub fn image(&self) -> &str {
        self.revision.definition.containers()[0].text("image")
    }
}

pub struct Listener<'a> {
    pub balancer_dns_name: &'a str,
    pub is_https: bool,
}

impl Delivery {
    pub fn gap(why: impl Into<String>) -> Self {
        Self { gap: Some(why.into()), ..Self::default() }
    }

    pub(super) fn to<'a>(tasks: impl Iterator<Item = &'a Task<'a>>, or_else: &str) -> Self {
        let recipients = Vec::from_iter(tasks.map(|task| Recipient { revision: task.revision.clone() }));
        if recipients.is_empty() {
            return Self::gap(or_else);
        }
        Self { capacity: recipients.len(), recipients, ..Self::default() }
    }
}

impl<'a> View<'a> {
    /// Sends a request to wherever a resolver may say that its host is.
    pub fn send(&self, request: &Request) -> Delivery {
        let Some((current, held)) = self.resolve(&request.host, request.client) else {
            return Delivery::gap("the host has no DNS record");
        };
        let mut delivery = self.send_to(current, request);
        for dns_name in held {
            let late = self.send_to(dns_name, request);
            delivery.is_from_held_answer = true;
            delivery.capacity = delivery.capacity.min(late.capacity);
            delivery.login.take_if(|_| late.login.is_none() && !late.recipients.is_empty());
            delivery.recipients.extend(late.recipients);
            delivery.gap = delivery.gap.or(late.gap.map(|gap| format!("resolvers still hold {dns_name}, where {gap}")));
        }
        delivery
    }

    /// Sends a request to the load balancer with this DNS name, and follows its redirects.
    pub fn send_to(&self, dns_name: &str, request: &Request) -> Delivery {
        let elb = &self.scope.elb;
        let Some((arn, balancer)) = self.balancer(dns_name).and_then(|arn| elb.balancers.get_key_value(arn)) else {
            return Delivery::gap(format!("there is no load balancer {dns_name}"));
        };
        if balancer.provisioning_since.is_some() {
            return Delivery::gap("the load balancer is provisioning");
        }
        if balancer.description["Scheme"] == "internal" && !request.client.is_private() {
            return Delivery::gap("the load balancer is internal");
        }
        let (transport, mut port) = (if request.is_udp { "udp" } else { "tcp" }, i64::from(request.port));
        for redirects in 0..=MOST_REDIRECTS {
            if !self.admits(&balancer.network.groups, request.client, (transport, port)) {
                return Delivery::gap(format!("the load balancer's security groups do not admit port {port}"));
            }
            let listens = |it: &Value| it.int("Port") == Some(port) && (it["Protocol"] == "UDP") == request.is_udp;
            let Some((id, listener)) =
                elb.listeners.iter().find(|(_, it)| it.balancer == *arn && listens(&it.settings))
            else {
                return Delivery::gap(format!("the load balancer has no listener on port {port}"));
            };
            // No certificate is for a load balancer's own name.
            let is_untrusted = listener.has_tls() && !self.covers(listener, &request.host);
            if is_untrusted && redirects > 0 && !request.host.ends_with(".amazonaws.com") {
                return Delivery::gap("it is redirected to HTTPS, where no certificate is for its host");
            }
            let matching = elb.rules.values().filter(|rule| rule.listener == *id && rules::matches(rule, request));
            let rule = matching.min_by_key(|rule| rule.priority.unwrap_or(i64::MAX)).expect("there is a default rule");
            if let Some(other) = rules::port_redirected_to(rule) {
                port = other;
                continue;
            }
            let delivery = match rules::answer(rule, &listener.settings, request) {
                Some(answer) => Delivery {
                    answer: Some(answer.clone()),
                    ..Delivery::gap(format!("the load balancer itself answers {answer}"))
                },
                None => {
                    Delivery { rewritten_path: rules::rewritten_path(rule, request), ..self.forward(&rule.forwards) }
                }
            };
            return Delivery {
                is_over_tls: listener.has_tls(),
                is_untrusted,
                login: rule.login().map(Into::into),
                ..delivery
            };
        }
        Delivery::gap("it is redirected in a circle")
    }

    fn covers(&self, listener: &elb::Listener, host: &str) -> bool {
        listener.certificates().any(|arn| self.certificate_covers(arn, host))
    }

    /// A certificate that is not in ACM may be for any host.
    pub fn certificate_covers(&self, arn: &str, host: &str) -> bool {
        self.scope.certificates.get(arn).is_none_or(|it| it.covers(host))
    }

    /// Those that the rules have, and that no call returns.
    pub fn client_secrets(&self) -> Vec<&'a str> {
        self.scope.elb.rules.values().filter_map(|rule| rule.client_secret()).collect()
    }

    pub fn send_to_target_group(&self, arn: &str) -> Delivery {
        self.forward(&[(arn.to_owned(), 1)])
    }

    /// Looks a name up in Cloud Map, whatever the type of its records.
    pub fn discover(&self, name: &str) -> Delivery {
        let Some(registry) = self.scope.discovery.arn_of(name) else {
            return Delivery::gap("Cloud Map has no such name");
        };
        let services = self.services();
        let is_registered = |task: &&Task| {
            task.revision.fields.list("serviceRegistries").iter().any(|it| it["registryArn"] == registry)
        };
        let tasks = services.iter().flat_map(|it| &it.tasks).filter(|task| task.is_healthy).filter(is_registered);
        Delivery::to(tasks, "no healthy task is registered")
    }

    /// Connects to a port of those of these tasks that have it. A task on an instance's network admits everyone.
    pub fn connect(&self, client: Ipv4Addr, tasks: &[&Task], port: u16) -> Delivery {
        let is_open = |task: &&Task| {
            let network = &task.revision.network;
            network.subnets.is_empty() || self.admits(&network.groups, client, ("tcp", port.into()))
        };
        Delivery::to(tasks.iter().copied().filter(|task| task.is_healthy).filter(is_open), "no healthy task admits it")
    }

    /// A load balancer sends a group its share of the requests, whether or not it has a healthy target.
    pub(super) fn forward(&self, weights: &[(String, u32)]) -> Delivery {
        let total: u32 = weights.iter().map(|(_, weight)| weight).sum();
        if total == 0 {
            return Delivery::gap("every weight is 0");
        }
        let mut delivery = Delivery { capacity: usize::MAX, ..Delivery::default() };
        for (group, weight) in weights.iter().filter(|(_, weight)| *weight > 0) {
            let recipients = self.reachable(group).unwrap_or_else(|gap| {
                delivery.gap = Some(gap);
                Vec::new()
            });
            delivery.capacity = delivery.capacity.min(recipients.len() * total as usize / *weight as usize);
            delivery.recipients.extend(recipients);
        }
        delivery
    }

    fn reachable(&self, arn: &str) -> Result<Vec<Recipient>, String> {
        let scope = self.scope;
        let (arn, group) = scope.elb.groups.get_key_value(arn).ok_or_else(|| format!("{arn} does not exist"))?;
        let find = || {
            let mut healthy = group.targets.values().filter(|target| target.health == Health::Healthy).peekable();
            if healthy.peek().is_none() {
                return Err(format!("{arn} has no healthy task"));
            }
            let answers = |target: &&Target| scope.elb.reaches(scope.ec2, arn, &target.revision.network, target.port);
            let recipients =
                Vec::from_iter(healthy.filter(answers).map(|it| Recipient { revision: it.revision.clone() }));
            if recipients.is_empty() {
                return Err(format!("security groups keep the load balancer from the tasks in {arn}"));
            }
            Ok(recipients)
        };
        self.reachable.borrow_mut().entry(arn.clone()).or_insert_with(find).clone()
    }

    /// The ARN of the load balancer with this DNS name.
    pub fn balancer(&self, dns_name: &str) -> Option<&'a str> {
        let mut balancers = self.scope.elb.balancers.iter();
        let found = balancers.find(|(_, it)| it.description.text("DNSName").eq_ignore_ascii_case(dns_name));
        found.map(|(arn, _)| arn.as_str())
    }

    pub fn listener(&self, arn: &str) -> Option<Listener<'a>> {
        let listener = self.scope.elb.listeners.get(arn)?;
        Some(Listener {
            balancer_dns_name: self.scope.elb.balancers.get(&listener.balancer)?.description.text("DNSName"),
            is_https: listener.settings["Protocol"] == "HTTPS",
        })
    }
}

//! Certificates, routes, logins, network load balancers and Service Connect. Each test runs under all invariants, and
//! under the policy that `iam-policy` prints.

mod balancers;
mod certificates;
mod connect;
mod logins;
mod redirects;
mod returns;
mod routes;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use sandbox::aws::audit::{Delivery, Request, View};

use crate::harness::*;
use crate::invariants::{INTERNET, SERVICE_TAG};
use crate::simulation::{Simulation, SimulationSetup};

const WEB: &str = "default/web";
const ISSUING: &str = "dns: {issueCertificates: true}";
const CERTIFIED: &str = "loadBalancers: [{name: public, certificateArns: [$CERTIFICATE_A]}]";

async fn start(environment: &str) -> Simulation {
    let sim = SimulationSetup::default().start().await;
    sim.t.enforce_iam_policy("--installation-id sandbox").await;
    sim.environment("default", environment).await;
    sim
}

fn routes(routes: &str) -> Value {
    format!("routes: [{routes}]").into_value()
}

fn with_image(mut spec: Value, image: &str) -> Value {
    spec["containers"] = json!([{"name": "web", "image": image, "ports": [{"name": "http", "containerPort": 8080}]}]);
    spec
}

/// From the internet to a URL, whose scheme may be `tcp` or `udp` too.
fn get(url: &str) -> Request {
    let (scheme, rest) = url.split_once("://").unwrap();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = authority.split_once(':').unwrap_or((authority, if scheme == "https" { "443" } else { "80" }));
    let path = if path.is_empty() { "/" } else { path };
    Request { is_udp: scheme == "udp", ..Request::get(INTERNET, host, port.parse().unwrap(), path) }
}

/// Such as `default/web over TLS after a login`, or what happens instead.
fn describe(aws: &View, delivery: Delivery) -> String {
    if let Some(instead) = delivery.answer.or(delivery.gap) {
        return instead;
    }
    let mut owners =
        delivery.recipients.iter().map(|it| aws.tag(it.service(), SERVICE_TAG).unwrap_or("nobody")).unique();
    let remarks = [
        (delivery.is_over_tls, " over TLS"),
        (delivery.is_untrusted, " with the wrong certificate"),
        (delivery.login.is_some(), " after a login"),
    ];
    let remarks = remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark).join("");
    let path = delivery.rewritten_path.map_or(String::new(), |path| format!(" as {path}"));
    format!("{}{remarks}{path}", owners.join(", "))
}

/// Each different thing that a probe has found, in order.
struct Findings(Arc<Mutex<Vec<String>>>);

impl Findings {
    fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

impl Simulation {
    fn fetch(&self, url: &str) -> String {
        self.send(&get(url))
    }

    fn send(&self, request: &Request) -> String {
        self.t.aws.view(|aws| describe(aws, aws.send(request)))
    }

    /// Runs a probe now, and after every change in AWS.
    fn follow(&self, probe: impl Fn(&View) -> String + Send + 'static) -> Findings {
        let found = Arc::new(Mutex::new(vec![self.t.aws.view(&probe)]));
        let findings = Findings(found.clone());
        self.t.aws.audit(move |aws, _| {
            let (finding, mut found) = (probe(aws), found.lock());
            if found.last() != Some(&finding) {
                found.push(finding);
            }
        });
        findings
    }

    fn follow_url(&self, url: &str) -> Findings {
        let request = get(url);
        self.follow(move |aws| describe(aws, aws.send(&request)))
    }

    fn owned(&self, kind: &str) -> Vec<Resource> {
        let is_ours = |it: &&Resource| it.kind == kind && it.tags.contains_key(crate::invariants::ENVIRONMENT_TAG);
        self.t.aws.snapshot().iter().filter(is_ours).cloned().collect()
    }

    /// Makes a call behind the operator's back, and waits until it has had time to repair that.
    async fn drift(&self, service: &str, action: &str, params: Value) {
        for object in self.objects() {
            self.invariants.excuses(|it| it.touch(&crate::invariants::name_of(&object)));
        }
        self.t.call(service, action, params).await;
        self.disturb_unseen();
        self.rest().await;
    }

    /// Fails unless `Ready` has this reason once the operator has come to rest, and its status has this text.
    async fn assert_outcome(&self, name: &str, reason: &str, text: &str) {
        let (found, state) = (self.outcome(name).await, self.state(name));
        assert!(found == reason && state.mentions(text), "expected {reason} and {text:?}: {:#?}", state.conditions());
    }
}

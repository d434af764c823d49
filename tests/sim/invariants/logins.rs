//! Part of invariant 3: a request that every spec in force keeps behind a login reaches no task without one.

use sandbox::aws::audit::{Request, View};

use super::addresses::{self, Address, Balancer};
use super::history::Version;
use super::{Excuses, Moment, Verdict, owner};
use crate::harness::*;

/// Whether a spec lets a request in without a login. A route on another load balancer closes nothing on this one.
fn is_open(aws: &View, version: &Version, balancer: &Balancer, request: &Request) -> bool {
    let routes = items(&version.spec["routes"]);
    let is_on_it = |route: &&Value| addresses::balancer_of(aws, route, &version.environment).as_ref() == Some(balancer);
    is_closest_open(routes.iter(), request) || is_closest_open(routes.iter().filter(is_on_it), request)
}

/// Whether the closest of some routes forwards a request without a login.
fn is_closest_open<'a>(routes: impl Iterator<Item = &'a Value>, request: &Request) -> bool {
    let ranked = routes.filter_map(|route| Some((addresses::closeness(route, request)?, route)));
    let closest = ranked.max_by_key(|(closeness, route)| (*closeness, route["auth"].is_null()));
    closest.is_some_and(|(_, route)| route["auth"].is_null() && addresses::forwards(route))
}

pub fn has_any(spec: &Value) -> bool {
    items(&spec["routes"]).iter().any(|route| route["auth"].is_object())
}

pub fn check(moment: &Moment, excuses: &Excuses) -> Verdict {
    for service in moment.history.services.values().filter(|it| excuses.touched_at(&it.name).is_none()) {
        let balancers = moment.history.environments.get(service.environment_name()).map(|it| &it.balancers);
        for version in service.in_force() {
            let guarded = items(&version.spec["routes"]).iter().filter(|route| route["auth"].is_object());
            for address in guarded.flat_map(|route| addresses::of_route(moment.aws, route, &version.environment)) {
                let Address::Direct(balancer, request) = address else { continue };
                let dns_name = match &balancer {
                    Balancer::Own(name) => balancers.and_then(|all| all.get(name)),
                    Balancer::Existing(dns_name) => Some(dns_name),
                };
                let is_meant = service.in_force().any(|it| is_open(moment.aws, it, &balancer, &request));
                let Some(dns_name) = dns_name.filter(|_| !is_meant) else {
                    continue;
                };
                for port in [request.port, 80, 443] {
                    let request = Request { port, ..request.clone() };
                    let delivery = moment.aws.send_to(dns_name, &request);
                    let arrives =
                        delivery.recipients.iter().any(|it| owner(moment.aws, it.service()) == Some(&service.name));
                    if arrives && delivery.login.is_none() {
                        return Err(format!("{} gets {request} without a login", service.name));
                    }
                }
            }
        }
    }
    Ok(())
}

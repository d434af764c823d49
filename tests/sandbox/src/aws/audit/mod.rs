//! A read-only view of one region, for checks that run after every change.
//!
//! It follows imagined requests to the tasks that would answer them, and evaluates roles and security groups.

mod access;
mod connect;
mod dns;
mod requests;
mod routes;
mod rules;
mod workloads;

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::Value;

pub use self::{
    access::{Ingress, Role, Source, policy_allows},
    requests::{Delivery, Listener, Recipient, Request},
    workloads::{LogGroup, Run, Service, Task},
};
use super::{Resource, dispatch::Cause, snapshot, state::Scope};

pub struct View<'a> {
    scope: &'a Scope<'a>,
    /// By target group, the tasks that it can send to. Many requests end at the same one.
    reachable: RefCell<BTreeMap<String, Result<Vec<Recipient>, String>>>,
}

/// What has just happened.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Write {
        service: &'a str,
        action: &'a str,
        params: &'a Value,
        by_test: bool,
    },
    /// Tasks, deployments or load balancers have moved on.
    Clock,
    /// A test has changed what an image does.
    Script,
}

impl Change<'_> {
    /// Whether a request could now end elsewhere.
    pub fn may_move_traffic(&self) -> bool {
        match *self {
            Self::Write { service: "ecs", action, .. } => action.ends_with("Service") || action.starts_with("Stop"),
            Self::Write { service, .. } => matches!(service, "elbv2" | "ec2" | "route53" | "servicediscovery"),
            Self::Clock | Self::Script => true,
        }
    }
}

pub type Observer = Box<dyn FnMut(&View, Change) + Send>;

/// What the checks of one region remember.
#[derive(Default)]
pub struct Audit {
    pub observers: Vec<Observer>,
    answers: dns::Answers,
    routes: routes::Routes,
}

pub(super) fn after_change(scope: &mut Scope, cause: Cause) {
    let change = match cause {
        Cause::Write(request) => Change::Write {
            service: request.service.name(),
            action: &request.action,
            params: &request.params,
            by_test: request.caller.is_none(),
        },
        Cause::Clock => Change::Clock,
        Cause::Script => Change::Script,
    };
    if matches!(change, Change::Write { service: "route53", .. }) {
        scope.audit.answers.update(scope.zones);
    }
    let mut routes = std::mem::take(&mut scope.audit.routes);
    let mut observers = std::mem::take(&mut scope.audit.observers);
    let view = View::of(scope);
    let gaps = routes.check(&view, change);
    observers.iter_mut().for_each(|observer| observer(&view, change));
    scope.violations.extend(gaps);
    scope.audit.routes = routes;
    scope.audit.observers = observers;
}

impl<'a> View<'a> {
    pub(super) fn of(scope: &'a Scope<'a>) -> Self {
        Self { scope, reachable: RefCell::default() }
    }

    /// Of any resource but a role, by its ARN or id.
    pub fn tag(&self, id: &str, key: &str) -> Option<&'a str> {
        self.scope.tags.of(id).get(key).map(String::as_str)
    }

    /// As a snapshot has them, of one service of AWS or of all. Unlike the rest of the view, this is costly.
    pub fn resources(&self, service: Option<&str>) -> Vec<Resource> {
        snapshot::collect(self.scope, service)
    }
}

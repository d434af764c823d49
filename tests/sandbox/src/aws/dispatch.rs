//! Hands a call to its service, and lets the other services see what a write means for them.

use std::time::Duration;

use super::{
    acm, alarms,
    audit::after_change,
    autoscaling, discovery, ec2, ecs, elb,
    emulator::Emulator,
    error::{NOT_EMULATED, Result},
    events, iam, json, logs, queues,
    request::{Request, Service},
    route53, secrets, ssm, stacks,
    state::Scope,
    sts, tags, waf,
};

/// Why the state has changed.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Write(&'a Request),
    Clock,
    /// A test has changed what an image does.
    Script,
}

/// Answers with whole listings, which the server cuts into pages. A read sees the state as it was `lag` ago.
pub fn dispatch(emulator: &Emulator, request: &Request, lag: Duration) -> Result {
    let mut result = if request.service == Service::Sts {
        sts::handle(emulator, request)
    } else if request.is_write() {
        emulator.change(&request.place, |scope| write(scope, request))
    } else {
        emulator.state.lock().read(&request.place, lag, |scope| handle(scope, request))
    };
    match &mut result {
        Ok(reply) => json::drop_nulls(reply),
        Err(error) if error.code == NOT_EMULATED => emulator.violation(error.message.clone()),
        Err(_) => {}
    }
    result
}

fn handle(scope: &mut Scope, request: &Request) -> Result {
    match request.service {
        Service::Acm => acm::handle(scope, request),
        Service::Autoscaling => autoscaling::handle(scope, request),
        Service::CloudFormation => stacks::handle(scope, request),
        Service::CloudWatch => alarms::handle(scope, request),
        Service::Discovery => discovery::handle(scope, request),
        Service::Ec2 => ec2::handle(scope, request),
        Service::Ecs => ecs::handle(scope, request),
        Service::Elb => elb::handle(scope, request),
        Service::Events => events::handle(scope, request),
        Service::Iam => iam::handle(scope, request),
        Service::Logs => logs::handle(scope, request),
        Service::Route53 => route53::handle(scope, request),
        Service::Secrets => secrets::handle(scope, request),
        Service::Sqs => queues::handle(scope, request),
        Service::Ssm => ssm::handle(scope, request),
        Service::Tagging => tags::index(scope, request),
        Service::Waf => waf::handle(scope, request),
        Service::Sts => unreachable!("STS belongs to no one account"),
    }
}

pub fn write(scope: &mut Scope, request: &Request) -> Result {
    let reply = handle(scope, request)?;
    // Only these can make a healthy task unreachable, and looking at every task is dear.
    if is_wiring(request) && request.starts_with(&["Revoke", "SetSecurityGroups", "SetSubnets"]) {
        scope.ecs.wake_all();
    } else if request.service == Service::Elb {
        ecs::wake_for_health_checks(scope, request);
    }
    events::log_call(scope, request);
    after_change(scope, Cause::Write(request));
    Ok(reply)
}

fn is_wiring(request: &Request) -> bool {
    matches!(request.service, Service::Ec2 | Service::Elb)
}

//! What the autoscaler follows, and when.

use itertools::Itertools;

use crate::api::{Autoscaling, EcsServiceSpec, Route};
use crate::model::Problems;
use crate::model::problem::choices;
use crate::model::schedule::Schedule;

/// CloudWatch's limit.
const MAX_DIMENSIONS: usize = 30;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    let Some(scaling) = &spec.autoscaling else {
        return;
    };
    if let Some(requests) = &scaling.requests {
        problems.take("spec.autoscaling.requests.route", check_route(spec, requests.route.as_deref()));
    }
    if let Some(time) = &scaling.response_time {
        problems.take("spec.autoscaling.responseTime.route", check_route(spec, time.route.as_deref()));
    }
    for name in scaling.queues().map(|(_, queue)| &queue.name).duplicates() {
        problems.add("spec.autoscaling.additionalQueues", format!("the queue {name} is named twice"));
    }
    metrics(scaling, problems);
    schedules(scaling, problems);
}

fn check_route(spec: &EcsServiceSpec, named: Option<&str>) -> Result<(), String> {
    let has_requests =
        |route: &&Route| route.load_balancer().is_some() && route.forwards() && route.network_protocol().is_none();
    let routes = || spec.routes.iter().filter(has_requests).map(|route| route.name());
    match routes().filter(|name| named.is_none_or(|wanted| wanted == *name)).count() {
        1 => Ok(()),
        _ => Err(format!(
            "name a route through one of the environment's load balancers that forwards HTTP requests; {}",
            choices(routes())
        )),
    }
}

fn metrics(scaling: &Autoscaling, problems: &mut Problems) {
    for (index, metric) in scaling.metrics.iter().enumerate() {
        let field = format!("spec.autoscaling.metrics[{index}]");
        if metric.target <= 0.0 {
            problems.add(format!("{field}.target"), "it has to be above 0");
        }
        let dimensions = metric.dimensions.clone().unwrap_or_default();
        let has_blank = dimensions.iter().any(|(name, value)| name.trim().is_empty() || value.trim().is_empty());
        if has_blank || dimensions.len() > MAX_DIMENSIONS {
            let why = format!("a metric has at most {MAX_DIMENSIONS}, each with a name and a value");
            problems.add(format!("{field}.dimensions"), why);
        }
        if scaling.metrics[..index].iter().any(|earlier| earlier.identity() == metric.identity()) {
            problems.add(field, "an earlier item has the same metric and statistic");
        }
    }
}

fn schedules(scaling: &Autoscaling, problems: &mut Problems) {
    for (index, given) in scaling.schedules.iter().enumerate() {
        let field = format!("spec.autoscaling.schedules[{index}]");
        match Schedule::new(&field, &given.schedule, given.time_zone.as_deref()) {
            Ok(schedule) => {
                problems.take(format!("{field}.schedule"), schedule.aws_expression());
            }
            Err(found) => problems.add_all(found),
        }
        let (least, most) = scaling.bounds_of(given);
        if least > most {
            problems.add(field, format!("it would have at least {least} tasks and at most {most}; set both bounds"));
        }
    }
}

//! `count`: how many tasks run, on which capacity, and what scales them.

use std::iter;

use itertools::Itertools;

use super::field::Field;
use super::messaging::MAIN_QUEUE;
use super::workload::{Type, Workload};
use crate::api::{Autoscaling, CapacityProvider, EcsServiceSpec, QueueScaling, RequestScaling, ResponseTimeScaling};

pub fn apply(workload: &Workload, spec: &mut EcsServiceSpec) {
    let count = workload.get("count");
    if !count.is_map() {
        spec.replicas = count.number().or(Some(1));
    } else if !count.is_on() {
        count.take();
        spec.replicas = Some(1);
    } else if let Some(replicas) = count.get("spot").number() {
        spec.replicas = Some(replicas);
        spec.capacity_provider_strategy = spot_beyond(0);
    } else {
        let range = count.get("range").required();
        let (min_replicas, max_replicas) = bounds(&range).unwrap_or_default();
        if let Some(first) = range.option("spot_from").number() {
            // Copilot puts every task on Spot if that starts below the range.
            spec.capacity_provider_strategy = spot_beyond(if first < min_replicas { 0 } else { first - 1 });
        }
        spec.autoscaling =
            Some(Box::new(Autoscaling { min_replicas, max_replicas, ..targets(workload, &count, spec) }));
    }
}

fn bounds(range: &Field) -> Option<(i32, i32)> {
    if range.is_map() {
        return range.get("min").required().number().zip(range.get("max").required().number());
    }
    range.parse("a range such as 1-10", |text| {
        let (min, max) = text.split_once('-')?;
        min.trim().parse().ok().zip(max.trim().parse().ok())
    })
}

/// Spot for all tasks but the first few.
fn spot_beyond(on_demand: i32) -> Vec<CapacityProvider> {
    let spot = CapacityProvider { capacity_provider: "FARGATE_SPOT".into(), weight: Some(1), base: None };
    let base = CapacityProvider { capacity_provider: "FARGATE".into(), weight: Some(0), base: Some(on_demand) };
    if on_demand > 0 { vec![spot, base] } else { vec![spot] }
}

fn targets(workload: &Workload, count: &Field, spec: &EcsServiceSpec) -> Autoscaling {
    let mut metrics = Vec::new();
    let mut metric = |key| {
        let field = count.get(key);
        metrics.extend(field.is_set().then(|| field.clone()));
        field
    };
    let mut scaling = Autoscaling {
        cpu_percent: metric("cpu_percentage").short_for("value").number(),
        memory_percent: metric("memory_percentage").short_for("value").number(),
        ..Default::default()
    };
    if workload.r#type == Type::Worker {
        let mut queues = queues(workload, &metric("queue_delay")).into_iter();
        scaling.queue = queues.next();
        scaling.additional_queues = queues.collect();
    } else if let Some(main) = spec.routes.first().filter(|route| route.network_protocol().is_none()) {
        // Copilot measures only the main rule's target group.
        let route = (spec.routes.len() > 1).then(|| main.name().to_owned());
        let per_target = metric("requests").short_for("value").number();
        scaling.requests = per_target.map(|per_target| RequestScaling { per_target, route: route.clone() });
        let time = metric("response_time").short_for("value").duration();
        let milliseconds = time.map(|time| time.as_millis().try_into().unwrap_or(i32::MAX));
        scaling.response_time = milliseconds.map(|milliseconds| ResponseTimeScaling { milliseconds, route });
    } else {
        for key in ["requests", "response_time"] {
            count.get(key).not_carried("it is measured on the rule of `http`, and there is none");
        }
    }
    scaling.scale_in_cooldown_seconds = cooldown(count, &metrics, "in", 120);
    scaling.scale_out_cooldown_seconds = cooldown(count, &metrics, "out", 60);
    scaling
}

/// Each of the worker's queues is held at the backlog that one task clears within the acceptable latency.
fn queues(workload: &Workload, delay: &Field) -> Vec<QueueScaling> {
    if !delay.is_set() {
        return Vec::new();
    }
    let latency = delay.get("acceptable_latency").required().duration().unwrap_or_default();
    let processing = delay.get("msg_processing_time").required();
    let Some(each) = processing.duration().filter(|time| !time.is_zero()) else {
        processing.fail("it has to be above zero");
        return Vec::new();
    };
    let messages_per_task = latency.as_nanos().div_ceil(each.as_nanos()).try_into().unwrap_or(i32::MAX);
    let logical_ids = iter::once(MAIN_QUEUE).chain(workload.topic_queues.iter().map(|(_, id)| id.as_str()));
    let queue = |logical_id| QueueScaling {
        name_from: Some(workload.stack.resource(logical_id).into()),
        messages_per_task,
        ..Default::default()
    };
    logical_ids.map(queue).collect()
}

/// Copilot has a cooldown for each metric. Here they share one, which is the longest.
fn cooldown(count: &Field, metrics: &[Field], direction: &str, default: i32) -> Option<i32> {
    let of = |field: &Field| field.option("cooldown").get(direction).seconds();
    let general = of(count).unwrap_or(default);
    let all = metrics.iter().map(|metric| of(metric).unwrap_or(general)).collect_vec();
    let longest = *all.iter().max()?;
    if !all.iter().all_equal() {
        count.changed(format!("its metrics share one cooldown for scaling {direction}, the longest: {longest}s"));
    }
    Some(longest)
}

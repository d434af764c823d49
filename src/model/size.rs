//! The CPU and memory of a task.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Problems;
use super::connect::{PROXY_CPU, PROXY_MEMORY};
use super::problem::choices;
use crate::api::{EcsServiceSpec, units};

/// CPU units and MiB. Outside Fargate either may be left to the containers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
}

/// Every size that Fargate offers, the smallest first.
fn fargate_sizes() -> impl Iterator<Item = (u32, u32)> {
    let ranges = [
        (256, 1, 2, 1),
        (512, 1, 4, 1),
        (1024, 2, 8, 1),
        (2048, 4, 16, 1),
        (4096, 8, 30, 1),
        (8192, 16, 60, 4),
        (16384, 32, 120, 8),
        (32768, 60, 120, 60),
        (32768, 244, 244, 1),
    ];
    let whole = ranges
        .into_iter()
        .flat_map(|(cpu, from, to, step)| (from..=to).step_by(step).map(move |gib| (cpu, gib * 1024)));
    std::iter::once((256, 512)).chain(whole)
}

/// A Pod may ask for `300m`, but that is no whole number of ECS's units.
fn check_whole_cpu(given: &IntOrString) -> Result<(), Problems> {
    let Some(exact) = units::exact_cpu_units(given).filter(|units| units.fract() > 0.0) else {
        return Ok(());
    };
    let (below, above): (Vec<_>, Vec<_>) =
        fargate_sizes().map(|(cpu, _)| cpu).dedup().partition(|cpu| f64::from(*cpu) < exact);
    let nearest = below.last().into_iter().chain(above.first()).map(|cpu| format!("{}m", cpu * 1000 / 1024));
    let (given, nearest) = (units::text(given), nearest.format(" or "));
    let message =
        format!("{given} is {exact:.1} CPU units (1024 to a vCPU), and ECS takes only whole ones; use {nearest}");
    Err(Problems::one("spec.cpu", message))
}

pub fn of(spec: &EcsServiceSpec) -> Result<Size, Problems> {
    spec.cpu.iter().try_for_each(check_whole_cpu)?;
    let mut problems = Problems::default();
    let mut read = |field, value: &Option<IntOrString>, parse: fn(&IntOrString) -> Option<u32>, examples| {
        let value = value.as_ref()?;
        problems
            .take(field, parse(value).ok_or_else(|| format!("cannot read {:?}; write {examples}", units::text(value))))
    };
    let cpu = read("spec.cpu", &spec.cpu, units::cpu_units, "whole ECS units (256) or vCPUs (1, \"0.5\", 500m)");
    let memory = read("spec.memory", &spec.memory, units::memory_mib, "whole MiB (512) or 512Mi, 2Gi, \"2 GB\"");
    let given = problems.or(Size { cpu, memory })?;

    let total =
        |amounts: Vec<i32>| amounts.into_iter().fold(0u32, |sum, amount| sum.saturating_add(amount.unsigned_abs()));
    let containers = || spec.containers.iter();
    let least_cpu = total(containers().filter_map(|container| container.cpu).collect());
    let reserved =
        total(containers().filter_map(|container| container.memory_reservation.or(container.memory)).collect());
    let least_memory =
        reserved.max(total(containers().filter_map(|container| container.memory).max().into_iter().collect()));
    for (field, given, least) in [("spec.cpu", cpu, least_cpu), ("spec.memory", memory, least_memory)] {
        if let Some(given) = given.filter(|given| *given < least) {
            return Err(Problems::one(field, format!("{given} is less than the {least} that the containers ask for")));
        }
    }

    let has_proxy = spec.service_connect.is_some();
    let limits = total(containers().filter_map(|container| container.memory).collect());
    if let Some(memory) = memory.filter(|memory| has_proxy && *memory <= limits) {
        let why = format!(
            "{memory} leaves no room for the proxy of Service Connect; add {PROXY_MEMORY} to the containers' {limits}"
        );
        return Err(Problems::one("spec.memory", why));
    }
    let least_memory = if has_proxy { least_memory.max(limits.saturating_add(1)) } else { least_memory };

    if spec.on_fargate() {
        let family = spec.runtime_platform.as_ref().and_then(|platform| platform.operating_system_family.as_deref());
        let windows = family.is_some_and(|family| family.starts_with("WINDOWS"));
        // The containers keep what they would have had without the proxy, as far as the given size allows.
        let roomy_cpu = if cpu.is_some() { least_cpu } else { least_cpu.max(256).saturating_add(PROXY_CPU) };
        let roomy_memory =
            if memory.is_some() { least_memory } else { least_memory.max(512).saturating_add(PROXY_MEMORY) };
        if has_proxy && let Ok(roomy) = on_fargate(given, windows, roomy_cpu, roomy_memory) {
            return Ok(roomy);
        }
        return on_fargate(given, windows, least_cpu, least_memory);
    }
    if let Some(cpu) = cpu.filter(|cpu| !(128..=196_608).contains(cpu)) {
        let message = format!("ECS takes 128 to 196608 CPU units (192 vCPUs), not {cpu}");
        return Err(Problems::one("spec.cpu", message));
    }
    // ECS wants a memory figure on the task or on every container.
    let unsized_containers =
        containers().filter(|container| container.memory.or(container.memory_reservation).is_none()).count();
    let fallback = (unsized_containers > 0).then(|| least_memory.saturating_add(512));
    let with_proxy = has_proxy.then(|| fallback.unwrap_or(least_memory).saturating_add(PROXY_MEMORY));
    Ok(Size { cpu, memory: memory.or(with_proxy).or(fallback) })
}

fn on_fargate(given: Size, windows: bool, least_cpu: u32, least_memory: u32) -> Result<Size, Problems> {
    let offered = || fargate_sizes().filter(|(cpu, _)| !windows || (1024..=4096).contains(cpu));
    let with_cpu = || offered().filter(|(cpu, _)| given.cpu.is_none_or(|given| given == *cpu));
    let fits = |(cpu, memory): &(u32, u32)| {
        given.memory.is_none_or(|given| given == *memory) && *cpu >= least_cpu && *memory >= least_memory
    };
    if let Some((cpu, memory)) = with_cpu().find(fits) {
        return Ok(Size { cpu: Some(cpu), memory: Some(memory) });
    }
    let memories = choices(with_cpu().map(|(_, memory)| memory).sorted().dedup());
    let memory = given.memory.unwrap_or(least_memory);
    Err(match given.cpu {
        Some(cpu) if with_cpu().next().is_none() => Problems::one(
            "spec.cpu",
            format!("Fargate has no size with {cpu} CPU units; {}", choices(offered().map(|size| size.0).dedup())),
        ),
        Some(cpu) => Problems::one(
            "spec.memory",
            format!("Fargate has no size with {cpu} CPU units and {memory} MiB; {memories}"),
        ),
        None => Problems::one(
            "spec.memory",
            format!("Fargate has no size with {memory} MiB that fits the containers; {memories}"),
        ),
    })
}

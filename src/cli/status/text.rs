//! A snapshot for people to read.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::phase::Phase;
use super::snapshot::{Health, Node, Schedule, Snapshot, State};
use crate::api::{Kind, Ownership};
use crate::cli::output::{self, BAD, FAINT, GOOD, STRONG, WARNING, escaped, styled};

pub fn tree(snapshot: &Snapshot, time: Timestamp) -> String {
    let title = styled(STRONG, format!("{} {}", snapshot.kind, snapshot.name));
    let mut lines = vec![format!("{title}: {}", verdict(snapshot)), escaped(&snapshot.message).to_string()];
    lines.extend(output::grants(&snapshot.message));
    if snapshot.phase != Phase::Ready
        && let Some(is_available) = snapshot.available
    {
        lines.push(format!("Available: {}", if is_available { styled(GOOD, "yes") } else { styled(BAD, "no") }));
    }
    lines.extend(shift(snapshot, time));
    lines.extend(snapshot.schedule.iter().flat_map(schedule));
    lines.extend(snapshot.scaling_schedule.iter().map(|name| format!("Scaling schedule in force: {}", escaped(name))));
    lines.extend(snapshot.url.iter().map(|url| escaped(url).to_string()));
    for balancer in &snapshot.load_balancers {
        lines.push(format!("Load balancer {}: {}", escaped(&balancer.name), escaped(&balancer.dns_name)));
    }
    let lists =
        [("Images", &snapshot.images), ("New images", &snapshot.new_images), ("Preview", &snapshot.preview_hosts)];
    for (label, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        lines.push(format!("{label}: {}", escaped(list.join(", "))));
    }
    lines.extend(snapshot.warnings.iter().map(|it| format!("{}: {}", styled(WARNING, "warning"), escaped(it))));
    if let Some(failure) = &snapshot.last_failure {
        if !snapshot.message.contains(&failure.message) {
            lines.push(format!("Last failure: {}", escaped(&failure.message)));
        }
        if let Some((group, stream)) = failure.log_group.as_ref().zip(failure.log_stream.as_ref()) {
            lines.push(format!("Its output is in the stream {} of {}", escaped(stream), escaped(group)));
        }
    }
    if !snapshot.resources.is_empty() {
        branch("", &snapshot.resources, "", time, &mut lines);
    }
    lines.extend(snapshot.aws_error.iter().map(|error| format!("\n{}", left_out(error))));
    lines.join("\n")
}

fn shift(snapshot: &Snapshot, time: Timestamp) -> Option<String> {
    let shift = snapshot.shift.as_ref()?;
    let minutes_until = |end: Timestamp| end.duration_since(time).as_secs().max(1).unsigned_abs().div_ceil(60);
    let outlook = match (&shift.expected_end, &shift.expires) {
        (Some(end), _) => format!(", about {}m left", minutes_until(end.0)),
        (_, Some(expires)) => format!(", rolled back at {} unless it is promoted", expires.0),
        _ => String::new(),
    };
    let stage = snapshot.stage.iter().map(|stage| format!(", at the stage {}", escaped(stage))).join("");
    Some(format!("Shift: the new tasks have {}% of the traffic{stage}{outlook}", shift.percent))
}

fn schedule(schedule: &Schedule) -> Vec<String> {
    let mut lines = vec![format!("Schedule: {} ({})", escaped(&schedule.schedule), escaped(&schedule.time_zone))];
    let times = [("Last run", schedule.last), ("Last success", schedule.last_success), ("Next run", schedule.next)];
    lines.extend(times.into_iter().filter_map(|(label, time)| Some(format!("{label}: {}", time?))));
    lines.extend(schedule.active.iter().map(|job| format!("Active: job/{}", escaped(job))));
    lines
}

fn left_out(error: &str) -> String {
    format!("{}: tasks and targets are left out: {}", styled(WARNING, "warning"), escaped(error))
}

fn verdict(snapshot: &Snapshot) -> String {
    let style = match snapshot.phase {
        Phase::Ready => GOOD,
        Phase::Reconciling => WARNING,
        Phase::Stalled => BAD,
    };
    match snapshot.reason == snapshot.phase.to_string() {
        true => styled(style, snapshot.phase).to_string(),
        false => styled(style, format!("{} ({})", snapshot.phase, snapshot.reason)).to_string(),
    }
}

fn branch(line: &str, children: &[Node], indent: &str, time: Timestamp, lines: &mut Vec<String>) {
    lines.push(line.into());
    // Status lists subnets one by one, and a line for each would bury the rest.
    let (subnets, others): (Vec<_>, Vec<_>) = children.iter().partition(|it| it.kind == Kind::Subnets.to_string());
    let subnets = (!subnets.is_empty())
        .then(|| (format!("Subnets {}", escaped(subnets.iter().map(|it| &it.name).join(", "))), &[][..]));
    let all = others.into_iter().map(|it| (label(it, time), &it.children[..])).chain(subnets).collect_vec();
    for (at, (label, children)) in all.iter().enumerate() {
        let (twig, trunk) = if at + 1 == all.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let line = format!("{}{label}", styled(FAINT, format!("{indent}{twig}")));
        branch(&line, children, &format!("{indent}{trunk}"), time, lines);
    }
}

fn label(node: &Node, time: Timestamp) -> String {
    let mut parts = vec![format!("{} {}", node.kind, styled(STRONG, &node.name))];
    parts.extend(node.state.as_ref().map(state));
    let ownership = node.ownership.filter(|it| *it != Ownership::Owned).map(|it| <&str>::from(it).to_lowercase());
    let aside = ownership
        .into_iter()
        .chain(node.place.clone())
        .chain(node.created.map(|created| age(created, time)))
        .join(", ");
    parts.extend((!aside.is_empty()).then(|| styled(FAINT, format!("({aside})")).to_string()));
    parts.join("  ")
}

fn state(State { health, text }: &State) -> String {
    let (style, sign) = match health {
        Health::Good => (GOOD, '✓'),
        Health::Busy => (WARNING, '…'),
        Health::Bad => (BAD, '✗'),
    };
    format!("{} {}", styled(style, sign), escaped(text))
}

fn age(created: Timestamp, time: Timestamp) -> String {
    match time.duration_since(created).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s old"),
        seconds @ ..7_200 => format!("{}m old", seconds / 60),
        seconds @ ..172_800 => format!("{}h old", seconds / 3_600),
        seconds => format!("{}d old", seconds / 86_400),
    }
}

/// A line for what has changed since `last`, or at first for what is under way.
pub fn progress(last: Option<&Snapshot>, now: &Snapshot, time: Timestamp) -> Vec<String> {
    let mut lines = Vec::new();
    if last.is_none_or(|last| (&last.reason, &last.message) != (&now.reason, &now.message)) {
        lines.push(format!("{}: {}", verdict(now), escaped(&now.message)));
    }
    let step = |it: &Snapshot| it.shift.as_ref().map(|shift| (it.stage.clone(), shift.percent));
    if last.and_then(step) != step(now) {
        lines.extend(shift(now, time));
    }
    if let Some(error) = &now.aws_error
        && last.is_none_or(|last| last.aws_error.is_none())
    {
        lines.push(left_out(error));
    }
    let before = last.map(|last| followed(&last.resources)).unwrap_or_default();
    for (node, new) in followed(&now.resources) {
        let was_so = before.iter().any(|(it, old)| (&it.name, &it.id, *old) == (&node.name, &node.id, new));
        if !was_so && (last.is_some() || new.health != Health::Good) {
            lines.push(format!("  {} {}  {}", node.kind, escaped(&node.name), state(new)));
        }
    }
    let time = time.to_zoned(TimeZone::system()).strftime("%H:%M:%S").to_string();
    lines.into_iter().map(|line| format!("{} {line}", styled(FAINT, &time))).collect()
}

/// The nodes that AWS adds. What the operator says of the others is in its message.
fn followed(nodes: &[Node]) -> Vec<(&Node, &State)> {
    let mut found = Vec::new();
    for node in nodes {
        let is_followed = ["Deployment", "Task", "Target"].contains(&node.kind.as_str());
        if is_followed && let Some(state) = &node.state {
            found.push((node, state));
        }
        found.extend(followed(&node.children));
    }
    found
}

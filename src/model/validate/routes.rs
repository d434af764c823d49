use itertools::Itertools;

use crate::api::{EcsServiceSpec, ProtocolVersion, Route, Strategy};
use crate::model::Problems;
use crate::model::precedence::{self, MAX_PATH_SEGMENTS};
use crate::model::probe::{ProbedPort, probed_port};
use crate::model::{backend, routing};

/// ALB's limit for a condition's value.
const MAX_VALUE: usize = 128;

pub fn check(spec: &EcsServiceSpec, problems: &mut Problems) {
    for name in spec.routes.iter().map(Route::name).duplicates() {
        problems.add("spec.routes", format!("two routes are called {name:?}"));
    }
    for (index, route) in spec.routes_with_previews() {
        for host in routing::hosts(&route) {
            problems.take(route.hosts_field(index), check_host(&host).and(routing::check_not_a_balancer(&host)));
        }
    }
    for (index, route) in spec.routes.iter().enumerate() {
        let field = format!("spec.routes[{index}]");
        if route.forwards() {
            problems.take(format!("{field}.port"), backend::endpoint_of(spec, route));
        }
        if route.target_group_arn.is_some() && !is_bare_attachment(route) {
            problems
                .add(&field, "only the tasks are attached to a targetGroupArn, so set only name and port beside it");
        }
        if let Some(preview) = &route.preview {
            if spec.strategy() == Strategy::Rolling {
                let why = "old and new tasks are apart only under the BlueGreen, Canary and Linear strategies";
                problems.add(format!("{field}.preview"), why);
            }
            if preview.hosts.iter().any(|host| host.starts_with('*')) {
                problems.add(format!("{field}.preview.hosts"), "a wildcard could take the route's own requests");
            }
        }
        let probed = route.health_check.as_ref().and_then(|check| check.path.as_ref());
        if let Some(path) = probed.filter(|path| !path.chars().all(|c| c.is_ascii_graphic())) {
            let fix = "may hold only printable ASCII without spaces; percent-encode the rest";
            problems.add(format!("{field}.healthCheck.path"), format!("{path:?} {fix}"));
        }
        if let Ok(ProbedPort::Dynamic(port)) = probed_port(spec, route) {
            let why = format!(
                "instances are checked on one host port, but each task has {port} on another; give it a hostPort, or check the route's own port"
            );
            problems.add(format!("{field}.healthCheck.port"), why);
        }
        if let Some(codes) = route.health_check.as_ref().and_then(|check| check.success_codes.as_ref()) {
            let version = route.protocol_version.unwrap_or_default();
            problems.take(format!("{field}.healthCheck.successCodes"), check_codes(codes, version));
        }
        for path in &route.paths {
            problems.take(format!("{field}.paths"), check_path(path));
        }
    }
}

fn is_bare_attachment(route: &Route) -> bool {
    Route { name: None, port: None, target_group_arn: None, ..route.clone() } == Route::default()
}

fn check_codes(codes: &str, version: ProtocolVersion) -> Result<(), String> {
    let (kind, least, most) = if version == ProtocolVersion::Grpc { ("gRPC", 0, 99) } else { ("HTTP", 200, 499) };
    let is_allowed = |item: &str| {
        let (from, to) = item.split_once('-').unwrap_or((item, item));
        matches!((from.parse::<u32>(), to.parse::<u32>()), (Ok(from), Ok(to)) if least <= from && from <= to && to <= most)
    };
    if codes.split(',').all(is_allowed) {
        return Ok(());
    }
    Err(format!("{codes:?} is not a list of {kind} codes, or rising ranges of them, from {least} to {most}"))
}

pub(super) fn check_host(host: &str) -> Result<(), String> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && label.trim_matches('-') == label
    };
    let labels = host.strip_prefix("*.").unwrap_or(host).split('.').collect_vec();
    let ends_in_letters = labels.last().is_some_and(|last| last.chars().all(|c| c.is_ascii_alphabetic()));
    if host.len() <= MAX_VALUE && host.contains('.') && labels.iter().all(|label| is_label(label)) && ends_in_letters {
        return Ok(());
    }
    Err(format!(
        "{host:?} is not a name like shop.example.com or *.example.com, of at most {MAX_VALUE} ASCII characters"
    ))
}

fn check_path(path: &str) -> Result<(), String> {
    let longest = MAX_VALUE - "/*".len();
    if path.contains(['*', '?']) {
        Err(format!("{path:?} has a wildcard, but paths are prefixes: /api already matches everything under /api/"))
    } else if !path.starts_with('/')
        || path.contains("//")
        || !path.chars().all(|c| c.is_ascii_alphanumeric() || "_-.$/~\"'@:+&".contains(c))
    {
        Err(format!("{path:?} must start with / and hold only letters, digits and _-.$~\"'@:+& between single slashes"))
    } else if path.len() > longest || precedence::depth(path) > MAX_PATH_SEGMENTS {
        Err(format!("{path:?} has more than {longest} characters or {MAX_PATH_SEGMENTS} segments"))
    } else {
        Ok(())
    }
}

use super::{forbid, one_of};
use crate::api::{EcsEnvironmentSpec, LoadBalancer, StringMap};
use crate::model::arn::Arn;
use crate::model::references::Target;
use crate::model::{Problems, firewall, policy, tags};

pub fn environment(spec: &EcsEnvironmentSpec) -> Result<(), Problems> {
    let mut problems = environment_settings(spec).err().unwrap_or_default();
    check_balancers(spec, &mut problems);
    problems.0.extend(events(spec, spec.account_id.as_deref(), spec.region.as_deref()).err().unwrap_or_default().0);
    problems.or(())
}

/// For an environment in this account and region, as far as those are known. A mistake here holds up no service.
pub fn events(spec: &EcsEnvironmentSpec, account: Option<&str>, region: Option<&str>) -> Result<(), Problems> {
    let Some(events) = &spec.events else {
        return Ok(());
    };
    let field = "spec.events.queueUrl";
    let queue = events.queue().ok_or_else(|| Problems::one(field, "it is not the URL of a queue"))?;
    // Every region's queue has the same name, so SQS would not notice.
    for (what, of_queue, of_environment) in
        [("account", Some(queue.account), account), ("region", queue.region, region)]
    {
        if let Some((of_queue, of_environment)) = of_queue.zip(of_environment)
            && of_queue != of_environment
        {
            let problem = format!("the queue is in the {what} {of_queue}, but the environment is in {of_environment}");
            return Err(Problems::one(field, problem));
        }
    }
    Ok(())
}

pub fn load_balancers(spec: &EcsEnvironmentSpec) -> Result<(), Problems> {
    let mut problems = Problems::default();
    check_balancers(spec, &mut problems);
    problems.or(())
}

/// One of an environment's load balancers, whose mistakes concern only its own users.
pub fn load_balancer(spec: &EcsEnvironmentSpec, name: &str) -> Result<(), Problems> {
    let mut problems = Problems::default();
    if let Some((index, balancer)) = spec.load_balancers.iter().enumerate().find(|(_, it)| it.name == name) {
        check_balancer(index, balancer, &mut problems);
    }
    problems.or(())
}

/// What every service depends on, which is all of an environment but its load balancers and events.
pub fn environment_settings(spec: &EcsEnvironmentSpec) -> Result<(), Problems> {
    let mut problems = Problems::default();
    tags::validate(&spec.tags.clone().unwrap_or_default(), &mut problems);
    if let Some(id) = spec.assume_role.as_ref().and_then(|role| role.external_id.as_ref())
        && !id.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@:/-".contains(c))
    {
        problems.add("spec.assumeRole.externalId", "STS allows only letters, digits and _+=,.@:/-");
    }
    if let Some(discovery) = &spec.discovery
        && !discovery.namespace.split('.').all(|label| (1..=63).contains(&label.len()))
    {
        problems.add("spec.discovery.namespace", "each part between dots has 1 to 63 characters");
    }
    if spec.issues_certificates() && spec.hosted_zone_ids().is_empty() {
        problems.add(
            "spec.dns.issueCertificates",
            "certificates are validated in a public zone; list one in hostedZoneIds",
        );
    }
    if let Some(given) = &spec.policy {
        policy::validate(given, &mut problems);
        if let Some(arn) = &given.permissions_boundary_arn {
            problems.take("spec.policy.permissionsBoundaryArn", Target::Policy.check(arn));
        }
    }
    problems.or(())
}

fn check_balancers(spec: &EcsEnvironmentSpec, problems: &mut Problems) {
    for (index, balancer) in spec.load_balancers.iter().enumerate() {
        check_balancer(index, balancer, problems);
    }
}

fn check_balancer(index: usize, balancer: &LoadBalancer, problems: &mut Problems) {
    let field = format!("spec.loadBalancers[{index}]");
    for cidr in &balancer.allowed_cidrs {
        problems.take(format!("{field}.allowedCidrs"), firewall::cidr(cidr));
    }
    let admits_only_ipv4 = !balancer.allowed_cidrs.is_empty()
        && balancer.security_group_ids.is_empty()
        && balancer.allowed_cidrs.iter().all(|cidr| !cidr.contains(':'));
    let why = "with dualstack, hosts get AAAA records that nobody could reach; add an IPv6 range";
    forbid(problems, &field, [("allowedCidrs", balancer.is_dualstack() && admits_only_ipv4)], why);
    for arn in &balancer.certificate_arns {
        problems.take(format!("{field}.certificateArns"), Target::Certificate.check(arn));
    }
    if let Some(given) = &balancer.attributes {
        attributes(&format!("{field}.attributes"), given, balancer.is_network(), problems);
    }
    if let Some(arn) = &balancer.web_acl_arn {
        let is_regional =
            Arn::parse(arn).is_some_and(|arn| arn.service == "wafv2" && arn.resource.starts_with("regional/webacl/"));
        let why = "it does not have the form arn:…:wafv2:…:regional/webacl/…";
        forbid(problems, &field, [("webAclArn", !is_regional)], why);
        forbid(problems, &field, [("webAclArn", balancer.is_network())], "WAF works only with the type Application");
    }
    if balancer.ssl_policy.as_ref().is_some_and(|policy| !policy.starts_with("ELBSecurityPolicy-")) {
        problems.add(
            format!("{field}.sslPolicy"),
            "name one of ELB's policies, such as ELBSecurityPolicy-TLS13-1-2-2021-06",
        );
    }
    if let Some(existing) = &balancer.existing {
        problems.take(format!("{field}.existing.listenerArns"), existing.load_balancer_arn());
    }
}

fn attributes(field: &str, given: &StringMap, is_network: bool, problems: &mut Problems) {
    if given.len() > 20 {
        problems.add(field, "ELB takes at most 20");
    }
    for (key, value) in given {
        problems.take(format!("{field}[{key:?}]"), check_attribute(key, value, is_network));
        if let Some(logs) = key.strip_suffix(".s3.enabled")
            && value.eq_ignore_ascii_case("true")
            && given.get(&format!("{logs}.s3.bucket")).is_none_or(String::is_empty)
        {
            problems.add(format!("{field}[{key:?}]"), format!("it needs {logs}.s3.bucket"));
        }
    }
}

/// A key that is not known here passes, since ELB keeps adding to them.
fn check_attribute(key: &str, value: &str, is_network: bool) -> Result<(), String> {
    let seconds = |least: u32, most: u32| match value.parse::<u32>() {
        Ok(seconds) if (least..=most).contains(&seconds) => Ok(()),
        _ => Err(format!("{value:?} is not a number of seconds from {least} to {most}")),
    };
    if !(1..=256).contains(&key.len()) || !key.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c)) {
        return Err("a key has at most 256 letters, digits, dots and underscores".into());
    }
    match key {
        _ if value.chars().count() > 1024 => Err("a value has at most 1024 characters".into()),
        _ if is_network
            && ["idle_timeout.", "client_keep_alive.", "routing.http", "waf."].iter().any(|it| key.starts_with(it)) =>
        {
            Err("only an application load balancer has this".into())
        }
        "idle_timeout.timeout_seconds" => seconds(1, 4000),
        "client_keep_alive.seconds" => seconds(60, 604_800),
        "routing.http.desync_mitigation_mode" => one_of(value, &["monitor", "defensive", "strictest"]),
        "routing.http.xff_header_processing.mode" => one_of(value, &["append", "preserve", "remove"]),
        "load_balancing.cross_zone.enabled" if !is_network => one_of(&value.to_lowercase(), &["true"]),
        "dns_record.client_routing_policy" | "secondary_ips.auto_assigned.per_subnet" if !is_network => {
            Err("only a network load balancer has this".into())
        }
        _ if key.ends_with(".enabled") || key == "ipv6.deny_all_igw_traffic" => {
            one_of(&value.to_lowercase(), &["true", "false"])
        }
        _ => Ok(()),
    }
}

impl crate::api::ExistingLoadBalancer {
    /// The load balancer that all the listeners belong to, which their ARNs spell out.
    pub fn load_balancer_arn(&self) -> Result<String, String> {
        let mut balancers = self.listener_arns.iter().map(|arn| {
            let is_listener = Arn::parse(arn).is_some_and(|arn| arn.resource.starts_with("listener/app/"));
            let parent = arn
                .rsplit_once('/')
                .filter(|_| is_listener)
                .map(|(parent, _)| parent.replacen(":listener/", ":loadbalancer/", 1));
            parent.ok_or_else(|| format!("{arn:?} is not the ARN of an application load balancer's listener"))
        });
        let first = balancers.next().unwrap_or_else(|| Err("name a listener".into()))?;
        balancers.try_fold(first, |first, next| match next? == first {
            true => Ok(first),
            false => Err("the listeners belong to several load balancers".into()),
        })
    }
}

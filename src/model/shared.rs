//! The stack of an environment: the union of what its services need.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::certificates::{self, IssuedName, Names};
use super::environment::{ExistingBalancer, Placement, ResolvedEnvironment};
use super::needs::{ListenerNeed, User};
use super::redirects::Demand;
use super::stack::{Id, Node, Output, Stack};
use super::wanted::{self, DEFAULT_SSL_POLICY, Source, Want, listener_id};
use super::{firewall, network, tags, validate};
use crate::api::{ConditionDetail, IpAddressType, Kind, LoadBalancer, Ownership, Protocol, Reason, Scheme, Transport};

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";

/// What the stack takes from AWS as it is now. Load balancers are known by their names there.
#[derive(Default)]
pub struct Observed {
    /// The listeners that exist. One that is no longer needed stays reachable until it is gone.
    pub open_ports: BTreeMap<String, BTreeSet<(Transport, i32)>>,
    /// The certificates that the environment is to have.
    pub certificates: Vec<Issuance>,
    /// By name, the ARN of the issued certificate that serves it.
    pub serving: BTreeMap<String, String>,
    /// Why the environment's certificates are not known, if they are not.
    pub unreadable: Option<wanted::Held>,
    pub redirects: BTreeMap<String, Demand>,
}

pub struct Issuance {
    pub names: Names,
    pub token: Option<String>,
    /// By domain, the name and value of the record that validates it.
    pub records: BTreeMap<String, (String, String)>,
}

/// The names that these services need certificates for.
pub fn issued_names(users: &[User]) -> BTreeSet<IssuedName> {
    users.iter().flat_map(issued_for).cloned().collect()
}

fn issued_for(user: &User) -> impl Iterator<Item = &IssuedName> {
    user.needs.iter().flat_map(|needs| needs.balancers.values()).flat_map(|balancer| balancer.issued())
}

/// A value with the services that need it, each known by its position.
type Used<T> = (T, BTreeSet<usize>);

#[derive(Default)]
struct Union<'a> {
    subnets: BTreeSet<String>,
    /// By their names in the environment and in AWS.
    balancers: BTreeMap<(&'a str, &'a str), BalancerUnion<'a>>,
    records: BTreeMap<&'a str, RecordUnion<'a>>,
    namespaces: BTreeMap<&'a str, BTreeSet<usize>>,
}

#[derive(Default)]
struct BalancerUnion<'a> {
    listeners: BTreeMap<i32, Used<ListenerNeed>>,
    /// For someone else's, what each revision knows of it.
    existing: Vec<&'a ExistingBalancer>,
    users: BTreeSet<usize>,
}

#[derive(Default)]
struct RecordUnion<'a> {
    /// Of each user, the name in AWS of the load balancer that it serves the host on.
    targets: BTreeMap<usize, &'a str>,
    zone_ids: Vec<String>,
}

impl<'a> Union<'a> {
    fn of(users: &'a [User]) -> Self {
        let mut union = Self::default();
        for (user, needs) in
            users.iter().enumerate().flat_map(|(at, user)| user.needs.iter().map(move |needs| (at, needs)))
        {
            union.subnets.extend(needs.subnets.iter().cloned());
            for (name, balancer) in &needs.balancers {
                let known = union.balancers.entry((name, &balancer.name_in_aws)).or_default();
                known.users.insert(user);
                known.existing.extend(&balancer.existing);
                for (port, need) in &balancer.listeners {
                    let (listener, users) =
                        known.listeners.entry(*port).or_insert_with(|| (need.clone(), BTreeSet::new()));
                    listener.certificates.extend(need.certificates.iter().cloned());
                    listener.issued.extend(need.issued.iter().cloned());
                    users.insert(user);
                }
            }
            // The revision that serves comes first, so a record moves only once the new one does.
            for (host, record) in &needs.records {
                let known = union.records.entry(host).or_default();
                let target = needs.target_of(host).map_or("", String::as_str);
                if *known.targets.entry(user).or_insert(target) == target {
                    known.zone_ids = known.zone_ids.iter().chain(&record.zone_ids).unique().cloned().collect();
                }
            }
            for namespace in needs.namespaces() {
                union.namespaces.entry(namespace).or_default().insert(user);
            }
        }
        union
    }
}

/// Provides for `users`. `everyone` also has those whose needs the policy denies, but whose tasks run on.
pub fn stack(environment: &ResolvedEnvironment, users: &[User], everyone: &[User], observed: &Observed) -> Stack {
    let user_tags = environment.spec.tags.clone().unwrap_or_default();
    let mut stack =
        Stack { tags: tags::managed(&environment.owner, &user_tags), ..Stack::empty(environment.owner.clone()) };
    if users.is_empty() {
        return stack;
    }
    let mut union = Union::of(users);
    let placement = environment.placement();

    match environment.has_existing_cluster() {
        true => add_existing_cluster(&mut stack, &placement),
        false => stack.share(Kind::Cluster, &placement.cluster, wanted::Cluster::of(environment.spec.cluster.as_ref())),
    }
    .used_by(users.len());

    add_certificates(&mut stack, users, observed);
    for ((name, _), used) in &union.balancers {
        for existing in used.existing.iter().dedup() {
            add_existing_balancer(&mut stack, existing, &used.listeners.keys().copied().collect_vec())
                .used_by(used.users.len());
        }
        if !used.existing.is_empty() {
            continue;
        }
        match place_balancer(environment, name, everyone) {
            Ok((balancer, subnets)) => {
                union.subnets.extend(subnets.iter().cloned());
                add_balancer(&mut stack, environment, &balancer, subnets, used, observed);
            }
            Err(problem) => {
                union
                    .subnets
                    .extend(environment.placed.get(*name).into_iter().flat_map(|placed| placed.subnets.clone()));
                hold_balancer(&mut stack, environment, name, used, problem);
            }
        }
    }
    for (host, RecordUnion { targets, zone_ids }) in &union.records {
        let load_balancer = Id::new(Kind::LoadBalancer, targets.values().next().copied().unwrap_or_default());
        let is_in_transit = !targets.values().all_equal() || !targets.keys().any(|user| users[*user].is_rolled_out);
        let serves = |user: &User| {
            user.is_serving && user.needs.first().and_then(|needs| needs.target_of(host)) == Some(&load_balancer.name)
        };
        let is_adopted = environment.spec.adopts_record(host);
        let is_served = targets.keys().all(|user| serves(&users[*user]));
        let address_type = stack.want::<wanted::LoadBalancer>(&load_balancer).and_then(|it| it.address_type);
        let has_ipv6 = address_type == Some(IpAddressType::Dualstack);
        for (id, record) in wanted::DnsRecord::all(host, zone_ids, &load_balancer) {
            let record = wanted::DnsRecord { is_in_transit, is_adopted, is_served, has_ipv6, ..record };
            stack.push(Ownership::Shared, id, record.into()).used_by(targets.len());
        }
    }
    for (name, users) in &union.namespaces {
        stack.share(Kind::Discovery, name, wanted::Namespace { name: (*name).into() }).used_by(users.len());
    }
    if let Some(subnets) = add_subnets(&mut stack, &union.subnets, environment.tags_subnets()) {
        subnets.used_by(users.len());
    }
    tag_subnets_first(&mut stack);
    stack
}

fn add_certificates(stack: &mut Stack, users: &[User], observed: &Observed) {
    if let Some(held) = &observed.unreadable {
        stack.share(Kind::Certificate, "list", held.clone());
    }
    let wanted = issued_names(users);
    for Issuance { names, token, records } in &observed.certificates {
        let uses_it = |user: &&User| issued_for(user).any(|issued| names.contains(&issued.name));
        let certificate = wanted::Certificate { names: names.clone(), token: token.clone() };
        let node = stack.share(Kind::Certificate, &certificates::title(names), certificate);
        let id = node.used_by(users.iter().filter(uses_it).count()).id();
        // Renewal needs the records of all its names, also of those that no route has any more.
        let Some(IssuedName { zone_id, .. }) = wanted.iter().find(|issued| names.contains(&issued.name)) else {
            continue;
        };
        for domain in names.iter().map(|name| name.trim_start_matches("*.")) {
            let cname = records.get(domain).cloned();
            let record = wanted::ValidationRecord { certificate: id.clone(), zone_id: zone_id.clone(), cname };
            stack.share(Kind::ValidationRecord, domain, record);
        }
    }
}

/// A load balancer's spec and subnets, or why it cannot be as the environment says.
fn place_balancer(
    environment: &ResolvedEnvironment,
    name: &str,
    users: &[User],
) -> Result<(LoadBalancer, BTreeSet<String>), ConditionDetail> {
    let invalid =
        |problem: String| ConditionDetail::new(Reason::InvalidSpec, format!("spec.loadBalancers[{name}]: {problem}"));
    let needs = || users.iter().flat_map(|user| &user.needs).filter(|needs| needs.balancers.contains_key(name));
    let Some(balancer) = environment.spec.load_balancers().into_iter().find(|it| it.name == name) else {
        return Err(invalid("it cannot be removed while services use it".into()));
    };
    validate::load_balancer(&environment.spec, name)
        .map_err(|problems| ConditionDetail::new(Reason::InvalidSpec, problems))?;
    if balancer.existing.is_some() {
        return Err(ConditionDetail::new(Reason::Pending, "its services are moving to the existing one"));
    }
    environment
        .check_unchanged(&balancer)
        .map_err(|problem| ConditionDetail::new(Reason::EnvironmentChanged, problem))?;
    let subnets = environment.balancer_subnets(&balancer).map_err(invalid)?;

    let current =
        environment.placed.get(name).map(|placed| environment.vpc.with_ids(&placed.subnets)).unwrap_or_default();
    let dropped = &network::zones(&current) - &network::zones(&subnets);
    for subnet in environment.vpc.subnets.iter().filter(|subnet| dropped.contains(subnet.zone.as_str())) {
        if needs().any(|needs| needs.subnets.contains(&subnet.id)) {
            return Err(invalid(format!(
                "it would leave {}, where its services run tasks; first move them out with network.subnets",
                subnet.zone
            )));
        }
    }
    // One that is missing has no zones to compare with, and would be made where ECS then stops tasks.
    if !environment.placed.contains_key(name)
        && let Some(zone) = users.iter().find_map(|user| stranded_in(environment, user, name, &subnets))
    {
        return Err(invalid(format!(
            "it would leave out {zone}, where its services run tasks; give it a subnet there until they have moved"
        )));
    }
    let subnets = network::ids(&subnets).into_iter().collect();
    Ok((balancer, subnets))
}

/// A zone of a service's tasks that a load balancer in `subnets` lacks, unless one of its revisions would work.
fn stranded_in<'a>(
    environment: &'a ResolvedEnvironment,
    user: &User,
    name: &str,
    subnets: &[&network::Subnet],
) -> Option<&'a str> {
    let zones = network::zones(subnets);
    let mut stranded = None;
    for needs in &user.needs {
        needs.balancers.get(name).filter(|balancer| balancer.existing.is_none())?;
        let mut own = environment.vpc.subnets.iter().filter(|subnet| needs.subnets.contains(&subnet.id));
        stranded = Some(own.find(|subnet| !zones.contains(subnet.zone.as_str()))?.zone.as_str());
    }
    stranded
}

/// Leaves a load balancer, its listeners and its records as they are, and holds up nothing else.
fn hold_balancer(
    stack: &mut Stack,
    environment: &ResolvedEnvironment,
    name: &str,
    used: &BalancerUnion,
    problem: ConditionDetail,
) {
    let given = LoadBalancer { name: name.into(), ..LoadBalancer::default() };
    let id = add_balancer(stack, environment, &given, BTreeSet::new(), used, &Observed::default());
    let why = ConditionDetail::new(problem.reason, format!("is left as it is: {}", problem.message));
    let held = wanted::Held { is_passing: why.reason == Reason::Pending, why };
    for node in stack.nodes.iter_mut().filter(|node| node.id.name == id.name) {
        node.want = held.clone().into();
        node.after.clear();
    }
}

fn add_balancer(
    stack: &mut Stack,
    environment: &ResolvedEnvironment,
    given: &LoadBalancer,
    subnets: BTreeSet<String>,
    BalancerUnion { listeners, users, .. }: &BalancerUnion,
    observed: &Observed,
) -> Id {
    let name = environment.names().balancing(&given.name);
    let open_ports = observed.open_ports.get(&name).cloned().unwrap_or_default();
    let ports = listeners.iter().map(|(port, (need, _))| (need.protocol.transport(), *port)).chain(open_ports.clone());
    let ingress = ports.cartesian_product(admitted_ranges(environment, given));
    let ingress = ingress.map(|((transport, port), cidr)| firewall::on_port(transport, port, Source::Cidr(cidr)));
    let group = wanted::SecurityGroup { name: name.clone(), ingress: ingress.collect(), ..Default::default() };
    let mut security_groups =
        vec![stack.share(Kind::LoadBalancerSecurityGroup, &name, group).used_by(users.len()).id()];
    for id in given.security_group_ids.iter().unique() {
        security_groups.push(stack.external(Kind::LoadBalancerSecurityGroup, id).used_by(users.len()).id());
    }

    let mut attributes = given.attributes.clone().unwrap_or_default();
    if given.is_network() {
        // Otherwise a zone without a task gets traffic that it cannot serve.
        attributes.entry(CROSS_ZONE.into()).or_insert("true".into());
    }
    let balancer = wanted::LoadBalancer {
        name: name.clone(),
        kind: given.r#type.unwrap_or_default(),
        scheme: given.scheme(),
        address_type: given.ip_address_type,
        subnets,
        security_groups,
        attributes,
    };
    let id = stack.share(Kind::LoadBalancer, &name, balancer).used_by(users.len()).id();

    let mut before_listeners = None;
    if given.web_acl_arn.is_some() || environment.placed.get(&given.name).is_some_and(|placed| placed.has_web_acl) {
        let acl = wanted::WebAcl { load_balancer: id.clone(), arn: given.web_acl_arn.clone() };
        let acl = stack.share(Kind::WebAcl, &name, acl).used_by(users.len()).id();
        // A new load balancer takes no request unchecked, and one that serves is not held up.
        before_listeners = open_ports.is_empty().then_some(acl);
    }
    // On a network load balancer, each listener is its service's own.
    for (port, (need, users)) in listeners.iter().filter(|(_, (need, _))| !need.protocol.is_network()) {
        let node =
            stack.share(Kind::Listener, &listener_id(&id, *port).name, listener(&id, *port, need, given, observed));
        node.used_by(users.len()).after(before_listeners.clone());
    }
    add_redirects(stack, &id, observed);
    id
}

fn admitted_ranges(environment: &ResolvedEnvironment, given: &LoadBalancer) -> Vec<String> {
    let (mut ranges, ipv6) = match (given.allowed_cidrs.as_slice(), given.scheme()) {
        ([], Scheme::InternetFacing) => (vec!["0.0.0.0/0".to_owned()], vec!["::/0".to_owned()]),
        ([], Scheme::Internal) => (environment.vpc.cidrs.clone(), environment.vpc.ipv6_cidrs.clone()),
        (listed, _) => return listed.iter().filter_map(|text| firewall::cidr(text).ok()).collect(),
    };
    if given.is_dualstack() {
        ranges.extend(ipv6);
    }
    ranges
}

fn listener(
    balancer: &Id,
    port: i32,
    need: &ListenerNeed,
    given: &LoadBalancer,
    observed: &Observed,
) -> wanted::Listener {
    let mut listener = wanted::Listener::new(balancer, port, need.protocol);
    if need.protocol == Protocol::Https {
        let issued = need.issued.iter().map(|issued| observed.serving.get(&issued.name));
        listener.awaits_certificate = issued.clone().any(|arn| arn.is_none());
        listener.certificates =
            given.certificate_arns.iter().chain(&need.certificates).chain(issued.flatten()).cloned().collect();
        listener.default_certificate = given.certificate_arns.first().cloned();
        listener.ssl_policy = Some(given.ssl_policy.clone().unwrap_or(DEFAULT_SSL_POLICY.into()));
    }
    listener
}

/// Each comes after the HTTPS listener has its certificates, and after the rules that keep hosts out of it.
fn add_redirects(stack: &mut Stack, balancer: &Id, observed: &Observed) {
    // Where only a retained service is redirected, no listener is asked for, and the rules that it relies on are kept.
    let has_listener = |port| stack.want::<wanted::Listener>(&listener_id(balancer, port)).is_some();
    if !has_listener(80) {
        return;
    }
    let mut after = Vec::from_iter(has_listener(443).then(|| listener_id(balancer, 443)));
    for rule in observed.redirects.get(&balancer.name).map(|demand| demand.rules(balancer)).unwrap_or_default() {
        let is_exception = matches!(rule.action, wanted::RuleAction::Respond(_));
        let id = stack.share(Kind::HttpsRedirect, &rule.id().name, rule).after(after.clone()).id();
        after.extend(is_exception.then_some(id));
    }
}

pub(super) fn add_existing_cluster<'a>(stack: &'a mut Stack, placement: &Placement) -> &'a mut Node {
    let id = placement.location.arn("ecs", &format!("cluster/{}", placement.cluster));
    stack.add(Ownership::External, Id::new(Kind::Cluster, &placement.cluster), Output { id, alias: None })
}

/// Adds someone else's load balancer with its listeners on `ports`.
pub(super) fn add_existing_balancer<'a>(
    stack: &'a mut Stack,
    existing: &ExistingBalancer,
    ports: &[i32],
) -> &'a mut Node {
    let id = Id::new(Kind::LoadBalancer, &existing.name);
    for listener in existing.listeners.iter().filter(|listener| ports.contains(&listener.port)) {
        stack.add(
            Ownership::External,
            listener_id(&id, listener.port),
            Output { id: listener.arn.clone(), alias: None },
        );
    }
    stack.add(Ownership::External, id, Output { id: existing.arn.clone(), alias: Some(existing.alias.clone()) })
}

pub(super) fn add_subnets<'a>(stack: &'a mut Stack, subnets: &BTreeSet<String>, tagged: bool) -> Option<&'a mut Node> {
    if subnets.is_empty() {
        return None;
    }
    let id = Id::new(Kind::Subnets, "subnets");
    Some(match tagged {
        true => stack.add(Ownership::Shared, id, wanted::SubnetTag { subnets: subnets.clone() }),
        false => stack.add(Ownership::External, id, Output { id: subnets.iter().join(","), alias: None }),
    })
}

/// Makes everything else wait for the subnets' tag.
pub(super) fn tag_subnets_first(stack: &mut Stack) {
    stack.nodes.sort_by_key(|node| node.id.kind != Kind::Subnets);
    if let Some((first, rest)) = stack.nodes.split_first_mut()
        && matches!(first.want, Want::SubnetTag(_))
    {
        rest.iter_mut().for_each(|node| node.after.push(first.id()));
    }
}

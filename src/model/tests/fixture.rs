//! An account with a VPC, and the steps from a manifest to a stack.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use proptest::test_runner::{Config as Runs, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{EcsEnvironmentSpec, EcsServiceSpec, Protocol};
use crate::model::arn::Location;
use crate::model::config::{self, Data, Source, SourceKind};
use crate::model::environment::{Alias, ExistingBalancer, ExistingListener, ResolvedEnvironment, Zone};
use crate::model::names::{Owner, WorkloadName};
use crate::model::needs::{Needs, User};
use crate::model::network::{Egress, Subnet, Vpc};
use crate::model::revision::{Overrides, Revision};
use crate::model::service::{self, Steps};
use crate::model::stack::Stack;
use crate::model::{Problems, validate};

pub const CERTIFICATE: &str = "arn:aws:acm:eu-west-1:111122223333:certificate/shop";

/// The wanted resources of one type in a stack.
macro_rules! wanted {
    ($stack:expr, $kind:ident) => {
        (($stack).nodes.iter())
            .filter_map(|node| match &node.want {
                crate::model::wanted::Want::$kind(want) => Some((**want).clone()),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}
pub(super) use wanted;

/// The same cases on every run.
pub fn seeded(cases: u32) -> Runs {
    Runs { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Runs::default() }
}

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\nin {text}"))
}

/// `fields` without their braces, over one container with the port `http`.
pub fn spec(fields: &str) -> EcsServiceSpec {
    let mut spec: Value =
        yaml("containers: [{name: web, image: 'example/web:1', ports: [{name: http, containerPort: 8080}]}]");
    let fields: serde_json::Map<_, _> = yaml(&format!("{{{fields}}}"));
    spec.as_object_mut().unwrap().extend(fields);
    strictly(spec)
}

/// The field `containers`, with one container that has `fields`.
pub fn container(fields: &str) -> String {
    format!("containers: [{{name: web, image: 'example/web:1', {fields}}}]")
}

/// Fails on a misspelt field, which serde would pass over.
fn strictly<T: DeserializeOwned + serde::Serialize>(given: Value) -> T {
    fn check(given: &Value, read: &Value) {
        for (key, inner) in given.as_object().into_iter().flatten() {
            check(inner, read.get(key).unwrap_or_else(|| panic!("no field is called {key}")));
        }
        for (index, inner) in given.as_array().into_iter().flatten().enumerate() {
            check(inner, &read[index]);
        }
    }
    let read = serde_json::from_value(given.clone()).unwrap();
    check(&given, &serde_json::to_value(&read).unwrap());
    read
}

pub fn environment(fields: &str) -> EcsEnvironmentSpec {
    strictly(yaml(&format!("{{{fields}}}")))
}

pub fn location() -> Location {
    Location { partition: "aws".into(), account: "111122223333".into(), region: "eu-west-1".into() }
}

/// The service `namespace/name` in the environment `prod`.
pub fn owner(service: &str) -> Owner {
    let (namespace, name) = service.split_once('/').unwrap();
    Owner::environment("acme", "prod").with_workload(WorkloadName::service(namespace, name))
}

pub fn vpc() -> Vpc {
    let subnet = |tier: &str, zone: &str, egress| Subnet {
        id: format!("subnet-{tier}-{zone}"),
        zone: format!("eu-west-1{zone}"),
        egress,
        tags: [("tier".into(), tier.into())].into(),
        ..Subnet::default()
    };
    Vpc {
        id: "vpc-1".into(),
        cidrs: vec!["10.0.0.0/16".into()],
        subnets: vec![
            subnet("data", "a", Egress::None),
            subnet("private", "a", Egress::Private),
            subnet("private", "b", Egress::Private),
            subnet("public", "a", Egress::InternetGateway),
            subnet("public", "b", Egress::InternetGateway),
        ],
        ipv6_cidrs: Vec::new(),
        has_registry_endpoint: false,
    }
}

/// The environment `prod`. An existing load balancer has HTTP on 80 and HTTPS on 443, and a hosted
/// zone's id is its domain without the dots.
pub fn resolved_environment(fields: &str) -> ResolvedEnvironment {
    let spec = environment(fields);
    let existing = spec.load_balancers.iter().filter_map(|balancer| {
        let listener = |(port, protocol)| ExistingListener { arn: format!("listener-{port}"), port, protocol };
        let found = ExistingBalancer {
            arn: "balancer-theirs".into(),
            name: "theirs".into(),
            alias: Alias { dns_name: "theirs.elb.example".into(), zone_id: "ZELB".into() },
            vpc_id: "vpc-1".into(),
            security_groups: vec!["sg-theirs".into()],
            listeners: [(80, Protocol::Http), (443, Protocol::Https)].map(listener).into(),
            priorities: balancer.existing.as_ref()?.priorities,
        };
        Some((balancer.name.clone(), found))
    });
    let zones = ["example.com", "shop.example.com"].map(|domain| Zone {
        id: domain.replace('.', ""),
        domain: domain.into(),
        is_private: false,
    });
    ResolvedEnvironment {
        owner: Owner::environment("acme", "prod"),
        location: location(),
        vpc: Arc::new(vpc()),
        existing: existing.collect(),
        placed: BTreeMap::new(),
        zones: zones.into_iter().filter(|zone| spec.hosted_zone_ids().contains(&zone.id)).collect(),
        default_subnets: Default::default(),
        held: Default::default(),
        certificates: BTreeMap::new(),
        spec,
    }
}

pub fn data_of(values: &str) -> Arc<Data> {
    Arc::new(Data { values: yaml(values), ..Data::default() })
}

/// The ConfigMaps `base` and `extra`, and the Secret `db`.
pub fn sources() -> BTreeMap<Source, Arc<Data>> {
    let source = |kind, name: &str, data| ((kind, name.to_owned()), data_of(data));
    BTreeMap::from([
        source(SourceKind::ConfigMap, "base", "{A: base-a, B: base-b}"),
        source(SourceKind::ConfigMap, "extra", "{B: extra-b, C: extra-c}"),
        source(SourceKind::Secret, "db", "{B: hunter2, URL: 'postgres://db'}"),
    ])
}

pub fn try_revision(
    service: &str,
    spec: &EcsServiceSpec,
    resolved_environment: &ResolvedEnvironment,
) -> Result<Revision, Problems> {
    validate::service(spec)?;
    let (mut config, copy) = config::resolve(&owner(service), spec, &sources())?;
    // The version that release 0.1.0 gave it, by which the snapshots pin the fingerprint too.
    if let Some(mut copy) = copy {
        copy.assign(copy.fingerprint().into(), &mut config);
    }
    Revision::new(owner(service), spec, resolved_environment, config)
}

pub fn try_stack(spec: &EcsServiceSpec, resolved_environment: &ResolvedEnvironment) -> Result<Stack, Problems> {
    let revision = try_revision("shop/web", spec, resolved_environment)?;
    service::stack(&revision, &Overrides::of(spec, &BTreeMap::new())?, Steps::Run)
}

/// Of the service `shop/web`.
#[track_caller]
pub fn revision(fields: &str, environment: &str) -> Revision {
    try_revision("shop/web", &spec(fields), &resolved_environment(environment)).unwrap()
}

/// Of the service `shop/web`.
#[track_caller]
pub fn stack(fields: &str, environment: &str) -> Stack {
    try_stack(&spec(fields), &resolved_environment(environment)).unwrap()
}

/// A service with these revisions, the one that serves first.
pub fn user(service: &str, revisions: &[&str], resolved_environment: &ResolvedEnvironment) -> User {
    let needs =
        |fields: &&str| Arc::new(Needs::of(&try_revision(service, &spec(fields), resolved_environment).unwrap()));
    User {
        workload: owner(service).workload.unwrap(),
        needs: revisions.iter().map(needs).collect(),
        has_unknown_tasks: false,
        is_rolled_out: true,
        is_serving: true,
    }
}

/// Passes if one of the problems reads like `expected`, which is `field: part of the message`.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, impl Into<Problems>>, expected: &str) {
    let (field, text) = expected.split_once(": ").unwrap();
    let problems: Problems = result.map_err(Into::into).expect_err(expected);
    let found = problems.0.iter().any(|it| it.field == field && it.message.contains(text));
    assert!(found, "expected {expected:?}, but got {problems}");
}

#[track_caller]
pub fn assert_ordered(stack: &Stack) {
    for (at, node) in stack.nodes.iter().enumerate() {
        let is_earlier = |id| stack.nodes[..at].iter().any(|earlier| earlier.id == id);
        assert!(!is_earlier(node.id()), "{} is there twice", node.id);
        for id in &node.after {
            assert!(is_earlier(id.clone()), "{} comes before {id}", node.id);
        }
        for id in node.want.references() {
            assert!(node.after.contains(&id), "{} does not wait for {id}", node.id);
        }
    }
}

/// Each node, with what it waits for.
pub fn outline(stack: &Stack) -> String {
    let mut lines = Vec::new();
    for node in &stack.nodes {
        let users = node.users.map(|users| format!(", {users} using")).unwrap_or_default();
        lines.push(format!("{} ({:?}{users})", node.id, node.ownership));
        let after: std::collections::BTreeSet<_> = node.after.iter().collect();
        lines.extend(after.iter().map(|id| format!("    after {id}")));
    }
    lines.join("\n")
}

/// An environment and a service that between them use most of what there is.
pub const FULL_ENVIRONMENT: &str = "
    dns: {hostedZoneIds: [examplecom]}, discovery: {namespace: prod.internal}, tags: {cost-center: '42'},
    policy: {permissionsBoundaryArn: 'arn:aws:iam::111122223333:policy/boundary'}";
pub const FULL_SERVICE: &str = "
    cpu: '0.5', memory: 2Gi, runtimePlatform: {cpuArchitecture: ARM64}, ephemeralStorage: {sizeInGiB: 30},
    enableExecuteCommand: true, tags: {team: shop}, discovery: {},
    volumes: [{name: data, efsVolumeConfiguration: {fileSystemId: fs-1, transitEncryption: ENABLED, authorizationConfig: {iam: ENABLED}}}],
    containers: [
      {name: web, image: '111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop/web:1', command: [/bin/web], args: [--verbose],
       ports: [{name: http, containerPort: 8080}], volumeMounts: [{name: data, mountPath: /data}],
       envFrom: [{configMapRef: {name: base}}],
       env: [{name: MODE, value: prod},
             {name: URL, valueFrom: {secretKeyRef: {name: db, key: URL}}},
             {name: KEY, valueFrom: {awsSecret: {arn: 'arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop/api-AbC123', key: token}}},
             {name: FLAG, valueFrom: {awsParameter: {name: /shop/flag}}}]},
      {name: agent, image: 'example/agent:2', essential: false, healthCheck: {command: [CMD, /bin/check]}}],
    routes: [{hosts: [shop.example.com], paths: [/api], certificateArns: ['arn:aws:acm:eu-west-1:111122223333:certificate/shop']}],
    network: {securityGroupIds: [sg-db], allowFrom: [{service: {name: admin}}]},
    taskRole: {statements: [{actions: ['s3:GetObject'], resources: ['arn:aws:s3:::shop/*'], conditions: {Bool: {'aws:SecureTransport': 'true'}}}]},
    autoscaling: {minReplicas: 2, maxReplicas: 9, cpuPercent: 60},
    deployment: {strategy: Canary, canary: {percent: 12.5}, preDeploy: [{name: migrate, args: [migrate]}]}";

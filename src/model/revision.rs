//! A spec together with everything it refers to: the unit that is rolled out and rolled back.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::connect::{self, Server};
use super::environment::{Balancer, Placement, ResolvedEnvironment, connect_namespace, discovery_namespace};
use super::files::{self, File};
use super::names::{Names, Owner, digest};
use super::problem::choices;
use super::rules::Coverage;
use super::tags::Tags;
use super::{Problems, network, routing, scaling, tags};
use crate::api::{Autoscaling, Deployment, EcsServiceSpec, Logs, NetworkMode, Route, Strategy, StringMap, annotation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Without the fields that [`Overrides`] and the controller take from the live object.
    pub spec: EcsServiceSpec,
    pub owner: Owner,
    pub placement: Placement,
    pub existing_cluster: bool,
    #[serde(default)]
    pub subnets: BTreeSet<String>,
    pub tag_subnets: bool,
    pub assign_public_ip: bool,
    /// The load balancers that routes name.
    pub balancers: BTreeMap<String, Balancer>,
    /// The hosted zone of each host that gets a record.
    pub zones: StringMap,
    /// Hosts that get a record in a further zone, each with that zone.
    #[serde(default)]
    pub further_zones: Vec<(String, String)>,
    pub discovery_namespace: Option<String>,
    pub permissions_boundary: Option<String>,
    /// Set if it has volumes of files.
    pub file_writer_image: Option<String>,
    pub tags: Tags,
    pub config: Config,
    /// They depend on what came before, so they are no part of its hash and are stored with its attempt.
    #[serde(skip)]
    pub group_names: GroupNames,
}

/// By route, the names of its target group and of the second one, unless they are those of a new service.
pub type GroupNames = BTreeMap<String, (String, String)>;

/// What the containers take from outside the spec. It holds no secret value.
#[derive(Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// By container, the variables that come from ConfigMaps.
    pub values: BTreeMap<String, StringMap>,
    /// By container, the variables that come from Kubernetes Secrets, with their keys in the copy.
    pub copied: BTreeMap<String, StringMap>,
    /// The version of the copy in Secrets Manager.
    pub copy_version: Option<String>,
    /// The current version of each secret and parameter with `restartOnChange`.
    pub watched: StringMap,
    /// The files of the volumes that come from ConfigMaps and Secrets.
    #[serde(default)]
    pub files: Vec<File>,
    /// A digest of the spec as it was written, if that had references.
    pub written_spec: Option<String>,
}

/// What always comes from the live object, and so is never rolled back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub replicas: Option<i32>,
    /// The `replicas` annotation.
    pub pinned_replicas: Option<i32>,
    pub autoscaling: Option<Autoscaling>,
    /// It decides which of the autoscaler's schedules is in force.
    pub now: Timestamp,
    /// A digest of the `restart` annotation.
    pub restart: Option<String>,
    /// The count of the service that this one takes over from.
    pub inherited_count: Option<i32>,
    /// The routes of the spec, if any has a login.
    pub logins: Vec<Route>,
    pub coverage: Coverage,
}

impl Overrides {
    pub fn of(spec: &EcsServiceSpec, annotations: &StringMap) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let pinned_replicas = annotations.get(annotation::REPLICAS).and_then(|text| {
            let count = match text.trim().parse() {
                _ if spec.is_daemon() => Err("a DAEMON service has no count".into()),
                Ok(count @ 0..=5000) => Ok(count),
                _ => Err(format!("{text:?} is not a number from 0 to 5000")),
            };
            problems.take(format!("metadata.annotations[{}]", annotation::REPLICAS), count)
        });
        problems.or(Self {
            replicas: spec.replicas,
            pinned_replicas,
            autoscaling: spec.autoscaling.as_deref().cloned(),
            restart: annotations.get(annotation::RESTART).map(|value| digest(value, 12)),
            ..Self::default()
        })
    }

    /// The count to hold the service at, unless the autoscaler or the live count decides.
    pub fn count(&self) -> Option<i32> {
        if self.autoscaling.is_some() { self.pinned_replicas } else { self.pinned_replicas.or(self.replicas) }
    }

    /// The most tasks that this can come to, unless the live count stays.
    pub fn most_tasks(&self) -> Option<i32> {
        self.count().or(self.autoscaling.as_ref().map(Autoscaling::most_replicas))
    }

    pub fn initial_count(&self) -> i32 {
        let (least, most) = self.autoscaling.as_ref().map(|given| scaling::bounds_at(given, self.now)).unzip();
        let inherited = self.inherited_count.map(|count| count.min(most.unwrap_or(count)));
        self.count().or(inherited.max(least)).unwrap_or(1)
    }
}

impl Revision {
    pub fn new(
        owner: Owner,
        spec: &EcsServiceSpec,
        environment: &ResolvedEnvironment,
        config: Config,
    ) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let subnets = match spec.network_mode() {
            NetworkMode::Awsvpc => {
                problems.take("spec.network.subnets", environment.task_subnets(spec)).unwrap_or_default()
            }
            _ => Vec::new(),
        };

        let mut balancers = BTreeMap::<String, Balancer>::new();
        let mut zones = StringMap::new();
        let mut further_zones = Vec::new();
        for (index, route) in spec.routes_with_previews() {
            let Some(name) = route.load_balancer() else {
                continue;
            };
            if !balancers.contains_key(name) {
                let known = || choices(environment.spec.load_balancers().into_iter().map(|balancer| balancer.name));
                let balancer = environment
                    .balancer(name, spec)
                    .ok_or_else(|| format!("the environment has no {name:?}; {}", known()));
                let balancer = problems.take(format!("spec.routes[{index}].loadBalancer"), balancer);
                balancers.extend(balancer.map(|balancer| (name.to_owned(), balancer)));
            }
            if route.dns == Some(false) {
                continue;
            }
            for host in routing::hosts(&route) {
                // A host's records point to the load balancer of its first route.
                if !zones.contains_key(&host) {
                    let mut found =
                        environment.zones_of(&host, name).into_iter().map(|zone| (host.clone(), zone.to_owned()));
                    zones.extend(found.next());
                    further_zones.extend(found);
                }
            }
        }

        let namespace = shared_namespace(&owner, spec, environment, &mut problems);
        if !spec.on_fargate() && !environment.has_existing_cluster() {
            problems
                .add("spec.launchType", "capacity other than Fargate needs an environment with cluster.existingName");
        }
        let tags: Tags = environment.spec.tags.iter().chain(&spec.tags).flat_map(Tags::clone).collect();
        tags::validate(&tags, &mut problems);

        let own_public_ip = spec.network.as_ref().and_then(|network| network.assign_public_ip);
        let revision = problems.without_repeats().or(Self {
            spec: without_live_fields(spec),
            owner,
            placement: environment.placement(),
            existing_cluster: environment.has_existing_cluster(),
            assign_public_ip: spec.on_fargate() && environment.assigns_public_ip(own_public_ip, &subnets),
            subnets: network::ids(&subnets).into_iter().collect(),
            tag_subnets: environment.tags_subnets(),
            balancers,
            zones,
            further_zones,
            discovery_namespace: namespace,
            permissions_boundary: environment.spec.permissions_boundary(),
            file_writer_image: files::writer_image(spec, &environment.spec),
            tags,
            config,
            group_names: GroupNames::new(),
        })?;
        routing::resolve(&revision.spec, &revision.balancers)?;
        Ok(revision)
    }

    pub fn hash(&self) -> String {
        digest(self, 10)
    }

    /// Whether it is of this spec, whatever its references stand for today.
    pub fn is_made_from(&self, spec: &EcsServiceSpec) -> bool {
        let spec = without_live_fields(spec);
        self.config.written_spec.as_ref().map_or_else(|| self.spec == spec, |written| *written == digest(&spec, 16))
    }

    pub fn names(&self) -> Names<'_> {
        self.owner.names(&self.placement.location.region)
    }

    pub fn service_name(&self) -> String {
        service_name(&self.spec, self.names())
    }

    /// The names of a route's target group, and of the second one that ECS shifts traffic to.
    pub fn target_groups(&self, route: &str, backend: &Backend) -> (String, String) {
        let usual = || backend.target_group_names(self.names(), self.spec.network_mode());
        self.group_names.get(route).cloned().unwrap_or_else(usual)
    }

    /// Those of the two that its strategy needs.
    pub fn used_target_groups(&self, route: &str, backend: &Backend) -> Vec<String> {
        let (first, second) = self.target_groups(route, backend);
        if self.spec.strategy() == Strategy::Rolling { vec![first] } else { vec![first, second] }
    }

    /// Those through the environment's load balancers. A revision is made only from routes that resolve.
    pub fn routes(&self) -> Vec<routing::Served> {
        routing::resolve(&self.spec, &self.balancers).unwrap_or_default().served
    }

    /// Those of its routes that lead to the tasks.
    pub fn forwarding(&self) -> Vec<routing::Forwarding> {
        self.routes().iter().filter_map(routing::Served::forwarding).collect()
    }

    /// The name or ARN of the namespace in which it uses Service Connect.
    pub fn connect_namespace(&self) -> Option<&str> {
        self.spec.service_connect.as_ref()?.namespace.as_deref().or(self.discovery_namespace.as_deref())
    }

    /// The ports that others can call through Service Connect.
    pub fn servers(&self) -> Vec<Server> {
        connect::servers(&self.spec, &self.owner).into_iter().map(|(server, _)| server).collect()
    }

    /// The hosted zones in which a host gets a record.
    pub fn zones_of(&self, host: &str) -> Vec<String> {
        let further = self.further_zones.iter().filter(|(other, _)| other == host).map(|(_, zone)| zone);
        self.zones.get(host).into_iter().chain(further).cloned().collect()
    }

    /// The name in the environment's discovery namespace.
    pub fn discovery_name(&self) -> Option<String> {
        let discovery = self.spec.discovery.as_ref()?;
        if discovery.registry_arn.is_some() || self.discovery_namespace.is_none() {
            return None;
        }
        discovery.name.clone().or_else(|| Some(self.owner.workload.as_ref()?.name.clone()))
    }
}

/// The Cloud Map namespace that the environment has to provide, for discovery or for Service Connect.
fn shared_namespace(
    owner: &Owner,
    spec: &EcsServiceSpec,
    environment: &ResolvedEnvironment,
    problems: &mut Problems,
) -> Option<String> {
    let mut name = None;
    if spec.discovery.as_ref().is_some_and(|discovery| discovery.registry_arn.is_none()) {
        let in_kubernetes = owner.workload.as_ref().map_or("", |workload| &workload.namespace);
        name = discovery_namespace(&environment.spec, in_kubernetes);
        if name.is_none() {
            problems.add("spec.discovery", "the environment sets no discovery.namespace");
        }
    }
    if spec.service_connect.as_ref().is_some_and(|connect| connect.namespace.is_none()) {
        name = Some(connect_namespace(&environment.spec, owner, &environment.location.region));
    }
    let name = name?;
    if name.split('.').any(|label| label.len() > 63) {
        let why = format!("it makes a part of the Cloud Map namespace {name} longer than 63 characters");
        problems.add("metadata.namespace", why);
    }
    Some(name)
}

/// The name of the ECS service.
pub fn service_name(spec: &EcsServiceSpec, names: Names) -> String {
    spec.adopt.as_ref().map_or_else(|| names.base(), |adopt| adopt.service_name.clone())
}

/// The part of a spec that belongs to a revision.
pub fn without_live_fields(spec: &EcsServiceSpec) -> EcsServiceSpec {
    let mut deployment = spec.deployment.clone().map(|deployment| Deployment { after: Vec::new(), ..*deployment });
    deployment.take_if(|rest| *rest == Deployment::default() && !spec.after().is_empty());
    let logs = spec.logs.clone().map(|logs| Logs { retain_on_delete: None, ..logs });
    EcsServiceSpec {
        replicas: None,
        autoscaling: None,
        suspend: None,
        deletion_policy: None,
        moved_from: None,
        moved_to: None,
        deployment: deployment.map(Box::new),
        logs: logs.filter(|logs| *logs != Logs::default()),
        ..spec.clone()
    }
}

/// What a revision keeps of a spec whose references are replaced in it.
pub fn written_spec(written: &EcsServiceSpec, resolved: &EcsServiceSpec) -> Option<String> {
    let written = without_live_fields(written);
    (written != without_live_fields(resolved)).then(|| digest(&written, 16))
}

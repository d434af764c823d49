//! Finds task definitions and services in what people save, and pairs them.

use anyhow::bail;
use itertools::Itertools;

use super::conform::{reads_as_container, same_name};
use super::notes::Notes;
use super::scheduled::{self, Scheduled};
use super::{cloudformation, kinds};
use crate::manifest::document::{self, Content, Document, Node};
use crate::model::arn::last_part;

/// What becomes one manifest.
pub struct Workload {
    pub(super) definition: Found,
    /// For a scheduled task, how it is launched.
    pub(super) service: Option<Found>,
    pub(super) scheduled: Option<Scheduled>,
    pub(super) notes: Notes,
}

#[derive(Clone)]
pub struct Found {
    pub file: String,
    pub node: Node,
    /// How the rest of a CloudFormation template refers to it.
    reference: Option<String>,
    notes: Notes,
}

/// A service has at least one of these, and a task definition none.
const SERVICE_FIELDS: [&str; 10] = [
    "capacityProviderStrategy",
    "deploymentConfiguration",
    "deploymentController",
    "desiredCount",
    "launchType",
    "loadBalancers",
    "networkConfiguration",
    "schedulingStrategy",
    "serviceName",
    "taskDefinition",
];

/// DescribeServices reports these only for each deployment.
const DEPLOYMENT_FIELDS: [&str; 3] =
    ["serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations"];

pub fn workloads(documents: &[Document]) -> anyhow::Result<Vec<Workload>> {
    // First, since this says more of a folder than what else is wrong in it, such as with a Copilot addon.
    for Document { file, root } in documents {
        if let Some(why) = root.items().iter().chain([root]).find_map(kinds::refusal) {
            bail!("{}: {why}", document::place(file, root.at));
        }
    }
    let mut search = Search::default();
    for Document { file, root } in documents {
        search.visit(file, root, root)?;
    }
    search.pair()
}

impl Workload {
    fn new(definition: &Found, service: Option<&Found>) -> Self {
        let mut notes = definition.notes.clone();
        if let Some(service) = service {
            notes.append(&service.notes);
        }
        Self { definition: definition.clone(), service: service.cloned(), scheduled: None, notes }
    }
}

fn field<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    node.field_where(|key| same_name(key, name))
}

fn text<'a>(node: &'a Node, name: &str) -> Option<&'a str> {
    field(node, name)?.text()
}

fn is_container(node: &Node) -> bool {
    let has = |name| field(node, name).is_some();
    ["image", "essential", "portMappings", "memoryReservation"].into_iter().any(has)
        && has("name")
        && reads_as_container(node)
}

/// `node` with those fields of `other` that it lacks.
fn with_fields(node: &Node, other: Option<&Node>, names: &[&str]) -> Node {
    let missing = names.iter().filter(|name| field(node, name).is_none());
    let added = missing.filter_map(|name| Some((name.to_string(), field(other?, name)?.clone())));
    Node { at: node.at, content: Content::Map(node.fields().iter().cloned().chain(added).collect()) }
}

impl Found {
    /// `root` is the document around it, in which CloudFormation's functions look things up.
    fn new(file: &str, node: Node, root: &Node) -> anyhow::Result<Self> {
        let mut notes = Notes::default();
        let is_pascal_case = |(key, _): &(String, Node)| key.starts_with(char::is_uppercase);
        let resolved = match node.fields().iter().any(is_pascal_case) {
            true => cloudformation::resolve(&node, root, &mut notes),
            false => Some(node),
        };
        let Some(node) = resolved else {
            bail!("{file}: the template's functions go in a circle, or expand to more than 16 MiB");
        };
        Ok(Self { file: file.into(), node, reference: None, notes })
    }

    fn is_named(&self, wanted: &str) -> bool {
        let family = last_part(wanted).split(':').next();
        self.reference.as_deref() == Some(wanted) || text(&self.node, "family") == family
    }

    fn is_revision(&self, wanted: &str) -> bool {
        text(&self.node, "taskDefinitionArn").map(last_part) == Some(last_part(wanted))
    }
}

#[derive(Default)]
struct Search {
    definitions: Vec<Found>,
    services: Vec<Found>,
    /// Each with the index of its task definition, and how it is launched.
    scheduled: Vec<(usize, Scheduled, Found)>,
}

impl Search {
    fn visit(&mut self, file: &str, node: &Node, root: &Node) -> anyhow::Result<()> {
        let inner = |name| field(node, name).filter(|inner| inner.text().is_none());
        let is_resource = |node: &Node| text(node, "Type").is_some_and(|it| it.contains("::"));
        let resources = inner("Resources").unwrap_or(node);

        if field(node, "containerDefinitions").is_some() {
            self.definitions.push(Found::new(file, node.clone(), root)?);
        } else if let Some(definition) = inner("taskDefinition").filter(|it| !is_reference(it)) {
            self.visit(file, &with_fields(definition, Some(node), &["tags"]), root)?;
            // The replies to two calls, merged into one object.
            if let Some(services) = inner("services").or(inner("service")) {
                self.visit(file, services, root)?;
            }
        } else if is_container(node) || node.items().iter().any(is_container) {
            self.add_containers(file, node, root)?;
        } else if let Some(services) = inner("services").or(inner("service")) {
            if let Some(failure) = inner("failures").and_then(|it| it.items().first()) {
                let [arn, reason] = ["arn", "reason"].map(|it| text(failure, it).unwrap_or("?"));
                bail!("{file}: ECS could not describe {arn}: {reason}");
            }
            self.visit(file, services, root)?;
        } else if SERVICE_FIELDS.iter().any(|it| field(node, it).is_some()) {
            let deployments = field(node, "deployments").map_or(&[][..], Node::items);
            let primary = (deployments.iter()).find(|it| text(it, "status") == Some("PRIMARY"));
            let service = with_fields(node, primary, &DEPLOYMENT_FIELDS);
            self.services.push(Found::new(file, service, root)?);
        } else if is_resource(node) {
            self.add_resources(file, &[(String::new(), node.clone())], root)?;
        } else if resources.fields().iter().any(|(_, it)| is_resource(it)) {
            self.add_resources(file, resources.fields(), root)?;
        } else if !node.items().is_empty() {
            (node.items().iter()).try_for_each(|item| self.visit(file, item, root))?;
        } else {
            let place = document::place(file, node.at);
            bail!("{place}: this is no task definition, container list, service or CloudFormation template");
        }
        Ok(())
    }

    fn add_containers(&mut self, file: &str, containers: &Node, root: &Node) -> anyhow::Result<()> {
        let first = containers.items().first().unwrap_or(containers);
        let name = match first.get("Name") {
            Some(_) => "ContainerDefinitions",
            None => "containerDefinitions",
        };
        let definition = Node { at: containers.at, content: Content::Map(vec![(name.into(), containers.clone())]) };
        let mut found = Found::new(file, definition, root)?;
        let how = "only containers are given; check networkMode, cpu, memory, volumes and the roles";
        found.notes.changed(file, how);
        self.definitions.push(found);
        Ok(())
    }

    fn add_resources(&mut self, file: &str, resources: &[(String, Node)], root: &Node) -> anyhow::Result<()> {
        let first = self.definitions.len();
        let mut others = Vec::new();
        for (id, resource) in resources {
            let (list, properties) = match (text(resource, "Type"), field(resource, "Properties")) {
                (Some("AWS::ECS::TaskDefinition"), Some(it)) => (&mut self.definitions, it),
                (Some("AWS::ECS::Service"), Some(it)) => (&mut self.services, it),
                _ => {
                    others.push(id);
                    continue;
                }
            };
            list.push(Found { reference: Some(format!("${{{id}}}")), ..Found::new(file, properties.clone(), root)? });
        }
        if others.len() == resources.len() {
            bail!("{file}: the template has no AWS::ECS::TaskDefinition or AWS::ECS::Service");
        }
        let read = self.add_schedules(file, resources, root, first)?;
        others.retain(|id| !read.contains(id));
        if !others.is_empty()
            && let Some(definition) = self.definitions.get_mut(first)
        {
            let why =
                format!("only task definitions, services and schedules are read, not {}", others.iter().join(", "));
            definition.notes.not_carried("Resources", why);
        }
        Ok(())
    }

    /// For the task definitions from `first` on. It returns the ids of the resources that were used.
    fn add_schedules(
        &mut self,
        file: &str,
        resources: &[(String, Node)],
        root: &Node,
        first: usize,
    ) -> anyhow::Result<Vec<String>> {
        let mut resolved = Vec::new();
        let mut notes = Notes::default();
        for (id, resource) in resources {
            let kind = text(resource, "Type").filter(|kind| scheduled::TYPES.contains(kind));
            if let Some((kind, properties)) = kind.zip(field(resource, "Properties")) {
                let found = Found::new(file, properties.clone(), root)?;
                notes.append(&found.notes);
                resolved.push(scheduled::Resource { id: id.clone(), kind: kind.into(), properties: found.node });
            }
        }
        let mut used = Vec::new();
        for run in scheduled::find(&resolved) {
            if let Some(index) = self.definitions[first..].iter().position(|it| it.is_named(&run.definition)) {
                let launch =
                    Found { file: file.into(), node: run.launch.clone(), reference: None, notes: notes.clone() };
                used.extend(run.ids.clone());
                self.scheduled.push((first + index, run, launch));
            }
        }
        let has_service = self.services.iter().any(|service| service.file == file);
        let has_schedule = resolved.iter().any(|it| it.properties.get("ScheduleExpression").is_some());
        if has_schedule && used.is_empty() && !has_service && self.definitions.len() > first {
            bail!("{file}: it has a schedule and no service, but which task the schedule runs cannot be told");
        }
        Ok(used)
    }

    fn pair(self) -> anyhow::Result<Vec<Workload>> {
        let Self { definitions, services, scheduled } = self;
        let mut workloads = Vec::new();
        let mut used = vec![false; definitions.len()];
        for service in &services {
            let wanted = text(&service.node, "taskDefinition").unwrap_or_default();
            let exact = definitions.iter().position(|it| it.is_revision(wanted));
            let named = definitions.iter().positions(|it| it.is_named(wanted));
            let fitting = exact.or(named.exactly_one().ok());
            let index = match (fitting, definitions.len()) {
                (Some(index), _) => index,
                (None, 1) => 0,
                (None, 0) => bail!(
                    "{}: a service has no containers of its own; name the file of its task definition too",
                    service.file
                ),
                (None, _) => bail!(
                    "{}: cannot tell which of the task definitions is the service's; import it with only that one",
                    service.file
                ),
            };
            let definition = &definitions[index];
            let mut workload = Workload::new(definition, Some(service));
            let has_revisions = wanted.contains(':') && field(&definition.node, "taskDefinitionArn").is_some();
            if !wanted.is_empty() && exact.is_none() && (fitting.is_none() || has_revisions) {
                let how = format!("the service names {wanted}, but gets the one in {}", definition.file);
                workload.notes.changed("taskDefinition", how);
            }
            used[index] = true;
            workloads.push(workload);
        }
        for (index, run, launch) in scheduled {
            used[index] = true;
            workloads.push(Workload { scheduled: Some(run), ..Workload::new(&definitions[index], Some(&launch)) });
        }
        let unused = definitions.iter().zip(used).filter(|(_, used)| !used);
        workloads.extend(unused.map(|(definition, _)| Workload::new(definition, None)));
        if workloads.is_empty() {
            bail!("the input holds no task definition");
        }
        Ok(workloads)
    }
}

/// Whether a service's `TaskDefinition` is a CloudFormation function, and not the definition itself.
fn is_reference(node: &Node) -> bool {
    matches!(node.fields(), [(name, _)] if cloudformation::is_function(name))
}

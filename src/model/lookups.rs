//! References that have to be looked up in AWS, and the spec with their values in their place.
//!
//! A revision is made from that spec. So it keeps its values whatever becomes of a reference, and nothing else in
//! the model has to know of them.

use std::borrow::Cow;
use std::fmt::{self, Display};

use itertools::Itertools;

use super::arn::{Arn, Location, last_part};
use super::references::{Reference, Target};
use crate::api::{
    AwsParameter, AwsSecret, EcsServiceSpec, EfsVolume, EnvSource, EnvVar, Network, QueueScaling, Role,
    SecurityGroupReference, StackOutput, StringMap, SubnetSelector, ValueSource,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Output(StackOutput),
    /// By its name. The value is its ARN.
    Secret(String),
    GroupNamed(String),
    GroupTagged(StringMap),
    /// By its name, which is also the value. It only has to exist.
    Queue(String),
}

impl Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output(StackOutput { export: Some(name), .. }) => write!(f, "the export {name}"),
            Self::Output(StackOutput { stack, nested_stack, key, resource, .. }) => {
                let stack = stack.iter().chain(nested_stack).join("/");
                match resource {
                    Some(id) => write!(f, "the resource {id} of the stack {stack}"),
                    None => write!(f, "the output {} of the stack {stack}", key.as_deref().unwrap_or_default()),
                }
            }
            Self::Secret(name) => write!(f, "the secret {name}"),
            Self::GroupNamed(name) => write!(f, "the security group {name:?}"),
            Self::GroupTagged(tags) => write!(f, "the security group with the tags {tags:?}"),
            Self::Queue(name) => write!(f, "the queue {name}"),
        }
    }
}

impl Lookup {
    /// What has to be granted before it is looked up, since a value from CloudFormation can be anything.
    pub fn source_arn(&self, location: &Location) -> Option<String> {
        let resource = match self {
            Self::Output(StackOutput { export: Some(name), .. }) => format!("export/{name}"),
            Self::Output(StackOutput { stack, .. }) => format!("stack/{}", stack.as_ref()?),
            _ => return None,
        };
        Some(location.arn("cloudformation", &resource))
    }
}

/// One reference, and what it stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub field: String,
    pub lookup: Lookup,
    pub value: Option<String>,
}

pub struct Resolved {
    /// Where there was no answer, it has a made-up value of the right form.
    pub spec: EcsServiceSpec,
    pub answers: Vec<Answer>,
    /// What the answers name in AWS, each under its reference's field.
    pub named: Vec<Reference>,
}

/// Is given a reference's field too.
pub type Find<'a> = &'a mut dyn FnMut(&str, &Lookup) -> Option<String>;

pub fn resolve(spec: &EcsServiceSpec, location: &Location, find: Find) -> Resolved {
    let mut spec = spec.clone();
    let mut resolver = Resolver { location, find, answers: Vec::new(), named: Vec::new() };
    for (index, container) in spec.containers.iter_mut().enumerate() {
        for (at, variable) in container.env.iter_mut().enumerate() {
            resolver.variable(&format!("spec.containers[{index}].env[{at}].valueFrom"), variable);
        }
    }
    for (field, role) in [("executionRole", &mut spec.execution_role), ("taskRole", &mut spec.task_role)] {
        role.iter_mut().for_each(|role| resolver.role(&format!("spec.{field}.arnFrom"), role));
    }
    spec.network.iter_mut().for_each(|network| resolver.network(network));
    for (index, volume) in spec.volumes.iter_mut().enumerate() {
        let field = format!("spec.volumes[{index}].efsVolumeConfiguration");
        volume.efs_volume_configuration.iter_mut().for_each(|efs| resolver.file_system(&field, efs));
    }
    if let Some(discovery) = &mut spec.discovery
        && let Some(source) = discovery.registry_arn_from.take()
    {
        let field = "spec.discovery.registryArnFrom";
        let assumed = location.arn("servicediscovery", "service/srv-assumed");
        let arn = resolver.output(field, source).inspect(|arn| resolver.note(field, Target::Registry, arn.clone()));
        discovery.registry_arn = arn.or(Some(assumed));
    }
    if let Some(scaling) = &mut spec.autoscaling {
        scaling.queue.iter_mut().for_each(|queue| resolver.queue("spec.autoscaling.queue", queue));
        for (index, queue) in scaling.additional_queues.iter_mut().enumerate() {
            resolver.queue(&format!("spec.autoscaling.additionalQueues[{index}]"), queue);
        }
    }
    Resolved { spec, answers: resolver.answers, named: resolver.named }
}

pub struct Assumed<'a> {
    /// With a made-up value of the right form for each reference.
    pub spec: Cow<'a, EcsServiceSpec>,
    pub answers: Vec<Answer>,
}

/// For checks that cannot ask AWS. They run in every pass, so a spec without references is not copied.
pub fn assume<'a>(spec: &'a EcsServiceSpec, location: &Location) -> Assumed<'a> {
    if !has_references(spec) {
        return Assumed { spec: Cow::Borrowed(spec), answers: Vec::new() };
    }
    let resolved = resolve(spec, location, &mut |_, _| None);
    Assumed { spec: Cow::Owned(resolved.spec), answers: resolved.answers }
}

/// The same for checks that do not depend on the account.
pub fn assume_anywhere(spec: &EcsServiceSpec) -> Cow<'_, EcsServiceSpec> {
    assume(spec, &Location::anywhere()).spec
}

/// Whether [`resolve`] would look anything up. It has to look at the same fields.
fn has_references(spec: &EcsServiceSpec) -> bool {
    let in_variable = |from: &EnvSource| {
        from.stack_output.is_some() || from.aws_secret.as_ref().is_some_and(|secret| secret.arn.is_empty())
    };
    let in_network = |network: &Network| network.subnets_from.is_some() || !network.security_groups.is_empty();
    let in_file_system = |efs: &EfsVolume| {
        efs.file_system_id_from.is_some()
            || efs.authorization_config.as_ref().is_some_and(|config| config.access_point_id_from.is_some())
    };
    let variables = spec.containers.iter().flat_map(|container| &container.env);
    variables.filter_map(|variable| variable.value_from.as_ref()).any(in_variable)
        || spec.execution_role.iter().chain(&spec.task_role).any(|role| role.arn_from.is_some())
        || spec.network.as_deref().is_some_and(in_network)
        || spec.volumes.iter().filter_map(|volume| volume.efs_volume_configuration.as_ref()).any(in_file_system)
        || spec.discovery.as_ref().is_some_and(|discovery| discovery.registry_arn_from.is_some())
        || spec.autoscaling.as_ref().is_some_and(|scaling| scaling.queues().next().is_some())
}

struct Resolver<'a> {
    location: &'a Location,
    find: Find<'a>,
    answers: Vec<Answer>,
    named: Vec<Reference>,
}

impl Resolver<'_> {
    fn ask(&mut self, field: &str, lookup: Lookup) -> Option<String> {
        let value = (self.find)(field, &lookup);
        self.answers.push(Answer { field: field.into(), lookup, value: value.clone() });
        value
    }

    fn output(&mut self, field: &str, source: ValueSource) -> Option<String> {
        self.ask(field, Lookup::Output(source.stack_output))
    }

    fn note(&mut self, field: &str, target: Target, arn: String) {
        self.named.push(Reference { field: field.into(), target, arn });
    }

    /// Notes what an id names. Without one, it makes one up that no other reference has.
    fn id(&mut self, field: &str, target: Target, id: Option<String>) -> String {
        let (service, start) = target.shape();
        let (kind, prefix) = start.split_once('/').unwrap_or_default();
        let Some(id) = id else {
            return format!("{prefix}assumed{}", self.answers.len());
        };
        self.note(field, target, self.location.arn(service, &format!("{kind}/{id}")));
        id
    }

    fn variable(&mut self, field: &str, variable: &mut EnvVar) {
        let Some(from) = &mut variable.value_from else {
            return;
        };
        if let Some(output) = from.stack_output.take() {
            let value = self.ask(&format!("{field}.stackOutput"), Lookup::Output(output));
            variable.value = Some(value.unwrap_or_default());
            variable.value_from = None;
        } else if let Some(secret) = from.aws_secret.take_if(|secret| secret.arn.is_empty()) {
            *from = self.secret(&format!("{field}.awsSecret"), secret);
        }
    }

    fn secret(&mut self, field: &str, mut secret: AwsSecret) -> EnvSource {
        let value = match (secret.name.take(), secret.stack_output.take()) {
            (_, Some(output)) => self.ask(field, Lookup::Output(output)),
            (name, None) => self.ask(field, Lookup::Secret(name.unwrap_or_default())),
        };
        let is_plain = secret.key.is_none() && secret.version_stage.is_none() && secret.version_id.is_none();
        match value {
            None => secret.arn = self.location.arn("secretsmanager", "secret:assumed"),
            Some(name) if is_plain && Arn::parse(&name).is_none_or(|arn| arn.service == "ssm") => {
                self.note(field, Target::Parameter, super::references::parameter_arn(&name, self.location));
                let parameter = AwsParameter { name, restart_on_change: secret.restart_on_change };
                return EnvSource { aws_parameter: Some(parameter), ..EnvSource::default() };
            }
            // After a secret's own seven fields may come a key and a version, as ECS writes them.
            Some(value) => {
                let mut fields = value.split(':');
                secret.arn = fields.by_ref().take(7).join(":");
                for part in [&mut secret.key, &mut secret.version_stage, &mut secret.version_id] {
                    let given = fields.next().filter(|text| !text.is_empty());
                    *part = part.take().or(given.map(Into::into));
                }
                self.note(field, Target::Secret, secret.arn.clone());
            }
        }
        EnvSource { aws_secret: Some(secret), ..EnvSource::default() }
    }

    fn role(&mut self, field: &str, role: &mut Role) {
        let Some(source) = role.arn_from.take() else {
            return;
        };
        role.arn = Some(match self.output(field, source) {
            Some(arn) if Arn::parse(&arn).is_some() => {
                self.note(field, Target::Role, arn.clone());
                arn
            }
            name => self.location.arn("iam", &format!("role/{}", self.id(field, Target::Role, name))),
        });
    }

    fn network(&mut self, network: &mut Network) {
        if let Some(source) = network.subnets_from.take() {
            let field = "spec.network.subnetsFrom";
            let ids = match self.output(field, source) {
                Some(list) => {
                    list.split(',').map(|id| self.id(field, Target::Subnet, Some(id.trim().into()))).collect()
                }
                None => vec![self.id(field, Target::Subnet, None)],
            };
            network.subnets = Some(SubnetSelector { ids, tags: None });
        }
        for (index, group) in std::mem::take(&mut network.security_groups).into_iter().enumerate() {
            let field = format!("spec.network.securityGroups[{index}]");
            let lookup = match group {
                SecurityGroupReference { stack_output: Some(output), .. } => Lookup::Output(output),
                SecurityGroupReference { name: Some(name), .. } => Lookup::GroupNamed(name),
                SecurityGroupReference { tags, .. } => Lookup::GroupTagged(tags.unwrap_or_default()),
            };
            let id = self.ask(&field, lookup);
            network.security_group_ids.push(self.id(&field, Target::SecurityGroup, id));
        }
    }

    fn file_system(&mut self, field: &str, efs: &mut EfsVolume) {
        if let Some(source) = efs.file_system_id_from.take() {
            let field = format!("{field}.fileSystemIdFrom");
            let id = self.output(&field, source);
            efs.file_system_id = self.id(&field, Target::FileSystem, id);
        }
        if let Some(authorization) = &mut efs.authorization_config
            && let Some(source) = authorization.access_point_id_from.take()
        {
            let field = format!("{field}.authorizationConfig.accessPointIdFrom");
            let id = self.output(&field, source);
            authorization.access_point_id = Some(self.id(&field, Target::AccessPoint, id));
        }
    }

    fn queue(&mut self, field: &str, queue: &mut QueueScaling) {
        let mut field = format!("{field}.name");
        if let Some(source) = queue.name_from.take() {
            field += "From";
            let Some(value) = self.output(&field, source) else {
                queue.name = format!("assumed{}", self.answers.len());
                return;
            };
            queue.name = queue_name(&value, self.location).into();
            self.note(&field, Target::Queue, self.location.arn("sqs", &queue.name));
        }
        self.ask(&field, Lookup::Queue(queue.name.clone()));
    }
}

/// The name in a queue's ARN or URL. One from elsewhere stays whole, so that it is not taken for a namesake here.
fn queue_name<'a>(value: &'a str, location: &Location) -> &'a str {
    let is_here = value.contains(&location.account) && value.contains(&location.region);
    if is_here { Arn::parse(value).map_or(last_part(value), |arn| arn.resource) } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_elsewhere_is_not_taken_for_one_here() {
        let here = Location { partition: "aws".into(), account: "111122223333".into(), region: "eu-west-1".into() };
        let cases = [
            ("orders", true),
            ("arn:aws:sqs:eu-west-1:111122223333:orders", true),
            ("https://sqs.eu-west-1.amazonaws.com/111122223333/orders", true),
            ("arn:aws:sqs:us-east-1:111122223333:orders", false),
            ("https://sqs.eu-west-1.amazonaws.com/444455556666/orders", false),
        ];
        for (value, is_here) in cases {
            assert_eq!(queue_name(value, &here) == "orders", is_here, "{value}");
        }
    }
}

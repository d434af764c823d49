//! The application in one of its environments: the names that Copilot gives, and ways to refer to what it has made.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::ensure;

use super::hosts::Https;
use super::{Options, label};
use crate::api::{StackOutput, ValueSource};

pub struct Application {
    pub name: String,
    /// Copilot's environment.
    pub environment: String,
    /// The EcsEnvironment.
    pub environment_name: String,
    pub namespace: String,
    pub https: Https,
    /// What each placeholder stands for.
    placeholders: RefCell<BTreeMap<String, String>>,
}

impl Application {
    pub fn new(name: String, options: &Options) -> anyhow::Result<Self> {
        for (what, name) in [("application", &name), ("environment", &options.environment)] {
            ensure!(is_name(name), "{name:?} is not the name of a Copilot {what}, which has letters, digits and -");
        }
        let default = label(&format!("{name}-{}", options.environment)).unwrap_or_default();
        Ok(Self {
            name,
            environment: options.environment.clone(),
            environment_name: options.environment_name.clone().unwrap_or_else(|| default.clone()),
            namespace: options.namespace.clone().unwrap_or(default),
            https: Https::default(),
            placeholders: RefCell::default(),
        })
    }

    /// The environment's stack.
    pub fn stack(&self) -> Stack {
        Stack(format!("{}-{}", self.name, self.environment))
    }

    pub fn stack_of(&self, workload: &str) -> Stack {
        Stack(format!("{}-{workload}", self.stack().0))
    }

    /// ENV.APP, with which the environment's DNS names begin.
    pub fn subdomain(&self) -> String {
        format!("{}.{}", self.environment, self.name)
    }

    /// The host that Copilot gives to what has no alias, in an application with a domain.
    pub fn default_host(&self, name: &str) -> String {
        let domain = self.placeholder("app domain", "the application's domain, which `copilot app show` prints");
        format!("{}.{domain}", format!("{name}.{}", self.subdomain()).to_lowercase())
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        let whence = format!("which `copilot env show --name {}` prints", self.environment);
        let region = self.placeholder("aws region", format!("the environment's region, {whence}"));
        let account = self.placeholder("aws account id", format!("the environment's account, {whence}"));
        format!("arn:aws:{service}:{region}:{account}:{resource}")
    }

    /// `<THESE_WORDS>`. Each field that has it gets a note with its meaning.
    pub fn placeholder(&self, words: &str, meaning: impl Into<String>) -> String {
        let text = format!("<{}>", words.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        self.placeholders.borrow_mut().insert(text.clone(), meaning.into());
        text
    }

    /// A placeholder for the value that `command` prints.
    pub fn printed_by(&self, words: &str, command: &str) -> String {
        self.placeholder(words, format!("what {command} prints"))
    }

    pub fn meaning_of(&self, placeholder: &str) -> Option<String> {
        self.placeholders.borrow().get(placeholder).cloned()
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// A name as it stands in the logical ids of Copilot's stacks.
pub fn alphanumeric(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

/// The name of one of Copilot's CloudFormation stacks.
pub struct Stack(pub String);

impl Stack {
    pub fn output(&self, key: &str) -> StackOutput {
        StackOutput { stack: Some(self.0.clone()), key: Some(key.into()), ..Default::default() }
    }

    pub fn addon_output(&self, key: &str) -> StackOutput {
        StackOutput { nested_stack: Some("AddonsStack".into()), ..self.output(key) }
    }

    pub fn resource(&self, logical_id: &str) -> StackOutput {
        StackOutput { stack: Some(self.0.clone()), resource: Some(logical_id.into()), ..Default::default() }
    }

    /// Copilot starts each export's name with that of its stack.
    pub fn export(&self, name: &str) -> StackOutput {
        export(format!("{}-{name}", self.0))
    }

    pub fn command_for_output(&self, key: &str) -> String {
        self.describe(&format!("Outputs[?OutputKey=='{key}'].OutputValue"))
    }

    pub fn command_for_parameter(&self, key: &str) -> String {
        self.describe(&format!("Parameters[?ParameterKey=='{key}'].ParameterValue"))
    }

    pub fn command_for_resource(&self, logical_id: &str) -> String {
        let command = format!("describe-stack-resource --stack-name {} --logical-resource-id {logical_id}", self.0);
        aws(&format!("cloudformation {command}"), "StackResourceDetail.PhysicalResourceId")
    }

    fn describe(&self, query: &str) -> String {
        aws(&format!("cloudformation describe-stacks --stack-name {}", self.0), &format!("Stacks[0].{query}"))
    }
}

pub fn export(name: String) -> StackOutput {
    StackOutput { export: Some(name), ..Default::default() }
}

impl From<StackOutput> for ValueSource {
    fn from(stack_output: StackOutput) -> Self {
        Self { stack_output }
    }
}

/// A command that prints one value, for a note.
pub fn aws(command: &str, query: &str) -> String {
    format!("`aws {command} --query \"{query}\" --output text`")
}

//! Ways to name something in AWS without pasting its id.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StringMap;
use super::crd::rule;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)", "set either export alone, or stack with one of key and resource"))]
pub struct StackOutput {
    /// The name of a stack in the environment's account and region.
    #[schemars(regex(pattern = r"^[A-Za-z][-A-Za-z0-9]{0,127}$"))]
    pub stack: Option<String>,
    /// The logical id of a stack inside `stack`, which is then read in its place.
    #[schemars(regex(pattern = r"^[A-Za-z0-9]{1,255}$"))]
    pub nested_stack: Option<String>,
    /// The key of one of the stack's outputs.
    #[schemars(regex(pattern = r"^[A-Za-z0-9]{1,255}$"))]
    pub key: Option<String>,
    /// The logical id of one of the stack's resources, in place of `key`. The value is its physical id.
    #[schemars(regex(pattern = r"^[A-Za-z0-9]{1,255}$"))]
    pub resource: Option<String>,
    /// The name of an export, in place of all the others.
    #[schemars(regex(pattern = r"^[-:A-Za-z0-9]{1,255}$"))]
    pub export: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueSource {
    /// A value from CloudFormation.
    pub stack_output: StackOutput,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("(has(self.name) ? 1 : 0) + (has(self.tags) ? 1 : 0) + (has(self.stackOutput) ? 1 : 0) == 1", "set exactly one of name, tags and stackOutput"))]
pub struct SecurityGroupReference {
    /// The name of a group in the environment's VPC.
    #[schemars(length(min = 1, max = 255))]
    pub name: Option<String>,
    /// Tags that exactly one group in the environment's VPC has.
    pub tags: Option<StringMap>,
    /// A value from CloudFormation that is a group's id.
    pub stack_output: Option<StackOutput>,
}

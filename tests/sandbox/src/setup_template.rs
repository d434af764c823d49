//! The CloudFormation template of `ecs-operator setup`, read as CloudFormation would apply it in one account.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::aws::{Association, REGION};

pub struct SetupTemplate {
    /// Empty if the template has only events.
    pub role_name: String,
    pub trust: Value,
    /// The boundary is among them.
    pub policies: Vec<ManagedPolicy>,
    pub association: Option<Association>,
    /// The calls that make the queue and its rules, each as its service, action and parameters.
    pub event_calls: Vec<(&'static str, &'static str, Value)>,
    outputs: Value,
}

pub struct ManagedPolicy {
    pub name: String,
    pub arn: String,
    pub document: Value,
    /// To the role.
    pub is_attached: bool,
}

impl SetupTemplate {
    pub fn read(yaml: &str, partition: &str, account: &str) -> Result<Self> {
        let mut template: Value = serde_saphyr::from_str(yaml)?;
        let mut references = vec![
            ("AWS::Partition".to_owned(), partition.to_owned()),
            ("AWS::AccountId".to_owned(), account.to_owned()),
        ];
        let iam = format!("arn:{partition}:iam::{account}");
        for (id, resource) in template["Resources"].as_object().context("no resources")? {
            let properties = &resource["Properties"];
            match text(&resource["Type"])?.as_str() {
                "AWS::IAM::Role" => {
                    references.push((format!("{id}.Arn"), format!("{iam}:role/{}", text(&properties["RoleName"])?)))
                }
                "AWS::IAM::ManagedPolicy" => {
                    references.push((id.clone(), format!("{iam}:policy/{}", text(&properties["ManagedPolicyName"])?)))
                }
                "AWS::SQS::Queue" => {
                    let name = text(&properties["QueueName"])?;
                    references.push((id.clone(), format!("https://sqs.{REGION}.amazonaws.com/{account}/{name}")));
                    references.push((format!("{id}.Arn"), format!("arn:{partition}:sqs:{REGION}:{account}:{name}")));
                }
                "AWS::Events::Rule" => {
                    let arn = format!("arn:{partition}:events:{REGION}:{account}:rule/{}", text(&properties["Name"])?);
                    references.push((format!("{id}.Arn"), arn));
                }
                "AWS::EKS::PodIdentityAssociation" | "AWS::SQS::QueuePolicy" => {}
                other => bail!("the sandbox cannot make an {other}"),
            }
        }
        resolve(&mut template, &references)?;

        let of_type = |kind: &'static str| {
            let resources = template["Resources"].as_object().into_iter().flatten().map(|(_, resource)| resource);
            resources.filter(move |resource| resource["Type"] == kind).map(|resource| &resource["Properties"])
        };
        let role = of_type("AWS::IAM::Role").next().unwrap_or(&Value::Null);
        let policy = |properties: &Value| {
            let name = text(&properties["ManagedPolicyName"])?;
            let arn = format!("{iam}:policy/{name}");
            let is_attached = role["ManagedPolicyArns"].as_array().is_some_and(|arns| arns.contains(&json!(arn)));
            Ok(ManagedPolicy { name, arn, document: properties["PolicyDocument"].clone(), is_attached })
        };
        let association = |properties: &Value| {
            anyhow::Ok(Association {
                cluster: text(&properties["ClusterName"])?,
                namespace: text(&properties["Namespace"])?,
                service_account: text(&properties["ServiceAccount"])?,
                role_arn: text(&properties["RoleArn"])?,
            })
        };
        let mut event_calls = Vec::new();
        for queue in of_type("AWS::SQS::Queue") {
            let attributes = ["MessageRetentionPeriod", "VisibilityTimeout"].map(|key| (key, queue[key].to_string()));
            let params = json!({"QueueName": queue["QueueName"], "Attributes": Value::from_iter(attributes)});
            event_calls.push(("sqs", "CreateQueue", params));
        }
        for policy in of_type("AWS::SQS::QueuePolicy") {
            let attributes = json!({"Policy": policy["PolicyDocument"].to_string()});
            event_calls.push((
                "sqs",
                "SetQueueAttributes",
                json!({"QueueUrl": policy["Queues"][0], "Attributes": attributes}),
            ));
        }
        for rule in of_type("AWS::Events::Rule") {
            let params =
                json!({"Name": rule["Name"], "State": rule["State"], "EventPattern": rule["EventPattern"].to_string()});
            event_calls.push(("events", "PutRule", params));
            event_calls.push(("events", "PutTargets", json!({"Rule": rule["Name"], "Targets": rule["Targets"]})));
        }
        Ok(Self {
            event_calls,
            role_name: role["RoleName"].as_str().unwrap_or_default().into(),
            trust: role["AssumeRolePolicyDocument"].clone(),
            policies: of_type("AWS::IAM::ManagedPolicy").map(policy).collect::<Result<_>>()?,
            association: of_type("AWS::EKS::PodIdentityAssociation").next().map(association).transpose()?,
            outputs: template["Outputs"].clone(),
        })
    }

    /// Empty if it has none of that name.
    pub fn output(&self, name: &str) -> &str {
        self.outputs[name]["Value"].as_str().unwrap_or_default()
    }

    /// The calls to IAM that make the role and the policies, each as its action and parameters.
    pub fn calls(&self) -> Vec<(&'static str, Value)> {
        let role = &self.role_name;
        let mut calls =
            vec![("CreateRole", json!({"RoleName": role, "AssumeRolePolicyDocument": self.trust.to_string()}))];
        for ManagedPolicy { name, arn, document, is_attached } in &self.policies {
            calls.push(("CreatePolicy", json!({"PolicyName": name, "PolicyDocument": document.to_string()})));
            if *is_attached {
                calls.push(("AttachRolePolicy", json!({"RoleName": role, "PolicyArn": arn})));
            }
        }
        calls
    }
}

fn text(value: &Value) -> Result<String> {
    Ok(value.as_str().with_context(|| format!("{value} is not a string"))?.into())
}

/// Replaces each `Ref` and `Fn::Sub` with its string.
fn resolve(value: &mut Value, references: &[(String, String)]) -> Result<()> {
    let reference = value["Ref"].as_str().map(|id| format!("${{{id}}}"));
    if let Some(mut text) = reference.or(value["Fn::Sub"].as_str().map(Into::into)) {
        for (name, real) in references {
            text = text.replace(&format!("${{{name}}}"), real);
        }
        ensure!(!text.contains("${"), "{text} refers to something that the template lacks");
        *value = text.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| resolve(item, references)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| resolve(field, references)),
        _ => Ok(()),
    }
}

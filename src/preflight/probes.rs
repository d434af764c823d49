//! Reads that only preflight makes.

use std::collections::BTreeSet;

use aws_config::Region;
use aws_sdk_cloudwatch::types::AlarmType;
use aws_sdk_ssm::types::ParameterStringFilter;
use itertools::Itertools;
use percent_encoding::percent_decode_str;

use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::Record;
use crate::model::arn::{Arn, last_part};
use crate::resources::common::read_keyed;

#[derive(Debug, PartialEq)]
pub struct AlarmExists;

impl Record for AlarmExists {
    type Key = String;
    const NAME: &'static str = "alarms";
    const BATCH: usize = 100;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let mut missing = BTreeSet::from_iter(names.iter().cloned());
        // The rarer kinds need wider permissions, and not every region has them all.
        for kind in [AlarmType::MetricAlarm, AlarmType::CompositeAlarm, AlarmType::LogAlarm] {
            if missing.is_empty() {
                break;
            }
            let is_optional = kind == AlarmType::LogAlarm;
            let request = aws.cloudwatch.describe_alarms().alarm_types(kind).max_records(100);
            let request = request.set_alarm_names(Some(missing.iter().cloned().collect()));
            let pages =
                request.pages(aws, "alarms").await.unless(|error| is_optional && error.may_concern_request())?;
            for page in pages.iter().flatten() {
                let found = (page.metric_alarms().iter().filter_map(|alarm| alarm.alarm_name()))
                    .chain(page.composite_alarms().iter().filter_map(|alarm| alarm.alarm_name()))
                    .chain(page.log_alarms().iter().filter_map(|alarm| alarm.alarm_name()));
                for name in found {
                    missing.remove(name);
                }
            }
        }
        Ok(names.iter().filter(|name| !missing.contains(*name)).map(|name| (name.clone(), Self)).collect())
    }
}

#[derive(Debug, PartialEq)]
pub struct NamedSecret {
    pub is_deleted: bool,
}

impl Record for NamedSecret {
    type Key = String;
    const NAME: &'static str = "named_secrets";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            let region = Arn::parse(arn).map(|arn| Region::new(arn.region.to_owned()));
            let client =
                aws_sdk_secretsmanager::Client::from_conf(aws.secrets.config().to_builder().region(region).build());
            let reply = client.describe_secret().secret_id(arn).send_with(aws, arn).await.unless_gone()?;
            Ok(reply.map(|secret| Self { is_deleted: secret.deleted_date().is_some() }))
        })
        .await
    }
}

#[derive(Debug, PartialEq)]
pub struct ParameterExists;

impl Record for ParameterExists {
    /// The region, and the name as an ARN has it, with no slash in front.
    type Key = (String, String);
    const NAME: &'static str = "named_parameters";
    /// A filter takes 50 values, and a name may need two.
    const BATCH: usize = 25;

    async fn read(aws: &Aws, keys: &[Self::Key]) -> Result<Vec<(Self::Key, Self)>> {
        let mut found = Vec::new();
        for (region, names) in keys.iter().cloned().into_group_map() {
            let mut spellings = names.iter().map(|name| format!("/{name}")).collect_vec();
            // Only a name without a hierarchy can do without the slash.
            spellings.extend(names.into_iter().filter(|name| !name.contains('/')));
            let filter = ParameterStringFilter::builder().key("Name").option("Equals").set_values(Some(spellings));
            let config = aws.ssm.config().to_builder().region(Region::new(region.clone())).build();
            let request =
                aws_sdk_ssm::Client::from_conf(config).describe_parameters().parameter_filters(filter.build()?);
            let pages = request.max_results(50).pages(aws, "parameters").await?;
            let names = pages.iter().flat_map(|page| page.parameters()).filter_map(|parameter| parameter.name());
            found.extend(names.map(|name| ((region.clone(), name.trim_start_matches('/').to_owned()), Self)));
        }
        Ok(found)
    }
}

#[derive(Debug, PartialEq)]
pub struct RegistryExists;

impl Record for RegistryExists {
    type Key = String;
    const NAME: &'static str = "named_registries";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            Ok(aws.cloud_map.get_service().id(last_part(arn)).send_with(aws, arn).await.unless_gone()?.map(|_| Self))
        })
        .await
    }
}

#[derive(Debug, PartialEq)]
pub struct PolicyExists;

impl Record for PolicyExists {
    type Key = String;
    const NAME: &'static str = "named_policies";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(arns, |arn| async move {
            Ok(aws.iam.get_policy().policy_arn(arn).send_with(aws, arn).await.unless_gone()?.map(|_| Self))
        })
        .await
    }
}

#[derive(Debug, PartialEq)]
pub struct NamedRole {
    pub arn: String,
    pub trusts_tasks: bool,
    pub trusts_ecs: bool,
}

pub async fn role(aws: &Aws, name: &str) -> Result<Option<NamedRole>> {
    let reply = aws.iam.get_role().role_name(name).send_with(aws, name).await.unless_gone()?;
    let trusts = |document: Option<&str>, service| {
        document.is_none_or(|document| percent_decode_str(document).decode_utf8_lossy().contains(service))
    };
    Ok(reply.and_then(|reply| reply.role).map(|role| NamedRole {
        trusts_tasks: trusts(role.assume_role_policy_document(), "ecs-tasks.amazonaws.com"),
        trusts_ecs: trusts(role.assume_role_policy_document(), "ecs.amazonaws.com"),
        arn: role.arn,
    }))
}

impl Record for NamedRole {
    type Key = String;
    const NAME: &'static str = "named_roles";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(names, |name| role(aws, name)).await
    }
}

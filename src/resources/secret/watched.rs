//! The versions of the secrets and parameters that `restartOnChange` follows. No value is read.

use aws_config::Region;
use aws_sdk_ssm::types::ParameterStringFilter;
use jiff::Timestamp;

use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::inventory::Record;
use crate::model::arn::Arn;
use crate::resources::common::{read_keyed, time};

/// The current version of a secret or a parameter.
#[derive(Debug, PartialEq)]
pub struct CurrentVersion {
    pub id: String,
    pub changed: Timestamp,
}

impl Record for CurrentVersion {
    /// A secret's ARN, or a parameter's name or ARN.
    type Key = String;
    const NAME: &'static str = "watched_versions";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, keys: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(keys, |key| async move {
            match Arn::parse(key) {
                Some(arn) if arn.service == "secretsmanager" => secret_version(aws, key).await,
                _ => parameter_version(aws, key).await,
            }
        })
        .await
    }
}

/// The region that an ARN names, unless that is the one of `aws`.
fn other_region(aws: &Aws, key: &str) -> Option<Region> {
    let region = Arn::parse(key)?.region;
    (!region.is_empty() && region != aws.location.region).then(|| Region::new(region.to_owned()))
}

async fn secret_version(aws: &Aws, arn: &str) -> Result<Option<CurrentVersion>> {
    let client = match other_region(aws, arn) {
        Some(region) => {
            aws_sdk_secretsmanager::Client::from_conf(aws.secrets.config().to_builder().region(region).build())
        }
        None => aws.secrets.clone(),
    };
    let Some(reply) = client.describe_secret().secret_id(arn).send_with(aws, arn).await.unless_gone()? else {
        return Ok(None);
    };
    let changed = time(reply.last_changed_date());
    let mut versions = reply.version_ids_to_stages.into_iter().flatten();
    let current = versions.find(|(_, stages)| stages.iter().any(|stage| stage == "AWSCURRENT"));
    Ok(current.map(|(id, _)| CurrentVersion { id, changed }))
}

async fn parameter_version(aws: &Aws, key: &str) -> Result<Option<CurrentVersion>> {
    let client = match other_region(aws, key) {
        Some(region) => aws_sdk_ssm::Client::from_conf(aws.ssm.config().to_builder().region(region).build()),
        None => aws.ssm.clone(),
    };
    let arn = Arn::parse(key);
    // Another account's parameter is listed only among those that are shared, and a namesake here is not it.
    let is_shared = arn.is_some_and(|arn| arn.account != aws.location.account);
    let request = if is_shared {
        client.describe_parameters().shared(true)
    } else {
        let name = arn.map_or(key, |arn| arn.resource.trim_start_matches("parameter"));
        // An ARN does not say whether a name without a hierarchy starts with a slash.
        let bare = name.strip_prefix('/').filter(|rest| !rest.contains('/'));
        let names = std::iter::once(name).chain(bare).map(Into::into).collect();
        let filter = ParameterStringFilter::builder().key("Name").option("Equals").set_values(Some(names)).build()?;
        client.describe_parameters().parameter_filters(filter)
    };
    let pages = request.max_results(50).pages(aws, key).await?;
    let found = pages.iter().flat_map(|page| page.parameters()).find(|it| !is_shared || it.arn() == Some(key));
    Ok(found.map(|it| CurrentVersion { id: it.version().to_string(), changed: time(it.last_modified_date()) }))
}

impl CurrentVersion {
    /// What a revision records of it. `before` is what the newest revision has, and when that was asked for.
    ///
    /// Release 0.1.0 looked in the wrong region, and recorded no version. That stands until the next
    /// change, since the tasks have had this version all along.
    pub fn to_record(&self, before: Option<(&str, Timestamp)>) -> String {
        match before {
            Some(("", asked)) if self.changed < asked => String::new(),
            _ => self.id.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_is_only_now_seen_restarts_tasks_only_if_it_is_newer_than_they_are() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let current = CurrentVersion { id: "2".into(), changed: at(100) };
        for (before, expected) in
            [(None, "2"), (Some(("1", at(200))), "2"), (Some(("", at(50))), "2"), (Some(("", at(200))), "")]
        {
            assert_eq!(current.to_record(before), expected, "{before:?}");
        }
    }
}

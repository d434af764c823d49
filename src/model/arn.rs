//! Amazon Resource Names.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arn<'a> {
    pub partition: &'a str,
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.strip_prefix("arn:")?.splitn(5, ':');
        let mut next = || fields.next();
        Some(Self { partition: next()?, service: next()?, region: next()?, account: next()?, resource: next()? })
    }

    pub fn fields(&self) -> [&'a str; 5] {
        [self.partition, self.service, self.region, self.account, self.resource]
    }
}

/// What follows the last slash: the name of a role, a cluster or a task, or `family:revision`.
pub fn last_part(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// One region of one account.
#[derive(Eq, Hash, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub partition: String,
    pub account: String,
    pub region: String,
}

impl Location {
    /// For checks that hold wherever it is.
    pub fn anywhere() -> Self {
        Self { partition: "aws".into(), account: "account".into(), region: "region".into() }
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { &self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition, self.account)
    }
}

/// The partition that a region's name gives away.
pub fn partition_of(region: &str) -> Option<&'static str> {
    let known = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov")];
    known.into_iter().find(|(prefix, _)| region.starts_with(prefix)).map(|(_, partition)| partition)
}

//! What a rule matches, and how ELB writes that.

use std::ops::RangeInclusive;

use aws_sdk_elasticloadbalancingv2::types::{self as sdk, RuleCondition};
use itertools::Itertools;

use super::LiveRule;
use crate::model::filter::{Filter, named};
use crate::model::routing::path_patterns;
use crate::model::wanted::Rule;
use crate::resources::common::non_empty;

/// The requests that a rule answers, and its place among the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Conditions {
    /// Sorted.
    pub hosts: Vec<String>,
    pub paths: Vec<String>,
    pub filter: Filter,
    pub band: RangeInclusive<i32>,
}

impl Conditions {
    pub fn of(rule: &Rule) -> Self {
        Self {
            hosts: rule.hosts.iter().cloned().sorted().collect(),
            paths: path_patterns(&rule.path, &rule.filter),
            filter: rule.filter.clone(),
            // A network load balancer's listener has no priority.
            band: if rule.network.is_some() { 0..=0 } else { rule.band.clone() },
        }
    }

    /// Those that a rule has now, with the very place that it has.
    pub fn kept_from(live: &LiveRule) -> Self {
        let (hosts, paths, filter) = (live.hosts.clone(), live.paths.clone(), live.filter.clone());
        Self { hosts, paths, filter, band: live.priority..=live.priority }
    }

    pub fn are_those_of(&self, live: &LiveRule) -> bool {
        (&self.hosts, &self.paths, &self.filter) == (&live.hosts, &live.paths, &live.filter)
            && !live.has_other_conditions
    }

    pub(super) fn to_request(&self) -> Vec<RuleCondition> {
        let of = |field: &str| RuleCondition::builder().field(field);
        let Filter { headers, query, methods, source_cidrs } = self.filter.clone();
        let mut all = Vec::new();
        if let Some(hosts) = non_empty(self.hosts.clone()) {
            let config = sdk::HostHeaderConditionConfig::builder().set_values(Some(hosts));
            all.push(of("host-header").host_header_config(config.build()));
        }
        if let Some(paths) = non_empty(self.paths.clone()) {
            let config = sdk::PathPatternConditionConfig::builder().set_values(Some(paths));
            all.push(of("path-pattern").path_pattern_config(config.build()));
        }
        for (name, values) in headers {
            let config = sdk::HttpHeaderConditionConfig::builder().http_header_name(name).set_values(non_empty(values));
            all.push(of("http-header").http_header_config(config.build()));
        }
        for (name, values) in query {
            let pairs =
                values.iter().map(|value| sdk::QueryStringKeyValuePair::builder().key(&name).value(value).build());
            let config = sdk::QueryStringConditionConfig::builder().set_values(non_empty(pairs));
            all.push(of("query-string").query_string_config(config.build()));
        }
        if let Some(methods) = non_empty(methods) {
            let config = sdk::HttpRequestMethodConditionConfig::builder().set_values(Some(methods));
            all.push(of("http-request-method").http_request_method_config(config.build()));
        }
        if let Some(ranges) = non_empty(source_cidrs) {
            let config = sdk::SourceIpConditionConfig::builder().set_values(Some(ranges));
            all.push(of("source-ip").source_ip_config(config.build()));
        }
        all.into_iter().map(|condition| condition.build()).collect()
    }

    /// It also says whether there are conditions that it cannot hold, such as regular expressions.
    pub(super) fn read(conditions: &[RuleCondition], priority: i32) -> (Self, bool) {
        let mut read =
            Self { hosts: Vec::new(), paths: Vec::new(), filter: Filter::default(), band: priority..=priority };
        let mut has_others = false;
        for condition in conditions {
            has_others |= read.add(condition).is_none();
        }
        read.hosts.sort();
        read.paths.sort();
        (read, has_others)
    }

    /// None for a condition that it cannot hold.
    fn add(&mut self, condition: &RuleCondition) -> Option<()> {
        // ELB returns the values of a host or a path in two places, or in either.
        let either = |configured: Option<&[String]>| {
            non_empty(configured.filter(|values| !values.is_empty()).unwrap_or(condition.values()).to_vec())
        };
        match condition.field()? {
            "host-header" => self.hosts.extend(either(condition.host_header_config().map(|it| it.values()))?),
            "path-pattern" => self.paths.extend(either(condition.path_pattern_config().map(|it| it.values()))?),
            "http-header" => {
                let config = condition.http_header_config()?;
                let values = non_empty(config.values().iter().map(String::as_str))?;
                self.filter.headers.insert(named(config.http_header_name()?, values));
            }
            "query-string" => {
                let pairs = condition.query_string_config()?.values();
                let name = pairs.iter().map(|pair| pair.key()).all_equal_value().ok()??;
                self.filter.query.insert(named(name, pairs.iter().filter_map(|pair| pair.value())));
            }
            "http-request-method" => {
                self.filter.methods.extend(non_empty(condition.http_request_method_config()?.values().to_vec())?)
            }
            "source-ip" => self.filter.source_cidrs.extend(non_empty(condition.source_ip_config()?.values().to_vec())?),
            _ => return None,
        }
        Some(())
    }
}

//! The calls about service deployments and service revisions.

use serde_json::{Value, json};

use super::{Ecs, INVALID, batch, hooks, rollout::breaker_threshold, service::Service};
use crate::aws::{
    error::{Result, refuse, require},
    json::{Fields, items_mut, merged},
    state::Scope,
};

impl Ecs {
    /// The service that a deployment's or revision's ARN lies under.
    fn owner(&self, arn: &str, kind: &str) -> Option<&Service> {
        let (service, _) = arn.rsplit_once('/')?;
        Some(self.services.get(&service.replacen(&format!(":{kind}/"), ":service/", 1))?)
    }
}

pub fn list(scope: &Scope, params: &Value) -> Result {
    let service = params.text("service");
    let cluster = params.maybe("cluster").or(service.rsplit('/').nth(1)).unwrap_or_default();
    let service = &scope.ecs.services[&scope.ecs.service_arn(scope.place, cluster, service)?];
    let (statuses, window) = (params.texts("status"), &params["createdAt"]);
    let records = service.records.iter().rev().filter(|record| {
        let created = record.number("createdAt");
        (statuses.is_empty() || statuses.contains(&record.text("status")))
            && created > window.number("after")
            && (!window.has("before") || created < window.number("before"))
    });
    let briefs = records.map(|record| {
        let mut brief = json!({"targetServiceRevisionArn": record["targetServiceRevision"]["arn"]});
        brief.copy(
            record,
            &[
                "serviceDeploymentArn",
                "serviceArn",
                "clusterArn",
                "createdAt",
                "startedAt",
                "finishedAt",
                "status",
                "statusReason",
            ],
        );
        brief
    });
    Ok(json!({"serviceDeployments": briefs.collect::<Value>()}))
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    batch("serviceDeployments", params.strings("serviceDeploymentArns"), 20, |arn| {
        let service = scope.ecs.owner(arn, "service-deployment")?;
        let mut record = service.records.iter().rfind(|record| record["serviceDeploymentArn"] == arn)?.clone();
        let add_counts = |summary: &mut Value| {
            if let Some(revision) = service.revisions.iter().rfind(|revision| summary["arn"] == revision.arn()) {
                *summary = merged(summary, service.summarise(revision));
            }
        };
        add_counts(&mut record["targetServiceRevision"]);
        items_mut(&mut record, "sourceServiceRevisions").for_each(add_counts);

        let breaker = record["deploymentConfiguration"]["deploymentCircuitBreaker"].clone();
        let alarms = record["deploymentConfiguration"]["alarms"].clone();
        let is_running = record["status"] == "IN_PROGRESS";
        let status = |monitor: &Value| match monitor.flag("enable") {
            false => "DISABLED",
            true if is_running => "MONITORING",
            true => "MONITORING_COMPLETE",
        };
        let failures = if is_running { service.primary().failed_tasks } else { 0 };
        record.or_default("deploymentCircuitBreaker", json!({"status": status(&breaker), "failureCount": failures, "threshold": breaker_threshold(&breaker, service.desired)}));
        record.or_default("alarms", json!({"status": status(&alarms), "alarmNames": alarms["alarmNames"]}));
        Some(record)
    })
}

pub fn describe_revisions(scope: &Scope, params: &Value) -> Result {
    batch("serviceRevisions", params.strings("serviceRevisionArns"), 20, |arn| {
        let service = scope.ecs.owner(arn, "service-revision")?;
        Some(service.revisions.iter().rfind(|revision| revision.arn() == arn)?.description(service.cluster_arn()))
    })
}

fn named<'a>(ecs: &'a Ecs, arn: &str) -> Result<(&'a Service, &'a Value)> {
    let Some(found) = ecs.owner(arn, "service-deployment").and_then(|service| {
        Some((service, service.records.iter().rfind(|record| record["serviceDeploymentArn"] == arn)?))
    }) else {
        refuse!("ServiceDeploymentNotFoundException", "The service deployment was not found.");
    };
    Ok(found)
}

pub fn resume(scope: &mut Scope, params: &Value) -> Result {
    let (arn, hook) = (params.text("serviceDeploymentArn"), params.text("hookId"));
    let (service, record) = named(scope.ecs, arn)?;
    require!(
        record["status"] == "IN_PROGRESS" && hooks::awaited(record) == Some(hook),
        INVALID,
        "The lifecycle hook {hook} is not awaiting action."
    );
    Service::edit(scope, &service.arn.clone(), |service, scope| {
        if params["action"] == "ROLLBACK" {
            service.end_pause("FAILED");
            service.fail(scope, "lifecycle hook failed", "a lifecycle hook failed.", true);
        } else {
            service.end_pause("SUCCEEDED");
        }
    });
    Ok(json!({"serviceDeploymentArn": arn}))
}

pub fn stop(scope: &mut Scope, params: &Value) -> Result {
    let arn = params.text("serviceDeploymentArn");
    let (service, record) = named(scope.ecs, arn)?;
    require!(
        !record.has("finishedAt"),
        "ConflictException",
        "The service deployment is {} and cannot be stopped.",
        record.text("status")
    );
    if !service.is_rolling_back() {
        let roll_back = params["stopType"] != "ABORT";
        Service::edit(scope, &service.arn.clone(), |service, scope| {
            service.fail(scope, "stopped by user", "a user stopped it.", roll_back)
        });
    }
    Ok(json!({"serviceDeploymentArn": arn}))
}

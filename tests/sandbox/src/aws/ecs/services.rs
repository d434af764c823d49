//! The calls that create, change, delete and read services.

use std::collections::VecDeque;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    INVALID, TAGS, batch,
    clusters::Cluster,
    connect, included_tags, member_arn,
    revision::{self, Revision},
    service::{Service, Status},
    service_checks,
};
use crate::aws::{
    error::{Result, refuse, require},
    iam,
    json::{Fields, is_name, items_mut, merged, under},
    request::Request,
    state::Scope,
    tags,
};

/// The members whose change starts no deployment.
const SETTINGS: [&str; 8] = [
    "availabilityZoneRebalancing",
    "deploymentController",
    "enableECSManagedTags",
    "enableExecuteCommand",
    "healthCheckGracePeriodSeconds",
    "placementConstraints",
    "placementStrategy",
    "propagateTags",
];

pub fn create(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let cluster = scope.ecs.cluster(params.text("cluster"))?;
    let name = params.text("serviceName");
    require!(is_name(name, 255, "_-"), INVALID, "Service name must match ^[a-zA-Z0-9\\-_]{{1,255}}$, but was: {name}");
    require!(params.text("clientToken").len() <= 36, INVALID, "clientToken can have at most 36 characters.");
    let arn = member_arn(scope.place, "service", &cluster.arn, name);
    match scope
        .ecs
        .services
        .get(&arn)
        .map(|existing| (existing.status, params.has("clientToken") && existing.creation == *params))
    {
        Some((Status::Active, true)) => return Ok(reply(scope, &arn)),
        Some((Status::Active, false)) => {
            refuse!(INVALID, "Creation of service was not idempotent.")
        }
        Some((Status::Draining, _)) => {
            refuse!(INVALID, "Unable to Start a service that is still Draining.")
        }
        _ => {}
    }
    let role = iam::linked_role(scope, iam::ECS);
    require!(
        role.is_some(),
        INVALID,
        "Unable to assume the service linked role. Please verify that the ECS service linked role exists."
    );
    let tags = TAGS.check(&params["tags"])?;
    let definition = scope.ecs.usable_definition(params.text("taskDefinition"))?;
    let is_daemon = params["schedulingStrategy"] == "DAEMON";
    require!(is_daemon || params.has("desiredCount"), INVALID, "DesiredCount is missing.");
    let mut settings = default_settings(is_daemon);
    settings = merged(
        &settings,
        json!({"clusterArn": cluster.arn, "roleArn": role, "createdAt": scope.clock.seconds(), "createdBy": request.caller}),
    );
    change_settings(&mut settings, params);
    let fields = first_fields(cluster, params, &definition.arn)?;
    service_checks::check_settings(&settings, &fields, &definition, params)?;
    service_checks::check_revision(scope, cluster, &fields, &definition)?;
    connect::check(scope, &arn, &fields, &definition, None)?;

    let mut service = Service {
        clock: scope.clock,
        arn: arn.clone(),
        status: Status::Active,
        desired: params.int("desiredCount").unwrap_or(0) as usize,
        settings,
        creation: params.clone(),
        deployments: Vec::new(),
        rollout: None,
        last_completed: None,
        revisions: Vec::new(),
        records: Vec::new(),
        tasks: Vec::new(),
        stopped: scope.ecs.services.remove(&arn).map(|earlier| earlier.stopped.clone()).unwrap_or_default(),
        events: VecDeque::new(),
        deleted_at: None,
        disturbed: false,
        steady: false,
    };
    let revision = Revision::new(scope, &arn, definition, fields, service.shifts_traffic());
    service.deploy(scope, revision);
    scope.tags.set(&arn, tags);
    scope.ecs.services.insert(arn.clone(), service.into());
    scope.ecs.awake.insert(arn.clone());
    Ok(reply(scope, &arn))
}

fn default_settings(is_daemon: bool) -> Value {
    json!({
        "schedulingStrategy": if is_daemon { "DAEMON" } else { "REPLICA" },
        "availabilityZoneRebalancing": if is_daemon { "DISABLED" } else { "ENABLED" },
        "deploymentController": {"type": "ECS"},
        "deploymentConfiguration": {
            "deploymentCircuitBreaker": {"enable": false, "rollback": false},
            "maximumPercent": if is_daemon { 100 } else { 200 },
            "minimumHealthyPercent": if is_daemon { 0 } else { 100 },
            "strategy": "ROLLING",
            "bakeTimeInMinutes": 0,
        },
        "enableECSManagedTags": false,
        "enableExecuteCommand": false,
        "healthCheckGracePeriodSeconds": 0,
        "placementConstraints": [],
        "placementStrategy": [],
        "propagateTags": "NONE",
    })
}

/// Omitted means unchanged, inside `deploymentConfiguration` too.
fn change_settings(settings: &mut Value, params: &Value) {
    settings.copy(params, &SETTINGS);
    let mut configuration = merged(&settings["deploymentConfiguration"], params["deploymentConfiguration"].clone());
    for (strategy, key, defaults) in [
        ("CANARY", "canaryConfiguration", json!({"canaryPercent": 5.0, "canaryBakeTimeInMinutes": 10})),
        ("LINEAR", "linearConfiguration", json!({"stepPercent": 10.0, "stepBakeTimeInMinutes": 6})),
    ] {
        if configuration["strategy"] == strategy {
            configuration[key] = merged(&defaults, configuration[key].take());
        } else {
            configuration.unset(key);
        }
    }
    let breaker = &mut configuration["deploymentCircuitBreaker"];
    breaker.or_default("resetOnHealthyTask", true);
    breaker.or_default("thresholdConfiguration", json!({"type": "BOUNDED_PERCENT", "value": 50}));
    settings["deploymentConfiguration"] = configuration;
    items_mut(settings, "placementStrategy").for_each(respell_placement);
}

fn respell_placement(strategy: &mut Value) {
    let field = match (strategy.text("type"), strategy.text("field")) {
        ("binpack", field) => field.to_uppercase(),
        ("spread", "host") => "instanceId".to_owned(),
        _ => return,
    };
    strategy["field"] = field.into();
}

/// The revision's members for a new service or a task of `RunTask`.
pub fn first_fields(cluster: &Cluster, params: &Value, definition: &str) -> Result {
    let has_strategy = !params.list("capacityProviderStrategy").is_empty();
    require!(
        !has_strategy || !params.has("launchType"),
        INVALID,
        "Specifying both a launch type and capacity provider strategy is not supported. Remove one and try again."
    );
    let mut fields = json!({"taskDefinition": definition, "loadBalancers": [], "serviceRegistries": []});
    if !params.has("launchType") {
        fields["capacityProviderStrategy"] = cluster.settings["defaultCapacityProviderStrategy"].clone();
    }
    change_fields(&mut fields, params, params.maybe("launchType").unwrap_or("EC2"));
    Ok(fields)
}

/// Without capacity providers, the service has `launch_type`.
fn change_fields(fields: &mut Value, params: &Value, launch_type: &str) {
    fields.copy(params, &revision::FIELDS);
    connect::complete(fields);
    super::volumes::complete(fields);
    if fields.list("capacityProviderStrategy").is_empty() {
        fields.unset("capacityProviderStrategy");
        fields.or_default("launchType", launch_type);
    } else {
        fields.unset("launchType");
    }
    for item in items_mut(fields, "capacityProviderStrategy") {
        item.or_default("weight", 0);
        item.or_default("base", 0);
    }
    if revision::is_fargate(fields) {
        fields.or_default("platformVersion", "LATEST");
    } else if !params.has("platformVersion") {
        fields.unset("platformVersion");
    }
    if let Some(network) = fields.pointer_mut("/networkConfiguration/awsvpcConfiguration") {
        network.or_default("assignPublicIp", "DISABLED");
        network.or_default("securityGroups", json!([]));
        for set in ["subnets", "securityGroups"] {
            if let Some(Value::Array(ids)) = network.get_mut(set) {
                ids.sort_by_key(Value::to_string);
            }
        }
    }
}

pub fn update(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let arn = scope.ecs.service_arn(scope.place, params.text("cluster"), params.text("service"))?;
    require!(scope.ecs.is_active(&arn), "ServiceNotActiveException", "Service was not ACTIVE.");
    let service = &scope.ecs.services[&arn];
    let current = &service.primary().revision;
    let definition = match params.maybe("taskDefinition") {
        Some(reference) => scope.ecs.usable_definition(reference)?,
        None => current.definition.clone(),
    };
    let mut settings = service.settings.clone();
    change_settings(&mut settings, params);
    let mut fields = merged(&current.fields, json!({"taskDefinition": definition.arn}));
    if !definition.is_awsvpc() {
        fields.unset("networkConfiguration");
    }
    let launch_type =
        service.creation.maybe("launchType").unwrap_or(if current.is_fargate() { "FARGATE" } else { "EC2" });
    change_fields(&mut fields, params, launch_type);

    let forced = params.flag("forceNewDeployment");
    require!(
        forced || fields["capacityProviderStrategy"] == current.fields["capacityProviderStrategy"],
        INVALID,
        "When switching from launch type to capacity provider strategy on an existing service, or making a change to a capacity provider strategy on a service that is already using one, you must force a new deployment."
    );
    service_checks::check_settings(&settings, &fields, &definition, params)?;
    let deploys = forced || fields != current.fields;
    if deploys {
        service_checks::check_revision(scope, scope.ecs.cluster(service.cluster_arn())?, &fields, &definition)?;
        connect::check(scope, &arn, &fields, &definition, Some(current))?;
    }

    Service::edit(scope, &arn, |service, scope| {
        service.settings = settings;
        service.desired = params.int("desiredCount").map_or(service.desired, |count| count as usize);
        service.disturbed |= request.caller.is_none();
        if deploys {
            let revision = Revision::new(scope, &arn, definition, fields, service.shifts_traffic());
            service.deploy(scope, revision);
        }
    });
    Ok(reply(scope, &arn))
}

pub fn delete(scope: &mut Scope, params: &Value) -> Result {
    let arn = scope.ecs.service_arn(scope.place, params.text("cluster"), params.text("service"))?;
    let service = &scope.ecs.services[&arn];
    let may_go = params.flag("force") || service.desired == 0 || service.settings["schedulingStrategy"] == "DAEMON";
    require!(may_go, INVALID, "The service cannot be stopped while it is scaled above 0.");
    if service.status == Status::Active {
        Service::edit(scope, &arn, |service, scope| {
            service.abandon_rollout("Service deployment stopped because the service was deleted.");
            (service.status, service.desired, service.deleted_at) = (Status::Draining, 0, Some(Instant::now()));
            scope.scaling.forget_service(scope.tags, &arn);
        });
    }
    Ok(reply(scope, &arn))
}

fn reply(scope: &Scope, arn: &str) -> Value {
    let mut service = scope.ecs.services[arn].description(scope.settings.pad_events);
    service["tags"] = tags::lower(scope.tags.of(arn));
    Value::from_iter([("service", service)])
}

pub fn describe(scope: &Scope, params: &Value) -> Result {
    let cluster = params.text("cluster");
    scope.ecs.cluster(cluster)?;
    let arns = params.texts("services").iter().map(|name| member_arn(scope.place, "service", cluster, name)).collect();
    batch("services", arns, 10, |arn| {
        let mut service = scope.ecs.services.get(arn)?.description(scope.settings.pad_events);
        service["tags"] = included_tags(scope, params, arn);
        if super::has_short_arn(scope, arn) {
            service["serviceArn"] = scope.place.arn("ecs", format!("service/{}", service.text("serviceName"))).into();
        }
        Some(service)
    })
}

pub fn list(scope: &Scope, params: &Value) -> Result {
    scope.ecs.cluster(params.text("cluster"))?;
    let services = under(&scope.ecs.services, &member_arn(scope.place, "service", params.text("cluster"), "")).filter(
        |(_, service)| {
            let matches = |key: &str, members: &Value| !params.has(key) || params[key] == members[key];
            service.status == Status::Active
                && matches("launchType", &service.primary().revision.fields)
                && matches("schedulingStrategy", &service.settings)
        },
    );
    Ok(json!({"serviceArns": services.map(|(arn, _)| arn).collect::<Vec<_>>()}))
}

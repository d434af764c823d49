//! What `CreateService`, `UpdateService` and `RunTask` refuse.

use serde_json::Value;

use super::{
    INVALID,
    clusters::Cluster,
    definitions::Definition,
    platform_checks::is_windows,
    revision::{is_fargate, is_fargate_provider},
};
use crate::aws::{
    error::{Result, refuse, require},
    json::Fields,
    state::Scope,
};

/// Checks the service as it would be after the call.
pub fn check_settings(settings: &Value, fields: &Value, definition: &Definition, params: &Value) -> Result<()> {
    require!(
        params.int("desiredCount").is_none_or(|count| (0..=5000).contains(&count)),
        INVALID,
        "desiredCount must be between 0 and 5000."
    );
    require!(
        settings.int("healthCheckGracePeriodSeconds") >= Some(0),
        INVALID,
        "Health check grace period cannot be negative."
    );
    require!(
        !settings.flag("enableExecuteCommand") || definition.body.has("taskRoleArn"),
        INVALID,
        "The service couldn't be created because a valid taskRoleArn is not being used. Specify a valid task role in your task definition and try again."
    );
    let is_placed = !settings.list("placementConstraints").is_empty() || !settings.list("placementStrategy").is_empty();
    require!(
        !is_placed || !is_fargate(fields),
        INVALID,
        "Placement constraints and strategies are not supported with FARGATE launch type."
    );

    let configuration = &settings["deploymentConfiguration"];
    let (minimum, maximum) =
        (configuration.int("minimumHealthyPercent").unwrap_or(0), configuration.int("maximumPercent").unwrap_or(0));
    require!((0..=100).contains(&minimum), INVALID, "minimumHealthyPercent must be between 0 and 100.");
    require!(maximum >= 100, INVALID, "maximumPercent must be at least 100.");
    require!(
        (minimum, maximum) != (100, 100),
        INVALID,
        "Both maximumPercent and minimumHealthyPercent cannot be 100 as this will block deployments."
    );
    require!(
        maximum > 100 || settings["availabilityZoneRebalancing"] != "ENABLED",
        INVALID,
        "Availability Zone Rebalancing does not support maximumPercent <= 100 % as deployment configuration."
    );
    if settings["schedulingStrategy"] == "DAEMON" {
        require!(
            !is_fargate(fields),
            INVALID,
            "The daemon scheduling strategy is not supported with FARGATE launch type."
        );
        require!(
            !params.has("desiredCount"),
            INVALID,
            "The daemon scheduling strategy does not support a desired count for services. Remove the desired count value and try again."
        );
        require!(
            maximum == 100 && settings.list("placementStrategy").is_empty(),
            INVALID,
            "The daemon scheduling strategy does not support placement strategies or a maximumPercent other than 100."
        );
    }
    require!(
        !configuration["alarms"].flag("enable") || !configuration["alarms"].list("alarmNames").is_empty(),
        INVALID,
        "Alarm names cannot be empty when alarms are enabled."
    );
    let early = &configuration["earlySuccessCriteria"];
    if early.flag("enable") {
        require!(configuration["strategy"] == "ROLLING", INVALID, "earlySuccessCriteria needs the ROLLING strategy.");
        require!(
            early.int("healthyPercent") >= Some(minimum) && early.has("sourceServiceRevisionCleanup"),
            INVALID,
            "earlySuccessCriteria needs sourceServiceRevisionCleanup, and a healthyPercent of at least the minimum."
        );
    }
    for hook in super::hooks::functions(configuration) {
        require!(
            hook.text("hookTargetArn").starts_with("arn:") && hook.text("roleArn").starts_with("arn:"),
            INVALID,
            "A Lambda hook needs hookTargetArn and roleArn."
        );
    }
    check_strategy(configuration, fields)
}

fn check_strategy(configuration: &Value, fields: &Value) -> Result<()> {
    let (canary, linear) = (&configuration["canaryConfiguration"], &configuration["linearConfiguration"]);
    for (members, key, allowed) in [
        (configuration, "bakeTimeInMinutes", 0.0..=1440.0),
        (canary, "canaryPercent", 0.1..=100.0),
        (canary, "canaryBakeTimeInMinutes", 0.0..=1440.0),
        (linear, "stepPercent", 3.0..=100.0),
        (linear, "stepBakeTimeInMinutes", 0.0..=1440.0),
    ] {
        require!(
            members.number(key).is_none_or(|value| allowed.contains(&value)),
            INVALID,
            "{key} must be between {} and {}.",
            allowed.start(),
            allowed.end()
        );
    }
    let is_wired = |entry: &Value| {
        ["alternateTargetGroupArn", "productionListenerRule", "roleArn"]
            .iter()
            .all(|key| entry["advancedConfiguration"].has(key))
    };
    require!(
        configuration["strategy"] == "ROLLING" || fields.list("loadBalancers").iter().all(is_wired),
        INVALID,
        "advancedConfiguration field is required for all loadBalancers when using the {} deployment strategy.",
        configuration.text("strategy")
    );
    Ok(())
}

/// Checks what new tasks would be given.
pub fn check_revision(scope: &Scope, cluster: &Cluster, fields: &Value, definition: &Definition) -> Result<()> {
    check_capacity(cluster, fields, definition)?;
    check_network(scope, fields, definition)?;
    super::volumes::check(scope, fields, definition)?;
    require!(fields.list("loadBalancers").len() <= 5, INVALID, "load balancers can have at most 5 items.");
    for entry in fields.list("loadBalancers") {
        check_load_balancer(scope, entry, definition)?;
    }
    require!(fields.list("serviceRegistries").len() <= 1, INVALID, "service registries can have at most 1 items.");
    for registry in fields.list("serviceRegistries") {
        require!(
            scope.discovery.has_service(registry.text("registryArn")),
            INVALID,
            "Service registry {} could not be found.",
            registry.text("registryArn")
        );
        require!(
            definition.is_awsvpc() || registry.has("containerName") && registry.has("containerPort"),
            INVALID,
            "When specifying 'host' or 'bridge' for networkMode, values for 'containerName' and 'containerPort' must be specified from the task definition."
        );
    }
    Ok(())
}

fn check_capacity(cluster: &Cluster, fields: &Value, definition: &Definition) -> Result<()> {
    let strategy = fields.list("capacityProviderStrategy");
    for provider in strategy.iter().map(|item| item.text("capacityProvider")) {
        require!(
            cluster.settings.texts("capacityProviders").contains(&provider),
            INVALID,
            "The specified capacity provider strategy cannot contain a capacity provider that is not associated with the cluster. Associate the capacity provider with the cluster or specify a valid capacity provider and try again."
        );
        require!(
            is_fargate_provider(provider) == is_fargate(fields),
            INVALID,
            "A capacity provider strategy cannot contain a mix of capacity providers using Auto Scaling groups and Fargate providers."
        );
        require!(
            provider != "FARGATE_SPOT" || !is_windows(&definition.body),
            INVALID,
            "The FARGATE_SPOT capacity provider is not supported for Windows containers."
        );
    }
    let positive = |key| strategy.iter().filter(|item| item.int(key) > Some(0)).count();
    require!(positive("base") <= 1, INVALID, "Only one capacity provider in a strategy can have a base defined.");
    require!(
        strategy.len() <= 1 || positive("weight") > 0,
        INVALID,
        "There are no capacity providers in the capacity provider strategy with a weight value greater than zero."
    );
    let is_managed =
        strategy.iter().any(|item| cluster.managed_providers.iter().any(|it| item["capacityProvider"] == *it));
    let launch_type = match fields.maybe("launchType") {
        _ if is_fargate(fields) => "FARGATE",
        _ if is_managed => "MANAGED_INSTANCES",
        Some("MANAGED_INSTANCES") => {
            refuse!(INVALID, "Managed Instances are chosen with a capacity provider strategy.")
        }
        given => given.unwrap_or("EC2"),
    };
    require!(
        definition.body.texts("compatibilities").contains(&launch_type),
        INVALID,
        "Task definition does not support launch_type {launch_type}."
    );
    require!(
        is_fargate(fields) || !fields.has("platformVersion"),
        INVALID,
        "The platform version must be null when specifying an EC2 launch type."
    );
    Ok(())
}

fn check_network(scope: &Scope, fields: &Value, definition: &Definition) -> Result<()> {
    let network = &fields["networkConfiguration"]["awsvpcConfiguration"];
    if !definition.is_awsvpc() {
        require!(
            network.is_null(),
            INVALID,
            "Network Configuration is not valid for the given networkMode of this task definition."
        );
        return Ok(());
    }
    require!(
        !network.is_null(),
        INVALID,
        "Network Configuration must be provided when networkMode 'awsvpc' is specified."
    );
    require!(
        is_fargate(fields) || network["assignPublicIp"] != "ENABLED",
        INVALID,
        "Assign public IP is not supported for this launch type."
    );
    let (subnets, groups) = (network.texts("subnets"), network.texts("securityGroups"));
    require!((1..=16).contains(&subnets.len()), INVALID, "subnets must have between 1 and 16 items.");
    require!(groups.len() <= 5, INVALID, "security groups can have at most 5 items.");
    let mut vpcs = Vec::new();
    for id in subnets {
        let Some(subnet) = scope.ec2.subnets.get(id) else {
            refuse!(
                INVALID,
                "Error retrieving subnet information for [{id}]: The subnet ID '{id}' does not exist (ErrorCode: InvalidSubnetID.NotFound)"
            )
        };
        vpcs.push(&subnet.vpc);
    }
    for id in groups {
        let Some(group) = scope.ec2.groups.get(id) else {
            refuse!(
                INVALID,
                "Error retrieving security group information for [{id}]: The security group '{id}' does not exist (ErrorCode: InvalidGroup.NotFound)"
            )
        };
        vpcs.push(&group.vpc);
    }
    require!(
        vpcs.iter().all(|vpc| *vpc == vpcs[0]),
        INVALID,
        "The subnets and security groups must belong to the same VPC."
    );
    Ok(())
}

fn check_load_balancer(scope: &Scope, entry: &Value, definition: &Definition) -> Result<()> {
    let name = entry.text("containerName");
    let Some(container) = definition.container(name) else {
        refuse!(INVALID, "The container {name} does not exist in the task definition.")
    };
    let has_port =
        container.list("portMappings").iter().any(|mapping| mapping["containerPort"] == entry["containerPort"]);
    require!(
        has_port,
        INVALID,
        "The container {name} did not have a container port {} defined.",
        entry["containerPort"]
    );
    for arn in std::iter::once(entry.text("targetGroupArn"))
        .chain(entry["advancedConfiguration"].maybe("alternateTargetGroupArn"))
    {
        let Some(group) = scope.elb.groups.get(arn) else {
            refuse!(
                INVALID,
                "Unable to assume role and validate the specified targetGroupArn. Please verify that the ECS service role being passed has the proper permissions."
            )
        };
        require!(
            group.balancer().is_some(),
            INVALID,
            "The target group with targetGroupArn {arn} does not have an associated load balancer."
        );
        let target_type = group.description.text("TargetType");
        require!(
            (target_type == "ip") == definition.is_awsvpc(),
            INVALID,
            "The provided target group {arn} has target type {target_type}, which is incompatible with the network mode specified in the task definition."
        );
    }
    Ok(())
}

//! Application Auto Scaling.

mod schedules;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub use self::schedules::step;
use super::{
    AwsError,
    error::{Result, refuse, require},
    iam,
    json::{Fields, hex, merged, uuid},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags::{self, TagStore},
};

const INVALID: &str = "ValidationException";
const MISSING: &str = "ObjectNotFoundException";
const TAGS: tags::Rules = tags::Rules::new(INVALID, "TooManyTagsException");

/// By resource id: `service/<cluster>/<service>`.
#[derive(Clone, Default)]
pub struct Scaling(BTreeMap<String, Target>);

#[derive(Clone, Default)]
struct Target {
    description: Value,
    policies: BTreeMap<String, Value>,
    actions: BTreeMap<String, schedules::Action>,
}

impl Scaling {
    pub fn target_arn(&self, resource_id: &str) -> Option<&str> {
        self.0.get(resource_id)?.description.maybe("ScalableTargetARN")
    }

    /// A target goes with its service, and its policies with it. Takes the service's ARN or resource id.
    pub fn forget_service(&mut self, tags: &mut TagStore, service: &str) {
        if let Some(target) = self.0.remove(service.rsplit(':').next().unwrap_or(service)) {
            tags.forget(target.description.text("ScalableTargetARN"));
        }
    }

    pub fn collect(&self, out: &mut Collector) {
        for (id, target) in &self.0 {
            out.add("ScalableTarget", id, target.description.text("ScalableTargetARN"), target.description.clone());
            for (name, policy) in &target.policies {
                out.add("ScalingPolicy", &format!("{id} {name}"), policy.text("PolicyARN"), policy.clone());
            }
            for (name, schedules::Action { description, .. }) in &target.actions {
                out.add(
                    "ScheduledAction",
                    &format!("{id} {name}"),
                    description.text("ScheduledActionARN"),
                    description.clone(),
                );
            }
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let (id, arn) = (params.text("ResourceId"), params.text("ResourceARN"));
    if params.has("ResourceARN") {
        require!(!arn.is_empty(), INVALID, "The value at 'resourceARN' must have a length of at least 1");
        require!(scope.tags.knows(arn), "ResourceNotFoundException", "The scalable target {arn} does not exist.");
    } else {
        require!(
            params["ServiceNamespace"] == "ecs"
                && params.maybe("ScalableDimension").is_none_or(|dimension| dimension == "ecs:service:DesiredCount"),
            INVALID,
            "Unsupported service namespace, resource type or scalable dimension"
        );
    }
    match request.action.as_str() {
        "RegisterScalableTarget" => return register(scope, params),
        "PutScalingPolicy" => return put_policy(scope, params),
        "DescribeScalableTargets" => {
            let ids = params.texts("ResourceIds");
            require!(ids.len() <= 50, INVALID, "ResourceIds can have at most 50 items.");
            let targets = scope.scaling.0.iter().filter(|(id, _)| ids.is_empty() || ids.contains(&id.as_str()));
            return Ok(json!({"ScalableTargets": targets.map(|(_, target)| &target.description).collect::<Vec<_>>()}));
        }
        "DescribeScalingPolicies" => {
            let names = params.texts("PolicyNames");
            let targets = scope.scaling.0.iter().filter(|(other, _)| id.is_empty() || *other == id);
            let policies = targets
                .flat_map(|(_, target)| &target.policies)
                .filter(|(name, _)| names.is_empty() || names.contains(&name.as_str()));
            return Ok(json!({"ScalingPolicies": policies.map(|(_, policy)| policy).collect::<Vec<_>>()}));
        }
        "PutScheduledAction" => return schedules::put(scope, params),
        "DescribeScheduledActions" => {
            let targets = scope.scaling.0.iter().filter(|(other, _)| id.is_empty() || *other == id);
            // They read back in an order of AWS's own.
            let actions = targets.flat_map(|(_, target)| target.actions.values().rev());
            return Ok(json!({"ScheduledActions": actions.map(|action| &action.description).collect::<Vec<_>>()}));
        }
        "DeleteScheduledAction" => {
            let name = params.text("ScheduledActionName");
            require!(target(scope, id)?.actions.remove(name).is_some(), MISSING, "No scheduled action found: {name}");
        }
        "DeregisterScalableTarget" => {
            target(scope, id)?;
            scope.scaling.forget_service(scope.tags, id);
        }
        "DeleteScalingPolicy" => {
            let name = params.text("PolicyName");
            require!(
                target(scope, id)?.policies.remove(name).is_some(),
                MISSING,
                "No scaling policy found for resource ID: {id}, policy name: {name}"
            );
        }
        "TagResource" => scope.tags.add(arn, &params["Tags"], &TAGS)?,
        "UntagResource" => scope.tags.remove(arn, &params.texts("TagKeys")),
        "ListTagsForResource" => return Ok(json!({"Tags": scope.tags.of(arn)})),
        _ => return Err(AwsError::not_emulated(request.iam_action())),
    }
    Ok(json!({}))
}

fn target<'a>(scope: &'a mut Scope, id: &str) -> Result<&'a mut Target> {
    scope.scaling.0.get_mut(id).ok_or_else(|| AwsError::new(MISSING, format!("No scalable target registered for service namespace: ecs, resource ID: {id}, scalable dimension: ecs:service:DesiredCount")))
}

fn register(scope: &mut Scope, params: &Value) -> Result {
    let id = params.text("ResourceId");
    let service = scope.place.arn("ecs", id);
    require!(scope.ecs.is_active(&service), INVALID, "ECS service doesn't exist: {id}");
    let tags = TAGS.check(&params["Tags"])?;
    let existing = scope.scaling.0.get(id).map(|target| target.description.clone());
    require!(
        existing.is_none() || tags.is_empty(),
        INVALID,
        "The scalable target that you tried to tag already exists. To update tags on an existing scalable target, use the TagResource API."
    );
    let new_arn = (scope.settings.scalable_targets_get_arns)
        .then(|| scope.place.arn("application-autoscaling", format!("scalable-target/0ec5{}", hex(32))));
    let mut description = existing.unwrap_or_else(|| json!({
        "ScalableTargetARN": new_arn,
        "RoleARN": iam::linked_role_arn(scope, iam::AUTOSCALING),
        "CreationTime": scope.clock.seconds(),
        "SuspendedState": {"DynamicScalingInSuspended": false, "DynamicScalingOutSuspended": false, "ScheduledScalingSuspended": false},
    }));
    description.copy(params, &["ServiceNamespace", "ResourceId", "ScalableDimension", "MinCapacity", "MaxCapacity"]);
    description["SuspendedState"] = merged(&description["SuspendedState"], params["SuspendedState"].clone());
    let (Some(min), Some(max)) = (description.int("MinCapacity"), description.int("MaxCapacity")) else {
        refuse!(INVALID, "Minimum and maximum capacity are required for a new scalable target")
    };
    require!(0 <= min && min <= max, INVALID, "Maximum capacity cannot be less than minimum capacity");

    iam::ensure_linked_role(scope, iam::AUTOSCALING);
    scope.ecs.scale(&service, |count| count.clamp(min as usize, max as usize))?;
    let arn = description.text("ScalableTargetARN").to_owned();
    let earlier = scope.scaling.0.remove(id);
    if earlier.is_none() && !arn.is_empty() {
        scope.tags.set(&arn, tags);
    }
    scope.scaling.0.insert(id.to_owned(), Target { description, ..earlier.unwrap_or_default() });
    Ok(json!({"ScalableTargetARN": arn}))
}

fn put_policy(scope: &mut Scope, params: &Value) -> Result {
    let now = scope.clock.seconds();
    let (id, name) = (params.text("ResourceId"), params.text("PolicyName"));
    require!((1..=256).contains(&name.len()), INVALID, "PolicyName must have between 1 and 256 characters.");
    let new_arn =
        scope.place.arn("autoscaling", format!("scalingPolicy:{}:resource/ecs/{id}:policyName/{name}", uuid()));
    let tracking = &params["TargetTrackingScalingPolicyConfiguration"];
    let metric = &tracking["PredefinedMetricSpecification"];
    require!(
        (params["PolicyType"] == "TargetTrackingScaling") == tracking.is_object(),
        INVALID,
        "The policy type does not match its configuration."
    );
    require!(
        tracking.is_null() || tracking.number("TargetValue") > Some(0.0),
        INVALID,
        "For target tracking scaling, target value must be positive."
    );
    let label = metric.text("ResourceLabel");
    let has_label = label.starts_with("app/") && label.contains("/targetgroup/");
    require!(
        (metric["PredefinedMetricType"] == "ALBRequestCountPerTarget") == has_label,
        INVALID,
        "Invalid resource label '{label}' for the predefined metric type."
    );

    check_own_metric(tracking)?;

    let policies = &mut target(scope, id)?.policies;
    let is_repeated = |(other, policy): (&String, &Value)| {
        other != name && policy["TargetTrackingScalingPolicyConfiguration"]["PredefinedMetricSpecification"] == *metric
    };
    require!(
        metric.is_null() || !policies.iter().any(is_repeated),
        INVALID,
        "Only one TargetTrackingScaling policy for a given metric specification is allowed."
    );
    require!(
        policies.len() < 50 || policies.contains_key(name),
        "LimitExceededException",
        "A scalable target can have at most 50 policies."
    );
    let mut policy = merged(params, json!({"PolicyARN": new_arn, "CreationTime": now, "Alarms": []}));
    if let Some(earlier) = policies.get(name) {
        policy.copy(earlier, &["PolicyARN", "CreationTime"]);
    }
    let reply = json!({"PolicyARN": policy["PolicyARN"], "Alarms": []});
    policies.insert(name.to_owned(), policy);
    Ok(reply)
}

fn check_own_metric(tracking: &Value) -> Result<()> {
    let metric = &tracking["CustomizedMetricSpecification"];
    require!(
        tracking.is_null() || metric.is_object() != tracking.has("PredefinedMetricSpecification"),
        INVALID,
        "Specify either a predefined or a customized metric."
    );
    let queries = metric.list("Metrics");
    let is_single = ["MetricName", "Namespace", "Statistic"].iter().all(|key| metric.has(key));
    require!(metric.is_null() || is_single == queries.is_empty(), INVALID, "Specify either one metric or Metrics.");
    for query in queries {
        require!(query.text("Id").starts_with(|c: char| c.is_ascii_lowercase()), INVALID, "An id starts in lowercase.");
        require!(query.has("Expression") != query.has("MetricStat"), INVALID, "Specify Expression or MetricStat.");
    }
    let results = queries.iter().filter(|query| query["ReturnData"] != false).count();
    require!(queries.is_empty() || results == 1, INVALID, "Exactly one element of Metrics must return data.");
    Ok(())
}

//! Parameter Store. It keeps no values, since the operator never reads one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name},
    request::Request,
    snapshot::Collector,
    state::Scope,
};

const INVALID: &str = "ValidationException";

/// By name.
#[derive(Clone, Default)]
pub struct Parameters(BTreeMap<String, Value>);

impl Parameters {
    pub fn collect(&self, out: &mut Collector) {
        for (name, parameter) in &self.0 {
            let config = json!({"Type": parameter["Type"], "Version": parameter["Version"]});
            out.add("Parameter", name, parameter.text("ARN"), config);
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    match request.action.as_str() {
        "PutParameter" => put(scope, params),
        "DeleteParameter" => {
            let name = params.text("Name");
            require!(scope.parameters.0.remove(name).is_some(), "ParameterNotFound", "Parameter {name} not found.");
            Ok(json!({}))
        }
        "DescribeParameters" => describe(scope, params),
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn put(scope: &mut Scope, params: &Value) -> Result {
    let name = params.text("Name");
    require!(
        is_name(name, 1011, "_.-/") && (name.starts_with('/') || !name.contains('/')),
        INVALID,
        "Parameter name must be a fully qualified name."
    );
    require!(!params.text("Value").is_empty(), INVALID, "The value must have at least one character.");
    let current = scope.parameters.0.get(name).unwrap_or(&Value::Null);
    require!(
        current.is_null() || params.flag("Overwrite"),
        "ParameterAlreadyExists",
        "The parameter already exists. To overwrite this value, set the overwrite option in the request to true."
    );
    let kind = params.maybe("Type").or(current.maybe("Type"));
    require!(kind.is_some(), INVALID, "A parameter type is required when you create a parameter.");
    let version = current.int("Version").unwrap_or(0) + 1;
    let parameter = json!({
        "Name": name,
        "ARN": scope.place.arn("ssm", format!("parameter/{}", name.trim_start_matches('/'))),
        "Type": kind,
        "Version": version,
        "Tier": "Standard",
        "LastModifiedDate": scope.clock.seconds(),
    });
    scope.parameters.0.insert(name.to_owned(), parameter);
    Ok(json!({"Version": version, "Tier": "Standard"}))
}

fn describe(scope: &Scope, params: &Value) -> Result {
    // No account shares a parameter with another.
    let mut found: Vec<_> = if params.flag("Shared") { Vec::new() } else { scope.parameters.0.values().collect() };
    for filter in params.list("ParameterFilters") {
        if filter["Key"] != "Name" || filter.maybe("Option").is_some_and(|option| option != "Equals") {
            return Err(AwsError::not_emulated(format!("the parameter filter {filter}")));
        }
        let names = filter.texts("Values");
        require!((1..=50).contains(&names.len()), INVALID, "A filter must have between 1 and 50 values.");
        found.retain(|parameter| names.contains(&parameter.text("Name")));
    }
    Ok(json!({"Parameters": found}))
}

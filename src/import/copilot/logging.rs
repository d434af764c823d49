//! The containers that Copilot adds for `logging` and `observability`.

use super::application::aws;
use super::field::Field;
use super::variables::{self, Secret};
use super::workload::{Type, Workload};
use crate::api::{Container, FirelensConfiguration, LogConfiguration, SecretOption, StringMap};

const ROUTER_IMAGE: &str = "public.ecr.aws/aws-observability/aws-for-fluent-bit:stable";
const COLLECTOR_IMAGE: &str = "public.ecr.aws/aws-observability/aws-otel-collector:v0.17.0";

/// Any of these calls for a log router. `retention` alone does not.
const ROUTER_KEYS: [&str; 8] =
    ["image", "destination", "enableMetadata", "secretOptions", "configFilePath", "variables", "secrets", "env_file"];

/// The log router, if there is one. `main` then logs through it.
pub fn firelens(workload: &Workload, main: &mut Container) -> Option<Container> {
    let field = workload.get("logging");
    if !ROUTER_KEYS.iter().any(|key| field.get(key).is_set()) {
        return None;
    }
    let secrets = field.get("secretOptions").entries();
    main.log_configuration = Some(Box::new(LogConfiguration {
        log_driver: "awsfirelens".into(),
        options: field.get("destination").text_map(),
        secret_options: secrets.iter().filter_map(|(name, value)| secret_option(workload, name, value)).collect(),
    }));

    let has_metadata = field.get("enableMetadata").flag().unwrap_or(true);
    let mut options = StringMap::from([("enable-ecs-log-metadata".into(), has_metadata.to_string())]);
    if let Some(path) = field.get("configFilePath").text() {
        options.extend([("config-file-type".into(), "file".into()), ("config-file-value".into(), path)]);
    }
    let mut router = Container {
        name: "firelens_log_router".into(),
        image: field.get("image").text().unwrap_or(ROUTER_IMAGE.into()),
        firelens_configuration: Some(Box::new(FirelensConfiguration {
            r#type: "fluentbit".into(),
            options: Some(options),
        })),
        ..Default::default()
    };
    variables::apply(workload, &field, "LoggingEnvFileARN", &mut router);
    Some(router)
}

/// A log driver's secret cannot be a reference, so it is spelled out.
fn secret_option(workload: &Workload, name: &str, field: &Field) -> Option<SecretOption> {
    let value_from = match Secret::read(field)? {
        Secret::Plain(text) => text,
        Secret::Named(name) => workload.application.arn("secretsmanager", &format!("secret:{name}")),
        Secret::FromStack(output) => {
            let export = output.export?;
            let command = aws("cloudformation list-exports", &format!("Exports[?Name=='{export}'].Value"));
            workload.application.printed_by(&format!("export {export}"), &command)
        }
    };
    Some(SecretOption { name: name.into(), value_from })
}

pub fn is_traced(workload: &Workload) -> bool {
    workload.r#type != Type::Job && workload.get("observability").get("tracing").choice(&[("awsxray", ())]).is_some()
}

pub fn trace_collector(workload: &Workload) -> Option<Container> {
    is_traced(workload).then(|| Container {
        name: "aws-otel-collector".into(),
        image: COLLECTOR_IMAGE.into(),
        args: vec!["--config=/etc/ecs/ecs-xray.yaml".into()],
        ..Default::default()
    })
}

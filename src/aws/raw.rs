//! Replies as ECS sent them, for `import`, which must also see fields that this SDK does not know.

use std::sync::Arc;

use anyhow::Context;
use aws_sdk_ecs::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_ecs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_ecs::error::BoxError;
use aws_sdk_ecs::types::ServiceField;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Aws, Request};

/// A member of the service that says why its revision could not be read.
pub const UNREAD_REVISION: &str = "unreadRevision";

/// The JSON of a live service, with its tags, and of its task definition.
pub async fn service_and_task_definition(aws: &Aws, cluster: &str, name: &str) -> anyhow::Result<(Value, Value)> {
    let reply = LastReply::default();
    let ecs = aws_sdk_ecs::Client::from_conf(aws.ecs.config().to_builder().interceptor(reply.clone()).build());

    ecs.describe_services().cluster(cluster).services(name).include(ServiceField::Tags).send_with(aws, name).await?;
    let service = reply.take("/services/0").filter(|service| service["status"] == "ACTIVE");
    let mut service = service.with_context(|| format!("the cluster {cluster:?} has no active service {name:?}"))?;

    let arn = service["taskDefinition"]
        .as_str()
        .context("the service has no task definition, since an external controller runs it")?;
    ecs.describe_task_definition().task_definition(arn).send_with(aws, arn).await?;
    let definition = reply.take("/taskDefinition").context("ECS returned no task definition")?;

    // Only a service revision shows these.
    if let Some(revision) = service.pointer("/currentServiceRevisions/0/arn").and_then(Value::as_str) {
        let request = ecs.describe_service_revisions().service_revision_arns(revision);
        match request.send_with(aws, name).await {
            Ok(_) => service["gatewayConnectors"] = reply.take("/serviceRevisions/0/gatewayConnectors").into(),
            Err(error) => service[UNREAD_REVISION] = error.to_string().into(),
        }
    }
    Ok((service, definition))
}

#[derive(Clone, Debug, Default)]
struct LastReply(Arc<Mutex<Value>>);

impl LastReply {
    fn take(&self, pointer: &str) -> Option<Value> {
        self.0.lock().take().pointer_mut(pointer).map(Value::take)
    }
}

impl Intercept for LastReply {
    fn name(&self) -> &'static str {
        "LastReply"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock() =
            serde_json::from_slice(context.response().body().bytes().unwrap_or_default()).unwrap_or_default();
        Ok(())
    }
}

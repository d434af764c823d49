//! The last leadership check of a write, made as its bytes are handed to the connection.
//!
//! The middleware checks first, but signing and connecting come after that, and a leader may be paused or
//! cut off meanwhile. AWS does nothing for a request whose body never arrives.

use std::pin::Pin;
use std::task::{Context, Poll};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextMut;
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use http_body::{Body, Frame, SizeHint};

use super::calls::is_write;
use crate::runtime::Fence;

#[derive(Debug)]
pub struct FencedWrites(pub Fence);

impl Intercept for FencedWrites {
    fn name(&self) -> &'static str {
        "FencedWrites"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if config.load::<Metadata>().is_none_or(|operation| is_write(operation.name())) {
            let request = context.request_mut();
            let fenced = FencedBody { body: request.take_body(), fence: self.0.clone() };
            *request.body_mut() = SdkBody::from_body_1_x(fenced);
        }
        Ok(())
    }
}

struct FencedBody {
    body: SdkBody,
    fence: Fence,
}

impl Body for FencedBody {
    type Data = <SdkBody as Body>::Data;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, BoxError>>> {
        if !self.fence.is_open() {
            return Poll::Ready(Some(Err("this process may no longer write".into())));
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        Body::is_end_stream(&self.body)
    }

    fn size_hint(&self) -> SizeHint {
        Body::size_hint(&self.body)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use aws_config::{BehaviorVersion, Region};
    use aws_credential_types::Credentials;
    use parking_lot::Mutex;
    use tokio::net::TcpListener;

    use super::*;
    use crate::aws::{Access, Accounts, Aws, Request};
    use crate::runtime::Timing;

    const IDENTITY: &str = "<GetCallerIdentityResponse><GetCallerIdentityResult>\
        <Arn>arn:aws:iam::123456789012:user/test</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>";

    /// A connection to a server on loopback, and the bodies of the ECS requests that reached it whole.
    async fn connect(fence: Fence) -> (Aws, Arc<Mutex<Vec<String>>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = (aws_config::defaults(BehaviorVersion::latest()).empty_test_environment())
            .endpoint_url(format!("http://{}", listener.local_addr().unwrap()))
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"));
        let received = Arc::<Mutex<Vec<String>>>::default();
        let log = received.clone();
        let answer = async move |body: String| {
            if body.contains("GetCallerIdentity") {
                return IDENTITY;
            }
            log.lock().push(body);
            "{}"
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let accounts = Accounts::new(config.load().await, 1.0, Timing::default(), Arc::default(), fence);
        (accounts.connect(&Access::default()).await.unwrap().aws, received)
    }

    #[tokio::test]
    async fn a_write_that_was_admitted_is_not_sent_once_the_fence_has_closed() {
        let fence = Fence::open();
        let (aws, received) = connect(fence.clone()).await;
        aws.ecs.delete_cluster().cluster("early").send_with(&aws, "early").await.unwrap();

        // One poll takes it through the middleware. The connection's task cannot run before the next await.
        let mut late = aws.ecs.delete_cluster().cluster("late").send_with(&aws, "late");
        assert!(futures::poll!(&mut late).is_pending());
        fence.close();
        let error = late.await.unwrap_err();
        assert!(error.message().contains("may no longer write"), "{error}");

        aws.ecs.describe_clusters().clusters("read").send_with(&aws, "read").await.unwrap();
        assert_eq!(*received.lock(), [r#"{"cluster":"early"}"#, r#"{"clusters":["read"]}"#]);
    }
}

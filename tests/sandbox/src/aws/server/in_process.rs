//! Calls from an SDK in this process, with no socket.

use std::{fmt, io};

use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::client::{
    behavior_version::BehaviorVersion,
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
    stalled_stream_protection::StalledStreamProtectionConfig,
};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use aws_types::{SdkConfig, region::Region};

use super::Server;
use crate::aws::{REGION, json::uuid};

/// Nothing connects to it. It is on loopback in case a client is given another connector.
const ENDPOINT: &str = "http://127.0.0.1:0";

pub fn sdk_config(server: Server) -> SdkConfig {
    let clock = server.emulator.clock;
    let connector = SharedHttpConnector::new(server);
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static(REGION))
        .endpoint_url(ENDPOINT)
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
            "sandbox", "sandbox", None, None, "sandbox",
        )))
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .sleep_impl(TokioSleep::new())
        .time_source(clock)
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .build()
}

impl HttpConnector for Server {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let server = self.clone();
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
            let (http, body) = request.into_parts();
            // A client can refuse to yield the body, and so keep the call from being sent.
            let body = ByteStream::new(body).collect().await.map_err(|error| ConnectorError::user(error.into()))?;
            let Some(response) = server.respond(&http, &body.into_bytes()).await else {
                return Err(ConnectorError::io(io::Error::from(io::ErrorKind::ConnectionReset).into()));
            };
            let status = response.status.try_into().expect("the emulator uses valid statuses");
            let mut reply = HttpResponse::new(status, SdkBody::from(response.body));
            reply.headers_mut().insert("content-type", response.content_type);
            reply.headers_mut().insert("x-amzn-requestid", uuid());
            Ok(reply)
        })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the emulated account {}", self.emulator.account)
    }
}

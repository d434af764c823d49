//! The world as a command in this process sees it.

use std::io::{self, Cursor, Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anstream::StripStream;
use anyhow::Context;
use aws_config::SdkConfig;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use ecs_operator::{Host, KubernetesFlags, LogFormat};
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use sandbox::api_server::ServiceAccount;
use sandbox::{ApiServer, Release};
use tokio_util::sync::CancellationToken;

use super::log::Buffer;

#[derive(Default)]
pub struct SimulatedHost {
    pub api_server: Option<ApiServer>,
    /// Without one, the command is the cluster's administrator.
    pub account: Option<ServiceAccount>,
    pub aws: Option<SdkConfig>,
    pub stdin: String,
    pub stdout: Buffer,
    pub stderr: Buffer,
    pub routes: OnceLock<axum::Router>,
    pub stop: CancellationToken,
    pub gate: Gate,
}

impl Host for SimulatedHost {
    fn kube_client<'a>(&'a self, flags: &'a KubernetesFlags) -> LocalBoxFuture<'a, anyhow::Result<kube::Client>> {
        Box::pin(async {
            let (server, namespace) = (self.api_server.as_ref().context("no cluster")?, flags.namespace.as_deref());
            Ok(match &self.account {
                Some(account) => server.client_of(account.clone(), namespace.unwrap_or(Release::NAMESPACE)),
                None => server.client(namespace.unwrap_or("default")),
            })
        })
    }

    fn sdk_config(&self) -> LocalBoxFuture<'_, SdkConfig> {
        let config = self.aws.clone().expect("an offline command does not ask for AWS");
        let client = Gated { inner: config.http_client().expect("it leads to the emulator"), gate: self.gate.clone() };
        Box::pin(async { config.into_builder().http_client(client).build() })
    }

    fn stdin(&self) -> Box<dyn Read> {
        Box::new(Cursor::new(self.stdin.clone()))
    }

    fn stdout(&self) -> Box<dyn Write> {
        without_styles(&self.stdout)
    }

    fn stderr(&self) -> Box<dyn Write> {
        without_styles(&self.stderr)
    }

    /// All tests share one subscriber, which `log` has set up.
    fn start_logging(&self, _format: Option<LogFormat>) {}

    fn serve(&self, _addresses: Vec<SocketAddr>, routes: axum::Router) -> LocalBoxFuture<'_, io::Result<()>> {
        Box::pin(async { self.routes.set(routes).map_err(|_| io::ErrorKind::AddrInUse.into()) })
    }

    fn stop_signal(&self) -> io::Result<LocalBoxFuture<'static, ()>> {
        Ok(Box::pin(self.stop.clone().cancelled_owned()))
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        Some(name.into())
    }

    /// Every program prints its command line, a word on each line.
    fn hand_over_to(&self, program: &Path, arguments: &[String]) -> io::Result<()> {
        writeln!(self.stdout(), "{}\n{}", program.display(), arguments.join("\n"))
    }
}

fn without_styles(buffer: &Buffer) -> Box<dyn Write> {
    let buffer: Box<dyn Write> = Box::new(buffer.clone());
    Box::new(StripStream::new(buffer))
}

/// While it is closed the command is frozen. It holds a token that opening it cancels.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Mutex<Option<CancellationToken>>>);

impl Gate {
    pub fn close(&self) {
        self.0.lock().get_or_insert_default();
    }

    pub fn open(&self) {
        if let Some(opening) = self.0.lock().take() {
            opening.cancel();
        }
    }

    /// `None` if it is open.
    pub fn opening(&self) -> Option<CancellationToken> {
        self.0.lock().clone()
    }

    async fn pass(&self) {
        if let Some(opening) = self.opening() {
            opening.cancelled().await;
        }
    }
}

/// A way to AWS that holds requests and replies at the gate, which freezes the command's spawned tasks too.
#[derive(Debug)]
struct Gated<T> {
    inner: T,
    gate: Gate,
}

impl<T: HttpClient> HttpClient for Gated<T> {
    fn http_connector(&self, settings: &HttpConnectorSettings, components: &RuntimeComponents) -> SharedHttpConnector {
        let inner = self.inner.http_connector(settings, components);
        SharedHttpConnector::new(Gated { inner, gate: self.gate.clone() })
    }
}

impl HttpConnector for Gated<SharedHttpConnector> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (inner, gate) = (self.inner.clone(), self.gate.clone());
        HttpConnectorFuture::new(async move {
            gate.pass().await;
            let reply = inner.call(request).await;
            gate.pass().await;
            reply
        })
    }
}

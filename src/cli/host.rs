//! What a command gets from the process that it runs in.

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use anyhow::Context;
use aws_config::SdkConfig;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::flags::KubernetesFlags;
use crate::runtime::logging::{self, LogFormat};

/// A command's only way to the world outside, apart from the files that it is given.
pub trait Host {
    fn kube_client<'a>(&'a self, flags: &'a KubernetesFlags) -> LocalBoxFuture<'a, anyhow::Result<Client>>;
    fn sdk_config(&self) -> LocalBoxFuture<'_, SdkConfig>;
    fn stdin(&self) -> Box<dyn Read>;
    fn stdout(&self) -> Box<dyn Write>;
    fn stderr(&self) -> Box<dyn Write>;
    fn start_logging(&self, format: Option<LogFormat>);
    /// Starts to answer HTTP requests in the background.
    fn serve(&self, address: SocketAddr, routes: axum::Router) -> LocalBoxFuture<'_, io::Result<()>>;
    /// The future ends when the command is asked to stop, at any time after this call.
    fn stop_signal(&self) -> io::Result<LocalBoxFuture<'static, ()>>;
}

/// This process, with Kubernetes and AWS configured in the usual ways.
pub struct Process;

impl Host for Process {
    fn kube_client<'a>(&'a self, flags: &'a KubernetesFlags) -> LocalBoxFuture<'a, anyhow::Result<Client>> {
        Box::pin(async {
            let options = KubeConfigOptions { context: flags.context.clone(), ..Default::default() };
            let mut config = match (&flags.kubeconfig, &flags.context) {
                (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await.context("finding the Kubernetes cluster")?,
            };
            if let Some(namespace) = &flags.namespace {
                config.default_namespace.clone_from(namespace);
            }
            Ok(Client::try_from(config)?)
        })
    }

    fn sdk_config(&self) -> LocalBoxFuture<'_, SdkConfig> {
        aws_config::from_env().load().boxed_local()
    }

    fn stdin(&self) -> Box<dyn Read> {
        Box::new(io::stdin())
    }

    fn stdout(&self) -> Box<dyn Write> {
        Box::new(anstream::stdout())
    }

    fn stderr(&self) -> Box<dyn Write> {
        Box::new(anstream::stderr())
    }

    fn start_logging(&self, format: Option<LogFormat>) {
        logging::init(format);
    }

    fn serve(&self, address: SocketAddr, routes: axum::Router) -> LocalBoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            tokio::spawn(axum::serve(TcpListener::bind(address).await?, routes).into_future());
            Ok(())
        })
    }

    fn stop_signal(&self) -> io::Result<LocalBoxFuture<'static, ()>> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        Ok(Box::pin(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }))
    }
}

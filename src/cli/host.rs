//! What a command gets from the process that it runs in.

use std::env;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::anyhow;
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
    /// Starts to answer HTTP requests in the background, on the first of `addresses` that it can.
    fn serve(&self, addresses: Vec<SocketAddr>, routes: axum::Router) -> LocalBoxFuture<'_, io::Result<()>>;
    /// The future ends when the command is asked to stop, at any time after this call.
    fn stop_signal(&self) -> io::Result<LocalBoxFuture<'static, ()>>;
    /// Looks on the PATH.
    fn find_program(&self, name: &str) -> Option<PathBuf>;
    /// Gives the terminal to a program, whose exit status becomes the command's.
    fn hand_over_to(&self, program: &Path, arguments: &[String]) -> io::Result<()>;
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
                (None, None) => Config::infer().await.map_err(|error| {
                    // Its causes only repeat it.
                    anyhow!("no Kubernetes cluster was found; set KUBECONFIG, or give --kubeconfig ({error})")
                })?,
            };
            if let Some(namespace) = &flags.namespace {
                config.default_namespace.clone_from(namespace);
            }
            if is_proxied_by_mistake(&config) {
                config.proxy_url = None;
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

    fn serve(&self, addresses: Vec<SocketAddr>, routes: axum::Router) -> LocalBoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            tokio::spawn(axum::serve(TcpListener::bind(addresses.as_slice()).await?, routes).into_future());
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

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        which::which(name).ok()
    }

    /// It replaces this process, so that Ctrl-C reaches the program alone.
    fn hand_over_to(&self, program: &Path, arguments: &[String]) -> io::Result<()> {
        Err(Command::new(program).args(arguments).exec())
    }
}

/// kubectl never sends a cluster on this machine, such as kind's, to the environment's proxy. kube would.
fn is_proxied_by_mistake(config: &Config) -> bool {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let mut of_environment = ["HTTPS_PROXY", "https_proxy"].into_iter().filter_map(|name| env::var(name).ok());
    is_local && of_environment.any(|proxy| proxy.parse().ok() == config.proxy_url)
}

//! An HTTP server for the length of a test.

use anyhow::Result;
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// A server on loopback that takes no connection once it is dropped.
pub(crate) struct Endpoint {
    pub url: String,
    _server: JoinSet<std::io::Result<()>>,
}

impl Endpoint {
    pub async fn start(router: Router) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        Ok(Self { url, _server: JoinSet::from_iter([axum::serve(listener, router).into_future()]) })
    }
}

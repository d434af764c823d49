//! Calls over HTTP, for an operator in another process.

use std::io;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::Server;
use crate::aws::json::uuid;

const MAX_BODY: usize = 16 << 20;

pub fn router(server: Server) -> Router {
    Router::new().fallback(receive).with_state(server)
}

async fn receive(State(server): State<Server>, http: Request) -> Response {
    let (http, body) = http.into_parts();
    let Ok(body) = axum::body::to_bytes(body, MAX_BODY).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let Some(response) = server.respond(&http, &body).await else {
        return broken_connection();
    };
    let headers = [("content-type", response.content_type.to_owned()), ("x-amzn-requestid", uuid())];
    (StatusCode::from_u16(response.status).unwrap_or(StatusCode::BAD_REQUEST), headers, response.body).into_response()
}

/// A body that fails makes the server close the connection.
fn broken_connection() -> Response {
    let failure = futures::stream::once(async { Err::<Vec<u8>, _>(io::Error::from(io::ErrorKind::ConnectionReset)) });
    Body::from_stream(failure).into_response()
}

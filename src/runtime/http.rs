//! Probes and metrics over HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;

use super::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A standby is ready too, or a rolling update of the operator could never finish.
pub fn routes(metrics: Arc<Metrics>, ready: Arc<AtomicBool>) -> Router {
    let readiness = move || match ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the Kubernetes API server\n"),
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(move || std::future::ready(readiness())))
        .route("/metrics", get(move || std::future::ready(([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.encode()))))
}

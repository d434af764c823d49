//! The errors that the API server answers with.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::request::Request;
use super::store::Key;

#[derive(Debug)]
pub struct Refusal {
    pub code: StatusCode,
    reason: &'static str,
    message: String,
}

impl Refusal {
    pub fn not_found(key: &Key) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", key, "not found")
    }

    pub fn already_exists(key: &Key) -> Self {
        Self::new(StatusCode::CONFLICT, "AlreadyExists", key, "already exists")
    }

    pub fn conflict(key: &Key) -> Self {
        Self::new(StatusCode::CONFLICT, "Conflict", key, "has been modified; apply your changes to the latest version")
    }

    pub fn expired(key: &Key) -> Self {
        Self::new(StatusCode::GONE, "Expired", key, "is watched from too old a resource version")
    }

    pub fn invalid(key: &Key, why: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", key, &format!("is invalid: {why}"))
    }

    pub fn forbidden(request: &Request) -> Self {
        let why = format!("is forbidden: the service account cannot {} {}", request.verb.name(), request.resource());
        Self::new(StatusCode::FORBIDDEN, "Forbidden", &request.key, &why)
    }

    pub fn namespace_is_terminating(key: &Key) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Forbidden", key, "is forbidden: its namespace is being terminated")
    }

    pub fn to_json(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": self.code.as_u16(), "reason": self.reason, "message": self.message,
        })
    }

    fn new(code: StatusCode, reason: &'static str, key: &Key, what: &str) -> Self {
        Self { code, reason, message: format!("{} {:?} {what}", key.resource, key.name) }
    }
}

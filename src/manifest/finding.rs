//! Something to tell the author of a file.

use std::fmt::Display;

use serde::Serialize;

use super::document::{self, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    #[serde(flatten)]
    pub at: Option<Position>,
    /// Such as `EcsService/web`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    pub message: String,
}

impl Finding {
    pub fn error(file: &str, at: Option<Position>, message: impl Display) -> Self {
        Self {
            severity: Severity::Error,
            file: file.into(),
            at,
            object: None,
            field: None,
            message: message.to_string(),
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn place(&self) -> String {
        document::place(&self.file, self.at)
    }
}

//! What service accounts asked of the API server, from its audit log.

use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;

pub(super) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// The audit log from some moment on.
#[derive(Clone, Debug)]
pub struct AuditLog(Source);

#[derive(Clone, Debug)]
enum Source {
    File { path: PathBuf, offset: u64 },
    List { requests: Arc<Mutex<Vec<Request>>>, start: usize },
}

impl AuditLog {
    pub(super) fn from_end_of(path: PathBuf) -> Self {
        let offset = fs::metadata(&path).map_or(0, |metadata| metadata.len());
        Self(Source::File { path, offset })
    }

    pub(crate) fn from_end_of_list(requests: Arc<Mutex<Vec<Request>>>) -> Self {
        let start = requests.lock().len();
        Self(Source::List { requests, start })
    }

    pub fn requests(&self) -> Result<Vec<Request>> {
        match &self.0 {
            Source::File { path, offset } => read(path, *offset),
            Source::List { requests, start } => Ok(requests.lock()[*start..].to_vec()),
        }
    }
}

fn read(path: &Path, offset: u64) -> Result<Vec<Request>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    // The first and the last line can be partial.
    let lines = bytes.split(|byte| *byte == b'\n');
    let events = lines.filter_map(|line| serde_json::from_slice(line).ok());
    Ok(events.filter_map(Request::from_event).collect())
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: String,
    /// With its subresource, as RBAC names it: `ecsservices/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u64,
    pub is_refused_by_rbac: bool,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    fn from_event(event: Value) -> Option<Self> {
        let text = |pointer| {
            let value = event.pointer(pointer).and_then(Value::as_str);
            value.unwrap_or_default().to_owned()
        };
        let verb = text("/verb");
        let code = event.pointer("/responseStatus/code")?.as_u64()?;
        // A watch is logged both when it starts and when it ends.
        if verb == "watch" && text("/stage") != "ResponseStarted" {
            return None;
        }
        let resource = text("/objectRef/resource") + "/" + &text("/objectRef/subresource");
        Some(Self {
            verb,
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            code,
            is_refused_by_rbac: text("/annotations/authorization.k8s.io~1decision") == "forbid",
        })
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.verb, self.resource)?;
        write!(f, "{}/{}: {}", self.namespace, self.name, self.code)
    }
}

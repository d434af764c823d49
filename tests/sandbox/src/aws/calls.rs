//! The log of calls.

use std::{fmt, ops::Deref};

use serde_json::Value;
use tokio::time::Instant;
use wildmatch::WildMatch;

use super::request::Request;

#[derive(Clone, Debug)]
pub struct Call {
    pub service: String,
    pub action: String,
    pub account: String,
    pub region: String,
    pub is_write: bool,
    pub params: Value,
    /// The error's code, once the call has failed.
    pub error: Option<String>,
    /// The result, once a write has succeeded.
    pub reply: Option<Value>,
    pub at: Instant,
}

impl Call {
    pub(super) fn arriving(request: &Request) -> Self {
        Self {
            service: request.service.name().to_owned(),
            action: request.action.clone(),
            account: request.place.account.clone(),
            region: request.place.region.clone(),
            is_write: request.is_write(),
            params: request.params.clone(),
            error: None,
            reply: None,
            at: Instant::now(),
        }
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.params.to_string().contains(text)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.service, self.action, self.params)?;
        self.error.iter().try_for_each(|code| write!(f, " -> {code}"))
    }
}

/// A position in the log.
#[derive(Clone, Copy, Debug)]
pub struct Mark(pub(super) usize);

/// Part of the log, which each method narrows.
#[derive(Clone)]
pub struct Calls(pub(super) Vec<Call>);

impl Calls {
    pub fn writes(self) -> Self {
        self.keep(|call| call.is_write)
    }

    pub fn reads(self) -> Self {
        self.keep(|call| !call.is_write)
    }

    pub fn failed(self) -> Self {
        self.keep(|call| call.error.is_some())
    }

    pub fn succeeded(self) -> Self {
        self.keep(|call| call.error.is_none())
    }

    pub fn service(self, service: &str) -> Self {
        self.keep(|call| call.service == service)
    }

    /// The pattern may hold wildcards.
    pub fn action(self, pattern: &str) -> Self {
        let pattern = WildMatch::new(pattern);
        self.keep(|call| pattern.matches(&call.action))
    }

    /// The calls whose parameters, as JSON, contain the text.
    pub fn mentioning(self, text: &str) -> Self {
        self.keep(|call| call.mentions(text))
    }

    pub fn actions(&self) -> Vec<String> {
        self.iter().map(|call| call.action.clone()).collect()
    }

    fn keep(mut self, wanted: impl Fn(&Call) -> bool) -> Self {
        self.0.retain(wanted);
        self
    }
}

impl Deref for Calls {
    type Target = [Call];

    fn deref(&self) -> &[Call] {
        &self.0
    }
}

impl IntoIterator for Calls {
    type Item = Call;
    type IntoIter = std::vec::IntoIter<Call>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|call| writeln!(f, "{call}"))
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} calls\n{self}", self.len())
    }
}

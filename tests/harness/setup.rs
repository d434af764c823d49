//! Starting a test.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::observer::Observer;
use super::yaml::merged;
use super::{Aws, Test, Yaml};
use crate::backend;

pub struct Setup {
    values: Value,
    pub(crate) options: backend::Options,
    environment: bool,
    operator: bool,
    observer: bool,
    aws: Option<Arc<Aws>>,
}

impl Test {
    /// A running operator, and the environment `default` with an empty spec.
    pub async fn start() -> Self {
        Self::setup().start().await
    }

    pub fn setup() -> Setup {
        // The harness makes that environment itself, as it outlives no test.
        let overrides = json!({"defaultEnvironment": {"create": false}});
        Setup {
            values: merged(backend::default_values(), overrides),
            options: Default::default(),
            environment: true,
            operator: true,
            observer: true,
            aws: None,
        }
    }

    /// Another Kubernetes cluster on this test's AWS account. Finish it before this one.
    pub fn second_cluster(&self) -> Setup {
        Setup { aws: Some(self.aws.clone()), ..Self::setup() }
    }
}

impl Setup {
    /// Chart values, merged over the sandbox's.
    pub fn values(mut self, values: impl Yaml) -> Self {
        self.values = merged(self.values, values.into_value());
        self
    }

    pub fn without_environment(mut self) -> Self {
        self.environment = false;
        self
    }

    pub fn without_operator(mut self) -> Self {
        self.operator = false;
        self
    }

    /// For a fleet that is too large to keep every version of. An object then has no history, and cannot be waited for.
    pub fn without_observer(mut self) -> Self {
        self.observer = false;
        self
    }

    pub async fn start(self) -> Test {
        let (environment, operator) = (self.environment, self.operator);
        let test = self.assemble().await;
        let test = test.unwrap_or_else(|error| panic!("starting the sandbox: {error:#}"));
        if environment {
            test.environment("default", "").await;
        }
        if operator {
            test.start_operator().await;
        }
        test
    }

    async fn assemble(self) -> Result<Test> {
        let foreign = self.aws.is_none().then(Mutex::default);
        let (site, aws) = backend::start(self.options, self.values, self.aws).await?;
        let kube = site.client().await?;
        Ok(Test {
            aws,
            observer: if self.observer { Observer::start(&kube) } else { Observer::default() },
            kube,
            replicas: Mutex::default(),
            foreign,
            audit: site.audit_log(),
            finished: false,
            prints_report: true,
            site,
        })
    }
}

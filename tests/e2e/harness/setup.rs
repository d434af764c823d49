//! Starting a test.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use sandbox::Release;
use serde_json::{Value, json};

use super::observer::Observer;
use super::pool::Lease;
use super::yaml::merged;
use super::{Aws, Test, Yaml, wait};

pub struct Setup {
    values: Value,
    own_cluster: bool,
    controller_manager: bool,
    environment: bool,
    operator: bool,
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
            values: merged(Release::default_values(), overrides),
            own_cluster: false,
            controller_manager: false,
            environment: true,
            operator: true,
            aws: None,
        }
    }

    /// Another Kubernetes cluster on this test's AWS account. Finish it before this one.
    pub fn second_cluster(&self) -> Setup {
        Setup { aws: Some(self.aws.clone()), ..Self::setup().own_cluster() }
    }
}

impl Setup {
    /// Chart values, merged over the sandbox's.
    pub fn values(mut self, values: impl Yaml) -> Self {
        self.values = merged(self.values, values.into_value());
        // Roles in added namespaces would not survive a wipe.
        self.own_cluster |= self.values.get("watchNamespaces").is_some();
        self
    }

    /// A new cluster that no other test gets afterwards.
    pub fn own_cluster(mut self) -> Self {
        self.own_cluster = true;
        self
    }

    /// An own cluster that collects garbage and deletes namespaces.
    pub fn controller_manager(mut self) -> Self {
        self.controller_manager = true;
        self.own_cluster()
    }

    pub fn without_environment(mut self) -> Self {
        self.environment = false;
        self
    }

    pub fn without_operator(mut self) -> Self {
        self.operator = false;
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
        let site = async {
            if self.own_cluster {
                Lease::throwaway(self.values, self.controller_manager).await
            } else {
                Lease::pooled(self.values).await
            }
        };
        let aws = async {
            match self.aws {
                Some(aws) => Ok(aws),
                None => Ok(Arc::new(Aws::start().await?)),
            }
        };
        let (site, aws) = tokio::try_join!(site, aws)?;
        let kube = site.cluster.client().await?;
        Ok(Test {
            aws,
            observer: Observer::start(&kube),
            kube,
            replicas: Mutex::default(),
            foreign,
            audit: Mutex::new(site.cluster.audit_log()),
            timeout: Mutex::new(wait::default_timeout()),
            finished: false,
            site,
        })
    }
}

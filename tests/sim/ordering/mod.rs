//! Changes whose order could drop or misroute traffic, or leave something undone. Each runs under all invariants.

mod environments;
mod failures;
mod lag;
mod planning;
mod quotas;
mod releases;
mod sharing;

use std::time::Duration;

use itertools::Itertools;
use sandbox::aws::audit::Request;

use crate::harness::*;
use crate::invariants::{INTERNET, SERVICE_TAG};
use crate::simulation::Simulation;

const WEB: &str = "default/web";

/// A spec with one container that has this image and port, and with this route.
fn spec(image: &str, port: u16, route: &str) -> Value {
    let container = json!({"name": "web", "image": image, "ports": [{"containerPort": port}]});
    json!({"replicas": 2, "containers": [container], "routes": [route.into_value()]})
}

impl Simulation {
    /// Who answers `http://HOST/PATH` from the internet, as `namespace/name image`, or why nobody does.
    fn answer(&self, host: &str, path: &str) -> String {
        let request = Request::get(INTERNET, host, 80, path);
        self.t.aws.view(|aws| {
            let delivery = aws.send(&request);
            let describe = |it: &sandbox::aws::audit::Recipient| {
                format!("{} {}", aws.tag(it.service(), SERVICE_TAG).unwrap_or("nobody's"), it.image())
            };
            delivery.gap.unwrap_or_else(|| delivery.recipients.iter().map(describe).unique().join(", "))
        })
    }

    /// The reason of `Ready`, once the operator has come to rest.
    pub async fn outcome(&self, name: &str) -> String {
        self.rest().await;
        self.state(name).condition("Ready").reason
    }

    /// Applies a service, which has to become `Ready`.
    pub async fn deploy(&self, name: &str, spec: impl Yaml) -> Object<'_> {
        let service = self.service(name, spec).await;
        assert_eq!(self.outcome(name).await, "Ready");
        service
    }

    /// The image of each healthy task of a service.
    fn running(&self, name: &str) -> Vec<String> {
        self.t.aws.view(|aws| {
            let own = aws.services().into_iter().filter(|it| aws.tag(it.arn, SERVICE_TAG) == Some(name));
            own.flat_map(|it| it.tasks).filter(|task| task.is_healthy).map(|task| task.image().to_owned()).collect()
        })
    }
}

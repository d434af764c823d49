//! What a test has decided about the world outside the API: images, alarms and pauses.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

/// What a container does.
#[derive(Clone, Debug, PartialEq)]
pub enum Behaviour {
    /// Under `RunTask`, it exits with 0.
    Healthy,
    /// As `Healthy`, but it listens only on these ports and answers 404 outside these paths.
    /// Paths may hold wildcards, and an empty list means any.
    Serves {
        paths: Vec<String>,
        ports: Vec<u16>,
    },
    ImageNotFound,
    NoRouteToRegistry,
    SecretNotReadable,
    RoleNotAssumable,
    OutOfMemory,
    /// Exits with this code, which counts towards the circuit breaker.
    Exit(i32),
    /// Exits with this code, while `failedTasks` stays 0.
    CrashLoop(i32),
    FailsTargetHealthCheck {
        reason: String,
        description: String,
    },
    FailsContainerHealthCheck,
    NoCapacity,
    /// Under `RunTask`, it runs until it is stopped. In a service, it stays `PENDING`.
    NeverFinishes,
}

impl Behaviour {
    /// Answers these paths on any port.
    pub fn serves(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Serves { paths: paths.into_iter().map(Into::into).collect(), ports: Vec::new() }
    }

    /// Its answer to a request; none if it does not listen on the port.
    pub(super) fn status(&self, port: i64, path: &str) -> Option<u16> {
        let Self::Serves { paths, ports } = self else {
            return Some(200);
        };
        let path = path.split_once('?').map_or(path, |(path, _query)| path);
        let listens = ports.is_empty() || ports.iter().any(|own| i64::from(*own) == port);
        let is_served = paths.is_empty() || paths.iter().any(|pattern| WildMatch::new(pattern).matches(path));
        listens.then_some(if is_served { 200 } else { 404 })
    }

    /// Answers the load balancer's health check with this HTTP status.
    pub fn responds_with(status: u16) -> Self {
        Self::FailsTargetHealthCheck {
            reason: "Target.ResponseCodeMismatch".to_owned(),
            description: format!("Health checks failed with these codes: [{status}]"),
        }
    }
}

/// Where a deployment can be paused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The new tasks run, and the old ones still have the traffic.
    ScaleUp,
    /// The first step of the shift has been made.
    TrafficShift,
    BakeTime,
    /// The old tasks have stopped, and the deployment has yet to complete.
    CleanUp,
}

#[derive(Default)]
pub struct Script {
    images: Vec<(WildMatch, Behaviour)>,
    /// By the first word of a command that overrides a container's.
    pub commands: BTreeMap<String, Behaviour>,
    pub alarms: BTreeMap<String, bool>,
    /// By the ARN of a Lambda function.
    pub failing_hooks: BTreeMap<String, bool>,
    pub pause: Option<Stage>,
    pub held_groups: BTreeSet<String>,
}

impl Script {
    pub fn set_image(&mut self, pattern: &str, behaviour: Behaviour) {
        self.images.push((WildMatch::new(pattern), behaviour));
    }

    pub fn behaviour(&self, image: &str) -> &Behaviour {
        let latest = self.images.iter().rfind(|(pattern, _)| pattern.matches(image));
        latest.map_or(&Behaviour::Healthy, |(_, behaviour)| behaviour)
    }

    pub fn is_firing(&self, alarm: &str) -> bool {
        self.alarms.get(alarm) == Some(&true)
    }
}

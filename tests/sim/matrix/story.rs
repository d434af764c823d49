//! The lives that the crash matrix interrupts.

use serde::Deserialize;

use crate::harness::*;
use crate::simulation::Simulation;

const SERVICE: &str = "default/subject";
const ENVIRONMENT: &str = "default";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Story {
    subject: String,
    phases: Vec<Application>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Application {
    title: String,
    spec: Value,
    #[serde(default)]
    annotations: Value,
    #[serde(default)]
    ends: Ending,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum Ending {
    #[default]
    Ready,
    RolledBack,
    Undone,
}

#[derive(Clone, Copy)]
pub enum Phase<'s> {
    CreateEnvironment,
    Apply(&'s Application),
    DeleteService(&'s Story),
    DeleteEnvironment,
}

impl Story {
    pub fn all() -> Vec<Self> {
        serde_saphyr::from_str(include_str!("stories.yaml")).unwrap()
    }

    pub fn phases(&self) -> Vec<Phase<'_>> {
        let (first, last) = ([Phase::CreateEnvironment], [Phase::DeleteService(self), Phase::DeleteEnvironment]);
        first.into_iter().chain(self.phases.iter().map(Phase::Apply)).chain(last).collect()
    }
}

impl Phase<'_> {
    pub fn title(self) -> String {
        match self {
            Self::CreateEnvironment => "create the environment".to_owned(),
            Self::Apply(application) => application.title.clone(),
            Self::DeleteService(story) => format!("delete {}", story.subject),
            Self::DeleteEnvironment => "delete the environment".to_owned(),
        }
    }

    pub async fn begin(self, simulation: &Simulation) {
        match self {
            Self::CreateEnvironment => {
                let borrowed = json!({"name": "borrowed", "existing": {"listenerArns": ["$LISTENER"]}});
                let public = json!({"name": "public", "certificateArns": ["$CERTIFICATE_A"]});
                let balancers = json!([public, {"name": "internal"}, {"name": "edge", "type": "Network"}, borrowed]);
                let spec = json!({"loadBalancers": balancers, "dns": {"issueCertificates": true}});
                simulation.environment(ENVIRONMENT, spec).await;
            }
            Self::Apply(Application { spec, annotations, .. }) => {
                let manifest = Test::service_manifest(SERVICE, spec.clone());
                simulation.apply(merged(manifest, json!({"metadata": {"annotations": annotations}}))).await;
            }
            Self::DeleteService(_) => simulation.handle(&Test::service_manifest(SERVICE, "")).start_deleting().await,
            Self::DeleteEnvironment => {
                simulation.handle(&Test::environment_manifest(ENVIRONMENT, "")).start_deleting().await;
            }
        }
    }

    /// Fails unless the objects show the end that the story gives it.
    pub fn assert_ended(self, simulation: &Simulation) {
        let (service, environment) = (simulation.try_state(SERVICE), simulation.try_state(ENVIRONMENT));
        let has_ended = match self {
            Self::CreateEnvironment => environment.as_ref().is_some_and(State::is_ready),
            Self::Apply(application) => service.as_ref().is_some_and(|it| application.ends.is_shown_by(it)),
            Self::DeleteService(_) => service.is_none(),
            Self::DeleteEnvironment => environment.is_none(),
        };
        assert!(has_ended, "it ended with {service:?} and {environment:?}");
        if matches!(self, Self::DeleteService(_) | Self::DeleteEnvironment) {
            simulation.assert_nothing_left();
        }
    }
}

impl Ending {
    fn is_shown_by(self, state: &State) -> bool {
        match self {
            Self::Ready => state.is_ready(),
            Self::RolledBack => {
                state.is_stalled_for("RolledBack")
                    && state.conditions().iter().all(|it| it.status == "True" || it.r#type == "Ready")
            }
            Self::Undone => state.is_stalled_for("RolloutFailed") && state.resources().is_empty(),
        }
    }
}

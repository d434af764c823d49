//! What a service's autoscaler does at one moment, as `plan` and `status` tell it.

use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::EcsService;
use crate::model::revision::Overrides;
use crate::model::scaling;

pub struct Autoscaler(Overrides);

impl Autoscaler {
    /// None if the service has none, or if the `replicas` annotation holds its count.
    pub fn of(service: &EcsService, now: Timestamp) -> Option<Self> {
        let overrides = Overrides::of(&service.spec, service.annotations()).ok()?;
        if overrides.autoscaling.is_none() || overrides.pinned_replicas.is_some() {
            return None;
        }
        Some(Self(Overrides { now, ..overrides }))
    }

    /// The name of the schedule that is in force.
    pub fn schedule(&self) -> Option<String> {
        let schedule = scaling::schedule_at(self.0.autoscaling.as_ref()?, self.0.now)?;
        Some(schedule.name.clone())
    }

    /// How the bounds that are in force change the count of a service that has `tasks`.
    pub(super) fn note(&self, tasks: i32) -> Option<String> {
        let count = Overrides { inherited_count: Some(tasks), ..self.0.clone() }.initial_count();
        if count == tasks {
            return None;
        }
        let why = self.schedule().map(|name| format!(", since the schedule {name} is in force"));
        Some(format!("Its tasks will go from {tasks} to {count}{}.", why.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Autoscaling, EcsServiceSpec, annotation};

    fn scaled_between(min_replicas: i32, max_replicas: i32) -> EcsService {
        let autoscaling = Some(Autoscaling { min_replicas, max_replicas, ..Default::default() });
        EcsService::new("web", EcsServiceSpec { autoscaling: autoscaling.map(Box::new), ..Default::default() })
    }

    #[test]
    fn only_a_count_beyond_the_bounds_is_noted() {
        let autoscaler = Autoscaler::of(&scaled_between(2, 4), Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!(autoscaler.note(1).as_deref(), Some("Its tasks will go from 1 to 2."));
        assert_eq!(autoscaler.note(3), None);
        assert_eq!(autoscaler.note(9).as_deref(), Some("Its tasks will go from 9 to 4."));
    }

    #[test]
    fn the_replicas_annotation_holds_the_autoscaler() {
        for count in ["7", "many"] {
            let mut service = scaled_between(2, 4);
            service.annotations_mut().insert(annotation::REPLICAS.into(), count.into());
            assert!(Autoscaler::of(&service, Timestamp::UNIX_EPOCH).is_none(), "{count}");
        }
    }
}

//! A second ECS service that keeps old tasks in a target group while the real one moves to another.

use std::sync::Arc;

use serde_json::{Value, json};

use super::operation::{ServiceOperation, Step};
use super::{find, key_of};
use crate::api::{Kind, Reason};
use crate::inventory::{Eventually, NotYet};
use crate::model::arn::last_part;
use crate::model::names::Names;
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Standby;
use crate::resources::common::definitions::Definition;
use crate::resources::{Diff, Keep, Live, OwnedBy, PlanContext, Progress, Resource};
use crate::rollout::evidence::LiveService;

/// After this many failed tasks it is not going to start by itself.
const FAILED_TASKS: i32 = 3;

/// Each is named for its target group, whose name ends in what tells it from the service's others.
pub fn standby_name(names: Names, target_group: &str) -> String {
    format!("{}-{}", names.base(), target_group.rsplit('-').next().unwrap_or_default())
}

pub struct LiveStandby(pub LiveService);

impl Resource for Standby {
    type Live = LiveStandby;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveStandby>> {
        Ok(find(&key_of(&self.name, cx), cx)?.map(LiveStandby))
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<ServiceOperation> {
        let definition = cx.fresh().snapshot.get::<Definition>(&self.config.task_definition)?;
        if definition.is_some_and(|found| found.is_deregistered) {
            let message = "cannot start tasks of the serving revision, whose task definition has been deregistered; \
                           go back to that revision's spec, which registers it again, and then repeat this edit";
            return Err(NotYet::stalled(Reason::RolloutFailed, message));
        }
        let step = Step::Create { config: Box::new(self.config.clone()), count: self.count, tags };
        Ok(ServiceOperation { key: key_of(&self.name, cx), step })
    }

    fn update(&self, live: &LiveStandby, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<ServiceOperation>> {
        diff.differs("desiredCount", live.0.state.desired, self.count);
        Ok(Some(live.0.operation(cx, Step::Scale { count: self.count })))
    }

    fn describe(&self) -> Value {
        json!({"desiredCount": self.count, "taskDefinition": last_part(&self.config.task_definition)})
    }

    fn progress(&self, LiveStandby(live): &LiveStandby, cx: &PlanContext) -> Eventually<Progress> {
        cx.following().fresh().get::<LiveService>(&key_of(&live.name, cx))?;
        if live.state.is_rolled_out() && live.state.running >= live.state.desired {
            return Ok(Progress::Done);
        }
        if live.state.primary().is_some_and(|primary| primary.failed_tasks >= FAILED_TASKS) {
            let message = "cannot start tasks of the serving revision, which have to hold the traffic while its target \
                           group is replaced; see its events in ECS, or accept a gap with deployment.minimumHealthyPercent: 0";
            return Err(NotYet::stalled(Reason::RolloutFailed, message));
        }
        Err(NotYet::waiting(
            Reason::RollingOut,
            "is starting tasks to hold the traffic while a target group is replaced",
        ))
    }
}

impl Live for LiveStandby {
    type Operation = ServiceOperation;

    fn id(&self) -> Id {
        Id::new(Kind::Standby, &self.0.name)
    }

    fn output(&self) -> Output {
        self.0.output()
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        self.0.owned_by()
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        let names = cx.scope.target_groups.clone()?.into_iter().map(|group| standby_name(cx.names(), &group));
        let found = cx.snapshot.get_all::<LiveService>(names.map(|name| key_of(&name, cx)))?;
        Ok(found.into_iter().map(Arc::unwrap_or_clone).map(Self).collect())
    }

    fn keep(&self, cx: &PlanContext) -> Eventually<Option<Keep>> {
        self.0.keep(cx)
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<ServiceOperation> {
        self.0.retag(retag, cx)
    }

    fn delete(&self, cx: &PlanContext) -> ServiceOperation {
        self.0.delete(cx)
    }
}

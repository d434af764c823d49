//! The plan for one service.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::cluster::Candidate;
use super::{Action, Ground, Object, Step, answer, complete, describe, fields, secrets, steps};
use crate::api::{EcsService, Kind, Reason, annotation, compact};
use crate::aws::inventory::{View, settle};
use crate::controller::Stop;
use crate::controller::service::inputs::Inputs;
use crate::controller::service::{Scene, admission, denied_revision, invalid, limits, restored};
use crate::engine::{Engine, Ledger, Mode, Report};
use crate::model::arn::last_part;
use crate::model::claims::{LiveRule, Quotas};
use crate::model::limits::Usage;
use crate::model::names::ServiceName;
use crate::model::needs::Needs;
use crate::model::revision::{Overrides, Revision};
use crate::model::routing::{self, Served};
use crate::model::service::{self, Steps};
use crate::model::stack::{Id, Stack};
use crate::model::validate;
use crate::preflight::Warnings;
use crate::resources::service::LiveService;
use crate::resources::{Brief, Forecast, Note};
use crate::rollout::{self, Course, Signals};
use crate::runtime::Timing;

/// A service's plan, and what it means for its environment.
#[derive(Default)]
pub struct Outlook {
    pub object: Object,
    /// What it would need in the end, unless that is what it needs today.
    pub needs: Option<Needs>,
    /// For new needs: the rules that it has to fit beside, and the quotas of a load balancer.
    pub rules: Option<(BTreeMap<String, Vec<LiveRule>>, Quotas)>,
    /// What it would count for towards its namespace's limits.
    pub usage: Usage,
    /// The ARNs and ids of what it would remove.
    pub removed: Vec<String>,
}

pub async fn plan(ground: &Ground<'_>, candidate: &Candidate<'_>) -> Result<Outlook, Note> {
    if let Some((given, live)) = candidate.given.zip(candidate.live) {
        check_update(given, live)?;
    }
    settle(async |watch| {
        let scene = Scene {
            spec: candidate.spec,
            environment: &ground.environment.spec,
            namespace_labels: candidate.namespace_labels.clone(),
            owner: ground.owner.with_service(candidate.name.clone()),
            aws: ground.account.aws.clone(),
            view: View::new(ground.account.inventory.clone(), watch),
            timing: Timing::default(),
            is_operator: false,
        };
        answer(foresee(ground, candidate, &scene).await)
    })
    .await
}

fn check_update(given: &EcsService, live: &EcsService) -> Result<(), Note> {
    if live.metadata.deletion_timestamp.is_some() {
        return Err(Note::new(Reason::Deleting, "it is being deleted; apply it once it has gone"));
    }
    (crate::manifest::admission::service().check_rules(&compact(given), Some(&compact(live))))
        .map_err(|problems| Note::new(Reason::InvalidSpec, format!("the API server would refuse it: {problems}")))
}

/// The one write that is made to a service whose failed revision is kept.
fn scaling(scene: &Scene, revision: &Revision, overrides: &Overrides) -> Result<Option<Step>, Stop> {
    let now = scene.live_service(revision)?.filter(|live| scene.owner.owns(&live.tags)).map(|it| it.activity.desired);
    Ok(now.zip(overrides.count()).filter(|(now, count)| now != count).map(|(now, count)| {
        let fields = fields::between("desiredCount", &now.into(), &count.into());
        Step { action: Action::Change, kind: Kind::Service, name: revision.service_name(), replaces: None, fields }
    }))
}

async fn foresee(ground: &Ground<'_>, candidate: &Candidate<'_>, scene: &Scene<'_>) -> Result<Outlook, Stop> {
    let (spec, history) = (candidate.spec, &*candidate.history);
    validate::service(spec).map_err(invalid)?;
    let overrides = Overrides::of(spec, &candidate.annotations).map_err(invalid)?;
    let setting = scene.setting(history, &ground.cluster.revisions)?;
    let inputs =
        scene.inputs(setting, &candidate.sources, history, |copy| secrets::version_of(copy, candidate, scene))?;
    let course = course(ground, candidate, &inputs);
    let mut outlook = Outlook { object: candidate.object(), ..Outlook::default() };
    let is_coming = |name: &ServiceName| ground.peers.contains(name);
    let warnings = Warnings {
        view: &scene.view,
        revision: &inputs.revision,
        environment: scene.environment,
        is_coming: &is_coming,
    };
    outlook.object.warnings.extend(warnings.find().ok_or(Stop::Reading)?.0.iter().map(ToString::to_string));
    if inputs.copy.is_some() && candidate.cluster_sources.is_none() {
        outlook.object.notes.push(secrets::NOT_COMPARED.into());
    }
    if let Some(failed) = history.newest().and_then(|it| it.attempt.failed()).filter(|_| course != Course::Begin) {
        let (cause, retry) = (&failed.failure.reason, annotation::RECONCILE);
        let note =
            format!("This revision has failed ({cause}). To try it again, give the annotation {retry} a new value.");
        outlook.object.notes.push(note);
    }
    let tasks = limits::tasks_asked(&overrides, history, candidate.live.and_then(|it| it.status.as_ref()?.replicas));
    let needs = Needs::of(&inputs.revision);
    outlook.usage = history.usage(tasks, (course == Course::Begin).then_some((&inputs.revision, &needs)));
    if let (Course::RollBack, Some(good), Some(newest)) = (course, history.fallback(), history.newest())
        && let Some(Err(Stop::Stalled(denial))) =
            good.content.as_ref().map(|it| scene.check_revision(&it.stored.revision))
    {
        return Err(Stop::Stalled(denied_revision(good, newest, &denial)));
    }
    let recorded = match course {
        Course::Undo => return Ok(outlook),
        Course::Hold => {
            outlook.object.changes.extend(scaling(scene, &inputs.revision, &overrides)?);
            return Ok(outlook);
        }
        Course::Begin => None,
        Course::RollBack => history.fallback(),
        Course::Attempt | Course::Maintain => history.newest(),
    };
    let (revision, stack) = match recorded.and_then(|entry| entry.content.as_ref()).map(|it| &it.stored) {
        Some(stored) => {
            let steps = if course == Course::Attempt { Steps::Run } else { Steps::Skip };
            (&stored.revision, scene.stack_of(stored, &overrides, steps)?)
        }
        None => (&inputs.revision, admission::stack_to_admit(&inputs.revision, &overrides, history)?),
    };
    let is_new = course == Course::Begin;
    let tries = history.find(&inputs.revision.hash()).map(|entry| entry.attempt.tries + u32::from(is_new));
    let mut brief = Brief {
        uid: Some(candidate.live.and_then(ResourceExt::uid).unwrap_or("(the new object's UID)".into())),
        holder: ground.cluster.holder.clone().unwrap_or_default(),
        secret_copy: inputs.copy.clone(),
        attempt: tries.unwrap_or(0),
        retry: candidate.annotations.get(annotation::RECONCILE).cloned(),
        redeploy_before: is_new.then(|| scene.aws.clock.now()),
        forecast: Some(Forecast::default()),
        ..scene.brief(&revision.placement, history)
    };
    if is_new {
        brief.attempt_id = "(a new try)".into();
    }
    let site = scene.site(&revision.placement, &stack, &brief);
    let engine = Engine { site, ledger: &Ledger::default(), mode: Mode::Observe };

    // All of these are asked before any is judged, so that they are read together.
    let preflight = is_new.then(|| scene.preflight_if_new(&inputs, history)).transpose();
    let (live, held, report) =
        (LiveService::at(&engine.site), ground.check_holder(&engine.site), engine.foresee(true).await);
    let preflight = preflight?.flatten().or_else(|| history.newest()?.attempt.preflight.clone());
    outlook.object.warnings.extend(preflight.filter(|note| note.reason == Reason::Warning).map(|note| note.message));
    held?;
    let live = live?.filter(|live| !live.draining);
    let report = complete(report)?;
    restored::check_placement(&engine.site, &inputs.setting.vpc, &report, history)?;
    admission::check_adoption(revision, live.is_some(), history)?;

    outlook.needs = (course != Course::RollBack).then(|| Needs::of(revision));
    if outlook.needs.as_ref().is_some_and(|needs| history.needs().iter().all(|known| **known != *needs)) {
        let (rules, quotas) = (admission::live_rules(&scene.view, revision), admission::quotas(&scene.view, true));
        outlook.rules = Some((rules?, quotas?));
    }
    outlook.removed = steps::removed(&report).collect();
    let object = &mut outlook.object;
    object.changes = steps::of(&stack, &report);
    object.notes.extend(steps::notes(&report));
    if let Some(live) = &live {
        let before = history
            .revision_with(&live.settings.task_definition)
            .and_then(|it| Some((it, service::stack(it, &overrides, Steps::Skip).ok()?)));
        let succession = Succession { before: before.as_ref().map(|(_, stack)| stack), after: &stack };
        succession.replace_definition(&mut object.changes, live);
        if let Some((before, _)) = &before {
            succession.replace_target_groups(&mut object.changes, before, revision);
        }
        if object.changes.iter().any(|step| step.kind == Kind::TargetGroup && step.replaces.is_some()) {
            object.notes.push(steps::HANDOVER.into());
        }
        object.restarts_tasks = live.activity.desired > 0 && restarts(&report);
    }
    if scene.is_suspended() && !object.changes.is_empty() {
        object.notes.push(steps::SUSPENDED.into());
    }
    Ok(outlook)
}

fn course(ground: &Ground, candidate: &Candidate, inputs: &Inputs) -> Course {
    let signals = Signals {
        now: ground.account.aws.clock.now(),
        retry: candidate.annotations.get(annotation::RECONCILE).cloned(),
        environment_generation: ground.environment.generation,
        blocked_wait: Timing::default().drift,
        recovered: false,
    };
    rollout::choose(&candidate.history, &inputs.revision.hash(), candidate.spec.on_failure(), &signals)
}

fn restarts(report: &Report) -> bool {
    report.service().and_then(|it| it.action.as_ref()).is_some_and(|action| action.changes.restarts())
}

/// The name of each route's target group.
fn target_groups(revision: &Revision) -> BTreeMap<String, String> {
    let routes = routing::resolve(&revision.spec, &revision.balancers).unwrap_or_default().served;
    let group = |route: &Served| route.backend.target_group_names(revision.names(), revision.spec.network_mode()).0;
    routes.iter().map(|route| (route.name.clone(), group(route))).collect()
}

/// To the engine a replacement is a new resource and a leftover. A reviewer wants to see how they differ.
struct Succession<'a> {
    before: Option<&'a Stack>,
    after: &'a Stack,
}

impl Succession<'_> {
    fn differences(&self, old: &Id, new: &Id) -> Vec<fields::Field> {
        let describe = |stack: &Stack, id: &Id| stack.nodes.iter().find(|it| it.id == *id).map(describe::node);
        let old = self.before.and_then(|stack| describe(stack, old)).unwrap_or_default();
        fields::between("", &old, &describe(self.after, new).unwrap_or_default())
    }

    fn replace_definition(&self, changes: &mut [Step], live: &LiveService) {
        let Some(id) = self.after.of_kind(Kind::TaskDefinition).next().map(|node| &node.id) else {
            return;
        };
        let differences = self.differences(id, id);
        if let Some(step) = changes.iter_mut().find(|step| step.is(Action::Create, id)) {
            step.replace(last_part(&live.settings.task_definition), differences);
        } else if let Some(service) = changes.iter_mut().find(|step| step.kind == Kind::Service)
            && service.fields.iter().any(|field| field.path == "taskDefinition")
            && self.before.is_some()
        {
            // It goes back to one that is still registered.
            service.fields.extend(differences.into_iter().map(|field| field.within("taskDefinition")));
        }
    }

    fn replace_target_groups(&self, changes: &mut Vec<Step>, before: &Revision, after: &Revision) {
        let before = target_groups(before);
        for (route, new) in &target_groups(after) {
            let Some(old) = before.get(route) else { continue };
            let [old, new] = [old, new].map(|name| Id::new(Kind::TargetGroup, name));
            let position = |action, id| changes.iter().position(|step| step.is(action, id));
            if let (Some(created), Some(destroyed)) = (position(Action::Create, &new), position(Action::Destroy, &old))
            {
                changes[created].replace(&old.name, self.differences(&old, &new));
                changes.remove(destroyed);
            }
        }
    }
}

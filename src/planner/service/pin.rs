//! Following the `rollback-to` annotation: an earlier revision stands in for the spec until that changes.

use kube::api::ObjectMeta;

use super::Planner;
use crate::api::{ConditionDetail, EcsServiceSpec, Metadata, Reason, annotation};
use crate::inventory::Eventually;
use crate::model::names::digest;
use crate::model::revision::{Config, without_live_fields};
use crate::model::{Problems, config};
use crate::planner::status::Readiness;
use crate::planner::workload::{Candidate, WorkloadContext};
use crate::planner::{Update, invalid};
use crate::rollout::history::{Attempt, Pin, Stored};

/// The annotation's value, which is `NUMBER` or `NUMBER@GENERATION-DIGEST`.
struct Request {
    /// The number as it was written.
    text: String,
    number: Option<i64>,
    /// The generation and the digest of the spec for which it was made.
    made_for: Option<(Option<i64>, String)>,
}

impl Request {
    fn of(meta: &ObjectMeta) -> Option<Self> {
        let value = meta.annotation(annotation::ROLLBACK_TO)?;
        let (text, rest) = value.split_once('@').unwrap_or((value.as_str(), ""));
        let made_for = rest.split_once('-').map(|(generation, spec)| (generation.parse::<i64>().ok(), spec.to_owned()));
        Some(Self { text: text.into(), number: text.trim().parse().ok(), made_for })
    }
}

/// The number that the annotation gives, if it is one.
pub fn requested_revision(meta: &ObjectMeta) -> Option<i64> {
    Request::of(meta)?.number
}

/// A value for the annotation that also names the spec, which may be edited before the operator sees the request.
pub fn rollback_request(number: i64, meta: &ObjectMeta, spec: &EcsServiceSpec) -> String {
    format!("{number}@{}-{}", meta.generation(), digest_of(spec))
}

/// Whether the spec has changed since the request. Another release of the command may digest a spec differently, so
/// the generation has to differ too.
fn is_outdated(meta: &ObjectMeta, spec: &EcsServiceSpec) -> bool {
    let made_for = Request::of(meta).and_then(|request| request.made_for);
    made_for.is_some_and(|(generation, then)| generation != meta.generation && then != digest_of(spec))
}

fn digest_of(spec: &EcsServiceSpec) -> String {
    digest(&without_live_fields(spec), 10)
}

/// For a service whose earlier revision serves as it should.
pub(super) fn readiness(meta: &ObjectMeta) -> Readiness {
    let number = requested_revision(meta).unwrap_or_default();
    let message = format!(
        "Revision {number} is serving in place of the spec, until that changes or `ecs-operator rollback --cancel`"
    );
    Readiness::Ready(ConditionDetail::new(Reason::Pinned, message))
}

impl Pin {
    /// The environment and the values of secrets are no part of this. A rotation must not bring a bad release back.
    fn has_ended(&self, now: &Self) -> bool {
        self.spec != now.spec || self.values.as_ref().zip(now.values.as_ref()).is_some_and(|(then, now)| then != now)
    }
}

impl<'a> Planner<'a> {
    /// The revision that the annotation names.
    pub(super) fn pinned(&self, context: &WorkloadContext) -> Eventually<Option<&'a Stored>> {
        let Some(Request { text, number, .. }) = Request::of(self.inputs.common.meta) else {
            return Ok(None);
        };
        let entry = number.and_then(|number| context.history.numbered(number));
        let problem = match entry.zip(self.object.requested) {
            None => format!("there is no revision {text:?}"),
            Some((_, stored)) if stored.found.is_some() => format!("revision {text} was found, and has no spec"),
            Some((entry, _)) if !entry.attempt.was_rolled_out() => format!("revision {text} has never been rolled out"),
            Some((_, stored)) => return Ok(Some(stored)),
        };
        let advice = "choose one from `ecs-operator history`, or remove the annotation";
        Err(invalid(Problems::one(
            format!("metadata.annotations[{}]", annotation::ROLLBACK_TO),
            format!("{problem}; {advice}"),
        )))
    }

    fn pin_asked_for(&self, context: &WorkloadContext) -> Option<Box<Pin>> {
        let number = requested_revision(self.inputs.common.meta)?;
        let sources = self.inputs.sources.as_ref().ok();
        let resolved = sources.and_then(|sources| config::resolve(&context.owner, context.spec, sources).ok());
        let values = resolved.map(|(config, _)| digest(&config.values, 10));
        Some(Box::new(Pin { number, spec: digest_of(context.spec), values }))
    }

    /// Records that a pin has begun or ended. It says whether one has.
    pub(super) fn note_pin(&mut self, context: &WorkloadContext, is_pinned: bool) -> bool {
        let Some(newest) = context.history.newest() else {
            return false;
        };
        let wanted = if is_pinned { self.pin_asked_for(context) } else { None };
        match (&newest.attempt.pin, &wanted) {
            (None, None) => return false,
            (Some(pin), Some(wanted)) if pin.number == wanted.number => {
                if !pin.has_ended(wanted) {
                    return false;
                }
                self.unpin(pin.number);
            }
            (_, Some(wanted)) if self.inputs.spec.is_ok_and(|spec| is_outdated(self.inputs.common.meta, spec)) => {
                self.unpin(wanted.number);
            }
            _ => {
                let mut attempt = Attempt { pin: wanted, ..newest.attempt.clone() };
                // A spec that has gone back to the pinned revision is not admitted again.
                let routes = newest.content.as_ref().map(|content| &content.stored.revision.spec.routes);
                if attempt.pin.is_none() && self.inputs.spec.is_ok_and(|spec| Some(&spec.routes) == routes) {
                    attempt.logins.clear();
                }
                self.save(newest, attempt);
            }
        }
        true
    }

    fn unpin(&mut self, number: i64) {
        self.decision.updates.push(Update::Annotate(annotation::ROLLBACK_TO, None));
        self.event(false, "Unpinned", format!("The spec has changed, so revision {number} is let go"));
    }

    /// The earlier revision in today's environment. Its Secrets have today's values, if those can still be read.
    pub(super) fn pinned_candidate(&mut self, context: &WorkloadContext, stored: &Stored) -> Eventually<Candidate> {
        let then = &stored.revision.config;
        let sources = self.inputs.sources.clone()?;
        let copy = config::copy_of_keys(&context.owner, context.spec, &then.copied, sources);
        self.candidate_with(context, |_| Ok((Config { watched: Default::default(), ..then.clone() }, copy)))
    }
}

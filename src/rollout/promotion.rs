//! Which pauses of a deployment may end. An approval counts for one pause of one revision.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::names::digest;

/// How a value of the `promote` annotation starts that is meant for one pause.
const PAUSE_PREFIX: &str = "pause-";

/// ECS waits before it shifts any more traffic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pause {
    pub hook_id: String,
    /// The share of the traffic that the new tasks have.
    pub percent: f64,
    pub expires: Option<Timestamp>,
}

impl Pause {
    /// A value of the `promote` annotation that starts with this counts for no other pause.
    pub fn token(&self) -> String {
        format!("{PAUSE_PREFIX}{}", digest(&self.hook_id, 10))
    }
}

/// What an attempt knows of its pauses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promotion {
    /// The `promote` annotation, as it was last seen.
    pub request: Option<String>,
    /// The hook at which the deployment waits.
    pub paused_at: Option<String>,
    /// The hook that was last approved.
    pub approved: Option<String>,
    /// When it last went on after a pause.
    pub resumed: Option<Timestamp>,
    /// Whether the attempt is a rollback by hand, which waits for nobody.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waived: bool,
}

/// Which pause the operator ends.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Approval {
    #[default]
    None,
    Hook(String),
    /// Nobody is asked for a rollback, a restart or a first deployment.
    Any,
}

impl Approval {
    pub fn covers(&self, pause: &Pause) -> bool {
        matches!(self, Self::Any) || matches!(self, Self::Hook(id) if *id == pause.hook_id)
    }
}

impl Promotion {
    /// A value that the annotation has before the attempt begins approves nothing.
    pub fn new(request: Option<String>) -> Self {
        Self { request, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes note of the present pause and annotation. ECS also pauses before the first step of a canary, and
    /// `takes_first_step` says that nobody has to approve that.
    pub fn advance(&mut self, pause: Option<&Pause>, request: Option<String>, takes_first_step: bool, now: Timestamp) {
        let hook = pause.map(|pause| pause.hook_id.clone());
        if self.paused_at.is_some() && self.paused_at != hook {
            self.resumed = Some(now);
        }
        if let Some(pause) = pause {
            let is_meant = |value: &String| !value.starts_with(PAUSE_PREFIX) || value.starts_with(&pause.token());
            let is_asked = request != self.request && request.as_ref().is_some_and(is_meant);
            // The share that ECS reports may lag, so it alone does not show that this is the first pause.
            let is_first = self.approved.is_none() && self.resumed.is_none() && pause.percent == 0.0;
            if is_asked || (takes_first_step && is_first) {
                self.approved.clone_from(&hook);
            }
        }
        (self.paused_at, self.request) = (hook, request);
    }

    pub fn is_awaited(&self) -> bool {
        self.paused_at.is_some() && self.paused_at != self.approved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_counts_for_one_pause() {
        let pause = |id: &str, percent| Pause { hook_id: id.into(), percent, expires: None };
        let (a, b, lagging) = (pause("a", 0.0), pause("b", 10.0), pause("b", 0.0));
        let token = a.token();
        // Whether it takes the first step, what each pass sees, and whether it waits after the last.
        type Pass<'a> = (Option<&'a Pause>, &'a str);
        let again = format!("{token}.2");
        let cases: [(bool, &[Pass], bool); 10] = [
            (false, &[(Some(&a), "old")], true),
            (false, &[(Some(&a), "old"), (Some(&a), "new")], false),
            (false, &[(None, "early"), (Some(&a), "early")], true),
            (false, &[(Some(&a), "new"), (Some(&b), "new")], true),
            (false, &[(Some(&a), &token)], false),
            (false, &[(None, &token), (Some(&a), &again)], false),
            (false, &[(Some(&b), &token)], true),
            (true, &[(Some(&a), "old")], false),
            (true, &[(Some(&b), "old")], true),
            (true, &[(Some(&a), "old"), (Some(&lagging), "old")], true),
        ];
        for (takes_first_step, passes, waits) in cases {
            let mut promotion = Promotion::new(Some("old".into()));
            for (pause, request) in passes {
                promotion.advance(*pause, Some((*request).into()), takes_first_step, Timestamp::MIN);
            }
            assert_eq!(promotion.is_awaited(), waits, "{takes_first_step} {passes:?}");
        }
    }
}

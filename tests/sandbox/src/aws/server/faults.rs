//! Faults: which calls they hit, how often, and what they do.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::aws::{AwsError, Call, json::each_member};

type Condition = Arc<dyn Fn(&Call) -> bool + Send + Sync>;
type Edit = Arc<dyn Fn(&mut Value) + Send + Sync>;

/// Built as `Fault::on("ecs", "Create*").times(2).throttle()`.
#[derive(Clone)]
pub struct Fault {
    pub(super) trigger: Trigger,
    pub(super) effect: Effect,
}

/// A fault that lacks its effect. By default it hits every matching call until it is cleared.
#[derive(Clone)]
pub struct Trigger {
    pub(super) conditions: Vec<Condition>,
    pub(super) schedule: Schedule,
}

#[derive(Clone, Copy)]
pub(super) enum Schedule {
    Always,
    Times(usize),
    Nth(usize),
    During(Duration),
}

#[derive(Clone)]
pub enum Effect {
    Error(AwsError),
    Throttle,
    LoseReply,
    Hang,
    Delay(Duration),
    HoldBefore,
    HoldAfter,
    LandLate(Duration),
    Lag { least: Duration, most: Duration },
    ShortPages(usize),
    EmptyPages,
    Omit(String),
    Rewrite(Edit),
}

impl Effect {
    /// How old the state is that one read sees.
    pub fn choose_lag(&self) -> Duration {
        match self {
            Self::Lag { least, most } => *least + (*most - *least).mul_f64(fastrand::f64()),
            _ => Duration::ZERO,
        }
    }
}

impl Fault {
    pub fn any() -> Trigger {
        Trigger { conditions: Vec::new(), schedule: Schedule::Always }
    }

    /// Both may hold wildcards.
    pub fn on(service: &str, action: &str) -> Trigger {
        let (service, action) = (WildMatch::new(service), WildMatch::new(action));
        Self::any().when(move |call| service.matches(&call.service) && action.matches(&call.action))
    }

    pub fn writes() -> Trigger {
        Self::any().when(|call| call.is_write)
    }

    pub fn reads() -> Trigger {
        Self::any().when(|call| !call.is_write)
    }
}

impl Trigger {
    pub fn when(mut self, condition: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    pub fn mentioning(self, text: &str) -> Self {
        let text = text.to_owned();
        self.when(move |call| call.mentions(&text))
    }

    pub fn times(self, count: usize) -> Self {
        Self { schedule: Schedule::Times(count), ..self }
    }

    /// Counting from 1.
    pub fn nth(self, position: usize) -> Self {
        Self { schedule: Schedule::Nth(position), ..self }
    }

    /// From the first matching call.
    pub fn during(self, duration: Duration) -> Self {
        Self { schedule: Schedule::During(duration), ..self }
    }

    pub fn error(self, code: &str, message: &str) -> Fault {
        self.effect(Effect::Error(AwsError::new(code, message)))
    }

    pub fn server_error(self) -> Fault {
        self.effect(Effect::Error(AwsError::new("InternalFailure", "An internal error has occurred.").status(500)))
    }

    /// With each service's own code.
    pub fn throttle(self) -> Fault {
        self.effect(Effect::Throttle)
    }

    /// The call is applied, then its connection breaks.
    pub fn lose_reply(self) -> Fault {
        self.effect(Effect::LoseReply)
    }

    /// The call is neither applied nor answered.
    pub fn hang(self) -> Fault {
        self.effect(Effect::Hang)
    }

    pub fn delay(self, delay: Duration) -> Fault {
        self.effect(Effect::Delay(delay))
    }

    /// The call waits to be released, then is applied.
    pub fn hold_before(self) -> Fault {
        self.effect(Effect::HoldBefore)
    }

    /// The call is applied, then its reply waits to be released.
    pub fn hold_after(self) -> Fault {
        self.effect(Effect::HoldAfter)
    }

    /// The connection breaks at once, and the call is applied this much later.
    pub fn land_late(self, delay: Duration) -> Fault {
        self.effect(Effect::LandLate(delay))
    }

    /// Reads see the state as it was `lag` ago, or at the earliest as it was when the fault was injected.
    pub fn lag(self, lag: Duration) -> Fault {
        self.read_effect(Effect::Lag { least: lag, most: lag })
    }

    /// Each read has a random lag of its own, so a later one may see an earlier state.
    pub fn lag_up_to(self, lag: Duration) -> Fault {
        self.read_effect(Effect::Lag { least: Duration::ZERO, most: lag })
    }

    pub fn short_pages(self, items: usize) -> Fault {
        self.read_effect(Effect::ShortPages(items))
    }

    /// Each listing starts with a page that has a token and no items.
    pub fn empty_pages(self) -> Fault {
        self.read_effect(Effect::EmptyPages)
    }

    /// Reads miss the items whose JSON contains the text.
    pub fn omit(self, text: &str) -> Fault {
        self.read_effect(Effect::Omit(text.to_owned()))
    }

    /// Reads return this value in every member of this name, whatever was written.
    pub fn misreport(self, member: &str, value: Value) -> Fault {
        let member = member.to_owned();
        self.rewrite(move |reply| {
            each_member(reply, &mut |name, found| {
                if name == member {
                    found.clone_from(&value);
                }
            });
        })
    }

    /// The replies to reads are edited on their way out.
    pub fn rewrite(self, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Fault {
        self.read_effect(Effect::Rewrite(Arc::new(edit)))
    }

    fn read_effect(self, effect: Effect) -> Fault {
        self.when(|call| !call.is_write).effect(effect)
    }

    fn effect(self, effect: Effect) -> Fault {
        Fault { trigger: self, effect }
    }
}

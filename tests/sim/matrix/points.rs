//! Naming fault points so that they are known again in another life, and choosing where to die.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use sandbox::{Side, Write};

use crate::harness::*;

/// Ends a run in which each death has the operator make the same write again, and so offer a new point.
const MOST_REPEATS: usize = 5;

/// What follows a death.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sequel {
    Restart,
    /// The operator is back only after ECS has finished what it was given.
    Absence,
    /// The service is deleted before the operator is back.
    Delete,
}

/// Kills the operator at each fault point that no life has hit yet.
pub struct Points {
    sequel: Sequel,
    /// Narrows the points, by their name.
    wanted: fn(&str) -> bool,
    /// The phase, while it is one to die in.
    phase: Option<String>,
    /// How often each write to AWS has succeeded in this phase.
    applied: HashMap<String, usize>,
    /// The points of all lives.
    pub taken: BTreeSet<String>,
    /// The points of this life.
    pub hit: Vec<String>,
}

impl Points {
    pub fn new(sequel: Sequel, wanted: fn(&str) -> bool) -> Self {
        Self { sequel, wanted, phase: None, applied: HashMap::new(), taken: BTreeSet::new(), hit: Vec::new() }
    }

    pub fn enter(&mut self, phase: Option<String>) {
        self.phase = phase;
        self.applied.clear();
    }

    pub fn kills_at(&mut self, write: &Write, side: Side) -> bool {
        let Some(phase) = &self.phase else {
            return false;
        };
        let name = match write {
            Write::Aws(call) => {
                let names = ["Name", "GroupName", "RoleName"].iter().filter_map(|key| call.params[key].as_str());
                let name = [&*call.service, &call.action].into_iter().chain(names).join(" ");
                let applied = self.applied.entry(name.clone()).or_default();
                let ordinal = *applied + 1;
                *applied += usize::from(side == Side::After);
                if ordinal > MOST_REPEATS {
                    return false;
                }
                format!("AWS\t{name} #{ordinal}")
            }
            Write::Kubernetes { method, path, body } => format!("Kubernetes\t{}", describe(method, path, body)),
        };
        // A deletion meets a new state only after a write that the operator reads back.
        let is_possible = match self.sequel {
            Sequel::Restart | Sequel::Absence => true,
            Sequel::Delete => side == Side::After && !name.contains("POST events") && self.hit.is_empty(),
        };
        let point = format!("{phase}\t{side:?}\t{name}");
        let kills = is_possible && (self.wanted)(&point) && self.taken.insert(point.clone());
        self.hit.extend(kills.then_some(point));
        kills
    }
}

/// A write to Kubernetes by what it says, without anything that is generated.
fn describe(method: &str, path: &str, body: &Value) -> String {
    let resources = ["ecsservices", "ecsenvironments", "controllerrevisions", "events"];
    let resource = path.split('/').find(|part| resources.contains(part)).unwrap_or(path);
    let gist = match resource {
        "events" => {
            format!("{} {} {}", text(&body["regarding"]["kind"]), text(&body["reason"]), topic(text(&body["note"])))
        }
        "controllerrevisions" => {
            let attempt = body["metadata"]["annotations"][format!("{GROUP}/attempt")].as_str().unwrap_or_default();
            let marks = ["\"carrier\"", "\"running\"", "\"completed\"", "\"good\"", "\"failed\"", "\"undone\":true"];
            marks.iter().filter(|mark| attempt.contains(**mark)).join(" ").replace('"', "")
        }
        _ if path.ends_with("/status") => {
            let status = items(body).iter().find(|operation| operation["path"] == "/status").expect("a status");
            let ready = State(json!({"status": status["value"]})).condition("Ready");
            format!("status {} {}", ready.reason, topic(&ready.message))
        }
        _ => format!("finalizers {}", body["metadata"]["finalizers"]),
    };
    format!("{method} {resource} {gist}").trim_end().to_owned()
}

/// The kind of resource that a message is about. It comes first, or after a verb.
fn topic(message: &str) -> &str {
    let is_kind = |word: &&str| {
        word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic) && !word.ends_with("ed")
    };
    message.split(' ').take(2).find(is_kind).unwrap_or_default()
}

//! What must hold of every version of every object.

use itertools::Itertools;

use super::{State, items, text};

/// The field managers that tests write specs with.
const USERS: [&str; 4] = ["test", "kubectl", "helm", "before-first-apply"];

/// The rules that `state` breaks. `previous` is the same object's version before it.
pub fn broken(state: &State, previous: Option<&State>) -> Vec<&'static str> {
    let observed = state.observed_generation();
    let conditions = state.conditions();
    let ready = state.is("Ready");
    let absent_or_true = |name| matches!(state.condition(name).status.as_str(), "" | "True");
    let of_kinds = || {
        let all = conditions.iter();
        all.filter(|c| c.r#type.ends_with("Ready") && c.r#type != "Ready")
    };

    let metadata = &state["metadata"];
    let is_made_by_us =
        state["kind"] == "EcsJob" && (metadata["ownerReferences"].is_array() || metadata["generateName"].is_string());
    let ending = |state: &State| (state.is("Complete"), state.is("Failed"));

    let rules = [
        ("a job is not both Complete and Failed", ending(state) != (true, true)),
        (
            "a job's ending stays, short of a wiped status",
            observed == -1 || previous.is_none_or(|p| ending(p) == (false, false) || ending(p) == ending(state)),
        ),
        (
            "the operator owns no field of a spec that a user has written",
            is_made_by_us
                || items(&state["metadata"]["managedFields"]).iter().all(|entry| {
                    let manager = text(&entry["manager"]);
                    entry["fieldsV1"]["f:spec"].is_null() || USERS.iter().any(|user| manager.starts_with(user))
                }),
        ),
        ("observedGeneration is not ahead of the generation", observed <= state.generation()),
        (
            "observedGeneration does not go back, short of a wiped status",
            observed == -1 || previous.is_none_or(|p| p.observed_generation() <= observed),
        ),
        (
            "conditions are written together with observedGeneration",
            conditions.iter().all(|c| observed != -1 && c.observed_generation.is_none_or(|own| own == observed)),
        ),
        ("Ready is always present", observed == -1 || !state.condition("Ready").status.is_empty()),
        ("a condition appears once", conditions.iter().map(|c| &c.r#type).all_unique()),
        ("Reconciling and Stalled are never both true", !(state.is("Reconciling") && state.is("Stalled"))),
        ("Reconciling and Stalled are absent when false", absent_or_true("Reconciling") && absent_or_true("Stalled")),
        (
            "a Ready object is neither Reconciling nor Stalled",
            !(ready && (state.is("Reconciling") || state.is("Stalled"))),
        ),
        ("a Ready object has no resource that is not ready", !ready || of_kinds().all(|c| c.status != "False")),
        (
            "a Ready service names the task definition that serves",
            !ready || state["kind"] != "EcsService" || state["status"]["taskDefinitionArn"].is_string(),
        ),
        ("a condition has a reason", conditions.iter().all(|c| !c.reason.is_empty())),
        ("a resource's condition has a message", of_kinds().all(|c| !c.message.is_empty())),
        (
            "a resource is Owned, Shared or External",
            (state.resources().iter()).all(|r| matches!(r.ownership.as_str(), "Owned" | "Shared" | "External")),
        ),
    ];
    let broken = rules.into_iter().filter(|(_, holds)| !holds);
    broken.map(|(rule, _)| rule).collect()
}

//! Converging forwards: each wanted resource, once those it depends on are there.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::time::Instant;

use super::report::{Action, Outcome, Rejection, Report, State, Verb};
use super::{Engine, Mode};
use crate::api::{Ownership, Reason};
use crate::model::names::Owner;
use crate::model::stack::{Id, Node};
use crate::model::tags::{self, Retag, Tags};
use crate::model::wanted::Want;
use crate::resources::{Changes, Halt, Known, Live, Note, Progress, Resource, Site, Title};

/// An environment may have thousands of records to make, and should report between them.
const WRITES_PER_PASS: usize = 25;

impl Engine<'_> {
    /// Independent resources are handled at the same time.
    pub async fn walk(&self) -> Report {
        let nodes = &self.site.stack.nodes;
        let (mut site, mut done, writes) = (self.site.clone(), HashMap::<&Id, Outcome>::new(), AtomicUsize::new(0));
        loop {
            let is_there = |id: &Id| {
                let will_be = |state: &State| site.is_forecast() && matches!(state, State::Waiting(_));
                done.get(id).is_some_and(|it| it.state.lets_others_follow() || will_be(&it.state))
            };
            let next: Vec<&Node> =
                nodes.iter().filter(|node| !done.contains_key(&node.id) && node.after.iter().all(is_there)).collect();
            if next.is_empty() {
                break;
            }
            let steps: Vec<_> =
                next.iter().map(|node| Step { engine: self, site: &site, node, writes: &writes }.dispatch()).collect();
            for (node, outcome) in next.into_iter().zip(join_all(steps).await) {
                Arc::make_mut(&mut site.outputs).extend(outcome.output.clone().map(|output| (node.id.clone(), output)));
                done.insert(&node.id, outcome);
            }
        }
        let outcome = |node: &Node| Outcome {
            users: node.users,
            ..done.remove(&node.id).unwrap_or_else(|| Outcome::new(node.id.clone(), node.ownership))
        };
        Report { wanted: nodes.iter().map(outcome).collect(), ..Report::default() }
    }
}

struct Step<'a> {
    engine: &'a Engine<'a>,
    site: &'a Site<'a>,
    node: &'a Node,
    writes: &'a AtomicUsize,
}

impl<'a> Step<'a> {
    fn dispatch(self) -> BoxFuture<'a, Outcome> {
        match &self.node.want {
            Want::Output(output) => {
                let outcome = Outcome::new(self.node.id(), self.node.ownership);
                std::future::ready(Outcome { output: Some((**output).clone()), state: State::Ready, ..outcome }).boxed()
            }
            Want::Note(note) => {
                let outcome = Outcome::new(self.node.id(), self.node.ownership);
                std::future::ready(Outcome { state: State::Stalled((**note).clone()), ..outcome }).boxed()
            }
            Want::SubnetTag(want) => self.run(&**want),
            Want::Cluster(want) => self.run(&**want),
            Want::LogGroup(want) => self.run(&**want),
            Want::Role(want) => self.run(&**want),
            Want::Secret(want) => self.run(&**want),
            Want::SecurityGroup(want) => self.run(&**want),
            Want::LoadBalancer(want) => self.run(&**want),
            Want::Listener(want) => self.run(&**want),
            Want::TargetGroup(want) => self.run(&**want),
            Want::Rule(want) => self.run(&**want),
            Want::DnsRecord(want) => self.run(&**want),
            Want::Namespace(want) => self.run(&**want),
            Want::Registry(want) => self.run(&**want),
            Want::TaskDefinition(want) => self.run(&**want),
            Want::PreDeploy(want) => self.run(&**want),
            Want::Service(want) => self.run(&**want),
            Want::Scale(want) => self.run(&**want),
            Want::Autoscaling(want) => self.run(&**want),
        }
    }

    fn run<R: Resource>(self, want: &'a R) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut outcome = Outcome::new(self.node.id(), self.node.ownership);
            let result = match self.site.stack.writes(self.node) {
                true => self.converge(want, &mut outcome).await,
                false => self.await_shared(want, &mut outcome),
            };
            match result.err().map(State::from) {
                Some(State::Stalled(note) | State::Waiting(note)) if R::Live::ADVISORY => {
                    outcome.state = State::Warning(note.message)
                }
                Some(state) => outcome.state = state,
                None => {}
            }
            outcome
        })
    }

    async fn converge<R: Resource>(&self, want: &R, outcome: &mut Outcome) -> Known<()> {
        let (site, advisory) = (self.site, R::Live::ADVISORY);
        let Some(live) = want.find(site)? else {
            return self.create(want, outcome).await;
        };
        let adopts = R::ADOPTABLE
            && site.brief.adopting
            && matches!(live.title(), Title::Tags(tags) if !tags.contains_key(tags::INSTALLATION));
        if !adopts {
            check_title(live.title(), site.owner())?;
        }
        outcome.output = Some(live.output());
        let changes = want.diff(&live, site)?;
        let (retag, all_changes) = match live.title() {
            Title::Tags(tags) => {
                // The stamp is never rewritten, but is put on what is adopted or has lost it.
                let stamp = self.stamp::<R>().into_iter().filter(|(key, _)| !tags.contains_key(key));
                let retag = Retag::between(tags, &stamp.chain(self.managed_tags(want, Some(&live))).collect());
                let before: Tags = tags
                    .clone()
                    .into_iter()
                    .filter(|(key, _)| retag.remove.contains(key) || retag.set.contains_key(key))
                    .collect();
                let all_changes = changes.clone().compare("tags", &before, &retag.set);
                (retag, all_changes)
            }
            Title::Borrowed => {
                outcome.ownership = Ownership::External;
                (Retag::default(), changes.clone())
            }
            Title::Ours => (Retag::default(), changes.clone()),
        };
        let (due, complaint) = self.due(&all_changes);
        if due.is_empty() {
            if self.engine.mode == Mode::Write {
                self.engine.ledger.clear(site.owner(), &outcome.id);
            }
            note_progress(want.progress(&live, site)?, outcome)?;
            if let Some(note) = complaint.filter(|_| !all_changes.is_empty()) {
                // Tasks of another revision may be what runs, so nothing is taken from them.
                outcome.settled &= !all_changes.restarts();
                if outcome.state.lets_others_follow() {
                    outcome.state = if advisory { State::Warning(note.message) } else { State::NotConverging(note) };
                }
            }
            return Ok(());
        }
        let changes = Changes(changes.0.into_iter().filter(|change| due.0.contains(change)).collect());
        let retags = due.has("tags");
        let write = async {
            // What is adopted becomes ours before anything else about it changes.
            if !changes.is_empty() && !adopts {
                want.update(&live, &changes, site).await?;
            }
            if retags { live.retag(&retag, site).await } else { Ok(()) }
        };
        self.take_turn()?;
        self.engine.act(outcome, Verb::Update, due.clone(), advisory, write).await;
        self.count_write(&due, outcome);
        Ok(())
    }

    async fn create<R: Resource>(&self, want: &R, outcome: &mut Outcome) -> Known<()> {
        let (due, complaint) = self.due(&Changes::default().compare("exists", false, true));
        if let Some(note) = complaint.filter(|_| due.is_empty()) {
            return Err(Halt::Refused(note));
        }
        let tags: Tags = self.stamp::<R>().into_iter().chain(self.managed_tags(want, None)).collect();
        self.take_turn()?;
        let write = want.create(&tags, self.site);
        self.engine.act(outcome, Verb::Create, Changes::default(), R::Live::ADVISORY, write).await;
        self.count_write(&due, outcome);
        Ok(())
    }

    /// Those of the `needed` changes to make now, and what to say of those that never stick.
    fn due(&self, needed: &Changes) -> (Changes, Option<Note>) {
        if self.engine.mode == Mode::Observe {
            return (needed.clone(), None);
        }
        self.engine.ledger.with_repeats(self.site.owner(), &self.node.id, |repeats| {
            repeats.observe(needed, self.site.settled);
            (repeats.due(needed, Instant::now()), repeats.complaint())
        })
    }

    fn count_write(&self, written: &Changes, outcome: &mut Outcome) {
        if !outcome.action.as_ref().is_some_and(|action| action.done) {
            return;
        }
        let site = self.site;
        self.engine.ledger.with_repeats(site.owner(), &self.node.id, |repeats| {
            // Another try at what is stuck is no news, so status stays as it is.
            if let Some(note) = repeats.complaint() {
                outcome.state = State::Stalled(note);
            }
            repeats.accept(written, site.settled, Instant::now(), site.timing.slow_retry());
        });
    }

    /// A service never writes what it shares. It waits until the inventory shows what it needs.
    fn await_shared<R: Resource>(&self, want: &R, outcome: &mut Outcome) -> Known<()> {
        let (site, environment) = (self.site, self.site.owner().shared());
        let live = want.find(site)?;
        if let Some(live) = &live {
            check_title(live.title(), &environment)?;
            outcome.output = Some(live.output());
            if want.is_provided_by(live, site) {
                return note_progress(want.progress(live, site)?, outcome);
            }
        }
        let note = Note::new(Reason::Pending, format!("waits for the environment {}", environment.environment));
        outcome.action = Some(Action {
            verb: if live.is_some() { Verb::Update } else { Verb::Create },
            changes: Changes::default(),
            done: false,
        });
        outcome.retry_in = Some(site.timing.poll());
        outcome.state = match self.engine.mode {
            Mode::Observe => State::Busy(note),
            Mode::Write => {
                self.engine.ledger.failure(&environment, &outcome.id, R::Live::ADVISORY).unwrap_or(State::Waiting(note))
            }
        };
        Ok(())
    }

    fn take_turn(&self) -> Known<()> {
        if self.engine.mode == Mode::Write && self.writes.fetch_add(1, Ordering::Relaxed) >= WRITES_PER_PASS {
            return Err(Halt::Waiting(Note::new(Reason::Pending, "waits for its turn")));
        }
        Ok(())
    }

    fn managed_tags<R: Resource>(&self, want: &R, live: Option<&R::Live>) -> Tags {
        want.common_tags(self.site).into_iter().chain(want.marks(live, self.site)).collect()
    }

    /// The tags that say where a resource came from.
    fn stamp<R: Resource>(&self) -> Tags {
        let brief = self.site.brief;
        let holder =
            (R::HELD || self.site.owner().service.is_none()).then(|| (tags::HOLDER.into(), brief.holder.clone()));
        brief.uid.iter().map(|uid| (tags::CREATED_BY.into(), uid.clone())).chain(holder).collect()
    }
}

/// Only the tags make a thing ours. A namesake without them is never changed and never deleted.
fn check_title(title: Title, owner: &Owner) -> Known<()> {
    let whose = match title {
        Title::Ours | Title::Borrowed => return Ok(()),
        Title::Tags(tags) if owner.owns(tags) => return Ok(()),
        Title::Tags(tags) => Owner::from_tags(tags),
    };
    let message = match whose {
        Some(other) => format!("already exists and belongs to {other} (installation/environment/service)"),
        None => {
            "already exists and was not made by this operator; remove or rename it, or for a service set spec.adopt"
                .into()
        }
    };
    Err(Halt::Refused(Note::new(Reason::Conflict, message)))
}

fn note_progress(progress: Progress, outcome: &mut Outcome) -> Known<()> {
    outcome.settled = matches!(progress, Progress::Done | Progress::Settled(_));
    outcome.state = match progress {
        Progress::Done => State::Ready,
        Progress::Usable(note) | Progress::Settled(note) => State::Busy(note),
        Progress::Unusable(note) => State::Waiting(note),
        Progress::Stalled(note) => State::Stalled(note),
        Progress::StepFailed(task) => State::Rejected(Rejection::Step(task)),
    };
    Ok(())
}

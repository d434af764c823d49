//! The state of every account and region, and the steps in which it moves on by itself.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{
    Clock, Settings,
    acm::{self, Certificates},
    audit::{Audit, after_change},
    autoscaling::{self, Scaling},
    clock::Timer,
    discovery::Discovery,
    dispatch::Cause,
    ec2::Ec2,
    ecs::{self, Ecs, script::Script},
    elb::{self, Elb},
    events,
    iam::{self, Policies, Roles},
    logs::Logs,
    policy::Access,
    queues::Queues,
    request::Place,
    route53::Zones,
    secrets::Secrets,
    ssm::Parameters,
    stacks::Stacks,
    tags::TagStore,
    versions::{Shared, Versions},
};

pub struct State {
    pub settings: Settings,
    pub script: Script,
    pub access: Access,
    pub violations: Vec<String>,
    /// How far back the faults in force can make a read go.
    pub versions_needed: Duration,
    clock: Clock,
    accounts: BTreeMap<String, Versions<GlobalResources>>,
    regions: BTreeMap<Place, Region>,
}

#[derive(Clone, Default)]
struct GlobalResources {
    roles: Shared<Roles>,
    policies: Shared<Policies>,
    zones: Shared<Zones>,
}

#[derive(Default)]
struct Region {
    resources: Versions<RegionalResources>,
    queues: Queues,
    event_rules: events::Rules,
    audit: Audit,
    next_step: Option<Instant>,
}

#[derive(Clone, Default)]
struct RegionalResources {
    ecs: Shared<Ecs>,
    elb: Shared<Elb>,
    ec2: Shared<Ec2>,
    logs: Shared<Logs>,
    scaling: Shared<Scaling>,
    discovery: Shared<Discovery>,
    secrets: Shared<Secrets>,
    parameters: Shared<Parameters>,
    stacks: Shared<Stacks>,
    certificates: Shared<Certificates>,
    tags: Shared<TagStore>,
}

/// The state as seen from one account and region.
pub struct Scope<'a> {
    pub place: &'a Place,
    pub clock: Clock,
    pub timer: Timer,
    pub settings: &'a Settings,
    pub script: &'a Script,
    pub access: &'a Access,
    pub violations: &'a mut Vec<String>,
    /// A test has just changed what an image does, and health checks notice without their usual delay.
    pub checks_at_once: bool,
    pub roles: &'a mut Shared<Roles>,
    pub policies: &'a mut Shared<Policies>,
    pub zones: &'a mut Shared<Zones>,
    pub ecs: &'a mut Shared<Ecs>,
    pub elb: &'a mut Shared<Elb>,
    pub ec2: &'a mut Shared<Ec2>,
    pub logs: &'a mut Shared<Logs>,
    pub scaling: &'a mut Shared<Scaling>,
    pub discovery: &'a mut Shared<Discovery>,
    pub secrets: &'a mut Shared<Secrets>,
    pub parameters: &'a mut Shared<Parameters>,
    pub stacks: &'a mut Shared<Stacks>,
    pub queues: &'a mut Queues,
    pub event_rules: &'a mut events::Rules,
    pub certificates: &'a mut Shared<Certificates>,
    pub tags: &'a mut Shared<TagStore>,
    pub audit: &'a mut Audit,
}

impl Scope<'_> {
    /// Whether `wait`, which is in AWS's time, has gone by. If not, a step is taken once it has.
    pub fn has_passed(&self, wait: Duration, since: Instant) -> bool {
        self.timer.has_lasted(self.settings.scaled(wait), since)
    }
}

impl State {
    pub fn new(clock: Clock, settings: Settings) -> Self {
        Self {
            settings,
            script: Script::default(),
            access: Access::default(),
            violations: Vec::new(),
            versions_needed: Duration::ZERO,
            clock,
            accounts: BTreeMap::new(),
            regions: BTreeMap::new(),
        }
    }

    /// The present state, to be changed.
    pub fn scope<'a>(&'a mut self, place: &'a Place) -> Scope<'a> {
        self.open(place, None)
    }

    /// Looks at the state as it was `age` ago. Whatever `work` changes in the resources is dropped.
    pub fn read<T>(&mut self, place: &Place, age: Duration, work: impl FnOnce(&mut Scope) -> T) -> T {
        self.add_place(place);
        let mut version =
            (self.accounts[&place.account].at(age).clone(), self.regions[place].resources.at(age).clone());
        work(&mut self.open(place, Some(&mut version)))
    }

    fn add_place(&mut self, place: &Place) {
        if !self.regions.contains_key(place) {
            let resources = RegionalResources { ec2: Ec2::with_default_vpc(place).into(), ..Default::default() };
            let region = Region { resources: Versions::new(resources), ..Region::default() };
            self.regions.insert(place.clone(), region);
            self.accounts.entry(place.account.clone()).or_default();
        }
    }

    fn open<'a>(
        &'a mut self,
        place: &'a Place,
        version: Option<&'a mut (GlobalResources, RegionalResources)>,
    ) -> Scope<'a> {
        self.add_place(place);
        let account = self.accounts.get_mut(&place.account).expect("it has been added");
        let region = self.regions.get_mut(place).expect("it has been added");
        let kept = self.versions_needed.max(self.settings.versions_kept);
        let (global, regional) = match version {
            Some((global, regional)) => (global, regional),
            None => (account.change(kept), region.resources.change(kept)),
        };
        Scope {
            place,
            clock: self.clock,
            timer: Timer::default(),
            settings: &self.settings,
            script: &self.script,
            access: &self.access,
            violations: &mut self.violations,
            checks_at_once: false,
            roles: &mut global.roles,
            policies: &mut global.policies,
            zones: &mut global.zones,
            ecs: &mut regional.ecs,
            elb: &mut regional.elb,
            ec2: &mut regional.ec2,
            logs: &mut regional.logs,
            scaling: &mut regional.scaling,
            discovery: &mut regional.discovery,
            secrets: &mut regional.secrets,
            parameters: &mut regional.parameters,
            stacks: &mut regional.stacks,
            queues: &mut region.queues,
            event_rules: &mut region.event_rules,
            certificates: &mut regional.certificates,
            tags: &mut regional.tags,
            audit: &mut region.audit,
        }
    }

    /// Wherever a call has gone.
    pub fn places(&self) -> Vec<Place> {
        self.regions.keys().cloned().collect()
    }

    pub fn each_region(&mut self, mut work: impl FnMut(&mut Scope)) {
        for place in self.places() {
            work(&mut self.scope(&place));
        }
    }

    pub fn schedule_step(&mut self, place: &Place) {
        let soon = Instant::now() + self.settings.tick;
        if let Some(region) = self.regions.get_mut(place) {
            region.next_step = Some(region.next_step.map_or(soon, |planned| planned.min(soon)));
        }
    }

    pub fn next_step(&self) -> Option<Instant> {
        self.regions.values().filter_map(|region| region.next_step).min()
    }

    pub fn take_due_steps(&mut self) {
        for place in self.places() {
            if self.regions[&place].next_step.is_some_and(|due| due <= Instant::now()) {
                self.step(&place);
            }
        }
    }

    /// After a step that changed something comes another. Otherwise the next is when the first wait ends.
    pub fn step(&mut self, place: &Place) {
        let soon = Instant::now() + self.settings.tick;
        let scope = &mut self.scope(place);
        let changes = [
            elb::finish_provisioning(scope),
            iam::propagate_roles(scope),
            acm::step(scope),
            autoscaling::step(scope),
            ecs::step(scope),
        ];
        let has_changed = changes.contains(&true);
        if has_changed {
            after_change(scope, Cause::Clock);
        }
        let next_step = if has_changed { Some(soon) } else { scope.timer.earliest().map(|due| due.max(soon)) };
        if let Some(region) = self.regions.get_mut(place) {
            region.next_step = next_step;
        }
    }
}

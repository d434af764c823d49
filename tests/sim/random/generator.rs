//! From a seed to a sequence of steps. Nothing here does I/O.
//!
//! Faults come from collisions, which independent choices would rarely make. So each sequence picks a few fields to
//! focus on, gives them random values in all of its services, and mostly edits those.

use fastrand::Rng;
use sandbox::Side;

use super::fields::{Choice, Field, JOBS, Specs, fields_of};
use super::sequence::{Moment, Sequence, Step};
use crate::simulation::{Damage, EventTrouble, Trouble};

const SERVICES: [&str; 3] = ["shop/cart", "blog/wiki", "shop/api"];
const BAD_RELEASES: [Choice; 4] =
    [("image", "bad-crashing"), ("image", "bad-missing"), ("image", "bad-unhealthy"), ("steps", "bad-step")];
/// The calls after which ECS or a load balancer goes on without the operator.
const TURNING_POINTS: [&str; 6] =
    ["UpdateService", "UpdateService", "CreateService", "RunTask", "ModifyRule", "ChangeResourceRecordSets"];

struct Generator {
    rng: Rng,
    steps: Vec<Step>,
    specs: Specs,
    services: Vec<&'static str>,
    /// `fargate` or `instances`.
    capacity: &'static str,
    focus: Vec<&'static Field>,
}

pub fn generate(seed: u64) -> Sequence {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        steps: Vec::new(),
        specs: Specs::default(),
        services: Vec::new(),
        capacity: "fargate",
        focus: Vec::new(),
    };
    generator.begin();
    for _ in 0..generator.rng.u8(1..=3) {
        if generator.chance(25) { generator.day_two() } else { generator.episode() }
    }
    if generator.chance(8) {
        generator.move_away();
    }
    Sequence { seed, steps: generator.steps }
}

impl Generator {
    fn begin(&mut self) {
        let mut environment = Vec::new();
        if self.chance(6) {
            self.capacity = "instances";
            environment.push(("cluster", "bad-fleet"));
        } else if self.chance(30) {
            let field = self.field_of("default");
            environment.push(self.working_value(field));
        }
        if self.chance(40) && environment.iter().all(|(field, _)| *field != "events") {
            environment.push(("events", "queue"));
        }
        self.apply("default", environment);
        for _ in 0..self.rng.u8(2..=3) {
            let field = self.field_of("any/service");
            self.focus.push(field);
        }

        let shares_a_listener = self.capacity == "fargate" && self.chance(10);
        self.services = SERVICES[..self.pick(&[1, 1, 2, 2, 2, 3])].to_vec();
        if shares_a_listener {
            self.services = SERVICES[..2].to_vec();
            self.apply("second", Vec::new());
        } else if self.services.len() == 2 && self.chance(40) {
            self.services[1] = SERVICES[2];
        }
        for service in self.services.clone() {
            let mut choices = Vec::new();
            for field in self.focus.clone() {
                if self.chance(75) {
                    choices.push(self.working_value(field));
                }
            }
            if self.capacity == "instances" {
                choices.retain(|(field, _)| *field != "instances");
                choices.push(("instances", "plain"));
            }
            if shares_a_listener {
                choices.push(("loadBalancer", "borrowed"));
                choices.extend((service == SERVICES[1]).then_some(("environment", "second")));
            }
            self.apply(service, choices);
        }
        match self.rng.u8(..100) {
            0..80 => self.steps.push(Step::Rest),
            80..90 => self.unnoticed_success(self.services[0], "CreateService"),
            _ => self.aftermath(),
        }
    }

    fn episode(&mut self) {
        self.maybe_trouble();
        let service = self.pick(&self.services.clone());
        match self.rng.u8(..100) {
            0..34 => {
                let choices = self.edits(service);
                self.apply_or_plan(service, choices);
            }
            34..50 => self.release(service),
            50..57 => self.exchange(),
            57..72 => {
                let fields = [self.field_of("default"), self.field_of("default")];
                let count = self.pick(&[1, 1, 2]);
                let choices = fields[..count].iter().map(|field| self.other_value("default", field)).collect();
                self.apply_or_plan("default", choices);
            }
            72..76 => self.revoke(service),
            76..79 => {
                let image = self.pick(&["two", "new"]);
                self.apply(service, vec![("image", image)]);
                self.unnoticed_success(service, "UpdateService");
            }
            79..85 => self.steps.push(Step::Delete(service)),
            85..95 => {
                let damage = self.pick(&Damage::ALL);
                self.steps.push(Step::Damage(service, damage));
            }
            95..98 => self.rotate(service),
            98 => self.steps.push(Step::WipeStatus(service)),
            _ if self.steps.contains(&Step::AddSubnet) => self.steps.push(Step::WipeStatus("default")),
            _ => self.steps.push(Step::AddSubnet),
        }
        self.aftermath();
    }

    /// What the user does on call, or schedules.
    fn day_two(&mut self) {
        self.maybe_trouble();
        let service = self.pick(&self.services.clone());
        match self.rng.u8(..100) {
            0..55 => {
                let job = self.pick(&Vec::from_iter(JOBS.keys()));
                self.steps.extend([Step::Job(job, service), Step::Wait(self.rng.u64(0..200))]);
            }
            55..70 => {
                self.apply(service, vec![("image", "one")]);
                self.specs.edit(service, &[("image", "two")]);
                self.steps.push(Step::RollBack(service, vec![("image", "two")]));
            }
            _ => {
                let strategy = self.pick(&["promoted", "promoted-canary", "previewed", "rolling"]);
                self.apply(service, vec![("strategy", strategy)]);
                self.steps.push(Step::Rest);
                let image = self.other_value(service, field_named(service, "image"));
                self.apply(service, vec![image]);
                let command = self.pick(&["promote", "abort", "abort", "restart"]);
                self.steps.extend([Step::Wait(self.rng.u64(5..300)), Step::Command(command, service)]);
            }
        }
        self.aftermath();
    }

    /// The first service gets another name or namespace, and its old object may be pruned in the same apply.
    fn move_away(&mut self) {
        self.steps.push(Step::Rest);
        self.maybe_trouble();
        let (new, side) = self.pick(&[("shop/basket", "to-shop"), ("blog/basket", "to-blog")]);
        let choices = self.specs.choices(SERVICES[0]);
        self.apply(SERVICES[0], vec![("move", side)]);
        let agrees_late = self.chance(30);
        if agrees_late {
            self.apply(new, choices.clone());
        }
        self.apply(new, [choices, vec![("move", "from-shop")]].concat());
        if self.rng.bool() {
            self.steps.push(Step::Delete(SERVICES[0]));
        }
        self.aftermath();
    }

    fn maybe_trouble(&mut self) {
        if self.specs.chosen("default", field_named("default", "events")) == "queue" && self.chance(60) {
            let trouble = self.pick(&EventTrouble::ALL);
            self.steps.push(Step::Events(trouble));
        }
        if self.chance(25) {
            let trouble = self.pick(&Trouble::ALL);
            self.steps.push(Step::Trouble(trouble, self.rng.u64(20..240)));
        }
    }

    /// What happens between one action and the next.
    fn aftermath(&mut self) {
        match self.rng.u8(..100) {
            0..45 => self.steps.push(Step::Rest),
            45..70 => self.steps.push(Step::Wait(self.rng.u64(1..150))),
            _ => {
                let at_write = Moment::AtWrite(self.rng.usize(1..15), self.pick(&[Side::Before, Side::After]));
                let after = Moment::After(self.pick(&TURNING_POINTS));
                let moment = self.pick(&[Moment::Now, at_write, at_write, after, after]);
                let absence = self.pick(&[2, 30, 300, 600, 7200]);
                self.steps.extend([Step::Kill(moment), Step::Wait(absence)]);
                if self.chance(60) {
                    self.steps.push(Step::Start);
                }
            }
        }
    }

    /// A new image or step, which may fail, together with other edits.
    fn release(&mut self, service: &'static str) {
        let mut choices = self.edits(service);
        let images = field_named(service, "image");
        let release = if self.chance(60) { self.pick(&BAD_RELEASES) } else { self.working_value(images) };
        choices.retain(|(field, _)| *field != release.0);
        choices.push(release);
        if release.0 == "steps" && !choices.iter().any(|(field, _)| *field == "image") {
            choices.push(("image", self.pick(&["two", "new"])));
        }
        self.apply(service, choices);
    }

    /// Two services of one namespace and host swap their paths, or move to another load balancer together.
    fn exchange(&mut self) {
        let pair = [SERVICES[0], SERVICES[2]];
        if !self.services.contains(&pair[1]) {
            self.services.push(pair[1]);
        }
        for (service, path) in pair.into_iter().zip(["a", "b"]) {
            let mut choices = vec![("hosts", "shared"), ("paths", path)];
            choices.extend((self.capacity == "instances").then_some(("instances", "plain")));
            self.apply(service, choices);
        }
        self.steps.push(Step::Rest);
        let balancer = self.other_value(pair[0], field_named(pair[0], "loadBalancer"));
        let edits = if self.rng.bool() { [("paths", "b"), ("paths", "a")] } else { [balancer, balancer] };
        for (service, choice) in pair.into_iter().zip(edits) {
            self.apply(service, vec![choice]);
        }
    }

    /// A grant that a service uses is taken away, and its team then complies with a release that may fail.
    fn revoke(&mut self, service: &'static str) {
        let role = self.pick(&["admin", "admin", "write"]);
        self.apply(service, vec![("taskRole", role)]);
        self.steps.push(Step::Rest);
        let boundary = self.pick(&["none", "a", "b"]);
        self.apply("default", vec![("policy", "revoked"), ("boundary", boundary)]);
        self.steps.push(Step::Wait(self.rng.u64(15..60)));
        let missing = ("configuration", "bad-missing");
        let release = self.pick(&[BAD_RELEASES[0], BAD_RELEASES[1], missing, ("image", "two")]);
        let role = self.pick(&["none", "exec"]);
        self.apply(service, vec![("taskRole", role), release]);
    }

    /// A deployment succeeds while the operator is away, and the next one fails.
    fn unnoticed_success(&mut self, service: &'static str, call: &'static str) {
        self.steps.extend([Step::Kill(Moment::After(call)), Step::Wait(self.rng.u64(40..400))]);
        let release = self.pick(&BAD_RELEASES[..3]);
        self.apply(service, vec![release]);
        self.steps.push(Step::Rest);
    }

    /// A Secret that a service uses gets new values, perhaps while a release is failing.
    fn rotate(&mut self, service: &'static str) {
        self.apply(service, vec![("configuration", "keys")]);
        self.steps.push(Step::Rest);
        if self.rng.bool() {
            self.apply(service, vec![BAD_RELEASES[0]]);
        }
        let namespace = service.split('/').next().unwrap_or_default();
        let rotation = Step::ChangeConfiguration(namespace);
        self.steps.extend([rotation.clone(), Step::Wait(self.rng.u64(5..90)), rotation]);
    }

    fn edits(&mut self, service: &'static str) -> Vec<Choice> {
        let mut choices = Vec::<Choice>::new();
        for _ in 0..self.pick(&[1, 1, 2, 2, 3, 4]) {
            let field = if self.chance(65) { self.pick(&self.focus.clone()) } else { self.field_of(service) };
            if !choices.iter().any(|(chosen, _)| *chosen == field.field) {
                choices.push(self.other_value(service, field));
            }
        }
        choices
    }

    fn apply(&mut self, object: &'static str, choices: Vec<Choice>) {
        self.specs.edit(object, &choices);
        self.steps.push(Step::Apply(object, choices));
    }

    fn apply_or_plan(&mut self, object: &'static str, choices: Vec<Choice>) {
        if self.steps.last() == Some(&Step::Rest) && self.chance(35) {
            self.specs.edit(object, &choices);
            self.steps.push(Step::Plan(object, choices));
        } else {
            self.apply(object, choices);
        }
    }

    /// Chosen by weight.
    fn field_of(&mut self, object: &str) -> &'static Field {
        let applies = |it: &&Field| it.only.as_deref().is_none_or(|only| only == self.capacity || only == object);
        let fields = Vec::from_iter(fields_of(object).iter().filter(applies));
        let tickets = Vec::from_iter(fields.into_iter().flat_map(|it| std::iter::repeat_n(it, it.weight as usize)));
        self.pick(&tickets)
    }

    fn working_value(&mut self, field: &'static Field) -> Choice {
        self.value(field, |name| !name.starts_with("bad-") && name != "suspend")
    }

    fn other_value(&mut self, object: &str, field: &'static Field) -> Choice {
        let current = self.specs.chosen(object, field);
        self.value(field, |name| name != current)
    }

    fn value(&mut self, field: &'static Field, fits: impl Fn(&str) -> bool) -> Choice {
        let names = Vec::from_iter(field.values.keys().map(String::as_str).filter(|name| fits(name)));
        (&field.field, self.pick(&names))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }
}

fn field_named(object: &str, name: &str) -> &'static Field {
    fields_of(object).iter().find(|it| it.field == name).expect("the field is listed")
}

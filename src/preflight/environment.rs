//! Resolving an environment, and checking what it names.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Preflight, Verdict};
use crate::api::{Events, ExistingLoadBalancer, LoadBalancer, Protocol, QueueAddress};
use crate::model::environment::{ExistingBalancer, ExistingListener, PlacedBalancer, ResolvedEnvironment, Zone};
use crate::model::network::Vpc;
use crate::model::validate;
use crate::resources::cluster::LiveCluster;
use crate::resources::listener::Listeners;
use crate::resources::load_balancer::LiveBalancer;
use crate::resources::lookups::Queue;

impl Preflight<'_> {
    /// Resolves the environment, as far as `balancers` and, if `with_zones`, its DNS need it.
    pub fn resolve(&mut self, balancers: &[LoadBalancer], with_zones: bool) -> Option<ResolvedEnvironment> {
        let (spec, location) = (self.environment, self.snapshot.location.clone());
        let guard = match spec.account_id.as_ref().filter(|id| **id != location.account) {
            Some(id) => Err(format!(
                "they are for the account {}, but spec.accountId is {id}; correct it, or set assumeRole",
                location.account
            )),
            None => Ok(()),
        };
        self.check(format!("credentials ({})", self.snapshot.principal), Ok(guard))?;

        let id = spec.network.as_ref().and_then(|network| network.vpc_id.clone());
        let subject = id.as_ref().map_or("the default VPC".into(), |id| format!("VPC {id}"));
        let vpc = self.exists(
            subject,
            self.snapshot.get::<Vpc>(&id),
            "set the environment's network.vpcId to one that exists",
        );
        let existing = balancers
            .iter()
            .filter_map(|it| {
                Some((it.name.clone(), self.existing_balancer(&it.name, it.existing.as_ref()?, vpc.as_deref())))
            })
            .collect_vec();
        let zones = spec.hosted_zone_ids().iter().filter(|_| with_zones).map(|id| {
            let zone = self.exists(
                format!("hosted zone {id}"),
                self.snapshot.get::<Zone>(id),
                "correct the environment's dns.hostedZoneIds",
            );
            zone.as_deref().cloned()
        });
        let zones = zones.collect_vec();
        let placed = self.placed_balancers(balancers);
        Some(ResolvedEnvironment {
            owner: self.owner.clone(),
            spec: spec.clone(),
            location: (*location).clone(),
            vpc: vpc?,
            existing: existing
                .into_iter()
                .map(|(name, found)| Some((name, found?)))
                .collect::<Option<BTreeMap<_, _>>>()?,
            placed: placed?,
            zones: zones.into_iter().collect::<Option<_>>()?,
            default_subnets: Default::default(),
            held: Default::default(),
            certificates: Default::default(),
        })
    }

    /// Those of `balancers` that exist, by name.
    fn placed_balancers(&mut self, balancers: &[LoadBalancer]) -> Option<BTreeMap<String, PlacedBalancer>> {
        let find = |balancer: &LoadBalancer| {
            let placed = match balancer.existing.as_ref().map(ExistingLoadBalancer::load_balancer_arn) {
                Some(Ok(arn)) => LiveBalancer::with_arn(&self.snapshot, &arn)?.map(|live| live.placed()),
                Some(Err(_)) => None,
                None => {
                    let name = self.owner.names(&self.snapshot.location.region).balancing(&balancer.name);
                    let ours = LiveBalancer::named(&self.snapshot, &name)?.filter(|live| self.owner.owns(&live.tags));
                    ours.map(|live| live.as_chosen())
                }
            };
            Ok(placed.map(|placed| (balancer.name.clone(), placed)))
        };
        // Collected first, so that all are asked for even if one is pending.
        let found = balancers.iter().map(find).collect_vec();
        match found.into_iter().filter_map(Result::transpose).collect() {
            Ok(placed) => Some(placed),
            Err(unread) => self.check("load balancers", Err(unread)),
        }
    }

    fn existing_balancer(
        &mut self,
        name: &str,
        given: &ExistingLoadBalancer,
        vpc: Option<&Vpc>,
    ) -> Option<ExistingBalancer> {
        let (subject, fix) = (format!("load balancer {name}"), "correct its existing.listenerArns");
        let arn = self.check(&subject, Ok(given.load_balancer_arn()))?;
        self.checks.pop();
        let (balancer, listeners) =
            (LiveBalancer::with_arn(&self.snapshot, &arn), self.snapshot.get::<Listeners>(&arn));
        let balancer = self.exists(&subject, balancer, fix)?;
        if let Some(vpc) = vpc.filter(|vpc| vpc.id != balancer.vpc_id) {
            return self.check(
                &subject,
                Ok(Err(format!(
                    "it is in {}, but the environment is in {}; set network.vpcId",
                    balancer.vpc_id, vpc.id
                ))),
            );
        }
        let listeners = given.listener_arns.iter().sorted().map(|arn| {
            let found = listeners.clone().map(|all| all?.0.iter().find(|listener| listener.arn == *arn).cloned());
            let listener = self.exists(format!("listener {arn}"), found, fix)?;
            Some(ExistingListener {
                arn: listener.arn,
                port: listener.port,
                protocol: if listener.settings.protocol == "HTTPS" { Protocol::Https } else { Protocol::Http },
            })
        });
        let listeners = listeners.collect_vec().into_iter().collect::<Option<_>>()?;
        let LiveBalancer { name, alias, vpc_id, security_groups, .. } = balancer;
        Some(ExistingBalancer {
            arn,
            name,
            alias,
            vpc_id,
            security_groups: security_groups.into_iter().collect(),
            listeners,
            priorities: given.priorities,
        })
    }

    pub fn boundary(&mut self) {
        if let Some(arn) = self.environment.permissions_boundary() {
            let fix = "create it, or name one of this account in the environment's policy.permissionsBoundaryArn";
            self.managed_policy(&arn, fix);
        }
    }

    /// Only `doctor` asks. The operator finds out by reading the queue, and can do without it.
    pub fn event_queue(&mut self) {
        let location = self.snapshot.location.clone();
        if let Err(problems) = validate::events(self.environment, Some(&location.account), Some(&location.region)) {
            self.add("event queue", Verdict::Failed, problems);
        } else if let Some(QueueAddress { name, .. }) = self.environment.events.as_ref().and_then(Events::queue) {
            let fix = "apply the template of `ecs-operator setup --events` there, or correct events.queueUrl";
            self.exists(format!("event queue {name}"), self.snapshot.get::<Queue>(&name.to_owned()), fix);
        }
    }

    /// Checks what else the environment names, for these of its load balancers.
    pub fn shared(&mut self, resolved: Option<&ResolvedEnvironment>, balancers: &[LoadBalancer]) {
        if let Some(name) = self.environment.cluster.as_ref().and_then(|cluster| cluster.existing_name.as_ref()) {
            self.exists(
                format!("cluster {name}"),
                self.snapshot.get::<LiveCluster>(name),
                "create it, or correct cluster.existingName",
            );
        }
        for balancer in balancers.iter().filter(|balancer| balancer.existing.is_none()) {
            if let Err(problems) = validate::load_balancer(self.environment, &balancer.name) {
                self.add(format!("the environment's load balancer {}", balancer.name), Verdict::Failed, problems);
                continue;
            }
            if let Some(resolved) = resolved {
                let subnets = resolved
                    .balancer_subnets(balancer)
                    .map_err(|problem| format!("{problem}; set its subnets in the environment"));
                self.check(format!("subnets of the load balancer {}", balancer.name), Ok(subnets));
            }
            balancer.certificate_arns.iter().for_each(|arn| self.certificate(arn));
            balancer.security_group_ids.iter().for_each(|id| self.security_group(id, resolved));
        }
    }
}

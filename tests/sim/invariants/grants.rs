//! Invariant 3: no role or security group allows what neither revision allows, and no write grants what today's policy
//! forbids.
//!
//! What the operator itself grants has to be allowed at once. What someone else has granted, or an edit has made
//! unwanted, has to go within a fair time.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::history::{Service, Version};
use super::{Excuses, Moment, Verdict, roles, security_groups};

/// Without a write, a grant can only have stood for too long, and that takes many of these.
const SWEEP_INTERVAL: Duration = Duration::from_secs(120);

/// One thing that one role or security group allows.
pub struct Grant<'a> {
    /// Such as "the role web may s3:GetObject on *". It also tells the grant from others.
    pub description: String,
    /// Absent for a load balancer's security group.
    pub service: Option<&'a Service>,
    pub wanted: Wanted,
    /// Why no write may grant it today.
    pub objection: Option<String>,
}

/// From the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    Never,
    /// By a spec that was in force until then.
    Until(Instant),
    Now,
}

impl Wanted {
    /// `retirements` has one item for each spec that allows the thing.
    pub fn by(retirements: impl Iterator<Item = Option<Instant>>) -> Self {
        retirements.map(|retired| retired.map_or(Self::Now, Self::Until)).max().unwrap_or(Self::Never)
    }

    pub fn by_versions_of(service: &Service, allows: impl Fn(&Version) -> bool) -> Self {
        if service.in_force().chain(service.last_to_serve_before_zero()).any(&allows) {
            return Self::Now;
        }
        Self::by(service.versions.iter().filter(|it| allows(it)).map(|it| it.retired))
    }
}

#[derive(Default)]
pub struct Grants {
    of_roles: Seen,
    of_security_groups: Seen,
    /// When everything was last looked at, though nothing had been written.
    swept: Option<Instant>,
}

/// When each grant appeared.
#[derive(Default)]
struct Seen(BTreeMap<String, Instant>);

impl Grants {
    pub fn check(&mut self, moment: &Moment, excuses: &Excuses) -> Verdict {
        if moment.change.is_none() {
            if self.swept.is_some_and(|at| at.elapsed() < SWEEP_INTERVAL) {
                return Ok(());
            }
            self.swept = Some(Instant::now());
        }
        if moment.concerns("iam") {
            let is_by_operator = moment.operator_wrote("iam").is_some();
            self.of_roles.judge(roles::grants(moment, excuses), is_by_operator, excuses)?;
        }
        if moment.concerns("ec2") {
            let is_by_operator = moment.operator_wrote("ec2").is_some();
            self.of_security_groups.judge(security_groups::grants(moment), is_by_operator, excuses)?;
        }
        Ok(())
    }
}

impl Seen {
    fn judge(&mut self, grants: Vec<Grant>, is_by_operator: bool, excuses: &Excuses) -> Verdict {
        let before = std::mem::take(&mut self.0);
        for Grant { description, service, wanted, objection } in grants {
            let appeared = before.get(&description).copied();
            let is_just_written = appeared.is_none() && is_by_operator;
            let appeared = appeared.unwrap_or_else(Instant::now);
            let unwanted_since = match wanted {
                Wanted::Now => None,
                Wanted::Until(retired) if excuses.may_predate(retired) => None,
                Wanted::Until(retired) => Some(retired.max(appeared)),
                Wanted::Never => Some(appeared),
            };
            if let Some(since) = unwanted_since {
                let since = service.map_or(since, |service| service.attended_since(since));
                if is_just_written || excuses.has_had_fair_time(since) {
                    return Err(format!("{description}, which no spec in force allows"));
                }
            }
            if is_just_written && let Some(objection) = objection {
                return Err(format!("{description}, though {objection}"));
            }
            self.0.insert(description, appeared);
        }
        Ok(())
    }
}

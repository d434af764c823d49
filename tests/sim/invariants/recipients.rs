//! Invariant 2: no request reaches the wrong service.
//!
//! A service is the wrong one if the address is promised to another, or if it has never had a route that matches.

use sandbox::aws::audit::Recipient;

use super::served::Promises;
use super::{Excuses, Moment, Verdict, addresses, owner};
use crate::harness::*;

pub fn check(moment: &Moment, promises: &Promises, excuses: &Excuses) -> Verdict {
    for service in moment.history.services.values() {
        for (address, delivery) in moment.deliveries_of(service) {
            let recipients = delivery.recipients.iter().filter_map(|it| owner(moment.aws, it.service()));
            for other in recipients.filter(|name| !service.is_served_by(name)) {
                if promises.broken(service, address, excuses).is_some() {
                    return Err(format!("{other} gets {address}, which {} served", service.name));
                }
                let Some((request, other)) = address.request().zip(moment.history.services.get(other)) else {
                    continue;
                };
                if !other.versions.iter().any(|version| addresses::matches(&version.spec, request)) {
                    return Err(format!("{} gets {address}, and has never had a route for that", other.name));
                }
            }
        }
    }
    Ok(())
}

/// The tasks of a revision that waits for its first promotion get no request but those of a preview.
pub fn check_promotions(moment: &Moment) -> Verdict {
    for service in moment.history.services.values() {
        let (latest, annotations) = (service.latest(), &service.state["metadata"]["annotations"]);
        let [.., earlier, _] = &service.versions[..] else {
            continue;
        };
        let image = &latest.spec["containers"][0]["image"];
        let is_manual =
            |spec: &Value| spec["deployment"]["promotion"] == "Manual" && spec["deployment"]["strategy"] == "BlueGreen";
        let is_new = service.versions.iter().rev().skip(1).all(|it| it.spec["containers"][0]["image"] != *image);
        let replaces = earlier.has_served && earlier.retired.is_none() && service.rested >= Some(earlier.applied);
        let is_held = is_manual(&latest.spec) && is_manual(&earlier.spec) && is_new && replaces;
        if !is_held || *annotations != earlier.annotations {
            continue;
        }
        for (address, delivery) in moment.deliveries_of(service) {
            let is_public = address.request().is_some_and(|request| !request.host.starts_with("next-"));
            let is_own = |recipient: &Recipient| owner(moment.aws, recipient.service()) == Some(&service.name);
            if is_public && delivery.recipients.iter().any(|it| is_own(it) && image == it.image()) {
                return Err(format!("{image} of {} gets {address} without a promotion", service.name));
            }
        }
    }
    Ok(())
}

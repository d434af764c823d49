//! Invariant 2: no request reaches the wrong service.
//!
//! A service is the wrong one if the address is promised to another, or if it has never had a route that matches.

use super::served::Promises;
use super::{Excuses, Moment, Verdict, addresses, owner};

pub fn check(moment: &Moment, promises: &Promises, excuses: &Excuses) -> Verdict {
    for service in moment.history.services.values() {
        for (address, delivery) in moment.deliveries_of(service) {
            let recipients = delivery.recipients.iter().filter_map(|it| owner(moment.aws, it.service()));
            for other in recipients.filter(|name| *name != service.name) {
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

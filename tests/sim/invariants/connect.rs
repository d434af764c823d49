//! Part of invariant 8: in the end, each client of Service Connect reaches every server that admits it.

use itertools::iproduct;

use super::{Invariant, addresses, call_from, name_of};
use crate::harness::*;
use crate::simulation::Simulation;

fn admits(server: &State, client: &State) -> bool {
    let names_it = |from: &Value| {
        let namespace = from["service"].get("namespace").unwrap_or(&server["metadata"]["namespace"]);
        from["service"]["name"] == client["metadata"]["name"] && *namespace == client["metadata"]["namespace"]
    };
    let is_together = ["/spec/environmentName", "/spec/serviceConnect/namespace"]
        .iter()
        .all(|it| server.pointer(it) == client.pointer(it));
    is_together
        && items(&server["spec"]["network"]["allowFrom"]).iter().any(|from| names_it(from) && from["ports"].is_null())
}

pub fn check(simulation: &Simulation) {
    let mut members = simulation.objects();
    members.retain(|it| {
        it.is_ready() && it["spec"]["serviceConnect"].is_object() && it["status"]["readyReplicas"].as_u64() > Some(0)
    });
    for (server, client) in iproduct!(&members, &members).filter(|(a, b)| a.uid() != b.uid() && admits(a, b)) {
        for (name, port) in addresses::endpoints(&server["spec"]) {
            let gap = simulation.t.aws.view(|aws| call_from(aws, &name_of(client), name, port).gap);
            if let Some(gap) = gap {
                simulation.fail(Invariant::ItEnds, format!("{} cannot call {name}:{port}: {gap}", name_of(client)));
            }
        }
    }
}

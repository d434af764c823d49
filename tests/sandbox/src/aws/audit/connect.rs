//! The way of an imagined call through Service Connect: the client's proxy, security groups and the server's proxy.

use super::{Delivery, Task, View};

impl View<'_> {
    /// Calls a name from each of these tasks that is healthy.
    pub fn call(&self, clients: &[&Task], name: &str, port: u16) -> Delivery {
        let mut deliveries = clients.iter().filter(|task| task.is_healthy).map(|task| self.call_from(task, name, port));
        let first = deliveries.next().unwrap_or_else(|| Delivery::gap("the client has no healthy task"));
        deliveries.fold(first, |worst, next| if worst.gap.is_some() { worst } else { next })
    }

    /// Where a call goes from a client that knows the name, and that these tasks admit.
    pub fn endpoint(&self, tasks: &[&Task], name: &str, port: u16) -> Delivery {
        let answers = |task: &&Task| task.revision.connect.own.iter().any(|it| it.is_called(name, port));
        Delivery::to(tasks.iter().copied().filter(|task| task.is_healthy).filter(answers), "no healthy task has it")
    }

    fn call_from(&self, client: &Task, name: &str, port: u16) -> Delivery {
        let (connect, network) = (&client.revision.connect, &client.revision.network);
        let known = connect.known.iter().filter(|it| it.is_called(name, port));
        let names = Vec::from_iter(known.map(|endpoint| &endpoint.discovery_name));
        if names.is_empty() {
            return Delivery::gap("a task of the client does not know the name");
        }
        let answers = |task: &&Task| {
            let server = task.revision;
            let mut endpoints = server.connect.own.iter().filter(|it| names.contains(&&it.discovery_name));
            server.connect.namespace == connect.namespace
                && endpoints.any(|it| self.scope.ec2.allows(network, &server.network, ("tcp", it.ingress_port)))
        };
        let services = self.services();
        let tasks = services.iter().flat_map(|it| &it.tasks).filter(|task| task.is_healthy).filter(answers);
        Delivery::to(tasks, "no healthy task admits it")
    }
}

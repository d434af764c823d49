//! Starting and stopping operators.

use super::{Replica, Test};

impl Test {
    /// The operator that was started last.
    pub fn operator(&self) -> Replica {
        let last = self.replicas.lock().last().cloned();
        last.expect("no operator was started")
    }

    /// Starts an operator, beside any that runs, and waits until it is ready.
    pub async fn start_operator(&self) -> Replica {
        self.start_operator_with(&[]).await
    }

    /// The same with flags, each as `--name=value`, in place of the chart's.
    pub async fn start_operator_with(&self, flags: &[&str]) -> Replica {
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let mut arguments = self.site.arguments().to_vec();
        arguments.retain(|argument| flags.iter().all(|flag| name(flag) != name(argument)));
        arguments.extend(flags.iter().map(ToString::to_string));
        self.until_ready(Replica::spawn(self, arguments)).await
    }

    /// Starts another installation beside any that runs. The chart's roles have to cover its namespace.
    pub async fn start_installation(&self, id: &str, namespace: &str) -> Replica {
        self.start_operator_with(&[&format!("--installation-id={id}"), &format!("--watch-namespaces={namespace}")])
            .await
    }

    /// Starts an operator without waiting for it.
    pub fn spawn_operator(&self) -> Replica {
        self.keep(Replica::spawn(self, self.site.arguments().to_vec()))
    }

    /// Kills every operator, then starts one.
    pub async fn restart_operator(&self) -> Replica {
        self.kill_operators();
        self.start_operator().await
    }

    pub fn kill_operators(&self) {
        self.replicas.lock().iter().for_each(Replica::kill);
    }

    pub(crate) async fn until_ready(&self, replica: Replica) -> Replica {
        let replica = self.keep(replica);
        self.eventually("the operator to be ready", async || replica.answers("/readyz").await).await;
        replica
    }

    /// The value that the chart gives a flag of the operator, such as `--drift-interval`.
    pub(crate) fn flag(&self, name: &str) -> &str {
        let mut arguments = self.site.arguments().iter();
        arguments.find_map(|argument| argument.strip_prefix(name)?.strip_prefix('=')).expect("the chart sets the flag")
    }

    pub(super) fn has_running_operator(&self) -> bool {
        self.replicas.lock().iter().any(Replica::is_running)
    }

    pub(crate) fn keep(&self, replica: Replica) -> Replica {
        self.replicas.lock().push(replica.clone());
        replica
    }
}

//! The checks that end every test.

use futures::future::join_all;
use itertools::Itertools;

use super::Test;
use super::object::Kind;

impl Test {
    /// Deletes every object, and checks that AWS is as the test found it.
    pub async fn finish(self) {
        self.aws.clear_faults();
        self.aws.resume();
        for kind in [Kind::Environment, Kind::Service] {
            for object in self.all(kind).await {
                if object.try_get().await.is_some_and(|state| state["spec"]["suspend"] == true) {
                    object.patch("suspend: false").await;
                }
            }
        }
        for kind in Kind::ALL {
            self.delete_all(kind).await;
        }
        if self.foreign.is_some() {
            self.nothing_left().await;
        }
        self.abandon();
    }

    /// Ends the test with everything left in place, as when a cluster is lost.
    pub fn abandon(mut self) {
        self.assert_no_violation();
        self.kill_operators();
        self.assert_nothing_refused();

        self.assert_no_panic();
        self.finished = true;
    }

    pub(crate) fn assert_no_panic(&self) {
        for replica in self.replicas.lock().iter() {
            let log = replica.log();
            if let Some(at) = log.find("panicked at") {
                panic!("the operator {}", log[at..].lines().take(10).join("\n"));
            }
        }
    }

    fn assert_nothing_refused(&self) {
        let requests = self.audit.requests().unwrap();
        let refused = requests.iter().filter(|request| request.is_refused_by_rbac);
        let refused = refused.map(ToString::to_string).unique().join("\n");
        assert!(refused.is_empty(), "the chart's RBAC refused:\n{refused}");
    }

    /// The checks that are cheap enough to make throughout.
    pub(crate) fn assert_no_violation(&self) {
        let mut violations = self.observer.violations();
        violations.extend(self.aws.violations());
        let replicas = self.replicas.lock().clone();
        let exits = replicas.iter().filter_map(|replica| replica.unexpected_exit());
        violations.extend(exits.map(|status| format!("the operator ended with {status}")));
        assert!(violations.is_empty(), "{}", violations.join("\n"));
    }

    async fn delete_all(&self, kind: Kind) {
        let objects = self.all(kind).await;
        join_all(objects.iter().map(|object| object.start_deleting())).await;
        if !self.all(kind).await.is_empty() && !self.has_running_operator() {
            self.restart_operator().await;
        }
        let what = format!("every {} to be gone", kind.resource().kind);
        self.eventually(what, async || self.all(kind).await.is_empty()).await;
    }
}

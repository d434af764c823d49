//! What the operator wrote, to AWS and to Kubernetes.

use itertools::Itertools;
use sandbox::aws::{self, Calls};
use sandbox::cluster::{AuditLog, Request};

use super::Test;

/// A moment in the test.
#[derive(Clone)]
pub struct Mark {
    aws: aws::Mark,
    kube: AuditLog,
}

impl Test {
    pub fn mark(&self) -> Mark {
        Mark { aws: self.aws.mark(), kube: self.site.audit_log() }
    }

    pub fn calls_since(&self, mark: &Mark) -> Calls {
        self.aws.calls_since(mark.aws)
    }

    pub fn writes_since(&self, mark: &Mark) -> Calls {
        self.calls_since(mark).writes()
    }

    pub fn kube_requests_since(&self, mark: &Mark) -> Vec<Request> {
        mark.kube.requests().unwrap()
    }

    /// Without the renewals of the Lease.
    pub fn kube_writes_since(&self, mark: &Mark) -> Vec<Request> {
        let mut requests = self.kube_requests_since(mark);
        requests.retain(|request| request.is_write() && request.resource != "leases");
        requests
    }

    #[track_caller]
    pub fn assert_no_aws_writes_since(&self, mark: &Mark) {
        let writes = self.writes_since(mark);
        assert!(writes.is_empty(), "unexpected writes to AWS:\n{writes}");
    }

    /// Neither to AWS nor to Kubernetes.
    #[track_caller]
    pub fn assert_no_writes_since(&self, mark: &Mark) {
        self.assert_no_aws_writes_since(mark);
        let writes = self.kube_writes_since(mark).iter().join("\n");
        assert!(writes.is_empty(), "unexpected writes to Kubernetes:\n{writes}");
    }

    /// Of each pair of actions both have succeeded, and the first did so before the second ever had.
    #[track_caller]
    pub fn assert_order_since(&self, mark: &Mark, pairs: &[(&str, &str)]) {
        let actions = self.writes_since(mark).succeeded().actions();
        let first = |action: &str| {
            let position = actions.iter().position(|taken| taken == action);
            position.unwrap_or_else(|| panic!("no {action} in {actions:?}"))
        };
        for &(earlier, later) in pairs {
            assert!(first(earlier) < first(later), "{later} came before {earlier}: {actions:?}");
        }
    }

    /// Lets `count` drift checks pass. Some service must have a log group: reading it, which a
    /// health poll has no reason to, is the evidence of a check.
    pub async fn drift_checks(&self, count: usize) {
        let interval = humantime::parse_duration(self.flag("--drift-interval")).unwrap();
        for _ in 0..count {
            let mark = self.mark();
            tokio::time::sleep(interval).await;
            self.eventually("a drift check", async || !self.calls_since(&mark).action("DescribeLogGroups").is_empty())
                .await;
        }
    }

    /// Lets the operator settle, then expects two drift checks with no write of any kind.
    pub async fn assert_quiet(&self) {
        let mark = self.settle().await;
        self.drift_checks(2).await;
        self.assert_no_writes_since(&mark);
    }
}

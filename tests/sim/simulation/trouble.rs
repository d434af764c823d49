//! Faults of AWS's that pass by themselves.

use std::time::Duration;

use sandbox::aws::FaultHandle;
use tokio::time::Instant;

use super::Simulation;
use crate::harness::*;

/// Within the operator's default `consistencyWindow`.
const LONGEST_LAG: Duration = Duration::from_secs(50);
const LATENESS: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    ServerErrors,
    Throttling,
    LostReplies,
    SlowWrites,
    LateWrites,
    LaggingReads,
    UnevenlyLaggingReads,
    ShortPages,
    EmptyPages,
    MissingFromBatch,
}

impl Trouble {
    pub const ALL: [Self; 10] = [
        Self::ServerErrors,
        Self::Throttling,
        Self::LostReplies,
        Self::SlowWrites,
        Self::LateWrites,
        Self::LaggingReads,
        Self::UnevenlyLaggingReads,
        Self::ShortPages,
        Self::EmptyPages,
        Self::MissingFromBatch,
    ];

    fn fault(self) -> Fault {
        let sometimes = |one_in: u8| move |_: &sandbox::aws::Call| fastrand::u8(..one_in) == 0;
        match self {
            Self::ServerErrors => Fault::any().when(sometimes(2)).server_error(),
            Self::Throttling => Fault::any().when(sometimes(2)).throttle(),
            Self::LostReplies => Fault::writes().when(sometimes(2)).lose_reply(),
            Self::SlowWrites => Fault::writes().delay(Duration::from_secs(8)),
            Self::LateWrites => Fault::writes().when(sometimes(3)).land_late(LATENESS),
            Self::LaggingReads => Fault::reads().lag(Duration::from_secs(15)),
            Self::UnevenlyLaggingReads => Fault::reads().lag_up_to(LONGEST_LAG),
            Self::ShortPages => Fault::reads().short_pages(1),
            Self::EmptyPages => Fault::reads().empty_pages(),
            Self::MissingFromBatch => Fault::on("ecs", "DescribeServices").mentioning("shop").times(1).omit("shop"),
        }
    }
}

impl Simulation {
    pub fn cause(&self, trouble: Trouble, duration: Duration) {
        self.inject(trouble.fault(), duration);
        // A reading that lagged may stand until the next drift check.
        if matches!(trouble, Trouble::LaggingReads | Trouble::UnevenlyLaggingReads) {
            self.disturb_unseen();
        }
    }

    /// Injects a fault, and clears it after a while.
    pub fn inject(&self, fault: Fault, duration: Duration) -> FaultHandle {
        let handle = self.t.aws.inject(fault);
        let clearing = handle.clone();
        tokio::spawn(async move {
            tokio::time::sleep(duration).await;
            clearing.clear();
        });
        self.invariants.excuses(|it| it.faults_until(Instant::now() + duration + LATENESS));
        self.disturb();
        handle
    }

    /// Also makes an operator that is away come back, and die no more.
    pub async fn end_faults(&self) {
        self.t.aws.clear_faults();
        self.invariants.excuses(|it| it.faults_end_by(Instant::now() + LATENESS));
        self.spare_operator();
        // It may have died at its very last write.
        self.sleep_until(Instant::now() + Duration::from_millis(1)).await;
        self.start_operator().await;
    }
}

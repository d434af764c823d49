//! Making the writes that the planner has decided on.

use futures::future::join_all;
use tokio::time::Instant;

use crate::aws::{Aws, Result};
use crate::inventory::{Expectations, Inventory};
use crate::planner::{RetryTracker, Write};
use crate::runtime::Timing;

/// The most writes in one pass. An environment with thousands to make still notices what is more urgent.
const BUDGET: usize = 25;

/// Makes the most urgent writes side by side, and returns those that have succeeded.
pub async fn execute(
    mut writes: Vec<Write>,
    aws: &Aws,
    inventory: &Inventory,
    retries: &mut RetryTracker,
    timing: Timing,
) -> Vec<Write> {
    // What keeps failing must not use up the budget of the rest.
    writes.sort_by_key(|write| (retries.failure_count(&write.id), write.action.verb));
    writes.truncate(BUDGET);
    let results = join_all(writes.iter().map(|write| apply(write, aws, inventory))).await;
    let mut made = Vec::new();
    for (write, result) in writes.into_iter().zip(results) {
        retries.record(&write, result.clone(), Instant::now(), timing, fastrand::f64());
        match result {
            Ok(()) => made.push(write),
            Err(error) => tracing::warn!(resource = %write.id, %error, "a write failed"),
        }
    }
    made
}

async fn apply(write: &Write, aws: &Aws, inventory: &Inventory) -> Result<()> {
    for operation in &write.operations {
        let mut expected = Expectations::default();
        let result = operation.run(aws, &mut expected).await;
        expected.hand_to(inventory, result.as_ref().err());
        result?;
    }
    Ok(())
}

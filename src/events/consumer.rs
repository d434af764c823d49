//! Reading an environment's queue.

use std::sync::{Arc, Once};
use std::time::Duration;

use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, Message};
use itertools::Itertools;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::notice::Notice;
use crate::aws::{Account, Aws, AwsError, Class, Inventories, Request, Result};
use crate::inventory::{Feed, FeedState, Hint, Inventory};
use crate::resources::common::text;
use crate::rollout::evidence::{LiveService, Task};

/// These two are the most that SQS allows.
const MESSAGES_IN_A_REPLY: usize = 10;
const WAIT_SECONDS: i32 = 20;
/// A passing error is not worth a change of status.
const FAILURES_BEFORE_REPORT: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Reads a queue until it is dropped.
pub struct Consumer {
    queue_url: String,
    inventory: Arc<Inventory>,
    feed: Arc<Feed>,
    _task: AbortOnDropHandle<()>,
}

impl Consumer {
    /// Environments that share a queue compete for its messages, so each hands them to all `inventories`.
    pub fn start(queue_url: &str, feed: Feed, account: &Account, inventories: Inventories) -> Self {
        let feed = account.inventory.add_feed(feed);
        let queue = Queue { url: queue_url.into(), aws: account.aws.clone(), inventories, warning: Once::new() };
        let task = AbortOnDropHandle::new(tokio::spawn(queue.consume(feed.clone())));
        Self { queue_url: queue_url.into(), inventory: account.inventory.clone(), feed, _task: task }
    }

    pub fn is_for(&self, queue_url: &str, cluster: &str, account: &Account) -> bool {
        self.queue_url == queue_url && self.feed.cluster == cluster && Arc::ptr_eq(&self.inventory, &account.inventory)
    }

    /// None until the queue has answered.
    pub fn state(&self) -> Option<FeedState> {
        self.feed.state(Instant::now())
    }
}

struct Queue {
    url: String,
    aws: Aws,
    inventories: Inventories,
    /// What is left in the queue keeps coming back.
    warning: Once,
}

impl Queue {
    async fn consume(self, feed: Arc<Feed>) {
        let mut failures = 0;
        loop {
            let Err(error) = self.take_messages().await else {
                failures = 0;
                feed.note_queue(Ok(()));
                continue;
            };
            failures += 1;
            let is_lasting = failures >= FAILURES_BEFORE_REPORT || !error.is_passing() || error.is_not_found();
            if is_lasting && feed.note_queue(Err(error.to_string())) {
                tracing::warn!(%error, "could not read events, so services are polled");
            }
            sleep(LONGEST_PAUSE.min(Duration::from_secs(1) * 2u32.pow(failures.min(5)))).await;
        }
    }

    /// A message that the rules cannot have sent is never deleted, since the URL may be that of someone else's queue.
    async fn take_messages(&self) -> Result<()> {
        let Self { url, aws, .. } = self;
        let request = aws.sqs.receive_message().queue_url(url).wait_time_seconds(WAIT_SECONDS);
        let reply = request.max_number_of_messages(MESSAGES_IN_A_REPLY as i32).send_with(aws, url).await?;
        let events = reply.messages().iter().filter(|message| self.deliver(message)).collect_vec();
        if events.is_empty() && reply.messages().len() == MESSAGES_IN_A_REPLY {
            let problem = "it holds messages for someone else; name the queue that `ecs-operator setup --events` makes";
            return Err(AwsError::reported(Class::Blocked, format!("reading {url}"), "WrongQueue", problem));
        }
        if events.is_empty() {
            return Ok(());
        }
        let entry = |(id, message): (usize, &&Message)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(id.to_string());
            entry.receipt_handle(text(message.receipt_handle())).build()
        };
        let entries = events.iter().enumerate().map(entry).try_collect()?;
        // One whose deletion fails inside the batch comes again, which does no harm.
        aws.sqs.delete_message_batch().queue_url(url).set_entries(Some(entries)).send_with(aws, url).await.map(drop)
    }

    /// Says whether the message is an event of the rules'.
    fn deliver(&self, message: &Message) -> bool {
        let aws = &self.aws;
        let Some(notice) = Notice::parse(message.body().unwrap_or_default(), &aws.location, &aws.principal) else {
            aws.metrics().event("foreign");
            self.warning.call_once(|| {
                tracing::warn!(queue = self.url, "leaving messages that are not events for the operator")
            });
            return false;
        };
        let mut is_used = false;
        for inventory in self.inventories.at(&aws.location) {
            is_used |= hand_to(&inventory, &notice);
        }
        aws.metrics().event(if is_used { "used" } else { "ignored" });
        true
    }
}

/// Says whether the notice is about anything that the inventory holds.
fn hand_to(inventory: &Inventory, notice: &Notice) -> bool {
    match notice {
        Notice::ServiceTask { cluster, service } => {
            let is_known = inventory.hint::<LiveService>(&(cluster.clone(), service.clone()), Hint::Changed);
            if is_known {
                inventory.feeds().note_task_event(cluster, service);
            }
            is_known
        }
        Notice::Service { cluster, service } => {
            inventory.feeds().note_event(cluster);
            inventory.hint::<LiveService>(&(cluster.clone(), service.clone()), Hint::MayHaveChanged)
        }
        Notice::Task { cluster, arn } => inventory.hint::<Task>(&(cluster.clone(), arn.clone()), Hint::Changed),
        Notice::Call(call) => inventory.hint_call(call),
        Notice::Other => false,
    }
}

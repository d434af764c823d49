//! Reading the streams of several containers in the order of time, a page of each at a time.

use std::collections::{BTreeSet, VecDeque};

use aws_sdk_cloudwatchlogs::operation::filter_log_events::builders::FilterLogEventsFluentBuilder;
use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use crate::aws::{Aws, Paged, Request, Result, Tolerate};
use crate::model::arn::last_part;
use crate::model::task::LogStreams;

/// Tasks send their lines in batches, so one can arrive after newer ones from another task.
const LATENESS_MILLIS: i64 = 30_000;

#[derive(Serialize)]
pub struct Line {
    pub time: Timestamp,
    pub container: String,
    pub task: String,
    /// The pre-deploy step that the task ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub message: String,
}

/// The lines of one container, from all of its tasks.
pub struct Feed {
    aws: Aws,
    pub container: String,
    pub streams: LogStreams,
    /// The earliest time that the next look asks for.
    start: i64,
    /// The time and id of each event that has been read and that the next look will find again.
    seen: BTreeSet<(i64, String)>,
    next_page: Option<FilterLogEventsFluentBuilder>,
    lines: VecDeque<Line>,
    lacks_group: bool,
}

impl Feed {
    pub fn new(aws: Aws, container: &str, streams: LogStreams, start: Timestamp) -> Self {
        let mut feed = Self {
            aws,
            container: container.into(),
            streams,
            start: start.as_millisecond(),
            seen: BTreeSet::new(),
            next_page: None,
            lines: VecDeque::new(),
            lacks_group: false,
        };
        feed.look_again();
        feed
    }

    /// Asks for what is new, unless the last look has yet to reach its end.
    pub fn look_again(&mut self) {
        let request = self.aws.logs.filter_log_events().log_group_name(&self.streams.group);
        self.next_page
            .get_or_insert(request.set_log_stream_name_prefix(self.streams.prefix.clone()).start_time(self.start));
    }

    /// Its log group, if the last look did not find that.
    pub fn missing_group(&self) -> Option<&str> {
        self.lacks_group.then_some(&self.streams.group)
    }

    /// A page may be empty although more follow.
    async fn fill(&mut self) -> Result<()> {
        while self.lines.is_empty()
            && let Some(request) = self.next_page.clone()
        {
            let page = request.clone().send_with(&self.aws, &self.streams.group).await.unless_gone()?;
            self.lacks_group = page.is_none();
            let Some(page) = page else {
                self.next_page = None;
                break;
            };
            self.next_page = request.after(&page);
            for event in page.events.into_iter().flatten() {
                let time = event.timestamp.unwrap_or_default();
                if self.seen.insert((time, event.event_id.unwrap_or_default())) {
                    self.lines.push_back(Line {
                        time: Timestamp::from_millisecond(time).unwrap_or_default(),
                        container: self.container.clone(),
                        task: last_part(&event.log_stream_name.unwrap_or_default()).into(),
                        step: None,
                        job: None,
                        message: event.message.unwrap_or_default(),
                    });
                }
            }
            if let Some((newest, _)) = self.seen.last() {
                // A line dated in the future must not hide those that are still to come.
                self.start = self.start.max(self.aws.clock.now().as_millisecond().min(*newest) - LATENESS_MILLIS);
            }
            // Later pages of this look may repeat anything after this one, but nothing before it.
            let reached = if self.next_page.is_some() {
                self.lines.back().map(|line| line.time.as_millisecond())
            } else {
                Some(self.start)
            };
            if let Some(reached) = reached {
                self.seen = self.seen.split_off(&(reached.min(self.start), String::new()));
            }
        }
        Ok(())
    }
}

/// The oldest line that has not been taken, until every feed has reached the end of its look.
pub async fn earliest(feeds: &mut [Feed]) -> Result<Option<Line>> {
    join_all(feeds.iter_mut().map(Feed::fill)).await.into_iter().collect::<Result<()>>()?;
    let next = feeds.iter_mut().filter(|feed| !feed.lines.is_empty()).min_by_key(|feed| feed.lines[0].time);
    Ok(next.and_then(|feed| feed.lines.pop_front()))
}

//! CloudWatch Logs.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, refuse, require},
    json::{Fields, is_name, merged, under},
    request::{Place, Request},
    snapshot::Collector,
    state::Scope,
    tags,
    versions::Shared,
};

const INVALID: &str = "InvalidParameterException";
const MISSING: &str = "ResourceNotFoundException";
const TAGS: tags::Rules = tags::Rules::new(INVALID, "TooManyTagsException");
const RETENTIONS: [i64; 22] =
    [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653];

const DAY_MILLIS: i64 = 86_400_000;

/// By name.
#[derive(Clone, Default)]
pub struct Logs(BTreeMap<String, Shared<Group>>);

#[derive(Clone)]
struct Group {
    description: Value,
    streams: BTreeMap<String, Stream>,
}

/// Its times outlast the events that they are about.
#[derive(Clone, Default)]
struct Stream {
    created: i64,
    first_event: Option<i64>,
    last_event: Option<i64>,
    last_ingestion: Option<i64>,
    events: Vec<Event>,
}

#[derive(Clone)]
struct Event {
    id: u64,
    time: i64,
    ingested: i64,
    message: String,
}

impl Stream {
    fn new(created: i64) -> Self {
        Self { created, ..Self::default() }
    }

    fn add(&mut self, time: i64, ingested: i64, message: &str) {
        self.first_event = Some(self.first_event.map_or(time, |first| first.min(time)));
        self.last_event = self.last_event.max(Some(time));
        self.last_ingestion = self.last_ingestion.max(Some(ingested));
        let id = fastrand::u64(..);
        self.events.push(Event { id, time, ingested, message: message.to_owned() });
    }

    fn age(&mut self, millis: i64) {
        let own = [&mut self.first_event, &mut self.last_event, &mut self.last_ingestion].into_iter().flatten();
        let of_events = self.events.iter_mut().flat_map(|event| [&mut event.time, &mut event.ingested]);
        for time in own.chain(of_events).chain([&mut self.created]) {
            *time -= millis;
        }
    }
}

impl Group {
    fn drop_expired_events(&mut self, now: i64) {
        if let Some(days) = self.description.int("retentionInDays") {
            let oldest = now - days * DAY_MILLIS;
            self.streams.values_mut().for_each(|stream| stream.events.retain(|event| event.time >= oldest));
        }
    }

    /// `storedBytes` lags by up to a day, so 0 does not show that a group is empty.
    fn described(&self, now: i64) -> Value {
        let counted_until = now - DAY_MILLIS;
        let events = self.streams.values().flat_map(|stream| &stream.events);
        let bytes: usize = events.filter(|event| event.ingested < counted_until).map(|event| event.message.len()).sum();
        merged(&self.description, json!({"storedBytes": bytes}))
    }
}

impl Logs {
    pub fn has_group(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn write(&mut self, group: &str, stream: &str, line: &str, time: i64) {
        if let Some(group) = self.0.get_mut(group) {
            group.streams.entry(stream.to_owned()).or_insert_with(|| Stream::new(time)).add(time, time, line);
        }
    }

    pub fn age(&mut self, group: &str, by: Duration, now: i64) {
        if let Some(group) = self.0.get_mut(group) {
            group.streams.values_mut().for_each(|stream| stream.age(by.as_millis() as i64));
            group.drop_expired_events(now);
        }
    }

    /// Each group's, and whether it holds an event.
    pub fn descriptions(&self) -> impl Iterator<Item = (&Value, bool)> {
        self.0.values().map(|group| (&group.description, group.streams.values().any(|it| !it.events.is_empty())))
    }

    pub fn collect(&self, out: &mut Collector) {
        for (name, group) in &self.0 {
            out.add("LogGroup", name, group.description.text("logGroupArn"), group.description.clone());
        }
    }
}

/// The name of the group that a call is about.
pub fn group_name(params: &Value) -> &str {
    name_in(
        ["logGroupName", "logGroupIdentifier", "resourceArn"]
            .into_iter()
            .find_map(|key| params.maybe(key))
            .unwrap_or_default(),
    )
}

fn name_in(identifier: &str) -> &str {
    identifier.split_once(":log-group:").map_or(identifier, |(_, name)| name.trim_end_matches(":*"))
}

pub fn group_arn(place: &Place, name: &str) -> String {
    place.arn("logs", format!("log-group:{name}"))
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let name = group_name(params);
    let now = scope.clock.millis();
    let arn = group_arn(scope.place, name);
    match request.action.as_str() {
        "CreateLogGroup" => return create(scope, params),
        "DescribeLogGroups" => return describe(scope, params),
        _ if name.is_empty() => return Err(AwsError::not_emulated(request.iam_action())),
        _ => require!(!params.text("resourceArn").ends_with('*'), "ValidationException", "Invalid resourceArn"),
    }
    require!(scope.logs.has_group(name), MISSING, "The specified log group does not exist.");
    if matches!(request.action.as_str(), "ListTagsForResource" | "ListTagsLogGroup") {
        return Ok(json!({"tags": scope.tags.of(&arn)}));
    }
    let group: &mut Group = scope.logs.0.get_mut(name).expect("it exists");
    group.drop_expired_events(now);
    let stream = params.text("logStreamName");
    match request.action.as_str() {
        "DeleteLogGroup" => {
            require!(
                !group.description.flag("deletionProtectionEnabled"),
                "ValidationException",
                "Cannot delete log group with deletion protection enabled."
            );
            scope.logs.0.remove(name);
            scope.tags.forget(&arn);
        }
        "PutRetentionPolicy" => {
            require!(
                params.int("retentionInDays").is_some_and(|days| RETENTIONS.contains(&days)),
                INVALID,
                "Invalid retention value. Valid values are: {RETENTIONS:?}"
            );
            group.description.copy(params, &["retentionInDays"]);
        }
        "DeleteRetentionPolicy" => group.description.unset("retentionInDays"),
        "PutLogGroupDeletionProtection" => group.description.copy(params, &["deletionProtectionEnabled"]),
        "TagResource" | "TagLogGroup" => scope.tags.add(&arn, &params["tags"], &TAGS)?,
        "UntagResource" => scope.tags.remove(&arn, &params.texts("tagKeys")),
        "UntagLogGroup" => scope.tags.remove(&arn, &params.texts("tags")),
        "CreateLogStream" => {
            require!(
                !group.streams.contains_key(stream),
                "ResourceAlreadyExistsException",
                "The specified log stream already exists"
            );
            group.streams.insert(stream.to_owned(), Stream::new(now));
        }
        "PutLogEvents" => {
            let Some(stream) = group.streams.get_mut(stream) else {
                refuse!(MISSING, "The specified log stream does not exist.")
            };
            for event in params.list("logEvents") {
                stream.add(event.int("timestamp").unwrap_or(now), now, event.text("message"));
            }
        }
        "DescribeLogStreams" => return describe_streams(group, &arn, params),
        "FilterLogEvents" => return filter_events(group, params),
        _ => return Err(AwsError::not_emulated(request.iam_action())),
    }
    Ok(json!({}))
}

fn create(scope: &mut Scope, params: &Value) -> Result {
    let name = params.text("logGroupName");
    require!(
        is_name(name, 512, "._/#-") && !name.starts_with("aws/"),
        INVALID,
        "Value '{name}' at 'logGroupName' failed to satisfy its constraints"
    );
    let tags = TAGS.check(&params["tags"])?;
    require!(!scope.logs.has_group(name), "ResourceAlreadyExistsException", "The specified log group already exists");
    let arn = group_arn(scope.place, name);
    let mut description = json!({"logGroupName": name, "arn": format!("{arn}:*"), "logGroupArn": arn, "creationTime": scope.clock.millis(), "logGroupClass": "STANDARD", "metricFilterCount": 0});
    description.copy(params, &["kmsKeyId", "logGroupClass", "deletionProtectionEnabled"]);
    scope.logs.0.insert(name.to_owned(), Group { description, streams: BTreeMap::new() }.into());
    scope.tags.set(&arn, tags);
    Ok(json!({}))
}

fn describe(scope: &Scope, params: &Value) -> Result {
    let identifiers = params.texts("logGroupIdentifiers");
    let filters = ["logGroupIdentifiers", "logGroupNamePrefix", "logGroupNamePattern"];
    require!(
        filters.iter().filter(|key| params.has(key)).count() <= 1,
        INVALID,
        "Only one of {filters:?} can be specified."
    );
    require!(
        !params.has("logGroupIdentifiers") || (1..=50).contains(&identifiers.len()),
        INVALID,
        "logGroupIdentifiers must have between 1 and 50 items."
    );
    let groups: Vec<_> = match identifiers.is_empty() {
        true => under(&scope.logs.0, params.text("logGroupNamePrefix"))
            .filter(|(name, _)| name.contains(params.text("logGroupNamePattern")))
            .map(|(_, group)| group)
            .collect(),
        false => identifiers.iter().filter_map(|identifier| scope.logs.0.get(name_in(identifier))).collect(),
    };
    Ok(json!({"logGroups": groups.iter().map(|group| group.described(scope.clock.millis())).collect::<Vec<_>>()}))
}

fn describe_streams(group: &Group, arn: &str, params: &Value) -> Result {
    let mut streams: Vec<_> = under(&group.streams, params.text("logStreamNamePrefix")).collect();
    if params["orderBy"] == "LastEventTime" {
        require!(
            !params.has("logStreamNamePrefix"),
            INVALID,
            "Cannot order by LastEventTime with a logStreamNamePrefix."
        );
        streams.sort_by_key(|(_, stream)| stream.last_event);
    }
    if params.flag("descending") {
        streams.reverse();
    }
    let described = streams.iter().map(|(name, stream)| {
        json!({
            "logStreamName": name,
            "arn": format!("{arn}:log-stream:{name}"),
            "creationTime": stream.created,
            "firstEventTimestamp": stream.first_event,
            "lastEventTimestamp": stream.last_event,
            "lastIngestionTime": stream.last_ingestion,
            // AWS has stopped counting this for streams.
            "storedBytes": 0,
        })
    });
    Ok(json!({"logStreams": described.collect::<Value>()}))
}

/// Of the pattern language, only plain terms are understood.
fn filter_events(group: &Group, params: &Value) -> Result {
    let names = params.texts("logStreamNames");
    require!(
        names.is_empty() || !params.has("logStreamNamePrefix"),
        INVALID,
        "logStreamNames and logStreamNamePrefix cannot both be specified."
    );
    let streams = under(&group.streams, params.text("logStreamNamePrefix"))
        .filter(|(name, _)| names.is_empty() || names.contains(&name.as_str()));
    let window = params.int("startTime").unwrap_or(0)..=params.int("endTime").unwrap_or(i64::MAX);
    let mut events: Vec<_> =
        streams.flat_map(|(name, stream)| stream.events.iter().map(move |event| (name, event))).collect();
    events.retain(|(_, event)| {
        window.contains(&event.time)
            && params
                .text("filterPattern")
                .split_whitespace()
                .all(|term| event.message.contains(term.trim_matches('"')))
    });
    events.sort_by_key(|(_, event)| event.time);
    let described = events.iter().map(|(name, event)| json!({"logStreamName": name, "eventId": event.id.to_string(), "timestamp": event.time, "ingestionTime": event.ingested, "message": event.message}));
    Ok(json!({"events": described.collect::<Value>()}))
}

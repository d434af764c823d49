//! The records that validate certificates. One record serves every certificate for its name in the whole account,
//! those in other regions too, so it is made and repaired but never removed.

use aws_sdk_route53::types::{ChangeAction, ResourceRecord, ResourceRecordSet, RrType};
use serde_json::{Value, json};

use super::change;
use super::read::{HostRecords, plain_name};
use crate::api::Kind;
use crate::aws::{Aws, Result};
use crate::inventory::{Eventually, Expectations};
use crate::model::stack::{Id, Output};
use crate::model::tags::Tags;
use crate::model::wanted::ValidationRecord;
use crate::resources::common::output;
use crate::resources::{Diff, Live, Operation, OwnedBy, PlanContext, Resource};

/// A CNAME record, as it is or as it is to be written.
#[derive(Clone, Debug)]
pub struct Cname {
    zone_id: String,
    name: String,
    value: String,
}

impl ValidationRecord {
    fn wanted(&self) -> Cname {
        let (name, value) = self.cname.clone().unwrap_or_default();
        Cname { zone_id: self.zone_id.clone(), name: plain_name(&name), value: plain_name(&value) }
    }
}

impl Resource for ValidationRecord {
    type Live = Cname;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<Cname>> {
        if self.cname.is_none() {
            return Ok(None);
        }
        let wanted = self.wanted();
        let records = cx.snapshot.get::<HostRecords>(&(wanted.zone_id.clone(), wanted.name.clone()))?;
        Ok(records.and_then(|records| records.canonical()).map(|value| Cname { value, ..wanted }))
    }

    fn create(&self, _: Tags, _: &PlanContext) -> Eventually<Cname> {
        Ok(self.wanted())
    }

    fn update(&self, live: &Cname, diff: &mut Diff, _: &PlanContext) -> Eventually<Option<Cname>> {
        let wanted = self.wanted();
        Ok(diff.differs("value", &live.value, &wanted.value).then_some(wanted))
    }

    fn describe(&self) -> Value {
        json!({"hostedZoneId": self.zone_id, "type": "CNAME"})
    }
}

impl Live for Cname {
    type Operation = Self;

    fn id(&self) -> Id {
        Id::new(Kind::ValidationRecord, &self.name)
    }

    fn output(&self) -> Output {
        output(&format!("{}/{}", self.zone_id, self.name))
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Ours
    }

    fn list_owned(_: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::new())
    }

    /// None is ever listed, so this is never asked for. It would leave the record as it is.
    fn delete(&self, _: &PlanContext) -> Self {
        self.clone()
    }
}

impl Operation for Cname {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let (key, value) = ((self.zone_id.clone(), self.name.clone()), self.value.clone());
        let record = ResourceRecord::builder().value(format!("{value}.")).build()?;
        let set = ResourceRecordSet::builder().name(&self.name).r#type(RrType::Cname).ttl(300).resource_records(record);
        expected.shows::<HostRecords>(&key, "canonical", move |records| records.canonical().as_ref() == Some(&value));
        change(aws, &key, vec![(ChangeAction::Upsert, set.build()?)]).await
    }
}

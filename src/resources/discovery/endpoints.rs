//! The endpoints of Service Connect. ECS makes and removes them, so they are only read.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::aws::{Aws, Result};
use crate::inventory::Record;
use crate::resources::common::{read_keyed, text, time};

/// By name, when each service in a namespace was made.
#[derive(Debug, PartialEq)]
pub struct LiveEndpoints(pub BTreeMap<String, Timestamp>);

impl Record for LiveEndpoints {
    /// The namespace's id.
    type Key = String;
    const NAME: &'static str = "connect_endpoints";
    const BATCH: usize = 1;

    async fn read(aws: &Aws, ids: &[String]) -> Result<Vec<(String, Self)>> {
        read_keyed(ids, |id| async move {
            let listed = super::registry::list(aws, id).await?;
            Ok(Some(Self(listed.iter().map(|it| (text(it.name()), time(it.create_date()))).collect())))
        })
        .await
    }
}

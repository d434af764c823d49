//! What in AWS is not the operator's, and must be exactly what is left at the end.

use std::collections::BTreeMap;

use super::{GROUP, Resource, Test};

type Key = (String, String, String, String);
type Resources = BTreeMap<Key, Resource>;
type Exemption = Box<dyn Fn(&Resource) -> bool + Send>;

#[derive(Default)]
pub(super) struct Foreign {
    /// `None` until the first service is applied: whatever exists by then is foreign.
    baseline: Option<Resources>,
    exemptions: Vec<Exemption>,
}

/// Whether it is a log group that has been left to expire.
pub fn holds_old_logs(resource: &Resource) -> bool {
    resource.kind == "LogGroup" && resource.tags.contains_key(&format!("{GROUP}/unused-since"))
}

/// Such a record stays, since every certificate for its name in the account shares it.
pub fn is_validation_record(resource: &Resource) -> bool {
    resource.kind == "DnsRecord"
        && resource.name.starts_with('_')
        && resource.config.to_string().contains(".acm-validations.aws")
}

impl Test {
    /// Runs `change`, and records what it adds, alters or removes in AWS as someone else's doing.
    /// Needed only once a service has been applied.
    pub async fn foreign<T>(&self, change: impl Future<Output = T>) -> T {
        let Some(foreign) = self.foreign.as_ref().filter(|f| f.lock().baseline.is_some()) else {
            return change.await;
        };
        let before = self.resources().await;
        let value = change.await;
        let mut after = self.resources().await;

        let mut foreign = foreign.lock();
        let baseline = foreign.baseline.get_or_insert_default();
        baseline.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
        let installation = format!("{GROUP}/installation");
        after.retain(|key, resource| {
            let ours = resource.tags.get(&installation).map(String::as_str) == Some(self.flag("--installation-id"));
            before.get(key) != Some(resource) && !ours
        });
        baseline.extend(after);
        value
    }

    /// Leaves resources out of the final checks: ones that are retained, adopted or orphaned.
    pub fn exempt(&self, which: impl Fn(&Resource) -> bool + Send + 'static) {
        let foreign = self.foreign.as_ref().expect("call this on the first cluster");
        foreign.lock().exemptions.push(Box::new(which));
    }

    /// Waits until AWS holds the foreign resources, unchanged, and nothing else but old logs.
    #[track_caller]
    pub fn nothing_left(&self) -> impl Future<Output = ()> {
        self.eventually("AWS to hold only what is not the operator's", async || {
            let differences = self.differences_from_baseline().await;
            if differences.is_empty() { Ok(()) } else { Err(differences) }
        })
    }

    /// Whatever AWS holds now is foreign, unless a service has been applied before.
    pub async fn record_baseline(&self) {
        if let Some(foreign) = &self.foreign
            && foreign.lock().baseline.is_none()
        {
            let resources = self.resources().await;
            foreign.lock().baseline.get_or_insert(resources);
        }
    }

    pub async fn differences_from_baseline(&self) -> Vec<String> {
        let now = self.resources().await;
        let foreign = self.foreign.as_ref().expect("call this on the first cluster").lock();
        let Some(baseline) = &foreign.baseline else {
            let writes = self.aws.calls().writes().into_iter();
            return writes.map(|call| format!("wrote with no service: {call}")).collect();
        };
        let counts = |resource: &Resource| !foreign.exemptions.iter().any(|exempt| exempt(resource));

        let mut differences = Vec::new();
        for (key, was) in baseline.iter().filter(|(_, was)| counts(was)) {
            match now.get(key) {
                None => differences.push(format!("deleted the foreign {} {}", was.kind, was.name)),
                Some(is) if is != was => differences.push(format!("changed {was:?} to {is:?}")),
                Some(_) => {}
            }
        }
        for (key, is) in &now {
            // AWS itself makes service-linked roles, for the whole account.
            if !baseline.contains_key(key)
                && counts(is)
                && is.kind != "ServiceLinkedRole"
                && !holds_old_logs(is)
                && !is_validation_record(is)
            {
                differences.push(format!("leaked {} {}", is.kind, is.name));
            }
        }
        differences
    }

    async fn resources(&self) -> Resources {
        let keyed = |resource: &Resource| {
            let Resource { kind, account, region, id, .. } = resource.clone();
            ((kind, account, region, id), resource.clone())
        };
        self.snapshot().await.iter().map(keyed).collect()
    }
}

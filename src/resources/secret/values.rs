//! Finding the version of a copy that has certain values.
//!
//! Nothing that can be listed in AWS or Kubernetes may tell, or it would let its readers test guesses.
//! So after a start the operator reads the version back, and keeps a fingerprint of it in memory.

use std::collections::BTreeMap;

use super::LiveSecret;
use crate::aws::{Aws, Request, Result};
use crate::inventory::{Cadence, Eventually, NotYet, Record, Snapshot};
use crate::model::config::{SecretCopy, fingerprint};
use crate::model::names::Owner;
use crate::model::secret_versions::{self, Versions};
use crate::resources::common::read_keyed;

/// A copy's owner, and one of its versions.
type Key = (Owner, String);

#[derive(PartialEq)]
pub(super) struct Fingerprint(pub String);

impl Record for Fingerprint {
    type Key = Key;
    const NAME: &'static str = "secret_fingerprints";
    const BATCH: usize = 1;
    const CADENCE: Cadence = Cadence::Never;

    async fn read(aws: &Aws, keys: &[Key]) -> Result<Vec<(Key, Self)>> {
        read_keyed(keys, |key| async move {
            let (owner, version) = key;
            let name = owner.names(&aws.location.region).copied_secret();
            let reply =
                aws.secrets.get_secret_value().secret_id(&name).version_id(version).send_with(aws, &name).await?;
            Ok(Some(Self(fingerprint(owner, reply.secret_string().unwrap_or_default()))))
        })
        .await
    }
}

/// The versions of the owner's copy. A namesake that is someone else's has none.
pub fn stored_versions(snapshot: &Snapshot, owner: &Owner) -> Eventually<Versions> {
    let live = snapshot.get::<LiveSecret>(&owner.names(&snapshot.location.region).copied_secret())?;
    Ok(live.filter(|live| owner.owns(&live.tags)).map(|live| live.versions.clone()).unwrap_or_default())
}

/// What is remembered of the versions of one service's copy.
#[derive(Default)]
pub struct Fingerprints {
    /// A version never changes, so each is read at most once.
    stored: BTreeMap<String, String>,
    /// What a revision's version is to hold, while Secrets Manager does not have it.
    intended: BTreeMap<String, String>,
}

impl Fingerprints {
    /// Takes a version to hold these values, or with none to hold others than any that are asked about.
    pub fn assume(&mut self, version: &str, copy: Option<&SecretCopy>) {
        self.stored.insert(version.into(), copy.map_or("", SecretCopy::fingerprint).into());
    }

    /// The version that has the values of `copy`, or is to get them. `recorded` starts with the newest revision's.
    pub fn version_of(
        &mut self,
        copy: &SecretCopy,
        recorded: &[String],
        uid: &str,
        owner: &Owner,
        snapshot: &Snapshot,
    ) -> Eventually<String> {
        let wanted = copy.fingerprint();
        // Values that have not changed need nothing from AWS.
        if let Some(newest) =
            recorded.first().filter(|id| *id == wanted || self.stored.get(*id).is_some_and(|held| held == wanted))
        {
            return Ok(newest.clone());
        }
        let versions = stored_versions(snapshot, owner)?;
        self.intended.retain(|version, _| recorded.contains(version) && !versions.contains_key(version));
        self.stored.retain(|version, _| recorded.contains(version) || versions.contains_key(version));
        let holds = |version: &str| -> Eventually<Option<bool>> {
            if versions.contains_key(version) && !self.stored.contains_key(version) {
                let read = snapshot.of_any_age().get::<Fingerprint>(&(owner.clone(), version.into()))?;
                self.stored.insert(version.into(), read.ok_or(NotYet::Reading)?.0.clone());
            }
            Ok(self.stored.get(version).or(self.intended.get(version)).map(|held| held == wanted))
        };
        let version =
            secret_versions::choose(wanted, &secret_versions::Known { recorded, stored: &versions, uid }, holds)?;
        if !versions.contains_key(&version) {
            self.intended.insert(version.clone(), wanted.into());
        }
        Ok(version)
    }
}

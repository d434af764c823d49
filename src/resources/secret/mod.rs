//! The copy of a service's Kubernetes Secrets, and the versions of what `restartOnChange` follows.

mod in_use;
mod values;
mod watched;

use std::sync::Arc;

use aws_sdk_secretsmanager::types::{Filter, FilterNameStringType, SecretVersionsListEntry, Tag};

use self::values::Fingerprint;
pub use self::values::{Fingerprints, stored_versions};
pub use self::watched::CurrentVersion;
use super::common::{non_empty, output, read_each, tags_of, text};
use super::search::{Search, Unclaimed};
use super::{Diff, Live, Operation, OwnedBy, PlanContext, Resource};
use crate::api::{Kind, Reason};
use crate::aws::permissions::{Actions, Scope};
use crate::aws::{Aws, AwsError, Paged, Request, Result, Tolerate};
use crate::inventory::{ALL, Eventually, Expectations, NotYet, OutsideCall, Record};
use crate::model::config::SecretCopy;
use crate::model::names::Owner;
use crate::model::secret_versions::{self, Relabel, Versions, label};
use crate::model::stack::{Id, Output};
use crate::model::tags::{Retag, Tags};
use crate::model::wanted::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveSecret {
    arn: String,
    name: String,
    is_deleted: bool,
    versions: Versions,
    tags: Tags,
}

impl LiveSecret {
    fn new(arn: Option<&str>, name: Option<&str>, is_deleted: bool, tags: &[Tag]) -> Self {
        let tags = tags_of(tags.iter().map(|tag| (tag.key(), tag.value())));
        Self { arn: text(arn), name: text(name), is_deleted, versions: Versions::new(), tags }
    }

    fn operation(&self, cx: &PlanContext, step: Step) -> SecretOperation {
        SecretOperation { owner: cx.owner().clone(), name: self.name.clone(), step }
    }

    async fn with_versions(mut self, aws: &Aws) -> Result<(String, Self)> {
        if !self.is_deleted {
            let request =
                aws.secrets.list_secret_version_ids().secret_id(&self.arn).include_deprecated(true).max_results(100);
            let pages = request.pages(aws, &self.name).await.unless_gone()?;
            let version =
                |it: &SecretVersionsListEntry| (text(it.version_id()), it.version_stages().iter().cloned().collect());
            self.versions = pages.iter().flatten().flat_map(|page| page.versions()).map(version).collect();
        }
        Ok((self.name.clone(), self))
    }
}

impl Record for LiveSecret {
    type Key = String;
    const NAME: &'static str = "secrets";
    const BATCH: usize = ALL;

    async fn read(aws: &Aws, names: &[String]) -> Result<Vec<(String, Self)>> {
        let ours = Filter::builder().key(FilterNameStringType::Name).values("ecs-operator/").build();
        let listing = aws.secrets.list_secrets().filters(ours).include_planned_deletion(true).max_results(100);
        // The listing can be minutes behind, so a lone secret, such as one just written, is described.
        let secrets: Vec<Self> = match listing.pages_within(names.len() - 1, aws, "the copied secrets").await? {
            Some(pages) => (pages.iter().flat_map(|page| page.secret_list()))
                .map(|it| Self::new(it.arn(), it.name(), it.deleted_date().is_some(), it.tags()))
                .filter(|secret| names.binary_search(&secret.name).is_ok())
                .collect(),
            None => {
                let replies = read_each(names, |name| async move {
                    aws.secrets.describe_secret().secret_id(name).send_with(aws, name).await.unless_gone()
                })
                .await?;
                replies
                    .iter()
                    .flatten()
                    .map(|it| Self::new(it.arn(), it.name(), it.deleted_date().is_some(), it.tags()))
                    .collect()
            }
        };
        read_each(secrets, |secret| secret.with_versions(aws)).await
    }

    fn is_changed_by(_: &String, known: Option<&Self>, call: &OutsideCall) -> bool {
        known.is_some_and(|secret| call.mentions(&secret.arn) || call.mentions(&secret.name))
    }
}

fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    non_empty(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()))
}

/// A refusal may quote the request.
fn discreet(error: AwsError) -> AwsError {
    if error.may_concern_request() { error.with_message("Secrets Manager refused the request") } else { error }
}

impl Secret {
    fn copy<'a>(&self, cx: &'a PlanContext) -> Eventually<&'a SecretCopy> {
        let copy = cx.release.secret_copy.as_ref().filter(|copy| copy.version == self.version);
        let gone = "no longer has the version that this revision ran with, and the Kubernetes Secrets have changed since; apply a working spec";
        copy.ok_or_else(|| NotYet::stalled(Reason::ConfigNotFound, gone))
    }

    fn is_lacking_from(&self, live: &LiveSecret) -> bool {
        !live.is_deleted && !live.versions.contains_key(&self.version)
    }

    fn relabel(&self, live: &LiveSecret, cx: &PlanContext) -> Eventually<Relabel> {
        let adds_a_version = self.is_lacking_from(live);
        if !adds_a_version && live.versions.values().all(|labels| !labels.is_empty()) {
            return Ok(Relabel::default());
        }
        let mut may_run = in_use::versions(cx)?;
        may_run.insert(self.version.clone());
        Ok(secret_versions::relabel(&live.versions, &may_run, adds_a_version))
    }
}

impl Resource for Secret {
    type Live = LiveSecret;

    fn find(&self, cx: &PlanContext) -> Eventually<Option<LiveSecret>> {
        let live = cx.snapshot.get::<LiveSecret>(&self.name)?.map(Arc::unwrap_or_clone);
        if live.as_ref().is_none_or(|live| self.is_lacking_from(live)) {
            self.copy(cx)?;
        }
        Ok(live)
    }

    fn create(&self, tags: Tags, cx: &PlanContext) -> Eventually<SecretOperation> {
        let step = Step::Create { description: cx.names().description(), copy: self.copy(cx)?.clone(), tags };
        Ok(SecretOperation { owner: cx.owner().clone(), name: self.name.clone(), step })
    }

    fn update(&self, live: &LiveSecret, diff: &mut Diff, cx: &PlanContext) -> Eventually<Option<SecretOperation>> {
        let arn = live.arn.clone();
        if diff.differs("scheduledForDeletion", live.is_deleted, false) {
            return Ok(Some(live.operation(cx, Step::Restore { arn })));
        }
        let relabel = self.relabel(live, cx)?;
        let lacks_version = self.is_lacking_from(live);
        let copy = if diff.differs("newVersion", false, lacks_version) { Some(self.copy(cx)?.clone()) } else { None };
        if !lacks_version {
            diff.differs("unlabelledVersions", relabel.add.len(), 0);
        }
        Ok(Some(live.operation(cx, Step::Update { arn, relabel, copy })))
    }
}

const OWN: Scope = Scope::of(&["secretsmanager:{region}:{account}:secret:ecs-operator/{installation}/*"]);

impl Live for LiveSecret {
    type Operation = SecretOperation;
    const ACTIONS: &[Actions] = &[
        ("secretsmanager:DescribeSecret ListSecrets", Scope::ANY),
        ("secretsmanager:CreateSecret DeleteSecret RestoreSecret TagResource UntagResource", OWN),
        ("secretsmanager:GetSecretValue ListSecretVersionIds PutSecretValue UpdateSecretVersionStage", OWN),
    ];

    fn id(&self) -> Id {
        Id::new(Kind::Secret, &self.name)
    }

    fn output(&self) -> Output {
        output(&self.arn)
    }

    fn owned_by(&self) -> OwnedBy<'_> {
        OwnedBy::Tags(&self.tags)
    }

    fn list_owned(cx: &PlanContext) -> Eventually<Vec<Self>> {
        Ok(Vec::from_iter(
            cx.snapshot.get::<Self>(&cx.names().copied_secret())?.filter(|it| !it.is_deleted).map(Arc::unwrap_or_clone),
        ))
    }

    fn retag(&self, retag: Retag, cx: &PlanContext) -> Option<SecretOperation> {
        Some(self.operation(cx, Step::Retag { arn: self.arn.clone(), retag }))
    }

    fn delete(&self, cx: &PlanContext) -> SecretOperation {
        self.operation(cx, Step::Delete { arn: self.arn.clone() })
    }

    async fn search(search: &Search<'_>) -> Result<Vec<Unclaimed>> {
        let copies = Filter::builder().key(FilterNameStringType::Name).values("ecs-operator/").build();
        let pages =
            search.aws.secrets.list_secrets().filters(copies).max_results(100).pages(search.aws, "secrets").await?;
        let secrets = pages.iter().flat_map(|page| page.secret_list()).filter_map(|secret| {
            let tags = tags_of(secret.tags().iter().map(|tag| (tag.key(), tag.value())));
            Unclaimed::tagged(Kind::Secret, secret.arn()?, &tags)
        });
        Ok(secrets.collect())
    }
}

#[derive(Debug)]
pub struct SecretOperation {
    owner: Owner,
    name: String,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Create {
        description: String,
        copy: SecretCopy,
        tags: Tags,
    },
    Restore {
        arn: String,
    },
    /// With the values of a new version, if there is one.
    Update {
        arn: String,
        relabel: Relabel,
        copy: Option<SecretCopy>,
    },
    Retag {
        arn: String,
        retag: Retag,
    },
    Delete {
        arn: String,
    },
}

impl Operation for SecretOperation {
    async fn apply(&self, aws: &Aws, expected: &mut Expectations) -> Result<()> {
        let name = &self.name;
        let note_written = |expected: &mut Expectations, copy: &SecretCopy| {
            expected.known(&(self.owner.clone(), copy.version.clone()), Fingerprint(copy.fingerprint().into()));
        };
        match &self.step {
            Step::Create { description, copy, tags } => {
                expected.present::<LiveSecret>(name);
                let request = aws.secrets.create_secret().name(name).description(description).set_tags(to_tags(tags));
                let request = request.client_request_token(&copy.version).secret_string(copy.reveal());
                request.send_with(aws, name).await.map_err(discreet)?;
                note_written(expected, copy);
            }
            Step::Restore { arn } => {
                expected.becomes::<LiveSecret>(name, |found| found.is_none_or(|live| !live.is_deleted));
                // One that was deleted for good cannot be restored, but will soon be gone.
                aws.secrets
                    .restore_secret()
                    .secret_id(arn)
                    .send_with(aws, name)
                    .await
                    .unless(AwsError::may_concern_request)?;
            }
            Step::Update { arn, relabel, copy } => {
                let stage =
                    |id: &str| aws.secrets.update_secret_version_stage().secret_id(arn).version_stage(label(id));
                expected.read_again::<LiveSecret>(name);
                for id in &relabel.remove {
                    // A read that lags may show a label that is gone.
                    let removed = stage(id).remove_from_version_id(id).send_with(aws, name).await;
                    removed.unless(|error| error.code() == "InvalidParameterException")?;
                }
                for id in relabel.add.clone() {
                    let request = stage(&id).move_to_version_id(&id);
                    expected.shows::<LiveSecret>(name, "versions", move |live| {
                        live.versions.get(&id).is_some_and(|labels| !labels.is_empty())
                    });
                    request.send_with(aws, name).await?;
                }
                if let Some(copy) = copy {
                    let id = copy.version.clone();
                    expected.shows::<LiveSecret>(name, "versions", move |live| live.versions.contains_key(&id));
                    let request = aws.secrets.put_secret_value().secret_id(arn).client_request_token(&copy.version);
                    request.secret_string(copy.reveal()).send_with(aws, name).await.map_err(discreet)?;
                    note_written(expected, copy);
                }
            }
            Step::Retag { arn, retag } => {
                expected.retagged::<LiveSecret>(name, retag, |live| &live.tags);
                if let Some(keys) = non_empty(retag.remove.clone()) {
                    aws.secrets.untag_resource().secret_id(arn).set_tag_keys(Some(keys)).send_with(aws, name).await?;
                }
                if let Some(tags) = to_tags(&retag.set) {
                    aws.secrets.tag_resource().secret_id(arn).set_tags(Some(tags)).send_with(aws, name).await?;
                }
            }
            // It is only a copy, and a recovery window would keep its name from being used again.
            Step::Delete { arn } => {
                expected.becomes::<LiveSecret>(name, |found| found.is_none_or(|live| live.is_deleted));
                let request = aws.secrets.delete_secret().secret_id(arn).force_delete_without_recovery(true);
                request.send_with(aws, name).await.unless_gone()?;
            }
        }
        Ok(())
    }
}

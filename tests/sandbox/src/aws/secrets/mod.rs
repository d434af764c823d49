//! Secrets Manager.

mod versions;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::versions::Version;
use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, is_name, merged},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags,
};

const INVALID: &str = "InvalidParameterException";
const MISSING: &str = "ResourceNotFoundException";
const TAGS: tags::Rules = tags::Rules::new("InvalidRequestException", INVALID);

#[derive(Clone, Default)]
pub struct Secrets {
    by_name: BTreeMap<String, Secret>,
    /// The ARNs of those that are gone for good.
    erased: BTreeSet<String>,
}

#[derive(Clone)]
struct Secret {
    /// Its ARN, name, description, key and dates.
    summary: Value,
    /// Oldest first.
    versions: Vec<Version>,
    /// Each staging label, with the id of its version.
    labels: BTreeMap<String, String>,
}

impl Secret {
    fn arn(&self) -> &str {
        self.summary.text("ARN")
    }

    fn is_deleted(&self) -> bool {
        self.summary.has("DeletedDate")
    }

    /// A reply that names the secret.
    fn reply(&self, members: Value) -> Value {
        merged(&json!({"ARN": self.arn(), "Name": self.summary["Name"]}), members)
    }

    fn described(&self, scope: &Scope, versions_key: &str) -> Value {
        let labelled = self.labels.values().map(|id| (id.clone(), json!(self.labels_of(id))));
        let tags = tags::upper(scope.tags.of(self.arn()));
        merged(&self.summary, json!({"Tags": tags, versions_key: labelled.collect::<serde_json::Map<_, _>>()}))
    }
}

impl Secrets {
    /// Takes a name or an ARN, with or without its random suffix.
    fn find(&self, id: &str) -> Option<&Secret> {
        let name = id.split_once(":secret:").map_or(id, |(_, name)| name);
        let by_arn = || self.by_name.get(name.rsplit_once('-')?.0).filter(|secret| secret.arn() == id);
        let is_named = |secret: &&Secret| name == id || secret.arn().starts_with(id);
        by_arn().or_else(|| self.by_name.get(name).filter(is_named))
    }

    pub fn arn(&self, id: &str) -> Option<&str> {
        self.find(id).map(Secret::arn)
    }

    /// Whether a container's `valueFrom` names a deleted secret, or a version that its secret lacks.
    /// A secret that was never here is taken to be readable, so that a test need not make each one.
    pub fn is_unreadable(&self, value_from: &str) -> bool {
        let parts: Vec<_> = value_from.split(':').collect();
        let arn = parts[..parts.len().min(7)].join(":");
        let version = parts.get(9).filter(|id| !id.is_empty());
        match self.find(&arn).filter(|_| arn.contains(":secret:")) {
            Some(secret) => secret.is_deleted() || version.is_some_and(|id| secret.version(id).is_none()),
            None => self.erased.contains(&arn),
        }
    }

    /// Whether a container's `valueFrom` names a version that has no staging label.
    pub fn is_unlabelled(&self, value_from: &str) -> bool {
        let parts: Vec<_> = value_from.split(':').collect();
        let version = parts.get(9).filter(|id| !id.is_empty());
        version.is_some_and(|id| self.find(&parts[..7].join(":")).is_some_and(|it| it.labels_of(id).is_empty()))
    }

    pub fn collect(&self, out: &mut Collector) {
        for (name, secret) in self.by_name.iter().filter(|(_, secret)| !secret.is_deleted()) {
            let mut config = secret.current_value().cloned().unwrap_or_else(|| json!({}));
            config.copy(&secret.summary, &["Description", "KmsKeyId"]);
            out.add("Secret", name, secret.arn(), config);
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let (action, params) = (request.action.as_str(), &request.params);
    match action {
        "CreateSecret" => return create(scope, params),
        "ListSecrets" => return list(scope, params),
        _ if !params.has("SecretId") => return Err(AwsError::not_emulated(request.iam_action())),
        _ => {}
    }
    let Some(secret) = scope.secrets.find(params.text("SecretId")) else {
        let is_forced = action == "DeleteSecret" && params.flag("ForceDeleteWithoutRecovery");
        require!(is_forced, MISSING, "Secrets Manager can't find the specified secret.");
        return Ok(json!({"Name": params["SecretId"], "DeletionDate": scope.clock.seconds()}));
    };
    require!(
        !secret.is_deleted() || request.starts_with(&["Describe", "List", "Restore", "Delete"]),
        "InvalidRequestException",
        "You can't perform this operation on the secret because it was marked for deletion."
    );
    match action {
        "DescribeSecret" => Ok(secret.described(scope, "VersionIdsToStages")),
        "GetSecretValue" => secret.get_value(params),
        "ListSecretVersionIds" => Ok(secret.list_versions(params)),
        "DeleteSecret" if params.flag("ForceDeleteWithoutRecovery") => erase(scope, secret.clone(), params),
        _ => change(scope, secret.clone(), request),
    }
}

fn create(scope: &mut Scope, params: &Value) -> Result {
    let (name, now) = (params.text("Name"), scope.clock.seconds());
    require!(
        is_name(name, 512, "/_+=.@-"),
        "ValidationException",
        "Invalid name. Must be a valid name containing alphanumeric characters, or any of the following: -/_+=.@!"
    );
    let tags = TAGS.check(&params["Tags"])?;
    if let Some(existing) = scope.secrets.by_name.get(name) {
        require!(
            !existing.is_deleted(),
            "InvalidRequestException",
            "You can't create this secret because a secret with this name is already scheduled for deletion."
        );
        require!(
            existing.has_same_version(params),
            "ResourceExistsException",
            "The operation failed because the secret {name} already exists."
        );
        return Ok(existing.reply(json!({"VersionId": params["ClientRequestToken"]})));
    }
    let suffix: String = std::iter::repeat_with(fastrand::alphabetic).take(6).collect();
    let arn = scope.place.arn("secretsmanager", format!("secret:{name}-{suffix}"));
    let mut summary = json!({"ARN": arn, "Name": name, "CreatedDate": now, "LastChangedDate": now});
    summary.copy(params, &["Description", "KmsKeyId"]);
    let mut secret = Secret { summary, versions: Vec::new(), labels: BTreeMap::new() };
    let has_value = params.has("SecretString") || params.has("SecretBinary");
    let reply = if has_value { secret.put_value(params, now)? } else { secret.reply(json!({})) };
    scope.tags.set(&arn, tags);
    scope.secrets.by_name.insert(name.to_owned(), secret);
    Ok(reply)
}

/// Works on a copy, so that a refusal changes nothing.
fn change(scope: &mut Scope, mut secret: Secret, request: &Request) -> Result {
    let (params, now) = (&request.params, scope.clock.seconds());
    let mut reply = secret.reply(json!({}));
    match request.action.as_str() {
        "PutSecretValue" => reply = secret.put_value(params, now)?,
        "UpdateSecretVersionStage" => secret.move_label(params)?,
        "TagResource" => scope.tags.add(secret.arn(), &params["Tags"], &TAGS)?,
        "UntagResource" => scope.tags.remove(secret.arn(), &params.texts("TagKeys")),
        "RestoreSecret" => secret.summary.unset("DeletedDate"),
        "DeleteSecret" => {
            let days = params.int("RecoveryWindowInDays").unwrap_or(30);
            require!((7..=30).contains(&days), INVALID, "RecoveryWindowInDays value must be between 7 and 30 days.");
            secret.summary.or_default("DeletedDate", now);
            reply["DeletionDate"] = (now + days as f64 * 86_400.0).into();
        }
        _ => return Err(AwsError::not_emulated(request.iam_action())),
    }
    secret.summary["LastChangedDate"] = now.into();
    scope.secrets.by_name.insert(secret.summary.text("Name").to_owned(), secret);
    Ok(reply)
}

fn erase(scope: &mut Scope, secret: Secret, params: &Value) -> Result {
    require!(
        !params.has("RecoveryWindowInDays"),
        INVALID,
        "You can't use ForceDeleteWithoutRecovery in conjunction with RecoveryWindowInDays."
    );
    scope.secrets.by_name.remove(secret.summary.text("Name"));
    scope.secrets.erased.insert(secret.arn().to_owned());
    scope.tags.forget(secret.arn());
    Ok(secret.reply(json!({"DeletionDate": scope.clock.seconds()})))
}

fn list(scope: &Scope, params: &Value) -> Result {
    let secrets = scope.secrets.by_name.iter();
    let mut found: Vec<_> =
        secrets.filter(|(_, it)| params.flag("IncludePlannedDeletion") || !it.is_deleted()).collect();
    for filter in params.list("Filters") {
        if filter["Key"] != "name" {
            return Err(AwsError::not_emulated(format!("the secret filter {filter}")));
        }
        found.retain(|(name, _)| filter.texts("Values").iter().any(|prefix| name.starts_with(prefix)));
    }
    let described = found.iter().map(|(_, secret)| secret.described(scope, "SecretVersionsToStages"));
    Ok(json!({"SecretList": described.collect::<Value>()}))
}

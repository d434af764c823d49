//! Variables and files from ConfigMaps and Kubernetes Secrets, with a Pod's precedence.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use itertools::{Either, Itertools};

use super::names::{Owner, digest};
use super::revision::Config;
use super::{Problems, files, login, task};
use crate::api::{Container, EcsServiceSpec, KeyReference, Route, SecretKey, StringMap, annotation};

const MAX_COPY_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

/// A ConfigMap or Secret in the service's namespace.
pub type Source = (SourceKind, String);

/// What a source holds.
#[derive(Clone, Default, PartialEq)]
pub struct Data {
    /// By key. A value that is not text is `None`.
    pub values: BTreeMap<String, Option<String>>,
    /// What only a file can hold: the values that are not text, and a ConfigMap's `binaryData`.
    pub binary: BTreeMap<String, Vec<u8>>,
    /// It changes with every edit, and says nothing of the values.
    pub version: String,
}

impl FromIterator<(String, Option<String>)> for Data {
    fn from_iter<I: IntoIterator<Item = (String, Option<String>)>>(values: I) -> Self {
        Self { values: values.into_iter().collect(), ..Self::default() }
    }
}

impl Data {
    pub fn of_secret(entries: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let mut data = Self::default();
        for (key, bytes) in entries {
            let text = String::from_utf8(bytes).map_err(|error| data.binary.insert(key.clone(), error.into_bytes()));
            data.values.insert(key, text.ok());
        }
        data
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.values.keys().merge(self.binary.keys()).dedup()
    }

    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        let text = self.values.get(key).and_then(Option::as_ref).map(String::as_bytes);
        text.or_else(|| self.binary.get(key).map(Vec::as_slice))
    }
}

/// The client secret of a login. It cannot be printed by accident.
#[derive(Clone, PartialEq)]
pub struct ClientSecret {
    /// A digest of where it comes from, and of that Secret's version.
    pub version: String,
    value: String,
}

impl ClientSecret {
    pub fn of(key: &SecretKey, found: &BTreeMap<Source, Arc<Data>>) -> Option<Self> {
        let data = found.get(&(SourceKind::Secret, key.name.clone()))?;
        // `echo` and editors end a value with a line break, which no provider's secret has.
        let value = data.values.get(&key.key)?.as_ref()?.trim();
        (!value.is_empty()).then(|| Self { version: digest(&(key, &data.version), 12), value: value.into() })
    }

    pub fn reveal(&self) -> &str {
        &self.value
    }
}

impl fmt::Debug for ClientSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientSecret").field("version", &self.version).finish_non_exhaustive()
    }
}

/// The client secrets that these routes name, each with the route's index.
pub fn client_secrets(routes: &[Route]) -> impl Iterator<Item = (usize, &SecretKey)> {
    routes.iter().enumerate().filter_map(|(index, route)| Some((index, login::client_secret(route.auth.as_ref()?)?)))
}

/// The JSON document that is copied to Secrets Manager. It cannot be printed by accident.
#[derive(Clone, PartialEq)]
pub struct SecretCopy {
    /// Empty until [`SecretCopy::assign`], since only Secrets Manager can tell which version it is.
    pub version: String,
    fingerprint: String,
    document: String,
}

/// Tells documents apart. It would let anyone test guesses at their values, so it stays in memory.
pub fn fingerprint(owner: &Owner, document: &str) -> String {
    digest(&(owner, document), 32)
}

impl SecretCopy {
    fn of(owner: &Owner, values: &StringMap) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        let document = serde_json::json!(values).to_string();
        Some(Self { version: String::new(), fingerprint: fingerprint(owner, &document), document })
    }

    pub fn assign(&mut self, version: String, config: &mut Config) {
        config.copy_version = Some(version.clone());
        self.version = version;
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn reveal(&self) -> &str {
        &self.document
    }
}

impl fmt::Debug for SecretCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretCopy").field("version", &self.version).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub enum Unresolved {
    /// Only objects or keys are missing, which may yet be made.
    Missing(Problems),
    Invalid(Problems),
}

impl From<Unresolved> for Problems {
    fn from((Unresolved::Missing(problems) | Unresolved::Invalid(problems)): Unresolved) -> Self {
        problems
    }
}

#[derive(Default)]
struct Faults {
    missing: Problems,
    invalid: Problems,
}

impl Faults {
    fn or<T>(mut self, value: T) -> Result<T, Unresolved> {
        if self.invalid.0.is_empty() {
            return self.missing.or(value).map_err(Unresolved::Missing);
        }
        self.invalid.add_all(self.missing);
        Err(Unresolved::Invalid(self.invalid))
    }
}

/// One entry of `envFrom`, or of `env` if it has a `variable`.
struct Use<'a> {
    field: String,
    source: Source,
    optional: bool,
    prefix: &'a str,
    variable: Option<(&'a str, &'a str)>,
}

/// In the order in which later ones win.
fn uses(index: usize, container: &Container) -> Vec<Use<'_>> {
    let mut uses = Vec::new();
    for (at, from) in container.env_from.iter().enumerate() {
        for (kind, object) in [(SourceKind::ConfigMap, &from.config_map_ref), (SourceKind::Secret, &from.secret_ref)] {
            uses.extend(object.iter().map(|object| Use {
                field: format!("spec.containers[{index}].envFrom[{at}]"),
                source: (kind, object.name.clone()),
                optional: object.optional == Some(true),
                prefix: from.prefix.as_deref().unwrap_or_default(),
                variable: None,
            }));
        }
    }
    for (at, variable) in container.env.iter().enumerate() {
        let Some(from) = &variable.value_from else {
            continue;
        };
        for (kind, reference) in
            [(SourceKind::ConfigMap, &from.config_map_key_ref), (SourceKind::Secret, &from.secret_key_ref)]
        {
            uses.extend(reference.iter().map(|KeyReference { name, key, optional }| Use {
                field: format!("spec.containers[{index}].env[{at}]"),
                source: (kind, name.clone()),
                optional: *optional == Some(true),
                prefix: "",
                variable: Some((&variable.name, key)),
            }));
        }
    }
    uses
}

pub fn sources(spec: &EcsServiceSpec) -> BTreeSet<Source> {
    let uses = spec.containers.iter().enumerate().flat_map(|(index, container)| uses(index, container));
    let of_logins = client_secrets(&spec.routes).map(|(_, key)| (SourceKind::Secret, key.name.clone()));
    uses.map(|it| it.source).chain(of_logins).chain(files::volumes(spec).map(|it| it.source)).collect()
}

/// A digest of what changes a service without changing its generation. Secrets are no part of it, since it is public.
pub fn inputs_digest(found: &BTreeMap<Source, Arc<Data>>, annotations: Option<&StringMap>) -> Option<String> {
    let config_maps = found.iter().filter(|(source, _)| source.0 == SourceKind::ConfigMap);
    let with_binary = |data: &Data| {
        let binary = data.binary.iter().map(|(key, bytes)| (key.clone(), Some(files::encode(bytes))));
        BTreeMap::from_iter(data.values.clone().into_iter().chain(binary))
    };
    let config_maps = Vec::from_iter(config_maps.map(|(source, data)| (&source.1, with_binary(data))));
    let requests = [annotation::PROMOTE, annotation::ABORT, annotation::ROLLBACK_TO].map(|name| annotations?.get(name));
    (!config_maps.is_empty() || requests.iter().any(Option::is_some)).then(|| digest(&(config_maps, requests), 10))
}

/// `found` holds those of [`sources`] that exist.
pub fn resolve(
    owner: &Owner,
    spec: &EcsServiceSpec,
    found: &BTreeMap<Source, Arc<Data>>,
) -> Result<(Config, Option<SecretCopy>), Unresolved> {
    let mut faults = Faults::default();
    let mut config = Config::default();
    let mut copy = StringMap::new();
    let mut value_bytes = 0;
    for (index, container) in spec.containers.iter().enumerate() {
        for (variable, ((kind, object), key, value)) in variables(index, container, found, &mut faults) {
            let (map, value) = match kind {
                SourceKind::ConfigMap => {
                    // Prefixes can repeat a large value many times, so stop before copying them all.
                    value_bytes += value.len();
                    if value_bytes > task::MAX_BYTES {
                        return Err(Unresolved::Invalid(Problems::one("spec.containers", too_large())));
                    }
                    (&mut config.values, value.to_owned())
                }
                SourceKind::Secret => {
                    let key = key_in_copy(&object, key);
                    copy.entry(key.clone()).or_insert_with(|| value.to_owned());
                    (&mut config.copied, key)
                }
            };
            map.entry(container.name.clone()).or_default().insert(variable, value);
        }
    }
    for (number, content) in
        files::contents(spec, found, &mut faults.missing, &mut faults.invalid).into_iter().enumerate()
    {
        let (map, value) = match &content.source {
            (SourceKind::ConfigMap, _) => (&mut config.values, files::encode(content.bytes)),
            (SourceKind::Secret, object) => {
                let key = file_key_in_copy(object, &content.key);
                copy.insert(key.clone(), files::encode(content.bytes));
                (&mut config.copied, key)
            }
        };
        map.entry(files::WRITER.into()).or_default().insert(files::variable(number), value);
        config.files.push(content.file);
    }
    for (index, key) in client_secrets(&spec.routes).filter(|(_, key)| ClientSecret::of(key, found).is_none()) {
        let why = match found.contains_key(&(SourceKind::Secret, key.name.clone())) {
            true => format!("Secret {} has no text under the key {:?}", key.name, key.key),
            false => format!("Secret {} does not exist; create it", key.name),
        };
        faults.missing.add(format!("spec.routes[{index}].auth.oidc.clientSecret"), why);
    }
    let copy = SecretCopy::of(owner, &copy);
    if copy.as_ref().is_some_and(|copy| copy.document.len() > MAX_COPY_BYTES) {
        faults
            .invalid
            .add("spec.containers", format!("the Secrets' values exceed Secrets Manager's {MAX_COPY_BYTES} bytes"));
    }
    config.copy_version = copy.as_ref().map(|copy| copy.version.clone());
    faults.or((config, copy))
}

/// The copy with today's values of the keys that an earlier revision had, if all of them are still there.
pub fn copy_of_keys(
    owner: &Owner,
    spec: &EcsServiceSpec,
    copied: &BTreeMap<String, StringMap>,
    found: &BTreeMap<Source, Arc<Data>>,
) -> Option<SecretCopy> {
    let secrets = sources(spec).into_iter().filter(|source| source.0 == SourceKind::Secret);
    let mut values = StringMap::new();
    for source in secrets {
        let Some(data) = found.get(&source) else { continue };
        values
            .extend(data.values.iter().filter_map(|(key, value)| Some((key_in_copy(&source.1, key), value.clone()?))));
        values.extend(
            data.keys().filter_map(|key| Some((file_key_in_copy(&source.1, key), files::encode(data.bytes(key)?)))),
        );
    }
    let keys = copied.values().flat_map(StringMap::values);
    let copy: StringMap = keys.map(|key| Some((key.clone(), values.get(key)?.clone()))).collect::<Option<_>>()?;
    SecretCopy::of(owner, &copy)
}

/// No Secret's name has an underscore, so these cannot collide.
fn key_in_copy(secret: &str, key: &str) -> String {
    format!("{secret}_{key}")
}

/// No key has a plus sign.
fn file_key_in_copy(secret: &str, key: &str) -> String {
    format!("{}+base64", key_in_copy(secret, key))
}

fn too_large() -> String {
    format!(
        "the variables do not fit into a task definition, for which ECS allows {} bytes; move them to environmentFiles",
        task::MAX_BYTES
    )
}

/// The source, key and value of each variable that a source decides.
fn variables<'a>(
    index: usize,
    container: &'a Container,
    found: &'a BTreeMap<Source, Arc<Data>>,
    faults: &mut Faults,
) -> BTreeMap<String, (Source, &'a str, &'a str)> {
    let mut variables = BTreeMap::new();
    let mut name_bytes = 0;
    for Use { field, source, optional, prefix, variable } in uses(index, container) {
        let (kind, object) = &source;
        let Some(data) = found.get(&source) else {
            if !optional {
                faults.missing.add(field, format!("{kind} {object} does not exist; create it, or mark it optional"));
            }
            continue;
        };
        let selected = match variable {
            Some((name, key)) => Either::Left(std::iter::once((name.to_owned(), key))),
            None => Either::Right(data.values.keys().map(|key| (format!("{prefix}{key}"), key.as_str()))),
        };
        for (name, key) in selected {
            match data.values.get(key) {
                Some(Some(value)) => {
                    let bytes = name.len() + task::PER_VARIABLE;
                    if variables.insert(name, (source.clone(), key, value.as_str())).is_none() {
                        name_bytes += bytes;
                    }
                    if name_bytes > task::MAX_BYTES {
                        faults.invalid.add(field, too_large());
                        return BTreeMap::new();
                    }
                }
                Some(None) => {
                    faults.invalid.add(&field, format!("the key {key:?} of {kind} {object} is not UTF-8 text"))
                }
                None if optional => {}
                None => faults.missing.add(&field, format!("{kind} {object} has no key {key:?}")),
            }
        }
    }
    for variable in &container.env {
        let from = variable.value_from.as_ref();
        if from.is_none_or(|from| from.secret_key_ref.is_none() && from.config_map_key_ref.is_none()) {
            variables.remove(&variable.name);
        }
    }
    variables
}

//! What a workload gets from the outputs of its addons, which stay in Copilot's stack.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::workspace::{entries, read_file};
use crate::manifest::document::Node;

/// The keys of the outputs, by what Copilot does with each.
#[derive(Default)]
pub struct Addons {
    pub variables: Vec<String>,
    pub secrets: Vec<String>,
    pub security_groups: Vec<String>,
    pub has_templates: bool,
}

impl Addons {
    /// Copilot merges the templates, so an output may refer to a resource in another file.
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let mut templates = Vec::new();
        for file in entries(folder)?.iter().filter(|file| is_template(file)) {
            templates.extend(read_file(file)?.into_iter().map(|document| document.root));
        }
        let section = |name| templates.iter().filter_map(move |template| template.get(name)).flat_map(Node::fields);
        let type_behind = |output: &Node| {
            let logical_id = output.get("Value")?.get("Ref")?.text()?.trim();
            let (_, resource) = section("Resources").find(|(name, _)| name == logical_id)?;
            resource.get("Type")?.text()
        };
        let mut addons = Self { has_templates: !templates.is_empty(), ..Self::default() };
        for (key, output) in section("Outputs") {
            match type_behind(output) {
                Some("AWS::SecretsManager::Secret") => addons.secrets.push(key.clone()),
                // Copilot has attached it to the task role.
                Some("AWS::IAM::ManagedPolicy") => {}
                Some("AWS::EC2::SecurityGroup") => {
                    addons.security_groups.push(key.clone());
                    addons.variables.push(key.clone());
                }
                _ => addons.variables.push(key.clone()),
            }
        }
        Ok(addons)
    }
}

fn is_template(file: &Path) -> bool {
    let is_yaml = matches!(file.extension().and_then(OsStr::to_str), Some("yml" | "yaml"));
    is_yaml && file.file_stem().is_some_and(|stem| stem != "addons.parameters")
}

/// The variable that holds an output: `MyDDBTableName` is in `MY_DDB_TABLE_NAME`.
pub fn variable_name(key: &str) -> String {
    static WORD_ENDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        ["([a-z0-9])([A-Z])", "([A-Z0-9])([A-Z][a-z])"]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let separated = WORD_ENDS.iter().fold(key.to_owned(), |name, end| end.replace_all(&name, "${1}_${2}").into_owned());
    separated.to_uppercase()
}

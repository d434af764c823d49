//! The chart, rendered by Helm for an operator that runs in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use crate::api_server::Rule;
use crate::{Release, Scratch, tools};

/// What the chart's Pod is started with, and what its service account may do.
#[derive(Clone)]
pub struct RenderedChart {
    pub arguments: Vec<String>,
    pub rules: Arc<[Rule]>,
}

impl RenderedChart {
    /// Helm runs once for each set of values. It blocks, since a paused clock would jump while it was awaited.
    pub fn with(values: &Value) -> Result<Self> {
        static RENDERED: Mutex<BTreeMap<String, RenderedChart>> = Mutex::new(BTreeMap::new());
        let (mut rendered, values) = (RENDERED.lock(), values.to_string());
        if !rendered.contains_key(&values) {
            rendered.insert(values.clone(), Self::render(&values)?);
        }
        Ok(rendered[&values].clone())
    }

    fn render(values: &str) -> Result<Self> {
        // Its name is random, and must not use up numbers of a seeded test.
        let seed = fastrand::get_seed();
        let home = Scratch::new()?;
        fastrand::seed(seed);
        std::fs::write(home.join("values.json"), values)?;
        let output = tools::command("helm", &home)?
            .current_dir(tools::repository())
            .args(["template", Release::NAME, Release::CHART, "--namespace", Release::NAMESPACE])
            .args(["--show-only=templates/deployment.yaml", "--show-only=templates/rbac.yaml", "--values"])
            .arg(home.join("values.json"))
            .output()?;
        ensure!(output.status.success(), "helm failed: {}", String::from_utf8_lossy(&output.stderr));

        let (mut arguments, mut rules) = (Vec::new(), Vec::new());
        for mut object in serde_saphyr::from_multiple::<Value>(str::from_utf8(&output.stdout)?)? {
            if object["kind"] == "Deployment" {
                arguments = serde_json::from_value(object["spec"]["template"]["spec"]["containers"][0]["args"].take())?;
            } else if object["kind"] == "Role" || object["kind"] == "ClusterRole" {
                let namespace = object["metadata"]["namespace"].as_str().map(str::to_owned);
                let of_role: Vec<Rule> = serde_json::from_value(object["rules"].take())?;
                rules.extend(of_role.into_iter().map(|rule| Rule { namespace: namespace.clone(), ..rule }));
            }
        }
        Ok(Self { arguments, rules: rules.into() })
    }
}

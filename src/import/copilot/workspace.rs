//! Finds the files of a Copilot application.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use crate::import::notes::Notes;
use crate::manifest::document::{self, Dialect, Document, Node};
use crate::manifest::suggest::nearest;

#[derive(Default)]
pub struct Workspace {
    pub application: Option<String>,
    /// The manifest of the chosen environment. Early versions of Copilot wrote none.
    pub environment: Option<Document>,
    pub workloads: Vec<Document>,
    /// About the files that are not read.
    pub notes: Notes,
    other_environments: Vec<String>,
}

impl Workspace {
    pub fn read(paths: &[PathBuf], environment: &str) -> anyhow::Result<Self> {
        let mut workspace = Self::default();
        let mut files = Vec::new();
        for path in paths {
            files.extend(manifests_at(path)?);
        }
        let roots = files.iter().filter_map(|file| root_of(file)).unique().collect_vec();
        for root in &roots {
            files.extend(workspace.read_root(root, environment)?);
        }
        for file in files.iter().unique_by(|file| file.canonicalize().unwrap_or_else(|_| file.to_path_buf())) {
            let documents = read_file(file)?;
            ensure!(!documents.is_empty(), "{}: it is empty", file.display());
            for document in documents {
                workspace.add(document, environment)?;
            }
        }
        if workspace.environment.is_none() && !workspace.other_environments.is_empty() {
            let known = workspace.other_environments.iter().sorted().dedup().join(", ");
            bail!("the application has no environment called {environment:?}; give --copilot-env one of {known}");
        }
        Ok(workspace)
    }

    /// Reads what the workloads of a `copilot` folder share, and finds the environment's manifest.
    fn read_root(&mut self, root: &Path, environment: &str) -> anyhow::Result<Option<PathBuf>> {
        let summary = root.join(".workspace");
        if summary.is_file() {
            let documents = read_file(&summary)?;
            let name = documents.first().and_then(|document| document.root.get("application")?.text());
            if let Some((one, other)) = self.application.as_deref().zip(name).filter(|(one, other)| one != other) {
                bail!("the paths belong to two applications, {one} and {other}; import one at a time");
            }
            self.application = name.map(str::to_owned).or(self.application.take());
        }
        let pipelines = "the operator has no pipelines; build images in CI, and apply these manifests from there \
                         or with Argo CD or Flux";
        let unread = [
            ("pipelines", pipelines),
            ("pipeline.yml", pipelines),
            ("environments/addons", "they stay in Copilot's stack, and services go on reading their exports"),
            ("environments/overrides", "they are not run; repeat what they do to load balancers in loadBalancers"),
        ];
        for (name, why) in unread {
            if root.join(name).exists() {
                self.notes.not_carried(root.join(name).display(), why);
            }
        }
        let mut chosen = None;
        for folder in entries(&root.join("environments"))? {
            let Some(manifest) = manifest_in(&folder) else { continue };
            match folder.file_name().unwrap_or_default().to_string_lossy() {
                name if name == environment => chosen = Some(manifest),
                name => self.other_environments.push(name.into()),
            }
        }
        Ok(chosen)
    }

    fn add(&mut self, document: Document, environment: &str) -> anyhow::Result<()> {
        let text = |key| document.root.get(key).and_then(Node::text);
        match (text("type"), text("name")) {
            (Some("Environment"), Some(name)) if name != environment => self.other_environments.push(name.into()),
            (Some("Environment"), _) => self.environment = Some(document),
            (Some(given), _) if is_in_environments(&document.file) || nearest(given, ["Environment"]).is_some() => {
                let place = document::place(&document.file, document.root.locate("type"));
                bail!("{place}: type: {given:?} is not an environment's type; write Environment")
            }
            (Some(_), _) => self.workloads.push(document),
            (None, _) if document.root.get("stages").is_some() => {
                bail!("{}: this is a pipeline's manifest; name the folder that holds the workloads", document.file)
            }
            (None, _) => bail!("{}: it has no type, so it is not a Copilot manifest", document.file),
        }
        Ok(())
    }
}

/// CloudFormation's tags are kept, so that one in a manifest is not taken for plain text.
pub fn read_file(file: &Path) -> anyhow::Result<Vec<Document>> {
    let parse = |text: &str, format| document::parse(text, format, Dialect::Template);
    let (documents, findings) = document::read(&[file.into()], &mut io::stdin(), parse);
    match findings.first() {
        Some(finding) => bail!("{}: {}", finding.place(), finding.message),
        None => Ok(documents),
    }
}

/// What a folder holds, in order. One that is not there holds nothing.
pub fn entries(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed = fs::read_dir(folder).and_then(|entries| entries.map_ok(|entry| entry.path()).collect());
    let mut paths: Vec<PathBuf> = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

/// The folder of a manifest that stands where Copilot looks for it. Its addons and overrides are there too.
pub fn folder_of(manifest: &str) -> Option<&Path> {
    let path = Path::new(manifest);
    if path.file_stem()? == "manifest" { path.parent() } else { None }
}

/// Whether a manifest stands where Copilot looks for an environment's.
fn is_in_environments(manifest: &str) -> bool {
    let above = folder_of(manifest).and_then(Path::parent);
    above.is_some_and(|folder| folder.ends_with("environments")) && root_of(Path::new(manifest)).is_some()
}

fn manifests_at(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let inner = path.join("copilot");
    let folder = if inner.is_dir() { &inner } else { path };
    if let Some(manifest) = manifest_in(folder) {
        return Ok(vec![manifest]);
    }
    let manifests = entries(folder)?.iter().filter_map(|workload| manifest_in(workload)).collect_vec();
    ensure!(
        !manifests.is_empty(),
        "{}: no workload's manifest.yml is here; name the copilot folder, a workload's folder or a manifest",
        path.display()
    );
    Ok(manifests)
}

fn manifest_in(folder: &Path) -> Option<PathBuf> {
    ["manifest.yml", "manifest.yaml"].into_iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// The `copilot` folder that a manifest is in. That of an environment lies deepest, three levels down.
fn root_of(manifest: &Path) -> Option<PathBuf> {
    let is_root = |folder: &&Path| folder.join(".workspace").is_file() || folder.ends_with("copilot");
    let manifest = manifest.canonicalize().ok()?;
    let root = manifest.ancestors().skip(1).take(3).find(is_root)?;
    let here = env::current_dir().unwrap_or_default();
    Some(root.strip_prefix(here).unwrap_or(root).into())
}

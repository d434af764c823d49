//! Flags that several commands share.

use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct KubernetesFlags {
    /// The kubeconfig file [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long)]
    pub context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(long, short)]
    pub namespace: Option<String>,
}

/// It becomes part of names, paths and tags.
pub fn installation_id(text: &str) -> Result<String, String> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    Some(text.to_owned())
        .filter(|_| is_plain && text.len() <= 36)
        .ok_or_else(|| "give 1 to 36 letters, digits and ._-, starting with a letter or digit".into())
}

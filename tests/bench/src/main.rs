//! Measures what the simulator cannot: the release binary's memory and CPU, and OpenTofu's calls. Started by
//! `scripts/bench`; docs/scale.md has the method.

mod fleet;
mod opentofu;
mod operator;
mod scale;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Options {
    part: Part,
    /// The sizes of the fleets for `binary`
    #[arg(long, value_delimiter = ',', default_value = "500,5000", value_parser = clap::value_parser!(u16).range(1..=5000))]
    sizes: Vec<u16>,
    #[arg(long)]
    binary: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Memory and CPU as the fleet grows
    Binary,
    /// OpenTofu's calls to create, check, change and destroy 100 services
    Opentofu,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    match options.part {
        Part::Opentofu => opentofu::measure().await,
        Part::Binary => {
            for size in options.sizes {
                scale::measure(&options.binary, size.into()).await?;
            }
            Ok(())
        }
    }
}

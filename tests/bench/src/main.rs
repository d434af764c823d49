//! Measures the operator on fleets in the sandbox. Started by `scripts/bench`; docs/scale.md has the method.

mod calls;
mod chart;
mod edits;
mod fleet;
mod opentofu;
mod operator;
mod scale;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

const CALL_SIZES: [usize; 3] = [5, 25, 100];

#[derive(Parser)]
#[command(name = "scripts/bench", override_usage = "scripts/bench [OPTIONS] [PARTS]...")]
struct Options {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// The fleet sizes, in place of each part's own
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..=5000))]
    sizes: Vec<u16>,
    /// Where to write the chart of calls against fleet size, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
    #[arg(long, hide = true)]
    binary: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// AWS calls to create, check, change and destroy a fleet
    Calls,
    /// The same in OpenTofu
    Opentofu,
    /// Time, memory and the age of health as the fleet grows
    Scale,
    /// How soon an edit reaches ECS, alone and beside a hundred others
    Edits,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let sizes = |own: &[usize]| match options.sizes.as_slice() {
        [] => own.to_vec(),
        given => given.iter().map(|size| usize::from(*size)).collect(),
    };
    let (mut ours, mut peer) = (Vec::new(), Vec::new());
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Calls => ours = calls::measure_all(&options.binary, &sizes(&CALL_SIZES)).await?,
            Part::Opentofu => peer = opentofu::measure_all(&sizes(&CALL_SIZES)).await?,
            Part::Scale => {
                for size in sizes(&[50, 500, 5000]) {
                    scale::measure(&options.binary, size).await?;
                }
            }
            Part::Edits => {
                for size in sizes(&[1000]) {
                    edits::measure(&options.binary, size).await?;
                }
            }
        }
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::draw(&ours, &peer))?;
    }
    Ok(())
}

//! The same fleet in OpenTofu, against the same AWS without its rate limits.

use anyhow::{Result, ensure};
use sandbox::aws::Aws;
use sandbox::{Process, Scratch, tools};

use crate::fleet::until;

const SIZE: usize = 100;

pub async fn measure() -> Result<()> {
    let (aws, folder) = (Aws::start().await?, Scratch::new()?);
    aws.configure(|settings| settings.watch_traffic = false);
    std::fs::write(folder.join("baseline.tf"), include_str!("../baseline.tf"))?;
    let tofu = async |arguments: &[&str]| {
        let (before, mut command) = (aws.mark(), tools::command("tofu", &folder)?);
        command.current_dir(&*folder).args(arguments).args(["-input=false", "-no-color"]);
        // It mostly waits. This only shortens the run.
        command.env("TF_CLI_ARGS_apply", "-parallelism=50").env("TF_CLI_ARGS_destroy", "-parallelism=50");
        command
            .env("TF_VAR_n", SIZE.to_string())
            .env("TF_VAR_endpoint", aws.endpoint())
            .env("AWS_ENDPOINT_URL", aws.endpoint());
        let mut process = Process::spawn(&mut command, &folder.join("tofu.log"))?;
        let status = until("OpenTofu", async || Ok(process.exit_status())).await?;
        ensure!(aws.violations().is_empty(), "{}", aws.violations().join("\n"));
        ensure!(status.success(), "tofu {arguments:?} failed:\n{}", process.log_tail(30));
        anyhow::Ok(aws.calls_since(before).len())
    };
    tofu(&["init", &tools::tofu_plugin_flag()?]).await?;
    let new_image = "-var=image=example.invalid/web:2";
    println!("\n## OpenTofu's calls for each of {SIZE} services\n");
    for (phase, arguments) in [
        ("Create", &["apply", "-auto-approve"][..]),
        ("Drift check", &["plan"]),
        ("New image", &["apply", "-auto-approve", new_image]),
        ("Destroy", &["destroy", "-auto-approve", new_image]),
    ] {
        println!("{phase}: {:.2}", tofu(arguments).await? as f64 / SIZE as f64);
    }
    Ok(())
}

//! moto, an emulator of AWS by other people, with which one test compares ours.

use anyhow::Result;

use crate::{Port, Process, Scratch, tools};

pub struct Moto {
    _process: Process,
    port: Port,
    _scratch: Scratch,
}

impl Moto {
    pub async fn start() -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let mut command = tools::command("moto_server", &scratch)?;
        command
            .args(["-H", "127.0.0.1", "-p", &port.number().to_string()])
            .env("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        let mut process = Process::spawn(&mut command, &scratch.join("moto.log"))?;
        let probe = || port.answers("/moto-api/");
        process.wait_until_ready("moto", probe).await?;
        Ok(Self { _process: process, port, _scratch: scratch })
    }

    pub fn url(&self) -> String {
        self.port.http_url()
    }
}

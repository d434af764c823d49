//! Child processes that cannot outlive this one.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;
pub use rustix::process::Signal;
use tokio::io::AsyncWriteExt;

/// Generous, because several servers may be starting at once on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// Runs a shell script when this process ends, however it ends, unless dropped before.
///
/// Destructors do not run for statics or on a signal, but the kernel always closes our pipes.
pub(crate) struct Lifeline(Child);

impl Lifeline {
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "lifeline"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the Ctrl-C that it has to clean up after.
            .process_group(0)
            .spawn()
            .context("starting sh")?;
        Ok(Self(shell))
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A long-running child whose output goes to a file. Killed on drop, and when this process ends.
pub struct Process {
    child: Child,
    log: PathBuf,
    /// Gone once the child has been reaped, after which its id may be another process's.
    lifeline: Option<Lifeline>,
}

impl Process {
    /// Starts `command`, appending both of its output streams to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let child = command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(0)
            .spawn()
            .with_context(|| format!("starting {}", command.get_program().display()))?;
        let mut process = Self { child, log: log.to_owned(), lifeline: None };
        let id = process.id().to_string();
        process.lifeline = Some(Lifeline::new(r#"kill -KILL "$1""#, id)?);
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self, lines: usize) -> String {
        let log = self.log();
        let all: Vec<_> = log.lines().collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        self.lifeline = None;
        Some(status)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        ensure!(self.exit_status().is_none(), "the process has exited");
        let pid = Pid::from_child(&self.child);
        Ok(rustix::process::kill_process(pid, signal)?)
    }

    /// Kills it without warning. It is gone when this returns.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.lifeline = None;
        let _ = self.child.wait();
    }

    pub async fn wait(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.exit_status() {
                return Ok(status);
            }
            ensure!(Instant::now() < deadline, "the process did not exit");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Polls `probe` until it passes. Fails with the end of the log if the process exits first.
    pub async fn wait_until_ready<F>(&mut self, name: &str, probe: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = bool>,
    {
        let deadline = Instant::now() + PATIENCE;
        while tokio::time::timeout(Duration::from_secs(10), probe()).await != Ok(true) {
            if let Some(status) = self.exit_status() {
                bail!("{name} ended with {status}:\n{}", self.log_tail(30));
            }
            if Instant::now() > deadline {
                bail!("{name} did not become ready:\n{}", self.log_tail(30));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, if the command succeeded.
    pub fn checked(self) -> Result<String> {
        ensure!(self.code == Some(0), "{self}");
        Ok(self.stdout)
    }

    /// Standard output. Panics unless the command succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "{self}");
        self.stdout
    }

    /// Standard error. Panics if the command succeeded.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.code != Some(0), "expected a failure, but {self}");
        self.stderr
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => writeln!(f, "`{}` exited with {code}", self.command)?,
            None => writeln!(f, "`{}` was killed", self.command)?,
        }
        write!(f, "{}{}", self.stdout, self.stderr)
    }
}

/// Runs `command` to its end with `input` on its standard input.
pub async fn run(command: Command, input: &str) -> Result<Output> {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    let shown = Vec::from_iter(words.map(OsStr::to_string_lossy)).join(" ");

    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("starting `{shown}`"))?;
    let mut stdin = child.stdin.take().context("no standard input")?;
    // A command may exit without reading its input; its status tells the story.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let finish = tokio::time::timeout(PATIENCE, child.wait_with_output());
    let (_, output) = tokio::join!(feed, finish);
    let output = output.with_context(|| format!("`{shown}` did not finish"))??;
    Ok(Output {
        command: shown,
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scratch;

    #[tokio::test]
    async fn a_child_is_killed_when_its_lifeline_is_cut() -> Result<()> {
        use std::os::unix::process::ExitStatusExt;

        let scratch = Scratch::new()?;
        let mut process = Process::spawn(Command::new("sleep").arg("600"), &scratch.join("log"))?;
        assert_eq!(process.exit_status(), None);

        // What the kernel does when this process dies.
        drop(process.lifeline.as_mut().unwrap().0.stdin.take());

        assert_eq!(process.wait().await?.signal(), Some(Signal::KILL.as_raw()));
        Ok(())
    }

    #[tokio::test]
    async fn a_server_that_exits_early_is_reported_with_its_log() -> Result<()> {
        let scratch = Scratch::new()?;
        let mut command = Command::new("sh");
        command.args(["-c", "echo port in use >&2; exit 3"]);
        let mut process = Process::spawn(&mut command, &scratch.join("log"))?;

        let outcome = process.wait_until_ready("it", || async { false }).await;

        assert!(outcome.unwrap_err().to_string().contains("port in use"));
        Ok(())
    }
}

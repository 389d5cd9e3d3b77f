//! The agent as a child process.

use std::fs;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::machine::Machine;

/// Polls until `check` gives a value, and fails the test if that takes too long.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster-agent"));
    command.env_clear();
    command
}

/// `run` on a tree, polling quickly unless the caller passes `--interval`.
pub fn run(machine: &Machine, aggregator: &str) -> Command {
    let mut command = command();
    command.args(["run", "--aggregator", aggregator, "--root"]).arg(machine.0.path());
    command.env("MUSTER_INTERVAL", "50ms");
    command
}

pub struct Agent {
    child: Child,
    log: NamedTempFile,
}

impl Agent {
    pub fn start(machine: &Machine, aggregator: &str) -> Self {
        Self::spawn(&mut run(machine, aggregator))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(text, || fs::read_to_string(&self.log).unwrap().contains(text).then_some(()));
    }

    pub fn terminate(mut self) -> ExitStatus {
        kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM).unwrap();
        eventually("the agent to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprint!("{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

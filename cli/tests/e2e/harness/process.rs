//! Runs a program, to its end or in the background.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::{fs, thread};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

/// How a program ended.
#[derive(Debug)]
#[must_use]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Expects success, and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    /// Expects success, and gives stdout as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Expects this exit code, and each of `phrases` on stderr.
    #[track_caller]
    pub fn fails(self, code: i32, phrases: &[&str]) {
        let stderr = self.exits(code).stderr;
        for phrase in phrases {
            assert!(stderr.contains(phrase), "{phrase:?} is not in: {stderr}");
        }
    }
}

pub fn run(command: &mut Command, input: &str) -> Outcome {
    Background::with_input(command, input).wait()
}

/// A running program. It is killed when dropped, or when the thread that started it ends.
pub struct Background {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self::with_input(command, "")
    }

    fn with_input(command: &mut Command, input: &str) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        // SAFETY: the closure makes one async-signal-safe system call.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?))
        };
        Self { name: format!("{command:?}"), child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits until it prints `text`, on stdout or stderr.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(&format!("{} prints {text:?}", self.name), || {
            let ended = self.child.try_wait().unwrap();
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(found || ended.is_none(), "it ended before printing {text:?}: {ended:?}");
            found
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Waits until it ends.
    pub fn wait(&mut self) -> Outcome {
        eventually(&format!("{} ends", self.name), || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Outcome { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- {}\n{}{}", self.name, self.stdout(), self.stderr());
        }
    }
}

//! A child process that cannot outlive this one.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getppid};

/// Postgres's "fast shutdown": roll back, write a checkpoint and exit.
pub(crate) const CLEAN_STOP: Signal = Signal::SIGINT;
/// Postgres's "immediate shutdown": the next start has to replay the log.
pub(crate) const IMMEDIATE_STOP: Signal = Signal::SIGQUIT;
const STOP_TIME: Duration = Duration::from_secs(30);

/// Polls `check` until it gives a value or `limit` has passed.
pub(crate) fn wait_for<T>(limit: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        match check() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

pub(crate) struct Process {
    child: Child,
    /// The kernel signals a child when the *thread* that spawned it ends, so that thread waits
    /// until this is dropped.
    _keeps_spawner: mpsc::Sender<()>,
}

impl Process {
    /// The child and all its descendants hold `inherited` open, under the same number.
    pub fn spawn(mut command: Command, inherited: OwnedFd) -> io::Result<Self> {
        let parent = getpid();
        let tie_to_parent = move || {
            fcntl(&inherited, FcntlArg::F_SETFD(FdFlag::empty()))?;
            set_pdeathsig(CLEAN_STOP)?;
            if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        };
        // SAFETY: the closure makes only async-signal-safe system calls, and does not allocate.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(tie_to_parent)
        };
        // Out of reach of Ctrl-C, so that the parent decides the order of stopping.
        command.process_group(0);

        let (send_child, child) = mpsc::channel();
        let (_keeps_spawner, released) = mpsc::channel();
        thread::Builder::new().name("postgres-parent".into()).spawn(move || {
            let child = command.spawn();
            drop(command);
            let _ = send_child.send(child);
            let _ = released.recv();
        })?;
        Ok(Self { child: child.recv().map_err(io::Error::other)??, _keeps_spawner })
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub fn stop(&mut self, first: Signal) {
        for signal in [first, IMMEDIATE_STOP, Signal::SIGKILL] {
            if self.exit_status().is_some() {
                return;
            }
            let _ = kill(Pid::from_raw(self.child.id() as i32), signal);
            wait_for(STOP_TIME, || self.exit_status());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop(CLEAN_STOP);
    }
}

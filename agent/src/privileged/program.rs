//! Runs a program with a deadline, and a bound on what it may say.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::host::Look;

const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const MOST_OUTPUT: usize = 64 << 10;
const STEP_MILLIS: u16 = 20;

/// Those that were killed and have yet to end, as on a hung disk. Each keeps its command from running again.
static DYING: Mutex<Vec<(String, Child)>> = Mutex::new(Vec::new());

pub struct Answer {
    pub code: i32,
    pub output: String,
    pub complaint: String,
}

pub fn find(look: &Look, name: &str) -> Option<PathBuf> {
    let places = SEARCH_PATH
        .split(':')
        .map(|dir| look.host.root.locate("", &format!("{}/{name}", &dir[1..])));
    places.flatten().find(|path| path.is_file())
}

pub fn run(program: &Path, arguments: &[&str], limit: Duration) -> Result<Answer, String> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .env("PATH", SEARCH_PATH)
        .env("LC_ALL", "C")
        .current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let (name, dying) =
        (format!("{command:?}"), || DYING.lock().unwrap_or_else(PoisonError::into_inner));
    let too_slow = || format!("no answer within {}", humantime::format_duration(limit));
    dying().retain_mut(|(_, child)| matches!(child.try_wait(), Ok(None)));
    if dying().iter().any(|(other, _)| *other == name) {
        return Err(too_slow());
    }

    let mut child = command.spawn().map_err(|error| format!("cannot run it: {error}"))?;
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut streams = pipes.map(|pipe| Stream { pipe: pipe.map(File::from), kept: Vec::new() });
    let deadline = Instant::now() + limit;
    let status = loop {
        let status = child.try_wait().map_err(|error| error.to_string())?;
        let [output, complaint] = &mut streams;
        let has_read = output.read_some() | complaint.read_some();
        // What it has left running may hold its pipes, and write for ever.
        let is_drained = !has_read || output.kept.len() + complaint.kept.len() >= MOST_OUTPUT;
        if status.is_some() && is_drained || Instant::now() > deadline {
            break status;
        }
        let open = streams.iter().filter_map(|stream| stream.pipe.as_ref());
        let _ = poll(
            &mut Vec::from_iter(open.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN))),
            STEP_MILLIS,
        );
    };
    if status.is_none() || streams.iter().any(|stream| stream.pipe.is_some()) {
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    }
    let Some(status) = status else {
        dying().push((name, child));
        return Err(too_slow());
    };
    let [output, complaint] =
        streams.map(|stream| String::from_utf8_lossy(&stream.kept).into_owned());
    Ok(Answer { code: status.code().ok_or(format!("it ended with {status}"))?, output, complaint })
}

struct Stream {
    pipe: Option<File>,
    kept: Vec<u8>,
}

impl Stream {
    /// Never waits. Returns whether there was anything.
    fn read_some(&mut self) -> bool {
        let Some(pipe) = &mut self.pipe else { return false };
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], 0u16) != Ok(1) {
            return false;
        }
        let mut buffer = [0; 8192];
        let length = pipe.read(&mut buffer).unwrap_or(0);
        self.kept.extend_from_slice(&buffer[..length.min(MOST_OUTPUT - self.kept.len())]);
        self.pipe.take_if(|_| length == 0);
        length > 0
    }
}

/// Its first line that says anything.
pub fn first_line(text: &str) -> &str {
    text.lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim())
        .find(|it| !it.is_empty())
        .unwrap_or("")
}

//! Results go to stdout through `out!` and `outln!`; everything else goes to stderr.
//!
//! A failed write never panics and never interrupts a command, so `muster apply | head -1` still
//! applies everything.

use std::fmt::{Arguments, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Result, bail};
use clap::builder::styling::{AnsiColor, Style};
use muster_model::text::printable;

macro_rules! out {
    ($($format:tt)*) => { $crate::console::write(format_args!($($format)*)) };
}

macro_rules! outln {
    () => { out!("\n") };
    ($($format:tt)*) => { out!("{}\n", format_args!($($format)*)) };
}

static WRITE_FAILURE: OnceLock<io::Error> = OnceLock::new();
static SHOWS_PROGRESS: AtomicBool = AtomicBool::new(false);
static CAN_REDRAW: LazyLock<bool> = LazyLock::new(|| {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
});

/// Says how long work is going, on a terminal only, in a line that any other output replaces.
pub fn progress(message: impl Display) {
    if *CAN_REDRAW {
        SHOWS_PROGRESS.store(true, Ordering::Relaxed);
        let _ = write!(io::stderr(), "\r{}\x1b[K", printable(&message.to_string()));
    }
}

fn end_progress() {
    if SHOWS_PROGRESS.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
}

pub fn write(text: Arguments) {
    end_progress();
    // Formatted first, since stdout makes a system call for each piece that holds a newline.
    let text = muster_terminal::for_stdout(text.to_string());
    if let Err(error) = io::stdout().write_all(text.as_bytes()) {
        let _ = WRITE_FAILURE.set(error);
    }
}

/// Sends a last line that has no line break yet.
pub fn flush() {
    if let Err(error) = io::stdout().flush() {
        let _ = WRITE_FAILURE.set(error);
    }
}

/// Whether nobody reads the results any more, so that a list or a watch may as well end.
pub fn is_closed() -> bool {
    WRITE_FAILURE.get().is_some()
}

/// Fails if results were lost, unless their reader just left.
pub fn finish() -> Result<()> {
    end_progress();
    flush();
    match WRITE_FAILURE.get() {
        Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the output: {error}")
        }
        _ => Ok(()),
    }
}

pub fn note(message: impl Display) {
    tell(Style::new(), "", message);
}

pub fn warn(message: impl Display) {
    tell(AnsiColor::Yellow.on_default().bold(), "warning: ", message);
}

pub fn warn_if_stale(is_stale: bool) {
    if is_stale {
        warn("the aggregator cannot reach its database, so this may be out of date");
    }
}

pub fn error(message: impl Display) {
    tell(AnsiColor::Red.on_default().bold(), "error: ", message);
}

fn tell(style: Style, prefix: &str, message: impl Display) {
    end_progress();
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(anstream::stderr(), "{style}{prefix}{style:#}{}", lines.join("\n"));
}

/// Fails unless a person at the terminal agrees to `question`, or already has with `--yes`.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        bail!("{question} There is no terminal to ask on, so add --yes to go ahead");
    }
    end_progress();
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("cancelled; nothing was changed");
    }
    Ok(())
}

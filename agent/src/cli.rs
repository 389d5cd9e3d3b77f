//! The command line.

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use muster_terminal::{IS_FOR_TERMINAL, for_stdout};

use crate::host::Target;
use crate::{Error, daemon, join, lldp, privileged, scanner, summary};

/// Finds out what this machine is, and keeps Muster's aggregator told.
#[derive(Parser)]
#[command(name = "muster-agent", version)]
#[command(after_help = "Examples:\n  muster-agent scan\n  muster-agent run --aggregator hub:7447")]
enum Command {
    /// Report this machine to an aggregator, and every change to it, until stopped
    #[command(after_help = "Example:\n  muster-agent run --aggregator hub:7447 --name kube04")]
    Run(daemon::Options),
    /// Enrol this machine with a secured aggregator, once, before `run`
    Join(join::Options),
    /// Run the health checks that need root, and leave what they find for `run`, until stopped
    #[command(after_help = "Example:\n  muster-agent checks --check-interval 1m")]
    Checks(privileged::Options),
    /// Listen for switches' LLDP frames, and leave what they say for `run`, until stopped
    #[command(after_help = "Example:\n  muster-agent lldp")]
    Lldp(lldp::Options),
    /// Print this machine's inventory
    #[command(
        after_help = "Examples:\n  muster-agent scan\n  muster-agent scan --root capture/ -o json"
    )]
    Scan {
        #[command(flatten)]
        target: Target,
        /// Print the whole inventory in this format, instead of a summary
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
}

/// The whole `muster-agent` program. `args` starts with the program's name.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    share_one_heap();
    let outcome = match Command::try_parse_from(args).map_err(muster_settings::explain_bad_value) {
        Ok(Command::Run(options)) => daemon::run(options),
        Ok(Command::Join(options)) => join::run(options),
        Ok(Command::Checks(options)) => privileged::run(options),
        Ok(Command::Lldp(options)) => lldp::run(&options),
        Ok(Command::Scan { target, output }) => scan(&target, output),
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    outcome.map_or_else(
        |error| {
            log!("{error}");
            ExitCode::from(if matches!(error, Error::NoAggregator) { 2 } else { 1 })
        },
        |()| ExitCode::SUCCESS,
    )
}

/// By default glibc gives each thread a heap of its own, which it grows a page at a time.
#[allow(unsafe_code)]
fn share_one_heap() {
    // SAFETY: this only sets a limit of the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}

fn scan(target: &Target, format: Option<Format>) -> Result<(), Error> {
    let found = scanner::scan_once(target)?;
    let mut out = BufWriter::with_capacity(1 << 14, io::stdout().lock());
    let written = match format {
        Some(Format::Json) if *IS_FOR_TERMINAL => serde_json::to_string_pretty(&found)
            .map_err(Into::into)
            .and_then(|json| out.write_all(for_stdout(json).as_bytes())),
        Some(Format::Json) => serde_json::to_writer_pretty(&mut out, &found).map_err(Into::into),
        None => out.write_all(for_stdout(summary::lines(&found.inventory).join("\n")).as_bytes()),
    };
    match written.and_then(|()| writeln!(out)).and_then(|()| out.flush()) {
        Err(source) if source.kind() != ErrorKind::BrokenPipe => {
            Err(Error::System { action: "write the inventory", source })
        }
        _ => Ok(()),
    }
}

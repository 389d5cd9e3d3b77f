//! A run's directory, where its parts leave their logs.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

#[derive(Clone)]
pub struct Logbook {
    pub directory: PathBuf,
    /// The faults, what the agents saw, and how each process ended.
    run: Arc<File>,
}

impl Logbook {
    pub fn open(directory: &Path) -> Result<Self> {
        let run = File::options().create(true).append(true).open(directory.join("run.log"))?;
        Ok(Self { directory: directory.into(), run: run.into() })
    }

    /// With the time of day, as the aggregators and Postgres give it.
    pub fn note(&self, what: impl Display) {
        let line = format!("{} {what}\n", humantime::format_rfc3339_millis(SystemTime::now()));
        let _ = (&*self.run).write_all(line.as_bytes());
    }
}

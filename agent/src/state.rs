//! What the agent remembers across restarts. It works without any of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{collections::BTreeMap, io};

use crate::Error;
use crate::host::Root;

const LARGEST_RECORD: usize = 1 << 20;

/// Small named records, kept in memory and in a directory if there is one.
#[derive(Default)]
pub struct StateDir {
    path: Option<PathBuf>,
    records: Mutex<BTreeMap<&'static str, Vec<u8>>>,
}

impl StateDir {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = fs::create_dir_all(path)
            .and_then(|()| path.canonicalize())
            .map_err(|source| Error::StateDir { path: path.into(), source })?;
        Ok(Self { path: Some(path), ..Self::default() })
    }

    /// A record, or nothing if there is none.
    pub fn load(&self, name: &'static str) -> Vec<u8> {
        let records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        let remembered = records.get(name).cloned();
        drop(records);
        let stored = || {
            let (dir, mut record) = (self.path.as_ref()?.to_str()?, Vec::new());
            Root::LIVE.files().read(dir, name, LARGEST_RECORD, &mut record).ok().map(|()| record)
        };
        remembered.or_else(stored).unwrap_or_default()
    }

    pub fn store(&self, name: &'static str, record: Vec<u8>) {
        if self.load(name) == record {
            return;
        }
        if let Some(path) = &self.path
            && let Err(error) = replace(&path.join(name), &record)
        {
            log!("cannot write {name} in {}: {error}", path.display());
        }
        self.records.lock().unwrap_or_else(PoisonError::into_inner).insert(name, record);
    }
}

fn replace(path: &Path, record: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, record)?;
    fs::rename(draft, path)
}

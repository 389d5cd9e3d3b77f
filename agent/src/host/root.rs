//! The live file system, or a captured tree that stands in for it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::Files;
use crate::Error;

pub struct Root {
    tree: Option<PathBuf>,
}

impl Root {
    pub const LIVE: Self = Self { tree: None };

    pub fn captured(tree: &Path) -> Result<Self, Error> {
        let refuse = |source| Error::Root { path: tree.into(), source };
        fs::read_dir(tree).map_err(refuse)?;
        // A mistyped directory would otherwise be reported as a machine with no hardware.
        if !["sys", "proc", "etc"].iter().any(|name| tree.join(name).is_dir()) {
            return Err(refuse(io::Error::other("it holds no sys, proc or etc directory")));
        }
        Ok(Self { tree: Some(tree.into()) })
    }

    pub fn is_live(&self) -> bool {
        self.tree.is_none()
    }

    /// For a batch of reads. It holds directories open, so it is not for keeping.
    pub fn files(&self) -> Files<'_> {
        Files::new(self)
    }

    /// The path by which this process reaches a file of the machine.
    pub fn locate(&self, base: &str, path: &str) -> io::Result<PathBuf> {
        match self.tree {
            None => Ok(self.on_disk(base).join(path)),
            Some(_) => Ok(self.on_disk(&self.files().resolve(base, path)?)),
        }
    }

    /// Like [`Self::locate`], for a path that holds no links.
    pub(super) fn on_disk(&self, resolved: &str) -> PathBuf {
        self.tree.as_deref().unwrap_or(Path::new("/")).join(resolved.trim_start_matches('/'))
    }
}

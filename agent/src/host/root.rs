//! The live file system, where it is or mounted into a container, or a captured tree.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::Files;
use crate::Error;

pub struct Root {
    tree: Option<PathBuf>,
    is_live: bool,
}

impl Root {
    pub const LIVE: Self = Self { tree: None, is_live: true };

    pub fn captured(tree: &Path) -> Result<Self, Error> {
        let refuse = |source| Error::Root { path: tree.into(), source };
        fs::read_dir(tree).map_err(refuse)?;
        // A mistyped directory would otherwise be reported as a machine with no hardware.
        if !["sys", "proc", "etc"].iter().any(|name| tree.join(name).is_dir()) {
            return Err(refuse(io::Error::other("it holds no sys, proc or etc directory")));
        }
        Ok(Self::of_tree(tree))
    }

    /// Any directory, in which links stay inside.
    pub fn of_tree(tree: &Path) -> Self {
        Self { tree: Some(tree.into()), is_live: false }
    }

    /// This machine's files, as a container has them. Its own `/proc` tells all that is needed of
    /// the machine, and the host's would open other processes to it.
    pub fn mounted(tree: &Path) -> Result<Self, Error> {
        let refuse = |source| Error::HostRoot { path: tree.into(), source };
        fs::read_dir(tree.join("sys")).map_err(refuse)?;
        Ok(Self { tree: Some(tree.into()), is_live: true })
    }

    /// Whether these are the files of the machine that this process runs on.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Whether the kernel may be left to follow links.
    pub(super) fn is_top(&self) -> bool {
        self.tree.is_none()
    }

    /// Whether a path without links lies beside the tree, and not in it.
    pub(super) fn is_apart(&self, resolved: &str) -> bool {
        self.is_live
            && !self.is_top()
            && resolved.split('/').find(|it| !it.is_empty()) == Some("proc")
    }

    /// The same place, from a base that lies where it does.
    pub(super) fn rebase<'p>(&self, base: &'p str, path: &'p str) -> (&'p str, &'p str) {
        let rest = path.strip_prefix("proc/").filter(|_| base.is_empty() && self.is_apart(path));
        rest.map_or((base, path), |rest| ("/proc", rest))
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
        let tree = self.tree.as_deref().filter(|_| !self.is_apart(resolved));
        tree.unwrap_or(Path::new("/")).join(resolved.trim_start_matches('/'))
    }
}

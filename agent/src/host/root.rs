//! Bounded reads of the live file system or of a captured tree.
//!
//! Paths are absolute as the machine sees them, with "" for its root. Each call takes a `base`
//! that holds no links, and a path below it that may.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::libc;

use crate::Error;

const MOST_LINKS: u32 = 40;
const MOST_ENTRIES: usize = 65_536;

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

    /// Follows every link, as the kernel would if the tree were the root.
    pub fn resolve(&self, base: &str, path: &str) -> io::Result<String> {
        let mut resolved = base.to_owned();
        self.walk(&mut resolved, path, &mut 0)?;
        Ok(resolved)
    }

    fn walk(&self, resolved: &mut String, path: &str, links: &mut u32) -> io::Result<()> {
        if path.starts_with('/') {
            resolved.clear();
        }
        // The target of a link in the kernel's own sysfs holds no further links.
        let is_plain = *links > 0 && self.is_live() && resolved.starts_with("/sys/");
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                resolved.truncate(resolved.rfind('/').unwrap_or(0));
                continue;
            }
            let parent = resolved.len();
            resolved.extend(["/", name]);
            if is_plain {
                continue;
            }
            match fs::read_link(self.on_disk(resolved)) {
                Ok(_) if *links == MOST_LINKS => {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                Ok(target) => {
                    *links += 1;
                    resolved.truncate(parent);
                    self.walk(resolved, &target.to_string_lossy(), links)?;
                }
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn on_disk(&self, resolved: &str) -> PathBuf {
        self.tree.as_deref().unwrap_or(Path::new("/")).join(resolved.trim_start_matches('/'))
    }

    /// The path by which this process reaches a file of the machine.
    pub fn locate(&self, base: &str, path: &str) -> io::Result<PathBuf> {
        match self.tree {
            None => Ok(self.on_disk(base).join(path)),
            Some(_) => Ok(self.on_disk(&self.resolve(base, path)?)),
        }
    }

    pub fn metadata(&self, base: &str, path: &str) -> io::Result<fs::Metadata> {
        fs::metadata(self.locate(base, path)?)
    }

    /// Where the link `name` in `base` points, whether or not anything is there.
    pub fn link_target(&self, base: &str, name: &str) -> io::Result<PathBuf> {
        fs::read_link(self.on_disk(base).join(name))
    }

    /// At most the first `limit` bytes of a file.
    pub fn head(&self, base: &str, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        // Without O_NONBLOCK, opening a FIFO waits for a writer.
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(self.locate(base, path)?)?;
        let mut bytes = Vec::with_capacity(limit.min(4096));
        (&file).take(limit as u64).read_to_end(&mut bytes)?;
        if bytes.is_empty() && !file.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Ok(bytes)
    }

    /// A whole file of at most `limit` bytes.
    pub fn read(&self, base: &str, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let bytes = self.head(base, path, limit + 1)?;
        if bytes.len() > limit {
            return Err(io::Error::new(ErrorKind::FileTooLarge, format!("over {limit} bytes")));
        }
        Ok(bytes)
    }

    /// The names in a directory, sorted.
    pub fn list(&self, base: &str, path: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.locate(base, path)?)? {
            if names.len() == MOST_ENTRIES {
                return Err(io::Error::other(format!("over {MOST_ENTRIES} entries")));
            }
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.sort_unstable();
        Ok(names)
    }
}

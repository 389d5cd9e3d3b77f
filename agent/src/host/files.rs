//! Bounded reads of a machine's files, in few system calls.
//!
//! Paths are absolute as the machine sees them, with "" for its root. Each call takes a `base`
//! that holds no links, and a path below it that may. The latest bases are kept open, because in
//! sysfs the kernel spends more on walking a path than on reading the file.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::{Errno, read, retry_on_intr};

use super::Root;

const MOST_LINKS: u32 = 40;
const MOST_ENTRIES: usize = 65_536;
const MOST_OPEN_DIRS: usize = 8;
/// The smallest page, which is as much as sysfs gives at one read.
const PAGE: usize = 4096;

const PLACE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// Without NONBLOCK, opening a FIFO waits for a writer.
const CONTENT: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub struct Files<'a> {
    root: &'a Root,
    /// By path, with the latest used last.
    open_dirs: RefCell<Vec<(String, OwnedFd)>>,
}

/// A name in a directory.
pub struct Entry {
    pub name: String,
    /// Whether it is known to be a directory, and so no link.
    pub is_dir: bool,
}

impl<'a> Files<'a> {
    pub(super) fn new(root: &'a Root) -> Self {
        Self { root, open_dirs: RefCell::default() }
    }

    fn in_dir<T>(
        &self,
        base: &str,
        action: impl FnOnce(BorrowedFd) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let mut dirs = self.open_dirs.borrow_mut();
        if let Some(index) = dirs.iter().rposition(|(path, _)| path == base) {
            dirs[index..].rotate_left(1);
        } else {
            let above = dirs.iter().filter_map(|(path, dir)| {
                Some((base.strip_prefix(path.as_str())?.strip_prefix('/')?, dir))
            });
            let above = above.filter(|_| !self.root.is_apart(base));
            let dir = match above.min_by_key(|(rest, _)| rest.len()) {
                Some((rest, dir)) => fs::openat(dir, rest, PLACE, Mode::empty()),
                None => fs::open(self.root.on_disk(base), PLACE, Mode::empty()),
            }?;
            remember(&mut dirs, base.to_owned(), dir);
        }
        dirs.last().map_or(Err(Errno::BADF), |(_, dir)| action(dir.as_fd()))
    }

    /// Opens a path if it holds no link. `None` also where the kernel is too old to tell.
    fn open_direct(&self, base: &str, path: &str, flags: OFlags) -> Option<Result<OwnedFd, Errno>> {
        let only_down = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        match self.in_dir(base, |dir| fs::openat2(dir, path, flags, Mode::empty(), only_down)) {
            Ok(file) => Some(Ok(file)),
            Err(error @ (Errno::NOENT | Errno::NOTDIR)) => Some(Err(error)),
            Err(_) => None,
        }
    }

    fn open(&self, base: &str, path: &str, flags: OFlags) -> Result<OwnedFd, Errno> {
        let (base, path) = self.root.rebase(base, path);
        if self.root.is_top() {
            return self.in_dir(base, |dir| fs::openat(dir, path, flags, Mode::empty()));
        }
        self.open_direct(base, path, flags).unwrap_or_else(|| {
            let mut resolved = base.to_owned();
            self.walk(&mut resolved, path, &mut 0)?;
            fs::open(self.root.on_disk(&resolved), flags, Mode::empty())
        })
    }

    /// Follows every link, as the kernel would if the tree were the root.
    pub fn resolve(&self, base: &str, path: &str) -> io::Result<String> {
        let (base, path) = self.root.rebase(base, path);
        let mut resolved = String::with_capacity(base.len() + path.len() + 64);
        resolved.push_str(base);
        self.walk(&mut resolved, path, &mut 0)?;
        Ok(resolved)
    }

    fn walk(&self, resolved: &mut String, path: &str, links: &mut u32) -> Result<(), Errno> {
        if path.starts_with('/') {
            resolved.clear();
        }
        // The target of a link in the kernel's own sysfs holds no further links.
        let is_plain = *links > 0 && self.root.is_live() && resolved.starts_with("/sys/");
        let (mut rest, mut may_leap) = (path, !is_plain);
        while !rest.is_empty() {
            let (name, after) = rest.split_once('/').unwrap_or((rest, ""));
            match name {
                "" | "." => {}
                ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
                _ if is_plain => resolved.extend(["/", name]),
                _ if std::mem::take(&mut may_leap) && self.leap(resolved, rest)? => return Ok(()),
                _ => match self.read_link(resolved, name) {
                    Ok(_) if *links == MOST_LINKS => return Err(Errno::LOOP),
                    Ok(target) => {
                        *links += 1;
                        self.walk(resolved, &target, links)?;
                    }
                    Err(Errno::INVAL) => resolved.extend(["/", name]),
                    Err(error) => return Err(error),
                },
            }
            rest = after;
        }
        Ok(())
    }

    /// Walks several names in one call, if none of them is a link.
    fn leap(&self, resolved: &mut String, path: &str) -> Result<bool, Errno> {
        if !path.contains('/') || path.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Ok(false);
        }
        let Some(dir) = self.open_direct(resolved, path, PLACE).transpose()? else {
            return Ok(false);
        };
        resolved.extend(["/", path]);
        remember(&mut self.open_dirs.borrow_mut(), resolved.clone(), dir);
        Ok(true)
    }

    fn read_link(&self, base: &str, name: &str) -> Result<String, Errno> {
        let mut buffer = [MaybeUninit::uninit(); PAGE];
        let (target, _) = self.in_dir(base, |dir| fs::readlinkat_raw(dir, name, &mut buffer))?;
        Ok(String::from_utf8_lossy(target).into_owned())
    }

    /// Where the link `name` in `base` points, whether or not anything is there.
    pub fn link_target(&self, base: &str, name: &str) -> io::Result<String> {
        match name.rsplit_once('/').filter(|_| !self.root.is_top()) {
            Some((dir, name)) => Ok(self.read_link(&self.resolve(base, dir)?, name)?),
            None => Ok(self.read_link(base, name)?),
        }
    }

    pub fn status(&self, base: &str, path: &str) -> io::Result<Stat> {
        Ok(match self.root.is_top() {
            true => self.in_dir(base, |dir| fs::statat(dir, path, AtFlags::empty()))?,
            false => fs::fstat(self.open(base, path, PLACE)?)?,
        })
    }

    /// Replaces `bytes` with at most the first `limit` of a file.
    pub fn head(
        &self,
        base: &str,
        path: &str,
        limit: usize,
        bytes: &mut Vec<u8>,
    ) -> io::Result<()> {
        let file = self.open(base, path, CONTENT)?;
        // Elsewhere, as in procfs, a short read may be followed by more.
        let is_sysfs = base.starts_with("/sys") || base.is_empty() && path.starts_with("sys/");
        bytes.clear();
        while bytes.len() < limit {
            bytes.reserve(PAGE);
            let count = retry_on_intr(|| read(&file, spare_capacity(bytes)))?;
            if count == 0 || is_sysfs && count < PAGE {
                break;
            }
        }
        bytes.truncate(limit);
        if bytes.is_empty() && !FileType::from_raw_mode(fs::fstat(&file)?.st_mode).is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Ok(())
    }

    /// Replaces `bytes` with a whole file of at most `limit` bytes.
    pub fn read(
        &self,
        base: &str,
        path: &str,
        limit: usize,
        bytes: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.head(base, path, limit + 1, bytes)?;
        if bytes.len() > limit {
            return Err(io::Error::new(ErrorKind::FileTooLarge, format!("over {limit} bytes")));
        }
        Ok(())
    }

    /// What a directory holds, sorted by name.
    pub fn list(&self, base: &str, path: &str) -> io::Result<Vec<Entry>> {
        let dir = self.open(base, path, CONTENT | OFlags::DIRECTORY)?;
        let mut buffer = [MaybeUninit::uninit(); 2 * PAGE];
        let (mut listing, mut entries) = (RawDir::new(dir, &mut buffer), Vec::new());
        while let Some(entry) = listing.next().transpose()? {
            if entries.len() == MOST_ENTRIES {
                return Err(io::Error::other(format!("over {MOST_ENTRIES} entries")));
            }
            let name = entry.file_name().to_string_lossy();
            if !matches!(&*name, "." | "..") {
                entries.push(Entry { name: name.into_owned(), is_dir: entry.file_type().is_dir() });
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }
}

fn remember(open_dirs: &mut Vec<(String, OwnedFd)>, path: String, dir: OwnedFd) {
    if open_dirs.len() == MOST_OPEN_DIRS {
        open_dirs.remove(0);
    }
    open_dirs.push((path, dir));
}

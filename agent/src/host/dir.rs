//! A directory of the machine, and the ways in which probes read from it.

use std::io::{self, ErrorKind};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use muster_terminal::is_unsafe;
use nix::libc;
use rustix::fs::FileType;

use super::files::{Entry, Files};
use super::look::{Need, Read};
use super::{Fault, Look};

/// A sysfs attribute fills at most a page, and the largest pages are of this size.
const LARGEST_SMALL_FILE: usize = 65_536;
const LONGEST_TEXT: usize = 1024;

pub struct Dir<'a> {
    look: &'a Look<'a>,
    /// The name under which it was found.
    pub name: String,
    /// Its path with every link followed, such as "/sys/devices/pci0000:00/0000:00:03.0".
    pub path: String,
}

impl<'a> Dir<'a> {
    pub(super) fn new(look: &'a Look<'a>, name: String, path: String) -> Self {
        Self { look, name, path }
    }

    fn files(&self) -> &Files<'a> {
        &self.look.files
    }

    fn path_of(&self, path: &str) -> String {
        [&self.path, "/", path].concat()
    }

    fn settle<T>(
        &self,
        (operation, path): (&str, &str),
        need: Need,
        answer: io::Result<impl AsRef<str>>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let read = Read { operation, base: &self.path, path };
        match answer {
            Ok(text) => self.look.settle(&read, need, Ok(text.as_ref()), &parse),
            Err(error) => self.look.settle(&read, need, Err(error), &parse),
        }
    }

    fn small_file<T>(
        &self,
        path: &str,
        need: Need,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let mut bytes = self.look.buffer.take();
        let outcome = self.files().read(&self.path, path, LARGEST_SMALL_FILE, &mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let value = self.settle(("read", path), need, outcome.map(|()| unpadded(&text)), parse);
        self.look.buffer.set(bytes);
        value
    }

    /// A small file that may be absent, trimmed. `parse` gives `None` for garbled content.
    pub fn parsed<T>(&self, path: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.small_file(path, Need::Optional, parse)
    }

    /// Like [`Self::parsed`], for a file whose absence is a fault.
    pub fn required<T>(&self, path: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.small_file(path, Need::Required, parse)
    }

    /// Like [`Self::parsed`], for a file that does not go away once it has been there.
    pub fn lasting<T>(&self, path: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.small_file(path, Need::Lasting, parse)
    }

    pub fn number<T: FromStr>(&self, path: &str) -> Option<T> {
        self.parsed(path, |text| text.parse().ok())
    }

    /// A yes or no, as sysfs and module parameters spell it.
    pub fn switch(&self, path: &str) -> Option<bool> {
        self.parsed(path, |text| match text {
            "1" | "Y" => Some(true),
            "0" | "N" => Some(false),
            _ => None,
        })
    }

    /// Text that no label depends on; empty if unknown.
    pub fn detail(&self, path: &str) -> String {
        self.look.detail(|| self.parsed(path, line)).unwrap_or_default()
    }

    /// The last part of a link's target, such as the name of a driver.
    pub fn link(&self, name: &str) -> Option<String> {
        let target = self.files().link_target(&self.path, name);
        let answer = target.map(|path| tidy(last_name(path.trim_end_matches('/'))));
        self.settle(("link", name), Need::Optional, answer, |name| Some(name.to_owned()))
    }

    pub fn has(&self, path: &str) -> bool {
        let answer = self.files().status(&self.path, path).map(|_| "");
        self.settle(("stat", path), Need::Optional, answer, |_| Some(())).is_some()
    }

    /// The size of a regular file; `None` for anything else.
    pub fn file_size(&self, path: &str) -> Option<u64> {
        let answer = self.files().status(&self.path, path).and_then(|found| {
            let is_file = FileType::from_raw_mode(found.st_mode).is_file();
            is_file.then(|| found.st_size.to_string()).ok_or(ErrorKind::NotFound.into())
        });
        self.settle(("size", path), Need::Optional, answer, |size| size.parse().ok())
    }

    /// How long ago a file was written.
    pub fn age(&self, path: &str) -> Option<Duration> {
        let written = u64::try_from(self.files().status(&self.path, path).ok()?.st_mtime).ok()?;
        Some(SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_sub(Duration::from_secs(written)))
    }

    /// A directory below this one. A link that dangles or loops leads to none.
    pub fn dir(&self, path: &str) -> Option<Self> {
        let answer = match self.files().resolve(&self.path, path) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return None,
            answer => answer,
        };
        let name = tidy(last_name(path));
        let path = self.settle(("dir", path), Need::Optional, answer, |path| Some(path.into()))?;
        Some(Self::new(self.look, name, path))
    }

    /// The names in this directory, sorted.
    pub fn names(&self) -> Vec<String> {
        self.entries().into_iter().map(|entry| entry.name).collect()
    }

    fn entries(&self) -> Vec<Entry> {
        let listing = self.files().list(&self.path, ".");
        let answer = listing.as_ref().map_err(copy).map(|entries| {
            entries.iter().flat_map(|entry| [entry.name.as_str(), "/"]).collect::<String>()
        });
        let is_listed = listing.is_ok();
        let recall = |names: &str| {
            let names = names.split_terminator('/').filter(|_| !is_listed);
            Some(names.map(|name| Entry { name: name.into(), is_dir: false }).collect())
        };
        let recalled = self.settle(("list", "."), Need::Optional, answer, recall);
        listing.ok().or(recalled).unwrap_or_default()
    }

    fn child(&self, Entry { name, is_dir }: &Entry) -> Option<Self> {
        match is_dir {
            true => Some(Self::new(self.look, tidy(name), self.path_of(name))),
            false => self.dir(name),
        }
    }

    /// The directories in `path` whose names start with `prefix`, sorted by name.
    pub fn children(&self, path: &str, prefix: &str) -> Vec<Self> {
        let Some(parent) = self.dir(path) else { return Vec::new() };
        let entries = parent.entries().into_iter().filter(|entry| entry.name.starts_with(prefix));
        entries.filter_map(|entry| parent.child(&entry)).collect()
    }

    /// The devices that a section is made of, less those whose names are not `wanted`.
    pub fn devices(&self, path: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<Self>, Fault> {
        let devices = self.devices_if_any(path, wanted)?;
        if devices.is_empty() && !self.has(path) {
            self.look.mark_gap(&Fault::new(&self.path_of(path), "no such directory"));
        }
        Ok(devices)
    }

    /// Like [`Self::devices`], for a directory that a kernel may be built without.
    pub fn devices_if_any(
        &self,
        path: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>, Fault> {
        let listing = self.files().resolve(&self.path, path).and_then(|resolved| {
            let entries = self.files().list(&resolved, ".")?;
            Ok((Self::new(self.look, String::new(), resolved), entries))
        });
        let listing = self.look.essential(&self.path_of(path), listing)?;
        let Some((parent, entries)) = listing else { return Ok(Vec::new()) };
        let entries = entries.iter().filter(|entry| wanted(&entry.name));
        Ok(entries.filter_map(|entry| parent.child(entry)).collect())
    }

    /// A file that a section is made of. `None` means that it has never been there.
    pub fn document(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, Fault> {
        let mut bytes = Vec::new();
        let outcome = self.files().read(&self.path, path, limit, &mut bytes);
        self.look.essential(&self.path_of(path), outcome.map(|()| bytes))
    }

    /// The start of such a file, as text.
    pub fn opening(&self, path: &str, limit: usize) -> Result<Option<String>, Fault> {
        let mut bytes = self.look.buffer.take();
        let outcome = self.files().head(&self.path, path, limit, &mut bytes);
        let text = outcome.map(|()| String::from_utf8_lossy(&bytes).into_owned());
        self.look.buffer.set(bytes);
        self.look.essential(&self.path_of(path), text)
    }
}

fn unpadded(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'))
}

fn last_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn copy(error: &io::Error) -> io::Error {
    let described = || io::Error::new(error.kind(), error.to_string());
    error.raw_os_error().map_or_else(described, io::Error::from_raw_os_error)
}

/// Accepts a line of text, which may be empty.
pub fn line(text: &str) -> Option<String> {
    (text.len() <= LONGEST_TEXT).then(|| tidy(text))
}

/// Text that is safe for a terminal and for Postgres: trimmed, bounded, no control characters.
pub fn tidy(text: &str) -> String {
    if text.len() <= LONGEST_TEXT && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.to_owned();
    }
    let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    let text = text.trim_matches(|c: char| c.is_whitespace() || is_unsafe(c));
    if text.contains(is_unsafe) { text.replace(is_unsafe, " ") } else { text.to_owned() }
}

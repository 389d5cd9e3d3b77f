//! A directory of the machine, and the ways in which probes read from it.

use std::io::{self, ErrorKind};
use std::str::FromStr;

use nix::libc;

use super::look::Need;
use super::{Fault, Look, Root};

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

    fn root(&self) -> &Root {
        &self.look.host.root
    }

    fn path_of(&self, path: &str) -> String {
        [&self.path, "/", path].concat()
    }

    fn settle<T>(
        &self,
        (operation, path): (&str, &str),
        need: Need,
        answer: io::Result<String>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.look.settle((operation, &self.path_of(path)), need, answer, parse)
    }

    fn small_file<T>(
        &self,
        path: &str,
        need: Need,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let answer = self.root().read(&self.path, path, LARGEST_SMALL_FILE).map(|bytes| {
            let is_padding = |c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}');
            String::from_utf8_lossy(&bytes).trim_matches(is_padding).to_owned()
        });
        self.settle(("read", path), need, answer, parse)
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
        let target = self.root().link_target(&self.path, name);
        let answer =
            target.map(|path| tidy(&path.file_name().unwrap_or_default().to_string_lossy()));
        self.settle(("link", name), Need::Optional, answer, |name| Some(name.to_owned()))
    }

    pub fn has(&self, path: &str) -> bool {
        let answer = self.root().metadata(&self.path, path).map(|_| String::new());
        self.settle(("stat", path), Need::Optional, answer, |_| Some(())).is_some()
    }

    /// The size of a regular file; `None` for anything else.
    pub fn file_size(&self, path: &str) -> Option<u64> {
        let answer = self.root().metadata(&self.path, path).and_then(|found| {
            found.is_file().then(|| found.len().to_string()).ok_or(ErrorKind::NotFound.into())
        });
        self.settle(("size", path), Need::Optional, answer, |size| size.parse().ok())
    }

    /// A directory below this one. A link that dangles or loops leads to none.
    pub fn dir(&self, path: &str) -> Option<Self> {
        let answer = match self.root().resolve(&self.path, path) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return None,
            answer => answer,
        };
        let name = tidy(path.rsplit('/').next().unwrap_or(path));
        let path = self.settle(("dir", path), Need::Optional, answer, |path| Some(path.into()))?;
        Some(Self::new(self.look, name, path))
    }

    /// The names in this directory, sorted.
    pub fn names(&self) -> Vec<String> {
        let answer = self.root().list(&self.path, ".").map(|names| names.join("/"));
        let split = |names: &str| Some(names.split_terminator('/').map(String::from).collect());
        self.settle(("list", "."), Need::Optional, answer, split).unwrap_or_default()
    }

    /// The directories in `path` whose names start with `prefix`, sorted by name.
    pub fn children(&self, path: &str, prefix: &str) -> Vec<Self> {
        let Some(parent) = self.dir(path) else { return Vec::new() };
        let names = parent.names().into_iter().filter(|name| name.starts_with(prefix));
        names.filter_map(|name| parent.dir(&name)).collect()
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
        let listing = self.root().list(&self.path, path);
        let names = self.look.essential(&self.path_of(path), listing)?;
        let Some((names, parent)) = names.zip(self.dir(path)) else { return Ok(Vec::new()) };
        Ok(names.iter().filter(|name| wanted(name)).filter_map(|name| parent.dir(name)).collect())
    }

    /// A file that a section is made of. `None` means that it has never been there.
    pub fn document(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, Fault> {
        self.look.essential(&self.path_of(path), self.root().read(&self.path, path, limit))
    }

    /// The start of such a file, as text.
    pub fn opening(&self, path: &str, limit: usize) -> Result<Option<String>, Fault> {
        let head = self.root().head(&self.path, path, limit);
        let text = head.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        self.look.essential(&self.path_of(path), text)
    }
}

/// Accepts a line of text, which may be empty.
pub fn line(text: &str) -> Option<String> {
    (text.len() <= LONGEST_TEXT).then(|| tidy(text))
}

/// Text that is safe for a terminal and for Postgres: trimmed, bounded, no control characters.
pub fn tidy(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    let text = text.trim_matches(|c: char| c.is_whitespace() || is_unsafe(c));
    if text.contains(is_unsafe) { text.replace(is_unsafe, " ") } else { text.to_owned() }
}

//! One run of one probe, and the rule that "could not look" is not "not there".
//!
//! A small file that cannot be read or understood keeps the value that it had at the previous run.
//! If it had none, the section has a *gap*, which the uplink fills from what the aggregator holds.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::io::{self, ErrorKind};
use std::time::Duration;

use nix::libc;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::files::Files;
use super::{Dir, Host, tidy};

const MOST_NOTES: usize = 20;

/// Why a probe could not look.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {reason}")]
pub struct Fault {
    path: String,
    reason: String,
}

impl Fault {
    pub fn new(path: &str, reason: impl Display) -> Self {
        Self { path: tidy(path), reason: reason.to_string() }
    }
}

/// The last good answer of each read that a probe made, by a hash of the read.
#[derive(Default)]
pub struct Memory(FxHashMap<u64, Answer>);

#[derive(Default)]
struct Answer {
    text: Box<str>,
    /// Whether the run that is under way has made this read.
    is_current: bool,
}

impl Memory {
    fn store(&mut self, key: u64, text: &str) {
        let answer = self.0.entry(key).or_default();
        answer.is_current = true;
        if *answer.text != *text {
            answer.text = text.into();
        }
    }

    fn recall(&mut self, key: u64) -> Option<Box<str>> {
        let answer = self.0.get_mut(&key)?;
        answer.is_current = true;
        Some(answer.text.clone())
    }
}

/// One read of a small file, a link or a directory.
#[derive(Hash)]
pub(super) struct Read<'a> {
    pub operation: &'a str,
    pub base: &'a str,
    pub path: &'a str,
}

/// What a probe has to say beside its section.
#[derive(Default)]
pub struct Remarks {
    pub notes: BTreeSet<String>,
    /// The paths that could not be read, for which the section may lack what labels depend on.
    pub gaps: Vec<String>,
    /// When the section may change without any event.
    pub rescan_after: Option<Duration>,
}

/// What it means when a read gives nothing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// Every such device has the file, so its absence is a fault.
    Required,
    /// Old kernels lack the file, but it does not come and go.
    Lasting,
    /// Its absence is a fact.
    Optional,
}

pub struct Look<'a> {
    pub host: &'a Host,
    pub(super) files: Files<'a>,
    /// Lent to each small read.
    pub(super) buffer: Cell<Vec<u8>>,
    memory: RefCell<Memory>,
    remarks: RefCell<Remarks>,
    last_fault: Cell<Option<String>>,
}

impl<'a> Look<'a> {
    pub fn new(host: &'a Host, before: Memory) -> Self {
        let (buffer, remarks, last_fault) = Default::default();
        Self { host, files: host.root.files(), buffer, memory: before.into(), remarks, last_fault }
    }

    /// Ends the run. After a failure, which may have cut it short, nothing is forgotten.
    pub fn finish(&self, succeeded: bool) -> (Memory, Remarks) {
        let mut memory = self.memory.take();
        memory.0.retain(|_, answer| std::mem::take(&mut answer.is_current) || !succeeded);
        (memory, self.remarks.take())
    }

    pub fn root(&'a self) -> Dir<'a> {
        Dir::new(self, String::new(), String::new())
    }

    pub fn note(&self, note: String) {
        let notes = &mut self.remarks.borrow_mut().notes;
        if notes.len() < MOST_NOTES {
            notes.insert(note);
        }
    }

    pub fn mark_gap(&self, fault: &Fault) {
        self.remarks.borrow_mut().gaps.push(fault.path.clone());
    }

    /// Notes a fault that leaves a gap.
    pub fn admit(&self, fault: &Fault) {
        self.mark_gap(fault);
        self.note(fault.to_string());
    }

    pub fn rescan_after(&self, wait: Duration) {
        let earliest = &mut self.remarks.borrow_mut().rescan_after;
        *earliest = Some(earliest.map_or(wait, |earliest| earliest.min(wait)));
    }

    /// Reads something that no label depends on, so that a fault in it leaves no gap.
    pub fn detail<T>(&self, read: impl FnOnce() -> T) -> T {
        let (gaps, fault) = (self.remarks.borrow().gaps.len(), self.last_fault.take());
        let value = read();
        self.remarks.borrow_mut().gaps.truncate(gaps);
        self.last_fault.set(fault);
        value
    }

    /// A number that can be measured only at times: `measured`, or else the last that was.
    pub fn last_known(&self, what: &str, path: &str, measured: Option<u32>) -> Option<u32> {
        let (key, mut memory) = (key((what, path)), self.memory.borrow_mut());
        let number = measured.or_else(|| memory.recall(key)?.parse().ok())?;
        memory.store(key, &number.to_string());
        Some(number)
    }

    /// Reads something, and tells of a fault on the way even if memory made up for it.
    pub fn checked<T>(&self, read: impl FnOnce() -> T) -> (T, Option<String>) {
        self.last_fault.take();
        (read(), self.last_fault.take())
    }

    /// Judges a read that the probe cannot do without. `None` means that it was never there.
    pub(super) fn essential<T>(
        &self,
        path: &str,
        answer: io::Result<T>,
    ) -> Result<Option<T>, Fault> {
        let key = key(("essential", path));
        match answer {
            Ok(value) => {
                self.memory.borrow_mut().store(key, "");
                Ok(Some(value))
            }
            Err(error) if is_absence(&error) && self.is_new(key) => Ok(None),
            Err(error) => Err(Fault::new(path, error)),
        }
    }

    /// Passes on whether something is there, but fails if it has been there and is gone.
    pub fn still(&self, what: &str, is_there: bool) -> Result<bool, Fault> {
        let gone = || io::Error::new(ErrorKind::NotFound, "it is gone");
        Ok(self.essential(what, is_there.then_some(()).ok_or_else(gone))?.is_some())
    }

    fn is_new(&self, key: u64) -> bool {
        !self.memory.borrow().0.contains_key(&key)
    }

    /// Judges a small read, falling back on its last good answer.
    pub(super) fn settle<T>(
        &self,
        read: &Read,
        need: Need,
        answer: io::Result<&str>,
        parse: &dyn Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let error = match answer {
            Ok(text) => match parse(text) {
                Some(value) => {
                    self.memory.borrow_mut().store(key(read), text);
                    return Some(value);
                }
                None => io::Error::other("unexpected content"),
            },
            Err(error) => error,
        };
        parse(&self.last_answer(read, need, &error)?)
    }

    fn last_answer(&self, read: &Read, need: Need, error: &io::Error) -> Option<Box<str>> {
        let may_be_absent =
            need == Need::Optional || need == Need::Lasting && self.is_new(key(read));
        if may_be_absent && is_absence(error) {
            return None;
        }
        let fault = Fault::new(&[read.base, "/", read.path].concat(), error);
        self.last_fault.set(Some(fault.to_string()));
        let last = self.memory.borrow_mut().recall(key(read));
        match last {
            Some(_) => self.note(format!("{fault}; keeping its last value")),
            None => self.admit(&fault),
        }
        last
    }
}

fn key(read: impl Hash) -> u64 {
    FxBuildHasher.hash_one(read)
}

/// Whether an error is the kernel's way to say that there is no such thing. Drivers answer EINVAL
/// and the like for an attribute that does not apply, such as the speed of a link that is down.
fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EOPNOTSUPP | libc::ENODATA))
}

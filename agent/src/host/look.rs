//! One run of one probe, and the rule that "could not look" is not "not there".
//!
//! A small file that cannot be read or understood keeps the value that it had at the previous run.
//! If it had none, the section has a *gap*, and must not replace one from a run that saw more.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::time::Duration;

use nix::libc;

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
pub struct Memory(HashMap<u64, Box<str>>);

/// What a probe has to say beside its section.
#[derive(Default)]
pub struct Remarks {
    pub notes: BTreeSet<String>,
    /// Why the section may lack something that labels depend on.
    pub gap: Option<String>,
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
    before: Memory,
    seen: RefCell<Memory>,
    remarks: RefCell<Remarks>,
    last_fault: Cell<Option<String>>,
}

impl<'a> Look<'a> {
    pub fn new(host: &'a Host, before: Memory) -> Self {
        let (seen, remarks, last_fault) = Default::default();
        Self { host, before, seen, remarks, last_fault }
    }

    /// Ends the run. After a failure, which may have cut it short, nothing is forgotten.
    pub fn finish(mut self, succeeded: bool) -> (Memory, Remarks) {
        let seen = self.seen.into_inner();
        if succeeded {
            return (seen, self.remarks.into_inner());
        }
        self.before.0.extend(seen.0);
        (self.before, self.remarks.into_inner())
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

    pub fn mark_gap(&self, why: &dyn Display) {
        self.remarks.borrow_mut().gap.get_or_insert_with(|| why.to_string());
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
        let (gap, fault) = (self.remarks.borrow_mut().gap.take(), self.last_fault.take());
        let value = read();
        self.remarks.borrow_mut().gap = gap;
        self.last_fault.set(fault);
        value
    }

    /// A number that can be measured only at times: `measured`, or else the last that was.
    pub fn last_known(&self, what: &str, path: &str, measured: Option<u32>) -> Option<u32> {
        let key = key(what, path);
        let number = measured.or_else(|| self.before.0.get(&key)?.parse().ok())?;
        self.seen.borrow_mut().0.insert(key, number.to_string().into());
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
        let key = key("essential", path);
        match answer {
            Ok(value) => {
                self.seen.borrow_mut().0.insert(key, Box::default());
                Ok(Some(value))
            }
            Err(error) if is_absence(&error) && !self.before.0.contains_key(&key) => Ok(None),
            Err(error) => Err(Fault::new(path, error)),
        }
    }

    /// Passes on whether something is there, but fails if it has been there and is gone.
    pub fn still(&self, what: &str, is_there: bool) -> Result<bool, Fault> {
        let gone = || io::Error::new(ErrorKind::NotFound, "it is gone");
        Ok(self.essential(what, is_there.then_some(()).ok_or_else(gone))?.is_some())
    }

    /// Judges a small read, falling back on its last good answer.
    pub(super) fn settle<T>(
        &self,
        (operation, path): (&str, &str),
        need: Need,
        answer: io::Result<String>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let key = key(operation, path);
        let is_new = !self.before.0.contains_key(&key);
        let error = match answer {
            Ok(text) => match parse(&text) {
                Some(value) => {
                    self.seen.borrow_mut().0.insert(key, text.into());
                    return Some(value);
                }
                None => io::Error::other("unexpected content"),
            },
            Err(error) if need == Need::Optional && is_absence(&error) => return None,
            Err(error) if need == Need::Lasting && is_absence(&error) && is_new => return None,
            Err(error) => error,
        };
        let fault = Fault::new(path, &error);
        self.last_fault.set(Some(fault.to_string()));
        let Some(last) = self.before.0.get(&key) else {
            self.admit(&fault);
            return None;
        };
        self.note(format!("{fault}; keeping its last value"));
        self.seen.borrow_mut().0.insert(key, last.clone());
        parse(last)
    }
}

fn key(operation: &str, path: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (operation, path).hash(&mut hasher);
    hasher.finish()
}

/// Whether an error is the kernel's way to say that there is no such thing. Drivers answer EINVAL
/// and the like for an attribute that does not apply, such as the speed of a link that is down.
fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EOPNOTSUPP | libc::ENODATA))
}

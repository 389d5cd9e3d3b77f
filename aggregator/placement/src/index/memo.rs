//! What recent queries found out about each block of nodes.
//!
//! Binds come in runs of like pods, and each changes one block. An index shares its memos with its
//! clones: a finding is used only where the block's stamp is the one that it was made under, so a
//! memo can change how long an answer takes, and nothing else.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No two states of a block get the same, in any clone.
pub(super) type Stamp = u64;
const NO_STAMP: Stamp = Stamp::MAX;
/// Each takes under a byte for each node.
const MOST_KEPT: usize = 32;

#[derive(Clone)]
struct Findings<Subject, Finding> {
    subject: Subject,
    asker: u64,
    stamps: Vec<Stamp>,
    by_block: Vec<Option<Finding>>,
}

impl<Subject, Finding> Findings<Subject, Finding> {
    fn none(subject: Subject) -> Self {
        Self { subject, asker: 0, stamps: Vec::new(), by_block: Vec::new() }
    }
}

/// The findings last used come first.
pub(crate) struct Memo<Subject, Finding>(Mutex<VecDeque<Findings<Subject, Finding>>>);

impl<Subject, Finding> Default for Memo<Subject, Finding> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Subject, Finding> fmt::Debug for Memo<Subject, Finding> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}

impl<Subject: Copy + Eq, Finding: Copy> Memo<Subject, Finding> {
    /// Takes the findings out, so that no query waits for another.
    ///
    /// They hold for anyone who asks about the subject. But each asker leaves those that are of use
    /// to it, so it has its own, which start as a copy of another's.
    pub(super) fn lend(
        &self,
        subject: Subject,
        asker: u64,
        stamps: &[Stamp],
    ) -> Loan<'_, Subject, Finding> {
        let mut all = self.lock();
        let mut findings = Self::take(&mut all, subject, asker)
            .or_else(|| all.iter().find(|findings| findings.subject == subject).cloned())
            .unwrap_or_else(|| Findings::none(subject));
        drop(all);
        findings.asker = asker;
        findings.stamps.resize(stamps.len(), NO_STAMP);
        findings.by_block.resize(stamps.len(), None);
        for (block, (old, new)) in findings.stamps.iter_mut().zip(stamps).enumerate() {
            if old != new {
                (*old, findings.by_block[block]) = (*new, None);
            }
        }
        Loan { memo: self, findings }
    }

    fn take(
        all: &mut VecDeque<Findings<Subject, Finding>>,
        subject: Subject,
        asker: u64,
    ) -> Option<Findings<Subject, Finding>> {
        all.remove(all.iter().position(|it| it.asker == asker && it.subject == subject)?)
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Findings<Subject, Finding>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One subject's findings by block, which go back to the memo when this is dropped.
pub(crate) struct Loan<'a, Subject: Copy + Eq, Finding: Copy> {
    memo: &'a Memo<Subject, Finding>,
    findings: Findings<Subject, Finding>,
}

impl<Subject: Copy + Eq, Finding: Copy> Loan<'_, Subject, Finding> {
    /// Forgets a block's finding, and keeps any later one from other queries.
    pub fn make_private(&mut self, block: usize) {
        (self.findings.stamps[block], self.findings.by_block[block]) = (NO_STAMP, None);
    }
}

impl<Subject: Copy + Eq, Finding: Copy> Deref for Loan<'_, Subject, Finding> {
    type Target = [Option<Finding>];

    fn deref(&self) -> &Self::Target {
        &self.findings.by_block
    }
}

impl<Subject: Copy + Eq, Finding: Copy> DerefMut for Loan<'_, Subject, Finding> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.findings.by_block
    }
}

impl<Subject: Copy + Eq, Finding: Copy> Drop for Loan<'_, Subject, Finding> {
    fn drop(&mut self) {
        let none = Findings::none(self.findings.subject);
        let (findings, mut all) = (std::mem::replace(&mut self.findings, none), self.memo.lock());
        Memo::take(&mut all, findings.subject, findings.asker);
        all.truncate(MOST_KEPT - 1);
        all.push_front(findings);
    }
}

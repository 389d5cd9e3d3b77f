//! Holds back a change that would disrupt too much of the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::{Duration, Instant};

use muster_model::ArcStr;

const WINDOW: Duration = Duration::from_secs(600);
/// A share never comes to fewer Nodes than this.
const FEW: usize = 5;
/// A change reaches Nodes one by one. Waiting for a lull sees all of it before any of it is made.
const LULL_AFTER_FEW: Duration = Duration::from_millis(100);
const LULL_AFTER_MANY: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// A mistake is undone node by node too, and the last few must not be disrupted meanwhile.
const RECOVERY: Duration = Duration::from_secs(60);

/// How many Nodes may be disrupted within the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Nodes(usize),
    Percent(u8),
}

impl Limit {
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => FEW.max(nodes * usize::from(percent) / 100),
        }
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Nodes),
        };
        limit.ok_or("give a number of Nodes, such as 20, or a share, such as 10%")
    }
}

#[derive(Default)]
pub struct Guard {
    /// The Nodes that wait for a disruptive change.
    asking: BTreeSet<ArcStr>,
    /// When the first and the latest of those asked.
    asked: Option<(Instant, Instant)>,
    /// Those that were admitted within the window, and when.
    disrupted: BTreeMap<ArcStr, Instant>,
    /// How many of `asking` are not in `disrupted`.
    newcomers: usize,
    last_over_limit: Option<Instant>,
}

impl Guard {
    pub fn ask(&mut self, name: &ArcStr, now: Instant) {
        if self.asking.insert(name.clone()) {
            self.newcomers += usize::from(!self.disrupted.contains_key(name));
            self.asked = Some((self.asked.map_or(now, |(first, _)| first), now));
        }
    }

    pub fn withdraw(&mut self, name: &str) {
        if self.asking.remove(name) {
            self.newcomers -= usize::from(!self.disrupted.contains_key(name));
            self.asked = self.asked.filter(|_| !self.asking.is_empty());
        }
    }

    pub fn is_tripped(&self) -> bool {
        self.last_over_limit.is_some()
    }

    pub fn asking(&self) -> &BTreeSet<ArcStr> {
        &self.asking
    }

    /// Returns the Nodes that may go ahead: all that ask, or none.
    pub fn admit(&mut self, limit: usize, now: Instant) -> BTreeSet<ArcStr> {
        if self.newcomers > 0 && self.newcomers + self.disrupted.len() > limit {
            self.last_over_limit = Some(now);
        }
        self.last_over_limit.take_if(|time| self.asking.is_empty() || now > *time + RECOVERY);
        if self.due().is_none_or(|due| now < due) {
            return BTreeSet::new();
        }
        self.disrupted.extend(self.asking.iter().map(|name| (name.clone(), now)));
        (self.asked, self.newcomers) = (None, 0);
        std::mem::take(&mut self.asking)
    }

    pub fn due(&self) -> Option<Instant> {
        let (first, latest) = self.asked.filter(|_| !self.is_tripped())?;
        let lull = if self.asking.len() > FEW { LULL_AFTER_MANY } else { LULL_AFTER_FEW };
        Some((latest + lull).min(first + LONGEST_WAIT))
    }

    pub fn tidy(&mut self, now: Instant) {
        self.disrupted.retain(|_, time| now < *time + WINDOW);
        self.newcomers = self.asking.iter().filter(|it| !self.disrupted.contains_key(*it)).count();
    }
}

//! Which Node is written next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_model::ArcStr;

use super::change::Change;
use super::entries::Desired;
use super::features::Import;
use super::guard::{Guard, Limit};
use super::mirror::Mirror;
use super::node::Node;
use super::plan::Task;
use super::policy::Policy;
use crate::backoff::pause;

/// Beyond this many writes for one word from Muster, someone is undoing them, and they slow down.
const FREE_WRITES: u32 = 10;
const STREAK_ENDS_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Progress {
    /// What Muster said when it was last looked at.
    desired: Option<Arc<Desired>>,
    needs_write: bool,
    is_queued: bool,
    is_being_written: bool,
    /// The guard lets its next write disrupt it.
    is_admitted: bool,
    has_new_uid: bool,
    has_failed: bool,
    /// Writes since Muster last said something new.
    streak: u32,
    rests_until: Option<Instant>,
}

/// Nodes, by state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SyncCounts {
    pub synced: usize,
    pub waiting: usize,
    pub failing: usize,
    /// Held by the guard.
    pub held: usize,
    /// Held because Muster has another uid for them.
    pub reregistered: usize,
    pub unknown: usize,
}

pub struct Schedule {
    pub mirror: Mirror,
    /// Entries found to be another writer's, for the caller to take and report.
    pub contested: BTreeMap<ArcStr, (ArcStr, Change)>,
    /// Dormant taints, likewise.
    pub dormant: BTreeMap<ArcStr, (ArcStr, Change)>,
    /// Whether a group has gained or lost a Node, for the caller to clear.
    pub has_regrouped: bool,
    policy: Arc<Policy>,
    limit: Limit,
    guard: Guard,
    nodes: BTreeMap<ArcStr, Progress>,
    /// How many of those Muster knows.
    matched: usize,
    queue: VecDeque<ArcStr>,
    /// When to look at a Node again, though nothing has been heard of it.
    alarms: BTreeSet<(Instant, ArcStr)>,
}

impl Schedule {
    pub fn new(policy: Arc<Policy>, limit: Limit) -> Self {
        Self {
            mirror: Mirror::default(),
            contested: BTreeMap::new(),
            dormant: BTreeMap::new(),
            has_regrouped: false,
            policy,
            limit,
            guard: Guard::default(),
            nodes: BTreeMap::new(),
            matched: 0,
            queue: VecDeque::new(),
            alarms: BTreeSet::new(),
        }
    }

    /// Up to `room` tasks, each of which must be given back to [`Self::finish`]. There are none
    /// unless both sides are wholly known.
    pub fn start(&mut self, room: usize, now: Instant) -> Vec<Task> {
        if !self.mirror.is_live() {
            return Vec::new();
        }
        while self.alarms.first().is_some_and(|(due, _)| *due <= now) {
            self.mirror.changed.extend(self.alarms.pop_first().map(|(_, name)| name));
        }
        self.assess_changed(now);
        self.consult_guard(now);
        let mut tasks = Vec::new();
        while tasks.len() < room
            && let Some(name) = self.queue.pop_front()
        {
            let Some(progress) = self.nodes.get_mut(&name).filter(|it| it.is_queued) else {
                continue;
            };
            progress.is_queued = false;
            if let Some((mut task, _)) = self.mirror.task(&name, now) {
                progress.is_being_written = true;
                task.consent.to_disrupt = std::mem::take(&mut progress.is_admitted);
                tasks.push(task);
            }
        }
        tasks
    }

    /// `written` is the Node afterwards, or None if the write failed.
    pub fn finish(&mut self, name: &str, written: Option<&Node>, now: Instant) {
        if let Some(progress) = self.nodes.get_mut(name) {
            if progress.rests_until.is_some_and(|time| now > time + STREAK_ENDS_AFTER) {
                progress.streak = 0;
            }
            (progress.is_being_written, progress.has_failed) = (false, written.is_none());
            // A failure has no free tries.
            let least = if progress.has_failed { FREE_WRITES } else { 0 };
            progress.streak = progress.streak.max(least).saturating_add(1);
            let rest = progress.streak.checked_sub(FREE_WRITES + 1).map(pause);
            progress.rests_until = Some(now + rest.unwrap_or_default());
        }
        written.into_iter().for_each(|node| self.mirror.settle(node));
        self.mirror.changed.insert(name.into());
    }

    /// What [`Self::start`] found that Muster lacks. Each must be given back to [`Self::imported`].
    pub fn imports(&mut self) -> Vec<Import> {
        if self.mirror.is_live() { self.mirror.features.start() } else { Vec::new() }
    }

    pub fn imported(&mut self, node: ArcStr, has_failed: bool, now: Instant) {
        self.mirror.features.finish(&node, has_failed, now);
        self.mirror.changed.insert(node);
    }

    /// When [`Self::start`] may have more to give, if nothing else happens.
    pub fn due(&self) -> Option<Instant> {
        let alarm = self.alarms.first().map(|(due, _)| *due);
        alarm.into_iter().chain(self.guard.due()).min().filter(|_| self.mirror.is_live())
    }

    pub fn tidy(&mut self, now: Instant) {
        self.mirror.tidy(now);
        self.guard.tidy(now);
    }

    pub fn most_disrupted(&self) -> usize {
        self.limit.of(self.matched)
    }

    pub fn counts(&self) -> SyncCounts {
        let mut counts = SyncCounts::default();
        for (name, progress) in &self.nodes {
            *match progress {
                Progress { has_failed: true, .. } => &mut counts.failing,
                _ if self.guard.is_tripped() && self.guard.asking().contains(name) => {
                    &mut counts.held
                }
                Progress { needs_write: true, .. } => &mut counts.waiting,
                Progress { has_new_uid: true, .. } => &mut counts.reregistered,
                Progress { desired: None, .. } => &mut counts.unknown,
                _ => &mut counts.synced,
            } += 1;
        }
        counts
    }

    fn consult_guard(&mut self, now: Instant) {
        let was_tripped = self.guard.is_tripped();
        for name in self.guard.admit(self.most_disrupted(), now) {
            self.nodes.entry(name.clone()).or_default().is_admitted = true;
            self.mirror.changed.insert(name);
        }
        if self.guard.is_tripped() && !was_tripped {
            // The harmless parts of their changes need wait no longer.
            self.mirror.changed.extend(self.guard.asking().iter().cloned());
        }
        self.assess_changed(now);
    }

    fn assess_changed(&mut self, now: Instant) {
        for name in std::mem::take(&mut self.mirror.changed) {
            let mut progress = self.nodes.remove(&name).unwrap_or_default();
            self.matched -= usize::from(progress.desired.is_some());
            let Some((task, changes_at)) = self.mirror.task(&name, now) else {
                self.guard.withdraw(&name);
                self.mirror.features.assess(&name, None, false, now);
                self.has_regrouped |= !groups(&progress.desired).is_empty();
                continue;
            };
            self.alarms.extend(changes_at.map(|due| (due, name.clone())));
            if !progress.is_being_written {
                self.assess(&name, task, &mut progress, now);
            }
            self.matched += usize::from(progress.desired.is_some());
            self.nodes.insert(name, progress);
        }
    }

    fn assess(&mut self, name: &ArcStr, mut task: Task, progress: &mut Progress, now: Instant) {
        if progress.desired != task.desired {
            self.has_regrouped |= groups(&progress.desired) != groups(&task.desired);
            // The guard admitted another change than this one, but has counted the Node already.
            (progress.streak, progress.rests_until, progress.is_admitted) = (0, None, false);
            progress.desired = task.desired.clone();
        }
        // A node that is being withdrawn has no name.
        let known = task.desired.as_deref().filter(|desired| !desired.name.is_empty());
        let (waits, due) =
            self.mirror.features.assess(name, known, self.policy.drop_inherited, now);
        self.alarms.extend(due.map(|due| (due, name.clone())));
        if waits {
            (progress.needs_write, progress.is_queued) = (true, false);
            return self.guard.withdraw(name);
        }
        let mut plan = task.plan(&self.policy);
        for change in plan.contested.drain(..) {
            self.contested.entry(change.key.clone()).or_insert((name.clone(), change));
        }
        for change in plan.dormant.drain(..) {
            self.dormant.entry(change.key.clone()).or_insert((name.clone(), change));
        }
        (progress.needs_write, progress.has_new_uid) =
            (!plan.is_empty(), !plan.withheld.is_empty());
        progress.has_failed &= progress.needs_write;
        progress.is_admitted &= plan.disrupts();

        let mut can_go = progress.needs_write;
        if plan.disrupts() && !progress.is_admitted {
            // A change that the guard is about to admit goes whole. Of a held one, the rest goes.
            self.guard.ask(name, now);
            task.consent.to_disrupt = false;
            can_go = self.guard.is_tripped() && !task.plan(&self.policy).is_empty();
        } else {
            self.guard.withdraw(name);
        }
        if plan.is_empty() && !task.node.lost_record.is_empty() {
            self.mirror.settle(&task.node);
        }
        if let Some(due) = progress.rests_until.filter(|due| can_go && *due > now) {
            self.alarms.insert((due, name.clone()));
            can_go = false;
        }
        if can_go && !progress.is_queued {
            self.queue.push_back(name.clone());
        }
        progress.is_queued = can_go;
    }
}

fn groups(desired: &Option<Arc<Desired>>) -> &[ArcStr] {
    desired.as_ref().map_or(&[], |desired| &desired.groups)
}

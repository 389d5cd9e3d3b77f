//! Works out the changes to one Node, from what Muster says and from who owns each entry.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_model::ArcStr;

use super::change::Change;
use super::conditions;
use super::entries::{Desired, Subject};
use super::node::Node;
use super::policy::{FAULT_TAINTS, GFD_SIGNS, Policy};
use super::record::{self, Keys};

/// One Node to bring in step.
#[derive(Clone, Debug)]
pub struct Task {
    pub node: Arc<Node>,
    /// Absent if Muster does not know the node, which withdraws nothing.
    pub desired: Option<Arc<Desired>>,
    pub consent: Consent,
}

#[derive(Clone, Copy, Debug)]
pub struct Consent {
    /// The guard allows changes that can turn work away.
    pub to_disrupt: bool,
    /// Muster's node may have another uid than the record. Otherwise that means a lost database,
    /// and what the node lacks there has not been withdrawn by anyone.
    pub to_new_uid: bool,
}

impl Consent {
    pub const FULL: Self = Self { to_disrupt: true, to_new_uid: true };
}

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// Changes that lack consent.
    pub withheld: Vec<Change>,
    /// Changes that are not made, because the entry is another writer's.
    pub contested: Vec<Change>,
    /// Removals that are not made, because the entry is or was NFD's.
    pub only_in_nfd: Vec<Change>,
    /// Taints that are not added, because NFD would not have added them.
    pub dormant: Vec<Change>,
    /// How many entries pass from NFD's lists to Muster's.
    pub adopted: usize,
    /// Changes to the annotations that list each subject's keys.
    pub(super) bookkeeping: Vec<Change>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.bookkeeping.is_empty()
    }

    pub fn disrupts(&self) -> bool {
        self.changes.iter().any(Change::disrupts)
    }

    fn annotate(&mut self, node: &Node, subject: Subject, key: ArcStr, new: Option<ArcStr>) {
        let old = node.entries[Subject::Annotation].get(&key).cloned();
        if old != new {
            self.bookkeeping.push(Change { subject, key, old, new });
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Muster,
    /// Adopted from NFD. It stays as it is until Muster gives it.
    Inherited,
    Nfd,
    Other,
}

struct Lists {
    owned: Keys,
    inherited: Keys,
    nfd: Keys,
}

impl Lists {
    fn of(node: &Node, subject: Subject) -> Self {
        Self {
            owned: record::read(node, &record::owned(subject)),
            inherited: record::read(node, &record::inherited(subject)),
            nfd: record::nfd_keys(node, subject),
        }
    }

    /// An NFD that still runs would overwrite and prune what it lists, so its claim comes first.
    fn owner(&self, key: &str, policy: &Policy) -> Owner {
        match self.nfd.contains(key) {
            true if !policy.adopt_nfd => Owner::Nfd,
            _ if self.owned.contains(key) => Owner::Muster,
            is_nfds if is_nfds || self.inherited.contains(key) => Owner::Inherited,
            _ => Owner::Other,
        }
    }
}

impl Task {
    pub fn plan(&self, policy: &Policy) -> Plan {
        let mut plan = Plan::default();
        let owned: usize = Subject::LISTED
            .map(|subject| self.plan_subject(subject, policy, &mut plan))
            .iter()
            .sum();
        if let Some(desired) = &self.desired {
            let conditions = conditions::changes(&self.node, desired);
            plan.changes
                .extend(conditions.filter(|it| !policy.leaves_alone(it.subject, &it.key, false)));
            let keys: Vec<_> = plan.dormant.iter().map(|taint| &taint.key).collect();
            let list = record::spell(&keys);
            plan.annotate(&self.node, Subject::Taint, record::DORMANT_TAINTS.into(), list);
        }
        // The old uid stays on record while anything is withheld, or the next plan would allow it.
        let uid = match &self.desired {
            _ if owned == 0 => None,
            Some(desired) if plan.withheld.is_empty() => Some(&desired.uid),
            desired => self.recorded_uid().or(desired.as_ref().map(|it| &it.uid)),
        };
        plan.annotate(&self.node, Subject::Label, record::UID.into(), uid.cloned());
        plan
    }

    /// Moves on to the Node as a patch left it. The next may have more of a lost record to restore.
    pub fn advance(&mut self, mut patched: Node) {
        patched.lost_record.clone_from(&self.node.lost_record);
        self.node = Arc::new(patched);
    }

    pub(super) fn recorded_uid(&self) -> Option<&ArcStr> {
        record::value(&self.node, record::UID)
    }

    /// Returns how many entries Muster owns afterwards.
    fn plan_subject(&self, subject: Subject, policy: &Policy, plan: &mut Plan) -> usize {
        let (lists, actual) = (Lists::of(&self.node, subject), &self.node.entries[subject]);
        let wanted = self.desired.as_ref().map(|desired| &desired.entries[subject]);
        let has_gfd = subject == Subject::Label && self.has_gfd(&lists, policy);
        let listed = lists.owned.iter().chain(&lists.inherited).chain(&lists.nfd);
        let keys: BTreeSet<_> = wanted.iter().flat_map(|map| map.keys()).chain(listed).collect();

        let (mut owned, mut inherited) = (Vec::new(), Vec::new());
        for key in keys {
            let (old, new) = (actual.get(key).cloned(), wanted.and_then(|it| it.get(key)).cloned());
            // An entry that is absent belongs to whoever next writes it, unless NFD is about to.
            let owner =
                Some(lists.owner(key, policy)).filter(|it| old.is_some() || *it == Owner::Nfd);
            let owner = match policy.leaves_alone(subject, key, has_gfd) {
                true => owner.filter(|owner| *owner == Owner::Inherited),
                false if subject == Subject::Taint && self.is_dormant(key, &lists, policy) => {
                    plan.dormant.push(Change { subject, key: key.clone(), old, new });
                    None
                }
                false => {
                    self.file(Change { subject, key: key.clone(), old, new }, owner, policy, plan)
                }
            };
            match owner {
                Some(Owner::Muster) => owned.push(key),
                Some(Owner::Inherited) if !policy.forget_inherited => inherited.push(key),
                _ => {}
            }
        }

        plan.annotate(&self.node, subject, record::owned(subject), record::spell(&owned));
        plan.annotate(&self.node, subject, record::inherited(subject), record::spell(&inherited));
        if policy.adopt_nfd {
            plan.adopted += lists.nfd.len();
            for (annotation, _) in record::nfd_lists(&self.node, subject) {
                plan.annotate(&self.node, subject, annotation.clone(), None);
            }
        }
        owned.len()
    }

    /// Files one difference in `plan`, and returns the entry's owner afterwards.
    fn file(
        &self,
        change: Change,
        owner: Option<Owner>,
        policy: &Policy,
        plan: &mut Plan,
    ) -> Option<Owner> {
        let is_others = matches!(owner, Some(Owner::Nfd | Owner::Other));
        if change.old == change.new {
            return if is_others { owner } else { change.new.map(|_| Owner::Muster) };
        }
        let pile = match (owner, change.is_removal()) {
            _ if self.desired.is_none() => return owner,
            (_, false) if is_others => &mut plan.contested,
            (Some(Owner::Nfd), true) => &mut plan.only_in_nfd,
            (Some(Owner::Inherited), true) if !policy.drop_inherited => &mut plan.only_in_nfd,
            _ if !self.allows(&change) => &mut plan.withheld,
            (_, is_removal) => {
                plan.changes.push(change);
                return (!is_removal).then_some(Owner::Muster);
            }
        };
        pile.push(change);
        owner
    }

    fn allows(&self, change: &Change) -> bool {
        let uids = self.recorded_uid().zip(self.desired.as_ref());
        let is_stranger = uids.is_some_and(|(recorded, desired)| *recorded != desired.uid);
        (self.consent.to_disrupt || !change.disrupts())
            && (self.consent.to_new_uid || !is_stranger || !change.takes_away())
    }

    /// NFD ignores rules' taints by default, so clusters hold rules whose taints nobody has wanted.
    fn is_dormant(&self, taint: &ArcStr, lists: &Lists, policy: &Policy) -> bool {
        let from_cluster = self.desired.as_ref().and_then(|it| it.rule_taints.get(taint));
        let is_in_force = self.node.entries[Subject::Taint].contains_key(taint)
            || lists.owned.contains(taint)
            || lists.nfd.contains(taint);
        let was_dormant = || record::read(&self.node, record::DORMANT_TAINTS).contains(taint);
        !policy.enable_taints
            && !is_in_force
            && !FAULT_TAINTS.iter().any(|key| taint.starts_with(key))
            && from_cluster
                .is_some_and(|&from_cluster| from_cluster || policy.adopt_nfd || was_dormant())
    }

    /// Whether GPU Feature Discovery reaches this Node by another way than Muster's feature files.
    fn has_gfd(&self, labels: &Lists, policy: &Policy) -> bool {
        GFD_SIGNS.iter().any(|&sign| {
            let is_given =
                |desired: &Arc<Desired>| desired.entries[Subject::Label].contains_key(sign);
            self.node.entries[Subject::Label].contains_key(sign)
                && !self.desired.as_ref().is_some_and(is_given)
                && match labels.owner(sign, policy) {
                    Owner::Muster => false,
                    Owner::Inherited => !policy.drop_inherited,
                    Owner::Nfd | Owner::Other => true,
                }
        })
    }
}

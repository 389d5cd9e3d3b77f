//! The filter for a pod's resource claims.
//!
//! Unlike the others it tries only the nodes that it is asked about, since an error on any node that is
//! tried stops the pod everywhere.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use muster_devices::{Matches, Picks, Stop, Wish};
use muster_model::{ArcStr, LabelKey};
use rustc_hash::FxHashMap;

use super::giver::{Giver, View};
use super::request_in_words;
use crate::filters::node_affinity::reached;
use crate::filters::{Constraint, Effort, Reason, joined};
use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::pod::PodClaim;
use crate::{Grant, Reach};

/// For one query, in steps of a selector or of a search: about half a second.
const MOST_WORK: usize = 30_000_000;
const ABORTED: &str = "running \"DynamicResources\" filter plugin";

pub(crate) struct Claims<'a> {
    query: Query<'a>,
    pub giver: Giver<'a>,
    /// Those that a replica must have allocated, as in `wish`.
    open: Vec<&'a PodClaim>,
    wish: Wish<'a>,
    allocated: Allocated,
    /// By the addresses of the layouts.
    matches: RefCell<FxHashMap<[usize; 2], Rc<Matches>>>,
    work: RefCell<usize>,
    tried: NodeSet,
    failing: NodeSet,
    out_of_time: OutOfTime,
    /// The cards that replicas have taken by their claims.
    cards: FxHashMap<(Slot, LabelKey), i64>,
    replicas: FxHashMap<Slot, i64>,
    /// Why the pod can go nowhere.
    pub stop: Option<String>,
    pub warning: RefCell<Option<String>>,
}

/// The shared claims that have their devices, and the nodes that cannot reach those.
struct Allocated(Vec<Grant>, NodeSet);
struct OutOfTime(NodeSet);

impl<'a> Claims<'a> {
    pub fn new(query: Query<'a>) -> Self {
        let none = || query.index.no_nodes();
        let mut claims = Self {
            query,
            giver: Giver::new(query),
            open: Vec::new(),
            wish: Wish::default(),
            allocated: Allocated(Vec::new(), none()),
            matches: RefCell::default(),
            work: MOST_WORK.into(),
            tried: none(),
            failing: none(),
            out_of_time: OutOfTime(none()),
            cards: FxHashMap::default(),
            replicas: FxHashMap::default(),
            stop: None,
            warning: RefCell::default(),
        };
        for claim in &query.pod.claims {
            let title = claim.is_shared.then(|| claims.title(claim));
            match title.and_then(|title| query.index.holdings.allocation(&title)) {
                Some(grant) => claims.share(Grant { claim: claim.name.clone(), ..grant.clone() }),
                None => claims.open.push(claim),
            }
        }
        claims.make_wish();
        claims
    }

    fn title(&self, claim: &PodClaim) -> String {
        format!("{}/{}", self.query.pod.identity.namespace, claim.source)
    }

    fn share(&mut self, grant: Grant) {
        let index = self.query.index;
        let in_reach = grant.shared.iter().map(|(_, reach)| reached(index, reach));
        in_reach.for_each(|nodes| self.allocated.1.union_with(&index.all_but(&nodes)));
        self.allocated.0.push(grant);
    }

    fn make_wish(&mut self) {
        let (index, mut wish) = (self.query.index, Wish::default());
        for claim in &self.open {
            if let Err(why) =
                wish.add(self.title(claim), &claim.spec, |name| index.device_class(name))
            {
                self.stop
                    .get_or_insert(format!("0/{} nodes are available: {why}.", index.node_count()));
            }
        }
        (self.wish, self.matches) = (wish, RefCell::default());
    }

    /// In kube-scheduler's order.
    pub fn constraints(&self) -> [&dyn Constraint; 3] {
        [self, &self.out_of_time, &self.allocated]
    }

    /// Whether what one replica takes can bear on another node.
    pub fn is_entangled(&self) -> bool {
        self.giver.has_common_devices() || self.open.iter().any(|claim| claim.is_shared)
    }

    /// Takes from `nodes` those on which the claims cannot be met. If `may_stop`, an error takes all.
    pub fn retain(&mut self, nodes: &mut NodeSet, may_stop: bool) {
        let mut untried = if self.wish.is_empty() || self.stop.is_some() {
            NodeSet::new()
        } else {
            nodes.clone()
        };
        untried.difference_with(&self.tried);
        for slot in untried.ones() {
            let view = self.giver.view(slot);
            match self.search(slot, &view, 0) {
                Ok(_) => {}
                Err(Stop::OutOfTime) => self.out_of_time.0.insert(slot),
                Err(Stop::Fault(fault)) if may_stop => {
                    self.stop = Some(format!(
                        "{ABORTED}: {}",
                        self.wish.describe(&fault, &view.supplies())
                    ));
                    break;
                }
                Err(_) => self.failing.insert(slot),
            }
        }
        self.tried.union_with(&untried);
        self.constraints()
            .iter()
            .for_each(|constraint| nodes.difference_with(constraint.failing()));
        if self.stop.is_some() {
            nodes.clear();
        }
    }

    fn matches(&self, view: &View) -> Rc<Matches> {
        let own = view.own.map_or(0, |own| std::sync::Arc::as_ptr(own.layout()).addr());
        let key = [own, view.common.as_ref().map_or(0, |common| Rc::as_ptr(common).addr())];
        if let Some(known) = self.matches.borrow().get(&key) {
            return known.clone();
        }
        let supplies = view.supplies();
        let matches = Rc::new(Matches::new(&self.wish, &supplies, &mut self.work.borrow_mut()));
        if let Some(fault) = matches.passed_over() {
            let why = self.wish.describe(fault, &supplies);
            self.warning
                .borrow_mut()
                .get_or_insert(format!("some devices were passed over: {why}"));
        }
        if !matches.reads_marks() {
            self.matches.borrow_mut().insert(key, matches.clone());
        }
        matches
    }

    /// `more` replicas, which `view` shows, are thought to be there beside those that were placed.
    fn search(&self, slot: Slot, view: &View, more: i64) -> Result<Picks, Stop> {
        let picks =
            self.matches(view).search(&self.wish, &view.held, &mut self.work.borrow_mut())?;
        // Cards that are reserved, or that plain requests are about to take, are not for claims.
        let (Query { index, pod, .. }, replicas) = (self.query, more + 1);
        for (resource, count) in self.cards_among(view, &picks) {
            let all_replicas = replicas + self.replicas.get(&slot).unwrap_or(&0);
            let plain = pod.requests.of(resource).saturating_mul(all_replicas);
            let earlier = self.cards.get(&(slot, resource.clone())).unwrap_or(&0);
            let wanted = plain.saturating_add(earlier + count * replicas);
            if wanted > index.usage.amounts(slot, resource).free {
                return Err(Stop::NoFit);
            }
        }
        Ok(picks)
    }

    fn cards_among<'v>(&self, view: &View<'v>, picks: &Picks) -> BTreeMap<&'v LabelKey, i64> {
        let (devices, mut counts) =
            (view.own.map_or(&[][..], |own| &own.layout().devices), BTreeMap::new());
        for pick in picks {
            let resource =
                devices.get(usize::from(pick.device)).and_then(|it| it.resource.as_ref());
            if let Some(resource) =
                resource.filter(|_| !self.wish.choice(pick.choice.into()).1.is_admin)
            {
                *counts.entry(resource).or_default() += 1;
            }
        }
        counts
    }

    /// How many replicas, up to `most`, could have their claims on a node where one can.
    pub fn room(&self, slot: Slot, most: usize) -> usize {
        if self.wish.is_empty() {
            return most;
        }
        let mut view = self.giver.view(slot);
        let fits = |more: &usize| {
            let Ok(picks) = self.search(slot, &view, *more as i64) else { return false };
            let holding =
                picks.iter().filter(|pick| !self.wish.choice(pick.choice.into()).1.is_admin);
            holding.for_each(|pick| view.held.insert(pick.device.into()));
            true
        };
        (0..most).take_while(fits).count()
    }

    /// Gives a replica on `slot` its devices.
    pub fn grant(&mut self, slot: Slot) -> Vec<Grant> {
        let mut view = self.giver.view(slot);
        let picks = self.search(slot, &view, 0).unwrap_or_default();
        for (resource, count) in self.cards_among(&view, &picks) {
            *self.cards.entry((slot, resource.clone())).or_default() += count;
        }
        *self.replicas.entry(slot).or_default() += 1;
        let start = |claim: &&PodClaim| Grant {
            mount: None,
            claim: claim.name.clone(),
            devices: Vec::new(),
            shared: claim.is_shared.then(|| (self.title(claim).into(), Reach::default())),
        };
        let mut new: Vec<_> = self.open.iter().map(start).collect();
        for pick in picks {
            let ((claim, wanted), place) =
                (self.wish.choice(pick.choice.into()), pick.device.into());
            let Some(given) = view.give(place, wanted.name.clone(), wanted.is_admin) else {
                continue;
            };
            if !wanted.is_admin {
                self.giver.take(slot, &mut view, place, &given);
            }
            if let Some((_, reach)) = &mut new[claim].shared {
                self.giver.narrow(reach, slot, &given, place < view.own_count());
            }
            new[claim].devices.push(given);
        }
        let mut grants = [self.allocated.0.clone(), new.clone()].concat();
        grants.sort_by_key(|it| self.query.pod.claims.iter().position(|own| own.name == it.claim));

        if self.is_entangled() {
            [&mut self.tried, &mut self.failing, &mut self.out_of_time.0]
                .into_iter()
                .for_each(NodeSet::clear);
            new.into_iter().filter(|grant| grant.shared.is_some()).for_each(|it| self.share(it));
            if self.open.extract_if(.., |claim| claim.is_shared).count() > 0 {
                self.make_wish();
            }
        }
        self.tried.remove(slot);
        grants
    }
}

impl Constraint for Claims<'_> {
    fn reason(&self) -> Reason<'_> {
        Reason::Claims
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        let words = |claim: &&PodClaim| {
            let attributes =
                claim.spec.constraints.iter().map(|it| format!(" with one {}", it.attribute));
            joined(claim.spec.requests.iter().map(request_in_words), " and ")
                + &joined(attributes, ",")
        };
        let all: Vec<_> = self.open.iter().map(words).collect();
        let runs = all.chunk_by(|a, b| a == b).map(|run| match run.len() {
            1 => run[0].clone(),
            times => format!("{times} times {}", run[0]),
        });
        joined(runs, "; ")
    }

    fn actual(&self, slot: Slot) -> String {
        let view = self.giver.view(slot);
        let matches = self.matches(&view);
        let mut counts = Vec::<(&ArcStr, [usize; 2])>::new();
        for choice in 0..self.wish.choice_count() {
            let count = (&self.wish.choice(choice).1.class, matches.count(choice, &view.held));
            counts.extend((!counts.contains(&count)).then_some(count));
        }
        let words = counts.iter().map(|(class, [all, free])| match all {
            0 => format!("no such {class}"),
            _ => format!("{free} free of {all} {class}"),
        });
        joined(words, ", ")
            + if self.replicas.contains_key(&slot) { ", after its own replicas" } else { "" }
    }

    fn effort(&self, slot: Slot) -> Effort {
        let view = self.giver.view(slot);
        let matches = self.matches(&view);
        let selected = |choice| matches.count(choice, &view.held)[0];
        if self.wish.is_met_where(selected) {
            Effort::Waiting
        } else if self.wish.is_met_where(|choice| if selected(choice) > 0 { usize::MAX } else { 0 })
        {
            Effort::OtherWish
        } else {
            Effort::OtherHardware
        }
    }

    /// A node with other cards is nearer than one with none.
    fn distance(&self, slot: Slot) -> f64 {
        let own =
            self.query.index.holdings.on(slot).map_or(&[][..], |(own, _)| &own.layout().devices);
        1.0 / (1 + own.iter().filter(|device| device.resource.is_some()).count()) as f64
    }
}

impl Constraint for OutOfTime {
    fn reason(&self) -> Reason<'_> {
        Reason::ClaimsOutOfTime
    }

    fn failing(&self) -> &NodeSet {
        &self.0
    }

    fn wanted(&self) -> String {
        "devices for its claims".into()
    }

    fn actual(&self, _: Slot) -> String {
        "too many ways to try".into()
    }
}

impl Constraint for Allocated {
    fn reason(&self) -> Reason<'_> {
        Reason::ClaimElsewhere
    }

    fn failing(&self) -> &NodeSet {
        &self.1
    }

    fn wanted(&self) -> String {
        let claims = self.0.iter().filter_map(|grant| grant.shared.as_ref()).map(|it| &it.0);
        format!("the devices of the claim {}", joined(claims, " and "))
    }

    fn actual(&self, _: Slot) -> String {
        "them on another node".into()
    }
}

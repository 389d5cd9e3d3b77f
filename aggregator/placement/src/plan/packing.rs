//! Chooses the domains for a squad: the tightest that holds it all, or else the fewest.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use muster_model::{LabelValue, Name};
use muster_units::count;

use super::squads::{Mode, Planner};
use crate::index::{NodeSet, Posting};
use crate::{Answer, Index, Pack, Shortfall, Squad, TooMuchWork};

const MOST_SHORTFALLS: usize = 20;

pub(super) struct Domain<'a> {
    pub value: &'a LabelValue,
    members: &'a Posting,
    /// For how many replicas of the heaviest role it has room, at most.
    pub room: usize,
    /// Whether it may have room for each role, taken alone.
    may_hold_all: bool,
}

/// The nodes of some domains, as far as `scope` has them.
pub(super) fn nodes_of<'a>(
    index: &Index,
    domains: impl IntoIterator<Item = &'a Domain<'a>>,
    scope: Option<&NodeSet>,
) -> NodeSet {
    let mut nodes = index.no_nodes();
    domains.into_iter().for_each(|domain| domain.members.add_to(&mut nodes));
    scope.into_iter().for_each(|scope| nodes.intersect_with(scope));
    nodes
}

impl Planner<'_> {
    /// The domains in scope, the tightest first. `wanted` has roles and their counts, the heaviest first.
    pub fn measure<'i>(
        &self,
        index: &'i Index,
        key: &str,
        wanted: &[(usize, usize)],
        scope: Option<&NodeSet>,
    ) -> Result<Vec<Domain<'i>>, TooMuchWork> {
        let all = index
            .topology(key)
            .domains()
            .filter(|(_, members)| scope.is_none_or(|it| members.meets(it)));
        let domain = |(value, members)| Domain { value, members, room: 0, may_hold_all: true };
        let mut domains: Vec<_> = all.map(domain).collect();
        for (role, count) in wanted.iter().rev() {
            self.spend(2 * scope.map_or(index.node_count(), |scope| scope.count_ones(..)))?;
            let room = self.placer(index, *role, scope)?.room();
            for domain in &mut domains {
                domain.room = domain.members.sum(&room);
                domain.may_hold_all &= domain.room >= *count;
            }
        }
        domains.sort_unstable_by_key(|domain| (domain.room, domain.value));
        Ok(domains)
    }

    /// Each role that has replicas to place, with how many, the heaviest first.
    pub fn wanted_by(&self, squad: &Squad) -> Vec<(usize, usize)> {
        let mut members: Vec<_> = squad.members.iter().collect();
        members.sort_by_key(|member| Reverse(self.weight(member)));
        let count = |(role, numbers): &(usize, std::ops::Range<u32>)| {
            (*role, self.kept.missing(*role, numbers.clone()).count())
        };
        members.into_iter().map(count).filter(|(_, count)| *count > 0).collect()
    }

    /// The values that the squad's replicas have already, by being kept or by the caller's choice.
    pub fn pinned<'i>(
        &self,
        index: &'i Index,
        squad: &Squad,
        key: &str,
    ) -> BTreeSet<Option<&'i LabelValue>> {
        let members = squad.members.iter().filter(|_| !self.options.nodes.is_empty());
        let chosen =
            members.flat_map(|(role, numbers)| numbers.clone().map(|it| self.chosen(*role, it)));
        let value = |node: &Name| Some(index.labels.value(index.slot_of(node)?, key));
        self.kept.in_squad(squad).map(|seat| &seat.node).chain(chosen).filter_map(value).collect()
    }

    pub fn pack(
        &self,
        index: &Index,
        squad: &Squad,
        pack: &Pack,
        mode: Mode,
    ) -> Result<Answer, TooMuchWork> {
        let (wanted, pinned) = (self.wanted_by(squad), self.pinned(index, squad, &pack.key));
        if wanted.is_empty() {
            return Ok(Answer::default());
        }
        if pack.is_required && (pinned.len() > 1 || pinned.contains(&None)) {
            let message =
                Some(format!("the named nodes do not all have one value of {}", pack.key));
            return Ok(Answer { message, ..Answer::default() });
        }
        let mut domains = self.measure(index, &pack.key, &wanted, mode.scope)?;
        let is_pinned = |domain: &Domain| pinned.contains(&Some(domain.value));
        let within = |domains: &[&Domain], explains| {
            let scope = nodes_of(index, domains.iter().copied(), mode.scope);
            self.contents(index, squad, Mode { scope: Some(&scope), is_tight: true, explains })
        };
        if !self.options.nodes.is_empty() {
            return match pinned.contains(&None) {
                true => self.contents(index, squad, mode),
                false => within(
                    &Vec::from_iter(domains.iter().filter(|it| is_pinned(it))),
                    mode.explains,
                ),
            };
        }
        for domain in
            domains.iter().filter(|it| it.may_hold_all && (pinned.is_empty() || is_pinned(it)))
        {
            let answer = within(&[domain], false)?;
            if answer.message.is_none() {
                return Ok(answer);
            }
        }

        if pack.is_required {
            domains.retain(|domain| pinned.is_empty() || is_pinned(domain));
            domains.sort_by_key(|domain| Reverse(domain.room));
            let closest = domains.iter().take(if mode.explains { MOST_SHORTFALLS } else { 0 });
            let tries = closest.map(|domain| Ok((domain.value, within(&[domain], true)?)));
            let tries: Vec<_> = tries.collect::<Result<_, TooMuchWork>>()?;
            // Where no domain has any room, none is closest, and the nearest nodes may be in any.
            let is_tie = tries.len() > 1 && domains.iter().all(|domain| domain.room == 0);
            let overall = is_tie.then(|| within(&Vec::from_iter(&domains), true)).transpose()?;
            let (kept, new) =
                (self.kept.in_squad(squad).count(), wanted.iter().map(|(_, count)| count).sum());
            return Ok(refusal(pack, domains.len(), [kept, new], tries, overall));
        }
        let (role, count) = wanted[0];
        if self.placer(index, role, mode.scope)?.is_entangled() {
            for domain in domains.iter_mut().filter(|domain| domain.room > 0) {
                let scope = nodes_of(index, [&*domain], mode.scope);
                domain.room = self.most_within(index, role, Some(&scope), count)?.placed_replicas();
            }
        }
        domains.sort_by_key(|domain| (!is_pinned(domain), Reverse(domain.room)));
        let (mut chosen, mut others) = fewest(&domains, count, is_pinned);
        // Other roles may need more room than the heaviest leaves.
        for step in (0..).map(|round: u32| 1 << round.saturating_sub(4)) {
            let answer = within(&chosen, false)?;
            if answer.message.is_none() {
                return Ok(answer);
            } else if others.is_empty() {
                break;
            }
            chosen.extend(others.drain(..others.len().min(step)));
        }
        self.contents(index, squad, Mode { is_tight: true, ..mode })
    }
}

/// The pinned domains, then the roomiest until one holds the rest, and for that the tightest. Also
/// returns the others. `domains` has the pinned ones first, and then the roomiest.
fn fewest<'a>(
    domains: &'a [Domain<'a>],
    mut left: usize,
    is_pinned: impl Fn(&Domain) -> bool,
) -> (Vec<&'a Domain<'a>>, Vec<&'a Domain<'a>>) {
    let mut all: Vec<_> = domains.iter().collect();
    let mut taken = 0;
    while let Some(next) = all.get(taken).filter(|it| is_pinned(it) || left > 0 && it.room > 0) {
        if !is_pinned(next) && next.room >= left {
            let roomy = all.iter().enumerate().skip(taken).take_while(|(_, it)| it.room >= left);
            let tightest = roomy.min_by_key(|(_, it)| it.room).map_or(taken, |(place, _)| place);
            all[taken..=tightest].rotate_right(1);
        }
        left = left.saturating_sub(all[taken].room);
        taken += 1;
    }
    let others = all.split_off(taken);
    (all, others)
}

fn refusal(
    pack: &Pack,
    domain_count: usize,
    [kept, new]: [usize; 2],
    mut tries: Vec<(&LabelValue, Answer)>,
    overall: Option<Answer>,
) -> Answer {
    tries.sort_by_key(|(_, answer)| Reverse(answer.seats.len()));
    let wanted = kept + new;
    let shortfall = |(value, answer): &(&LabelValue, Answer)| Shortfall {
        key: pack.key.clone(),
        value: (*value).clone(),
        placed: kept + answer.seats.len(),
        wanted,
        message: answer.message.clone().unwrap_or_default(),
    };
    let domains: Vec<_> = tries.iter().map(shortfall).collect();
    let best = domains.first().filter(|it| it.placed > 0);
    let best = best.map(|it| format!("; the best, {}, has room for {}", it.value, it.placed));
    let (key, replicas) = (&pack.key, count(wanted, "replica"));
    let message = match domain_count {
        0 if pack.is_exclusive => {
            format!("no value of {key} is left for a group of {replicas}, and each needs its own.")
        }
        _ => format!(
            "0/{domain_count} values of {key} have room for {replicas}{}.",
            best.unwrap_or_default()
        ),
    };
    let closest =
        overall.or(tries.into_iter().next().map(|(_, answer)| answer)).unwrap_or_default();
    Answer { seats: Vec::new(), message: Some(message), domains, ..closest }
}

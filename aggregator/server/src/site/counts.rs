//! Counts the fleet for the charts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Site;
use super::facet::{Facet, Group, Sorter};
use muster_fleet::error::Result;
use muster_fleet::state::Node;

/// A fleet that never stops changing is counted for at most one part in this many of the time.
const REST_FACTOR: u32 = 10;
/// A count that is quicker than this is not worth being out of date for.
const QUICK_COUNT: Duration = Duration::from_millis(20);
const TROUBLED_SHOWN: usize = 8;

/// A group, with the amounts of its nodes added up.
pub struct Tally {
    pub group: Group,
    pub nodes: usize,
}

pub struct FleetCounts {
    pub node_count: usize,
    tallies: BTreeMap<Facet, FxHashMap<String, Tally>>,
    /// The first few nodes that are unreachable or unwell.
    pub troubled: Vec<Arc<Node>>,
    pub troubled_count: usize,
    /// The view's revision and loads when counting began.
    version: (u64, u64),
    fresh_until: Instant,
}

impl FleetCounts {
    /// Those who ask while the fleet is being counted share that count.
    pub async fn current(site: &Site) -> Result<Arc<Self>> {
        let mut kept = site.counts.lock().await;
        let status = site.backend.view.status();
        let version = (status.revision, status.loads);
        let holds = |it: &Arc<Self>| it.version == version || Instant::now() < it.fresh_until;
        if let Some(counts) = kept.clone().filter(holds) {
            return Ok(counts);
        }
        let counts = site.survey(move |nodes| Self::take(&nodes, version)).await?;
        Ok(kept.insert(counts.into()).clone())
    }

    fn take(nodes: &[Arc<Node>], version: (u64, u64)) -> Self {
        let (start, mut sorter) = (Instant::now(), Sorter::default());
        let mut tallies = Facet::ALL.map(|facet| (facet, FxHashMap::<String, Tally>::default()));
        for node in nodes {
            for (facet, tallies) in &mut tallies {
                for group in sorter.groups(node, *facet).iter() {
                    if let Some(tally) = tallies.get_mut(&group.name) {
                        tally.nodes += 1;
                        tally.group.amount += group.amount;
                    } else {
                        tallies
                            .insert(group.name.clone(), Tally { group: group.clone(), nodes: 1 });
                    }
                }
            }
        }
        let troubled = nodes.iter().filter(|node| node.unreachable || node.is_unwell());
        let took = Some(start.elapsed()).filter(|took| *took > QUICK_COUNT).unwrap_or_default();
        Self {
            node_count: nodes.len(),
            tallies: tallies.into(),
            troubled: troubled.clone().take(TROUBLED_SHOWN).cloned().collect(),
            troubled_count: troubled.count(),
            version,
            fresh_until: Instant::now() + took * REST_FACTOR,
        }
    }

    pub fn tallies(&self, facet: Facet) -> impl Iterator<Item = &Tally> {
        self.tallies[&facet].values()
    }

    pub fn nodes_that_are(&self, status: &str) -> usize {
        self.tallies[&Facet::Status].get(status).map_or(0, |tally| tally.nodes)
    }
}

//! Stores an aggregator's flags when it starts. Nobody is there to confirm a loss, so a flag that
//! would cause one is withheld, and the aggregator serves with the stored value.

use std::sync::Arc;

use muster_proto::v1::ChangedSetting;
use muster_rules::DERIVER_VERSION;

use super::{FleetFlags, Plan, Values, plan};
use crate::store::Store;
use crate::view::View;
use crate::writer::Writer;
use muster_fleet::Draft;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Origin, State};

/// Aggregators that start together may each find that another got in first.
const MOST_TRIES: usize = 10;

/// The flags that were not applied.
#[derive(Default)]
pub struct Withheld(Vec<ChangedSetting>);

impl Withheld {
    /// Says which of them still differ from the fleet's settings.
    pub fn alarm(&self, state: &State) -> Option<String> {
        let stored = self.0.first().map(|_| Values::of(state).texts())?;
        let differing = self.0.iter().filter(|it| stored.get(&*it.name) != Some(&it.new_value));
        let edits: Vec<_> = differing.map(|it| format!("'{}={}'", it.name, it.new_value)).collect();
        (!edits.is_empty()).then(|| {
            format!(
                "this aggregator was started with settings that would lose history or labels, so \
                 they are not in force; remove them, or confirm them with `muster settings {}`",
                edits.join(" ")
            )
        })
    }
}

pub async fn adopt_flags(
    flags: &FleetFlags,
    view: &Arc<View>,
    store: &Store,
    writer: &Writer,
) -> Result<Withheld> {
    for _ in 0..MOST_TRIES {
        let is_new_fleet = view.read().rollout.deriver_version == 0;
        let edit = |stored| flags.applied_to(if is_new_fleet { Values::default() } else { stored });
        let wanted = plan(view, store, edit).await?;
        let mut safe = wanted.clone();
        let mut losses = Vec::new();
        if !is_new_fleet && wanted.history_loss.is_some() && !was_in_force(&wanted, store).await? {
            safe.new.fleet.retention = safe.old.fleet.retention;
            losses.extend(wanted.history_loss.clone());
        }
        // An older release cannot tell what a newer one's filters would do.
        if view.read().rollout.deriver_version > DERIVER_VERSION || wanted.label_loss().is_some() {
            safe.new.labels = safe.old.labels.clone();
            losses.extend(wanted.label_loss());
        }

        let withheld = Withheld(safe.new.changes_to(&wanted.new));
        let changes = safe.old.changes_to(&safe.new);
        let origin = Origin::system(Cause::UPGRADE).because("an aggregator's flags");
        match writer.submit(origin, move |draft: &mut Draft<'_>| safe.commit(draft)).await {
            Err(Error::Aborted(_)) => continue,
            outcome => outcome?,
        }
        if !is_new_fleet {
            for ChangedSetting { name, old_value, new_value } in changes {
                tracing::info!("this start's flags change {name} from {old_value} to {new_value}");
            }
        }
        for line in losses.into_iter().chain(withheld.alarm(&view.read())) {
            tracing::warn!("{line}");
        }
        if view.settings().retention.is_none() {
            tracing::warn!("no history is deleted until you run `muster settings retention=90d`");
        }
        return Ok(withheld);
    }
    Err(Error::Aborted("others keep changing the settings; start again".into()))
}

/// Whether a first stored retention only carries on what the fleet did before: the log then holds
/// nothing much older.
async fn was_in_force(plan: &Plan, store: &Store) -> Result<bool> {
    match (plan.old.fleet.retention, plan.new.fleet.retention) {
        (None, Some(length)) => Ok(store.changes_older_than(length.mul_f64(1.05)).await?.0 == 0),
        _ => Ok(false),
    }
}

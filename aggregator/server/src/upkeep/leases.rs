//! Releases the bindings whose leases have lapsed.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use muster_model::ArcStr;
use muster_proto::Timestamp;

use crate::view::View;
use crate::writer::Writer;
use muster_fleet::Draft;
use muster_fleet::state::{Cause, Kind, Origin, State};

const RELEASES_PER_COMMAND: usize = 1000;
/// An owner cannot renew while Muster is down, so after an outage each gets its whole lease again,
/// up to this long.
const LONGEST_REPRIEVE: Duration = Duration::from_secs(300);
/// A longer gap between two looks means that this process was frozen.
const LONGEST_GAP: Duration = Duration::from_secs(5);

pub async fn run(view: Arc<View>, writer: Writer) {
    let (mut serving_since, mut last_look) = (Instant::now(), Instant::now());
    loop {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(150..350))).await;
        if view.status().stale || last_look.elapsed() > LONGEST_GAP {
            serving_since = Instant::now();
        }
        last_look = Instant::now();
        let serving_for = serving_since.elapsed();
        if lapsed(&view.read(), SystemTime::now().into(), serving_for).next().is_none() {
            continue;
        }
        let release = move |draft: &mut Draft<'_>| {
            let keys = lapsed(draft.state(), draft.now(), serving_for).take(RELEASES_PER_COMMAND);
            for key in keys.cloned().collect::<Vec<_>>() {
                draft.remove(Kind::Binding, &key);
            }
            Ok(())
        };
        let origin = Origin::system(Cause::EXPIRY).because("its lease lapsed");
        if let Err(error) = writer.submit(origin, release).await {
            tracing::debug!("lapsed leases must wait: {error}");
        }
    }
}

fn lapsed(state: &State, now: Timestamp, serving_for: Duration) -> impl Iterator<Item = &ArcStr> {
    let due = state.placement.leases.iter().take_while(move |(expires, _)| *expires <= now);
    due.map(|(_, key)| key).filter(move |key| {
        let lease = state.placement.bindings.get(*key).and_then(|binding| binding.lease);
        let length = Duration::from_secs(lease.map_or(0, |lease| lease.seconds.into()));
        serving_for >= length.min(LONGEST_REPRIEVE)
    })
}

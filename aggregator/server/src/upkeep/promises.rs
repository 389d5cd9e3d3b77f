//! Marks as unreachable the nodes whose scripts have not reported when they promised to.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use muster_fleet::Draft;
use muster_fleet::commands::promises::{mark_broken, verdicts};
use muster_fleet::state::{Cause, Origin};

use crate::view::View;
use crate::writer::Writer;

/// A longer pause between two looks means that this process was frozen, and took no reports.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub async fn run(view: Arc<View>, writer: Writer) {
    let (mut listening_since, mut loads) = (Instant::now(), view.status().loads);
    loop {
        let last_look = Instant::now();
        tokio::time::sleep(Duration::from_millis(fastrand::u64(250..750))).await;
        let status = view.status();
        if std::mem::replace(&mut loads, status.loads) != status.loads
            || status.stale
            || last_look.elapsed() > LONGEST_PAUSE
        {
            listening_since = Instant::now();
        }
        let listened = listening_since.elapsed();
        while !verdicts(&view.read(), SystemTime::now().into(), listened).is_empty() {
            let mark = move |draft: &mut Draft<'_>| {
                mark_broken(listened, draft);
                Ok(())
            };
            let origin = Origin::system(Cause::LIVENESS).because("a promised report is overdue");
            if writer.submit(origin, mark).await.is_err() {
                break;
            }
        }
    }
}

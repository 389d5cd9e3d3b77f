//! Lifts the holds whose time is over.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muster_fleet::Draft;
use muster_fleet::commands::holds::{end_overdue, is_any_over};
use muster_fleet::state::{Cause, Origin};

use crate::view::View;
use crate::writer::Writer;

pub async fn run(view: Arc<View>, writer: Writer) {
    loop {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(250..750))).await;
        while is_any_over(&view.read(), SystemTime::now().into()) {
            let end = |draft: &mut Draft<'_>| {
                end_overdue(draft);
                Ok(())
            };
            let origin = Origin::system(Cause::EXPIRY).because("its time was over");
            if writer.submit(origin, end).await.is_err() {
                break;
            }
        }
    }
}

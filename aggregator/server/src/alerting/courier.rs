//! Keeps one Alertmanager up to date with one set of alerts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use muster_proto::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::Endpoint;
use super::alerts::{Alert, Alerts, Labels};
use crate::metrics::METRICS;

/// An Alertmanager that restarts has forgotten its alerts.
const RESEND_PERIOD: Duration = Duration::from_secs(20);
/// How long an alert lasts unless it is sent again. That ends one whose end no aggregator saw.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const ALERTS_PER_POST: usize = 500;

pub async fn run(endpoint: Arc<Endpoint>, mut source: watch::Receiver<Arc<Alerts>>) {
    // What it may hold, each with when it was last told. A post that failed may have arrived all the same.
    let mut told = BTreeMap::<Labels, (Alert, Instant)>::new();
    let (mut resend_at, mut failures) = (Instant::now(), 0);
    loop {
        let (alerts, now) = (source.borrow_and_update().clone(), Instant::now());
        let sends_all = now >= resend_at;
        told.retain(|_, (_, at)| now - *at < LIFETIME);
        let ended: Vec<_> =
            told.iter().filter(|(labels, _)| !alerts.contains_key(*labels)).collect();
        let is_due = |(labels, alert): &(&Labels, &Alert)| {
            sends_all || told.get(*labels).is_none_or(|it| it.0 != **alert)
        };
        let firing: Vec<_> = alerts.iter().filter(is_due).collect();

        let ends = ended.iter().map(|(labels, (alert, _))| (*labels, alert, false));
        let news: Vec<_> =
            firing.iter().map(|(labels, alert)| (*labels, *alert, true)).chain(ends).collect();
        let mut outcome = Ok(());
        for part in news.chunks(ALERTS_PER_POST) {
            let body =
                part.iter().map(|(labels, alert, is_firing)| message(labels, alert, *is_firing));
            outcome = endpoint.post(&body.collect()).await;
            if outcome.is_err() {
                break;
            }
        }
        told.extend(
            firing.into_iter().map(|(labels, alert)| (labels.clone(), (alert.clone(), now))),
        );
        match outcome {
            Ok(()) => {
                if std::mem::take(&mut failures) > 0 {
                    tracing::info!("the Alertmanager at {endpoint} takes alerts again");
                }
                told.retain(|labels, _| alerts.contains_key(labels));
                if sends_all {
                    resend_at =
                        Instant::now() + RESEND_PERIOD.mul_f64(0.75 + fastrand::f64() / 4.0);
                }
                let _ = timeout_at(resend_at, source.changed()).await;
            }
            Err(why) => {
                if failures == 0 {
                    tracing::warn!(
                        "cannot tell the Alertmanager at {endpoint}, and will keep trying: {why}"
                    );
                }
                METRICS.alerts_not_delivered();
                (failures, resend_at) = (failures + 1, now);
                let pause = LONGEST_PAUSE.min(Duration::from_millis(250) * failures);
                sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            }
        }
    }
}

fn message(labels: &Labels, alert: &Alert, is_firing: bool) -> Value {
    let now = SystemTime::now();
    let end = Timestamp::from(if is_firing { now + LIFETIME } else { now });
    let mut message =
        json!({"labels": labels, "annotations": {"summary": alert.summary}, "endsAt": end});
    // Alertmanager keeps the earliest start that it has been given.
    message["startsAt"] = json!(alert.since.into_iter().fold(Timestamp::from(now), Ord::min));
    if let Some(link) = &alert.link {
        message["generatorURL"] = link.as_str().into();
    }
    message
}

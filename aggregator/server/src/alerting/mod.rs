//! Tells Alertmanager what is wrong, and when it is over.
//!
//! Nothing is queued. One task works out from a snapshot which alerts hold, and for each Alertmanager
//! another brings it up to date, so one that is slow or down delays nothing and misses nothing that lasts.

mod alerts;
mod courier;
mod endpoint;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_fleet::error::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::alerts::{Alerts, Links};
pub use self::endpoint::Endpoint;
use crate::alarms::Alarms;
use crate::background::Turns;
use crate::config::Config;
use crate::view::View;

/// A large fleet is searched for at most one part in this many of the time.
const REST_FACTOR: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(250);

pub fn start(
    endpoints: Vec<Endpoint>,
    site: Option<String>,
    view: Arc<View>,
    alarms: Arc<Alarms>,
    tasks: &mut JoinSet<()>,
) {
    if endpoints.is_empty() {
        return;
    }
    let links = Arc::new(Links(site));
    let (violation_links, violation_view) = (links.clone(), view.clone());
    // Apart, since only the second grows with the bindings.
    let sources = [
        keep_gathering(tasks, move || {
            let state = view.read();
            alerts::of_nodes_and_fleet(&state, &alarms.list(&state), &links)
        }),
        keep_gathering(tasks, move || {
            alerts::of_violations(&violation_view.read(), &violation_links)
        }),
    ];
    for endpoint in endpoints.into_iter().map(Arc::new) {
        for source in &sources {
            tasks.spawn(courier::run(endpoint.clone(), source.clone()));
        }
    }
}

fn keep_gathering(
    tasks: &mut JoinSet<()>,
    gather: impl Fn() -> Alerts + Send + Sync + 'static,
) -> watch::Receiver<Arc<Alerts>> {
    static TURNS: Turns = Turns::new(2);
    let ((sender, receiver), gather) = (watch::channel(Arc::default()), Arc::new(gather));
    tasks.spawn(async move {
        loop {
            let (start, gather, sender) = (Instant::now(), gather.clone(), sender.clone());
            let publish = move || {
                let alerts = gather();
                if alerts != **sender.borrow() {
                    sender.send_replace(Arc::new(alerts));
                }
                Result::Ok(())
            };
            let _ = TURNS.run(publish).await;
            tokio::time::sleep(SHORTEST_REST.max(start.elapsed() * REST_FACTOR)).await;
        }
    });
    receiver
}

/// Where people reach the site, if there is one.
pub fn site_url(config: &Config, address: Option<SocketAddr>, is_secured: bool) -> Option<String> {
    let from_address = || {
        let (address, scheme) = (address?, if is_secured { "https" } else { "http" });
        if !address.ip().is_unspecified() {
            return Some(format!("{scheme}://{address}"));
        }
        let own_name = || nix::unistd::gethostname().ok()?.into_string().ok();
        let name =
            config.tls_names.iter().find(|name| !name.contains(':')).cloned().or_else(own_name)?;
        Some(format!("{scheme}://{name}:{}", address.port()))
    };
    config.site_url.as_ref().map(|url| url.trim_end_matches('/').to_owned()).or_else(from_address)
}

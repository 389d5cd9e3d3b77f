//! `get nodes -w`: resumes after a lost connection, and lists again if history is gone.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_proto::v1::{Node, WatchNodesRequest, WatchNodesResponse};
use tonic::Code;

use crate::client::{Client, Refused, is_transient, refusal};
use crate::console;
use crate::output::{Options, Printer};

/// How long a watch that has worked waits for an aggregator to come back.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);

struct Watch<'a> {
    request: WatchNodesRequest,
    printer: Printer<'a, Node>,
    /// What the reader has been told exists, so that a new list prints only the differences.
    shown: BTreeMap<String, Node>,
    has_connected: bool,
    lost_at: Option<Instant>,
}

pub fn run(
    client: &Client,
    name: String,
    selector: String,
    include_inventory: bool,
    options: &Options,
) -> Result<ExitCode> {
    let mut watch = Watch {
        request: WatchNodesRequest { name, selector, include_inventory, after_revision: None },
        printer: Printer::new(options),
        shown: BTreeMap::new(),
        has_connected: false,
        lost_at: None,
    };
    while let Err(error) = watch.follow(client) {
        match refusal(&error) {
            Some(Code::OutOfRange) if watch.request.after_revision.take().is_some() => continue,
            // How an aggregator drops a reader that is too slow.
            Some(Code::ResourceExhausted | Code::Aborted) if watch.has_connected => {}
            None if watch.has_connected && !error.is::<Unprintable>() => {}
            _ => return Err(error),
        }
        let lost_at = watch.lost_at.get_or_insert_with(|| {
            console::warn("the watch was interrupted; resuming it");
            Instant::now()
        });
        if lost_at.elapsed() > LONGEST_OUTAGE {
            return Err(error);
        }
        thread::sleep(Duration::from_millis(fastrand::u64(200..1000)));
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Unprintable(anyhow::Error);

impl Watch<'_> {
    /// Follows one stream until it fails or the output is closed.
    fn follow(&mut self, client: &Client) -> Result<()> {
        let request = &self.request;
        let mut stream = client.call(async |to| to.nodes().watch_nodes(request.clone()).await)?;
        self.has_connected = true;
        let mut unlisted = self.request.after_revision.is_none().then(|| self.shown.clone());
        while !console::is_closed() {
            let event = match client.block_on(stream.message()) {
                Ok(Some(event)) => event,
                Ok(None) => anyhow::bail!("the aggregator ended the watch"),
                Err(status) if is_transient(&status) => anyhow::bail!("{}", status.message()),
                Err(status) => return Err(Refused(status).into()),
            };
            self.lost_at = None;
            self.take(event, &mut unlisted).map_err(Unprintable)?;
        }
        Ok(())
    }

    /// During an opening list, `unlisted` holds the nodes shown earlier that it has yet to name.
    fn take(
        &mut self,
        event: WatchNodesResponse,
        unlisted: &mut Option<BTreeMap<String, Node>>,
    ) -> Result<()> {
        match (event.node, unlisted.as_mut()) {
            (Some(node), Some(unlisted)) => {
                return match unlisted.remove(&node.name) {
                    None => self.show("ADDED", node),
                    Some(old) if (&old.uid, old.revision) == (&node.uid, node.revision) => Ok(()),
                    Some(_) => self.show("MODIFIED", node),
                };
            }
            (Some(node), None) => self.show(&event.r#type, node)?,
            (None, _) => {
                for node in unlisted.take().unwrap_or_default().into_values() {
                    self.show("DELETED", node)?;
                }
            }
        }
        self.request.after_revision = Some(event.revision);
        self.printer.flush();
        Ok(())
    }

    fn show(&mut self, event: &str, node: Node) -> Result<()> {
        self.printer.add_event(event, &node)?;
        if event == "DELETED" {
            self.shown.remove(&node.name);
        } else {
            self.shown.insert(node.name.clone(), Node { inventory: None, ..node });
        }
        Ok(())
    }
}

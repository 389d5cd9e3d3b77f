//! `get -w`: resumes after a lost connection, and lists again if history is gone.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_client::connection::Connection;
use muster_client::is_transient;
use tonic::{Code, Response, Status, Streaming};

use crate::client::{Client, Refused, refusal};
use crate::commands::get;
use crate::console;
use crate::output::{Item, Printer};

/// How long a watch that has worked waits for an aggregator to come back.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);

/// An item that has a watch call.
pub trait Watched: Item {
    type Message;

    /// The event's type, its item unless it is a bookmark, and its revision.
    fn unpack(message: Self::Message) -> (String, Option<Self>, u64);
    fn key(&self) -> String;
    fn is_unchanged_since(&self, old: &Self) -> bool;

    /// What is worth remembering of it.
    fn without_bulk(self) -> Self {
        self
    }
}

type Opened<T> = Result<Response<Streaming<<T as Watched>::Message>>, Status>;

struct Watch<'a, T> {
    after_revision: Option<u64>,
    printer: Printer<'a, T>,
    /// What the reader has been told exists, so that a new list prints only the differences.
    shown: BTreeMap<String, T>,
    names_events: bool,
    /// Until the first list ends, with `--watch-only`.
    is_muted: bool,
    has_connected: bool,
    lost_at: Option<Instant>,
}

/// `open` starts a stream, after a revision if it is given one.
pub fn run<T: Watched>(
    client: &Client,
    args: &get::Args,
    open: impl AsyncFn(Connection, Option<u64>) -> Opened<T>,
) -> Result<ExitCode> {
    let mut watch = Watch::<T> {
        after_revision: None,
        printer: Printer::new(&args.output),
        names_events: args.output_watch_events,
        is_muted: args.watch_only,
        shown: BTreeMap::new(),
        has_connected: false,
        lost_at: None,
    };
    while let Err(error) = watch.follow(client, &open) {
        match refusal(&error) {
            Some(Code::OutOfRange) if watch.after_revision.take().is_some() => continue,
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

impl<T: Watched> Watch<'_, T> {
    /// Follows one stream until it fails or the output is closed.
    fn follow(
        &mut self,
        client: &Client,
        open: &impl AsyncFn(Connection, Option<u64>) -> Opened<T>,
    ) -> Result<()> {
        let mut stream = client.call(async |to| open(to, self.after_revision).await)?;
        self.has_connected = true;
        let mut unlisted = self.after_revision.is_none().then(|| self.shown.clone());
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

    /// During an opening list, `unlisted` holds the items shown earlier that it has yet to name.
    fn take(
        &mut self,
        message: T::Message,
        unlisted: &mut Option<BTreeMap<String, T>>,
    ) -> Result<()> {
        let (event, item, revision) = T::unpack(message);
        match (item, unlisted.as_mut()) {
            (Some(item), Some(unlisted)) => {
                return match unlisted.remove(&item.key()) {
                    None => self.show("ADDED", item),
                    Some(old) if item.is_unchanged_since(&old) => Ok(()),
                    Some(_) => self.show("MODIFIED", item),
                };
            }
            (Some(item), None) => self.show(&event, item)?,
            (None, _) => {
                self.is_muted = false;
                for item in unlisted.take().unwrap_or_default().into_values() {
                    self.show("DELETED", item)?;
                }
            }
        }
        self.after_revision = Some(revision);
        self.printer.flush();
        Ok(())
    }

    fn show(&mut self, event: &str, item: T) -> Result<()> {
        if !self.is_muted {
            self.printer.add_alone(self.names_events.then_some(event), &item)?;
        }
        if event == "DELETED" {
            self.shown.remove(&item.key());
        } else {
            self.shown.insert(item.key(), item.without_bulk());
        }
        Ok(())
    }
}

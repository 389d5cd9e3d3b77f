use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_model::text::printable;
use muster_proto::Timestamp;
use muster_proto::v1::{ListNodeChangesRequest, ListNodeChangesResponse, NodeChange};
use muster_tables::history::{ABOUT, HEADINGS, events, rows, tells};
use muster_tables::moment;

use crate::client::{Client, refusal};
use crate::exit::usage;
use crate::flags::Rows;
use crate::output::{self, units};
use crate::resources::node;
use crate::{console, selector};

const PAGE_SIZE: usize = 500;
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);

/// Tell what has changed on a node or in the fleet, when and why, oldest first
#[derive(clap::Args)]
#[command(override_usage = "muster history [OPTIONS] [NODE]")]
#[command(after_help = "\
Examples:
  muster history kube04 --since 12h
  muster history -l rack=r7 --since 2026-03-01 -o csv
  muster history --about hardware --text bios --since 7d
  muster history -w")]
pub struct Args {
    /// NAME or node/NAME; it may have been deleted. Without it, every node
    #[arg(value_name = "NAME", conflicts_with = "selector")]
    node: Vec<String>,
    /// Only the nodes whose labels match now
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: String,
    /// Only changes since an age, such as 12h, or a time (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Only changes up to an age or a time
    #[arg(long, value_name = "TIME", value_parser = moment::parse, conflicts_with = "watch")]
    until: Option<Timestamp>,
    /// Only changes with something about this
    #[arg(long, value_name = "SUBJECT", value_parser = ABOUT)]
    about: Option<String>,
    /// Only changes made by this person, token or node
    #[arg(long, value_name = "ACTOR")]
    by: Option<String>,
    /// Only changes that mention this, in any case
    #[arg(long)]
    text: Option<String>,
    /// Only the last N changes; 0 shows all [default: 1000 or, with -w alone, 10]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Then print each change as it happens; with -o json, one to a line
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    report: Rows,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let name = match &node::names(&self.node, 1)[..] {
            [] => String::new(),
            [name] if !name.is_empty() => name.clone(),
            _ => return Err(usage("write it as: muster history [NODE]")),
        };
        selector::check_on_nodes(client, &self.selector)?;
        let limit =
            self.limit.unwrap_or(if self.watch && self.since.is_none() { 10 } else { 1000 });
        let request = ListNodeChangesRequest {
            name,
            selector: self.selector.clone(),
            since_time: self.since,
            until_time: self.until,
            about: self.about.clone().unwrap_or_default(),
            actor: self.by.clone().unwrap_or_default(),
            text: self.text.clone().unwrap_or_default(),
            ..Default::default()
        };
        let answer = fetch(client, &request, if limit == 0 { usize::MAX } else { limit })?;
        self.explain_ending(client, &request.name, &answer, limit)?;
        if self.watch {
            return self.follow(client, request, answer);
        }
        let oldest_first = || answer.changes.iter().rev();
        let for_people =
            || oldest_first().for_each(|change| print(change, request.name.is_empty()));
        self.report.print(&answer, HEADINGS, oldest_first().flat_map(rows), for_people)
    }

    fn explain_ending(
        &self,
        client: &Client,
        name: &str,
        answer: &ListNodeChangesResponse,
        limit: usize,
    ) -> Result<()> {
        let reaches_registration =
            !name.is_empty() && answer.changes.last().is_some_and(|it| tells(it, "registered"));
        if !answer.next_page_token.is_empty() {
            console::note(format_args!(
                "Showing the last {}; see --limit.",
                units::count(limit, "change")
            ));
        } else if let Some(horizon) = answer.horizon_time
            && self.since.is_none_or(|since| since <= horizon)
            && !reaches_registration
        {
            console::note(format_args!("Changes up to {horizon} are no longer kept."));
        }
        if answer.changes.is_empty() {
            let ever = ListNodeChangesRequest { name: name.into(), ..Default::default() };
            if !name.is_empty() && fetch(client, &ever, 1)?.changes.is_empty() {
                // Fails for a name that no node has.
                node::fetch(client, name)?;
            }
            console::note("No changes found.");
        }
        Ok(())
    }

    /// Reads the log and not a watch, which may fall behind and lose changes.
    fn follow(
        &self,
        client: &Client,
        mut request: ListNodeChangesRequest,
        mut answer: ListNodeChangesResponse,
    ) -> Result<ExitCode> {
        if self.report.is_csv() {
            out!("{}", output::csv_row(HEADINGS)?);
        }
        let mut answered_at = Instant::now();
        while !console::is_closed() {
            for change in answer.changes.drain(..).rev() {
                self.report.print_more(&change, rows(&change), || {
                    print(&change, request.name.is_empty())
                })?;
            }
            request.after_revision = request.after_revision.max(answer.revision);
            std::thread::sleep(Duration::from_millis(fastrand::u64(300..700)));
            match fetch(client, &request, usize::MAX) {
                Ok(news) => (answer, answered_at) = (news, Instant::now()),
                Err(error)
                    if refusal(&error).is_some() || answered_at.elapsed() > LONGEST_OUTAGE =>
                {
                    return Err(error);
                }
                Err(_) => console::progress("The watch was interrupted; resuming it"),
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn fetch(
    client: &Client,
    request: &ListNodeChangesRequest,
    limit: usize,
) -> Result<ListNodeChangesResponse> {
    let mut all = None::<ListNodeChangesResponse>;
    loop {
        let (count, page_token) = all
            .as_ref()
            .map(|all| (all.changes.len(), all.next_page_token.clone()))
            .unwrap_or_default();
        let request = ListNodeChangesRequest {
            page_size: (limit - count).min(PAGE_SIZE) as u32,
            page_token,
            ..request.clone()
        };
        let page = client.call(async |to| to.nodes().list_node_changes(request.clone()).await)?;
        let so_far = all.get_or_insert(ListNodeChangesResponse {
            revision: page.revision,
            ..Default::default()
        });
        so_far.changes.extend(page.changes);
        (so_far.next_page_token, so_far.horizon_time) = (page.next_page_token, page.horizon_time);
        if so_far.next_page_token.is_empty() || so_far.changes.len() >= limit {
            return Ok(all.unwrap_or_default());
        }
    }
}

fn print(change: &NodeChange, names_node: bool) {
    let events = events(change);
    if events.is_empty() {
        return;
    }
    let node = if names_node { format!("{}  ", change.node) } else { String::new() };
    let reason =
        if change.reason.is_empty() { String::new() } else { format!(": {}", change.reason) };
    let why = format!("{node}{} by {}{reason}", change.cause, change.actor);
    outln!("{}  {}", units::moment(change.time), printable(&why));
    events.iter().for_each(|event| outln!("    {}", printable(&event.description)));
}

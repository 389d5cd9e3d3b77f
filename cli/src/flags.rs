//! Flags that several commands share.

use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::printable;
use serde::Serialize;

use crate::client::Client;
use crate::exit::usage;
use crate::output;
use crate::resources::node;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRunMode {
    #[value(alias = "client", alias = "true")]
    Server,
    #[value(alias = "false")]
    None,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum WriteFormat {
    Name,
    Json,
    Yaml,
}

/// The flags of every command that changes something.
#[derive(clap::Args)]
pub struct Write {
    /// Why; kept in the change log
    #[arg(long, default_value = "", hide_default_value = true)]
    pub reason: String,
    /// Check and preview the change, and store nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "server")]
    dry_run: Option<DryRunMode>,
    /// Print bare names, or each answer as a line of JSON or a YAML document
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<WriteFormat>,
}

impl Write {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(DryRunMode::Server)
    }

    pub fn is_for_people(&self) -> bool {
        self.output.is_none()
    }

    /// Prints an answer. `objects` gives the kind and name of each that it is about, and what became
    /// of it.
    pub fn report<'a>(
        &self,
        answer: &impl Serialize,
        objects: impl IntoIterator<Item = (&'a str, &'a str, String)>,
    ) -> Result<()> {
        let objects = objects.into_iter();
        match self.output {
            Some(WriteFormat::Json) => outln!("{}", serde_json::to_string(answer)?),
            Some(WriteFormat::Yaml) => out!("---\n{}", output::yaml(answer)?),
            Some(WriteFormat::Name) => {
                objects.for_each(|(_, name, _)| outln!("{}", printable(name)))
            }
            None => objects.for_each(|(kind, name, outcome)| {
                // A name with slashes already says its kind.
                let kind = if name.contains('/') { String::new() } else { format!("{kind}/") };
                let suffix = if self.is_dry_run() { " (dry run)" } else { "" };
                outln!("{}{suffix}", printable(&format!("{kind}{name} {outcome}")));
            }),
        }
        Ok(())
    }

    /// Reports a change whose answer has nothing to add.
    pub fn report_one(&self, kind: &str, name: &str, outcome: &str) -> Result<()> {
        let answer = serde_json::json!({"kind": kind, "name": name, "outcome": outcome});
        self.report(&answer, [(kind, name, outcome.into())])
    }
}

/// What a command that changes things takes in place of names.
#[derive(clap::Args)]
pub struct Choice {
    /// Those whose labels match, in place of names
    #[arg(short = 'l', long, value_parser = narrowing_selector, conflicts_with = "all")]
    selector: Option<String>,
    /// All of them
    #[arg(long)]
    pub all: bool,
}

impl Choice {
    pub fn is_given(&self) -> bool {
        self.all || self.selector.is_some()
    }

    pub fn selector(&self) -> String {
        self.selector.clone().unwrap_or_default()
    }

    /// The same, after a warning of what no node has.
    pub fn node_selector(&self, client: &Client) -> Result<String> {
        crate::selector::check_on_nodes(client, &self.selector()).map(|()| self.selector())
    }

    /// The nodes that `words` name, for a command that takes no other type.
    pub fn names_among(&self, words: &[String]) -> Vec<String> {
        node::names(words, usize::from(!self.is_given()))
    }

    pub fn check(&self, names: &[String]) -> Result<()> {
        if names.is_empty() != self.is_given() {
            return Err(usage("say which with one of: names, -l or --all"));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[group(id = "namespace-flag")]
pub struct Namespace {
    /// The namespace of workloads
    #[arg(short, long)]
    namespace: Option<Name>,
}

impl Namespace {
    pub fn name(&self) -> Option<&Name> {
        self.namespace.as_ref()
    }

    /// For a request; empty if none was given.
    pub fn text(&self) -> String {
        self.name().map(Name::to_string).unwrap_or_default()
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Json,
    Yaml,
}

/// The `-o` of a command that has one answer.
#[derive(clap::Args)]
pub struct Report {
    /// Print for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<ReportFormat>,
}

impl Report {
    pub fn print(&self, answer: &impl Serialize, for_people: impl FnOnce()) -> Result<ExitCode> {
        match self.output {
            Some(ReportFormat::Json) => outln!("{}", output::json(answer)?),
            Some(ReportFormat::Yaml) => out!("{}", output::yaml(answer)?),
            None => for_people(),
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RowsFormat {
    Json,
    Yaml,
    Csv,
}

/// The `-o` of a command whose answer is a list.
#[derive(clap::Args)]
pub struct Rows {
    /// Print for programs, or for a spreadsheet
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<RowsFormat>,
}

impl Rows {
    pub fn is_csv(&self) -> bool {
        matches!(self.output, Some(RowsFormat::Csv))
    }

    pub fn print<const N: usize>(
        &self,
        answer: &impl Serialize,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
        for_people: impl FnOnce(),
    ) -> Result<ExitCode> {
        let output = match self.output {
            Some(RowsFormat::Csv) => {
                out!("{}", output::csv_row(headings)?);
                for row in rows {
                    out!("{}", output::csv_row(row)?);
                }
                return Ok(ExitCode::SUCCESS);
            }
            Some(RowsFormat::Json) => Some(ReportFormat::Json),
            Some(RowsFormat::Yaml) => Some(ReportFormat::Yaml),
            None => None,
        };
        Report { output }.print(answer, for_people)
    }

    /// For a stream: a line of JSON, a YAML document, or rows without headings.
    pub fn print_more<const N: usize>(
        &self,
        item: &impl Serialize,
        rows: Vec<[String; N]>,
        for_people: impl FnOnce(),
    ) -> Result<()> {
        match self.output {
            Some(RowsFormat::Json) => outln!("{}", serde_json::to_string(item)?),
            Some(RowsFormat::Yaml) => out!("---\n{}", output::yaml(item)?),
            Some(RowsFormat::Csv) => {
                out!("{}", rows.into_iter().map(output::csv_row).collect::<Result<String>>()?)
            }
            None => for_people(),
        }
        Ok(())
    }
}

/// An empty selector matches everything, and is far more often an unset shell variable than a wish.
fn narrowing_selector(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty; for all, use --all") } else { Ok(text.into()) }
}

//! Flags that several commands share.

use std::process::ExitCode;

use muster_model::Name;

use crate::output;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRunMode {
    #[value(alias = "client", alias = "true")]
    Server,
    #[value(alias = "false")]
    None,
}

#[derive(clap::Args)]
pub struct DryRun {
    /// Check and preview the change, and store nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "server")]
    dry_run: Option<DryRunMode>,
}

impl DryRun {
    pub fn is_on(&self) -> bool {
        self.dry_run == Some(DryRunMode::Server)
    }

    /// The end of a line that reports a change.
    pub fn suffix(&self) -> &'static str {
        if self.is_on() { " (dry run)" } else { "" }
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
    pub fn print(
        &self,
        answer: &impl serde::Serialize,
        for_people: impl FnOnce(),
    ) -> anyhow::Result<ExitCode> {
        match self.output {
            Some(ReportFormat::Json) => outln!("{}", output::json(answer)?),
            Some(ReportFormat::Yaml) => out!("{}", output::yaml(answer)?),
            None => for_people(),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Reads `-l` on a command that changes things. An empty selector matches everything, and is far
/// more often an unset shell variable than a wish.
pub fn narrowing_selector(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty; for all, use --all") } else { Ok(text.into()) }
}

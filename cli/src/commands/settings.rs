use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{EditSettingsRequest, GetSettingsRequest};
use tonic::Code;

use crate::client::{Client, refusal, request_id};
use crate::console;
use crate::flags::Write;
use crate::output::Table;
use crate::resources::rule::change::{await_rollout, setting_change, show_effects};

/// Show or change the settings that act on the whole fleet
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster settings
  muster settings retention=1y
  muster settings pci-classes=02,03 label-whitelist- --dry-run

A shorter retention, and label filters that disrupt nodes, say what would go and ask first.")]
pub struct Args {
    /// NAME=VALUE sets one, and NAME- gives it its default
    #[arg(value_name = "EDIT")]
    edits: Vec<String>,
    /// Do not ask, whatever is lost
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    write: Write,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        if self.edits.is_empty() { self.show(client) } else { self.edit(client) }?;
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, client: &Client) -> Result<()> {
        let request = GetSettingsRequest::default();
        let answer = client.call(async |to| to.settings().get_settings(request).await)?;
        if !self.write.is_for_people() {
            let names = answer.settings.keys().map(|name| ("setting", &**name, String::new()));
            return self.write.report(&answer, names);
        }
        let mut table = Table::default();
        table.row(["NAME", "VALUE"]);
        answer.settings.iter().for_each(|(name, value)| table.row([name, value]));
        out!("{}", table.take_text(""));
        Ok(())
    }

    fn edit(&self, client: &Client) -> Result<()> {
        let send = |validate_only, confirm| {
            let (edits, reason) = (self.edits.clone(), self.write.reason.clone());
            let request_id = request_id();
            let request = EditSettingsRequest { edits, confirm, validate_only, reason, request_id };
            client.call(async |to| to.settings().edit_settings(request.clone()).await)
        };
        let is_dry_run = self.write.is_dry_run();
        let answer = match send(is_dry_run, self.yes) {
            Err(error) if refusal(&error) == Some(Code::FailedPrecondition) => {
                send(true, false)?.losses.iter().for_each(console::warn);
                console::confirm("Make this change?", false)?;
                send(false, true)?
            }
            answer => answer.inspect(|answer| answer.losses.iter().for_each(console::warn))?,
        };
        let changes = answer
            .changes
            .iter()
            .map(|it| ("setting", &*it.name, setting_change(&it.old_value, &it.new_value)));
        self.write.report(&answer, changes)?;
        if answer.changes.is_empty() {
            console::note("The settings are like that already.");
        }
        if let Some(preview) = &answer.preview {
            show_effects(preview, &self.write);
            if !is_dry_run {
                await_rollout(client, answer.revision)?;
            }
        }
        Ok(())
    }
}

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_client::login;
use muster_proto::v1::CreateTokenRequest;

use crate::client::Client;
use crate::flags::{Report, Write};
use crate::resources::{credentials, node};
use crate::{console, output};

/// Make, list and revoke tokens for machines, people and schedulers
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster token create --uses 40 --label rack=r7 --save join.token
  muster token create --rejoin kube04      # for a reinstalled machine
  muster token create alice --role viewer --ttl 90d
  muster token revoke alice")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print a new token, which cannot be shown again
    #[command(after_help = "\
Examples:
  muster token create --uses 40 --label rack=r7 --save join.token
  muster token create alice --role viewer --ttl 90d")]
    Create(Create),
    /// List tokens, as `muster get tokens` does
    #[command(after_help = "Example:\n  muster token list -o wide")]
    List(output::Options),
    /// Revoke tokens and end their watches. Nodes that joined with them stay enrolled
    #[command(alias = "delete", after_help = "Example:\n  muster token revoke alice --reason left")]
    Revoke {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        write: Write,
    },
}

#[derive(clap::Args)]
struct Create {
    /// Recorded with each change that it makes [default: the role and a random suffix]
    name: Option<String>,
    /// What it allows: to enrol machines, to report them by script, to read, also to bind work, or everything
    #[arg(long, default_value = "join", value_parser = ["join", "reporter", "viewer", "scheduler", "admin"])]
    role: String,
    /// How long it lasts [default: 24h for a join token, and for ever for others]
    #[arg(long, value_name = "DURATION", value_parser = parse_ttl)]
    ttl: Option<Duration>,
    /// How many machines may join with it, or "unlimited" [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_uses)]
    uses: Option<u32>,
    /// A label for each machine that joins
    #[arg(long = "label", value_name = "KEY=VALUE", value_delimiter = ',')]
    labels: Vec<String>,
    /// A taint for each machine that joins
    #[arg(long = "taint", value_name = "KEY=VALUE:EFFECT", value_delimiter = ',')]
    taints: Vec<String>,
    /// Let machines take over these nodes, with their history and labels, and join as no others
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    rejoin: Vec<String>,
    /// For a reporter: the only nodes that it may report
    #[arg(long = "node", value_name = "NODE", value_delimiter = ',')]
    nodes: Vec<String>,
    /// Write the token to this file, which only you can read, instead of printing it
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    save: Option<PathBuf>,
    /// Why; kept in the change log
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    report: Report,
}

fn parse_ttl(text: &str) -> Result<Duration, &'static str> {
    let ttl = humantime::parse_duration(text).ok().filter(|ttl| ttl.as_secs() > 0);
    ttl.ok_or("give a second or more, such as 30m, 24h or 90d")
}

/// The API spells "unlimited" as 0, which here would more likely be a script's count of nothing.
fn parse_uses(text: &str) -> Result<u32, &'static str> {
    match text.parse() {
        Ok(uses @ 1..) => Ok(uses),
        _ if text == "unlimited" => Ok(0),
        _ => Err("give a number from 1, or \"unlimited\""),
    }
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        match self.verb {
            Verb::Create(create) => create.run(client),
            Verb::List(output) => credentials::print_tokens(client, &[], &output),
            Verb::Revoke { names, write } => credentials::revoke_tokens(client, &names, &write),
        }
    }
}

impl Create {
    fn run(self, client: &Client) -> Result<ExitCode> {
        let file = self.save.filter(|path| *path != *"-");
        if file.is_none() {
            muster_trust::make_stdout_private()?;
        }
        let request = CreateTokenRequest {
            name: self.name.unwrap_or_default(),
            role: self.role,
            ttl_seconds: self.ttl.unwrap_or_default().as_secs(),
            max_uses: self.uses,
            labels: self.labels,
            taints: self.taints,
            rejoin: self.rejoin.iter().map(|word| node::bare_name(word).into()).collect(),
            nodes: self.nodes,
            secret: muster_trust::random::<20>().into(),
            reason: self.reason,
        };
        let answer = client.call(async |to| to.trust().create_token(request.clone()).await)?;
        let token = answer.token.clone().unwrap_or_default();
        match file {
            Some(path) => login::save(&path, &format!("{}\n", answer.bearer))
                .with_context(|| format!("token {} is lost; revoke it", token.name))?,
            None => _ = self.report.print(&answer, || outln!("{}", answer.bearer))?,
        }
        let until = token.expire_time.map_or("it is revoked".into(), |end| end.to_string());
        let machines = token.max_uses.map(|most| output::units::count(most as usize, "machine"));
        let (allows, command) = match token.role.as_str() {
            "join" => {
                let machines = machines.unwrap_or_else(|| "any number of machines".into());
                (format!("enrols {machines}"), "muster-agent join")
            }
            "reporter" => {
                ("reports machines without an agent".into(), "Send-MusterReport.ps1 -Server")
            }
            role => (format!("has the {role} role"), "muster login"),
        };
        let flags = if token.role == "reporter" {
            "-TokenFile FILE -CaFile FILE"
        } else {
            "--token-file FILE"
        };
        console::note(format_args!(
            "Token {} {allows} until {until}. Use it with:\n  {command} {} {flags}",
            token.name,
            output::words::join(",", client.servers()?),
        ));
        Ok(ExitCode::SUCCESS)
    }
}

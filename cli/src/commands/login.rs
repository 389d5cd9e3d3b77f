use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use muster_client::login::{Login, read_token};
use muster_model::text::printable;
use muster_proto::v1::GetCallerResponse;
use muster_trust::Token;

use crate::client::Client;
use crate::console;
use crate::exit::usage;
use crate::flags::Report;
use crate::output::words::join;

/// Remember a secured aggregator and a token for it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster login https://hub:7447 --token-file admin.token
  muster login hub1,hub2    # asks for the token, or reads it from standard input

They are kept in ~/.config/muster, with the fleet's CA as ca.crt.")]
pub struct LoginArgs {
    /// The aggregator; several, separated by commas, are tried in turn
    #[arg(value_name = "URL")]
    url: String,
}

/// Forget the login. Its token stays valid until `muster token revoke`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster logout")]
pub struct LogoutArgs {}

/// Show who the aggregator takes you to be
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster whoami")]
pub struct WhoamiArgs {
    #[command(flatten)]
    report: Report,
}

impl LoginArgs {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let token = client.options().given_token()?.map_or_else(ask_for_token, Ok)?;
        let servers = muster_client::connection::servers(&self.url, Some(&token), |_| true)?;
        if servers.is_empty() || servers.iter().any(|server| server.is_plain()) {
            return Err(usage(
                "give the aggregator as https://HOST:PORT; one that serves http:// needs no login",
            ));
        }
        let server = join(",", &servers);
        client.use_servers(servers);
        let caller = client.caller()?;
        if caller.role == "join" {
            bail!(
                "that is a join token, for `muster-agent join`; ask an admin for one with a role"
            );
        }
        let ca = Login { server: server.clone(), token }.save(&caller.ca_certificate)?;
        outln!("Logged in to {server} as {}", describe(&caller));
        console::note(format_args!(
            "Other clients, such as grpcurl, find the CA in {}",
            ca.display()
        ));
        if std::env::var_os("MUSTER_SERVER").is_some_and(|set| !set.is_empty() && set != *server) {
            console::warn("MUSTER_SERVER is set, and is used instead of this address");
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl LogoutArgs {
    pub fn run(self) -> Result<ExitCode> {
        console::note(if Login::forget()? { "Logged out." } else { "You were not logged in." });
        Ok(ExitCode::SUCCESS)
    }
}

impl WhoamiArgs {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let caller = client.caller()?;
        self.report.print(&caller, || outln!("{}", describe(&caller)))?;
        if caller.ca_certificate.is_empty() {
            console::note("This aggregator is not secured, so anyone who reaches it is an admin.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn ask_for_token() -> Result<Token> {
    if !io::stdin().is_terminal() {
        return read_token(Path::new("-"));
    }
    rpassword::prompt_password("Token: ")?.parse().context("cannot use that token")
}

fn describe(caller: &GetCallerResponse) -> String {
    let until = caller.expire_time.map(|end| format!(", until {end}")).unwrap_or_default();
    printable(&format!("{} (role {}{until})", caller.name, caller.role)).into()
}

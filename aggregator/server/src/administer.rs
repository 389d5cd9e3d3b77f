//! The subcommands of `muster-aggregator`, which need only the database.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;

use muster_aggregator::{Administration, Replacement};
use muster_trust::{Owner, make_stdout_private, write_secret};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Secure a database: make the fleet's CA, and print the first admin token
    #[command(
        after_help = "Example:\n  muster-aggregator init --database-url postgres:///muster --token-file admin.token"
    )]
    Init {
        #[command(flatten)]
        options: Options,
        /// Replace an existing CA. Every token becomes void, and every node must join again
        #[arg(long)]
        replace_ca: bool,
    },
    /// Replace a lost admin token: void those from `init` and `admin-token`, and print a new one
    #[command(
        after_help = "Example:\n  muster-aggregator admin-token --database-url postgres:///muster --token-file admin.token"
    )]
    AdminToken(Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// The Postgres database, such as postgres://muster@db.example.com/muster
    #[arg(long, env = "MUSTER_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: String,
    /// A file that holds the database's password, to keep it out of the URL
    #[arg(long, env = "MUSTER_DATABASE_PASSWORD_FILE", value_name = "FILE")]
    database_password_file: Option<PathBuf>,
    /// Write the token to this file, which only you can read, instead of printing it
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Command {
    pub async fn run(self) -> Result<(), Box<dyn Error>> {
        let (Self::Init { options, .. } | Self::AdminToken(options)) = &self;
        let file = options.token_file.as_ref().filter(|path| *path != "-");
        if file.is_none() {
            make_stdout_private()?;
        }
        let password_file = options.database_password_file.as_deref();
        let database = Administration::open(&options.database_url, password_file).await?;
        let token = match self {
            Self::Init { replace_ca, .. } => database.init(replace_ca).await?,
            Self::AdminToken(_) => {
                let Replacement { token, voided, others } = database.admin_token().await?;
                report_replaced(&voided, &others);
                token
            }
        };
        let line = format!("{}\n", token.reveal());
        let written = match file {
            Some(path) => write_secret(path, &line, Owner::Writer),
            None => io::stdout().write_all(line.as_bytes()),
        };
        written.map_err(|error| {
            format!(
                "the database is secured, but the token cannot be written: {error}; get another \
                 with `muster-aggregator admin-token`"
            )
        })?;
        let _ = writeln!(
            io::stderr(),
            "Aggregators on this database require TLS and credentials, with CA {:.12}.\n\
             Token {} has the admin role, and cannot be shown again. With an aggregator running:\n  \
             muster login https://HOST:7447{}",
            token.ca,
            token.name,
            file.map(|path| format!(" --token-file {}", path.display())).unwrap_or_default(),
        );
        Ok(())
    }
}

fn report_replaced(voided: &[String], others: &[(String, String)]) {
    let mut lines: Vec<_> =
        voided.iter().map(|name| format!("Token {name} is now void.")).collect();
    lines.push(match others {
        [] => "There is no other admin token.".into(),
        _ => "These admin tokens still work; `muster token revoke NAME` ends one:".into(),
    });
    lines.extend(others.iter().map(|(name, creator)| format!("  {name}, made by {creator}")));
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

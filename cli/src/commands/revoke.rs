use std::process::ExitCode;

use muster_proto::v1::RevokeNodeRequest;

use crate::client::Client;
use crate::exit::{self, usage};
use crate::flags::Write;
use crate::resources::{self, credentials};

const USAGE: &str = "write `muster revoke node NAME` or `muster revoke token NAME`";

/// Shut nodes' agents out, or revoke tokens
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster revoke node kube04 --reason 'disk stolen'
  muster revoke token alice

A revoked node keeps its name, labels and history, and soon shows as NotReady.
`muster token create --rejoin NAME` lets a machine back in.")]
pub struct Args {
    /// The word `node` or `token`, then names
    #[arg(required = true, value_name = "TYPE NAME")]
    target: Vec<String>,
    #[command(flatten)]
    write: Write,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (kind, names) = match resources::parse(&self.target) {
            Ok((resource, names)) if !names.is_empty() => (resource.singular(), names),
            _ => return Err(usage(USAGE)),
        };
        match kind {
            "token" => credentials::revoke_tokens(client, &names, &self.write),
            "node" | "enrolment" => exit::for_each(&names, |name| {
                let request = RevokeNodeRequest {
                    name: name.clone(),
                    reason: self.write.reason.clone(),
                    validate_only: self.write.is_dry_run(),
                };
                client.call(async |to| to.trust().revoke_node(request.clone()).await)?;
                self.write.report_one(kind, name, "revoked")
            }),
            _ => Err(usage(USAGE)),
        }
    }
}

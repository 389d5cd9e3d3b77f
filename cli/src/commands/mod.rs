//! One file for each command, or family of them. Its `Args` carry its help, which must show an example.

mod accept;
mod alarm;
mod api_resources;
mod apply;
mod bind;
mod compare;
mod completion;
mod cordon;
mod cpu_baseline;
pub mod delete;
mod describe;
mod diff;
mod drain;
mod edit;
mod eval;
mod export;
mod find;
pub mod get;
mod handover;
mod history;
mod login;
mod outliers;
mod place;
mod revoke;
mod rollback;
mod settings;
mod spec;
mod sync;
mod token;
mod topology;
mod up;
mod version;
mod why;

use std::process::ExitCode;

use crate::client::Client;

#[derive(clap::Subcommand)]
pub enum Command {
    Get(get::Args),
    Describe(describe::Args),
    Delete(delete::Args),

    #[command(flatten)]
    Edit(edit::Command),
    #[command(flatten)]
    Cordon(cordon::Command),

    Apply(apply::Args),
    Diff(diff::Args),
    Rollback(rollback::Args),
    Why(why::Args),
    Eval(eval::Args),
    Place(place::Args),
    Bind(bind::Args),
    Drain(drain::Args),
    Topology(topology::Args),

    History(history::Args),
    Find(find::Args),
    Spec(spec::Args),
    Export(export::Args),
    Sync(sync::Args),
    Accept(accept::Args),
    Alarm(alarm::Args),
    Compare(compare::Args),
    Outliers(outliers::Args),
    CpuBaseline(cpu_baseline::Args),

    Up(Box<up::Args>),
    UpAgent(up::agent::Args),
    Login(login::LoginArgs),
    Logout(login::LogoutArgs),
    Whoami(login::WhoamiArgs),
    Token(token::Args),
    Revoke(revoke::Args),
    Handover(handover::Args),
    Settings(settings::Args),

    ApiResources(api_resources::Args),
    Version(version::Args),
    Completion(completion::Args),
}

impl Command {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        match self {
            Self::Get(args) => args.run(client),
            Self::Describe(args) => args.run(client),
            Self::Delete(args) => args.run(client),

            Self::Edit(command) => command.run(client),
            Self::Cordon(command) => command.run(client),

            Self::Apply(args) => args.run(client),
            Self::Rollback(args) => args.run(client),
            Self::Why(args) => args.run(client),
            Self::Eval(args) => args.run(),
            Self::Place(args) => args.run(client),
            Self::Bind(args) => args.run(client),
            Self::Drain(args) => args.run(client),
            Self::Topology(args) => args.run(client),

            Self::History(args) => args.run(client),
            Self::Diff(args) => args.run(client),
            Self::Find(args) => args.run(client),
            Self::Spec(args) => args.run(client),
            Self::Export(args) => args.run(client),
            Self::Sync(args) => args.run(client),
            Self::Accept(args) => args.run(client),
            Self::Alarm(args) => args.run(client),
            Self::Compare(args) => args.run(client),
            Self::Outliers(args) => args.run(client),
            Self::CpuBaseline(args) => args.run(client),

            Self::Up(args) => args.run(),
            Self::UpAgent(args) => args.run(),
            Self::Login(args) => args.run(client),
            Self::Logout(args) => args.run(),
            Self::Whoami(args) => args.run(client),
            Self::Token(args) => args.run(client),
            Self::Revoke(args) => args.run(client),
            Self::Handover(args) => args.run(client),
            Self::Settings(args) => args.run(client),

            Self::ApiResources(args) => args.run(),
            Self::Version(args) => args.run(client),
            Self::Completion(args) => args.run(),
        }
    }
}

//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use crate::client::Refused;
use crate::console;

/// A command line that clap accepts but that makes no sense. It exits with 2, as clap's errors do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// Prints `error` with its causes, and gives its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    console::error(format_args!("{error:#}"));
    if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

/// Reports a refusal, which leaves other work worth trying. After any other error, the rest would only
/// wait for the same missing aggregator.
pub fn carry_on(error: anyhow::Error) -> anyhow::Result<ExitCode> {
    if error.is::<Refused>() { Ok(report(&error)) } else { Err(error) }
}

/// Does `work` for every item, reporting each refusal and carrying on, as kubectl does.
pub fn for_each<T>(
    items: impl IntoIterator<Item = T>,
    mut work: impl FnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for item in items {
        if let Err(error) = work(item) {
            code = carry_on(error)?;
        }
    }
    Ok(code)
}

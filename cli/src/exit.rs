//! Exit codes, which scripts rely on.

use std::process::ExitCode;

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

/// Does `work` for every item, reporting each failure and carrying on, as kubectl does.
pub fn for_each<T>(
    items: impl IntoIterator<Item = T>,
    mut work: impl FnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for item in items {
        match work(item) {
            Ok(()) => {}
            Err(error) if error.is::<crate::client::Refused>() => code = report(&error),
            // The rest would only wait for the same missing aggregator.
            Err(error) => return Err(error),
        }
    }
    Ok(code)
}

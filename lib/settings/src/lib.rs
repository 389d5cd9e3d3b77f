//! Makes an unknown or bad `MUSTER_*` variable name itself.
//!
//! One shell serves all the programs, so each accepts the others' variables. The list is the table
//! in the manual, which therefore cannot fall behind.

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::net::AddrParseError;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

const TABLE: &str = include_str!("../../../docs/settings.md");
const PREFIX: &str = "MUSTER_";
/// These belong to the test suite.
const TEST_PREFIXES: [&str; 2] = ["MUSTER_TEST_", "MUSTER_SHARED"];

fn documented() -> impl Iterator<Item = &'static str> {
    TABLE.split('`').filter(|word| word.starts_with(PREFIX) && !word.contains('*'))
}

fn variables() -> impl Iterator<Item = (String, String)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let all = env::vars_os().map(move |(name, value)| (text(name), text(value)));
    all.filter(|(name, _)| name.starts_with(PREFIX))
}

/// Warns on standard error of each variable that no program reads.
pub fn warn_of_unknown_variables() {
    for (name, _) in variables() {
        let is_known = documented().any(|known| known == name)
            || TEST_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        if !is_known {
            let by_distance = documented().map(|known| (strsim::osa_distance(&name, known), known));
            let nearest = by_distance.filter(|(distance, _)| *distance <= 3).min();
            let hint = nearest.map(|(_, known)| format!("; did you mean {known}?"));
            let _ = writeln!(
                io::stderr(),
                "warning: {name:?} is not a setting, and is ignored{}",
                hint.unwrap_or_default()
            );
        }
    }
}

/// Reads the arguments of a program that has an optional variable for all its commands.
pub fn parse<P: Parser>() -> Result<P, clap::Error> {
    P::try_parse().map_err(|error| match error.kind() {
        // clap takes a variable for a typed flag: it then shows no help for the bare program, and writes
        // the flag into the usage. Without variables, it words the same mistake rightly.
        ErrorKind::MissingSubcommand | ErrorKind::MissingRequiredArgument => {
            let command = P::command().mut_args(|argument| argument.env(None));
            command.try_get_matches().err().unwrap_or(error)
        }
        _ => explain_bad_value(error),
    })
}

/// Adds what clap leaves out of an error about a value: the variable that gave it, and how to write
/// an address.
pub fn explain_bad_value(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(bad)) = error.get(ContextKind::InvalidValue) else {
        return error;
    };
    let holds_it = |value: &str| value == bad || value.split(',').any(|item| item == bad);
    let suspects = variables().filter(|(_, value)| holds_it(value));
    let mut tips: Vec<_> =
        suspects.map(|(name, _)| format!("{name} has that value").into()).collect();
    if error.source().is_some_and(|cause| cause.is::<AddrParseError>()) {
        tips.push(
            "write IP:PORT, such as 127.0.0.1:7447, or 0.0.0.0:7447 for every interface".into(),
        );
    }
    if !tips.is_empty() {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}

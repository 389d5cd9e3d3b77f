//! The site's own checks: programs that answer as Nagios's plugins do.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::thread;

use super::Options;
use super::program::{self, first_line};
use crate::health::{CRITICAL, Exam, Part, WARNING};
use crate::host::{Host, Look, tidy};

pub const CHECK: &str = "site";
const DIRECTORY: &str = "etc/muster/checks.d";
/// They run side by side.
const MOST_PROGRAMS: usize = 32;
/// What editors and package managers leave beside a file.
const LEFTOVERS: &[&str] = &[
    "~",
    ".bak",
    ".orig",
    ".swp",
    ".disabled",
    ".dpkg-old",
    ".dpkg-new",
    ".dpkg-dist",
    ".rpmnew",
    ".rpmsave",
];

/// The severity and the message of a finding, if there is one; or else why nothing is known.
type Outcome = Result<Option<(&'static str, String)>, String>;

pub fn check_of(program: &str) -> String {
    format!("{CHECK}/{}", tidy(program))
}

/// One more than may run, if there are more.
pub fn programs(look: &Look) -> Vec<String> {
    let Some(dir) = look.detail(|| look.root().dir(DIRECTORY)) else { return Vec::new() };
    let is_meant = |name: &String| {
        !name.starts_with(['.', '#'])
            && !name.starts_with("README")
            && !LEFTOVERS.iter().any(|ending| name.ends_with(ending))
            && !dir.has(&format!("{name}/."))
    };
    look.detail(|| dir.names().into_iter().filter(is_meant).take(MOST_PROGRAMS + 1).collect())
}

pub fn examine(exam: &mut Exam, options: &Options) {
    let (mut names, host) = (programs(exam.look), exam.look.host);
    if names.len() > MOST_PROGRAMS {
        names.truncate(MOST_PROGRAMS);
        exam.unknown(
            CHECK,
            &format!("only the first {MOST_PROGRAMS} programs in /{DIRECTORY} run"),
        );
    }
    let outcomes: Vec<Outcome> = thread::scope(|scope| {
        let start =
            |name| thread::Builder::new().spawn_scoped(scope, move || ask(host, name, options));
        let running: Vec<_> = names.iter().map(|name| start(name.as_str())).collect();
        let outcomes = running.into_iter().map(|it| it.ok().and_then(|thread| thread.join().ok()));
        outcomes.map(|it| it.unwrap_or(Err("cannot start a thread for it".into()))).collect()
    });
    for (name, outcome) in names.iter().zip(outcomes) {
        let check = check_of(name);
        match outcome {
            Ok(None) => {}
            Ok(Some((severity, message))) => {
                // The first message stands, so that one which holds a measurement costs one write.
                let mut earlier = exam.last().findings.iter();
                let earlier = earlier.find(|it| it.check == check && it.severity == severity);
                let message = earlier.map_or(message, |it| it.message.clone());
                exam.found(&check, severity, Part::default(), &message);
            }
            Err(why) => exam.unknown(&check, &why),
        }
    }
}

fn ask(host: &Host, name: &str, options: &Options) -> Outcome {
    let unreadable = |error| format!("cannot read it: {error}");
    let path = host.root.locate("", &format!("{DIRECTORY}/{name}")).map_err(unreadable)?;
    let path = path.canonicalize().map_err(unreadable)?;
    for place in path.ancestors().take(2) {
        let about = place.metadata().map_err(unreadable)?;
        let is_ours = about.uid() == 0 || about.uid() == nix::unistd::geteuid().as_raw();
        let is_open_to_a_group =
            about.mode() & 0o020 != 0 && about.gid() != nix::unistd::getegid().as_raw();
        if !is_ours || is_open_to_a_group || about.mode() & 0o002 != 0 {
            return Err("it would run as root, and others may change it; give it and its directory to root alone".into());
        }
    }
    if !path.metadata().is_ok_and(|about| about.is_file() && about.mode() & 0o111 != 0) {
        return Err("it is not executable; run chmod +x on it".into());
    }
    let mut start = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(256).read_to_end(&mut start))
        .map_err(unreadable)?;
    let line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if line.starts_with("\u{feff}".as_bytes()) || line.starts_with(b"#!") && line.ends_with(b"\r") {
        return Err("it has a byte order mark or Windows line endings; run dos2unix on it".into());
    }

    let answer = program::run(&path, &[], options.check_timeout)?;
    // Measurements follow the bar.
    let message = first_line(&answer.output).split('|').next().unwrap_or_default().trim();
    let said = if message.is_empty() { first_line(&answer.complaint) } else { message };
    let severity = match answer.code {
        0 => return Ok(None),
        // Shells and interpreters exit with these too, when a script is broken.
        1 | 2 if message.is_empty() && !said.is_empty() => {
            return Err(format!("it failed: {said}"));
        }
        1 => WARNING,
        2 => CRITICAL,
        code => {
            return Err(format!("it exited with {code}: {said}")
                .trim_end_matches([':', ' '])
                .into());
        }
    };
    Ok(Some((severity, if said.is_empty() { "it gave no message" } else { said }.into())))
}

//! Peer programs for tests, and the only way for a test to pass without running.
//!
//! A skip is added to the file that `MUSTER_TEST_SKIPS` names, which `make test` prints last. It is
//! a failure if `MUSTER_TEST_REQUIRE` names what was lacking: `tools`, `shared` or both.

mod alertmanager;

use std::env;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use alertmanager::Alertmanager;

/// Says that this machine lacks a program or a privilege that the test needs.
#[track_caller]
pub fn skip(reason: &str) {
    lack("tools", reason);
}

/// A program on PATH, such as grpcurl, or None if the test must be skipped.
#[track_caller]
pub fn peer(name: &str) -> Option<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|place| place.join(name).is_file());
    if !found {
        skip(&format!("{name} is not on PATH"));
    }
    found.then(|| Command::new(name))
}

/// A path in the shared data, or None if the test must be skipped.
#[track_caller]
pub fn shared(path: &str) -> Option<PathBuf> {
    let Some(top) = env::var_os("MUSTER_SHARED") else {
        lack("shared", "MUSTER_SHARED is not set");
        return None;
    };
    let path = Path::new(&top).join(path);
    assert!(path.exists(), "MUSTER_SHARED is set, but {} does not exist", path.display());
    Some(path)
}

#[track_caller]
fn lack(need: &str, reason: &str) {
    let required = env::var("MUSTER_TEST_REQUIRE").unwrap_or_default();
    assert!(!required.contains(need), "this test must run, and cannot: {reason}");
    let line = format!("{}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    print!("skipped {line}");
    if let Some(list) = env::var_os("MUSTER_TEST_SKIPS") {
        let list = OpenOptions::new().create(true).append(true).open(list);
        list.and_then(|mut list| list.write_all(line.as_bytes())).expect("cannot list the skip");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "run by the next test, in a bare environment"]
    fn lacks_everything() {
        assert!(peer("grpcurl").is_none() && shared("rules").is_none());
    }

    #[test]
    fn a_skip_is_listed_or_where_it_is_forbidden_fails() {
        let list = tempfile::NamedTempFile::new().unwrap();
        let passes = |required: &str| {
            let mut test = Command::new(env::current_exe().unwrap());
            test.args(["--ignored", "lacks_everything"]).env_clear();
            test.env("MUSTER_TEST_REQUIRE", required).env("MUSTER_TEST_SKIPS", list.path());
            test.output().unwrap().status.success()
        };
        assert!(passes(""));
        assert_eq!(
            std::fs::read_to_string(&list).unwrap(),
            "tests::lacks_everything: grpcurl is not on PATH\n\
             tests::lacks_everything: MUSTER_SHARED is not set\n"
        );
        assert!(!passes("tools") && !passes("shared"));
    }
}

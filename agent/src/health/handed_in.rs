//! Takes in what the privileged unit has found. It leaves a file for each of its sources.

use std::time::Duration;

use super::{Exam, Verdict};
use crate::privileged::{DIRECTORY, SIGN_OF_LIFE, SOURCES, site};

/// Several times the period with which the unit shows that it runs.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// The two units start side by side.
const START_TIME: Duration = Duration::from_secs(5);
const NOT_RUNNING: &str = "muster-checks.service is not running";

pub fn examine(exam: &mut Exam) {
    let root = exam.look.root();
    for source in SOURCES {
        let path = format!("{DIRECTORY}/{}.json", source.name);
        match exam
            .look
            .detail(|| root.parsed(&path, |text| serde_json::from_str::<Verdict>(text).ok()))
        {
            Some(verdict) => exam.verdict.add(&verdict),
            None => source.checks.iter().for_each(|check| exam.cannot_tell(&[check])),
        }
    }
    if root.age(&format!("{DIRECTORY}/{SIGN_OF_LIFE}")).is_some_and(|age| age < LONGEST_SILENCE) {
        return;
    }
    if exam.look.host.root.is_live() {
        let checks: Vec<_> = SOURCES.iter().flat_map(|source| source.checks).copied().collect();
        exam.verdict
            .off
            .insert(format!("these checks are off, because {NOT_RUNNING}: {}", checks.join(", ")));
    }
    let wanted = site::programs(exam.look);
    if !wanted.is_empty() && exam.has_lasted(&[site::CHECK], START_TIME) {
        wanted.iter().for_each(|name| exam.unknown(&site::check_of(name), NOT_RUNNING));
    }
}

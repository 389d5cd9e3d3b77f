//! No page has an example that nothing runs, or a link that leads nowhere.

use crate::harness::manual::{NOT_RUN, Page, top};

const TESTS: &str = concat!(
    include_str!("pages.rs"),
    include_str!("../delivery.rs"),
    include_str!("../../../../bridge/tests/bridge/manual.rs"),
    include_str!("../../../../bridge/tests/bridge/chart/mod.rs"),
    include_str!("../../../../bridge/tests/bridge/why.rs")
);
const PRODUCTION: &str = include_str!("../../../../deploy/test/production.sh");
/// Output, settings and sketches of code.
const NO_COMMANDS: [&str; 3] = ["text", "ini", "rust"];

#[test]
fn every_example_is_run_or_excused() {
    let pages = Page::all();
    for Page { path, blocks, .. } in &pages {
        for block in blocks.iter().filter(|it| !NO_COMMANDS.contains(&it.language.as_str())) {
            let is_run = match (path.as_str(), block.language.as_str()) {
                ("docs/operations.md", "sh") => {
                    let mut followed =
                        PRODUCTION.lines().filter_map(|it| it.strip_prefix("follow "));
                    followed.any(|heading| heading.trim_matches('\'') == block.heading)
                }
                (_, language) => TESTS.contains(&format!("examples({path:?}, {language:?})")),
            };
            assert!(
                is_run || block.to_run().is_empty(),
                "no test runs this {:?} block of {path}; run it in pages.rs, or excuse it in NOT_RUN:\n{}",
                block.language,
                block.text
            );
        }
    }
    for (start, reason) in NOT_RUN {
        let mut lines = pages.iter().flat_map(|it| &it.blocks).flat_map(|it| it.text.lines());
        assert!(lines.any(|line| line.starts_with(start)), "no line needs the excuse {reason:?}");
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || "-_".contains(*it);
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let (pages, readme) = (Page::all(), Page::read("README.md"));
    for Page { path, links, .. } in &pages {
        assert!(*path == readme.path || readme.links.contains(path), "the README omits {path}");
        for link in links.iter().filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let here = top().join(path);
            let target = if file.is_empty() { here } else { here.with_file_name(file) };
            assert!(target.exists(), "{path} links to {link}");
            let has_anchor = || {
                let headings = Page::read(target.to_str().unwrap()).headings;
                headings.iter().any(|heading| anchor(heading) == wanted)
            };
            assert!(wanted.is_empty() || has_anchor(), "{path} links to {link}");
        }
    }
}

//! Reads the manual, so that tests run what its pages say.

use std::fs;
use std::path::Path;
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::programs::{directory, without_settings};

/// The starts of lines that no test runs, and why. Their flags, targets and packages are checked.
pub const NOT_RUN: &[(&str, &str)] = &[
    ("make ", "builds everything, or runs these tests"),
    (".ci/run", "runs these tests"),
    ("deploy/test/", "needs root; .ci/run runs all but the upgrade"),
    ("target/debug/muster-kernel ", "boots a kernel; .ci/run runs it"),
    ("cargo ", "builds a release, or records one"),
    ("MUSTER_TEST_CASES=", "runs these tests, at length"),
    ("CURL_HOME=$offline cargo install ", "builds a release"),
    ("target/release/muster-bench ", "takes an hour"),
    ("docker ", "needs Docker and a registry"),
    (
        "systemctl enable --no-reload --now muster-kube",
        "needs systemd; production.sh starts this unit",
    ),
];

pub fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[derive(Default)]
pub struct Page {
    /// From the top of the repository.
    pub path: String,
    pub blocks: Vec<Block>,
    /// Code within prose and tables.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

/// A fenced block or, with the language `table`, one entry in a column headed "Command".
pub struct Block {
    pub language: String,
    /// The last heading before it.
    pub heading: String,
    pub text: String,
}

impl Block {
    /// Its text, less the lines in [`NOT_RUN`].
    pub fn to_run(&self) -> String {
        let is_run = |line: &&str| !NOT_RUN.iter().any(|(start, _)| line.starts_with(start));
        self.text.split_inclusive('\n').filter(is_run).collect()
    }
}

impl Page {
    pub fn all() -> Vec<Self> {
        let in_directory = |prefix: &'static str| {
            let names = fs::read_dir(top().join(prefix)).unwrap().map(|it| it.unwrap().file_name());
            names.map(move |name| format!("{prefix}{}", name.display()))
        };
        let paths = in_directory("").chain(in_directory("docs/"));
        paths.filter(|path| path.ends_with(".md")).map(|path| Self::read(&path)).collect()
    }

    pub fn read(path: &str) -> Self {
        let markdown = fs::read_to_string(top().join(path)).unwrap();
        let mut page = Self { path: path.into(), ..Self::default() };
        // `text` is that of the heading, cell or block that is open.
        let (mut text, mut language) = (String::new(), String::new());
        let (mut column, mut lists_commands) = (0, false);
        for event in TextMergeStream::new(Parser::new_ext(&markdown, Options::ENABLE_TABLES)) {
            match event {
                Event::Text(more) => text += &more,
                Event::Code(code) => {
                    text += &code;
                    page.spans.push(code.to_string());
                    if lists_commands && column == 0 {
                        page.add_block("table", &code);
                    }
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(language) => language.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => page.add_block(&language, &text),
                Event::End(TagEnd::TableCell) => {
                    lists_commands |= column == 0 && text == "Command";
                    column += 1;
                }
                Event::End(TagEnd::TableHead | TagEnd::TableRow) => column = 0,
                Event::End(TagEnd::Table) => lists_commands = false,
                _ => {}
            }
        }
        page
    }

    fn add_block(&mut self, language: &str, text: &str) {
        let heading = self.headings.last().cloned().unwrap_or_default();
        self.blocks.push(Block { language: language.into(), heading, text: text.into() });
    }
}

/// What to run of a page. A caller must run them all: `docs/coverage.rs` looks for these calls.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    let blocks = Page::read(page).blocks.into_iter().filter(|block| block.language == language);
    let examples: Vec<_> = blocks.map(|it| it.to_run()).filter(|it| !it.is_empty()).collect();
    assert!(!examples.is_empty(), "{page} has no {language} to run");
    examples
}

/// A reader's home, with the repository's `deploy` and `proto`, in which the programs are on PATH.
pub struct Desk {
    home: tempfile::TempDir,
    address: String,
}

impl Desk {
    /// `server` is the aggregator that the manual's addresses stand for.
    pub fn new(server: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        for name in ["deploy", "proto"] {
            let mut copy = Command::new("cp");
            assert!(
                copy.arg("-R").arg(top().join(name)).arg(home.path()).status().unwrap().success()
            );
        }
        Self { home, address: server.rsplit('/').next().unwrap().into() }
    }

    pub fn path(&self) -> &Path {
        self.home.path()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    pub fn shell(&self, script: &str) -> Command {
        let hosts = ["127.0.0.1", "0.0.0.0", "hub", "HOST"];
        let script = hosts.iter().fold(script.to_owned(), |script, host| {
            script.replace(&format!("{host}:7447"), &self.address)
        });
        let mut shell = without_settings(Command::new("bash"));
        shell.args(["-o", "pipefail", "-exc", &script]).current_dir(&self.home);
        shell.env("HOME", self.path()).env_remove("XDG_CONFIG_HOME");
        shell.env("PATH", format!("{}:{}", directory().display(), std::env::var("PATH").unwrap()));
        shell.env("MUSTER_SERVER", &self.address);
        shell
    }
}

//! Workloads on the command line: what `place`, `bind`, `apply` and `delete -f` share.

pub mod bind;
pub mod devices;
mod question;
pub mod report;

use std::process::ExitCode;

use anyhow::Result;
use muster_fleet::placing::manifest_context;
use muster_model::Name;
use muster_model::yaml::Field;
use muster_placement::Workload;
use muster_placement::definition::{CLAIM, CLAIM_TEMPLATE};
use muster_placement::manifest::{self, Object};
use muster_rules::Kind;
use question::Hardware;
pub use question::{Packing, QuestionFlags, Replicas};

use crate::console;
use crate::flags::Namespace;
use crate::input::{Files, Input};

/// The aggregator takes 4 MiB in a request.
const LARGEST_OBJECT: usize = 3 << 20;

/// The flags that `place` and `bind` read workloads by.
#[derive(clap::Args)]
pub struct Source {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub namespace: Namespace,
    #[command(flatten)]
    pub hardware: Hardware,
    #[command(flatten)]
    pub packing: Packing,
}

impl Source {
    /// Every object of the files.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for input in self.files.read()? {
            for document in input.documents()? {
                let objects = document.root().objects().map_err(|error| input.locate(&error))?;
                let read = |field| Entry::read(&input, field, self.namespace.name());
                entries.extend(objects.iter().map(read));
            }
        }
        Ok(entries)
    }
}

/// One object of a file. It is checked here, where its lines are known, and sent on its own.
pub struct Entry {
    pub object: Object,
    pub json: String,
    /// Its JSON, if it counts when it is added to a cluster's export.
    pub for_a_cluster: Option<String>,
    file: String,
    line: u32,
}

impl Entry {
    pub fn read(input: &Input, field: &Field, namespace: Option<&Name>) -> Self {
        let mut object = manifest::read_object(field, manifest_context(namespace));
        let json = match object {
            Object::Workload(_) | Object::Namespace { .. } | Object::Definition(_) => {
                field.to_json().to_string()
            }
            Object::Other { .. } | Object::Refused { .. } => String::new(),
        };
        if json.len() > LARGEST_OBJECT {
            let error = field.error(format!("this object is over {} MiB", LARGEST_OBJECT >> 20));
            object = Object::Refused { name: String::new(), error };
        }
        let kind = field.text_of("kind").ok().flatten().filter(|it| manifest::is_of_a_cluster(it));
        let for_a_cluster = kind.map(|_| field.to_json().to_string());
        Self { object, json, for_a_cluster, file: input.name.clone(), line: field.line() }
    }

    /// `FILE:LINE:COLUMN: FIELD: MESSAGE`, if it is refused.
    pub fn refusal(&self) -> Option<String> {
        match &self.object {
            Object::Refused { error, .. } | Object::Other { unread: Some(error), .. } => {
                Some(error.in_file(&self.file))
            }
            _ => None,
        }
    }

    /// `FILE:LINE`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    /// An object of an unknown kind is never bound, so there is nothing of it to show or release.
    pub fn is_of_unknown_kind(&self) -> bool {
        matches!(self.object, Object::Other { .. })
    }

    /// Whether it is a definition that `workload` may refer to.
    pub fn bears_on(&self, workload: &Workload) -> bool {
        let Object::Definition(definition) = &self.object else { return false };
        let (key, roles) = (&definition.key, workload.roles.iter());
        let is_named =
            roles.flat_map(|role| role.pod.claim_sources()).any(|name| *name == key.name);
        key.namespace.as_ref().is_none_or(|own| *own == workload.key.namespace)
            && (is_named
                || workload.unfinished.is_some()
                || ![CLAIM, CLAIM_TEMPLATE].contains(&&*key.kind))
    }

    /// Why it cannot be bound or released, if it cannot.
    pub fn refusal_to_bind(&self) -> Option<String> {
        match &self.object {
            Object::Workload(workload) if !workload.is_named => Some(format!(
                "{}:{}: metadata.name: is required here; with generateName alone, it could not be found again",
                self.file, self.line
            )),
            _ => self.refusal(),
        }
    }

    pub fn note_if_skipped(&self) {
        if let Object::Other { kind, name, .. } = &self.object {
            let is_rule = kind == "Node" || Kind::from_name(kind).is_some();
            let why = if is_rule {
                "`muster apply` stores it"
            } else if self.for_a_cluster.is_some() {
                "it counts only with `muster place --cluster`"
            } else {
                "Muster has no use for this kind"
            };
            console::note(format_args!("skipped {kind}/{name}: {why}"));
        }
    }
}

/// The worst that has happened to a command's workloads, which decides its exit code.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    #[default]
    Done,
    FitsNowhere,
    Refused,
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Done => Self::SUCCESS,
            Outcome::FitsNowhere => Self::from(3),
            Outcome::Refused => Self::FAILURE,
        }
    }
}

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use muster_client::connection::LARGEST_ANSWER;
use muster_fleet::placing::place_offline;
use muster_model::Name;
use muster_model::text::printable;
use muster_placement::Index;
use muster_placement::manifest::{ClusterReader, Object};
use muster_proto::v1::{PlaceRequest, PlaceResponse};
use tonic::Code;

use crate::client::{Client, refusal};
use crate::exit::usage;
use crate::input::Input;
use crate::workloads::{Entry, Outcome, QuestionFlags, Replicas, Source, devices, report};
use crate::{console, output};

const LARGEST_EXPORT: u64 = 2 << 30;

/// Say where workloads fit, and why not elsewhere; nothing is changed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster place -f deployment.yaml --explain
  muster place -l 'muster/gpu-count>3' --request cpu=8,memory=32Gi --replicas 4 --spread-by rack
  muster place --request nvidia.com/gpu=8 --nic-per-gpu --replicas 4 --pack-by rack
  muster place -f deployment.yaml --replicas max
  kubectl get ns,nodes,pods,limitranges,quota -A -o json | muster place --cluster - -f pod.yaml

Each workload is answered on its own. Exits with 3 if some replica fits nowhere.")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Without a manifest, how many replicas [default: 1]. `max` asks how many fit, with -f too
    #[arg(long, value_name = "N|max")]
    replicas: Option<Replicas>,
    /// How many nodes to list; 0 lists all
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: u32,
    /// Give every constraint that each rejected node fails
    #[arg(long)]
    explain: bool,
    /// Consider this node alone
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Ask not an aggregator but this output of `kubectl get ns,nodes,pods -A -o json`
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    question: QuestionFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Add each plugin's score
    Wide,
    /// Only the names of the nodes that fit, best first
    Name,
    /// Only the node of each replica, in order
    Nodes,
    /// Each replica's CUDA_VISIBLE_DEVICES
    Env,
    /// One line for each workload
    Json,
    /// One document for each workload
    Yaml,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let count = match self.replicas {
            Some(Replicas::Count(_)) if !self.source.files.is_empty() => {
                return Err(usage(
                    "a manifest says how many replicas it has; with -f, only --replicas max",
                ));
            }
            Some(Replicas::Count(count)) => Some(count),
            _ => None,
        };
        let mut request = PlaceRequest {
            question: self.question.into_question(count)?,
            max_replicas: self.replicas == Some(Replicas::Max),
            pack_by: self.source.packing.pack_by.clone(),
            prefer_pack_by: self.source.packing.prefer_pack_by.clone(),
            match_features: self.source.hardware.terms()?,
            namespace: self.source.namespace.text(),
            limit: Some(self.limit),
            explain: self.explain,
            node: self.node.unwrap_or_default(),
            max_response_bytes: LARGEST_ANSWER as u32,
            ..Default::default()
        };
        if self.source.files.is_empty() && request.question.is_none() {
            if request.match_features.is_empty() && !request.max_replicas {
                return Err(usage("say what to place: -f FILE, or flags such as -l and --request"));
            }
            request.question = Some(Default::default());
        }
        if self.cluster.as_deref() == Some(Path::new("-"))
            && self.source.files.reads_standard_input()
        {
            return Err(usage("standard input can be read only once; give --cluster or -f a file"));
        }
        let entries = self.source.entries()?;
        let index =
            self.cluster.as_deref().map(|path| load(path, &entries, self.source.namespace.name()));
        let index = index.transpose()?;
        let asker = Asker { client, index, format: self.output, wants_most: request.max_replicas };
        if request.question.is_some() {
            return Ok(asker.ask("question", &request)?.into());
        }

        let definitions: Vec<_> =
            entries.iter().filter(|it| matches!(it.object, Object::Definition(_))).collect();
        let mut worst = None;
        for (done, entry) in entries.iter().enumerate().take_while(|_| !console::is_closed()) {
            if done > 0 && done % 100 == 0 {
                console::progress(format_args!("Answered {done} of {}", entries.len()));
            }
            let outcome = match &entry.object {
                Object::Workload(workload) => {
                    let needed =
                        definitions.iter().filter(|it| it.bears_on(workload)).chain([&entry]);
                    request.manifest = needed.flat_map(|it| [&it.json, "\n"]).collect();
                    asker.ask(&workload.key.name, &request)?
                }
                Object::Definition(_) => continue,
                _ if asker.index.is_some() && entry.for_a_cluster.is_some() => continue,
                Object::Refused { name, .. } | Object::Other { name, unread: Some(_), .. } => {
                    asker.refuse(name, &entry.refusal().unwrap_or_default())
                }
                Object::Namespace { name, .. } => {
                    console::note(format_args!(
                        "skipped Namespace/{name}: apply stores its labels"
                    ));
                    continue;
                }
                Object::Other { .. } => {
                    entry.note_if_skipped();
                    continue;
                }
            };
            worst = worst.max(Some(outcome));
        }
        let Some(worst) = worst else {
            bail!("there is no Pod, Deployment or other workload to place; check the file after -f")
        };
        Ok(worst.into())
    }
}

/// With those of `entries` that would join the cluster.
fn load(path: &Path, entries: &[Entry], namespace: Option<&Name>) -> Result<Index> {
    let input = Input::read(path, LARGEST_EXPORT)?;
    console::progress(format_args!("Indexing {}", input.name));
    let mut reader = ClusterReader::default();
    reader.read(&input.text, None).map_err(|error| input.locate(&error))?;
    for (entry, json) in entries.iter().filter_map(|it| Some((it, it.for_a_cluster.as_ref()?))) {
        let read = reader.read(json, namespace);
        read.map_err(|error| anyhow!("{}: {}: {}", entry.place(), error.field, error.message))?;
    }
    let index = reader.finish();
    if index.node_count() == 0 {
        console::warn(format_args!("{} holds no Node; export nodes too", input.name));
    }
    Ok(index)
}

struct Asker<'a> {
    client: &'a Client,
    /// Absent if an aggregator answers.
    index: Option<Index>,
    format: Option<Format>,
    wants_most: bool,
}

impl Asker<'_> {
    fn ask(&self, name: &str, request: &PlaceRequest) -> Result<Outcome> {
        let answer = match &self.index {
            Some(index) => place_offline(index, request),
            None => {
                match self.client.call(async |to| to.placement().place(request.clone()).await) {
                    Err(error) if refusal(&error) == Some(Code::InvalidArgument) => {
                        Err(error.to_string())
                    }
                    answer => Ok(answer?),
                }
            }
        };
        answer.map_or_else(|error| Ok(self.refuse(name, &error)), |answer| self.show(&answer))
    }

    fn show(&self, answer: &PlaceResponse) -> Result<Outcome> {
        let all_fit = answer.placed_replicas == answer.requested_replicas;
        match self.format {
            Some(Format::Json) => outln!("{}", serde_json::to_string(answer)?),
            Some(Format::Yaml) => out!("---\n{}", output::yaml(answer)?),
            Some(Format::Name) => {
                answer.candidates.iter().for_each(|it| outln!("{}", printable(&it.node)))
            }
            // A script must not start a part of a job.
            Some(Format::Nodes | Format::Env) if !all_fit => {}
            Some(Format::Nodes) => {
                answer.assignments.iter().for_each(|it| outln!("{}", printable(&it.node)))
            }
            Some(Format::Env) => {
                for it in &answer.assignments {
                    devices::print_environment(
                        &it.name,
                        &it.node,
                        &it.devices,
                        answer.assignments.len() == 1,
                    );
                }
            }
            _ if self.wants_most => out!("{}", report::most(answer)),
            format => out!("{}", report::describe(answer, format.is_some())),
        }
        if matches!(self.format, Some(Format::Name | Format::Nodes | Format::Env)) {
            report::refusal(answer).lines().for_each(console::note);
        }
        if self.format != Some(Format::Json) {
            report::warn(answer);
        }
        Ok(if all_fit { Outcome::Done } else { Outcome::FitsNowhere })
    }

    fn refuse(&self, name: &str, error: &str) -> Outcome {
        if self.format == Some(Format::Json) {
            outln!("{}", serde_json::json!({"workload": name, "error": error}));
        }
        console::error(error);
        Outcome::Refused
    }
}

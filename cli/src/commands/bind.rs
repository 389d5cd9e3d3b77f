use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use muster_proto::v1::{BatchBindRequest, BindRequest};
use tonic::Code;

use crate::client::{Client, refusal, request_id};
use crate::console;
use crate::exit::usage;
use crate::flags::Write;
use crate::workloads::{Outcome, QuestionFlags, Source, bind};

/// Place workloads and record where, so that they count in later answers
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster bind -f deployment.yaml
  muster bind -f pod.yaml --node kube04 --lease 10m
  muster bind -f raycluster.yaml --pack-by rack --preempt
  muster bind --name train -l 'muster/gpu-count>3' --request nvidia.com/gpu=4

Workloads are taken in order, each with all its replicas or none. Binding one again scales it, and
renews its lease. Exits with 3 if one does not fit.")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Bind to this node, if it meets every constraint
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Bind each replica to its own one of these nodes, in order
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "node")]
    nodes: Vec<String>,
    /// Evict replicas of lower priority, if that makes room
    #[arg(long)]
    preempt: bool,
    /// Without a manifest, how many replicas [default: 1, or one for each of --nodes]
    #[arg(long, value_name = "N", conflicts_with = "files")]
    replicas: Option<u32>,
    /// Release the workloads unless they are bound again within this time, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = lease_seconds)]
    lease: Option<u32>,
    /// End the workloads' leases, so that they stay until they are deleted
    #[arg(long, conflicts_with = "lease")]
    no_lease: bool,
    #[command(flatten)]
    write: Write,
    #[command(flatten)]
    question: QuestionFlags,
}

fn lease_seconds(text: &str) -> Result<u32> {
    let lease = humantime::parse_duration(text)?;
    if lease < Duration::from_secs(1) {
        bail!("a lease is at least 1s");
    }
    Ok(lease.as_secs_f64().ceil() as u32)
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let replicas = self.replicas.or(Some(self.nodes.len() as u32).filter(|count| *count > 0));
        let settings = BatchBindRequest {
            nodes: self.nodes,
            preempt: self.preempt,
            pack_by: self.source.packing.pack_by.clone(),
            prefer_pack_by: self.source.packing.prefer_pack_by.clone(),
            match_features: self.source.hardware.terms()?,
            namespace: self.source.namespace.text(),
            node: self.node.unwrap_or_default(),
            lease_seconds: self.lease.unwrap_or(0),
            remove_lease: self.no_lease,
            ..Default::default()
        };
        if !self.source.files.is_empty() {
            let entries = self.source.entries()?;
            bind::check(&entries)?;
            if entries.iter().all(|entry| entry.json.is_empty()) {
                bail!(
                    "there is no Pod, Deployment or other workload to bind; check the file after -f"
                );
            }
            return Ok(bind::bind_all(client, &entries, settings, &self.write)?.into());
        }

        let question =
            self.question.into_question(replicas)?.filter(|question| !question.name.is_empty());
        let question = question
            .ok_or_else(|| usage("say what to bind: -f FILE, or --name with -l and --request"))?;
        let request = BindRequest {
            question: Some(question),
            match_features: settings.match_features,
            namespace: settings.namespace,
            node: settings.node,
            nodes: settings.nodes,
            preempt: settings.preempt,
            pack_by: settings.pack_by,
            prefer_pack_by: settings.prefer_pack_by,
            lease_seconds: settings.lease_seconds,
            remove_lease: settings.remove_lease,
            reason: self.write.reason.clone(),
            validate_only: self.write.is_dry_run(),
            request_id: request_id(),
            ..Default::default()
        };
        match client.call(async |to| to.placement().bind(request.clone()).await) {
            Err(error) if refusal(&error) == Some(Code::FailedPrecondition) => {
                console::error(error);
                Ok(Outcome::FitsNowhere.into())
            }
            response => Ok(bind::show(&response?, &self.write)?.into()),
        }
    }
}

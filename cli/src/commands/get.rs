use std::process::ExitCode;

use anyhow::Result;
use clap::ArgGroup;
use muster_proto::Timestamp;
use muster_proto::v1::BindingFilter;
use muster_tables::moment;

use crate::client::Client;
use crate::exit::usage;
use crate::flags::Namespace;
use crate::input::Files;
use crate::manifests::Manifests;
use crate::output::Format;
use crate::resources::Target;
use crate::{exit, output, resources};

/// List nodes, problems, disks, GPUs, rules, bindings, capacity, findings and more
#[derive(clap::Args)]
#[command(override_usage = "muster get [OPTIONS] TYPE [NAME]...")]
#[command(after_help = "\
Examples:
  muster get nodes -o wide
  muster get nodes -l 'feature.node.kubernetes.io/cpu-cpuid.AVX2,size!=Small' -L size
  muster get node kube04 -o yaml
  muster get node kube04 --at 12h -o yaml
  muster get nodes --sort-by .status.capacity.memory
  muster get pods -l app=mysql -o wide
  muster get pod train-0 -o env
  muster get capacity --by rack
  muster get disks -l rack=r7 -o csv
  muster get -f manifests.yaml
  muster get nodes -o jsonpath='{.items[*].metadata.name}'")]
#[command(group = ArgGroup::new("watching").args(["watch", "watch_only"]).multiple(true))]
#[command(mut_group("watching", |it| it.conflicts_with_all(["at", "sort_by", "field_selector"])))]
pub struct Args {
    /// TYPE [NAME]..., TYPE/NAME..., or TYPE,TYPE; `muster api-resources` lists the types
    #[arg(value_name = "TYPE [NAME]", conflicts_with = "files")]
    target: Vec<String>,
    #[command(flatten)]
    files: Files,
    /// Only those whose labels match, such as 'size in (Large),!spare,cores>=32'
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Only nodes with this name (a part of it), status, drift, cpu, gpu, disk, dimm, link, model, os, kernel, rule or failing
    #[arg(long, value_name = "FIELD=VALUE", conflicts_with = "watching")]
    pub having: Vec<String>,
    /// After the list, print each change as it happens
    #[arg(short, long)]
    pub watch: bool,
    /// As -w, without the list
    #[arg(long)]
    pub watch_only: bool,
    /// With -w, also say whether each was ADDED, MODIFIED or DELETED
    #[arg(long, requires = "watching")]
    pub output_watch_events: bool,
    /// Show nodes or their parts as they were, at an age such as 12h or a time (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = moment::parse_past)]
    pub at: Option<Timestamp>,
    /// Leave nodes' inventories out of a JSON or YAML list, which makes it much shorter
    #[arg(long)]
    pub no_inventory: bool,
    #[command(flatten)]
    namespace: Namespace,
    /// Bindings of every namespace, as without -n, which it overrides
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// For capacity: up to four node labels to group by [default: the GPU model]
    #[arg(long, value_name = "KEY", value_delimiter = ',', alias = "group-by")]
    pub by: Vec<String>,
    /// Only bindings or devices on this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    pub output: output::Options,
}

impl Args {
    pub fn binding_filter(&self) -> BindingFilter {
        BindingFilter {
            selector: self.selector.clone().unwrap_or_default(),
            node: self.node.clone().unwrap_or_default(),
            namespace: if self.all_namespaces { String::new() } else { self.namespace.text() },
            ..Default::default()
        }
    }

    pub fn run(mut self, client: &Client) -> Result<ExitCode> {
        self.watch |= self.watch_only;
        let targets = self.targets()?;
        if let [target] = &targets[..] {
            return self.get(client, target);
        }
        let format = self.output.format();
        if self.watch || !matches!(format, Format::Table | Format::Wide | Format::Name) {
            return Err(usage("with -w or this -o, get one type at a time"));
        }
        let mut code = ExitCode::SUCCESS;
        for (index, target) in targets.iter().enumerate() {
            if index > 0 && !matches!(format, Format::Name) {
                outln!();
            }
            if self.get(client, target).or_else(exit::carry_on)? != ExitCode::SUCCESS {
                code = ExitCode::FAILURE;
            }
        }
        Ok(code)
    }

    fn targets(&self) -> Result<Vec<Target>> {
        let types = match self.target.as_slice() {
            [] if !self.files.is_empty() => {
                return Manifests::read(&self.files, self.namespace.name())?.targets();
            }
            [word] if word == "all" => "nodes,rules,bindings",
            [word] if word.contains(',') => word,
            words => return Ok(vec![resources::parse(words)?]),
        };
        types.split(',').map(|kind| resources::parse(&[kind.into()])).collect()
    }

    fn get(&self, client: &Client, (resource, names): &Target) -> Result<ExitCode> {
        if self.node.is_some() && !resource.is_bound() {
            return Err(usage("--node is for bindings; name a node as in: muster get node NAME"));
        }
        if !self.by.is_empty() && resource.singular() != "capacity" {
            return Err(usage("--by is for capacity, as in: muster get capacity --by rack"));
        }
        if self.selector.is_some() && !names.is_empty() {
            return Err(usage("give names or -l, not both"));
        }
        if self.at.is_some() && !resource.has_past() {
            return Err(usage(
                "--at is for nodes and their parts, as in: muster get nodes --at 12h",
            ));
        }
        if !self.having.is_empty()
            && (!resource.has_past() || !names.is_empty() || self.node.is_some())
        {
            return Err(usage(
                "--having narrows a whole list of nodes or their parts, as in: muster get nodes --having status=Drift",
            ));
        }
        if let Some(selector) = self.selector.as_ref().filter(|_| self.at.is_none()) {
            resource.check_selector(client, selector)?;
        }
        self.output.plural.set(Some(resource.plural()));
        resource.get(client, names, self)
    }
}

use std::process::ExitCode;

use muster_proto::Timestamp;
use muster_proto::v1::BindingFilter;

use crate::client::Client;
use crate::exit::usage;
use crate::flags::Namespace;
use crate::{moment, output, resources};

/// List nodes, rules, bindings, violations, hardware classes or drift
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster get nodes -o wide
  muster get nodes -l 'feature.node.kubernetes.io/cpu-cpuid.AVX2,size!=Small' -L size
  muster get node kube04 -o yaml
  muster get node kube04 --at 12h -o yaml
  muster get pods -l app=mysql -o wide
  muster get nodes -o jsonpath='{.items[*].metadata.name}'")]
pub struct Args {
    /// TYPE [NAME]..., or TYPE/NAME...
    #[arg(required = true, value_name = "TYPE [NAME]")]
    target: Vec<String>,
    /// Only those whose labels match, such as 'size in (Large),!spare,cores>=32'
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// After the list, print each change as it happens
    #[arg(short, long)]
    pub watch: bool,
    /// Show the named nodes as they were, at an age such as 12h or a time (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = moment::parse, conflicts_with = "watch")]
    pub at: Option<Timestamp>,
    /// Leave nodes' inventories out of a JSON or YAML list, which makes it much shorter
    #[arg(long)]
    pub no_inventory: bool,
    #[command(flatten)]
    namespace: Namespace,
    /// Bindings of every namespace, as without -n
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only bindings on this node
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
            namespace: self.namespace.text(),
            ..Default::default()
        }
    }

    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (resource, names) = resources::parse(&self.target)?;
        if self.selector.is_some() && !names.is_empty() {
            return Err(usage("give names or -l, not both"));
        }
        if self.at.is_some() && (names.is_empty() || resource.singular() != "node") {
            return Err(usage("--at needs nodes by name, as in: muster get node kube04 --at 12h"));
        }
        resource.get(client, &names, &self)
    }
}

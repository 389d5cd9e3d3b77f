//! The flags that describe a workload without a manifest.

use anyhow::{Result, bail};
use muster_model::yaml;
use muster_proto::Struct;
use muster_proto::v1::Question;

#[derive(clap::Args)]
#[command(next_help_heading = "Without a manifest")]
#[group(id = "question", multiple = true, conflicts_with = "files")]
pub struct QuestionFlags {
    /// Nodes whose labels match, such as 'muster/gpu-count>3,!spare'
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// What each replica needs, such as cpu=8,memory=32Gi
    #[arg(long, alias = "requests", value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    #[arg(value_parser = pair)]
    request: Vec<(String, String)>,
    /// Give each requested GPU a NIC on its own PCIe root
    #[arg(long)]
    nic_per_gpu: bool,
    /// Spread the replicas evenly over the values of this label
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    spread_by: Vec<String>,
    /// Tolerate a taint: KEY[=VALUE][:EFFECT], or '*' for all
    #[arg(long, value_name = "TAINT", value_delimiter = ',')]
    tolerate: Vec<String>,
    /// What to call the workload
    #[arg(long)]
    name: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Replicas {
    Count(u32),
    Max,
}

impl std::str::FromStr for Replicas {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        if text == "max" {
            Ok(Self::Max)
        } else {
            text.parse().map(Self::Count).map_err(|_| "write a number, or max")
        }
    }
}

#[derive(clap::Args)]
pub struct Packing {
    /// Put all replicas under one value of this node label, such as rack, or place none
    #[arg(long, value_name = "KEY", default_value = "", hide_default_value = true)]
    pub pack_by: String,
    /// Put the replicas under as few values of this node label as possible
    #[arg(long, value_name = "KEY", default_value = "", hide_default_value = true)]
    pub prefer_pack_by: String,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (resource, amount) = text.split_once('=').ok_or("write RESOURCE=AMOUNT, such as cpu=8")?;
    Ok((resource.trim().into(), amount.trim().into()))
}

impl QuestionFlags {
    /// None if no flag was given.
    pub fn into_question(self, replicas: Option<u32>) -> Result<Option<Question>> {
        let has_selector = self.selector.is_some();
        let mut question = Question {
            selector: self.selector.unwrap_or_default(),
            requests: Default::default(),
            replicas,
            nic_per_gpu: self.nic_per_gpu,
            spread_by: self.spread_by,
            tolerate: self.tolerate,
            name: self.name.unwrap_or_default(),
        };
        for (resource, amount) in self.request {
            if question.requests.insert(resource.clone(), amount).is_some() {
                bail!("--request names {resource} twice");
            }
        }
        Ok((has_selector || question != Question::default()).then_some(question))
    }
}

#[derive(clap::Args)]
pub struct Hardware {
    /// Hardware that a node must have: a rule's matchFeatures term, or a list of them, in YAML
    #[arg(long, value_name = "YAML")]
    match_features: Vec<String>,
}

impl Hardware {
    pub fn terms(&self) -> Result<Vec<Struct>> {
        let mut terms = Vec::new();
        for text in &self.match_features {
            let locate = |error: yaml::Error| anyhow::anyhow!(error.in_file("--match-features"));
            let documents = yaml::parse(text).map_err(locate)?;
            let before = terms.len();
            for root in documents.iter().map(yaml::Document::root) {
                for term in root.objects().map_err(locate)? {
                    terms.push(serde_json::from_value(term.to_json())?);
                }
            }
            if terms.len() == before {
                bail!("--match-features is empty");
            }
        }
        Ok(terms)
    }
}

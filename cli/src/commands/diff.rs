use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::printable;
use muster_model::yaml;
use muster_proto::v1::{
    ApplyRulesRequest, BatchBindRequest, ChangedNode, ChangedRule, GetRuleRequest,
    RuleChangeOptions, ValueChange,
};
use muster_rules::{Kind, LabelSettings, RuleObject, WorkerConfig};
use serde_json::Value;

use super::apply::Wanted;
use crate::client::Client;
use crate::output::{self, units};
use crate::resources::rule::{self, change};
use crate::workloads::{bind, report};
use crate::{console, exit};

const UNCHANGED: &str = "unchanged";

/// Show what `apply` would change, for CI
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  muster diff -f fleet/ -R --source fleet --prune

As with diff, the exit code is 0 if nothing differs, 1 if something does, and 2 on an error.")]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        Ok(self.compare(client).map_or_else(
            |error| {
                exit::report(&error);
                ExitCode::from(2)
            },
            |differs| ExitCode::from(u8::from(differs)),
        ))
    }

    fn compare(&self, client: &Client) -> Result<bool> {
        let (request, entries) = self.wanted.read()?;
        let mut differs =
            request.map(|request| compare_stored(client, request)).transpose()?.unwrap_or_default();
        let request = BatchBindRequest { validate_only: true, ..self.wanted.bind_settings() };
        bind::send_all(client, &entries, request, |response| {
            if !response.outcome.eq_ignore_ascii_case(UNCHANGED) {
                differs = true;
                let title = response.placement.as_ref().map(report::title).unwrap_or_default();
                outln!("{} {}", printable(&title), response.outcome.to_lowercase());
            }
            Ok(())
        })?;
        Ok(differs)
    }
}

fn compare_stored(client: &Client, request: ApplyRulesRequest) -> Result<bool> {
    let options = Some(RuleChangeOptions { validate_only: true, ..Default::default() });
    let request = ApplyRulesRequest { options, ..request };
    let change = client
        .call(async |to| to.rules().apply_rules(request.clone()).await)?
        .change
        .unwrap_or_default();
    change.warnings.iter().for_each(console::warn);
    let rules: Vec<_> = change.rules.iter().filter(|rule| rule.action != UNCHANGED).collect();
    let proposed = if rules.is_empty() { Vec::new() } else { proposed_objects(&request) };
    rules.iter().try_for_each(|rule| print_rule(client, rule, &proposed))?;
    let listed =
        change.nodes.iter().filter(|node| node.action != UNCHANGED).map(print_node).count();
    let changed: u32 = change
        .node_counts
        .iter()
        .filter(|(action, _)| *action != UNCHANGED)
        .map(|(_, count)| count)
        .sum();
    if let more @ 1.. = changed as usize - listed {
        outln!("and {} more", units::count(more, "node"));
    }
    for setting in &change.settings {
        let values = change::setting_change(setting.old_value(), setting.new_value());
        outln!("setting/{} {}", setting.key, printable(&values));
    }
    let differs = changed > 0 || !rules.is_empty() || !change.settings.is_empty();
    if let Some(preview) = change.preview.filter(|_| differs) {
        change::effects(&preview, usize::MAX)
            .iter()
            .for_each(|line| outln!("# {}", printable(line.trim())));
        change::warn_about(&preview);
    }
    Ok(differs)
}

/// The aggregator has accepted the files, so none of this fails.
fn proposed_objects(request: &ApplyRulesRequest) -> Vec<Value> {
    let texts = request.files.iter().filter(|file| !muster_model::declared::is_table(&file.name));
    let documents: Vec<_> = texts.flat_map(|file| yaml::parse(&file.text)).flatten().collect();
    let objects =
        documents.iter().flat_map(|document| RuleObject::objects_in(&document.root())).flatten();
    let loaded = RuleObject::load(
        &Vec::from_iter(objects.filter(Kind::is_meant_by)),
        &LabelSettings::default(),
    );
    let configs =
        documents.iter().map(|document| document.root()).filter(WorkerConfig::is_meant_by);
    let custom = configs
        .filter_map(|root| WorkerConfig::read(&root, &mut LabelSettings::default()).ok()?.rules);
    loaded
        .into_iter()
        .flatten()
        .chain(custom)
        .flat_map(|it| serde_json::from_str(it.object.manifest()))
        .collect()
}

fn print_rule(client: &Client, rule: &ChangedRule, proposed: &[Value]) -> Result<()> {
    let new = proposed
        .iter()
        .find(|it| it["kind"] == *rule.kind && it["metadata"]["name"] == *rule.name)
        .cloned();
    let request =
        GetRuleRequest { name: rule.name.clone(), kind: rule.kind.clone(), min_revision: 0 };
    let old = match rule.action.as_str() {
        "created" => None,
        _ => Some(serde_json::to_value(
            client.call(async |to| to.rules().get_rule(request.clone()).await)?.rule,
        )?),
    };
    let as_yaml = |object: Option<Value>| {
        let Some(object) = object else { return Ok(String::new()) };
        let parts = [
            ("labels", &object["metadata"]["labels"]),
            ("annotations", &object["metadata"]["annotations"]),
            ("spec", &object["spec"]),
        ];
        output::yaml(&Value::from_iter(
            parts
                .into_iter()
                .filter(|(_, it)| it.as_object().is_some_and(|it| !it.is_empty()))
                .map(|(key, it)| (key, it.clone())),
        ))
    };
    let (old, new, name) = (as_yaml(old)?, as_yaml(new)?, rule::full_name(&rule.kind, &rule.name));
    outln!("--- {name}\n+++ {name} ({})", rule.action);
    let lines = similar::TextDiff::from_lines(&old, &new).unified_diff().to_string();
    lines.lines().for_each(|line| outln!("{}", printable(line)));
    Ok(())
}

fn print_node(node: &ChangedNode) {
    let name = change::node_name(node);
    outln!("--- {name}\n+++ {name} ({})", node.action);
    for (subject, changes) in
        [("label", &node.labels), ("annotation", &node.annotations), ("taint", &node.taints)]
    {
        for ValueChange { key, old_value, new_value } in changes {
            for (sign, value) in [('-', old_value), ('+', new_value)] {
                let Some(value) = value else { continue };
                let entry = if subject == "taint" {
                    output::words::taint_in_slot(key, value)
                } else {
                    format!("{key}={value}")
                };
                outln!("{sign}{subject} {}", printable(&entry));
            }
        }
    }
}

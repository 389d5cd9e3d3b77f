//! `describe rule`.

use anyhow::Result;
use muster_proto::v1::GetRuleResponse;
use muster_rules::Kind;

use super::change::nodes;
use crate::output::{self, Description, units};

pub fn run(answer: GetRuleResponse) -> Result<String> {
    let rule = answer.rule.unwrap_or_default();
    let (metadata, status) = (rule.metadata.unwrap_or_default(), rule.status.unwrap_or_default());
    let labels: Vec<_> =
        metadata.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut text = Description::default();
    text.field("Name", &metadata.name);
    text.field("Kind", &rule.kind);
    text.words("Labels", &labels);
    text.field("Version", status.version.to_string());
    text.field("Changed", format!("{} by {}", units::moment(status.update_time), status.author));
    text.field("Source", &status.source);
    text.field("Nodes", nodes(&answer.nodes));
    if rule.kind == Kind::Rule.as_str() {
        let uses = answer.uses.into_iter().map(|it| [it.name, nodes(&it.nodes)]);
        text.table("Rules", ["NAME", "IN EFFECT ON"], uses);
    }
    let problems = answer.problems.into_iter().map(|it| [it.source, nodes(&it.nodes), it.message]);
    text.table("Problems", ["SOURCE", "ON", "MESSAGE"], problems);
    text.table("Warnings", ["MESSAGE"], answer.warnings.into_iter().map(|warning| [warning]));
    let versions = answer.versions.into_iter().map(|it| {
        let number = format!("{}{}", it.version, if it.deleted { " (deleted)" } else { "" });
        [number, units::moment(it.time), it.author, it.reason]
    });
    text.table("Versions", ["VERSION", "TIME", "AUTHOR", "REASON"], versions);
    let spec = output::yaml(&serde_json::to_value(&rule.spec)?)?;
    let spec: String =
        spec.lines().map(|line| format!("  {}\n", muster_model::text::printable(line))).collect();
    Ok(format!("{}Spec:\n{spec}", text.into_text()))
}

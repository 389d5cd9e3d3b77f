//! What applying, deleting and rolling back share: the preview, the question and the wait.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_model::text::printable;
use muster_proto::v1::{
    ChangedNode, ChangedRule, GetRolloutRequest, GetRolloutResponse, NodeSample, RuleChange,
    RuleChangeOptions, RulePreview,
};
use tonic::Code;

use super::noun;
use crate::client::{Client, refusal, request_id};
use crate::console;
use crate::flags::Write;
use crate::output::units::count;

const BAR_WIDTH: usize = 30;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A dry run prints every difference; other runs print this many.
const MOST_SHOWN: usize = 30;

pub struct Change<'a> {
    pub write: &'a Write,
    pub yes: bool,
    pub waits: bool,
}

impl Change<'_> {
    /// Sends a change. If the aggregator wants it confirmed, shows its preview and asks.
    pub fn make(
        &self,
        send: impl Fn(RuleChangeOptions) -> Result<Option<RuleChange>>,
    ) -> Result<RuleChange> {
        let send = |validate_only, confirm, expected_generation| {
            let (reason, request_id) = (self.write.reason.clone(), request_id());
            let options = RuleChangeOptions {
                validate_only,
                confirm,
                expected_generation,
                reason,
                request_id,
            };
            send(options).map(Option::unwrap_or_default)
        };
        let change = match send(self.write.is_dry_run(), self.yes, None) {
            Err(error) if refusal(&error) == Some(Code::FailedPrecondition) => {
                // If it was refused for another reason, so is this.
                let proposed = send(true, false, None)?;
                let preview = proposed.preview.unwrap_or_default();
                proposed.warnings.iter().for_each(console::warn);
                effects(&preview, MOST_SHOWN).iter().for_each(console::note);
                warn_about(&preview);
                let disrupted = count(preview.disrupted.unwrap_or_default().count as usize, "node");
                let question = format!("Disrupt {disrupted} in this way?");
                console::confirm(&question, false)?;
                let change = send(false, true, Some(proposed.generation))?;
                return Ok(RuleChange { preview: None, ..change });
            }
            change => change?,
        };
        change.warnings.iter().for_each(console::warn);
        Ok(change)
    }

    /// Reports a change, and waits until every node has it.
    pub fn finish(
        &self,
        client: &Client,
        change: &RuleChange,
        action: impl Fn(&ChangedRule) -> String,
    ) -> Result<()> {
        let rules = change.rules.iter().map(|rule| (noun(&rule.kind), &*rule.name, action(rule)));
        let most = if self.write.is_dry_run() || !self.write.is_for_people() {
            usize::MAX
        } else {
            MOST_SHOWN
        };
        let nodes = change
            .nodes
            .iter()
            .take(most)
            .map(|node| (node_noun(node), &*node.name, node.action.clone()));
        let settings = change
            .settings
            .iter()
            .map(|it| ("setting", &*it.key, setting_change(it.old_value(), it.new_value())));
        self.write.report(change, settings.chain(rules).chain(nodes))?;
        if change.node_counts.values().sum::<u32>() as usize > change.nodes.len().min(most)
            && self.write.is_for_people()
        {
            let counts =
                change.node_counts.iter().map(|(action, count)| format!("{count} {action}"));
            outln!("and more nodes; in all, {}", crate::output::words::join(", ", counts));
        }
        let is_news = change.rules.iter().any(|rule| rule.action != "unchanged")
            || !change.settings.is_empty()
            || change.nodes.iter().any(|node| node.action != "unchanged" && !node.awaited);
        if change.rules.is_empty() && change.nodes.is_empty() && change.settings.is_empty() {
            console::note("Nothing needs changing.");
        }
        if let Some(preview) =
            change.preview.as_ref().filter(|_| is_news || self.write.is_dry_run())
        {
            show_effects(preview, self.write);
            if self.write.is_dry_run() && preview.needs_confirmation {
                console::note("This change must be confirmed, at a prompt or with --yes.");
            }
        }
        if self.waits && !self.write.is_dry_run() {
            await_rollout(client, change.revision)?;
        }
        Ok(())
    }
}

pub fn setting_change(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|value| if value.is_empty() { "<none>" } else { value });
    format!("{old} -> {new}")
}

fn node_noun(node: &ChangedNode) -> &'static str {
    if node.awaited && node.action != "awaited" { "awaited" } else { "node" }
}

pub fn node_name(node: &ChangedNode) -> String {
    if node.name.contains('/') {
        node.name.clone()
    } else {
        format!("{}/{}", node_noun(node), node.name)
    }
}

/// Such as `412 nodes (kube04, kube05, ...)`.
pub fn nodes(sample: &Option<NodeSample>) -> String {
    let Some(sample) = sample.as_ref().filter(|sample| sample.count > 0) else {
        return "no node".into();
    };
    let more = if sample.count as usize > sample.names.len() { ", ..." } else { "" };
    format!("{} ({}{more})", count(sample.count as usize, "node"), sample.names.join(", "))
}

pub fn show_effects(preview: &RulePreview, write: &Write) {
    let most = if write.is_dry_run() { usize::MAX } else { MOST_SHOWN };
    if write.is_for_people() {
        effects(preview, most).iter().for_each(|line| outln!("{}", printable(line)));
    }
    warn_about(preview);
}

pub fn effects(preview: &RulePreview, most: usize) -> Vec<String> {
    let differences = preview.differences.iter().take(most);
    let mut lines: Vec<_> =
        differences.map(|difference| format!("  {}", difference.summary)).collect();
    if preview.truncated || preview.differences.len() > most {
        lines.push("  and more".into());
    }
    for broken in preview.broken_bindings.iter().take(most) {
        lines.push(format!("  breaks {} on {}: {}", broken.binding, broken.node, broken.reason));
    }
    let changed = preview.changed.as_ref().map_or(0, |nodes| nodes.count);
    let mut total = format!("{changed} of {} changed", count(preview.node_count as usize, "node"));
    if preview.broken_binding_count > 0 {
        total += &format!("; {} broken", count(preview.broken_binding_count as usize, "placement"));
    }
    lines.push(total);
    lines
}

pub fn warn_about(preview: &RulePreview) {
    for problem in preview.problems.iter().take(MOST_SHOWN) {
        console::warn(format_args!(
            "{} on {}: {}",
            problem.source,
            nodes(&problem.nodes),
            problem.message
        ));
    }
    if let unmatched @ [_, ..] = preview.unmatched_rules.as_slice() {
        console::warn(format_args!("no node matches {}", name_briefly(unmatched)));
    }
    if preview.skipped_node_count > 0 {
        let skipped = preview.skipped_node_count;
        console::warn(format_args!(
            "the rules are so slow that {skipped} nodes were not previewed"
        ));
    }
}

/// Names `OBJECT/RULE`s. An object with a rule for each speed or size has many that match nothing.
fn name_briefly(rules: &[String]) -> String {
    fn object(rule: &str) -> &str {
        rule.split('/').next().unwrap_or_default()
    }
    let mut names = rules.chunk_by(|a, b| object(a) == object(b)).map(|rules| match rules {
        [first, others @ ..] if others.len() > 2 => format!("{first} and {} like it", others.len()),
        few => few.join(", "),
    });
    let shown = Vec::from_iter(names.by_ref().take(MOST_SHOWN)).join(", ");
    if names.next().is_some() { shown + ", ..." } else { shown }
}

pub fn await_rollout(client: &Client, min_revision: u64) -> Result<()> {
    let mut pause = Duration::from_millis(5);
    loop {
        let rollout = client
            .call(async |to| to.rules().get_rollout(GetRolloutRequest { min_revision }).await)
            .context("the change is stored, and its rollout goes on when an aggregator runs")?;
        if rollout.done {
            return Ok(());
        }
        console::progress(progress_bar(&rollout));
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn progress_bar(rollout: &GetRolloutResponse) -> String {
    let (done, all) = (rollout.done_node_count as usize, rollout.node_count as usize);
    let filled = "#".repeat(BAR_WIDTH * done.min(all) / all.max(1));
    format!("Relabelling [{filled:BAR_WIDTH$}] {done}/{all} nodes")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_bar_fills_in_proportion() {
        let rollout =
            super::GetRolloutResponse { done_node_count: 1, node_count: 3, ..Default::default() };
        let expected = format!("Relabelling [{}{}] 1/3 nodes", "#".repeat(10), " ".repeat(20));
        assert_eq!(super::progress_bar(&rollout), expected);
    }
}

//! Stores what a machine reports.

use std::sync::Arc;

use muster_model::Name;

use super::import;
use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Kind, Node, ReportMark, Section};

/// Leaves room for the kinds of newer agents.
pub const MOST_SECTIONS: usize = 32;
/// For a whole node, so that it always fits in a gRPC message of the default size.
const LARGEST_INVENTORY: usize = 3 << 20;

pub struct Report {
    pub name: Name,
    /// Absent for a script's report.
    pub mark: Option<ReportMark>,
    pub sections: Vec<Arc<Section>>,
}

impl Report {
    /// Returns a revision that includes the report.
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<u64> {
        let old = draft.state().nodes.get(&self.name).cloned();
        match self.mark {
            Some(mark) => self.check_order(mark, old.as_deref(), draft)?,
            None => self.take_over_from_agent(old.as_deref(), draft)?,
        }
        if self.mark.is_some() && self.sections.iter().any(|it| it.id.kind == import::SECTION) {
            return Err(Error::invalid(
                "sections",
                "NodeFeature objects are not an agent's to report",
            ));
        }
        let is_known =
            |section: &Arc<Section>| old.as_ref().is_some_and(|n| n.has_section(section));
        let needs_no_write =
            |node: &Arc<Node>| !node.unreachable && !self.overtakes(node.last_report);
        if self.sections.iter().all(is_known) && old.as_ref().is_none_or(needs_no_write) {
            return Ok(draft.state().revision);
        }

        let is_first = old.is_none();
        let mut node = match &old {
            Some(old) => Node::clone(old),
            None => {
                let enrolment = draft.state().enrolments.get(&self.name);
                let operator = enrolment.map(|own| own.settings.clone()).unwrap_or_default();
                Node { operator, ..Node::new(self.name.clone(), draft.now()) }
            }
        };
        self.sections.iter().for_each(|section| node.set_section(section.clone()));
        check_size(&node)?;
        if let Some(old) = old {
            node.baseline = old.baseline.advanced(&old.machine(), &node.machine(), draft.now());
        }
        node.findings = node.findings.advanced(&node.machine(), draft.now());
        if self.sections.iter().any(|section| section.id.kind == "identity") || is_first {
            super::declare::welcome(&mut node, draft);
        }
        node.last_report = self.mark.unwrap_or_default();
        node.unreachable = false;
        draft.put_node(node);
        if self.sections.iter().any(|section| matches!(&*section.id.kind, "gpu" | "pci")) {
            super::bind::renumber_cards(&self.name, draft);
        }
        Ok(draft.state().revision)
    }

    /// Whether a report between `last` and this one may still be on its way, and must be shut out.
    fn overtakes(&self, last: ReportMark) -> bool {
        self.mark.is_some_and(|mark| {
            let reached = if mark.epoch == last.epoch { last.sequence } else { 0 };
            mark.sequence > reached.saturating_add(1)
        })
    }

    fn check_order(&self, mark: ReportMark, node: Option<&Node>, draft: &Draft<'_>) -> Result<()> {
        let attachment = draft.state().attachments.get(&self.name);
        if attachment.is_none_or(|attachment| attachment.epoch != mark.epoch) {
            return Err(Error::Precondition("this attachment is over; attach again".into()));
        }
        let last = node.map(|node| node.last_report).unwrap_or_default();
        if last.epoch == mark.epoch && last.sequence > mark.sequence {
            let message =
                format!("report {} is older than report {}", mark.sequence, last.sequence);
            return Err(Error::Precondition(message));
        }
        Ok(())
    }

    fn take_over_from_agent(&self, node: Option<&Node>, draft: &mut Draft<'_>) -> Result<()> {
        if draft.state().enrolments.contains_key(&self.name) {
            return Err(Error::AlreadyExists(format!(
                "node {} is enrolled, so only its agent may report it; delete the node, or use \
                 another name",
                self.name
            )));
        }
        let is_attached = draft.state().attachments.contains_key(&self.name);
        if is_attached && node.is_none_or(|node| !node.unreachable) {
            return Err(Error::AlreadyExists(format!(
                "node {} is reported by an agent; stop that and delete the node, or use another name",
                self.name
            )));
        }
        draft.remove(Kind::Attachment, &self.name);
        Ok(())
    }
}

pub(super) fn check_size(node: &Node) -> Result<()> {
    let bytes: usize = node.sections.iter().map(|section| section.data.len()).sum();
    if node.sections.len() > MOST_SECTIONS || bytes > LARGEST_INVENTORY {
        let message = format!("a node has at most {MOST_SECTIONS} sections, of 3 MiB together");
        return Err(Error::invalid("sections", message));
    }
    Ok(())
}

//! The difference in one entry of a Node.

use std::fmt;

use muster_model::text::printable;
use muster_model::{ArcStr, Quantity};

use super::entries::Subject;

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub(super) subject: Subject,
    pub key: ArcStr,
    pub(super) old: Option<ArcStr>,
    pub(super) new: Option<ArcStr>,
}

impl Change {
    /// Whether it can turn work away from the Node.
    pub(super) fn disrupts(&self) -> bool {
        let repels = self.subject == Subject::Taint && !self.key.ends_with(":PreferNoSchedule");
        self.takes_away() || repels
    }

    /// Whether the Node loses an entry, a label's value or some of a resource.
    pub(super) fn takes_away(&self) -> bool {
        let amount = |text: &ArcStr| text.split(' ').next()?.parse::<Quantity>().ok();
        match (&self.old, &self.new, self.subject) {
            (_, _, Subject::Condition) => false,
            (_, None, _) | (Some(_), _, Subject::Label) => true,
            (Some(old), Some(new), Subject::Resource) => amount(new) < amount(old),
            _ => false,
        }
    }

    pub fn is_addition(&self) -> bool {
        self.old.is_none()
    }

    pub(super) fn is_removal(&self) -> bool {
        self.new.is_none()
    }

    /// Such as `label size=Large`, with the value that the Node has or else the one it gets.
    pub fn entry(&self) -> String {
        let value = self.old.as_ref().or(self.new.as_ref()).map_or("", ArcStr::as_str);
        let equals = if value.is_empty() && self.subject == Subject::Taint { "" } else { "=" };
        let text = match self.key.rsplit_once(':') {
            Some((key, effect)) => format!("{} {key}{equals}{value}:{effect}", self.subject),
            None => format!("{} {}{equals}{value}", self.subject, self.key),
        };
        printable(&text).into_owned()
    }

    pub fn new_value(&self) -> String {
        match self.new.as_deref().unwrap_or_default() {
            "" if self.subject == Subject::Condition => "False".into(),
            value => printable(value).into_owned(),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.old, &self.new) {
            (None, _) => write!(f, "+ {}", self.entry()),
            (_, None) => write!(f, "- {}", self.entry()),
            _ => write!(f, "~ {} -> {}", self.entry(), self.new_value()),
        }
    }
}

//! What files say of nodes: Kubernetes' `Node` objects, and tables.

mod manifest;
mod table;

pub use manifest::{SERIAL_ANNOTATION, is_node, read_node};
pub use table::{is_table, read_table};

use crate::text::{is_placeholder, quoted};
use crate::{Name, OperatorSettings};

const LONGEST_SERIAL: usize = 128;

/// One machine as a file lists it. It has a name, a serial or both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declaration {
    pub name: Option<Name>,
    pub serial: Option<String>,
    /// Only its labels, annotations and taints are used.
    pub settings: OperatorSettings,
    pub line: u32,
}

impl Declaration {
    /// Adds another entry for the same machine, unless the two disagree.
    pub fn merge(&mut self, other: &Self) -> Result<(), String> {
        for slot in other.settings.slots() {
            if let (Some(own), Some(new)) =
                (self.settings.value(&slot), other.settings.value(&slot))
                && own != new
            {
                return Err(format!("{slot} is {} here and {}", quoted(new), quoted(own)));
            }
        }
        if let Some((own, new)) = self.serial.as_ref().zip(other.serial.as_ref())
            && !own.eq_ignore_ascii_case(new)
        {
            return Err(format!("the serial is {} here and {}", quoted(new), quoted(own)));
        }
        self.name = self.name.take().or_else(|| other.name.clone());
        self.serial = self.serial.take().or_else(|| other.serial.clone());
        self.settings.overlay(&other.settings);
        Ok(())
    }
}

fn read_serial(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_graphic() || c == ' ';
    match text.trim() {
        text if is_placeholder(text) => {
            Err(format!("{} is what many machines have in place of a serial", quoted(text)))
        }
        text if text.len() <= LONGEST_SERIAL
            && text.chars().all(is_plain)
            && text.contains(char::is_alphanumeric) =>
        {
            Ok(text.into())
        }
        text => Err(format!("{} is no serial{}", quoted(text), crate::text::lookalike_hint(text))),
    }
}

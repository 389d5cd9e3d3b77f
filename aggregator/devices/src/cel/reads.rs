//! What of a device an expression can read, so that it need not run on one that is the same in those.

use muster_model::ArcStr;

use super::lower::Node;
use super::value::Value;
use crate::Traits;

struct Read {
    is_capacity: bool,
    domain: ArcStr,
    name: ArcStr,
}

/// `None` if it may read anything, as a loop over the attributes does.
pub struct Reads(Option<Vec<Read>>);

impl Reads {
    pub fn of(root: &Node) -> Self {
        let mut reads = Vec::new();
        Self(collect(root, &mut reads).map(|()| reads))
    }

    pub fn are_equal_in(&self, a: &Traits, b: &Traits) -> bool {
        let agrees = |read: &Read| {
            let [a, b] =
                [a, b].map(|it| if read.is_capacity { &it.capacity } else { &it.attributes });
            let [a, b] = [a, b].map(|domains| domains.get(&read.domain)?.get(&read.name));
            a == b
        };
        a.driver == b.driver && self.0.as_ref().is_some_and(|reads| reads.iter().all(agrees))
    }
}

/// What it selects from, and the key if that is a constant.
fn selection(node: &Node) -> Option<(&Node, &ArcStr)> {
    match node {
        Node::Field(of, name, _) => Some((of, name)),
        Node::Item(both, _) => match &both[1] {
            Node::Constant(Value::Text(key)) => Some((&both[0], key)),
            _ => None,
        },
        _ => None,
    }
}

fn collect(node: &Node, reads: &mut Vec<Read>) -> Option<()> {
    let is_device = |node: &Node| matches!(node, Node::Constant(Value::Device));
    if let Some((of, name)) = selection(node) {
        if is_device(of) && name == "driver" {
            return Some(());
        }
        if let Some((of, domain)) = selection(of)
            && let Some((of, side)) = selection(of)
            && is_device(of)
        {
            reads.push(Read {
                is_capacity: side == "capacity",
                domain: domain.clone(),
                name: name.clone(),
            });
            return Some(());
        }
    }
    let inner: &[Node] = match node {
        // A constant list may hold the device too.
        Node::Constant(Value::Device | Value::List(_) | Value::Map(_) | Value::Optional(_)) => {
            return None;
        }
        Node::Constant(_) | Node::Variable(_) => &[],
        Node::Field(of, ..) | Node::NotFalse(of) => std::slice::from_ref(of),
        Node::Item(both, _)
        | Node::Logic(_, both)
        | Node::Fallback(_, both)
        | Node::Bind(_, both) => &**both,
        Node::Call(_, items) | Node::List(items) => items,
        Node::Choice(all) => &**all,
        Node::Map(entries) => entries.as_flattened(),
        Node::Loop(_, parts) => &**parts,
    };
    inner.iter().try_for_each(|node| collect(node, reads))
}

//! Host ports.

use super::{Constraint, Constraints, Reason};
use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::pod::HostPort;

struct FreePort<'a> {
    port: &'a HostPort,
    failing: NodeSet,
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    for port in &query.pod.ports {
        let mut failing = query.index.no_nodes();
        failing.extend(query.index.peers.colliding(port).flat_map(|(_, at)| at.slots()));
        constraints.push(Box::new(FreePort { port, failing }));
    }
}

impl Constraint for FreePort<'_> {
    fn reason(&self) -> Reason<'_> {
        Reason::Ports
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        format!("host port {} free", self.port)
    }

    fn actual(&self, _slot: Slot) -> String {
        "in use".into()
    }

    fn assume(&mut self, slot: Slot) {
        self.failing.insert(slot);
    }
}

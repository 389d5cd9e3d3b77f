#![allow(clippy::unwrap_used)]

mod oracle;

use muster_placement::manifest::{self, Context, Object};
use muster_placement::{Answer, Index, Options, Workload};

const CONTEXT: Context = Context { namespace: None, check_hardware: |_| Ok(()) };

/// The one workload in `text`, or why it is refused.
fn try_workload(text: &str) -> Result<Workload, String> {
    match manifest::read(text, CONTEXT).map_err(|error| error.to_string())?.remove(0) {
        Object::Workload(workload) => Ok(workload),
        Object::Refused { error, .. } => Err(error.to_string()),
        other => panic!("no workload: {other:?}"),
    }
}

fn place(index: &Index, workload: &Workload) -> Answer {
    let options = Options { candidates: usize::MAX, explain: true, ..Options::default() };
    index.place(workload, options).unwrap()
}

#![allow(clippy::unwrap_used)]

mod admission;
mod claims;
mod explanations;
mod generate;
mod groups;
mod manifests;
mod oracle;
mod packing;
mod preemption;
mod properties;
mod reference;
mod replicas;
mod running;
mod volumes;

use muster_placement::manifest::{self, Context, Object, read_cluster};
use muster_placement::{Answer, Index, Options, Replicas, Workload};

const CONTEXT: Context =
    Context { namespace: None, is_for_cluster: true, check_hardware: |_| Ok(()) };

/// `a` and `b` are alike but for their zones; `gpu` is tainted; `old` is cordoned.
const FLEET: &str = "
kind: List
items:
- kind: Node
  metadata: {name: a, labels: {kubernetes.io/hostname: a, zone: east, size: Large, fast: true}}
  status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
- kind: Node
  metadata: {name: b, labels: {kubernetes.io/hostname: b, zone: west, size: Large}}
  status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
- kind: Node
  metadata: {name: gpu, labels: {kubernetes.io/hostname: gpu, zone: west, size: Medium}}
  spec: {taints: [{key: gpu, value: present, effect: NoSchedule}]}
  status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110, nvidia.com/gpu: 2}}
- kind: Node
  metadata: {name: old, labels: {kubernetes.io/hostname: old, example.com/rack: r1}}
  spec: {unschedulable: true}
  status: {allocatable: {cpu: 2, memory: 4Gi, pods: 110}}
";

fn fleet() -> Index {
    read_cluster(FLEET).unwrap()
}

/// The first workload in `text`, or why it is refused.
fn try_workload(text: &str) -> Result<Workload, String> {
    match manifest::read(text, CONTEXT).map_err(|error| error.to_string())?.remove(0) {
        Object::Workload(workload) => Ok(workload),
        Object::Refused { error, .. } => Err(error.to_string()),
        other => panic!("no workload: {other:?}"),
    }
}

fn workload(text: &str) -> Workload {
    try_workload(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

fn place(index: &Index, workload: &Workload) -> Answer {
    let options = Options { candidates: usize::MAX, explain: true, ..Options::default() };
    index.place(workload, options).unwrap()
}

fn ask(text: &str) -> Answer {
    place(&fleet(), &workload(text))
}

/// On [`FLEET`] with more objects.
fn ask_with(objects: &[&str], text: &str) -> Answer {
    let export = String::from_iter([FLEET].iter().chain(objects).map(|it| format!("---\n{it}\n")));
    place(&read_cluster(&export).unwrap(), &workload(text))
}

/// The nodes that the first replica fits, by name, or else why there is none.
fn verdict(answer: &Answer) -> String {
    let mut names = Vec::from_iter(answer.candidates.iter().map(|it| it.node.as_str()));
    names.sort();
    if names.is_empty() { answer.message.clone().unwrap() } else { names.join(" ") }
}

fn with_cpus(cpus: &str) -> String {
    format!("containers: [{{name: main, resources: {{requests: {{cpu: {cpus}}}}}}}]")
}

/// A controller called `web`. `pod` and `more` are fields of its pods' spec and of its own.
fn controller(kind: &str, replicas: u32, pod: &str, more: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: web}}, spec: {{replicas: {replicas}, \
         selector: {{matchLabels: {{app: web}}}}, template: {{metadata: {{labels: {{app: web}}}}, spec: {{{pod}}}}}, {more}}}}}"
    )
}

fn times(count: u32, mut workload: Workload) -> Workload {
    workload.roles[0].replicas = Replicas::Count(count);
    workload
}

/// The nodes of the replicas, in order.
fn nodes(answer: &Answer) -> String {
    Vec::from_iter(answer.seats.iter().map(|seat| seat.node.as_str())).join(" ")
}

/// Each node is `NAME:GPUS`, and its rack is the first letter of its name.
fn racks(nodes: &str) -> String {
    let node = |node: &str| {
        let ((name, gpus), rack) = (node.split_once(':').unwrap(), &node[..1]);
        format!(
            "---\nkind: Node\nmetadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}, rack: {rack}}}}}\n\
             status: {{allocatable: {{cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: {gpus}}}}}\n"
        )
    };
    nodes.split(' ').map(node).collect()
}

/// A pod's spec, without its braces.
fn with_gpus(count: u32) -> String {
    format!("containers: [{{name: node, resources: {{limits: {{nvidia.com/gpu: {count}}}}}}}]")
}

//! Times queries in process, from a parsed pod to its best ten nodes.
//!
//! `cargo bench -p muster-placement -- DIR` reads `DIR/cluster.json`, a cluster export, and
//! `DIR/pods.jsonl`, and groups the pods by their label `workload`.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use muster_placement::manifest::{self, Context, Object};
use muster_placement::{Options, Refusal, Replicas, Workload};

const ROUNDS: usize = 10;
const REPLICAS: u32 = 500;

fn main() -> Result<(), Box<dyn Error>> {
    let Some(directory) = env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        println!("skipped: give a directory with cluster.json and pods.jsonl");
        return Ok(());
    };
    let read = |name| fs::read_to_string(Path::new(&directory).join(name));
    let index = manifest::read_cluster(&read("cluster.json")?)?;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let context = Context { namespace: None, is_for_cluster: false, check_hardware: |_| Ok(()) };
    for object in manifest::read(&read("pods.jsonl")?, context)? {
        let Object::Workload(workload) = object else { return Err("not a valid pod".into()) };
        let group = workload.roles[0].pod.labels().get("workload").cloned().unwrap_or_default();
        groups.entry(group).or_default().push(workload);
    }

    println!("{} nodes; microseconds", index.node_count());
    println!("{:20} {:>8} {:>8} {:>12}", "WORKLOAD", "MEDIAN", "P99", "PER-REPLICA");
    let time = |workload: &Workload| {
        let start = Instant::now();
        let answer = index.place(black_box(workload), Options { candidates: 10, ..<_>::default() });
        let micros = start.elapsed().as_secs_f64() * 1e6;
        answer.map(|answer| micros / answer.seats.len().max(1) as f64)
    };
    // The least of several rounds is what a query costs when nothing else wants the CPU.
    let least_times = |workloads: &[Workload]| {
        let mut times = vec![f64::INFINITY; workloads.len()];
        for _ in 0..ROUNDS {
            for (least, workload) in times.iter_mut().zip(workloads) {
                *least = least.min(time(workload)?);
            }
        }
        times.sort_by(f64::total_cmp);
        Ok::<_, Refusal>(times)
    };
    for (name, workloads) in &groups {
        let times = least_times(workloads)?;
        let [median, p99] = [50, 99].map(|percent| times[times.len() * percent / 100]);
        let mut many = workloads[0].clone();
        many.roles[0].replicas = Replicas::Count(REPLICAS);
        let each = least_times(&[many])?[0];
        println!("{name:20} {median:8.1} {p99:8.1} {each:12.1}");
    }
    Ok(())
}

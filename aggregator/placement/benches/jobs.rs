//! Times claims and packed jobs in process, from a parsed workload to its devices.
//!
//! `cargo bench -p muster-placement --bench jobs -- DIR` reads `DIR/cluster.json`, a cluster export, and
//! `DIR/queries.jsonl`, each with a `pod` and its `claims`. Without `DIR` it times only packing.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use muster_placement::manifest::{self, Context, Object};
use muster_placement::{Index, Options, Pack, Question, Workload};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 10;
const NODES: usize = 10_000;

fn main() -> Outcome {
    if let Some(directory) = env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        claims(Path::new(&directory))?;
    }
    packing()
}

/// In microseconds: the first round, and the median of all.
fn time(index: &Index, workload: &Workload) -> Outcome<[f64; 2]> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let answer =
            index.place(black_box(workload), Options { candidates: 10, ..<_>::default() })?;
        times.push(start.elapsed().as_secs_f64() * 1e6);
        answer.message.map_or(Ok(()), Err)?;
    }
    Ok([times[0], median(times)])
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn claims(directory: &Path) -> Outcome {
    let fleet = manifest::read_cluster(&fs::read_to_string(directory.join("cluster.json"))?)?;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for line in fs::read_to_string(directory.join("queries.jsonl"))?.lines() {
        let (query, mut index): (Value, _) = (line.parse()?, fleet.clone());
        let text = format!("{}\n---\n{}", query["claims"], query["pod"]);
        for object in manifest::read(
            &text,
            Context { namespace: None, is_for_cluster: false, check_hardware: |_| Ok(()) },
        )? {
            match object {
                Object::Definition(it) => drop(index.define(&it.key.to_string().into(), Some(it))),
                Object::Workload(workload) => {
                    let group =
                        workload.roles[0].pod.labels().get("workload").cloned().unwrap_or_default();
                    groups.entry(group).or_default().push(time(&index, &workload)?[0]);
                }
                _ => return Err("neither a claim nor a valid pod".into()),
            }
        }
    }
    println!("{} nodes; each pod is asked for once", fleet.node_count());
    for (name, times) in groups {
        println!(
            "{name:20} the first {:8.1} µs, the median {:8.1} µs",
            times[0],
            median(times.clone())
        );
    }
    Ok(())
}

/// Blocks of 8 to 12 racks of 32 servers, of which a third are busy and a sixth partly so.
fn packing() -> Outcome {
    let (mut rng, mut items, mut block) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
    for number in 0..NODES {
        let (name, rack) = (format!("n{number:05}"), number / 32);
        block = if number % 32 == 0 && rack % 20 % 12 == 0 { rack } else { block };
        let labels = json!({"kubernetes.io/hostname": name, "rack": format!("r{rack}"), "block": format!("b{block}")});
        let allocatable =
            json!({"cpu": "224", "memory": "2Ti", "pods": "110", "nvidia.com/gpu": "8"});
        items.push(json!({"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": {"allocatable": allocatable}}));
        let gpus = [8, 8, rng.u8(1..8), 0, 0, 0][rng.usize(..6)];
        let limits = json!({"cpu": rng.u8(1..64), "nvidia.com/gpu": gpus});
        let spec = json!({"nodeName": name, "containers": [{"resources": {"requests": limits}}]});
        items.push(json!({"kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    }
    let index = manifest::read_cluster(&json!({"kind": "List", "items": items}).to_string())?;
    let job = |replicas: u32, gpus: u32, pack: Option<(&str, bool)>| -> Outcome<f64> {
        let requests = [("cpu", 16), ("nvidia.com/gpu", gpus)]
            .map(|(it, count)| (it.into(), count.to_string()))
            .into();
        let mut workload = Question { requests, replicas: Some(replicas), ..<_>::default() }
            .into_workload("default".parse()?)?;
        for (key, is_required) in pack.into_iter() {
            workload.packs.push(Pack::by(key.parse()?, is_required));
        }
        Ok(time(&index, &workload)?[1])
    };
    let single = job(1, 8, None)?;
    println!("{NODES} nodes; one replica of 8 GPUs takes {single:.1} µs");
    for (replicas, gpus) in [(128, 8), (1024, 1)] {
        for (flag, pack) in [("--pack-by", ("block", true)), ("--prefer-pack-by", ("rack", false))]
        {
            let micros = job(replicas, gpus, Some(pack))?;
            println!(
                "{replicas:4} x {gpus} GPUs {flag:16} {:5} {micros:8.1} µs, {:5.1} times that",
                pack.0,
                micros / single
            );
        }
    }
    Ok(())
}

//! Times the derivation of one node: `cargo bench -p muster-rules -- RULES NODE...`, where each
//! NODE is a NodeFeature. Without arguments it uses the rule corpus under `MUSTER_SHARED`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;
use std::{env, fs};

use muster_model::{Name, OperatorSettings, yaml};
use muster_rules::{LabelSettings, RuleObject, RuleSet, SectionFacts, derive};

const ROUNDS: usize = 100;
const RUNS_PER_ROUND: u32 = 20;

fn main() -> Result<(), Box<dyn Error>> {
    let mut files: Vec<String> = env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    if let (true, Ok(shared)) = (files.is_empty(), env::var("MUSTER_SHARED")) {
        let corpus = ["bench/rules.yaml", "nodes/gpu-server.json", "nodes/mini-2g5.json"];
        files = corpus.map(|file| format!("{shared}/rules/{file}")).into();
    }
    let Some((rules, nodes)) = files.split_first() else {
        println!("skipped: name a rule file and nodes, or set MUSTER_SHARED");
        return Ok(());
    };
    let settings = LabelSettings::default();
    let loaded = RuleObject::parse(&fs::read_to_string(rules)?, &settings)?;
    let rules = RuleSet::new(loaded.into_iter().map(|loaded| loaded.object), &settings);
    let (name, operator) = (Name::literal("node"), OperatorSettings::default());
    for file in nodes {
        let documents = yaml::parse(&fs::read_to_string(file)?)?;
        let facts = SectionFacts::from_node_feature(&documents.first().ok_or("no node")?.root())?;
        // A NodeFeature's result is never remembered, so the rules run each time.
        let run = || derive(&name, &[black_box(&facts)], &rules, &operator);
        let round = |_| {
            let start = Instant::now();
            (0..RUNS_PER_ROUND).for_each(|_| drop(black_box(run())));
            start.elapsed() / RUNS_PER_ROUND
        };
        let mut times: Vec<_> = (0..ROUNDS).map(round).collect();
        times.sort();
        let (best, median, labels) = (times[0], times[ROUNDS / 2], run().labels.len());
        println!("{file}: {labels} labels, best {best:.1?}, median {median:.1?} a node");
    }
    Ok(())
}

use std::time::Duration;

use muster_bench::faults::checkers::check;
use muster_bench::faults::history::{Diff, History};
use muster_bench::faults::record;

fn diff(node: &str, key: &str, old_value: Option<&str>, new_value: Option<&str>) -> Diff {
    let [old_value, new_value] = [old_value, new_value].map(|value| value.map(String::from));
    Diff { node: node.into(), key: key.into(), old_value, new_value }
}

#[test]
fn a_short_run_keeps_every_promise_and_each_checker_can_fail() {
    let logs = tempfile::TempDir::with_prefix("muster-faults-").unwrap().keep();
    println!("the logs of a failure stay in {}", logs.display());
    let history = record(1, 5, &logs).unwrap();
    assert_eq!(check(&history), []);
    std::fs::remove_dir_all(logs).unwrap();

    type Damage = fn(&mut History);
    let damages: [(&str, Damage); 18] = [
        ("durable", |h| h.edits[0].label += "-lost"),
        ("durable", |h| h.edits[0].changed = false),
        ("durable", |h| h.counters.values_mut().for_each(|counter| *counter += 1000)),
        ("durable", |h| h.rules.push("lost".into())),
        ("durable", |h| drop(h.bindings.insert("lost".into(), "node-000000".into()))),
        ("silent", |h| {
            h.label_changes.push(diff("script", "kubernetes.io/os", Some("linux"), None))
        }),
        ("silent", |h| h.listed_fleet_sizes.extend([0])),
        ("interchangeable", |h| h.edits[0].seen_elsewhere = false),
        ("interchangeable", |h| h.nodes[1][0].labels.clear()),
        ("interchangeable", |h| h.faults[0].1 = Duration::from_secs(60)),
        ("watches", |h| drop(h.watched[0].drain(1..2))),
        ("watches", |h| h.watched[1].extend_from_within(..1)),
        ("liveness", |h| h.taint_changes.push(diff("node-000001", "unreachable", None, Some("")))),
        ("liveness", |h| h.nodes[0].iter_mut().for_each(|node| node.taints.clear())),
        ("devices", |h| {
            h.devices.push(("other".into(), h.devices[0].1.clone(), h.devices[0].2.clone()))
        }),
        ("clones", |h| h.clone_attachments += 1),
        ("overload", |h| h.noisy_refusals = 0),
        ("overload", |h| h.surprises.push("INTERNAL".into())),
    ];
    for (promise, damage) in damages {
        let mut damaged = history.clone();
        damage(&mut damaged);
        let broken: Vec<_> = check(&damaged).into_iter().map(|(promise, _)| promise).collect();
        assert_eq!(broken, [promise]);
    }
}

//! Gives random clusters and workloads to the real API server, controllers and scheduler, and to
//! Muster. `MUSTER_TEST_CASES` says how many, and `MUSTER_TEST_SEED` is the first cluster's.

mod cluster;
mod dice;
mod pods;
mod referee;
mod scheduler;
mod stage;
mod storage;
mod verdict;
mod workloads;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, thread};

use crate::kubernetes::{is_installed, start_api_server};
use cluster::Cluster;
use referee::Referee;

const TRIALS_PER_CLUSTER: usize = 12;
/// Each program acts on caches that lag. A case that disagrees is tried again on a new copy of its
/// cluster, after each of these pauses.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(1200), Duration::from_secs(5)];
const CONTROLLERS: &str = "--kube-api-qps=1000 --kube-api-burst=1000 --pvclaimbinder-sync-period=1s \
    --resource-quota-sync-period=1s --controllers=deployment,replicaset,replicationcontroller,statefulset,\
    daemonset,job,persistentvolume-binder,ephemeral-volume,resource-claim-controller,resourcequota";
/// These would wait for controllers that do not run.
const ADMISSION_OFF: &str = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection";
/// These only cost time here.
const SERVER: &str =
    "--enable-priority-and-fairness=false --feature-gates=SizeBasedListCostEstimate=false";

/// How often each outcome came.
type Tally = BTreeMap<&'static str, usize>;

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |it| it.parse().unwrap())
}

#[test]
fn muster_and_kubernetes_agree_on_where_the_next_pod_can_go() {
    if !is_installed() {
        return;
    }
    let (first, cases) = (setting("MUSTER_TEST_SEED", 1), setting("MUSTER_TEST_CASES", 240));
    let (kubernetes, _server) =
        start_api_server(&format!("differential-{first}"), ADMISSION_OFF, SERVER);
    let _controllers = kubernetes.launch("kube-controller-manager", CONTROLLERS);
    let (mut referee, mut tally) = (Referee::new(kubernetes), Tally::new());
    for seed in (first as u64..).take(cases.div_ceil(TRIALS_PER_CLUSTER)) {
        try_cluster(&mut referee, seed, &mut tally);
    }
    tally.iter().for_each(|(what, count)| println!("{count:5} {what}"));
    assert_eq!(tally.get("disagreed"), None);
    assert!(
        cases < 100 || tally[referee::SCORED] > cases / 10,
        "too few cases fit to show anything"
    );
}

fn try_cluster(referee: &mut Referee, seed: u64, tally: &mut Tally) {
    let (mut next, mut failures) = (0, 0);
    for copy in 0.. {
        let cluster = Cluster::random(seed, &format!("s{seed}-{copy}"), TRIALS_PER_CLUSTER);
        referee.begin(&cluster, seed.is_multiple_of(2));
        while let Some(trial) = cluster.trials.get(next) {
            thread::sleep(PAUSES[failures]);
            let outcome = referee.compare(&cluster, trial, PAUSES[failures]);
            failures = if outcome.is_ok() { 0 } else { (failures + 1) % PAUSES.len() };
            if let Err(difference) = &outcome {
                let files = referee.keep(&format!("{seed}-{next}"));
                let standing = if failures == 0 { "disagreed" } else { "to be tried again" };
                println!("{standing}: {files}: {difference}");
            }
            let otherwise = if failures == 0 { "disagreed" } else { "tries were repeated" };
            *tally.entry(*outcome.as_ref().unwrap_or(&otherwise)).or_default() += 1;
            next += usize::from(failures == 0);
            if outcome.is_err() {
                break;
            }
        }
        referee.stage.clear(&cluster);
        if next == cluster.trials.len() {
            return;
        }
    }
}

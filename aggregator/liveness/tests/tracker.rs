//! One tracker, with a heartbeat of 10 s and a grace of 50 s, stepped a second at a time.
#![allow(clippy::unwrap_used)]

use muster_liveness::*;

const ME: &str = "me";
const PEER: &str = "peer";
const TIMING: Timing = Timing { heartbeat: 10_000, grace: 50_000 };

struct Scene {
    tracker: Tracker<u64, &'static str>,
    now: Millis,
    /// The nodes that send heartbeats here.
    talking: Vec<(u64, Stream)>,
    peer: AggregatorLease<&'static str>,
    peer_renews: bool,
    head: u64,
}

impl Scene {
    /// Each node has its number as its epoch.
    fn new(nodes: u64, aggregator: &'static str) -> Self {
        let mut tracker = Tracker::new(ME, TIMING, 0);
        let attached = |epoch| Attached { aggregator: &aggregator, epoch, is_spared: false };
        tracker.load((0..nodes).map(|node| (node, attached(node))), 0);
        let peer = AggregatorLease { aggregator: PEER, ..Default::default() };
        let mut scene =
            Self { tracker, now: 0, talking: Vec::new(), peer, peer_renews: true, head: 0 };
        scene.renew();
        scene
    }

    fn renew(&mut self) {
        self.peer.renewals += u64::from(self.peer_renews);
        let peers = std::slice::from_ref(&self.peer);
        self.tracker.renewed(Renewal { started: self.now, head: self.head, peers }, self.now);
    }

    fn observe(&mut self, node: u64, aggregator: &'static str, epoch: u64, is_spared: bool) {
        let attached = Attached { aggregator: &aggregator, epoch, is_spared };
        self.tracker.observe(&node, Some(attached), self.now);
    }

    fn attach(&mut self, node: u64) -> Stream {
        let (epoch, mut stream) = (1000 + node, self.tracker.hello(&node, true, self.now).unwrap());
        self.observe(node, ME, epoch, false);
        self.tracker.welcome(&node, &mut stream, epoch, self.now);
        stream
    }

    fn start_talking(&mut self, nodes: std::ops::Range<u64>) {
        for node in nodes {
            let stream = self.attach(node);
            self.talking.push((node, stream));
        }
    }

    fn step(&mut self) {
        self.now += 1000;
        self.renew();
        for (node, stream) in &mut self.talking {
            self.tracker.heartbeat(node, stream, self.now).unwrap();
        }
    }

    /// The first second before `end` at which nodes are tainted, and how many are.
    fn first_taint(&mut self, end: u64) -> Option<(u64, usize)> {
        while self.now < end * 1000 {
            self.step();
            let mut tainted = 0;
            for (node, epoch) in self.tracker.overdue(100, self.now) {
                match self.tracker.confirm(&node, epoch, self.now).unwrap() {
                    Verdict::Spare => self.observe(node, ME, epoch, true),
                    Verdict::Taint => tainted += 1,
                }
            }
            if tainted > 0 {
                return Some((self.now / 1000, tainted));
            }
        }
        None
    }

    fn until_overdue(&mut self) -> (u64, u64) {
        loop {
            self.step();
            if let [overdue] = self.tracker.overdue(1, self.now)[..] {
                return overdue;
            }
        }
    }
}

#[test]
fn a_minority_is_tainted_after_its_grace() {
    let mut scene = Scene::new(20, ME);
    scene.start_talking(11..20);
    assert_eq!(scene.first_taint(200), Some((51, 11)));
    assert_eq!(scene.tracker.silent_nodes(), 11);
}

#[test]
fn mass_silence_taints_nobody_and_ends_with_fresh_grace() {
    let mut scene = Scene::new(20, ME);
    scene.start_talking(12..20);
    assert_eq!(scene.first_taint(200), None);
    assert!(scene.tracker.in_mass_silence());
    scene.start_talking(3..12);
    assert_eq!(scene.first_taint(400), Some((252, 3)));
}

#[test]
fn a_peers_silent_nodes_count_toward_a_mass_silence() {
    let mut scene = Scene::new(20, PEER);
    (0..5).for_each(|node| _ = scene.attach(node));
    scene.peer.silent_nodes = 7;
    assert_eq!(scene.first_taint(200), None);
}

#[test]
fn a_small_fleet_has_no_guard() {
    assert_eq!(Scene::new(9, ME).first_taint(200), Some((51, 9)));
}

#[test]
fn a_frozen_aggregator_gives_fresh_grace() {
    let mut scene = Scene::new(3, ME);
    scene.now = 99_000;
    assert_eq!(scene.first_taint(200), Some((151, 3)));
}

#[test]
fn a_peers_nodes_are_judged_only_once_its_lease_lapses() {
    let mut scene = Scene::new(3, PEER);
    assert_eq!(scene.first_taint(100), None);
    scene.peer_renews = false;
    assert_eq!(scene.first_taint(300), Some((176, 3)));
    assert_eq!(Scene::new(3, "gone").first_taint(300), Some((76, 3)));
}

#[test]
fn a_new_attachment_is_not_judged_by_an_old_lapse() {
    let mut scene = Scene::new(0, PEER);
    scene.peer_renews = false;
    assert_eq!(scene.first_taint(200), None);
    scene.observe(1, PEER, 7, false);
    assert_eq!(scene.first_taint(400), Some((251, 1)));
}

#[test]
fn a_heartbeat_or_a_hello_voids_a_verdict_that_is_waiting() {
    let mut scene = Scene::new(0, ME);
    let mut stream = scene.attach(1);
    let (node, epoch) = scene.until_overdue();
    scene.tracker.heartbeat(&node, &mut stream, scene.now).unwrap();
    assert_eq!(scene.tracker.confirm(&node, epoch, scene.now), None);

    scene.until_overdue();
    scene.tracker.hello(&node, true, scene.now).unwrap();
    assert_eq!(scene.tracker.confirm(&node, epoch, scene.now), None);

    scene.until_overdue();
    scene.tracker.hello(&node, false, scene.now).unwrap();
    assert_eq!(scene.tracker.confirm(&node, epoch, scene.now), Some(Verdict::Taint), "a clone's");
    let late = scene.tracker.heartbeat(&node, &mut stream, scene.now);
    assert_eq!(late, Err(Dismissal::AttachmentOver));
}

#[test]
fn refusals_here_or_on_a_peer_earn_fresh_grace() {
    let mut scene = Scene::new(1, ME);
    assert_eq!(scene.first_taint(40), None);
    scene.tracker.kept_out(scene.now);
    assert_eq!(scene.tracker.refusals(), 1);
    assert_eq!(scene.first_taint(80), None);
    scene.peer.refusals += 1;
    assert_eq!(scene.first_taint(200), Some((132, 1)));
}

#[test]
fn an_aggregator_that_lags_behind_the_log_sends_its_agents_away() {
    let mut scene = Scene::new(0, ME);
    let mut stream = scene.attach(1);
    scene.head = 5;
    (0..26).for_each(|_| scene.step());
    assert_eq!(scene.tracker.heartbeat(&1, &mut stream, scene.now), Err(Dismissal::LeaseLapsed));
    scene.tracker.reached(5);
    scene.step();
    assert_eq!(scene.tracker.heartbeat(&1, &mut stream, scene.now), Ok(()));
}

#[test]
fn an_aggregator_that_lags_behind_the_log_takes_no_node_for_silent() {
    let mut scene = Scene::new(20, ME);
    scene.head = 5;
    assert_eq!(scene.first_taint(200), None);
    assert_eq!((scene.tracker.silent_nodes(), scene.tracker.in_mass_silence()), (0, false));
}

#[test]
fn a_shorter_heartbeat_binds_an_agent_only_after_its_next_one() {
    let mut scene = Scene::new(0, ME);
    let mut stream = scene.attach(1);
    scene.tracker.set_timing(Timing { heartbeat: 1000, grace: 5000 }, 0);
    assert_eq!(scene.first_taint(10), None);
    assert_eq!(scene.tracker.heartbeat(&1, &mut stream, scene.now), Err(Dismissal::AttachmentOver));
    assert_eq!(scene.first_taint(100), Some((16, 1)));
}

#[test]
fn a_second_agent_of_one_machine_is_refused_while_the_first_is_heard() {
    let mut scene = Scene::new(0, ME);
    let stream = scene.attach(1);
    assert_eq!(scene.tracker.hello(&1, true, 14_000).err(), Some(AlreadyAttached));
    assert!(scene.tracker.hello(&1, true, 15_000).is_ok());
    assert_eq!(scene.tracker.closed_epoch(&1), None);
    scene.tracker.closed(&1, &stream);
    assert_eq!(scene.tracker.closed_epoch(&1), Some(1001));
}

use std::ops::Range;
use std::time::{Duration, Instant};

use super::*;
use crate::decide::{Event, Limit, Schedule};

/// A schedule between a cluster and a Muster, with a clock of its own.
struct World {
    schedule: Schedule,
    nodes: Vec<Stored>,
    now: Instant,
    patches: usize,
}

impl World {
    /// Nodes named by number, which all have the label `a`.
    fn of(count: usize) -> Self {
        let nodes = (0..count).map(|index| Stored::new(&index.to_string(), "")).collect();
        let mut world = Self { schedule: Self::fresh(), nodes, now: Instant::now(), patches: 0 };
        world.restart();
        world.list(0..count, "label:a=1");
        world.pass(1);
        assert_eq!(world.count("a"), count);
        world
    }

    fn fresh() -> Schedule {
        Schedule::new(Arc::default(), Limit::Percent(10))
    }

    fn restart(&mut self) {
        (self.schedule, self.patches) = (Self::fresh(), 0);
        let nodes = self.nodes.iter().map(|node| Event::Put(node.node()));
        nodes.chain([Event::Live]).for_each(|event| self.schedule.mirror.hear_cluster(event));
    }

    fn hear(&mut self, event: Event<Desired>) {
        self.schedule.mirror.hear_muster(event, self.now);
    }

    fn say(&mut self, nodes: Range<usize>, text: &str) {
        nodes.for_each(|index| self.hear(Event::Put(desired(&index.to_string(), text))));
    }

    fn list(&mut self, nodes: Range<usize>, text: &str) {
        self.hear(Event::Listing);
        self.say(nodes, text);
        self.hear(Event::Live);
    }

    fn edit(&mut self, index: usize, patch: Value) {
        self.nodes[index].edit(&patch);
        self.schedule.mirror.hear_cluster(Event::Put(self.nodes[index].node()));
    }

    fn work(&mut self) {
        while let Some(task) = self.schedule.start(1, self.now).pop() {
            let stored = &mut self.nodes[task.node.name().parse::<usize>().unwrap()];
            self.patches += stored.carry_out(task, &Policy::default());
            self.schedule.finish(stored.node().name(), Some(&stored.node()), self.now);
        }
    }

    fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.work();
            self.now += Duration::from_secs(1);
            self.schedule.tidy(self.now);
            self.work();
        }
    }

    fn count(&self, label: &str) -> usize {
        self.nodes.iter().filter(|it| it.0["metadata"]["labels"].get(label).is_some()).count()
    }
}

#[test]
fn a_restart_writes_nothing() {
    let mut world = World::of(3);
    world.restart();
    world.list(0..3, "label:a=1");
    world.pass(60);
    assert_eq!((world.patches, world.schedule.counts().synced), (0, 3));
}

#[test]
fn a_half_listed_lost_or_empty_muster_removes_nothing() {
    let mut world = World::of(3);
    world.hear(Event::Listing);
    world.say(0..1, "");
    world.pass(60);
    world.hear(Event::Down(String::new()));
    world.pass(60);
    world.list(0..0, "");
    world.pass(60);
    world.list(0..1, "label:a=1");
    world.pass(60);
    assert_eq!((world.count("a"), world.schedule.counts().unknown), (3, 2));
}

#[test]
fn a_deleted_node_is_withdrawn_unless_it_returns_or_was_the_last() {
    let mut world = World::of(3);
    for name in ["0", "1"] {
        world.hear(Event::Deleted(desired(name, "")));
    }
    world.pass(3);
    assert_eq!(world.count("a"), 3);
    world.hear(Event::Put(Desired { uid: "anew".into(), ..desired("1", "label:b=1") }));
    world.pass(15);
    assert_eq!((world.count("a"), world.count("b")), (1, 1));

    world.hear(Event::Deleted(Desired { uid: "anew".into(), ..desired("1", "") }));
    world.hear(Event::Deleted(desired("2", "")));
    world.pass(60);
    assert_eq!((world.count("a"), world.count("b")), (1, 1));
}

#[test]
fn a_mass_removal_is_held_whole_even_if_it_arrives_and_is_undone_in_steps() {
    let mut world = World::of(200);
    for step in 0..20 {
        world.say(step * 10..step * 10 + 10, "label:b=1");
        world.pass(1);
    }
    world.pass(900);
    assert_eq!((world.count("a"), world.count("b"), world.schedule.counts().held), (200, 200, 200));
    for step in 0..20 {
        world.say(step * 10..step * 10 + 10, "label:a=1 label:b=1");
        world.pass(1);
        assert_eq!(world.count("a"), 200);
    }
    world.say(0..1, "");
    world.pass(1);
    assert_eq!((world.count("a"), world.schedule.counts().synced), (199, 200));
}

#[test]
fn a_slow_removal_is_limited_in_each_window() {
    let mut world = World::of(8);
    for index in 0..8 {
        world.say(index..index + 1, "");
        world.pass(5);
    }
    assert_eq!(world.count("a"), 3);
    world.pass(700);
    assert_eq!(world.count("a"), 0);
}

#[test]
fn mass_tainting_is_held_and_preferences_are_not() {
    let mut world = World::of(6);
    world.say(0..6, "label:a=1 taint:x:NoExecute= taint:x:NoSchedule= taint:x:PreferNoSchedule=");
    world.pass(30);
    world.nodes.iter().for_each(|node| node.has("label:a=1 taint:x:PreferNoSchedule="));
}

#[test]
fn a_deleted_record_is_repaired_too() {
    let mut world = World::of(1);
    world.say(0..1, "label:a=1 resource:x.io/r=1");
    world.pass(1);
    let before = world.nodes[0].node().entries;
    world.edit(
        0,
        json!({"metadata": {"annotations": null}, "status": {"capacity": {"x.io/r": "0"}}}),
    );
    world.pass(1);
    assert_eq!(world.nodes[0].node().entries, before);

    world.say(0..1, "");
    world.pass(1);
    world.edit(0, json!({"metadata": {"labels": {"a": "theirs"}}}));
    world.pass(1);
    world.nodes[0].has("label:a=theirs");
}

#[test]
fn a_fight_with_another_writer_slows_down_but_muster_is_still_obeyed_at_once() {
    let mut world = World::of(1);
    for _ in 0..100 {
        world.edit(0, json!({"metadata": {"labels": {"a": null}}}));
        world.work();
    }
    assert!((2..20).contains(&world.patches), "{}", world.patches);
    world.say(0..1, "label:a=1 label:b=2");
    world.work();
    world.nodes[0].has("label:a=1 label:b=2");
}

#[test]
fn a_failed_write_is_tried_again_after_a_pause() {
    let mut world = World::of(1);
    world.say(0..1, "label:a=1 label:b=2");
    assert_eq!(world.schedule.start(8, world.now).len(), 1);
    world.schedule.finish("0", None, world.now);
    world.work();
    assert_eq!(world.schedule.counts().failing, 1);
    world.pass(1);
    world.nodes[0].has("label:a=1 label:b=2");
}

#[test]
fn a_node_that_joins_later_is_matched_by_its_short_name() {
    let mut world = World::of(1);
    world.hear(Event::Put(desired("1.example.com", "label:b=1")));
    world.pass(1);
    world.nodes.push(Stored::new("1", ""));
    world.edit(1, json!({}));
    world.pass(1);
    world.nodes[1].has("label:b=1");
}

#[test]
fn a_hold_on_deleted_nodes_ends_when_their_deletion_is_forgotten() {
    let mut world = World::of(8);
    (0..7).for_each(|index| world.hear(Event::Deleted(desired(&index.to_string(), ""))));
    world.pass(60);
    assert_eq!(world.schedule.counts().held, 7);
    world.pass(3600);
    assert_eq!((world.count("a"), world.schedule.counts().unknown), (8, 7));
    world.say(7..8, "");
    world.pass(1);
    assert_eq!(world.count("a"), 7);
}

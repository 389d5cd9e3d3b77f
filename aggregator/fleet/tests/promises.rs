//! When a missed report makes a node unreachable, and when that taints it.

use std::sync::Arc;
use std::time::Duration;

use muster_fleet::Draft;
use muster_fleet::commands::promises::{renew, verdicts};
use muster_fleet::state::{Node, State};
use muster_model::Name;
use muster_proto::Timestamp;

fn at(seconds: i64) -> Timestamp {
    Timestamp { seconds, nanos: 0 }
}

/// For each node that is judged at second 200, whether it is spared. Each promised 100 seconds as it reported.
fn spared(reported: &[i64], listened: u64) -> Vec<bool> {
    let mut state = State::default();
    for (number, second) in reported.iter().enumerate() {
        let name: Name = format!("n{number}").parse().expect("a name");
        let mut draft = Draft::new(&mut state, Arc::default(), at(*second), false);
        draft.put_node(Node::new(name.clone(), at(0)));
        renew(&name, 100, &mut draft);
    }
    verdicts(&state, at(200), Duration::from_secs(listened)).into_iter().map(|it| it.1).collect()
}

#[test]
fn an_aggregator_that_was_away_waits_a_whole_promise() {
    assert_eq!(spared(&[0, 100], 100), [false]);
    assert_eq!(spared(&[0, 100], 99), [false; 0]);
}

#[test]
fn the_first_to_fall_due_in_a_mass_silence_is_spared_too() {
    assert_eq!(spared(&[99, 110, 111, 112, 113, 114, 190, 190, 190, 190], 500), [true]);
    assert_eq!(spared(&[99, 110, 190, 190, 190, 190, 190, 190, 190, 190], 500), [false]);
}

//! A Bind that runs again under the write lock searches for nothing.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use muster_fleet::Draft;
use muster_fleet::commands::bind::{Bind, LeaseWish, Terms};
use muster_fleet::error::{Error, Result};
use muster_fleet::placing::source::Source;
use muster_fleet::state::{Node, State};
use muster_model::{Name, OperatorSettings};
use muster_proto::Timestamp;
use muster_proto::v1::Question;

fn draft(state: &mut State, must_hurry: bool) -> Draft<'_> {
    Draft::new(state, Arc::default(), Timestamp::default(), must_hurry)
}

fn set_node(state: &mut State, name: &'static str, unschedulable: bool) {
    let operator = OperatorSettings { unschedulable, ..OperatorSettings::default() };
    let node = Node { operator, ..Node::new(Name::literal(name), Timestamp::default()) };
    draft(state, false).put_node(node);
}

fn bind() -> Bind {
    let question = Question { name: "job".into(), ..Question::default() };
    let (workload, _) =
        Source { question: Some(&question), ..Source::default() }.workload().unwrap();
    let terms = Terms { node: None, nodes: [].into(), lease: LeaseWish::Keep, preempts: false };
    Bind::new(workload, Default::default(), terms).unwrap()
}

/// The node that it would get, if any. The state is left as it is.
fn node_for(bind: &Bind, state: &State, must_hurry: bool) -> Result<String> {
    let response = bind.decide(&mut draft(&mut state.clone(), must_hurry))?;
    Ok(response.placement.unwrap().assignments.into_iter().map(|it| it.node).collect())
}

#[test]
fn an_answer_that_still_fits_is_kept_and_one_that_does_not_asks_for_time() {
    let (mut state, bind) = (State::default(), bind());
    set_node(&mut state, "b", false);
    assert_eq!(node_for(&bind, &state, false).unwrap(), "b");
    set_node(&mut state, "a", false);
    assert_eq!(node_for(&bind, &state, true).unwrap(), "b");
    set_node(&mut state, "b", true);
    assert!(matches!(node_for(&bind, &state, true), Err(Error::NeedsTime)));
    assert_eq!(node_for(&bind, &state, false).unwrap(), "a");
}

#[test]
fn a_refusal_stands_only_once_it_was_made_on_a_state_that_has_caught_up() {
    let (state, bind) = (State::default(), bind());
    assert_eq!(node_for(&bind, &state, false).unwrap(), "");
    assert!(matches!(node_for(&bind, &state, true), Err(Error::NeedsTime)));
    assert_eq!(node_for(&bind, &state, false).unwrap(), "");
    assert_eq!(node_for(&bind, &state, true).unwrap(), "");
}

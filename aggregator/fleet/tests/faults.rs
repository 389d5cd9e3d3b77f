//! What becomes of work on a machine whose parts fail.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use muster_fleet::Draft;
use muster_fleet::commands::bind::{Bind, LeaseWish, Terms};
use muster_fleet::commands::report::Report;
use muster_fleet::placing::{answer, source::Source};
use muster_fleet::state::{Digest, SectionCache, SectionId, State};
use muster_model::Name;
use muster_placement::Workload;
use muster_proto::Timestamp;
use muster_proto::v1::{Finding, Gpu, GpuDevice, Health, Inventory, PlaceRequest, Question};
use prost::Message;

fn draft(state: &mut State) -> Draft<'_> {
    Draft::new(state, Arc::default(), Timestamp::default(), false)
}

fn report(state: &mut State, kind: &str, inventory: Inventory) {
    let data = inventory.encode_to_vec();
    let id = SectionId { kind: kind.into(), digest: Digest::of(&data) };
    let sections = vec![SectionCache::default().insert(id, data, None)];
    Report { name: Name::literal("a"), mark: None, sections }.decide(&mut draft(state)).unwrap();
}

fn report_cards(state: &mut State, buses: &[u8]) {
    let card = |bus| GpuDevice {
        address: format!("0000:{bus:02x}:00.0"),
        vendor_id: "1002".into(),
        driver: "amdgpu".into(),
        ..GpuDevice::default()
    };
    let gpu = Some(Gpu { devices: buses.iter().map(card).collect() });
    report(state, "gpu", Inventory { gpu, ..Inventory::default() });
}

fn on_one_card(name: &str) -> Workload {
    let requests = [("amd.com/gpu".into(), "1".into())].into();
    let question = Question { name: name.into(), requests, ..Question::default() };
    Source { question: Some(&question), ..Source::default() }.workload().unwrap().0
}

/// Returns its warnings.
fn bind(state: &mut State, name: &str) -> String {
    let terms = Terms { node: None, nodes: [].into(), lease: LeaseWish::Keep, preempts: false };
    let bind = Bind::new(on_one_card(name), Default::default(), terms).unwrap();
    bind.decide(&mut draft(state)).unwrap().placement.unwrap().warnings.join("\n")
}

/// `x` has the first of two cards, and `y` the second.
fn shared_machine() -> State {
    let mut state = State::default();
    report_cards(&mut state, &[1, 2]);
    assert_eq!([bind(&mut state, "x"), bind(&mut state, "y")], ["", ""]);
    state
}

#[test]
fn a_bound_cards_number_never_comes_to_name_a_neighbours() {
    let numbers = |state: &State| {
        Vec::from_iter(state.placement.bindings.values().map(|it| it.grants(0)[0].devices[0].index))
    };
    let mut state = shared_machine();
    for (buses, expected) in
        [(&[1][..], [Some(0), Some(1)]), (&[2], [None, Some(0)]), (&[1, 2], [Some(0), Some(1)])]
    {
        report_cards(&mut state, buses);
        assert_eq!(numbers(&state), expected, "{buses:?}");
    }
}

#[test]
fn binding_again_says_that_a_replica_keeps_a_lost_card() {
    let mut state = shared_machine();
    report_cards(&mut state, &[2]);
    let warnings = bind(&mut state, "x");
    assert!(warnings.contains("x-0 stays on a") && warnings.contains("it gone"), "{warnings}");
    assert_eq!(bind(&mut state, "y"), "");
}

#[test]
fn work_that_goes_to_a_machine_with_a_critical_finding_is_told_so() {
    let mut state = State::default();
    report_cards(&mut state, &[1]);
    let finding =
        Finding { check: "memory".into(), severity: "critical".into(), ..Finding::default() };
    let health = Some(Health { findings: vec![finding], ..Health::default() });
    report(&mut state, "health", Inventory { health, ..Inventory::default() });
    let (index, request) = (&state.placement.index, PlaceRequest::default());
    let placed = answer(index, &on_one_card("x"), &request, Default::default()).unwrap();
    assert!(placed.warnings[0].starts_with("it goes to a, where a finding is critical"));
    assert_eq!(bind(&mut state, "x"), placed.warnings[0]);
}

//! What each of some nodes would say to a workload, if it were the only node.

use muster_fleet::error::{Error, Result};
use muster_fleet::placing::hardware::Needs;
use muster_fleet::placing::source::Source;
use muster_fleet::placing::{self, with_definitions};
use muster_fleet::state::State;
use muster_placement::Options;
use muster_placement::manifest::Object;
use muster_proto::v1::{PlaceRequest, PlaceResponse};

/// The answer for the whole fleet, and then for each of `nodes`, as `Place` gives them. `number` counts the
/// manifest's workloads as `BatchPlace` does.
pub fn of(
    state: &State,
    manifest: &str,
    number: usize,
    nodes: &[String],
    is_late: impl Fn() -> bool,
) -> Result<(PlaceResponse, Vec<PlaceResponse>)> {
    let source = Source { manifest, ..Source::default() };
    let (mut workloads, mut definitions) = (Vec::new(), Vec::new());
    for object in source.objects()?.0 {
        match object {
            Object::Workload(workload) => workloads.push(Ok(workload)),
            Object::Refused { error, .. } => workloads.push(Err(source.refusal(&error))),
            Object::Definition(definition) => definitions.push(definition),
            _ => {}
        }
    }
    let missing = || Error::NotFound("the manifest has no such workload".into());
    let workload = workloads.into_iter().nth(number).ok_or_else(missing)??;
    let index = with_definitions(&state.placement.index, &definitions);
    let hardware = &Needs::search(&workload, state, &is_late)?.masks(state);
    let answer = |node: &str| {
        let request = PlaceRequest { node: node.into(), limit: Some(1), ..Default::default() };
        placing::answer(&index, &workload, &request, Options { hardware, ..Options::default() })
    };
    let whole = answer("")?;
    let timely = nodes.iter().enumerate().take_while(|(place, _)| *place == 0 || !is_late());
    Ok((whole, timely.map(|(_, node)| answer(node)).collect::<Result<_>>()?))
}

//! The width of PCIe links.

use crate::host::{Dir, Look};

/// The speed that every link falls back to.
const LOWEST_SPEED_MTS: u32 = 2500;

/// A function without a link has a width of 0 or 255.
pub fn lanes(dir: &Dir, file: &str) -> Option<u32> {
    dir.number(file).filter(|lanes| (1..=32).contains(lanes))
}

/// Reads "16.0 GT/s PCIe" and "2.5 GT/s", but not "Unknown".
pub fn speed(dir: &Dir, file: &str) -> Option<u32> {
    let gigatransfers: f32 = dir.detail(file).split_once(" GT/s")?.0.parse().ok()?;
    Some((gigatransfers * 1000.0) as u32).filter(|speed| *speed > 0)
}

/// The lanes that a GPU has when it works. To save power an idle GPU slows its link, and some then
/// narrow it too, so while a reading may be due to that, the last one that could not be stands.
pub fn working_lanes(look: &Look, gpu: &Dir) -> Option<u32> {
    look.last_known("lanes", &gpu.path, look.detail(|| telling_lanes(look, gpu)))
}

fn telling_lanes(look: &Look, gpu: &Dir) -> Option<u32> {
    // Newer kernels wake a device to answer.
    if gpu.detail("power/runtime_status") == "suspended" {
        return None;
    }
    let port = gpu.path.rsplit_once('/').and_then(|(above, _)| look.root().dir(above));
    let ends = || port.iter().chain([gpu]);
    let top_speed = ends().filter_map(|end| speed(end, "max_link_speed")).min();
    let top_lanes = ends().filter_map(|end| lanes(end, "max_link_width")).min();
    let is_at_top_speed = || {
        top_speed.is_some_and(|top| {
            top > LOWEST_SPEED_MTS && speed(gpu, "current_link_speed") >= top_speed
        })
    };
    // Twice, since the GPU may wake or doze between two reads.
    let [(first, was_fast), (second, is_fast)] =
        [(); 2].map(|()| (lanes(gpu, "current_link_width"), is_at_top_speed()));
    second.filter(|_| first == second && (second == top_lanes || (was_fast && is_fast)))
}

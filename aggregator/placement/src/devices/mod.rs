//! Gives replicas their devices: those that their claims ask for, and cards for plain requests.

mod audit;
mod claims;
mod giver;
mod shelf;

pub use audit::Listed;
pub(crate) use claims::Claims;
pub(crate) use giver::Giver;
use muster_devices::{Alternative, Request};
pub(crate) use shelf::shelve;

/// Such as `2 of gpu.nvidia.com with a selector, or all of gpu.amd.com`.
pub(crate) fn request_in_words(request: &Request) -> String {
    let words = |Alternative { class, selectors, count, .. }: &Alternative| {
        let count = count.map_or("all".into(), |count| count.to_string());
        let narrowed = if selectors.is_empty() { "" } else { " as selected" };
        format!("{count} of {class}{narrowed}")
    };
    Vec::from_iter(request.alternatives.iter().map(words)).join(" or ")
}

//! Chooses cards that lie close together, and leaves the largest groups whole.

use std::cmp::Reverse;

use crate::Device;

/// `count` of the devices at the places `free`, or all of them if there are no more. In order.
pub fn closest(devices: &[Device], free: Vec<usize>, count: usize) -> Vec<usize> {
    let mut chosen = if free.len() <= count { free } else { choose(devices, free, count, 0).1 };
    chosen.sort_unstable();
    chosen
}

/// `free` all agree on their places as far as `depth`. Also returns how far the chosen ones do.
fn choose(
    devices: &[Device],
    mut free: Vec<usize>,
    count: usize,
    depth: usize,
) -> (usize, Vec<usize>) {
    let step = |device: &usize| devices[*device].place.get(depth);
    if count == 0 || free.iter().all(|device| step(device).is_none()) {
        free.truncate(count);
        return (depth, free);
    }
    free.sort_by_key(|device| (step(device), *device));
    let mut groups: Vec<_> = free.chunk_by(|a, b| step(a) == step(b)).collect();
    groups.sort_by_key(|group| (Reverse(group.len()), group[0]));
    let mut whole = Vec::new();
    for first in 0..groups.len() {
        let left = count - whole.len();
        let roomy = groups[first..].iter().filter(|group| group.len() >= left);
        let tries =
            roomy.map(|group| (choose(devices, group.to_vec(), left, depth + 1), group.len()));
        // One card is as close to itself anywhere, so it goes where it breaks up the least.
        let rank = |((reach, _), size): &((usize, _), usize)| {
            (Reverse(*reach * usize::from(left > 1)), *size)
        };
        if let Some(((reach, rest), _)) = tries.min_by_key(rank) {
            return (if whole.is_empty() { reach } else { depth }, [whole, rest].concat());
        }
        whole.extend(groups[first]);
    }
    (depth, whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight cards, two to a switch and four to a socket.
    fn among(free: &[usize], count: usize) -> Vec<usize> {
        let place = |card: usize| [card / 4, card / 2].map(|it| it.to_string().into()).into();
        let cards = (0..8).map(|card| Device { place: place(card), ..Device::default() });
        closest(&cards.collect::<Vec<_>>(), free.into(), count)
    }

    #[test]
    fn a_switch_comes_before_a_socket_and_a_socket_before_the_machine() {
        assert_eq!(among(&[1, 2, 4, 6, 7], 2), [6, 7]);
        assert_eq!(among(&[1, 4, 6], 2), [4, 6]);
        assert_eq!(among(&[0, 1, 2, 4, 5, 6, 7], 4), [4, 5, 6, 7]);
        assert_eq!(among(&[0, 2, 3, 4, 5, 6, 7], 6), [2, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn the_tightest_group_is_used_up_first() {
        assert_eq!(among(&[0, 1, 2, 3, 4, 5, 7], 1), [7]);
        assert_eq!(among(&[0, 1, 2, 3, 6, 7], 2), [6, 7]);
    }
}

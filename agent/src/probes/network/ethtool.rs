//! A port's top speed and firmware, which sysfs does not show. The requests need no privilege.

use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

const GET_DRIVER_INFO: u32 = 0x03;
const GET_LINK_SETTINGS: u32 = 0x4c;

/// The speed of each of the kernel's `ETHTOOL_LINK_MODE_*` bits. Gaps are modes without a speed.
#[rustfmt::skip]
const MODES: &[(RangeInclusive<usize>, u32)] = &[
    (0..=1, 10), (2..=3, 100), (4..=5, 1000), (12..=12, 10_000), (15..=15, 2500), (17..=17, 1000),
    (18..=19, 10_000), (21..=22, 20_000), (23..=26, 40_000), (27..=30, 56_000), (31..=33, 25_000),
    (34..=35, 50_000), (36..=39, 100_000), (40..=40, 50_000), (41..=41, 1000), (42..=46, 10_000),
    (47..=47, 2500), (48..=48, 5000), (52..=56, 50_000), (57..=61, 100_000), (62..=66, 200_000),
    (67..=67, 100), (68..=68, 1000), (69..=73, 400_000), (75..=79, 100_000), (80..=84, 200_000),
    (85..=89, 400_000), (90..=91, 100), (92..=92, 10), (93..=98, 800_000), (99..=102, 10),
    (103..=108, 200_000), (109..=114, 400_000), (115..=120, 800_000), (121..=124, 1_600_000),
];

/// `struct ethtool_link_settings`, with room for the longest masks that it can announce.
#[repr(C)]
struct LinkSettings {
    command: u32,
    link: [u8; 11],
    mask_words: i8,
    reserved: [u32; 8],
    /// Supported, advertised and the partner's modes, `mask_words` each.
    masks: [u32; 3 * i8::MAX as usize],
}

/// `struct ethtool_drvinfo`.
#[repr(C)]
struct DriverInfo {
    command: u32,
    driver_and_version: [u8; 64],
    firmware: [u8; 32],
    rest: [u8; 96],
}

/// A structure that starts with a command, and has room for all that the kernel answers to it.
trait Request {}
impl Request for LinkSettings {}
impl Request for DriverInfo {}

pub fn open() -> Option<OwnedFd> {
    socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None).ok()
}

pub fn firmware(socket: &OwnedFd, interface: &str) -> Option<String> {
    let info = DriverInfo {
        command: GET_DRIVER_INFO,
        driver_and_version: [0; _],
        firmware: [0; _],
        rest: [0; _],
    };
    let bytes = ask(socket, interface, info)?.firmware;
    let text = crate::host::tidy(&String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next()?));
    Some(text).filter(|text| text != "N/A")
}

pub fn max_speed(socket: &OwnedFd, interface: &str) -> Option<u32> {
    // Asked for masks of the wrong length, the kernel answers with the right one, negated.
    let words = link_settings(socket, interface, 0)?.mask_words.checked_neg()?;
    let settings = link_settings(socket, interface, words)?;
    fastest(settings.masks.get(..usize::try_from(words).ok()?)?)
}

fn fastest(mask: &[u32]) -> Option<u32> {
    let is_set = |bit: usize| mask.get(bit / 32).is_some_and(|word| word >> (bit % 32) & 1 == 1);
    MODES.iter().filter(|(bits, _)| bits.clone().any(is_set)).map(|(_, speed)| *speed).max()
}

fn link_settings(socket: &OwnedFd, interface: &str, mask_words: i8) -> Option<LinkSettings> {
    let settings = LinkSettings {
        command: GET_LINK_SETTINGS,
        link: [0; _],
        mask_words,
        reserved: [0; _],
        masks: [0; _],
    };
    ask(socket, interface, settings)
}

#[allow(unsafe_code)]
fn ask<T: Request>(socket: &OwnedFd, interface: &str, mut data: T) -> Option<T> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    for (slot, byte) in ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *slot = byte as libc::c_char;
    }
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_data: (&raw mut data).cast() };
    let mut request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: both structures outlive the call, and a `Request` holds all that the kernel may write.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) };
    (status == 0).then_some(data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_mode_is_not_the_highest_bit() {
        assert_eq!(size_of::<LinkSettings>() - size_of::<[u32; 381]>(), 48);
        // 1000baseT, autonegotiation, 25000baseCR, and 10000baseSR at bit 43.
        assert_eq!(fastest(&[1 << 5 | 1 << 6 | 1 << 31, 1 << 11]), Some(25_000));
        assert_eq!(fastest(&[1 << 6]), None);
        assert_eq!(fastest(&[0, 0, 0, 1 << 24 | 1 << 25]), Some(1_600_000));
    }
}

//! What an LLDP frame says of its sender (IEEE 802.1AB).

use std::time::Duration;

use crate::host::tidy;

const END: u8 = 0;
const CHASSIS: u8 = 1;
const PORT: u8 = 2;
const LIFETIME: u8 = 3;
const SYSTEM_NAME: u8 = 5;
const CAPABILITIES: u8 = 7;
const BRIDGE_OR_ROUTER: u8 = 0b1_0100;

#[derive(Debug, PartialEq)]
pub struct Sender {
    pub name: String,
    pub port: String,
    pub lifetime: Duration,
    pub is_switch: bool,
}

/// `None` unless it has the three fields that every frame must.
pub fn read(mut frame: &[u8]) -> Option<Sender> {
    let (mut chassis, mut port, mut lifetime, mut name, mut is_switch) =
        (None, None, None, None, false);
    while let [high, low, rest @ ..] = frame {
        let value;
        (value, frame) = rest.split_at_checked(usize::from(high & 1) << 8 | usize::from(*low))?;
        match (high >> 1, value) {
            (END, _) => break,
            (CHASSIS, [form, id @ ..]) => chassis = Some(spelled(id, matches!(form, 4 | 5))),
            (PORT, [form, id @ ..]) => port = Some(spelled(id, matches!(form, 3 | 4))),
            (LIFETIME, [high, low]) => lifetime = Some(u16::from_be_bytes([*high, *low])),
            (SYSTEM_NAME, text) => name = Some(spelled(text, false)).filter(|it| !it.is_empty()),
            (CAPABILITIES, [_, _, _, enabled]) => is_switch = enabled & BRIDGE_OR_ROUTER != 0,
            _ => {}
        }
    }
    Some(Sender {
        name: name.unwrap_or(chassis?),
        port: port?,
        lifetime: Duration::from_secs(lifetime?.into()),
        is_switch,
    })
}

fn spelled(id: &[u8], is_address: bool) -> String {
    match is_address {
        true => Vec::from_iter(id.iter().take(17).map(|byte| format!("{byte:02x}"))).join(":"),
        false => tidy(String::from_utf8_lossy(id).trim_end_matches('\0')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARE: &[u8] = b"\x02\x07\x04\x0c\x42\xa1\0\0\x01\x04\x05\x05swp7\x06\x02\0\x78";

    #[test]
    fn a_sender_is_known_by_its_name_or_else_its_chassis() {
        let bare = Sender {
            name: "0c:42:a1:00:00:01".into(),
            port: "swp7".into(),
            lifetime: Duration::from_secs(120),
            is_switch: false,
        };
        assert_eq!(read(BARE).as_ref(), Some(&bare));
        let full = [BARE, b"\x0a\x05leaf1\x0e\x04\0\x14\0\x04\0\0padding"].concat();
        assert_eq!(read(&full), Some(Sender { name: "leaf1".into(), is_switch: true, ..bare }));
    }

    #[test]
    fn a_frame_that_is_cut_short_says_nothing() {
        (0..BARE.len()).for_each(|length| assert_eq!(read(&BARE[..length]), None));
    }
}

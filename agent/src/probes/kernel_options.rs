//! The options that a kernel's configuration sets, kept as places in its text.

use std::borrow::Cow;

use memchr::memchr_iter;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::host::tidy;

const PREFIX: &str = "CONFIG_";
const LONGEST_NAME: usize = 256;
/// The number of `Inventory.kernel_config`.
const SECTION_FIELD: u32 = 9;

#[derive(Default)]
pub struct KernelOptions {
    text: String,
    /// By name, each name once.
    settings: Vec<Setting>,
}

struct Setting {
    /// Orders names as their first bytes do, and compares far sooner than text.
    rank: u64,
    start: u32,
    equals_sign: u32,
    end: u32,
}

impl Setting {
    fn name<'a>(&self, text: &'a str) -> &'a str {
        &text[self.start as usize..self.equals_sign as usize]
    }

    fn of_line(line: &str, offset: usize) -> Option<Self> {
        let indented = line.trim_ascii_end();
        let setting = indented.trim_ascii_start().strip_prefix(PREFIX)?.as_bytes();
        let length = setting.iter().position(|byte| !byte.is_ascii_graphic() || *byte == b'=')?;
        let (name @ [_, ..], [b'=', _, ..]) = setting.split_at(length) else { return None };
        let first = name.iter().take(8).fold(0, |rank, byte| rank << 8 | u64::from(*byte));
        let end = u32::try_from(offset + indented.len()).ok().filter(|_| length <= LONGEST_NAME)?;
        let start = end - setting.len() as u32;
        let rank = first << (8 * 8_usize.saturating_sub(length));
        Some(Self { rank, start, equals_sign: start + length as u32, end })
    }
}

impl KernelOptions {
    pub fn parse(config: Vec<u8>) -> Self {
        let text = String::from_utf8(config)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let (mut settings, mut start) = (Vec::with_capacity(text.len() / 32), 0);
        for end in memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            if text.as_bytes().get(start) != Some(&b'#') {
                settings.extend(Setting::of_line(&text[start..end], start));
            }
            start = end + 1;
        }
        settings.sort_unstable_by_key(|setting| setting.rank);
        for alike in settings.chunk_by_mut(|a, b| a.rank == b.rank) {
            // Of two settings of one option the later wins, so it goes first.
            alike.sort_unstable_by_key(|it| (it.name(&text), std::cmp::Reverse(it.start)));
        }
        settings.dedup_by(|a, b| a.rank == b.rank && a.name(&text) == b.name(&text));
        Self { text, settings }
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.settings.iter().map(|setting| {
            let value = match &self.text[setting.equals_sign as usize + 1..setting.end as usize] {
                value @ ("y" | "m") => value.into(),
                value => tidy(value.trim_matches('"')).into(),
            };
            (setting.name(&self.text), value)
        })
    }

    /// The bytes that prost gives for the same section, so that its digest is the same.
    pub fn encode(&self) -> Vec<u8> {
        let size = |length: usize| 1 + encoded_len_varint(length as u64) + length;
        let entry_length = |name: &str, value: &str| {
            size(name.len()) + if value.is_empty() { 0 } else { size(value.len()) }
        };
        let begin = |bytes: &mut Vec<u8>, field: u32, length: usize| {
            encode_key(field, WireType::LengthDelimited, bytes);
            encode_varint(length as u64, bytes);
        };
        let length = self.iter().map(|(name, value)| size(entry_length(name, &value))).sum();
        let mut bytes = Vec::with_capacity(size(length));
        begin(&mut bytes, SECTION_FIELD, length);
        for (name, value) in self.iter() {
            begin(&mut bytes, 1, entry_length(name, &value));
            for (field, text) in [(1, name), (2, &value)].into_iter().filter(|it| !it.1.is_empty())
            {
                begin(&mut bytes, field, text.len());
                bytes.extend_from_slice(text.as_bytes());
            }
        }
        bytes
    }
}

/// As a `KernelConfig`.
impl Serialize for KernelOptions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Map<'a>(&'a KernelOptions);
        impl Serialize for Map<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter())
            }
        }
        let mut config = serializer.serialize_map(Some(1))?;
        config.serialize_entry("options", &Map(self))?;
        config.end()
    }
}

#[cfg(test)]
mod tests {
    use muster_proto::v1::Inventory;
    use prost::Message;

    use super::*;
    use crate::probes::Found;

    #[test]
    fn long_names_are_told_apart_and_the_later_setting_wins() {
        let config = "CONFIG_NETFILTER_XT_B=m\r\n CONFIG_NETFILTER_XT=\"a=b\"\nCONFIG_NET=y\n\
            # CONFIG_OFF is not set\nCONFIG_=y\nCONFIG_EMPTY=\nCONFIG_A B=y\nCONFIG_NETFILTER_XT_B=y";
        let expected = [("NET", "y"), ("NETFILTER_XT", "a=b"), ("NETFILTER_XT_B", "y")];
        let expected = expected.map(|(name, value)| (name, Cow::from(value)));
        assert_eq!(KernelOptions::parse(config.into()).iter().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_encoding_and_the_json_are_those_of_the_generated_message() {
        let mut random = fastrand::Rng::with_seed(1);
        let long = [b'N'; 130];
        let pieces: [&[u8]; 11] = [
            b"\nCONFIG_",
            b"\nCONFIG_A",
            b"=",
            b"=y",
            b"\"",
            b"B",
            b"_",
            b" ",
            b"\xff",
            b"\x1b",
            &long,
        ];
        for length in 0..300 {
            let config = (0..length).flat_map(|_| random.choice(pieces)).flatten().copied();
            let kernel_config = Some(KernelOptions::parse(config.collect()));
            let found = Found { kernel_config, ..Found::default() };
            let (bytes, json) = (found.encode(), serde_json::to_string(&found).ok());
            let inventory = Inventory::from(found);
            assert_eq!(bytes, inventory.encode_to_vec());
            assert_eq!(json, serde_json::to_string(&inventory).ok());
        }
    }
}

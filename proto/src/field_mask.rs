//! `google.protobuf.FieldMask`, whose JSON is one string of paths.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct FieldMask {
    #[prost(string, repeated, tag = "1")]
    pub paths: Vec<String>,
}

impl FieldMask {
    /// From paths that are separated by commas, for a request's field.
    pub fn of(paths: &str) -> Option<Self> {
        let paths = paths.split(',').map(str::trim).filter(|path| !path.is_empty());
        Some(Self { paths: paths.map(String::from).collect() })
    }
}

impl Serialize for FieldMask {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.paths.join(","))
    }
}

impl<'de> Deserialize<'de> for FieldMask {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(&String::deserialize(deserializer)?).unwrap_or_default())
    }
}

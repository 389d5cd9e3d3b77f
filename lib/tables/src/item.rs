//! What a type must tell to be printed in every format.

use std::collections::BTreeMap;

use muster_proto::v1::Binding;
use serde::Serialize;
use serde_json::{Value, json};

/// Something that `get` prints. Its serde form is its JSON and YAML.
pub trait Item: Clone + Serialize {
    /// The field of the API's list response that holds these.
    const PLURAL: &str;
    const COLUMNS: &[&str];
    /// What `-o wide` adds.
    const WIDE_COLUMNS: &[&str] = &[];
    /// What `--field-selector` can choose by.
    const FIELDS: &[&str] = &["metadata.name"];

    fn name(&self) -> String;

    /// An empty cell is printed as `<none>`.
    fn cells(&self) -> Vec<String>;

    fn wide_cells(&self) -> Vec<String> {
        Vec::new()
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        None
    }

    /// For `-o env`.
    fn as_binding(&self) -> Option<&Binding> {
        None
    }

    /// Fields that a JSONPath sees besides the item's own, so that those written for kubectl work.
    fn kubernetes_fields(&self) -> Value {
        json!({"metadata": {"name": self.name(), "labels": self.labels()}})
    }
}

/// One of the things that a node has several of.
#[derive(Clone, Serialize)]
pub struct OfNode<T> {
    pub node: String,
    #[serde(flatten)]
    pub item: T,
}

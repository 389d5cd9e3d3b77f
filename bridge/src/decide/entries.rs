//! Labels, annotations, taints and resources in one shape, so that one rule serves all four.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};

use muster_model::{ArcStr, Quantity};
use muster_proto::v1;

use super::conditions;
use super::map::{Map, Pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Label,
    Annotation,
    /// Its key is `KEY:EFFECT`.
    Taint,
    Resource,
    /// It is owned by its reason, not through a list.
    Condition,
}

impl Subject {
    pub const LISTED: [Self; 4] = [Self::Label, Self::Annotation, Self::Taint, Self::Resource];
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["label", "annotation", "taint", "resource", "condition"][*self as usize])
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries([Map; 5]);

impl Entries {
    pub fn share(&mut self, pool: &mut Pool) {
        self.0.iter_mut().for_each(|map| pool.share(map));
    }
}

impl Index<Subject> for Entries {
    type Output = Map;

    fn index(&self, subject: Subject) -> &Map {
        &self.0[subject as usize]
    }
}

impl IndexMut<Subject> for Entries {
    fn index_mut(&mut self, subject: Subject) -> &mut Map {
        &mut self.0[subject as usize]
    }
}

pub fn taint_slot(key: &str, effect: &str) -> ArcStr {
    format!("{key}:{effect}").into()
}

/// One spelling for each amount, since the API server respells what it is given.
pub fn amount(text: &str) -> ArcStr {
    text.parse::<Quantity>().map_or_else(|_| text.into(), |amount| amount.to_string().into())
}

/// What Muster says of one node. The default says that it has nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Desired {
    pub name: ArcStr,
    pub uid: ArcStr,
    pub entries: Entries,
    /// The taints that rules give, each with whether its rule came from a cluster.
    pub rule_taints: BTreeMap<ArcStr, bool>,
    /// The key and the version of each `NodeFeature` that Muster has.
    pub features: Box<[(ArcStr, ArcStr)]>,
    pub groups: Box<[ArcStr]>,
}

impl Desired {
    /// What it is made of.
    pub const FIELDS: &str =
        "uid labels annotations taints extended_resources findings node_feature_versions groups";
}

impl From<v1::Node> for Desired {
    fn from(node: v1::Node) -> Self {
        let texts = |map: BTreeMap<String, String>| {
            map.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
        };
        // Kubernetes judges by itself whether a node is reachable.
        let taints = node.taints.iter().filter(|taint| taint.source != "system");
        let of_rules = taints.clone().filter(|taint| taint.source.starts_with("rule:"));
        let rule_taints =
            of_rules.map(|it| (taint_slot(&it.key, &it.effect), it.from_cluster)).collect();
        let taints = taints.map(|it| (taint_slot(&it.key, &it.effect), it.value.as_str().into()));
        let resources = node.extended_resources.iter().map(|(key, it)| (key.into(), amount(it)));
        let entries = [
            texts(node.labels),
            texts(node.annotations),
            taints.collect(),
            resources.collect(),
            conditions::of_findings(&node.findings),
        ];
        Self {
            name: node.name.into(),
            uid: node.uid.into(),
            entries: Entries(entries),
            rule_taints,
            features: (node.node_feature_versions.iter())
                .map(|(key, it)| (key.into(), it.into()))
                .collect(),
            groups: node.groups.iter().map(ArcStr::from).collect(),
        }
    }
}

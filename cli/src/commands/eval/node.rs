//! Reads the node that rules are tried on.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use muster_model::Name;
use muster_model::yaml::{self, Field};
use muster_proto::v1::Inventory;
use muster_rules::SectionFacts;
use serde_json::Value;

use crate::input::{Input, LARGEST_MANIFEST};

const NODE_NAME_LABEL: &str = "nfd.node.kubernetes.io/node-name";

pub fn read(path: &Path) -> Result<(Name, SectionFacts)> {
    ensure!(
        path == "-" || path.exists(),
        "cannot read {}: no such file; for a node of the fleet, pipe it in: \
         muster get node NAME -o json | muster eval --node - -f FILE",
        path.display()
    );
    let input = Input::read(path, LARGEST_MANIFEST)?;
    let documents = input.documents()?;
    let objects = documents.iter().map(|document| document.root().objects());
    let objects = objects.collect::<yaml::Result<Vec<_>>>().map_err(|e| input.locate(&e))?.concat();
    let [object] = objects.as_slice() else {
        bail!("{} must describe one node, and holds {} objects", input.name, objects.len());
    };
    if object.get("kind").map_err(|e| input.locate(&e))?.is_some() {
        return read_node_feature(object).map_err(|e| input.locate(&e));
    }
    let not_scan = || {
        format!(
            "{} is neither a NodeFeature nor the `-o json` of `muster-agent scan` or `muster get node`",
            input.name
        )
    };
    let json: Value = serde_json::from_str(&input.text).with_context(not_scan)?;
    let mut inventory: Inventory = match json.get("inventory") {
        Some(inventory) => serde_json::from_value(inventory.clone()),
        // From the text, so that an error has its line.
        None => serde_json::from_str(&input.text),
    }
    .with_context(not_scan)?;
    if inventory == Inventory::default() {
        bail!("{}: it has no inventory", not_scan());
    }
    // A node's own list leaves out the findings that were accepted.
    if let Some((health, findings)) = inventory.health.as_mut().zip(json.get("findings")) {
        health.findings = serde_json::from_value(findings.clone()).with_context(not_scan)?;
    }
    let hostname = inventory.identity.as_ref().map(|identity| identity.hostname.as_str());
    Ok((node_name(json["name"].as_str().or(hostname)), SectionFacts::new(&inventory)))
}

fn read_node_feature(object: &Field) -> yaml::Result<(Name, SectionFacts)> {
    let kind = object.require("kind")?;
    if kind.text()? != "NodeFeature" {
        return Err(kind.error("--node takes a NodeFeature; rules go after -f"));
    }
    let metadata = object.get("metadata")?.map(|metadata| metadata.to_json()).unwrap_or_default();
    let name = metadata["labels"][NODE_NAME_LABEL].as_str().or(metadata["name"].as_str());
    Ok((node_name(name), SectionFacts::from_node_feature(object)?))
}

fn node_name(given: Option<&str>) -> Name {
    given.and_then(|name| name.to_lowercase().parse().ok()).unwrap_or(Name::literal("unnamed"))
}

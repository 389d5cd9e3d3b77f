//! Brings Muster's rules, or its groups, in step with one list of the cluster's.

use std::collections::{BTreeMap, BTreeSet};

use muster_proto::v1::{RuleFile, RuleMetadata};
use tonic::Status;

use super::compare::{Origin, Snapshot, name_in_muster};
use super::session::Session;

/// A rule as both sides last had it. While neither changes, it is not sent again.
struct Compared {
    manifest: String,
    etag: String,
    problem: Option<String>,
}

#[derive(Default)]
pub struct Comparison {
    compared: BTreeMap<String, Compared>,
}

impl Comparison {
    /// Whether Muster had this object as it was last listed.
    pub fn is_stored(&self, name: &str) -> bool {
        self.compared.get(name).is_some_and(|it| it.problem.is_none())
    }

    /// Returns a line for each object that is not imported.
    pub async fn import(
        &mut self,
        snapshot: &Snapshot,
        session: &mut Session<'_>,
    ) -> Result<Vec<String>, Status> {
        let (kind, noun) = (snapshot.kind, snapshot.kind.noun);
        let stored = session.stored(kind).await?;
        let (mut compared, mut files) = (BTreeMap::new(), Vec::new());
        for object in &snapshot.objects {
            let (name, manifest) = (name_in_muster(object), snapshot.manifest(object));
            let etag = etag(&stored, &name);
            let known =
                self.compared.get(&name).filter(|it| it.manifest == manifest && it.etag == etag);
            let problem = match (known, stored.get(&name).map(|rule| (rule, snapshot.origin(rule))))
            {
                (Some(known), _) => known.problem.clone(),
                (_, Some((rule, Origin::Muster | Origin::AnotherCluster)))
                    if !session.is_same(kind, object, rule).await? =>
                {
                    Some(format!(
                        "Muster has another {noun} of that name; to replace it, run `muster delete {noun} {name}`"
                    ))
                }
                // Taking it over would start a fight with that cluster's bridge.
                (_, Some((_, Origin::AnotherCluster))) => None,
                _ => {
                    files.push(RuleFile { name: name.clone(), text: manifest.clone() });
                    None
                }
            };
            compared.insert(name, Compared { manifest, etag, problem });
        }
        let sent: BTreeSet<_> = files.iter().map(|file| file.name.clone()).collect();
        let mut refusals = session.apply(files).await?;
        let held_deletions =
            session.delete(kind, stored.values().filter(|rule| snapshot.has_deleted(rule))).await?;

        // The others keep the etags that they were compared at, so that a change made meanwhile shows.
        let stored = if session.has_written() { session.stored(kind).await? } else { stored };
        for (name, rule) in compared.iter_mut().filter(|(name, _)| sent.contains(*name)) {
            (rule.etag, rule.problem) = (etag(&stored, name), refusals.remove(name));
        }
        self.compared = compared;
        let problems = self.compared.iter().filter_map(|(name, rule)| {
            Some(format!("{noun}/{name} is not imported: {}", rule.problem.as_ref()?))
        });
        Ok(problems.chain(held_deletions).collect())
    }
}

/// Empty if there is no such rule.
fn etag(stored: &BTreeMap<String, RuleMetadata>, name: &str) -> String {
    stored.get(name).map(|rule| rule.resource_version.clone()).unwrap_or_default()
}

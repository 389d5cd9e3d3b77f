//! `--import-rules`: the cluster's rules and groups become Muster's, and each group gets its status.

mod compare;
mod groups;
mod import;
mod session;
mod watch;

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use kube::api::{DynamicObject, ListParams};
use kube::{Client, ResourceExt};
use muster_client::cause_of;
use muster_model::text::printable;
use tokio::time::timeout;
use tonic::Status;

use crate::cluster::{Cluster, REQUEST_TIME, explain};
use crate::decide::NodeNames;
use crate::muster::{Aggregators, within};
use crate::nfd::{GROUPS, Kind, RULES, has_code, namespaces};
use compare::{Snapshot, Source, name_in_muster};
use import::Comparison;
use session::{Mode, Session};
pub use watch::{Members, keep_importing};

/// A rollout to 100,000 nodes takes under a minute.
const LONGEST_ROLLOUT: Duration = Duration::from_secs(600);

pub struct Importer {
    aggregators: Aggregators,
    client: Client,
    mode: Mode,
    rules: Comparison,
    groups: Comparison,
    /// The groups that Muster has as they were last listed.
    stored_groups: Vec<DynamicObject>,
}

/// What an import has to say, even if it then fails.
#[derive(Default)]
struct Said {
    changes: Vec<String>,
    warnings: Vec<String>,
    problems: Vec<String>,
}

impl Importer {
    pub fn new(aggregators: Aggregators, cluster: Cluster, mode: Mode) -> Self {
        let (rules, groups, stored_groups) = Default::default();
        Self { aggregators, client: cluster.client, mode, rules, groups, stored_groups }
    }

    pub async fn import_once(&mut self) -> Result<()> {
        let mut said = Said::default();
        let outcome = self.import(&mut said).await;
        for line in &said.changes {
            let _ = writeln!(std::io::stdout(), "{}", printable(line));
        }
        for line in said.warnings.iter().chain(&said.problems) {
            note!("warning: {}", printable(line));
        }
        outcome?;
        ensure!(
            self.mode == Mode::DryRun || said.problems.is_empty(),
            "some rules were not imported"
        );
        Ok(())
    }

    pub async fn fill_groups_once(&self, names: &NodeNames) -> Result<()> {
        if self.mode == Mode::DryRun || self.stored_groups.is_empty() {
            return Ok(());
        }
        let problems = self.fill_groups(names).await?;
        ensure!(problems.is_empty(), problems.join("; "));
        Ok(())
    }

    /// Returns once the nodes follow what it has stored.
    async fn import(&mut self, said: &mut Said) -> Result<()> {
        self.stored_groups.clear();
        let unread = |cause| {
            anyhow!("cannot read the cluster's rules, so Muster's stay as they are: {cause}")
        };
        let Some(rules) = read(&self.client, RULES).await.map_err(unread)? else {
            bail!(unread(format!(
                "it has no {} kind; apply deploy/kubernetes/crd/nodefeaturerule.yaml",
                RULES.name
            )));
        };
        let groups = read(&self.client, GROUPS).await.unwrap_or_else(|cause| {
            said.warnings.push(format!("cannot read the cluster's groups: {cause}"));
            None
        });
        let mut session = Session::open(&self.aggregators, self.mode).await.map_err(failure)?;
        let import = async {
            said.problems = self.rules.import(&rules, &mut session).await?;
            if let Some(mut groups) = groups {
                said.problems.extend(self.groups.import(&groups, &mut session).await?);
                groups.objects.retain(|group| self.groups.is_stored(&name_in_muster(group)));
                self.stored_groups = groups.objects;
            }
            Ok(())
        };
        let outcome = import.await;
        said.changes.append(&mut session.changes);
        said.warnings.append(&mut session.warnings);
        outcome.map_err(failure)?;
        if session.has_written() {
            within(LONGEST_ROLLOUT, session.await_rollout()).await.map_err(|status| {
                anyhow!(
                    "the rules are stored, but their rollout is not done: {}",
                    cause_of(&status)
                )
            })?;
        }
        Ok(())
    }

    /// Returns a line for each group whose status cannot be written.
    async fn fill_groups(&self, names: &NodeNames) -> Result<Vec<String>> {
        let members = async {
            let session = Session::open(&self.aggregators, self.mode).await?;
            // In the middle of one, a new group has only some of its nodes.
            session.await_rollout().await?;
            session.members().await
        };
        let members = within(LONGEST_ROLLOUT, members).await;
        let members = members
            .map_err(|status| anyhow!("cannot list the groups' nodes: {}", cause_of(&status)))?;
        let mut problems = Vec::new();
        for group in &self.stored_groups {
            let name = name_in_muster(group);
            if let Some(status) =
                groups::new_status(group, members.get(&name).map_or(&[], Vec::as_slice), names)
                && let Err(cause) = groups::write_status(&self.client, group, status).await
            {
                problems.push(format!("cannot write the status of group/{name}: {cause}"));
            }
        }
        Ok(problems)
    }
}

fn failure(status: Status) -> anyhow::Error {
    anyhow!("cannot import rules into Muster: {}", cause_of(&status))
}

/// None if the cluster has no such kind.
async fn read(client: &Client, kind: Kind) -> Result<Option<Snapshot>, String> {
    let read = async {
        let objects = kind.objects(client).list(&ListParams::default()).await?.items;
        let Some(definition) = kind.definition(client).await? else { return Ok(None) };
        let cluster =
            namespaces(client).get_metadata("kube-system").await?.uid().unwrap_or_default();
        Ok(Some(Snapshot { kind, source: Source { cluster, definition }, objects }))
    };
    match timeout(REQUEST_TIME, read).await.map_err(|_| "there is no answer")? {
        Err(error) if has_code(&error, 404) => Ok(None),
        snapshot => snapshot.map_err(|error| explain(&error)),
    }
}

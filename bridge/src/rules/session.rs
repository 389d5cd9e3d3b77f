//! The calls to Muster that one import makes.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::api::DynamicObject;
use muster_client::connection::Connection;
use muster_proto::v1::{
    ApplyRulesRequest, DeleteRulesRequest, GetRolloutRequest, ListNodesRequest, ListRulesRequest,
    RuleChange, RuleChangeOptions, RuleFile, RuleMetadata, RuleReference,
};
use tokio::time::sleep;
use tonic::{Code, Status};

use super::compare::manifest;
use crate::SyncOptions;
use crate::muster::{Aggregators, mask};
use crate::nfd::{GROUPS, Kind, RULES};
use crate::report::few;

const ROLLOUT_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    /// What Muster's guard wants confirmed is held.
    Guarded,
    Confirmed,
}

impl From<&SyncOptions> for Mode {
    fn from(options: &SyncOptions) -> Self {
        match (options.dry_run, options.yes) {
            (true, _) => Self::DryRun,
            (false, false) => Self::Guarded,
            (false, true) => Self::Confirmed,
        }
    }
}

pub struct Session<'a> {
    aggregators: &'a Aggregators,
    connection: Connection,
    mode: Mode,
    /// That of its last write, or 0.
    revision: u64,
    /// What it has changed, in words.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Session<'a> {
    pub async fn open(aggregators: &'a Aggregators, mode: Mode) -> Result<Self, Status> {
        let connection = aggregators.connect().await?;
        let (changes, warnings) = (Vec::new(), Vec::new());
        Ok(Self { aggregators, connection, mode, revision: 0, changes, warnings })
    }

    pub fn has_written(&self) -> bool {
        self.revision > 0
    }

    pub async fn stored(&self, kind: Kind) -> Result<BTreeMap<String, RuleMetadata>, Status> {
        let mut request = ListRulesRequest {
            kind: kind.name.into(),
            min_revision: self.revision,
            ..Default::default()
        };
        let mut all = BTreeMap::new();
        loop {
            let page =
                self.aggregators.call(self.connection.rules().list_rules(request.clone())).await?;
            let rules = page.rules.into_iter().filter_map(|rule| rule.metadata);
            all.extend(rules.map(|rule| (rule.name.clone(), rule)));
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Only Muster knows which spellings mean the same.
    pub async fn is_same(
        &self,
        kind: Kind,
        object: &DynamicObject,
        stored: &RuleMetadata,
    ) -> Result<bool, Status> {
        let file = RuleFile {
            name: stored.name.clone(),
            text: manifest(kind, object, &stored.labels, &stored.annotations),
        };
        let answer = self.send(vec![file], true).await?;
        Ok(answer.is_ok_and(|change| change.rules.iter().all(|rule| rule.action == "unchanged")))
    }

    /// Stores them in one change. Returns why each of those that Muster refuses was left out.
    pub async fn apply(
        &mut self,
        mut files: Vec<RuleFile>,
    ) -> Result<BTreeMap<String, String>, Status> {
        let mut refusals = BTreeMap::new();
        while !files.is_empty() {
            let refusal = match self.send(files.clone(), self.mode == Mode::DryRun).await? {
                Ok(change) => {
                    self.note(change);
                    break;
                }
                Err(refusal) => refusal,
            };
            // A refusal names only the first fault, so each is tried alone.
            let count = files.len();
            let hold = self.send(files.clone(), true).await?.ok().and_then(|all| hold(&all));
            for file in std::mem::take(&mut files) {
                match (self.send(vec![file.clone()], true).await?, &hold) {
                    // Letting each through that disrupts only a few would add up to the whole.
                    (Ok(alone), Some(hold)) if disrupted(&alone) > 0 => {
                        refusals.insert(file.name, hold.clone());
                    }
                    (Ok(_), _) => files.push(file),
                    (Err(refusal), _) => drop(refusals.insert(file.name, refusal)),
                }
            }
            if files.len() == count {
                return Err(Status::failed_precondition(hold.unwrap_or(refusal)));
            }
        }
        Ok(refusals)
    }

    /// The inner error is Muster's objection to the rules themselves.
    async fn send(
        &self,
        files: Vec<RuleFile>,
        validate_only: bool,
    ) -> Result<Result<RuleChange, String>, Status> {
        // As in NFD, a rule that can never work does not stop the others of its object.
        let request = ApplyRulesRequest {
            files,
            force: true,
            options: self.options(validate_only),
            ..Default::default()
        };
        match self.aggregators.call(self.connection.rules().apply_rules(request)).await {
            Err(status)
                if matches!(status.code(), Code::InvalidArgument | Code::FailedPrecondition) =>
            {
                Ok(Err(status.message().into()))
            }
            answer => Ok(Ok(answer?.change.unwrap_or_default())),
        }
    }

    /// Returns why they stay, if the guard holds that.
    pub async fn delete(
        &mut self,
        kind: Kind,
        rules: impl Iterator<Item = &RuleMetadata>,
    ) -> Result<Option<String>, Status> {
        let reference = |rule: &RuleMetadata| RuleReference {
            name: rule.name.clone(),
            kind: kind.name.into(),
            etag: rule.resource_version.clone(),
        };
        let rules: Vec<_> = rules.map(reference).collect();
        if rules.is_empty() {
            return Ok(None);
        }
        let send = async |validate_only| {
            let (rules, options) = (rules.clone(), self.options(validate_only));
            let request = DeleteRulesRequest { rules, ignore_missing: true, options };
            let answer = self.aggregators.call(self.connection.rules().delete_rules(request)).await;
            answer.map(|answer| answer.change.unwrap_or_default())
        };
        let change = match send(self.mode == Mode::DryRun).await {
            Err(status) if status.code() == Code::FailedPrecondition => {
                let hold = hold(&send(true).await?).ok_or(status)?;
                let names: Vec<_> =
                    rules.iter().map(|it| format!("{}/{}", kind.noun, it.name)).collect();
                return Ok(Some(format!("{} is not deleted: {hold}", few(&names))));
            }
            change => change?,
        };
        self.note(change);
        Ok(None)
    }

    /// Waits until the nodes follow the rules, its own writes included.
    pub async fn await_rollout(&self) -> Result<(), Status> {
        let request = GetRolloutRequest { min_revision: self.revision };
        while !self.aggregators.call(self.connection.rules().get_rollout(request)).await?.done {
            sleep(ROLLOUT_POLL).await;
        }
        Ok(())
    }

    /// The names of the nodes in each group.
    pub async fn members(&self) -> Result<BTreeMap<String, Vec<String>>, Status> {
        let (read_mask, min_revision) = (mask("groups"), self.revision);
        let mut request = ListNodesRequest { read_mask, min_revision, ..Default::default() };
        let mut members = BTreeMap::<_, Vec<_>>::new();
        loop {
            let page =
                self.aggregators.call(self.connection.nodes().list_nodes(request.clone())).await?;
            for node in page.nodes {
                node.groups
                    .into_iter()
                    .for_each(|group| members.entry(group).or_default().push(node.name.clone()));
            }
            if page.next_page_token.is_empty() {
                return Ok(members);
            }
            request.page_token = page.next_page_token;
        }
    }

    fn note(&mut self, change: RuleChange) {
        let suffix = if self.mode == Mode::DryRun { " (dry run)" } else { "" };
        let changed = change.rules.iter().filter(|rule| rule.action != "unchanged");
        self.changes.extend(changed.map(|rule| {
            let kind = if rule.kind == GROUPS.name { GROUPS } else { RULES };
            format!("{}/{} {}{suffix}", kind.noun, rule.name, rule.action)
        }));
        if self.mode == Mode::DryRun {
            self.warnings.extend(hold(&change));
            let differences = change.preview.unwrap_or_default().differences;
            self.changes.extend(differences.iter().map(|it| format!("  {}", it.summary)));
        } else {
            self.revision = self.revision.max(change.revision);
        }
        self.warnings.extend(change.warnings);
    }

    fn options(&self, validate_only: bool) -> Option<RuleChangeOptions> {
        let (reason, confirm) = ("imported from Kubernetes".into(), self.mode == Mode::Confirmed);
        Some(RuleChangeOptions { validate_only, confirm, reason, ..Default::default() })
    }
}

fn disrupted(change: &RuleChange) -> u32 {
    change.preview.as_ref().and_then(|it| it.disrupted.as_ref()).map_or(0, |nodes| nodes.count)
}

/// Why Muster's guard holds a change, if it does.
fn hold(change: &RuleChange) -> Option<String> {
    change.preview.as_ref()?.needs_confirmation.then(|| {
        format!(
            "Muster's guard holds the change, which disrupts {} nodes; see it with `muster-kube \
             sync --import-rules --dry-run`, and make it with `--once --yes` in place of `--dry-run`",
            disrupted(change)
        )
    })
}

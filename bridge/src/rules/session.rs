//! The calls to Muster that one import makes.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::api::DynamicObject;
use muster_client::connection::Connection;
use muster_proto::v1::{
    ApplyRulesRequest, DeleteRulesRequest, GetRolloutRequest, ListRulesRequest, RuleChange,
    RuleChangeOptions, RuleFile, RuleMetadata, RuleReference,
};
use tokio::time::sleep;
use tonic::{Code, Status};

use super::KIND;
use super::compare::manifest;
use crate::muster::Aggregators;

const ROLLOUT_POLL: Duration = Duration::from_millis(100);

pub struct Session<'a> {
    aggregators: &'a Aggregators,
    connection: Connection,
    is_dry_run: bool,
    /// That of its last write, or 0.
    revision: u64,
    /// What it has changed, in words.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Session<'a> {
    pub async fn open(aggregators: &'a Aggregators, is_dry_run: bool) -> Result<Self, Status> {
        let connection = aggregators.connect().await?;
        let (changes, warnings) = (Vec::new(), Vec::new());
        Ok(Self { aggregators, connection, is_dry_run, revision: 0, changes, warnings })
    }

    pub fn has_written(&self) -> bool {
        self.revision > 0
    }

    pub async fn stored(&self) -> Result<BTreeMap<String, RuleMetadata>, Status> {
        let mut request = ListRulesRequest {
            kind: KIND.into(),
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
        object: &DynamicObject,
        stored: &RuleMetadata,
    ) -> Result<bool, Status> {
        let file = RuleFile {
            name: stored.name.clone(),
            text: manifest(object, &stored.labels, &stored.annotations),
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
            let refusal = match self.send(files.clone(), self.is_dry_run).await? {
                Ok(change) => {
                    self.note(change);
                    break;
                }
                Err(refusal) => refusal,
            };
            // A refusal names only the first fault, so each is tried alone.
            let count = files.len();
            for file in std::mem::take(&mut files) {
                match self.send(vec![file.clone()], true).await? {
                    Ok(_) => files.push(file),
                    Err(refusal) => drop(refusals.insert(file.name, refusal)),
                }
            }
            if files.len() == count {
                return Err(Status::failed_precondition(refusal));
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
            options: options(validate_only),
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

    pub async fn delete(
        &mut self,
        rules: impl Iterator<Item = &RuleMetadata>,
    ) -> Result<(), Status> {
        let reference = |rule: &RuleMetadata| RuleReference {
            name: rule.name.clone(),
            kind: KIND.into(),
            etag: rule.resource_version.clone(),
        };
        let rules: Vec<_> = rules.map(reference).collect();
        if !rules.is_empty() {
            let request = DeleteRulesRequest {
                rules,
                ignore_missing: true,
                options: options(self.is_dry_run),
            };
            let answer =
                self.aggregators.call(self.connection.rules().delete_rules(request)).await?;
            self.note(answer.change.unwrap_or_default());
        }
        Ok(())
    }

    /// Waits until the nodes' labels follow its writes.
    pub async fn await_rollout(&self) -> Result<(), Status> {
        let request = GetRolloutRequest { min_revision: self.revision };
        while self.has_written()
            && !self.aggregators.call(self.connection.rules().get_rollout(request)).await?.done
        {
            sleep(ROLLOUT_POLL).await;
        }
        Ok(())
    }

    fn note(&mut self, change: RuleChange) {
        let suffix = if self.is_dry_run { " (dry run)" } else { "" };
        let changed = change.rules.iter().filter(|rule| rule.action != "unchanged");
        self.changes
            .extend(changed.map(|rule| format!("rule/{} {}{suffix}", rule.name, rule.action)));
        if self.is_dry_run {
            let differences = change.preview.unwrap_or_default().differences;
            self.changes.extend(differences.iter().map(|it| format!("  {}", it.summary)));
        } else {
            self.revision = self.revision.max(change.revision);
        }
        self.warnings.extend(change.warnings);
    }
}

/// Nobody is there to confirm. The guard on Nodes still stands between a rule and the cluster.
fn options(validate_only: bool) -> Option<RuleChangeOptions> {
    let reason = "imported from Kubernetes".into();
    Some(RuleChangeOptions { validate_only, confirm: true, reason, ..Default::default() })
}

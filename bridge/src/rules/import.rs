//! Brings Muster's rules in step with one list of the cluster's.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use kube::ResourceExt;
use kube::api::DynamicObject;
use muster_client::cause_of;
use muster_client::connection::Connection;
use muster_proto::v1::{
    ApplyRulesRequest, DeleteRulesRequest, GetRolloutRequest, ListRulesRequest, RuleChange,
    RuleChangeOptions, RuleFile, RuleMetadata, RuleReference,
};
use tokio::time::sleep;
use tonic::{Code, Response, Status};

use super::KIND;
use super::compare::{Origin, Snapshot, manifest};
use crate::muster::Aggregators;

const ROLLOUT_POLL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Outcome {
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// Objects that are not imported, and why.
    pub problems: Vec<String>,
}

/// A rule as both sides last had it. While neither changes, it is not sent again.
struct Compared {
    manifest: String,
    etag: String,
    problem: Option<String>,
}

pub struct Importer {
    aggregators: Aggregators,
    is_dry_run: bool,
    compared: BTreeMap<String, Compared>,
}

impl Importer {
    pub fn new(aggregators: Aggregators, is_dry_run: bool) -> Self {
        Self { aggregators, is_dry_run, compared: BTreeMap::new() }
    }

    pub async fn import(&mut self, snapshot: &Snapshot) -> Result<Outcome> {
        let outcome = self.try_import(snapshot).await;
        outcome.map_err(|status| anyhow!("cannot import rules into Muster: {}", cause_of(&status)))
    }

    async fn try_import(&mut self, snapshot: &Snapshot) -> Result<Outcome, Status> {
        let connection = self.aggregators.connect().await?;
        let mut session =
            Session { importer: self, connection, outcome: Outcome::default(), revision: 0 };
        let stored = session.stored().await?;
        let (mut files, mut problems) = (Vec::new(), BTreeMap::new());
        for object in &snapshot.objects {
            let (name, text) = (object.name_any(), snapshot.manifest(object));
            let etag = stored.get(&name).map_or("", |it| &it.resource_version);
            let known =
                self.compared.get(&name).filter(|it| it.manifest == text && it.etag == etag);
            let problem = match (known, stored.get(&name)) {
                (Some(Compared { problem: None, .. }), _) => continue,
                (Some(known), _) => known.problem.clone(),
                (None, Some(rule)) => match snapshot.origin(rule) {
                    Origin::ThisCluster => None,
                    _ if !session.is_same(object, rule).await? => Some(format!(
                        "Muster has another rule of that name; to replace it, run `muster delete rule {name}`"
                    )),
                    Origin::AnotherCluster => continue,
                    Origin::Muster => None,
                },
                (None, None) => None,
            };
            match problem {
                Some(problem) => drop(problems.insert(name, problem)),
                None => files.push(RuleFile { name, text }),
            }
        }
        problems.extend(session.apply(files).await?);
        session.delete(stored.values().filter(|rule| snapshot.has_deleted(rule))).await?;
        session.await_rollout().await?;

        let stored = if session.revision > 0 { session.stored().await? } else { stored };
        let mut outcome = session.outcome;
        outcome.problems = problems
            .iter()
            .map(|(name, why)| format!("rule/{name} is not imported: {why}"))
            .collect();
        let compared = snapshot.objects.iter().map(|object| {
            let name = object.name_any();
            let etag = stored.get(&name).map(|it| it.resource_version.clone()).unwrap_or_default();
            let problem = problems.remove(&name);
            (name, Compared { manifest: snapshot.manifest(object), etag, problem })
        });
        self.compared = compared.collect();
        Ok(outcome)
    }
}

struct Session<'a> {
    importer: &'a Importer,
    connection: Connection,
    outcome: Outcome,
    /// That of its last write, or 0.
    revision: u64,
}

impl Session<'_> {
    async fn stored(&self) -> Result<BTreeMap<String, RuleMetadata>, Status> {
        let mut request = ListRulesRequest {
            kind: KIND.into(),
            min_revision: self.revision,
            ..Default::default()
        };
        let mut all = BTreeMap::new();
        loop {
            let page =
                self.call(self.connection.clone().rules().list_rules(request.clone())).await?;
            all.extend(
                page.rules
                    .into_iter()
                    .filter_map(|rule| rule.metadata)
                    .map(|it| (it.name.clone(), it)),
            );
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Only Muster knows which spellings mean the same.
    async fn is_same(&self, object: &DynamicObject, stored: &RuleMetadata) -> Result<bool, Status> {
        let file = RuleFile {
            name: stored.name.clone(),
            text: manifest(object, &stored.labels, &stored.annotations),
        };
        let answer = self.send(vec![file], true).await?;
        Ok(answer.is_ok_and(|change| change.rules.iter().all(|rule| rule.action == "unchanged")))
    }

    /// Stores them in one change. Returns why each of those that Muster refuses was left out.
    async fn apply(
        &mut self,
        mut files: Vec<RuleFile>,
    ) -> Result<BTreeMap<String, String>, Status> {
        let mut refusals = BTreeMap::new();
        while !files.is_empty() {
            let refusal = match self.send(files.clone(), self.importer.is_dry_run).await? {
                Ok(change) => {
                    self.note(change);
                    break;
                }
                Err(refusal) => refusal,
            };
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
        match self.call(self.connection.clone().rules().apply_rules(request)).await {
            Err(status)
                if matches!(status.code(), Code::InvalidArgument | Code::FailedPrecondition) =>
            {
                Ok(Err(status.message().into()))
            }
            answer => Ok(Ok(answer?.change.unwrap_or_default())),
        }
    }

    async fn delete(&mut self, rules: impl Iterator<Item = &RuleMetadata>) -> Result<(), Status> {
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
                options: options(self.importer.is_dry_run),
            };
            let answer = self.call(self.connection.clone().rules().delete_rules(request)).await?;
            self.note(answer.change.unwrap_or_default());
        }
        Ok(())
    }

    async fn await_rollout(&self) -> Result<(), Status> {
        let request = GetRolloutRequest { min_revision: self.revision };
        while self.revision > 0
            && !self.call(self.connection.clone().rules().get_rollout(request)).await?.done
        {
            sleep(ROLLOUT_POLL).await;
        }
        Ok(())
    }

    fn note(&mut self, change: RuleChange) {
        let suffix = if self.importer.is_dry_run { " (dry run)" } else { "" };
        let changed = change.rules.iter().filter(|rule| rule.action != "unchanged");
        let changes = &mut self.outcome.changes;
        changes.extend(changed.map(|rule| format!("rule/{} {}{suffix}", rule.name, rule.action)));
        if self.importer.is_dry_run {
            let differences = change.preview.unwrap_or_default().differences;
            changes.extend(differences.iter().map(|it| format!("  {}", it.summary)));
        } else {
            self.revision = self.revision.max(change.revision);
        }
        self.outcome.warnings.extend(change.warnings);
    }

    async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, Status> {
        self.importer.aggregators.call(call).await
    }
}

/// Nobody is there to confirm. The guard on Nodes still stands between a rule and the cluster.
fn options(validate_only: bool) -> Option<RuleChangeOptions> {
    let reason = "imported from Kubernetes".into();
    Some(RuleChangeOptions { validate_only, confirm: true, reason, ..Default::default() })
}

//! `RuleService`.

mod change;
mod explain;
mod load;
mod status;

use std::ops::Bound;
use std::sync::Arc;

use muster_model::{LabelValue, Name};
use muster_proto::v1::rule_service_server::RuleService;
use muster_proto::v1::*;
use muster_rules::{Kind, RuleObject};
use tonic::{Request, Response};

use super::paging::{fill_page, page_size};
use super::request::{self, at_most, parse};
use super::{Answer, Api};
use crate::background::RULE_WORK;
use change::Proposal;
use muster_fleet::commands::edit_rules::{RuleEdit, earlier_version, find};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::State;
use status::RuleEffects;

pub const LARGEST_REQUEST: usize = 16 << 20;
const LONGEST_KEY: usize = 1024;

fn read_kind(text: &str) -> Result<Option<Kind>> {
    match Kind::from_name(text) {
        None if !text.is_empty() => {
            Err(Error::invalid("kind", "use NodeFeatureRule, NodeFeatureGroup or HardwareSpec"))
        }
        kind => Ok(kind),
    }
}

fn deletions(request: &DeleteRulesRequest, state: &State) -> Result<Vec<RuleEdit>> {
    if request.rules.is_empty() {
        return Err(Error::invalid("rules", "name at least one rule"));
    }
    let mut edits = std::collections::BTreeMap::new();
    for (index, reference) in request.rules.iter().enumerate() {
        let name: Name = parse(&format!("rules[{index}].name"), &reference.name)?;
        let kind = read_kind(&reference.kind)?;
        let kind = match find(&state.rules, &name, kind) {
            Err(_) if request.ignore_missing => continue,
            found => found?.0,
        };
        let edit = RuleEdit {
            kind,
            name,
            object: None,
            etag: reference.etag.clone(),
            from_cluster: false,
        };
        edits.insert(edit.key(), edit);
    }
    Ok(edits.into_values().collect())
}

#[tonic::async_trait]
impl RuleService for Api {
    async fn apply_rules(&self, request: Request<ApplyRulesRequest>) -> Answer<ApplyRulesResponse> {
        let proposal = Proposal::new(&self.0, &request, &request.get_ref().options)?;
        if let Some(response) = proposal.earlier_answer()? {
            return Ok(Response::new(response));
        }
        let settings = self.0.view.read().rollout.settings.clone();
        let (wanted, warnings) =
            RULE_WORK.run(move || load::read(request.get_ref(), &settings)).await?;
        let respond = move |change: RuleChange| ApplyRulesResponse {
            change: Some(RuleChange {
                warnings: [&warnings[..], &change.warnings].concat(),
                ..change
            }),
        };
        Ok(Response::new(proposal.make(wanted, None, respond).await?))
    }

    async fn delete_rules(
        &self,
        request: Request<DeleteRulesRequest>,
    ) -> Answer<DeleteRulesResponse> {
        let proposal = Proposal::new(&self.0, &request, &request.get_ref().options)?;
        if let Some(response) = proposal.earlier_answer()? {
            return Ok(Response::new(response));
        }
        let edits = deletions(request.get_ref(), &self.0.view.read())?;
        let respond = |change| DeleteRulesResponse { change: Some(change) };
        Ok(Response::new(proposal.make(edits.into(), None, respond).await?))
    }

    async fn rollback_rule(
        &self,
        request: Request<RollbackRuleRequest>,
    ) -> Answer<RollbackRuleResponse> {
        let proposal = Proposal::new(&self.0, &request, &request.get_ref().options)?;
        if let Some(response) = proposal.earlier_answer()? {
            return Ok(Response::new(response));
        }
        let request = request.into_inner();
        let (name, kind): (Name, _) = (parse("name", &request.name)?, read_kind(&request.kind)?);
        let (history, generation) = {
            let state = self.0.view.read();
            (find(&state.rule_histories, &name, kind)?.1.clone(), state.rollout.generation)
        };
        let (stamp, manifest) = earlier_version(&history, &name, request.version)?;
        let (restored_version, manifest) = (stamp.version, manifest.clone());
        let compile =
            move || RuleObject::from_stored(&manifest).map_err(|e| Error::Internal(e.to_string()));
        let edit = RuleEdit::store(Arc::new(RULE_WORK.run(compile).await?), request.etag);
        let edit = RuleEdit { from_cluster: stamp.from_cluster, ..edit };
        let respond = move |change| RollbackRuleResponse { change: Some(change), restored_version };
        // "The version before" would mean another one after a concurrent change.
        Ok(Response::new(proposal.make(vec![edit].into(), Some(generation), respond).await?))
    }

    async fn list_rules(&self, request: Request<ListRulesRequest>) -> Answer<ListRulesResponse> {
        let request = request.into_inner();
        let (selector, kind) = (request::selector(&request.selector)?, read_kind(&request.kind)?);
        let size = page_size(request.page_size, 500, 1000);
        self.0.view.reach(request.min_revision).await?;
        let backend = self.0.clone();
        let list = move || {
            let state = backend.view.read();
            let after = (Bound::Excluded(request.page_token.as_str()), Bound::Unbounded);
            let rules =
                state.rules.range::<_, str>(after).map(|(key, rule)| (key.clone(), rule.clone()));
            let (mut rules, revision): (Vec<_>, _) = (rules.collect(), state.revision);
            let nodes: Vec<_> = state.nodes.values().cloned().collect();

            rules.retain(|(_, rule)| {
                let own =
                    if selector.0.is_empty() { Default::default() } else { status::manifest(rule) };
                let own = own.metadata.unwrap_or_default().labels.into_iter();
                let labels: std::collections::BTreeMap<_, LabelValue> =
                    own.filter_map(|(key, value)| Some((key, value.parse().ok()?))).collect();
                kind.is_none_or(|kind| kind == rule.object.kind())
                    && selector.matches(|key| labels.get(key.as_str()))
            });
            let effects = RuleEffects::of(&nodes);
            let page = fill_page(rules.iter().take(size).map(|(_, rule)| effects.summary(rule)));
            let last = rules[..page.len()].last().filter(|_| page.len() < rules.len());
            let next_page_token = last.map(|(key, _)| key.to_string()).unwrap_or_default();
            Ok(ListRulesResponse { rules: page, next_page_token, revision })
        };
        Ok(Response::new(RULE_WORK.run(list).await?))
    }

    async fn get_rule(&self, request: Request<GetRuleRequest>) -> Answer<GetRuleResponse> {
        let request = request.into_inner();
        let (name, kind): (Name, _) = (parse("name", &request.name)?, read_kind(&request.kind)?);
        self.0.view.reach(request.min_revision).await?;
        let backend = self.0.clone();
        let get = move || {
            let state = backend.view.read();
            let (kind, rule) = find(&state.rules, &name, kind)?;
            let (rule, history) =
                (rule.clone(), find(&state.rule_histories, &name, Some(kind))?.1.clone());
            let (nodes, rollout): (Vec<_>, _) =
                (state.nodes.values().cloned().collect(), state.rollout.clone());
            Ok(RuleEffects::of(&nodes).details(&rule, &history, &rollout.settings))
        };
        Ok(Response::new(RULE_WORK.run(get).await?))
    }

    async fn get_rollout(&self, request: Request<GetRolloutRequest>) -> Answer<GetRolloutResponse> {
        self.0.view.reach(request.get_ref().min_revision).await?;
        let state = self.0.view.read();
        let (progress, node_count) = (state.rollout.progress.as_ref(), state.nodes.len() as u32);
        if progress.is_some() && self.0.view.status().stale {
            return Err(Error::Unavailable("the rollout waits for the database".into()).into());
        }
        Ok(Response::new(GetRolloutResponse {
            generation: state.rollout.generation,
            done: progress.is_none(),
            done_node_count: progress.map_or(node_count, |p| node_count.min(p.nodes_done as u32)),
            node_count,
        }))
    }

    async fn explain_key(&self, request: Request<ExplainKeyRequest>) -> Answer<ExplainKeyResponse> {
        let request = request.into_inner();
        let name: Name = parse("node", &request.node)?;
        if at_most(LONGEST_KEY, "key", &request.key)?.is_empty() {
            return Err(Error::invalid("key", "give the key of a label, taint or resource").into());
        }
        self.0.view.reach(request.min_revision).await?;
        let (node, rules) = {
            let state = self.0.view.read();
            (state.node(&name)?.clone(), state.rule_set().clone())
        };
        Ok(Response::new(
            RULE_WORK.run(move || Ok(explain::key(&node, &rules, &request.key))).await?,
        ))
    }
}

//! The API's answers that take a pass over the fleet. A small fleet's are always fresh.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use muster_fleet::error::Error;
use muster_fleet::state::State;
use muster_model::hints::KnownLabels;
use muster_proto::Timestamp;
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::rule_service_server::RuleService;
use muster_proto::v1::{
    BindingFilter, Capacity, GetRuleRequest, GetRuleResponse, ListCapacityRequest,
    ListOutliersRequest, ListOutliersResponse, ListRulesRequest, ListViolationsRequest, Rule,
};
use muster_tables::problem::Problem;
use muster_tables::topology::LEVELS;
use tonic::{Request, Status};

use super::Site;
use super::kept::{Counted, Kept};
use crate::api::{self, Api};
use crate::background::SURVEYS;
use crate::questions::commonest::{self, Commonest};

/// With more nodes and workloads than this, a pass takes longer than a page should.
const SMALL_FLEET: usize = 5000;
/// Bounds what is kept. A download has all.
const MOST_ROWS: usize = 20_000;
const REFRESH: Duration = Duration::from_secs(60);
const POOL_LABELS: [&str; 2] = ["pool", "nodepool"];

type Survey<V> = Result<Counted<V>, Status>;

#[derive(Default)]
pub struct Surveys {
    capacity: Kept<(String, Vec<String>), Vec<Capacity>>,
    commonest: Kept<[String; 3], Vec<Commonest>>,
    outliers: Kept<String, ListOutliersResponse>,
    violations: Kept<(), Vec<Problem>>,
    rules: Kept<(), Vec<Rule>>,
    rule: Kept<(String, String), GetRuleResponse>,
}

fn is_large(state: &State) -> bool {
    state.nodes.len() + state.placement.bindings.len() > SMALL_FLEET
}

/// A few nodes are counted afresh, so that opening rack after rack pushes out nothing that was slow to count.
fn is_many(state: &State, selector: &str) -> bool {
    match selector.parse() {
        Ok(selector) => state.placement.index.few_matching(&selector, SMALL_FLEET).is_none(),
        Err(_) => false,
    }
}

/// The labels of this fleet that say where a machine stands, or what it is for. The rack comes first.
pub fn usual_keys(state: &State) -> Vec<&'static str> {
    let [zones, racks, leaves] = LEVELS;
    let in_use = |keys: &[&'static str]| {
        keys.iter().copied().find(|key| state.placement.index.has(key, None))
    };
    [racks, leaves, zones, &POOL_LABELS].into_iter().filter_map(in_use).collect()
}

impl Site {
    async fn survey<K: Clone + Eq + Hash, V: Send + Sync + 'static>(
        &self,
        kept: &Kept<K, V>,
        (key, period): (K, u64),
        selector: &str,
        work: impl Future<Output = Result<V, Status>> + Send + 'static,
    ) -> Survey<V> {
        let (status, state) = (self.backend.view.status(), self.backend.view.read());
        match is_large(&state) && (selector.is_empty() || is_many(&state, selector)) {
            true => kept.get(key, [status.loads, status.revision, period], work).await,
            false => work.await.map(Counted::just_now),
        }
    }

    pub async fn capacity(&self, selector: &str, keys: &[&str]) -> Survey<Vec<Capacity>> {
        let group_by = Vec::from_iter(keys.iter().map(ToString::to_string));
        let (api, key) = (self.api.clone(), (selector.to_owned(), group_by.clone()));
        let mut request =
            ListCapacityRequest { selector: selector.into(), group_by, ..Default::default() };
        let work = async move {
            let mut groups = Vec::new();
            while groups.len() < MOST_ROWS {
                let page = api.list_capacity(Request::new(request.clone())).await?.into_inner();
                groups.extend(page.groups);
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    return Ok(groups);
                }
            }
            let message =
                format!("that makes over {MOST_ROWS} groups; choose fewer nodes, or another label");
            Err(Error::invalid("group_by", message).into())
        };
        self.survey(&self.surveys.capacity, (key, 0), selector, work).await
    }

    pub async fn commonest(&self, selector: &str, by: &str, key: &str) -> Survey<Vec<Commonest>> {
        let (parsed, state) = (api::selector(selector)?, self.backend.view.read());
        let asked = [selector, by, key].map(String::from);
        let [_, by, key] = asked.clone();
        let count = move || Ok(commonest::values(&state, &parsed, &by, &key));
        let work = async { Ok(SURVEYS.run(count).await?) };
        self.survey(&self.surveys.commonest, (asked, 0), selector, work).await
    }

    /// It has a token for a next page if some are left out.
    pub async fn outliers(&self, selector: &str) -> Survey<ListOutliersResponse> {
        let api = self.api.clone();
        let request = ListOutliersRequest {
            selector: selector.into(),
            page_size: u32::MAX,
            ..Default::default()
        };
        let work = async move { Ok(api.list_outliers(Request::new(request)).await?.into_inner()) };
        self.survey(&self.surveys.outliers, (selector.into(), 0), selector, work).await
    }

    pub async fn violations(&self) -> Survey<Vec<Problem>> {
        if self.backend.view.read().placement.bindings.is_empty() {
            return Ok(Counted::just_now(Vec::new()));
        }
        // A toleration runs out with no change to the fleet.
        let period = Timestamp::from(SystemTime::now()).seconds as u64 / REFRESH.as_secs();
        let work = violations(self.api.clone(), String::new());
        self.survey(&self.surveys.violations, ((), period), "", work).await
    }

    pub async fn rules(&self) -> Survey<Vec<Rule>> {
        let api = self.api.clone();
        let work = async move {
            let (mut request, mut rules) = (ListRulesRequest::default(), Vec::new());
            loop {
                let page = api.list_rules(Request::new(request.clone())).await?.into_inner();
                rules.extend(page.rules.into_iter().map(|rule| Rule { spec: None, ..rule }));
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    return Ok(rules);
                }
            }
        };
        self.survey(&self.surveys.rules, ((), 0), "", work).await
    }

    pub async fn rule(&self, kind: &str, name: &str) -> Survey<GetRuleResponse> {
        let (api, request) = (
            self.api.clone(),
            GetRuleRequest { name: name.into(), kind: kind.into(), min_revision: 0 },
        );
        let work = async move { Ok(api.get_rule(Request::new(request)).await?.into_inner()) };
        self.survey(&self.surveys.rule, ((kind.into(), name.into()), 0), "", work).await
    }

    /// Keeps ready what the pages of a large fleet show first. A failure is met again, and told, by the page.
    pub async fn keep_ready(self: Arc<Self>) {
        let mut due = Instant::now();
        loop {
            let start = Instant::now();
            if is_large(&self.backend.view.read()) {
                let _ = self.with_roll(|_, _| ()).await;
                if start >= due {
                    due = start + REFRESH;
                    self.prepare().await;
                }
            }
            let rest = (start.elapsed() * 10).clamp(Duration::from_secs(1), REFRESH);
            tokio::time::sleep(rest.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        }
    }

    async fn prepare(self: &Arc<Self>) {
        let _ = self.violations().await;
        let _ = self.capacity("", &[]).await;
        let keys = usual_keys(&self.backend.view.read());
        for key in keys.into_iter().chain([muster_hardware::CLASS_LABEL]) {
            let _ = self.capacity("", &[key]).await;
        }
        let _ = (self.rules().await, self.outliers("").await);
        let backend = self.backend.clone();
        let _ =
            tokio::task::spawn_blocking(move || backend.part_index.prepare(&backend.view)).await;
    }
}

/// Those on one node or, without a name, all.
pub async fn violations(api: Api, node: String) -> Result<Vec<Problem>, Status> {
    let filter = Some(BindingFilter { node, ..Default::default() });
    let (mut request, mut found) =
        (ListViolationsRequest { filter, ..Default::default() }, Vec::new());
    loop {
        let page = api.list_violations(Request::new(request.clone())).await?.into_inner();
        found.extend(page.violations.iter().map(Problem::of_violation));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(found);
        }
    }
}

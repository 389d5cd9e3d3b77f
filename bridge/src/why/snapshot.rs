//! Reads from the API server what an answer needs.

use anyhow::{Context, Result, anyhow, bail};
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use muster_fleet::placing::{USUAL_CANDIDATES, manifest_context, message};
use muster_model::Name;
use muster_placement::manifest::{self, ClusterReader, Object};
use muster_placement::{EXPORTED_KINDS, Index, Kind, Options, Workload};
use muster_proto::v1::PlaceResponse;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use crate::cluster::REQUEST_TIME;
use crate::nfd::has_code;

/// What can be asked about, with its API group's path and its plural.
pub const KINDS: [(Kind, &str, &str); 6] = [
    (Kind::Pod, "api/v1", "pods"),
    (Kind::Deployment, "apis/apps/v1", "deployments"),
    (Kind::StatefulSet, "apis/apps/v1", "statefulsets"),
    (Kind::DaemonSet, "apis/apps/v1", "daemonsets"),
    (Kind::ReplicaSet, "apis/apps/v1", "replicasets"),
    (Kind::Job, "apis/batch/v1", "jobs"),
];
/// Of these, only those in the pod's namespace matter.
const LOCAL: &str = "LimitRange ResourceQuota Service ReplicationController ReplicaSet StatefulSet \
    ControllerRevision ResourceClaimTemplate";
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const PAGE: u32 = 500;

pub struct Source {
    pub client: kube::Client,
    pub namespace: Name,
    pub explains: bool,
}

pub struct Placed {
    pub workload: Workload,
    pub answer: PlaceResponse,
    /// Whether the API server would not let its pod be created.
    pub is_forbidden: bool,
}

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
}

fn is_status(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref().is_some_and(|error| has_code(error, code))
}

fn in_words(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => {
            anyhow!("{}", muster_model::text::printable(&status.message))
        }
        _ => anyhow!("cannot read the cluster: {}", muster_trust::root_cause(&*error)),
    }
}

impl Source {
    async fn fetch(&self, request: axum::http::Request<Vec<u8>>) -> Result<String> {
        Ok(timeout(REQUEST_TIME, self.client.request_text(request))
            .await
            .context("there is no answer")??)
    }

    fn local(&self, group: &str, plural: &str) -> Request {
        Request::new(format!("/{group}/namespaces/{}/{plural}", self.namespace))
    }

    async fn each_page(
        &self,
        of: &Request,
        mut which: ListParams,
        mut take: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        which.limit = Some(PAGE);
        loop {
            let page = self.fetch(of.list(&which)?).await?;
            take(&page)?;
            which.continue_token =
                serde_json::from_str::<Page>(&page)?.metadata.continue_.filter(|it| !it.is_empty());
            if which.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn get(&self, kind: Kind, name: &Name) -> Result<Option<Value>> {
        let Some((_, group, plural)) = KINDS.iter().find(|it| it.0 == kind) else {
            bail!(
                "ask about one of the pods of a {kind}, or about the Job or StatefulSet that makes them"
            );
        };
        match self.fetch(self.local(group, plural).get(name, &GetParams::default())?).await {
            Err(error) if is_status(&error, 404) => Ok(None),
            found => Ok(Some(serde_json::from_str(&found.map_err(in_words)?)?)),
        }
    }

    async fn items(&self, plural: &str, which: ListParams) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let take = |page: &str| {
            let mut page: Value = serde_json::from_str(page)?;
            all.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            Ok(())
        };
        self.each_page(&self.local("api/v1", plural), which, take).await.map_err(in_words)?;
        Ok(all)
    }

    /// Those that have not ended.
    pub async fn pods(&self, selector: &str) -> Result<Vec<Value>> {
        self.items("pods", ListParams::default().labels(selector).fields(NOT_ENDED)).await
    }

    /// The latest warning about an object, if events may be read.
    pub async fn last_warning(&self, object: &Value) -> Option<String> {
        let fields =
            format!("type=Warning,involvedObject.uid={}", object["metadata"]["uid"].as_str()?);
        let events = self.items("events", ListParams::default().fields(&fields)).await.ok()?;
        let last = events
            .iter()
            .max_by_key(|it| it["lastTimestamp"].as_str().or(it["eventTime"].as_str()))?;
        Some(format!(
            "the last warning about it was {}: {}",
            last["reason"].as_str()?,
            last["message"].as_str()?
        ))
    }

    /// Also says what it was not allowed to read.
    pub async fn index(&self, notes: &mut Vec<String>) -> Result<Index> {
        let (mut reader, mut forbidden) = (ClusterReader::default(), Vec::new());
        for (kind, path, resource) in EXPORTED_KINDS {
            let request =
                match path.rsplit_once('/').filter(|_| LOCAL.split(' ').any(|it| it == kind)) {
                    Some((group, plural)) => self.local(group, plural),
                    None => Request::new(format!("/{path}")),
                };
            let which = if kind == "Pod" {
                ListParams::default().fields(NOT_ENDED)
            } else {
                ListParams::default()
            };
            let take = |page: &str| {
                reader
                    .read(page, None)
                    .map_err(|it| anyhow!("{resource}: {}: {}", it.field, it.message))
            };
            match self.each_page(&request, which, take).await {
                Ok(()) => {}
                // An older cluster has no such kind.
                Err(error) if is_status(&error, 404) => {}
                Err(error) if is_status(&error, 403) && !["Node", "Pod"].contains(&kind) => {
                    forbidden.push(resource)
                }
                Err(error) => return Err(in_words(error)),
            }
        }
        if !forbidden.is_empty() {
            notes.push(format!(
                "you may not list {}, so the answer leaves them out",
                forbidden.join(", ")
            ));
        }
        Ok(reader.finish())
    }

    pub fn place(&self, index: &Index, object: &Value) -> Result<Placed> {
        let workload = match manifest::read(&object.to_string(), manifest_context(None))?.pop() {
            Some(Object::Workload(workload)) => workload,
            Some(Object::Refused { error, .. }) => bail!("{}: {}", error.field, error.message),
            _ => bail!("the API server's answer is no workload"),
        };
        let workload = index.resolve(&workload)?.into_owned();
        let options =
            Options { candidates: USUAL_CANDIDATES, explain: self.explains, ..Options::default() };
        let answer = index.place(&workload, options)?;
        let is_forbidden = answer.is_forbidden;
        let answer = message::place_response(&workload, answer, message::USUAL_BYTES);
        Ok(Placed { workload, answer, is_forbidden })
    }
}

//! Follows the cluster's `NodeFeature` objects.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::StreamExt;
use kube::api::ListParams;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use muster_proto::section::digest;
use prost::Message;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::FeatureImporter;
use super::object::NodeFeature;
use crate::backoff::pause;
use crate::cluster::{
    LONGEST_SILENCE, MOST_DOUBLINGS, REQUEST_TIME, explain, explain_watch, watch_config,
};
use crate::decide::{Published, Sighting};
use crate::nfd::{FEATURES, has_code, namespaces};

/// While NFD's workers run, each of their objects takes 100 KiB or so.
const OBJECTS_PER_PAGE: u32 = 250;
/// No event tells that a namespace has come to match the selector.
const SCOPE_PERIOD: Duration = Duration::from_secs(30);
const ID_LENGTH: usize = 8;

/// What decides which objects count. A list holds only for as long as this does.
#[derive(PartialEq)]
struct Scope {
    definition: String,
    namespaces: Option<BTreeSet<String>>,
}

impl FeatureImporter {
    /// Ends only if the selector is invalid.
    pub async fn watch(self, sightings: Sender<Sighting>) -> Result<Infallible> {
        let mut failures = 0;
        loop {
            let start = Instant::now();
            let end = match self.scope().await? {
                Ok(scope) => self.follow(&scope, &sightings).await?,
                Err(end) => end,
            };
            sightings.send(end).await?;
            failures = if start.elapsed() > LONGEST_SILENCE { 0 } else { failures + 1 };
            sleep(pause(failures.min(MOST_DOUBLINGS))).await;
        }
    }

    /// Returns how it ended.
    async fn follow(&self, scope: &Scope, sightings: &Sender<Sighting>) -> Result<Sighting> {
        let config = watch_config().page_size(OBJECTS_PER_PAGE);
        let events = watcher::watcher(Api::<NodeFeature>::all(self.client.clone()), config);
        let mut events = events.boxed().ready_chunks(OBJECTS_PER_PAGE as usize);
        loop {
            let events =
                timeout(SCOPE_PERIOD, events.next()).await.ok().flatten().unwrap_or_default();
            // Nothing is acted on until the list has ended.
            if !matches!(events.last(), Some(Ok(Event::Init | Event::InitApply(_)))) {
                match self.scope().await? {
                    Ok(present) if present == *scope => {}
                    Ok(present) => return Ok(Sighting::Listing(present.definition.into())),
                    Err(end) => return Ok(end),
                }
            }
            for event in events {
                let sighting = match event {
                    Ok(Event::Init) => Sighting::Listing(scope.definition.as_str().into()),
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        self.sight(object, scope)
                    }
                    Ok(Event::Delete(object)) => Sighting::Gone(object.key()),
                    Ok(Event::InitDone) => Sighting::Live,
                    Err(error) => return Ok(Sighting::Down(explain_watch(&error))),
                };
                sightings.send(sighting).await?;
            }
        }
    }

    async fn scope(&self) -> Result<Result<Scope, Sighting>> {
        let read = async {
            let Some(mut definition) = FEATURES.definition(&self.client).await? else {
                return Ok(None);
            };
            definition.truncate(definition.floor_char_boundary(ID_LENGTH));
            let mut scope = Scope { definition, namespaces: None };
            if let Some(selector) =
                self.options.feature_namespaces.as_ref().filter(|it| !it.is_empty())
            {
                let matching = namespaces(&self.client)
                    .list_metadata(&ListParams::default().labels(selector))
                    .await?;
                scope.namespaces = Some(matching.iter().map(ResourceExt::name_any).collect());
            }
            Ok(Some(scope))
        };
        Ok(match timeout(REQUEST_TIME, read).await {
            Ok(Ok(scope)) => scope.ok_or(Sighting::Undefined),
            Ok(Err(error)) if has_code(&error, 400) => {
                bail!("invalid --feature-namespaces: {}", explain(&error))
            }
            Ok(Err(error)) => Err(Sighting::Down(explain(&error))),
            Err(_) => Err(Sighting::Down("there is no answer".into())),
        })
    }

    fn sight(&self, object: NodeFeature, scope: &Scope) -> Sighting {
        let counts = scope
            .namespaces
            .as_ref()
            .is_none_or(|all| all.contains(&object.namespace().unwrap_or_default()));
        let key = object.key();
        let published = counts.then(|| self.publish(object, &scope.definition)).flatten();
        published.map_or(Sighting::Gone(key), Sighting::Put)
    }

    pub(super) fn publish(&self, object: NodeFeature, definition: &str) -> Option<Published> {
        let (key, (node, mut content)) = (object.key(), object.content?);
        content.in_nfd_namespace = content.namespace == self.options.nfd_namespace;
        if self.options.deny_feature_labels {
            content.labels.clear();
        }
        let content = content.encode_to_vec();
        let hash =
            digest(&content).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte));
        let version = format!("{definition}-{hash:016x}").into();
        Some(Published { key, node, version, content: Some(content.into()) })
    }
}

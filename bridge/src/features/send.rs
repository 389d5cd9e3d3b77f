//! Tells Muster of `NodeFeature` objects.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::Api;
use muster_client::cause_of;
use muster_model::ArcStr;
use muster_model::text::printable;
use muster_proto::v1::{self, ImportNodeFeaturesRequest, NodeFeatureEdit};
use prost::Message;
use tokio::time::timeout;
use tonic::{Code, Status};

use super::FeatureImporter;
use super::object::NodeFeature;
use crate::cluster::{REQUEST_TIME, WRITES_AT_ONCE, explain};
use crate::decide::{Import, Published};

const EDITS_PER_CALL: usize = 200;
/// With one more object of the largest size, this is within the limit on a message.
const BYTES_PER_CALL: usize = 1 << 20;

#[derive(Default)]
pub struct Sent {
    /// Why an object was not stored, by its Node.
    pub refusals: BTreeMap<ArcStr, String>,
    /// As they are afterwards, if they were asked for.
    pub nodes: Vec<v1::Node>,
}

impl FeatureImporter {
    /// `settings` is a request without edits.
    pub async fn send(
        &self,
        imports: &[Import],
        settings: ImportNodeFeaturesRequest,
    ) -> Result<Sent> {
        let edits: Vec<_> = imports.iter().map(|import| self.edits(import)).collect();
        let edits: Vec<_> = stream::iter(edits).buffered(WRITES_AT_ONCE).try_collect().await?;
        let connection = self.aggregators.connect().await.map_err(failure)?;
        let mut edits = imports.iter().zip(edits).peekable();
        let mut sent = Sent::default();
        while edits.peek().is_some() {
            let (mut request, mut subjects, mut bytes) = (settings.clone(), Vec::new(), 0);
            while let Some((import, own)) =
                edits.next_if(|_| subjects.len() < EDITS_PER_CALL && bytes < BYTES_PER_CALL)
            {
                bytes += own.iter().map(Message::encoded_len).sum::<usize>();
                let objects = own.iter().flat_map(|edit| &edit.object);
                subjects.extend(
                    objects.map(|it| (&import.node, format!("{}/{}", it.namespace, it.name))),
                );
                request.edits.extend(own);
            }
            let answer =
                self.aggregators.call(connection.agents().import_node_features(request)).await;
            let answer = answer.map_err(failure)?;
            for (index, why) in answer.refusals {
                let (node, key) =
                    subjects.get(index as usize).context("Muster refuses what was not sent")?;
                let refusal = format!("NodeFeature {key} is not imported: {}", printable(&why));
                sent.refusals.insert(ArcStr::clone(node), refusal);
            }
            sent.nodes.extend(answer.nodes);
        }
        Ok(sent)
    }

    async fn edits(&self, import: &Import) -> Result<Vec<NodeFeatureEdit>> {
        let edit = |object, remove| NodeFeatureEdit {
            node: import.name_in_muster.to_string(),
            object: Some(object),
            remove,
        };
        let removals = import.removals.iter().filter_map(|key| key.split_once('/')).map(
            |(namespace, name)| {
                edit(
                    v1::NodeFeature {
                        namespace: namespace.into(),
                        name: name.into(),
                        ..Default::default()
                    },
                    true,
                )
            },
        );
        let mut edits: Vec<_> = removals.collect();
        for object in &import.puts {
            let object = match object.content {
                Some(_) => Some(object.clone()),
                None => self.read_again(object).await?,
            };
            if let Some(Published { version, content: Some(content), .. }) = object {
                let content = v1::NodeFeature::decode(&*content)?;
                edits
                    .push(edit(v1::NodeFeature { version: version.to_string(), ..content }, false));
            }
        }
        Ok(edits)
    }

    /// For an object that Muster had and has lost. If it has changed meanwhile, the watch will say so.
    async fn read_again(&self, known: &Published) -> Result<Option<Published>> {
        let (namespace, name) = known.key.split_once('/').unwrap_or_default();
        let api = Api::<NodeFeature>::namespaced(self.client.clone(), namespace);
        let answer =
            timeout(REQUEST_TIME, api.get_opt(name)).await.context("there is no answer")?;
        let object =
            answer.map_err(|error| anyhow!("cannot read {}: {}", known.key, explain(&error)))?;
        let (definition, _) = known.version.rsplit_once('-').unwrap_or_default();
        Ok(object
            .and_then(|object| self.publish(object, definition))
            .filter(|it| it.node == known.node))
    }
}

/// Holds the status too, since a token that may not import is no fault of a run.
fn failure(status: Status) -> anyhow::Error {
    let advice = match status.code() {
        Code::PermissionDenied => "; to do without vendors' labels, pass --import-features=false",
        _ => "",
    };
    let message = format!("cannot import NodeFeature objects: {}{advice}", cause_of(&status));
    anyhow::Error::new(status).context(message)
}

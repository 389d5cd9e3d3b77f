//! A node in a watch.

use muster_proto::v1::{Node, WatchNodesResponse};

use crate::resources::watch::Watched;

impl Watched for Node {
    type Message = WatchNodesResponse;

    fn unpack(message: WatchNodesResponse) -> (String, Option<Self>, u64) {
        (message.r#type, message.node, message.revision)
    }

    fn key(&self) -> String {
        self.name.clone()
    }

    fn is_unchanged_since(&self, old: &Self) -> bool {
        (&old.uid, old.revision) == (&self.uid, self.revision)
    }

    fn without_bulk(self) -> Self {
        Self { inventory: None, ..self }
    }
}

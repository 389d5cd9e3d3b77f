//! Makes a write safe to retry: its answer is committed with it, under the caller's request id.

use prost::Message;
use serde::Serialize;

use super::Draft;
use crate::error::{Error, Result};
use crate::state::{Digest, Receipt, State};

const LONGEST_ID: usize = 128;

pub struct RequestId {
    /// Absent if the caller gave no id.
    key: Option<String>,
    request_digest: Digest,
}

impl RequestId {
    pub fn new(id: &str, request: &impl Serialize) -> Result<Self> {
        if id.len() > LONGEST_ID {
            let message = format!("a request id is at most {LONGEST_ID} bytes");
            return Err(Error::invalid("request_id", message));
        }
        let key = (!id.is_empty()).then(|| Digest::of(id.as_bytes()).to_string());
        // A `Struct` is encoded in a random order, whereas a JSON value sorts its keys.
        let json = key.as_ref().map(|_| serde_json::to_value(request)).transpose();
        let json = json.map_err(|why| Error::invalid("request_id", why))?.unwrap_or_default();
        Ok(Self { key, request_digest: Digest::of(json.to_string().as_bytes()) })
    }

    /// What was answered under this id, if it has been used.
    pub fn earlier_answer<T: Message + Default>(&self, state: &State) -> Option<Result<T>> {
        let receipt = state.receipts.get(self.key.as_deref()?)?;
        let answer = T::decode(&*receipt.response)
            .ok()
            .filter(|_| receipt.request_digest == self.request_digest);
        Some(answer.ok_or_else(|| Error::invalid("request_id", "another request has used this id")))
    }

    /// Runs `command`, unless it has run before: then returns what it answered.
    pub fn once<T: Message + Default>(
        &self,
        draft: &mut Draft<'_>,
        command: impl FnOnce(&mut Draft<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(key) = &self.key else { return command(draft) };
        if let Some(answer) = self.earlier_answer(draft.state()) {
            return answer;
        }
        let revision = draft.next_revision();
        let response = command(draft)?;
        if draft.next_revision() > revision {
            let receipt = Receipt {
                created: draft.now(),
                request_digest: self.request_digest,
                response: response.encode_to_vec(),
            };
            draft.put(key, receipt);
        }
        Ok(response)
    }
}

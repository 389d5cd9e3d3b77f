//! Asks Kubernetes whose pod a token belongs to.

use axum::http::Method;
use muster_fleet::error::{Error, Result};
use muster_model::text::printable;
use muster_trust::AGGREGATOR_NAME;
use serde_json::{Value, json};

use super::Cluster;

const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
const LONGEST_TOKEN: usize = 16 << 10;

impl Cluster {
    /// The Node of the agent's pod that has this token. A pod that has been deleted has none.
    pub async fn node_of(&self, token: &str) -> Result<String> {
        if !(1..=LONGEST_TOKEN).contains(&token.len()) {
            return Err(Error::invalid("pod_token", "give the pod's service account token"));
        }
        let _turn = self.reviews.try_acquire().map_err(|_| Error::Overloaded)?;
        // With an audience of its own, a token that reaches Muster opens nothing else.
        let review = json!({"spec": {"token": token, "audiences": [AGGREGATOR_NAME]}});
        let review = self.client.call(Method::POST, REVIEWS, &review).await?;
        let account =
            format!("system:serviceaccount:{}:{}-agent", self.client.namespace, self.release);
        node_in(&review["status"], &account)
    }
}

fn node_in(verdict: &Value, account: &str) -> Result<String> {
    let is_for_muster =
        verdict["audiences"].as_array().is_some_and(|all| all.contains(&AGGREGATOR_NAME.into()));
    if verdict["authenticated"] != true || !is_for_muster {
        let why = printable(verdict["error"].as_str().unwrap_or("it is not for Muster"));
        return Err(Error::Unauthenticated(format!(
            "Kubernetes does not accept the pod's token: {why}"
        )));
    }
    if verdict["user"]["username"] != account {
        return Err(Error::Denied(format!("only the pods of {account} may enrol a machine")));
    }
    let node = verdict["user"]["extra"][NODE_NAME][0].as_str().map(String::from);
    node.ok_or_else(|| {
        Error::Denied(
            "the token names no Node; it must be a running pod's, on Kubernetes 1.30 or later"
                .into(),
        )
    })
}

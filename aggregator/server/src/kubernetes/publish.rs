//! Keeps the fleet's CA in the chart's ConfigMap, and a token that works in each of its Secrets.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Digest, Kind, Origin};
use muster_fleet::{Caller, Draft};
use muster_model::Name;
use muster_trust::{Token, certificate_pem, random};
use serde_json::{Value, json};

use super::Cluster;
use crate::trust::init::{admin, origin};
use crate::view::View;
use crate::writer::Writer;

/// The people's and the bridge's. They are apart so that the log tells who made a change.
const HOLDERS: [&str; 2] = ["admin", "kube"];
const PERIOD: Duration = Duration::from_secs(5);

impl Cluster {
    pub async fn keep_publishing(self: Arc<Self>, view: Arc<View>, writer: Writer) {
        let mut last_complaint = String::new();
        loop {
            let complaint = match self.publish(&view, &writer).await {
                Ok(()) | Err(Error::Aborted(_)) => String::new(),
                Err(error) => error.to_string(),
            };
            if !complaint.is_empty() && complaint != last_complaint {
                tracing::warn!("cannot publish credentials, and will keep trying: {complaint}");
            }
            last_complaint = complaint;
            tokio::time::sleep(PERIOD.mul_f64(1.0 + fastrand::f64())).await;
        }
    }

    async fn publish(&self, view: &View, writer: &Writer) -> Result<()> {
        let path = self.path("configmaps", "ca");
        let published = self.client.call(Method::GET, &path, &Value::Null).await?;
        let ca =
            || view.read().authority().map(|authority| certificate_pem(&authority.certificate));
        if published["data"]["ca.crt"].as_str() != ca().as_deref() {
            // Another aggregator may know better.
            writer.submit(actor(), |_| Ok(())).await?;
            let Some(ca) = ca() else { return Ok(()) };
            self.fill(&path, &published, json!({"ca.crt": ca})).await?;
        }
        for holder in HOLDERS {
            self.publish_token(holder, view, writer).await?;
        }
        Ok(())
    }

    /// A token that has been revoked, or taken out of its Secret, gives way to a new one.
    async fn publish_token(&self, holder: &str, view: &View, writer: &Writer) -> Result<()> {
        let path = self.path("secrets", holder);
        let secret = self.client.call(Method::GET, &path, &Value::Null).await?;
        let held = token_in(&secret);
        let works = || held.as_ref().is_some_and(|it| it.is_known(&view.read()));
        if !works() {
            writer.submit(actor(), |_| Ok(())).await?;
        }
        if works() {
            return Ok(());
        }
        // Tried first, so that a Secret which cannot be written costs no token at each round.
        self.fill(&format!("{path}?dryRun=All"), &secret, json!({})).await?;
        let prefix = format!("kubernetes-{holder}-");
        let name = format!("{prefix}{}", hex::encode(random::<4>())).parse::<Name>();
        let new = admin(Some(name.map_err(|why| Error::invalid("name", why))?));
        let token = writer.submit(actor(), move |draft| new.decide(draft)).await?;
        let filled = self
            .fill(&path, &secret, json!({"token": BASE64_STANDARD.encode(token.reveal())}))
            .await;

        // Of aggregators that race, one fills the Secret. Only its token is kept.
        let (has_won, own) = (filled.is_ok(), token.name);
        if has_won || matches!(filled, Err(Error::Aborted(_))) {
            let void_the_rest = move |draft: &mut Draft<'_>| {
                let tokens = draft.state().tokens.iter();
                let ours = tokens.filter(|(name, token)| {
                    name.starts_with(&prefix) && token.creator == actor().actor
                });
                let void = ours
                    .map(|(name, _)| name.clone())
                    .filter(|name| (name.as_str() == own) != has_won);
                Vec::from_iter(void).iter().for_each(|name| draft.remove(Kind::Token, name));
                Ok(())
            };
            writer.submit(actor(), void_the_rest).await?;
        }
        filled.inspect(|()| tracing::info!("Secret {}-{holder} has a new token", self.release))
    }

    /// Fails with `Aborted` if the object is no longer as it was `read`.
    async fn fill(&self, path: &str, read: &Value, data: Value) -> Result<()> {
        let patch = json!({"metadata": {"resourceVersion": read["metadata"]["resourceVersion"]}, "data": data});
        self.client.call(Method::PATCH, path, &patch).await.map(drop)
    }

    fn path(&self, kind: &str, part: &str) -> String {
        format!("/api/v1/namespaces/{}/{kind}/{}-{part}", self.client.namespace, self.release)
    }
}

fn actor() -> Origin {
    origin("--kubernetes")
}

fn token_in(secret: &Value) -> Option<Caller> {
    let text = BASE64_STANDARD.decode(secret["data"]["token"].as_str()?).ok()?;
    let token: Token = str::from_utf8(&text).ok()?.parse().ok()?;
    Some(Caller::Token { name: token.name.parse().ok()?, secret_digest: Digest::of(&token.secret) })
}

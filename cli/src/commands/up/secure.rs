//! `muster up --secure`: the steps of `docs/security.md`, taken for this machine.

use std::path::Path;

use anyhow::{Context, Result};
use muster_aggregator::Administration;
use muster_proto::v1::{CreateTokenRequest, DeleteTokenRequest};
use muster_trust::Token;

use muster_client::connection::{Connection, Server};
use muster_client::login::{read_token, save};

/// Long enough for a join that follows at once.
const JOIN_SECONDS: u64 = 120;

pub async fn init_if_open(database_url: &str, token_file: &Path) -> Result<()> {
    let database = Administration::open(database_url, None).await?;
    if database.is_secured() {
        return Ok(());
    }
    save(token_file, &format!("{}\n", database.init(false).await?.reveal()))
}

/// The token in `token_file`, which is made anew if it is gone.
pub async fn admin_token(database_url: &str, token_file: &Path) -> Result<Token> {
    if !token_file.exists() {
        let made = Administration::open(database_url, None).await?.admin_token().await?;
        save(token_file, &format!("{}\n", made.token.reveal()))?;
    }
    read_token(token_file)
}

/// Lends `join` a join token. Joining at every start also replaces a certificate that has expired.
pub async fn with_join_token(server: &Server, join: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let mut client = Connection::open(server).await?.trust();
    let request =
        CreateTokenRequest { role: "join".into(), ttl_seconds: JOIN_SECONDS, ..Default::default() };
    let made = client.create_token(request).await.map_err(crate::client::Refused);
    let made = made.context("admin.token does not work; delete it to get a new one")?.into_inner();
    let outcome = join(&made.bearer);
    let name = made.token.unwrap_or_default().name;
    let _ = client.delete_token(DeleteTokenRequest { name, ..Default::default() }).await;
    outcome
}

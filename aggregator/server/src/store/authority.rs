//! The CA's private key.

use muster_trust::CaPin;

use super::{QUICK_DEADLINE, Result, Store};

impl Store {
    pub async fn authority_key(&self, pin: CaPin) -> Result<Vec<u8>> {
        let query = "SELECT private_key FROM muster_store.authority_keys WHERE pin = $1";
        let query = sqlx::query_scalar(query).bind(pin.to_string());
        self.transact(QUICK_DEADLINE, async |connection| query.fetch_one(connection).await).await
    }

    pub async fn add_authority_key(&self, pin: CaPin, key: &[u8]) -> Result<()> {
        let query = sqlx::query("INSERT INTO muster_store.authority_keys VALUES ($1, $2)");
        self.execute(QUICK_DEADLINE, query.bind(pin.to_string()).bind(key)).await.map(drop)
    }

    pub async fn remove_authority_key(&self, pin: CaPin) -> Result<()> {
        let query = sqlx::query("DELETE FROM muster_store.authority_keys WHERE pin = $1");
        self.execute(QUICK_DEADLINE, query.bind(pin.to_string())).await.map(drop)
    }
}

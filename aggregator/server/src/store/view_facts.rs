//! The JSON of a section that views read: its fields, and what Muster concludes from them, so that
//! no view decides anything again.

use muster_parts::{gpu, memory, pci, port};
use muster_proto::v1::Inventory;
use serde_json::{Value, json};

use super::{BULK_DEADLINE, Result, Store, json};

/// Raised whenever [`of`] may give more, or other, facts for the same section of [`CONCLUDED`].
const EDITION: i32 = 1;
/// The kinds of section from which anything is concluded.
const CONCLUDED: [&str; 7] = ["cpu", "gpu", "memory", "network", "pci", "storage", "system"];
const SECTIONS_PER_STEP: i64 = 200;

/// `None` for kernel options and modules, which are large, and which only rules read.
pub fn of(kind: &str, data: &[u8]) -> Option<String> {
    if matches!(kind, "kernel_config" | "modules") {
        return None;
    }
    let mut inventory = Inventory::from_section(kind, data).ok()?;
    muster_parts::complete(&mut inventory);
    let mut fields = serde_json::to_value(&inventory).ok()?;
    let facts = fields.as_object_mut()?.values_mut().next()?;
    add_conclusions(&inventory, facts);
    let properties = muster_hardware::properties(kind, data);
    if !properties.is_empty() {
        facts["properties"] = serde_json::to_value(properties).ok()?;
    }
    Some(json::encode(facts))
}

fn add_conclusions(section: &Inventory, facts: &mut Value) {
    if let Some(cpu) = &section.cpu {
        facts["guestFlags"] = json!(Vec::from_iter(muster_hardware::guest_flags(cpu)));
    }
    if let Some(memory) = &section.memory {
        facts["lentBytes"] = memory::lent_bytes(memory).to_string().into();
    }
    for (index, card) in section.gpu.iter().flat_map(|gpu| &gpu.devices).enumerate() {
        facts["devices"][index]["usable"] = gpu::is_usable(card).into();
        facts["devices"][index]["fault"] = gpu::fault(card).into();
    }
    for (index, function) in section.pci.iter().flat_map(|pci| &pci.devices).enumerate() {
        if !pci::is_own(function) {
            facts["devices"][index]["role"] = muster_parts::role::VIRTUAL_FUNCTION.into();
        }
    }
    for (index, interface) in section.network.iter().flat_map(|it| &it.interfaces).enumerate() {
        facts["interfaces"][index]["up"] = port::is_up(interface).into();
    }
}

impl Store {
    /// Writes anew the facts that an older release stored.
    pub(super) async fn renew_view_facts(&self) -> Result<()> {
        let edition = sqlx::query_scalar::<_, i32>("SELECT facts_edition FROM muster_store.head");
        if self.transact(BULK_DEADLINE, async |db| edition.fetch_one(db).await).await? >= EDITION {
            return Ok(());
        }
        let mut last = (String::new(), String::new());
        loop {
            let outdated = sqlx::query_as(
                "SELECT kind, digest, data FROM muster_store.sections
                 WHERE (kind, digest) > ($1, $2) AND kind = ANY ($3) AND facts IS NOT NULL
                 ORDER BY kind, digest LIMIT $4",
            );
            let outdated = outdated.bind(last.0).bind(last.1).bind(&CONCLUDED[..]);
            let outdated = outdated.bind(SECTIONS_PER_STEP);
            let rows: Vec<(String, String, Vec<u8>)> =
                self.transact(BULK_DEADLINE, async |db| outdated.fetch_all(db).await).await?;
            let Some((kind, digest, _)) = rows.last() else { break };
            last = (kind.clone(), digest.clone());
            let update = sqlx::query(
                "UPDATE muster_store.sections AS s SET facts = renewed.facts::jsonb
                 FROM unnest($1::text[], $2::text[], $3::text[]) AS renewed (kind, digest, facts)
                 WHERE (s.kind, s.digest) = (renewed.kind, renewed.digest)",
            );
            let update = update
                .bind(Vec::from_iter(rows.iter().map(|row| row.0.as_str())))
                .bind(Vec::from_iter(rows.iter().map(|row| row.1.as_str())))
                .bind(Vec::from_iter(rows.iter().map(|(kind, _, data)| of(kind, data))));
            // Under the writers' lock, since they take these rows in another order.
            self.transact(BULK_DEADLINE, async |db| {
                sqlx::query("SELECT FROM muster_store.head FOR UPDATE").execute(&mut *db).await?;
                update.execute(db).await
            })
            .await?;
        }
        let done = sqlx::query("UPDATE muster_store.head SET facts_edition = $1").bind(EDITION);
        self.execute(BULK_DEADLINE, done).await.map(drop)
    }
}

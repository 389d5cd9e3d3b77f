//! Text as Postgres can hold it. It has no NUL, so that becomes U+FFFD.

use serde::{Deserialize, Serialize};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo};
use sqlx::{Encode, Postgres, Type};

use super::{Result, StoreError};

pub fn text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub fn encode(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("stored types have only text as map keys");
    if !json.contains(r"\u0000") {
        return json;
    }
    // Splitting at escaped backslashes first keeps a literal `\u0000` in the text as it is.
    let parts: Vec<_> = json.split(r"\\").map(|part| part.replace(r"\u0000", r"\ufffd")).collect();
    parts.join(r"\\")
}

pub fn decode<'a, T: Deserialize<'a>>(what: &str, json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| StoreError::unreadable(what, error))
}

/// Encoded JSON, to be bound as `jsonb`, or as `json` where Postgres need only check it.
pub struct Document<const IS_JSONB: bool>(pub String);
pub type Json = Document<false>;
pub type Jsonb = Document<true>;

impl<const IS_JSONB: bool> Type<Postgres> for Document<IS_JSONB> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(if IS_JSONB { 3802 } else { 114 }))
    }
}

impl<const IS_JSONB: bool> PgHasArrayType for Document<IS_JSONB> {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(if IS_JSONB { 3807 } else { 199 }))
    }
}

impl<const IS_JSONB: bool> Encode<'_, Postgres> for Document<IS_JSONB> {
    fn encode_by_ref(&self, to: &mut PgArgumentBuffer) -> std::result::Result<IsNull, BoxDynError> {
        const JSONB_VERSION: u8 = 1;
        to.extend(IS_JSONB.then_some(JSONB_VERSION));
        to.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_nuls_are_replaced() {
        let stored: String = decode("text", &encode(&"a\0 \\u0000 \\\0")).unwrap();
        assert_eq!(stored, "a\u{fffd} \\u0000 \\\u{fffd}");
    }
}

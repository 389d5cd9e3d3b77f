//! Sprig's encodings and digests.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{Call, Function, Outcome, function, ok};
use crate::budget::Failure;
use crate::value::{Value, deeper};

pub(super) const ALL: &[Function] = &[
    function("b64enc", 1..=1, |c| ok(STANDARD.encode(c.text(0)?.as_bytes()))),
    function("b64dec", 1..=1, |c| {
        let bytes = STANDARD.decode(c.text(0)?.as_bytes()).map_err(|error| error.to_string())?;
        ok(&*String::from_utf8_lossy(&bytes))
    }),
    function("sha256sum", 1..=1, |c| {
        let mut hex = String::new();
        for byte in Sha256::digest(c.text(0)?.as_bytes()) {
            let _ = write!(hex, "{byte:02x}");
        }
        ok(hex)
    }),
    function("adler32sum", 1..=1, |c| {
        let add = |(a, b), byte| ((a + u32::from(byte)) % 65521, (a + u32::from(byte) + b) % 65521);
        let (low, high): (u32, u32) = c.text(0)?.bytes().fold((1, 0), add);
        ok((high << 16 | low).to_string())
    }),
    function("toJson toRawJson", 1..=1, |c| ok(to_json(c, &c.values[0], 0)?.to_string())),
    function("toPrettyJson", 1..=1, |c| ok(format!("{:#}", to_json(c, &c.values[0], 0)?))),
    function("fromJson", 1..=1, |c| {
        from_json(c, serde_json::from_str(c.text(0)?).unwrap_or_default())
    }),
];

fn to_json(call: &mut Call, value: &Value, depth: usize) -> Result<Json, Failure> {
    call.budget().spend(1)?;
    call.pay_for_text(value)?;
    Ok(match value {
        Value::Nil => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => (*value).into(),
        Value::Float(number) if number.fract() == 0.0 => value.to_int().into(),
        Value::Float(number) => (*number).into(),
        Value::Text(text) => text.as_str().into(),
        Value::List(items, _) => items
            .iter()
            .map(|item| to_json(call, item, deeper(depth)?))
            .collect::<Result<_, _>>()?,
        map => {
            let mut object = serde_json::Map::new();
            for (key, item) in map.entries().into_iter().flatten() {
                object.insert(call.show(&key.into())?, to_json(call, &item, deeper(depth)?)?);
            }
            object.into()
        }
    })
}

fn from_json(call: &mut Call, json: Json) -> Outcome {
    call.budget().spend(1)?;
    match json {
        Json::Null => ok(Value::Nil),
        Json::Bool(value) => ok(value),
        Json::Number(number) => ok(number.as_f64().unwrap_or_default()),
        Json::String(text) => ok(text),
        Json::Array(items) => Value::list(
            items.into_iter().map(|item| from_json(call, item)).collect::<Result<Vec<_>, _>>()?,
        ),
        Json::Object(object) => {
            let entries =
                object.into_iter().map(|(key, item)| Ok((key.into(), from_json(call, item)?)));
            entries.collect::<Result<Vec<_>, Failure>>().and_then(|entries| call.new_dict(entries))
        }
    }
}

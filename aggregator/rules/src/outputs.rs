//! What rules give, and the checks that each entry must pass to reach a node.

use arcstr::ArcStr;
use muster_model::text::quoted;
use muster_model::{Invalid, LabelKey, LabelValue, Quantity, Taint};
use serde::Serialize;

use crate::facts::NodeView;
use crate::settings::{check_namespace, prefixed};

const LONGEST_ANNOTATION: usize = 1024;

/// One label, annotation or resource. It is parsed once, so a node only has to copy it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub written_key: ArcStr,
    pub written_value: ArcStr,
    key: Result<LabelKey, Box<Invalid>>,
    as_label: Option<LabelValue>,
}

impl Entry {
    pub fn new(written_key: ArcStr, written_value: ArcStr) -> Self {
        let key = prefixed(&written_key).map_err(Box::new);
        Self { key, as_label: written_value.clone().try_into().ok(), written_key, written_value }
    }

    pub fn has_prefix(&self) -> bool {
        self.written_key.contains('/')
    }

    pub fn key(&self) -> Result<&LabelKey, String> {
        self.key.as_ref().map_err(ToString::to_string)
    }

    /// The value as written, for a label.
    pub fn label_value(&self) -> Result<LabelValue, String> {
        self.as_label.clone().map_or_else(|| parse_label(&self.written_value), Ok)
    }

    /// The value for a label, following an `@` reference.
    pub fn resolved_label(&self, node: &NodeView) -> Result<LabelValue, String> {
        self.as_label.clone().map_or_else(|| parse_label(self.resolved(node)?), Ok)
    }

    pub fn resolved<'a>(&'a self, node: &'a NodeView) -> Result<&'a ArcStr, String> {
        let Some(reference) = split_reference(&self.written_value) else {
            return Ok(&self.written_value);
        };
        let (feature, element) = reference?;
        let value = node.feature(feature).and_then(|feature| feature.attribute(element));
        value.ok_or_else(|| format!("this node has no attribute {}", quoted(&self.written_value)))
    }

    /// Runs `check` unless the value is a reference, of which only the form can be known.
    pub fn check_fixed(&self, check: impl Fn() -> Result<(), String>) -> Result<(), String> {
        split_reference(&self.written_value).map_or_else(check, |reference| reference.map(drop))
    }

    pub fn annotation(&self) -> Result<ArcStr, String> {
        check_namespace(self.key()?)?;
        if self.written_value.len() > LONGEST_ANNOTATION {
            Err(format!("an annotation may have at most {LONGEST_ANNOTATION} bytes"))
        } else if self.written_value.contains('\0') {
            Err("an annotation may not hold a NUL character".into())
        } else {
            Ok(self.written_value.clone())
        }
    }
}

fn parse_label(text: &ArcStr) -> Result<LabelValue, String> {
    LabelValue::try_from(text.clone()).map_err(|invalid| invalid.to_string())
}

/// The feature and the attribute of `@domain.feature.attribute`; `None` for a plain value.
pub(crate) fn split_reference(value: &str) -> Option<Result<(&str, &str), String>> {
    let path = value.strip_prefix('@')?;
    let second_dot = path.match_indices('.').nth(1).map(|(index, _)| index);
    let parts = second_dot.map(|dot| (&path[..dot], &path[dot + 1..]));
    Some(parts.ok_or_else(|| format!("{} must have the form @domain.feature.name", quoted(value))))
}

/// The capacity of an extended resource, which Kubernetes wants whole and not negative.
pub(crate) fn amount(text: &str) -> Result<Quantity, String> {
    const LONGEST: usize = 64;
    let amount: Quantity = text.parse().map_err(|invalid: Invalid| invalid.to_string())?;
    match amount.is_whole() && amount >= Quantity::ZERO && text.len() <= LONGEST {
        true => Ok(amount),
        false => Err(format!("{} must be a whole number, 0 or more", quoted(text))),
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct TaintEntry {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    value: String,
    effect: String,
    #[serde(skip)]
    pub taint: Result<Taint, String>,
}

impl TaintEntry {
    pub fn new(key: &str, value: &str, effect: &str) -> Self {
        let parse =
            || Ok(Taint { key: key.parse()?, value: value.parse()?, effect: effect.parse()? });
        let taint = parse()
            .map_err(|invalid: Invalid| invalid.to_string())
            .and_then(|taint| check_namespace(&taint.key).map(|()| taint));
        Self { key: key.into(), value: value.into(), effect: effect.into(), taint }
    }
}

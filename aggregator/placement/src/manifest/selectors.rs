//! Labels, label selectors and node selector terms.

use muster_model::text::quoted;
use muster_model::yaml::{Field, Result};
use muster_model::{LabelKey, LabelValue, Labels, Name, Requirement, Selector, Test};

use super::{Reader, one_of};
use crate::pod::{NodeTerm, equals};

const SET_OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
const NODE_OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

/// The map of labels under `key`; empty if it is absent.
pub(super) fn labels(parent: &Field, key: &str) -> Result<Labels> {
    let Some(map) = parent.get(key)? else { return Ok(Labels::new()) };
    let label = |(key, value): (&str, Field)| {
        Ok((key.parse().map_err(|error| value.error(error))?, label_value(&value)?))
    };
    map.entries()?.map(label).collect()
}

fn label_value(field: &Field) -> Result<LabelValue> {
    if field.is_null() { Ok(LabelValue::default()) } else { field.parse() }
}

pub(super) fn namespace_name(field: &Field) -> Result<Name> {
    let name: Name = field.parse()?;
    if name.contains('.') || name.len() > 63 {
        return Err(field.error("a namespace's name has no dots and at most 63 characters"));
    }
    Ok(name)
}

impl Reader {
    pub(super) fn label_selector(&mut self, selector: &Field) -> Result<Selector> {
        self.allow_only(selector, &["matchLabels", "matchExpressions"])?;
        let pairs = labels(selector, "matchLabels")?;
        pairs.iter().try_for_each(|_| self.count(selector))?;
        let expressions = self.list(selector, "matchExpressions", |reader, expression| {
            // Unlike a node term's values, these are compared with every bound pod.
            expression.items_of("values")?.iter().try_for_each(|value| reader.count(value))?;
            reader.expression(expression, &SET_OPERATORS)
        })?;
        Ok(Selector(pairs.into_iter().map(|(k, v)| equals(k, v)).chain(expressions).collect()))
    }

    /// A term's `labelSelector`, joined by the pod's own values of `matchLabelKeys` and
    /// `mismatchLabelKeys`.
    pub(super) fn pod_selector(&mut self, term: &Field, own: &Labels) -> Result<Option<Selector>> {
        let mut selector =
            term.get("labelSelector")?.map(|field| self.label_selector(&field)).transpose()?;
        let mut matched = Vec::new();
        for (list, is_match) in [("matchLabelKeys", true), ("mismatchLabelKeys", false)] {
            self.list(term, list, |reader, field| {
                let Some(Selector(requirements)) = &mut selector else {
                    return reader.check(false, field, "needs a labelSelector beside it");
                };
                let key: LabelKey = field.parse()?;
                let is_in_both = !is_match && matched.contains(&key);
                reader.check(
                    !is_in_both,
                    field,
                    "is in both matchLabelKeys and mismatchLabelKeys",
                )?;
                if let Some(values) = own.get(&key).map(|value| vec![value.clone()]) {
                    let test = if is_match { Test::In(values) } else { Test::NotIn(values) };
                    let added = Requirement { key: key.clone(), test };
                    if !(reader.is_stored && requirements.contains(&added)) {
                        requirements.push(added);
                    }
                }
                if is_match {
                    let uses = requirements.iter().filter(|other| other.key == key).count();
                    reader.check(uses < 2, field, "is in both matchLabelKeys and labelSelector")?;
                    matched.push(key);
                }
                Ok(())
            })?;
        }
        Ok(selector)
    }

    pub(super) fn node_term(&mut self, term: &Field) -> Result<NodeTerm> {
        self.allow_only(term, &["matchExpressions", "matchFields"])?;
        let expressions = self.list(term, "matchExpressions", |reader, expression| {
            reader.expression(expression, &NODE_OPERATORS)
        })?;
        let mut read = NodeTerm { labels: Selector(expressions), ..NodeTerm::default() };
        self.list(term, "matchFields", |reader, field| {
            reader.allow_only(field, &["key", "operator", "values"])?;
            one_of(&field.require("key")?, &["metadata.name"])?;
            let is_in = one_of(&field.require("operator")?, &["In", "NotIn"])? == "In";
            let names = if is_in { &mut read.named } else { &mut read.not_named };
            names.push(only_value(field, "matchFields")?.parse()?);
            Ok(())
        })?;
        if read.is_empty() {
            term.warn("an empty term matches no node");
        }
        Ok(read)
    }

    fn expression(&mut self, expression: &Field, operators: &[&str]) -> Result<Requirement> {
        self.allow_only(expression, &["key", "operator", "values"])?;
        let key = expression.require("key")?.parse()?;
        let operator = one_of(&expression.require("operator")?, operators)?;
        // Older releases accepted values that no label can have.
        let values = expression.items_of("values")?.into_iter().map(|value| label_value(&value));
        let values: Vec<_> =
            values.filter(|value| value.is_ok() || !self.is_lenient).collect::<Result<_>>()?;
        let test = match operator {
            "In" | "NotIn" => {
                if values.is_empty() && !self.is_lenient {
                    let why = format!("{operator} needs at least one value");
                    return Err(expression.require("values")?.error(why));
                }
                if operator == "In" { Test::In(values) } else { Test::NotIn(values) }
            }
            "Exists" | "DoesNotExist" => {
                if !values.is_empty() {
                    let why = format!("{operator} takes no values");
                    return Err(expression.require("values")?.error(why));
                }
                if operator == "Exists" { Test::Exists } else { Test::DoesNotExist }
            }
            _ => {
                let bound = only_value(expression, operator)?;
                match bound.integer() {
                    Ok(bound) if operator == "Gt" => Test::Gt(bound),
                    Ok(bound) => Test::Lt(bound),
                    Err(_) => {
                        let text = quoted(bound.text().unwrap_or_default());
                        bound.warn(format!("{text} is no integer, so no node matches"));
                        Test::In(Vec::new())
                    }
                }
            }
        };
        Ok(Requirement { key, test })
    }
}

fn only_value<'a>(expression: &Field<'a>, taker: &str) -> Result<Field<'a>> {
    let values = expression.require("values")?;
    match &values.items()?.collect::<Vec<_>>()[..] {
        [value] => Ok(value.clone()),
        _ => Err(values.error(format!("{taker} takes exactly one value"))),
    }
}

//! One term of `matchFeatures`, as it is read and stored: tests of one feature.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use muster_model::text::quoted;
use muster_model::yaml::{self, Field};
use serde::{Serialize, Serializer};

use super::expression::Expression;
use super::operator::Operator;
use super::reader::Reader;
use crate::facts::catalog;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Term {
    /// As the rule spells it, which is how templates must.
    pub feature: ArcStr,
    #[serde(skip)]
    pub lower_case_feature: String,
    /// Sorted by element.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_map")]
    pub match_expressions: Option<Vec<(ArcStr, Expression)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_name: Option<Expression>,
    /// Muster's addition: a test of how many elements the rest of the term selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_count: Option<Expression>,
}

fn as_map<S: Serializer>(
    expressions: &Option<Vec<(ArcStr, Expression)>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(expressions.iter().flatten().map(|(name, test)| (name, test)))
}

impl Term {
    pub(super) fn read_list(list: &Field, reader: &mut Reader) -> yaml::Result<Vec<Self>> {
        list.items()?.map(|term| Self::read(&term, reader)).collect()
    }

    fn read(field: &Field, reader: &mut Reader) -> yaml::Result<Self> {
        field.allow_only(&["feature", "matchExpressions", "matchName", "matchCount"])?;
        let feature = field.require("feature")?;
        let lower_case_feature = feature.text()?.to_lowercase();
        if let Err(why) = catalog::check_feature(&lower_case_feature)
            && (reader.is_strict || !catalog::is_a_vendors(&lower_case_feature))
        {
            reader.suspect(&feature, why);
        }
        let match_expressions = match field.entry("matchExpressions")? {
            Some(null) if null.is_null() => {
                reader.suspect(&null, "is empty, so the term matches any node with this feature");
                None
            }
            Some(set) => Some(read_expressions(&set, &lower_case_feature, reader)?),
            None => None,
        };
        let mut optional = |key| field.get(key)?.map(|f| Expression::read(&f, reader)).transpose();
        Ok(Self {
            feature: feature.text()?.into(),
            lower_case_feature,
            match_expressions,
            match_name: optional("matchName")?,
            match_count: optional("matchCount")?,
        })
    }
}

/// Reads the map of expressions, or the shorthand: a list of `name` or `name=value`.
fn read_expressions(
    set: &Field,
    feature: &str,
    reader: &mut Reader,
) -> yaml::Result<Vec<(ArcStr, Expression)>> {
    let mut read = Vec::new();
    if set.is_list() {
        for item in set.items()? {
            if item.is_map() || item.is_list() {
                let why = "matchExpressions is a map, such as vendor: {op: In, value: [\"8086\"]}";
                return Err(item.error(why));
            }
            let text = item.text()?;
            let (name, op, values) = match text.split_once('=') {
                Some((name, value)) => (name, Operator::In, vec![value.into()]),
                None => (text, Operator::Exists, Vec::new()),
            };
            read.push((name, Expression::new(op, values, "", &item, reader)?, item));
        }
    } else {
        for (name, field) in reader.entries(set)? {
            read.push((name, Expression::read(&field, reader)?, field));
        }
    }
    let mut expressions = BTreeMap::new();
    for (name, expression, field) in read {
        if let Err(why) = catalog::check_element(feature, name) {
            reader.suspect(&field, why);
        }
        if expressions.insert(ArcStr::from(name), expression).is_some() {
            return Err(field.error(format!("{} is tested twice", quoted(name))));
        }
    }
    Ok(expressions.into_iter().collect())
}

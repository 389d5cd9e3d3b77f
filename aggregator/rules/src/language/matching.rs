//! Matches a term against a node.

use arcstr::ArcStr;
use muster_model::text::printable;
use muster_template::{Budget, Failure};

use super::Term;
use super::expression::{Expression, Input};
use crate::facts::{Device, Feature, NodeView};

/// How many plain comparisons cost as much as one step of a template.
const TESTS_PER_STEP: usize = 4;

/// Where the elements that a term selects go, if anything needs them.
pub(crate) type Hits<'a> = Option<&'a mut Vec<Device>>;

impl Term {
    pub fn matches(
        &self,
        node: &NodeView,
        hits: Hits,
        budget: &mut Budget,
    ) -> Result<bool, Failure> {
        let Some(feature) = node.feature(&self.lower_case_feature) else { return Ok(false) };
        self.test(feature, hits, budget).map_err(|why| format!("{}: {why}", feature_name(self)))
    }

    fn test(
        &self,
        feature: &Feature,
        mut hits: Hits,
        budget: &mut Budget,
    ) -> Result<bool, Failure> {
        if let Some(count) = &self.match_count {
            let selected = self.select(feature, budget)?;
            let is_match = count.passes(Input::Value(&selected.len().to_string()))?;
            if let Some(hits) = hits {
                hits.extend(selected);
            }
            return Ok(is_match);
        }
        if let Some(expressions) = &self.match_expressions
            && !match_expressions(expressions, feature, hits.as_deref_mut(), budget)?
        {
            return Ok(false);
        }
        self.match_name.as_ref().map_or(Ok(true), |test| match_names(test, feature, hits, budget))
    }

    /// What `matchCount` counts: the elements that pass all of the term's other tests.
    pub fn select(&self, feature: &Feature, budget: &mut Budget) -> Result<Vec<Device>, Failure> {
        let mut selected = Vec::new();
        let expressions = self.match_expressions.as_deref().unwrap_or_default();
        match &self.match_name {
            None => drop(match_expressions(expressions, feature, Some(&mut selected), budget)?),
            Some(test) => {
                let mut devices = Vec::new();
                match_devices(expressions, feature, Some(&mut devices), budget)?;
                let narrowed = Feature { devices, ..Feature::default() };
                match_names(test, &narrowed, Some(&mut selected), budget)?;
                if feature.devices.is_empty() && match_pool(expressions, feature, None)? {
                    match_names(test, feature, Some(&mut selected), budget)?;
                }
            }
        }
        Ok(selected)
    }
}

fn feature_name(term: &Term) -> String {
    printable(&term.feature).chars().take(100).collect()
}

fn match_expressions(
    expressions: &[(ArcStr, Expression)],
    feature: &Feature,
    mut hits: Hits,
    budget: &mut Budget,
) -> Result<bool, Failure> {
    let weight: usize = expressions.iter().map(|(_, test)| test.weight()).sum();
    budget.spend(weight / TESTS_PER_STEP)?;
    let in_pool = match_pool(expressions, feature, hits.as_deref_mut())?;
    Ok(match_devices(expressions, feature, hits, budget)? || in_pool)
}

/// Whether all pass. A miss outranks a failure, so the order of expressions cannot matter.
fn all_pass(
    expressions: &[(ArcStr, Expression)],
    mut passes: impl FnMut(&ArcStr, &Expression) -> Result<bool, Failure>,
) -> Result<bool, Failure> {
    let mut failure = None;
    for (name, expression) in expressions {
        match passes(name, expression) {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(why) => drop(failure.get_or_insert((name, why))),
        }
    }
    failure.map_or(Ok(true), |(name, why)| Err(format!("{}: {why}", printable(name))))
}

/// Tests the flags and attributes of a feature, which count as one set.
fn match_pool(
    expressions: &[(ArcStr, Expression)],
    feature: &Feature,
    hits: Hits,
) -> Result<bool, Failure> {
    if feature.flags.is_none() && feature.attributes.is_none() {
        return Ok(false);
    }
    let mut found = Vec::new();
    let mut found_if_wanted = hits.is_some().then_some(&mut found);
    let is_match = all_pass(expressions, |name, expression| {
        passes_in_pool(name, expression, feature, found_if_wanted.as_deref_mut())
    })?;
    if let Some(hits) = hits.filter(|_| is_match) {
        hits.append(&mut found);
    }
    Ok(is_match)
}

pub(crate) fn passes_in_pool(
    name: &ArcStr,
    expression: &Expression,
    feature: &Feature,
    hits: Hits,
) -> Result<bool, Failure> {
    let as_flag = feature.flags.as_ref().map(|flags| {
        expression.passes(if flags.contains(name) { Input::Flag } else { Input::Absent })
    });
    let value = feature.attribute(name);
    let as_attribute = feature.attributes.as_ref().map(|_| expression.passes(input(value)));
    let outcomes = [as_flag.transpose()?, as_attribute.transpose()?];
    if let Some(hits) = hits {
        let value = value.cloned().unwrap_or_default();
        let shapes = outcomes.iter().zip([None, Some(&value)]).filter(|(o, _)| **o == Some(true));
        hits.extend(shapes.map(|(_, value)| Device::element(name, value)));
    }
    Ok(match expression.wants_absence() {
        true => !outcomes.contains(&Some(false)),
        false => outcomes.contains(&Some(true)),
    })
}

pub(crate) fn input(value: Option<&ArcStr>) -> Input<'_> {
    value.map_or(Input::Absent, |value| Input::Value(value))
}

fn match_devices(
    expressions: &[(ArcStr, Expression)],
    feature: &Feature,
    mut hits: Hits,
    budget: &mut Budget,
) -> Result<bool, Failure> {
    if feature.devices.is_empty() {
        return Ok(false);
    }
    let weight: usize = expressions.iter().map(|(_, test)| test.weight()).sum();
    budget.spend(weight.max(1).saturating_mul(feature.devices.len()) / TESTS_PER_STEP)?;
    let mut needs = expressions.iter().filter_map(|(_, test)| test.needs_one_of.as_ref());
    if !needs.all(|values| feature.may_have_any(values)) {
        return Ok(false);
    }
    // A failure on any device fails the rule, even after another has matched.
    let needs_all = hits.is_some() || expressions.iter().any(|(_, test)| test.can_fail());
    let mut is_match = false;
    for device in &feature.devices {
        if all_pass(expressions, |name, test| test.passes(input(device.get(name))))? {
            is_match = true;
            if let Some(hits) = &mut hits {
                hits.push(device.clone());
            } else if !needs_all {
                break;
            }
        }
    }
    Ok(is_match)
}

fn match_names(
    test: &Expression,
    feature: &Feature,
    hits: Hits,
    budget: &mut Budget,
) -> Result<bool, Failure> {
    let names = feature.flags.as_ref().map_or(0, |flags| flags.len())
        + feature.attributes.as_ref().map_or(0, |attributes| attributes.len())
        + feature.devices.iter().map(|device| device.0.len()).sum::<usize>();
    budget.spend(test.weight().saturating_mul(names) / TESTS_PER_STEP)?;

    let needs_all = hits.is_some() || test.can_fail();
    let passes = |name: &str| test.passes(Input::Value(name));
    let flags = feature.flags.iter().flatten().map(|flag| (flag, None));
    let attributes = feature.attributes.iter().flatten().map(|(name, value)| (name, Some(value)));
    let mut found = Vec::new();
    for (name, value) in flags.chain(attributes) {
        if passes(name)? {
            if !needs_all {
                return Ok(true);
            }
            found.push(Device::element(name, value));
        }
    }
    found.sort_by(|one, other| one.get("Name").cmp(&other.get("Name")));
    for device in &feature.devices {
        if device.0.iter().try_fold(false, |any, (name, _)| passes(name).map(|one| any || one))? {
            found.push(device.clone());
        }
    }
    let is_match = !found.is_empty();
    if let Some(hits) = hits {
        hits.append(&mut found);
    }
    Ok(is_match)
}

/// Whether every term matches. They run in order, up to the first miss.
pub(crate) fn all_match(
    terms: &[Term],
    node: &NodeView,
    budget: &mut Budget,
) -> Result<bool, Failure> {
    for term in terms {
        if !term.matches(node, None, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

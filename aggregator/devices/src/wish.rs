//! The claims of one pod that are yet to be allocated, laid out in the order of the search.

use std::ops::Range;

use muster_model::ArcStr;
use muster_model::text::printable;

use crate::{Alternative, ClaimSpec, Expression, MOST_PER_CLAIM, Supply};

#[derive(Default)]
pub struct Wish<'a> {
    /// Each as `NAMESPACE/NAME`.
    titles: Vec<String>,
    pub(crate) requests: Vec<Step>,
    pub(crate) choices: Vec<Choice<'a>>,
    /// The attribute of each constraint, and the last request that it bears on.
    pub(crate) constraints: Vec<(&'a str, usize)>,
}

pub(crate) struct Step {
    pub claim: usize,
    pub choices: Range<usize>,
}

pub(crate) struct Choice<'a> {
    pub claim: usize,
    pub alternative: &'a Alternative,
    pub of_class: &'a [Expression],
    pub constraints: Vec<usize>,
}

/// What stops the pod on every node, as it does in kube-scheduler. Numbers are places in the wish
/// and in the layout.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The selector's place counts on from the class's to the request's.
    Selector {
        choice: usize,
        selector: usize,
        error: String,
    },
    TooMany {
        claim: usize,
        count: usize,
    },
    AllOfIncompletePool {
        choice: usize,
        pool: usize,
        driver: ArcStr,
    },
    InvalidPool {
        pool: usize,
        name: ArcStr,
    },
    AllAgainstConstraint {
        choice: usize,
        driver: ArcStr,
        pool: usize,
        name: ArcStr,
    },
    TooCostly,
}

impl<'a> Wish<'a> {
    /// Fails with kube-scheduler's words if a class does not exist.
    pub fn add(
        &mut self,
        title: String,
        spec: &'a ClaimSpec,
        class: impl Fn(&str) -> Option<&'a [Expression]>,
    ) -> Result<(), String> {
        let (claim, first_constraint) = (self.titles.len(), self.constraints.len());
        self.titles.push(title);
        self.constraints.extend(spec.constraints.iter().map(|it| (it.attribute.as_str(), 0)));
        for request in &spec.requests {
            let first = self.choices.len();
            for alternative @ Alternative { name, class: class_name, .. } in &request.alternatives {
                let of_class = class(class_name).ok_or_else(|| {
                    format!("request {name}: device class {class_name} does not exist")
                })?;
                let bearing = (first_constraint..).zip(&spec.constraints).filter(|(_, it)| {
                    let mut names = it.requests.iter();
                    it.requests.is_empty() || names.any(|it| it == name || *it == request.name)
                });
                let constraints: Vec<_> = bearing.map(|(number, _)| number).collect();
                constraints.iter().for_each(|it| self.constraints[*it].1 = self.requests.len());
                self.choices.push(Choice { claim, alternative, of_class, constraints });
            }
            self.requests.push(Step { claim, choices: first..self.choices.len() });
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn choice_count(&self) -> usize {
        self.choices.len()
    }

    /// Whether each request, taken alone, could be met if each choice selected so many devices.
    pub fn is_met_where(&self, selected: impl Fn(usize) -> usize) -> bool {
        let is_met = |choice: usize| {
            selected(choice) >= self.choices[choice].alternative.count.unwrap_or(1) as usize
        };
        self.requests.iter().all(|request| request.choices.clone().any(is_met))
    }

    /// The claim's place among those added, and what it asked for.
    pub fn choice(&self, choice: usize) -> (usize, &'a Alternative) {
        (self.choices[choice].claim, self.choices[choice].alternative)
    }

    /// In kube-scheduler's words. `supplies` are those that were matched.
    pub fn describe(&self, fault: &Fault, supplies: &[&dyn Supply]) -> String {
        let pool_name = |pool: &usize| {
            supplies.get(pool % supplies.len()).map_or("", |it| it.pool_name(pool / supplies.len()))
        };
        let about = |choice: &usize| {
            let Choice { claim, alternative, .. } = self.choices[*choice];
            let request = alternative.name.rsplit('/').next().unwrap_or_default();
            format!("claim {}, request {request}", self.titles[claim])
        };
        match fault {
            Fault::Selector { choice, selector, error } => {
                let Choice { claim, alternative, of_class, .. } = self.choices[*choice];
                let (owner, number) = match selector.checked_sub(of_class.len()) {
                    Some(number) => (format!("claim {}", self.titles[claim]), number),
                    None => (format!("class {}", alternative.class), *selector),
                };
                format!("{owner}: selector #{number}: CEL runtime error: {}", printable(error))
            }
            Fault::TooMany { claim, count } => format!(
                "claim {}: number of requested devices {count} exceeds the claim limit of {MOST_PER_CLAIM}",
                self.titles[*claim]
            ),
            Fault::AllOfIncompletePool { choice, pool, driver } => format!(
                "{}: asks for all devices, but resource pool {driver}/{} is currently being updated",
                about(choice),
                pool_name(pool)
            ),
            Fault::InvalidPool { pool, name } => {
                format!("pool {} is invalid: duplicate device name {name}", pool_name(pool))
            }
            Fault::AllAgainstConstraint { choice, driver, pool, name } => format!(
                "{}: cannot add device {driver}/{}/{name} because a claim constraint would not be satisfied",
                about(choice),
                pool_name(pool)
            ),
            Fault::TooCostly => "the selectors cost too much to try on every device".into(),
        }
    }
}

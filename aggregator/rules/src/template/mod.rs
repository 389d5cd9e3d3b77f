//! Go templates.

use arcstr::ArcStr;

use crate::budget::{Budget, Failure};
use crate::facts::Device;

#[derive(Debug, serde::Serialize)]
pub(crate) struct Template(String);

#[derive(Default)]
pub(crate) struct Selections(Vec<Device>);

impl Selections {
    pub fn of(&mut self, _feature: &ArcStr) -> &mut Vec<Device> {
        &mut self.0
    }

    pub fn into_value(self) -> Vec<Device> {
        self.0
    }
}

impl Template {
    pub fn new(source: &str) -> Self {
        Self(source.into())
    }

    pub fn error(&self) -> Option<&str> {
        Some("templates are not supported")
    }

    pub fn expand(
        &self,
        _: &[Device],
        _: &mut Vec<(ArcStr, ArcStr)>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        budget.spend_bytes(self.0.len())?;
        budget.spend_items(1)?;
        Err("templates are not supported".into())
    }
}

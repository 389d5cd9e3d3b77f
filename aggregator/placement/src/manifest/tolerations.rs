//! Tolerations.

use muster_model::yaml::{Field, Result};
use muster_model::{Effect, LabelKey, Test};

use super::{Reader, non_empty, one_of};
use crate::pod::{CORDON, OUTAGE_TAINTS, Toleration, plain_integer};

impl Reader {
    pub(super) fn toleration(&mut self, item: &Field) -> Result<Toleration> {
        self.allow_only(item, &["key", "operator", "value", "effect", "tolerationSeconds"])?;
        let key = non_empty(item, "key")?.map(|key| key.parse()).transpose()?;
        let effect = non_empty(item, "effect")?.map(|effect| effect.parse()).transpose()?;
        let operator = non_empty(item, "operator")?;
        let operator_name =
            operator.as_ref().map(|op| one_of(op, &["Equal", "Exists", "Gt", "Lt"]));
        let operator_name = operator_name.transpose()?;
        let any_value = operator_name == Some("Exists");
        let why = "operator must be Exists when there is no key, which tolerates every taint";
        self.check(any_value || key.is_some(), operator.as_ref().unwrap_or(item), why)?;
        let mut comparison = None;
        let value = match non_empty(item, "value")? {
            _ if matches!(operator_name, Some("Gt" | "Lt")) => {
                let value = item.require("value")?;
                let bound = plain_integer(value.text()?);
                let bound = bound.ok_or_else(|| {
                    value.error("must be an integer with no + and no leading zero")
                })?;
                comparison = Some(if operator_name == Some("Gt") {
                    Test::Gt(bound)
                } else {
                    Test::Lt(bound)
                });
                None
            }
            Some(value) if any_value => {
                return Err(value.error("must be empty when the operator is Exists"));
            }
            Some(value) => Some(value.parse()?),
            None => (!any_value).then(Default::default),
        };
        let seconds = item.get("tolerationSeconds")?;
        if let Some(seconds) = &seconds {
            self.check(effect == Some(Effect::NoExecute), seconds, "needs the effect NoExecute")?;
        }
        let seconds = seconds.map(|seconds| seconds.integer()).transpose()?;
        Ok(Toleration { key, value, effect, seconds, comparison })
    }
}

/// What the DaemonSet controller adds to its pods.
pub(super) fn of_daemons(on_host_network: bool) -> impl Iterator<Item = Toleration> {
    let conditions = [
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/pid-pressure",
        CORDON,
    ];
    let network = on_host_network.then_some("node.kubernetes.io/network-unavailable");
    let conditions = conditions.into_iter().chain(network).map(|key| (key, Effect::NoSchedule));
    conditions.chain(OUTAGE_TAINTS.map(|key| (key, Effect::NoExecute))).map(|(key, effect)| {
        Toleration { key: Some(LabelKey::literal(key)), effect: Some(effect), ..<_>::default() }
    })
}

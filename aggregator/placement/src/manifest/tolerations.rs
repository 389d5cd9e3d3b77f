//! Tolerations.

use muster_model::yaml::{Field, Result};
use muster_model::{Effect, LabelKey};

use super::{Reader, non_empty, one_of};
use crate::pod::{CORDON, OUTAGE_TAINTS, Toleration};

impl Reader {
    pub(super) fn toleration(&mut self, item: &Field) -> Result<Toleration> {
        self.allow_only(item, &["key", "operator", "value", "effect", "tolerationSeconds"])?;
        let key = non_empty(item, "key")?.map(|key| key.parse()).transpose()?;
        let effect = non_empty(item, "effect")?.map(|effect| effect.parse()).transpose()?;
        let operator = non_empty(item, "operator")?;
        let operator_name = operator.as_ref().map(|op| one_of(op, &["Equal", "Exists"]));
        let any_value = operator_name.transpose()? == Some("Exists");
        let why = "operator must be Exists when there is no key, which tolerates every taint";
        self.check(any_value || key.is_some(), operator.as_ref().unwrap_or(item), why)?;
        let value = match non_empty(item, "value")? {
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
        Ok(Toleration { key, value, effect, seconds: seconds.map(|s| s.integer()).transpose()? })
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

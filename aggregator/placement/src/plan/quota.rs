//! Cuts an answer at the first replica that a quota would not let be created.

use crate::admission::Charge;
use crate::admission::quota::Ledger;
use crate::{Answer, Blocker, Grant, Index, Replicas, Role, Workload};

fn create(ledger: &mut Ledger, role: &Role, grants: &[Grant]) -> Result<(), String> {
    let Some(charge) = &role.charge else { return Ok(()) };
    for (size, class) in grants.iter().filter_map(|it| it.mount.as_ref()?.new_claim.as_ref()) {
        ledger.take(&Charge::of_volume_claim(*size, class))?;
    }
    ledger.take(charge)?;
    ledger.take(&Charge::of_device_claims(&role.pod))
}

impl Index {
    /// Why a quota would refuse another pod like this one, which has been created already.
    pub fn quota_against_another(&self, pod: &Workload) -> Option<String> {
        let (role, class) = (pod.roles.first()?, pod.priority.class.clone());
        let template = role.template.as_ref()?;
        let charge = Charge::of_pod(&role.pod, &template.containers, template.has_deadline, class);
        self.quotas_of(&pod.key)?.take(&charge).err()
    }

    /// Returns whether it has cut.
    pub(super) fn hold_to_quotas(&self, workload: &Workload, answer: &mut Answer) -> bool {
        let Some(mut ledger) = self.quotas_of(&workload.key) else { return false };
        let listed = answer.seats.iter().map(|seat| (&workload.roles[seat.role], &seat.grants[..]));
        // Those that found no node may be refused before they look for one.
        let rest = workload.roles.iter().enumerate().flat_map(|(place, role)| {
            let placed = answer.seats.iter().filter(|seat| seat.role == place).count();
            let wanted = match role.replicas {
                Replicas::Count(count) => count as usize,
                _ => answer.requested_replicas,
            };
            std::iter::repeat_n((role, &[][..]), wanted.saturating_sub(placed))
        });
        let mut outcomes =
            listed.chain(rest).map(|(role, grants)| create(&mut ledger, role, grants));
        let Some((admitted, why)) =
            (0..).zip(&mut outcomes).find_map(|(count, it)| Some((count, it.err()?)))
        else {
            return false;
        };
        drop(outcomes);
        let why = Blocker::forbidden(&workload.key, why).why;
        if admitted > answer.placed_replicas() {
            answer
                .warnings
                .push(format!("after {}, {why}", muster_units::count(admitted, "replica")));
            return true;
        }
        let Answer {
            mut seats,
            mut candidates,
            mut feasible_count,
            mut requested_replicas,
            warnings,
            ..
        } = std::mem::take(answer);
        seats.truncate(admitted);
        if admitted == 0 {
            (candidates, feasible_count) = (Vec::new(), 0);
        }
        if workload.roles.iter().any(|role| role.replicas == Replicas::Most) {
            requested_replicas = admitted.max(1);
        }
        let unlisted_count = admitted - seats.len();
        *answer = Answer {
            feasible_count,
            candidates,
            requested_replicas,
            seats,
            unlisted_count,
            warnings,
            ..Answer::default()
        };
        if answer.all_fit() {
            answer.warnings.push(format!("for one more, {why}"))
        } else {
            (answer.message, answer.is_forbidden) = (Some(why), true)
        }
        true
    }
}

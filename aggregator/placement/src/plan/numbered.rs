//! Replicas that differ in the labels which number them, where some term looks at those.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Planner;
use crate::template::{NUMBERING, POD_NAME, Template};
use crate::{Answer, Kind, Replicas, Role, Seat, TooMuchWork};

impl Planner<'_> {
    /// Only for a cluster's export, since a binding stores one pod for all of a role.
    pub(super) fn numbering<'r>(&self, role: &'r Role) -> Option<&'r Template> {
        let (export, template) = (self.index.export.as_ref()?, role.template.as_deref()?);
        let mut own = NUMBERING.into_iter().filter(|key| template.stamps.contains_key(*key));
        own.any(|key| export.selects_by_number || role.pod.selects_by(key)).then_some(template)
    }

    /// Each takes the first number that no running pod has.
    pub(super) fn place_numbered(
        &self,
        role: &Role,
        template: &Template,
    ) -> Result<Answer, TooMuchWork> {
        let key = &self.workload.key;
        let pods = self.index.export.iter().flat_map(|export| &export.pods).map(|it| &it.0);
        let names =
            pods.filter(|it| it.namespace == key.namespace && key.kind == Kind::StatefulSet);
        let running: BTreeSet<_> = names.map(|it| it.name.as_str()).collect();
        let named =
            (template.first_ordinal..).map(|it| (it.to_string(), format!("{}-{it}", key.name)));
        let free = named.filter(|(_, name)| !running.contains(name.as_str()));

        let (mut index, mut all) = (self.index.clone(), None::<Answer>);
        for (number, (ordinal, name)) in (0..role.count()).zip(free) {
            let mut one = Role { replicas: Replicas::Count(1), ..role.clone() };
            for (label, made_up) in
                template.stamps.iter().filter(|it| NUMBERING.contains(&it.0.as_str()))
            {
                let value = if **label == *POD_NAME { &name } else { &ordinal };
                value
                    .parse()
                    .into_iter()
                    .for_each(|it| Arc::make_mut(&mut one.pod).stamp(label, made_up, it));
            }
            one.default_spreads = index.default_spreads(&one.pod, template, &key.namespace);
            let workload = crate::Workload { roles: vec![one], ..self.workload.clone() };
            self.spend(index.slot_count())?;
            let planner = Planner::new(&index, &workload, self.kept, self.options);
            let mut answer = planner.place_plainly(1)?;
            self.warnings.borrow_mut().extend(planner.warnings.take());
            let seat = answer.seats.pop().map(|seat| Seat { number, ..seat });
            let mut next = index.clone();
            planner.add(&mut next, seat.as_slice());
            if let Some(Answer { feasible_count, candidates, seats, rejections, .. }) = all {
                let rejections = if seat.is_some() { rejections } else { answer.rejections };
                answer = Answer { feasible_count, candidates, seats, rejections, ..answer };
            }
            answer.seats.extend(seat);
            if answer.message.is_some() {
                return Ok(answer);
            }
            (index, all) = (next, Some(answer));
        }
        Ok(all.unwrap_or_default())
    }
}

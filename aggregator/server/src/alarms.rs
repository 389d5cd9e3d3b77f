//! What is wrong with the fleet as a whole.

use std::sync::{Arc, OnceLock};

use muster_fleet::state::{State, alarm_name};
use muster_proto::v1::Alarm;
use muster_units::count;

use crate::liveness::{Liveness, MASS_SILENCE};
use crate::settings::{Withheld, duration_text};

const NODES_NAMED: usize = 100;

pub struct Alarms {
    pub liveness: Arc<Liveness>,
    pub withheld_flags: Withheld,
    /// Why `--apply` was held. That is said until the rules next change from this generation.
    pub held_files: OnceLock<(u64, String)>,
}

impl Alarms {
    /// By name.
    pub fn list(&self, state: &State) -> Vec<Alarm> {
        let alarm = |name: &str, message| Alarm { name: name.into(), message, ..Alarm::default() };
        let silence =
            self.liveness.in_mass_silence().then(|| alarm("mass-silence", MASS_SILENCE.into()));
        let withheld =
            self.withheld_flags.alarm(state).map(|message| alarm("withheld-settings", message));
        let files =
            self.held_files.get().filter(|(generation, _)| *generation == state.rollout.generation);
        let files = files.map(|(_, message)| alarm("withheld-files", message.clone()));
        of_the_breaker(state).chain(silence).chain(files).chain(withheld).collect()
    }
}

fn of_the_breaker(state: &State) -> impl Iterator<Item = Alarm> {
    state.breaker.tripped().map(|(class, held)| {
        let (name, settings) = (alarm_name(class), &state.settings);
        let message = format!(
            "losses or findings would taint over {}% of the {} of {} within {}, so the taints of {} are \
             held; if `muster get findings,drift` shows true faults, let them through with `muster \
             alarm confirm {name}`, or else mend the cause",
            settings.breaker_percent,
            count(state.breaker.size(class), "node"),
            if class.is_empty() { "no class".into() } else { format!("the class {class}") },
            duration_text(settings.breaker_window),
            count(held.len(), "node"),
        );
        let times = held.iter().filter_map(|name| state.nodes.get(name)?.taints_held_since());
        let nodes = held.iter().take(NODES_NAMED).map(ToString::to_string).collect();
        Alarm { name, message, since_time: times.min(), node_count: held.len() as u32, nodes }
    })
}

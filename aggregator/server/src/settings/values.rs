//! Every fleet setting by name, and as text.

use std::collections::BTreeMap;
use std::time::Duration;

use muster_model::text::{did_you_mean, quoted};
use muster_proto::v1::ChangedSetting;
use muster_rules::LabelSettings;

use muster_fleet::state::{Settings, State};

const DAY: u64 = 86_400;
const YEAR: u64 = DAY * 1461 / 4;
const NOT_SET: &str = "not set (nothing is deleted)";

#[derive(Clone, PartialEq)]
pub struct Values {
    pub fleet: Settings,
    pub labels: LabelSettings,
}

enum Field<'a> {
    Retention(&'a mut Option<Duration>),
    Duration(&'a mut Duration),
    Count(&'a mut u32),
    List(&'a mut Vec<String>),
    Pattern(&'a mut String),
}

/// Those of a new fleet.
impl Default for Values {
    fn default() -> Self {
        let fleet = Settings { retention: Some(Settings::USUAL_RETENTION), ..Settings::default() };
        Self { fleet, labels: LabelSettings::default() }
    }
}

impl Values {
    pub fn of(state: &State) -> Self {
        Self { fleet: *state.settings, labels: state.rollout.settings.clone() }
    }

    fn fields(&mut self) -> BTreeMap<&'static str, Field<'_>> {
        let Self { fleet, labels } = self;
        BTreeMap::from([
            ("retention", Field::Retention(&mut fleet.retention)),
            ("heartbeat", Field::Duration(&mut fleet.heartbeat)),
            ("grace", Field::Duration(&mut fleet.grace)),
            ("confirm-above", Field::Count(&mut fleet.confirm_above)),
            ("node-certificate-lifetime", Field::Duration(&mut fleet.node_certificate_lifetime)),
            ("breaker-percent", Field::Count(&mut fleet.breaker_percent)),
            ("breaker-nodes", Field::Count(&mut fleet.breaker_nodes)),
            ("breaker-window", Field::Duration(&mut fleet.breaker_window)),
            ("label-sources", Field::List(&mut labels.label_sources)),
            ("cpuid-blacklist", Field::List(&mut labels.cpuid_blacklist)),
            ("cpuid-whitelist", Field::List(&mut labels.cpuid_whitelist)),
            ("kconfig-options", Field::List(&mut labels.kconfig_options)),
            ("pci-classes", Field::List(&mut labels.pci_classes)),
            ("pci-label-fields", Field::List(&mut labels.pci_label_fields)),
            ("usb-classes", Field::List(&mut labels.usb_classes)),
            ("usb-label-fields", Field::List(&mut labels.usb_label_fields)),
            ("label-whitelist", Field::Pattern(&mut labels.label_whitelist)),
            ("worker-label-whitelist", Field::Pattern(&mut labels.worker_label_whitelist)),
            ("deny-label-namespaces", Field::List(&mut labels.deny_label_namespaces)),
            ("extra-label-namespaces", Field::List(&mut labels.extra_label_namespaces)),
        ])
    }

    pub fn texts(&self) -> BTreeMap<&'static str, String> {
        let text = |field| match field {
            Field::Retention(length) => length.map_or(NOT_SET.into(), duration_text),
            Field::Duration(length) => duration_text(*length),
            Field::Count(count) => count.to_string(),
            Field::List(items) => items.join(","),
            Field::Pattern(pattern) => pattern.clone(),
        };
        self.clone().fields().into_iter().map(|(name, field)| (name, text(field))).collect()
    }

    pub fn changes_to(&self, new: &Self) -> Vec<ChangedSetting> {
        let pairs = self.texts().into_iter().zip(new.texts().into_values());
        let change = |((name, old_value), new_value): ((&str, _), _)| ChangedSetting {
            name: name.into(),
            old_value,
            new_value,
        };
        pairs.filter(|((_, old), new)| old != new).map(change).collect()
    }

    pub fn set(&mut self, name: &str, text: &str) -> Result<(), String> {
        let mut fields = self.fields();
        let Some(field) = fields.remove(name) else {
            let hint = did_you_mean(name, fields.into_keys());
            return Err(format!("{} is not a setting of the fleet{hint}", quoted(name)));
        };
        let duration = || {
            let length = humantime::parse_duration(text.trim());
            length.map_err(|why| format!("{name}: {why}; write a time such as 10s, 2h or 90d"))
        };
        match field {
            Field::Retention(length) => *length = Some(duration()?),
            Field::Duration(length) => *length = duration()?,
            Field::Count(count) => {
                *count = text.trim().parse().map_err(|_| format!("{name}: give a number"))?
            }
            Field::List(items) => {
                let all = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                *items = all.map(String::from).collect();
            }
            Field::Pattern(pattern) => *pattern = text.into(),
        }
        Ok(())
    }

    /// Makes an edit that is written `NAME=VALUE` or, for the default, `NAME-`.
    pub fn edit(&mut self, edit: &str) -> Result<(), String> {
        match (edit.split_once('='), edit.strip_suffix('-')) {
            (Some((name, text)), _) => self.set(name, text),
            (None, Some(name)) => {
                self.set(name, &Self::default().texts().remove(name).unwrap_or_default())
            }
            (None, None) => Err(format!("write {} as NAME=VALUE or NAME-", quoted(edit))),
        }
    }

    /// Names the first setting that cannot work.
    pub fn check(&self) -> Result<(), String> {
        let (fleet, seconds) = (&self.fleet, Duration::from_secs);
        let problem = if fleet.retention > Some(seconds(1000 * YEAR)) {
            "--retention must be at most 1000y"
        } else if !(seconds(4)..=seconds(3660 * DAY)).contains(&fleet.node_certificate_lifetime) {
            "--node-certificate-lifetime must be between 4s and 10y"
        } else if !(Duration::from_millis(50)..=seconds(3600)).contains(&fleet.heartbeat) {
            "--heartbeat must be between 50ms and 1h"
        } else if !(3 * fleet.heartbeat..=seconds(DAY)).contains(&fleet.grace) {
            "--grace must be at least three times --heartbeat, and at most 1d"
        } else if fleet.breaker_percent > 100 {
            "--breaker-percent must be at most 100, which turns the breaker off"
        } else if !(seconds(1)..=seconds(30 * DAY)).contains(&fleet.breaker_window) {
            "--breaker-window must be between 1s and 30d"
        } else {
            return self.labels.check().map_err(|invalid| invalid.to_string());
        };
        Err(problem.into())
    }
}

/// In the largest unit that gives a whole number: humantime would write 90d in months and seconds.
pub fn duration_text(length: Duration) -> String {
    let seconds = length.as_secs();
    let units = [(YEAR, "y"), (DAY, "d"), (3600, "h"), (60, "m"), (1, "s")];
    match units.iter().find(|(unit, _)| seconds.is_multiple_of(*unit)) {
        Some((unit, name)) if seconds > 0 && length.subsec_nanos() == 0 => {
            format!("{}{name}", seconds / unit)
        }
        _ => humantime::format_duration(length).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_reads_back_what_it_prints() {
        let mut values = Values::default();
        for edit in ["retention=1y", "heartbeat=1500ms", "pci-classes= 02, 03", "grace=90s"] {
            values.edit(edit).unwrap();
        }
        let mut copy = Values::default();
        values.texts().iter().for_each(|(name, text)| copy.set(name, text).unwrap());
        assert!(copy == values);
        assert_eq!([&values.texts()["retention"], &values.texts()["grace"]], ["1y", "90s"]);

        values.texts().keys().for_each(|name| copy.edit(&format!("{name}-")).unwrap());
        assert!(copy == Values::default());
        assert!(copy.edit("retension=1d").unwrap_err().contains("did you mean \"retention\""));
    }
}

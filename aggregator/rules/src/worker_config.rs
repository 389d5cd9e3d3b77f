//! Reads `nfd-worker.conf` into label settings and rules.
//!
//! What NFD's worker passes over is a warning here, so that every file that works there is read.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::text::{did_you_mean, quoted};
use muster_model::yaml::{self, Field};

use crate::language::read_custom;
use crate::settings::{PCI_FIELDS, SOURCES, USB_FIELDS, is_device_class};
use crate::{LabelSettings, Loaded};

/// Muster's own source, which stands for the vendors' labellers and not for the worker.
const GPU_SOURCE: &str = "gpu";

#[derive(Default)]
pub struct WorkerConfig {
    /// Its `custom` rules, if it has any.
    pub rules: Option<Loaded>,
    pub warnings: Vec<yaml::Error>,
}

type Entries<'a> = BTreeMap<&'static str, Field<'a>>;

impl WorkerConfig {
    /// Whether a file has the worker's name, and so is its configuration even if it is empty.
    pub fn is_named(file: &str) -> bool {
        file.ends_with("nfd-worker.conf")
    }

    /// Whether a document is such a configuration, which has no kind.
    pub fn is_meant_by(root: &Field) -> bool {
        let has = |key| root.entry(key).is_ok_and(|entry| entry.is_some());
        (has("core") || has("sources")) && !has("kind") && !has("apiVersion") && !has("spec")
    }

    /// Changes the `settings` that the document names, and no others.
    pub fn read(root: &Field, settings: &mut LabelSettings) -> yaml::Result<Self> {
        let mut config = Self::default();
        let top = config.entries(Some(root), &["core", "sources"])?;
        let has_custom = config.read_core(top.get("core"), settings)?;
        let custom = config.read_sources(top.get("sources"), settings)?;
        match custom.filter(|list| !list.items().is_ok_and(|items| items.len() == 0)) {
            Some(list) if has_custom => config.rules = Some(read_custom(&list, settings)?),
            Some(list) => config.warn(&list, "is ignored, since core turns that source off"),
            None => {}
        }
        Ok(config)
    }

    /// Returns whether the source `custom` is on.
    fn read_core(
        &mut self,
        core: Option<&Field>,
        settings: &mut LabelSettings,
    ) -> yaml::Result<bool> {
        let of_the_process = ["sleepInterval", "klog", "noOwnerRefs", "ownerRefs", "noPublish"];
        let of_labels = ["labelWhiteList", "labelSources", "featureSources", "sources"];
        let core = self.entries(core, &[&of_labels[..], &of_the_process].concat())?;
        if let Some(field) = core.get("noPublish").filter(|it| it.boolean() == Ok(true)) {
            self.warn(field, "is ignored; Muster writes to Nodes only while muster-kube runs");
        }
        if let Some(pattern) = core.get("labelWhiteList") {
            settings.worker_label_whitelist = pattern.text()?.into();
            settings.check().map_err(|invalid| pattern.error(invalid))?;
        }
        let lists = match core.get("sources") {
            Some(both) => vec![both],
            None => {
                ["labelSources", "featureSources"].iter().filter_map(|it| core.get(it)).collect()
            }
        };
        let mut off = BTreeSet::new();
        for list in &lists {
            off.extend(self.sources_left_out(list)?);
        }
        if !lists.is_empty() {
            let exceptions = off.iter().map(|source| format!("-{source}"));
            settings.label_sources = ["all".into()].into_iter().chain(exceptions).collect();
        }
        Ok(!off.contains("custom"))
    }

    /// The worker reads such a list from left to right.
    fn sources_left_out(&mut self, list: &Field) -> yaml::Result<BTreeSet<&'static str>> {
        let all = SOURCES.split(' ').filter(|source| !["all", GPU_SOURCE].contains(source));
        let mut off: BTreeSet<_> = all.clone().collect();
        for item in list.items()? {
            let text = item.text()?.trim();
            match all.clone().find(|source| *source == text.trim_start_matches('-')) {
                _ if text == "all" => off.clear(),
                Some(source) if text.starts_with('-') => drop(off.insert(source)),
                Some(source) => drop(off.remove(source)),
                None => self.warn_of_unknown(&item, text, all.clone()),
            }
        }
        Ok(off)
    }

    /// Returns the custom rules.
    fn read_sources<'a>(
        &mut self,
        sources: Option<&Field<'a>>,
        settings: &mut LabelSettings,
    ) -> yaml::Result<Option<Field<'a>>> {
        let mut sources =
            self.entries(sources, &["cpu", "kernel", "pci", "usb", "local", "custom"])?;
        let cpu = self.entries(sources.get("cpu"), &["cpuid"])?;
        let cpuid =
            self.entries(cpu.get("cpuid"), &["attributeBlacklist", "attributeWhitelist"])?;
        let kernel = self.entries(sources.get("kernel"), &["configOpts", "kconfigFile"])?;
        let local = self.entries(sources.get("local"), &["hooksEnabled"])?;
        for (list, setting) in [
            (cpuid.get("attributeBlacklist"), &mut settings.cpuid_blacklist),
            (cpuid.get("attributeWhitelist"), &mut settings.cpuid_whitelist),
            (kernel.get("configOpts"), &mut settings.kconfig_options),
        ] {
            if let Some(list) = list {
                *setting = self.words(list, |_| true, "")?;
            }
        }
        if let Some(file) = kernel.get("kconfigFile").filter(|it| it.text() != Ok("")) {
            self.warn(file, "is ignored; the agent looks in the usual places");
        }
        if let Some(hooks) = local.get("hooksEnabled").filter(|it| it.boolean() == Ok(true)) {
            self.warn(hooks, "is ignored; Muster runs no hook, so have each write a feature file");
        }

        let usual = LabelSettings::default();
        let LabelSettings { pci_classes, pci_label_fields, usb_classes, usb_label_fields, .. } =
            settings;
        for (bus, classes, fields, known, usual) in [
            ("pci", pci_classes, pci_label_fields, &PCI_FIELDS[..], usual.pci_label_fields),
            ("usb", usb_classes, usb_label_fields, &USB_FIELDS[..], usual.usb_label_fields),
        ] {
            let bus =
                self.entries(sources.get(bus), &["deviceClassWhitelist", "deviceLabelFields"])?;
            if let Some(list) = bus.get("deviceClassWhitelist") {
                *classes =
                    self.words(list, is_device_class, "up to four hex digits, such as 03")?;
            }
            if let Some(list) = bus.get("deviceLabelFields") {
                let chosen = self.words(list, |it| known.contains(&it), &known.join(", "))?;
                *fields = if chosen.is_empty() { usual } else { chosen };
            }
        }
        Ok(sources.remove("custom"))
    }

    /// The entries that have a value. As in Go, the case of a key does not matter.
    fn entries<'a>(
        &mut self,
        map: Option<&Field<'a>>,
        known: &[&'static str],
    ) -> yaml::Result<Entries<'a>> {
        let mut entries = Entries::new();
        for (key, field) in map.map(Field::entries).transpose()?.into_iter().flatten() {
            match known.iter().find(|known| known.eq_ignore_ascii_case(key)) {
                _ if field.is_null() => {}
                Some(key) => drop(entries.insert(key, field)),
                None => self.warn_of_unknown(&field, key, known.iter().copied()),
            }
        }
        Ok(entries)
    }

    fn words(
        &mut self,
        list: &Field,
        is_valid: impl Fn(&str) -> bool,
        valid: &str,
    ) -> yaml::Result<Vec<String>> {
        let mut words = Vec::new();
        for item in list.items()? {
            match item.text()? {
                word if is_valid(word) => words.push(word.into()),
                word => self.warn(&item, &format!("{} is ignored; use {valid}", quoted(word))),
            }
        }
        Ok(words)
    }

    fn warn_of_unknown<'k>(
        &mut self,
        at: &Field,
        name: &str,
        known: impl Iterator<Item = &'k str>,
    ) {
        self.warn(
            at,
            &format!("{} is unknown, and is ignored{}", quoted(name), did_you_mean(name, known)),
        );
    }

    fn warn(&mut self, at: &Field, message: &str) {
        self.warnings.push(at.error(message));
    }
}

//! The fleet's settings as flags of an aggregator.

use muster_proto::v1::ChangedSetting;

use super::Values;

macro_rules! fleet_flags {
    ($($(#[doc = $help:literal])+ $name:ident: $variable:literal, $value:literal;)*) => {
        #[derive(Clone, clap::Args)]
        #[command(next_help_heading = "The fleet's settings (stored for all aggregators; one that is left out keeps its value; lists take commas)")]
        pub struct FleetFlags {
            $(
                $(#[doc = $help])+
                #[arg(long, env = $variable, value_name = $value, allow_hyphen_values = true)]
                #[arg(value_parser = |text: &str| readable(stringify!($name), text))]
                pub $name: Option<String>,
            )*
            /// Give the label filters that are left out NFD's defaults again
            #[arg(long)]
            reset_label_filters: bool,
        }

        impl FleetFlags {
            fn given(&self) -> impl Iterator<Item = (&str, &str)> {
                [$((stringify!($name), &self.$name),)*]
                    .into_iter()
                    .filter_map(|(field, text)| Some((field, text.as_deref()?)))
            }
        }
    };
}

fleet_flags! {
    /// How long changes are kept, at first 90d. Only `muster settings` shortens it
    retention: "MUSTER_RETENTION", "DURATION";
    /// How often agents send a heartbeat, at first 10s
    heartbeat: "MUSTER_HEARTBEAT", "DURATION";
    /// How long a node may be silent before it is unreachable, at first 50s
    grace: "MUSTER_GRACE", "DURATION";
    /// A change of rules or label filters must be confirmed if it disrupts more nodes, at first 2
    confirm_above: "MUSTER_CONFIRM_ABOVE", "NODES";
    /// How long a node's certificate lasts, at first 90d; it is renewed halfway
    node_certificate_lifetime: "MUSTER_NODE_CERTIFICATE_LIFETIME", "DURATION";
    /// The share of a hardware class that faults may taint without a person's word, at first 20
    breaker_percent: "MUSTER_BREAKER_PERCENT", "PERCENT";
    /// How many nodes of a class they may taint whatever its size, at first 5
    breaker_nodes: "MUSTER_BREAKER_NODES", "NODES";
    /// The time in which those are counted, at first 10m
    breaker_window: "MUSTER_BREAKER_WINDOW", "DURATION";
    /// Sources of built-in labels: all, or some of cpu, custom, gpu, kernel, local, memory, network,
    /// pci, storage, system and usb; all,-usb takes one out
    label_sources: "MUSTER_LABEL_SOURCES", "SOURCES";
    /// CPU flags that get no label
    cpuid_blacklist: "MUSTER_CPUID_BLACKLIST", "FLAGS";
    /// The only CPU flags that get a label
    cpuid_whitelist: "MUSTER_CPUID_WHITELIST", "FLAGS";
    /// Kernel options that get a label, without CONFIG_
    kconfig_options: "MUSTER_KCONFIG_OPTIONS", "OPTIONS";
    /// Prefixes of the PCI classes that get a label
    pci_classes: "MUSTER_PCI_CLASSES", "CLASSES";
    /// What a PCI label's name is made of: class, vendor, device, subsystem_vendor, subsystem_device
    pci_label_fields: "MUSTER_PCI_LABEL_FIELDS", "FIELDS";
    /// Prefixes of the USB classes that get a label
    usb_classes: "MUSTER_USB_CLASSES", "CLASSES";
    /// What a USB label's name is made of: class, vendor, device, serial
    usb_label_fields: "MUSTER_USB_LABEL_FIELDS", "FIELDS";
    /// A pattern that the part of a label's key after the / must match
    label_whitelist: "MUSTER_LABEL_WHITELIST", "PATTERN";
    /// The same for NFD's built-in labels and those of feature files alone
    worker_label_whitelist: "MUSTER_WORKER_LABEL_WHITELIST", "PATTERN";
    /// Label namespaces to refuse, such as example.com or *.example.com
    deny_label_namespaces: "MUSTER_DENY_LABEL_NAMESPACES", "NAMESPACES";
    /// Label namespaces to allow although they are denied or under kubernetes.io
    extra_label_namespaces: "MUSTER_EXTRA_LABEL_NAMESPACES", "NAMESPACES";
}

fn set(values: &mut Values, field: &str, text: &str) -> Result<(), String> {
    values.set(&field.replace('_', "-"), text)
}

fn readable(field: &str, text: &str) -> Result<String, String> {
    set(&mut Values::default(), field, text).map(|()| text.into())
}

impl FleetFlags {
    pub(crate) fn applied_to(&self, mut values: Values) -> Result<Values, String> {
        self.set_in(&mut values)?;
        values.check().map(|()| values)
    }

    fn set_in(&self, values: &mut Values) -> Result<(), String> {
        if self.reset_label_filters {
            values.labels = Default::default();
        }
        self.given().try_for_each(|(field, text)| set(values, field, text))
    }

    /// Says which of the changes from `old` to `new` the next start with these flags would take back.
    pub(crate) fn would_undo(&self, old: &Values, new: &Values) -> Vec<String> {
        let mut restarted = new.clone();
        // A conflict with another setting does not keep a flag from being named.
        let _ = self.set_in(&mut restarted);
        let edits = old.changes_to(new);
        let undone = new.changes_to(&restarted).into_iter();
        let undone = undone.filter(|it| edits.iter().any(|edit| edit.name == it.name));
        let in_words = |ChangedSetting { name, new_value, .. }| {
            format!(
                "this aggregator's flags or variables give {name}={new_value}, and it applies them \
                 at each start; change or remove that one too"
            )
        };
        undone.map(in_words).collect()
    }

    /// Refuses what could not work whatever is stored.
    pub(crate) fn check(&self) -> Result<(), String> {
        let mut lenient = Values::default();
        ["heartbeat=50ms", "grace=1d"].into_iter().try_for_each(|edit| lenient.edit(edit))?;
        self.applied_to(lenient).map(drop)
    }
}

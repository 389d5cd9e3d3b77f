//! NFD's label filters as flags. They are stored for all aggregators, and a flag that is left out
//! keeps its stored value: otherwise adding an aggregator could take labels away.

use muster_rules::LabelSettings;

macro_rules! label_flags {
    ($($(#[doc = $help:literal])+ $name:ident: $variable:literal, $value:literal;)*) => {
        #[derive(Clone, clap::Args)]
        #[command(next_help_heading = "Label filters (lists are separated by commas; one that is left out keeps its stored value, at first NFD's default)")]
        pub struct LabelFlags {
            $(
                $(#[doc = $help])+
                #[arg(long, env = $variable, value_name = $value, allow_hyphen_values = true)]
                $name: Option<String>,
            )*
            /// A pattern that the part of a label's key after the / must match
            #[arg(long, env = "MUSTER_LABEL_WHITELIST", value_name = "PATTERN")]
            label_whitelist: Option<String>,
            /// Give the filters that are left out NFD's defaults again
            #[arg(long)]
            reset_label_filters: bool,
        }

        impl LabelFlags {
            pub(crate) fn applied_to(&self, stored: &LabelSettings) -> LabelSettings {
                let base =
                    if self.reset_label_filters { LabelSettings::default() } else { stored.clone() };
                LabelSettings {
                    $($name: self.$name.as_deref().map_or(base.$name, split),)*
                    label_whitelist: self.label_whitelist.clone().unwrap_or(base.label_whitelist),
                }
            }
        }
    };
}

label_flags! {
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
    /// Label namespaces to refuse, such as example.com or *.example.com
    deny_label_namespaces: "MUSTER_DENY_LABEL_NAMESPACES", "NAMESPACES";
    /// Label namespaces to allow although they are denied or under kubernetes.io
    extra_label_namespaces: "MUSTER_EXTRA_LABEL_NAMESPACES", "NAMESPACES";
}

fn split(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

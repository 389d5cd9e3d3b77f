//! NFD's label filters.

use muster_model::{Invalid, LabelKey};
use muster_template::Pattern;
use serde::{Deserialize, Serialize};

/// The namespace of built-in labels, which bare keys get too.
pub(crate) const FEATURE_NAMESPACE: &str = "feature.node.kubernetes.io";
const PROFILE_NAMESPACE: &str = "profile.node.kubernetes.io";

pub(crate) const PCI_FIELDS: [&str; 5] =
    ["class", "vendor", "device", "subsystem_vendor", "subsystem_device"];
pub(crate) const USB_FIELDS: [&str; 4] = ["class", "vendor", "device", "serial"];
pub(crate) const SOURCES: &str =
    "all cpu custom gpu kernel local memory network pci storage system usb";
const COMMON_CPU_FLAGS: &str = "AVX10 BMI1 BMI2 CLMUL CMOV CX16 ERMS F16C HTT LZCNT MMX MMXEXT NX \
    POPCNT RDRAND RDSEED RDTSCP SGX SGXLC SSE SSE2 SSE3 SSE4 SSE42 SSSE3 TDX_GUEST";

/// Which labels are published. The default is NFD's. Rules see every feature, whatever these say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LabelSettings {
    /// Sources of built-in labels: `all`, or names such as `cpu`; `-usb` takes one out.
    pub label_sources: Vec<String>,
    /// CPU flags that get no label.
    pub cpuid_blacklist: Vec<String>,
    /// If not empty, the only CPU flags that get a label.
    pub cpuid_whitelist: Vec<String>,
    /// Kernel options that get a label.
    pub kconfig_options: Vec<String>,
    /// Prefixes of the PCI classes that get a label.
    pub pci_classes: Vec<String>,
    /// The attributes that make up a PCI label's name.
    pub pci_label_fields: Vec<String>,
    /// Prefixes of the USB classes that get a label.
    pub usb_classes: Vec<String>,
    /// The attributes that make up a USB label's name.
    pub usb_label_fields: Vec<String>,
    /// A pattern that the part of a label's key after the `/` must match; empty for any.
    pub label_whitelist: String,
    /// The same for NFD's built-in labels and those of feature files alone.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub worker_label_whitelist: String,
    /// Label namespaces to refuse: `example.com`, `*.example.com` or `*`.
    pub deny_label_namespaces: Vec<String>,
    /// Label namespaces to allow although they are denied or under `kubernetes.io`.
    pub extra_label_namespaces: Vec<String>,
}

impl Default for LabelSettings {
    fn default() -> Self {
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        Self {
            label_sources: words("all"),
            cpuid_blacklist: words(COMMON_CPU_FLAGS),
            cpuid_whitelist: Vec::new(),
            kconfig_options: words("NO_HZ NO_HZ_IDLE NO_HZ_FULL PREEMPT"),
            pci_classes: words("03 0b40 12"),
            pci_label_fields: words("class vendor"),
            usb_classes: words("0e ef fe ff"),
            usb_label_fields: words("class vendor device"),
            label_whitelist: String::new(),
            worker_label_whitelist: String::new(),
            deny_label_namespaces: Vec::new(),
            extra_label_namespaces: Vec::new(),
        }
    }
}

impl LabelSettings {
    /// Refuses settings that could not mean what was intended.
    pub fn check(&self) -> Result<(), Invalid> {
        let one_of = |what, typed: &str, known: &[&str]| match known.contains(&typed) {
            true => Ok(()),
            false => Err(Invalid::new(what, typed, format!("use {}", known.join(", ")))),
        };
        let sources: Vec<_> = SOURCES.split(' ').collect();
        for source in &self.label_sources {
            one_of("label source", source.strip_prefix('-').unwrap_or(source), &sources)?;
        }
        for (what, fields, known) in [
            ("PCI label field", &self.pci_label_fields, &PCI_FIELDS[..]),
            ("USB label field", &self.usb_label_fields, &USB_FIELDS[..]),
        ] {
            one_of(what, fields.first().map_or("", String::as_str), known)?;
            fields.iter().try_for_each(|field| one_of(what, field, known))?;
        }
        for class in self.pci_classes.iter().chain(&self.usb_classes) {
            if !is_device_class(class) {
                return Err(Invalid::new("device class", class, "use hex digits, such as 03"));
            }
        }
        [&self.label_whitelist, &self.worker_label_whitelist].into_iter().try_for_each(|text| {
            Pattern::new(text).map(drop).map_err(|why| Invalid::new("label whitelist", text, why))
        })
    }

    pub(crate) fn has_source(&self, name: &str) -> bool {
        let listed = |wanted: &str| self.label_sources.iter().any(|source| source == wanted);
        (listed("all") || listed(name))
            && !self.label_sources.iter().any(|source| source.strip_prefix('-') == Some(name))
    }
}

pub(crate) fn is_device_class(prefix: &str) -> bool {
    prefix.len() <= 4 && prefix.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Settings, ready to use.
#[derive(Clone, Debug)]
pub(crate) struct LabelFilter {
    pub settings: LabelSettings,
    pub is_default: bool,
    whitelist: Option<Pattern>,
    worker_whitelist: Option<Pattern>,
}

impl Default for LabelFilter {
    fn default() -> Self {
        Self::new(&LabelSettings::default())
    }
}

impl LabelFilter {
    pub fn new(settings: &LabelSettings) -> Self {
        let pattern = |text: &str| Pattern::new(Some(text).filter(|it| !it.is_empty())?).ok();
        Self {
            settings: settings.clone(),
            is_default: *settings == LabelSettings::default(),
            whitelist: pattern(&settings.label_whitelist),
            worker_whitelist: pattern(&settings.worker_label_whitelist),
        }
    }

    pub fn is_on_worker_whitelist(&self, key: &LabelKey) -> bool {
        let name = key.split_once('/').map_or(key.as_str(), |(_, name)| name);
        self.worker_whitelist.as_ref().is_none_or(|whitelist| whitelist.is_match(name))
    }

    /// Says why a label may not be published, if so.
    pub fn admit(&self, key: &LabelKey) -> Result<(), String> {
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        let is_denied = |denied: &String| match denied.strip_prefix('*') {
            Some(suffix) => namespace.ends_with(suffix),
            None => namespace == denied,
        };
        let is_exempt = is_under(namespace, FEATURE_NAMESPACE)
            || is_under(namespace, PROFILE_NAMESPACE)
            || self.settings.extra_label_namespaces.iter().any(|extra| extra == namespace);
        if !is_exempt {
            check_namespace(key)?;
            if self.settings.deny_label_namespaces.iter().any(is_denied) {
                return Err(format!("the aggregator's settings deny the namespace {namespace}"));
            }
        }
        match &self.whitelist {
            Some(whitelist) if !whitelist.is_match(name) => {
                Err("it is not on the aggregator's label whitelist".into())
            }
            _ => Ok(()),
        }
    }
}

/// Refuses a key that is bare or belongs to Kubernetes.
pub(crate) fn check_namespace(key: &LabelKey) -> Result<(), String> {
    match key.prefix() {
        None => Err(format!("the key needs a prefix, such as {FEATURE_NAMESPACE}/{key}")),
        Some(prefix)
            if is_under(prefix, "kubernetes.io") && !is_under(prefix, FEATURE_NAMESPACE) =>
        {
            Err(format!("the namespace {prefix} is reserved for Kubernetes"))
        }
        Some(_) => Ok(()),
    }
}

fn is_under(namespace: &str, parent: &str) -> bool {
    namespace.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// `key` in NFD's namespace if it has none.
pub(crate) fn prefixed(key: &str) -> Result<LabelKey, Invalid> {
    if key.contains('/') { key.parse() } else { [FEATURE_NAMESPACE, "/", key].concat().parse() }
}

//! GPUs and accelerators. They are found by PCI class or in the device tree, so they need no driver.

mod amd;
mod catalogue;
mod intel;
mod nvml;
mod platform;

use std::time::Duration;

use muster_proto::v1::{Gpu, GpuDevice, Identity, Inventory};
use prost::Message;

use self::catalogue::{AMD, INTEL, NVIDIA};
#[cfg(test)]
pub use self::nvml::tests as nvml_tests;
pub use self::nvml::{CardHealth, Nvml, is_idle as is_nvidia_idle, is_verdict as is_nvml_verdict};
use super::pci::{self, Ids};
use super::{field, known, word};
use crate::host::{Dir, Fault, Look, tidy};

/// The state record of what drivers have told about each card.
const TOLD: &str = "gpus";
const RETRY_UNREADABLE: Duration = Duration::from_secs(30);
const GPU_DRIVERS: &[&str] = &["nvidia", "nouveau", "amdgpu", "i915", "xe"];

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let cards = cards(look)?;
    let driven = cards.iter().filter(|card| card.driver == "nvidia");
    let may_wake_one = driven.clone().any(|card| look.detail(|| is_nvidia_idle(&card.dir)));
    let driven: Vec<_> = driven.map(|card| card.dir.name.clone()).collect();
    let nvml = look.host.nvml.as_ref().map(|nvml| {
        let known = may_wake_one.then(|| nvml.recall(&driven)).flatten();
        known.unwrap_or_else(|| nvml.ask(look, driven))
    });
    let before = Inventory::decode(&look.host.state.load(TOLD)[..]).unwrap_or_default();

    let (mut gpu, mut identity) = (Gpu::default(), Identity::default());
    let mut is_any_readable = cards.is_empty();
    for card in &cards {
        let mut device = card.as_pci_tells(look);
        let (mut uuid, fault) = look.checked(|| card.add_driver_facts(look, &mut device));
        device.error = card.fault.clone().or(fault).unwrap_or_default();
        is_any_readable |= device.error.is_empty();
        if let Some(nvml) = nvml.as_ref().filter(|_| card.driver == "nvidia" && !device.excluded) {
            let earlier = earlier(&before, &device);
            nvml.describe(look, (&mut device, &mut uuid), earlier);
        }
        recall(&before, &mut device, &mut uuid);
        if !device.error.is_empty() {
            look.rescan_after(RETRY_UNREADABLE);
        }
        identity.gpu_uuids.extend(known(&device.address, uuid));
        gpu.devices.push(device);
    }
    // With no card left to compare, it is likelier the looking that has failed than the cards.
    let first_error = gpu.devices.first().map_or("", |device| &device.error);
    look.still("any GPU", is_any_readable).map_err(|_| Fault::new("any GPU", first_error))?;

    let mut inventory =
        Inventory { gpu: Some(gpu), identity: Some(identity), ..Inventory::default() };
    if !cards.is_empty() || before.gpu.is_some() {
        look.host.state.store(TOLD, inventory.encode_to_vec());
    }
    for (device, card) in inventory.gpu.iter_mut().flat_map(|gpu| &mut gpu.devices).zip(&cards) {
        if card.ids.vendor == Some(AMD) && device.product.is_empty() {
            device.product = amd::name(&card.dir, &device.device_id).unwrap_or_default().into();
        }
        catalogue::complete(device, card.ids);
    }
    inventory.gpu.get_or_insert_default().devices.extend(platform::gpus(look)?);
    muster_parts::complete(&mut inventory);
    Ok(inventory)
}

/// The same card, as it was last told.
fn earlier<'a>(before: &'a Inventory, device: &GpuDevice) -> Option<&'a GpuDevice> {
    let agree = |old: &str, new: &str| old == new || new.is_empty();
    before.gpu.iter().flat_map(|gpu| &gpu.devices).find(|old| {
        old.address == device.address
            && agree(&old.vendor_id, &device.vendor_id)
            && agree(&old.device_id, &device.device_id)
    })
}

/// Fills what the driver does not tell now with what it told before of the same card, so that
/// neither a driver upgrade nor a passing error renames a GPU.
fn recall(before: &Inventory, device: &mut GpuDevice, uuid: &mut String) {
    let Some(old) = earlier(before, device) else { return };
    let old_uuid = before.identity.as_ref().and_then(|ids| ids.gpu_uuids.get(&old.address));
    for (now, then) in [
        (&mut device.product, Some(&old.product)),
        (&mut device.compute_capability, Some(&old.compute_capability)),
        (&mut device.nvlink_clique, Some(&old.nvlink_clique)),
        (&mut device.vbios, Some(&old.vbios)),
        (uuid, old_uuid),
    ] {
        if let Some(then) = then.filter(|_| now.is_empty()) {
            now.clone_from(then);
        }
    }
    device.memory_bytes = device.memory_bytes.or(old.memory_bytes);
}

struct Card<'a> {
    dir: Dir<'a>,
    ids: Ids,
    driver: String,
    /// False if the link to its driver is there but cannot be read.
    is_driverless: bool,
    fault: Option<String>,
}

fn cards<'a>(look: &'a Look) -> Result<Vec<Card<'a>>, Fault> {
    let mut cards = Vec::new();
    let functions = look.root().devices(pci::DEVICES, |_| true)?;
    let has_driver = |it: &Dir| look.checked(|| it.link("driver")).0.is_some();
    let shows_drivers = look.root().has("sys/bus/pci/drivers") || functions.iter().any(has_driver);
    for dir in functions {
        let (ids, fault) = look.checked(|| Ids::read(&dir));
        // A card's virtual functions are not further cards.
        if ids.class.is_none_or(|class| catalogue::is_gpu(class, ids))
            && dir.link("physfn").is_none()
        {
            let (driver, unreadable) = look.checked(|| dir.link("driver"));
            let is_driverless = driver.is_none()
                && unreadable.is_none()
                && !dir.has("driver")
                && (shows_drivers || !has_marks_of_a_driver(look, &dir));
            cards.push(Card { driver: driver.unwrap_or_default(), is_driverless, dir, ids, fault });
        }
    }
    // A function of unknown class counts only on other evidence.
    let sure = cards.iter().filter(|card| card.ids.class.is_some());
    let models: Vec<_> = sure.filter_map(|card| card.ids.vendor.zip(card.ids.device)).collect();
    cards.retain(|Card { dir, ids, driver, .. }| {
        ids.class.is_some()
            || GPU_DRIVERS.contains(&driver.as_str())
            || ids.vendor.zip(ids.device).is_some_and(|model| models.contains(&model))
            || look.root().has(&format!("proc/driver/nvidia/gpus/{}", dir.name))
    });
    Ok(cards)
}

/// A copy of sysfs may leave out the drivers, and yet hold what only a driver makes.
fn has_marks_of_a_driver(look: &Look, card: &Dir) -> bool {
    card.has("drm") || look.root().has(&format!("proc/driver/nvidia/gpus/{}", card.name))
}

impl Card<'_> {
    fn as_pci_tells(&self, look: &Look) -> GpuDevice {
        GpuDevice {
            address: self.dir.name.clone(),
            vendor_id: pci::hex(self.ids.vendor),
            device_id: pci::hex(self.ids.device),
            class_id: pci::hex(self.ids.class),
            driver: self.driver.clone(),
            driverless: self.is_driverless,
            integrated: catalogue::is_integrated(&self.dir.name, self.ids),
            numa_node: pci::numa_node(look, &self.dir),
            device_file: look.detail(|| self.device_file(look)),
            ..GpuDevice::default()
        }
    }

    fn device_file(&self, look: &Look) -> String {
        if self.driver == "nvidia" {
            let path = format!("proc/driver/nvidia/gpus/{}/information", self.dir.name);
            let minor =
                look.root().parsed(&path, |text| field(text, "Device Minor")?.parse::<u32>().ok());
            return minor.map(|minor| format!("/dev/nvidia{minor}")).unwrap_or_default();
        }
        let file = pci::device_file(&self.dir, "drm", "renderD", "dri");
        if file.is_empty() { pci::device_file(&self.dir, "accel", "accel", "accel") } else { file }
    }

    /// Adds what the driver shows in sysfs and procfs, and returns the card's UUID.
    fn add_driver_facts(&self, look: &Look, device: &mut GpuDevice) -> String {
        let root = look.root();
        if !self.driver.is_empty() && !muster_parts::pci::is_lending(&self.driver) {
            let version = root.parsed(&format!("sys/module/{}/version", self.driver), word);
            device.driver_version = version.unwrap_or_default();
        }
        match self.ids.vendor {
            Some(NVIDIA) => {
                if self.driver == "nvidia" && device.driver_version.is_empty() {
                    let version = root.parsed("proc/driver/nvidia/version", nvidia_version);
                    device.driver_version = version.unwrap_or_default();
                }
                let path = format!("proc/driver/nvidia/gpus/{}/information", self.dir.name);
                let told = root.parsed(&path, nvidia_information).unwrap_or_default();
                let uuid;
                (device.product, device.vbios, uuid, device.excluded) = told;
                uuid
            }
            Some(AMD) => amd::add_driver_facts(&self.dir, device),
            Some(INTEL) => {
                device.memory_bytes = intel::memory_bytes(&self.dir);
                String::new()
            }
            _ => String::new(),
        }
    }
}

/// The version in "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar ...".
fn nvidia_version(text: &str) -> Option<String> {
    let is_version =
        |word: &&str| word.contains('.') && word.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    text.lines().next()?.split_whitespace().find(is_version).and_then(word)
}

/// A card's model, its VBIOS, its UUID and whether it is excluded. Until it has started a card, the driver
/// writes "Unknown" and "GPU-???".
fn nvidia_information(text: &str) -> Option<(String, String, String, bool)> {
    let model = Some(field(text, "Model")?).filter(|model| *model != "Unknown");
    let uuid = field(text, "GPU UUID").filter(|uuid| !uuid.contains('?'));
    // In capitals, as NVML has it.
    let vbios = field(text, "Video BIOS")
        .filter(|it| !it.contains('?'))
        .unwrap_or_default()
        .to_ascii_uppercase();
    let is_excluded =
        ["GPU Excluded", "Blacklisted"].iter().any(|it| field(text, it) == Some("Yes"));
    Some((
        tidy(model.unwrap_or_default()),
        tidy(&vbios),
        tidy(uuid.unwrap_or_default()),
        is_excluded,
    ))
}

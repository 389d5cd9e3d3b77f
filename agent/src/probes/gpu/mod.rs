//! GPUs and accelerators. They are found by PCI class, so they need no driver.

mod catalogue;
mod nvml;

use std::time::Duration;

use muster_proto::v1::{Gpu, GpuDevice, Identity, Inventory};
use prost::Message;

use self::catalogue::{AMD, NVIDIA};
use self::nvml::Nvml;
use super::pci::{self, Ids};
use super::{field, known, word};
use crate::host::{Dir, Fault, Look, line, tidy};

/// The state record of what drivers have told about each card.
const TOLD: &str = "gpus";
const RETRY_UNREADABLE: Duration = Duration::from_secs(30);
const GPU_DRIVERS: &[&str] = &["nvidia", "nouveau", "amdgpu", "i915", "xe"];

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let cards = cards(look)?;
    let needs_nvml = cards.iter().any(|card| card.driver == "nvidia");
    let nvml = look.host.nvml.as_deref().filter(|_| needs_nvml).and_then(|library| {
        let nvml = Nvml::load(library);
        if nvml.is_none() {
            look.note(format!("cannot load {}, so GPU memory is unknown", library.display()));
        }
        nvml
    });
    let before = Inventory::decode(&look.host.state.load(TOLD)[..]).unwrap_or_default();

    let (mut gpu, mut identity) = (Gpu::default(), Identity::default());
    let mut is_any_readable = cards.is_empty();
    for card in &cards {
        let mut device = card.as_pci_tells(look);
        let (mut uuid, fault) = look.checked(|| card.add_driver_facts(look, &mut device));
        device.error = card.fault.clone().or(fault).unwrap_or_default();
        is_any_readable |= device.error.is_empty();
        let answer = nvml.as_ref().filter(|_| card.driver == "nvidia");
        let failure = answer.and_then(|nvml| nvml.describe(&mut device, &mut uuid).err());
        let was_known = recall(&before, &mut device, &mut uuid);
        if failure.is_some() || !device.error.is_empty() {
            look.rescan_after(RETRY_UNREADABLE);
        }
        // A flagged card is not counted in labels, so the library's own trouble flags none.
        match failure {
            Some(failure) if failure.blames_card() => device.error = failure.to_string(),
            Some(failure) if was_known => look.note(failure.to_string()),
            Some(failure) => look.admit(&Fault::new("NVML", failure)),
            None => {}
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
        catalogue::complete(device, card.ids);
    }
    Ok(inventory)
}

/// Fills what the driver does not tell now with what it told before of the same card, so that
/// neither a driver upgrade nor a passing error renames a GPU. Says whether the card was known.
fn recall(before: &Inventory, device: &mut GpuDevice, uuid: &mut String) -> bool {
    let is_same = |old: &&GpuDevice| {
        let agree = |old: &str, new: &str| old == new || new.is_empty();
        old.address == device.address
            && agree(&old.vendor_id, &device.vendor_id)
            && agree(&old.device_id, &device.device_id)
    };
    let Some(old) = before.gpu.iter().flat_map(|gpu| &gpu.devices).find(is_same) else {
        return false;
    };
    let old_uuid = before.identity.as_ref().and_then(|ids| ids.gpu_uuids.get(&old.address));
    for (now, then) in [
        (&mut device.product, Some(&old.product)),
        (&mut device.compute_capability, Some(&old.compute_capability)),
        (uuid, old_uuid),
    ] {
        if let Some(then) = then.filter(|_| now.is_empty()) {
            now.clone_from(then);
        }
    }
    device.memory_bytes = device.memory_bytes.or(old.memory_bytes);
    true
}

struct Card<'a> {
    dir: Dir<'a>,
    ids: Ids,
    driver: String,
    fault: Option<String>,
}

fn cards<'a>(look: &'a Look) -> Result<Vec<Card<'a>>, Fault> {
    let mut cards = Vec::new();
    for dir in look.root().devices(pci::DEVICES, |_| true)? {
        let (ids, fault) = look.checked(|| Ids::read(&dir));
        // A card's virtual functions are not further cards.
        if ids.class.is_none_or(|class| catalogue::is_gpu(class, ids))
            && dir.link("physfn").is_none()
        {
            cards.push(Card { driver: dir.link("driver").unwrap_or_default(), dir, ids, fault });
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

impl Card<'_> {
    fn as_pci_tells(&self, look: &Look) -> GpuDevice {
        GpuDevice {
            address: self.dir.name.clone(),
            vendor_id: pci::hex(self.ids.vendor),
            device_id: pci::hex(self.ids.device),
            class_id: pci::hex(self.ids.class),
            driver: self.driver.clone(),
            numa_node: pci::numa_node(look, &self.dir),
            ..GpuDevice::default()
        }
    }

    /// Adds what the driver shows in sysfs and procfs, and returns the card's UUID.
    fn add_driver_facts(&self, look: &Look, device: &mut GpuDevice) -> String {
        let root = look.root();
        if !self.driver.is_empty() && !self.driver.starts_with("vfio") {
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
                let (model, uuid) = root.parsed(&path, nvidia_information).unwrap_or_default();
                device.product = model;
                uuid
            }
            Some(AMD) => {
                device.product = self.dir.parsed("product_name", line).unwrap_or_default();
                device.memory_bytes = self.dir.number("mem_info_vram_total");
                self.dir.detail("unique_id")
            }
            _ => {
                let cards = self.dir.children("drm", "card");
                let local_memory = cards.iter().find_map(|card| card.number("lmem_total_bytes"));
                device.memory_bytes = local_memory;
                String::new()
            }
        }
    }
}

/// The version in "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar ...".
fn nvidia_version(text: &str) -> Option<String> {
    let is_version =
        |word: &&str| word.contains('.') && word.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    text.lines().next()?.split_whitespace().find(is_version).and_then(word)
}

/// A card's model and UUID. Until it has started a card, the driver writes "Unknown" and "GPU-???".
fn nvidia_information(text: &str) -> Option<(String, String)> {
    let model = Some(field(text, "Model")?).filter(|model| *model != "Unknown");
    let uuid = field(text, "GPU UUID").filter(|uuid| !uuid.contains('?'));
    Some((tidy(model.unwrap_or_default()), tidy(uuid.unwrap_or_default())))
}

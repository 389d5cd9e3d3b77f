//! USB devices.

use std::collections::BTreeSet;

use muster_proto::v1::{Identity, Inventory, Usb, UsbDevice};

use super::known;
use crate::host::{Dir, Fault, Look};

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let (mut usb, mut identity) = (Usb::default(), Identity::default());
    // Names with a colon are interfaces of a device.
    for dir in look.root().devices_if_any("sys/bus/usb/devices", |name| !name.contains(':'))? {
        let Some(device_id) = dir.required("idProduct", hex::<4>) else { continue };
        identity.usb_serials.extend(known(&dir.name, dir.detail("serial")));
        usb.devices.push(UsbDevice {
            vendor_id: dir.required("idVendor", hex::<4>).unwrap_or_default(),
            device_id,
            class_ids: classes(&dir),
            product: dir.detail("product"),
            port: dir.name,
        });
    }
    Ok(Inventory { usb: Some(usb), identity: Some(identity), ..Inventory::default() })
}

/// The ids of the USB device that something is a part of, such as "046b:ffb0"; empty if none.
pub fn id_above(look: &Look, part: &Dir) -> String {
    let id = || {
        let (_, below_bus) = part.path.split_once("/usb")?;
        // A device such as "1-11.3" holds interfaces such as "1-11.3:2.0".
        let interface = below_bus.split('/').find(|name| name.contains(':'))?;
        let device = look.root().dir(part.path.split_once(interface)?.0)?;
        let [vendor, product] = ["idVendor", "idProduct"].map(|file| device.parsed(file, hex::<4>));
        Some(format!("{}:{}", vendor?, product?))
    };
    id().unwrap_or_default()
}

fn classes(device: &Dir) -> Vec<String> {
    let class = device.required("bDeviceClass", hex::<2>);
    if class.as_deref() != Some("00") {
        return class.into_iter().collect();
    }
    let interfaces = device.names().into_iter().filter(|name| name.contains(':'));
    let classes: BTreeSet<_> = interfaces
        .filter_map(|name| device.parsed(&format!("{name}/bInterfaceClass"), hex::<2>))
        .collect();
    classes.into_iter().collect()
}

fn hex<const DIGITS: usize>(text: &str) -> Option<String> {
    let is_id = text.len() == DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| text.to_ascii_lowercase())
}

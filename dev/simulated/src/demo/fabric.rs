//! The inside of a training server, and its cables: four PCIe switches, each with two GPUs, two NICs and a disk.

use serde_json::{Value, json};

use crate::parts::gpu_address;

const SLOTS: usize = 8;

#[derive(Clone, Default)]
pub struct Fabric {
    pub rack: String,
    /// The port that is plugged into the rack's other leaf.
    pub stray_rail: Option<usize>,
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

/// Puts `function` on the `port` of a switch.
fn attach(function: &mut Value, switch: usize, port: usize) {
    let bus = 0x40 + 0x10 * switch;
    function["numaNode"] = (switch / 2).into();
    function["pcieRoot"] = format!("pci0000:{bus:x}").into();
    function["pciePath"] = json!([
        format!("0000:{bus:x}:01.0"),
        format!("0000:{:x}:00.0", bus + 1),
        format!("0000:{:x}:0{port}.0", bus + 2)
    ]);
}

impl Fabric {
    pub fn add_to(&self, inventory: &mut Value, host: &str) {
        for slot in 0..SLOTS {
            for section in ["pci", "gpu"] {
                let devices = inventory[section]["devices"].as_array_mut().into_iter().flatten();
                for card in devices.filter(|it| it["address"] == gpu_address(slot)) {
                    if section == "pci" {
                        attach(card, slot / 2, slot % 2)
                    } else {
                        card["numaNode"] = (slot / 4).into()
                    }
                }
            }
            self.add_rail(inventory, host, slot);
        }
        for switch in 0..SLOTS / 2 {
            let address = format!("0000:e{switch}:00.0");
            inventory["storage"]["disks"][switch]["controllers"] = json!([address]);
            let mut function = json!({
                "address": address, "classId": "0108", "vendorId": "1344", "deviceId": "51c3", "driver": "nvme",
                "subsystemVendorId": "1344", "subsystemDeviceId": "0001",
            });
            attach(&mut function, switch, 4);
            push(&mut inventory["pci"]["devices"], function);
        }
        for socket in 0..2 {
            inventory["memory"]["numaNodes"][socket]["socket"] = socket.into();
        }
    }

    fn add_rail(&self, inventory: &mut Value, host: &str, slot: usize) {
        let (name, address) = (format!("rail{slot}"), format!("0000:d{slot}:00.0"));
        let mut function = json!({
            "address": address, "classId": "0200", "vendorId": "15b3", "deviceId": "1021", "driver": "mlx5_core",
            "deviceName": "ConnectX-7", "subsystemVendorId": "15b3", "subsystemDeviceId": "0001",
        });
        attach(&mut function, slot / 2, 2 + slot % 2);
        push(&mut inventory["pci"]["devices"], function);
        let mut port = crate::parts::port(1, "mlx5_core", Some(400_000), 400_000);
        (port["name"], port["pciAddress"], port["numaNode"]) =
            (json!(name), json!(address), json!(slot / 4));
        push(&mut inventory["network"]["interfaces"], port);
        let rdma = json!({"device": format!("mlx5_{slot}"), "port": 1, "state": "ACTIVE", "linkLayer": "Ethernet", "rateMbps": 400_000, "pciAddress": address});
        push(&mut inventory["network"]["infinibandPorts"], rdma);

        let side = if (slot < SLOTS / 2) != (self.stray_rail == Some(slot)) { "a" } else { "b" };
        let number: usize =
            host.trim_start_matches(|it: char| !it.is_ascii_digit()).parse().unwrap_or(0);
        let (switch, far_port) =
            (format!("leaf-{}{side}", self.rack), format!("swp{}", SLOTS * number + slot));
        let cable = json!({"port": name, "switchName": switch, "switchPort": far_port, "speedMbps": 400_000});
        push(&mut inventory["cabling"]["neighbours"], cable);
    }
}

//! Which PCI functions are the machine's own, and which it has handed over.

use muster_proto::v1::PciDevice;

const LENDING_DRIVERS: &[&str] = &["vfio", "uio", "pci-stub", "pciback"];
/// Mellanox's virtual functions, and Microsoft's.
const HYPER_V_FUNCTIONS: &[(&str, &[&str])] =
    &[("15b3", &["1004", "1014", "1016", "1018", "101a", "101c", "101e"]), ("1414", &["00ba"])];

/// Whether it is no virtual function.
pub fn is_own(function: &PciDevice) -> bool {
    function.physical_function.is_empty() && !is_hyper_v_fast_path(function)
}

/// Hyper-V shows a guest these on a bus of their own, and takes them away to service the host.
fn is_hyper_v_fast_path(function: &PciDevice) -> bool {
    let PciDevice { address, class_id, vendor_id, device_id, .. } = function;
    class_id == "0200"
        && address.split_once(':').is_some_and(|(domain, _)| domain != "0000")
        && address.contains(":00:0")
        && HYPER_V_FUNCTIONS
            .iter()
            .any(|(vendor, devices)| vendor == vendor_id && devices.contains(&&**device_id))
}

/// Whether this driver hands its device to a guest or to a program.
pub fn is_lending(driver: &str) -> bool {
    LENDING_DRIVERS.iter().any(|lender| driver.contains(lender))
}

/// Whether it is a balloon or the like, through which a host takes memory from its guest.
pub fn takes_memory(function: &PciDevice) -> bool {
    function.vendor_id == "1af4" && matches!(&*function.device_id, "1002" | "1045" | "1058")
}

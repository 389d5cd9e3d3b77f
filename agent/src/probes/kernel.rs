//! The running kernel.

use muster_proto::v1::{Inventory, Kernel};

use super::word;
use crate::host::{Fault, Look};

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let root = look.root();
    let kernel = Kernel {
        release: release(look).unwrap_or_default(),
        selinux_enforcing: root.dir("sys/fs").map(|fs| fs.switch("selinux/enforce") == Some(true)),
        kvm: Some(root.has("sys/devices/virtual/misc/kvm")),
    };
    Ok(Inventory { kernel: Some(kernel), ..Inventory::default() })
}

pub fn release(look: &Look) -> Option<String> {
    look.root().required("proc/sys/kernel/osrelease", word)
}

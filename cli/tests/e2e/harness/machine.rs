//! A made-up machine, as a tree for `muster-agent --root`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

const THREADS: usize = 4;

/// Clones share one tree, which may be changed while an agent reads it.
#[derive(Clone)]
pub struct Machine(Arc<TempDir>);

impl Machine {
    /// An Intel machine with 2 cores, 4 threads, AVX2 and 8 GiB, and no devices yet.
    pub fn new() -> Self {
        let machine = Self(Arc::new(TempDir::new().unwrap()));
        let mut cpuinfo = String::new();
        for cpu in 0..THREADS {
            let (core, first) = (cpu / 2, cpu / 2 * 2);
            cpuinfo += &format!(
                "processor\t: {cpu}\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n\
                 model name\t: Test CPU\nflags\t\t: fpu lm sse sse2 aes xsave avx avx2\n\n"
            );
            let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
            machine.write(&format!("{topology}/physical_package_id"), 0);
            machine.write(&format!("{topology}/core_id"), core);
            machine.write(
                &format!("{topology}/thread_siblings_list"),
                format!("{first}-{}", first + 1),
            );
            machine.write(&format!("{topology}/core_siblings_list"), format!("0-{}", THREADS - 1));
        }
        machine.write("proc/cpuinfo", cpuinfo);
        machine.write("sys/devices/system/cpu/online", format!("0-{}", THREADS - 1));
        machine.write("proc/meminfo", "MemTotal:        8388608 kB");
        machine.write("proc/sys/kernel/osrelease", "6.1.0-test");
        machine.write("etc/os-release", "ID=debian\nVERSION_ID=\"12\"\nPRETTY_NAME=\"Debian 12\"");
        machine.write("etc/machine-id", format!("{:032x}", fastrand::u128(..)));
        for directory in ["sys/class/net", "sys/block", "sys/bus/pci/devices"] {
            fs::create_dir_all(machine.root().join(directory)).unwrap();
        }
        machine
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Replaces a file in one step, so that an agent never sees half of it.
    pub fn write(&self, path: &str, value: impl ToString) {
        let (draft, path) = (self.root().join("draft"), self.with_parents(path));
        fs::write(&draft, value.to_string() + "\n").unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Adds an Ethernet port whose link is up.
    pub fn nic(self, name: &str, speed_mbps: u32) -> Self {
        let port = format!("{}/net/{name}", self.add_function("0200", "8086", "15f3"));
        for (file, value) in [("operstate", "up"), ("type", "1"), ("mtu", "1500")] {
            self.write(&format!("sys/{port}/{file}"), value);
        }
        self.link(&format!("sys/{port}/device"), "../..");
        self.link(&format!("sys/class/net/{name}"), &format!("../../{port}"));
        self.set_speed(name, speed_mbps);
        self
    }

    pub fn set_speed(&self, nic: &str, speed_mbps: u32) {
        self.write(&format!("sys/class/net/{nic}/speed"), speed_mbps);
    }

    /// Adds a solid-state disk.
    pub fn disk(self, name: &str, bytes: u64) -> Self {
        let disk = format!("{}/block/{name}", self.add_function("0108", "144d", "a808"));
        self.write(&format!("sys/{disk}/size"), bytes / 512);
        self.write(&format!("sys/{disk}/queue/rotational"), 0);
        self.link(&format!("sys/{disk}/device"), "../..");
        self.link(&format!("sys/block/{name}"), &format!("../{disk}"));
        self
    }

    /// Adds a PCI function; an NVIDIA H100 is `("0302", "10de", "2330")`.
    pub fn pci(self, class: &str, vendor: &str, device: &str) -> Self {
        self.add_function(class, vendor, device);
        self
    }

    /// Returns its directory under `sys`.
    fn add_function(&self, class: &str, vendor: &str, device: &str) -> String {
        let slot = fs::read_dir(self.root().join("sys/bus/pci/devices")).unwrap().count() + 1;
        let address = format!("0000:00:{slot:02x}.0");
        let function = format!("devices/pci0000:00/{address}");
        self.write(&format!("sys/{function}/class"), format!("0x{class}00"));
        for (file, id) in [("vendor", vendor), ("device", device)] {
            self.write(&format!("sys/{function}/{file}"), format!("0x{id}"));
            self.write(&format!("sys/{function}/subsystem_{file}"), format!("0x{id}"));
        }
        self.link(&format!("sys/bus/pci/devices/{address}"), &format!("../../../{function}"));
        function
    }

    fn link(&self, path: &str, target: &str) {
        symlink(target, self.with_parents(path)).unwrap();
    }

    fn with_parents(&self, path: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

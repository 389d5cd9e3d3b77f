//! Trees that look like a machine's /sys, /proc and /etc.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use muster_proto::v1::Inventory;
use nix::sys::stat::Mode;
use tempfile::TempDir;

pub const RELEASE: &str = "6.8.0-45-generic";
pub const CPUINFO: &str = "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\n\
    model\t\t: 143\nmodel name\t: Example Xeon\nstepping\t: 8\nmicrocode\t: 0x2b000590\n\
    siblings\t: 4\ncpu cores\t: 2\nflags\t\t: fpu cx8 cmov mmx fxsr sse sse2 ht lm pni ssse3 \
    cx16 sse4_1 sse4_2 popcnt lahf_lm aes sha_ni amx_tile ibrs\n";

pub struct Machine(pub TempDir);

impl Machine {
    /// Two sockets of two cores of two threads, a 1G port and a disk.
    pub fn small() -> Self {
        // On a disk, each of these many small replacements waits for a flush.
        let machine = Self(TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap());
        machine.write("proc/cpuinfo", CPUINFO);
        machine.write("proc/meminfo", "MemTotal:       16777216 kB\nMemFree: 1 kB\n");
        machine.files("proc/sys/kernel", &format!("osrelease={RELEASE}|hostname=Rack_1.Example"));
        machine.write("etc/os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\nEMPTY=\n# NOT=this\n");
        machine.write("etc/machine-id", "0123456789abcdef0123456789abcdef\n");
        machine.write("sys/devices/system/cpu/online", "0-7\n");
        for cpu in 0..8 {
            let dir = format!("sys/devices/system/cpu/cpu{cpu}");
            let (package, siblings) = (cpu % 4 / 2, format!("{},{}", cpu % 4, cpu % 4 + 4));
            let topology = format!("physical_package_id={package}|thread_siblings_list={siblings}");
            machine.files(&format!("{dir}/topology"), &topology);
            let cache = format!("level=2|type=Unified|size=2048K|shared_cpu_list={siblings}");
            machine.files(&format!("{dir}/cache/index0"), &cache);
            machine.link(&format!("sys/bus/cpu/devices/cpu{cpu}"), &dir);
        }
        machine.files("sys/devices/virtual/dmi/id", "sys_vendor=Example|product_name=R1");
        machine.link("sys/class/dmi/id", "sys/devices/virtual/dmi/id");
        let nic = machine.pci("0000:01:00.0", "0200 8086 1521", "igb");
        machine.interface(&nic, "eno1", "operstate=up|speed=1000|address=02:00:00:00:00:01");
        let controller = machine.pci("0000:00:17.0", "0106 8086 a352", "ahci");
        let disk = format!("{controller}/ata1/host0/target0:0:0/0:0:0:0");
        machine.disk(&disk, "sda", "size=2000|queue/rotational=1");
        machine
    }

    /// Adds eight H100s, at 0000:10:00.0 to 0000:17:00.0, and a BMC.
    pub fn with_gpus(self) -> Self {
        self.pci("0000:03:00.0", "0300 1a03 2000", "ast");
        self.write("sys/module/nvidia/version", "550.54.15\n");
        for index in 0..8 {
            let address = format!("0000:1{index}:00.0");
            let dir = self.pci(&address, "0302 10de 2330", "nvidia");
            self.files(
                &dir,
                "current_link_width=1|max_link_width=16|max_link_speed=32.0 GT/s PCIe",
            );
            self.write(
                &format!("proc/driver/nvidia/gpus/{address}/information"),
                format!("Model: \t\t NVIDIA H100 80GB HBM3\nIRQ: 9\nGPU UUID: \t GPU-{index}\n"),
            );
        }
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// Makes way for a new file.
    fn clear(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        path
    }

    pub fn remove(&self, path: &str) {
        self.clear(path);
    }

    /// Replaces a file in one step, as sysfs does.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path("draft"), content).unwrap();
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::rename(self.path("draft"), self.path(path)).unwrap();
    }

    /// Writes files given as `name=content|name=content`.
    pub fn files(&self, dir: &str, files: &str) {
        for (name, content) in files.split('|').filter_map(|file| file.split_once('=')) {
            self.write(&format!("{dir}/{name}"), format!("{content}\n"));
        }
    }

    /// Makes an absolute link, which leads astray if it is followed on the live machine.
    pub fn link(&self, path: &str, target: &str) {
        symlink(format!("/{target}"), self.clear(path)).unwrap();
    }

    pub fn fifo(&self, path: &str) {
        nix::unistd::mkfifo(&self.path("draft"), Mode::S_IRWXU).unwrap();
        fs::rename(self.path("draft"), self.path(path)).unwrap();
    }

    /// Adds a function with ids "CLASS VENDOR DEVICE", and returns its directory.
    pub fn pci(&self, address: &str, ids: &str, driver: &str) -> String {
        let dir = format!("sys/devices/pci0000:00/{address}");
        let (class, vendor, device) = (&ids[..4], &ids[5..9], &ids[10..]);
        self.files(&dir, &format!("class=0x{class}00|vendor=0x{vendor}|device=0x{device}"));
        self.files(&dir, "subsystem_vendor=0x1028|subsystem_device=0x0001|numa_node=1");
        if !driver.is_empty() {
            self.link(&format!("{dir}/driver"), &format!("sys/bus/pci/drivers/{driver}"));
        }
        self.link(&format!("sys/bus/pci/devices/{address}"), &dir);
        dir
    }

    /// Adds an interface to a device, or a virtual one for "", and returns its directory.
    pub fn interface(&self, device: &str, name: &str, files: &str) -> String {
        let parent = if device.is_empty() { "sys/devices/virtual" } else { device };
        let dir = format!("{parent}/net/{name}");
        self.files(&dir, &format!("type=1|mtu=1500|ifindex=2|iflink=2|operstate=up|{files}"));
        if !device.is_empty() {
            self.link(&format!("{dir}/device"), device);
        }
        self.link(&format!("sys/class/net/{name}"), &dir);
        dir
    }

    pub fn disk(&self, device: &str, name: &str, files: &str) {
        let dir = format!("{device}/block/{name}");
        self.files(&dir, files);
        self.link(&format!("{dir}/device"), device);
        self.link(&format!("sys/block/{name}"), &dir);
    }

    pub fn scan(&self) -> Inventory {
        muster_agent::scan(Some(self.0.path()), None).unwrap()
    }
}

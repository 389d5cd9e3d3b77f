//! The guest's only file system: an initramfs with the agent, the tools and the drivers.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::packages::{Packages, output};

/// Those of the machine's own parts, which are loaded only after the agent has reported.
pub const LATE_DRIVERS: &[&str] =
    &["e1000e", "nvme", "ahci", "vmxnet3", "virtio_scsi", "sd_mod", "nfit", "nd_pmem", "vfio_pci"];
const OTHER_MODULES: &[&str] = &["virtio_pci", "virtio_net", "crct10dif_generic"];
const TOOLS: &[&str] = &["bin/lspci", "bin/lsblk", "bin/lscpu", "sbin/ethtool", "sbin/nvme"];

pub fn build(packages: &Packages, agent: &Path, work: &Path) -> Result<PathBuf> {
    let root = work.join("guest");
    for dir in ["bin", "dev", "etc", "proc", "sys", "tmp", "tools", "var/lib"] {
        fs::create_dir_all(root.join(dir))?;
    }
    fs::write(root.join("init"), include_str!("../init.sh"))?;
    fs::set_permissions(root.join("init"), Permissions::from_mode(0o755))?;
    let busybox = packages.find("bin/busybox")?;
    add_program(packages, &busybox, &root, "bin")?;
    add_program(packages, agent, &root, "tools")?;
    for tool in TOOLS {
        add_program(packages, &packages.find(tool)?, &root, "tools")?;
    }
    add_modules(packages, &busybox, &root)?;

    let (image, script) =
        (work.join("initramfs"), r#"chmod -R a+rX . && find . | "$0" cpio -o -H newc"#);
    let mut pack = Command::new("sh");
    output(pack.args(["-c", script]).arg(busybox).current_dir(root).stdout(File::create(&image)?))?;
    Ok(image)
}

fn add_program(packages: &Packages, program: &Path, root: &Path, dir: &str) -> Result<()> {
    let copy = |file: &Path, dir: &str| {
        fs::create_dir_all(root.join(dir))?;
        let name = file.file_name().context("no file name")?;
        fs::copy(file, root.join(dir).join(name)).with_context(|| format!("cannot copy {file:?}"))
    };
    copy(program, dir)?;
    // It fails for a static program.
    let needs = output(packages.command("ldd".as_ref()).arg(program)).unwrap_or_default();
    for library in needs.split_whitespace().filter(|word| word.starts_with('/')) {
        copy(library.as_ref(), if library.contains("ld-linux") { "lib64" } else { "lib" })?;
    }
    Ok(())
}

fn add_modules(packages: &Packages, busybox: &Path, root: &Path) -> Result<()> {
    let (release, _) = packages.kernel()?;
    let from = packages.find(&format!("lib/modules/{release}"))?;
    let to = root.join("lib/modules").join(&release);
    fs::create_dir_all(&to)?;
    fs::copy(from.join("modules.builtin"), to.join("modules.builtin"))?;

    let listing = output(Command::new("find").arg(from).args(["-name", "*.ko*"]))?;
    let mut available: BTreeMap<_, _> = (listing.lines())
        .filter_map(|path| {
            Some((path.rsplit_once('/')?.1.split_once('.')?.0.replace('-', "_"), path))
        })
        .collect();
    let mut wanted: Vec<_> =
        LATE_DRIVERS.iter().chain(OTHER_MODULES).map(|it| it.to_string()).collect();
    while let Some(name) = wanted.pop() {
        // One that is not there has been added already, or is built in.
        let Some(path) = available.remove(&name) else { continue };
        // Unpacked here, since the guest is many times slower.
        let (reader, module) =
            (if path.ends_with(".xz") { "xzcat" } else { "cat" }, to.join(name + ".ko"));
        output(Command::new(busybox).args([reader, path]).stdout(File::create(&module)?))?;
        let content = fs::read(module)?;
        let depends = content.split(|byte| *byte == 0).find_map(|it| it.strip_prefix(b"depends="));
        let depends = String::from_utf8_lossy(depends.unwrap_or_default());
        wanted.extend(depends.split_terminator(',').map(|name| name.replace('-', "_")));
    }
    output(Command::new(busybox).args(["depmod", "-b"]).arg(root).arg(release)).map(drop)
}

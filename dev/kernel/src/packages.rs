//! QEMU, a kernel and the guest's tools, from the machine's own apt sources.
//!
//! They are unpacked beside the build and not installed: that needs no root, gives this machine no
//! new kernel, and cannot clash with another release of QEMU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const WANTED: &[&str] =
    &["busybox-static", "ethtool", "nvme-cli", "pciutils", "qemu-system-x86", "util-linux"];
/// The first that apt knows is used.
const KERNELS: &[&str] = &["linux-image-6.12-amd64", "linux-image-amd64"];

pub struct Packages {
    /// Whatever this machine lacked.
    root: PathBuf,
}

impl Packages {
    /// `None` on a machine that cannot have them.
    pub fn fetch() -> Result<Option<Self>> {
        let home = env::current_exe()?.ancestors().nth(2).context("no target")?.join("kernel");
        let packages = Self { root: home.join("root") };
        if packages.root.is_dir() {
            return Ok(Some(packages));
        }
        if env::consts::ARCH != "x86_64" || !Path::new("/usr/bin/apt-get").exists() {
            return Ok(None);
        }
        println!("Fetching QEMU and a kernel into {}", home.display());
        let work = home.join("unfinished");
        let _ = fs::remove_dir_all(&work);
        fs::create_dir_all(work.join("lists/partial"))?;
        let apt = |program: &str| {
            let mut apt = Command::new(program);
            apt.arg(format!("-oDir::State::Lists={}/lists", work.display()));
            apt.arg(format!("-oDir::Cache={}", work.display())).arg("-oAcquire::Retries=3");
            apt.current_dir(&work).env("LC_ALL", "C");
            apt
        };
        // One source that cannot be reached is no reason to give up.
        let updated = output(apt("apt-get").arg("update"));
        let image_of = |kernel: &&str| {
            let depends = output(apt("apt-cache").args(["depends", kernel])).ok()?;
            depends.lines().find_map(|line| Some(line.trim().strip_prefix("Depends: ")?.to_owned()))
        };
        let Some(kernel) = KERNELS.iter().find_map(image_of) else { return updated.map(|_| None) };
        let simulate = ["install", "--simulate", "--no-install-recommends"];
        let plan = output(apt("apt-get").args(simulate).args(WANTED))?;
        let lacking = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        output(apt("apt-get").args(["download", &kernel]).args(lacking))?;
        for file in fs::read_dir(&work)? {
            let file = file?.path();
            if file.extension().is_some_and(|extension| extension == "deb") {
                output(Command::new("dpkg-deb").arg("-x").arg(file).arg(work.join("root")))?;
            }
        }
        fs::rename(work.join("root"), &packages.root)?;
        fs::remove_dir_all(work)?;
        Ok(Some(packages))
    }

    pub fn home(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// An unpacked file or directory, or else this machine's own.
    pub fn find(&self, path: &str) -> Result<PathBuf> {
        let tops = [self.root.join("usr"), self.root.clone(), "/usr".into(), "/".into()];
        let mut places = tops.into_iter().map(|top| top.join(path));
        places.find(|place| place.exists()).with_context(|| {
            format!("{path} is missing; delete {} to fetch it again", self.root.display())
        })
    }

    /// Runs a program with the unpacked libraries in reach.
    pub fn command(&self, program: &Path) -> Command {
        let libraries = format!("{0}/usr/lib/{1}:{0}/lib/{1}", self.root.display(), TRIPLE);
        let mut command = Command::new(program);
        command.env("LD_LIBRARY_PATH", libraries);
        command
    }

    /// The kernel's release, and the file that holds it.
    pub fn kernel(&self) -> Result<(String, PathBuf)> {
        let mut files = fs::read_dir(self.root.join("boot"))?.flatten();
        let kernel = files.find_map(|file| {
            Some((file.file_name().to_str()?.strip_prefix("vmlinuz-")?.to_owned(), file.path()))
        });
        kernel.context("the kernel's package holds no kernel")
    }
}

pub const TRIPLE: &str = "x86_64-linux-gnu";

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

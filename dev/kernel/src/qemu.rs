//! A QEMU process, its monitor, and the shell on the guest's second serial port.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

/// Far above what a busy machine needs for a boot, so that only a hang reaches it.
pub const DEADLINE: Duration = Duration::from_secs(300);

pub struct Qemu {
    _process: Process,
    monitor: BufReader<UnixStream>,
    shell: BufReader<UnixStream>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Qemu {
    /// Returns when the guest's shell is ready. Its console is added to `console` in `work`.
    pub fn start(mut command: Command, work: &Path) -> Result<Self> {
        let mut listen = |name: &str| {
            let path = work.join(name);
            let _ = fs::remove_file(&path);
            command.arg("-chardev").arg(format!("socket,id={name},path={}", path.display()));
            UnixListener::bind(path)
        };
        let (monitor, shell) = (listen("monitor")?, listen("shell")?);
        let log = File::options().create(true).append(true).open(work.join("console"))?;
        command.args([
            "-mon",
            "monitor,mode=control",
            "-serial",
            "stdio",
            "-serial",
            "chardev:shell",
        ]);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut process = Process(command.spawn().context("cannot start QEMU")?);
        let (monitor, shell) = (accept(&monitor, &mut process)?, accept(&shell, &mut process)?);
        let mut qemu = Self { _process: process, monitor, shell };
        qemu.ask("qmp_capabilities", json!({}))?;
        qemu.answer().context("the guest did not boot")?;
        Ok(qemu)
    }

    /// Sends one command to the monitor.
    pub fn ask(&mut self, command: &str, arguments: Value) -> Result<Value> {
        writeln!(
            self.monitor.get_mut(),
            "{}",
            json!({"execute": command, "arguments": arguments})
        )?;
        loop {
            let mut message: Value = serde_json::from_str(&line(&mut self.monitor)?)?;
            ensure!(message["error"].is_null(), "{command}: {}", message["error"]);
            if let Some(answer) = message.get_mut("return") {
                return Ok(answer.take());
            }
        }
    }

    /// Pulls a device, which the guest must first let go of.
    pub fn unplug(&mut self, id: &str) -> Result<()> {
        self.ask("device_del", json!({"id": id}))?;
        let deadline = Instant::now() + DEADLINE;
        loop {
            let devices = self.ask("qom-list", json!({"path": "/machine/peripheral"}))?;
            if !devices.as_array().into_iter().flatten().any(|device| device["name"] == id) {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the guest does not let go of {id}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Runs one line of shell in the guest, and returns what it prints.
    pub fn run(&mut self, script: &str) -> Result<String> {
        writeln!(self.shell.get_mut(), "{}", script.replace('\n', " "))?;
        self.answer().with_context(|| format!("in the guest: {script}"))
    }

    fn answer(&mut self) -> Result<String> {
        let mut printed = String::new();
        loop {
            let line = line(&mut self.shell)?;
            match line.trim_end().strip_prefix("@@ ") {
                Some("0") => return Ok(printed.trim().into()),
                Some(status) => bail!("exit code {status}: {printed}"),
                None => printed += &line,
            }
        }
    }
}

fn accept(listener: &UnixListener, process: &mut Process) -> Result<BufReader<UnixStream>> {
    listener.set_nonblocking(true)?;
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Ok((stream, _)) = listener.accept() {
            stream.set_read_timeout(Some(DEADLINE))?;
            return Ok(BufReader::new(stream));
        }
        ensure!(process.0.try_wait()?.is_none() && Instant::now() < deadline, "QEMU did not start");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn line(stream: &mut impl BufRead) -> Result<String> {
    let mut line = Vec::new();
    ensure!(stream.read_until(b'\n', &mut line).context("no answer")? > 0, "QEMU has stopped");
    Ok(String::from_utf8_lossy(&line).into_owned())
}

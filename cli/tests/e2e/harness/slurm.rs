//! A real `slurmctld` on loopback. No `slurmd` runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Background, free_address, peer, run};

pub struct Slurm {
    pub daemon: Background,
    home: TempDir,
}

impl Slurm {
    /// Loads the files that were exported to `directory`, with more `settings`. None as for [`peer`].
    pub fn start(directory: &Path, settings: &str) -> Option<Self> {
        let (mut daemon, home) = (peer("sinfo").and(peer("slurmctld"))?, TempDir::new().unwrap());
        for name in ["gres.conf", "topology.conf"] {
            fs::copy(directory.join(name), home.path().join(name)).unwrap();
        }
        // It would otherwise look each name up, and call there.
        let on_loopback = |line: &str| match line.starts_with('#') || line.contains("NodeAddr") {
            true => format!("{line}\n"),
            false => format!("{line} NodeAddr=127.0.0.1\n"),
        };
        let nodes = fs::read_to_string(directory.join("nodes.conf")).unwrap();
        fs::write(
            home.path().join("nodes.conf"),
            String::from_iter(nodes.lines().map(on_loopback)),
        )
        .unwrap();
        let [own_port, nodes_port] = [(); 2].map(|()| free_address().replace("127.0.0.1:", ""));
        let (user, state) = (run(Command::new("id").arg("-un"), "").ok(), home.path().display());
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nCommunicationParameters=NoCtldInAddrAny\n\
             SlurmctldPort={own_port}\nSlurmdPort={nodes_port}\nSlurmdTimeout=0\nSlurmUser={user}\
             AuthType=auth/none\nCredType=cred/none\nMailProg=/bin/true\nSelectType=select/cons_tres\n\
             StateSaveLocation={state}\nSlurmctldPidFile={state}/pid\n{settings}\
             PartitionName=all Nodes=ALL Default=YES\n"
        );
        fs::write(home.path().join("slurm.conf"), configuration).unwrap();
        let mut daemon =
            Background::start(daemon.arg("-D").env("SLURM_CONF", home.path().join("slurm.conf")));
        daemon.wait_for("Running as primary controller");
        Some(Self { daemon, home })
    }

    /// For `SLURM_CONF`.
    pub fn configuration(&self) -> PathBuf {
        self.home.path().join("slurm.conf")
    }

    /// Runs one of Slurm's commands.
    #[track_caller]
    pub fn ask(&self, line: &str) -> String {
        let words = shlex::split(line).unwrap();
        run(Command::new(&words[0]).args(&words[1..]).env("SLURM_CONF", self.configuration()), "")
            .ok()
    }
}

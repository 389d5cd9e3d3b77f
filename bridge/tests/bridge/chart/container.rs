//! Runs a container's command in namespaces, with its user, variables and mounts and nothing else.
//!
//! This machine's `/usr` and the built programs stand in for the image. The network is this machine's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::volumes::{Volumes, items, text};
use crate::harness::{peer, program, run};

pub const DATABASE: &str = "/database";

pub struct Runtime {
    postgres: PathBuf,
    /// What every container is told.
    pub environment: Vec<(String, String)>,
    pub hosts: String,
    /// The directory of a socket that stands for a database elsewhere. It is at [`DATABASE`].
    pub database: Option<PathBuf>,
}

impl Runtime {
    /// None if the test must be skipped.
    pub fn find() -> Option<Self> {
        let trial = run(
            peer("bwrap")?
                .args("--unshare-user --unshare-pid --ro-bind / / --proc /proc true".split(' ')),
            "",
        );
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let postgres =
            versions.map(|it| it.path().join("bin")).find(|bin| bin.join("initdb").exists());
        let Some(postgres) = postgres.filter(|_| trial.code == Some(0)) else {
            muster_testing::skip("containers need user namespaces, and Debian's Postgres");
            return None;
        };
        Some(Self { postgres, environment: Vec::new(), hosts: String::new(), database: None })
    }

    pub fn command(&self, volumes: &Volumes, container: &Value, words: &[&str]) -> Command {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(
            "--unshare-user --unshare-pid --unshare-ipc --die-with-parent --cap-drop ALL"
                .split(' '),
        );
        let [user, group] = ["runAsUser", "runAsGroup"]
            .map(|id| volumes.pod["spec"]["securityContext"][id].to_string());
        bwrap.args([
            "--uid",
            &user,
            "--gid",
            &group,
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--clearenv",
        ]);
        for (name, value) in self.variables(volumes, container) {
            bwrap.args(["--setenv", &name, &value]);
        }

        let mut mount = |how: &str, from: &Path, to: &Path| _ = bwrap.arg(how).arg(from).arg(to);
        for shared in ["/usr", "/bin", "/lib", "/lib64"].map(Path::new) {
            mount("--ro-bind-try", shared, shared);
        }
        let programs = Path::new(program("muster", "").get_program()).with_file_name("");
        mount("--ro-bind", &programs, "/usr/local/bin".as_ref());
        mount("--ro-bind", &volumes.host.join("sys"), "/sys".as_ref());
        self.database.iter().for_each(|path| mount("--bind", path, DATABASE.as_ref()));
        let users = "root:x:0:0::/root:/bin/sh\nmuster:x:65532:65532::/var/lib/muster:/bin/sh\n";
        for (name, content) in [("passwd", users), ("hosts", &self.hosts)] {
            let file = volumes.home().join(name);
            if !file.exists() {
                fs::write(&file, content).unwrap();
            }
            mount("--ro-bind", &file, &Path::new("/etc").join(name));
        }
        for wanted in items(&container["volumeMounts"]) {
            let mut from = volumes.path(&wanted["name"]);
            if let Some(part) = wanted["subPath"].as_str() {
                from.push(part);
                fs::create_dir_all(&from).unwrap();
            }
            let how = if wanted["readOnly"] == true { "--ro-bind" } else { "--bind" };
            mount(how, &from, text(&wanted["mountPath"]).as_ref());
        }
        if container["securityContext"]["readOnlyRootFilesystem"] == true {
            bwrap.args(["--remount-ro", "/"]);
        }
        bwrap.args(["--chdir", "/", "--"]).args(words);
        bwrap
    }

    fn variables(&self, volumes: &Volumes, container: &Value) -> Vec<(String, String)> {
        let path = format!("/usr/local/bin:{}:/usr/bin:/bin", self.postgres.display());
        let mut all = [vec![("PATH".into(), path)], self.environment.clone()].concat();
        for variable in items(&container["env"]) {
            let value = match (
                &variable["valueFrom"]["fieldRef"],
                &variable["valueFrom"]["secretKeyRef"],
            ) {
                (Value::Null, Value::Null) => variable["value"].as_str().unwrap_or_default().into(),
                (field, Value::Null) => volumes.field(field).into(),
                (_, secret) => {
                    let choice = json!({"items": [{"key": secret["key"], "path": ""}]});
                    let (_, bytes) =
                        volumes.keys_of("secrets", &secret["name"], &choice).unwrap().remove(0);
                    String::from_utf8(bytes).unwrap()
                }
            };
            all.push((text(&variable["name"]).into(), value));
        }
        all
    }
}

/// A container's own command, or a probe's.
pub fn words_of(spec: &Value) -> Vec<&str> {
    items(&spec["command"]).chain(items(&spec["args"])).map(text).collect()
}

//! A real Alertmanager on loopback, and the webhook that it calls.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Alertmanager {
    pub url: String,
    /// Every alert of every call, oldest first.
    heard: Arc<Mutex<Vec<Value>>>,
    process: Child,
    _home: TempDir,
}

impl Alertmanager {
    pub const FIRING: &str = "firing";
    pub const RESOLVED: &str = "resolved";

    /// `None` if the test must go without. It does not wait, since aggregators keep trying.
    pub fn start() -> Option<Self> {
        let mut command = crate::peer("prometheus-alertmanager")?;
        let listen = || TcpListener::bind("127.0.0.1:0").expect("a free port");
        let (webhook, home) = (listen(), TempDir::new().expect("a directory"));
        let address_of = |listener: &TcpListener| listener.local_addr().expect("an address");
        let config = json!({
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [{"url": format!("http://{}", address_of(&webhook))}]}],
        });
        fs::write(home.path().join("config"), config.to_string()).expect("a file");
        let address = address_of(&listen());
        command.args(["--config.file=config", "--storage.path=.", "--cluster.listen-address="]);
        command.arg(format!("--web.listen-address={address}")).current_dir(&home);
        let process = command.stderr(Stdio::null()).spawn().expect("Alertmanager starts");

        let heard = Arc::<Mutex<Vec<Value>>>::default();
        let record = heard.clone();
        thread::spawn(move || {
            for alerts in webhook.incoming().flatten().filter_map(answer) {
                record.lock().unwrap_or_else(PoisonError::into_inner).extend(alerts);
            }
        });
        Some(Self { url: format!("http://{address}"), heard, process, _home: home })
    }

    /// What the webhook last heard of a finding.
    pub fn last_word(&self, node: &str, check: &str) -> Option<&'static str> {
        let heard = self.heard.lock().unwrap_or_else(PoisonError::into_inner);
        let is_meant = |it: &&Value| it["labels"]["node"] == node && it["labels"]["check"] == check;
        let alert = heard.iter().rfind(is_meant)?;
        [Self::FIRING, Self::RESOLVED].into_iter().find(|status| alert["status"] == *status)
    }
}

fn answer(mut stream: TcpStream) -> Option<Vec<Value>> {
    let mut request = BufReader::new(&stream);
    let head = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length =
        head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last()?;
    let mut body: Value = serde_json::from_reader(request.take(length)).ok()?;
    stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").ok()?;
    serde_json::from_value(body["alerts"].take()).ok()
}

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

//! Drives Chromium through its DevTools protocol, on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, eventually, peer};

/// No name resolves, so it can reach nothing but the addresses that a test gives it.
const LAUNCH: &str = "exec chromium --headless --no-sandbox --disable-gpu --hide-scrollbars \
    --disable-background-networking --disable-component-update --no-proxy-server \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --ignore-certificate-errors \
    --remote-debugging-pipe --user-data-dir=\"$0\" 3<&0 4>&1 >/dev/null 2>&1";

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Value,
    last_id: u64,
    /// What it has logged against the pages, such as a breach of their content policy.
    pub complaints: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    /// None if the test must be skipped.
    pub fn start() -> Option<Self> {
        peer("chromium")?;
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", LAUNCH])
            .arg(profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (output, (sender, messages)) = (process.stdout.take().unwrap(), sync_channel(1024));
        thread::spawn(move || {
            let mut messages = BufReader::new(output).split(0).map_while(Result::ok);
            messages
                .try_for_each(|message| sender.send(serde_json::from_slice(&message).ok()?).ok())
        });
        let (session, complaints) = Default::default();
        let mut browser =
            Self { process, messages, session, last_id: 0, complaints, _profile: profile };
        let tab =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = browser
            .call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}))["sessionId"]
            .take();
        browser.call("Log.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        Some(browser)
    }

    /// Null if the call fails, as while one page gives way to the next.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut call = json!({"id": self.last_id, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{call}\0").unwrap();
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("Chromium answers");
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            self.complaints.extend(message["params"]["entry"]["text"].as_str().map(String::from));
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let call = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", call)["result"]["value"].take()
    }

    pub fn open(&mut self, url: &str, phrase: &str) {
        self.call("Page.navigate", json!({"url": url}));
        self.wait_for(phrase);
    }

    pub fn reload_until(&mut self, url: &str, phrase: &str) {
        let script = format!("document.body.innerText.includes({})", json!(phrase));
        eventually(&format!("{url} says {phrase:?}"), || {
            self.open(url, "");
            self.evaluate(&script) == true
        });
    }

    /// Goes by keyboard to a link or button, presses Enter, and waits for a page that says `phrase`.
    pub fn follow(&mut self, selector: &str, phrase: &str) {
        self.fill(selector, "", phrase);
    }

    /// The same for a field, into which it types `text`.
    pub fn fill(&mut self, selector: &str, text: &str, phrase: &str) {
        self.tab_to(selector);
        self.enter(text);
        self.wait_for(phrase);
    }

    pub fn wait_for(&mut self, phrase: &str) {
        let script = format!(
            "document.readyState == 'complete' && document.body.innerText.includes({})",
            json!(phrase)
        );
        eventually(&format!("the page says {phrase:?}"), || self.evaluate(&script) == true);
    }

    /// Presses Tab until the focus is on the element that the CSS `selector` matches, and says how often.
    pub fn tab_to(&mut self, selector: &str) -> usize {
        let script = format!("document.activeElement.matches({})", json!(selector));
        for presses in 0..100 {
            if self.evaluate(&script) == true {
                return presses;
            }
            self.press(json!({"type": "keyDown", "key": "Tab", "windowsVirtualKeyCode": 9}));
        }
        panic!("the keyboard does not reach {selector}");
    }

    pub fn enter(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
        self.press(
            json!({"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}),
        );
    }

    fn press(&mut self, key: Value) {
        self.call("Input.dispatchKeyEvent", key);
    }
}

impl Drop for Browser {
    /// It leaves, with its helpers, once its pipe is closed.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

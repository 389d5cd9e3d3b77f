//! A node's control characters are escaped on a terminal, and exact in a pipe.

use serde_json::{Value, json};

use crate::harness::{Background, Fleet, Machine, on_terminal, program, program_on_terminal, run};

/// One each of C0, DEL, C1 and the characters that turn the direction.
const CONTROLS: [char; 4] = ['\u{7}', '\u{7f}', '\u{9b}', '\u{202e}'];

fn text() -> String {
    format!("start{}end", String::from_iter(CONTROLS))
}

#[track_caller]
fn assert_escaped(screen: &str) {
    assert!(screen.contains("start\\") && !screen.contains(CONTROLS), "{screen:?}");
}

#[test]
fn muster_escapes_them_in_every_format_and_in_watches() {
    let fleet = Fleet::start();
    fleet.register(["a"], &json!({"cpu": {"modelName": text()}}));
    let shown = |arguments: &str| on_terminal(&format!("--server {} {arguments}", fleet.address));
    let path = "-o 'jsonpath={..modelName}'";
    assert_eq!(fleet.node("a")["inventory"]["cpu"]["modelName"], text());
    assert_eq!(fleet.muster(&format!("get node a {path}")).ok(), text());

    let Some(mut json) = shown("get node a -o json") else { return };
    let json: Value = run(&mut json, "").json();
    assert_eq!(json["inventory"]["cpu"]["modelName"], text(), "it is still the same JSON");
    for format in ["-o json", "-o yaml", path] {
        for nodes in ["get node a", "get nodes"] {
            assert_escaped(&run(&mut shown(&format!("{nodes} {format}")).unwrap(), "").ok());
        }
    }
    for format in ["-o json", path] {
        let mut watch = Background::start(&mut shown(&format!("get nodes -w {format}")).unwrap());
        watch.wait_for(if format == path { "}end" } else { "202eend" });
        assert_escaped(&watch.stdout());
    }
}

#[test]
fn the_agent_escapes_them_in_a_scan() {
    let machine = Machine::new();
    machine.write("etc/muster/features.d/site", format!("note={}", text()));
    let scan = format!("scan --root {} -o json", machine.root().display());
    let piped = run(&mut program("muster-agent", &scan), "");
    assert!(piped.stdout.contains('\u{9b}'));
    assert_eq!(piped.json()["local"]["labels"]["note"], text());

    let Some(mut terminal) = program_on_terminal("muster-agent", &scan) else { return };
    let screen = run(&mut terminal, "");
    assert_escaped(&screen.stdout);
    assert_eq!(screen.json()["local"]["labels"]["note"], text());
}

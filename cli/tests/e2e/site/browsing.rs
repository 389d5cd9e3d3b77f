//! The demo fleet, in Chromium.

use std::fs;

use serde_json::json;

use super::looks::{self, DESK, HEIGHT, PHONE, place_of, set_screen};
use crate::harness::{Browser, Up};

const PAGES: [(&str, &str); 23] = [
    ("", "Needs attention"),
    ("problems", "Xid 79"),
    ("findings", "DIMM_A1"),
    ("drift", "kube04"),
    ("lemons", "gpu06"),
    ("nodes?selector=pool=kube", "of 12 nodes"),
    ("nodes?selector=pool=kube&at=2d", "This is how it was"),
    ("nodes/gpu06", "PCIe root"),
    ("nodes/kube04?at=12h", "after the time shown"),
    ("nodes/gpu06/why?key=feature.node.kubernetes.io/gpu", "rule:gpu-dedicated"),
    ("classes", "hv01"),
    ("outliers", "hv07"),
    ("compare?first=hv07", "2.09"),
    ("gpus?name=gpu06", "H100"),
    ("map", "Each cell is a node"),
    ("map?colour=use", "Takes no work"),
    ("map?colour=pool", "hypervisors"),
    ("capacity?by=rack", "r6"),
    ("bindings?name=pretrain", "pretrain-3"),
    ("changes?since=1d", "put to work"),
    ("rules", "gpu-dedicated"),
    ("rules/rule/gpu-dedicated", "Nodes it acts on"),
    ("search?q=gpu", "Rules and specs"),
];

#[test]
fn every_page_reads_on_a_desk_and_a_phone_in_light_and_dark() {
    let Some(mut browser) = Browser::start() else { return };
    let up = Up::demo("");
    looks::check_all(&mut browser, &up.site, "demo", &PAGES);
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_phone_and_a_keyboard_come_to_what_matters_first() {
    let Some(mut browser) = Browser::start() else { return };
    let (up, screen) = (Up::demo(""), f64::from(HEIGHT));
    set_screen(&mut browser, PHONE, "light");
    browser.open(&up.site, "every machine is simulated");
    assert!(place_of(&mut browser, ".problems li")[0] < screen);
    browser.follow("a[href*='link=2.5']", "of 8 nodes");
    browser.fill("input[name=selector]", "muster/hardware-drift", "of 1 node");
    browser.follow("a[href='/nodes/kube04']", "BIOS 2.14 -> 2.19");
    assert!(place_of(&mut browser, ".problems li")[0] < screen / 2.0);
    assert!(place_of(&mut browser, "#timeline")[0] < 2.0 * screen);
    assert!(browser.tab_to("#timeline input") < 30);
    browser.enter("2d");
    browser.wait_for("This is how it was");

    browser.follow("a[href='/place']", "Nothing is bound");
    browser.follow("main button", "3 of 3 replicas fit");
    assert!(place_of(&mut browser, ".badge")[0] < screen / 2.0);
    browser.follow("main a[href^='/nodes/']", "Timeline");
    browser.evaluate("history.back()");
    browser.wait_for("3 of 3 replicas fit");
    looks::check(&mut browser, "placement");
    browser.fill(".look-up input[name=name]", "hv21", "Refuses it");
    looks::check(&mut browser, "verdicts");

    set_screen(&mut browser, DESK, "light");
    browser.fill("input[name=q]", "h100", "Models");
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_browser_signs_in_over_tls_and_loses_nothing_when_its_token_is_revoked() {
    let Some(mut browser) = Browser::start() else { return };
    let up = Up::demo("--secure");
    let admin = fs::read_to_string(up.data().join("demo-admin.token")).unwrap();
    let viewer = up.with_token(&admin, "token create alice --role viewer").ok();
    browser.open(&format!("{}nodes/hv21", up.site), "Sign in");
    looks::check(&mut browser, "sign-in");
    browser.fill("input[name=token]", viewer.trim(), "waiting for a DIMM");
    assert_eq!(browser.evaluate("document.cookie"), "");

    browser.follow("a[href='/place']", "Nothing is bound");
    up.with_token(&admin, "token revoke alice").ok();
    browser.tab_to("textarea");
    browser.evaluate("document.activeElement.select()");
    let manifest = "kind: Pod\nmetadata: {name: typed}\nspec: {containers: [{name: main}]}";
    browser.call("Input.insertText", json!({"text": manifest}));
    browser.follow("main button", "its token was revoked");
    assert_eq!(browser.evaluate("document.querySelector('textarea').value"), manifest);
    looks::check(&mut browser, "revoked");
    browser.fill("input[name=token]", admin.trim(), "Pod typed");

    browser.follow("header button", "An admin makes one");
}

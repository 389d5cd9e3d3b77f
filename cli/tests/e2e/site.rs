//! The site in Chromium, on the demo fleet. Screenshots are left in `target/tmp/site/`.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::harness::{Browser, Up};

/// The text whose contrast is below the 4.5 of WCAG's level AA.
const FAINT_TEXT: &str = r"(() => {
    const luminance = colour => {
        const [r, g, b] = colour.match(/[\d.]+/g).map(n => ((n / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const background = it => {
        const colour = getComputedStyle(it).backgroundColor;
        return colour.startsWith('rgba') ? background(it.parentElement) : colour;
    };
    return [...document.body.querySelectorAll('*')].filter(it => {
        const [a, b] = [getComputedStyle(it).color, background(it)].map(luminance);
        return it.innerText && Math.max(a / b, b / a) < 4.5;
    }).map(it => it.innerText);
})()";

fn check_looks(browser: &mut Browser, name: &str) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("site");
    fs::create_dir_all(&directory).unwrap();
    let mut backgrounds = Vec::new();
    for (scheme, width) in [("light", 390), ("dark", 1280), ("light", 1280)] {
        let screen =
            json!({"width": width, "height": 814, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", media);
        let shot = browser.call("Page.captureScreenshot", json!({}));
        let shot = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        fs::write(directory.join(format!("{name}-{scheme}-{width}.png")), shot).unwrap();

        assert_eq!(browser.evaluate(FAINT_TEXT), json!([]), "{name} in {scheme}");
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width, "{name}");
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[1], backgrounds[2]);
}

#[test]
fn every_page_is_reached_by_keyboard_and_reads_in_light_and_dark() {
    let Some(mut browser) = Browser::start() else { return };
    let up = Up::demo("");
    browser.open(&up.site, "every machine is simulated");
    check_looks(&mut browser, "fleet");

    browser.tab_to("a[href*='link=2.5']");
    browser.enter("");
    browser.wait_for("of 8 nodes");
    check_looks(&mut browser, "nodes");
    browser.tab_to("input[name=selector]");
    browser.enter("muster/hardware-drift");
    browser.wait_for("of 1 node");

    browser.tab_to("a[href='/nodes/kube04']");
    browser.enter("");
    browser.wait_for("BIOS 2.14 -> 2.19");
    check_looks(&mut browser, "node");

    browser.tab_to("a[href='/place']");
    browser.enter("");
    browser.wait_for("Nothing is bound");
    browser.tab_to("button");
    browser.enter("");
    browser.wait_for("3 of 3 replicas fit");
    check_looks(&mut browser, "placement");
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_browser_signs_in_and_out_over_tls() {
    let Some(mut browser) = Browser::start() else { return };
    let up = Up::demo("--secure");
    let token = fs::read_to_string(up.data().join("demo-admin.token")).unwrap();
    browser.open(&format!("{}nodes/hv21", up.site), "Sign in");
    check_looks(&mut browser, "sign-in");
    browser.tab_to("input[name=token]");
    browser.enter(token.trim());
    browser.wait_for("waiting for a DIMM");
    assert_eq!(browser.evaluate("document.cookie"), "");

    browser.tab_to("header button");
    browser.enter("");
    browser.wait_for("An admin makes one");
}

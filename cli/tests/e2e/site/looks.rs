//! How a page looks, on a desk and on a phone, in light and dark.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::harness::Browser;
use crate::harness::manual::top;

pub const PHONE: u32 = 390;
pub const DESK: u32 = 1280;
pub const HEIGHT: u32 = 814;
/// Where `.ci/run` installs it.
const AXE: &str = "target/axe/node_modules/axe-core/axe.min.js";
const SERIOUS_FAULTS: &str =
    "axe.run({preload: false, resultTypes: ['violations']}).then(it => it.violations
    .filter(fault => ['serious', 'critical'].includes(fault.impact))
    .map(fault => fault.nodes[0].html + fault.nodes[0].failureSummary))";
const CUT_OFF: &str = "[...document.querySelectorAll('html, .scroll, .card')]
    .filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.innerText.slice(0, 80))";

pub fn set_screen(browser: &mut Browser, width: u32, scheme: &str) {
    let screen = json!({"width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", screen);
    let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
    browser.call("Emulation.setEmulatedMedia", media);
}

/// Nothing runs off a phone's screen, and axe finds nothing serious in either layout or either scheme.
pub fn check(browser: &mut Browser, name: &str) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("site");
    fs::create_dir_all(&directory).unwrap();
    let axe = fs::read_to_string(top().join(AXE)).ok();
    match &axe {
        Some(script) => _ = browser.evaluate(script),
        None => muster_testing::skip(&format!("{AXE} is not installed")),
    }
    let mut backgrounds = Vec::new();
    for (width, scheme) in [(PHONE, "dark"), (DESK, "light")] {
        set_screen(browser, width, scheme);
        let shot = browser.call("Page.captureScreenshot", json!({"optimizeForSpeed": true}));
        let shot = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        fs::write(directory.join(format!("{name}-{scheme}-{width}.png")), shot).unwrap();

        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width, "{name}");
        if width == PHONE {
            assert_eq!(browser.evaluate(CUT_OFF), json!([]), "{name}");
        }
        if axe.is_some() {
            assert_eq!(browser.evaluate(SERIOUS_FAULTS), json!([]), "{name} at {width}");
        }
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
}

/// Opens and checks each page, which is a path and something that it says.
pub fn check_all(browser: &mut Browser, site: &str, fleet: &str, pages: &[(&str, &str)]) {
    for (path, phrase) in pages {
        browser.open(&format!("{site}{path}"), phrase);
        check(browser, &format!("{fleet}-{}", path.replace(|c: char| !c.is_alphanumeric(), "-")));
    }
}

/// The top and the height of the first element that the CSS `selector` matches.
pub fn place_of(browser: &mut Browser, selector: &str) -> [f64; 2] {
    let element = format!("document.querySelector({}).getBoundingClientRect()", json!(selector));
    ["top", "height"].map(|side| browser.evaluate(&format!("{element}.{side}")).as_f64().unwrap())
}

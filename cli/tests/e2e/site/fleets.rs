//! In Chromium: an empty fleet, a large one, and one with an alarm on two aggregators.

use serde_json::json;

use super::looks::{self, DESK, PHONE, place_of, set_screen};
use crate::harness::{Browser, Fleet, free_address};

const HEALTH_RULES: &str = include_str!("../../../../deploy/rules/health.yaml");
const LONG_NAME: &str = "gpu-h100-0042.rack-17.row-c.hall-2.frankfurt.ml.example.test";

fn site_and_flag() -> (String, String) {
    let address = free_address();
    (format!("http://{address}/"), format!("--http {address}"))
}

#[test]
fn an_empty_fleet_says_so_on_every_page() {
    let Some(mut browser) = Browser::start() else { return };
    let (site, flag) = site_and_flag();
    let mut fleet = Fleet::with_flags(&flag);
    fleet.aggregator.wait_for("the site is on");
    let pages = [
        ("", "No nodes yet"),
        ("problems", "Nothing is wrong"),
        ("nodes", "No nodes yet"),
        ("map", "No nodes yet"),
        ("capacity", "No nodes yet"),
        ("changes", "No changes found"),
        ("rules", "No rule or spec"),
        ("awaited", "No machine is awaited"),
        ("search?q=kube04", "Nothing matches"),
        ("place", "Nothing is bound"),
    ];
    looks::check_all(&mut browser, &site, "empty", &pages);
    browser.follow("main button", "0 of 3 replicas fit");
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn an_alarm_shows_on_both_aggregators_until_it_is_confirmed() {
    let Some(mut browser) = Browser::start() else { return };
    let [(first, flag), (second, other_flag)] = [(); 2].map(|()| site_and_flag());
    let names = ["a", "b", "c", "d", "e", "f", "g", LONG_NAME];
    let fleet = Fleet::of(&names);
    fleet.muster_with("apply -f - --yes", HEALTH_RULES).ok();
    let fault =
        json!({"check": "memory", "device": "A1", "severity": "critical", "message": "bad"});
    fleet.register(names, &json!({"health": {"findings": [fault]}}));
    let mut aggregators = [flag, other_flag].map(|flag| fleet.start_other_aggregator(&flag));
    aggregators.iter_mut().for_each(|it| it.wait_for("the site is on"));

    let (alarm, node) = ("muster alarm confirm", format!("nodes/{LONG_NAME}"));
    looks::check_all(&mut browser, &first, "alarm", &[("", alarm), ("map", alarm), (&node, alarm)]);
    looks::check_all(&mut browser, &second, "alarm", &[("problems", alarm), ("nodes", alarm)]);
    for (width, lines) in [(DESK, 1.0), (PHONE, 3.0)] {
        set_screen(&mut browser, width, "light");
        let [long, short] = [LONG_NAME, "a"]
            .map(|name| place_of(&mut browser, &format!("a[href='/nodes/{name}']"))[1]);
        assert!((long / short).round() <= lines, "{long} pixels at {width}");
    }

    browser.follow("a[href='/place']", "Nothing is bound");
    browser.follow("main button", "replicas fit");
    let shared = browser.evaluate("location.href").as_str().unwrap().replace(&second, &first);
    browser.open(&shared, "replicas fit");

    let name = fleet.muster("get alarms -o name").ok();
    fleet.muster(&format!("alarm confirm {name}")).ok();
    for site in [first, second] {
        browser.reload_until(&format!("{site}problems?kind=Alarm"), "No problem matches");
    }
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_large_fleets_map_has_racks_that_open() {
    let Some(mut browser) = Browser::start() else { return };
    let (site, flag) = site_and_flag();
    let mut fleet = Fleet::with_flags(&flag);
    fleet.aggregator.wait_for("the site is on");
    let names = Vec::from_iter((0..1040).map(|number| format!("n{number:04}")));
    fleet.register(&names, &json!({"system": {"os": "linux"}}));
    let rows = names.iter().enumerate().map(|(place, name)| format!("{name},r{}\n", place / 20));
    let table = format!("name,rack\n{}", String::from_iter(rows));
    fleet.muster_on(&[("racks.csv", &table)], "apply -f racks.csv").ok();
    fleet.muster("cordon n0045").ok();
    looks::check_all(&mut browser, &site, "large", &[("map", "Each cell is a rack")]);
    browser.follow("button.s2", "n0045");
}

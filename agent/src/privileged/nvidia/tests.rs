use std::fs;

use clap::Parser;

use super::{Options, examine};
use crate::health::{Exam, Trends};
use crate::host::{Look, Memory};
use crate::probes::nvml_tests::Server;

const INTERRUPTS: &str = "sys/bus/pci/devices/0000:01:00.0/msi_irqs";

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
}

fn findings(server: &Server, trends: &mut Trends) -> Vec<String> {
    let (look, options) =
        (Look::new(&server.host, Memory::default()), Arguments::parse_from([""]).options);
    let health = Exam::run(&look, trends, |exam| examine(exam, &options)).health;
    let found =
        health.findings.iter().map(|it| format!("{} {} {}", it.severity, it.check, it.device));
    found.chain(health.unknown.keys().map(|check| format!("unknown {check}"))).collect()
}

#[test]
fn a_busy_card_is_asked_about_its_memory_and_its_links() {
    let (server, trends) = (Server::new(), &mut Trends::default());
    assert_eq!(findings(&server, trends), [""; 0]);
    for (control, found) in [
        ("ecc", "critical gpu-ecc"),
        ("pending", "warning gpu-row-remap"),
        ("failed", "critical gpu-row-remap"),
        ("links-down", "critical gpu-nvlink"),
    ] {
        server.set(control, 2);
        assert_eq!(findings(&server, trends), [format!("{found} 0000:01:00.0")]);
        server.set(control, 0);
    }
    server.set("links-down", 18);
    server.set("mig", 1);
    assert_eq!(findings(&server, trends), [""; 0], "MIG switches the links off");
}

#[test]
fn an_idle_card_is_asked_once_and_keeps_what_was_found() {
    let (server, trends) = (Server::new(), &mut Trends::default());
    server.let_cards_idle();
    server.set("failed", 1);
    let found = findings(&server, trends);
    assert_eq!(found, ["critical gpu-row-remap 0000:01:00.0"]);

    // Starting the library would now fail, and show.
    server.set("init", 999);
    assert_eq!(findings(&server, trends), found);
    fs::create_dir(server.path(INTERRUPTS)).unwrap();
    let unknown = findings(&server, trends);
    assert!(unknown[0] == found[0] && unknown[1] == "unknown gpu-ecc", "{unknown:?}");
}

//! NFD's feature files.

use std::time::{Duration, SystemTime};

use muster_proto::v1::Inventory;

use crate::aggregator::Aggregator;
use crate::hardware::pairs;
use crate::machine::Machine;
use crate::process::{Agent, run};

const OURS: &str = "etc/muster/features.d";
const NFDS: &str = "etc/kubernetes/node-feature-discovery/features.d";

fn labels(inventory: &Inventory) -> String {
    pairs(&inventory.local.as_ref().unwrap().labels)
}

#[test]
fn directives() {
    let machine = Machine::small();
    let text = "# a comment\n  plain \nurl=a=b\nerased=1\n# +no-label\nerased=2\n\
        # +no-feature\n# +expiry-time=2001-01-01T00:00:00+02:00\nexpired\n\
        # +expiry-time=2999-01-01T00:00:00Z\nlabel-only\n# +expiry-time=tomorrow\nlast=\n";
    for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        machine.write(&format!("{OURS}/site"), saved);
        let inventory = machine.scan();
        assert_eq!(labels(&inventory), "label-only=true last= plain=true url=a=b");
        assert_eq!(pairs(&inventory.local.unwrap().features), "erased=2 last= plain=true url=a=b");
        let notes = inventory.probes.unwrap().notes.join("\n");
        assert!(notes.contains(r##"site: ignored "# +expiry-time=tomorrow""##), "{notes}");
    }
}

#[test]
fn damage_from_pasting_is_named() {
    let machine = Machine::small();
    for (line, cause) in [
        ("rack=“r7”", "typographic quotes"),
        ("rack=\u{a0}r7", "non-breaking space"),
        ("rack\tr7", "a tab"),
        ("\u{200b}rack=r7", "zero-width"),
        ("#\u{a0}+no-label", "one plain space"),
        ("#+expiry-time=2001-01-01T00:00:00Z", "one plain space"),
    ] {
        machine.write(&format!("{OURS}/site"), format!("# “Ours”\nrow=1\n{line}\n"));
        let notes = machine.scan().probes.unwrap().notes;
        let notes: Vec<_> = notes.iter().filter(|note| note.contains("site")).collect();
        assert!(matches!(notes[..], [only] if only.contains(cause)), "{line}: {notes:?}");
    }
}

#[test]
fn which_files_count_and_which_wins() {
    let machine = Machine::small();
    machine.files(NFDS, "a=rack=1\nrow=1\nroom=1|b=row=2|.hidden=no|directory/file=no");
    machine.write("elsewhere", "room=3\n");
    machine.link(&format!("{OURS}/a"), "elsewhere");
    machine.write(&format!("{OURS}/big"), "no\n".repeat(30_000));
    machine.write(&format!("{OURS}/utf-16"), b"\xff\xfen\0o\0");
    machine.fifo(&format!("{OURS}/pipe"));
    let inventory = machine.scan();
    assert_eq!(labels(&inventory), "rack=1 room=3 row=2");
    let notes = inventory.probes.unwrap().notes.join("\n");
    assert!(
        notes.contains("big: over 65536 bytes") && notes.contains("save it as UTF-8"),
        "{notes}"
    );
}

#[test]
fn a_new_file_and_its_expiry_need_no_poll() {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    let _agent = Agent::spawn(run(&machine, &aggregator.address).args(["--interval", "1h"]));
    aggregator.inventory();
    let file = format!("{OURS}/site");
    machine.write(&file, "rack=7\n");
    aggregator.inventory_when("the new directory's label", |found| labels(found) == "rack=7");

    let expiry = SystemTime::now() + Duration::from_millis(1500);
    let time = humantime::format_rfc3339_millis(expiry);
    machine.write(&file, format!("rack=8\n# +expiry-time={time}\nbrief\n"));
    aggregator.inventory_when("the expiry", |found| labels(found) == "rack=8");
    assert!(SystemTime::now() + Duration::from_millis(1) >= expiry);
    machine.remove(&file);
    aggregator.inventory_when("the removal", |found| labels(found).is_empty());
}

//! Forty machines arrive, are checked, and appear in the tools that the manual feeds.

use std::fs;

use serde_json::{Value, json};

use crate::harness::manual::{Desk, examples};
use crate::harness::{Background, Fleet, Machine, Slurm, eventually, free_address, peer, run};

const TAINT: &str = include_str!("../../../deploy/rules/spec-mismatch.yaml");
const SHORT_OF_A_GPU: usize = 17;
const WITH_OLD_FIRMWARE: usize = 23;

fn machine(number: usize) -> Machine {
    let mut machine = Machine::new().nic("eth0", 25_000).disk("nvme0n1", 1 << 40);
    for _ in 0..if number == SHORT_OF_A_GPU { 7 } else { 8 } {
        machine = machine.pci("0302", "10de", "2330");
    }
    let bios = if number == WITH_OLD_FIRMWARE { "2.9" } else { "2.14" };
    let serial = format!("SN{number:04}");
    for (file, value) in
        [("product_name", "{{ 6 * 7 }}"), ("bios_version", bios), ("product_serial", &serial)]
    {
        machine.write(&format!("sys/devices/virtual/dmi/id/{file}"), value);
    }
    machine.write("sys/block/nvme0n1/device/serial", format!("S4X{number:04}"));
    machine
}

#[test]
fn a_delivery() {
    let site = free_address();
    let fleet = Fleet::with_flags(&format!("--http {site}"));
    let desk = Desk::new(&fleet.address);
    let rows = (1..=40).map(|it| format!("GPU{it:02};r{};training\r\n", (it + 19) / 20));
    desk.write(
        "racks.csv",
        &format!("\u{feff}March delivery;;\r\n\r\nName;rack;pool\r\n{}", String::from_iter(rows)),
    );
    run(&mut desk.shell("muster apply -f racks.csv"), "").ok();
    assert_eq!(fleet.muster("get awaited -o name").ok().lines().count(), 40);

    let machines = Vec::from_iter((1..=40).map(machine));
    let join = |number: usize| fleet.join(&format!("gpu{number:02}"), &machines[number - 1]);
    let mut agents = vec![join(1)];
    let spec = fleet.muster("spec from gpu01 -l pool=training").ok();
    fleet.muster_with("apply -f -", &format!("{spec}---\n{TAINT}")).ok();
    assert!(fleet.muster("spec report").exits(3).stdout.contains("39 awaited"));
    agents.push(join(2));
    // Forty agents that poll five times a second would starve the other tests.
    fleet.muster("settings grace=1h").ok();
    (3..=40).for_each(|number| drop(join(number)));

    let short = fleet.sql("SELECT node, requirement, found FROM muster.spec_mismatches ORDER BY 1");
    assert_eq!(short, "gpu17|gpus|7\ngpu23|bios|bios_version 2.9");
    assert!(fleet.muster("spec report").exits(3).stdout.contains("40 machines: 38 met, 2 short"));
    let late = "SELECT count(*) FROM muster.changes WHERE subject = 'taint' AND cause = 'rules'";
    assert_eq!(fleet.sql(late), "0");

    for (machine, serial) in machines.iter().zip(["SPARE", "S4X0001"]) {
        machine.write("sys/block/nvme0n1/device/serial", serial);
        eventually("the disk is seen", || fleet.muster("get disks").ok().contains(serial));
    }
    assert!(fleet.muster("find S4X0001").ok().contains("disk S4X0001 moved from gpu01 to gpu02"));

    see_in_ansible(&desk);
    see_in_slurm(&fleet, &desk);
    see_in_prometheus(&fleet, &desk, &site);
    schedule_from_python(&fleet, &desk);
}

/// The manual's example for a tool.
fn example(tool: &str) -> String {
    examples("docs/tools.md", "sh").into_iter().find(|it| it.contains(tool)).unwrap()
}

fn see_in_ansible(desk: &Desk) {
    let Some(_) = peer("ansible-inventory") else { return };
    let shell = |script: &str| run(desk.shell(script).env("LC_ALL", "C.UTF-8"), "").ok();
    let printed = shell(&example("ansible"));
    let (graph, variables) = printed.split_at(printed.find('{').unwrap());
    assert_eq!(graph.matches("--gpu").count(), 20, "{graph}");
    let variables: Value = serde_json::from_str(variables).unwrap();
    assert_eq!(
        (&variables["muster_serial"], variables["muster_gpus"].as_array().unwrap().len()),
        (&json!("SN0001"), 8)
    );
    let model = shell(
        "ansible -i deploy/ansible/muster.sh gpu01 -c local -m debug -a 'msg={{muster_model}}'",
    );
    assert!(model.contains("{{ 6 * 7 }}"), "{model}");
}

fn see_in_slurm(fleet: &Fleet, desk: &Desk) {
    let script = example("slurm").replace("/etc/slurm", ".");
    let (export, sync) = script.split_once('\n').unwrap();
    desk.write("gres.conf", "# The site's own\n");
    run(&mut desk.shell(export), "").fails(1, &["gres.conf is not one that Muster wrote"]);
    fs::remove_file(desk.path().join("gres.conf")).unwrap();
    run(&mut desk.shell(export), "").ok();
    let Some(slurm) = Slurm::start(desk.path(), &examples("docs/tools.md", "ini")[0]) else {
        return;
    };
    let node = slurm.ask("scontrol show node gpu17");
    assert!(
        node.contains("Gres=gpu:h100:7") && node.contains("rack_r1") && node.contains("CPUTot=4"),
        "{node}"
    );
    assert!(slurm.ask("scontrol show topology gpu21").starts_with("SwitchName=r2 "));
    assert!(!slurm.daemon.stderr().to_lowercase().contains("gres"), "{}", slurm.daemon.stderr());

    let drained = || {
        run(desk.shell(sync).env("SLURM_CONF", slurm.configuration()), "").ok();
        slurm.ask("sinfo --noheader --Node --states=drain --format=%N:%E")
    };
    slurm.ask("scontrol update NodeName=gpu05,gpu23 State=DRAIN Reason=cabling");
    fleet.muster("cordon gpu05").ok();
    assert_eq!(drained(), "gpu05:cabling\ngpu17:muster: spec-mismatch\ngpu23:cabling\n");
    fleet.muster("uncordon gpu05").ok();
    fleet.muster("delete rule spec-mismatch").ok();
    assert_eq!(drained(), "gpu05:cabling\ngpu23:cabling\n");
}

/// The forty names lead nowhere, so one more node is scraped, at an aggregator's metrics.
fn see_in_prometheus(fleet: &Fleet, desk: &Desk, site: &str) {
    let Some(mut prometheus) = peer("curl").and(peer("prometheus")) else { return };
    let (exporter, address) = (free_address(), free_address());
    let _exporter = fleet.start_other_aggregator(&format!("--metrics {exporter}"));
    fleet.register(["probe"], &json!({"identity": {"ipAddresses": {"127.0.0.1": "eth0"}}}));
    fleet.muster("label node probe rack=r9 pool=probes").ok();
    let targets = run(
        peer("curl").unwrap().arg(format!("http://{site}/prometheus?selector=pool=training")),
        "",
    )
    .json();
    assert_eq!(targets, fleet.muster("export prometheus -l pool=training").json());
    assert_eq!(
        (targets.as_array().unwrap().len(), &targets[39]["targets"]),
        (40, &json!(["gpu40:9100"]))
    );

    let port = exporter.replace("127.0.0.1:", "");
    let jobs = examples("docs/tools.md", "yaml")[0]
        .replace("hub:7480", site)
        .replace("training", "probes");
    let jobs = jobs.replace("9100", &format!("{port}&network=127.0.0.0/8"));
    desk.write("prometheus.yml", &format!("global: {{scrape_interval: 1s}}\n{jobs}"));
    prometheus
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=samples"])
        .current_dir(desk.path());
    let _prometheus = Background::start(prometheus.arg(format!("--web.listen-address={address}")));
    eventually("it is scraped", || {
        let query = [
            &format!("http://{address}/api/v1/query"),
            "-d",
            r#"query=up{node="probe",rack="r9"}==1"#,
        ];
        run(peer("curl").unwrap().args(query), "").stdout.contains("\"value\"")
    });
}

fn schedule_from_python(fleet: &Fleet, desk: &Desk) {
    if peer("grpcurl").is_some() {
        let answer = run(&mut desk.shell(&example("read_mask")), "").json();
        let fields = Vec::from_iter(answer["nodes"][0].as_object().unwrap().keys());
        assert_eq!(fields, ["inventory", "name", "ready"]);
        assert_eq!(
            Vec::from_iter(answer["nodes"][0]["inventory"].as_object().unwrap().keys()),
            ["gpu"]
        );
    }
    fleet.muster("delete node probe --ignore-not-found").ok();
    if peer("protoc").and(peer("grpc_python_plugin")).is_some() {
        fleet.muster("bind --name busy --request cpu=2 --node gpu31").ok();
        assert_eq!(run(&mut desk.shell(&example("scheduler.py")), "").ok(), "gpu31\n");
        assert_eq!(fleet.sql("SELECT node FROM muster.bindings WHERE workload = 'web'"), "gpu31");
    }
}

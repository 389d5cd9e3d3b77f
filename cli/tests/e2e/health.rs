//! Sick parts, the breaker and holds, with the real agent and a real Alertmanager.

use muster_testing::Alertmanager;
use serde_json::json;

use crate::harness::{Fleet, Machine, eventually, on_terminal, run};

const RULES: &str = include_str!("../../../deploy/rules/health.yaml");
const COUNTS: &str = "sys/bus/pci/devices/0000:00:01.0/aer_dev_fatal";

#[test]
fn a_fatal_error_is_a_finding_a_taint_and_a_webhook_until_it_is_accepted() {
    let alertmanager = Alertmanager::start();
    let flag = alertmanager.as_ref().map(|it| format!("--alertmanager {}", it.url));
    let fleet = Fleet::with_flags(&flag.unwrap_or_default());
    let await_webhook = |status| {
        let is_called = |it: &Alertmanager| it.last_word("a", "pcie-fatal") == Some(status);
        eventually("the webhook is called", || alertmanager.iter().all(is_called));
    };
    fleet.muster_with("apply -f -", RULES).ok();
    let machine = Machine::new().nic("eth0", 1000);
    let _agent = fleet.join("a", &machine);
    assert_eq!(fleet.muster("get findings -o name").ok(), "");

    for count in 1..=2 {
        machine.write(COUNTS, format!("DLP {count}\nTOTAL_ERR_FATAL {count}"));
        eventually("it is found", || fleet.select("muster/hardware-fault") == "a");
        let node = fleet.node("a");
        assert_eq!(node["taints"][0]["effect"], "NoSchedule");
        assert_eq!(node["findings"][0]["device"], "0000:00:01.0");
        let plain = fleet.muster("accept a").exits(0);
        assert_eq!(plain.stdout, "node/a unchanged\n");
        assert!(plain.stderr.contains("add --check pcie-fatal"), "{}", plain.stderr);
        let trial = "accept a --check pcie-fatal --dry-run";
        for question in ["get findings", "describe node a", "history a", trial] {
            assert!(fleet.muster(question).ok().contains("fatal PCIe errors: DLP"), "{question}");
        }
        assert!(fleet.muster("place --request cpu=1").exits(3).stdout.contains("hardware-fault"));
        await_webhook(Alertmanager::FIRING);

        fleet.muster("accept a --device 0000:00:01.0").ok();
        fleet.muster("place --request cpu=1").ok();
        await_webhook(Alertmanager::RESOLVED);
    }
    assert!(fleet.muster("get lemons").ok().contains("0000:00:01.0"));
}

#[test]
fn an_alarm_says_how_to_let_held_taints_through() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let fleet = Fleet::of(&names);
    fleet.muster_with("apply -f -", RULES).ok();
    let finding = json!({"check": "site/driver", "severity": "critical", "message": "broken"});
    fleet.register(names, &json!({"health": {"findings": [finding]}}));
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.node_taints"), "5");

    let alarm = fleet.muster("get alarms -o name").ok();
    let command = format!("alarm confirm {}", alarm.trim());
    assert!(fleet.muster("get alarms").ok().contains(&format!("`muster {command}`")));
    fleet.muster(&format!("{command} --dry-run")).ok();
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.node_taints"), "5");
    fleet.muster(&command).ok();
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.node_taints"), "8");
    fleet.muster(&command).fails(1, &["not found"]);
}

#[test]
fn a_plain_uncordon_names_the_holds_that_remain() {
    let fleet = Fleet::of(&["a"]);
    fleet.muster("cordon a --reason 'new DIMMs'").ok();
    fleet.muster("cordon a --hold network --for 4h --reason 'switch upgrade'").ok();
    let holds = fleet.muster("get holds").ok();
    assert!(holds.contains("new DIMMs") && holds.contains("switch upgrade"), "{holds}");
    assert!(fleet.muster("get nodes -o wide").ok().contains("default,network"));

    let answer = fleet.muster("uncordon a").ok();
    assert!(answer.contains("still cordoned by network (") && answer.contains("switch upgrade"));
    assert_eq!(fleet.muster("uncordon a --hold network").ok(), "node/a uncordoned\n");
    fleet.muster("cordon a --hold ''").fails(2, &["--hold"]);
    fleet.muster("cordon a --for soon").fails(2, &["4h"]);
}

#[test]
fn evicting_from_many_nodes_asks_first_on_a_terminal() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    fleet.muster("settings confirm-above=2").ok();
    let count = || fleet.sql("SELECT count(*) FROM muster.node_taints");
    let line = format!("--server {} taint nodes --all out:NoExecute", fleet.address);
    for (answer, expected) in [("n\n", "0"), ("y\n", "3")] {
        let Some(mut terminal) = on_terminal(&line) else { return };
        assert!(run(&mut terminal, answer).stdout.contains("evicts the work on 3 nodes"));
        assert_eq!(count(), expected);
    }
    fleet.muster("taint nodes --all scripted:NoExecute").ok();
    assert_eq!(count(), "6");
}

#[test]
fn a_sick_gpu_is_one_problem() {
    let fleet = Fleet::start();
    let finding = json!({"check": "gpu-xid", "device": "0000:01:00.0", "severity": "critical"});
    for (name, error) in [("answers", ""), ("lost", "it cannot be opened")] {
        let gpu = json!({"devices": [{"address": "0000:01:00.0", "error": error}]});
        fleet.register([name], &json!({"gpu": gpu, "health": {"findings": [finding]}}));
        let kinds = fleet.muster(&format!("get problems {name} -o jsonpath={{.items[*].kind}}"));
        assert_eq!(kinds.ok(), "HardwareFault");
    }
}

#[test]
fn deleting_a_fenced_node_that_still_reports_asks_first_on_a_terminal() {
    let (fleet, machine) = (Fleet::start(), Machine::new());
    let _agents = ["a", "b"].map(|name| fleet.join(name, &machine));
    fleet.muster("cordon a").ok();
    fleet.muster("taint node b repair:NoSchedule").ok();
    let scripted = fleet.muster("delete node b").exits(0);
    assert!(scripted.stderr.contains("it will take work"), "{}", scripted.stderr);

    let line = format!("--server {} delete node a", fleet.address);
    let Some(mut terminal) = on_terminal(&line) else { return };
    assert!(run(&mut terminal, "n\n").stdout.contains("it will take work"));
    assert_eq!(fleet.node("a")["unschedulable"], true);
}

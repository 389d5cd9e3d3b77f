//! A month in the life of a small fleet, as calls to the API. The manual's examples use its names.

mod builds;
mod fabric;
mod machine;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use muster_proto::v1::{
    ApplyRulesRequest, BatchBindRequest, EditNodesRequest, ReportInventoryRequest,
};
use serde_json::{Value, json};

use self::fabric::Fabric;
use self::machine::Machine;
use crate::message;
use crate::parts::gpu_address;

const DAY: u64 = 24;
const OPERATOR: &str = "demo";
const RULES: [&str; 5] = [
    include_str!("../../../../deploy/rules/gpu-dedicated.yaml"),
    include_str!("../../../../deploy/rules/hardware-drift.yaml"),
    include_str!("../../../../deploy/rules/health.yaml"),
    include_str!("../../../../deploy/rules/storage-tiers.yaml"),
    include_str!("../../../../deploy/rules/virtualization.yaml"),
];

pub enum Call {
    Report(Box<ReportInventoryRequest>),
    Edit(EditNodesRequest),
    ApplyRules(ApplyRulesRequest),
    Bind(BatchBindRequest),
}

pub struct Step {
    /// How long ago it happened.
    pub age: Duration,
    pub actor: String,
    pub call: Call,
}

/// Oldest first. Steps of one age do not depend on each other.
pub fn story() -> Vec<Step> {
    let mut story = Story::default();
    let rules = json!({"manifest": RULES.join("\n---\n"), "options": {"confirm": true}});
    story.tell(33 * DAY, OPERATOR, Call::ApplyRules(message(rules)));
    story.build_fleet();

    // The towers move to a faster switch, a few at a time.
    for (number, days) in [(1, 26), (2, 26), (3, 19), (5, 12), (6, 12), (7, 5), (8, 5)] {
        story.change(days * DAY, &format!("kube{number:02}"), |it| it.link_mbps = 2500);
    }
    for number in (1..=12).filter(|number| *number != 4) {
        story.change(4 * DAY, &format!("kube{number:02}"), |it| it.bios = "2.19");
    }
    let workloads = json!({"manifest": include_str!("workloads.yaml")});
    story.tell(3 * DAY + 6, OPERATOR, Call::Bind(message(workloads)));

    story.change(3 * DAY, "hv21", |it| it.modules.retain(|slot| *slot != "B2"));
    story.edit(
        2 * DAY,
        json!({"names": ["hv21"], "unschedulable": true, "reason": "waiting for a DIMM"}),
    );
    // One card falls off the bus, is back after a reboot, and falls again.
    let fallen = json!({"check": "gpu-xid", "device": gpu_address(2), "severity": "critical", "slot": "3",
        "message": "Xid 79: the GPU has fallen off the bus"});
    for (hours, is_sick) in
        [(17 * DAY, true), (17 * DAY - 2, false), (6 * DAY, true), (6 * DAY - 1, false), (3, true)]
    {
        story.find(hours, "gpu06", Vec::from_iter(is_sick.then(|| fallen.clone())));
    }
    let noisy = json!({"check": "memory-correctable", "device": "DIMM_A1", "severity": "warning",
        "message": "10 or more correctable errors in 1day"});
    story.find(20, "hv30", vec![noisy]);
    story.edit(2, json!({"names": ["hv21"], "unschedulable": true, "hold": "firmware", "reason": "BIOS 2.19"}));
    story.change(30, "gpu03", |it| it.narrowed_slot = Some(5));
    story.change(26, "gpu07", |it| it.fabric.iter_mut().for_each(|it| it.stray_rail = Some(3)));
    story.change(14, "store04", |it| it.link_mbps = 1000);
    story.change(9, "kube04", |it| {
        (it.link_mbps, it.bios, it.first_disk_swaps) = (2500, "2.19", 1);
    });
    story.edit(6, json!({"names": ["hv12"], "labels": ["spare-"], "reason": "put to work"}));
    story.change(1, "kube04", |it| it.gpu_slots.truncate(1));
    story.change(1, "kube05", |it| (it.gpu_slots, it.moving_slot) = (vec![0], Some(0)));
    story.steps.sort_by_key(|step| Reverse(step.age));
    story.steps
}

fn trainer(rack: &str) -> Machine {
    Machine { fabric: Some(Fabric { rack: rack.into(), stray_rail: None }), ..builds::trainer() }
}

/// The inventory of a server with eight GPUs, and a NIC beside each.
pub fn gpu_server(name: &str, rack: &str) -> Value {
    Machine { name: name.into(), ..trainer(rack) }.inventory()
}

#[derive(Default)]
struct Story {
    machines: BTreeMap<String, Machine>,
    steps: Vec<Step>,
}

impl Story {
    fn build_fleet(&mut self) {
        let numbered = |prefix: &str, numbers: std::ops::RangeInclusive<u32>| {
            numbers.map(|number| format!("{prefix}{number:02}")).collect::<Vec<_>>()
        };
        let deliveries = [
            (32, "r1", "a", "kube", numbered("kube", 1..=12), builds::tower()),
            (32, "r1", "a", "general", vec!["epyc".into()], builds::epyc()),
            (32, "r2", "a", "hypervisors", numbered("hv", 1..=20), builds::hypervisor()),
            (32, "r3", "b", "hypervisors", numbered("hv", 21..=40), builds::hypervisor()),
            (32, "r3", "b", "hypervisors", numbered("hv", 41..=42), builds::old_hypervisor()),
            (32, "r4", "b", "storage", numbered("store", 1..=6), builds::store()),
            (21, "r5", "c", "training", numbered("gpu", 1..=4), trainer("r5")),
            (21, "r6", "c", "training", numbered("gpu", 5..=8), trainer("r6")),
            (15, "r6", "c", "inference", numbered("infer", 1..=5), builds::inference()),
            (8, "r4", "b", "general", numbered("arm", 1..=4), builds::arm()),
        ];
        for (days, rack, zone, pool, names, build) in deliveries {
            for name in &names {
                self.machines.insert(name.clone(), Machine { name: name.clone(), ..build.clone() });
                self.change(days * DAY, name, |it| match name.as_str() {
                    "kube04" => (it.gpu_slots, it.moving_slot) = (vec![0, 1], Some(1)),
                    "hv07" => it.bios = "2.09",
                    _ => {}
                });
            }
            let zone = format!("topology.kubernetes.io/zone={zone}");
            let labels =
                ["simulated=true", &format!("rack={rack}"), &format!("pool={pool}"), &zone];
            self.edit(
                days * DAY - 1,
                json!({"names": names, "labels": labels, "reason": "racked"}),
            );
        }
        self.edit(31 * DAY, json!({"names": ["hv12", "hv33"], "labels": ["spare=true"]}));
    }

    /// A machine's changes must be told in the order in which they happened.
    fn change(&mut self, hours_ago: u64, name: &str, change: impl FnOnce(&mut Machine)) {
        let machine = self.machines.get_mut(name).expect("the story has built this machine");
        change(machine);
        let report = message(json!({"name": name, "inventory": machine.inventory()}));
        self.tell(hours_ago, name, Call::Report(report));
    }

    fn find(&mut self, hours_ago: u64, name: &str, findings: Vec<Value>) {
        let report =
            message(json!({"name": name, "inventory": {"health": {"findings": findings}}}));
        self.tell(hours_ago, name, Call::Report(report));
    }

    fn edit(&mut self, hours_ago: u64, request: Value) {
        self.tell(hours_ago, OPERATOR, Call::Edit(message(request)));
    }

    fn tell(&mut self, hours_ago: u64, actor: &str, call: Call) {
        self.steps.push(Step {
            age: Duration::from_secs(hours_ago * 3600),
            actor: actor.into(),
            call,
        });
    }
}

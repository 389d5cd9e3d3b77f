//! The facts of the few nodes whose sections cannot be read one by one.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use muster_model::Derived;
use muster_parts::gpu;
use muster_parts::health::mark_sick_gpus;
use muster_parts::memory::lent_bytes;
use muster_proto::v1::{Health, Inventory};
use muster_rules::SectionFacts;

use super::Node;

/// Worked out when first asked for. A node is copied in order to change it, so a copy starts afresh.
#[derive(Default)]
pub struct JointFacts(OnceLock<Option<Box<Joint>>>);

impl Clone for JointFacts {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl JointFacts {
    pub(super) fn of(&self, node: &Node) -> Option<&Joint> {
        self.0.get_or_init(|| Joint::new(node).map(Box::new)).as_deref()
    }
}

pub(super) struct Joint {
    /// By the kind of the section whose own facts they replace.
    facts: Vec<(&'static str, SectionFacts)>,
    lent_memory_bytes: Option<u64>,
    second_paths: BTreeMap<String, String>,
    unusable_gpus: BTreeMap<String, Option<String>>,
}

impl Joint {
    fn new(node: &Node) -> Option<Self> {
        if !node.baseline.awaits_parts()
            && !node.findings.any_stands()
            && !node.sections.iter().any(|it| it.reading().joins_others)
        {
            return None;
        }
        let machine = node.machine();
        let [memory, cards, network, storage] =
            ["memory", "gpu", "network", "storage"].map(|kind| machine.section_inventory(kind));
        let mut joint = Inventory {
            memory: machine.joint_memory().cloned(),
            gpu: machine.joint_gpu(),
            network: network.network.clone(),
            storage: machine.joint_storage().cloned(),
            ..Inventory::default()
        };
        let findings: Vec<_> = node.findings.standing().collect();
        joint.gpu.iter_mut().for_each(|gpu| mark_sick_gpus(gpu, &findings));
        let health = (!findings.is_empty()).then(|| Health { findings, ..Health::default() });
        let mut second_paths = BTreeMap::new();
        if joint.storage != storage.storage {
            for disk in joint.storage.iter().flat_map(|storage| &storage.disks) {
                let others = disk.paths.iter().filter(|path| **path != disk.name);
                second_paths.extend(others.map(|path| (path.clone(), disk.name.clone())));
            }
        }
        let [alone, together] = [&cards, &joint].map(|it| it.gpu.iter().flat_map(|it| &it.devices));
        let unusable = alone.zip(together).filter(|(a, b)| gpu::is_usable(a) && !gpu::is_usable(b));
        let unusable_gpus = unusable.map(|(_, it)| (it.address.clone(), gpu::fault(it))).collect();
        let lent_memory_bytes = joint.memory.as_ref().map(lent_bytes).filter(|bytes| *bytes > 0);
        node.baseline.add_awaited(&mut joint);

        let versions = [
            ("memory", memory, Inventory { memory: joint.memory, ..Inventory::default() }),
            ("gpu", cards, Inventory { gpu: joint.gpu, ..Inventory::default() }),
            ("network", network, Inventory { network: joint.network, ..Inventory::default() }),
            ("storage", storage, Inventory { storage: joint.storage, ..Inventory::default() }),
            ("health", Inventory::default(), Inventory { health, ..Inventory::default() }),
        ];
        let changed = versions.into_iter().filter(|(_, alone, joint)| alone != joint);
        let facts: Vec<_> = changed.map(|(kind, _, it)| (kind, SectionFacts::new(&it))).collect();
        (!facts.is_empty()).then_some(Self {
            facts,
            lent_memory_bytes,
            second_paths,
            unusable_gpus,
        })
    }

    pub fn in_place_of(&self, kind: &str) -> Option<&SectionFacts> {
        self.facts.iter().find(|(own, _)| *own == kind).map(|(_, facts)| facts)
    }

    pub fn add_to(&self, derived: &mut Derived) {
        derived.lent_memory_bytes = self.lent_memory_bytes;
        derived.second_paths.clone_from(&self.second_paths);
        derived.unusable_gpus.clone_from(&self.unusable_gpus);
    }
}

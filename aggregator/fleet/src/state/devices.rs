//! A node's devices, which are read from its inventory only when someone asks for them.

use std::sync::{Arc, LazyLock, OnceLock, Weak};

use muster_devices::{Marks, SharedLayout, Supply};
use muster_hardware::Discovered;
use muster_model::SweptMap;
use muster_parts::health::is_critical;
use parking_lot::Mutex;

use super::Node;

/// A node is copied in order to change it, so a copy starts afresh.
#[derive(Default)]
pub struct Devices(OnceLock<Box<Found>>);

impl Clone for Devices {
    fn clone(&self) -> Self {
        Self::default()
    }
}

struct Found {
    discovered: Arc<Discovered>,
    marks: OnceLock<Vec<Marks>>,
}

impl Node {
    fn found(&self) -> &Found {
        self.devices
            .0
            .get_or_init(|| Found { discovered: self.discover(), marks: OnceLock::new() }.into())
    }

    /// Healthy nodes with the same sections share one reading of them.
    fn discover(&self) -> Arc<Discovered> {
        static KNOWN: LazyLock<Mutex<SweptMap<Vec<u64>, Weak<Discovered>>>> =
            LazyLock::new(Mutex::default);
        let faults: Vec<_> = self.findings.standing().filter(is_critical).collect();
        if !faults.is_empty() {
            return Discovered::new(&self.machine(), &faults).into();
        }
        let sections =
            self.sections.iter().filter(|it| Discovered::SECTIONS.contains(&&*it.id.kind));
        let key: Vec<_> = sections.map(|section| section.number).collect();
        let known = KNOWN.lock().get(&key).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let new = Arc::new(Discovered::new(&self.machine(), &[]));
            KNOWN.lock().swept(|it| it.strong_count() > 0).insert(key, Arc::downgrade(&new));
            new
        })
    }
}

impl Supply for Node {
    fn layout(&self) -> &SharedLayout {
        &self.found().discovered.layout
    }

    fn marks(&self) -> &[Marks] {
        let found = self.found();
        found.marks.get_or_init(|| found.discovered.marks(&self.machine()))
    }

    fn pool_name(&self, _: usize) -> &str {
        &self.name
    }
}

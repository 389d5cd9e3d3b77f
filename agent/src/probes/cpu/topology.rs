//! Sockets, cores, threads and caches of the CPUs that are online.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use muster_proto::v1::{Cpu, CpuCache};

use crate::host::{Dir, Fault, Look};
use crate::probes::word;

const CPUS: &str = "sys/devices/system/cpu";

/// A list such as "0-15,32-47".
pub struct CpuList(Vec<RangeInclusive<u32>>);

impl CpuList {
    pub fn parse(text: &str) -> Option<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        text.split_terminator(',').map(range).collect::<Option<_>>().map(Self)
    }

    fn parse_some(text: &str) -> Option<Self> {
        Self::parse(text).filter(|list| !list.0.is_empty())
    }

    fn contains(&self, cpu: u32) -> bool {
        self.0.iter().any(|range| range.contains(&cpu))
    }
}

pub fn describe(look: &Look, cpu: &mut Cpu) -> Result<(), Fault> {
    let cpus = online_cpus(look)?;
    if !look.still("the list of online CPUs", !cpus.is_empty())? {
        look.admit(&Fault::new(&format!("/{CPUS}"), "it lists no online CPU"));
        return Ok(());
    }
    let package = |dir: &Dir| dir.required("topology/physical_package_id", |id| id.parse().ok());
    let packages: Option<BTreeSet<i64>> = cpus.iter().map(|(_, dir)| package(dir)).collect();
    // Core ids repeat across packages and dies, so a core is known by its first thread.
    let core = |dir: &Dir| {
        let siblings = dir.required("topology/thread_siblings_list", CpuList::parse_some)?;
        Some(*siblings.0.first()?.start())
    };
    let cores: Option<BTreeSet<_>> = cpus.iter().map(|(_, dir)| core(dir)).collect();
    cpu.sockets = packages.map(|packages| packages.len() as u32);
    cpu.cores = cores.map(|cores| cores.len() as u32);
    cpu.threads = Some(cpus.len() as u32);
    cpu.multithreading = cpu.cores.map(|cores| cpus.len() as u32 > cores);
    cpu.caches = look.detail(|| caches(&cpus));
    Ok(())
}

fn online_cpus<'a>(look: &'a Look) -> Result<Vec<(u32, Dir<'a>)>, Fault> {
    let number = |name: &str| name.strip_prefix("cpu")?.parse::<u32>().ok();
    let online = look.root().parsed(&format!("{CPUS}/online"), CpuList::parse_some);
    let mut cpus = Vec::new();
    for dir in look.root().devices(CPUS, |name| number(name).is_some())? {
        let Some(number) = number(&dir.name) else { continue };
        let is_online = match &online {
            Some(online) => online.contains(number),
            None => dir.switch("online") != Some(false),
        };
        if is_online {
            cpus.push((number, dir));
        }
    }
    cpus.sort_by_key(|(number, _)| *number);
    Ok(cpus)
}

fn caches(cpus: &[(u32, Dir)]) -> Vec<CpuCache> {
    let mut totals: BTreeMap<(u32, String), (u64, u32)> = BTreeMap::new();
    // By index, the CPUs whose cache of that index is counted already.
    let mut counted: BTreeMap<String, Vec<CpuList>> = BTreeMap::new();
    for (number, cpu) in cpus {
        let Some(indexes) = cpu.dir("cache") else { continue };
        for index in indexes.names().into_iter().filter(|name| name.starts_with("index")) {
            let sharers = counted.entry(index.clone()).or_default();
            if sharers.iter().any(|list| list.contains(*number)) {
                continue;
            }
            let Some(cache) = indexes.dir(&index) else { continue };
            let (Some(level), Some(kind), Some(bytes), Some(shared_with)) = (
                cache.number("level"),
                cache.parsed("type", word),
                cache.parsed("size", kibibytes),
                cache.parsed("shared_cpu_list", CpuList::parse),
            ) else {
                continue;
            };
            sharers.push(shared_with);
            let (total, instances) = totals.entry((level, kind)).or_default();
            (*total, *instances) = (*total + bytes, *instances + 1);
        }
    }
    let cache = |((level, r#type), (total_bytes, instances))| CpuCache {
        level,
        r#type,
        total_bytes,
        instances,
    };
    totals.into_iter().map(cache).collect()
}

fn kibibytes(size: &str) -> Option<u64> {
    Some(u64::from(size.strip_suffix('K')?.parse::<u32>().ok()?) << 10)
}

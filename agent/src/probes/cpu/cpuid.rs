//! The CPUID instruction, executed or replayed from the output of `cpuid -r -1`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::Error;

pub const EAX: usize = 0;
pub const EBX: usize = 1;
pub const ECX: usize = 2;
pub const EDX: usize = 3;
pub const EXTENDED: u32 = 0x8000_0000;
pub const HYPERVISOR: u32 = 0x4000_0000;
const LARGEST_DUMP: u64 = 16 << 20;

/// The four registers, by leaf and subleaf.
type Leaves = BTreeMap<(u32, u32), [u32; 4]>;

pub struct CpuidDump(Leaves);

impl CpuidDump {
    /// Reads a file, or standard input for `-`.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let refuse = |reason: String| Error::Cpuid { path: path.into(), reason };
        let read = |file: &mut dyn Read| io::read_to_string(file.take(LARGEST_DUMP));
        let text = match path == Path::new("-") {
            true => read(&mut io::stdin()),
            false => File::open(path).and_then(|mut file| read(&mut file)),
        };
        Self::parse(&text.map_err(|error| refuse(error.to_string()))?).map_err(refuse)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut leaves = Leaves::new();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let line = line.trim();
            if line.starts_with("CPU") && !leaves.is_empty() {
                break;
            }
            if line.is_empty() || line.starts_with("CPU") || line.starts_with('#') {
                continue;
            }
            let (leaf, registers) = parse_line(line).ok_or_else(|| {
                format!("line {}: expected \"0xLEAF 0xSUBLEAF: eax=0x.. ebx=.. \"", index + 1)
            })?;
            leaves.insert(leaf, registers);
        }
        leaves.contains_key(&(0, 0)).then_some(Self(leaves)).ok_or("it has no leaf 0".into())
    }
}

fn parse_line(line: &str) -> Option<((u32, u32), [u32; 4])> {
    let mut words = line.split_whitespace();
    let mut hex = |prefix: &str| {
        u32::from_str_radix(words.next()?.strip_prefix(prefix)?.trim_end_matches(':'), 16).ok()
    };
    let leaf = (hex("0x")?, hex("0x")?);
    Some((leaf, [hex("eax=0x")?, hex("ebx=0x")?, hex("ecx=0x")?, hex("edx=0x")?]))
}

pub struct Cpuid {
    /// A hypervisor traps the instruction, so each leaf is executed once.
    leaves: RefCell<Leaves>,
    execute: fn(u32, u32) -> [u32; 4],
    /// XCR0: the register sets that the operating system has enabled.
    pub enabled_state: u64,
}

impl Cpuid {
    pub fn replay(dump: &CpuidDump) -> Self {
        let enabled_state = dump.0.get(&(0xd, 0)).map_or(0, |leaf| leaf[EAX].into());
        Self { leaves: dump.0.clone().into(), execute: |_, _| [0; 4], enabled_state }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn native() -> Option<Self> {
        None
    }

    /// Pins the calling thread, since the cores of a hybrid CPU answer differently.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    pub fn native() -> Option<Self> {
        use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};

        let execute = |leaf: u32, subleaf: u32| {
            let answer = raw_cpuid::cpuid!(leaf, subleaf);
            [answer.eax, answer.ebx, answer.ecx, answer.edx]
        };
        let mut cpuid = Self { leaves: RefCell::default(), execute, enabled_state: 0 };
        if cpuid.bit(7, 0, EDX, 15) {
            let (this_thread, mut first) = (nix::unistd::Pid::from_raw(0), CpuSet::new());
            let _ = sched_getaffinity(this_thread).and_then(|allowed| {
                let cpu = (0..CpuSet::count()).find(|cpu| allowed.is_set(*cpu) == Ok(true));
                first.set(cpu.unwrap_or(0))?;
                sched_setaffinity(this_thread, &first)
            });
            cpuid.leaves.take();
        }
        if cpuid.bit(1, 0, ECX, 27) {
            // SAFETY: OSXSAVE, just checked, means that the instruction is available.
            cpuid.enabled_state = unsafe { std::arch::x86_64::_xgetbv(0) };
        }
        Some(cpuid)
    }

    /// A leaf, or zeros if it is past the last one of its range.
    pub fn leaf(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        match leaf <= self.unchecked(leaf & 0xffff_0000, 0)[EAX] || leaf & 0xffff == 0 {
            true => self.unchecked(leaf, subleaf),
            false => [0; 4],
        }
    }

    fn unchecked(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let execute = || (self.execute)(leaf, subleaf);
        *self.leaves.borrow_mut().entry((leaf, subleaf)).or_insert_with(execute)
    }

    pub fn bit(&self, leaf: u32, subleaf: u32, register: usize, bit: u32) -> bool {
        self.leaf(leaf, subleaf)[register] >> bit & 1 == 1
    }

    /// The text that some registers of a leaf spell, up to a NUL.
    pub fn text(&self, leaf: u32, registers: &[usize]) -> String {
        let values = self.leaf(leaf, 0);
        let bytes = registers.iter().flat_map(|register| values[*register].to_le_bytes());
        bytes.take_while(|byte| *byte != 0).map(char::from).collect()
    }
}

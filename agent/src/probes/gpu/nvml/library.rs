//! NVIDIA's management library, loaded for the length of one inquiry: while it is open, the driver
//! cannot be unloaded nor a card be given to a virtual machine.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::path::Path;

use muster_proto::v1::GpuDevice;

use crate::host::tidy;

type Handle = *mut c_void;
type Status = c_int;

const SUCCESS: Status = 0;
const NOT_SUPPORTED: Status = 3;
const NO_PERMISSION: Status = 4;
const NOT_FOUND: Status = 6;
const INSUFFICIENT_POWER: Status = 8;
const DRIVER_NOT_LOADED: Status = 9;
const IRQ_ISSUE: Status = 11;
const GPU_IS_LOST: Status = 15;
const RESET_REQUIRED: Status = 16;
const VERSION_MISMATCH: Status = 18;
const GPU_NOT_FOUND: Status = 28;
const UNKNOWN: Status = 999;

/// `nvmlMemory_t`: total, free and used bytes.
type MemoryInfo = [u64; 3];

/// `nvmlGpuFabricInfo_t`.
#[derive(Default)]
#[repr(C)]
struct FabricInfo {
    cluster: [u8; 16],
    status: Status,
    clique: c_uint,
    state: u8,
}

impl FabricInfo {
    const NOT_SUPPORTED: u8 = 0;
    const COMPLETED: u8 = 3;

    /// A fabric that ends at the machine's own switches has no UUID.
    fn clique(&self) -> Option<String> {
        let hex = format!("{:032x}", u128::from_be_bytes(self.cluster));
        let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-");
        (self.state == Self::COMPLETED && self.status == SUCCESS && self.cluster != [0; 16])
            .then(|| format!("{uuid}.{}", self.clique))
    }
}

/// Which cards the library starts.
#[derive(Clone, Copy)]
pub enum Attach {
    All,
    WhenAsked,
}

pub struct Library(libloading::Library);

/// What the library tells of a card that it can open.
#[derive(Clone, Default)]
pub struct Facts {
    product: String,
    uuid: String,
    compute_capability: String,
    nvlink_clique: String,
    vbios: String,
    /// The card has yet to join its NVLink fabric.
    pub is_joining: bool,
    memory_bytes: Option<u64>,
}

impl Facts {
    pub fn add_to(&self, device: &mut GpuDevice, uuid: &mut String) {
        for (field, told) in [
            (&mut device.product, &self.product),
            (&mut device.compute_capability, &self.compute_capability),
            (&mut device.nvlink_clique, &self.nvlink_clique),
            (&mut device.vbios, &self.vbios),
            (uuid, &self.uuid),
        ] {
            if !told.is_empty() {
                field.clone_from(told);
            }
        }
        device.memory_bytes = self.memory_bytes.or(device.memory_bytes);
    }
}

/// How a card is doing.
pub struct CardHealth {
    /// Since its driver loaded or it was reset.
    pub uncorrectable_errors: Option<u64>,
    pub has_failed_remap: bool,
    pub has_pending_remap: bool,
    /// `None` if it has no NVLink, or MIG has switched them off.
    pub active_links: Option<u32>,
}

/// Calls a function of the library, given its C signature; `Ok(false)` if it does not apply.
macro_rules! call {
    ($library:expr, $name:literal($($argument:expr => $type:ty),*)) => {{
        // SAFETY: each use states the signature in nvml.h, and passes pointers to live buffers.
        let function = unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> Status>($name) };
        match function.map(|function| unsafe { function($($argument),*) }) {
            Ok(SUCCESS) => Ok(true),
            Ok(NOT_SUPPORTED) | Err(_) => Ok(false),
            Ok(status) => Err(Failure { function: $name, status }),
        }
    }};
}

impl Library {
    /// `None` if no library is there.
    pub fn start(path: &Path, attach: Attach) -> Option<Result<Self, Failure>> {
        const NO_ATTACH: c_uint = 2;
        // SAFETY: loading runs the library's initialisers, which the driver's vendor wrote.
        let library = unsafe { libloading::Library::new(path) }.ok()?;
        let started = match attach {
            Attach::All => call!(library, "nvmlInit_v2"()),
            Attach::WhenAsked => call!(library, "nvmlInitWithFlags"(NO_ATTACH => c_uint)),
        };
        Some(started.map(|_| Self(library)))
    }

    fn open(&self, address: &str) -> Result<Option<Handle>, Failure> {
        let address = CString::new(address).unwrap_or_default();
        let mut card: Handle = std::ptr::null_mut();
        let is_open = call!(self.0, "nvmlDeviceGetHandleByPciBusId_v2"(
            address.as_ptr() => *const c_char, &mut card => *mut Handle
        ))?;
        Ok(is_open.then_some(card))
    }

    /// `None` if the card cannot be opened.
    pub fn health(&self, address: &str) -> Option<CardHealth> {
        const UNCORRECTED: c_int = 1;
        const VOLATILE: c_int = 0;
        const MOST_LINKS: c_uint = 64;
        let (library, card) = (&self.0, self.open(address).ok()??);
        let mut errors = 0;
        let counted = call!(library, "nvmlDeviceGetTotalEccErrors"(
            card => Handle, UNCORRECTED => c_int, VOLATILE => c_int, &mut errors => *mut u64
        ));
        let [
            mut corrected,
            mut uncorrected,
            mut pending,
            mut failed,
            mut retiring,
            mut mig,
            mut next_mig,
        ] = [0; 7];
        let _ = call!(library, "nvmlDeviceGetRemappedRows"(
            card => Handle, &mut corrected => *mut c_uint, &mut uncorrected => *mut c_uint,
            &mut pending => *mut c_uint, &mut failed => *mut c_uint
        ));
        // Cards before Ampere retire pages instead.
        let _ = call!(library, "nvmlDeviceGetRetiredPagesPendingStatus"(card => Handle, &mut retiring => *mut c_uint));
        let _ = call!(library, "nvmlDeviceGetMigMode"(
            card => Handle, &mut mig => *mut c_uint, &mut next_mig => *mut c_uint
        ));
        let link_states = (0..MOST_LINKS).filter(|_| mig == 0).filter_map(|link| {
            let mut is_active = 0;
            let told = call!(library, "nvmlDeviceGetNvLinkState"(
                card => Handle, link => c_uint, &mut is_active => *mut c_uint
            ));
            matches!(told, Ok(true)).then_some(u32::from(is_active == 1))
        });
        Some(CardHealth {
            uncorrectable_errors: counted.ok().map(|_| errors),
            has_failed_remap: failed != 0,
            has_pending_remap: pending != 0 || retiring != 0,
            active_links: link_states.reduce(|sum, link| sum + link),
        })
    }

    pub fn describe(&self, address: &str) -> Result<Facts, Failure> {
        let (library, mut facts) = (&self.0, Facts::default());
        let Some(card) = self.open(address)? else { return Ok(facts) };
        let mut buffer = [0_u8; 96];
        let size = buffer.len() as c_uint;
        if call!(library, "nvmlDeviceGetName"(
            card => Handle, buffer.as_mut_ptr() => *mut u8, size => c_uint
        ))? {
            facts.product = text(&buffer);
        }
        if call!(library, "nvmlDeviceGetUUID"(
            card => Handle, buffer.as_mut_ptr() => *mut u8, size => c_uint
        ))? {
            facts.uuid = text(&buffer);
        }
        if let Ok(true) = call!(library, "nvmlDeviceGetVbiosVersion"(
            card => Handle, buffer.as_mut_ptr() => *mut u8, size => c_uint
        )) {
            facts.vbios = text(&buffer);
        }
        let (mut major, mut minor) = (0, 0);
        // This one may need CUDA's library too, so its failure says nothing of the card.
        if let Ok(true) = call!(library, "nvmlDeviceGetCudaComputeCapability"(
            card => Handle, &mut major => *mut c_int, &mut minor => *mut c_int
        )) {
            facts.compute_capability = format!("{major}.{minor}");
        }
        let mut fabric = FabricInfo::default();
        if let Ok(true) = call!(library, "nvmlDeviceGetGpuFabricInfo"(card => Handle, &mut fabric => *mut FabricInfo))
        {
            facts.nvlink_clique = fabric.clique().unwrap_or_default();
            facts.is_joining =
                ![FabricInfo::NOT_SUPPORTED, FabricInfo::COMPLETED].contains(&fabric.state);
        }
        let mut memory = MemoryInfo::default();
        match call!(library, "nvmlDeviceGetMemoryInfo"(
            card => Handle, &mut memory => *mut MemoryInfo
        )) {
            Ok(true) => facts.memory_bytes = Some(memory[0]),
            // In MIG mode the whole card's memory is told only to privileged callers.
            Ok(false) | Err(Failure { status: NO_PERMISSION, .. }) => {}
            Err(failure) => return Err(failure),
        }
        Ok(facts)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let _: Result<bool, Failure> = call!(self.0, "nvmlShutdown"());
    }
}

fn text(buffer: &[u8]) -> String {
    tidy(&CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy())
}

#[derive(Clone, Copy)]
pub struct Failure {
    function: &'static str,
    status: Status,
}

impl Failure {
    /// Whether one card is broken, rather than the means of asking about it.
    pub fn blames_card(self, does_another_work: bool) -> bool {
        match self.status {
            GPU_IS_LOST | RESET_REQUIRED => true,
            NOT_FOUND | INSUFFICIENT_POWER | IRQ_ISSUE | GPU_NOT_FOUND | UNKNOWN => {
                does_another_work
            }
            _ => false,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed: ", self.function)?;
        f.write_str(match self.status {
            NO_PERMISSION => "no permission to open /dev/nvidia*",
            NOT_FOUND | GPU_NOT_FOUND => "the driver does not list the GPU",
            INSUFFICIENT_POWER => "the GPU lacks power",
            IRQ_ISSUE => "the GPU's interrupts do not arrive",
            DRIVER_NOT_LOADED => "the driver is not loaded",
            GPU_IS_LOST => "the GPU has fallen off the bus",
            RESET_REQUIRED => "the GPU needs a reset",
            VERSION_MISMATCH => "the library and the driver differ in version",
            status => return write!(f, "error {status}"),
        })
    }
}

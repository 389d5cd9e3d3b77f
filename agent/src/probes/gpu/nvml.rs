//! NVIDIA's management library, loaded for the length of one probe: while it is open, the driver
//! cannot be unloaded nor a card be given to a virtual machine.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::path::Path;

use libloading::Library;
use muster_proto::v1::GpuDevice;

use crate::host::tidy;

type Handle = *mut c_void;
type Status = c_int;

const SUCCESS: Status = 0;
const NOT_SUPPORTED: Status = 3;
const NO_PERMISSION: Status = 4;
const GPU_IS_LOST: Status = 15;
const RESET_REQUIRED: Status = 16;

/// `nvmlMemory_t`: total, free and used bytes.
type MemoryInfo = [u64; 3];

pub struct Nvml {
    library: Library,
    started: Result<(), Failure>,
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

impl Nvml {
    /// `None` if the library is not installed.
    pub fn load(path: &Path) -> Option<Self> {
        // SAFETY: loading runs the library's initialisers, which the driver's vendor wrote.
        let library = unsafe { Library::new(path) }.ok()?;
        let started = call!(library, "nvmlInit_v2"()).map(drop);
        Some(Self { library, started })
    }

    /// Adds what the library knows of a card.
    pub fn describe(&self, device: &mut GpuDevice, uuid: &mut String) -> Result<(), Failure> {
        self.started?;
        let library = &self.library;
        let address = CString::new(device.address.as_str()).unwrap_or_default();
        let mut card: Handle = std::ptr::null_mut();
        if !call!(library, "nvmlDeviceGetHandleByPciBusId_v2"(
            address.as_ptr() => *const c_char, &mut card => *mut Handle
        ))? {
            return Ok(());
        }
        let mut buffer = [0_u8; 96];
        let size = buffer.len() as c_uint;
        if call!(library, "nvmlDeviceGetName"(
            card => Handle, buffer.as_mut_ptr() => *mut u8, size => c_uint
        ))? {
            device.product = text(&buffer);
        }
        if call!(library, "nvmlDeviceGetUUID"(
            card => Handle, buffer.as_mut_ptr() => *mut u8, size => c_uint
        ))? {
            *uuid = text(&buffer);
        }
        let (mut major, mut minor) = (0, 0);
        if call!(library, "nvmlDeviceGetCudaComputeCapability"(
            card => Handle, &mut major => *mut c_int, &mut minor => *mut c_int
        ))? {
            device.compute_capability = format!("{major}.{minor}");
        }
        let mut memory = MemoryInfo::default();
        match call!(library, "nvmlDeviceGetMemoryInfo"(
            card => Handle, &mut memory => *mut MemoryInfo
        )) {
            Ok(true) => device.memory_bytes = Some(memory[0]),
            // In MIG mode the whole card's memory is told only to privileged callers.
            Ok(false) | Err(Failure { status: NO_PERMISSION, .. }) => {}
            Err(failure) => return Err(failure),
        }
        Ok(())
    }
}

impl Drop for Nvml {
    fn drop(&mut self) {
        if self.started.is_ok() {
            let _: Result<bool, Failure> = call!(self.library, "nvmlShutdown"());
        }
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
    pub fn blames_card(self) -> bool {
        self.function != "nvmlInit_v2" && matches!(self.status, GPU_IS_LOST | RESET_REQUIRED)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed: ", self.function)?;
        f.write_str(match self.status {
            NO_PERMISSION => "no permission to open /dev/nvidia*",
            6 => "the driver does not list a GPU",
            9 => "the driver is not loaded",
            GPU_IS_LOST => "the GPU has fallen off the bus",
            RESET_REQUIRED => "the GPU needs a reset",
            18 => "the library and the driver differ in version",
            status => return write!(f, "error {status}"),
        })
    }
}

#[cfg(test)]
mod tests;

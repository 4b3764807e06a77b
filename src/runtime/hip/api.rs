//! The part of `hip_runtime_api.h` that we call, found in HIP's library at run time.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int, c_uint, c_void};
use std::path::Path;

use libloading::Library;

use crate::{Error, Result};

/// A `hipError_t`.
pub type Status = c_int;
/// A device address, or a handle to a module, a function or a stream.
pub type Pointer = *mut c_void;

pub const NO_DEVICE: Status = 100;
/// Values of `hipMemcpyKind`.
pub const HOST_TO_DEVICE: c_int = 1;
pub const DEVICE_TO_HOST: c_int = 2;
/// The `HIP_LAUNCH_PARAM_` markers in a launch's `extra` list.
pub const BUFFER_POINTER: Pointer = std::ptr::without_provenance_mut(1);
pub const BUFFER_SIZE: Pointer = std::ptr::without_provenance_mut(2);
pub const END: Pointer = std::ptr::without_provenance_mut(3);

/// `hipDeviceProp_tR0600`, whose layout is fixed by the suffix.
#[repr(C, align(8))]
pub struct Properties {
    before: [u8; 1160],
    /// The target ID, such as `gfx90a:sramecc+:xnack-`.
    pub gcn_arch_name: [u8; 256],
    after: [u8; 56],
}

impl Properties {
    pub const EMPTY: Self = Self { before: [0; _], gcn_arch_name: [0; _], after: [0; _] };
}

macro_rules! api {
    ($($name:ident($($parameter:ident: $ty:ty),* $(,)?) -> $result:ty;)*) => {
        #[expect(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter: $ty),*) -> $result,)*
        }

        impl Api {
            fn resolve(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of HIP's header.
                Ok(Self { $($name: unsafe { *library.get(stringify!($name))? },)* })
            }
        }
    };
}

api! {
    hipGetErrorString(status: Status) -> *const c_char;
    hipGetDeviceCount(count: *mut c_int) -> Status;
    hipGetDevicePropertiesR0600(properties: *mut Properties, device: c_int) -> Status;
    hipSetDevice(device: c_int) -> Status;
    hipDeviceSynchronize() -> Status;
    hipMalloc(address: *mut Pointer, bytes: usize) -> Status;
    hipFree(address: Pointer) -> Status;
    hipMemset(address: Pointer, byte: c_int, bytes: usize) -> Status;
    hipMemcpy(to: Pointer, from: *const c_void, bytes: usize, kind: c_int) -> Status;
    hipModuleLoadData(module: *mut Pointer, image: *const c_void) -> Status;
    hipModuleUnload(module: Pointer) -> Status;
    hipModuleGetFunction(function: *mut Pointer, module: Pointer, name: *const c_char) -> Status;
    hipModuleLaunchKernel(
        function: Pointer,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        dynamic_lds: c_uint, stream: Pointer, parameters: *mut Pointer, extra: *mut Pointer,
    ) -> Status;
}

/// Where the library may be: under `ROCM_PATH`, on the system's search path, or in ROCm's usual
/// folder. Only a development package installs the name with no version.
fn candidates() -> Vec<OsString> {
    if cfg!(windows) {
        return vec!["amdhip64_7.dll".into(), "amdhip64_6.dll".into()];
    }
    let chosen = std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    let folders = chosen.map(|root| Path::new(&root).join("lib")).into_iter();
    let names = ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"];
    let folders = folders.chain(["".into(), "/opt/rocm/lib".into()]);
    folders.flat_map(|folder| names.map(|name| folder.join(name).into())).collect()
}

fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).unwrap_or(error).to_string()
}

impl Api {
    /// Loads the first library that serves.
    pub fn find() -> Result<Self> {
        let mut failures = Vec::new();
        for path in candidates() {
            match Self::load(&path) {
                Ok(api) => return Ok(api),
                Err(error) => failures.push((Path::new(&path).exists(), error)),
            }
        }
        // A file that is there but does not load says more than one that is missing.
        let telling = failures.iter().position(|(exists, _)| *exists).unwrap_or(0);
        Err(failures.swap_remove(telling).1)
    }

    pub fn load(path: &OsStr) -> Result<Self> {
        let refuse = |error| {
            Error::new(format!("cannot load the HIP runtime: {}", cause(&error)))
                .with_help("install ROCm 6 or later, and set ROCM_PATH to its folder")
        };
        // SAFETY: HIP's initialisers ask nothing of the caller.
        let library = unsafe { Library::new(path) }.map_err(refuse)?;
        // HIP starts threads and registers exit handlers, so it can never be unloaded.
        Self::resolve(&std::mem::ManuallyDrop::new(library)).map_err(refuse)
    }

    /// Turns the status that `call` returned into a result.
    pub fn check(&self, call: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: HIP returns a static string for any status.
        let text = unsafe { CStr::from_ptr((self.hipGetErrorString)(status)) };
        Err(Error::new(format!("{call} failed: {} (HIP error {status})", text.to_string_lossy())))
    }
}

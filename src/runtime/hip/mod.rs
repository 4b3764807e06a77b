//! A GPU, through AMD's HIP runtime.
#![expect(unsafe_code)]

mod api;

use std::ffi::{CStr, CString, c_int};
use std::path::Path;
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use self::api::{Api, Pointer, Properties};
use super::driver::Driver;
use super::{Device, Launch, Statistics};
use crate::object::{ArgumentKind, Kernel, Object};
use crate::{Error, Result, Target};

/// Calls HIP and checks the status. Every pointer must be one that HIP gave, or be valid for what
/// the function reads or writes through it.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {{
        let api: &Api = $api;
        api.check(stringify!($name), unsafe { (api.$name)($($argument),*) })
    }};
}

impl Device {
    /// One of the GPUs that HIP finds. HIP is loaded now, so building needs no ROCm.
    pub fn hip(index: u32) -> Result<Self> {
        Hip::open(Api::find()?, index)
    }

    /// As [`Self::hip`], with the path of HIP's library.
    pub fn hip_from(library: impl AsRef<Path>, index: u32) -> Result<Self> {
        Hip::open(Api::load(library.as_ref().as_os_str())?, index)
    }
}

struct Hip {
    api: Api,
    index: c_int,
    target: Target,
    /// Each module's file, which HIP may read for as long as the module is loaded.
    files: FxHashMap<u64, Box<[u8]>>,
}

impl Hip {
    fn open(api: Api, index: u32) -> Result<Device> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        match unsafe { (api.hipGetDeviceCount)(&mut count) } {
            api::NO_DEVICE => count = 0,
            status => api.check("hipGetDeviceCount", status)?,
        }
        if count == 0 {
            return Err(Error::new("HIP finds no GPU")
                .with_help("check that `rocminfo` lists one; the device `sim` needs none"));
        }
        let index =
            c_int::try_from(index).ok().filter(|&index| index < count).ok_or_else(|| {
                Error::new(format!("there is no GPU {index}: HIP finds {count}, numbered from 0"))
            })?;
        let mut properties = Properties::EMPTY;
        call!(&api, hipGetDevicePropertiesR0600(&mut properties, index))?;
        let id = CStr::from_bytes_until_nul(&properties.gcn_arch_name).unwrap_or_default();
        let target = id.to_string_lossy().parse()?;
        Ok(Device::new(Self { api, index, target, files: FxHashMap::default() }, target))
    }

    /// HIP, with this GPU chosen. The choice belongs to a thread, and any thread may call.
    fn chosen(&self) -> Result<&Api> {
        call!(&self.api, hipSetDevice(self.index)).map(|()| &self.api)
    }
}

impl Driver for Hip {
    fn allocate(&mut self, bytes: usize) -> Result<u64> {
        // For no bytes HIP would give a null pointer.
        let (mut address, bytes) = (null_mut(), bytes.max(1));
        call!(self.chosen()?, hipMalloc(&mut address, bytes))?;
        call!(&self.api, hipMemset(address, 0, bytes))
            .inspect_err(|_| self.free(address as u64))?;
        Ok(address as u64)
    }

    fn free(&mut self, address: u64) {
        self.chosen().and_then(|api| call!(api, hipFree(address as Pointer))).ok();
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        let (to, from) = (address as Pointer, bytes.as_ptr().cast());
        call!(self.chosen()?, hipMemcpy(to, from, bytes.len(), api::HOST_TO_DEVICE))
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let (to, from) = (bytes.as_mut_ptr().cast(), address as Pointer);
        call!(self.chosen()?, hipMemcpy(to, from, bytes.len(), api::DEVICE_TO_HOST))
    }

    fn load(&mut self, file: &[u8], object: Object) -> Result<u64> {
        let (file, mut module) = (Box::<[u8]>::from(file), null_mut());
        call!(self.chosen()?, hipModuleLoadData(&mut module, file.as_ptr().cast())).map_err(
            |error| {
                let (code, gpu) = (object.target, self.target);
                error.with_help(format!("the code object is for {code}, and the GPU is {gpu}"))
            },
        )?;
        self.files.insert(module as u64, file);
        Ok(module as u64)
    }

    fn unload(&mut self, module: u64) {
        if self.chosen().and_then(|api| call!(api, hipModuleUnload(module as Pointer))).is_ok() {
            self.files.remove(&module);
        }
    }

    fn launch(
        &mut self,
        module: u64,
        kernel: &Kernel,
        launch: Launch,
        kernarg: &[u8],
    ) -> Result<Statistics> {
        let metadata = kernel.metadata.as_ref();
        let metadata = metadata.ok_or_else(|| Error::new("HIP needs the kernel's metadata"))?;
        // HIP would give such a parameter as many bytes as the pointer itself has.
        if metadata.arguments.iter().any(|a| matches!(a.kind, ArgumentKind::DynamicLds { .. })) {
            return Err(Error::new("HIP cannot pass a pointer to workgroup memory")
                .with_help("declare dynamic workgroup memory, and give its size with the launch"));
        }
        // HIP refuses an empty grid.
        if launch.grid.contains(&0) {
            return Ok(Statistics::default());
        }
        let name = CString::new(&*metadata.name).map_err(|_| Error::new("its name has a NUL"))?;
        let (api, mut function) = (self.chosen()?, null_mut());
        call!(api, hipModuleGetFunction(&mut function, module as Pointer, name.as_ptr()))?;

        // HIP takes the explicit arguments alone, and adds the hidden ones.
        let mut size = kernarg.len();
        let (bytes, size) = (kernarg.as_ptr().cast_mut().cast(), (&raw mut size).cast());
        let mut extra = [api::BUFFER_POINTER, bytes, api::BUFFER_SIZE, size, api::END];
        let Launch { grid: [gx, gy, gz], block: [bx, by, bz], dynamic_lds: lds } = launch;
        let (stream, list, extra) = (null_mut(), null_mut(), extra.as_mut_ptr());
        call!(
            api,
            hipModuleLaunchKernel(function, gx, gy, gz, bx, by, bz, lds, stream, list, extra)
        )?;
        call!(api, hipDeviceSynchronize())?;
        Ok(Statistics::default())
    }
}

//! Loads code objects on a device and launches their kernels.
//!
//! A [`Device`] owns memory and runs kernels. [`Buffer`]s and [`Module`]s keep their device alive
//! and free themselves, and all of them can be shared between threads.

mod arguments;
mod buffer;
mod driver;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use arguments::Argument;
pub use buffer::{Buffer, Plain};
use driver::{Driver, Simulator};

use crate::object::{self, Object};
pub use crate::sim::{Launch, Statistics};
use crate::{Error, Result, sim};

/// Something that runs kernels.
#[derive(Clone)]
pub struct Device(Arc<Mutex<dyn Driver>>);

impl Default for Device {
    fn default() -> Self {
        Self::simulator()
    }
}

impl Device {
    /// The simulator, which runs code for any target.
    pub fn simulator() -> Self {
        Self::simulator_with(sim::Options::default())
    }

    /// The simulator, with other checks or limits.
    pub fn simulator_with(options: sim::Options) -> Self {
        Self(Arc::new(Mutex::new(Simulator::new(options))))
    }

    fn driver(&self) -> MutexGuard<'_, dyn Driver + 'static> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Loads the bytes of a code object.
    pub fn load(&self, code_object: &[u8]) -> Result<Module> {
        let object = Object::read(code_object)?;
        let kernels = object.kernels.clone();
        let handle = self.driver().load(code_object, object)?;
        Ok(Module(Arc::new(Loaded { device: self.clone(), handle, kernels })))
    }
}

struct Loaded {
    device: Device,
    handle: u64,
    kernels: Vec<object::Kernel>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.device.driver().unload(self.handle);
    }
}

/// A code object on a device.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

impl Module {
    /// The names of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0.kernels.iter().map(|kernel| kernel.name.as_str())
    }

    /// One of its kernels.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let index = self.kernel_names().position(|other| other == name).ok_or_else(|| {
            let names: Vec<_> = self.kernel_names().map(|name| format!("`{name}`")).collect();
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            Error::new(format!("there is no kernel `{name}`"))
                .with_help(format!("the code object has {known}"))
        })?;
        Ok(Kernel { module: self.clone(), index })
    }
}

/// A kernel that can be launched.
#[derive(Clone)]
pub struct Kernel {
    module: Module,
    index: usize,
}

impl Kernel {
    /// What the code object says of it: its target, descriptor and metadata.
    pub fn description(&self) -> &object::Kernel {
        &self.module.0.kernels[self.index]
    }

    /// Runs it to its end, after checking the shape and the arguments against its metadata.
    pub fn launch(&self, mut launch: Launch, arguments: &[Argument]) -> Result<Statistics> {
        let (Loaded { device, handle, .. }, kernel) = (&*self.module.0, self.description());
        let kernarg = arguments::check_shape(kernel, &launch)
            .and_then(|()| arguments::pack(kernel, device, arguments, &mut launch))
            .map_err(|error| error.in_function(&kernel.name))?;
        device.driver().launch(*handle, kernel, launch, kernarg)
    }
}

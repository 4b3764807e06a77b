//! Loads code objects on a device and launches their kernels.
//!
//! A [`Device`] owns memory and runs kernels. [`Buffer`]s and [`Module`]s keep their device alive
//! and free themselves, and all of them can be shared between threads. A device does one
//! thing at a time, so give each thread a simulator of its own to run kernels in parallel.
//!
//! ```
//! use wavelift::runtime::{Device, Launch};
//! use wavelift::{Compiler, Options};
//!
//! let text = "kernel %scale(data: ptr.global, by: f32) {
//!     i = workitem_id.x
//!     x = load.f32 data[i]
//!     y = fmul x, by
//!     store y, data[i]
//!     return
//! }";
//! let device = Device::simulator();
//! let object = Compiler::new().compile_text(text, &Options::new(device.target()))?;
//! let kernel = device.load(&object.bytes)?.kernel("scale")?;
//! let data = device.upload(&[1f32, 2.0, 3.0])?;
//! kernel.launch(Launch::linear(1, 3), &[data.arg(), 10f32.into()])?;
//! assert_eq!(data.download()?, [10.0, 20.0, 30.0]);
//!
//! let error = kernel.launch(Launch::linear(1, 3), &[data.arg(), 10f64.into()]).unwrap_err();
//! assert!(error.message.ends_with("must have 4 bytes, not 8"));
//! # Ok::<(), wavelift::Error>(())
//! ```

mod arguments;
mod buffer;
mod driver;
#[cfg(feature = "hip")]
mod hip;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use arguments::Argument;
pub use buffer::{Buffer, Plain};
use driver::{Driver, Simulator};

use crate::object::{self, Object};
pub use crate::sim::{Launch, Statistics};
use crate::{Error, Result, Target, sim};

/// Something that runs kernels. Its clones share its memory.
#[derive(Clone)]
pub struct Device {
    driver: Arc<Mutex<dyn Driver>>,
    target: Target,
}

impl Default for Device {
    fn default() -> Self {
        Self::simulator()
    }
}

impl Device {
    /// A device by name: `sim`, `sim:TARGET`, `hip` or `hip:INDEX`.
    ///
    /// ```
    /// let device = wavelift::runtime::Device::open("sim:gfx942")?;
    /// assert_eq!(device.target().wave_size(), 64);
    /// # Ok::<(), wavelift::Error>(())
    /// ```
    pub fn open(name: &str) -> Result<Self> {
        let lowered = name.trim().to_lowercase();
        match lowered.split_once(':').unwrap_or((&lowered, "")) {
            ("sim", "") => Ok(Self::simulator()),
            ("sim", target) => Ok(Self { target: target.parse()?, ..Self::simulator() }),
            #[cfg(feature = "hip")]
            ("hip", "") => Self::hip(0),
            #[cfg(feature = "hip")]
            ("hip", index) if let Ok(index) = index.parse() => Self::hip(index),
            #[cfg(not(feature = "hip"))]
            ("hip", _) => Err(Error::new("running on a GPU needs the `hip` feature")),
            _ => Err(Error::new(format!("there is no device `{name}`"))
                .with_help("the devices are `sim`, `sim:TARGET`, `hip` and `hip:INDEX`")),
        }
    }

    /// The simulator. It runs code for any target, and suggests gfx1100.
    pub fn simulator() -> Self {
        Self::simulator_with(sim::Options::default())
    }

    /// The simulator, with other checks or limits.
    pub fn simulator_with(options: sim::Options) -> Self {
        let target = "gfx1100".parse().expect("it is in the table of processors");
        Self::new(Simulator::new(options), target)
    }

    fn new(driver: impl Driver + 'static, target: Target) -> Self {
        Self { driver: Arc::new(Mutex::new(driver)), target }
    }

    /// What to compile for.
    pub fn target(&self) -> Target {
        self.target
    }

    fn driver(&self) -> MutexGuard<'_, dyn Driver + 'static> {
        self.driver.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Runs it to its end, after checking the shape and the arguments against its metadata, which
    /// gives their number and sizes and says which are pointers.
    ///
    /// The simulator stops at an access outside a buffer, and counts what ran. A GPU does neither.
    pub fn launch(&self, mut launch: Launch, arguments: &[Argument]) -> Result<Statistics> {
        let kernel = self.description();
        let packed = arguments::pack(kernel, &self.module.0.device, arguments, &mut launch);
        self.launch_packed(launch, &packed.map_err(|error| error.in_function(&kernel.name))?)
    }

    /// As [`Self::launch`], with the arguments laid out as a C structure of them would be.
    pub fn launch_packed(&self, launch: Launch, arguments: &[u8]) -> Result<Statistics> {
        let (Loaded { device, handle, .. }, kernel) = (&*self.module.0, self.description());
        arguments::check_shape(kernel, &launch)
            .and_then(|()| arguments::without_padding(kernel, arguments))
            .and_then(|arguments| device.driver().launch(*handle, kernel, launch, arguments))
            .map_err(|error| error.in_function(&kernel.name))
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;

//! What a kind of device must provide, and the simulator's side of it.

use rustc_hash::FxHashMap;

use crate::object::{Kernel, Object};
use crate::sim::{self, Launch, Memory, Options, Program, Statistics};
use crate::{Error, Result};

/// The calls that the runtime makes on a device. Sizes and arguments have been checked.
pub trait Driver: Send {
    /// Returns the address of new memory that holds zeros.
    fn allocate(&mut self, bytes: usize) -> Result<u64>;
    fn free(&mut self, address: u64);
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()>;
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()>;
    /// Loads a code object, given as its file and as read from that, and returns a handle.
    fn load(&mut self, file: &[u8], object: Object) -> Result<u64>;
    fn unload(&mut self, module: u64);
    /// Runs a kernel to its end. `kernarg` holds the explicit arguments.
    fn launch(
        &mut self,
        module: u64,
        kernel: &Kernel,
        launch: Launch,
        kernarg: &[u8],
    ) -> Result<Statistics>;
}

pub struct Simulator {
    options: Options,
    memory: Memory,
    /// By the address that each is loaded at.
    programs: FxHashMap<u64, Program>,
}

impl Simulator {
    pub fn new(options: Options) -> Self {
        Self { options, memory: Memory::default(), programs: FxHashMap::default() }
    }
}

fn unknown(address: u64) -> Error {
    Error::new(format!("the device has nothing at {address:#x}"))
}

impl Driver for Simulator {
    fn allocate(&mut self, bytes: usize) -> Result<u64> {
        if u32::try_from(bytes).is_err() {
            return Err(Error::new("a buffer on the simulator must be smaller than 4 GiB"));
        }
        self.memory.allocate(vec![0; bytes], "a buffer")
    }

    fn free(&mut self, address: u64) {
        self.memory.release(address);
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory
            .bytes_mut(address, bytes.len())
            .ok_or_else(|| unknown(address))?
            .copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let held = self.memory.bytes(address, bytes.len()).ok_or_else(|| unknown(address))?;
        bytes.copy_from_slice(held);
        Ok(())
    }

    fn load(&mut self, _file: &[u8], object: Object) -> Result<u64> {
        let program = Program::load(object, &mut self.memory)?;
        let base = program.base();
        self.programs.insert(base, program);
        Ok(base)
    }

    fn unload(&mut self, module: u64) {
        self.programs.remove(&module);
        self.memory.release(module);
    }

    fn launch(
        &mut self,
        module: u64,
        kernel: &Kernel,
        launch: Launch,
        kernarg: &[u8],
    ) -> Result<Statistics> {
        let program = self.programs.get(&module).ok_or_else(|| unknown(module))?;
        sim::launch(program, kernel, launch, kernarg.to_vec(), &mut self.memory, &self.options)
    }
}

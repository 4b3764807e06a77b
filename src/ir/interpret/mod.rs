//! The reference interpreter, which defines what a module means.
//!
//! It runs a wave at a time, with the lanes in step, and follows for each value whether the
//! language fixes it ([`Certainty`]). It does not look for races.
//!
//! ```
//! use wavelift::ir::interpret::{Interpreter, Launch};
//!
//! let mut module = wavelift::ir::Module::default();
//! let text = "kernel %squares(out: ptr.global) {
//!     i = workitem_id.x
//!     square = imul i, i
//!     byte = ireduce.i8 square
//!     store byte, out[i]
//!     return
//! }";
//! wavelift::ir::parse(text, &mut module)?;
//! let mut interpreter = Interpreter::new(&module, "gfx1100".parse()?)?;
//! let out = interpreter.allocate(&[0; 4]);
//! let launch = Launch { workgroup_size: [4, 1, 1], ..Launch::default() };
//! interpreter.run("squares", &launch, &[&out.to_le_bytes()])?;
//! assert_eq!(interpreter.read(out)?.bytes, [0, 1, 4, 9]);
//! # Ok::<(), wavelift::Error>(())
//! ```

mod control;
mod data;
mod lanes;
mod memory;
mod operations;
mod resources;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use self::control::{Status, Step, Wave};
pub use self::data::{Certainty, Data};
use self::memory::Space;
use super::cfg::Cfg;
use super::loops::Loops;
use super::{AddressSpace, FuncRef, Function, FunctionKind, Global, Module, Symbol, Type};
use crate::object::Hidden;
use crate::{Error, Result, Target};

/// Where global memory and the addresses of functions start.
const GLOBAL_BASE: u64 = 0x7000_0000_0000;
const FUNCTION_BASE: u64 = 0x6000_0000_0000;
/// More workgroup memory than any target has.
const WORKGROUP_BYTES: u64 = 1 << 20;
/// The instructions that a wave runs before the next has a turn, so that one can wait for another.
const TURN: u32 = 4096;

/// The shape of a dispatch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Workgroups along each axis.
    pub workgroups: [u32; 3],
    /// Work-items along each axis of a workgroup.
    pub workgroup_size: [u32; 3],
    /// The size of the dynamic workgroup variables.
    pub dynamic_bytes: u32,
    /// The most instructions that all waves together may run.
    pub step_limit: u64,
}

impl Default for Launch {
    fn default() -> Self {
        Self {
            workgroups: [1; 3],
            workgroup_size: [1; 3],
            dynamic_bytes: 0,
            step_limit: 10_000_000,
        }
    }
}

/// A module with its global memory, which lasts from one run to the next.
pub struct Interpreter<'m> {
    module: &'m Module,
    /// It gives the wave size, and the layouts of descriptors and matrices.
    target: Target,
    loops: PrimaryMap<FuncRef, Loops>,
    addresses: SecondaryMap<Global, u64>,
    global: Space,
    workgroup: Space,
}

/// What every wave of a dispatch can ask about.
struct Dispatch {
    launch: Launch,
    workgroup_id: [u32; 3],
    arguments: u64,
    hidden_arguments: u64,
    packet: u64,
    steps: u64,
}

impl<'m> Interpreter<'m> {
    /// Verifies the module, and gives its variables their initial values.
    pub fn new(module: &'m Module, target: Target) -> Result<Self> {
        super::verify(module)?;
        let target = module.wave_size.map_or(Ok(target), |lanes| target.with_wave_size(lanes))?;
        let mut cfg = Cfg::default();
        let loops = module.functions.values().map(|func| {
            let mut loops = Loops::default();
            cfg.compute(func);
            loops.compute(&cfg);
            loops
        });
        let mut this = Self {
            module,
            target,
            loops: loops.collect(),
            addresses: SecondaryMap::new(),
            global: Space::new(GLOBAL_BASE),
            workgroup: Space::new(0),
        };
        let lasting =
            || module.globals.iter().filter(|entry| entry.1.space != AddressSpace::Workgroup);
        for (global, declared) in lasting() {
            let mut bytes = declared.initializer.clone();
            bytes.resize(declared.bytes as usize, 0);
            this.addresses[global] = this.global.allocate(Data::exact(bytes), declared.align);
        }
        for (global, declared) in lasting() {
            for relocation in &declared.relocations {
                let address =
                    this.address_of(relocation.symbol).wrapping_add_signed(relocation.addend);
                let at = this.addresses[global] + relocation.offset;
                this.global.write(at, &Data::exact(address.to_le_bytes()))?;
            }
        }
        Ok(this)
    }

    /// The target, with the wave size that the module asks for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Adds a buffer with these bytes to global memory, and returns its address.
    pub fn allocate(&mut self, bytes: &[u8]) -> u64 {
        self.global.allocate(Data::exact(bytes), 8)
    }

    /// The contents of the buffer or variable that holds an address.
    pub fn read(&self, address: u64) -> Result<&Data> {
        self.global.object(address)
    }

    /// The address of a function, or of a variable in global memory.
    pub fn address_of(&self, symbol: Symbol) -> u64 {
        match symbol {
            Symbol::Global(global) => self.addresses[global],
            Symbol::Function(function) => FUNCTION_BASE + u64::from(function.as_u32()) * 256,
        }
    }

    /// Runs a kernel on the bytes of its arguments. For a pointer to workgroup memory, they give
    /// the size of the memory that it is to point to.
    pub fn run(&mut self, kernel: &str, launch: &Launch, arguments: &[&[u8]]) -> Result<()> {
        let mut functions = self.module.functions.iter();
        let (function, func) = functions
            .find(|(_, func)| func.name == kernel && func.attributes.kind == FunctionKind::Kernel)
            .ok_or_else(|| Error::new(format!("there is no kernel `{kernel}`")))?;
        let mark = self.global.len();
        let result = self.dispatch(function, launch, arguments);
        self.global.truncate(mark);
        result.map_err(|error| error.at_line(func.location).in_function(kernel))
    }

    fn dispatch(&mut self, kernel: FuncRef, launch: &Launch, arguments: &[&[u8]]) -> Result<()> {
        let func = &self.module.functions[kernel];
        check_launch(func, launch)?;
        self.workgroup = Space::new(0);
        let dynamic = self.reserve(launch.dynamic_bytes.into(), 8)?;
        for (global, declared) in &self.module.globals {
            if declared.space == AddressSpace::Workgroup {
                let fixed =
                    (!declared.dynamic).then(|| self.reserve(declared.bytes, declared.align));
                self.addresses[global] = fixed.unwrap_or(Ok(dynamic))?;
            }
        }
        let (mut dispatch, params) = self.pass_arguments(func, launch, arguments)?;
        let [x, y, z] = launch.workgroups;
        for id in (0..z).flat_map(|k| (0..y).flat_map(move |j| (0..x).map(move |i| [i, j, k]))) {
            dispatch.workgroup_id = id;
            self.workgroup.forget();
            self.run_workgroup(kernel, &mut dispatch, &params)?;
        }
        Ok(())
    }

    fn reserve(&mut self, bytes: u64, align: u8) -> Result<u64> {
        if self.workgroup.bytes() + bytes > WORKGROUP_BYTES {
            return Err(Error::new(format!("workgroup memory is over {WORKGROUP_BYTES} bytes")));
        }
        Ok(self.workgroup.allocate(Data::unspecified(bytes as usize), align))
    }

    /// Lays out the arguments and the dispatch packet, and returns each parameter's value too.
    fn pass_arguments(
        &mut self,
        func: &Function,
        launch: &Launch,
        arguments: &[&[u8]],
    ) -> Result<(Dispatch, Vec<Data>)> {
        let (given, taken) = (arguments.len(), func.parameters.len());
        if given != taken {
            return Err(Error::new(format!("the kernel takes {taken} arguments, not {given}")));
        }
        let (mut segment, mut params) = (Vec::new(), Vec::new());
        for (position, (&bytes, declared)) in arguments.iter().zip(&func.parameters).enumerate() {
            let ty = func[func.params(func.entry())[position]].ty;
            let size = declared.by_reference.unwrap_or(ty.bytes()) as usize;
            if bytes.len() != size {
                let (number, given) = (position + 1, bytes.len());
                return Err(Error::new(format!("argument {number} has {size} bytes, not {given}")));
            }
            let mut value = bytes.to_vec();
            if let (Type::PTR_WORKGROUP, Ok(size)) = (ty, bytes.try_into()) {
                let address = self.reserve(u32::from_le_bytes(size).into(), declared.align)?;
                value = (address as u32).to_le_bytes().into();
            }
            let align =
                declared.by_reference.map_or(size.next_power_of_two(), |_| 1 << declared.align);
            segment.resize(segment.len().next_multiple_of(align), 0);
            segment.extend(&value);
            let padding = if declared.by_reference.is_some() { 0 } else { align - size };
            segment.resize(segment.len() + padding, 0);
            if declared.by_reference.is_some() {
                value = self.allocate(bytes).to_le_bytes().into();
            }
            params.push(Data::exact(value));
        }
        segment.resize(segment.len().next_multiple_of(Hidden::BLOCK_ALIGN as usize), 0);
        let explicit = segment.len() as u64;
        segment.extend(hidden_arguments(launch));
        let arguments = self.allocate(&segment);
        let dispatch = Dispatch {
            launch: *launch,
            workgroup_id: [0; 3],
            arguments,
            hidden_arguments: arguments + explicit,
            packet: self.global.allocate(dispatch_packet(launch), 6),
            steps: 0,
        };
        Ok((dispatch, params))
    }

    fn run_workgroup(
        &mut self,
        kernel: FuncRef,
        dispatch: &mut Dispatch,
        params: &[Data],
    ) -> Result<()> {
        let (items, lanes) =
            (dispatch.launch.workgroup_size.iter().product(), self.target.wave_size());
        let mut waves = Vec::new();
        for first in (0..items).step_by(lanes as usize) {
            let mut wave = Wave::new(first, lanes);
            let active = u64::MAX >> (64 - lanes.min(items - first));
            Step::new(self, dispatch, &mut wave, kernel).launch(active, params)?;
            waves.push(wave);
        }
        while !waves.is_empty() {
            for wave in &mut waves {
                Step::new(self, dispatch, wave, kernel).run(TURN)?;
            }
            waves.retain(|wave| wave.status != Status::Finished);
            if waves.iter().all(|wave| wave.status == Status::AtBarrier) {
                waves.iter_mut().for_each(|wave| wave.status = Status::Running);
            }
        }
        Ok(())
    }
}

fn check_launch(func: &Function, launch: &Launch) -> Result<()> {
    let size = launch.workgroup_size;
    let (items, limit) =
        (size.into_iter().fold(1, u32::saturating_mul), func.attributes.workgroup_limit());
    let message = match func.attributes.workgroup_size {
        Some(exact) if exact != size => format!("the workgroup's size is {exact:?}, not {size:?}"),
        _ if items == 0 || items > limit => {
            format!("a workgroup has 1 to {limit} work-items, not {items}")
        }
        _ if launch.workgroups.contains(&0) => "a launch needs at least one workgroup".into(),
        _ => return Ok(()),
    };
    Err(Error::new(message))
}

/// The axes that the launch uses.
fn dimensions(launch: &Launch) -> u32 {
    (1..3)
        .rfind(|&axis| launch.workgroups[axis] > 1 || launch.workgroup_size[axis] > 1)
        .unwrap_or(0) as u32
        + 1
}

fn hidden_arguments(launch: &Launch) -> Vec<u8> {
    use Hidden::*;
    let mut block = vec![0; Hidden::BLOCK_SIZE as usize];
    let counts = [BlockCountX, BlockCountY, BlockCountZ].into_iter().zip(launch.workgroups);
    let sizes = [GroupSizeX, GroupSizeY, GroupSizeZ].into_iter().zip(launch.workgroup_size);
    let others = [(GridDims, dimensions(launch)), (DynamicLdsSize, launch.dynamic_bytes)];
    for (argument, value) in counts.chain(sizes).chain(others) {
        let size = argument.size() as usize;
        block[argument.offset() as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    block
}

/// An HSA kernel dispatch packet, of which only the shape of the grid is the same on every runtime.
fn dispatch_packet(launch: &Launch) -> Data {
    let mut packet = Data::unspecified(64);
    packet.put(2, &Data::exact((dimensions(launch) as u16).to_le_bytes()));
    for (axis, (size, count)) in
        launch.workgroup_size.into_iter().zip(launch.workgroups).enumerate()
    {
        packet.put(4 + 2 * axis, &Data::exact(size.to_le_bytes()));
        packet.put(12 + 4 * axis, &Data::exact(size.wrapping_mul(count).to_le_bytes()));
    }
    packet
}

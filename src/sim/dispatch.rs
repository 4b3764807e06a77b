//! Runs a grid: workgroups one after another, and the waves of each in turn.

use super::alu::Batch;
use super::execute::{Core, Workgroup};
use super::memory::{Memory, extend_with_poison};
use super::program::{Code, Program};
use super::registers::{FIRST_AGPR, FIRST_VGPR, REGISTERS, Registers};
use super::step::{Step, Traits};
use super::wave::{Status, Wave};
use super::{Launch, Options, Statistics, setup, trace};
use crate::isa::sgpr;
use crate::object::{DescriptorField as Field, Kernel};
use crate::target::Features;
use crate::{Error, Result, Target};

/// Instructions that a wave runs before the next has its turn, so that a spinning wave lets others
/// go on.
const QUANTUM: u32 = 4096;
/// The most scratch memory that a lane can have.
const MAX_SCRATCH: u32 = 1 << 18;

/// What is the same for all waves of a launch.
pub struct Context<'p> {
    pub options: &'p Options,
    pub target: Target,
    pub kernel: &'p Kernel,
    pub launch: Launch,
    /// The addresses of the first instruction, the arguments and the dispatch packet.
    pub entry: u64,
    pub kernarg: u64,
    pub packet: u64,
    /// Waves in a workgroup.
    pub waves: usize,
    /// The registers that a wave has, and the set of all others.
    pub sgprs: usize,
    pub vgprs: usize,
    pub agprs: usize,
    pub forbidden: Registers,
    pub lds_bytes: u32,
    /// For each lane.
    pub scratch_bytes: u32,
    pub workgroup_processor: bool,
    program: &'p Program,
    code: Code<'p>,
}

/// Runs a kernel of a program. `kernarg` holds its explicit arguments.
pub fn launch(
    program: &Program,
    kernel: &Kernel,
    launch: Launch,
    mut kernarg: Vec<u8>,
    memory: &mut Memory,
    options: &Options,
) -> Result<Statistics> {
    let in_kernel = |error: Error| error.in_function(&kernel.name);
    let mut cx = Context::new(program, kernel, launch, options).map_err(in_kernel)?;
    cx.packet = memory.allocate(vec![0; setup::PACKET_BYTES], "the dispatch packet")?;
    let size = kernel.metadata.as_ref().map_or(0, |metadata| metadata.kernarg_size as usize);
    kernarg.resize(kernarg.len().next_multiple_of(4), 0);
    // Runtimes align the segment to 16 bytes, and compilers count on that.
    let size = kernarg.len().max(size).next_multiple_of(16);
    extend_with_poison(&mut kernarg, size);
    setup::fill_hidden_arguments(&mut kernarg, kernel, &launch, cx.packet);
    let outcome = memory.allocate(kernarg.clone(), "the kernel's arguments").and_then(|address| {
        cx.kernarg = address;
        memory.protect(address, size as u64);
        if let Some(packet) = memory.bytes_mut(cx.packet, setup::PACKET_BYTES) {
            setup::fill_packet(packet, &cx, program.base() + kernel.descriptor_address);
        }
        let outcome = cx.run_grid(&kernarg, memory);
        memory.release(address);
        outcome
    });
    memory.release(cx.packet);
    outcome.map_err(in_kernel)
}

impl<'p> Context<'p> {
    fn new(
        program: &'p Program,
        kernel: &'p Kernel,
        launch: Launch,
        options: &'p Options,
    ) -> Result<Self> {
        let (descriptor, target) = (&kernel.descriptor, kernel.target);
        let items = launch.block.iter().fold(1u32, |items, &size| items.saturating_mul(size));
        if !(1..=target.max_workgroup_size()).contains(&items) {
            let most = target.max_workgroup_size();
            return Err(Error::new(format!("a workgroup has 1 to {most} work-items, not {items}")));
        }
        // HIP takes the sizes from the metadata and tinygrad from the descriptor; both must do.
        let declared = |field, listed: fn(&crate::object::KernelMetadata) -> u32| {
            descriptor.get(field).min(kernel.metadata.as_ref().map_or(u32::MAX, listed))
        };
        let lds_bytes =
            declared(Field::LDS_BYTES, |m| m.lds_bytes).saturating_add(launch.dynamic_lds);
        if lds_bytes > target.lds_size() {
            let (name, most) = (target.processor().name, target.lds_size());
            return Err(Error::new(format!(
                "the launch needs {lds_bytes} bytes of LDS; {name} has {most}"
            )));
        }
        let stack = options.stack_bytes * descriptor.get(Field::DYNAMIC_STACK);
        let scratch_bytes =
            declared(Field::SCRATCH_BYTES, |m| m.scratch_bytes).saturating_add(stack);
        if scratch_bytes > MAX_SCRATCH {
            let message = format!(
                "a lane needs {scratch_bytes} bytes of scratch; the limit is {MAX_SCRATCH}"
            );
            return Err(Error::new(message));
        }
        let [sgprs, vgprs, agprs] = register_counts(kernel);
        Ok(Self {
            options,
            target,
            kernel,
            launch,
            entry: program.base().wrapping_add(kernel.entry),
            kernarg: 0,
            packet: 0,
            waves: items.div_ceil(target.wave_size()) as usize,
            sgprs,
            vgprs,
            agprs,
            forbidden: Registers::range(sgprs, sgpr::VCC as usize)
                | Registers::range(FIRST_VGPR + vgprs, FIRST_AGPR)
                | Registers::range(FIRST_AGPR + agprs, REGISTERS),
            lds_bytes,
            scratch_bytes: scratch_bytes.next_multiple_of(4),
            workgroup_processor: descriptor.get(Field::WORKGROUP_PROCESSOR) != 0,
            program,
            code: program.code(kernel),
        })
    }

    /// Where a wave's scratch memory starts. The gaps catch a forgotten wave offset.
    pub fn scratch_offset(&self, wave: usize) -> u32 {
        (wave as u32 + 1)
            * (self.scratch_bytes * self.target.wave_size() + 1).next_multiple_of(1024)
    }

    fn run_grid(&self, kernarg: &[u8], memory: &mut Memory) -> Result<Statistics> {
        let mut statistics = Statistics::default();
        let mut group = Workgroup { waves: self.waves, ..Workgroup::default() };
        let mut batch = Batch { perturbation: self.options.perturbation, ..Batch::default() };
        let mut waves = Vec::with_capacity(self.waves);
        let [width, height, depth] = self.launch.grid;
        for id in (0..depth)
            .flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
        {
            group.lds.clear();
            extend_with_poison(&mut group.lds, self.lds_bytes as usize);
            group.lds.truncate(self.lds_bytes as usize);
            group.races.reset();
            group.stored.clear();
            (group.barriers, group.signalled, group.last_signal) = (0, false, 0);
            group.steps = 0;
            waves.clear();
            waves.extend((0..self.waves).map(|index| setup::start_wave(self, id, index, kernarg)));
            while waves.iter().any(|wave| wave.status != Status::Ended) {
                for wave in waves.iter_mut().filter(|wave| wave.status == Status::Running) {
                    let mut core =
                        Core { cx: self, wave, group: &mut group, memory, batch: &mut batch };
                    self.run_wave(&mut core, id, &mut statistics)?;
                }
                self.release_barrier(&mut waves, &mut group, id)?;
            }
            statistics.waves += self.waves as u64;
            statistics.cycles += waves.iter().map(|wave| wave.clock.drained()).sum::<u64>();
        }
        Ok(statistics)
    }

    /// Gives a wave its turn.
    fn run_wave(
        &self,
        core: &mut Core<'_, 'p>,
        id: [u32; 3],
        statistics: &mut Statistics,
    ) -> Result<()> {
        let number = statistics.waves + core.wave.index as u64;
        let trace = self.options.trace.as_ref().filter(|trace| trace.wave == number);
        for _ in 0..QUANTUM {
            let place = |error, step, wave: &Wave| self.locate(error, step, wave.index, id);
            let step = (self.code.fetch(core.wave.pc))
                .map_err(|error| place(error, core.wave.last, core.wave))?;
            core.wave.last = Some(step);
            core.group.steps += 1;
            let exec = core.wave.exec();
            let outcome = match core.group.steps > self.options.step_limit {
                true => Err(self.out_of_steps()),
                false => core.step(step),
            };
            outcome.map_err(|error| place(error, Some(step), core.wave))?;
            statistics.instructions += u64::from(!step.traits.has(Traits::HINT));
            if let Some(trace) = trace {
                (trace.sink)(&trace::describe(step, core.wave, exec, &self.target));
            }
            if core.wave.status != Status::Running {
                break;
            }
        }
        Ok(())
    }

    #[cold]
    fn out_of_steps(&self) -> Error {
        let limit = self.options.step_limit;
        let help = "if it is meant to run this long, raise the limit; workgroups run one after \
                    another here, so none may wait for a later one";
        Error::new(format!("the workgroup has reached the step limit of {limit} instructions"))
            .with_help(help)
    }

    /// Completes the next barrier if every wave has signalled it or has ended.
    fn release_barrier(
        &self,
        waves: &mut [Wave],
        group: &mut Workgroup,
        id: [u32; 3],
    ) -> Result<()> {
        let absent = |wave: &&Wave| wave.status != Status::Ended && wave.signals <= group.barriers;
        if let Some(absent) = waves.iter().find(absent) {
            if waves.iter().any(|wave| wave.status == Status::Running) {
                return Ok(());
            }
            let error =
                Error::new("the barrier cannot complete: the wave waits without having signalled");
            return Err(self.locate(error, absent.last, absent.index, id));
        }
        (group.barriers, group.signalled) = (group.barriers + 1, false);
        group.released = group.last_signal;
        for wave in waves {
            if wave.status == Status::Ended {
                group.races.publish(wave.index, wave.lds_issued);
            } else {
                group.races.pass_barrier(wave.index, wave.lds_signalled, wave.lds_finished);
            }
            if wave.status == Status::AtBarrier {
                group.stored.take(&mut wave.stored);
                wave.status = Status::Running;
                wave.clock.stall_until(group.released);
            }
        }
        Ok(())
    }

    /// Adds the instruction, the wave and the source line to a fault.
    #[cold]
    fn locate(&self, error: Error, step: Option<&Step>, wave: usize, [x, y, z]: [u32; 3]) -> Error {
        let instruction = step.map_or("the start".into(), |step| step.describe(&self.target));
        let source = step.and_then(|step| self.program.object().source_line(step.address));
        let line = source.map(|source| format!(", from {}:{}", source.file, source.line));
        let located = Error::new(format!(
            "{instruction}, in wave {wave} of workgroup ({x}, {y}, {z}){}: {}",
            line.unwrap_or_default(),
            error.message
        ));
        error.help.iter().fold(located, Error::with_help)
    }
}

/// The numbered SGPRs, the VGPRs and the AGPRs that the descriptor gives a wave.
fn register_counts(kernel: &Kernel) -> [usize; 3] {
    let (descriptor, target) = (&kernel.descriptor, &kernel.target);
    // Special registers lie above the numbered ones. `check::gcn` sees to those that only some code
    // uses.
    let reserved = target.extra_sgprs(false, false);
    let sgprs = descriptor.sgprs(target).map_or(u32::MAX, |sgprs| sgprs.saturating_sub(reserved));
    let total = descriptor.vgprs(target);
    let (vgprs, agprs) = match descriptor.first_agpr(target) {
        Some(first) => (first.min(total), total.saturating_sub(first)),
        None => (total, if target.has(Features::AGPRS) { total } else { 0 }),
    };
    [sgprs.min(target.addressable_sgprs()), vgprs.min(256), agprs.min(256)]
        .map(|count| count as usize)
}

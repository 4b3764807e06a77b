//! How a function is entered: its frame, its workgroup memory, and a kernel's inputs and arguments.

use smallvec::SmallVec;

use super::Context;
use super::inputs::{Need, Needs};
use super::values::{Parts, part_count};
use crate::ir::{AddressSpace, FuncRef, FunctionKind, Global, Opcode, StackSlot, Type, Value};
use crate::isa::{Alias, Inst, Kind, Op, Operand, sgpr};
use crate::machine::code::{Frame, Scratch};
use crate::object::{Argument, ArgumentKind, Hidden, Input, Inputs};
use crate::target::{Features, Generation};
use crate::{Error, Result};

/// The SGPR that holds the start of the frame where there are calls, after the scratch descriptor.
const FRAME_BASE: u32 = 4;
/// The alignment that calls keep for that start.
const FRAME_ALIGN: u32 = 16;
/// The most bytes of stack slots in one function. No generation gives a lane much more.
const MAX_FRAME: u64 = 128 << 10;
const UNPLACED: u32 = u32::MAX;

/// What a function asks of its launch.
#[derive(Debug, Default)]
pub struct Interface {
    pub inputs: Inputs,
    /// A kernel's explicit arguments, then the hidden ones if it reads any.
    pub arguments: Vec<Argument>,
    pub kernarg_size: u32,
    pub kernarg_align: u32,
    /// Bytes of workgroup memory, without the dynamic part.
    pub lds_bytes: u32,
    /// The functions that it calls by name.
    pub callees: Vec<FuncRef>,
    pub calls_indirectly: bool,
    /// The variables whose addresses it takes.
    pub globals: Vec<Global>,
    needs: Needs,
    /// Where the hidden arguments start.
    hidden_offset: u32,
}

impl Interface {
    pub fn makes_calls(&self) -> bool {
        self.calls_indirectly || !self.callees.is_empty()
    }
}

impl Context<'_> {
    pub(super) fn kind(&self) -> FunctionKind {
        self.func.attributes.kind
    }

    /// Works out the interface and the frame.
    pub(super) fn plan_entry(&mut self) -> Result<()> {
        let interface = &mut self.state.interface;
        interface.arguments.clear();
        interface.callees.clear();
        interface.globals.clear();
        (interface.calls_indirectly, interface.needs) = (false, Needs::default());
        self.state.slot_offsets.clear();
        self.state.slot_offsets.resize(self.func.stack_slots.len(), UNPLACED);
        for &inst in &self.flow.inputs {
            let (data, interface) = (&self.func[inst], &mut self.state.interface);
            match data.opcode {
                Opcode::Call => interface.callees.push(data.immediate()),
                Opcode::CallIndirect => interface.calls_indirectly = true,
                Opcode::GlobalAddr => interface.globals.push(data.immediate()),
                Opcode::StackAddr => {
                    self.place_slot(data.immediate()).map_err(|e| e.at_line(data.location))?;
                }
                _ => {
                    let need = Need::of(self.func, inst, self.target);
                    need.into_iter().for_each(|need| interface.needs.insert(need));
                }
            }
        }
        let is_lacking = |need: &Need| !self.linkage.callee_needs.contains(*need);
        let lacking = self.state.interface.needs.iter().find(is_lacking);
        if let Some(need) = lacking.filter(|_| self.kind() == FunctionKind::Function) {
            return Err(Error::new(format!("internal error: no caller passes {need:?}")));
        }
        if self.state.interface.makes_calls() {
            self.state.interface.needs.extend(self.linkage.callee_needs);
        }
        self.plan_frame()?;
        self.place_workgroup_memory()?;
        match self.kind() {
            FunctionKind::Kernel => self.plan_arguments(),
            FunctionKind::Shader if self.state.interface.needs.iter().next().is_some() => {
                Err(Error::new("a shader has no grid and no dispatch; it has only its parameters"))
            }
            _ => Ok(()),
        }
    }

    fn place_slot(&mut self, slot: StackSlot) -> Result<()> {
        let (index, data) = (slot.as_u32() as usize, self.func.stack_slots[slot]);
        if self.state.slot_offsets[index] == UNPLACED {
            let align = 4u64.max(1 << data.align);
            let start = u64::from(self.code.frame.size).next_multiple_of(align);
            let slack = if self.needs_realigning(slot) { align } else { 0 };
            let end = (start + slack + u64::from(data.bytes.max(1))).next_multiple_of(4);
            if end > MAX_FRAME {
                let message = format!("the stack needs {end} bytes; the limit is {MAX_FRAME}");
                return Err(Error::new(message).with_help("keep large arrays in global memory"));
            }
            (self.state.slot_offsets[index], self.code.frame.size) = (start as u32, end as u32);
        }
        Ok(())
    }

    fn needs_realigning(&self, slot: StackSlot) -> bool {
        self.kind() == FunctionKind::Function
            && 1 << self.func.stack_slots[slot].align > FRAME_ALIGN
    }

    /// The address of a stack slot. A kernel's frame starts at 0.
    pub(super) fn slot_address(&mut self, slot: StackSlot) -> Operand {
        let offset = self.state.slot_offsets[slot.as_u32() as usize];
        if self.kind() != FunctionKind::Function {
            return Operand::literal(offset);
        }
        let slack = if self.needs_realigning(slot) {
            (1 << self.func.stack_slots[slot].align) - 1
        } else {
            0
        };
        let start = [Operand::sgpr(FRAME_BASE, 1), Operand::literal(offset + slack)];
        let address = self.emit(Op::SAddU32, &start);
        if slack == 0 {
            address
        } else {
            self.emit(Op::SAndB32, &[address, Operand::literal(!slack)])
        }
    }

    fn plan_frame(&mut self) -> Result<()> {
        let is_callee = self.kind() == FunctionKind::Function;
        let has_base = is_callee || self.state.interface.makes_calls();
        let size = self.code.frame.size;
        let is_architected = self.target.has(Features::ARCHITECTED_SCRATCH);
        let is_wanted = has_base || size != 0 || self.wants_scratch;
        if is_wanted && !is_architected && self.kind() == FunctionKind::Shader {
            return Err(Error::new(format!("a shader has no scratch memory on {}", self.target)));
        }
        let scratch = match is_wanted || is_architected {
            false => Scratch::Absent,
            true if Op::ScratchLoadB32.exists_on(self.target) => Scratch::Flat,
            true => Scratch::Buffer,
        };
        let descriptor_sgprs = if scratch == Scratch::Buffer { 4 } else { 0 };
        let reserved_sgprs = if has_base { FRAME_BASE + 1 } else { descriptor_sgprs };
        let base = has_base.then_some(FRAME_BASE);
        self.code.frame = Frame { scratch, size, base, reserved_sgprs, is_callee };
        Ok(())
    }

    fn place_workgroup_memory(&mut self) -> Result<()> {
        let (variables, interface) = (&self.linkage.variables, &mut self.state.interface);
        interface.globals.sort_unstable();
        interface.globals.dedup();
        let has_shared = self.code.frame.base.is_some();
        let shared = self.linkage.shared.iter().copied().filter(|_| has_shared);
        let mut used: SmallVec<[usize; 8]> =
            shared.chain(interface.globals.iter().map(|id| id.as_u32() as usize)).collect();
        used.retain(|&mut index| variables[index].space == AddressSpace::Workgroup);
        used.sort_unstable_by_key(|&index| {
            let variable = &variables[index];
            (variable.dynamic, !variable.used_by_callee, u8::MAX - variable.align, index)
        });
        used.dedup();
        self.state.workgroup_addresses.resize(variables.len(), 0);
        let mut end = 0u64;
        for index in used {
            let variable = &variables[index];
            end = end.next_multiple_of(1 << variable.align);
            self.state.workgroup_addresses[index] = end as u32;
            end =
                end.saturating_add(if variable.dynamic { 0 } else { variable.bytes }).min(1 << 62);
        }
        let limit = self.target.lds_size();
        if end > limit.into() {
            let name = self.target.processor().name;
            let message = format!("{end} bytes of workgroup memory are needed; {name} has {limit}");
            return Err(Error::new(message).with_help("use smaller tiles, or let arrays share"));
        }
        interface.lds_bytes = end as u32;
        Ok(())
    }

    /// The address of a variable.
    pub(super) fn variable_address(&mut self, id: Global) -> Operand {
        let variable = self.linkage.variable(id);
        if variable.space != AddressSpace::Workgroup {
            self.symbol_address(crate::ir::Symbol::Global(id))
        } else if variable.dynamic {
            self.state.provided[Need::DynamicMemory as usize]
        } else {
            Operand::literal(self.state.workgroup_addresses[id.as_u32() as usize])
        }
    }

    pub(super) fn symbol_address(&mut self, symbol: crate::ir::Symbol) -> Operand {
        let address = self.new_register(Kind::VirtualSgpr, 2);
        let inst = Inst::new(Op::PAddress, &[address, Operand::literal(0)]);
        self.finish(inst.with_imm(self.linkage.number(symbol) as i32))
    }

    fn plan_arguments(&mut self) -> Result<()> {
        let interface = &mut self.state.interface;
        let (mut end, mut most_aligned) = (0u64, 4);
        for (index, &param) in self.func.params(self.func.entry()).iter().enumerate() {
            let (ty, declared) = (self.func[param].ty, self.func.parameters.get(index));
            let declared = declared.copied().unwrap_or_default();
            let (size, align) = match declared.by_reference {
                Some(bytes) => (bytes, 1 << declared.align),
                None => (ty.bytes().next_power_of_two(), ty.bytes().next_power_of_two()),
            };
            let kind = match ty.space() {
                _ if declared.by_reference.is_some() || ty.is_vector() => ArgumentKind::Value,
                Some(AddressSpace::Workgroup) => {
                    ArgumentKind::DynamicLds { align: 1 << declared.align }
                }
                Some(AddressSpace::Private) | None => ArgumentKind::Value,
                Some(_) => ArgumentKind::GlobalBuffer,
            };
            let offset = end.next_multiple_of(align.into());
            (end, most_aligned) = (offset + u64::from(size), most_aligned.max(align));
            if end >= 1 << 20 {
                return Err(Error::new("the arguments take a mebibyte or more"));
            }
            interface.arguments.push(Argument {
                name: String::new(),
                offset: offset as u32,
                size,
                kind,
            });
            if self.flow.value(param).uses != 0 {
                interface.needs.insert(Need::Arguments);
            }
        }
        interface.hidden_offset = (end as u32).next_multiple_of(Hidden::BLOCK_ALIGN);
        (interface.kernarg_size, interface.kernarg_align) =
            ((end as u32).next_multiple_of(4), most_aligned);
        if interface.needs.contains(Need::HiddenArguments) {
            interface.needs.insert(Need::Arguments);
            interface.kernarg_size = interface.hidden_offset + Hidden::BLOCK_SIZE;
            interface.kernarg_align = most_aligned.max(Hidden::BLOCK_ALIGN);
            let has_apertures = self.target.has(Features::APERTURE_REGISTERS);
            // The rest cost the runtime work to supply, and nothing that we compile uses them.
            let listed = Hidden::ALL.iter().filter(|&&hidden| match hidden {
                Hidden::Padding => false,
                Hidden::PrivateBase | Hidden::SharedBase => !has_apertures,
                _ => {
                    hidden.offset() <= Hidden::GridDims.offset() || hidden == Hidden::DynamicLdsSize
                }
            });
            let start = interface.hidden_offset;
            interface.arguments.extend(listed.map(|hidden| hidden.argument(start)));
        }
        interface.inputs = interface.needs.iter().filter_map(hardware_input).collect();
        if self.code.frame.scratch != Scratch::Absent
            && !self.target.has(Features::ARCHITECTED_SCRATCH)
        {
            interface.inputs.insert(Input::ScratchWaveOffset);
            interface.inputs.insert(Input::FlatScratchInit);
            if self.code.frame.scratch == Scratch::Buffer {
                interface.inputs.insert(Input::ScratchBuffer);
            }
        }
        Ok(())
    }

    pub(super) fn prologue(&mut self) {
        if !self.code.frame.is_callee {
            self.open_frame();
        }
        match self.kind() {
            FunctionKind::Kernel => self.enter_kernel(),
            FunctionKind::Shader => self.enter_shader(),
            FunctionKind::Function => self.enter_callee(),
        }
        self.open_lds();
    }

    /// Lifts the bound that `m0` puts on workgroup memory before gfx9.
    pub(super) fn open_lds(&mut self) {
        if self.target.has(Features::LDS_NEEDS_M0) {
            self.emit_into(Op::SMovB32, &[Operand::sgpr(sgpr::M0, 1)], &[Operand::literal(!0)]);
        }
    }

    /// Copies physical registers that arrive with a value.
    pub(super) fn take(&mut self, mut register: Operand) -> Operand {
        let is_displaced = self.code.frame.base == Some(register.value & !1);
        if register.is_scalar() && is_displaced && !self.code.frame.is_callee {
            register.value = sgpr::VCC + register.value % 2;
        }
        let kind = if register.is_scalar() { Kind::VirtualSgpr } else { Kind::VirtualVgpr };
        let copy = self.new_register(kind, register.dwords);
        self.finish(Inst::new(Op::PCopy, &[copy, register]))
    }

    /// Makes scratch memory usable. Any virtual register may be spilled, so this uses none, and
    /// nothing moves above it.
    fn open_frame(&mut self) {
        let inputs = self.state.interface.inputs;
        let is_given =
            self.kind() == FunctionKind::Kernel && inputs.contains(Input::FlatScratchInit);
        if is_given
            && let Some(init) = inputs.place(self.target, Input::FlatScratchInit)
            && let Some(wave_offset) = inputs.place(self.target, Input::ScratchWaveOffset)
        {
            self.set_up_scratch(init.register, wave_offset.register);
        }
        if let Some(base) = self.code.frame.base {
            // `take` knows that what arrived there has moved.
            self.emit_into(Op::SMovB64, &[Operand::sgpr(sgpr::VCC, 2)], &[Operand::sgpr(base, 2)]);
            self.emit_into(Op::SMovB32, &[Operand::sgpr(base, 1)], &[Operand::literal(0)]);
        }
        if !self.code.insts.is_empty() {
            self.push(Inst::new(Op::PSchedBarrier, &[]));
        }
    }

    fn enter_kernel(&mut self) {
        let (inputs, needs) = (self.state.interface.inputs, self.state.interface.needs);
        let mut arrived = [(Operand::NONE, None); Input::ALL.len()];
        let mut last = (Operand::NONE, Operand::NONE);
        for input in Input::ALL.into_iter().skip(1).filter(|&input| inputs.contains(input)) {
            let Some(place) = inputs.place(self.target, input) else { continue };
            if place.register != last.0 {
                last = (place.register, self.take(place.register));
            }
            arrived[input as usize] = (last.1, place.bits);
        }
        for need in needs.iter() {
            self.state.provided[need as usize] =
                match hardware_input(need).map(|i| arrived[i as usize]) {
                    Some((register, None)) => register,
                    Some((register, Some((start, width)))) => {
                        self.bit_field(register, start.into(), width.into())
                    }
                    None if need == Need::HiddenArguments => {
                        let (base, offset) = self.hidden_arguments();
                        self.offset_address(base, offset.into())
                    }
                    None => Operand::NONE,
                };
        }
        self.provide_dynamic_memory();
        self.load_arguments();
    }

    pub(super) fn provide_dynamic_memory(&mut self) {
        let end = Operand::literal(self.state.interface.lds_bytes);
        self.state.provided[Need::DynamicMemory as usize] = end;
    }

    /// The hidden arguments' address, as a base and an offset.
    pub(super) fn hidden_arguments(&self) -> (Operand, u32) {
        if self.kind() == FunctionKind::Kernel {
            (self.state.provided[Need::Arguments as usize], self.state.interface.hidden_offset)
        } else {
            (self.state.provided[Need::HiddenArguments as usize], 0)
        }
    }

    /// Points `flat_scratch`, and the descriptor if there is one, at this wave's memory.
    fn set_up_scratch(&mut self, init: Operand, wave_offset: Operand) {
        let [low, high] = [0, 1].map(|half| Operand::sgpr(sgpr::FLAT_SCRATCH + half, 1));
        if self.code.frame.scratch == Scratch::Buffer {
            let [base_low, base_high] = [0, 1].map(|number| Operand::sgpr(number, 1));
            self.emit_into(Op::SAddU32, &[base_low], &[base_low, wave_offset]);
            self.emit_into(Op::SAddcU32, &[base_high], &[base_high, Operand::literal(0)]);
            // Here the register holds a size, then an offset in units of 256 bytes.
            let offset = init.slice(0, 1);
            self.emit_into(Op::SAddU32, &[offset], &[offset, wave_offset]);
            self.emit_into(Op::SMovB32, &[low], &[init.slice(1, 1)]);
            return self.emit_into(Op::SLshrB32, &[high], &[offset, Operand::literal(8)]);
        }
        let is_hidden = self.target.generation() >= Generation::Gfx10;
        let halves = if is_hidden { [init.slice(0, 1), init.slice(1, 1)] } else { [low, high] };
        self.emit_into(Op::SAddU32, &halves[..1], &[init.slice(0, 1), wave_offset]);
        self.emit_into(Op::SAddcU32, &halves[1..], &[init.slice(1, 1), Operand::literal(0)]);
        if is_hidden {
            const FLAT_SCRATCH_LOW: i32 = 20 | 31 << 11;
            for (register, half) in (FLAT_SCRATCH_LOW..).zip(halves) {
                self.push(Inst::new(Op::SSetregB32, &[half]).with_imm(register));
            }
        }
    }

    /// Loads the arguments that are used, in as few loads as do not waste many registers.
    fn load_arguments(&mut self) {
        let params = self.func.params(self.func.entry());
        let base = self.state.provided[Need::Arguments as usize];
        let dwords = (self.state.interface.kernarg_size / 4) as usize;
        let mut wanted: SmallVec<[bool; 96]> = SmallVec::from_elem(false, dwords);
        let is_used = |&(_, &param): &(usize, &Value)| self.flow.value(param).uses != 0;
        let by_value =
            |index: usize| self.func.parameters.get(index).is_none_or(|p| p.by_reference.is_none());
        for (index, &param) in params.iter().enumerate().filter(is_used) {
            let offset = self.state.interface.arguments[index].offset as usize;
            if by_value(index) {
                wanted[offset / 4..(offset + self.func[param].ty.bytes() as usize).div_ceil(4)]
                    .fill(true);
            }
        }
        let mut loaded = Parts::new();
        while let Some(first) = wanted[loaded.len()..].iter().position(|&wanted| wanted) {
            // An even start keeps pairs aligned.
            let first = (loaded.len() + first) & !1;
            let first = first.max(loaded.len());
            let is_worthwhile = |&width: &usize| {
                let Some(run) = wanted.get(first..first + width) else { return false };
                let used = run.iter().filter(|&&wanted| wanted).count();
                run[width / 2..].contains(&true) && width - used <= 1 + width / 4
            };
            let width = [16, 8, 4, 2].into_iter().find(is_worthwhile).unwrap_or(1);
            let run = self.scalar_read(
                base,
                Operand::NONE,
                4 * first as i64,
                width as u32,
                Alias::INVARIANT,
            );
            loaded.resize(first, Operand::NONE);
            loaded.extend((0..width as u32).map(|index| self.part(run, index)));
        }
        for (index, &param) in params.iter().enumerate().filter(is_used) {
            let (ty, offset) = (self.func[param].ty, self.state.interface.arguments[index].offset);
            let location = if by_value(index) {
                let parts = &loaded[offset as usize / 4..][..ty.bits().div_ceil(32) as usize];
                let location = self.join(parts);
                let location = self.shift_down(location, offset % 4 * 8);
                self.unpack_masks(ty, location)
            } else {
                self.offset_address(base, offset.into())
            };
            self.define(param, location);
        }
    }

    /// A value as it is kept, given its form in memory or in an argument, where an `i1` is a bit.
    pub(super) fn unpack_masks(&mut self, ty: Type, packed: Operand) -> Operand {
        if ty.lane() != Type::I1 {
            return packed;
        }
        let masks: Parts = (0..part_count(ty))
            .map(|lane| self.test_bit(self.part(packed, lane / 32), lane % 32))
            .collect();
        if ty.is_vector() { self.scatter(&masks) } else { masks[0] }
    }
}

fn hardware_input(need: Need) -> Option<Input> {
    Some(match need {
        Need::Arguments => Input::KernargPointer,
        Need::Dispatch => Input::DispatchPointer,
        Need::Queue => Input::QueuePointer,
        Need::DispatchId => Input::DispatchId,
        Need::GroupX => Input::WorkgroupIdX,
        Need::GroupY => Input::WorkgroupIdY,
        Need::GroupZ => Input::WorkgroupIdZ,
        Need::ItemX => Input::WorkitemIdX,
        Need::ItemY => Input::WorkitemIdY,
        Need::ItemZ => Input::WorkitemIdZ,
        Need::HiddenArguments | Need::DynamicMemory => return None,
    })
}

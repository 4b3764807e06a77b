//! Waves, their calls, and the order in which diverged lanes run.
//!
//! Lanes reconverge as early as they can. A wave always runs the earliest block that has waiting
//! lanes, in a topological order that keeps each loop together, and lanes that take a loop's back
//! edge wait behind its last block.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::data::{Cell, Cells, Certainty, Data};
use super::memory::Space;
use super::{Dispatch, FUNCTION_BASE, Interpreter};
use crate::ir::{Block, FuncRef, Function, FunctionKind, Opcode, Value, eval, limits};
use crate::{Error, Result};

const CALL_DEPTH: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Running,
    AtBarrier,
    Finished,
}

/// When lanes that wait for a block run: at a position in the order, or after it if they repeat a
/// loop. Of two loops that end together, the inner one has the later header and repeats first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    position: u32,
    repeats: Option<Reverse<u32>>,
    block: Block,
}

/// One call of a function by some lanes of a wave.
struct Frame {
    function: FuncRef,
    /// For each value that has been computed, the cells of one lane after another.
    values: Vec<Vec<Cell>>,
    next: Option<Value>,
    active: u64,
    waiting: BTreeMap<Turn, u64>,
    /// The active lanes that have still to make the call at `next`.
    uncalled: Option<u64>,
    slots: Vec<u64>,
}

pub(super) struct Wave {
    pub status: Status,
    /// The first lane's place among the work-items of its workgroup.
    pub first_item: u32,
    /// The stack slots of each lane.
    pub private: Vec<Space>,
    frames: Vec<Frame>,
}

impl Wave {
    pub fn new(first_item: u32, lanes: u32) -> Self {
        let private = (0..lanes).map(|_| Space::new(0)).collect();
        Self { status: Status::Running, first_item, private, frames: Vec::new() }
    }
}

/// The numbers of the lanes in a mask, from the lowest.
pub(super) fn lanes_of(mask: u64) -> impl Iterator<Item = usize> + Clone {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// A wave while it runs.
pub(super) struct Step<'a, 'm> {
    pub machine: &'a mut Interpreter<'m>,
    pub dispatch: &'a mut Dispatch,
    pub wave: &'a mut Wave,
    kernel: FuncRef,
    /// The function of the innermost frame.
    pub func: &'m Function,
    /// The kernel's, since all the functions that it calls share its hardware mode.
    pub mode: eval::Mode,
}

impl<'a, 'm> Step<'a, 'm> {
    pub fn new(
        machine: &'a mut Interpreter<'m>,
        dispatch: &'a mut Dispatch,
        wave: &'a mut Wave,
        kernel: FuncRef,
    ) -> Self {
        let functions = &machine.module.functions;
        let func = &functions[wave.frames.last().map_or(kernel, |frame| frame.function)];
        let unsigned_zero_byte_floats = machine.target.isa() == crate::target::Isa::Gfx942;
        let mode =
            eval::Mode { unsigned_zero_byte_floats, ..(&functions[kernel].attributes).into() };
        Self { machine, dispatch, wave, kernel, func, mode }
    }

    fn frame(&self) -> &Frame {
        self.wave.frames.last().expect("a running wave has a frame")
    }

    fn frame_mut(&mut self) -> &mut Frame {
        self.wave.frames.last_mut().expect("a running wave has a frame")
    }

    pub fn active(&self) -> u64 {
        self.frame().active
    }

    pub fn wave_size(&self) -> usize {
        self.wave.private.len()
    }

    pub fn slot_address(&self, slot: usize) -> u64 {
        self.frame().slots[slot]
    }

    /// One lane of a vector, or a scalar whatever the `element`.
    #[inline]
    pub fn cell(&self, value: Value, lane: usize, element: usize) -> Cell {
        let data = &self.func[value];
        if data.opcode == Opcode::Constant {
            return Cell::exact(eval::widen_constant(data.ty, data.bits));
        }
        let count = data.ty.lanes() as usize;
        let cells = &self.frame().values[value.index()];
        let element = if count == 1 { 0 } else { element };
        cells.get(lane * count + element).copied().unwrap_or(Cell::UNSPECIFIED)
    }

    pub fn get(&self, value: Value, lane: usize) -> Cells {
        (0..self.func[value].ty.lanes() as usize).map(|at| self.cell(value, lane, at)).collect()
    }

    pub fn packed(&self, value: Value, lane: usize) -> Data {
        Data::pack(self.func[value].ty, &self.get(value, lane))
    }

    /// A scalar that decides what happens next, so that it cannot be unspecified.
    pub fn known(&self, value: Value, lane: usize, role: &str) -> Result<u128> {
        match self.cell(value, lane, 0) {
            Cell { certainty: Certainty::Unspecified, .. } => {
                Err(self.fault(lane, Error::new(format!("{role} is an unspecified value"))))
            }
            cell => Ok(cell.bits),
        }
    }

    pub fn set(&mut self, value: Value, lane: usize, cells: &[Cell]) {
        let total = cells.len() * self.wave_size();
        let stored = &mut self.frame_mut().values[value.index()];
        stored.resize(total, Cell::UNSPECIFIED);
        stored[lane * cells.len()..][..cells.len()].copy_from_slice(cells);
    }

    /// Takes out the cells of all lanes, for an instruction that does not read its own result.
    pub fn take_cells(&mut self, value: Value) -> Vec<Cell> {
        let mut cells = std::mem::take(&mut self.frame_mut().values[value.index()]);
        cells.resize(self.func[value].ty.lanes() as usize * self.wave_size(), Cell::UNSPECIFIED);
        cells
    }

    pub fn put_cells(&mut self, value: Value, cells: Vec<Cell>) {
        self.frame_mut().values[value.index()] = cells;
    }

    /// Names the work-item in an error.
    pub fn fault(&self, lane: usize, error: Error) -> Error {
        let (item, workgroup) = (self.wave.first_item as usize + lane, self.dispatch.workgroup_id);
        Error::new(format!("{} (work-item {item} of workgroup {workgroup:?})", error.message))
    }

    /// Enters the kernel.
    pub fn launch(&mut self, active: u64, arguments: &[Data]) -> Result<()> {
        self.enter(self.kernel, active)?;
        for (&param, data) in self.func.params(self.func.entry()).iter().zip(arguments) {
            let cells = data.unpack(self.func[param].ty);
            lanes_of(active).for_each(|lane| self.set(param, lane, &cells));
        }
        Ok(())
    }

    /// Runs up to `count` instructions.
    pub fn run(&mut self, count: u32) -> Result<()> {
        for _ in 0..count {
            let (Status::Running, Some(frame)) = (self.wave.status, self.wave.frames.last()) else {
                break;
            };
            let Some(inst) = frame.next else {
                self.choose_block();
                continue;
            };
            let func = self.func;
            self.step(inst)
                .map_err(|error| error.at_line(func[inst].location).in_function(&func.name))?;
        }
        Ok(())
    }

    fn step(&mut self, inst: Value) -> Result<()> {
        let (func, limit) = (self.func, self.dispatch.launch.step_limit);
        self.dispatch.steps += 1;
        if self.dispatch.steps > limit {
            return Err(Error::new(format!("the kernel has not ended after {limit} steps")));
        }
        let first = self.active().trailing_zeros() as usize;
        match func[inst].opcode {
            Opcode::Call | Opcode::CallIndirect => return self.call(inst),
            Opcode::Jump | Opcode::Brif | Opcode::Switch => self.branch(inst)?,
            Opcode::Return => self.give_results(inst)?,
            Opcode::Trap => return Err(self.fault(first, Error::new("the kernel trapped"))),
            Opcode::Unreachable => {
                return Err(self.fault(first, Error::new("`unreachable` was reached")));
            }
            Opcode::Barrier => self.wave.status = Status::AtBarrier,
            Opcode::CallResult => {}
            _ => self.operate(inst)?,
        }
        self.frame_mut().next = func.next_inst(inst);
        Ok(())
    }

    /// Goes on with the lanes whose turn it is, or leaves the function if none wait.
    fn choose_block(&mut self) {
        let func = self.func;
        let frame = self.frame_mut();
        if let Some((turn, lanes)) = frame.waiting.pop_first() {
            (frame.next, frame.active) = (func.first_inst(turn.block), lanes);
            return;
        }
        self.wave.frames.pop();
        for space in &mut self.wave.private {
            space.truncate(space.len() - func.stack_slots.len());
        }
        match self.wave.frames.last() {
            Some(caller) => self.func = &self.machine.module.functions[caller.function],
            None => self.wave.status = Status::Finished,
        }
    }

    fn branch(&mut self, inst: Value) -> Result<()> {
        let func = self.func;
        let block = func.block_of(inst).expect("the instruction is in a block");
        let edges = func.edges(block);
        let mut ways = SmallVec::<[(usize, u64); 2]>::new();
        for lane in lanes_of(self.active()) {
            let mut way = 0;
            if let [selector] = *func.operands(inst) {
                let bits = self.known(selector, lane, "the operand of a branch")?;
                let selects = |&way: &usize| {
                    let case = if func[inst].opcode == Opcode::Brif { 0 } else { edges[way].case };
                    eval::widen_constant(func[selector].ty, case) == bits
                };
                way = (1..edges.len()).find(selects).unwrap_or(0);
            }
            match ways.iter_mut().find(|known| known.0 == way) {
                Some(known) => known.1 |= 1 << lane,
                None => ways.push((way, 1 << lane)),
            }
        }
        for (edge, lanes) in ways.into_iter().map(|(way, lanes)| (&edges[way], lanes)) {
            let arguments = self.gather(func.arguments(edge), lanes);
            self.scatter(func.params(edge.target), lanes, &arguments);
            let turn = self.turn(block, edge.target);
            *self.frame_mut().waiting.entry(turn).or_default() |= lanes;
        }
        Ok(())
    }

    fn turn(&self, from: Block, block: Block) -> Turn {
        let loops = &self.machine.loops[self.frame().function];
        let position = loops.position(block);
        match loops.headed_by(block).filter(|&id| loops.contains(id, from)) {
            Some(id) => {
                let last = position + loops.blocks(id).len() as u32 - 1;
                Turn { position: last, repeats: Some(Reverse(position)), block }
            }
            None => Turn { position, repeats: None, block },
        }
    }

    fn enter(&mut self, function: FuncRef, active: u64) -> Result<()> {
        let func = &self.machine.module.functions[function];
        if self.wave.frames.len() == CALL_DEPTH {
            return Err(Error::new(format!("calls are nested over {CALL_DEPTH} deep")));
        }
        let mut slots = vec![0; func.stack_slots.len()];
        for (address, slot) in slots.iter_mut().zip(func.stack_slots.values()) {
            // A lane has a 64th of what a wave can have.
            if self.wave.private[0].bytes() + u64::from(slot.bytes) > limits::STACK_BYTES / 64 {
                return Err(Error::new("the stack is larger than any target allows"));
            }
            for space in &mut self.wave.private {
                *address = space.allocate(Data::unspecified(slot.bytes as usize), slot.align);
            }
        }
        self.func = func;
        self.wave.frames.push(Frame {
            function,
            values: vec![Vec::new(); func.value_count()],
            next: func.first_inst(func.entry()),
            active,
            waiting: BTreeMap::new(),
            uncalled: None,
            slots,
        });
        Ok(())
    }

    /// Makes the call for the lanes that share the first one's callee, or passes it if all have.
    fn call(&mut self, inst: Value) -> Result<()> {
        let func = self.func;
        let uncalled = self.frame_mut().uncalled.take().unwrap_or(self.active());
        if uncalled == 0 {
            self.frame_mut().next = func.next_inst(inst);
            return Ok(());
        }
        let (mut operands, first) = (func.operands(inst), uncalled.trailing_zeros() as usize);
        let (callee, lanes) = match func.referenced_function(inst) {
            Some(callee) => (callee, uncalled),
            None => {
                let (pointer, address) = (operands[0], self.known(operands[0], first, "a callee")?);
                operands = &operands[1..];
                let same =
                    lanes_of(uncalled).filter(|&lane| self.cell(pointer, lane, 0).bits == address);
                let callee = self.function_at(address as u64, operands);
                (
                    callee.map_err(|error| self.fault(first, error))?,
                    same.map(|lane| 1 << lane).sum(),
                )
            }
        };
        self.frame_mut().uncalled = Some(uncalled & !lanes);
        let arguments = self.gather(operands, lanes);
        self.enter(callee, lanes)?;
        self.scatter(self.func.params(self.func.entry()), lanes, &arguments);
        Ok(())
    }

    fn function_at(&self, address: u64, arguments: &[Value]) -> Result<FuncRef> {
        let offset = address.wrapping_sub(FUNCTION_BASE);
        let function = FuncRef::from_bits((offset / 256).try_into().unwrap_or(u32::MAX));
        let func = (self.machine.module.functions.get(function))
            .filter(|func| func.attributes.kind == FunctionKind::Function && func.block_count() > 0)
            .filter(|_| offset.is_multiple_of(256))
            .ok_or_else(|| Error::new(format!("there is no function at {address:#x}")))?;
        let taken = func.params(func.entry()).iter().map(|&param| func[param].ty);
        if !taken.eq(arguments.iter().map(|&argument| self.func[argument].ty)) {
            return Err(Error::new(format!("`{}` takes other arguments than these", func.name)));
        }
        Ok(function)
    }

    fn gather(&self, values: &[Value], lanes: u64) -> Vec<Cells> {
        lanes_of(lanes).flat_map(|lane| values.iter().map(move |&v| self.get(v, lane))).collect()
    }

    fn scatter(&mut self, values: &[Value], lanes: u64, gathered: &[Cells]) {
        let places =
            lanes_of(lanes).flat_map(|lane| values.iter().map(move |&value| (value, lane)));
        places.zip(gathered).for_each(|((value, lane), cells)| self.set(value, lane, cells));
    }

    fn give_results(&mut self, inst: Value) -> Result<()> {
        let [.., Frame { function, next: Some(call), .. }, _] = self.wave.frames[..] else {
            return Ok(());
        };
        let (callee, caller) = (self.func, &self.machine.module.functions[function]);
        let following = std::iter::successors(caller.next_inst(call), |&at| caller.next_inst(at));
        let results: Vec<_> =
            following.take_while(|&at| caller[at].opcode == Opcode::CallResult).collect();
        if !results.iter().map(|&result| caller[result].ty).eq(callee.results.iter().copied()) {
            return Err(Error::new(format!("`{}` expects other results than these", caller.name)));
        }
        let lanes = self.active();
        let values = self.gather(callee.operands(inst), lanes);
        let frame = self.wave.frames.pop();
        self.scatter(&results, lanes, &values);
        self.wave.frames.extend(frame);
        Ok(())
    }
}

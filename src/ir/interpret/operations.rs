//! Runs an instruction that is not control flow: sorts it, and computes what needs only one lane.

use super::control::{Step, lanes_of};
use super::data::{Cell, Cells, Certainty, Data};
use super::memory::{cast, resolve};
use crate::Result;
use crate::ir::{AddressSpace, Opcode, Symbol, Traits, Type, Value, eval};

impl Step<'_, '_> {
    pub(super) fn operate(&mut self, inst: Value) -> Result<()> {
        use Opcode::*;
        let data = &self.func[inst];
        if data.opcode == MatrixMultiply {
            return self.multiply_matrices(inst);
        } else if data.opcode.is(Traits::LANEWISE) {
            self.operate_lanewise(inst);
            return Ok(());
        }
        for lane in lanes_of(self.active()) {
            let cells = match data.opcode {
                Fence | Prefetch | BufferPrefetch | ScheduleBarrier | WaitMemory | SetPriority
                | Sleep => break,
                Load | Store | AtomicRmw | AtomicCas | Memcpy | Memmove | Memset => {
                    self.access(inst, lane)?
                }
                BufferLoad | BufferStore | BufferRmw | BufferCas | ConstantBufferLoad => {
                    self.access_buffer(inst, lane).map_err(|error| self.fault(lane, error))?
                }
                ImageLoad | ImageStore => {
                    self.access_image(inst, lane).map_err(|error| self.fault(lane, error))?
                }
                opcode if opcode.is(Traits::CONVERGENT) => self.across_lanes(inst, lane)?,
                _ if self.func.operands(inst).is_empty() => self.query(inst, lane).fill(data.ty),
                _ => self.whole(inst, lane),
            };
            if data.ty != Type::VOID {
                self.set(inst, lane, &cells);
            }
        }
        Ok(())
    }

    /// An instruction with no operands.
    fn query(&self, inst: Value, lane: usize) -> Cell {
        let (data, dispatch) = (&self.func[inst], &*self.dispatch);
        let (number, size) = (data.bits as usize, dispatch.launch.workgroup_size);
        let varying = |bits: u64| Cell::exact(bits).chosen_by(Certainty::Varying);
        match data.opcode {
            Opcode::WorkitemId => {
                let item = self.wave.first_item + lane as u32;
                Cell::exact(item / size[..number].iter().product::<u32>() % size[number])
            }
            Opcode::WorkgroupId => Cell::exact(dispatch.workgroup_id[number]),
            Opcode::WorkgroupSize => Cell::exact(size[number]),
            Opcode::WorkgroupCount => Cell::exact(dispatch.launch.workgroups[number]),
            Opcode::LaneId => Cell::exact(lane as u32),
            Opcode::WaveSize => Cell::exact(self.wave_size() as u32),
            Opcode::ArgumentsAddr => Cell::exact(dispatch.arguments),
            Opcode::HiddenArgumentsAddr => Cell::exact(dispatch.hidden_arguments),
            Opcode::DispatchAddr => Cell::exact(dispatch.packet),
            Opcode::StackAddr => Cell::exact(self.slot_address(number)),
            Opcode::GlobalAddr => {
                Cell::exact(self.machine.address_of(Symbol::Global(data.immediate())))
            }
            Opcode::FuncAddr => {
                Cell::exact(self.machine.address_of(Symbol::Function(data.immediate())))
            }
            Opcode::Clock | Opcode::WallClock => varying(dispatch.steps),
            Opcode::DispatchId | Opcode::QueueAddr => varying(0),
            opcode => unreachable!("{opcode:?} has operands or no result"),
        }
    }

    fn operate_lanewise(&mut self, inst: Value) {
        let (operands, count) = (self.func.operands(inst), self.func[inst].ty.lanes() as usize);
        let operation = eval::Operation::of(self.func, inst, self.mode);
        let mut results = self.take_cells(inst);
        // Neighbouring lanes often have the same operands.
        let mut last = None;
        for element in 0..count {
            for lane in lanes_of(self.active()) {
                let mut cells = [Cell::exact(0u8); 3];
                for (cell, &operand) in cells.iter_mut().zip(operands) {
                    *cell = self.cell(operand, lane, element);
                }
                let result = match last {
                    Some((earlier, result)) if earlier == cells => result,
                    _ => Self::lanewise(&operation, cells),
                };
                (results[lane * count + element], last) = (result, Some((cells, result)));
            }
        }
        self.put_cells(inst, results);
    }

    /// One element of a lanewise instruction.
    fn lanewise(operation: &eval::Operation, cells @ [x, y, z]: [Cell; 3]) -> Cell {
        let has = |bits| [x, y].iter().any(|c| c.bits == bits && c.certainty == Certainty::Exact);
        let ones = eval::mask(operation.result.bits());
        let Some(bits) = (match operation.opcode {
            Opcode::Select => return if x.bits != 0 { y } else { z }.chosen_by(x.certainty),
            Opcode::SpaceCast => return cast(x, operation.operand, operation.result),
            Opcode::Band if has(0) => return Cell::exact(0u8),
            Opcode::Bor if has(ones) && operation.flags.0 == 0 => return Cell::exact(ones),
            _ => operation.evaluate(cells.map(|cell| cell.bits)),
        }) else {
            return Cell::UNSPECIFIED;
        };
        match operation.opcode {
            Opcode::Fneg | Opcode::Fabs | Opcode::Fcopysign => {
                Cell { bits, ..x }.chosen_by(y.certainty)
            }
            _ => Cell::computed(
                operation.result,
                bits,
                x.certainty.max(y.certainty).max(z.certainty),
            ),
        }
    }

    /// A pure instruction that takes its operands whole.
    fn whole(&self, inst: Value, lane: usize) -> Cells {
        let (data, operands) = (&self.func[inst], self.func.operands(inst));
        let scalar = |at: usize| self.cell(operands[at], lane, 0);
        let mut first = self.get(operands[0], lane);
        let result = match data.opcode {
            Opcode::Freeze => {
                // It is now one value, which may decide a branch, but nothing says which.
                first.iter_mut().for_each(|c| c.certainty = c.certainty.min(Certainty::Varying));
                return first;
            }
            Opcode::Hold => return first,
            Opcode::Bitcast => return self.packed(operands[0], lane).unpack(data.ty),
            Opcode::Vector => return (0..operands.len()).map(scalar).collect(),
            Opcode::ExtractLane => {
                let index = scalar(1);
                first
                    .get(index.bits as usize)
                    .unwrap_or(&Cell::UNSPECIFIED)
                    .chosen_by(index.certainty)
            }
            Opcode::InsertLane => match first.get_mut(scalar(2).bits as usize) {
                Some(cell) => {
                    *cell = scalar(1);
                    return first.iter().map(|cell| cell.chosen_by(scalar(2).certainty)).collect();
                }
                None => Cell::UNSPECIFIED,
            },
            Opcode::ReduceLanes => self.reduce(inst, first),
            Opcode::IsInSpace => {
                let inside = resolve(first[0].bits as u64).0 == data.immediate::<AddressSpace>();
                Cell::exact(inside).chosen_by(first[0].certainty)
            }
            Opcode::CountLanesLow | Opcode::CountLanesHigh => {
                let lower = ((1u64 << lane) - 1)
                    >> if data.opcode == Opcode::CountLanesLow { 0 } else { 32 };
                let count = (first[0].bits as u32 & lower as u32).count_ones();
                let sum = (scalar(1).bits as u32).wrapping_add(count);
                Cell::computed(data.ty, sum.into(), first[0].certainty.max(scalar(1).certainty))
            }
            _ => return self.evaluate_packed(inst, lane),
        };
        result.fill(data.ty)
    }

    pub(super) fn reduce(&self, inst: Value, cells: impl IntoIterator<Item = Cell>) -> Cell {
        let data = &self.func[inst];
        let step = |sum: Cell, cell| sum.combined(data.immediate(), data.ty, self.mode, cell);
        cells.into_iter().reduce(step).unwrap_or(Cell::UNSPECIFIED)
    }

    fn evaluate_packed(&self, inst: Value, lane: usize) -> Cells {
        let ty = self.func[inst].ty;
        let (mut inputs, mut certainty) = ([0; 3], Certainty::Exact);
        for (input, &operand) in inputs.iter_mut().zip(self.func.operands(inst)) {
            let data = self.packed(operand, lane);
            *input = data.bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
            certainty = certainty.max(data.least_certain(0..data.bytes.len()).of_bits());
        }
        let Some(bits) = eval::Operation::of(self.func, inst, self.mode).evaluate(inputs) else {
            return Cell::UNSPECIFIED.fill(ty);
        };
        let cells = Data::exact(bits.to_le_bytes()).unpack(ty);
        cells.iter().map(|cell| Cell::computed(ty, cell.bits, certainty)).collect()
    }
}

//! The instructions whose result in one lane depends on other lanes.
//!
//! The patterns are written from the ISA manuals apart from the simulator's, so that each checks
//! the other. What an inactive lane holds is unspecified.

use super::control::{Step, lanes_of};
use super::data::{Cell, Cells, Certainty, Data};
use crate::descriptor::{self, Float8, MatrixLayout, MatrixProduct};
use crate::ir::{Element, LaneMove, MatrixUnit, Opcode, Product, Type, Value};
use crate::target::Generation;
use crate::{Error, Result};

impl Step<'_, '_> {
    /// The value in a lane, if that lane is active.
    fn in_lane(&self, value: Value, lane: usize) -> Option<Cells> {
        (self.active().unbounded_shr(lane as u32) & 1 != 0).then(|| self.get(value, lane))
    }

    /// Checks that an operand is the same in this lane as in the first.
    fn uniform(&self, inst: Value, position: usize, lane: usize) -> Result<Cells> {
        let value = self.func.operands(inst)[position];
        let (own, first) =
            (self.get(value, lane), self.get(value, self.active().trailing_zeros() as usize));
        let exact = |cell: &Cell| cell.certainty == Certainty::Exact;
        if own.iter().zip(&first).any(|(a, b)| exact(a) && exact(b) && a.bits != b.bits) {
            let info = self.func[inst].opcode.info();
            let (role, name) = (info.operand_names[position], info.name);
            let message = format!("operand `{role}` of `{name}` differs between lanes");
            return Err(self.fault(lane, Error::new(message)));
        }
        Ok(own)
    }

    pub(super) fn across_lanes(&self, inst: Value, lane: usize) -> Result<Cells> {
        let (data, operands) = (&self.func[inst], self.func.operands(inst));
        let (ty, size, active) = (data.ty, self.wave_size(), lanes_of(self.active()));
        let (zero, unspecified) = (|| Cell::exact(0u8).fill(ty), || Cell::UNSPECIFIED.fill(ty));
        let from = |source| self.in_lane(operands[0], source);
        let chosen =
            |cells: Cells, by: Cell| cells.iter().map(|c| c.chosen_by(by.certainty)).collect();
        Ok(match data.opcode {
            Opcode::Ballot => {
                let votes = active
                    .filter(|&voter| voter < ty.bits() as usize)
                    .map(|voter| (voter, self.cell(operands[0], voter, 0)));
                let add = |mask: Cell, (voter, vote): (usize, Cell)| {
                    Cell { bits: mask.bits | vote.bits << voter, ..mask }.chosen_by(vote.certainty)
                };
                votes.fold(Cell::exact(0u8), add).fill(ty)
            }
            Opcode::InverseBallot => {
                let mask = self.uniform(inst, 0, lane)?[0];
                Cell { bits: mask.bits >> lane & 1, ..mask }.fill(ty)
            }
            Opcode::ReadFirstLane => self.get(operands[0], self.active().trailing_zeros() as usize),
            Opcode::ReadLane => {
                let source = self.uniform(inst, 1, lane)?[0];
                chosen(from(source.bits as usize % size).unwrap_or_else(unspecified), source)
            }
            Opcode::WriteLane => {
                let (value, target) =
                    (self.uniform(inst, 0, lane)?, self.uniform(inst, 1, lane)?[0]);
                let hit = target.bits as usize % size == lane;
                chosen(if hit { value } else { self.get(operands[2], lane) }, target)
            }
            Opcode::ShuffleLane => {
                let source = self.cell(operands[1], lane, 0);
                chosen(from(source.bits as usize % size).unwrap_or_else(unspecified), source)
            }
            Opcode::PullLane => {
                let address = self.cell(operands[0], lane, 0);
                let value = self.in_lane(operands[1], self.addressed_lane(lane, address));
                chosen(value.unwrap_or_else(zero), address)
            }
            Opcode::PushLane => {
                let address = |sender| self.cell(operands[0], sender, 0);
                let senders =
                    active.clone().filter(|&s| self.addressed_lane(s, address(s)) == lane);
                let value =
                    senders.last().map_or_else(zero, |sender| self.get(operands[1], sender));
                active.map(address).fold(value, chosen)
            }
            Opcode::Swizzle => from(swizzled_lane(data.bits as usize, lane)).unwrap_or_else(zero),
            Opcode::Dpp8 => {
                let source = lane & !7 | data.bits as usize >> (lane % 8 * 3) & 7;
                from(source).unwrap_or_else(unspecified)
            }
            Opcode::Permlane64 => from((lane ^ 32) % size).unwrap_or_else(unspecified),
            Opcode::Dpp => {
                let LaneMove { control, row_mask, bank_mask, .. } = data.immediate();
                if row_mask >> (lane / 16) & bank_mask >> (lane / 4 % 4) & 1 == 0 {
                    return Ok(self.get(operands[0], lane));
                }
                self.moved(inst, lane, dpp_lane(control as usize, lane, size))
            }
            Opcode::Permlane16 => {
                let selectors = self.uniform(inst, 2 + lane / 8 % 2, lane)?[0];
                let row = (lane ^ if data.immediate::<LaneMove>().cross { 16 } else { 0 }) & !15;
                let source = row | selectors.bits as usize >> (lane % 8 * 4) & 15;
                chosen(self.moved(inst, lane, Some(source)), selectors)
            }
            Opcode::ReduceWave => {
                let element =
                    |at| self.reduce(inst, active.clone().map(|l| self.cell(operands[0], l, at)));
                (0..ty.lanes() as usize).map(element).collect()
            }
            opcode => unreachable!("{opcode:?} is not an operation across lanes"),
        })
    }

    /// The lane that `pull_lane` or `push_lane` reaches from `lane`.
    fn addressed_lane(&self, lane: usize, address: Cell) -> usize {
        let halves =
            matches!(self.machine.target.generation(), Generation::Gfx10 | Generation::Gfx11);
        let span = if halves { 32 } else { self.wave_size() };
        lane / span * span + address.bits as usize / 4 % span
    }

    /// The result of `dpp` or `permlane16` in a lane that is written.
    fn moved(&self, inst: Value, lane: usize, source: Option<usize>) -> Cells {
        let (data, operands) = (&self.func[inst], self.func.operands(inst));
        let LaneMove { bound_ctrl, fetch_inactive, .. } = data.immediate();
        match source.and_then(|source| self.in_lane(operands[1], source)) {
            Some(value) => value,
            None if fetch_inactive && source.is_some() => Cell::UNSPECIFIED.fill(data.ty),
            None if bound_ctrl => Cell::exact(0u8).fill(data.ty),
            None => self.get(operands[0], lane),
        }
    }

    pub(super) fn multiply_matrices(&mut self, inst: Value) -> Result<()> {
        let (ty, lanes) = (self.func[inst].ty, self.wave_size());
        let product = self.matrix_product(inst)?;
        if self.active().count_ones() as usize != lanes {
            return Err(Error::new("`matrix_multiply` needs every lane of the wave"));
        }
        let inputs: [Vec<_>; 3] = std::array::from_fn(|at| {
            (0..lanes).map(|lane| self.packed(self.func.operands(inst)[at], lane)).collect()
        });
        // The halves of C that gfx11 skips may hold anything.
        let sparse = product.layout == MatrixLayout::Rdna3 && product.elements[2].bits() == 16;
        let used =
            |at: usize, byte: usize| at < 2 || !sparse || (byte & 2 != 0) == product.high_half;
        let certainties = inputs.iter().enumerate().flat_map(|(at, input)| {
            let bytes = input.iter().flat_map(|data| data.certainty.iter().enumerate());
            bytes.filter(move |&(byte, _)| used(at, byte)).map(|(_, &certainty)| certainty)
        });
        let certainty = certainties.max().unwrap_or(Certainty::Exact);
        let word =
            |at: usize, lane: usize, index| inputs[at].get(lane).map_or(0, |d| d.word(index));
        let mut results = vec![Data::unspecified(ty.bytes() as usize); lanes];
        product.multiply(
            [
                &|lane, index| word(0, lane, index),
                &|lane, index| word(1, lane, index),
                &|lane, index| word(2, lane, index),
            ],
            |lane, index, mask, bits| {
                for byte in (0..4).filter(|byte| mask >> (8 * byte) & 1 != 0) {
                    let at = 4 * index + byte;
                    if let Some(result) = results.get_mut(lane).filter(|r| at < r.bytes.len()) {
                        result.put(at, &Data::exact([(bits >> (8 * byte)) as u8]));
                    }
                }
            },
        );
        for (lane, result) in results.iter().enumerate() {
            let finish = |cell: &Cell| Cell::computed(ty, cell.bits, certainty.max(cell.certainty));
            self.set(inst, lane, &result.unpack(ty).iter().map(finish).collect::<Cells>());
        }
        Ok(())
    }

    fn matrix_product(&self, inst: Value) -> Result<MatrixProduct> {
        use descriptor::Element as Stored;
        let (ty, lanes, target) = (self.func[inst].ty, self.wave_size(), &self.machine.target);
        let declared: Product = self.func[inst].immediate();
        let input = |element, unsigned| match element {
            Element::F16 => Stored::F16,
            Element::Bf16 => Stored::Bf16,
            Element::F32 => Stored::F32,
            Element::F64 => Stored::F64,
            Element::Xf32 => Stored::Xf32,
            Element::Fp8 => Stored::Float8(Float8::fp8(target)),
            Element::Bf8 => Stored::Float8(Float8::bf8(target)),
            _ if unsigned => Stored::Unsigned(crate::ir::eval::element_bits(element)),
            _ => Stored::Signed(crate::ir::eval::element_bits(element)),
        };
        let sum = match ty.lane() {
            Type::F32 => Stored::F32,
            Type::F64 => Stored::F64,
            Type::F16 => Stored::F16,
            Type::BF16 | Type::I16 => Stored::Bf16,
            _ => Stored::Signed(32),
        };
        let (size, depth) = (usize::from(declared.m), usize::from(declared.k));
        let (layout, blocks) = match declared.unit {
            MatrixUnit::Rdna3 => (MatrixLayout::Rdna3, 1),
            MatrixUnit::Rdna4 => (MatrixLayout::Rdna4, 1),
            MatrixUnit::Cdna => (MatrixLayout::Cdna, ty.lanes() as usize * lanes / (size * size)),
        };
        if size * depth * blocks < lanes || size * size * blocks > ty.lanes() as usize * lanes {
            return Err(Error::new(format!("this product does not fit a wave of {lanes} lanes")));
        }
        Ok(MatrixProduct {
            layout,
            lanes,
            size,
            depth,
            blocks,
            elements: [
                input(declared.a, declared.unsigned_a),
                input(declared.b, declared.unsigned_b),
                sum,
            ],
            high_half: declared.high,
            clamp: declared.clamp,
            cbsz: declared.cbsz.into(),
            abid: declared.abid.into(),
            blgp: declared.blgp.into(),
        })
    }
}

/// The source of a lane under a DPP16 control.
fn dpp_lane(control: usize, lane: usize, size: usize) -> Option<usize> {
    let (row, column, amount) = (lane & !15, lane % 16, control % 16);
    match control {
        0..=0xff => Some(lane & !3 | control >> (lane % 4 * 2) & 3),
        0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
        0x111..=0x11f => column.checked_sub(amount).map(|column| row + column),
        0x121..=0x12f => Some(row + (column + 16 - amount) % 16),
        0x130 => Some(lane + 1).filter(|&source| source < size),
        0x134 => Some((lane + 1) % size),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + size - 1) % size),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..=0x15f => Some(row + amount),
        _ => Some(lane ^ amount),
    }
}

/// The source of a lane under a pattern of `ds_swizzle_b32`.
fn swizzled_lane(pattern: usize, lane: usize) -> usize {
    let (own, mask, middle) = (lane % 32, pattern % 32, pattern >> 5 & 31);
    let source = match pattern {
        0xe000.. => usize::from((own as u8).reverse_bits() >> 3) >> mask.count_ones() | own & mask,
        0xc000.. => {
            own & mask | (own + if pattern & 0x400 == 0 { middle } else { 32 - middle }) & !mask
        }
        0x8000.. => own & !3 | pattern >> (own % 4 * 2) & 3,
        _ => (own & mask | middle) ^ pattern >> 10,
    };
    lane - own + source % 32
}

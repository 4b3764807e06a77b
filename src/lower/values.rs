//! Where IR values are kept.
//!
//! A value's *location* is one [`Operand`]: a run of registers, a constant, nothing (`undef`), or a
//! list of parts that lie anywhere. Taking a value apart or joining parts emits no code; parts are
//! gathered into a tuple only when an instruction needs one. A part is a dword, but in a vector of
//! `i1` it is a lane mask. A lane mask says nothing about inactive lanes.

use smallvec::SmallVec;

use super::Context;
use super::flow::Bank;
use crate::ir::{Opcode, Type, Value};
use crate::isa::{Inst, Kind, Op, Operand, sgpr};
use crate::target::Features;

/// The kind of a location whose parts start at `State::parts[value]`. No value is ever a label.
pub const SCATTERED: Kind = Kind::Label;

/// Marks a scattered location whose parts are followed by a tuple that holds them all.
const HAS_TUPLE: u8 = 1;

/// The widest virtual register.
const MAX_TUPLE: u32 = 32;

pub type Parts = SmallVec<[Operand; 16]>;

/// An operation on lane masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaskOp {
    And,
    /// The first operand, without the lanes of the second.
    AndNot,
    Or,
    OrNot,
    Xor,
}

/// The parts in a value of the type.
pub fn part_count(ty: Type) -> u32 {
    if is_packed(ty) { ty.bits().div_ceil(32) } else { ty.lanes() * ty.lane_bits().div_ceil(32) }
}

/// Whether the type's lanes share dwords. Other lanes each start a new one.
pub fn is_packed(ty: Type) -> bool {
    matches!(ty.lane_bits(), 8 | 16)
}

impl Context<'_> {
    #[inline]
    pub(super) fn location(&mut self, value: Value) -> Operand {
        let known = self.state.locations[value.as_u32() as usize];
        if known.dwords != 0 { known } else { self.first_location(value) }
    }

    fn first_location(&mut self, value: Value) -> Operand {
        let data = &self.func[value];
        let (low, high) = (data.bits as u32, (data.bits >> 32) as u32);
        let count = part_count(data.ty);
        let location = match data.opcode {
            Opcode::Constant if data.ty == Type::I1 => self.mask_constant(low != 0),
            Opcode::Constant if count == 1 => Operand::literal(low),
            Opcode::Constant => {
                let sign = (high as i32 >> 31) as u32;
                self.join(&[low, high, sign, sign].map(Operand::literal)[..count as usize])
            }
            Opcode::Undef if data.ty == Type::I1 => self.mask_constant(false),
            Opcode::Undef => Operand::new(Kind::None, 0, count.min(255) as u8),
            // A parameter or `hold` that is written before its own instruction is reached.
            _ => self.new_location(value),
        };
        self.state.locations[value.as_u32() as usize] = location;
        location
    }

    /// Records where an instruction's result is, moving it to SGPRs if it belongs there.
    pub(super) fn define(&mut self, value: Value, mut location: Operand) {
        let ty = self.func[value].ty;
        if self.is_scalar(value) && !self.is_uniform(location, part_count(ty)) {
            location = self.map_parts(location, part_count(ty), Self::in_sgprs);
        }
        if ty == Type::I64 && self.facts.known_zeros(value) >> 32 == u32::MAX.into() {
            location = self.join(&[self.part(location, 0), Operand::literal(0)]);
        }
        self.state.locations[value.as_u32() as usize] = location;
    }

    pub(super) fn is_scalar(&self, value: Value) -> bool {
        self.flow.bank(value) == Bank::Scalar
    }

    pub(super) fn diverges(&self, value: Value) -> bool {
        self.flow.bank(value) == Bank::Divergent
    }

    /// Whether none of the first `count` parts is in a vector register.
    #[inline]
    pub(super) fn is_uniform(&self, location: Operand, count: u32) -> bool {
        match location.kind {
            SCATTERED => (0..count).all(|index| !self.part(location, index).is_vector()),
            _ => !location.is_vector(),
        }
    }

    #[inline]
    pub(super) fn part(&self, location: Operand, index: u32) -> Operand {
        match location.kind {
            SCATTERED => self.state.parts[(location.value + index) as usize],
            Kind::Literal if index == 0 => Operand::literal(location.value),
            Kind::Literal => Operand::literal((location.value as i32 >> 31) as u32),
            Kind::None => Operand::new(Kind::None, 0, 1),
            _ => location.slice(index as u8, 1),
        }
    }

    /// One lane's mask, of an `i1` or a vector of them.
    pub(super) fn mask_part(&self, location: Operand, index: u32) -> Operand {
        let part = if location.kind == SCATTERED { self.part(location, index) } else { location };
        if part.is_none() { self.mask_constant(false) } else { part }
    }

    /// A run of a location's dwords.
    pub(super) fn slice(&self, location: Operand, first: u32, dwords: u32) -> Operand {
        match location.kind {
            _ if dwords == 1 => self.part(location, first),
            _ if first == 0 && dwords == location.dwords.into() => location,
            SCATTERED => Operand::new(SCATTERED, location.value + first, dwords.min(255) as u8),
            Kind::None => Operand::new(Kind::None, 0, dwords.min(255) as u8),
            _ => location.slice(first as u8, dwords as u8),
        }
    }

    /// The location of these dwords, one after another.
    pub(super) fn join(&mut self, parts: &[Operand]) -> Operand {
        let first = parts[0];
        let is_run = |(index, part): (usize, &Operand)| *part == first.slice(index as u8, 1);
        if parts.len() == 1 {
            first
        } else if first.is_virtual() && parts.iter().enumerate().all(is_run) {
            first.slice(0, parts.len() as u8)
        } else {
            self.scatter(parts)
        }
    }

    pub(super) fn scatter(&mut self, parts: &[Operand]) -> Operand {
        let start = self.state.parts.len() as u32;
        self.state.parts.extend_from_slice(parts);
        Operand::new(SCATTERED, start, parts.len().min(255) as u8)
    }

    /// Like [`Self::join`], but also gathers the parts here, so that uses in loops need not. The
    /// copies are removed if nothing uses the tuple.
    pub(super) fn join_eagerly(&mut self, parts: &[Operand], kind: Kind) -> Operand {
        let joined = self.join(parts);
        if joined.kind != SCATTERED || parts.len() > MAX_TUPLE as usize {
            return joined;
        }
        let tuple = self.gather(joined, kind);
        let location = self.scatter(parts);
        self.state.parts.push(tuple);
        Operand { modifiers: 0, first: HAS_TUPLE, ..location }
    }

    pub(super) fn map_parts(
        &mut self,
        location: Operand,
        count: u32,
        mut map: impl FnMut(&mut Self, Operand) -> Operand,
    ) -> Operand {
        let parts: Parts = (0..count).map(|index| map(self, self.part(location, index))).collect();
        self.join(&parts)
    }

    pub(super) fn new_register(&mut self, kind: Kind, dwords: u8) -> Operand {
        self.state.merged.push(Operand::NONE);
        self.state.definitions.push(u32::MAX);
        self.code.new_register(kind, dwords)
    }

    /// New registers for a value, in its bank.
    pub(super) fn new_location(&mut self, value: Value) -> Operand {
        let (ty, count) = (self.func[value].ty, part_count(self.func[value].ty));
        let kind = if self.is_scalar(value) { Kind::VirtualSgpr } else { Kind::VirtualVgpr };
        let parts: Parts = if ty == Type::I1 {
            return self.new_mask();
        } else if ty.lane() == Type::I1 {
            (0..count).map(|_| self.new_mask()).collect()
        } else if count <= if kind == Kind::VirtualSgpr { MAX_TUPLE / 2 } else { MAX_TUPLE } {
            return self.new_register(kind, count as u8);
        } else {
            (0..count).map(|_| self.new_register(kind, 1)).collect()
        };
        self.scatter(&parts)
    }

    /// Where edges write a parameter. A loop's parameter may still be in use when its next value
    /// is ready, so it has a second set of registers, which allocation merges if it can.
    pub(super) fn home(&mut self, param: Value) -> Operand {
        let position = self.flow.value(param).position;
        if self.flow.step(position).header != position {
            return self.location(param);
        }
        let index = param.as_u32() as usize;
        if self.state.locations[index].dwords == 0 {
            self.state.locations[index] = self.new_location(param);
            let carrier = self.new_location(param);
            self.state.carriers.insert(param, carrier);
        }
        self.state.carriers[&param]
    }

    /// Takes a loop's parameter from where the edges wrote it.
    pub(super) fn receive(&mut self, param: Value) {
        let carrier = self.home(param);
        let location = self.location(param);
        self.assign(self.func[param].ty, location, carrier, false);
    }

    /// Starts the life of masks that are then written a few lanes at a time.
    pub(super) fn start_masks(&mut self, value: Value) {
        let location = self.location(value);
        for index in 0..self.func[value].ty.lanes() {
            self.push(Inst::new(Op::PUndef, &[self.mask_part(location, index)]));
        }
    }

    /// Copies a value. With `keep_inactive`, a mask keeps its inactive lanes, as a VGPR does.
    pub(super) fn assign(&mut self, ty: Type, to: Operand, from: Operand, keep_inactive: bool) {
        if ty.lane() != Type::I1 {
            return self.copy_parts(to, from, part_count(ty));
        }
        let exec = self.exec();
        for index in 0..ty.lanes() {
            let (to, from) = (self.mask_part(to, index), self.mask_part(from, index));
            if !keep_inactive {
                self.set_mask(to, from);
            } else if from.is_constant() {
                let op = if from.value == 0 { MaskOp::AndNot } else { MaskOp::Or };
                self.mask_op_into(to, op, to, exec);
            } else {
                let kept = self.mask_op(MaskOp::AndNot, to, exec);
                let new = self.mask_op(MaskOp::And, from, exec);
                self.mask_op_into(to, MaskOp::Or, kept, new);
            }
        }
    }

    /// Copies dwords, as few runs as they allow.
    pub(super) fn copy_parts(&mut self, to: Operand, from: Operand, count: u32) {
        let mut index = 0;
        while index < count {
            let (target, source) = (self.part(to, index), self.part(from, index));
            let follows = |length: u32| {
                let next = self.part(from, index + length);
                self.part(to, index + length) == target.slice(length as u8, 1)
                    && match source.kind {
                        Kind::None => next.is_none(),
                        Kind::Literal => length == 1 && next == self.part(source, 1),
                        _ => next == source.slice(length as u8, 1),
                    }
            };
            let length = (1..count - index).find(|&n| !follows(n)).unwrap_or(count - index);
            let dwords = length as u8;
            let (target, source) = (Operand { dwords, ..target }, Operand { dwords, ..source });
            if source.is_none() {
                self.push(Inst::new(Op::PUndef, &[target]));
            } else if source.is_vector() && target.is_scalar() {
                for dword in 0..dwords {
                    let (target, source) = (target.slice(dword, 1), source.slice(dword, 1));
                    self.emit_into(Op::VReadfirstlaneB32, &[target], &[source]);
                }
            } else {
                self.push(Inst::new(Op::PCopy, &[target, source]));
            }
            index += length;
        }
    }

    /// A copy in new registers, which an instruction may then overwrite.
    pub(super) fn fresh_copy(&mut self, location: Operand, kind: Kind) -> Operand {
        let copy = self.new_register(kind, location.dwords);
        self.copy_parts(copy, location, location.dwords.into());
        copy
    }

    /// The location with what is in VGPRs replaced by its first active lane.
    pub(super) fn in_sgprs(&mut self, location: Operand) -> Operand {
        if self.is_uniform(location, location.dwords.into()) {
            return location;
        }
        self.fresh_copy(location, Kind::VirtualSgpr)
    }

    /// What a virtual register has become, now that some are parts of tuples.
    #[inline]
    pub(super) fn resolve(&self, mut operand: Operand) -> Operand {
        while operand.is_virtual() {
            let merged = self.state.merged[operand.value as usize];
            if merged.is_none() {
                break;
            }
            (operand.value, operand.first) = (merged.value, merged.first + operand.first);
        }
        operand
    }

    fn alignment(&self, kind: Kind, dwords: u8) -> u8 {
        match kind {
            Kind::VirtualSgpr => dwords.next_power_of_two().min(4),
            _ if self.target.has(Features::ALIGNED_VGPRS) => dwords.min(2),
            _ => 1,
        }
    }

    /// Whether an instruction can name the run as it is.
    #[inline]
    pub(super) fn is_aligned(&self, run: Operand) -> bool {
        run.dwords == 1 || run.first.is_multiple_of(self.alignment(run.kind, run.dwords))
    }

    /// Whether a pair is in SGPRs that are adjacent, or can be made so for free.
    pub(super) fn is_sgpr_run(&self, pair: Operand) -> bool {
        let [low, high] = [0, 1].map(|index| self.resolve(self.part(pair, index)));
        let is_alone = |x: Operand| self.code.registers[x.value as usize].dwords == 1;
        [low, high].iter().all(|half| half.kind == Kind::VirtualSgpr)
            && (high == low.slice(1, 1) && low.first % 2 == 0
                || low != high && is_alone(low) && is_alone(high))
    }

    /// The location as one aligned run of registers of a kind.
    ///
    /// No value is ever overwritten, so a part that fills its own register needs no copy: that
    /// register simply becomes part of the tuple.
    pub(super) fn gather(&mut self, location: Operand, kind: Kind) -> Operand {
        let count = u32::from(location.dwords);
        if location.kind == SCATTERED && location.first == HAS_TUPLE {
            let tuple = self.part(location, count);
            if tuple.kind == kind {
                return tuple;
            }
        }
        let parts: Parts =
            (0..count).map(|index| self.resolve(self.part(location, index))).collect();
        let is_run = |start: usize, length: u8| {
            let run = parts[start..].iter().zip(0..length);
            run.filter(|&(part, index)| *part == parts[start].slice(index, 1)).count()
                == length.into()
        };
        let whole = Operand { dwords: location.dwords, ..parts[0] };
        if whole.kind == kind && is_run(0, whole.dwords) && self.is_aligned(whole) {
            return whole;
        }
        let tuple = self.new_register(kind, location.dwords);
        let mut index = 0;
        while index < location.dwords {
            let part = parts[index as usize];
            if part.kind == kind && part.first == 0 {
                let width = self.code.registers[part.value as usize].dwords;
                let slot = tuple.slice(index, width);
                let is_free = self.state.merged[part.value as usize].is_none();
                if is_free && is_run(index.into(), width) && self.is_aligned(slot) {
                    self.state.merged[part.value as usize] = slot;
                    index += width;
                    continue;
                }
            }
            self.copy_parts(tuple.slice(index, 1), part, 1);
            index += 1;
        }
        tuple
    }
}

/// Lane masks.
impl Context<'_> {
    pub(super) fn by_wave_size<T>(&self, narrow: T, wide: T) -> T {
        if self.target.wave_size() == 32 { narrow } else { wide }
    }

    pub(super) fn exec(&self) -> Operand {
        Operand::sgpr(sgpr::EXEC, self.target.mask_dwords())
    }

    pub(super) fn new_mask(&mut self) -> Operand {
        self.new_register(Kind::VirtualSgpr, self.target.mask_dwords())
    }

    pub(super) fn mask_constant(&self, set: bool) -> Operand {
        Operand::new(Kind::Literal, if set { u32::MAX } else { 0 }, self.target.mask_dwords())
    }

    pub(super) fn set_mask(&mut self, to: Operand, from: Operand) {
        if to.is_virtual() && from != self.exec() {
            self.push(Inst::new(Op::PCopy, &[to, from]));
        } else {
            self.emit_into(self.by_wave_size(Op::SMovB32, Op::SMovB64), &[to], &[from]);
        }
    }

    /// It always takes an instruction, as rules may want it for SCC alone.
    pub(super) fn mask_op(&mut self, op: MaskOp, x: Operand, y: Operand) -> Operand {
        let result = self.new_mask();
        self.mask_op_into(result, op, x, y);
        result
    }

    pub(super) fn mask_op_into(&mut self, result: Operand, op: MaskOp, x: Operand, y: Operand) {
        let op = match op {
            MaskOp::And => self.by_wave_size(Op::SAndB32, Op::SAndB64),
            MaskOp::AndNot => self.by_wave_size(Op::SAndNot1B32, Op::SAndNot1B64),
            MaskOp::Or => self.by_wave_size(Op::SOrB32, Op::SOrB64),
            MaskOp::OrNot => self.by_wave_size(Op::SOrNot1B32, Op::SOrNot1B64),
            MaskOp::Xor => self.by_wave_size(Op::SXorB32, Op::SXorB64),
        };
        self.emit_into(op, &[result], &[x, y]);
    }
}

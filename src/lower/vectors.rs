//! Building vectors, taking them apart, and choosing between whole values.

use super::Context;
use super::mixed::shares_register;
use super::values::{MaskOp, Parts, is_packed, part_count};
use crate::ir::{Opcode, Type, Value};
use crate::isa::{Kind, Op, Operand};

/// Where a narrow lane is found: a dword, and the lane's first byte in it.
type Source = (Operand, u32);

impl Context<'_> {
    pub(super) fn lower_vector(&mut self, inst: Value) -> Operand {
        let (lanes, bits) = (self.func.operands(inst), self.func[inst].ty.lane_bits());
        let mut parts = Parts::new();
        if bits == 1 {
            parts.extend(lanes.iter().map(|&lane| self.location(lane)));
            return self.scatter(&parts);
        } else if is_packed(self.func[inst].ty) {
            for lanes in lanes.chunks(32 / bits as usize) {
                let loaded = if bits == 16 { self.load_beside(inst, lanes) } else { None };
                parts.push(loaded.unwrap_or_else(|| self.pack(lanes, bits / 8)));
            }
        } else {
            for &lane in lanes {
                let location = self.location(lane);
                parts.extend((0..bits.div_ceil(32)).map(|index| self.part(location, index)));
            }
        }
        let info = self.flow.value(inst);
        let is_swizzle = self.func[inst].ty == Type::F32X2 && shares_register(parts[0], parts[1]);
        if is_swizzle || info.uses == 1 && !info.escapes {
            return self.join(&parts);
        }
        // Only descriptors are wanted as tuples of SGPRs.
        let is_descriptor = self.is_scalar(inst) && self.func[inst].ty.is_int() && parts.len() <= 8;
        self.join_eagerly(&parts, if is_descriptor { Kind::VirtualSgpr } else { Kind::VirtualVgpr })
    }

    pub(super) fn lower_extract(&mut self, vector: Value, lane: u64) -> Operand {
        let (ty, location) = (self.func[vector].ty, self.location(vector));
        let (lane, bits) = (lane.min((ty.lanes() - 1).into()) as u32, ty.lane_bits());
        match bits {
            1 => self.mask_part(location, lane),
            8 | 16 => self.shift_down(self.part(location, lane * bits / 32), lane * bits % 32),
            _ => self.slice(location, lane * bits.div_ceil(32), bits.div_ceil(32)),
        }
    }

    /// Finds a narrow value's bytes, looking through what only moved them.
    pub(super) fn narrow_source(&mut self, mut value: Value) -> Source {
        let (func, bytes) = (self.func, self.func[value].ty.bytes());
        for _ in 0..3 {
            if !matches!(func[value].opcode, Opcode::Bitcast | Opcode::Ireduce) {
                break;
            }
            value = func.operands(value)[0];
        }
        let amount = func.operands(value).get(1).and_then(|&amount| func.constant(amount));
        let byte = match (func[value].opcode, amount) {
            (Opcode::ExtractLane, Some(lane))
                if is_packed(func[value].ty)
                    && lane < func[func.operands(value)[0]].ty.lanes().into() =>
            {
                lane as u32 * func[value].ty.bytes()
            }
            (Opcode::Ushr | Opcode::Sshr, Some(bits))
                if func[value].ty == Type::I32 && bits % 8 == 0 =>
            {
                bits as u32 % 32 / 8
            }
            _ => 0,
        };
        if byte == 0 || byte % 4 + bytes > 4 {
            let location = self.location(value);
            return (self.part(location, 0), 0);
        }
        let location = self.location(func.operands(value)[0]);
        (self.part(location, byte / 4), byte % 4)
    }

    /// One dword of narrow lanes.
    fn pack(&mut self, lanes: &[Value], bytes: u32) -> Operand {
        let mut sources = [(Operand::new(Kind::None, 0, 1), 0); 4];
        for (source, &lane) in sources.iter_mut().zip(lanes) {
            *source = self.narrow_source(lane);
        }
        if let [(low, 0), (high, 0), ..] = sources
            && bytes == 2
            && lanes.iter().all(|&lane| self.is_absorbable(lane))
            && let Some(packed) = self.write_high_half(low, high)
        {
            return packed;
        }
        self.pack_sources(&sources[..4 / bytes as usize])
    }

    /// Joins two halves or four bytes.
    pub(super) fn pack_sources(&mut self, sources: &[Source]) -> Operand {
        let bytes = 4 / sources.len() as u32;
        let defined = || (0..).step_by(bytes as usize).zip(sources).filter(|(_, s)| !s.0.is_none());
        let Some((_, &(first, _))) = defined().next() else { return sources[0].0 };
        if defined().all(|(at, &source)| source == (first, at)) {
            return first;
        }
        let is_uniform = defined().all(|(_, source)| !source.0.is_vector());
        if is_uniform && bytes == 2 && Op::SPackLlB32B16.exists_on(self.target) {
            if !sources.iter().all(|source| source.0.kind == Kind::Literal) {
                let low = self.shift_down(sources[0].0, sources[0].1 * 8);
                let op = if sources[1].1 == 2 { Op::SPackLhB32B16 } else { Op::SPackLlB32B16 };
                let high = self.shift_down(sources[1].0, sources[1].1 % 2 * 8);
                return self.emit(op, &[low, high]);
            }
        } else if !is_uniform && Op::VPermB32.exists_on(self.target) {
            return self.permute(sources, first);
        }
        let mut packed = Operand::literal(0);
        for (at, &(dword, byte)) in defined() {
            packed = self.insert_field(packed, dword, [byte * 8, bytes * 8, at * 8]);
        }
        packed
    }

    /// [`Self::pack_sources`] by `v_perm_b32`, which picks bytes from two dwords.
    fn permute(&mut self, sources: &[Source], first: Operand) -> Operand {
        const ZERO_BYTE: u32 = 0x0c;
        let bytes = 4 / sources.len() as u32;
        let is_blank = |dword: Operand| dword.is_none() || dword == Operand::literal(0);
        let mut dwords = sources.iter().map(|source| source.0).filter(|&dword| !is_blank(dword));
        let low = dwords.next().unwrap_or(first);
        let high = dwords.find(|&dword| dword != low).unwrap_or(low);
        if dwords.any(|dword| dword != low && dword != high) {
            let blank = (Operand::new(Kind::None, 0, 1), 0);
            let halves = [0, 2]
                .map(|at| (self.pack_sources(&[sources[at], sources[at + 1], blank, blank]), 0));
            return self.pack_sources(&halves);
        }
        let selector = (0..4).map(|at| match sources[(at / bytes) as usize] {
            (dword, _) if is_blank(dword) => ZERO_BYTE,
            (dword, byte) => byte + at % bytes + if dword == low { 0 } else { 4 },
        });
        let selector = selector.rev().fold(0, |all, byte| all << 8 | byte);
        self.emit(Op::VPermB32, &[high, low, Operand::literal(selector)])
    }

    /// `select` of any type, a part at a time.
    pub(super) fn lower_select(
        &mut self,
        ty: Type,
        condition: Value,
        x: Operand,
        y: Operand,
    ) -> Operand {
        let (count, is_mask) = (part_count(ty), ty.lane() == Type::I1);
        let mut parts = Parts::new();
        if self.is_scalar(condition)
            && ty.bits() == 64
            && !is_mask
            && [x, y].iter().all(|&v| v.is_scalar())
        {
            return self.scalar_select(Op::SCselectB64, condition, x, y);
        }
        for index in 0..count {
            let part = |this: &Self, of| {
                if is_mask { this.mask_part(of, index) } else { this.part(of, index) }
            };
            let (x, y) = (part(self, x), part(self, y));
            parts.push(if x == y || y.is_none() {
                x
            } else if x.is_none() {
                y
            } else if self.is_scalar(condition) && !x.is_vector() && !y.is_vector() {
                let op = if x.dwords == 1 { Op::SCselectB32 } else { Op::SCselectB64 };
                self.scalar_select(op, condition, x, y)
            } else if is_mask {
                let mask = self.location(condition);
                self.select_masks(mask, x, y)
            } else {
                let (mask, is_true) = self.plain_mask(condition);
                self.emit(Op::VCndmaskB32, &if is_true { [y, x, mask] } else { [x, y, mask] })
            });
        }
        if is_mask && ty.is_vector() { self.scatter(&parts) } else { self.join(&parts) }
    }

    fn scalar_select(&mut self, op: Op, condition: Value, x: Operand, y: Operand) -> Operand {
        let sources = if self.set_scc(condition) { [x, y] } else { [y, x] };
        self.emit(op, &sources)
    }

    fn select_masks(&mut self, condition: Operand, x: Operand, y: Operand) -> Operand {
        let [none, all] = [false, true].map(|set| self.mask_constant(set));
        match (x, y) {
            _ if y == none => self.mask_op(MaskOp::And, condition, x),
            _ if x == all => self.mask_op(MaskOp::Or, condition, y),
            _ if x == none => self.mask_op(MaskOp::AndNot, y, condition),
            _ if y == all => self.mask_op(MaskOp::OrNot, x, condition),
            _ => {
                let chosen = self.mask_op(MaskOp::And, x, condition);
                let others = self.mask_op(MaskOp::AndNot, y, condition);
                self.mask_op(MaskOp::Or, chosen, others)
            }
        }
    }
}

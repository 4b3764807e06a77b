//! Appends instructions. This is the one place that makes operands legal: it encodes constants,
//! gathers tuples, moves values between register files and keeps to the constant bus's limit.

use super::Context;
use super::mixed::{HIGH_FROM_LOW, apply_swizzles};
use super::values::SCATTERED;
use crate::isa::{Accepts, Flags, Format, Inst, Kind, Op, Operand, Slot, Type, constant_bus_limit};
use crate::target::Features;

impl Context<'_> {
    #[inline]
    pub(super) fn push(&mut self, inst: Inst) {
        if inst.op.has(Flags::WRITES_SCC) {
            self.state.recent.scc = None;
        }
        self.code.insts.push(Inst { location: self.source_location, ..inst });
    }

    /// Emits an instruction with new registers for its results, and gives the first.
    #[inline]
    pub(super) fn emit(&mut self, op: Op, sources: &[Operand]) -> Operand {
        let inst = self.build(op, &[], sources);
        self.finish(inst)
    }

    pub(super) fn emit_into(&mut self, op: Op, results: &[Operand], sources: &[Operand]) {
        let inst = self.build(op, results, sources);
        self.push(inst);
    }

    /// Appends an instruction, and gives its first result.
    #[inline]
    pub(super) fn finish(&mut self, inst: Inst) -> Operand {
        let result = inst.results().first().copied().unwrap_or(Operand::NONE);
        if result.kind == Kind::VirtualVgpr {
            self.state.definitions[result.value as usize] = self.code.insts.len() as u32;
        }
        self.push(inst);
        result
    }

    /// An instruction with legal operands, not yet appended. Results that are not given are new.
    pub(super) fn build(&mut self, op: Op, results: &[Operand], sources: &[Operand]) -> Inst {
        if !op.exists_on(self.target) {
            self.refuse(format_args!("`{op}`"));
        }
        let row = op.row();
        let mut inst = Inst::new(op, results);
        for index in results.len()..row.results.into() {
            let is_scalar = row.slots[index].accepts.contains(Accepts::SGPR);
            let kind = if is_scalar { Kind::VirtualSgpr } else { Kind::VirtualVgpr };
            inst.operands[index] = self.new_register(kind, op.operand_dwords(index, self.target));
        }
        let mut scalars = 0;
        for (index, &source) in row.source_range().zip(sources) {
            let source = self.fit(source, row.slots[index]);
            scalars += u32::from(source.is_scalar()) + 2 * u32::from(source.kind == Kind::Literal);
            inst.operands[index] = source;
        }
        if scalars > 1 {
            self.limit_scalars(&mut inst);
        }
        if row.flags.contains(Flags::PACKED) {
            apply_swizzles(&mut inst);
        }
        inst
    }

    /// A source in a form that its slot accepts.
    #[inline]
    fn fit(&mut self, source: Operand, slot: Slot) -> Operand {
        let accepted = match source.kind {
            Kind::VirtualVgpr | Kind::Vgpr => Accepts::VGPR,
            Kind::VirtualSgpr | Kind::Sgpr => Accepts::SGPR,
            Kind::None if source.dwords == 0 => return source,
            _ => return self.convert(source, slot),
        };
        if slot.accepts.contains(accepted) && self.is_aligned(source) {
            return source;
        }
        self.convert(source, slot)
    }

    fn convert(&mut self, source: Operand, slot: Slot) -> Operand {
        if let Some(constant) = self.as_constant(source, slot) {
            return Operand { modifiers: source.modifiers, ..constant };
        }
        let takes_sgprs = slot.accepts.contains(Accepts::SGPR);
        let is_uniform = self.is_uniform(source, source.dwords.into());
        let kind = if takes_sgprs && (is_uniform || !slot.accepts.contains(Accepts::VGPR)) {
            Kind::VirtualSgpr
        } else {
            Kind::VirtualVgpr
        };
        self.in_registers(source, kind)
    }

    /// The bits of a location of one or two dwords, if it is a constant or `undef`.
    pub(super) fn constant_bits(&self, location: Operand) -> Option<u64> {
        let word = |index| {
            let part = self.part(location, index);
            matches!(part.kind, Kind::Literal | Kind::None).then_some(u64::from(part.value))
        };
        match location.dwords {
            1 => word(0),
            2 => Some(word(0)? | word(1)? << 32),
            _ => None,
        }
    }

    fn as_constant(&self, source: Operand, slot: Slot) -> Option<Operand> {
        if !slot.accepts.contains(Accepts::INLINE) && !slot.accepts.contains(Accepts::LITERAL) {
            return None;
        }
        let bits = self.constant_bits(source)?;
        let ty = if slot.ty == Type::Mask && source.dwords == 1 { Type::B32 } else { slot.ty };
        if source.dwords == 2 && ty.constant_bits() == 32 {
            // A packed pair of floats reads a constant in its low half only.
            let is_low = bits == 0 || source.modifiers & HIGH_FROM_LOW != 0;
            return Operand::inline(bits, ty, self.target).filter(|_| is_low);
        }
        if !slot.accepts.contains(Accepts::INLINE) {
            Some(Operand::literal(bits as u32))
        } else if !slot.accepts.contains(Accepts::LITERAL) {
            Operand::inline(bits, ty, self.target)
        } else if matches!(ty, Type::B64 | Type::I64 | Type::Mask) && bits >= 1 << 31 {
            // Generations differ in how they widen such a literal.
            Operand::inline(bits, ty, self.target)
        } else {
            Operand::constant(bits, ty, self.target)
        }
    }

    /// Moves literals and scalar registers that the instruction has no room for.
    fn limit_scalars(&mut self, inst: &mut Inst) {
        let row = inst.op.row();
        let is_valu = row.format.is_valu();
        let mut room = if is_valu { constant_bus_limit(inst.op, self.target) } else { u32::MAX };
        room -= u32::from(inst.op.has(Flags::READS_VCC));
        let takes_literal =
            !is_valu || self.target.has(Features::VOP3_LITERAL) || self.fits_short_literal(inst);
        let mut seen = [Operand::NONE; 4];
        // Last to first, as a lane mask comes last and cannot move.
        for (order, index) in row.source_range().rev().enumerate() {
            let (mut source, slot) = (inst.operands[index], row.slots[index]);
            let plain = |source| Operand { modifiers: 0, ..source };
            if !source.is_scalar() && source.kind != Kind::Literal || seen.contains(&plain(source))
            {
                continue;
            }
            let must_move = room == 0 && slot.accepts.contains(Accepts::VGPR);
            let has_literal = seen.iter().any(|other| other.kind == Kind::Literal);
            if must_move || source.kind == Kind::Literal && (has_literal || !takes_literal) {
                if source.kind == Kind::Literal && slot.ty.is_64_bit() {
                    let bits = source.constant_bits(slot.ty).unwrap_or(0);
                    let halves = [bits as u32, (bits >> 32) as u32].map(Operand::literal);
                    source = Operand { modifiers: source.modifiers, ..self.join(&halves) };
                }
                let kind = if must_move { Kind::VirtualVgpr } else { Kind::VirtualSgpr };
                source = self.in_registers(source, kind);
                inst.operands[index] = source;
            }
            if !source.is_vector() && !seen.contains(&plain(source)) {
                seen[order] = plain(source);
                room = room.saturating_sub(1);
            }
        }
    }

    /// Whether the instruction fits a short encoding, which alone takes a literal before gfx10.
    fn fits_short_literal(&self, inst: &Inst) -> bool {
        let row = inst.op.row();
        let is_short = |op: Op| {
            op.has_form(crate::isa::Form::Short, self.target) || op.is_short_only(self.target)
        };
        let is_plain = inst.sources().iter().all(|source| source.modifiers == 0);
        if row.format != Format::Vop || row.results != 1 || !is_plain {
            return false;
        }
        match *inst.sources() {
            [_] => is_short(inst.op),
            [_, second] if second.is_vector() => is_short(inst.op),
            [first, _] if first.is_vector() => inst.op.commuted().is_some_and(is_short),
            [_, _, _] if inst.op == Op::VFmaF32 && Op::VFmaakF32.exists_on(self.target) => {
                inst.sources().iter().filter(|source| source.is_vector()).count() == 2
            }
            _ => false,
        }
    }

    /// A location with no literal in it, for an instruction that will get modifiers. Those rule
    /// out the short encodings.
    pub(super) fn without_literal(&mut self, location: Operand) -> Operand {
        let is_small = Operand::small_integer((location.value as i32).into()).is_some();
        if location.kind != Kind::Literal || is_small || self.target.has(Features::VOP3_LITERAL) {
            return location;
        }
        self.in_registers(location, Kind::VirtualSgpr)
    }

    /// Whether a source can go to the scalar unit.
    #[inline]
    pub(super) fn suits_scalar_unit(&self, source: Operand) -> bool {
        source.modifiers == 0
            && if source.kind == SCATTERED {
                self.is_uniform(source, source.dwords.into())
            } else {
                !source.is_vector()
            }
    }
}

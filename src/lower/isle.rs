//! The external terms of the lowering rules, which `isle/lower/` documents.

use super::inputs::Need;
use super::memory::{self, memory_terms};
use super::mixed::{MIX_MINUS_ONE, MIX_ONE, MIX_ZERO};
use super::rules::generated;
use super::values::{MaskOp, Parts, part_count};
use super::{Context, siblings};
use crate::ir::*;
use crate::isa::{self, Field, Inst, Kind, Op, Operand, constant_bus_limit, sgpr};
use crate::target::Features;

pub type Unit = ();

/// How a type is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Mask,
    Word,
    Pair,
    F16,
    Bf16,
    F32,
    F64,
    I16x2,
    F16x2,
    F32x2,
    Other,
}

/// Some bits of a dword.
#[derive(Clone, Copy, Debug)]
pub enum Bits {
    Field { dword: Operand, start: u32, width: u32 },
}

/// Defines terms that are one expression each, in which the first name stands for the context.
macro_rules! terms {
    ($this:ident: $($name:ident($($argument:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline]
        fn $name(&mut $this, $($argument: $ty),*) -> $result {
            $body
        }
    )*};
}

/// What an instruction with no result gives.
fn done((): ()) -> Operand {
    Operand::NONE
}

/// The result of a scalar instruction on constants.
fn fold(op: Op, x: u32, y: u32) -> Option<u32> {
    Some(match op {
        Op::SAndB32 => x & y,
        Op::SOrB32 => x | y,
        Op::SXorB32 => x ^ y,
        Op::SAddI32 => x.wrapping_add(y),
        Op::SLshlB32 => x.wrapping_shl(y),
        Op::SLshrB32 => x.wrapping_shr(y),
        Op::SAshrI32 => (x as i32).wrapping_shr(y) as u32,
        Op::SBfeU32 => x << (32 - (y >> 16) - y % 32) >> (32 - (y >> 16)),
        Op::SBfeI32 => ((x as i32) << (32 - (y >> 16) - y % 32) >> (32 - (y >> 16))) as u32,
        _ => return None,
    })
}

impl Context<'_> {
    fn func(&self) -> &Function {
        self.func
    }

    pub(super) fn is_absorbable(&self, value: Value) -> bool {
        let info = self.flow.value(value);
        info.uses == 1 && info.position == self.position
    }

    fn last(&mut self) -> &mut Inst {
        self.code.insts.last_mut().expect("the rule has emitted an instruction")
    }

    /// The zeros that are known to lead a value of 32 or 64 bits.
    fn leading_zeros(&self, value: Value) -> u32 {
        (self.facts.known_zeros(value) << (64 - self.func[value].ty.bits().min(64))).leading_ones()
    }
}

impl generated::Context for Context<'_> {
    prelude_methods!();
    memory_terms!();

    terms! { self:
        space(ty: Type) -> AddressSpace = ty.space().unwrap_or_default();
        location_of(value: Value) -> Operand = self.location(value);
        scalar(value: Value) -> Option<()> = self.is_scalar(value).then_some(());
        absorbable(value: Value) -> Option<()> = self.is_absorbable(value).then_some(());
        seldom_used(value: Value) -> Option<()> = (self.flow.value(value).uses <= 3).then_some(());
        nearby(value: Value) -> Option<()> =
            (self.flow.value(value).position == self.position).then_some(());
        number(value: Value) -> Option<u32> = self.func.constant(value).map(|bits| bits as u32);
        all_ones(value: Value) -> Option<()> =
            (self.func.constant(value)? == self.func[value].ty.lane_mask()).then_some(());
        past_low_half(value: Value) -> Option<u32> =
            (self.func.constant(value)? as u32 % 64).checked_sub(32);
        fits_unsigned(value: Value, bits: u32) -> bool =
            self.leading_zeros(value) + bits >= self.func[value].ty.bits();
        fits_signed(value: Value, bits: u32) -> bool =
            self.facts.sign_bits(value) + bits > self.func[value].ty.bits();
        known_non_zero(value: Value) -> Option<()> =
            self.func[value].flags.contains(Flags::NON_ZERO).then_some(());

        imm(bits: u32) -> Operand = Operand::literal(bits);
        literal(x: Operand) -> Option<u32> = (x == Operand::literal(x.value)).then_some(x.value);
        uniform(x: Operand) -> Option<()> = self.suits_scalar_unit(x).then_some(());
        sgpr_pair(x: Operand) -> Option<()> = self.is_sgpr_run(x).then_some(());
        nothing() -> Operand = Operand::NONE;
        low(x: Operand) -> Operand = self.part(x, 0);
        high(x: Operand) -> Operand = self.part(x, (x.dwords > 1).into());
        join_two(low: Operand, high: Operand) -> Operand = self.join(&[low, high]);
        narrow(ty: Type, x: Operand) -> Operand = self.slice(x, 0, part_count(ty));
        neg(x: Operand) -> Operand = Operand { modifiers: x.modifiers ^ Operand::NEG, ..x };
        abs(x: Operand) -> Operand = Operand { modifiers: Operand::ABS, ..x };
        neg_both(x: Operand) -> Operand =
            Operand { modifiers: x.modifiers ^ (Operand::NEG | Operand::NEG_HI), ..x };

        has(op: Op) -> bool = op.exists_on(self.target);
        emit1(op: Op, x: Operand) -> Operand = self.emit(op, &[x]);
        emit2(op: Op, x: Operand, y: Operand) -> Operand = self.emit(op, &[x, y]);
        emit3(op: Op, x: Operand, y: Operand, z: Operand) -> Operand = self.emit(op, &[x, y, z]);
        carry() -> Operand = self.last().operands[1];
        no_literal(x: Operand) -> Operand = self.without_literal(x);
        in_vgprs(x: Operand) -> Operand = self.in_registers(x, Kind::VirtualVgpr);

        plus(x: u32, y: u32) -> u32 = x.wrapping_add(y);
        minus(x: u32, y: u32) -> u32 = x.wrapping_sub(y);
        modulo(x: u32, y: u32) -> u32 = x % y;
        shifted(x: u32, y: u32) -> u32 = x.wrapping_shl(y);
        invert(x: bool) -> bool = !x;
        below(x: u32, y: u32) -> bool = x < y;
        ones(count: u32) -> u32 = !u32::MAX.unbounded_shl(count);
        low_ones(x: u32) -> Option<u32> = (x & x.wrapping_add(1) == 0).then_some(x.count_ones());

        build_vector(inst: Value) -> Operand = self.lower_vector(inst);
        take_lane(x: Value, lane: u64) -> Operand = self.lower_extract(x, lane);
        choose(ty: Type, condition: Value, x: Operand, y: Operand) -> Operand =
            self.lower_select(ty, condition, x, y);

        combine_masks(op: &MaskOp, x: Operand, y: Operand) -> Operand = self.mask_op(*op, x, y);
        exec_mask() -> Operand = self.exec();
        scc_from(condition: Value) -> bool = self.set_scc(condition);
        on_scalar_unit(op: Op) -> Option<Op> = siblings::scalar_compare(op);
        for_bits(op: Op, bits: u32) -> Option<Op> =
            if bits == 16 { siblings::compare16(op) } else { siblings::compare64(op) };

        fuses_well(class: &Class) -> bool =
            *class != Class::F32 || self.target.has(Features::FAST_FMA_F32);
        mixes(x: Value, y: Value, z: Value) -> bool = self.gains_by_mixing([x, y, z]);
        packed(x: Value) -> Operand = self.packed_source(x);
        between_zero_and_one(x: Operand) -> Option<Operand> = self.clamp_result(x);
        are_ordered(low: u32, high: u32) -> bool = f32::from_bits(low) < f32::from_bits(high);
        any_zero(value: Value) -> Option<()> =
            self.func[value].flags.contains(Flags::NO_SIGNED_ZERO).then_some(());
        widen_byte(op: Op, how: ByteFloat, x: Operand) -> Operand =
            self.lower_byte_float(op, how, x);
        narrow_to_bytes(op: Op, how: ByteFloat, x: Operand, y: Operand, old: Operand) -> Operand =
            self.lower_to_bytes(op, how, [x, y, old]);
        matrix(product: Product, a: Value, b: Value, c: Value) -> Operand =
            self.lower_matrix(product, [a, b, c]);

        address_of_slot(slot: StackSlot) -> Operand = self.slot_address(slot);
        address_of_global(global: Global) -> Operand = self.variable_address(global);
        address_of_function(id: FuncRef) -> Operand = self.symbol_address(Symbol::Function(id));
        aperture(space: &AddressSpace) -> Operand = self.aperture_of(*space);
        may_ignore_trap() -> bool = self.target.has(Features::IGNORED_TRAP_BUG);
        set_m0(x: Operand) -> Unit = self.emit_into(Op::SMovB32, &[Operand::sgpr(sgpr::M0, 1)], &[x]);
        make_call(inst: Value) -> Operand = { self.lower_call(inst); Operand::NONE };
        take_result(inst: Value) -> Option<Operand> = self.lower_call_result(inst);
        give_results(inst: Value) -> Operand = { self.note_results(inst); Operand::NONE };

        active_lanes(ty: Type, condition: Value) -> Operand = self.lower_ballot(ty, condition);
        as_mask(lanes: Operand) -> Operand = self.lower_inverse_ballot(lanes);
        from_lane(x: Operand, lane: Operand) -> Operand = self.lower_read_lane(x, lane);
        to_lane(x: Operand, lane: Operand, old: Operand) -> Operand =
            self.lower_write_lane(x, lane, old);
        move_in_rows(how: LaneMove, old: Operand, x: Operand) -> Operand =
            self.lower_dpp(how, old, x);
        move_in_eights(selectors: u32, x: Operand) -> Operand = self.lower_dpp8(selectors, x);
        permute_rows(how: LaneMove, old: Operand, x: Operand, low: Operand, high: Operand) -> Operand =
            self.lower_permlane16(how, [old, x, low, high]);
        swap_halves(x: Operand) -> Operand = self.lower_permlane64(x);
        meet() -> Operand = { self.lower_barrier(); Operand::NONE };
    }

    #[inline]
    fn class(&mut self, ty: Type) -> Class {
        match ty {
            Type::I32 => Class::Word,
            Type::F32 => Class::F32,
            Type::I1 => Class::Mask,
            Type::F16 => Class::F16,
            Type::BF16 => Class::Bf16,
            Type::F64 => Class::F64,
            Type::I16X2 => Class::I16x2,
            Type::F16X2 => Class::F16x2,
            Type::F32X2 => Class::F32x2,
            _ if ty.is_vector() || ty.bits() > 64 => Class::Other,
            _ if ty.bits() > 32 => Class::Pair,
            _ => Class::Word,
        }
    }

    fn exact_sum(&mut self, value: Value) -> Option<()> {
        let (data, &[x, y]) = (&self.func[value], self.func.operands(value)) else { return None };
        let [x_ones, y_ones] = [x, y].map(|operand| !self.facts.known_zeros(operand) as u32);
        match data.opcode {
            Opcode::Iadd => data.flags.contains(Flags::NUW) || x_ones.checked_add(y_ones).is_some(),
            Opcode::Bor => data.flags.contains(Flags::DISJOINT) || x_ones & y_ones == 0,
            _ => false,
        }
        .then_some(())
    }

    fn extending_load(&mut self, mut value: Value) -> Option<bool> {
        if self.func[value].opcode == Opcode::Bitcast {
            value = self.func.operands(value)[0];
        }
        let data = &self.func[value];
        let is_raw = || data.immediate::<BufferAccess>().conversion == Conversion::Raw;
        let is_load = data.opcode == Opcode::Load || data.opcode == Opcode::BufferLoad && is_raw();
        (is_load && matches!(data.ty.bits(), 8 | 16)).then(|| self.loads_signed(value))
    }

    fn is_whole(&mut self, x: Operand) -> bool {
        self.is_sgpr_run(x) || self.constant_bits(x).is_some_and(|bits| bits < 1 << 31)
    }

    fn emit_control(&mut self, op: Op, imm: u32) -> Operand {
        let is_real = op.format() != isa::Format::Pseudo;
        let inst = if is_real { self.build(op, &[], &[]) } else { Inst::new(op, &[]) };
        self.finish(Inst { alias: isa::Alias::ORDERED, ..inst.with_imm(imm as i32) })
    }

    fn either1(&mut self, scalar: Op, vector: Op, x: Operand) -> Operand {
        let is_scalar = self.suits_scalar_unit(x) && scalar.exists_on(self.target);
        self.emit(if is_scalar { scalar } else { vector }, &[x])
    }

    fn either(&mut self, scalar: Op, vector: Op, x: Operand, y: Operand) -> Operand {
        if !self.suits_scalar_unit(x)
            || !self.suits_scalar_unit(y)
            || !scalar.exists_on(self.target)
        {
            return self.emit(vector, &[x, y]);
        }
        let known = self.literal(x).zip(self.literal(y)).and_then(|(x, y)| fold(scalar, x, y));
        known.map_or_else(|| self.emit(scalar, &[x, y]), Operand::literal)
    }

    fn takes(&mut self, op: Op, x: Operand, y: Operand, z: Operand) -> bool {
        let sources = [x, y, z];
        let ty = op.row().slots[1].ty;
        let is_literal = |source: &&Operand| {
            source.kind == Kind::Literal
                && Operand::inline(source.value.into(), ty, self.target).is_none()
        };
        let literals = sources.iter().filter(is_literal).count() as u32;
        let scalars = sources.iter().filter(|source| source.is_scalar()).count() as u32;
        op.exists_on(self.target)
            && sources.iter().any(|source| source.is_vector())
            && literals <= self.target.has(Features::VOP3_LITERAL).into()
            && literals + scalars <= constant_bus_limit(op, self.target)
    }

    fn clamped(&mut self, result: Operand) -> Operand {
        self.last().set(Field::CLAMP, 1);
        result
    }

    fn with_immediate(&mut self, imm: u32, result: Operand) -> Operand {
        self.last().imm = imm as i32;
        result
    }

    fn hold_value(&mut self, inst: Value, x: Operand) -> Operand {
        let held = self.location(inst);
        self.assign(self.func[inst].ty, held, x, true);
        held
    }

    fn widen(&mut self, ty: Type, x: Value, top: Operand, filler: Operand) -> Operand {
        let (location, kept) = (self.location(x), part_count(self.func[x].ty) - 1);
        let mut parts: Parts = (0..kept).map(|index| self.part(location, index)).collect();
        parts.push(top);
        parts.resize(part_count(ty) as usize, filler);
        self.join(&parts)
    }

    fn top_bits(&mut self, x: Value) -> Bits {
        let bits = self.func[x].ty.bits();
        let (dword, byte) = if bits < 32 {
            self.narrow_source(x)
        } else {
            let location = self.location(x);
            (self.part(location, (bits - 1) / 32), 0)
        };
        Bits::Field { dword, start: 8 * byte, width: (bits - 1) % 32 + 1 }
    }

    fn mask_from_scc(&mut self, is_set: bool) -> Operand {
        let op = self.by_wave_size(Op::SCselectB32, Op::SCselectB64);
        self.emit(op, &[self.mask_constant(is_set), self.mask_constant(!is_set)])
    }

    fn scc(&mut self, result: Operand) -> bool {
        let last = self.code.insts.last().filter(|last| last.op.has(isa::Flags::WRITES_SCC));
        let written = last.map(|last| last.results().first().copied().unwrap_or(Operand::NONE));
        // A pair may be worked out in halves, the high one last.
        if written != Some(result) && !(result.dwords == 2 && written == Some(self.part(result, 1)))
        {
            self.fail(crate::Error::new(
                "bug: a rule reads SCC, but its instruction did not set it",
            ));
        }
        true
    }

    fn opposite_int(&mut self, condition: &IntCC) -> IntCC {
        condition.inverted()
    }

    fn opposite_float(&mut self, condition: &FloatCC) -> FloatCC {
        use FloatCC::{Oeq, Oge, Ogt, Ole, Olt, One, Ord, Ueq, Uge, Ugt, Ule, Ult, Une, Uno};
        [Uno, Ord, Une, Ueq, Uge, Ugt, Ule, Ult, One, Oeq, Oge, Ogt, Ole, Olt][*condition as usize]
    }

    fn unsigned(&mut self, condition: &IntCC) -> IntCC {
        use IntCC::{Eq, Ne, Uge, Ugt, Ule, Ult};
        [Eq, Ne, Ult, Ule, Ugt, Uge, Ult, Ule, Ugt, Uge][*condition as usize]
    }

    fn accumulate(&mut self, op: Op, x: Operand, y: Operand, z: Operand) -> Operand {
        let sum = self.fresh_copy(z, Kind::VirtualSgpr);
        self.emit_into(op, &[sum], &[x, y]);
        sum
    }

    fn mixed_fma(&mut self, op: Op, x: Value, y: Value, z: Value) -> Operand {
        let sources = [x, y, z].map(|source| self.mix_source(source));
        self.emit_mix(op, sources)
    }

    fn mixed_sum(&mut self, x: Value, y: Value, subtracts: bool) -> Operand {
        let sign = if subtracts { MIX_MINUS_ONE } else { MIX_ONE };
        let sources = [self.mix_source(y), sign, self.mix_source(x)];
        self.emit_mix(Op::VFmaMixF32, sources)
    }

    fn mixed_product(&mut self, op: Op, x: Value, y: Value) -> Operand {
        let sources = [self.mix_source(x), self.mix_source(y), MIX_ZERO];
        self.emit_mix(op, sources)
    }

    fn with_vcc(&mut self, mask: Operand, op: Op, x: Operand, y: Operand, z: Operand) -> Operand {
        let inst = self.build(op, &[], &[x, y, z]);
        self.push(Inst::new(Op::PCopy, &[Operand::sgpr(sgpr::VCC, mask.dwords), mask]));
        self.finish(inst)
    }

    fn keep_denormals(&mut self, keep: bool) {
        let attributes = self.func.attributes;
        if !attributes.flush_f32_denormals {
            return;
        }
        let mode = if keep { 3 } else { 0 };
        let inst = if Op::SDenormMode.exists_on(self.target) {
            let others = if attributes.flush_f64_denormals { 0 } else { 3 << 2 };
            Inst::new(Op::SDenormMode, &[]).with_imm(others | mode)
        } else {
            const F32_DENORMAL_BITS: i32 = 1 | 4 << 6 | 1 << 11;
            Inst::new(Op::SSetregImm32B32, &[Operand::literal(mode as u32)])
                .with_imm(F32_DENORMAL_BITS)
        };
        for inst in [Inst::new(Op::PSchedBarrier, &[]), inst, Inst::new(Op::PSchedBarrier, &[])] {
            self.push(inst);
        }
    }

    fn provided(&mut self, inst: Value) -> Operand {
        let need = Need::of(self.func, inst, self.target);
        need.map_or(Operand::NONE, |need| self.state.provided[need as usize])
    }
}

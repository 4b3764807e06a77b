//! Atomic updates through pointers.

use super::super::Context;
use super::address::format_for;
use super::model::Role;
use super::sibling;
use crate::Target;
use crate::ir::{Access, AddressSpace, Combine, Scope, Type, Value};
use crate::isa::{Format, Op, Operand};
use crate::target::{Features, Generation};

/// For each update and type: the global instruction, and LDS's with and without a result.
fn instructions(op: Combine, ty: Type) -> Option<[Op; 3]> {
    use Combine as C;
    use Op as O;
    let by_width = |narrow, wide| match ty.bits() {
        32 => Some(narrow),
        64 => Some(wide),
        _ => None,
    };
    let for_ints = |narrow, wide| by_width(narrow, wide).filter(|_| !ty.is_vector());
    match op {
        C::Swap => by_width(
            [O::GlobalAtomicSwapB32, O::DsStorexchgRtnB32, O::DsStorexchgRtnB32],
            [O::GlobalAtomicSwapB64, O::DsStorexchgRtnB64, O::DsStorexchgRtnB64],
        ),
        C::Add => for_ints(
            [O::GlobalAtomicAddU32, O::DsAddRtnU32, O::DsAddU32],
            [O::GlobalAtomicAddU64, O::DsAddRtnU64, O::DsAddU64],
        ),
        C::Sub => for_ints(
            [O::GlobalAtomicSubU32, O::DsSubRtnU32, O::DsSubU32],
            [O::GlobalAtomicSubU64, O::DsSubRtnU64, O::DsSubU64],
        ),
        C::And => for_ints(
            [O::GlobalAtomicAndB32, O::DsAndRtnB32, O::DsAndB32],
            [O::GlobalAtomicAndB64, O::DsAndRtnB64, O::DsAndB64],
        ),
        C::Or => for_ints(
            [O::GlobalAtomicOrB32, O::DsOrRtnB32, O::DsOrB32],
            [O::GlobalAtomicOrB64, O::DsOrRtnB64, O::DsOrB64],
        ),
        C::Xor => for_ints(
            [O::GlobalAtomicXorB32, O::DsXorRtnB32, O::DsXorB32],
            [O::GlobalAtomicXorB64, O::DsXorRtnB64, O::DsXorB64],
        ),
        C::Smin => for_ints(
            [O::GlobalAtomicMinI32, O::DsMinRtnI32, O::DsMinI32],
            [O::GlobalAtomicMinI64, O::DsMinRtnI64, O::DsMinI64],
        ),
        C::Smax => for_ints(
            [O::GlobalAtomicMaxI32, O::DsMaxRtnI32, O::DsMaxI32],
            [O::GlobalAtomicMaxI64, O::DsMaxRtnI64, O::DsMaxI64],
        ),
        C::Umin => for_ints(
            [O::GlobalAtomicMinU32, O::DsMinRtnU32, O::DsMinU32],
            [O::GlobalAtomicMinU64, O::DsMinRtnU64, O::DsMinU64],
        ),
        C::Umax => for_ints(
            [O::GlobalAtomicMaxU32, O::DsMaxRtnU32, O::DsMaxU32],
            [O::GlobalAtomicMaxU64, O::DsMaxRtnU64, O::DsMaxU64],
        ),
        C::Inc => for_ints(
            [O::GlobalAtomicIncU32, O::DsIncRtnU32, O::DsIncU32],
            [O::GlobalAtomicIncU64, O::DsIncRtnU64, O::DsIncU64],
        ),
        C::Dec => for_ints(
            [O::GlobalAtomicDecU32, O::DsDecRtnU32, O::DsDecU32],
            [O::GlobalAtomicDecU64, O::DsDecRtnU64, O::DsDecU64],
        ),
        C::Fmin => for_ints(
            [O::GlobalAtomicMinF32, O::DsMinRtnF32, O::DsMinF32],
            [O::GlobalAtomicMinF64, O::DsMinRtnF64, O::DsMinF64],
        ),
        C::Fmax => for_ints(
            [O::GlobalAtomicMaxF32, O::DsMaxRtnF32, O::DsMaxF32],
            [O::GlobalAtomicMaxF64, O::DsMaxRtnF64, O::DsMaxF64],
        ),
        C::Fadd if ty == Type::F16X2 => {
            Some([O::GlobalAtomicPkAddF16, O::DsPkAddRtnF16, O::DsPkAddF16])
        }
        C::Fadd if ty.lane() == Type::BF16 && ty.lanes() == 2 => {
            Some([O::GlobalAtomicPkAddBf16, O::DsPkAddRtnBf16, O::DsPkAddBf16])
        }
        C::Fadd => for_ints(
            [O::GlobalAtomicAddF32, O::DsAddRtnF32, O::DsAddF32],
            [O::GlobalAtomicAddF64, O::DsAddRtnF64, O::DsAddF64],
        ),
        C::SubCond if ty == Type::I32 => {
            Some([O::GlobalAtomicCondSubU32, O::DsCondSubRtnU32, O::DsCondSubU32])
        }
        C::SubSat if ty == Type::I32 => {
            Some([O::GlobalAtomicCsubU32, O::DsSubClampRtnU32, O::DsSubClampU32])
        }
        _ => None,
    }
}

/// The instruction of a format that makes an update.
pub(super) fn update_op(op: Combine, ty: Type, format: Format, returns: bool) -> Option<Op> {
    let [global, lds_returning, lds] = instructions(op, ty)?;
    match format {
        Format::Ds => Some(if returns { lds_returning } else { lds }),
        _ => sibling(global, format),
    }
}

pub(super) fn compare_and_swap_op(ty: Type, format: Format) -> Option<Op> {
    sibling(
        if ty.bits() == 32 { Op::GlobalAtomicCmpswapB32 } else { Op::GlobalAtomicCmpswapB64 },
        format,
    )
}

/// Whether one instruction makes the update wherever the access says that the memory may be.
pub fn has_atomic(
    op: Combine,
    ty: Type,
    space: AddressSpace,
    access: Access,
    target: &Target,
) -> bool {
    let format = format_for(space, target);
    let exists = update_op(op, ty, format, true)
        .is_some_and(|op| op.exists_on(target) && (format == Format::Ds || op.can_return(target)));
    if !exists || space == AddressSpace::Private || format == Format::Ds {
        return exists && format == Format::Ds;
    }
    // The bus to host memory and to other devices carries only swaps and integer additions.
    let reaches_remote = target.has(Features::CACHE_SC_BITS) || target.has(Features::CACHE_SCOPES);
    let is_within_agent = reaches_remote && access.scope != Scope::System;
    if op == Combine::Swap || op == Combine::Add {
        true
    } else if !ty.is_float() {
        is_within_agent || access.coarse || access.local
    } else {
        let keeps_denormals = reaches_remote || target.generation() >= Generation::Gfx11;
        let may_add = op != Combine::Fadd || ty != Type::F32 || keeps_denormals || access.may_flush;
        may_add && (is_within_agent || access.coarse || reaches_remote && access.local)
    }
}

impl Context<'_> {
    pub(super) fn is_used(&self, value: Value) -> bool {
        self.flow.value(value).uses != 0
    }

    /// `atomic_rmw`, or with `expected`, `atomic_cas`.
    pub(in crate::lower) fn lower_atomic(
        &mut self,
        inst: Value,
        expected: Option<Operand>,
    ) -> Option<Operand> {
        let (access, ty): (Access, _) = (self.func[inst].immediate(), self.func[inst].ty);
        let (value, pointer) =
            (self.location(self.func.operands(inst)[0]), self.func.operands(inst)[1]);
        let (space, (format, address)) = (self.space_of(pointer), self.address_of(pointer, access));
        let returns = self.is_used(inst) || expected.is_none() && access.op == Combine::SubSat;
        let (op, data) = match expected {
            None => (update_op(access.op, ty, format, returns)?, [value, Operand::NONE]),
            Some(expected) if format != Format::Ds => (
                compare_and_swap_op(ty, format)?,
                [self.concatenate(value, expected), Operand::NONE],
            ),
            Some(expected) if Op::DsCmpstoreRtnB32.exists_on(self.target) => (
                if ty.bits() == 32 { Op::DsCmpstoreRtnB32 } else { Op::DsCmpstoreRtnB64 },
                [value, expected],
            ),
            Some(expected) => (
                if ty.bits() == 32 { Op::DsCmpstRtnB32 } else { Op::DsCmpstRtnB64 },
                [expected, value],
            ),
        };
        let role = Role::Update { returns };
        let result: &[Operand] =
            if returns || format == Format::Ds { &[] } else { &[Operand::NONE] };
        let update = self.access(op, address, result, &data);
        self.before_access(access, space, role);
        let old = self.finish_access(update, access, space, role);
        self.after_access(access, space, role);
        Some(old)
    }

    pub(super) fn concatenate(&mut self, low: Operand, high: Operand) -> Operand {
        let parts =
            |location: Operand| (0..location.dwords.into()).map(move |index| (location, index));
        let all: super::super::values::Parts =
            parts(low).chain(parts(high)).map(|(of, index)| self.part(of, index)).collect();
        self.join(&all)
    }
}

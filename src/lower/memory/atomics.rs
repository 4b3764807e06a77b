//! Atomic updates through pointers.

use super::super::Context;
use super::super::values::Parts;
use super::address::format_for;
use super::model::Role;
use super::sibling;
use crate::Target;
use crate::ir::{Access, AddressSpace, Combine, Scope, Type, Value};
use crate::isa::{Format, Op, Operand};
use crate::target::{Features, Generation};

/// The compiled rules of `isle/atomics/`.
#[expect(unused, clippy::all, reason = "generated code")]
mod opcodes {
    extern crate alloc;

    use crate::ir::Combine;
    use crate::isa::Op::{self, *};

    impl Context for () {}

    include!(concat!(env!("OUT_DIR"), "/atomics.rs"));
}

use opcodes::{Data, Forms};

/// The target's instruction for an update, or with none, for compare and swap.
fn instruction(
    how: Option<Combine>,
    ty: Type,
    format: Format,
    returns: bool,
    target: &Target,
) -> Option<Op> {
    let is_whole = !ty.is_vector() || matches!(how, None | Some(Combine::Swap));
    let data = match (ty.bits(), ty.lane()) {
        (32, _) if is_whole => Data::B32,
        (64, _) if is_whole => Data::B64,
        (32, Type::F16) => Data::F16x2,
        (32, Type::BF16) => Data::Bf16x2,
        _ => return None,
    };
    let Forms::Of { global, lds, lds_returning } = match how {
        Some(how) => opcodes::constructor_update_forms(&mut (), &how, &data)?,
        None => opcodes::constructor_exchange_forms(&mut (), &data, takes_value_first(target))?,
    };
    let op = match format {
        Format::Ds if returns => lds_returning,
        Format::Ds => lds,
        _ => sibling(global, format)?,
    };
    (op.exists_on(target) && (format == Format::Ds || op.can_return(target))).then_some(op)
}

/// Whether LDS's compare and swap takes the new value before the expected one.
fn takes_value_first(target: &Target) -> bool {
    Op::DsCmpstoreB32.exists_on(target)
}

/// Whether one instruction makes the update on a buffer. Whoever builds a descriptor answers for
/// the kind of memory behind it.
pub fn has_buffer_atomic(op: Combine, ty: Type, target: &Target) -> bool {
    instruction(Some(op), ty, Format::Mubuf, true, target).is_some()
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
    let exists = instruction(Some(op), ty, format, true, target).is_some();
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

    /// The instruction for an update or for compare and swap, and whether it returns a value.
    pub(super) fn atomic_op(
        &self,
        inst: Value,
        how: Option<Combine>,
        format: Format,
    ) -> Option<(Op, bool)> {
        // These work only in the form that returns.
        let must_return =
            format != Format::Ds && matches!(how, Some(Combine::SubSat | Combine::SubCond));
        let returns = self.is_used(inst) || must_return;
        Some((instruction(how, self.func[inst].ty, format, returns, self.target)?, returns))
    }

    /// Lowers `atomic_rmw` or `atomic_cas`.
    pub(in crate::lower) fn lower_atomic(&mut self, inst: Value) -> Option<Operand> {
        let (access, operands): (Access, _) =
            (self.func[inst].immediate(), self.func.operands(inst));
        let (value, pointer) = (operands[0], operands[1]);
        let (space, (format, address)) = (self.space_of(pointer), self.address_of(pointer, access));
        let expected = operands.get(2).map(|&expected| self.location(expected));
        let how = expected.is_none().then_some(access.op);
        let (op, returns) = self.atomic_op(inst, how, format)?;
        // LDS takes one lane after another faster than a loop over the lanes would.
        let gains = space == AddressSpace::Global || format == Format::Ds && !self.diverges(value);
        let how = how.filter(|_| gains && !self.diverges(pointer) && !access.volatile);
        self.update_as_wave(inst, how, value, |this, value| {
            let data = match expected {
                None => [value, Operand::NONE],
                Some(expected) if format != Format::Ds => {
                    [this.concatenate(value, expected), Operand::NONE]
                }
                Some(expected) if takes_value_first(this.target) => [value, expected],
                Some(expected) => [expected, value],
            };
            let role = Role::Update { returns };
            let result: &[Operand] =
                if returns || format == Format::Ds { &[] } else { &[Operand::NONE] };
            let update = this.access(op, address, result, &data);
            this.before_access(access, space, role);
            let old = this.finish_access(update, access, space, role);
            this.after_access(access, space, role);
            Some(old)
        })
    }

    pub(super) fn concatenate(&mut self, low: Operand, high: Operand) -> Operand {
        let parts =
            |location: Operand| (0..location.dwords.into()).map(move |index| (location, index));
        let all: Parts =
            parts(low).chain(parts(high)).map(|(of, index)| self.part(of, index)).collect();
        self.join(&all)
    }
}

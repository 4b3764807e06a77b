//! Addressing modes, and offsets that do not fit their field.

use super::super::Context;
use super::super::values::Parts;
use super::rules;
use crate::ir::{Access, AddressSpace, Value};
use crate::isa::{Alias, Field, Format, Inst, Kind, Op, Operand, offset_range};
use crate::object::Hidden;
use crate::target::{Features, Generation, Isa};

/// The sum of a vector part, a scalar part and a constant. Either part may be absent.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub vector: Operand,
    pub scalar: Operand,
    pub offset: i64,
}

impl Address {
    /// The address that lies some bytes further on.
    pub(super) fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset + i64::from(bytes), ..self }
    }
}

impl Context<'_> {
    pub(super) fn space_of(&self, pointer: Value) -> AddressSpace {
        self.func[pointer].ty.space().unwrap_or_default()
    }

    /// The address of an access, in the form that its instructions take.
    pub(super) fn address_of(&mut self, pointer: Value, access: Access) -> (Format, Address) {
        let format = format_for(self.space_of(pointer), self.target);
        (format, rules::constructor_address_for(self, &format, pointer, access))
    }

    pub(in crate::lower) fn hidden_argument_at(&self, offset: i32) -> Address {
        let (scalar, start) = self.hidden_arguments();
        Address { vector: Operand::NONE, scalar, offset: offset.into() }.plus(start)
    }

    pub(in crate::lower) fn scratch_base_may_be_negative(&self) -> bool {
        self.target.generation() >= Generation::Gfx12
    }

    /// Splits an offset into what fits the instruction's field, and the rest. The rest is round,
    /// so that neighbouring accesses share the addition.
    pub(super) fn split_offset(&self, op: Op, offset: i64) -> (i32, i64) {
        let range = offset_range(op, self.target);
        if i32::try_from(offset).is_ok_and(|offset| range.contains(&offset)) {
            return (offset as i32, 0);
        }
        let low = offset.rem_euclid(i64::from(*range.end()) + 1);
        (low as i32, offset - low)
    }

    /// A 32-bit or 64-bit location plus a constant.
    pub(in crate::lower) fn offset_address(&mut self, base: Operand, offset: i64) -> Operand {
        if offset == 0 {
            return base;
        }
        self.reusing(base, offset, |this| {
            let halves = [offset as u32, (offset >> 32) as u32].map(Operand::literal);
            let addend = this.join(&halves[..base.dwords.into()]);
            this.add(base, addend)
        })
    }

    /// A vector memory or LDS instruction that is ready but for its cache policy.
    pub(super) fn access(
        &mut self,
        op: Op,
        address: Address,
        result: &[Operand],
        data: &[Operand],
    ) -> Inst {
        let Address { mut vector, mut scalar, offset } = address;
        let (mut field, mut rest) = self.split_offset(op, offset);
        // Rounding down could take the register below the start of private or workgroup memory.
        if rest < 0 && matches!(op.format(), Format::Scratch | Format::Mubuf | Format::Flat) {
            (field, rest) = (0, offset);
        }
        if vector == Operand::literal(0) && u32::try_from(rest).is_ok() {
            vector = Operand::literal(rest as u32);
        } else if scalar.dwords != 0 {
            scalar = self.offset_address(scalar, rest);
        } else {
            let base = if vector.dwords == 0 { Operand::literal(0) } else { vector };
            vector = if rest == 0 { vector } else { self.offset_address(base, rest) };
        }
        let mut sources = Parts::new();
        let mut has_offset = false;
        match op.format() {
            Format::Ds => sources.push(vector),
            Format::Mubuf => {
                has_offset = vector.dwords + scalar.dwords != 0;
                let offset = if scalar.dwords != 0 { scalar } else { vector };
                sources.extend([offset, Operand::sgpr(0, 4), Operand::literal(0)]);
            }
            Format::Scratch
                if vector.dwords + scalar.dwords == 0 && !self.scratch_needs_no_base() =>
            {
                sources.extend([vector, Operand::literal(0)]);
            }
            _ => sources.extend([vector, scalar]),
        }
        sources.extend_from_slice(data);
        let inst = self.build(op, result, &sources).with_imm(field);
        if has_offset { inst.with(Field::OFFEN, 1) } else { inst }
    }

    fn scratch_needs_no_base(&self) -> bool {
        self.target.has(Features::ARCHITECTED_SCRATCH) || self.target.isa() == Isa::Gfx1030
    }

    /// The high half of generic pointers into workgroup or private memory.
    pub(in crate::lower) fn aperture_of(&mut self, space: AddressSpace) -> Operand {
        use crate::isa::sgpr::{PRIVATE_BASE, SHARED_BASE};
        let is_private = space == AddressSpace::Private;
        if self.target.has(Features::APERTURE_REGISTERS) {
            // Only a 64-bit read gives the right high half.
            let register = Operand::sgpr(if is_private { PRIVATE_BASE } else { SHARED_BASE }, 2);
            let base = self.new_register(Kind::VirtualSgpr, 2);
            return self.finish(Inst::new(Op::SMovB64, &[base, register])).slice(1, 1);
        }
        let (base, start) = self.hidden_arguments();
        let offset =
            start + if is_private { Hidden::PrivateBase } else { Hidden::SharedBase }.offset();
        self.scalar_read(base, Operand::NONE, offset.into(), 1, Alias::INVARIANT)
    }
}

/// The instructions that reach an address space.
pub(super) fn format_for(space: AddressSpace, target: &crate::Target) -> Format {
    match space {
        AddressSpace::Workgroup => Format::Ds,
        AddressSpace::Private if !Op::ScratchLoadB32.exists_on(target) => Format::Mubuf,
        AddressSpace::Private => Format::Scratch,
        AddressSpace::Generic => Format::Flat,
        _ if Op::GlobalLoadB32.exists_on(target) => Format::Global,
        _ => Format::Flat,
    }
}

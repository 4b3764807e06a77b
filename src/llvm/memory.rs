//! Addresses, loads, stores and atomics.

use super::body::Local;
use super::emit::signed;
use super::fat_pointers::FAT_POINTER;
use super::types::Ty;
use super::{Reader, Values, unsupported};
use crate::ir::{Access, Combine, Flags, IntCC, Opcode, Ordering, Scope, SlotData, Type, Value};
use crate::{Error, Result};

/// The greatest alignment that an [`Access`] can state.
const MAX_ALIGN: u8 = 15;

fn ordering(word: &[u8]) -> Option<Ordering> {
    Some(match word {
        b"unordered" | b"monotonic" => Ordering::Relaxed,
        b"acquire" => Ordering::Acquire,
        b"release" => Ordering::Release,
        b"acq_rel" => Ordering::AcqRel,
        b"seq_cst" => Ordering::SeqCst,
        _ => return None,
    })
}

fn combination(word: &[u8]) -> Option<Combine> {
    Some(match word {
        b"xchg" => Combine::Swap,
        b"add" => Combine::Add,
        b"sub" => Combine::Sub,
        b"and" => Combine::And,
        b"nand" => Combine::Nand,
        b"or" => Combine::Or,
        b"xor" => Combine::Xor,
        b"min" => Combine::Smin,
        b"max" => Combine::Smax,
        b"umin" => Combine::Umin,
        b"umax" => Combine::Umax,
        b"uinc_wrap" => Combine::Inc,
        b"udec_wrap" => Combine::Dec,
        b"usub_cond" => Combine::SubCond,
        b"usub_sat" => Combine::SubSat,
        b"fadd" => Combine::Fadd,
        b"fsub" => Combine::Fsub,
        b"fmin" | b"fminimumnum" => Combine::Fmin,
        b"fmax" | b"fmaximumnum" => Combine::Fmax,
        b"fminimum" => Combine::Fminimum,
        b"fmaximum" => Combine::Fmaximum,
        _ => return None,
    })
}

/// Addresses.
impl Reader<'_> {
    pub(super) fn element_pointer(&mut self, flags: Flags) -> Result<Value> {
        let mut ty = self.ty()?;
        let mut pointer = self.next_typed_value()?;
        let mut displacement = 0u64;
        let mut is_first = true;
        while self.cursor.eat_operand_comma() {
            if self.cursor.peek() == b'i' {
                self.cursor.eat_word(b"inrange");
            }
            self.spend(0)?;
            let mut index = self.typed_value()?;
            let index_type = self.type_of(index);
            if index_type.is_vector() {
                pointer = self.splat(pointer, index_type);
                index = self.common_lane(index).unwrap_or(index);
            }
            let constant = self.function.constant(index).map(|bits| signed(bits, index_type));
            if !std::mem::take(&mut is_first) {
                let Some(element) = self.types.element(ty) else {
                    let field = constant.and_then(|index| self.types.field(ty, index as u64));
                    let field = field.ok_or_else(|| Error::new("the type has no such field"))?;
                    (ty, displacement) = (field.ty, displacement.wrapping_add(field.offset));
                    continue;
                };
                ty = element;
            }
            let stride = self.types.layout(ty).bytes;
            if let Some(index) = constant {
                displacement = displacement.wrapping_add(stride.wrapping_mul(index as u64));
            } else {
                // The flags hold for the partial sums only in the order that they are written.
                pointer = self.add_bytes(pointer, std::mem::take(&mut displacement), flags);
                pointer = self.add_scaled(pointer, index, stride, flags);
            }
        }
        Ok(self.add_bytes(pointer, displacement, flags))
    }

    /// The constant that is in every lane of a vector.
    fn common_lane(&self, vector: Value) -> Option<Value> {
        let lanes = self.function.operands(vector);
        let bits = self.function.constant(*lanes.first()?)?;
        let is_same = |&lane: &Value| self.function.constant(lane) == Some(bits);
        (self.function[vector].opcode == Opcode::Vector && lanes.iter().all(is_same))
            .then(|| lanes[0])
    }

    /// The type of what is added to a pointer.
    fn offset_type(&self, pointer: Value) -> Type {
        match self.type_of(pointer) {
            FAT_POINTER => Type::I32,
            ty => ty.as_int(),
        }
    }

    fn add_offset(&mut self, pointer: Value, offset: Value, flags: Flags) -> Value {
        match self.type_of(pointer) {
            FAT_POINTER => self.advance_fat_pointer(pointer, offset),
            _ => self.apply_flagged(Opcode::PtrAdd, flags, [pointer, offset]),
        }
    }

    fn add_bytes(&mut self, pointer: Value, bytes: u64, flags: Flags) -> Value {
        if bytes == 0 {
            return pointer;
        }
        let offset = self.constant(self.offset_type(pointer), bytes);
        self.add_offset(pointer, offset, flags)
    }

    /// A pointer some bytes further into its object.
    pub(super) fn displace(&mut self, pointer: Value, bytes: u64) -> Value {
        self.add_bytes(pointer, bytes, Flags::NSW.with(Flags::NUW))
    }

    /// A pointer plus a signed index times a stride.
    pub(super) fn add_scaled(
        &mut self,
        pointer: Value,
        index: Value,
        stride: u64,
        flags: Flags,
    ) -> Value {
        let ty = self.offset_type(pointer);
        let index = self.resize(index, ty, Opcode::Sextend);
        let mut offset = self.splat(index, ty);
        if stride != 1 {
            let (opcode, by) = match stride.is_power_of_two() && stride < 1 << 31 {
                true => (Opcode::Ishl, stride.ilog2().into()),
                false => (Opcode::Imul, stride),
            };
            offset = self.apply_constant(opcode, offset, by);
            self.function[offset].flags = flags;
        }
        self.add_offset(pointer, offset, flags)
    }

    pub(super) fn alloca(&mut self) -> Result<Local> {
        let ty = self.ty()?;
        let layout = self.types.layout(ty);
        let (mut bytes, mut align, mut pointer) = (layout.bytes, layout.align, Type::PTR_GENERIC);
        while self.cursor.eat_operand_comma() {
            if self.cursor.eat_word(b"align") {
                align = self.alignment()?;
            } else if self.cursor.peek() == b'a' {
                pointer = self.pointer_type()?;
            } else {
                let count = self.typed_value()?;
                let count = self.function.constant(count);
                let count = count.ok_or_else(|| unsupported("an `alloca` of variable size"))?;
                bytes = bytes.saturating_mul(count);
            }
        }
        let address = self.stack_slot(bytes, align)?;
        Ok(Local::Value(self.space_cast(address, pointer)))
    }

    /// The address of a new stack slot.
    pub(super) fn stack_slot(&mut self, bytes: u64, align: u8) -> Result<Value> {
        let bytes = bytes.try_into().map_err(|_| unsupported("a private object of 4 GiB"))?;
        let slot = self.function.stack_slots.push(SlotData { bytes, align });
        Ok(self.emit_with(Opcode::StackAddr, slot, Type::PTR_PRIVATE, &[]))
    }
}

/// Accesses.
impl Reader<'_> {
    #[inline]
    pub(super) fn emit_access(
        &mut self,
        opcode: Opcode,
        access: Access,
        ty: Type,
        operands: &[Value],
    ) -> Value {
        let is_fat = |address| self.type_of(address) == FAT_POINTER;
        let (opcode, address, data): (_, _, &[Value]) = match (opcode, operands) {
            (Opcode::Load, &[address]) if is_fat(address) => (Opcode::BufferLoad, address, &[]),
            (Opcode::Store, &[x, address]) if is_fat(address) => {
                (Opcode::BufferStore, address, &[x])
            }
            (Opcode::AtomicRmw, &[x, address]) if is_fat(address) => {
                (Opcode::BufferRmw, address, &[x])
            }
            (Opcode::AtomicCas, &[x, address, old]) if is_fat(address) => {
                (Opcode::BufferCas, address, &[x, old])
            }
            _ => {
                let access = Access { align: access.align.min(MAX_ALIGN), ..access };
                return self.emit_with(opcode, access, ty, operands);
            }
        };
        self.access_through_fat_pointer(opcode, access, ty, address, data)
    }

    /// Reads an optional scope and an ordering.
    fn synchronisation(&mut self) -> Result<Access> {
        let mut access = Access::default();
        if self.cursor.eat_word(b"syncscope") {
            let span = self.parenthesised(|this| this.cursor.string())?;
            let name = self.cursor.str(span);
            let own = name.strip_suffix("one-as").map(|scope| scope.trim_end_matches('-'));
            access.one_space = own.is_some();
            access.scope = match own.unwrap_or(name) {
                "" => Scope::System,
                "agent" | "cluster" => Scope::Agent,
                "workgroup" => Scope::Workgroup,
                "wavefront" => Scope::Wave,
                "singlethread" => Scope::Thread,
                _ => {
                    let error = unsupported(format_args!("the scope `{name}`"));
                    return Err(self.cursor.place(error, span));
                }
            };
        }
        access.order = self.ordering()?;
        Ok(access)
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.cursor.keyword(ordering).ok_or_else(|| self.cursor.expected("an ordering"))
    }

    /// Reads the alignment and the metadata that end an access to a `ty`.
    #[inline]
    fn access(&mut self, ty: Ty, volatile: bool, synchronisation: Access) -> Result<Access> {
        let align = if self.cursor.eat_operand_comma() {
            self.cursor.expect_word(b"align")?;
            self.alignment()?
        } else {
            self.types.layout(ty).align
        };
        let Access { order, scope, one_space, .. } = synchronisation;
        Ok(Access { align, volatile, order, scope, one_space, ..self.attachments()?.access })
    }

    #[inline]
    fn optional_synchronisation(&mut self, atomic: bool) -> Result<Access> {
        if atomic { self.synchronisation() } else { Ok(Access::default()) }
    }

    pub(super) fn load(&mut self) -> Result<Local> {
        let (atomic, volatile) =
            (self.cursor.eat_word(b"atomic"), self.cursor.eat_word(b"volatile"));
        let ty = self.ty()?;
        let address = self.next_typed_value()?;
        let synchronisation = self.optional_synchronisation(atomic)?;
        let access = self.access(ty, volatile, synchronisation)?;
        match ty {
            Ty::Plain(ty) => {
                Ok(Local::Value(self.emit_access(Opcode::Load, access, ty, &[address])))
            }
            Ty::Aggregate(_) => self.load_members(ty, address, access),
        }
    }

    pub(super) fn load_members(&mut self, ty: Ty, address: Value, access: Access) -> Result<Local> {
        let mut members = Values::new();
        for (ty, offset) in self.types.members(ty)? {
            let address = self.displace(address, offset);
            members.push(self.emit_access(Opcode::Load, displaced(access, offset), ty, &[address]));
        }
        self.aggregate(&members)
    }

    pub(super) fn store(&mut self) -> Result<Local> {
        let (atomic, volatile) =
            (self.cursor.eat_word(b"atomic"), self.cursor.eat_word(b"volatile"));
        let (ty, mut members) = (self.ty()?, Values::new());
        self.members(ty, &mut members)?;
        let address = self.next_typed_value()?;
        let synchronisation = self.optional_synchronisation(atomic)?;
        let access = self.access(ty, volatile, synchronisation)?;
        if let Ty::Plain(_) = ty {
            self.emit_access(Opcode::Store, access, Type::VOID, &[members[0], address]);
            return Ok(Local::Nothing);
        }
        for (value, (_, offset)) in members.into_iter().zip(self.types.members(ty)?) {
            let operands = [value, self.displace(address, offset)];
            self.emit_access(Opcode::Store, displaced(access, offset), Type::VOID, &operands);
        }
        Ok(Local::Nothing)
    }

    pub(super) fn fence_at(&mut self, order: Ordering, scope: Scope) {
        self.emit_access(
            Opcode::Fence,
            Access { order, scope, ..Access::default() },
            Type::VOID,
            &[],
        );
    }

    pub(super) fn fence(&mut self) -> Result<Local> {
        let access = self.synchronisation()?;
        self.emit_access(Opcode::Fence, access, Type::VOID, &[]);
        Ok(Local::Nothing)
    }

    pub(super) fn atomic_rmw(&mut self) -> Result<Local> {
        let volatile = self.cursor.eat_word(b"volatile");
        let op = self.cursor.keyword(combination);
        let op = op.ok_or_else(|| self.cursor.expected("an atomic operation"))?;
        let (address, value) = (self.typed_value()?, self.next_typed_value()?);
        let ty = self.type_of(value);
        let synchronisation = self.synchronisation()?;
        let mut access = Access { op, ..self.access(Ty::Plain(ty), volatile, synchronisation)? };
        if self.promises.unsafe_atomics && ty.is_float() {
            (access.coarse, access.local, access.may_flush) = (true, true, true);
        }
        Ok(Local::Value(self.emit_access(Opcode::AtomicRmw, access, ty, &[value, address])))
    }

    pub(super) fn compare_exchange(&mut self) -> Result<Local> {
        self.cursor.eat_word(b"weak");
        let volatile = self.cursor.eat_word(b"volatile");
        let address = self.typed_value()?;
        let (expected, value) = (self.next_typed_value()?, self.next_typed_value()?);
        let mut synchronisation = self.synchronisation()?;
        // One ordering serves both outcomes.
        synchronisation.order = match (synchronisation.order, self.ordering()?) {
            (_, Ordering::SeqCst) => Ordering::SeqCst,
            (Ordering::Relaxed, Ordering::Acquire) => Ordering::Acquire,
            (Ordering::Release, Ordering::Acquire) => Ordering::AcqRel,
            (success, _) => success,
        };
        let ty = self.type_of(value);
        let access = self.access(Ty::Plain(ty), volatile, synchronisation)?;
        let old = self.emit_access(Opcode::AtomicCas, access, ty, &[value, address, expected]);
        let succeeded = self.compare(IntCC::Eq, old, expected);
        self.aggregate(&[old, succeeded])
    }
}

/// The access to a member at `offset`.
fn displaced(access: Access, offset: u64) -> Access {
    Access { align: access.align.min(offset.trailing_zeros() as u8), ..access }
}

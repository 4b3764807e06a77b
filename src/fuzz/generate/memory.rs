//! Statements that touch memory. Each work-item owns a row of bytes in each address space.

use super::{Generator, Shared, Statement};
use crate::ir::{
    Access, AddressSpace, Combine, Flags, GlobalData, IntCC, Literal, Opcode, Ordering, Scope,
    SlotData, Type, Value,
};
use crate::legalize::emit::Emit;
use crate::target::Generation;

use Opcode::*;

/// The bytes of a row, and its alignment.
pub(super) const ROW: u32 = 64;
const ROW_ALIGN: u8 = 4;

/// Distances at the edges of what an address register holds.
const FAR: [i64; 6] = [64, -64, 1 << 31, -1 << 31, 1 << 32, 1 << 30];

pub(super) const SPACES: [Type; 4] =
    [Type::PTR_GLOBAL, Type::PTR_WORKGROUP, Type::PTR_PRIVATE, Type::PTR_GENERIC];

impl Generator<'_, '_> {
    pub(super) fn pointer_type(&mut self) -> Type {
        self.choices.pick(&self.spaces)
    }

    fn clear_row(&mut self, row: Value) {
        let zeros = self.constant(Type::I32X4, 0);
        for offset in (0..ROW as i32).step_by(16) {
            let access = Access { offset, ..Access::of(Type::I32X4) };
            let store = self.with(Store, Type::VOID, access, &[zeros, row]);
            self.program.initializers.push((self.frame.id, store));
        }
    }

    fn workgroup_array(&mut self, stride: u32) -> Value {
        let (bytes, most) =
            (stride * self.program.workgroup_items(), self.program.target.lds_size());
        // With other arrays beside it, a dynamic one could fail at the launch and not before.
        let is_alone = !self.statements.contains(&Statement::Exchange);
        let dynamic = is_alone && self.choices.percent(10);
        let spare = self.choices.weighted(&[(0, 124), (most / 4, 3), (most, 1)]);
        let globals = &mut self.program.module.globals;
        let array = globals.push(GlobalData {
            name: format!("shared{}", globals.len()),
            space: AddressSpace::Workgroup,
            bytes: if dynamic { 0 } else { (bytes + spare).into() },
            align: ROW_ALIGN,
            dynamic,
            ..GlobalData::default()
        });
        let array = self.address_of(array);
        if dynamic {
            self.program.dynamic_bytes = bytes;
        } else if spare > 0 {
            let spare = self.constant(Type::I32, spare.into());
            return self.binary(PtrAdd, array, spare);
        }
        array
    }

    /// The work-item's row in the space that a pointer of this type points to.
    pub(super) fn row(&mut self, ty: Type) -> Value {
        self.shared(Shared::Row(ty), |this| {
            if ty == Type::PTR_GLOBAL {
                return this.element(this.frame.output, this.frame.thread, ROW);
            }
            let row = if ty == Type::PTR_WORKGROUP {
                let rows = this.workgroup_array(ROW);
                this.element(rows, this.frame.local, ROW)
            } else {
                let slot = SlotData { bytes: ROW, align: ROW_ALIGN };
                let slot = this.func_mut().stack_slots.push(slot);
                this.with(StackAddr, ty, slot, &[])
            };
            this.clear_row(row);
            row
        })
    }

    /// The start of a row.
    pub(super) fn row_pointer(&mut self, ty: Type) -> Value {
        let generic = |this: &mut Self, spaces: &[Type]| {
            let space = this.choices.pick(spaces);
            let row = this.row(space);
            this.op(SpaceCast, Type::PTR_GENERIC, &[row])
        };
        if ty == Type::PTR_GENERIC {
            let [x, y] = [(); 2].map(|()| generic(self, &SPACES[..3]));
            let condition = self.operand(Type::I1);
            self.select(condition, x, y)
        } else if self.choices.percent(20) {
            let [x, y] = [(); 2].map(|()| generic(self, &[ty]));
            let condition = self.operand(Type::I1);
            let there = self.select(condition, x, y);
            self.op(SpaceCast, ty, &[there])
        } else if ty == Type::PTR_PRIVATE && self.choices.percent(30) {
            let first = self.row(ty);
            self.frame.shared.retain(|(key, _)| *key != Shared::Row(ty));
            let (second, condition) = (self.row(ty), self.value(Type::I1));
            self.select(condition, first, second)
        } else if self.choices.percent(15) {
            // Nothing tells the compiler which object this points into.
            let row = self.row(ty);
            let bits = self.bitcast(ty.as_int(), row);
            let bits = self.opaque(bits);
            self.bitcast(ty, bits)
        } else {
            let row = self.row(ty);
            if self.choices.percent(3) { self.op(SpaceCast, ty, &[row]) } else { row }
        }
    }

    /// Pointers in vectors and in memory.
    fn pointers_as_data(&mut self) {
        let ty = self.pointer_type();
        let rows = [self.value(ty), self.value(ty)];
        let (mut rows, offsets) = (self.vector(&rows), [self.index(ROW), self.index(ROW)]);
        if self.choices.percent(30) {
            rows = self.op(SpaceCast, self.ty(rows).with_lane(Type::PTR_GENERIC), &[rows]);
        }
        let (pair, offsets) = (self.ty(rows), self.vector(&offsets));
        let offsets = self.resize(pair.as_int(), offsets);
        let mut places = self.binary(PtrAdd, rows, offsets);
        if self.choices.percent(50) {
            let slot = self.func_mut().stack_slots.push(SlotData { bytes: 16, align: 4 });
            let slot = self.with(StackAddr, Type::PTR_PRIVATE, slot, &[]);
            let access = Access { volatile: self.choices.percent(50), ..Access::of(pair) };
            self.with(Store, Type::VOID, access, &[places, slot]);
            places = self.with(Load, pair, access, &[slot]);
        }
        let (is_start, which) = (self.compare(IntCC::Eq, places, rows), self.index(2));
        let place = self.op(ExtractLane, pair.lane(), &[places, which]);
        let byte = self.with(Load, Type::I8, Access::default(), &[place]);
        self.offer(is_start);
        self.offer(byte);
    }

    /// Tests on pointers, some of them null.
    fn pointer_tests(&mut self) {
        let space = self.choices.pick(&SPACES[1..3]);
        let [mut pointer, other] = [space, Type::PTR_GENERIC].map(|ty| self.value(ty));
        let [null, generic_null] =
            [space, Type::PTR_GENERIC].map(|ty| self.constant(ty, Literal::null(ty).bits));
        if self.choices.percent(50) {
            let condition = self.value(Type::I1);
            pointer = self.select(condition, pointer, null);
        } else {
            let offset = self.index(ROW);
            pointer = self.flagged(PtrAdd, space, 0, &[pointer, offset], Flags::NSW);
        }
        let generic = self.op(SpaceCast, Type::PTR_GENERIC, &[pointer]);
        let tested = self.choices.pick(&[generic, other]);
        let inside = self.with(IsInSpace, Type::I1, space.space().unwrap_or_default(), &[tested]);
        let compared = self.choices.pick(&[generic_null, other]);
        let same = self.compare(IntCC::Eq, generic, compared);
        let condition = self.value(Type::I1);
        let mixed = self.select(condition, generic, generic_null);
        let back = self.op(SpaceCast, space, &[mixed]);
        let returned = self.compare(IntCC::Ne, back, pointer);
        for test in [inside, same, returned] {
            self.offer(test);
        }
    }

    /// A place in a row for some bytes, aligned to a power of two.
    pub(super) fn place(&mut self, bytes: u32, alignment: u32) -> (Value, Access) {
        let ty = self.pointer_type();
        let (mut address, mut room) =
            (self.value(ty), self.window.saturating_sub(bytes) / alignment);
        if room > 0 && self.choices.percent(40) {
            let limit = 1 << (room + 1).ilog2();
            let index = self.index(limit);
            (address, room) = (self.element(address, index, alignment), room + 1 - limit);
        }
        let mut offset = (self.choices.between(0, room) * alignment) as i32;
        if self.choices.percent(10) {
            let distance = self.constant(ty.as_int(), offset as u64);
            (address, offset) = (self.flagged(PtrAdd, ty, 0, &[address, distance], Flags::NSW), 0);
        } else if self.choices.percent(30) {
            (address, offset) = self.detour(address, offset);
        }
        let (volatile, nontemporal) = (self.choices.percent(5), self.choices.percent(5));
        let align = alignment.ilog2() as u8;
        (address, Access { offset, align, volatile, nontemporal, ..Access::default() })
    }

    /// The same place as an address and an offset, by way of addresses outside its object.
    pub(super) fn detour(&mut self, mut address: Value, offset: i32) -> (Value, i32) {
        let beyond = [0, 0, 1, -1, 16, -16, -64, 2048, 4096, -4096, 1 << 16, -1 << 24];
        let beyond = self.choices.pick(&beyond);
        let (away, other) = (self.choices.pick(&FAR), self.choices.pick(&FAR));
        let away = self.choices.pick(&[0, away, away, other - away]);
        for distance in [-away, away + i64::from(offset + beyond)] {
            let ty = self.ty(address).as_int();
            let mut step = self.constant(ty, distance as u64);
            // The compiler may know the range of a distance, and not its value.
            if distance != 0 && self.choices.percent(70) {
                let (never, zero) = (self.never(), self.constant(ty, 0));
                step = self.select(never, zero, step);
            }
            address = if distance == 0 { address } else { self.binary(PtrAdd, address, step) };
        }
        (address, -beyond)
    }

    fn order(&mut self, access: Access, orders: &[Ordering]) -> Access {
        let (order, scope) = (self.choices.pick(orders), self.choices.pick(&Scope::ALL));
        let [one_space, coarse, local] = [(); 3].map(|()| self.choices.percent(50));
        Access { order, scope, one_space, coarse, local, ..access }
    }

    pub(super) fn access(&mut self) {
        if self.spaces.contains(&Type::PTR_GENERIC) && self.choices.percent(10) {
            return self.pointer_tests();
        } else if self.choices.percent(4) {
            return self.pointers_as_data();
        }
        let loads = self.choices.percent(50);
        let ty = self.type_where(|ty| loads || ty.bits().is_multiple_of(8), Type::I32);
        let natural = 1 << Access::of(ty).align;
        let alignment = self.choices.pick(&[natural, natural, natural, natural, 1, 2, 4, 16]);
        // Neighbours may be merged.
        let count = self.choices.pick(&[1, 1, 1, 2, 4]).min(ROW / ty.bytes());
        let (address, mut access) = self.place(count * ty.bytes(), alignment);
        let is_aligned = ty.bits() == 8 * alignment && !ty.is_vector() && alignment <= 8;
        if is_aligned && self.choices.percent(10) {
            let strong = if loads { Ordering::Acquire } else { Ordering::Release };
            access = self.order(access, &[Ordering::Relaxed, strong, Ordering::SeqCst]);
        }
        for _ in 0..count {
            if loads {
                let loaded = self.with(Load, ty, access, &[address]);
                self.offer_loaded(loaded);
            } else {
                let value = self.stored_value(ty);
                let store = self.with(Store, Type::VOID, access, &[value, address]);
                self.optional(store);
            }
            access.offset += ty.bytes() as i32;
            access.align = access.align.min(ty.bytes().trailing_zeros() as u8);
        }
    }

    /// Offers what a load gave, often extended or paired, as a load can do that itself.
    pub(super) fn offer_loaded(&mut self, mut loaded: Value) {
        let (ty, extension) = (self.ty(loaded), self.choices.pick(&[Uextend, Sextend]));
        let choice = self.choices.between(0, 5);
        if matches!(ty, Type::I8 | Type::I16) && choice < 2 {
            loaded = self.op(extension, Type::I32, &[loaded]);
        } else if matches!(ty, Type::I8 | Type::I16 | Type::F16) && choice < 4 {
            let half =
                if ty == Type::I8 { self.op(extension, Type::I16, &[loaded]) } else { loaded };
            let pair = self.value(Type::I16X2.with_lane(self.ty(half)));
            let mut lanes = self.lanes(pair);
            lanes[choice as usize % 2] = half;
            loaded = self.vector(&lanes);
        } else if ty.is_vector() && choice < 2 {
            // A load may shrink to the lanes that are used.
            let lanes = [(); 2].map(|()| self.choices.between(0, ty.lanes() - 1));
            let lanes = lanes.map(|index| self.lane(loaded, index));
            loaded = self.vector(&lanes[..=choice as usize]);
        }
        self.offer_bits(loaded);
    }

    /// A value to store, often from the high half of a register.
    pub(super) fn stored_value(&mut self, ty: Type) -> Value {
        if matches!(ty, Type::I8 | Type::I16) && self.choices.percent(30) {
            let word = self.value(Type::I32);
            let high = self.binary_constant(Ushr, word, 16);
            return self.resize(ty, high);
        }
        let value = self.operand(ty);
        self.shown(value)
    }

    /// A type and an operation for an atomic update, with its operand.
    pub(super) fn update(&mut self, least_bits: u32) -> (Combine, Value) {
        let fits = |ty: Type| {
            let sized = ty.bits().is_power_of_two() && (least_bits..=64).contains(&ty.bits());
            sized && (ty.is_float() || !ty.is_vector())
        };
        let ty = self.type_where(fits, Type::I32);
        let floats = Combine::Fadd as usize..=Combine::Fmaximum as usize;
        let how = match ty.is_float() {
            true => self.choices.pick(&Combine::ALL[floats]),
            false => self.choices.pick(&Combine::ALL[..*floats.start()]),
        };
        let value = match ty.is_float() {
            true => self.tame(ty),
            false if self.choices.percent(10) => self.constant(ty, 1),
            false => self.operand(ty),
        };
        (how, value)
    }

    pub(super) fn atomic(&mut self) {
        let (mut op, value) = self.update(8);
        let ty = self.ty(value);
        let shared = self.choices.percent(30);
        let (address, access) = if shared {
            // The order of the updates must not matter.
            op = if ty.is_float() { Combine::Fmax } else { self.reduction(ty) };
            op = if op == Combine::Mul { Combine::Sub } else { op };
            (self.frame.output, Access { offset: self.reserve(8), ..Access::of(ty) })
        } else {
            self.place(ty.bytes(), ty.bytes())
        };
        let mut access = self.order(access, &Ordering::ALL[1..]);
        access.scope = if shared { Scope::Agent } else { access.scope };
        let old = if ty.is_float() && !shared {
            // What the row held could be a NaN, whose payload would show.
            let (start, plain) = (self.tame(ty), Access { order: Ordering::Plain, ..access });
            self.with(Store, Type::VOID, plain, &[start, address]);
            self.with(AtomicRmw, ty, Access { op, ..access }, &[value, address])
        } else if !shared && self.choices.percent(20) {
            let expected = self.operand(ty);
            self.with(AtomicCas, ty, access, &[value, address, expected])
        } else {
            self.with(AtomicRmw, ty, Access { op, ..access }, &[value, address])
        };
        self.optional(old);
        if !shared && self.choices.percent(70) {
            self.offer(old);
        } else if shared && ty.is_int() && self.choices.percent(60) {
            self.observe_in_any_order(Access { op, ..access }, old, value);
        }
    }

    /// Shows what an update of shared memory found there. Summed over all updates, the change in
    /// the square of what memory holds does not depend on their order.
    fn observe_in_any_order(&mut self, access: Access, old: Value, value: Value) {
        let new = self.combine(access.op, old, value);
        let [before, after] = [old, new].map(|x| self.binary(Imul, x, x));
        let change = self.binary(Isub, after, before);
        let access = Access { op: Combine::Add, offset: self.reserve(8), ..access };
        let sum = self.with(AtomicRmw, self.ty(old), access, &[change, self.frame.output]);
        self.optional(sum);
    }

    pub(super) fn bulk(&mut self) {
        let (most, alignment) = (self.choices.between(1, ROW), self.choices.pick(&[1, 4, 16]));
        let [to, from] = [(); 2].map(|()| {
            let (address, access) = self.place(most, alignment);
            let offset = self.constant(self.ty(address).as_int(), access.offset as u64);
            self.binary(PtrAdd, address, offset)
        });
        let mut bytes = self.constant(Type::I32, most.into());
        if self.choices.percent(50) {
            let wanted = self.index(ROW);
            bytes = self.binary(Umin, wanted, bytes);
        }
        let length = self.choices.pick(&[Type::I32, Type::I64]);
        let bytes = self.resize(length, bytes);
        let disjoint = self.ty(to) != self.ty(from)
            && ![to, from].iter().any(|&it| self.ty(it) == Type::PTR_GENERIC);
        let (opcode, source) = match self.choices.percent(30) {
            true => (Memset, self.operand(Type::I8)),
            false => (if disjoint { Memcpy } else { Memmove }, from),
        };
        let access = Access { align: alignment.ilog2() as u8, ..Access::default() };
        let inst = self.with(opcode, Type::VOID, access, &[to, source, bytes]);
        self.optional(inst);
    }

    fn synchronise(&mut self) {
        let fence = |order| Access { order, scope: Scope::Workgroup, ..Access::default() };
        self.with(Fence, Type::VOID, fence(Ordering::Release), &[]);
        self.op(Barrier, Type::VOID, &[]);
        self.with(Fence, Type::VOID, fence(Ordering::Acquire), &[]);
    }

    /// Passes a value to another work-item through workgroup memory.
    pub(super) fn exchange(&mut self) {
        let ty = self.type_where(|ty| ty.bytes() <= 16, Type::I32);
        let (stride, items) = (ty.bytes().next_power_of_two(), self.program.workgroup_items());
        // One instruction can reach the same element of two planes.
        let plane = (stride * items).next_multiple_of(self.choices.pick(&[16, 2560]));
        let planes = self.choices.between(1, 2);
        let array = self.workgroup_array((plane * planes).div_ceil(items));
        let accesses =
            (0..planes).map(|at| Access { offset: (at * plane) as i32, ..Access::of(ty) });
        let values: Vec<_> = (0..planes).map(|_| self.value(ty)).collect();
        let own = self.element(array, self.frame.local, stride);
        for (access, value) in accesses.clone().zip(values) {
            self.with(Store, Type::VOID, access, &[value, own]);
        }
        self.synchronise();
        let distance = self.index(64);
        let neighbour = self.binary(Iadd, self.frame.local, distance);
        let neighbour = self.binary_constant(Urem, neighbour, items.into());
        let other = self.element(array, neighbour, stride);
        for access in accesses {
            let loaded = self.with(Load, ty, access, &[other]);
            self.offer(loaded);
        }
        if !self.frame.loops.is_empty() {
            self.synchronise();
        }
    }

    /// Instructions that change no result.
    pub(super) fn hint(&mut self) {
        let number = self.choices.between(0, 3);
        let inst = match self.choices.pick(&[
            Fence,
            WaitMemory,
            SetPriority,
            Sleep,
            Clock,
            Prefetch,
            BufferPrefetch,
            ScheduleBarrier,
        ]) {
            Fence => {
                let access = self.order(Access::default(), &Ordering::ALL[2..]);
                self.with(Fence, Type::VOID, access, &[])
            }
            Clock => {
                let has_both = self.program.target.generation() > Generation::Gfx7;
                let clock = if has_both && self.choices.percent(50) { WallClock } else { Clock };
                let time = self.op(clock, Type::I64, &[]);
                return self.observe(time);
            }
            BufferPrefetch => self.buffer_prefetch(number),
            Prefetch => {
                let lines = self.constant(Type::I32, number.into());
                self.op(Prefetch, Type::VOID, &[self.frame.output, lines])
            }
            ScheduleBarrier => self.op(ScheduleBarrier, Type::VOID, &[]),
            opcode => self.with(opcode, Type::VOID, number, &[]),
        };
        self.optional(inst);
    }
}

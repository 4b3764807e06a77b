//! Statements that touch memory. Each work-item owns a row of bytes in each address space.

use super::Generator;
use crate::descriptor::BufferDescriptor;
use crate::ir::{
    Access, AddressSpace, BufferAccess, Combine, GlobalData, IntCC, Opcode, Ordering, Scope,
    SlotData, Type, Value,
};
use crate::legalize::emit::Emit;

use Opcode::*;

/// The bytes of a row, and its alignment.
pub(super) const ROW: u32 = 64;
const ROW_ALIGN: u8 = 4;

const SPACES: [Type; 4] =
    [Type::PTR_GLOBAL, Type::PTR_WORKGROUP, Type::PTR_PRIVATE, Type::PTR_GENERIC];

impl Generator<'_, '_> {
    pub(super) fn pointer_type(&mut self) -> Type {
        self.choices.pick(&SPACES)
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
        let globals = &mut self.program.module.globals;
        let array = globals.push(GlobalData {
            name: format!("shared{}", globals.len()),
            space: AddressSpace::Workgroup,
            bytes: (stride * self.program.workgroup.iter().product::<u32>()).into(),
            align: ROW_ALIGN,
            ..GlobalData::default()
        });
        self.with(GlobalAddr, Type::PTR_WORKGROUP, array, &[])
    }

    pub(super) fn workgroup_row(&mut self) -> Value {
        let rows = self.workgroup_array(ROW);
        let row = self.element(rows, self.frame.local, ROW);
        self.clear_row(row);
        row
    }

    pub(super) fn make_rows(&mut self, workgroup_row: Value) {
        let global = self.element(self.frame.output, self.frame.thread, ROW);
        let slot = self.func_mut().stack_slots.push(SlotData { bytes: ROW, align: ROW_ALIGN });
        let private = self.with(StackAddr, Type::PTR_PRIVATE, slot, &[]);
        self.clear_row(private);
        self.frame.rows = [global, workgroup_row, private];
    }

    /// The start of a row.
    pub(super) fn row_pointer(&mut self, ty: Type) -> Value {
        let [global, workgroup, private] = self.frame.rows;
        let own = [global, workgroup, private].into_iter().find(|&row| self.ty(row) == ty);
        let mut generic = |this: &mut Self, rows: &[Value]| {
            let row = this.choices.pick(rows);
            this.op(SpaceCast, Type::PTR_GENERIC, &[row])
        };
        match own {
            Some(row) if self.choices.percent(15) => {
                let there = generic(self, &[row]);
                self.op(SpaceCast, ty, &[there])
            }
            Some(row) => row,
            None => {
                let [x, y] = [(); 2].map(|()| generic(self, &[global, workgroup, private]));
                let condition = self.operand(Type::I1);
                self.select(condition, x, y)
            }
        }
    }

    /// A place in a row for some bytes, aligned to a power of two.
    fn place(&mut self, bytes: u32, alignment: u32) -> (Value, Access) {
        let ty = self.pointer_type();
        let (mut address, mut room) = (self.value(ty), (ROW - bytes) / alignment);
        if room > 0 && self.choices.percent(40) {
            let limit = 1 << (room + 1).ilog2();
            let index = self.index(limit);
            (address, room) = (self.element(address, index, alignment), room + 1 - limit);
        }
        let mut offset = (self.choices.between(0, room) * alignment) as i32;
        if self.choices.percent(25) {
            let beyond = self.choices.pick(&[0, 0, 16, -16, 2048, 4096, -4096, 1 << 16, -1 << 24]);
            let distance = self.constant(ty.as_int(), (offset + beyond) as u64);
            (address, offset) = (self.binary(PtrAdd, address, distance), -beyond);
        }
        let (volatile, nontemporal) = (self.choices.percent(5), self.choices.percent(5));
        let align = alignment.ilog2() as u8;
        (address, Access { offset, align, volatile, nontemporal, ..Access::default() })
    }

    fn order(&mut self, access: Access, orders: &[Ordering]) -> Access {
        let (order, scope) = (self.choices.pick(orders), self.choices.pick(&Scope::ALL));
        let [one_space, coarse, local] = [(); 3].map(|()| self.choices.percent(50));
        Access { order, scope, one_space, coarse, local, ..access }
    }

    pub(super) fn access(&mut self) {
        let loads = self.choices.percent(50);
        let ty = self.type_where(|ty| loads || ty.bits().is_multiple_of(8), Type::I32);
        let natural = 1 << Access::of(ty).align;
        let alignment = self.choices.pick(&[natural, natural, natural, natural, 1, 2, 4, 16]);
        let (address, mut access) = self.place(ty.bytes(), alignment);
        if ty.bits() == 8 * alignment
            && !ty.is_vector()
            && alignment <= 8
            && self.choices.percent(10)
        {
            let strong = if loads { Ordering::Acquire } else { Ordering::Release };
            access = self.order(access, &[Ordering::Relaxed, strong, Ordering::SeqCst]);
        }
        if self.ty(address) == Type::PTR_GENERIC && self.choices.percent(15) {
            let (space, row) = (self.choices.pick(&SPACES[1..3]), self.value(Type::PTR_GENERIC));
            let other = self.value(Type::PTR_GENERIC);
            let inside = self.with(IsInSpace, Type::I1, space.space().unwrap_or_default(), &[row]);
            let same = self.compare(IntCC::Eq, row, other);
            [inside, same].map(|test| self.offer(test));
        } else if loads {
            let loaded = self.with(Load, ty, access, &[address]);
            self.offer_bits(loaded);
        } else {
            let value = self.operand(ty);
            let value = self.shown(value);
            let store = self.with(Store, Type::VOID, access, &[value, address]);
            self.optional(store);
        }
    }

    /// A type and an operation for an atomic update, with its operand.
    fn update(&mut self, least_bits: u32) -> (Combine, Value) {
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
        (how, if ty.is_float() { self.tame(ty) } else { self.operand(ty) })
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
        }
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

    /// A descriptor for memory at an address, which its first two words hold.
    fn buffer(&mut self, base: Value, descriptor: BufferDescriptor) -> Value {
        let words = descriptor.encode(self.program.target.generation());
        let [_, stride, records, flags] = words.map(|word| self.constant(Type::I32, word.into()));
        let halves = self.bitcast(Type::I32X2, base);
        let (low, high) = (self.lane(halves, 0), self.lane(halves, 1));
        let high = self.binary(Bor, high, stride);
        self.vector(&[low, high, records, flags])
    }

    /// Reaches the global row through a buffer, or misses the buffer altogether.
    pub(super) fn buffer_access(&mut self) {
        let (op, update) = self.update(32);
        let opcode = self.choices.pick(&[
            BufferLoad,
            BufferLoad,
            BufferStore,
            BufferStore,
            BufferRmw,
            BufferCas,
        ]);
        let moved = |ty: Type| {
            let lanes = ty.lane_bits() >= 8 && ty.lane_bits().is_power_of_two();
            lanes && matches!(ty.bits(), 8 | 16 | 32 | 64 | 96 | 128)
        };
        let ty = match opcode {
            BufferRmw => self.ty(update),
            BufferCas => self.choices.pick(&[Type::I32, Type::I64]),
            _ => self.type_where(moved, Type::I32),
        };
        let size = ty.bytes().next_power_of_two();
        let (slot, zero) = (self.index(ROW / 2 / size), self.constant(Type::I32, 0));
        let (mut index, mut offset) = (zero, self.scaled_sum(zero, slot, size));
        let (output, thread, threads) =
            (self.frame.output, self.frame.thread, self.program.threads());
        let structured =
            BufferDescriptor::structured(0, ROW, threads).ok().filter(|_| self.choices.percent(25));
        let buffer = if let Some(descriptor) = structured {
            index = thread;
            self.buffer(output, descriptor)
        } else if self.choices.percent(15) {
            self.buffer(self.frame.rows[0], BufferDescriptor::raw(0, ROW))
        } else {
            offset = self.scaled_sum(offset, thread, ROW);
            self.buffer(output, BufferDescriptor::raw(0, ROW * threads))
        };
        if self.choices.percent(40) {
            let (misses, far) = (self.value(Type::I1), self.constant(Type::I32, 1 << 31));
            let checked = if structured.is_some() { &mut index } else { &mut offset };
            *checked = self.select(misses, far, *checked);
        }
        let half = self.index(2);
        let scalar_offset =
            if self.choices.percent(30) { self.scaled_sum(zero, half, ROW / 2) } else { zero };
        let mut operands = vec![buffer, index, offset, scalar_offset];
        let mut access = BufferAccess { indexed: structured.is_some(), ..BufferAccess::default() };
        match opcode {
            BufferLoad => {}
            BufferRmw => {
                if ty.is_float() {
                    let start = [&operands[..], &[self.tame(ty)]].concat();
                    self.with(BufferStore, Type::VOID, access, &start);
                }
                access.op = op;
                operands.push(update);
            }
            BufferCas => operands.extend([self.operand(ty), self.operand(ty)]),
            _ => {
                let value = self.operand(ty);
                operands.push(self.shown(value));
            }
        }
        let inst = self.with(
            opcode,
            if opcode == BufferStore { Type::VOID } else { ty },
            access,
            &operands,
        );
        self.optional(inst);
        if opcode != BufferStore {
            self.offer_bits(inst);
        }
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
        let (array, value) = (self.workgroup_array(stride), self.value(ty));
        let own = self.element(array, self.frame.local, stride);
        self.with(Store, Type::VOID, Access::of(ty), &[value, own]);
        self.synchronise();
        let distance = self.index(64);
        let neighbour = self.binary(Iadd, self.frame.local, distance);
        let neighbour = self.binary_constant(Urem, neighbour, items.into());
        let other = self.element(array, neighbour, stride);
        let loaded = self.with(Load, ty, Access::of(ty), &[other]);
        self.offer(loaded);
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
            ScheduleBarrier,
        ]) {
            Fence => {
                let access = self.order(Access::default(), &Ordering::ALL[2..]);
                self.with(Fence, Type::VOID, access, &[])
            }
            Clock => self.op(Clock, Type::I64, &[]),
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

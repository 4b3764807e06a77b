//! `memcpy`, `memmove` and `memset`, as loads and stores.

use super::access::{advance, pieces};
use super::cursor::Cursor;
use super::emit::{Emit, Values};
use crate::ir::{Access, AddressSpace, IntCC, Opcode, Type, Value};

/// The most bytes that one instruction moves.
const CHUNK: u32 = 16;
/// The bytes that are loaded before any is stored: enough to hide latency, in few registers.
const BATCH: u32 = 64;
/// The most bytes that are copied or set without a loop.
const STRAIGHT: u32 = 256;

#[derive(Clone, Copy)]
enum Source {
    Memory(Value),
    /// A dword that repeats the byte.
    Fill(Value),
}

#[derive(Clone, Copy)]
struct Transfer {
    to: Value,
    from: Source,
    access: Access,
    /// Highest addresses first.
    backwards: bool,
}

pub(super) fn expand(c: &mut Cursor<'_>, inst: Value) {
    let [to, from, bytes] = std::array::from_fn(|at| c.func.operands(inst)[at]);
    let (opcode, access) = (c.func[inst].opcode, c.func[inst].immediate());
    let mut transfer = Transfer { to, from: Source::Memory(from), access, backwards: false };
    if opcode == Opcode::Memset {
        let byte = c.resize(Type::I32, from);
        transfer.from = Source::Fill(c.binary_constant(Opcode::Imul, byte, 0x0101_0101));
    }
    let may_overlap = opcode == Opcode::Memmove && may_alias(c.ty(to), c.ty(from));
    match c.func.constant(bytes) {
        Some(bytes) if may_overlap && bytes <= u64::from(2 * BATCH) => {
            transfer.batch(c, 0, bytes as u32);
        }
        _ if may_overlap => {
            let same = c.ty(to) == c.ty(from);
            let [to, from] = [to, from].map(|x| match c.ty(x) {
                ty if same || ty == Type::PTR_GENERIC => x,
                _ => c.op(Opcode::SpaceCast, Type::PTR_GENERIC, &[x]),
            });
            let backwards = c.compare(IntCC::Ult, from, to);
            c.either(backwards, |c, backwards| {
                Transfer { backwards, ..transfer }.run(c, bytes);
                []
            });
        }
        _ => transfer.run(c, bytes),
    }
}

fn may_alias(first: Type, second: Type) -> bool {
    let apart =
        |ty: Type| matches!(ty.space(), Some(AddressSpace::Workgroup | AddressSpace::Private));
    first == second
        || [first, second].contains(&Type::PTR_GENERIC)
        || !apart(first) && !apart(second)
}

impl Transfer {
    /// Moves whole steps in a loop, and the rest apart from it.
    fn run(self, c: &mut Cursor<'_>, bytes: Value) {
        let known = c.func.constant(bytes);
        if let Some(bytes) = known.filter(|&bytes| bytes <= STRAIGHT.into() && !self.backwards) {
            for start in (0..bytes as u32).step_by(BATCH as usize) {
                self.batch(c, start, BATCH.min(bytes as u32 - start));
            }
            return;
        }
        let narrow = |x: Value| c.ty(x).bits() == 32;
        let small = known.is_some_and(|bytes| bytes <= u32::MAX.into()) || c.ty(bytes).bits() <= 32;
        let counter = if small || narrow(self.to) { Type::I32 } else { Type::I64 };
        let step = if known.is_some() { BATCH } else { CHUNK };
        let (zero, end) = (c.constant(counter, 0), c.resize(counter, bytes));
        let whole = c.binary_constant(Opcode::Band, end, !u64::from(step - 1));
        for is_rest in [self.backwards, !self.backwards] {
            match known {
                _ if !is_rest => self.stretch(c, zero, whole, step),
                Some(bytes) => self.moved(c, whole, step).batch(c, 0, bytes as u32 % step),
                None => self.stretch(c, whole, end, 1),
            }
        }
    }

    /// A loop over the bytes from `start` up to `end`.
    fn stretch(self, c: &mut Cursor<'_>, start: Value, end: Value, step: u32) {
        let (first, last) = if self.backwards { (end, start) } else { (start, end) };
        let any = c.compare(IntCC::Ne, start, end);
        c.either(any, |c, any| {
            if any {
                c.repeat([first], |c, [position]| {
                    let direction = if self.backwards { Opcode::Isub } else { Opcode::Iadd };
                    let next = c.binary_constant(direction, position, step.into());
                    let offset = if self.backwards { next } else { position };
                    self.moved(c, offset, step).batch(c, 0, step);
                    (c.compare(IntCC::Ne, next, last), [next])
                });
            }
            []
        });
    }

    /// The transfer that starts further on, by a multiple of `step`.
    fn moved(self, c: &mut Cursor<'_>, offset: Value, step: u32) -> Self {
        let mut add = |base: Value| {
            let offset = c.resize(c.ty(base).as_int(), offset);
            c.binary(Opcode::PtrAdd, base, offset)
        };
        let from = match self.from {
            Source::Memory(from) => Source::Memory(add(from)),
            fill @ Source::Fill(_) => fill,
        };
        let access = Access { align: self.access.align.min(step.ilog2() as u8), ..self.access };
        Self { to: add(self.to), from, access, ..self }
    }

    /// Loads some bytes, and then stores them.
    fn batch(self, c: &mut Cursor<'_>, start: u32, bytes: u32) {
        let read = |(offset, ty): (u32, Type)| match self.from {
            Source::Memory(from) => {
                let (access, from) = advance(c, self.access, from, start + offset);
                c.with(Opcode::Load, ty, access, &[from])
            }
            Source::Fill(dword) => {
                let lane = c.resize(ty.lane(), dword);
                c.vector(&[lane; 4][..ty.lanes() as usize])
            }
        };
        let values: Values = pieces(bytes, CHUNK).map(read).collect();
        for ((offset, _), value) in pieces(bytes, CHUNK).zip(values) {
            let (access, to) = advance(c, self.access, self.to, start + offset);
            c.with(Opcode::Store, Type::VOID, access, &[value, to]);
        }
    }
}

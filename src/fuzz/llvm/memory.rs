//! Addresses and accesses.

use super::{Term, Writer, constant, spell, truth, word};
use crate::ir::{
    Access, AddressSpace, BufferAccess, Combine, Conversion, Flags, Global, InstData, Opcode,
    Ordering, Type,
};
use crate::isa::Op;

use Opcode::*;

/// The scope and order of an access, or nothing if it is plain.
fn ordering(access: Access) -> String {
    let scope = ["", "agent", "workgroup", "wavefront", "singlethread"][access.scope as usize];
    let order = match access.order {
        Ordering::Plain => return String::new(),
        Ordering::Relaxed => "monotonic",
        order => Ordering::WORDS[order as usize],
    };
    format!(" syncscope(\"{scope}\") {order}")
}

fn update_name(how: Combine) -> &'static str {
    match how {
        Combine::Swap => "xchg",
        Combine::Smin => "min",
        Combine::Smax => "max",
        Combine::Inc => "uinc_wrap",
        Combine::Dec => "udec_wrap",
        Combine::SubCond => "usub_cond",
        Combine::SubSat => "usub_sat",
        _ => Combine::WORDS[how as usize],
    }
}

impl Writer<'_> {
    pub(super) fn memory(&mut self, data: InstData, of: &[Term]) -> Option<Term> {
        let InstData { opcode, ty, .. } = data;
        Some(match opcode {
            StackAddr => Term { ty, name: format!("%slot{}", data.bits) },
            GlobalAddr => {
                let global = &self.module.globals[data.immediate::<Global>()];
                Term { ty, name: format!("@{}{}", global.name, self.suffix) }
            }
            PtrAdd => {
                let promise = if data.flags.contains(Flags::NSW) { " inbounds" } else { "" };
                self.emit(ty, format_args!("getelementptr{promise} i8, {}, {}", of[0], of[1]))
            }
            IsInSpace => {
                let is_private = data.immediate::<AddressSpace>() == AddressSpace::Private;
                self.call(ty, if is_private { "amdgcn.is.private" } else { "amdgcn.is.shared" }, of)
            }
            // LLVM 22 crashes on some targets.
            AtomicRmw
                if data.immediate::<Access>().op == Combine::SubSat
                    && (!self.has(Op::DsSubClampRtnU32) || of[1].ty == Type::PTR_GENERIC) =>
            {
                return None;
            }
            Load | Store | AtomicRmw | AtomicCas => self.access(data, of),
            Memcpy | Memmove | Memset => {
                let name = format!("{}.", opcode.info().name);
                self.call(ty, &name, &[of, &[truth(false)]].concat())
            }
            Fence => self.emit(ty, format_args!("fence{}", ordering(data.immediate()))),
            Barrier => self.call(ty, "amdgcn.s.barrier", &[]),
            BufferLoad | BufferStore | BufferRmw | BufferCas => self.buffer_access(data, of)?,
            ConstantBufferLoad => {
                let words = Type::I32.by(ty.bits() / 32)?;
                let loaded =
                    self.call(words, "amdgcn.s.buffer.load.", &[of, &[word(0u8)]].concat());
                self.cast("bitcast", &loaded, ty)
            }
            _ => return None,
        })
    }

    pub(super) fn offset(&mut self, base: &Term, bytes: i32) -> Term {
        let offset = constant(base.ty.as_int(), bytes as u64);
        match bytes {
            0 => base.clone(),
            _ => self.emit(base.ty, format_args!("getelementptr i8, {base}, {offset}")),
        }
    }

    fn access(&mut self, data: InstData, of: &[Term]) -> Term {
        let (InstData { opcode, ty, .. }, access) = (data, data.immediate::<Access>());
        let address = self.offset(&of[usize::from(opcode != Load)], access.offset);
        let (order, align, value) = (ordering(access), 1 << access.align, &of[0]);
        let kind = if order.is_empty() || matches!(opcode, AtomicRmw | AtomicCas) {
            ""
        } else {
            " atomic"
        };
        let kind = format!("{kind}{}", if access.volatile { " volatile" } else { "" });
        let end = format!("{order}, align {align}");
        match opcode {
            // LLVM leaves open how lanes that are not whole bytes lie in memory.
            Load if !ty.lane_bits().is_multiple_of(8) => {
                let (whole, exact) = (self.integer(8 * ty.bytes()), self.integer(ty.bits()));
                let mut bits = self.named(format_args!("load{kind} {whole}, {address}{end}"));
                if whole != exact {
                    bits = self.named(format_args!("trunc {whole} {bits} to {exact}"));
                }
                self.emit(ty, format_args!("bitcast {exact} {bits} to {}", spell(ty)))
            }
            Load => self.emit(ty, format_args!("load{kind} {}, {address}{end}", spell(ty))),
            Store if !value.ty.lane_bits().is_multiple_of(8) => {
                let whole = self.integer(value.ty.bits());
                let bits = self.named(format_args!("bitcast {value} to {whole}"));
                self.emit(ty, format_args!("store{kind} {whole} {bits}, {address}{end}"))
            }
            Store => self.emit(ty, format_args!("store{kind} {value}, {address}{end}")),
            AtomicRmw => {
                let name = update_name(access.op);
                let hints = [(access.coarse, "fine.grained"), (access.local, "remote")].into_iter();
                let hint = |(_, name)| format!(", !amdgpu.no.{name}.memory !{{}}");
                let hints: String = hints.filter(|hint| hint.0).map(hint).collect();
                self.emit(ty, format_args!("atomicrmw{kind} {name} {address}, {value}{end}{hints}"))
            }
            _ => {
                let operands = format!("{address}, {}, {value}", of[2]);
                let both = self.named(format_args!(
                    "cmpxchg{kind} {operands}{order} monotonic, align {align}"
                ));
                self.emit(ty, format_args!("extractvalue {{{ty}, i1}} {both}, 0"))
            }
        }
    }

    fn buffer_access(&mut self, data: InstData, of: &[Term]) -> Option<Term> {
        let (InstData { opcode, ty, .. }, access) = (data, data.immediate::<BufferAccess>());
        let (place, values) = of.split_at(4);
        let own = values.first().map_or(ty, |value| value.ty);
        let moved = match (access.conversion, opcode) {
            (Conversion::Raw, BufferLoad | BufferStore) => {
                Type::I32.by(own.bits() / 32).or(Type::int(own.bits()))?
            }
            _ => own,
        };
        let operation = match (opcode, access.op) {
            (BufferLoad, _) => "load".into(),
            (BufferStore, _) => "store".into(),
            (BufferCas, _) => "atomic.cmpswap".into(),
            (_, Combine::Nand | Combine::SubCond | Combine::SubSat) => return None,
            (_, how) => own.is_int().then(|| format!("atomic.{}", Combine::WORDS[how as usize]))?,
        };
        let name = match access.conversion {
            Conversion::Raw => format!("buffer.{operation}"),
            Conversion::Formatted => format!("buffer.{operation}.format"),
            Conversion::Typed => format!("tbuffer.{operation}"),
        };
        let mut arguments: Vec<_> = values.iter().map(|x| self.cast("bitcast", x, moved)).collect();
        let used =
            place.iter().enumerate().filter(|(position, _)| *position != 1 || access.indexed);
        arguments.extend(used.map(|(_, operand)| operand.clone()));
        arguments.extend((access.conversion == Conversion::Typed).then(|| word(access.format)));
        arguments.push(word(access.cache));
        let name = format!("amdgcn.{}.{name}.", if access.indexed { "struct" } else { "raw" });
        let result = self.call(if opcode == BufferStore { ty } else { moved }, &name, &arguments);
        Some(self.cast("bitcast", &result, ty))
    }
}

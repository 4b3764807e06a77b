//! The few functions of C's and Rust's own libraries that compilers call unasked.

use super::{Builtin, Call, Kind, floats};
use crate::ir::{Access, Flags, IntCC, Opcode, Type};
use crate::llvm::Reader;
use crate::llvm::body::Local;
use crate::llvm::builtins::generic;
use crate::{Error, Result};

pub fn find(name: &str) -> Option<Builtin> {
    let trap = Builtin::new(|reader, call| match reader.cursor.peek_word() {
        b"unreachable" => generic::stop(reader, call),
        _ => Err(Error::new("it is not defined, and stands for a trap only before `unreachable`")),
    })
    .of(Opcode::Trap);
    match name {
        "abort" | "__assert_fail" | "__assertfail" => Some(trap),
        _ if is_rust_panic(name) => Some(trap),
        "memcmp" | "bcmp" => Some(Builtin::new(compare_memory)),
        _ => floats::find(c_math_name(name)?, Kind::Float),
    }
}

/// The function of the math library that a name such as `sinf` stands for.
pub fn c_math_name(name: &str) -> Option<&str> {
    let has = |name: &&str| crate::mathlib::has(&format!("{name}_f64"));
    [Some(name), name.strip_suffix('f')].into_iter().flatten().find(has)
}

/// The ways in which `core` reports a failed check. With `panic=abort`, each ends in a trap.
fn is_rust_panic(name: &str) -> bool {
    let is_core = name.starts_with("_ZN4core") || name.starts_with("_R") && name.contains("4core");
    is_core && ["9panicking", "_fail", "panic_"].iter().any(|part| name.contains(part))
        || name.ends_with("rust_begin_unwind")
}

/// The difference of the first bytes that differ.
fn compare_memory(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([left, right, count], ty) = (call.exactly()?, call.ty()?);
    let [first, stride] = [0, 1].map(|number| reader.constant(reader.type_of(count), number));
    let zero = reader.constant(ty, 0);
    let order = reader.fold_range([first, count, stride], zero, |reader, order, index| {
        let bytes = [left, right].map(|base| {
            let address = reader.add_scaled(base, index, 1, Flags::NSW);
            let byte = reader.emit_access(Opcode::Load, Access::default(), Type::I8, &[address]);
            reader.resize(byte, ty, Opcode::Uextend)
        });
        let (is_open, difference) =
            (reader.compare(IntCC::Eq, order, zero), reader.apply(Opcode::Isub, bytes));
        reader.select(is_open, difference, order)
    });
    Ok(order.into())
}

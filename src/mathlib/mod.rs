//! The math library: the C math functions under the names of AMD's device library, such as
//! `__ocml_sin_f32`. Only the functions that a module calls are parsed.
//!
//! The `.wlir` files here hold definitions between blank lines, named without the `__ocml_`.
//! A name that starts with `_` is a helper. In a definition whose name ends in `$`, that
//! character stands for the width of the float. `f16` functions that approximate go through `f32`.
//! `p = polynomial x, c0, c1, ...`, in a definition of one width, stands for Horner's rule.
//! Each polynomial is the truncated Chebyshev series of what its comment describes.

mod catalog;

use cranelift_entity::EntityRef;

use crate::ir::{self, FuncRef, Function, FunctionKind, Global, Immediate, Module, Opcode, Value};
use crate::{Error, Result};

/// What a function's name starts with.
pub const PREFIX: &str = "__ocml_";
/// Stands for [`PREFIX`] in the names that wavelift adds to a module, which may have functions of
/// its own under the usual ones.
pub const RESERVED_PREFIX: &str = "__ocml.";

/// Whether the library has a function of this name, which is given without a prefix.
pub fn has(name: &str) -> bool {
    !name.starts_with('_') && catalog::find(name).is_some()
}

/// Gives bodies to the library's functions that `module` declares.
pub fn link(module: &mut Module) -> Result<()> {
    let mut wanted = Vec::new();
    let mut names = Vec::new();
    for (function, declared) in module.functions.iter().filter(|entry| entry.1.block_count() == 0) {
        let unprefixed = |prefix| declared.name.strip_prefix(prefix);
        let Some(name) = unprefixed(PREFIX).or(unprefixed(RESERVED_PREFIX)) else { continue };
        if !has(name) {
            let message = format!("the math library has no `{}`", declared.name);
            return Err(Error::new(message).at_line(declared.location));
        }
        if names.iter().any(|known| known == name) {
            let message = format!("`{}` is declared twice", declared.name);
            return Err(Error::new(message).at_line(declared.location));
        }
        wanted.push(function);
        names.push(name.to_owned());
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let mut library = Module::default();
    ir::parse(&catalog::text(names), &mut library)?;

    // The text starts with the wanted functions, in order. The others follow the module's own.
    let first_helper = module.functions.len();
    let place = |function: FuncRef| match wanted.get(function.index()) {
        Some(&declared) => declared,
        None => FuncRef::new(first_helper + function.index() - wanted.len()),
    };
    let first_global = module.globals.len();
    for (_, mut global) in std::mem::take(&mut library.globals) {
        global.name.insert_str(0, RESERVED_PREFIX);
        global.location = 0;
        module.globals.push(global);
    }
    for (index, mut function) in std::mem::take(&mut library.functions) {
        relocate(&mut function, place, first_global);
        if index.index() >= wanted.len() {
            // Declaring takes one of the module's spare functions, which would otherwise pile up.
            module.declare_function(RESERVED_PREFIX, FunctionKind::Function);
            module.functions[place(index)].name.push_str(&function.name);
        }
        let declared = &mut module.functions[place(index)];
        std::mem::swap(&mut function.name, &mut declared.name);
        function.location = declared.location;
        *declared = function;
    }
    Ok(())
}

/// Renumbers what a function refers to, and drops its lines, which are not the user's.
fn relocate(function: &mut Function, place: impl Fn(FuncRef) -> FuncRef, first_global: usize) {
    function.location = 0;
    for value in (0..function.value_count()).map(Value::new) {
        let inst = &mut function[value];
        inst.location = 0;
        inst.bits = match inst.opcode {
            Opcode::Call => place(inst.immediate()).to_bits(),
            Opcode::GlobalAddr => {
                Global::new(first_global + inst.immediate::<Global>().index()).to_bits()
            }
            _ => inst.bits,
        };
    }
}

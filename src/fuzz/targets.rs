//! What the cargo-fuzz targets in `fuzz/` do with their bytes. Each panics on a fault.

use arbitrary::Unstructured;

use super::{Bias, Checker, Stage, generate, numbered_target};
use crate::ir::{self, Module};
use crate::isa::{self, Decoded, Flags};
use crate::{Compiler, Options, Target, assembler};

/// The last byte picks the target, so that an ordinary file is a good input.
fn target_of(bytes: &[u8]) -> Target {
    numbered_target(bytes.last().map_or(0, |&last| last.into()), &[])
}

fn check_program(bytes: &[u8], crowded: bool, last: Stage) {
    let bias = Bias { crowded, ..target_of(bytes).into() };
    let program = generate(&mut Unstructured::new(bytes), bias);
    if let Err(failure) = Checker::default().check(&program, last) {
        let (small, failure) = Checker::default().reduce_failure(program, failure);
        panic!("{failure}\n{}", small.filetest(last));
    }
}

/// Compiled code gives the interpreter's results.
pub fn differential(bytes: &[u8]) {
    check_program(bytes, false, Stage::Device);
}

/// Optimising changes no result.
pub fn optimizer(bytes: &[u8]) {
    check_program(bytes, false, Stage::Optimizer);
}

/// Allocation under pressure passes the checker.
pub fn register_allocation(bytes: &[u8]) {
    check_program(bytes, true, Stage::Compiler);
}

/// Whatever decodes can be listed; and if it can be encoded, that decodes to the same.
pub fn encoding(bytes: &[u8]) {
    let (target, (words, _)) = (target_of(bytes), bytes.as_chunks());
    assembler::disassemble_raw(words.as_flattened(), &target).expect("any dwords can be listed");
    let words: Vec<_> = words.iter().copied().map(u32::from_le_bytes).collect();
    for Decoded { inst, second, .. } in isa::decode_all(&words, &target).filter_map(|it| it.1) {
        let mut again = Vec::new();
        let encoded = match &second {
            Some(second) => isa::encode_pair(&inst, second, &target, &mut again),
            None => isa::encode(&inst, &target, &mut again),
        };
        // Some instructions get a bit set whatever their fields say.
        if encoded.is_ok() && !inst.op.row().flags.intersects(Flags::ALWAYS_GDS | Flags::FROM_LDS) {
            let expected = Decoded { inst, second, dwords: again.len() };
            assert_eq!(isa::decode(&again, &target), Ok(expected), "on {target}");
        }
    }
}

/// A text is refused, or compiles and passes the checks between passes.
fn compile(text: &str, target: Target) {
    let (mut compiler, plain) = (Compiler::new(), Options::new(target));
    let checked = Options { self_check: true, ..plain.clone() };
    if let Err(error) = compiler.compile_text(text, &checked) {
        assert!(compiler.compile_text(text, &plain).is_err(), "on {target}: {error}");
    }
}

/// A valid module prints as text that reads back the same, and can be given to the compiler.
pub fn wlir(bytes: &[u8]) {
    let (text, mut module) = (String::from_utf8_lossy(bytes), Module::default());
    if ir::parse(&text, &mut module).and_then(|()| ir::verify(&module)).is_err() {
        return;
    }
    let (printed, mut again) = (module.to_string(), Module::default());
    ir::parse(&printed, &mut again).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    assert_eq!(again.to_string(), printed);
    compile(&text, target_of(bytes));
}

/// LLVM IR text is refused or compiled.
pub fn llvm(bytes: &[u8]) {
    compile(&String::from_utf8_lossy(bytes), target_of(bytes));
}

/// Assembly is refused, or gives an object that can be read.
pub fn assembly(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let target = assembler::declared_target(&text).unwrap_or(target_of(bytes));
    if let Ok(object) = assembler::assemble(&text, &target) {
        crate::object::Object::read(&object).expect("what is assembled can be read");
    }
}

/// A code object is refused, or is listed and loaded.
pub fn code_object(bytes: &[u8]) {
    drop(assembler::disassemble(bytes));
    drop(crate::runtime::Device::simulator().load(bytes));
}

//! Compiles the ISLE rules, with terms generated from the IR and instruction tables.
//!
//! For the IR instruction `name`, rules get the extractor `(name type [immediate] operand...)`.
//! Rules that rewrite IR also get a constructor of that shape. For a record `Name`, the extractor
//! `(name.field pattern)` reads one field. Lowering rules get a
//! constructor for each machine instruction that they mention.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use cranelift_isle::codegen::CodegenOptions;

use crate::ir::{Declarations, Opcode, camel_case};
use crate::isa::Signature;

pub fn isle_files(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(Path::new("isle").join(folder)).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (index, letter) in name.char_indices() {
        if letter.is_uppercase() && name[..index].ends_with(char::is_lowercase) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The immediates as ISLE types, and the Rust methods behind their terms.
fn immediate_terms(ir: &Declarations) -> Result<(String, String), std::fmt::Error> {
    let (mut isle, mut rust) = (String::new(), String::new());
    for declared in &ir.enums {
        let variants: Vec<_> = declared.words.iter().map(|word| camel_case(word)).collect();
        writeln!(isle, "(type {} extern (enum {}))", declared.name, variants.join(" "))?;
    }
    let enums = ir.enums.iter().map(|declared| (declared.name.as_str(), "&"));
    let records = ir.records.iter().map(|declared| (declared.name.as_str(), ""));
    let others = ["Bits", "StackSlot", "Global", "FuncRef"].map(|name| (name, ""));
    for (name, by) in enums.chain(records).chain(others) {
        let snake = snake_case(name);
        if by.is_empty() && name != "Bits" {
            writeln!(isle, "(type {name} (primitive {name}))")?;
        }
        let ty = if name == "Bits" { "u64" } else { name };
        writeln!(
            isle,
            "(decl {snake}_of ({ty}) Value) (extern extractor infallible {snake}_of {snake}_of)"
        )?;
        writeln!(
            isle,
            "(decl pure {snake}_bits ({ty}) u64) (extern constructor {snake}_bits {snake}_bits)"
        )?;
        writeln!(
            rust,
            "#[inline] fn {snake}_of(&mut self, v: Value) -> {ty} {{ self.func()[v].immediate() }}"
        )?;
        writeln!(
            rust,
            "#[inline] fn {snake}_bits(&mut self, x: {by}{ty}) -> u64 {{ x.to_bits() }}"
        )?;
    }
    for record in &ir.records {
        let (name, snake) = (&record.name, snake_case(&record.name));
        for field in &record.fields {
            let (member, ty) = (&field.name, field.rust_type());
            let (term, method) = (format!("{snake}.{member}"), format!("{snake}_{member}"));
            writeln!(
                isle,
                "(decl {term} ({ty}) {name}) (extern extractor infallible {term} {method})"
            )?;
            writeln!(rust, "#[inline] fn {method}(&mut self, x: {name}) -> {ty} {{ x.{member} }}")?;
        }
    }
    Ok((isle, rust))
}

fn opcode_terms(out: &mut String, op: &Opcode, constructor: bool) -> std::fmt::Result {
    let fixed = &op.operands[..op.operands.len() - usize::from(op.variadic)];
    let (name, variant) = (&op.name, camel_case(&op.name));
    let (mut types, mut names, mut patterns) = (String::new(), String::new(), String::new());
    let mut bits = "0".to_owned();
    if let Some(immediate) = op.immediate.as_deref() {
        let snake = snake_case(immediate);
        write!(types, " {}", if immediate == "Bits" { "u64" } else { immediate })?;
        names += " imm";
        write!(patterns, " ({snake}_of imm)")?;
        bits = format!("({snake}_bits imm)");
    }
    let mut arguments = String::new();
    for index in 0..fixed.len() {
        types += " Value";
        write!(arguments, " a{index}")?;
        write!(patterns, " (operand{index} a{index})")?;
    }
    writeln!(out, "(decl {name} (Type{types}) Value)")?;
    write!(out, "(extractor ({name} ty{names}{arguments})")?;
    writeln!(out, " (and (opcode_of (Opcode.{variant})) (type_of ty){patterns}))")?;
    if constructor && fixed.len() <= 3 && !op.traits.iter().any(|name| name == "manual") {
        write!(out, "(rule ({name} ty{names}{arguments})")?;
        writeln!(out, " (build{} (Opcode.{variant}) ty {bits}{arguments}))", fixed.len())?;
    }
    Ok(())
}

fn ir_terms(ir: &Declarations, constructors: bool) -> Result<String, std::fmt::Error> {
    let variants: Vec<_> = ir.opcodes.iter().map(|op| camel_case(&op.name)).collect();
    let mut out = format!("(type Opcode extern (enum {}))\n", variants.join(" "));
    ir.opcodes.iter().try_for_each(|op| opcode_terms(&mut out, op, constructors))?;
    Ok(out)
}

/// `(v_add_f32 x y)` emits that instruction, and `$VAddF32` names it.
fn machine_terms(rows: &[Signature], rules: &[PathBuf]) -> Result<String, std::fmt::Error> {
    let text: String = rules.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let terms: HashSet<_> = text.split(['(', ' ', ')', '\n']).collect();
    let mut out = String::from("(type Op (primitive Op))\n");
    for Signature { name, sources } in rows {
        let variant = camel_case(name);
        let emitted = terms.contains(name.as_str()) && name.starts_with(['s', 'v']);
        if emitted || terms.contains(format!("${variant}").as_str()) {
            writeln!(out, "(extern const ${variant} Op)")?;
        }
        if emitted {
            let arguments: String = (0..*sources).map(|index| format!(" a{index}")).collect();
            writeln!(out, "(decl {name} ({}) Operand)", "Operand ".repeat(*sources))?;
            writeln!(out, "(rule ({name}{arguments}) (emit{sources} ${variant}{arguments}))")?;
        }
    }
    Ok(out)
}

/// For each function that lowering gets, the parts of a name that it replaces.
const FAMILIES: &[(&str, &[(&str, &str)])] = &[
    ("flat", &[("global_", "flat_"), ("global_atomic_csub", "flat_atomic_sub_clamp")]),
    ("scratch", &[("global_", "scratch_")]),
    ("buffer", &[("global_", "buffer_"), ("s_load_", "s_buffer_load_")]),
    ("typed", &[("buffer_", "tbuffer_")]),
    ("scalar_compare", &[("v_cmp_", "s_cmp_")]),
    ("compare16", &[("32", "16")]),
    ("compare64", &[("32", "64")]),
];

fn siblings(rows: &[Signature]) -> Result<String, std::fmt::Error> {
    let names: HashSet<_> = rows.iter().map(|row| row.name.as_str()).collect();
    let mut out = String::from("use crate::isa::Op;\n");
    for (function, replacements) in FAMILIES {
        writeln!(out, "pub fn {function}(op: Op) -> Option<Op> {{ Some(match op {{")?;
        for Signature { name, .. } in rows {
            let mut others = replacements.iter().map(|(from, to)| name.replacen(from, to, 1));
            let other = others.find(|other| other != name && names.contains(other.as_str()));
            let is_wanted = !function.contains("compare") || name.starts_with("v_cmp_");
            if let Some(other) = other.filter(|_| is_wanted) {
                writeln!(out, "Op::{} => Op::{},", camel_case(name), camel_case(&other))?;
            }
        }
        out += "_ => return None }) }\n";
    }
    Ok(out)
}

fn compile(out: &Path, name: &str, generated: &str, prelude: &[&str]) {
    let terms = out.join(format!("{name}_terms.isle"));
    std::fs::write(&terms, generated).unwrap();
    let files =
        [prelude.iter().map(PathBuf::from).collect(), vec![terms], isle_files(name)].concat();
    let options = CodegenOptions { exclude_global_allow_pragmas: true, ..Default::default() };
    match cranelift_isle::compile::from_files(files, &options) {
        Ok(code) => std::fs::write(out.join(format!("{name}.rs")), code).unwrap(),
        Err(errors) => panic!("the {name} rules do not compile:\n{errors}"),
    }
}

/// Writes each set of rules as Rust.
pub fn generate(out: &Path, ir: &Declarations, rows: &[Signature]) {
    let (immediates, methods) = immediate_terms(ir).unwrap();
    let methods = format!("macro_rules! immediate_methods {{ () => {{ {methods} }} }}");
    std::fs::write(out.join("immediate_methods.rs"), methods).unwrap();

    let rewriting = immediates.clone() + &ir_terms(ir, true).unwrap();
    let prelude = &["isle/prelude.isle"];
    compile(out, "simplify", &rewriting, prelude);
    compile(out, "legalize", &rewriting, prelude);
    std::fs::write(out.join("siblings.rs"), siblings(rows).unwrap()).unwrap();
    let rules = isle_files("lower");
    let terms = immediates + &ir_terms(ir, false).unwrap() + &machine_terms(rows, &rules).unwrap();
    compile(out, "lower", &terms, prelude);
    compile(out, "atomics", &machine_terms(rows, &isle_files("atomics")).unwrap(), &[]);
}

//! Code as assembly text, with each instruction's address and dwords in a comment.

use std::fmt::Write;
use std::ops::Range;

use crate::isa::{Inst, Kind, Op, Type, decode_all};
use crate::object::{LoadedSymbol, Object, metadata_to_yaml, quote_symbol};
use crate::{Error, Result, Target};

/// Where the comments start, counted from the mnemonic.
const COMMENT_COLUMN: usize = 59;

/// Lists bytes of code. A dword that starts no instruction is written with `.long`.
pub fn disassemble_raw(code: &[u8], target: &Target) -> Result<String> {
    let mut out = String::with_capacity(code.len() * 20);
    list_code(code, 0, target, None, &mut out)?;
    Ok(out)
}

/// Lists a code object as a file that assembles to the same code, data, descriptors and metadata.
pub fn disassemble(file: &[u8]) -> Result<String> {
    let object = Object::read(file)?;
    let mut out = format!("\t.amdgcn_target \"{}\"\n", object.target.full_id());
    writeln!(out, "\t.amdhsa_code_object_version {}\n\t.text", object.version.max(5))?;
    list_functions(&object, &mut out)?;
    for kernel in &object.kernels {
        let entry = object.function_at(kernel.entry).map_or(&kernel.name, |it| &it.name);
        writeln!(out, "\n\t.rodata\n\t.p2align 6\n\t.amdhsa_kernel {}", quote_symbol(entry))?;
        kernel.descriptor.write_directives(&kernel.target, &mut out)?;
        out.push_str("\t.end_amdhsa_kernel\n");
    }
    let is_descriptor = |symbol: &LoadedSymbol| {
        object.kernels.binary_search_by_key(&symbol.address, |it| it.descriptor_address).is_ok()
            && symbol.name.ends_with(".kd")
    };
    for variable in object.symbols.iter().filter(|it| !it.is_function && !is_descriptor(it)) {
        list_variable(&object, variable, &mut out)?;
    }
    if !object.metadata.is_empty() {
        let yaml = metadata_to_yaml(&object.metadata)?;
        writeln!(out, "\n\t.amdgpu_metadata\n{yaml}\t.end_amdgpu_metadata")?;
    }
    Ok(out)
}

fn open_symbol(symbol: &LoadedSymbol, out: &mut String) -> Result<()> {
    let name = quote_symbol(&symbol.name);
    if symbol.exported {
        writeln!(out, "\t.globl {name}")?;
    }
    let kind = if symbol.is_function { "function" } else { "object" };
    Ok(writeln!(out, "\t.type {name},@{kind}\n\t.size {name}, {}\n{name}:", symbol.size)?)
}

fn list_functions(object: &Object, out: &mut String) -> Result<()> {
    let bytes = |range: Range<u64>| {
        let found = object.bytes(range.start, range.end.saturating_sub(range.start));
        found.ok_or_else(|| Error::new("the code object's code is cut short"))
    };
    let functions =
        object.symbols.iter().filter(|it| it.is_function && object.text.contains(&it.address));
    let mut functions = functions.peekable();
    let mut kernels: Vec<_> = object.kernels.iter().map(|it| (it.entry, it.target)).collect();
    kernels.sort_by_key(|it| it.0);
    let mut done = object.text.start;
    out.push_str("\t.p2align 8\n");
    while let Some(function) = functions.next() {
        list_padding(bytes(done..function.address)?, out)?;
        out.push('\n');
        open_symbol(function, out)?;
        // As in the assembler, a plain function has the wave size of the kernel before it.
        let before = kernels.partition_point(|it| it.0 <= function.address).saturating_sub(1);
        let target = kernels.get(before).map_or(object.target, |it| it.1);
        let next = functions.peek().map_or(object.text.end, |next| next.address);
        done = if function.size == 0 {
            next
        } else {
            next.min(function.address.saturating_add(function.size))
        };
        list_code(bytes(function.address..done)?, function.address, &target, Some(object), out)?;
    }
    if object.text.is_empty() { Ok(()) } else { list_padding(bytes(done..object.text.end)?, out) }
}

/// Lists bytes that belong to no function.
fn list_padding(bytes: &[u8], out: &mut String) -> Result<()> {
    let (words, rest) = bytes.as_chunks::<4>();
    for run in words.chunk_by(|a, b| a == b) {
        writeln!(out, "\t.fill {}, 4, {:#x}", run.len(), u32::from_le_bytes(run[0]))?;
    }
    list_bytes(rest, out)
}

fn list_bytes(bytes: &[u8], out: &mut String) -> Result<()> {
    for line in bytes.chunks(16) {
        let numbers: Vec<_> = line.iter().map(u8::to_string).collect();
        writeln!(out, "\t.byte {}", numbers.join(", "))?;
    }
    Ok(())
}

/// An address as the symbol that it lies in or after, and the distance from that.
fn symbolic(object: &Object, address: u64) -> Option<(&LoadedSymbol, u64)> {
    let index =
        object.symbols.partition_point(|symbol| symbol.address <= address).checked_sub(1)?;
    let symbol = &object.symbols[index];
    Some((symbol, address - symbol.address)).filter(|(_, distance)| *distance <= symbol.size)
}

fn list_variable(object: &Object, variable: &LoadedSymbol, out: &mut String) -> Result<()> {
    let LoadedSymbol { address, size, .. } = *variable;
    let is_mutable =
        object.segments.iter().any(|(range, writable)| *writable && range.contains(&address));
    let stored = object.bytes(address, size);
    let section = if stored.is_none() {
        "bss"
    } else if is_mutable {
        "data"
    } else {
        "rodata"
    };
    writeln!(out, "\n\t.{section}\n\t.p2align {}", address.trailing_zeros().min(8))?;
    open_symbol(variable, out)?;
    let Some(bytes) = stored else { return Ok(writeln!(out, "\t.zero {size}")?) };
    let before = |end: u64| object.relocations.partition_point(|pointer| pointer.at < end);
    let mut done = 0;
    for pointer in &object.relocations[before(address)..before(address + size)] {
        let at = (pointer.at - address) as usize;
        let named = symbolic(object, pointer.to).filter(|_| pointer.bytes.len() == 8 && at >= done);
        let unknown =
            || Error::new(format!("a pointer in `{}` has no form as text", variable.name));
        let (symbol, distance) = named.ok_or_else(unknown)?;
        list_bytes(&bytes[done..at], out)?;
        writeln!(out, "\t.quad {}+{distance}", quote_symbol(&symbol.name))?;
        done = bytes.len().min(at + 8);
    }
    list_bytes(&bytes[done..], out)
}

/// The dword that a branch at `at` goes to.
fn destination(at: usize, inst: &Inst) -> Option<usize> {
    inst.op.row().source_slots().last().filter(|slot| slot.ty == Type::Label)?;
    (at + 1).checked_add_signed(inst.imm as isize)
}

fn list_code(
    code: &[u8],
    base: u64,
    target: &Target,
    object: Option<&Object>,
    out: &mut String,
) -> Result<()> {
    let (words, rest) = code.as_chunks();
    let words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let address = |at: usize| base + 4 * at as u64;
    let label = |at: usize| format!(".L{:x}", address(at));
    // The first dword of each instruction, and where its line starts.
    let mut lines = Vec::with_capacity(words.len());
    let (mut destinations, mut addresses) = (Vec::new(), Addresses::default());
    for (at, decoded) in decode_all(&words, target) {
        lines.push((at, out.len()));
        out.push('\t');
        let start = out.len();
        if let Some(decoded) = &decoded {
            let text = decoded.display(target);
            let destination = destination(at, &decoded.inst).filter(|&to| to < words.len());
            let label = destination.inspect(|&to| destinations.push(to)).map(label);
            let literal = object.and_then(|it| {
                addresses.literal(&decoded.inst, address(at), &words[at..], target, it)
            });
            let text = label.as_ref().map_or(text, |label| text.with_label(label));
            literal.as_ref().map_or(text, |literal| text.with_literal(literal)).append_to(out);
        } else {
            write!(out, ".long {:#010x}", words[at])?;
        }
        let own = &words[at..at + decoded.map_or(1, |decoded| decoded.dwords)];
        append_comment(out.len() - start, address(at) as u32, own, out);
    }
    destinations.sort_unstable();
    destinations.dedup();
    let labels = destinations.into_iter().map(|to| {
        match lines[lines.partition_point(|&(at, _)| at <= to) - 1] {
            (at, position) if at == to => (position, format!("{}:\n", label(to))),
            (at, position) => (position, format!("{} = . + {}\n", label(to), 4 * (to - at))),
        }
    });
    insert_all(labels, out);
    list_bytes(rest, out)
}

/// Inserts pieces of text at rising positions.
fn insert_all(pieces: impl Iterator<Item = (usize, String)>, text: &mut String) {
    let mut pieces = pieces.peekable();
    let Some(&(first, _)) = pieces.peek() else { return };
    let (tail, mut done) = (text.split_off(first), 0);
    for (position, piece) in pieces {
        text.extend([&tail[done..position - first], &piece]);
        done = position - first;
    }
    text.push_str(&tail[done..]);
}

/// Ends a line that is so long with the address and the dwords.
fn append_comment(length: usize, address: u32, words: &[u32], out: &mut String) {
    let hex = |word: u32| {
        [28, 24, 20, 16, 12, 8, 4, 0]
            .map(|shift| b"0123456789abcdef"[(word >> shift & 15) as usize])
    };
    let mut comment = [b' '; 128];
    let mut end = COMMENT_COLUMN.saturating_sub(length) + 12;
    (comment[end - 11], comment[end - 1]) = (b';', b':');
    comment[end - 9..end - 1].copy_from_slice(&hex(address));
    for &word in words {
        comment[end + 1..end + 9].copy_from_slice(&hex(word));
        end += 9;
    }
    comment[end] = b'\n';
    out.push_str(str::from_utf8(&comment[..=end]).expect("it is ASCII"));
}

/// Finds the additions that turn the result of `s_getpc_b64` into the address of a symbol.
#[derive(Default)]
struct Addresses {
    /// The low register of the last `s_getpc_b64`, and what it holds.
    program_counter: Option<(u32, u64)>,
    /// The address whose low half has been added.
    goal: Option<u64>,
}

impl Addresses {
    /// The expression for the literal of the instruction that `words` starts with, if it has one.
    fn literal(
        &mut self,
        inst: &Inst,
        address: u64,
        words: &[u32],
        target: &Target,
        object: &Object,
    ) -> Option<String> {
        let [result, register, literal, ..] = inst.operands;
        if inst.op == Op::SGetpcB64 {
            *self = Self { program_counter: Some((result.value, address + 4)), goal: None };
        }
        let (low, counter) = self.program_counter.filter(|_| literal.kind == Kind::Literal)?;
        let is_added_to = |number| register.kind == Kind::Sgpr && register.value == number;
        let (half, goal) = match inst.op {
            Op::SAddU32 if is_added_to(low) && self.goal.is_none() => {
                // Hints may stand between the two additions.
                let mut following = decode_all(words, target).take(4).filter_map(|(_, it)| it);
                following.find(|it| {
                    it.inst.op == Op::SAddcU32 && it.inst.operands[2].kind == Kind::Literal
                })?;
                (
                    "lo",
                    *self.goal.insert(counter.wrapping_add_signed((literal.value as i32).into())),
                )
            }
            Op::SAddcU32 if is_added_to(low + 1) => ("hi", std::mem::take(self).goal?),
            _ => return None,
        };
        let (symbol, distance) = symbolic(object, goal)?;
        Some(format!(
            "{}@rel32@{half}+{}",
            quote_symbol(&symbol.name),
            distance + address + 4 - counter
        ))
    }
}

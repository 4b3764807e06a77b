//! The words that start instructions, and a perfect hash table of them.

use super::cursor::Cursor;
use crate::ir::Opcode;

/// The instructions that may also be constant expressions, by how their operands are written.
#[derive(Clone, Copy)]
pub enum Operation {
    Binary(Opcode),
    Remainder,
    Conversion(Opcode),
    ToInteger,
    ToPointer,
    IntegerComparison,
    FloatComparison,
    ElementPointer,
    Select,
    ExtractElement,
    InsertElement,
    Shuffle,
}

#[derive(Clone, Copy)]
pub enum Keyword {
    Pure(Operation),
    Load,
    Store,
    Call,
    TailCall,
    Phi,
    Branch,
    Switch,
    Return,
    Unreachable,
    Negate,
    Freeze,
    ExtractValue,
    InsertValue,
    Alloca,
    Fence,
    AtomicRmw,
    CompareExchange,
}

const KEYWORDS: &[(&str, Keyword)] = {
    use {Keyword::*, Operation::*};
    &[
        ("add", Pure(Binary(Opcode::Iadd))),
        ("sub", Pure(Binary(Opcode::Isub))),
        ("mul", Pure(Binary(Opcode::Imul))),
        ("udiv", Pure(Binary(Opcode::Udiv))),
        ("sdiv", Pure(Binary(Opcode::Sdiv))),
        ("urem", Pure(Binary(Opcode::Urem))),
        ("srem", Pure(Binary(Opcode::Srem))),
        ("shl", Pure(Binary(Opcode::Ishl))),
        ("lshr", Pure(Binary(Opcode::Ushr))),
        ("ashr", Pure(Binary(Opcode::Sshr))),
        ("and", Pure(Binary(Opcode::Band))),
        ("or", Pure(Binary(Opcode::Bor))),
        ("xor", Pure(Binary(Opcode::Bxor))),
        ("fadd", Pure(Binary(Opcode::Fadd))),
        ("fsub", Pure(Binary(Opcode::Fsub))),
        ("fmul", Pure(Binary(Opcode::Fmul))),
        ("fdiv", Pure(Binary(Opcode::Fdiv))),
        ("frem", Pure(Remainder)),
        ("trunc", Pure(Conversion(Opcode::Ireduce))),
        ("zext", Pure(Conversion(Opcode::Uextend))),
        ("sext", Pure(Conversion(Opcode::Sextend))),
        ("fptrunc", Pure(Conversion(Opcode::Fdemote))),
        ("fpext", Pure(Conversion(Opcode::Fpromote))),
        ("fptoui", Pure(Conversion(Opcode::FcvtToUint))),
        ("fptosi", Pure(Conversion(Opcode::FcvtToSint))),
        ("uitofp", Pure(Conversion(Opcode::FcvtFromUint))),
        ("sitofp", Pure(Conversion(Opcode::FcvtFromSint))),
        ("bitcast", Pure(Conversion(Opcode::Bitcast))),
        ("addrspacecast", Pure(Conversion(Opcode::SpaceCast))),
        ("ptrtoint", Pure(ToInteger)),
        ("ptrtoaddr", Pure(ToInteger)),
        ("inttoptr", Pure(ToPointer)),
        ("icmp", Pure(IntegerComparison)),
        ("fcmp", Pure(FloatComparison)),
        ("getelementptr", Pure(ElementPointer)),
        ("select", Pure(Select)),
        ("extractelement", Pure(ExtractElement)),
        ("insertelement", Pure(InsertElement)),
        ("shufflevector", Pure(Shuffle)),
        ("load", Load),
        ("store", Store),
        ("call", Call),
        ("tail", TailCall),
        ("musttail", TailCall),
        ("notail", TailCall),
        ("phi", Phi),
        ("br", Branch),
        ("switch", Switch),
        ("ret", Return),
        ("unreachable", Unreachable),
        ("fneg", Negate),
        ("freeze", Freeze),
        ("extractvalue", ExtractValue),
        ("insertvalue", InsertValue),
        ("alloca", Alloca),
        ("fence", Fence),
        ("atomicrmw", AtomicRmw),
        ("cmpxchg", CompareExchange),
    ]
};

/// Found by trial, so that no two keywords share a slot.
const MULTIPLIER: u64 = 0x7bce_c85d_2c1f_facd;

/// The slot for the word that these bytes start with. Only its first 8 letters count.
#[inline(always)]
const fn slot(bytes: u64) -> usize {
    // Letters have bit 6, which blanks lack.
    let blanks = !bytes & (u64::MAX / 255) << 6;
    let first_blank = blanks & blanks.wrapping_neg();
    let word = bytes & (first_blank >> 6).wrapping_sub(1);
    (word.wrapping_mul(MULTIPLIER) >> 56) as usize
}

/// A keyword with a space after it.
#[derive(Clone, Copy)]
struct Spelling {
    bytes: u128,
    /// Ones in the bytes that count.
    mask: u128,
}

/// For each slot a position in [`KEYWORDS`], and for each keyword its spelling.
static TABLES: ([u8; 256], [Spelling; KEYWORDS.len()]) = {
    let (mut slots, mut spellings) = ([u8::MAX; 256], [Spelling { bytes: 0, mask: 0 }; _]);
    let mut index = 0;
    while index < KEYWORDS.len() {
        let word = KEYWORDS[index].0.as_bytes();
        let mut bytes = [b' '; 16];
        bytes.split_at_mut(word.len()).0.copy_from_slice(word);
        let mask = u128::MAX >> (8 * (15 - word.len()));
        spellings[index] = Spelling { bytes: u128::from_le_bytes(bytes) & mask, mask };
        let slot = &mut slots[slot(spellings[index].bytes as u64)];
        assert!(*slot == u8::MAX, "two keywords share a slot: try another multiplier");
        *slot = index as u8;
        index += 1;
    }
    (slots, spellings)
};

/// The meaning of a word.
pub fn find(word: &[u8]) -> Option<Keyword> {
    KEYWORDS.iter().find(|known| known.0.as_bytes() == word).map(|known| known.1)
}

/// Reads a keyword.
#[inline(always)]
pub fn read(cursor: &mut Cursor<'_>) -> Option<Keyword> {
    if let Some(bytes) = cursor.window().map(|&window| u128::from_le_bytes(window))
        && let index = usize::from(TABLES.0[slot(bytes as u64)])
        && TABLES.1.get(index).is_some_and(|known| bytes & known.mask == known.bytes)
    {
        cursor.advance(KEYWORDS[index].0.len());
        return Some(KEYWORDS[index].1);
    }
    read_slowly(cursor)
}

#[cold]
fn read_slowly(cursor: &mut Cursor<'_>) -> Option<Keyword> {
    cursor.keyword(find)
}

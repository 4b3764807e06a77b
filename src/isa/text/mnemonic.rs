//! From a mnemonic to an instruction, and what to say when there is none.

use crate::error::nearest;
use crate::isa::check::missing;
use crate::isa::table::{SPELLINGS, Spelling};
use crate::isa::{Flags, Form, Format, Op};
use crate::target::Generation;
use crate::{Error, Result, Target};

/// The encodings that a mnemonic's prefix or suffix allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suffix {
    None,
    E32,
    E64,
    Sdwa,
    Dpp,
    E64Dpp,
    Dual,
}

/// The instruction that a mnemonic in either letter case means on a target.
pub fn resolve(word: &str, target: &Target) -> Result<(Op, Suffix)> {
    if word.bytes().fold(false, |any, byte| any | byte.is_ascii_uppercase()) {
        return resolve(&word.to_ascii_lowercase(), target);
    }
    if let Some(rest) = word.strip_prefix("v_dual_") {
        let mut name = smallvec::SmallVec::<[u8; 32]>::from_slice(b"v_");
        name.extend_from_slice(rest.as_bytes());
        return Ok((find(str::from_utf8(&name).unwrap_or(word), target)?, Suffix::Dual));
    }
    let (cut, suffix) = match word.as_bytes() {
        [b'v', .., b'_', b'e', b'3', b'2'] => (4, Suffix::E32),
        [b'v', .., b'_', b'e', b'6', b'4'] => (4, Suffix::E64),
        [b'v', .., b'_', b'd', b'p', b'p'] if word.ends_with("_e64_dpp") => (8, Suffix::E64Dpp),
        [b'v', .., b'_', b'd', b'p', b'p'] => (4, Suffix::Dpp),
        [b'v', .., b'_', b's', b'd', b'w', b'a'] => (5, Suffix::Sdwa),
        _ => (0, Suffix::None),
    };
    Ok((find(&word[..word.len() - cut], target)?, suffix))
}

fn find(name: &str, target: &Target) -> Result<Op> {
    let column = target.processor().column;
    let spellings = Spelling::all_named(name);
    if let Some(spelling) = spellings.iter().find(|spelling| spelling.is_for(column)) {
        return Ok(spelling.op);
    }
    let here = spellings.iter().filter(|spelling| spelling.op.exists_on(target));
    let Some(spelling) = here.filter(|it| it.columns != 0).max_by_key(|it| it.columns) else {
        return Err(match spellings.iter().find(|it| it.op.format() != Format::Pseudo) {
            Some(spelling) => missing(spelling.op, name, target),
            None => unknown(name, target),
        });
    };
    // As in LLVM, the generations that renamed many instructions still read the older names.
    let keeps_old_names =
        target.generation() >= Generation::Gfx11 || spelling.op.has(Flags::MATRIX);
    if keeps_old_names && spelling.columns >> column as u32 == 0 {
        return Ok(spelling.op);
    }
    let (processor, local) = (target.processor().name, spelling.op.mnemonic(target));
    let owners = crate::isa::check::processors(|other| spelling.is_for(other.processor().column));
    Err(Error::new(format!("{processor} has no instruction `{name}`"))
        .with_help(format!("that is its name on {owners}; here it is `{local}`")))
}

#[cold]
fn unknown(name: &str, target: &Target) -> Error {
    let error = Error::new(format!("unknown instruction `{name}`"));
    let here = SPELLINGS.iter().filter(|it| it.op.has_form(Form::Full, target));
    match nearest(name, here.map(|it| it.op.mnemonic(target)), 2) {
        Some(known) => error.with_help(format!("did you mean `{known}`?")),
        None => error,
    }
}

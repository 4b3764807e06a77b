//! The names that a file defines.

use std::borrow::Cow;
use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::file::MUTABLE;
use crate::Target;
use crate::isa::{Symbols, Value};

/// What is known of a name.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub value: Option<Value>,
    /// It is a label, whose value cannot change.
    pub is_label: bool,
    /// It belongs in the ELF file, as `.type` and `.globl` ask.
    pub is_listed: bool,
    pub exported: bool,
    pub size: Option<u64>,
}

pub struct SymbolTable<'a> {
    pub entries: FxHashMap<Cow<'a, str>, Entry>,
    /// The value of `.`.
    pub here: Value,
    /// The whole file has been read, so a name without a value is an error.
    pub is_complete: bool,
    /// Where the global offset table starts, after the rest of `.data`.
    pub first_pointer: i64,
    /// The section and offset that each entry of that table points to, and the entry's number.
    pub pointers: RefCell<FxHashMap<(u8, i64), i64>>,
    pub target: Target,
}

impl Symbols for SymbolTable<'_> {
    fn value(&self, name: &str) -> Option<Value> {
        let value = if name == "." {
            Some(self.here)
        } else {
            self.entries.get(name).and_then(|it| it.value)
        };
        value.or((!self.is_complete).then_some(Value::Unknown))
    }

    fn pointer_to(&self, section: u8, offset: i64) -> Value {
        if !self.is_complete {
            return Value::Unknown;
        }
        let mut pointers = self.pointers.borrow_mut();
        let count = pointers.len() as i64;
        let number = *pointers.entry((section, offset)).or_insert(count);
        Value::Address { section: MUTABLE, offset: self.first_pointer + 8 * number, half: None }
    }

    /// The functions with which LLVM's output adds up the resources of a call graph.
    fn call(&self, function: &str, arguments: &[i64]) -> Option<i64> {
        let align = |value: i64, step: i64| (value as u64).checked_next_multiple_of(step as u64);
        match (function, arguments) {
            ("max", _) => arguments.iter().copied().max(),
            ("or", _) => Some(arguments.iter().fold(0, |all, it| all | it)),
            ("alignto", &[value, step]) => align(value, step).map(|it| it as i64),
            ("totalnumvgprs", &[agprs, vgprs]) => {
                let [vgprs, agprs] = [vgprs, agprs].map(u16::try_from);
                Some(self.target.combined_vgprs(vgprs.ok()?.into(), agprs.ok()?.into()).into())
            }
            ("extrasgprs", &[vcc, flat_scratch, _]) => {
                Some(self.target.extra_sgprs(vcc != 0, flat_scratch != 0).into())
            }
            _ => None,
        }
    }
}

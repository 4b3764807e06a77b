//! Functions that need no definition: LLVM's intrinsics, and what device libraries provide.
//!
//! Producers mangle intrinsics loosely, so a name picks only the operation. Types come from the
//! call.

mod amdgcn;
mod buffers;
mod device;
mod generic;
mod images;
mod matrix;
mod vectors;
mod waves;

pub use self::amdgcn::{SCALAR_LOADS, VECTOR_LOADS, VECTOR_STORES, WORKGROUP_MEMORY};
use super::body::Local;
use super::cursor::Span;
use super::types::Ty;
use super::{Reader, unsupported};
use crate::ir::{Flags, Immediate, Opcode, Type, Value};
use crate::{Error, Result};

/// Writes the instructions that a call stands for.
type Expander = fn(&mut Reader<'_>, &Call<'_>) -> Result<Local>;

/// What a name means.
#[derive(Clone, Copy)]
pub struct Builtin {
    /// None for a hint that is dropped.
    pub expand: Option<Expander>,
    /// What the name said, for `expand`.
    opcode: Opcode,
    bits: u64,
}

impl Builtin {
    const IGNORED: Self = Self { expand: None, opcode: Opcode::Undef, bits: 0 };

    fn new(expand: Expander) -> Self {
        Self { expand: Some(expand), ..Self::IGNORED }
    }

    /// One instruction, whose operands are the arguments.
    fn plain(opcode: Opcode) -> Self {
        Self::new(|reader, call| Ok(reader.instruction_for(call, call.arguments)?.into()))
            .of(opcode)
    }

    fn of(self, opcode: Opcode) -> Self {
        Self { opcode, ..self }
    }

    fn with(self, immediate: impl Immediate) -> Self {
        Self { bits: immediate.to_bits(), ..self }
    }
}

/// A call of a builtin.
pub struct Call<'a> {
    pub builtin: Builtin,
    pub name: Span,
    pub arguments: &'a [Value],
    pub result: Ty,
    pub flags: Flags,
    /// The least alignment that the pointer arguments state.
    pub align: Option<u8>,
    /// The last argument that is a string of metadata.
    pub metadata: Span,
}

impl Call<'_> {
    fn exactly<const N: usize>(&self) -> Result<[Value; N]> {
        self.arguments.try_into().map_err(|_| self.wrong_count())
    }

    #[cold]
    fn wrong_count(&self) -> Error {
        Error::new(format!("it does not take {} arguments", self.arguments.len()))
    }

    /// The result's type, which may be `void`.
    fn ty(&self) -> Result<Type> {
        match self.result {
            Ty::Plain(ty) => Ok(ty),
            Ty::Aggregate(_) => Err(wrong_result()),
        }
    }

    fn immediate<T: Immediate>(&self) -> T {
        T::from_bits(self.builtin.bits)
    }
}

#[cold]
fn wrong_result() -> Error {
    Error::new("it does not return this type")
}

impl From<Value> for Local {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

/// The meaning of a function that the text does not define.
pub fn find(name: &str) -> Result<Builtin> {
    let found = if let Some(name) = name.strip_prefix("llvm.amdgcn.") {
        matrix::find(name).or_else(|| {
            unmangled(name, |name| {
                amdgcn::find(name)
                    .or_else(|| waves::find(name))
                    .or_else(|| buffers::find(name))
                    .or_else(|| images::find(name))
            })
        })
    } else if let Some(name) = name.strip_prefix("llvm.") {
        unmangled(name, |name| generic::find(name).or_else(|| vectors::find(name)))
    } else {
        device::find(name)
    };
    found.ok_or_else(|| match name {
        _ if name.starts_with("llvm.") => unsupported(format_args!("the intrinsic `{name}`")),
        _ if name.contains("printf") => unsupported(format_args!("printing (`{name}`)")),
        _ => Error::new(format!("`{name}` is called, but not defined"))
            .with_help("link its definition in first, with `llvm-link`"),
    })
}

/// Tries `find` on the name, then without each of the types that end it.
fn unmangled(mut name: &str, find: impl Fn(&str) -> Option<Builtin>) -> Option<Builtin> {
    loop {
        if let Some(builtin) = find(name) {
            return Some(builtin);
        }
        let (stem, suffix) = name.rsplit_once('.')?;
        let is_type = matches!(
            suffix.as_bytes(),
            [b'i' | b'f' | b'v' | b'p' | b'a', b'0'..=b'9', ..]
                | [b's', b'l', b'_', ..]
                | b"bf16"
                | b"half"
                | b"bfloat"
                | b"float"
                | b"double"
        );
        name = is_type.then_some(stem)?;
    }
}

impl Reader<'_> {
    pub(super) fn expand(&mut self, call: &Call<'_>) -> Result<Local> {
        let expansion = call.builtin.expand.map_or(Ok(Local::Nothing), |expand| expand(self, call));
        expansion.and_then(|local| self.checked_result(call, local)).map_err(|error| {
            let message =
                format!("cannot call `{}`: {}", self.cursor.str(call.name), error.message);
            let named = error.help.iter().fold(Error::new(message), Error::with_help);
            self.cursor.place(named, call.name)
        })
    }

    fn checked_result(&self, call: &Call<'_>, local: Local) -> Result<Local> {
        match (call.result, local) {
            (Ty::Plain(Type::VOID), _) => Ok(Local::Nothing),
            (Ty::Plain(ty), Local::Value(value)) if self.type_of(value) == ty => Ok(local),
            (Ty::Aggregate(_), Local::Aggregate { .. }) => Ok(local),
            _ => Err(wrong_result()),
        }
    }

    /// The builtin's instruction, with the call's type and flags.
    fn instruction_for(&mut self, call: &Call<'_>, operands: &[Value]) -> Result<Value> {
        let info = call.builtin.opcode.info();
        if operands.len() != info.operands.len() && !info.variadic {
            return Err(call.wrong_count());
        }
        let inst = self.emit_with(call.builtin.opcode, call.builtin.bits, call.ty()?, operands);
        self.function[inst].flags = call.flags;
        Ok(inst)
    }

    /// An argument that must be a constant of at most `bits` bits.
    fn setting(&self, argument: Value, bits: u32) -> Result<u32> {
        match self.function.constant(argument) {
            Some(value) if value >> bits == 0 => Ok(value as u32),
            Some(value) => Err(Error::new(format!("the argument {value} exceeds {bits} bits"))),
            None => Err(Error::new("an argument that selects the instruction is not a constant")),
        }
    }

    /// An argument that must be `true` or `false`.
    fn switch_setting(&self, argument: Value) -> Result<bool> {
        Ok(self.setting(argument, 1)? != 0)
    }
}

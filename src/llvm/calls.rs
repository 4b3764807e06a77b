//! Calls: to functions of the module, through pointers, to intrinsics and to the math library.

use std::fmt::Write;

use super::assembly::Assembly;
use super::body::Local;
use super::builtins::{self, Builtin, Call};
use super::cursor::Span;
use super::outline::Symbol;
use super::types::Ty;
use super::{Reader, Values, unsupported};
use crate::ir::{FuncRef, Function, FunctionKind, Immediate, Opcode, Type, Value};
use crate::mathlib::{self, PREFIX, RESERVED_PREFIX};
use crate::{Error, Result};

enum Callee {
    Builtin(Builtin, Span),
    Assembly(Assembly),
    Direct(FuncRef),
    Pointer(Value),
}

impl<'a> Reader<'a> {
    pub(super) fn call(&mut self) -> Result<Local> {
        let flags = self.flags();
        let address = self.result_attributes()?;
        let result = self.ty()?;
        let callee = self.callee(address)?;
        if let Callee::Builtin(Builtin { expand: None, .. }, _) = callee {
            // Its operands may be metadata, which is not worth reading.
            self.cursor.skip_parentheses()?;
            self.skip_call_attributes()?;
            return Ok(Local::Nothing);
        }
        let mut arguments = Values::new();
        let (align, metadata) = self.arguments(&mut arguments)?;
        self.skip_call_attributes()?;
        match callee {
            Callee::Builtin(builtin, name) => {
                let flags = flags.with(self.attachments()?.flags);
                let call =
                    Call { builtin, arguments: &arguments, result, flags, align, metadata, name };
                self.expand(&call)
            }
            Callee::Assembly(assembly) => self.expand_assembly(assembly, &arguments, result),
            Callee::Direct(function) => self.emit_call(Opcode::Call, function, result, &arguments),
            Callee::Pointer(pointer) => {
                arguments.insert(0, self.space_cast(pointer, Type::PTR_GENERIC));
                self.emit_call(Opcode::CallIndirect, 0u64, result, &arguments)
            }
        }
    }

    fn callee(&mut self, address: Type) -> Result<Callee> {
        let pointer = if self.cursor.peek() == b'@' {
            let name = self.cursor.name(b'@')?;
            let id = self.outline.symbols.intern(self.cursor.text(), name);
            if matches!(self.outline.symbols[id], Symbol::Undefined) {
                let builtin = builtins::find(self.cursor.str(name));
                let builtin = builtin.map_err(|error| self.cursor.place(error, name))?;
                self.outline.symbols[id] = Symbol::Builtin(builtin);
            }
            if let Symbol::Builtin(builtin) = self.outline.symbols[id] {
                return Ok(Callee::Builtin(builtin, name));
            }
            self.address_of(name, Type::PTR_GENERIC)?
        } else if self.cursor.eat_word(b"asm") {
            return self.assembly().map(Callee::Assembly);
        } else if self.cursor.peek() == b'%' {
            return self.local(address).map(Callee::Pointer);
        } else {
            self.value(address)?
        };
        if self.function[pointer].opcode != Opcode::FuncAddr {
            return Ok(Callee::Pointer(pointer));
        }
        self.function.remove(pointer);
        Ok(Callee::Direct(self.function[pointer].immediate()))
    }

    /// Reads the arguments. Gives the least alignment that the pointers among them state, and the
    /// last one that is metadata.
    fn arguments(&mut self, arguments: &mut Values) -> Result<(Option<u8>, Span)> {
        self.cursor.expect(b'(')?;
        let (mut least, mut metadata) = (None, Span::default());
        let mut more = self.cursor.peek() != b')';
        while more {
            if self.cursor.eat_word(b"metadata") {
                metadata = self.cursor.name(b'!')?;
            } else {
                let ty = self.ty()?;
                let has_attributes =
                    self.cursor.peek().is_ascii_alphabetic() || self.cursor.peek() == b'"';
                let align = if has_attributes { self.parameter_attributes()?.align } else { None };
                if matches!(ty, Ty::Plain(ty) if ty.is_ptr()) {
                    least = Some(align.unwrap_or(0).min(least.unwrap_or(u8::MAX)));
                }
                self.members(ty, arguments)?;
            }
            if arguments.len() >= Function::MAX_OPERANDS {
                return Err(unsupported("a call with 65535 arguments or more"));
            }
            more = self.cursor.eat(b',');
        }
        self.cursor.expect(b')').map(|()| (least, metadata))
    }

    /// Passes function attributes and operand bundles.
    #[inline]
    fn skip_call_attributes(&mut self) -> Result<()> {
        loop {
            match self.cursor.peek() {
                b',' | b'%' => return Ok(()),
                b'#' if self.cursor.short_number(1).is_some() => {}
                b'[' => self.cursor.skip()?,
                b'"' if self.cursor.line == self.line => drop(self.string_attribute()?),
                _ if self.cursor.line == self.line
                    && is_call_attribute(self.cursor.peek_word()) =>
                {
                    self.cursor.word();
                    self.cursor.skip_parentheses()?;
                }
                _ => return Ok(()),
            }
        }
    }

    pub(super) fn emit_call(
        &mut self,
        opcode: Opcode,
        callee: impl Immediate,
        result: Ty,
        operands: &[Value],
    ) -> Result<Local> {
        let call = self.emit_with(opcode, callee, Type::VOID, operands);
        let results: Values = (self.types.members(result)?.iter().zip(0u32..))
            .map(|(member, index)| self.emit_with(Opcode::CallResult, index, member.0, &[call]))
            .collect();
        self.bundle(result, &results)
    }

    /// Declares a function of the math library, by its name without a prefix.
    pub(super) fn library_function(&mut self, name: &str) -> Result<FuncRef> {
        let functions = &self.module.functions;
        let mut declared = self.outline.library.iter();
        let is_it =
            |&&function: &&FuncRef| functions[function].name[RESERVED_PREFIX.len()..] == *name;
        if let Some(&function) = declared.find(is_it) {
            return Ok(function);
        }
        if !mathlib::has(name) {
            return Err(Error::new(format!("the math library has no `{PREFIX}{name}`")));
        }
        let function = self.module.declare_function(RESERVED_PREFIX, FunctionKind::Function);
        self.module.functions[function].name.push_str(name);
        self.module.functions[function].location = self.line;
        self.outline.library.push(function);
        Ok(function)
    }

    /// Declares the library's function of this plain name for operands of type `ty`.
    pub(super) fn typed_library_function(&mut self, name: &str, ty: Type) -> Result<FuncRef> {
        let mut full_name = std::mem::take(&mut self.outline.library_name);
        full_name.clear();
        write!(full_name, "{name}_{ty}").expect("a string takes any text");
        let function = self.library_function(&full_name);
        self.outline.library_name = full_name;
        function
    }

    /// Applies a function of the math library to each lane. The first operand's type picks it.
    pub(super) fn library_call(
        &mut self,
        name: &str,
        ty: Type,
        operands: &[Value],
    ) -> Result<Value> {
        let widen = |ty: Type| if ty == Type::BF16 { Type::F32 } else { ty };
        let kind = widen(operands.first().map_or(ty, |&first| self.type_of(first)).lane());
        let function = self.typed_library_function(name, kind)?;
        let mut lanes = Values::new();
        for index in 0..ty.lanes() {
            let mut arguments = Values::new();
            for &operand in operands {
                let lane = self.lane(operand, index);
                arguments.push(self.convert_float(lane, widen(self.type_of(lane))));
            }
            let call = self.emit_with(Opcode::Call, function, Type::VOID, &arguments);
            let result = self.emit(Opcode::CallResult, widen(ty.lane()), &[call]);
            lanes.push(self.convert_float(result, ty.lane()));
        }
        Ok(self.vector(ty, &lanes))
    }

    /// Widens or narrows a float to `ty`.
    pub(super) fn convert_float(&mut self, x: Value, ty: Type) -> Value {
        match self.type_of(x) {
            from if from == ty => x,
            from if from.bits() < ty.bits() => self.emit(Opcode::Fpromote, ty, &[x]),
            _ => self.emit(Opcode::Fdemote, ty, &[x]),
        }
    }
}

/// Whether a word after a call, on its line, is not the start of another instruction.
fn is_call_attribute(word: &[u8]) -> bool {
    let starts_instruction = matches!(
        word,
        b"ret" | b"br" | b"switch" | b"unreachable" | b"store" | b"fence" | b"call" | b"tail"
    );
    !word.is_empty() && !starts_instruction
}

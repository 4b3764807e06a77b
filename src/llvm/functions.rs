//! A function's header: its results, parameters and attributes.

use super::attributes::{ParameterAttributes, Promises};
use super::body::Local;
use super::outline::Definition;
use super::types::Ty;
use super::{MAX_VALUES, Reader, Values, unsupported};
use crate::Result;
use crate::ir::{Access, FuncRef, FunctionKind, Opcode, Parameter, Type, Value};

impl Reader<'_> {
    pub(super) fn read_function(&mut self, text: Definition, function: FuncRef) -> Result<()> {
        let mark = text.start;
        std::mem::swap(&mut self.function, &mut self.module.functions[function]);
        self.cursor.seek(mark);
        (self.line, self.function.location) = (mark.line, mark.line);
        self.promises = Promises::default();
        self.body.clear((text.lines as usize).min(MAX_VALUES));
        self.block = self.function.make_block();
        let result = self.header().and_then(|()| self.read_body());
        let result =
            result.map_err(|error| error.at_line(self.line).in_function(&self.function.name));
        std::mem::swap(&mut self.function, &mut self.module.functions[function]);
        result
    }

    fn header(&mut self) -> Result<()> {
        self.result_attributes()?;
        let result = self.ty()?;
        self.function.results.extend(self.types.members(result)?.iter().map(|member| member.0));
        self.cursor.name(b'@')?;
        self.cursor.expect(b'(')?;
        let mut is_first = true;
        while !self.cursor.eat(b')') {
            if !std::mem::take(&mut is_first) {
                self.cursor.expect(b',')?;
            }
            if self.cursor.peek_word() == b"..." {
                return Err(unsupported("a function with a variable number of arguments"));
            }
            let ty = self.ty()?;
            let attributes = self.parameter_attributes()?;
            let name = self.optional_name()?;
            let local = self.parameter(ty, &attributes)?;
            self.define(name, local)?;
            self.spend(0)?;
        }
        self.function_attributes(b'{')
    }

    fn parameter(&mut self, ty: Ty, attributes: &ParameterAttributes) -> Result<Local> {
        let kind = self.function.attributes.kind;
        let known = Parameter {
            align: attributes.align.unwrap_or(0),
            // A kernel's arguments are uniform anyway, and other functions have one convention.
            uniform: attributes.known.uniform && kind == FunctionKind::Shader,
            ..attributes.known
        };
        let pointee = attributes.by_value.or(attributes.by_reference);
        Ok(match (ty, pointee) {
            (Ty::Aggregate(_), _) if kind == FunctionKind::Kernel => {
                let align = self.types.layout(ty).align;
                let address = self.argument_in_memory(ty, align)?;
                self.load_members(ty, address, Access { align, ..Access::default() })?
            }
            (Ty::Plain(pointer), Some(pointee)) => {
                let align = attributes.align.unwrap_or(self.types.layout(pointee).align);
                let mut address = match kind {
                    FunctionKind::Kernel => self.argument_in_memory(pointee, align)?,
                    _ => self.add_parameter(pointer, known),
                };
                if attributes.by_value.is_some() {
                    address = self.private_copy(address, pointee, align)?;
                }
                Local::Value(self.space_cast(address, pointer))
            }
            (Ty::Plain(ty), None) if ty.is_ptr() => Local::Value(self.add_parameter(ty, known)),
            _ => {
                let known = Parameter { uniform: known.uniform, ..Parameter::default() };
                let types = self.types.members(ty)?;
                let members: Values =
                    types.iter().map(|member| self.add_parameter(member.0, known)).collect();
                self.bundle(ty, &members)?
            }
        })
    }

    fn add_parameter(&mut self, ty: Type, known: Parameter) -> Value {
        self.function.parameters.push(known);
        let parameter = self.function.append_param(self.block, ty);
        self.function[parameter].location = self.line;
        parameter
    }

    /// The address of a kernel's argument of type `ty`.
    fn argument_in_memory(&mut self, ty: Ty, align: u8) -> Result<Value> {
        let bytes = u32::try_from(self.types.layout(ty).bytes);
        let by_reference = Some(bytes.map_err(|_| unsupported("an argument of 4 GiB or more"))?);
        let known = Parameter { by_reference, align, ..Parameter::default() };
        Ok(self.add_parameter(Type::PTR_CONSTANT, known))
    }

    /// The callee makes the copy that `byval` asks for, which also serves indirect calls.
    fn private_copy(&mut self, original: Value, ty: Ty, align: u8) -> Result<Value> {
        let bytes = self.types.layout(ty).bytes;
        let copy = self.stack_slot(bytes, align)?;
        let operands = [copy, original, self.constant(Type::I32, bytes)];
        self.emit_access(
            Opcode::Memcpy,
            Access { align, ..Access::default() },
            Type::VOID,
            &operands,
        );
        Ok(copy)
    }
}

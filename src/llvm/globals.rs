//! Variables, their initial values, and the addresses of all that has a name with `@`.

use super::cursor::{Mark, Span, unescape_text};
use super::emit::signed;
use super::names::NameId;
use super::outline::Symbol;
use super::types::Ty;
use super::{Reader, unsupported};
use crate::ir::limits;
use crate::ir::{self, AddressSpace, FuncRef, Global, GlobalData, Opcode, Relocation, Type, Value};
use crate::{Error, Result};

/// How many values of initialisers may pile up before they are dropped.
const SCRATCH_VALUES: usize = 1024;

/// What is said of a variable before its type.
struct Preamble {
    /// Defined elsewhere, so without an initial value.
    external: bool,
    /// The host may look it up.
    visible: bool,
    is_alias: bool,
    pointer: Type,
}

impl Preamble {
    fn space(&self) -> Result<AddressSpace> {
        match self.pointer.space() {
            Some(AddressSpace::Generic) => Ok(AddressSpace::Global),
            Some(AddressSpace::Private) | None => {
                Err(unsupported("a variable in this address space"))
            }
            Some(space) => Ok(space),
        }
    }
}

impl<'a> Reader<'a> {
    /// Declares the kernels, and the variables that the host can look up.
    pub(super) fn declare_roots(&mut self) -> Result<()> {
        for index in 0..self.outline.kernels.len() {
            self.defined_function(self.outline.kernels[index]);
        }
        for index in 0..self.outline.variables.len() {
            let id = self.outline.variables[index];
            let Symbol::Variable(mark, _) = self.outline.symbols[id] else { continue };
            let name = self.symbol_name(id);
            if matches!(name, "llvm.global_ctors" | "llvm.global_dtors") {
                return Err(unsupported(format_args!("`@{name}`")).at_line(mark.line));
            }
            let preamble = self.visit(mark, Self::preamble)?;
            let is_data = !preamble.is_alias && preamble.pointer != Type::PTR_WORKGROUP;
            if is_data && preamble.visible && !preamble.external && !name.starts_with("llvm.") {
                self.declare_variable(id, mark, &preamble)?;
            }
        }
        Ok(())
    }

    pub(super) fn symbol_name(&self, id: NameId) -> &'a str {
        self.cursor.str(self.outline.symbols.span(id))
    }

    /// Reads the definition of something that was declared.
    pub(super) fn read_symbol(&mut self, id: NameId) -> Result<()> {
        match self.outline.symbols[id] {
            Symbol::Function(text, Some(function)) => self.read_function(text, function),
            Symbol::Variable(mark, Some(global)) => {
                self.cursor.seek(mark);
                self.read_variable(global).map_err(|error| error.at_line(mark.line))
            }
            _ => Ok(()),
        }
    }

    /// The function, if the text defines it. Its body will be read.
    pub(super) fn defined_function(&mut self, id: NameId) -> Option<FuncRef> {
        let name = self.symbol_name(id);
        let Symbol::Function(text, declared) = &mut self.outline.symbols[id] else {
            return None;
        };
        Some(*declared.get_or_insert_with(|| {
            self.outline.wanted.push(id);
            self.module.declare_function(&unescape_text(name), text.kind)
        }))
    }

    fn declare_variable(&mut self, id: NameId, mark: Mark, preamble: &Preamble) -> Result<Global> {
        let global = self.module.globals.push(GlobalData {
            name: unescape_text(self.symbol_name(id)).into_owned(),
            space: preamble.space().map_err(|error| error.at_line(mark.line))?,
            location: mark.line,
            ..GlobalData::default()
        });
        self.outline.symbols[id] = Symbol::Variable(mark, Some(global));
        self.outline.wanted.push(id);
        Ok(global)
    }

    /// Reads `@name` as a pointer of type `ty`.
    pub(super) fn symbol_address(&mut self, ty: Type) -> Result<Value> {
        let name = self.cursor.name(b'@')?;
        self.address_of(name, ty)
    }

    pub(super) fn address_of(&mut self, name: Span, ty: Type) -> Result<Value> {
        let id = self.outline.symbols.intern(self.cursor.text(), name);
        if let Some(function) = self.defined_function(id) {
            return Ok(self.emit_with(Opcode::FuncAddr, function, Type::PTR_GENERIC, &[]));
        }
        let global = match self.outline.symbols[id] {
            Symbol::Variable(_, Some(global)) => global,
            Symbol::Variable(mark, None) => match self.visit(mark, Self::preamble)? {
                Preamble { is_alias: true, .. } => {
                    return self.visit(mark, |this| this.aliasee(ty));
                }
                preamble => self.declare_variable(id, mark, &preamble)?,
            },
            // These fill the places in a C++ table of methods that no valid program calls.
            _ if matches!(
                self.cursor.bytes(name),
                b"__cxa_pure_virtual" | b"__cxa_deleted_virtual"
            ) =>
            {
                return Ok(self.constant(ty, 0));
            }
            _ => return Err(self.undefined('@', name)),
        };
        let own = Type::ptr(self.module.globals[global].space);
        let address = self.emit_with(Opcode::GlobalAddr, global, own, &[]);
        Ok(if ty == Type::PTR_GENERIC { self.space_cast(address, ty) } else { address })
    }

    fn aliasee(&mut self, ty: Type) -> Result<Value> {
        self.preamble()?;
        self.ty()?;
        self.cursor.expect(b',')?;
        // An expression comes without its type.
        if !matches!(self.cursor.peek_word(), b"getelementptr" | b"bitcast" | b"addrspacecast") {
            self.ty()?;
        }
        self.value(ty)
    }

    fn preamble(&mut self) -> Result<Preamble> {
        let mut preamble = Preamble {
            external: false,
            visible: true,
            is_alias: false,
            pointer: Type::PTR_GENERIC,
        };
        loop {
            let word = self.cursor.peek_word();
            match word {
                b"external" | b"extern_weak" => preamble.external = true,
                b"internal" | b"private" | b"available_externally" => preamble.visible = false,
                b"addrspace" => {
                    preamble.pointer = self.pointer_type()?;
                    continue;
                }
                b"thread_local" | b"ifunc" => return Err(self.cursor.unsupported("the keyword")),
                b"" => return Err(self.cursor.expected("`global` or `constant`")),
                _ => {}
            }
            self.cursor.advance(word.len());
            if matches!(word, b"global" | b"constant" | b"alias") {
                return Ok(Preamble { is_alias: word == b"alias", ..preamble });
            }
        }
    }

    fn read_variable(&mut self, global: Global) -> Result<()> {
        let mut data = std::mem::take(&mut self.module.globals[global]);
        // The initial value may hold the variable's own address.
        self.module.globals[global].space = data.space;
        self.start_scratch_function();
        let preamble = self.preamble()?;
        let ty = self.ty()?;
        let layout = self.types.layout(ty);
        (data.bytes, data.align) = (layout.bytes, layout.align);
        if data.space == AddressSpace::Workgroup {
            data.dynamic = layout.bytes == 0;
            let is_unset = matches!(self.cursor.peek_word(), b"undef" | b"poison");
            if !preamble.external && !is_unset && !data.dynamic {
                return Err(self.cursor.error("workgroup memory cannot have an initial value"));
            }
        } else if preamble.external {
            return Err(Error::new(format!("`@{}` is declared, but not defined", data.name)));
        } else {
            data.exported = preamble.visible;
        }
        if !preamble.external {
            self.initializer(ty, 0, &mut data)?;
        }
        while self.cursor.eat_operand_comma() {
            if self.cursor.eat_word(b"align") {
                data.align = self.alignment()?;
            } else {
                self.cursor.word();
                if matches!(self.cursor.peek(), b'"' | b'(') {
                    self.cursor.skip()?;
                }
            }
        }
        self.module.globals[global] = data;
        Ok(())
    }

    fn start_scratch_function(&mut self) {
        self.body.clear(0);
        self.function.clear();
        self.block = self.function.make_block();
    }

    fn initializer(&mut self, ty: Ty, offset: u64, data: &mut GlobalData) -> Result<()> {
        let is_blank = |word: &[u8]| matches!(word, b"zeroinitializer" | b"undef" | b"poison");
        if self.cursor.keyword(|word| is_blank(word).then_some(())).is_some() {
            return Ok(());
        }
        if let Some(bytes) = self.byte_string(ty)? {
            self.initial_bytes(data, offset, bytes.len())?.copy_from_slice(&bytes);
            return Ok(());
        }
        let Ty::Plain(ty) = ty else {
            return self.each_field(ty, |this, ty, at| this.initializer(ty, offset + at, data));
        };
        // The value is read as instructions of a scratch function, which are then folded.
        if self.function.value_count() > SCRATCH_VALUES {
            self.start_scratch_function();
        }
        let value = self.value(ty)?;
        if self.function.constant(value).is_none() {
            self.spend(ty.lanes() as usize / 4 + 1)?;
        }
        self.initial_bytes(data, offset, ty.bytes() as usize)?;
        let lanes = match self.function[value].opcode {
            Opcode::Vector => self.function.operands(value),
            _ => std::slice::from_ref(&value),
        };
        for (index, &lane) in lanes.iter().enumerate() {
            let width = self.type_of(lane).bits() as usize;
            let first_bit = offset as usize * 8 + index * width;
            match self.fold(lane).filter(|_| width * lanes.len() == ty.bits() as usize) {
                Some((bits, None)) => write_bits(&mut data.initializer, first_bit, width, bits),
                Some((addend, Some(symbol))) if width == 64 => data.relocations.push(Relocation {
                    offset: first_bit as u64 / 8,
                    symbol,
                    addend: addend as i64,
                }),
                _ => return Err(unsupported("this expression in an initial value")),
            }
        }
        Ok(())
    }

    /// Makes room for some bytes of an initial value.
    fn initial_bytes<'d>(
        &mut self,
        data: &'d mut GlobalData,
        offset: u64,
        length: usize,
    ) -> Result<&'d mut [u8]> {
        let growth = (offset + length as u64).saturating_sub(data.initializer.len() as u64);
        self.data_bytes += growth;
        limits::check_data(self.data_bytes)?;
        data.initializer.resize(data.initializer.len() + growth as usize, 0);
        Ok(&mut data.initializer[offset as usize..][..length])
    }

    /// A constant expression as a number, plus perhaps an address. The recursion is as deep as
    /// the expression, which is limited.
    fn fold(&self, mut value: Value) -> Option<(u128, Option<ir::Symbol>)> {
        let mut displacement = 0u128;
        while let (Opcode::PtrAdd, &[base, offset]) =
            (self.function[value].opcode, self.function.operands(value))
        {
            displacement = displacement.wrapping_add(self.function.constant(offset)?.into());
            value = base;
        }
        let inst = &self.function[value];
        let operand = |index: usize| self.fold(*self.function.operands(value).get(index)?);
        let number = |index| operand(index).filter(|folded| folded.1.is_none()).map(|f| f.0);
        let (bits, symbol) = match inst.opcode {
            _ if inst.ty.bits() > 128 => return None,
            Opcode::Constant => (signed(inst.bits, inst.ty) as u128, None),
            Opcode::Undef => (0, None),
            Opcode::FuncAddr => (0, Some(ir::Symbol::Function(inst.immediate()))),
            Opcode::GlobalAddr if inst.ty != Type::PTR_WORKGROUP => {
                (0, Some(ir::Symbol::Global(inst.immediate())))
            }
            Opcode::Vector => {
                let mut lanes = (0..inst.ty.lanes() as usize).rev();
                let width = inst.ty.lane_bits();
                (lanes.try_fold(0, |bits, lane| Some(bits << width | number(lane)?))?, None)
            }
            Opcode::SpaceCast if inst.ty.bits() == 32 => {
                (number(0).map(|bits| if bits == 0 { u128::MAX } else { bits })?, None)
            }
            Opcode::SpaceCast if self.type_of(self.function.operands(value)[0]).bits() != 64 => {
                return None;
            }
            Opcode::Bitcast | Opcode::SpaceCast => operand(0)?,
            Opcode::Ireduce | Opcode::Uextend => (number(0)?, None),
            Opcode::Iadd => operand(0).zip(number(1)).map(|(x, y)| (x.0.wrapping_add(y), x.1))?,
            Opcode::Isub => operand(0).zip(number(1)).map(|(x, y)| (x.0.wrapping_sub(y), x.1))?,
            Opcode::Imul => (number(0)?.wrapping_mul(number(1)?), None),
            Opcode::Bxor => (number(0)? ^ number(1)?, None),
            _ => return None,
        };
        let mask = u128::MAX >> (128 - inst.ty.bits().max(1));
        Some((bits.wrapping_add(displacement) & mask, symbol))
    }
}

fn write_bits(bytes: &mut [u8], first: usize, width: usize, bits: u128) {
    if first.is_multiple_of(8) {
        let length = width.div_ceil(8);
        bytes[first / 8..][..length].copy_from_slice(&bits.to_le_bytes()[..length]);
    } else {
        for bit in 0..width {
            bytes[(first + bit) / 8] |= ((bits >> bit & 1) as u8) << ((first + bit) % 8);
        }
    }
}

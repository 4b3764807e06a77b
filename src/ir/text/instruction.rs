//! Reads one instruction, as its opcode's declaration directs.

use smallvec::SmallVec;

use super::body::{BodyParser, Named, Operand};
use super::parse::origin;
use super::{Cursor, Setting, is_alignment, is_suffix};
use crate::Result;
use crate::ir::{
    Access, FieldInfo, FieldKind, Flags, Function, Immediate, ImmediateKind, Opcode, Shape,
    SlotData, Symbol, Type, Value, limits,
};

/// The names before `=`, each with the type that is written for it.
type Results<'a> = SmallVec<[(&'a str, Option<Type>); 2]>;

/// An opcode with its suffixes, as in `icmp.slt` or `load.f32`.
struct Mnemonic<'a> {
    text: &'a str,
    opcode: Opcode,
    /// What a word among the suffixes adds to the immediate.
    bits: u64,
    /// The result's type if it is chosen, else the type of literal operands.
    ty: Option<Type>,
}

fn fields_of(opcode: Opcode) -> &'static [FieldInfo] {
    if let ImmediateKind::Record(fields) = opcode.info().immediate { fields } else { &[] }
}

#[inline]
fn check_operands(cursor: &Cursor<'_>, count: usize) -> Result<()> {
    cursor.check_count("an instruction", count, Function::MAX_OPERANDS, "operands")
}

fn choice(cursor: &Cursor<'_>, word: &str, words: &[&str]) -> Result<u64> {
    let position = words.iter().position(|&known| known == word).map(|at| at as u64);
    position.ok_or_else(|| {
        cursor.error(word, format!("expected one of {}, found `{word}`", words.join(", ")))
    })
}

impl<'a> Mnemonic<'a> {
    fn read(cursor: &Cursor<'a>, text: &'a str) -> Result<Self> {
        let split = |text: &'a str| match text.bytes().position(|byte| byte == b'.') {
            Some(dot) => (&text[..dot], &text[dot + 1..]),
            None => text.split_at(text.len()),
        };
        let (name, mut suffix) = split(text);
        let written = |&opcode: &Opcode| !matches!(opcode, Opcode::Param | Opcode::CallResult);
        let opcode = Opcode::from_name(name).filter(written).ok_or_else(|| {
            let known = Opcode::ALL.into_iter().filter(written).map(|known| known.info().name);
            cursor.unknown("instruction", name, known)
        })?;
        let words = match (opcode.info().immediate, opcode) {
            (ImmediateKind::Word(words), _) => Some((words, 0)),
            (ImmediateKind::Record(fields), Opcode::AtomicRmw | Opcode::BufferRmw) => {
                fields.iter().find_map(|field| match field.kind {
                    FieldKind::Word(words) if is_suffix(field) => Some((words, field.shift)),
                    _ => None,
                })
            }
            _ => None,
        };
        let mut bits = 0;
        if let Some((words, shift)) = words {
            if suffix.is_empty() {
                let message = format!("`{name}` needs a suffix, one of {}", words.join(", "));
                return Err(cursor.error(text, message));
            }
            let word;
            (word, suffix) = split(suffix);
            bits = choice(cursor, word, words)? << shift;
        }
        let ty = (!suffix.is_empty()).then(|| {
            Type::from_name(suffix)
                .ok_or_else(|| cursor.error(suffix, format!("unknown type `{suffix}`")))
        });
        Ok(Self { text, opcode, bits, ty: ty.transpose()? })
    }

    fn chosen_type(&self, cursor: &Cursor<'a>) -> Result<Type> {
        self.ty.ok_or_else(|| {
            let error = cursor.error(self.text, format!("`{}` needs its result's type", self.text));
            error.with_help(format!("write it as `{}.TYPE`", self.text))
        })
    }
}

impl<'a> BodyParser<'a, '_> {
    pub(super) fn instruction(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let mut results = Results::new();
        let mut word = cursor.word("an instruction")?;
        let mut named = matches!(cursor.peek(), b'=' | b',' | b':');
        while named {
            results.push((word, cursor.eat(":").then(|| cursor.ty()).transpose()?));
            cursor.check_count("a call", results.len(), limits::PARAMETERS, "results")?;
            named = cursor.eat(",");
            if !named {
                cursor.expect("=")?;
            }
            word = cursor.word(if named { "a name" } else { "an instruction" })?;
        }
        if let ("stack_slot", &[(name, None)]) = (word, &results[..]) {
            let mut data = SlotData { bytes: cursor.number()?, align: 0 };
            while let Some(word) = cursor.next_word() {
                cursor.setting(word, &mut [("align", Setting::Align(&mut data.align))])?;
            }
            let slot = self.func().stack_slots.push(data);
            return self.define(cursor, name, Named::Slot(slot));
        }
        let mnemonic = Mnemonic::read(cursor, word)?;
        let inst = match mnemonic.opcode {
            Opcode::Call | Opcode::CallIndirect => return self.call(cursor, &mnemonic, &results),
            Opcode::Constant => {
                let ty = mnemonic.chosen_type(cursor)?;
                let literal = Operand::Literal(cursor.word("a constant")?);
                self.value(cursor, literal, Some(ty))?
            }
            Opcode::Undef => self.func().make(Opcode::Undef, mnemonic.chosen_type(cursor)?, 0, &[]),
            Opcode::StackAddr => {
                let slot = self.slot(cursor)?;
                self.emit(Opcode::StackAddr, Type::PTR_PRIVATE, slot.to_bits(), &[])
            }
            Opcode::GlobalAddr | Opcode::FuncAddr => {
                let (opcode, ty, bits) = self.address_of(self.symbols.read(cursor)?);
                self.emit(opcode, ty, bits, &[])
            }
            _ => self.operation(cursor, &mnemonic)?,
        };
        self.trailing_words(cursor, inst)?;
        let ty = self.func()[inst].ty;
        if results.len() > usize::from(ty != Type::VOID) {
            let count = if ty == Type::VOID { "no" } else { "one" };
            return Err(cursor.error(word, format!("`{word}` has {count} result")));
        }
        results.iter().try_for_each(|&result| self.name_result(cursor, result, inst))
    }

    fn name_result(
        &mut self,
        cursor: &Cursor<'a>,
        (name, written): (&'a str, Option<Type>),
        value: Value,
    ) -> Result<()> {
        let ty = self.func()[value].ty;
        match written.filter(|&written| written != ty) {
            Some(written) => Err(cursor.error(name, format!("`{name}` is {ty}, not {written}"))),
            None => self.define(cursor, name, Named::Value(value)),
        }
    }

    fn call(
        &mut self,
        cursor: &mut Cursor<'a>,
        mnemonic: &Mnemonic<'a>,
        results: &Results<'a>,
    ) -> Result<()> {
        let start = *cursor;
        let (callee, address, types) = if mnemonic.opcode == Opcode::Call {
            let Symbol::Function(callee) = self.symbols.read(cursor)? else {
                return Err(cursor.error(cursor.since(start), "a global cannot be called"));
            };
            (Some(callee), None, self.module.functions[callee].results.clone())
        } else {
            let operand = self.operand(cursor)?;
            let types = results.iter().map(|&(name, ty)| {
                ty.ok_or_else(|| cursor.error(name, format!("write this result as `{name}: TYPE`")))
            });
            let types = types.collect::<Result<_>>()?;
            (None, Some(self.value(cursor, operand, Some(Type::PTR_GENERIC))?), types)
        };
        if !results.is_empty() && results.len() != types.len() {
            let message = format!("it has {} results, not {}", types.len(), results.len());
            return Err(cursor.error(cursor.since(start), message));
        }
        cursor.expect("(")?;
        let receiver = callee.map(|callee| (callee, self.module.functions[callee].entry()));
        let mut operands = self.arguments(cursor, receiver)?;
        operands.splice(..0, address);
        let bits = callee.map_or(0, Immediate::to_bits);
        check_operands(cursor, operands.len())?;
        let call = self.emit(mnemonic.opcode, Type::VOID, bits, &operands);
        for (position, ty) in types.into_iter().enumerate() {
            let value = self.emit(Opcode::CallResult, ty, position as u64, &[call]);
            results.get(position).map_or(Ok(()), |&name| self.name_result(cursor, name, value))?;
        }
        self.trailing_words(cursor, call)
    }

    fn operation(&mut self, cursor: &mut Cursor<'a>, mnemonic: &Mnemonic<'a>) -> Result<Value> {
        let (opcode, info) = (mnemonic.opcode, mnemonic.opcode.info());
        let mut written = SmallVec::<[Operand<'a>; 6]>::new();
        let mut index = None;
        let required = info.operands.len() - usize::from(info.variadic);
        let mut more =
            required > 0 || info.variadic && !cursor.at_line_end() && !at_origin(*cursor);
        while more {
            written.push(self.operand(cursor)?);
            check_operands(cursor, written.len())?;
            let address = info.operand_names.get(written.len() - 1) == Some(&"address");
            if address && opcode.takes_element() && cursor.eat("[") {
                index = Some((written.len() - 1, self.operand(cursor)?));
                cursor.expect("]")?;
            }
            more = (info.variadic || written.len() < required) && cursor.eat(",");
        }
        let branches = matches!(opcode, Opcode::Brif | Opcode::Switch);
        if written.len() < required || cursor.peek() == b',' && !branches {
            let (name, operands) = (info.name, info.operand_names.join(", "));
            return Err(
                cursor.error(mnemonic.text, format!("`{name}` takes these operands: {operands}"))
            );
        }
        let mut operands = SmallVec::new();
        let ty = self.type_operands(cursor, mnemonic, &written, &mut operands)?;
        let first = operands.first().map_or(Type::VOID, |&first| self.func()[first].ty);
        let accessed = if opcode == Opcode::Load { ty } else { first };
        let mut bits = opcode.usual_immediate(accessed) | mnemonic.bits;
        match index {
            Some((_, Operand::Literal(word))) => {
                let offset = cursor.literal_bits(word, Type::I32)? as i32;
                let offset = offset.checked_mul(accessed.bytes() as i32);
                let offset = offset.ok_or_else(|| cursor.error(word, "the index is too large"))?;
                bits = Access { offset, ..Access::from_bits(bits) }.to_bits();
            }
            Some((at, Operand::Value(index))) => {
                let (block, location, base) = (self.block, self.location, operands[at]);
                operands[at] = self.func().element_address(block, location, base, index, accessed);
            }
            None => {}
        }
        if branches || opcode == Opcode::Jump {
            self.edges(cursor, opcode, first)?;
        }
        Ok(self.emit(opcode, ty, bits, &operands))
    }

    /// Fills `operands`, giving the literals their types, and returns the result's type.
    fn type_operands(
        &mut self,
        cursor: &Cursor<'a>,
        mnemonic: &Mnemonic<'a>,
        written: &[Operand<'a>],
        operands: &mut SmallVec<[Value; 6]>,
    ) -> Result<Type> {
        let (opcode, info) = (mnemonic.opcode, mnemonic.opcode.info());
        let chosen = info.result.is_class();
        // The suffix names the type of these operands, and each of them can name the others'.
        let is_main = |at: usize| match opcode {
            Opcode::Vector => true,
            Opcode::Store | Opcode::BufferStore | Opcode::ImageStore => {
                info.operand_names.get(at) == Some(&"value")
            }
            Opcode::Switch => true,
            _ => info.operand(at) == Shape::T,
        };
        let func = &self.module.functions[self.function];
        let mut main =
            written.iter().enumerate().filter(|&(at, _)| is_main(at)).map(|pair| *pair.1);
        let known = main.clone().find_map(|operand| match operand {
            Operand::Value(value) => Some(func[value].ty),
            Operand::Literal(_) => None,
        });
        let suffix =
            if opcode == Opcode::Vector { mnemonic.ty.map(Type::lane) } else { mnemonic.ty };
        let t = known.or(suffix).or_else(|| {
            main.find_map(|operand| match operand {
                Operand::Literal("undef" | "null") | Operand::Value(_) => None,
                Operand::Literal(_) if info.class == Shape::Float => Some(Type::F32),
                Operand::Literal(word) => super::Literal::usual_type(word),
            })
        });
        for (at, &operand) in written.iter().enumerate() {
            let expected = match (operand, info.operand(at)) {
                (Operand::Value(_), _) => None,
                _ if opcode == Opcode::Return => self.func().results.get(at).copied(),
                _ if is_main(at) => t,
                (_, Shape::Float) => Some(Type::F32),
                (_, shape) => shape.resolve(t.unwrap_or_default()),
            };
            operands.push(self.value(cursor, operand, expected)?);
        }
        let t = t.unwrap_or_default();
        let ty = match mnemonic.ty {
            None if opcode == Opcode::Vector => t.by(written.len() as u32).ok_or_else(|| {
                cursor.error(mnemonic.text, format!("a vector has 2 to {} lanes", Type::MAX_LANES))
            })?,
            _ if chosen => mnemonic.chosen_type(cursor)?,
            _ => info.result.resolve(t).unwrap_or_default(),
        };
        if mnemonic
            .ty
            .is_some_and(|suffix| suffix != ty && (suffix != t || !(0..written.len()).any(is_main)))
        {
            return Err(cursor.error(mnemonic.text, "the suffix is not the type of the operands"));
        }
        Ok(ty)
    }

    fn edges(&mut self, cursor: &mut Cursor<'a>, opcode: Opcode, selector: Type) -> Result<()> {
        let mut edges = SmallVec::<[_; 2]>::new();
        while opcode == Opcode::Jump && edges.is_empty() || cursor.eat(",") {
            let mut case = 0;
            if opcode == Opcode::Switch && !edges.is_empty() {
                cursor.skip_blank_lines();
                let word = cursor.word("a case")?;
                case = cursor.literal_bits(word, selector.lane())?;
                cursor.expect(":")?;
            }
            edges.push(crate::ir::Edge { case, ..self.edge(cursor)? });
            cursor.check_count("a block", edges.len(), limits::EDGES, "ways out")?;
        }
        let block = self.block;
        self.func().set_edges(block, &edges);
        Ok(())
    }

    /// Reads flags, the fields of the immediate and the origin.
    fn trailing_words(&mut self, cursor: &mut Cursor<'a>, inst: Value) -> Result<()> {
        while let Some(word) = cursor.next_word() {
            let data = &mut self.module.functions[self.function][inst];
            let fields = fields_of(data.opcode);
            if let Some(field) = fields.iter().find(|field| field.name == word) {
                data.bits = field.set(data.bits, field_value(cursor, field, data.bits)?);
            } else if let Some(bit) = Flags::WORDS.iter().position(|&flag| flag == word) {
                data.flags = data.flags.with(Flags(1 << bit));
            } else if word == "at" {
                self.module.origins.push(origin(cursor, self.location)?);
            } else {
                let known =
                    fields.iter().map(|field| field.name).chain(Flags::WORDS.iter().copied());
                return Err(cursor.unknown("flag or field", word, known));
            }
        }
        Ok(())
    }
}

impl Opcode {
    /// Whether its address may be written as `base[index]`.
    fn takes_element(self) -> bool {
        matches!(self, Self::Load | Self::Store | Self::AtomicRmw | Self::AtomicCas)
    }
}

/// Whether `at(` is next, which a value named `at` never is.
fn at_origin(mut cursor: Cursor<'_>) -> bool {
    cursor.eat_word("at") && cursor.eat("(")
}

/// Reads what follows a field's name. An offset adds to the one that an index gave.
fn field_value(cursor: &mut Cursor<'_>, field: &FieldInfo, bits: u64) -> Result<u64> {
    if matches!(field.kind, FieldKind::Flag) {
        return Ok(1);
    }
    cursor.expect("=")?;
    let word = cursor.peek_word();
    let value = match field.kind {
        FieldKind::Word(words) => Some(cursor.choice(words)? as u64),
        FieldKind::Signed => {
            (field.get(bits) as i32).checked_add(cursor.number()?).map(|sum| (sum as u32).into())
        }
        _ if is_alignment(field) => Some(cursor.alignment()?.into()),
        _ => Some(cursor.number()?),
    };
    let value = value.filter(|value| value >> field.width == 0);
    value.ok_or_else(|| cursor.error(word, format!("`{word}` is too large for `{}`", field.name)))
}

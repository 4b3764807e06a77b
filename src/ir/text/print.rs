//! Writes the text form. It copes with IR that is half built or that the verifier would refuse.

use std::fmt::{self, Display, Formatter, Write};

use super::cursor::is_word_byte;
use super::{
    FORMAT_VERSION, FUNCTION_KINDS, Literal, Setting, function_settings, global_settings,
    is_alignment, is_suffix, parameter_settings,
};
use crate::ir::{
    AddressSpace, Block, Edge, FieldInfo, FieldKind, Flags, FuncRef, Function, GlobalData,
    ImmediateKind, Location, Module, Opcode, Shape, Symbol, Type, Value,
};

/// `{}` numbers values and blocks afresh and leaves unreachable blocks out, so that equal programs
/// print alike. `{:#}` shows everything under its real number.
impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "wlir {FORMAT_VERSION}")?;
        self.wave_size.iter().try_for_each(|lanes| writeln!(f, "wave_size {lanes}"))?;
        self.code_object_version.iter().try_for_each(|n| writeln!(f, "code_object_version {n}"))?;
        self.files.iter().try_for_each(|path| writeln!(f, "file {}", quoted(path)))?;
        self.globals.values().try_for_each(|global| write_global(f, self, global))?;
        self.functions.values().try_for_each(|func| {
            writeln!(f)?;
            write_function(f, Some(self), func)
        })
    }
}

/// As for a [`Module`], but with numbers in place of the names of globals and other functions.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_function(f, None, self)
    }
}

impl Module {
    /// Prints one function, as the whole module would.
    pub fn display(&self, function: FuncRef) -> impl Display {
        fmt::from_fn(move |f| write_function(f, Some(self), &self.functions[function]))
    }
}

impl Function {
    /// Prints one instruction, with real numbers.
    pub fn display(&self, inst: Value) -> impl Display {
        let printer = Printer { module: None, func: self, values: Vec::new(), blocks: Vec::new() };
        fmt::from_fn(move |f| printer.instruction(f, inst).map(drop))
    }
}

fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        text.chars().try_for_each(|c| match c {
            _ if c == '"' || c == '\\' || c.is_ascii_control() => write!(f, "\\{:02x}", c as u8),
            _ => f.write_char(c),
        })?;
        f.write_char('"')
    })
}

fn name(text: &str) -> impl Display {
    let plain = !text.is_empty() && text.bytes().all(is_word_byte);
    fmt::from_fn(move |f| if plain { write!(f, "%{text}") } else { write!(f, "%{}", quoted(text)) })
}

fn symbol(module: Option<&Module>, symbol: Symbol) -> impl Display {
    let known = module.and_then(|module| match symbol {
        Symbol::Global(global) => Some(&module.globals.get(global)?.name),
        Symbol::Function(function) => Some(&module.functions.get(function)?.name),
    });
    fmt::from_fn(move |f| match (known, symbol) {
        (Some(known), _) => name(known).fmt(f),
        (None, Symbol::Global(global)) => write!(f, "%{global}"),
        (None, Symbol::Function(function)) => write!(f, "%{function}"),
    })
}

/// Writes the items with commas between them.
fn write_list<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Formatter<'_>, usize, T) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(position, item)| {
        f.write_str(if position == 0 { "" } else { ", " })?;
        write(f, position, item)
    })
}

fn write_settings(f: &mut Formatter<'_>, settings: &[(&str, Setting<'_>)]) -> fmt::Result {
    settings.iter().try_for_each(|(word, setting)| match setting {
        Setting::Flag(true) => write!(f, " {word}"),
        Setting::Number(Some(number)) => write!(f, " {word}={number}"),
        Setting::Align(log @ 1..) => write!(f, " {word}={}", 1u64 << (**log).min(63)),
        _ => Ok(()),
    })
}

fn write_global(f: &mut Formatter<'_>, module: &Module, global: &GlobalData) -> fmt::Result {
    let GlobalData { mut align, mut dynamic, mut exported, bytes, .. } = *global;
    let space = AddressSpace::WORDS[global.space as usize];
    write!(f, "global {} {space} {bytes}", name(&global.name))?;
    write_settings(f, &global_settings(&mut align, &mut dynamic, &mut exported))?;
    for relocation in &global.relocations {
        let target = symbol(Some(module), relocation.symbol);
        write!(f, " relocate({}, {target}, {})", relocation.offset, relocation.addend)?;
    }
    if !global.initializer.is_empty() {
        let ty = if global.initializer.len().is_multiple_of(4) { Type::I32 } else { Type::I8 };
        write!(f, " = {ty} [")?;
        for (position, bytes) in global.initializer.chunks(ty.bytes() as usize).enumerate() {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let gap = if position % 8 == 0 { ",\n    " } else { ", " };
            write!(f, "{}{}", if position == 0 { "" } else { gap }, Literal { ty, bits })?;
        }
        f.write_char(']')?;
    }
    writeln!(f)
}

/// The blocks that the entry reaches, in reverse postorder, then with `all` the others.
fn block_order(func: &Function, all: bool) -> Vec<Block> {
    let mut seen = vec![false; func.block_count()];
    let mut order = Vec::new();
    let mut path = vec![(func.entry(), func.edges(func.entry()).iter())];
    seen[0] = true;
    while let Some((block, edges)) = path.last_mut() {
        let Some(edge) = edges.next_back() else {
            order.push(*block);
            path.pop();
            continue;
        };
        if let Some(seen @ false) = seen.get_mut(edge.target.as_bits() as usize) {
            *seen = true;
            path.push((edge.target, func.edges(edge.target).iter()));
        }
    }
    order.reverse();
    order.extend(func.blocks().filter(|block| all && !seen[block.as_u32() as usize]));
    order
}

fn write_function(f: &mut Formatter<'_>, module: Option<&Module>, func: &Function) -> fmt::Result {
    let mut printer = Printer { module, func, values: Vec::new(), blocks: Vec::new() };
    if func.block_count() == 0 {
        printer.header(f, &[])?;
        return writeln!(f);
    }
    let order = block_order(func, f.alternate());
    if !f.alternate() {
        printer.renumber(&order);
    }
    printer.header(f, func.params(func.entry()))?;
    writeln!(f, " {{")?;
    for (slot, data) in &func.stack_slots {
        write!(f, "    {slot} = stack_slot {}", data.bytes)?;
        write_settings(f, &[("align", Setting::Align(&mut { data.align }))])?;
        writeln!(f)?;
    }
    order.iter().try_for_each(|&block| printer.block(f, block))?;
    writeln!(f, "}}")
}

struct Printer<'a> {
    module: Option<&'a Module>,
    func: &'a Function,
    /// The number that each value and block is shown under; empty for the real numbers.
    values: Vec<Option<u32>>,
    blocks: Vec<u32>,
}

impl Printer<'_> {
    fn renumber(&mut self, order: &[Block]) {
        let func = self.func;
        self.values = vec![None; func.value_count()];
        self.blocks = vec![0; func.block_count()];
        let mut numbers = 0..;
        for (position, &block) in order.iter().enumerate() {
            self.blocks[block.as_u32() as usize] = position as u32;
            let values = func.params(block).iter().copied().chain(func.insts(block));
            for value in values.filter(|&value| func[value].ty != Type::VOID) {
                self.values[value.as_u32() as usize] = numbers.next();
            }
        }
    }

    fn value(&self, value: Value) -> impl Display {
        fmt::from_fn(move |f| match self.values.get(value.as_bits() as usize) {
            Some(Some(number)) => write!(f, "v{number}"),
            Some(None) => write!(f, "missing_{value}"),
            None => write!(f, "{value}"),
        })
    }

    fn label(&self, block: Block) -> Block {
        self.blocks.get(block.as_bits() as usize).map_or(block, |&number| Block::from_u32(number))
    }

    fn origin(&self, f: &mut Formatter<'_>, location: Location) -> fmt::Result {
        let origin = self.module.and_then(|module| module.origin(location));
        origin.iter().try_for_each(|at| write!(f, " at({}, {}, {})", at.file, at.line, at.column))
    }

    fn header(&self, f: &mut Formatter<'_>, params: &[Value]) -> fmt::Result {
        let func = self.func;
        let keyword = FUNCTION_KINDS.iter().find(|entry| entry.1 == func.attributes.kind);
        write!(f, "{} {}(", keyword.map_or("", |entry| entry.0), name(&func.name))?;
        write_list(f, params, |f, position, &param| {
            write!(f, "{}: {}", self.value(param), func[param].ty)?;
            let mut declared = func.parameters.get(position).copied().unwrap_or_default();
            write_settings(f, &parameter_settings(&mut declared))
        })?;
        f.write_str(if func.results.is_empty() { ")" } else { ") -> " })?;
        write_list(f, &func.results, |f, _, ty| ty.fmt(f))?;
        if let Some([x, y, z]) = func.attributes.workgroup_size {
            write!(f, " workgroup({x}, {y}, {z})")?;
        }
        write_settings(f, &function_settings(&mut { func.attributes }))?;
        self.origin(f, func.location)
    }

    fn block(&self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        let params = self.func.params(block);
        if block != self.func.entry() {
            write!(f, "{}{}", self.label(block), if params.is_empty() { "" } else { "(" })?;
            write_list(f, params, |f, _, &param| {
                write!(f, "{}: {}", self.value(param), self.func[param].ty)
            })?;
            f.write_str(if params.is_empty() { ":\n" } else { "):\n" })?;
        }
        let mut next = self.func.first_inst(block);
        while let Some(inst) = next {
            f.write_str("    ")?;
            next = self.func.next_inst(self.instruction(f, inst)?);
            writeln!(f)?;
        }
        Ok(())
    }

    /// The opcode of a constant or `undef`, which are written where they are used.
    fn inline_opcode(&self, value: Value) -> Option<Opcode> {
        let opcode = (self.func.type_or_void(value) != Type::VOID).then(|| self.func[value].opcode);
        opcode.filter(|opcode| matches!(opcode, Opcode::Constant | Opcode::Undef))
    }

    /// A literal shows its type unless the parser would infer it.
    fn operand(&self, f: &mut Formatter<'_>, value: Value, expected: Option<Type>) -> fmt::Result {
        let ty = self.func.type_or_void(value);
        let usual = match self.inline_opcode(value) {
            None => return self.value(value).fmt(f),
            Some(Opcode::Undef) => f.write_str("undef").map(|()| None)?,
            Some(_) => {
                let text = Literal { ty, bits: self.func[value].bits }.to_string();
                f.write_str(&text)?;
                Literal::usual_type(&text)
            }
        };
        if expected.or(usual) == Some(ty) { Ok(()) } else { write!(f, ":{ty}") }
    }

    /// Writes values in brackets, to be passed to `params`.
    fn arguments(
        &self,
        f: &mut Formatter<'_>,
        values: &[Value],
        receiver: Option<(&Function, Block)>,
    ) -> fmt::Result {
        let receiver = receiver.filter(|(func, to)| (to.as_bits() as usize) < func.block_count());
        f.write_char('(')?;
        write_list(f, values, |f, position, &value| {
            let expected =
                receiver.and_then(|(func, to)| Some(func[*func.params(to).get(position)?].ty));
            self.operand(f, value, expected)
        })?;
        f.write_char(')')
    }

    fn edge(&self, f: &mut Formatter<'_>, edge: &Edge) -> fmt::Result {
        write!(f, "{}", self.label(edge.target))?;
        match self.func.arguments(edge) {
            [] => Ok(()),
            values => self.arguments(f, values, Some((self.func, edge.target))),
        }
    }

    /// Writes one line, and returns the last instruction that it covers.
    fn instruction(&self, f: &mut Formatter<'_>, inst: Value) -> Result<Value, fmt::Error> {
        let data = &self.func[inst];
        let last = match data.opcode {
            Opcode::Call | Opcode::CallIndirect => self.call(f, inst)?,
            _ => self.operation(f, inst).map(|()| inst)?,
        };
        let flags = Flags::WORDS.iter().enumerate().filter(|(bit, _)| data.flags.0 >> bit & 1 != 0);
        flags.into_iter().try_for_each(|(_, word)| write!(f, " {word}"))?;
        self.origin(f, data.location).map(|()| last)
    }

    fn call(&self, f: &mut Formatter<'_>, call: Value) -> Result<Value, fmt::Error> {
        let func = self.func;
        let callee = func.referenced_function(call);
        let following = std::iter::successors(func.next_inst(call), |&inst| func.next_inst(inst));
        let mut last = call;
        let results = following.take_while(|&inst| func[inst].opcode == Opcode::CallResult);
        write_list(f, results, |f, _, result| {
            last = result;
            write!(f, "{}", self.value(result))?;
            if callee.is_some() { Ok(()) } else { write!(f, ": {}", func[result].ty) }
        })?;
        write!(f, "{}{} ", if last == call { "" } else { " = " }, func[call].opcode.info().name)?;
        let mut operands = func.operands(call);
        if let Some(callee) = callee {
            symbol(self.module, Symbol::Function(callee)).fmt(f)?;
        } else if let Some(&address) = operands.split_off_first() {
            self.operand(f, address, Some(Type::PTR_GENERIC))?;
        }
        let callee = callee.and_then(|callee| self.module?.functions.get(callee));
        self.arguments(f, operands, callee.map(|callee| (callee, callee.entry()))).map(|()| last)
    }

    fn operation(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        let (data, operands) = (&self.func[inst], self.func.operands(inst));
        let info = data.opcode.info();
        if data.ty != Type::VOID {
            write!(f, "{} = ", self.value(inst))?;
        }
        f.write_str(info.name)?;
        let fields = if let ImmediateKind::Record(fields) = info.immediate { fields } else { &[] };
        let combines = matches!(data.opcode, Opcode::AtomicRmw | Opcode::BufferRmw);
        for field in fields.iter().filter(|field| combines && is_suffix(field)) {
            write!(f, ".{}", field_value(field, data.bits))?;
        }
        if let ImmediateKind::Word(words) = info.immediate {
            write!(f, ".{}", word(words, data.bits))?;
        }
        if info.result.is_class() && data.opcode != Opcode::GlobalAddr {
            write!(f, ".{}", data.ty)?;
        }
        match info.immediate {
            ImmediateKind::Bits => write!(f, " {}", Literal { ty: data.ty, bits: data.bits }),
            ImmediateKind::StackSlot => write!(f, " slot{}", data.bits),
            ImmediateKind::Global => {
                write!(f, " {}", symbol(self.module, Symbol::Global(data.immediate())))
            }
            ImmediateKind::FuncRef => {
                write!(f, " {}", symbol(self.module, Symbol::Function(data.immediate())))
            }
            _ => self.operands(f, inst),
        }?;
        let first = operands.first().map_or(Type::VOID, |&first| self.func.type_or_void(first));
        let accessed = if data.opcode == Opcode::Load { data.ty } else { first };
        let usual = data.opcode.usual_immediate(accessed);
        let unusual = fields.iter().filter(|field| field.get(data.bits) != field.get(usual));
        unusual.filter(|field| !(combines && is_suffix(field))).try_for_each(|field| {
            match field.kind {
                FieldKind::Flag => write!(f, " {}", field.name),
                _ => write!(f, " {}={}", field.name, field_value(field, data.bits)),
            }
        })
    }

    fn operands(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        let (func, data, operands) = (self.func, &self.func[inst], self.func.operands(inst));
        let info = data.opcode.info();
        // The parser takes `T` from a named operand, or else from the first literal.
        let of_t = || (0..operands.len()).filter(|&at| info.operand(at) == Shape::T);
        let named = of_t().find(|&at| self.inline_opcode(operands[at]).is_none());
        let source = named.or(of_t().next());
        let t = source.map_or(Type::VOID, |at| func.type_or_void(operands[at]));
        for (position, &operand) in operands.iter().enumerate() {
            f.write_str(if position == 0 { " " } else { ", " })?;
            let expected = match data.opcode {
                Opcode::Vector => Some(data.ty.lane()),
                Opcode::Return => func.results.get(position).copied(),
                _ if Some(position) == source => None,
                _ => info.operand(position).resolve(t),
            };
            self.operand(f, operand, expected)?;
        }
        let block = func.block_of(inst).filter(|&block| func.terminator(block) == Some(inst));
        for (position, edge) in block.iter().flat_map(|&block| func.edges(block)).enumerate() {
            f.write_str(if position + operands.len() == 0 { " " } else { ", " })?;
            if let (Opcode::Switch, 1.., [selector]) = (data.opcode, position, operands) {
                write!(f, "{}: ", Literal { ty: func.type_or_void(*selector), bits: edge.case })?;
            }
            self.edge(f, edge)?;
        }
        Ok(())
    }
}

fn word<'a>(words: &[&'a str], index: u64) -> &'a str {
    words.get(index as usize).unwrap_or(&"?")
}

fn field_value(field: &FieldInfo, bits: u64) -> impl Display {
    let value = field.get(bits);
    fmt::from_fn(move |f| match field.kind {
        FieldKind::Word(words) => f.write_str(word(words, value)),
        FieldKind::Signed => write!(f, "{}", value as i32),
        _ if is_alignment(field) => write!(f, "{}", 1u64 << value),
        _ if value > 255 => write!(f, "{value:#x}"),
        _ => write!(f, "{value}"),
    })
}

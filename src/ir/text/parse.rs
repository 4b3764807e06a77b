//! Reads a module's declarations. Bodies are read afterwards, so that they can name any of them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::body::BodyParser;
use super::{
    Cursor, FORMAT_VERSION, FUNCTION_KINDS, function_settings, global_settings, parameter_settings,
};
use crate::Result;
use crate::ir::verify::check_symbol_count;
use crate::ir::{
    Access, AddressSpace, FuncRef, FunctionKind, Global, GlobalData, Location, Module, Origin,
    Parameter, Relocation, Symbol, Type, limits,
};

/// Replaces the module's contents with what `.wlir` text declares. Locations are line numbers.
///
/// Only the syntax is checked; compiling or interpreting the module verifies it.
pub fn parse(text: &str, module: &mut Module) -> Result<()> {
    module.clear();
    limits::check_text(text)?;
    let mut declared = Declarations::default();
    let mut cursor = Cursor::new(text);
    cursor.skip_blank_lines();
    while !cursor.at_text_end() {
        declared.declaration(&mut cursor, module)?;
        check_symbol_count(module).map_err(|error| error.at_line(cursor.line))?;
        cursor.end_line()?;
    }
    for (global, start) in &mut declared.relocations {
        let relocation = relocation(start, &declared.symbols)?;
        module.globals[*global].relocations.push(relocation);
    }
    let mut parser = BodyParser::new(&declared.symbols, module);
    let (mut values, mut operands) = (0, 0);
    for body in &declared.bodies {
        parser.parse(body)?;
        values += parser.func().value_count();
        operands += parser.func().long_operand_count();
        limits::check_count("a text", values, limits::VALUES, "values")
            .and(limits::check_count("a text", operands, limits::OPERANDS, "operands"))
            .map_err(|error| error.at_line(body.start.line))?;
    }
    module.origins.sort_by_key(|entry| entry.0);
    Ok(())
}

/// The names of globals and functions.
#[derive(Default)]
pub(super) struct Symbols<'a>(FxHashMap<Cow<'a, str>, Symbol>);

impl<'a> Symbols<'a> {
    fn define(&mut self, cursor: &mut Cursor<'a>, symbol: Symbol) -> Result<Cow<'a, str>> {
        let start = *cursor;
        let name = cursor.symbol()?;
        match self.0.insert(name.clone(), symbol) {
            Some(_) => {
                Err(cursor.error(cursor.since(start), format!("`%{name}` is defined twice")))
            }
            None => Ok(name),
        }
    }

    /// Reads a name, and looks it up.
    pub fn read(&self, cursor: &mut Cursor<'a>) -> Result<Symbol> {
        let start = *cursor;
        let symbol = self.0.get(&cursor.symbol()?).copied();
        let known = self.0.keys().map(Cow::as_ref);
        symbol.ok_or_else(|| cursor.unknown("function or global", &cursor.since(start)[1..], known))
    }
}

/// A function's body that is still to be read.
pub(super) struct Body<'a> {
    pub function: FuncRef,
    pub param_names: Vec<&'a str>,
    /// The first line, and each line that has a label.
    pub start: Cursor<'a>,
    pub labels: Vec<Cursor<'a>>,
    pub lines: usize,
}

#[derive(Default)]
struct Declarations<'a> {
    symbols: Symbols<'a>,
    bodies: Vec<Body<'a>>,
    relocations: Vec<(Global, Cursor<'a>)>,
    /// The bytes of initial values so far.
    data_bytes: u64,
    /// The parameters and labels so far, each of which will take a value.
    values: usize,
}

impl<'a> Declarations<'a> {
    fn declaration(&mut self, cursor: &mut Cursor<'a>, module: &mut Module) -> Result<()> {
        const EXPECTED: &str = "`kernel`, `function`, `shader` or `global`";
        let start = *cursor;
        let keyword = cursor.word(EXPECTED)?;
        match keyword {
            "wlir" if (1..=FORMAT_VERSION).contains(&cursor.number()?) => {}
            "wlir" => {
                let message =
                    format!("this release reads the format up to version {FORMAT_VERSION}");
                return Err(cursor.error(cursor.since(start), message));
            }
            "wave_size" => module.wave_size = Some(cursor.number()?),
            "code_object_version" => module.code_object_version = Some(cursor.number()?),
            "file" => module.files.push(cursor.string()?),
            "global" => self.global(cursor, module)?,
            // A filetest's directives, so that a filetest can be compiled as it is.
            "test" | "target" => {
                while !cursor.at_line_end() {
                    cursor.skip_token();
                }
            }
            _ => {
                let kind = FUNCTION_KINDS.iter().find(|entry| entry.0 == keyword);
                self.function(cursor, kind.ok_or_else(|| start.expected(EXPECTED))?.1, module)?;
            }
        }
        Ok(())
    }

    fn global(&mut self, cursor: &mut Cursor<'a>, module: &mut Module) -> Result<()> {
        let global = module.globals.next_key();
        let name = self.symbols.define(cursor, Symbol::Global(global))?.into_owned();
        let word = cursor.word("an address space")?;
        let space = AddressSpace::from_word(word).ok_or_else(|| {
            cursor.unknown("address space", word, AddressSpace::WORDS.iter().copied())
        })?;
        let bytes = cursor.peek().is_ascii_digit().then(|| cursor.number()).transpose()?;
        let mut data = GlobalData { name, space, location: cursor.line, ..GlobalData::default() };
        while let Some(word) = cursor.next_word() {
            if word == "relocate" {
                self.relocations.push((global, *cursor));
                cursor.expect("(")?;
                cursor.list(")", |cursor| match cursor.peek() {
                    b'%' => cursor.symbol().map(drop),
                    _ => cursor.word("a number").map(drop),
                })?;
            } else {
                let GlobalData { align, dynamic, exported, .. } = &mut data;
                cursor.setting(word, &mut global_settings(align, dynamic, exported))?;
            }
        }
        if cursor.eat("=") {
            let ty = cursor.ty()?.lane();
            cursor.expect("[")?;
            cursor.list("]", |cursor| {
                self.data_bytes += u64::from(ty.bytes());
                limits::check_data(self.data_bytes).map_err(|error| error.at_line(cursor.line))?;
                cursor.element(ty, &mut data.initializer)
            })?;
            // With no size, the elements give both size and alignment.
            data.align = data.align.max(if bytes.is_none() { Access::of(ty).align } else { 0 });
        }
        data.bytes = bytes.unwrap_or(data.initializer.len() as u64);
        module.globals.push(data);
        Ok(())
    }

    fn function(
        &mut self,
        cursor: &mut Cursor<'a>,
        kind: FunctionKind,
        module: &mut Module,
    ) -> Result<()> {
        let name = self.symbols.define(cursor, Symbol::Function(module.functions.next_key()))?;
        let function = module.declare_function(&name, kind);
        let func = &mut module.functions[function];
        func.location = cursor.line;
        let mut param_names = Vec::new();
        let mut types = Vec::new();
        cursor.expect("(")?;
        cursor.list(")", |cursor| {
            let (name, ty) = cursor.typed_name()?;
            let mut parameter = Parameter::default();
            while let Some(word) = cursor.next_word() {
                cursor.setting(word, &mut parameter_settings(&mut parameter))?;
            }
            param_names.push(name);
            types.push(ty);
            func.parameters.push(parameter);
            cursor.check_count("a function", types.len(), limits::PARAMETERS, "parameters")
        })?;
        while cursor.eat(if func.results.is_empty() { "->" } else { "," }) {
            func.results.push(cursor.ty()?);
            cursor.check_count("a function", func.results.len(), limits::PARAMETERS, "results")?;
        }
        while let Some(word) = cursor.next_word() {
            match word {
                "workgroup" => func.attributes.workgroup_size = Some(cursor.triple()?),
                "at" => module.origins.push(origin(cursor, func.location)?),
                _ => cursor.setting(word, &mut function_settings(&mut func.attributes))?,
            }
        }
        self.values += types.len();
        if cursor.at_line_end() {
            return cursor.check_count("a text", self.values, limits::VALUES, "values");
        }
        let entry = func.make_block();
        for ty in types {
            let param = func.append_param(entry, ty);
            func[param].location = func.location;
        }
        let (start, labels) = skip_body(cursor).map_err(|error| error.in_function(&name))?;
        let lines = (cursor.line - start.line) as usize;
        self.values += labels.len();
        self.bodies.push(Body { function, param_names, start, labels, lines });
        cursor.check_count("a text", self.values, limits::VALUES, "values")
    }
}

/// Passes a body, and returns where it and its labels start.
fn skip_body<'a>(cursor: &mut Cursor<'a>) -> Result<(Cursor<'a>, Vec<Cursor<'a>>)> {
    let open = *cursor;
    cursor.expect("{")?;
    let brace = cursor.since(open);
    cursor.end_line()?;
    let (start, mut labels) = (*cursor, Vec::new());
    while !cursor.eat("}") {
        if cursor.at_text_end() {
            return Err(cursor.error(brace, "this `{` has no `}`"));
        }
        let line = *cursor;
        let named = cursor.next_word().is_some();
        if named && (cursor.eat("(") || cursor.eat(":") && cursor.at_line_end()) {
            labels.push(line);
            cursor.check_count("a function", labels.len(), limits::BLOCKS, "blocks")?;
        }
        cursor.skip_line();
        cursor.skip_blank_lines();
    }
    Ok((start, labels))
}

/// Reads `(offset, %symbol, addend)`.
fn relocation<'a>(cursor: &mut Cursor<'a>, symbols: &Symbols<'a>) -> Result<Relocation> {
    cursor.expect("(")?;
    let offset = cursor.number()?;
    cursor.expect(",")?;
    let symbol = symbols.read(cursor)?;
    let addend = if cursor.eat(",") { cursor.number()? } else { 0 };
    cursor.expect(")").map(|()| Relocation { offset, symbol, addend })
}

/// Reads `(file, line, column)`.
pub(super) fn origin(cursor: &mut Cursor<'_>, location: Location) -> Result<(Location, Origin)> {
    let [file, line, column] = cursor.triple()?;
    Ok((location, Origin { file, line, column }))
}

impl<'a> Cursor<'a> {
    /// Reads `name: type`.
    pub(super) fn typed_name(&mut self) -> Result<(&'a str, Type)> {
        let name = self.word("a parameter's name")?;
        self.expect(":").map_err(|error| error.with_help("write a parameter as `name: type`"))?;
        Ok((name, self.ty()?))
    }

    /// Reads a constant, and appends it as it lies in memory.
    pub(crate) fn element(&mut self, ty: Type, bytes: &mut Vec<u8>) -> Result<()> {
        let word = self.word("a constant")?;
        let bits = i128::from(self.literal_bits(word, ty)? as i64);
        bytes.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        Ok(())
    }
}

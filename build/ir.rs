//! Reads the declarations of IR instructions in `tables/ir/`.
//!
//! ```text
//! /// Documentation of what follows.
//! enum Name word word ...
//! record Name
//!   field: bool | uN | i32 | an enum
//! section Title
//! op name[Immediate] T=class (operand: shape, rest: shape...) -> shape : trait trait ...
//! ```
//!
//! A shape is a type, a class of types, `T`, or a type made from `T`. A result that is a class is
//! chosen by the caller. The traits are the constants of `ir::Traits`.

use std::fmt::Write;
use std::path::Path;

/// A named choice among words.
pub struct Enum {
    pub doc: String,
    pub name: String,
    pub words: Vec<String>,
}

/// Fields packed into an instruction's 64-bit immediate.
pub struct Record {
    pub doc: String,
    pub name: String,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub doc: String,
    pub name: String,
    pub kind: String,
    pub shift: u32,
    pub width: u32,
}

pub struct Opcode {
    pub doc: String,
    pub section: String,
    pub name: String,
    pub immediate: Option<String>,
    pub class: Option<String>,
    /// Names and shapes. With `variadic`, the last stands for any number.
    pub operands: Vec<(String, String)>,
    pub variadic: bool,
    pub result: Option<String>,
    pub traits: Vec<String>,
}

#[derive(Default)]
pub struct Declarations {
    pub enums: Vec<Enum>,
    pub records: Vec<Record>,
    pub opcodes: Vec<Opcode>,
}

/// `v_add_f32` becomes `VAddF32`.
pub fn camel_case(name: &str) -> String {
    name.split('_').map(|piece| piece[..1].to_uppercase() + &piece[1..]).collect()
}

impl Declarations {
    fn read() -> Self {
        let mut all = Self::default();
        let (mut doc, mut section) = (String::new(), "");
        let text = ["immediates", "opcodes"]
            .map(|name| std::fs::read_to_string(format!("tables/ir/{name}.txt")).unwrap())
            .concat();
        for line in text.lines().map(str::trim) {
            let Some((keyword, rest)) = line.split_once(' ') else { continue };
            match keyword {
                "#" => {}
                "///" => write!(doc, "{}{rest}", if doc.is_empty() { "" } else { " " }).unwrap(),
                "section" => section = rest,
                _ => all.declare(keyword, rest, std::mem::take(&mut doc), section),
            }
        }
        all
    }

    fn declare(&mut self, keyword: &str, rest: &str, doc: String, section: &str) {
        match keyword {
            "enum" => {
                let mut words = rest.split(' ').map(str::to_owned);
                self.enums.push(Enum { doc, name: words.next().unwrap(), words: words.collect() });
            }
            "record" => self.records.push(Record { doc, name: rest.into(), fields: Vec::new() }),
            "op" => self.opcodes.push(Opcode::parse(rest, doc, section)),
            field => {
                let width = match self.enums.iter().find(|known| known.name == rest) {
                    Some(known) => known.words.len().next_power_of_two().ilog2(),
                    None => rest[1..].parse().unwrap_or(1),
                };
                let fields = &mut self.records.last_mut().unwrap().fields;
                let shift = fields.last().map_or(0, |last| last.shift + last.width);
                assert!(shift + width <= 64, "`{field}` does not fit in the immediate");
                let name = field.trim_end_matches(':').into();
                fields.push(Field { doc, name, kind: rest.into(), shift, width });
            }
        }
    }
}

impl Field {
    pub fn rust_type(&self) -> &str {
        match self.kind.strip_prefix('u') {
            Some(_) if self.width <= 8 => "u8",
            Some(_) => "u32",
            None => &self.kind,
        }
    }
}

impl Opcode {
    fn parse(line: &str, doc: String, section: &str) -> Self {
        let (head, rest) = line.split_once(" (").unwrap();
        let (operands, rest) = rest.split_once(')').unwrap();
        let (result, traits) = rest.split_once(" : ").unwrap_or((rest, ""));
        let (head, class) = head.split_once(" T=").map_or((head, None), |(a, b)| (a, Some(b)));
        let mut head = head.trim_end_matches(']').split('[').map(str::to_owned);
        Self {
            doc,
            section: section.into(),
            name: head.next().unwrap(),
            immediate: head.next(),
            class: class.map(str::to_owned),
            variadic: operands.ends_with("..."),
            operands: (operands.trim_end_matches("...").split(", "))
                .filter_map(|operand| operand.split_once(": "))
                .map(|(name, shape)| (name.into(), shape.into()))
                .collect(),
            result: result.strip_prefix(" -> ").map(str::to_owned),
            traits: traits.split_whitespace().map(str::to_owned).collect(),
        }
    }
}

fn shape(text: &str) -> String {
    match text {
        "T" | "any" | "int" | "float" | "ptr" | "int_or_ptr" | "vector" | "condition" => {
            format!("Shape::{}", camel_case(text))
        }
        _ if text.ends_with("_of_T") => format!("Shape::{}", camel_case(text)),
        _ => format!("Shape::Exact(Type::{})", text.to_uppercase().replace('.', "_")),
    }
}

fn write_enum(out: &mut String, Enum { doc, name, words }: &Enum) -> std::fmt::Result {
    let variants: Vec<_> = words.iter().map(|word| camel_case(word)).collect();
    writeln!(out, "#[doc = {doc:?}]\n#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]")?;
    writeln!(out, "pub enum {name} {{ #[default] {} }}", variants.join(", "))?;
    writeln!(
        out,
        "impl {name} {{
            /// Every choice, in the order of its number.
            pub const ALL: [Self; {}] = [Self::{}];
            /// The spelling of each choice.
            pub const WORDS: &[&str] = &{words:?};
            /// The choice with this spelling.
            pub fn from_word(word: &str) -> Option<Self> {{
                Self::WORDS.iter().position(|&known| known == word).map(|at| Self::ALL[at])
            }}
        }}
        impl Immediate for {name} {{
            #[inline] fn from_bits(bits: u64) -> Self {{
                Self::ALL.get(bits as usize).copied().unwrap_or_default()
            }}
            #[inline] fn to_bits(self) -> u64 {{ self as u64 }}
        }}",
        words.len(),
        variants.join(", Self::")
    )
}

fn write_record(out: &mut String, Record { doc, name, fields }: &Record) -> std::fmt::Result {
    let [mut members, mut unpack, mut pack, mut table] = [const { String::new() }; 4];
    for field in fields {
        let Field { doc, name, kind, shift, width } = field;
        let (rust, mask) = (field.rust_type(), (1u64 << width) - 1);
        let kind = match rust {
            "bool" => "Flag".into(),
            "i32" => "Signed".into(),
            "u8" | "u32" => "Unsigned".into(),
            _ => format!("Word({kind}::WORDS)"),
        };
        if !doc.is_empty() {
            write!(members, "#[doc = {doc:?}] ")?;
        }
        write!(members, "pub {name}: {rust},")?;
        write!(unpack, "{name}: Immediate::from_bits(bits.wrapping_shr({shift}) & {mask:#x}),")?;
        write!(pack, "bits |= (self.{name}.to_bits() & {mask:#x}).wrapping_shl({shift});")?;
        write!(table, "FieldInfo {{ name: {name:?}, kind: FieldKind::{kind},")?;
        write!(table, "shift: {shift}, width: {width} }},")?;
    }
    writeln!(
        out,
        "#[doc = {doc:?}]\n#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct {name} {{ {members} }}
        impl {name} {{ const FIELDS: &[FieldInfo] = &[{table}]; }}
        impl Immediate for {name} {{
            #[inline] fn from_bits(bits: u64) -> Self {{ Self {{ {unpack} }} }}
            #[inline] fn to_bits(self) -> u64 {{ let mut bits = 0; {pack} bits }}
        }}"
    )
}

fn write_opcodes(out: &mut String, all: &Declarations) -> std::fmt::Result {
    let [mut variants, mut list, mut infos, mut traits, mut names] = [const { String::new() }; 5];
    for op in &all.opcodes {
        let variant = camel_case(&op.name);
        writeln!(variants, "#[doc = {:?}] {variant},", op.doc)?;
        write!(list, "Self::{variant},")?;
        write!(names, "b{:?} => Self::{variant},", op.name)?;
        let immediate = match op.immediate.as_deref() {
            None => "None".into(),
            Some(name) if all.enums.iter().any(|e| e.name == name) => {
                format!("Word({name}::WORDS)")
            }
            Some(name) if all.records.iter().any(|r| r.name == name) => {
                format!("Record({name}::FIELDS)")
            }
            Some(name) => name.into(),
        };
        let operands: Vec<_> = op.operands.iter().map(|(_, text)| shape(text)).collect();
        writeln!(
            infos,
            "OpcodeInfo {{ name: {:?}, immediate: ImmediateKind::{immediate}, class: {},
                operands: &[{}], operand_names: &{:?}, variadic: {}, result: {} }},",
            op.name,
            shape(op.class.as_deref().unwrap_or("any")),
            operands.join(", "),
            op.operands.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            op.variadic,
            shape(op.result.as_deref().unwrap_or("void")),
        )?;
        let names = op.traits.iter().map(|name| format!(".with(Traits::{})", name.to_uppercase()));
        writeln!(traits, "Traits::NONE{},", names.collect::<String>())?;
    }
    let count = all.opcodes.len();
    writeln!(
        out,
        "/// What an instruction does.\n#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opcode {{ {variants} }}
        impl Opcode {{\n/// Every opcode.\npub const ALL: [Self; {count}] = [{list}];
            /// The opcode with this name.
            pub fn from_name(name: &str) -> Option<Self> {{
                Some(match name.as_bytes() {{ {names} _ => return None }})
            }}
        }}
        static INFOS: [OpcodeInfo; {count}] = [{infos}];
        static TRAITS: [Traits; {count}] = [{traits}];"
    )
}

fn write_builder_method(out: &mut String, op: &Opcode) -> std::fmt::Result {
    let chosen = matches!(op.result.as_deref(), Some("any" | "int" | "float" | "ptr"));
    let mut params = Vec::from_iter(chosen.then(|| "ty: Type".to_owned()));
    params.extend(op.immediate.iter().map(|kind| match kind.as_str() {
        "Number" => "immediate: u32".into(),
        kind => format!("immediate: {kind}"),
    }));
    let (fixed, rest) = op.operands.split_at(op.operands.len() - usize::from(op.variadic));
    params.extend(fixed.iter().map(|(name, _)| format!("{name}: impl Into<Operand>")));
    params.extend(rest.iter().map(|(name, _)| format!("{name}: &[Value]")));
    writeln!(out, "#[doc = {:?}] #[inline]", op.doc)?;
    if params.len() > 6 {
        writeln!(out, "#[expect(clippy::too_many_arguments, reason = \"one for each operand\")]")?;
    }
    let (result, end) = if op.result.is_some() { ("-> Value", "") } else { ("", ";") };
    writeln!(
        out,
        "pub fn {}(mut self, {}) {result} {{ self.emit(Opcode::{}, {}, {}, &[{}], {}){end} }}",
        op.name,
        params.join(", "),
        camel_case(&op.name),
        if chosen { "ty" } else { "Type::VOID" },
        if op.immediate.is_some() { "immediate.to_bits()" } else { "0" },
        fixed.iter().map(|(name, _)| name.clone() + ".into(),").collect::<String>(),
        rest.first().map_or("&[]", |(name, _)| name),
    )
}

/// The text of `docs/ir-reference.md`.
fn write_reference(out: &mut String, all: &Declarations) -> std::fmt::Result {
    out.push_str(include_str!("../tables/ir/reference-head.md"));
    for section in all.opcodes.chunk_by(|a, b| a.section == b.section) {
        writeln!(
            out,
            "\n## {}\n\n| Instruction | Types | Meaning |\n|---|---|---|",
            section[0].section
        )?;
        for op in section {
            let (names, shapes): (Vec<_>, Vec<_>) = op.operands.iter().cloned().unzip();
            let more = if op.variadic { "..." } else { "" };
            let usage = format!("{} {}{more}", op.name, names.join(", "));
            let immediate = op.immediate.as_deref().map_or(String::new(), |name| {
                let declared = all.enums.iter().any(|e| e.name == name)
                    || all.records.iter().any(|r| r.name == name);
                if declared {
                    format!(" [{name}](#{})", name.to_lowercase())
                } else {
                    format!(" {name}")
                }
            });
            let result = op.result.as_ref().map_or(String::new(), |shape| format!(" → {shape}"));
            let class = op.class.as_ref().map_or(String::new(), |class| format!("; T is {class}"));
            let types = format!("({}{more}){result}{class}", shapes.join(", ")).replace('_', " ");
            writeln!(out, "| `{}`{immediate} | {types} | {} |", usage.trim_end(), op.doc)?;
        }
    }
    writeln!(out, "\n## Immediates")?;
    for Enum { doc, name, words } in &all.enums {
        writeln!(out, "\n### {name}\n\n{doc}\n\n`{}`", words.join("` `"))?;
    }
    for Record { doc, name, fields } in &all.records {
        writeln!(out, "\n### {name}\n\n{doc}\n\n| Field | Type | Meaning |\n|---|---|---|")?;
        fields
            .iter()
            .try_for_each(|f| writeln!(out, "| `{}` | {} | {} |", f.name, f.kind, f.doc))?;
    }
    Ok(())
}

/// Writes the opcodes, the immediates and the builder's methods as Rust, and their reference.
pub fn generate(out: &Path) -> Declarations {
    let all = Declarations::read();
    let mut text = String::new();
    all.enums.iter().try_for_each(|declared| write_enum(&mut text, declared)).unwrap();
    all.records.iter().try_for_each(|declared| write_record(&mut text, declared)).unwrap();
    write_opcodes(&mut text, &all).unwrap();
    std::fs::write(out.join("opcodes.rs"), text).unwrap();

    let mut methods = String::from("impl InstBuilder<'_, '_> {\n");
    let mut generated = all.opcodes.iter().filter(|op| !op.traits.contains(&"manual".into()));
    generated.try_for_each(|op| write_builder_method(&mut methods, op)).unwrap();
    std::fs::write(out.join("builder.rs"), methods + "}").unwrap();

    let mut reference = String::new();
    write_reference(&mut reference, &all).unwrap();
    std::fs::write(out.join("ir-reference.md"), reference).unwrap();
    all
}

//! Turns the instruction table into Rust, which `src/isa/table.rs` includes.

#[path = "../src/isa/hash.rs"]
mod hash;
mod parse;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use parse::{COLUMNS, Row};

/// In the order of `Layout`. VOP3 is last because its opcodes take four pages.
const LAYOUTS: [&str; 20] = [
    "sop1", "sop2", "sopk", "sopc", "sopp", "smem", "vop1", "vop2", "vopc", "vop3p", "scaled",
    "vopd", "ds", "flat", "global", "scratch", "mubuf", "mtbuf", "mimg", "vop3",
];
const OPCODES_PER_COLUMN: usize = (LAYOUTS.len() + 3) * 256;

/// What the rule compiler needs to know of a row.
pub struct Signature {
    /// The row's name, such as `v_add_nc_u32`.
    pub name: String,
    /// How many source slots it has.
    pub sources: usize,
}

/// Writes the table as Rust.
pub fn generate(out: &Path) -> Vec<Signature> {
    let mut paths: Vec<_> = std::fs::read_dir("tables/isa")
        .expect("tables/isa exists")
        .map(|entry| entry.expect("tables/isa can be listed").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "table"))
        .collect();
    paths.sort();
    let text: String =
        paths.iter().map(|path| std::fs::read_to_string(path).expect("a table is text")).collect();
    let rows: Vec<Row> = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| Row::parse(line).unwrap_or_else(|| panic!("bad line in tables/isa: {line}")))
        .collect();

    let spellings = Spellings::of(&rows);
    write_map(out, "isa-by-name.bin", &spellings.hash_table());
    let code = [enums(&rows), spellings.code(&rows), row_array(&rows, &spellings)].concat()
        + &encodings(&rows, &spellings, out);
    std::fs::write(out.join("isa.rs"), code).expect("OUT_DIR is writable");
    let signature = |row: &Row| Signature { name: row.name.to_owned(), sources: row.sources.len() };
    rows.iter().map(signature).collect()
}

fn camel_case(name: &str) -> String {
    name.split('_').map(|piece| piece[..1].to_uppercase() + &piece[1..]).collect()
}

fn bit_set<'a>(kind: &str, words: impl IntoIterator<Item = &'a str>) -> String {
    let bits = words.into_iter().map(|word| format!("{kind}::{}.0", word.to_uppercase()));
    let union = bits.reduce(|all, bit| all + "|" + &bit);
    format!("{kind}({})", union.as_deref().unwrap_or("0"))
}

fn array(name: &str, kind: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    format!("pub(super) static {name}: [{kind}; {}] = [\n{}];\n", items.len(), items.join(",\n"))
}

fn enums(rows: &[Row]) -> String {
    let variants: String =
        rows.iter().map(|row| format!("/// `{}`\n{},\n", row.name, camel_case(row.name))).collect();
    let all: String = rows.iter().map(|row| format!("Op::{},", camel_case(row.name))).collect();
    let columns = COLUMNS.map(|name| format!("Gfx{name},")).concat();
    format!(
        "/// An instruction: one meaning, on every generation and in every form.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        pub enum Op {{ {variants} }}
        impl Op {{
            /// Every instruction, in the order of their numbers.
            pub const ALL: &[Op] = &[{all}];
        }}
        /// The processors that share one set of instructions.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Column {{ {columns} }}
        const COLUMNS: usize = {};
        const OPCODES_PER_COLUMN: usize = {OPCODES_PER_COLUMN};\n",
        COLUMNS.len()
    )
}

/// Every pair of a mnemonic and a row, sorted, with the columns that spell the row that way.
struct Spellings<'a>(Vec<((&'a str, usize), u32)>);

impl<'a> Spellings<'a> {
    fn of(rows: &[Row<'a>]) -> Self {
        let mut all = BTreeMap::new();
        for (index, row) in rows.iter().enumerate() {
            all.insert((row.name, index), 0);
            for (column, encoding) in &row.encodings {
                *all.entry((encoding.mnemonic, index)).or_insert(0) |= 1 << column;
            }
        }
        Self(all.into_iter().collect())
    }

    fn index(&self, mnemonic: &str, row: usize) -> usize {
        self.0.partition_point(|(key, _)| *key < (mnemonic, row))
    }

    /// Where each mnemonic first comes, counted from 1.
    fn hash_table(&self) -> Vec<usize> {
        let mut slots = vec![0; hash::SLOTS];
        for ((name, _), _) in self.0.chunk_by(|a, b| a.0.0 == b.0.0).map(|same| same[0]) {
            let free = hash::probes(name).find(|&slot| slots[slot] == 0).expect("a free slot");
            slots[free] = self.index(name, 0) + 1;
        }
        slots
    }

    /// Names are ranges of one string, so that loading the program relocates nothing.
    fn code(&self, rows: &[Row]) -> String {
        let mut names = String::new();
        let items = self.0.iter().map(|&((name, row), columns)| {
            let (start, length, op) = (names.len(), name.len(), camel_case(rows[row].name));
            names += name;
            format!("Spelling{{start:{start},length:{length},op:Op::{op},columns:{columns}}}")
        });
        array("SPELLINGS", "Spelling", items) + &format!("const NAMES: &str = {names:?};\n")
    }
}

fn row_array(rows: &[Row], spellings: &Spellings) -> String {
    let mut slot_lists = Interner::default();
    let items = rows.iter().enumerate().map(|(index, row)| {
        let format = row.format();
        let results = row.results.iter().map(|word| slot(word, format, true));
        let sources = row.sources.iter().map(|word| slot(word, format, false));
        let slots: Vec<String> =
            results.chain(sources).chain(std::iter::repeat("Slot::EMPTY".into())).take(6).collect();
        let commutes = row.flags.contains(&"commutes").then_some(row.name);
        let commuted = row.value("commutes").or(commutes);
        format!(
            "Row{{format:Format::{},results:{},sources:{},flags:{},slots:SLOTS_{},\
             immediate:Immediate::{},spelling:{},commuted:{},matrix:{},extra_addresses:{}}}",
            camel_case(format),
            row.results.len(),
            row.sources.len(),
            bit_set("Flags", flags(row)),
            slot_lists.index(slots.join(",")),
            camel_case(row.value("imm").unwrap_or("none")),
            spellings.index(row.name, index),
            commuted.map_or("None".into(), |name| format!("Some(Op::{})", camel_case(name))),
            row.value("shape").map_or("None".into(), |shape| matrix_shape(row, shape)),
            row.value("extra").unwrap_or("0"),
        )
    });
    let rows = array("ROWS", "Row", items);
    let lists = slot_lists.items.iter().enumerate();
    let lists = lists.map(|(at, list)| format!("const SLOTS_{at}: [Slot; 6] = [{list}];\n"));
    rows + &lists.collect::<String>()
}

/// The flags that a row names, and those that follow from its other columns.
fn flags<'a>(row: &Row<'a>) -> Vec<&'a str> {
    let named = row.flags.iter().filter(|flag| !flag.contains('='));
    let mut flags: Vec<&str> =
        named.filter(|flag| !["commutes", "sparse"].contains(flag)).copied().collect();
    flags.extend(row.options.iter().filter(|option| ["clamp", "omod"].contains(option)));
    let scalar = row.format().starts_with("sop") || ["smem", "pseudo"].contains(&row.format());
    if !scalar && !flags.contains(&"ignores_exec") {
        flags.push("reads_exec");
    }
    if row.value("shape").is_some() {
        flags.extend(["matrix", "cross_lane"]);
    }
    flags
}

fn matrix_shape(row: &Row, shape: &str) -> String {
    let (sizes, elements) = shape.split_once(':').expect("a shape has element types");
    let sizes = ["m", "n", "k", "blocks"].into_iter().zip(sizes.split('x').map(String::from));
    let elements = elements.split(',').map(|name| format!("Element::{}", camel_case(name)));
    let fields = sizes.chain(["a", "b", "accumulator"].into_iter().zip(elements));
    let fields: String = fields.map(|(name, value)| format!("{name}:{value},")).collect();
    format!("Some(MatrixShape{{{fields}sparse:{}}})", row.flags.contains(&"sparse"))
}

fn slot(word: &str, format: &str, is_result: bool) -> String {
    let word = match word {
        "-" => return "Slot::EMPTY".into(),
        "label" => ".label",
        "addr" => "v.b32",
        "vaddr" => "vo.*",
        "saddr" => "so.*",
        "rsrc" => "s.x4",
        "soffset" => "sio.b32",
        other => other,
    };
    let (letters, kind) = word.split_once('.').unwrap_or_else(|| {
        let letters = match (&format[..2], is_result) {
            ("so" | "sm", true) => "s",
            ("so" | "sm", false) => "sik",
            ("vo", true) => "v",
            ("vo", false) if word.contains('f') => "vsikn",
            ("vo", false) => "vsik",
            _ => "va",
        };
        (letters, word)
    });
    let accepts = letters.chars().map(|letter| match letter {
        'v' => "vgpr",
        'a' => "agpr",
        's' => "sgpr",
        'i' => "inline",
        'k' => "literal",
        'n' => "neg_abs",
        'o' => "nothing",
        _ => panic!("bad letter in the operand {word}"),
    });
    let number = |digits: &str| digits.parse::<u8>().expect("a count of values");
    let (element, count) = match kind.split_once(['x', '*']) {
        Some((element, "")) => (element, 0),
        Some((element, count)) => (element, number(count)),
        None => (kind, 1),
    };
    let (ty, dwords) = match element {
        "" => ("Dwords".into(), count),
        "mask" | "label" => (camel_case(element), 0),
        "b64" | "i64" | "f64" => (camel_case(element), 2 * count),
        "pkb32" | "pkf32" => (format!("Pk{}", camel_case(&element[2..])), 2),
        _ if element.starts_with("pk") => (format!("Pk{}", camel_case(&element[2..])), 1),
        _ => match element.strip_prefix('h').map(number) {
            Some(halves) => (format!("Halves({halves})"), halves.div_ceil(2)),
            None => (camel_case(element), count),
        },
    };
    format!("Slot{{ty:Type::{ty},dwords:{dwords},accepts:{}}}", bit_set("Accepts", accepts))
}

/// Writes the two maps, from rows to encodings and from opcodes to rows. In both, 0 means none.
fn encodings(rows: &[Row], spellings: &Spellings, out: &Path) -> String {
    let mut distinct = Interner::default();
    let mut by_row = vec![0; COLUMNS.len() * rows.len()];
    let mut by_opcode = vec![0; COLUMNS.len() * OPCODES_PER_COLUMN];
    for (index, row) in rows.iter().enumerate() {
        for (column, encoding) in &row.encodings {
            let item = format!(
                "Encoding{{layout:Layout::{},opcode:{},vop3_opcode:{:?},spelling:{},options:{},\
                 dual:{:?},passes:{}}}",
                camel_case(encoding.layout),
                encoding.opcode,
                encoding.vop3_opcode,
                spellings.index(encoding.mnemonic, index),
                bit_set("Options", encoding.options.iter().copied()),
                encoding.dual,
                encoding.passes,
            );
            by_row[column * rows.len() + index] = distinct.index(item) + 1;
            let opcodes = [
                (encoding.layout, Some(encoding.opcode)),
                ("vop3", encoding.vop3_opcode),
                ("vopd", encoding.dual.map(u16::from)),
            ];
            for (layout, opcode) in opcodes {
                let Some(opcode) = opcode else { continue };
                let page = LAYOUTS.iter().position(|name| *name == layout).expect("a layout");
                let at = column * OPCODES_PER_COLUMN + page * 256 + usize::from(opcode);
                assert!([0, index + 1].contains(&by_opcode[at]), "{} shares an opcode", row.name);
                by_opcode[at] = index + 1;
            }
        }
    }
    write_map(out, "isa-by-row.bin", &by_row);
    write_map(out, "isa-by-opcode.bin", &by_opcode);
    array("ENCODINGS", "Encoding", distinct.items)
}

fn write_map(out: &Path, name: &str, map: &[usize]) {
    let bytes: Vec<u8> = map.iter().flat_map(|&entry| (entry as u16).to_le_bytes()).collect();
    std::fs::write(out.join(name), bytes).expect("OUT_DIR is writable");
}

/// Numbers distinct pieces of code.
#[derive(Default)]
struct Interner {
    items: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Interner {
    fn index(&mut self, item: String) -> usize {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

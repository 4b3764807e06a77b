//! Parses the lines of `tables/isa/`, which the README there describes.

/// The processors that have an instruction set of their own, in the order that ranges follow.
pub const COLUMNS: [&str; 18] = [
    "700", "803", "9g", "900", "904", "906", "908", "90a", "94g", "942", "950", "1010", "1013",
    "1011", "1030", "1100", "1150", "1200",
];

/// Each option, and the processors that can have it.
const OPTIONS: [(&str, &str); 14] = [
    ("sdwa", "803-1030"),
    ("dpp", "803-1200"),
    ("full_dpp", "1100-1200"),
    ("halves", "1100-1200"),
    ("clamp", "700-1200"),
    ("omod", "700-1200"),
    ("op_sel", "9g-1200"),
    ("byte_sel", "700-1200"),
    ("index_key", "700-1200"),
    ("d16", "803-1200"),
    ("gds", "700-908,1010-1150"),
    ("tfe", "700-908,1010-1200"),
    ("lds", "700-1030"),
    ("cache", "700-1200"),
];

/// One line.
pub struct Row<'a> {
    pub name: &'a str,
    pub results: Vec<&'a str>,
    pub sources: Vec<&'a str>,
    pub flags: Vec<&'a str>,
    pub options: Vec<&'a str>,
    /// Each encoding, with the column that it is for.
    pub encodings: Vec<(usize, Encoding<'a>)>,
}

/// How one processor encodes a row.
pub struct Encoding<'a> {
    pub layout: &'a str,
    pub opcode: u16,
    /// The opcode of the VOP3 form, if there is one.
    pub vop3_opcode: Option<u16>,
    pub mnemonic: &'a str,
    pub options: Vec<&'a str>,
    pub dual: Option<u8>,
    pub passes: u8,
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let [name, operands, words, encodings] =
            line.split('|').map(str::trim).collect::<Vec<_>>().try_into().ok()?;
        let (results, sources) = operands.split_once('=')?;
        let (options, flags) =
            words.split_whitespace().partition(|word| OPTIONS.iter().any(|row| row.0 == *word));
        let mut row = Self {
            name,
            results: results.split_whitespace().collect(),
            sources: sources.split_whitespace().collect(),
            flags,
            options,
            encodings: Vec::new(),
        };
        for group in encodings.split_terminator(';') {
            let words: Vec<&str> = group.split_whitespace().collect();
            for column in columns(words.first()?)? {
                row.encodings.push((column, row.encoding(column, &words[1..])?));
            }
        }
        Some(row)
    }

    fn encoding(&self, column: usize, words: &[&'a str]) -> Option<Encoding<'a>> {
        let [layout, opcode, rest @ ..] = words else { return None };
        let within = |range| columns(range).is_some_and(|all| all.contains(&column));
        let opcode = u16::from_str_radix(opcode.strip_prefix("0x")?, 16).ok()?;
        let vop3_base = match *layout {
            "vopc" | "vop3" => Some(0),
            "vop2" => Some(256),
            "vop1" => Some(if within("803-950") { 320 } else { 384 }),
            _ => None,
        };
        let mut encoding = Encoding {
            layout,
            opcode,
            vop3_opcode: vop3_base.map(|base| base + opcode),
            mnemonic: self.name,
            options: self.options.clone(),
            dual: None,
            passes: 0,
        };
        encoding.options.retain(|option| {
            let known = OPTIONS.iter().any(|row| row.0 == *option && within(row.1));
            known && (*option != "dpp" || within(self.processors_with_dpp(layout)))
        });
        let mut rest = rest.iter();
        while let Some(&word) = rest.next() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("as", _) => encoding.mnemonic = rest.next()?,
                ("only", _) => encoding.vop3_opcode = None,
                ("no_return", _) => encoding.options.push(word),
                ("dual", number) => encoding.dual = Some(number.parse().ok()?),
                ("passes", number) => encoding.passes = number.parse().ok()?,
                _ => {
                    let lacking = word.strip_prefix('-')?;
                    encoding.options.retain(|option| *option != lacking);
                }
            }
        }
        if *layout == "vopd" {
            encoding.options.clear();
        }
        Some(encoding)
    }

    /// DPP came late to comparisons and to 64-bit operands.
    fn processors_with_dpp(&self, layout: &str) -> &'static str {
        let is_wide = self.results.iter().chain(&self.sources).any(|word| word.ends_with("64"));
        match layout {
            "vopc" => "1100-1200",
            _ if is_wide => "90a-950",
            _ => "803-1200",
        }
    }

    /// The value of the flag `key=value`.
    pub fn value(&self, key: &str) -> Option<&'a str> {
        self.flags.iter().find_map(|flag| flag.strip_prefix(key)?.strip_prefix('='))
    }

    /// The name of its `Format`, in lower case.
    pub fn format(&self) -> &'a str {
        match self.encodings.first().map_or("pseudo", |(_, encoding)| encoding.layout) {
            "vop1" | "vop2" | "vop3" => "vop",
            "scaled" => "vop3p",
            layout => layout,
        }
    }
}

/// The columns of a list such as `700,1010-1030`.
fn columns(list: &str) -> Option<Vec<usize>> {
    let column = |name| COLUMNS.iter().position(|known| *known == name);
    let mut all = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        all.extend(column(first)?..=column(last)?);
    }
    Some(all)
}

//! The arguments of a `run` line, and the inputs that it generates.

use crate::descriptor::{BufferDescriptor, Dimension, Format, ImageDescriptor, Number};
use crate::ir::text::Cursor;
use crate::ir::{self, Literal, Type, eval};
use crate::target::Generation;
use crate::{Error, Result};

const MAX_ELEMENTS: usize = 1 << 22;

/// SplitMix64, written out because a filetest's inputs must never change.
pub(super) struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, end: u32) -> u32 {
        (self.next() % u64::from(end)) as u32
    }

    fn fraction(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Any bits, with edge values and everyday ones far more often than chance would give them.
    fn any(&mut self, ty: Type) -> u128 {
        let (width, bits) = (ty.bits(), u128::from(self.next()) << 64 | u128::from(self.next()));
        let nudge = u128::from(self.below(3)).wrapping_sub(1);
        if ty.is_float() {
            let (infinity, sign) = (eval::from_f64(ty, f64::INFINITY), (bits & 1) << (width - 1));
            let least_normal = infinity & infinity.wrapping_neg();
            let edges = [
                0,
                1,
                least_normal - 1,
                least_normal,
                infinity - 1,
                infinity,
                infinity | least_normal >> 1,
            ];
            return sign
                ^ match self.below(8) {
                    0 | 1 => edges[self.below(edges.len() as u32) as usize],
                    2 => eval::from_f64(ty, f64::from(self.below(9)) / 2.0),
                    3 => {
                        let power = [-1, 0, 7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64]
                            [self.below(13) as usize];
                        eval::from_f64(ty, 2f64.powi(power)).wrapping_add(nudge).min(infinity)
                    }
                    4 | 5 => eval::from_f64(ty, self.fraction() * f64::from(1 << self.below(12))),
                    // Never a signalling NaN, which the language leaves loose.
                    _ => (bits >> (129 - width)).min(infinity | least_normal >> 1) % (infinity + 1),
                };
        }
        eval::mask(width)
            & match self.below(8) {
                0 => nudge,
                1 => (1u128 << (width - 1)).wrapping_add(nudge),
                2 => (1u128 << self.below(width)).wrapping_add(nudge),
                3 => self.below(2 * width + 2).into(),
                4 => bits >> (127 - self.below(width)),
                5 => !(bits >> (127 - self.below(width))),
                _ => bits,
            }
    }
}

/// One element, as it is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Item {
    Bits(u128),
    /// `_` in an expected result.
    Ignored,
    Random,
    /// From the first up to the second.
    Between(f64, f64),
}

/// Elements of one scalar type.
pub(super) struct Array {
    pub ty: Type,
    pub items: Vec<Item>,
}

impl Array {
    /// Reads `[item, ...]`, or one item.
    pub fn read(cursor: &mut Cursor<'_>, ty: Type) -> Result<Self> {
        let mut array = Self { ty: ty.lane(), items: Vec::new() };
        if cursor.eat("[") {
            cursor.list("]", |cursor| array.read_item(cursor))
        } else {
            array.read_item(cursor)
        }?;
        Ok(array)
    }

    fn read_item(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let (ty, word) = (self.ty, cursor.word("a value")?);
        let number =
            |cursor: &Cursor<'_>, word| cursor.literal_bits(word, Type::F64).map(f64::from_bits);
        let items = match (word, word.split_once("..")) {
            ("_", _) => vec![Item::Ignored],
            ("random", _) if cursor.eat("(") => {
                let low = cursor.word("a number").and_then(|word| number(cursor, word))?;
                cursor.expect(",")?;
                let high = cursor.word("a number").and_then(|word| number(cursor, word))?;
                cursor.expect(")").map(|()| vec![Item::Between(low, high)])?
            }
            ("random", _) => vec![Item::Random],
            (_, Some((start, end))) => {
                let end = if end.is_empty() { cursor.word("the end of the range")? } else { end };
                let [start, end] = [start, end].map(|word| cursor.literal_bits(word, Type::I64));
                let range = (start? as i64..end? as i64).take(MAX_ELEMENTS + 1);
                range.map(|value| Item::Bits(from_number(ty, value as f64))).collect()
            }
            _ => vec![Item::Bits(literal(cursor, word, ty)?)],
        };
        let count: usize = if cursor.eat("*") { cursor.number()? } else { 1 };
        if count.saturating_mul(items.len()) > MAX_ELEMENTS - self.items.len() {
            return Err(cursor.error(word, format!("an array has at most {MAX_ELEMENTS} elements")));
        }
        self.items.extend(items.repeat(count));
        Ok(())
    }

    pub fn is_random(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Random | Item::Between(..)))
    }

    pub fn generate(&self, random: &mut Random) -> Vec<u8> {
        let bits = self.items.iter().map(|&item| match item {
            Item::Bits(bits) => bits,
            Item::Ignored => 0,
            Item::Random => random.any(self.ty),
            Item::Between(low, high) => {
                from_number(self.ty, low + (high - low) * random.fraction())
            }
        });
        bits.flat_map(|bits| bits.to_le_bytes().into_iter().take(self.ty.bytes() as usize))
            .collect()
    }
}

/// A constant, which unlike the IR's may use all of 128 bits if it is hexadecimal.
fn literal(cursor: &Cursor<'_>, word: &str, ty: Type) -> Result<u128> {
    let wide = word.strip_prefix("0x").and_then(|digits| u128::from_str_radix(digits, 16).ok());
    let narrow = || cursor.literal_bits(word, ty).map(|bits| eval::widen_constant(ty, bits));
    wide.filter(|&bits| bits <= eval::mask(ty.bits())).map_or_else(narrow, Ok)
}

fn from_number(ty: Type, value: f64) -> u128 {
    if ty.is_float() {
        Literal::float(ty, value).bits.into()
    } else {
        value.floor() as i128 as u128 & eval::mask(ty.bits())
    }
}

/// How the kernel gets at an argument's bytes.
pub(super) enum Passing {
    Value,
    Pointer,
    Buffer(BufferDescriptor),
    Image(ImageDescriptor),
}

pub(super) struct Argument {
    pub array: Array,
    pub passing: Passing,
    /// Whether the line's expected results include it.
    pub output: bool,
}

impl Argument {
    /// Reads the argument for a parameter of type `param`.
    pub fn read(cursor: &mut Cursor<'_>, param: Type, by_reference: bool) -> Result<Self> {
        let (sized, given) = (cursor.eat_word("out"), cursor.eat_word("inout"));
        let output = sized || given;
        if !output && cursor.peek_word().parse::<Type>().is_err() {
            let array =
                Array::read(cursor, if param == Type::PTR_WORKGROUP { Type::I32 } else { param })?;
            return Ok(Self { array, passing: Passing::Value, output });
        }
        let ty = cursor.ty()?;
        let array = if sized {
            cursor.expect("[")?;
            let count = (cursor.number::<u32>()? as usize * ty.lanes() as usize).min(MAX_ELEMENTS);
            cursor.expect("]")?;
            Array { ty: ty.lane(), items: vec![Item::Bits(0); count] }
        } else {
            Array::read(cursor, ty)?
        };
        let bytes = array.items.len() as u32 * array.ty.bytes();
        let passing = if cursor.eat_word("as") {
            read_descriptor(cursor, bytes).map_err(|error| error.at_line(cursor.line))?
        } else if param.is_ptr() && !by_reference {
            Passing::Pointer
        } else {
            Passing::Value
        };
        if output && matches!(passing, Passing::Value) {
            return Err(
                cursor.expected("`as buffer` or `as image`, as the parameter is no pointer")
            );
        }
        Ok(Self { array, passing, output })
    }

    /// What the kernel is given for a buffer at an address.
    pub fn handle(&self, base: u64, generation: Generation) -> Vec<u8> {
        let bytes = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
        match self.passing {
            Passing::Buffer(buffer) => {
                bytes(&BufferDescriptor { base, ..buffer }.encode(generation))
            }
            Passing::Image(image) => bytes(&ImageDescriptor { base, ..image }.encode(generation)),
            _ => base.to_le_bytes().into(),
        }
    }
}

/// Reads `buffer [stride=N] [records=N] [FORMAT]` or `image DIMENSION(SIZE, ...) [FORMAT]`.
fn read_descriptor(cursor: &mut Cursor<'_>, bytes: u32) -> Result<Passing> {
    if cursor.eat_word("buffer") {
        let mut buffer = BufferDescriptor::raw(0, bytes);
        if let Some(stride) = cursor.option::<u32>("stride")? {
            buffer = BufferDescriptor::structured(0, stride, bytes / stride.max(1))?;
        }
        buffer.records = cursor.option("records")?.unwrap_or(buffer.records);
        return Ok(Passing::Buffer(buffer.with_format(read_format(cursor)?)));
    }
    if !cursor.eat_word("image") {
        return Err(cursor.expected("`buffer` or `image`"));
    }
    let dimension = Dimension::from_code(cursor.choice(ir::Dimension::WORDS)? as u32);
    let mut sizes = Vec::new();
    cursor.expect("(")?;
    cursor.list(")", |cursor| cursor.number().map(|size| sizes.push(size)))?;
    let image = ImageDescriptor::new(0, dimension, read_format(cursor)?, &sizes)?;
    if image.bytes() > bytes.into() {
        let message =
            format!("with rows of 256 bytes, the image needs {} bytes, not {bytes}", image.bytes());
        return Err(Error::new(message));
    }
    Ok(Passing::Image(image))
}

/// Reads `format(BITS, CHANNELS, KIND)`, if it is there.
fn read_format(cursor: &mut Cursor<'_>) -> Result<Format> {
    use Number::*;
    if !cursor.eat_word("format") {
        return Ok(Format::F32);
    }
    cursor.expect("(")?;
    let width = cursor.number()?;
    cursor.expect(",")?;
    let channels = cursor.number()?;
    cursor.expect(",")?;
    let kind = cursor.choice(&["unorm", "snorm", "uscaled", "sscaled", "uint", "sint", "float"])?;
    cursor.expect(")")?;
    Format::new(width, channels, [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float][kind])
}

impl Cursor<'_> {
    /// Reads `name=NUMBER`, if it is next.
    pub(super) fn option<T: TryFrom<i128>>(&mut self, name: &str) -> Result<Option<T>> {
        self.eat_word(name).then(|| self.expect("=").and_then(|()| self.number())).transpose()
    }
}

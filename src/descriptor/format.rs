//! Formats of buffer elements and texels, and conversion to and from registers.

use half::f16;

use super::{bits, round_to_f16, signed};
use crate::target::Generation;
use crate::{Error, Result};

/// How a channel's bits are read. The values are the hardware's, up to gfx9.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// A float from 0 to 1.
    Unorm = 0,
    /// A float from -1 to 1.
    Snorm = 1,
    /// An unsigned integer, converted to a float.
    Uscaled = 2,
    /// A signed integer, converted to a float.
    Sscaled = 3,
    /// An unsigned integer.
    Uint = 4,
    /// A signed integer.
    Sint = 5,
    /// A float of 16 or 32 bits.
    Float = 7,
}

use Number::{Float, Sint, Snorm, Sscaled, Uint, Unorm, Uscaled};

const NUMBERS: [Number; 7] = [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float];

/// Channel width, channel count, the data format up to gfx9, and the first unified format on gfx10
/// and from gfx11. Formats with channels of unequal width are left out.
const LAYOUTS: [(u8, u8, u32, u32, u32); 10] = [
    (8, 1, 1, 1, 1),
    (16, 1, 2, 7, 7),
    (8, 2, 3, 14, 14),
    (32, 1, 4, 20, 20),
    (16, 2, 5, 23, 23),
    (8, 4, 10, 56, 42),
    (32, 2, 11, 62, 48),
    (16, 4, 12, 65, 51),
    (32, 3, 13, 72, 58),
    (32, 4, 14, 75, 61),
];

/// The format of one element: channels of equal width and kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    width: u8,
    channels: u8,
    number: Number,
}

impl Format {
    /// One 32-bit float.
    pub const F32: Self = Self { width: 32, channels: 1, number: Float };

    /// `channels` channels of `width` bits, if the hardware has such a format.
    pub fn new(width: u8, channels: u8, number: Number) -> Result<Self> {
        let wanted = Self { width, channels, number };
        Self::all(Generation::Gfx12).map(|(format, _)| format).find(|&f| f == wanted).ok_or_else(
            || Error::new(format!("no format has {channels} {number:?} channels of {width} bits")),
        )
    }

    /// Every format with its code.
    fn all(generation: Generation) -> impl Iterator<Item = (Self, u32)> {
        LAYOUTS.into_iter().flat_map(move |(width, channels, data, gfx10, gfx11)| {
            let numbers = match width {
                8 => &NUMBERS[..6],
                16 => &NUMBERS[..],
                _ => &NUMBERS[4..],
            };
            numbers.iter().zip(0..).map(move |(&number, index)| {
                let code = match generation {
                    Generation::Gfx10 => gfx10 + index,
                    Generation::Gfx11 | Generation::Gfx12 => gfx11 + index,
                    _ => data | (number as u32) << 4,
                };
                (Self { width, channels, number }, code)
            })
        })
    }

    pub(super) fn find(generation: Generation, code: u32) -> Option<Self> {
        Self::all(generation).find(|&(_, other)| other == code).map(|(format, _)| format)
    }

    /// Reads the format field of a typed buffer instruction.
    pub fn from_code(generation: Generation, code: u32) -> Result<Self> {
        Self::find(generation, code).ok_or_else(|| {
            Error::new(format!("format {code} is not one with 8-, 16- or 32-bit channels"))
        })
    }

    /// The format field of a typed buffer instruction: up to gfx9, the data format plus 16 times
    /// the number format.
    pub fn code(self, generation: Generation) -> u32 {
        Self::all(generation).find(|&(other, _)| other == self).map_or(0, |(_, code)| code)
    }

    /// Bytes in an element.
    pub fn bytes(self) -> u32 {
        u32::from(self.width / 8 * self.channels)
    }

    /// Channels in an element.
    pub fn channels(self) -> usize {
        self.channels.into()
    }

    fn is_integer(self) -> bool {
        matches!(self.number, Uint | Sint)
    }

    /// The four register values that a load gives: 16 bits each with `d16`, else 32. An element
    /// that is out of range reads as if its bytes were zero.
    pub fn load(self, element: &[u8], select: [Select; 4], d16: bool) -> [u32; 4] {
        let size = usize::from(self.width / 8);
        let float = |value| if d16 { round_to_f16(value).into() } else { (value as f32).to_bits() };
        let one = if self.is_integer() { 1 } else { float(1.0) };
        select.map(|select| match select {
            Select::Zero => 0,
            Select::One => one,
            Select::Channel(index) if index >= self.channels => u32::from(index == 3) * one,
            Select::Channel(index) => {
                let mut raw = [0; 4];
                raw[..size].copy_from_slice(&element[usize::from(index) * size..][..size]);
                let raw = u32::from_le_bytes(raw);
                let (signed, max) = (signed(raw, self.width.into()), self.greatest());
                let mask = if d16 { 0xffff } else { u32::MAX };
                match self.number {
                    Uint => raw & mask,
                    Sint => signed as u32 & mask,
                    Unorm => float(f64::from(raw) / max),
                    Snorm => float((f64::from(signed) / max).max(-1.0)),
                    Uscaled => float(raw.into()),
                    Sscaled => float(signed.into()),
                    Float if d16 == (self.width == 16) => raw,
                    Float if d16 => float(f32::from_bits(raw).into()),
                    Float => float(f16::from_bits(raw as u16).into()),
                }
            }
        })
    }

    /// Writes an element from register values, which are clamped to the format's range.
    pub fn store(self, element: &mut [u8], values: [u32; 4], d16: bool) {
        let (size, max) = (usize::from(self.width / 8), self.greatest());
        let register_width = if d16 { 16 } else { 32 };
        for (bytes, value) in element.chunks_exact_mut(size).zip(values).take(self.channels()) {
            let float: f64 = if d16 {
                f16::from_bits(value as u16).into()
            } else {
                f32::from_bits(value).into()
            };
            let whole = |number: f64| number.round_ties_even() as i64 as u32;
            let raw = match self.number {
                Uint => bits(value, 0, register_width).min(max as u32),
                Sint => whole(f64::from(signed(value, register_width)).clamp(-max - 1.0, max)),
                Unorm => whole(float.clamp(0.0, 1.0) * max),
                Snorm => whole(float.clamp(-1.0, 1.0) * max),
                Uscaled => whole(float.clamp(0.0, max)),
                Sscaled => whole(float.clamp(-max - 1.0, max)),
                Float if d16 == (self.width == 16) => value,
                Float if d16 => (float as f32).to_bits(),
                Float => round_to_f16(float).into(),
            };
            bytes.copy_from_slice(&raw.to_le_bytes()[..size]);
        }
    }

    /// The greatest integer that a channel holds.
    fn greatest(self) -> f64 {
        let sign = u8::from(matches!(self.number, Snorm | Sscaled | Sint));
        f64::from(u32::MAX >> (32 - self.width + sign))
    }
}

/// Where a load takes one of its four results from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    /// The constant 0.
    Zero,
    /// The constant 1.
    One,
    /// A channel, from 0 to 3.
    Channel(u8),
}

impl Select {
    /// Each channel in its own place.
    pub const IDENTITY: [Self; 4] =
        [Self::Channel(0), Self::Channel(1), Self::Channel(2), Self::Channel(3)];

    pub(super) fn decode(word: u32) -> [Self; 4] {
        [0, 3, 6, 9].map(|low| match bits(word, low, 3) {
            1 => Self::One,
            code @ 4.. => Self::Channel(code as u8 - 4),
            _ => Self::Zero,
        })
    }

    pub(super) fn encode(selects: [Self; 4]) -> u32 {
        selects.iter().rev().fold(0, |word, select| {
            word << 3
                | match select {
                    Self::Zero => 0,
                    Self::One => 1,
                    Self::Channel(index) => 4 + u32::from(index & 3),
                }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_those_of_each_generation() {
        let rgba = Format::new(8, 4, Uint).unwrap();
        let codes = [Generation::Gfx9, Generation::Gfx10, Generation::Gfx11].map(|g| rgba.code(g));
        assert_eq!(codes, [74, 60, 46]);
        assert!(Format::new(32, 1, Unorm).is_err());
    }

    #[test]
    fn conversion_clamps_and_fills_missing_channels() {
        let format = Format::new(8, 2, Snorm).unwrap();
        let mut element = [0; 2];
        format.store(&mut element, [-3.0, 0.5, 0.0, 0.0].map(f32::to_bits), false);
        assert_eq!(element, [0x81, 64]);
        let loaded = format.load(&element, Select::IDENTITY, false).map(f32::from_bits);
        assert_eq!(loaded, [-1.0, 64.0 / 127.0, 0.0, 1.0]);
    }
}

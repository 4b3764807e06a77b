//! The values of `--arg`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use wavelift::descriptor::{round_to_bf16, round_to_f16};
use wavelift::runtime::{Argument, Buffer, Device};

use super::array::{self, Layout};
use crate::files::Outcome;

/// An argument as it was typed.
#[derive(Clone)]
pub enum Given {
    Input { from: PathBuf, to: Option<PathBuf> },
    Output { to: PathBuf, layout: Layout },
    Lds(u32),
    Value(Vec<u8>),
}

impl FromStr for Given {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected in:FILE, out:FILE:BYTES, inout:FROM:TO, lds:BYTES, hex:DIGITS, \
                        or a number such as i32:7 or f32:0.5";
        let (kind, rest) = text.split_once(':').ok_or(expected)?;
        Ok(match kind.to_ascii_lowercase().as_str() {
            "in" => Self::Input { from: rest.into(), to: None },
            "inout" => {
                let (from, to) = rest.split_once(':').ok_or("expected inout:FROM:TO")?;
                Self::Input { from: from.into(), to: Some(to.into()) }
            }
            "out" => {
                let (to, size) = rest.rsplit_once(':').ok_or("expected out:FILE:BYTES")?;
                Self::Output { to: to.into(), layout: size.parse()? }
            }
            "lds" => Self::Lds(rest.parse().map_err(|_| "expected lds:BYTES")?),
            "hex" => Self::Value(hex_bytes(rest).ok_or("expected pairs of hexadecimal digits")?),
            "f16" => Self::Value(round_to_f16(float(rest)?).to_le_bytes().into()),
            "bf16" => Self::Value(round_to_bf16(float(rest)?).to_le_bytes().into()),
            "f32" => Self::Value(float::<f32>(rest)?.to_le_bytes().into()),
            "f64" => Self::Value(float::<f64>(rest)?.to_le_bytes().into()),
            name @ ("i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64") => Self::Value(
                integer(name, rest).ok_or(format!("`{rest}` is not a number of type {name}"))?,
            ),
            _ => return Err(expected.into()),
        })
    }
}

fn hex_bytes(digits: &str) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

fn float<T: FromStr>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is not a number"))
}

/// Hexadecimal gives the bits, whether or not the type is signed.
fn integer(name: &str, text: &str) -> Option<Vec<u8>> {
    let (bits, text) = (name[1..].parse::<usize>().ok()?, text.trim().to_ascii_lowercase());
    let (value, signed) = match text.strip_prefix("0x") {
        Some(digits) => (i128::from_str_radix(digits, 16).ok()?, false),
        None => (text.parse().ok()?, name.starts_with('i')),
    };
    let least = if signed { -1 << (bits - 1) } else { 0 };
    (least..least + (1 << bits)).contains(&value).then(|| value.to_le_bytes()[..bits / 8].into())
}

/// An argument that is ready for the launch.
pub enum Loaded<'a> {
    Buffer { buffer: Buffer<u8>, layout: Layout, to: Option<&'a Path> },
    Other(Argument<'static>),
}

impl Given {
    /// The file that it writes.
    pub fn output(&self) -> Option<&Path> {
        match self {
            Self::Input { to: Some(to), .. } | Self::Output { to, .. } => Some(to),
            _ => None,
        }
    }

    pub fn load(&self, device: &Device) -> Outcome<Loaded<'_>> {
        Ok(match self {
            Self::Input { from, to } => {
                let (bytes, layout) = array::read(from)?;
                Loaded::Buffer { buffer: device.upload(&bytes)?, layout, to: to.as_deref() }
            }
            Self::Output { to, layout } => Loaded::Buffer {
                buffer: device.zeroed(layout.bytes())?,
                layout: layout.clone(),
                to: Some(to),
            },
            Self::Lds(bytes) => Loaded::Other(Argument::lds(*bytes)),
            Self::Value(bytes) => Loaded::Other(Argument::bytes(bytes)),
        })
    }
}

impl Loaded<'_> {
    pub fn argument(&self) -> Argument<'_> {
        match self {
            Self::Buffer { buffer, .. } => buffer.into(),
            Self::Other(argument) => argument.clone(),
        }
    }

    /// Writes an output to its file.
    pub fn save(&self) -> Outcome {
        match self {
            Self::Buffer { buffer, layout, to: Some(to) } => {
                array::write(to, &buffer.download()?, layout)
            }
            _ => Ok(()),
        }
    }
}

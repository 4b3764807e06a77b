//! Between the bits in registers and the wide values that formulas take.

use half::{bf16, f16};
use rustc_apfloat::Round;

use super::batch::{Batch, Mode, fill};
use super::plan::{Path, Plan, Source};
use super::rounding;
use crate::descriptor::{Element, round_to_bf16, round_to_f16};
use crate::isa::{Kind, Operand};

#[inline]
fn mask(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

#[inline]
fn sign_extend(bits: u64, width: u32) -> u64 {
    (((bits << (64 - width)) as i64) >> (64 - width)) as u64
}

/// The bits of a constant operand of a type.
#[inline]
pub fn constant(operand: Operand, element: Element) -> u64 {
    const FLOATS: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];
    let (code, wide) = (u64::from(operand.value), element.bits() == 64);
    let float = match (operand.kind, code, element) {
        (Kind::Literal, _, Element::F64) => return code << 32,
        (Kind::Literal, _, Element::Signed(64)) => return sign_extend(code, 32),
        (Kind::Literal, ..) => return code,
        (Kind::Inline, 128..=192, _) => return code - 128,
        (Kind::Inline, 193..=208, _) => {
            return 192u64.wrapping_sub(code) & mask(32 << u8::from(wide));
        }
        (Kind::Inline, 240..=247, _) => FLOATS[code as usize - 240],
        // The hardware's 1/(2 pi) is cut off, not rounded.
        (Kind::Inline, 248, Element::Bf16) => return 0x3e22,
        (Kind::Inline, 248, _) => f64::from_bits(0x3fc4_5f30_6dc9_c882),
        _ => return 0,
    };
    match element {
        Element::F16 | Element::Bf16 => narrow(float, element),
        _ => narrow(float, if wide { Element::F64 } else { Element::F32 }),
    }
}

/// The number that the bits stand for. A signalling NaN stays one.
#[inline]
pub fn widen(bits: u64, element: Element) -> f64 {
    let (value, width, mantissa) = match element {
        Element::Signed(width) => return sign_extend(bits, width) as i64 as f64,
        Element::Unsigned(_) => return bits as i64 as f64,
        Element::Float8(format) => return format.decode(bits as u8),
        Element::F64 => return f64::from_bits(bits),
        Element::F16 => (f16::from_bits(bits as u16).to_f32(), 16, 10),
        Element::Bf16 => (bf16::from_bits(bits as u16).to_f32(), 16, 7),
        Element::F32 | Element::Xf32 => (f32::from_bits(bits as u32), 32, 23),
    };
    let nan = bits >> (width - 1) << 63 | 0x7ff << 52 | (bits & mask(mantissa)) << (52 - mantissa);
    if value.is_nan() { f64::from_bits(nan) } else { value.into() }
}

/// The bits of the nearest float, or of the integer towards zero that is in range.
#[inline]
pub fn narrow(value: f64, element: Element) -> u64 {
    match element {
        Element::Signed(width) | Element::Unsigned(width) => {
            saturate(value as i64 as u64, element) & mask(width)
        }
        Element::Float8(format) => format.encode(value).into(),
        Element::F16 => round_to_f16(value).into(),
        Element::Bf16 => round_to_bf16(value).into(),
        Element::F32 | Element::Xf32 => (value as f32).to_bits().into(),
        Element::F64 => value.to_bits() | u64::from(value.is_nan()) << 51,
    }
}

#[inline]
fn saturate(value: u64, element: Element) -> u64 {
    let (least, greatest) = match element {
        Element::Signed(width @ ..64) => (-1 << (width - 1), mask(width - 1) as i64),
        Element::Unsigned(width @ ..64) => (0, mask(width) as i64),
        _ => return value,
    };
    (value as i64).clamp(least, greatest) as u64
}

#[inline]
fn least_normal(element: Element) -> f64 {
    match element {
        Element::F16 => f16::MIN_POSITIVE.to_f64_const(),
        Element::F32 => f32::MIN_POSITIVE.into(),
        Element::F64 => f64::MIN_POSITIVE,
        _ => 0.0,
    }
}

/// Brings a finite number into the range of a half or an 8-bit float.
fn saturate_float(value: f64, element: Element) -> f64 {
    let codes = match element {
        Element::F16 => 0x7bff..0x7c00,
        Element::Float8(_) => 0x7b..0x80,
        _ => return value,
    };
    let finite = codes.map(|bits| widen(bits, element)).filter(|value| value.is_finite());
    let largest = finite.fold(0.0, f64::max);
    if value.is_finite() { value.clamp(-largest, largest) } else { value }
}

/// Makes a denormal of the type zero.
#[inline]
pub fn flush(value: f64, element: Element) -> f64 {
    if value.abs() < least_normal(element) { 0f64.copysign(value) } else { value }
}

#[inline]
fn update(values: &mut [u64], change: impl Fn(u64) -> u64) {
    for value in values {
        *value = change(*value);
    }
}

#[inline]
fn update_floats(values: &mut [u64], change: impl Fn(f64) -> f64) {
    update(values, |bits| change(f64::from_bits(bits)).to_bits());
}

impl Source {
    /// The bits that its modifiers keep, and those that they then flip.
    #[inline]
    fn sign_masks(&self) -> (u64, u64) {
        let sign = |modifier| {
            u64::from(self.operand.modifiers & modifier != 0) << (self.element.bits() - 1)
        };
        (mask(self.element.bits()) & !sign(Operand::ABS), sign(Operand::NEG))
    }
}

impl Plan {
    /// Does what [`Self::prepare`] does, in one pass over a register, for a source whose path is
    /// not [`Path::General`].
    #[inline]
    pub fn prepare_row(&self, source: &Source, row: &[u32; 64], values: &mut [u64], mode: Mode) {
        match source.path {
            Path::Signed => fill(values, |lane| row[lane] as i32 as u64),
            Path::Single => {
                let (keep, flip) = source.sign_masks();
                let single = |lane: usize| f32::from_bits((row[lane] & keep as u32) ^ flip as u32);
                fill(values, |lane| f64::from(single(lane)).to_bits());
                self.flush_source(source, values, mode);
            }
            _ => fill(values, |lane| row[lane].into()),
        }
    }

    /// Turns the contents of a source's registers into what the formula takes.
    #[inline]
    pub fn prepare(&self, source: &Source, values: &mut [u64], mode: Mode) {
        if source.path == Path::Unsigned {
            return;
        }
        let Source { shift, width, element, .. } = *source;
        let (keep, flip) = source.sign_masks();
        if source.operand.modifiers & Operand::SEXT != 0 {
            update(values, |bits| sign_extend(bits >> shift, width) & keep);
        } else if !source.is_whole() {
            update(values, |bits| (bits >> shift & mask(width) & keep) ^ flip);
        }
        match element {
            Element::Signed(width) if !self.on_floats => update(values, |v| sign_extend(v, width)),
            _ if !self.on_floats => return,
            Element::F64 => {}
            // Spelled out, so that the commonest loops are compiled for their types.
            Element::F32 => update(values, |bits| widen(bits, Element::F32).to_bits()),
            Element::F16 => update(values, |bits| widen(bits, Element::F16).to_bits()),
            _ => update(values, |bits| widen(bits, element).to_bits()),
        }
        self.flush_source(source, values, mode);
    }

    #[inline]
    fn flush_source(&self, source: &Source, values: &mut [u64], mode: Mode) {
        let element = source.element;
        if self.on_floats && source.flush.unwrap_or(!mode.keeps_denormal_sources(element)) {
            update_floats(values, |value| flush(value, element));
        }
    }

    /// Turns what the formula gave into the bits of the result.
    #[inline]
    pub fn finish(&self, batch: &mut Batch, mode: Mode) {
        let (element, values) = (self.result_type, &mut batch.results[..batch.lanes]);
        if !self.on_floats {
            if self.clamp {
                update(values, |value| saturate(value, element));
            }
            // A result that fills its VGPRs is cut to size as it is written.
            if element.bits() < 32 || !self.result.is_vector() || !self.high_sources.is_empty() {
                update(values, |value| value & mask(element.bits()));
            }
            return;
        }
        // The output modifier works only where signed zeros and denormals are given up.
        if self.omod != 0 && !batch.ieee && !mode.keeps_denormal_results(element) {
            let factor = [1.0, 2.0, 4.0, 0.5][self.omod as usize % 4];
            update_floats(values, |value| value * factor + 0.0);
        }
        if self.clamp && !matches!(element, Element::Signed(_) | Element::Unsigned(_)) {
            let keeps_nan = !mode.has(Mode::DX10_CLAMP);
            update_floats(values, |value| match value {
                _ if value.is_nan() && keeps_nan => value,
                _ if value > 0.0 => value.min(1.0),
                _ => 0.0,
            });
        }
        if batch.rounding != Round::NearestTiesToEven && element != Element::F64 {
            let direction = batch.rounding;
            update_floats(values, |value| rounding::round(value, element, direction));
        }
        if mode.has(Mode::F16_SATURATES) {
            update_floats(values, |value| saturate_float(value, element));
        }
        match element {
            Element::F32 => update(values, |bits| narrow(f64::from_bits(bits), Element::F32)),
            _ => update(values, |bits| narrow(f64::from_bits(bits), element)),
        }
        if self.flush_results.unwrap_or(!mode.keeps_denormal_results(element)) {
            let (sign, normal) =
                (1 << (element.bits() - 1), narrow(least_normal(element), element));
            update(values, |bits| if bits & !sign < normal { bits & sign } else { bits });
        }
    }
}

//! Formulas on integers and bits. A source of a signed type arrives sign-extended.

use super::batch::{Batch, Formula};
use crate::descriptor::{Element, bits, signed};
use crate::isa::Op::{self, *};

pub fn formula(op: Op) -> Option<Formula> {
    arithmetic(op).or_else(|| logic(op)).or_else(|| shift(op)).or_else(|| bytes(op))
}

fn arithmetic(op: Op) -> Option<Formula> {
    Some(match op {
        VAddNcU16 | VAddNcI16 | VAddNcU32 | VAddNcI32 | VPkAddU16 | VPkAddI16 | SAddNcU64 => {
            |x| x.bits(|a, b, _| a.wrapping_add(b))
        }
        VSubNcU16 | VSubNcI16 | VSubNcU32 | VSubNcI32 | VPkSubU16 | VPkSubI16 | SSubNcU64 => {
            |x| x.bits(|a, b, _| a.wrapping_sub(b))
        }
        VSubrevU16 | VSubrevNcU32 => |x| x.integer(|a, b, _| b - a),
        VAddCoU32 | VAddCoCiU32 | SAddU32 | SAddcU32 => |x| carry(x, |a, b, carry| a + b + carry),
        VSubCoU32 | VSubCoCiU32 | SSubU32 | SSubbU32 => |x| carry(x, |a, b, borrow| a - b - borrow),
        VSubrevCoU32 | VSubrevCoCiU32 => |x| carry(x, |a, b, borrow| b - a - borrow),
        SLshl1AddU32 => |x| carry(x, |a, b, _| (a << 1) + b),
        SLshl2AddU32 => |x| carry(x, |a, b, _| (a << 2) + b),
        SLshl3AddU32 => |x| carry(x, |a, b, _| (a << 3) + b),
        SLshl4AddU32 => |x| carry(x, |a, b, _| (a << 4) + b),
        SAddI32 | SAddkI32 => |x| overflow(x, i32::overflowing_add),
        SSubI32 => |x| overflow(x, i32::overflowing_sub),
        VAdd3U32 => |x| x.integer(|a, b, c| a + b + c),
        VXadU32 => |x| x.integer(|a, b, c| (a ^ b) + c),
        VMulLoU16 | VPkMulLoU16 | VMulLoU32 | VMulLoI32 | VMulU32U24 | VMulI32I24 | SMulI32
        | SMulkI32 | SMulU64 => |x| x.bits(|a, b, _| a.wrapping_mul(b)),
        VMulHiU32 | VMulHiI32 | VMulHiU32U24 | VMulHiI32I24 | SMulHiU32 | SMulHiI32 => {
            |x| x.bits(|a, b, _| a.wrapping_mul(b) >> 32)
        }
        VMadU16 | VMadI16 | VMadLegacyU16 | VMadLegacyI16 | VPkMadU16 | VPkMadI16 | VMadU32U16
        | VMadI32I16 | VMadU32U24 | VMadI32I24 => |x| x.integer(|a, b, c| a * b + c),
        VMadU64U32 => |x| {
            let clamp = x.clamp;
            x.flagged(|a, b, c, _| {
                let (sum, carry) = (a * b).overflowing_add(c);
                (if clamp && carry { u64::MAX } else { sum }, carry)
            });
        },
        VMadI64I32 => |x| {
            let clamp = x.clamp;
            x.flagged(|a, b, c, _| {
                let (product, addend) = (a as i64 * b as i64, c as i64);
                let sum = product.saturating_add(addend);
                (if clamp { sum } else { product.wrapping_add(addend) } as u64, sum < 0)
            });
        },
        SAbsI32 => |x| x.integer(|a, _, _| a.abs()),
        SAbsdiffI32 => |x| x.integer(|a, b, _| i64::from((a - b) as i32).abs()),
        SMinI32 | SMinU32 => |x| choose(x, |a, b| a < b),
        SMaxI32 | SMaxU32 => |x| choose(x, |a, b| a >= b),
        VMinU16 | VMinI16 | VMinU32 | VMinI32 | VPkMinU16 | VPkMinI16 => {
            |x| x.integer(|a, b, _| a.min(b))
        }
        VMaxU16 | VMaxI16 | VMaxU32 | VMaxI32 | VPkMaxU16 | VPkMaxI16 => {
            |x| x.integer(|a, b, _| a.max(b))
        }
        VMin3U16 | VMin3I16 | VMin3U32 | VMin3I32 => |x| x.integer(|a, b, c| a.min(b).min(c)),
        VMax3U16 | VMax3I16 | VMax3U32 | VMax3I32 => |x| x.integer(|a, b, c| a.max(b).max(c)),
        VMinmaxU32 | VMinmaxI32 => |x| x.integer(|a, b, c| a.min(b).max(c)),
        VMaxminU32 | VMaxminI32 => |x| x.integer(|a, b, c| a.max(b).min(c)),
        VMed3U16 | VMed3I16 | VMed3U32 | VMed3I32 => {
            |x| x.integer(|a, b, c| c.clamp(a.min(b), a.max(b)))
        }
        VDot2I32I16 | VDot2cI32I16 | VDot2U32U16 => |x| dot(x, 16),
        VDot4I32I8 | VDot4cI32I8 | VDot4U32U8 | VDot4I32Iu8 => |x| dot(x, 8),
        VDot8I32I4 | VDot8cI32I4 | VDot8U32U4 | VDot8I32Iu4 => |x| dot(x, 4),
        _ => return None,
    })
}

fn logic(op: Op) -> Option<Formula> {
    Some(match op {
        VMovB16 | VMovB32 | VMovB64 | VPkMovB32 | VAccvgprMovB32 | VAccvgprReadB32
        | VAccvgprWriteB32 | VCvtI32I16 | VCvtU32U16 | SMovB32 | SMovB64 | SMovkI32
        | SSextI32I8 | SSextI32I16 | SPackLlB32B16 | SPackLhB32B16 | SPackHlB32B16
        | SPackHhB32B16 => |x| x.bits(|a, _, _| a),
        VCndmaskB16 | VCndmaskB32 => |x| select(x, x.condition),
        SCselectB32 | SCselectB64 | SCmovB32 | SCmovB64 | SCmovkI32 => |x| select(x, !x.condition),
        VNotB16 | VNotB32 | SNotB32 | SNotB64 => |x| x.bits(|a, _, _| !a),
        VAndB16 | VAndB32 | SAndB32 | SAndB64 | SAndSaveexecB32 | SAndSaveexecB64 => {
            |x| x.bits(|a, b, _| a & b)
        }
        VOrB16 | VOrB32 | SOrB32 | SOrB64 | SOrSaveexecB32 | SOrSaveexecB64 => {
            |x| x.bits(|a, b, _| a | b)
        }
        VXorB16 | VXorB32 | SXorB32 | SXorB64 | SXorSaveexecB32 | SXorSaveexecB64 => {
            |x| x.bits(|a, b, _| a ^ b)
        }
        SNandB32 | SNandB64 | SNandSaveexecB32 | SNandSaveexecB64 => |x| x.bits(|a, b, _| !(a & b)),
        SNorB32 | SNorB64 | SNorSaveexecB32 | SNorSaveexecB64 => |x| x.bits(|a, b, _| !(a | b)),
        VXnorB32 | SXnorB32 | SXnorB64 | SXnorSaveexecB32 | SXnorSaveexecB64 => {
            |x| x.bits(|a, b, _| !(a ^ b))
        }
        SAndNot1B32 | SAndNot1B64 | SAndNot1SaveexecB32 | SAndNot1SaveexecB64
        | SAndNot1WrexecB32 | SAndNot1WrexecB64 => |x| x.bits(|a, b, _| a & !b),
        SAndNot0SaveexecB32 | SAndNot0SaveexecB64 | SAndNot0WrexecB32 | SAndNot0WrexecB64 => {
            |x| x.bits(|a, b, _| !a & b)
        }
        SOrNot1B32 | SOrNot1B64 | SOrNot1SaveexecB32 | SOrNot1SaveexecB64 => {
            |x| x.bits(|a, b, _| a | !b)
        }
        SOrNot0SaveexecB32 | SOrNot0SaveexecB64 => |x| x.bits(|a, b, _| !a | b),
        VOr3B32 => |x| x.bits(|a, b, c| a | b | c),
        VXor3B32 => |x| x.bits(|a, b, c| a ^ b ^ c),
        VAndOrB32 => |x| x.bits(|a, b, c| a & b | c),
        VBfiB32 => |x| x.bits(|a, b, c| a & b | !a & c),
        VBitop3B16 | VBitop3B32 => truth_table,
        VBfrevB32 | SBrevB32 | SBrevB64 => |x| sized(x, |a, _, _, n| a.reverse_bits() >> (64 - n)),
        VBcntU32B32 => |x| x.bits(|a, b, _| u64::from(a.count_ones()) + b),
        SBcnt1I32B32 | SBcnt1I32B64 => |x| x.bits(|a, _, _| a.count_ones().into()),
        SBcnt0I32B32 | SBcnt0I32B64 => |x| sized(x, |a, _, _, n| n - u64::from(a.count_ones())),
        VMbcntLoU32B32 => |x| x.each(|lane, a, b, _| ones_below(a, lane) + b),
        VMbcntHiU32B32 => |x| x.each(|lane, a, b, _| ones_below(a << 32, lane) + b),
        VClzI32U32 | SClzI32U32 | SClzI32U64 => |x| sized(x, |a, _, _, n| leading_zeros(a, n)),
        VClsI32 | SClsI32 | SClsI32I64 => {
            |x| sized(x, |a, _, _, n| leading_zeros(a ^ (a as i64 >> 63) as u64, n))
        }
        VCtzI32B32 | SCtzI32B32 | SCtzI32B64 => |x| x.bits(|a, _, _| trailing_zeros(a)),
        SFf0I32B32 | SFf0I32B64 => |x| sized(x, |a, _, _, n| trailing_zeros(!a & ones(n))),
        SQuadmaskB32 | SQuadmaskB64 => |x| x.bits(|a, _, _| by_quad(a, |quad| 1 << quad)),
        SWqmB32 | SWqmB64 => |x| x.bits(|a, _, _| by_quad(a, |quad| 15 << (4 * quad))),
        SBitreplicateB64B32 => {
            |x| x.bits(|a, _, _| (0..32).map(|bit| ((a >> bit & 1) * 3) << (2 * bit)).sum())
        }
        VPrngB32 => |x| x.bits(|a, _, _| (a << 1) ^ ((a >> 31) * 197)),
        _ => return None,
    })
}

fn shift(op: Op) -> Option<Formula> {
    Some(match op {
        VLshlrevB16 | VLshlrevB32 | VLshlrevB64 | VPkLshlrevB16 => {
            |x| shifted(x, |a, b, mask| b << (a & mask))
        }
        VLshrrevB16 | VLshrrevB32 | VLshrrevB64 | VPkLshrrevB16 => {
            |x| shifted(x, |a, b, mask| b >> (a & mask))
        }
        VAshrrevI16 | VAshrrevI32 | VAshrrevI64 | VPkAshrrevI16 => {
            |x| shifted(x, |a, b, mask| (b as i64 >> (a & mask)) as u64)
        }
        VLshlB32 | VLshlB64 | SLshlB32 | SLshlB64 => |x| shifted(x, |a, b, mask| a << (b & mask)),
        VLshrB32 | VLshrB64 | SLshrB32 | SLshrB64 => |x| shifted(x, |a, b, mask| a >> (b & mask)),
        VAshrI32 | VAshrI64 | SAshrI32 | SAshrI64 => {
            |x| shifted(x, |a, b, mask| (a as i64 >> (b & mask)) as u64)
        }
        VAshrPkI8I32 | VAshrPkU8I32 => |x| x.integer(|a, b, _| a >> (b & 31)),
        VLshlAddU32 => |x| x.bits(|a, b, c| (a << (b & 31)) + c),
        VLshlAddU64 => |x| x.bits(|a, b, c| (a << (b & 7)).wrapping_add(c)),
        VAddLshlU32 => |x| x.bits(|a, b, c| (a + b) << (c & 31)),
        VLshlOrB32 => |x| x.bits(|a, b, c| a << (b & 31) | c),
        VAlignbitB32 => |x| x.bits(|a, b, c| (a << 32 | b) >> (c & 31)),
        VAlignbyteB32 => |x| x.bits(|a, b, c| (a << 32 | b) >> (8 * (c & 3))),
        VBfmB32 | SBfmB32 | SBfmB64 => |x| shifted(x, |a, b, mask| ones(a & mask) << (b & mask)),
        VBfeU32 => |x| x.bits(|a, b, c| a >> (b & 31) & ones(c & 31)),
        VBfeI32 => |x| x.bits(|a, b, c| signed_field(a, b & 31, c & 31)),
        SBfeU32 | SBfeU64 => |x| shifted(x, |a, b, mask| a >> (b & mask) & ones(b >> 16 & 127)),
        SBfeI32 | SBfeI64 => |x| shifted(x, |a, b, mask| signed_field(a, b & mask, b >> 16 & 127)),
        SBitset0B32 | SBitset0B64 => |x| shifted(x, |a, b, mask| b & !(1 << (a & mask))),
        SBitset1B32 | SBitset1B64 => |x| shifted(x, |a, b, mask| b | 1 << (a & mask)),
        SBitcmp0B32 | SBitcmp0B64 => |x| shifted(x, |a, b, mask| !a >> (b & mask) & 1),
        SBitcmp1B32 | SBitcmp1B64 => |x| shifted(x, |a, b, mask| a >> (b & mask) & 1),
        _ => return None,
    })
}

fn bytes(op: Op) -> Option<Formula> {
    Some(match op {
        VPermB32 => |x| x.bits(|a, b, c| by_byte(|at| permuted(a << 32 | b, byte(c, at)))),
        VLerpU8 => {
            |x| x.bits(|a, b, c| by_byte(|n| (byte(a, n) + byte(b, n) + byte(c, n) % 2) / 2))
        }
        VSadU8 => |x| x.bits(|a, b, c| differences(a, b, false) + c),
        VSadHiU8 => |x| x.bits(|a, b, c| (differences(a, b, false) << 16) + c),
        VMsadU8 => |x| x.bits(|a, b, c| differences(a, b, true) + c),
        VSadU16 => |x| {
            x.bits(|a, b, c| (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16) + c)
        },
        VSadU32 => |x| x.bits(|a, b, c| a.abs_diff(b) + c),
        VQsadPkU16U8 => |x| x.bits(|a, b, c| sliding_differences(a, b, c, false)),
        VMqsadPkU16U8 => |x| x.bits(|a, b, c| sliding_differences(a, b, c, true)),
        _ => return None,
    })
}

pub fn compare(x: &mut Batch) {
    match x.source_type {
        Element::Signed(_) => x.compare(|bits| bits as i64),
        _ => x.compare(|bits| bits),
    }
}

/// `v_cmp_class`, on the bits of a float.
pub fn classify(x: &mut Batch) {
    let width = x.source_type.bits();
    let mantissa = match width {
        16 => 10,
        32 => 23,
        _ => 52,
    };
    let infinity = ones(u64::from(width) - 1) & !ones(mantissa);
    x.flagged(|value, accepted, _, _| {
        let magnitude = value & ones(u64::from(width) - 1);
        let size = [1, 1 << mantissa, infinity].iter().filter(|&&bound| magnitude >= bound).count();
        let class = match (magnitude > infinity, value == magnitude) {
            (true, _) => (magnitude >> (mantissa - 1) & 1) as usize,
            (false, true) => 6 + size,
            (false, false) => 5 - size,
        };
        (0, accepted >> class & 1 != 0)
    });
}

fn carry(x: &mut Batch, formula: impl Fn(i64, i64, i64) -> i64) {
    x.flagged(|a, b, _, carry| {
        let exact = formula(a as i64, b as i64, carry.into()) as u64;
        (exact, exact >> 32 != 0)
    });
}

fn overflow(x: &mut Batch, formula: impl Fn(i32, i32) -> (i32, bool)) {
    x.flagged(|a, b, _, _| {
        let (value, overflowed) = formula(a as i32, b as i32);
        (value as u64, overflowed)
    });
}

fn choose(x: &mut Batch, first: impl Fn(i64, i64) -> bool) {
    x.flagged(|a, b, _, _| if first(a as i64, b as i64) { (a, true) } else { (b, false) });
}

fn select(x: &mut Batch, second: u64) {
    x.each(|lane, a, b, _| if second >> lane & 1 != 0 { b } else { a });
}

/// The formula also takes the width of the first source.
fn sized(x: &mut Batch, formula: impl Fn(u64, u64, u64, u64) -> u64) {
    let width = x.source_type.bits().into();
    x.bits(|a, b, c| formula(a, b, c, width));
}

/// The formula also takes the mask for a shift amount.
fn shifted(x: &mut Batch, formula: impl Fn(u64, u64, u64) -> u64) {
    let mask = u64::from(x.width()) - 1;
    x.bits(|a, b, _| formula(a, b, mask));
}

/// The parameter's two low bits say which of the factors are signed.
fn dot(x: &mut Batch, width: u32) {
    let signs = x.parameter;
    let element = |word: i64, at: u32, factor: u32| {
        let raw = bits(word as u32, at * width, width);
        if signs >> factor & 1 != 0 { i64::from(signed(raw, width)) } else { raw.into() }
    };
    x.integer(|a, b, c| {
        (0..32 / width).fold(c, |sum, n| sum + element(a, n, 0) * element(b, n, 1))
    });
}

fn truth_table(x: &mut Batch) {
    let table = x.parameter;
    x.bits(|a, b, c| {
        (0..8).filter(|row| table >> row & 1 != 0).fold(0, |result, row| {
            let literal = |value: u64, bit: u32| if row & bit != 0 { value } else { !value };
            result | literal(a, 4) & literal(b, 2) & literal(c, 1)
        })
    });
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

fn ones_below(mask: u64, lane: usize) -> u64 {
    (mask & ones(lane as u64)).count_ones().into()
}

fn leading_zeros(value: u64, width: u64) -> u64 {
    if value == 0 { u64::MAX } else { u64::from(value.leading_zeros()) + width - 64 }
}

fn trailing_zeros(value: u64) -> u64 {
    if value == 0 { u64::MAX } else { value.trailing_zeros().into() }
}

fn signed_field(value: u64, low: u64, width: u64) -> u64 {
    let unused = 64 - width.min(64);
    if width == 0 { 0 } else { (((value as i64 >> low) << unused) >> unused) as u64 }
}

/// Sums `bits` over the groups of four bits that are not zero.
fn by_quad(value: u64, bits: impl Fn(u32) -> u64) -> u64 {
    (0..16).filter(|quad| value >> (4 * quad) & 15 != 0).map(bits).sum()
}

fn byte(value: u64, index: u64) -> u64 {
    value >> (8 * index) & 0xff
}

fn by_byte(formula: impl Fn(u64) -> u64) -> u64 {
    (0..4).map(|index| formula(index) << (8 * index)).sum()
}

fn permuted(both: u64, selector: u64) -> u64 {
    match selector {
        0..8 => byte(both, selector),
        8..12 => (both >> (16 * (selector - 8) + 15) & 1) * 0xff,
        12 => 0,
        _ => 0xff,
    }
}

/// The sum of the differences of four bytes; if `masked`, only where the second's is not zero.
fn differences(a: u64, b: u64, masked: bool) -> u64 {
    (0..4).filter(|&n| !masked || byte(b, n) != 0).map(|n| byte(a, n).abs_diff(byte(b, n))).sum()
}

fn sliding_differences(a: u64, b: u64, sums: u64, masked: bool) -> u64 {
    let sum =
        |n: u64| (differences(a >> (8 * n), b, masked) + (sums >> (16 * n) & 0xffff)) & 0xffff;
    (0..4).map(|n| sum(n) << (16 * n)).sum()
}

//! Operations on integers of 1 to 128 bits, and on pointers.

use super::Operation;
use crate::ir::{Flags, Immediate, IntCC, Opcode};

/// Ones in the lowest 1 to 128 bits.
#[inline]
pub fn mask(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

/// The signed value of an integer of 1 to 128 bits.
#[inline]
pub fn signed(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)) as i128 >> (128 - width)
}

/// The unsigned product, shifted right by the width.
fn high_product(x: u128, y: u128, width: u32) -> u128 {
    let (low, high) = x.carrying_mul(y, 0);
    high << (128 - width) | low.unbounded_shr(width)
}

fn compare(condition: IntCC, x: u128, y: u128, width: u32) -> bool {
    let (sx, sy) = (signed(x, width), signed(y, width));
    match condition {
        IntCC::Eq => x == y,
        IntCC::Ne => x != y,
        IntCC::Slt => sx < sy,
        IntCC::Sle => sx <= sy,
        IntCC::Sgt => sx > sy,
        IntCC::Sge => sx >= sy,
        IntCC::Ult => x < y,
        IntCC::Ule => x <= y,
        IntCC::Ugt => x > y,
        IntCC::Uge => x >= y,
    }
}

fn permute_bytes(high: u128, low: u128, selector: u128) -> u128 {
    let source = ((high << 32 | low) as u64).to_le_bytes();
    let picked = (selector as u32).to_le_bytes().map(|pick| match pick as usize {
        index @ 0..8 => source[index],
        sign @ 8..12 => (source[(sign - 8) * 2 + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    });
    u32::from_le_bytes(picked).into()
}

#[inline]
pub(super) fn evaluate(operation: &Operation, [x, y, z]: [u128; 3]) -> Option<u128> {
    use Opcode::*;
    let width = operation.operand.bits().max(1);
    let all = mask(width);
    let s = |bits| signed(bits, width);
    let (least, most) = (!(all >> 1) as i128, (all >> 1) as i128);
    let fits = |exact: Option<u128>| exact.is_some_and(|exact| exact <= all);
    let fits_signed = |exact: Option<i128>| exact.is_some_and(|it| least <= it && it <= most);
    // Each promise is checked only where it is made.
    let keeps =
        |flag, holds: &dyn Fn() -> bool| (!operation.flags.contains(flag) || holds()).then_some(());
    let amount = || match width {
        32 | 64 => Some(y as u32 % width),
        _ => (y < width.into()).then_some(y as u32),
    };
    let result = match operation.opcode {
        PtrAdd => x.wrapping_add(y),
        Iadd => {
            keeps(Flags::NUW, &|| fits(x.checked_add(y)))?;
            keeps(Flags::NSW, &|| fits_signed(s(x).checked_add(s(y))))?;
            x.wrapping_add(y)
        }
        Isub => {
            keeps(Flags::NUW, &|| x >= y)?;
            keeps(Flags::NSW, &|| fits_signed(s(x).checked_sub(s(y))))?;
            x.wrapping_sub(y)
        }
        Imul => {
            keeps(Flags::NUW, &|| fits(x.checked_mul(y)))?;
            keeps(Flags::NSW, &|| fits_signed(s(x).checked_mul(s(y))))?;
            x.wrapping_mul(y)
        }
        Umulhi => high_product(x, y, width),
        Smulhi => (high_product(x, y, width))
            .wrapping_sub(if s(x) < 0 { y } else { 0 })
            .wrapping_sub(if s(y) < 0 { x } else { 0 }),
        Udiv => {
            keeps(Flags::EXACT, &|| x.checked_rem(y) == Some(0))?;
            x.checked_div(y)?
        }
        Urem => x.checked_rem(y)?,
        Sdiv | Srem if !fits_signed(s(x).checked_div(s(y))) => return None,
        Sdiv => {
            keeps(Flags::EXACT, &|| s(x) % s(y) == 0)?;
            (s(x) / s(y)) as u128
        }
        Srem => (s(x) % s(y)) as u128,
        Smin => s(x).min(s(y)) as u128,
        Smax => s(x).max(s(y)) as u128,
        Umin => x.min(y),
        Umax => x.max(y),
        Iabs => s(x).unsigned_abs(),
        UaddSat => x.saturating_add(y).min(all),
        UsubSat => x.saturating_sub(y),
        SaddSat => s(x).saturating_add(s(y)).clamp(least, most) as u128,
        SsubSat => s(x).saturating_sub(s(y)).clamp(least, most) as u128,
        UaddOverflows => (!fits(x.checked_add(y))).into(),
        UmulOverflows => (!fits(x.checked_mul(y))).into(),
        SaddOverflows => (!fits_signed(s(x).checked_add(s(y)))).into(),
        SsubOverflows => (!fits_signed(s(x).checked_sub(s(y)))).into(),
        SmulOverflows => (!fits_signed(s(x).checked_mul(s(y)))).into(),
        Icmp => compare(IntCC::from_bits(operation.immediate), x, y, width).into(),
        Uextend => keeps(Flags::NON_NEGATIVE, &|| s(x) >= 0).map(|()| x)?,
        Sextend => s(x) as u128,
        Ireduce => {
            keeps(Flags::NUW, &|| x <= mask(operation.result.bits()))?;
            keeps(Flags::NSW, &|| s(x) == signed(x, operation.result.bits()))?;
            x
        }
        Band => x & y,
        Bor => keeps(Flags::DISJOINT, &|| x & y == 0).map(|()| x | y)?,
        Bxor => x ^ y,
        Ishl => {
            let amount = amount()?;
            let shifted = x << amount & all;
            keeps(Flags::NUW, &|| shifted >> amount == x)?;
            keeps(Flags::NSW, &|| s(shifted) >> amount == s(x))?;
            shifted
        }
        Ushr | Sshr => {
            let amount = amount()?;
            keeps(Flags::EXACT, &|| x.trailing_zeros() >= amount)?;
            if operation.opcode == Ushr { x >> amount } else { (s(x) >> amount) as u128 }
        }
        FunnelLeft => {
            let amount = (z % u128::from(width)) as u32;
            x << amount | y.unbounded_shr(width - amount)
        }
        FunnelRight => {
            let amount = (z % u128::from(width)) as u32;
            x.unbounded_shl(width - amount) | y >> amount
        }
        Popcnt => x.count_ones().into(),
        Clz | Ctz if x == 0 => keeps(Flags::NON_ZERO, &|| false).map(|()| width.into())?,
        Clz => (x.leading_zeros() - (128 - width)).into(),
        Ctz => x.trailing_zeros().into(),
        Bitrev => x.reverse_bits() >> (128 - width),
        Bswap => x.swap_bytes() >> (128 - width),
        BytePermute => permute_bytes(x, y, z),
        _ => return None,
    };
    Some(result & mask(operation.result.bits()))
}

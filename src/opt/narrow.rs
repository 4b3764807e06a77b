//! Shrinks loads to the lanes that are used.

use super::alias::may_write;
use super::dead::Sweeper;
use super::edit::{Values, extract, insert, rewrite};
use super::facts::{Facts, low_bits};
use crate::ir::{
    Access, BufferAccess, Conversion, Fetch, Function, ImageAccess, Immediate, Opcode, Type, Value,
};

/// Returns whether it shrank any. What it leaves is dead in part.
pub(super) fn run(func: &mut Function, facts: &Facts, sweeper: &Sweeper) -> bool {
    let mut changed = false;
    for (load, used) in sweeper.partly_used() {
        let (ty, used) = (func[load].ty, u32::from(used));
        let all = low_bits(ty.lanes()) as u32;
        if used == 0 || used == all || ty.lanes() > 16 || may_write(func, load) {
            continue;
        }
        let smaller = match func[load].opcode {
            Opcode::Load => shrink_plain(func, facts, load, used),
            Opcode::BufferLoad | Opcode::ConstantBufferLoad => shrink_buffer(func, load, used),
            Opcode::ImageLoad => shrink_image(func, load, used),
            _ => None,
        };
        if let Some((kept, bits)) = smaller.filter(|&(kept, _)| kept & all != all) {
            replace(func, load, kept, bits);
            changed = true;
        }
    }
    changed
}

/// The first and the count of the dwords that hold the lanes, and the lanes in each.
fn dwords(ty: Type, used: u32) -> Option<(u32, u32, u32)> {
    let width = Some(ty.lane_bits()).filter(|width| matches!(width, 8 | 16 | 32))?;
    let (first, last) = (used.trailing_zeros() * width / 32, used.ilog2() * width / 32);
    ty.bits().is_multiple_of(32).then_some((first, last + 1 - first, 32 / width))
}

/// Each of these gives the lanes to keep, and the new immediate.
fn shrink_plain(func: &Function, facts: &Facts, load: Value, used: u32) -> Option<(u32, u64)> {
    let (ty, address) = (func[load].ty, func.operands(load)[0]);
    let (first, count, lanes) = dwords(ty, used)?;
    let access: Access = func[load].immediate();
    let offset = access.offset.checked_add(4 * first as i32)?;
    let align = access.align.min((4 * first).trailing_zeros() as u8);
    // Scalar loads and workgroup memory would take odd sizes in two parts.
    let any_size = facts.of(address).varies && func[address].ty == Type::PTR_GLOBAL;
    let fits = any_size || count.is_power_of_two() && first.is_multiple_of(count);
    let kept = (low_bits(count * lanes) as u32) << (first * lanes);
    fits.then(|| (kept, Access { offset, align, ..access }.to_bits()))
}

/// Only the end goes, as the range check and the format count from the start.
fn shrink_buffer(func: &Function, load: Value, used: u32) -> Option<(u32, u64)> {
    let (first, mut count, lanes) = dwords(func[load].ty, used)?;
    count += first;
    if func[load].opcode == Opcode::ConstantBufferLoad {
        count = count.next_power_of_two();
    }
    let is_raw = func[load].immediate::<BufferAccess>().conversion == Conversion::Raw;
    (is_raw || lanes <= 2).then(|| (low_bits(count * lanes) as u32, func[load].bits))
}

fn shrink_image(func: &Function, load: Value, used: u32) -> Option<(u32, u64)> {
    let access: ImageAccess = func[load].immediate();
    let words = low_bits(access.data_words()) as u32;
    // The status word stays, and one channel at least.
    let status = low_bits(func[load].ty.lanes()) as u32 & !words;
    let kept = if used & words == 0 { 1 } else { used & words };
    let channels = (0..4).filter(|channel| access.mask >> channel & 1 != 0);
    let mask = (channels.enumerate())
        .filter(|(word, _)| kept >> word & 1 != 0)
        .fold(0, |mask, (_, channel)| mask | 1 << channel);
    (access.fetch == Fetch::Texel && !access.half && func[load].ty.lane() == Type::I32)
        .then(|| (kept | status, ImageAccess { mask, ..access }.to_bits()))
}

/// Loads only the kept lanes, and turns the old load into a vector of them.
fn replace(func: &mut Function, load: Value, kept: u32, bits: u64) {
    let (whole, operands) = (func[load].ty, Values::from_slice(func.operands(load)));
    let ty = whole.lane().by(kept.count_ones()).unwrap_or(whole.lane());
    let smaller = insert(func, load, func[load].opcode, ty, &operands);
    func[smaller].bits = bits;
    let unused = func.make(Opcode::Undef, whole.lane(), 0, &[]);
    let lanes: Values = (0..whole.lanes())
        .map(|lane| match kept >> lane & 1 {
            0 => unused,
            _ if !ty.is_vector() => smaller,
            _ => extract(func, load, smaller, (kept & low_bits(lane) as u32).count_ones()),
        })
        .collect();
    rewrite(func, load, Opcode::Vector, &lanes);
}

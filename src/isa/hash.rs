//! The hash of mnemonics, which the build script shares.

/// The slots of the table of mnemonics.
pub const SLOTS: usize = 1 << 13;

/// The slots to try for a mnemonic, in order.
#[inline]
pub fn probes(name: &str) -> impl Iterator<Item = usize> + use<> {
    let hash =
        name.bytes().fold(0u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x9e37_79b1));
    let first = (hash >> (32 - SLOTS.ilog2())) as usize;
    (first..first + SLOTS).map(|slot| slot % SLOTS)
}

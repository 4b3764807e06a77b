//! Named differences between processors. Whether an instruction exists is in the instruction table.

/// Declares a set of named bits.
macro_rules! bit_set {
    ($(#[$doc:meta])* $vis:vis $set:ident($bits:ty): $($(#[$about:meta])* $name:ident,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        $vis struct $set(pub(crate) $bits);

        const _: () = {
            #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Bit { $($name,)* }
            impl $set { $($(#[$about])* pub const $name: Self = Self(1 << Bit::$name as u32);)* }
        };

        impl $set {
            /// Whether every member of `other` is present.
            #[inline]
            #[allow(dead_code, reason = "not every set needs it")]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any member of `other` is present.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        impl std::ops::BitOr for $set {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }
    };
}
pub(crate) use bit_set;

bit_set! {
    /// A set of named features.
    pub Features(u64):
    /// Waves of 32 lanes exist, and are the default.
    WAVE32,
    /// Page faults can be replayed; the target ID has an `xnack` setting.
    XNACK,
    /// The target ID has a `sramecc` setting.
    SRAMECC,
    /// 1/(2 pi) is an inline constant.
    INLINE_INV_2PI,
    /// VOP3 and VOP3P instructions take a literal.
    VOP3_LITERAL,
    /// A vector instruction may read two scalar values.
    WIDE_CONSTANT_BUS,
    /// Tuples of VGPRs and AGPRs start at an even register.
    ALIGNED_VGPRS,
    /// There is a file of accumulation registers.
    AGPRS,
    /// VGPRs and AGPRs share one file, and matrix instructions take either.
    UNIFIED_AGPRS,
    /// The three work-item IDs arrive in `v0`, ten bits each.
    PACKED_WORKITEM_IDS,
    /// The workgroup IDs arrive in `ttmp9` and `ttmp7`.
    WORKGROUP_IDS_IN_TTMP,
    /// The hardware sets up the base of scratch memory.
    ARCHITECTED_SCRATCH,
    /// A scratch address may add a VGPR to an SGPR.
    SCRATCH_VGPR_PLUS_SGPR,
    /// In wave32, user and system SGPRs must number at least 16.
    USER_SGPR_INIT_BUG,
    /// `m0` bounds every LDS access.
    LDS_NEEDS_M0,
    /// The apertures of generic pointers can be read as operands.
    APERTURE_REGISTERS,
    /// `flat_*` instructions ignore their offset field.
    FLAT_OFFSET_BUG,
    /// Formatted d16 accesses take one register for each half.
    UNPACKED_D16,
    /// Sub-dword addressing.
    SDWA,
    /// Sub-dword addressing takes SGPRs and inline constants, and compares into any SGPR.
    SDWA_SCALARS,
    /// Data-parallel operands.
    DPP,
    /// The short encodings use the top register bit to select a half.
    TRUE16,
    /// Two vector instructions can issue as one.
    DUAL_ISSUE,
    /// Stores have their own counter.
    STORE_COUNTER,
    /// Each counter has its own wait instruction, and LDS is counted apart from scalar loads.
    SPLIT_COUNTERS,
    /// Memory instructions name a scope and a temporal hint.
    CACHE_SCOPES,
    /// Memory instructions have the bits `sc0`, `sc1` and `nt`.
    CACHE_SC_BITS,
    /// A barrier does not need the counters to be zero.
    BACK_OFF_BARRIER,
    /// `v_fma_f32` runs at full rate.
    FAST_FMA_F32,
    /// The destination of `v_mad_u64_u32` may not overlap a source.
    MAD64_OVERLAP_BUG,
    /// A fresh transcendental result needs a wait before use.
    TRANS_USE_HAZARD,
    /// `s_trap 2` may do nothing.
    IGNORED_TRAP_BUG,
    /// The register file is half as large again.
    LARGE_VGPR_FILE,
    /// A kernel must claim exactly 96 SGPRs.
    SGPR_INIT_BUG,
    /// The name stands for a family of processors, and the code object must be version 6.
    GENERIC,
}

impl Features {
    /// The union of several sets.
    pub const fn of(sets: &[Self]) -> Self {
        let (mut bits, mut index) = (0, 0);
        while index < sets.len() {
            bits |= sets[index].0;
            index += 1;
        }
        Self(bits)
    }
}

//! The types of values.

use std::fmt;

use super::AddressSpace;

/// A scalar, or a vector of 2 to [`Type::MAX_LANES`] scalars. In memory, lanes are packed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Type {
    /// 0 for no value, the width for an integer, then the floats, then the pointers.
    scalar: u8,
    extra_lanes: u8,
}

const FIRST_FLOAT: u8 = 129;
const FIRST_POINTER: u8 = 133;

impl Type {
    /// The most lanes in a vector.
    pub const MAX_LANES: u32 = 256;

    /// The type of an instruction that has no result.
    pub const VOID: Self = Self::scalar(0);
    pub const I1: Self = Self::scalar(1);
    pub const I8: Self = Self::scalar(8);
    pub const I16: Self = Self::scalar(16);
    pub const I32: Self = Self::scalar(32);
    pub const I64: Self = Self::scalar(64);
    pub const I128: Self = Self::scalar(128);
    pub const F16: Self = Self::scalar(FIRST_FLOAT);
    pub const BF16: Self = Self::scalar(FIRST_FLOAT + 1);
    pub const F32: Self = Self::scalar(FIRST_FLOAT + 2);
    pub const F64: Self = Self::scalar(FIRST_FLOAT + 3);
    pub const PTR_GENERIC: Self = Self::ptr(AddressSpace::Generic);
    pub const PTR_GLOBAL: Self = Self::ptr(AddressSpace::Global);
    pub const PTR_WORKGROUP: Self = Self::ptr(AddressSpace::Workgroup);
    pub const PTR_CONSTANT: Self = Self::ptr(AddressSpace::Constant);
    pub const PTR_PRIVATE: Self = Self::ptr(AddressSpace::Private);
    pub const I16X2: Self = Self::I16.by(2).unwrap();
    pub const F16X2: Self = Self::F16.by(2).unwrap();
    pub const F32X2: Self = Self::F32.by(2).unwrap();
    pub const I32X2: Self = Self::I32.by(2).unwrap();
    pub const I64X2: Self = Self::I64.by(2).unwrap();
    /// A buffer descriptor.
    pub const I32X4: Self = Self::I32.by(4).unwrap();
    /// An image descriptor.
    pub const I32X8: Self = Self::I32.by(8).unwrap();

    const fn scalar(scalar: u8) -> Self {
        Self { scalar, extra_lanes: 0 }
    }

    /// The integer of 1 to 128 bits.
    pub const fn int(bits: u32) -> Option<Self> {
        if bits >= 1 && bits <= 128 { Some(Self::scalar(bits as u8)) } else { None }
    }

    /// A pointer into an address space.
    pub const fn ptr(space: AddressSpace) -> Self {
        Self::scalar(FIRST_POINTER + space as u8)
    }

    /// This type's lane, `lanes` times. One lane gives a scalar.
    #[inline]
    pub const fn by(self, lanes: u32) -> Option<Self> {
        if self.scalar == 0 || lanes == 0 || lanes > Self::MAX_LANES {
            return None;
        }
        Some(Self { extra_lanes: (lanes - 1) as u8, ..self })
    }

    /// As many lanes as this type has, each of `lane`'s kind.
    #[inline]
    pub const fn with_lane(self, lane: Self) -> Self {
        Self { scalar: lane.scalar, ..self }
    }

    /// The type of one lane.
    #[inline]
    pub const fn lane(self) -> Self {
        Self::scalar(self.scalar)
    }

    /// The number of lanes; 1 for a scalar.
    #[inline]
    pub const fn lanes(self) -> u32 {
        self.extra_lanes as u32 + 1
    }

    #[inline]
    pub const fn is_vector(self) -> bool {
        self.extra_lanes != 0
    }

    /// Whether the lanes are integers.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.scalar != 0 && self.scalar < FIRST_FLOAT
    }

    /// Whether the lanes are floats.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.scalar >= FIRST_FLOAT && self.scalar < FIRST_POINTER
    }

    /// Whether the lanes are pointers.
    #[inline]
    pub const fn is_ptr(self) -> bool {
        self.scalar >= FIRST_POINTER
    }

    /// Where the lanes point, if they are pointers.
    #[inline]
    pub const fn space(self) -> Option<AddressSpace> {
        match self.scalar.checked_sub(FIRST_POINTER) {
            Some(index) => Some(AddressSpace::ALL[index as usize]),
            None => None,
        }
    }

    /// The bits in one lane.
    #[inline]
    pub const fn lane_bits(self) -> u32 {
        const FLOATS_AND_POINTERS: [u8; 9] = [16, 16, 32, 64, 64, 64, 32, 64, 32];
        match self.scalar.checked_sub(FIRST_FLOAT) {
            Some(index) => FLOATS_AND_POINTERS[index as usize] as u32,
            None => self.scalar as u32,
        }
    }

    /// The bits in all lanes.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.lane_bits() * self.lanes()
    }

    /// The bytes that a load or store touches.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The type with integer lanes of the same width.
    #[inline]
    pub const fn as_int(self) -> Self {
        Self { scalar: self.lane_bits() as u8, ..self }
    }

    /// Ones in the bits of a lane, up to 64.
    #[inline]
    pub const fn lane_mask(self) -> u64 {
        if self.lane_bits() >= 64 { u64::MAX } else { (1 << self.lane_bits()) - 1 }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lane(), self.space()) {
            (Self::VOID, _) => f.write_str("void"),
            (Self::BF16, _) => f.write_str("bf16"),
            (_, Some(space)) => write!(f, "ptr.{}", AddressSpace::WORDS[space as usize]),
            _ => write!(f, "{}{}", if self.is_int() { 'i' } else { 'f' }, self.lane_bits()),
        }?;
        if self.is_vector() { write!(f, "x{}", self.lanes()) } else { Ok(()) }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::str::FromStr for Type {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        Self::from_name(text).ok_or_else(|| crate::Error::new(format!("unknown type `{text}`")))
    }
}

impl Type {
    /// The type that prints as `name`, unless that is `void`.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let (lane, lanes) = match name.bytes().position(|byte| byte == b'x') {
            Some(at) => (&name[..at], name[at + 1..].parse().ok().filter(|&lanes| lanes > 1)?),
            None => (name, 1),
        };
        let lane = match (lane, lane.strip_prefix("ptr.")) {
            ("f16", _) => Self::F16,
            ("bf16", _) => Self::BF16,
            ("f32", _) => Self::F32,
            ("f64", _) => Self::F64,
            (_, Some(space)) => Self::ptr(AddressSpace::from_word(space)?),
            _ => Self::int(lane.strip_prefix('i')?.parse().ok()?)?,
        };
        lane.by(lanes)
    }
}

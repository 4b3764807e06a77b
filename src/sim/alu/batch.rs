//! The widened operands of all lanes, and the loops that apply a formula to them.

use rustc_apfloat::Round;

use crate::descriptor::{Element, bits};

/// One value for each lane.
pub type Lanes = [u64; 64];

/// Computes `Batch::results`, and perhaps `Batch::flags`, from `Batch::sources`.
pub type Formula = fn(&mut Batch);

/// Gives each lane a value.
#[inline]
pub fn fill(values: &mut [u64], value: impl Fn(usize) -> u64) {
    let lanes = values.len().min(64);
    for (lane, slot) in values[..lanes].iter_mut().enumerate() {
        *slot = value(lane);
    }
}

/// A wave's mode register.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode(pub u32);

impl Mode {
    pub const DX10_CLAMP: u32 = 1 << 8;
    pub const IEEE: u32 = 1 << 9;
    /// A finite result that is too large for a half or an 8-bit float becomes the largest one.
    pub const F16_SATURATES: u32 = 1 << 23;
    pub const INDEXED_VGPRS: u32 = 1 << 27;

    #[inline]
    pub fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }

    #[inline]
    fn field(self, low: u32, element: Element) -> u32 {
        bits(self.0, low + if element == Element::F32 { 0 } else { 2 }, 2)
    }

    #[inline]
    pub fn rounding(self, element: Element) -> Round {
        use Round::{NearestTiesToEven, TowardNegative, TowardPositive, TowardZero};
        [NearestTiesToEven, TowardPositive, TowardNegative, TowardZero]
            [self.field(0, element) as usize]
    }

    #[inline]
    pub fn keeps_denormal_sources(self, element: Element) -> bool {
        self.field(4, element) & 1 != 0
    }

    #[inline]
    pub fn keeps_denormal_results(self, element: Element) -> bool {
        self.field(4, element) & 2 != 0
    }
}

/// What a formula works on.
pub struct Batch {
    pub lanes: usize,
    /// The bits of `i64` or of `f64` values. A two-element dot product uses all rows.
    pub sources: [Lanes; 5],
    pub results: Lanes,
    /// A bit for each lane: the lane mask or `scc` on the way in.
    pub condition: u64,
    /// The same on the way out, if the formula has one.
    pub flags: Option<u64>,
    /// The types of the first source and of the result.
    pub source_type: Element,
    pub result_type: Element,
    /// What a comparison accepts, a truth table, or the like.
    pub parameter: u32,
    pub clamp: bool,
    /// Signalling NaNs pass through a minimum or maximum.
    pub ieee: bool,
    pub rounding: Round,
    /// Makes approximate instructions err.
    pub perturbation: Option<u64>,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            lanes: 0,
            sources: [[0; 64]; 5],
            results: [0; 64],
            condition: 0,
            flags: None,
            source_type: Element::F32,
            result_type: Element::F32,
            parameter: 0,
            clamp: false,
            ieee: false,
            rounding: Round::NearestTiesToEven,
            perturbation: None,
        }
    }
}

impl Batch {
    /// The bits in the result.
    #[inline]
    pub fn width(&self) -> u32 {
        self.result_type.bits()
    }

    /// Applies a formula of the lane's number and the bits of three sources.
    #[inline]
    pub fn each(&mut self, formula: impl Fn(usize, u64, u64, u64) -> u64) {
        let [a, b, c, ..] = &self.sources;
        fill(&mut self.results[..self.lanes], |lane| formula(lane, a[lane], b[lane], c[lane]));
    }

    #[inline]
    pub fn bits(&mut self, formula: impl Fn(u64, u64, u64) -> u64) {
        self.each(|_, a, b, c| formula(a, b, c));
    }

    /// For sources of up to 32 bits, whose exact result is then wrapped or clamped.
    #[inline]
    pub fn integer(&mut self, formula: impl Fn(i64, i64, i64) -> i64) {
        self.bits(|a, b, c| formula(a as i64, b as i64, c as i64) as u64);
    }

    #[inline]
    pub fn float(&mut self, formula: impl Fn(f64, f64, f64) -> f64) {
        let float = f64::from_bits;
        self.bits(|a, b, c| formula(float(a), float(b), float(c)).to_bits());
    }

    /// Applies a formula that also takes each lane's condition and gives its flag.
    #[inline]
    pub fn flagged(&mut self, formula: impl Fn(u64, u64, u64, bool) -> (u64, bool)) {
        let [a, b, c, ..] = &self.sources;
        let mut flags = 0;
        for (lane, result) in self.results[..self.lanes].iter_mut().enumerate() {
            let (value, flag) = formula(a[lane], b[lane], c[lane], self.condition >> lane & 1 != 0);
            *result = value;
            flags |= u64::from(flag) << lane;
        }
        self.flags = Some(flags);
    }

    /// Sets the flags by which of less (1), equal (2), greater (4) and unordered (8) are accepted.
    #[inline]
    pub fn compare<T: PartialOrd>(&mut self, value: impl Fn(u64) -> T) {
        let accepted = self.parameter;
        self.flagged(|a, b, _, _| {
            let (a, b) = (value(a), value(b));
            let ordered = u32::from(a < b) | u32::from(a == b) << 1 | u32::from(a > b) << 2;
            (0, accepted & if ordered == 0 { 8 } else { ordered } != 0)
        });
    }
}

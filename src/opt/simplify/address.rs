//! Arranges an address as the memory instructions take it: a base that is the same in every lane,
//! plus 32 unsigned bits, plus a constant.
//!
//! The offset is taken apart into a sum of scaled terms, as far as the flags allow and as far as
//! that separates terms of different kinds. They are then added up again, slowest-changing first,
//! so that neighbouring accesses share all but the constant and loops can hoist the rest.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::Simplifier;
use crate::ir::{Flags, Opcode, Type, Value};
use crate::isa::Op;
use crate::opt::facts::{Fact, signed};

/// The most instructions that one address is taken apart into.
const MOST_STEPS: u32 = 24;
const REMEMBERED: usize = 8;

/// How a value that is narrower than the pointer counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Widening {
    /// It is as wide as the pointer, so wrapping does no harm.
    None,
    Signed,
    Unsigned,
    /// It is not negative.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Term {
    value: Value,
    widening: Widening,
    scale: i64,
}

type Terms = SmallVec<[Term; 6]>;

#[derive(Debug)]
struct Sum {
    terms: Terms,
    constant: i64,
    /// Whether the pointer has 64 bits.
    long: bool,
    /// A sum of terms that vary and terms that do not is one term.
    keeps_mixed: bool,
    steps: u32,
}

/// The last few addresses: `base + terms` is `address + constant`.
#[derive(Debug, Default)]
pub(super) struct Recent {
    entries: Vec<(Value, Terms, Value, i64)>,
    oldest: usize,
}

impl Recent {
    pub fn reset(&mut self) {
        self.entries.clear();
    }
}

impl Simplifier<'_> {
    pub(super) fn arrange_address(&mut self, inst: Value) -> Option<Value> {
        let &[base, offset] = self.func.operands(inst) else { return None };
        let (ty, step) = (self.func[inst].ty, self.constant_step(base));
        if let Some(bytes) = self.func.constant(offset) {
            if bytes == 0 {
                return Some(base);
            }
            let (root, earlier) = step?;
            let flags = self.func[inst].flags.common(self.func[base].flags).common(Flags::NSW);
            let total = self.constant(ty.as_int(), bytes.wrapping_add(earlier as u64));
            return Some(self.build(Opcode::PtrAdd, ty, 0, &[root, total], flags));
        }
        if self.arranging || ty.is_vector() || ty == Type::PTR_GENERIC {
            return None;
        }
        let (mut sum, base) = self.take_apart(base, offset, false);
        if let [only] = sum.terms[..]
            && sum.constant == 0
            && only.scale == 1
            && base == self.func.operands(inst)[0]
            && (only.value == offset && !sum.long || self.is_short_offset(offset, only.value))
        {
            return None;
        }

        if self.is_better_whole(base, &sum) {
            sum = self.take_apart(self.func.operands(inst)[0], offset, true).0;
        }

        // The steps are few and bounded, and the rules are needed in each.
        let depth = std::mem::replace(&mut self.rule_depth, 1);
        self.arranging = true;
        let (address, constant) = self.recall_or_add_up(base, sum.terms, sum.long);
        let result =
            self.with_constant(Opcode::PtrAdd, address, sum.constant.wrapping_add(constant) as u64);
        (self.arranging, self.rule_depth) = (false, depth);
        Some(result)
    }

    /// The terms of `base + offset`, and the base that is left.
    fn take_apart(&self, mut base: Value, offset: Value, keeps_mixed: bool) -> (Sum, Value) {
        let long = self.func[base].ty.bits() == 64;
        let mut sum = Sum { terms: Terms::new(), constant: 0, long, keeps_mixed, steps: 0 };
        if let Some(parts) = self.constant_step(base) {
            (base, sum.constant) = parts;
        }
        if let (Opcode::PtrAdd, &[root, short]) = (self.func[base].opcode, self.func.operands(base))
            && long
            && self.func[short].opcode == Opcode::Uextend
            && !self.may_vary(root)
        {
            base = root;
            self.collect(&mut sum, Term { value: short, widening: Widening::None, scale: 1 });
        }
        self.collect(&mut sum, Term { value: offset, widening: Widening::None, scale: 1 });
        sum.terms.retain(|term| term.scale != 0);
        (sum, base)
    }

    /// Whether a scalar base would take more instructions than it saves: each of its terms is
    /// widened and added in two halves, which pays only if a loop or other accesses share it.
    fn is_better_whole(&self, base: Value, sum: &Sum) -> bool {
        if !sum.long || self.cursor.index() >= self.around.first_copy {
            return false;
        }
        let is_costly = |term: &&Term| {
            term.widening != Widening::None
                && !self.may_vary(term.value)
                && self.facts.of(term.value).level == self.level
                && self.short_span(**term).is_none()
        };
        let free_terms = usize::from(!Op::VLshlAddU64.exists_on(self.target()));
        sum.terms.iter().filter(is_costly).count() > free_terms
            && self.recall(base, &sum.terms).is_none()
    }

    fn is_short_offset(&self, offset: Value, short: Value) -> bool {
        self.func[offset].opcode == Opcode::Uextend
            && self.func.operands(offset)[0] == short
            && self.func[short].ty == Type::I32
    }

    /// Adds a term to the sum, in pieces if that is right and useful.
    fn collect(&self, sum: &mut Sum, mut term: Term) {
        let (data, fact) = (&self.func[term.value], self.facts.of(term.value));
        if term.widening != Widening::None && fact.bounds.low >= 0 {
            term.widening = Widening::Either;
        }
        if data.opcode == Opcode::Constant {
            let number = self.widened_constant(term.value, term.widening);
            sum.constant = sum.constant.wrapping_add(number.wrapping_mul(term.scale));
            return;
        }
        sum.steps += 1;
        if sum.steps > MOST_STEPS || !self.open(sum, term) {
            let same =
                |other: &&mut Term| (other.value, other.widening) == (term.value, term.widening);
            match sum.terms.iter_mut().find(same) {
                Some(other) => other.scale = other.scale.wrapping_add(term.scale),
                None => sum.terms.push(term),
            }
        }
    }

    fn widened_constant(&self, constant: Value, widening: Widening) -> i64 {
        let data = &self.func[constant];
        if widening == Widening::Unsigned { data.bits as i64 } else { signed(data.ty, data.bits) }
    }

    /// Adds the operands of a term in its place, or returns `false`.
    fn open(&self, sum: &mut Sum, term: Term) -> bool {
        use Opcode::*;
        let (data, parts) = (&self.func[term.value], self.facts.of(term.value).parts);
        let (x, y) = match (data.opcode, self.func.operands(term.value)) {
            (Uextend | Sextend, &[value]) if sum.long => {
                let widening = match (data.opcode, term.widening) {
                    (Sextend, Widening::Unsigned) => return false,
                    (Sextend, _) => Widening::Signed,
                    _ if data.flags.contains(Flags::NON_NEGATIVE) => Widening::Either,
                    _ => Widening::Unsigned,
                };
                self.collect(sum, Term { value, widening, ..term });
                return true;
            }
            (Iadd | Isub | Imul | Ishl, &[x, y]) => (x, y),
            (Bor, &[x, y]) if data.flags.contains(Flags::DISJOINT) => (x, y),
            _ => return false,
        };
        let has = |flag| data.opcode == Bor || data.flags.contains(flag);
        let widening = match term.widening {
            Widening::None => Widening::None,
            Widening::Either if data.opcode == Bor => Widening::Either,
            Widening::Signed | Widening::Either if has(Flags::NSW) => Widening::Signed,
            Widening::Unsigned | Widening::Either if has(Flags::NUW) => Widening::Unsigned,
            _ => return false,
        };
        let levels = (parts | parts >> 1) & Fact::UNIFORM_PARTS;
        let needed = parts & Fact::CONSTANT_PART != 0 || levels.count_ones() > 1;
        let is_long = data.ty == Type::I64;
        let mixed = (sum.long && !sum.keeps_mixed)
            && parts & Fact::UNIFORM_PARTS != 0
            && parts & Fact::VARYING_PARTS != 0;
        let short = !needed && (is_long || mixed) && self.short_span(term).is_some();
        let scaled =
            |value, factor: i64| Term { value, widening, scale: term.scale.wrapping_mul(factor) };
        if let Imul | Ishl = data.opcode {
            let factor = match self.func.constant(y) {
                Some(_) if data.opcode == Imul => self.widened_constant(y, widening),
                Some(amount) if amount < u64::from(data.ty.bits() - 1) => 1 << amount,
                _ => return false,
            };
            let wanted = needed || is_long || mixed && !short;
            if wanted {
                self.collect(sum, scaled(x, factor));
            }
            return wanted;
        }
        if !(needed || if short { is_long } else { mixed }) {
            return false;
        }
        // Parting the lanes' share from the rest pays only if that share fits 32 bits.
        let before = (!needed && !short).then(|| (sum.terms.clone(), sum.constant));
        self.collect(sum, scaled(x, 1));
        self.collect(sum, scaled(y, if data.opcode == Isub { -1 } else { 1 }));
        let is_long_and_varies =
            |term: &Term| self.may_vary(term.value) && self.short_span(*term).is_none();
        match before {
            Some(before) if sum.terms.iter().any(is_long_and_varies) => {
                (sum.terms, sum.constant) = before;
                false
            }
            _ => true,
        }
    }

    /// The least and greatest values of a term, if they are close enough for 32 bits.
    fn short_span(&self, term: Term) -> Option<(i64, i64)> {
        let (ty, bounds) = (self.func[term.value].ty, self.facts.bounds(term.value));
        let (low, high) = match term.widening {
            Widening::Unsigned => (bounds.unsigned(ty).0 as i64, bounds.unsigned(ty).1 as i64),
            Widening::Either => (bounds.low.max(0), bounds.high),
            Widening::None | Widening::Signed => (bounds.low, bounds.high),
        };
        let (a, b) = (low.checked_mul(term.scale)?, high.checked_mul(term.scale)?);
        (a.min(b) >= -(1 << 30) && a.max(b) <= u32::MAX.into()).then_some((a.min(b), a.max(b)))
    }

    fn recall(&self, base: Value, terms: &Terms) -> Option<(Value, i64)> {
        let mut entries = self.scratch.addresses.entries.iter();
        let entry = entries
            .find(|entry| entry.0 == base && entry.1 == *terms && self.is_available(entry.2))?;
        Some((entry.2, entry.3))
    }

    fn recall_or_add_up(&mut self, base: Value, terms: Terms, long: bool) -> (Value, i64) {
        if let Some(known) = self.recall(base, &terms) {
            return known;
        }
        let (address, constant) = self.add_up(base, terms.clone(), long);
        let (recent, entry) = (&mut self.scratch.addresses, (base, terms, address, constant));
        if recent.entries.len() < REMEMBERED {
            recent.entries.push(entry);
        } else {
            recent.oldest = (recent.oldest + 1) % REMEMBERED;
            recent.entries[recent.oldest] = entry;
        }
        (address, constant)
    }

    /// `base + terms`, as an address and a constant still to be added.
    fn add_up(&mut self, mut address: Value, mut terms: Terms, long: bool) -> (Value, i64) {
        let (mut short, mut low, mut high) = (Terms::new(), 0, 0);
        // The lanes' terms have the first claim on the 32 bits.
        terms.sort_unstable_by_key(|term| (!self.may_vary(term.value), term.value));
        terms.retain(|term| {
            let Some((least, most)) = self.short_span(*term).filter(|_| long) else { return true };
            let fits = (high + most) - (low + least).min(0) <= u32::MAX.into()
                && (least >= 0 || self.may_vary(term.value));
            if fits {
                (low, high) = (low + least, high + most);
                short.push(*term);
            }
            !fits
        });
        for list in [&mut terms, &mut short] {
            list.sort_unstable_by_key(|term| (self.facts.of(term.value).part(), term.value));
        }

        let bias = low.min(0);
        let mut offset = (bias != 0).then(|| self.constant(Type::I32, -bias as u64));
        let mut rest = &short[..];
        while let Some(first) = rest.first() {
            let level = self.facts.of(first.value).level;
            let count =
                rest.iter().take_while(|term| self.facts.of(term.value).level == level).count();
            let group = self.add_terms(&rest[..count], Type::I32);
            offset =
                Some(offset.map_or(group, |earlier| self.binary(Opcode::Iadd, earlier, group)));
            rest = &rest[count..];
        }
        let mut offset = offset.map(|offset| self.unary(Opcode::Uextend, Type::I64, offset));

        let ty = self.func[address].ty.as_int();
        let mut rest = &terms[..];
        while let Some(first) = rest.first() {
            let fact = *self.facts.of(first.value);
            // The short offset goes last, unless the base is about to differ between lanes anyway.
            let spoilt = fact.varies || self.may_vary(address);
            if let Some(offset) =
                offset.take_if(|offset| spoilt && self.facts.of(*offset).part() < fact.part())
            {
                address = self.binary(Opcode::PtrAdd, address, offset);
            }
            let same =
                |other: &Fact| other.level == fact.level && (!long || other.varies == fact.varies);
            let count = rest.iter().take_while(|term| same(self.facts.of(term.value))).count();
            let group = self.add_terms(&rest[..count], ty);
            address = self.binary(Opcode::PtrAdd, address, group);
            rest = &rest[count..];
        }
        (offset.map_or(address, |offset| self.binary(Opcode::PtrAdd, address, offset)), bias)
    }

    /// The sum of one or more terms, with the power of two that their scales share applied last.
    fn add_terms(&mut self, terms: &[Term], ty: Type) -> Value {
        let shift = terms.iter().map(|term| term.scale.trailing_zeros()).min().unwrap_or(0);
        let shift = if terms.len() == 1 { 0 } else { shift.min(ty.bits() - 1) };
        let mut total = None;
        for term in terms {
            let value = match self.func[term.value].ty.bits().cmp(&ty.bits()) {
                std::cmp::Ordering::Equal => term.value,
                std::cmp::Ordering::Greater => self.unary(Opcode::Ireduce, ty, term.value),
                _ if term.widening == Widening::Signed => {
                    self.unary(Opcode::Sextend, ty, term.value)
                }
                _ => self.unary(Opcode::Uextend, ty, term.value),
            };
            let (opcode, scale) = match term.scale >> shift {
                scale if scale < 0 && total.is_some() => (Opcode::Isub, scale.wrapping_neg()),
                scale => (Opcode::Iadd, scale),
            };
            let scaled = if scale == 1 {
                value
            } else {
                self.with_constant(Opcode::Imul, value, scale as u64)
            };
            total = Some(total.map_or(scaled, |total| self.binary(opcode, total, scaled)));
        }
        let total = total.unwrap_or_else(|| self.constant(ty, 0));
        if shift == 0 { total } else { self.with_constant(Opcode::Ishl, total, shift.into()) }
    }
}

//! The compiled rules of `isle/lower/`, and the ways in which Rust code calls them.

use super::Context;
use crate::ir::{Opcode, Value};
use crate::isa::Operand;

#[expect(unused, irrefutable_let_patterns, clippy::all, reason = "generated code")]
pub mod generated {
    extern crate alloc;

    use super::super::isle::{Bits, Class, Unit};
    use super::super::memory::{Address, Site, Width};
    use super::super::values::MaskOp;
    use crate::ir::patterns::type_constants::*;
    use crate::ir::*;
    use crate::isa::Op::*;
    use crate::isa::{Format, Op, Operand};

    include!(concat!(env!("OUT_DIR"), "/lower.rs"));
}

use generated as rules;

impl Context<'_> {
    pub(super) fn apply_rules(&mut self, inst: Value) -> Option<Operand> {
        rules::constructor_lower(self, inst)
    }

    /// The sum of two dwords or two pairs.
    pub(super) fn add(&mut self, x: Operand, y: Operand) -> Operand {
        if x.dwords == 1 {
            rules::constructor_add32(self, x, y)
        } else {
            rules::constructor_add64(self, x, y)
        }
    }

    pub(super) fn shift_down(&mut self, x: Operand, bits: u32) -> Operand {
        rules::constructor_ushr32(self, x, Operand::literal(bits))
    }

    pub(super) fn bit_field(&mut self, x: Operand, start: u32, width: u32) -> Operand {
        rules::constructor_bit_field(self, x, start, width)
    }

    pub(super) fn signed_bit_field(&mut self, x: Operand, start: u32, width: u32) -> Operand {
        rules::constructor_signed_bit_field(self, x, start, width)
    }

    pub(super) fn insert_field(
        &mut self,
        packed: Operand,
        x: Operand,
        [start, width, at]: [u32; 3],
    ) -> Operand {
        rules::constructor_insert_field(self, packed, x, start, width, at)
    }

    pub(super) fn test_bit(&mut self, x: Operand, bit: u32) -> Operand {
        rules::constructor_test_bit(self, x, bit)
    }

    /// Puts a uniform condition in SCC, and says whether SCC is set where it holds.
    pub(super) fn set_scc(&mut self, condition: Value) -> bool {
        let known = self.state.recent.scc.filter(|known| known.0 == condition);
        let is_set =
            known.map_or_else(|| rules::constructor_compute_scc(self, condition), |known| known.1);
        self.state.recent.scc = Some((condition, is_set));
        is_set
    }

    /// The value that a condition negates, or the condition itself and `true`.
    fn without_not(&self, condition: Value) -> (Value, bool) {
        match (self.func[condition].opcode, self.func.operands(condition)) {
            (Opcode::Bxor, &[x, y]) if self.func.constant(y) == Some(1) => (x, false),
            _ => (condition, true),
        }
    }

    /// A mask for a condition, and whether it is set where the condition holds.
    pub(super) fn plain_mask(&mut self, condition: Value) -> (Operand, bool) {
        let (condition, is_true) = self.without_not(condition);
        (self.location(condition), is_true)
    }

    /// A mask for a condition, and whether it is set where the condition equals `wanted`. It is,
    /// if that costs nothing.
    pub(super) fn branch_mask(&mut self, condition: Value, wanted: bool) -> (Operand, bool) {
        let (mask, is_true) = self.plain_mask(condition);
        let may_turn = is_true && !wanted && !self.is_scalar(condition);
        match may_turn.then(|| rules::constructor_opposite_mask(self, condition)).flatten() {
            Some(opposite) => (opposite, true),
            None => (mask, is_true == wanted),
        }
    }
}

//! Wait states around the matrix instructions of CDNA.

use super::gcn::Need;
use crate::descriptor::Element;
use crate::isa::Op;
use crate::sim::registers::Registers;
use crate::sim::step::{Step, Traits, Unit};
use crate::target::Isa;

/// What the rules need to know of a matrix instruction.
#[derive(Clone, Copy)]
struct Mfma {
    passes: u32,
    double: bool,
    /// It runs on the matrix core of gfx942 or gfx950.
    xdl: bool,
    /// It is one of the 4x4 shapes.
    small: bool,
}

impl Mfma {
    fn of(step: &Step, isa: Isa) -> Option<Self> {
        let product = step.matrix()?;
        let input = product.elements[0];
        Some(Self {
            passes: step.timing.busy.into(),
            double: input == Element::F64,
            xdl: isa >= Isa::Gfx942 && !matches!(input, Element::F32 | Element::F64),
            small: product.size == 4,
        })
    }

    /// Wait states until the VALU or another product's A or B may read the result.
    fn result_ready(self, isa: Isa) -> u32 {
        match isa {
            _ if self.double && self.small => 6,
            Isa::Gfx950 if self.double => 19,
            _ if self.double => 11,
            Isa::Gfx950 if self.xdl && self.passes > 2 => self.passes + 4,
            Isa::Gfx90a => self.passes + 3,
            _ => self.passes + 2 + u32::from(self.xdl),
        }
    }

    /// Wait states until a C that partly overlaps the result may be read.
    fn overlap_ready(self, next: Self, isa: Isa) -> u32 {
        match isa {
            Isa::Gfx908 => 2,
            Isa::Gfx90a if self.double && !next.double => 0,
            Isa::Gfx90a if !self.double => self.passes + u32::from(next.double),
            _ if next.xdl && !self.xdl => 0,
            _ if self.double => self.passes + u32::from(!self.small),
            Isa::Gfx950 if self.xdl && (next.xdl || self.passes > 2) => self.passes + 2,
            _ => self.passes + u32::from(self.xdl),
        }
    }
}

/// Applies the rules to two instructions. `previous` is the one just before the second.
pub fn pair(first: &Step, previous: Option<&Step>, second: &Step, isa: Isa, need: &mut Need) {
    match (Mfma::of(first, isa), Mfma::of(second, isa)) {
        (Some(earlier), Some(later)) => {
            between_products([first, second], earlier, later, isa, need)
        }
        (Some(product), None) => after_product(first, product, second, isa, need),
        (None, Some(_)) if first.unit == Unit::Valu => {
            let as_factor = (0..2).any(|index| first.writes.meets_operand(second.source(index)));
            let as_addend = first.writes.meets_operand(second.source(2));
            let rule = "a matrix instruction reads a register that the VALU wrote";
            if isa == Isa::Gfx908 && first.inst.op == Op::VAccvgprWriteB32 {
                need.when(as_factor, 3, rule);
                need.when(as_addend, 1, rule);
            } else {
                need.when((as_factor || as_addend) && !first.traits.has(Traits::DOT), 2, rule);
            }
            need.when(first.writes.meets(&Registers::EXEC), 4, rule);
        }
        (None, None) if first.unit == Unit::Valu && matches!(isa, Isa::Gfx908 | Isa::Gfx90a) => {
            after_valu(first, previous, second, isa, need);
        }
        _ => {}
    }
}

fn between_products(steps: [&Step; 2], earlier: Mfma, later: Mfma, isa: Isa, need: &mut Need) {
    let [first, second] = steps;
    let as_factor = (0..2).any(|index| first.writes.meets_operand(second.source(index)));
    let states = if isa == Isa::Gfx908 { 4 } else { earlier.result_ready(isa) };
    need.when(as_factor, states, "a matrix result is the next product's A or B");
    let addend = second.source(2);
    if Registers::of(addend) == first.writes {
        let rule = "a 4x4 matrix result is the next product's C";
        need.when(earlier.double && earlier.small && later.double && later.small, 4, rule);
        need.when(isa >= Isa::Gfx942 && earlier.passes == 2, 2, rule);
    } else {
        let rule = "a matrix result partly overlaps the next product's C";
        need.when(first.writes.meets_operand(addend), earlier.overlap_ready(later, isa), rule);
    }
}

fn after_product(first: &Step, product: Mfma, second: &Step, isa: Isa, need: &mut Need) {
    let Mfma { passes, double, small, xdl } = product;
    let ready = product.result_ready(isa);
    let to_memory = if small { 9 } else { 18 };
    let read = if double && second.unit != Unit::Valu { to_memory } else { ready };
    need.when(first.writes.meets(&second.reads), read, "a matrix result is read");
    let overwritten = match isa {
        Isa::Gfx908 => passes - 1,
        _ if double => ready.min(11),
        _ => ready,
    };
    need.when(first.writes.meets(&second.writes), overwritten, "a matrix result is overwritten");
    let addend_read = match isa {
        Isa::Gfx908 => passes.saturating_sub(3),
        Isa::Gfx90a if !double => passes - 1,
        _ if xdl => passes - 1,
        _ => 0,
    };
    let rule = "a matrix instruction's C is overwritten";
    need.when(second.writes.meets_operand(first.source(2)), addend_read, rule);
    let fma = matches!(second.inst.op, Op::VFmaF64 | Op::VFmacF64);
    need.when(double && fma, 2, "a fused multiply-add of doubles follows a matrix product of them");
}

fn after_valu(first: &Step, previous: Option<&Step>, second: &Step, isa: Isa, need: &mut Need) {
    if !(first.writes & second.reads).meets(&Registers::VECTOR) {
        return;
    }
    let memory = second.unit.is_vmem() || second.unit == Unit::Lds;
    let moves = |step: &Step| matches!(step.inst.op, Op::VAccvgprReadB32 | Op::VAccvgprWriteB32);
    if isa == Isa::Gfx908 {
        let rule = "an AGPR is read just after v_accvgpr_write";
        need.when(first.inst.op == Op::VAccvgprWriteB32, 3, rule);
        let rule = "a memory instruction reads a fresh VGPR just after an AGPR move";
        let between = previous.is_some_and(moves) && !moves(first);
        need.when(memory && (first.inst.op == Op::VAccvgprReadB32 || between), 2, rule);
    } else {
        let between = previous.and_then(|step| Mfma::of(step, isa)).is_some_and(|m| m.double);
        let rule = "a memory instruction reads a fresh VGPR across a matrix product of doubles";
        need.when(memory && between, 2, rule);
    }
}

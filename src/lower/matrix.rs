//! Matrix products: the table is searched for the instruction of the right shape.

use super::Context;
use crate::Error;
use crate::ir::{self, MatrixUnit, Product, Type, Value};
use crate::isa::{Element, Field, Inst, Kind, Op, Operand};
use crate::target::{Features, Generation, PROCESSORS, Target};

/// What decides the instruction: the product, and the types of A, B and C.
type Request = (Product, [Type; 3], Target);

/// The last search, since a kernel mostly repeats one shape.
pub type LastProduct = Option<(Request, Op)>;

fn holds(element: Element, wanted: ir::Element) -> bool {
    use ir::Element as Ir;
    matches!(
        (element, wanted),
        (Element::F64, Ir::F64)
            | (Element::F32, Ir::F32)
            | (Element::Xf32, Ir::Xf32)
            | (Element::F16, Ir::F16)
            | (Element::Bf16, Ir::Bf16)
            | (Element::Fp8, Ir::Fp8)
            | (Element::Bf8, Ir::Bf8)
            | (Element::I8 | Element::Iu8, Ir::I8)
            | (Element::Iu4, Ir::I4)
    )
}

fn find((product, types, target): Request) -> Option<Op> {
    let unit = match target.generation() {
        Generation::Gfx11 => MatrixUnit::Rdna3,
        Generation::Gfx12 => MatrixUnit::Rdna4,
        _ => MatrixUnit::Cdna,
    };
    let fits = |&op: &Op| {
        let Some(shape) = op.matrix() else { return false };
        let is_unsigned = product.unsigned_a || product.unsigned_b;
        (shape.m, shape.n, shape.k, shape.sparse) == (product.m, product.n, product.k, false)
            && holds(shape.a, product.a)
            && holds(shape.b, product.b)
            && !(is_unsigned && shape.a == Element::I8)
            && shape.accumulator.bits() == types[2].lane_bits()
            && op.exists_on(&target)
            && (0..3).all(|i| {
                u32::from(op.operand_dwords(i + 1, &target)) == types[i].bits().div_ceil(32)
            })
    };
    Op::ALL.iter().copied().filter(|_| unit == product.unit).find(fits)
}

fn lacking((product, types, target): Request) -> Error {
    let has_it = |other: Target| {
        let sizes = [32, 64].into_iter().filter_map(|lanes| other.with_wave_size(lanes).ok());
        sizes.map(|other| find((product, types, other))).any(|found| found.is_some())
    };
    let others = PROCESSORS.iter().filter(|&processor| has_it(Target::new(processor)));
    let names: Vec<_> = others.map(|processor| processor.name).collect();
    let Product { m, n, k, .. } = product;
    let message = format!(
        "{} in wave{} has no {m}x{n}x{k} matrix instruction for {}, {} and {} in the `{}` layout",
        target.processor().name,
        target.wave_size(),
        types[0],
        types[1],
        types[2],
        MatrixUnit::WORDS[product.unit as usize],
    );
    let help = if names.is_empty() {
        "no target has it".into()
    } else {
        format!("it is on {}", names.join(", "))
    };
    Error::new(message).with_help(help)
}

impl Context<'_> {
    pub(super) fn lower_matrix(&mut self, product: Product, operands: [Value; 3]) -> Operand {
        let request = (product, operands.map(|value| self.func[value].ty), *self.target);
        let [a, b, c] = operands.map(|value| self.location(value));
        let known = self.state.last_product.filter(|last| last.0 == request).map(|last| last.1);
        let Some(op) = known.or_else(|| find(request)) else {
            self.fail(lacking(request));
            return c;
        };
        self.state.last_product = Some((request, op));

        let needs_agprs =
            self.target.has(Features::AGPRS) && !self.target.has(Features::UNIFIED_AGPRS);
        let file = if needs_agprs { Kind::VirtualAgpr } else { Kind::VirtualVgpr };
        let is_zero = (0..c.dwords.into()).all(|i| self.constant_bits(self.part(c, i)) == Some(0));
        let keeps_other_half = product.unit == MatrixUnit::Rdna3 && request.1[2].lane_bits() == 16;
        let [mut a, mut b] = [a, b].map(|factor| self.in_registers(factor, Kind::VirtualVgpr));
        let (result, c) = if keeps_other_half {
            let result = self.fresh_copy(c, file);
            (result, result)
        } else {
            let zero = Operand::small_integer(0).filter(|_| is_zero && !needs_agprs);
            (self.new_register(file, c.dwords), zero.unwrap_or_else(|| self.in_registers(c, file)))
        };
        if op.matrix().is_some_and(|shape| matches!(shape.a, Element::Iu8 | Element::Iu4)) {
            a.modifiers = if product.unsigned_a { 0 } else { Operand::NEG };
            b.modifiers = if product.unsigned_b { 0 } else { Operand::NEG };
        }
        let inst = Inst::new(op, &[result, a, b, c]);
        let result = self.finish(if product.unit == MatrixUnit::Cdna {
            (inst.with(Field::CBSZ, product.cbsz.into()))
                .with(Field::ABID, product.abid.into())
                .with(Field::BLGP, product.blgp.into())
        } else {
            let high = u32::from(product.high && keeps_other_half) << 2;
            inst.with(Field::CLAMP, product.clamp.into()).with(Field::OP_SEL, high)
        });
        self.shield(result)
    }
}

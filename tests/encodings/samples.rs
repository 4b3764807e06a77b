//! Random legal instructions, for every row and form of the table.

use fastrand::Rng;
use wavelift::Target;
use wavelift::isa::{
    self, Accepts, Decoded, Field, Flags, Form, Format, Immediate, Inst, Kind, Op, Operand, Slot,
    Type, sgpr,
};
use wavelift::target::{Features, Generation, Isa};

/// One processor for each instruction set, the odd one of gfx8, and RDNA in wave64 as well.
pub fn targets() -> Vec<Target> {
    let names = "gfx700 gfx803 gfx810 gfx9-generic gfx900 gfx904 gfx906 gfx908 gfx90a gfx9-4-generic \
                 gfx942 gfx950 gfx1010 gfx1011 gfx1013 gfx1030 gfx1100 gfx1151 gfx1200";
    let target = |name: &str| name.parse::<Target>().unwrap();
    let wide =
        ["gfx1030", "gfx1100", "gfx1201"].map(|name| target(name).with_wave_size(64).unwrap());
    names.split_whitespace().map(target).chain(wide).collect()
}

/// An instruction or a pair, with our text and dwords for it.
pub struct Sample {
    pub text: String,
    pub words: Vec<u32>,
    /// Whether the text gives each 16-bit register `.l` or `.h`.
    pub half_suffixes: bool,
}

/// Whether it is legal, and LLVM 22 has a way to write it.
fn is_sample(inst: &Inst, target: &Target) -> bool {
    inst.is_legal(target) && !is_beyond_llvm(inst, target)
}

/// What the bit layouts allow, but LLVM's assembler refuses or encodes as something else.
fn is_beyond_llvm(inst: &Inst, target: &Target) -> bool {
    let (op, row, name) = (inst.op, inst.op.row(), inst.op.name());
    let has = |field| inst.get(field) != 0;
    let is_dpp = matches!(inst.form, Form::FullDpp | Form::FullDpp8);
    let is_odd_operand = |(operand, slot): (&Operand, &Slot)| match operand.kind {
        // It applies a modifier to the literal's value.
        Kind::Literal => {
            let is_inlinable = Operand::inline(operand.value.into(), slot.ty, target).is_some();
            operand.modifiers != 0 && (is_inlinable || slot.ty.is_64_bit())
                || is_inlinable && matches!(op, Op::VDot2accF32F16 | Op::VPkFmacF16)
        }
        Kind::Inline if op == Op::VLdexpF16 => inst.form == Form::Sdwa,
        Kind::Inline if operand.as_small_integer().is_none() => {
            let is_extended = is_dpp || inst.form == Form::Sdwa;
            operand.value == 248 && (slot.ty == Type::B16 && is_extended || op.has(Flags::MATRIX))
                || op == Op::VPkFmacF16
                || slot.ty == Type::F16 && target.generation() == Generation::Gfx7
        }
        // As a scalar load's offset, `null` is another way to write none.
        Kind::Sgpr if operand.value == sgpr::NULL => row.format == Format::Smem,
        Kind::Sgpr => operand.dwords == 3 && operand.value >= sgpr::TTMP0,
        _ => false,
    };
    if inst.operands.iter().zip(&row.slots).any(is_odd_operand) {
        return true;
    }
    if row.format.is_valu() {
        let has_scalars = inst.sources().iter().any(|source| !source.is_vector());
        let has_scalar_values = inst.sources().iter().take(2).any(|source| !source.is_vector());
        let result = inst.operands[0];
        let writes_special = result.is_scalar() && result.value >= sgpr::M0;
        return is_dpp && row.format == Format::Vop3p && has_scalars
            || writes_special && row.slots[0].ty != Type::Mask
            || op == Op::VCndmaskB16 && has(Field::OP_SEL) && has_scalar_values;
    }
    if op.has(Flags::GATHER) {
        return has(Field::D16) && has(Field::TFE);
    }
    if op == Op::BufferWbl2 && target.isa() == Isa::Gfx90a {
        return inst.fields != 0;
    }
    let is_float = ["f16", "f32", "f64"].iter().any(|ty| name.ends_with(ty));
    op.has(Flags::ATOMIC)
        && row.format.is_vmem()
        && match target.isa() {
            Isa::Gfx90a => is_float && has(Field::SCC),
            Isa::Gfx942 | Isa::Gfx950 => {
                is_float && inst.operands.iter().any(|operand| operand.kind == Kind::Agpr)
            }
            Isa::Gfx1010 | Isa::Gfx1030 => row.format == Format::Mubuf && has(Field::DLC),
            Isa::Gfx1200 => inst.get(Field::TH) | 1 == 3 && inst.get(Field::SCOPE) == 3,
            _ => false,
        }
}

/// So many samples of each form of each instruction that the target has.
pub fn samples(target: &Target, count: usize) -> Vec<Sample> {
    use Form::{Dpp, Dpp8, Full, FullDpp, FullDpp8, Scattered, Sdwa, Short};
    let mut maker = Maker { rng: Rng::with_seed(target.elf_flags().into()), target };
    let mut all = Vec::new();
    let with = |form| Op::ALL.iter().copied().filter(move |op| op.has_form(form, target));
    for form in [Full, Short, Sdwa, Dpp, Dpp8, FullDpp, FullDpp8, Scattered] {
        for op in with(form).flat_map(|op| std::iter::repeat_n(op, count)) {
            match maker.legal(op, form) {
                Some(inst) => all.push(maker.sample(inst, None)),
                // Some images have too few addresses to scatter.
                None => assert_eq!(form, Scattered, "no legal {op} on {target}"),
            }
        }
    }
    for (x, y) in with(Form::DualX).flat_map(|x| with(Form::DualY).map(move |y| (x, y))) {
        let halves = (0..10_000)
            .filter_map(|_| maker.legal(x, Form::DualX).zip(maker.legal(y, Form::DualY)))
            .map(|(x, y)| (x, with_literal_of(&x, y)));
        let pairs: Vec<_> =
            halves.filter(|(x, y)| isa::can_pair(x, y, target)).take(count).collect();
        assert_eq!(pairs.len(), count, "no legal pair of {x} and {y} on {target}");
        all.extend(pairs.into_iter().map(|(x, y)| maker.sample(x, Some(y))));
    }
    all
}

/// The halves of a pair share one literal.
fn with_literal_of(first: &Inst, mut second: Inst) -> Inst {
    if let Some(shared) = first.operands.iter().find(|it| it.kind == Kind::Literal) {
        second
            .operands
            .iter_mut()
            .filter(|it| it.kind == Kind::Literal)
            .for_each(|it| *it = *shared);
    }
    second
}

struct Maker<'a> {
    rng: Rng,
    target: &'a Target,
}

impl Maker<'_> {
    fn sample(&mut self, inst: Inst, second: Option<Inst>) -> Sample {
        let (target, mut words) = (self.target, Vec::new());
        match &second {
            Some(second) => isa::encode_pair(&inst, second, target, &mut words).unwrap(),
            None => isa::encode(&inst, target, &mut words).unwrap(),
        }
        let half_suffixes = match target.generation() {
            Generation::Gfx12 => inst.needs_half_suffixes(target) || self.rng.bool(),
            _ => target.has(Features::TRUE16),
        };
        let decoded = Decoded { inst, second, dwords: words.len() };
        let text = decoded.display(target).with_half_suffixes(half_suffixes).to_string();
        Sample { text, words, half_suffixes }
    }

    /// Finds one legal instruction, then keeps each random change that leaves it legal.
    fn legal(&mut self, op: Op, form: Form) -> Option<Inst> {
        let target = self.target;
        let tries = if form == Form::Scattered { 100 } else { 20_000 };
        let mut inst =
            (0..tries).map(|_| self.plain(op, form)).find(|inst| is_sample(inst, target))?;
        for _ in 0..12 {
            let changed = self.changed(inst);
            if is_sample(&changed, target) {
                inst = changed;
            }
        }
        Some(inst)
    }

    /// An instruction with the fields that decide its operands' widths, and such operands.
    fn plain(&mut self, op: Op, form: Form) -> Inst {
        let mut inst = Inst { form, ..Inst::new(op, &[]) };
        let mut shaping = match op.format() {
            Format::Mubuf | Format::Mtbuf => {
                vec![Field::OFFEN, Field::IDXEN, Field::ADDR64, Field::TFE, Field::LDS]
            }
            Format::Mimg => vec![Field::D16, Field::A16, Field::TFE, Field::LWE],
            Format::Global | Format::Scratch => vec![Field::LDS],
            _ => vec![],
        };
        shaping.retain(|_| self.rng.u8(..4) == 0);
        shaping.into_iter().for_each(|field| inst.set(field, 1));
        if op.format() == Format::Mimg {
            inst.set(Field::DMASK, self.rng.u32(1..16));
            if self.target.generation() >= Generation::Gfx10 {
                inst.set(Field::DIM, self.rng.u32(..8));
            }
        }
        if op.name().ends_with("f8f6f4") {
            inst = inst.with(Field::CBSZ, self.rng.u32(..5)).with(Field::BLGP, self.rng.u32(..5));
        }
        match form {
            Form::Sdwa if op.format() != Format::Vopc => inst.set(Field::DST_SEL, 6),
            Form::Dpp | Form::FullDpp => inst.imm = self.rng.i32(0..0x170),
            _ => {}
        }
        // Backwards, because a global address is narrower with a base.
        for index in (0..op.row().source_range().end).rev() {
            inst.operands[index] = self.operand(&inst, index);
        }
        if op.has(Flags::ATOMIC)
            && !op.format().is_flat()
            && op.format() != Format::Ds
            && self.rng.bool()
        {
            let data = inst.operands[op.row().source_range().end - 1];
            inst.operands[0] = data.slice(0, inst.operand_dwords(0, self.target));
        }
        if form == Form::Scattered {
            let mut vgprs: Vec<u8> =
                (0..inst.sources()[0].dwords).map(|_| self.rng.u8(..240)).collect();
            for at in self.rng.usize(4..14)..vgprs.len() {
                vgprs[at] = vgprs[at - 1] + 1;
            }
            inst.scatter_image_addresses(&vgprs);
        }
        inst
    }

    fn operand(&mut self, inst: &Inst, index: usize) -> Operand {
        let slot = inst.op.row().slots[index];
        let dwords = inst.operand_dwords(index, self.target);
        let kinds = [
            (Accepts::VGPR, Kind::Vgpr),
            (Accepts::VGPR, Kind::Vgpr),
            (Accepts::AGPR, Kind::Agpr),
            (Accepts::SGPR, Kind::Sgpr),
            (Accepts::INLINE, Kind::Inline),
            (Accepts::LITERAL, Kind::Literal),
            (Accepts::NOTHING, Kind::None),
        ];
        let kinds: Vec<_> = kinds.iter().filter(|it| slot.accepts.contains(it.0)).collect();
        let step = u32::from(dwords).clamp(1, 4).next_power_of_two();
        match self.rng.choice(kinds).map_or(Kind::None, |it| it.1) {
            Kind::None => Operand::NONE,
            Kind::Inline if self.rng.bool() => {
                Operand::new(Kind::Inline, self.rng.u32(240..249), 1)
            }
            Kind::Inline => Operand::small_integer(self.rng.i64(-16..=64)).unwrap(),
            Kind::Literal => {
                let most = if slot.ty.is_half() { 0xffff } else { u32::MAX };
                Operand::literal(self.rng.u32(..=most) >> self.rng.choice([0, 0, 12, 26]).unwrap())
            }
            Kind::Sgpr if slot.ty == Type::Mask && self.rng.bool() => {
                Operand::sgpr(sgpr::VCC, dwords)
            }
            Kind::Sgpr if self.rng.u8(..4) == 0 => {
                let special = if self.rng.bool() { 100..136 } else { 235..254 };
                Operand::sgpr(self.rng.u32(special), dwords)
            }
            Kind::Sgpr => Operand::sgpr(self.rng.u32(..104) / step * step, dwords),
            kind => Operand::new(kind, self.rng.u32(..256), dwords),
        }
    }

    fn changed(&mut self, mut inst: Inst) -> Inst {
        let row = inst.op.row();
        let vector = [Field::CLAMP, Field::OMOD, Field::OP_SEL, Field::OP_SEL_HI];
        let fields: &[Field] = match inst.form {
            _ if row.format.is_salu() => &[],
            _ if row.format == Format::Smem => &[Field::CACHE, Field::GLC, Field::ZERO_OFFSET],
            _ if !row.format.is_valu() => &[
                Field::GLC,
                Field::SLC,
                Field::DLC,
                Field::SCC,
                Field::SCOPE,
                Field::GDS,
                if row.format == Format::Mimg { Field::UNORM } else { Field::FORMAT },
                Field::DA,
                Field::R128,
            ],
            _ if self.rng.bool() => &vector,
            Form::Sdwa => &[Field::DST_SEL, Field::DST_UNUSED, Field::SRC0_SEL, Field::SRC1_SEL],
            Form::Full if row.name().ends_with("f8f6f4") => &[],
            Form::Full => &[Field::CBSZ, Field::ABID, Field::BLGP],
            _ => &[Field::ROW_MASK, Field::BANK_MASK, Field::BOUND_CTRL, Field::FETCH_INACTIVE],
        };
        let has_immediate = row.immediate != Immediate::None
            || row.slots.iter().any(|slot| slot.ty == Type::Label)
            || matches!(inst.form, Form::Dpp8 | Form::FullDpp8)
            || !(row.format.is_valu() || row.format.is_salu() || row.format == Format::Mimg);
        match (self.rng.u8(..4), self.rng.choice(fields)) {
            (0, _) if has_immediate => inst.imm = self.rng.i32(..) >> self.rng.u32(6..32),
            (1, _) if row.sources != 0 => {
                let source = &mut inst.operands[self.rng.usize(row.source_range())];
                source.modifiers ^= 1 << self.rng.u8(..4);
            }
            (_, Some(&field)) => {
                inst.set(field, self.rng.u32(..) & self.rng.u32(..) | self.rng.u32(..2))
            }
            _ => {}
        }
        inst
    }
}

//! Accesses through image descriptors.

use super::super::Context;
use super::super::values::Parts;
use super::model::Role;
use crate::ir::{Dimension, Fetch, ImageAccess, Opcode, Type, Value};
use crate::isa::{Alias, Field, Inst, Kind, Op, Operand};
use crate::target::{Features, Generation, Isa};

impl Context<'_> {
    /// Whether `image_msaa_load` does what the access asks for on this target.
    pub(in crate::lower) fn has_msaa_load_for(&self, access: ImageAccess) -> bool {
        let has_samples = matches!(access.dimension, Dimension::D2Msaa | Dimension::D2ArrayMsaa);
        let is_early_form = self.target.isa() == Isa::Gfx1030 && access.fetch != Fetch::Texel;
        has_samples && is_early_form || access.gathers(self.target)
    }

    /// Lowers `image_load` or `image_store`.
    pub(in crate::lower) fn lower_image(&mut self, inst: Value, op: Op) -> Operand {
        let (access, operands): (ImageAccess, _) =
            (self.func[inst].immediate(), self.func.operands(inst));
        let is_store = self.func[inst].opcode == Opcode::ImageStore;
        let coordinates = &operands[1 + usize::from(is_store)..];
        let is_narrow = self.func[coordinates[0]].ty == Type::I16;
        let mut image = self.image_inst(op, access, is_store, is_narrow);
        let address: Parts = coordinates
            .chunks(1 + usize::from(is_narrow))
            .map(|chunk| match *chunk {
                [low, high] => {
                    let halves = [low, high].map(|half| self.narrow_source(half));
                    self.pack_sources(&halves)
                }
                _ => self.location(chunk[0]),
            })
            .collect();
        let address = self.join(&address);
        let channels = if access.gathers(self.target) { 4 } else { access.mask.count_ones() };
        let has_status = !is_store && (access.tfe || access.lwe);
        let mut data = Operand::NONE;
        if is_store {
            data = self.location(operands[1]);
            data = if access.half { self.unpack_halves(data, channels) } else { data };
        }
        let mut result = Operand::NONE;
        self.with_uniform([operands[0]], |this, [descriptor]| {
            if !is_store {
                result = this
                    .new_register(Kind::VirtualVgpr, image.operand_dwords(0, this.target).max(1));
                // A failed fetch writes only the status word.
                let zeros = Parts::from_elem(
                    Operand::literal(0),
                    if has_status { result.dwords.into() } else { 0 },
                );
                let zeros = this.scatter(&zeros);
                this.copy_parts(result, zeros, zeros.dwords.into());
            }
            let results = &[result][..usize::from(!is_store)];
            image.operands = this.build(image.op, results, &[address, descriptor, data]).operands;
            this.push(image);
            this.after_volatile(access.volatile, if is_store { Role::Store } else { Role::Load });
        });
        if is_store {
            return result;
        }
        let texel = if access.half { self.pack_halves(result, channels) } else { result };
        let texel = self.slice(texel, 0, if access.half { channels.div_ceil(2) } else { channels });
        let texel = self.resize(texel, access.data_words());
        if has_status { self.concatenate(texel, result.slice(result.dwords - 1, 1)) } else { texel }
    }

    /// The instruction with its fields, and no operands yet.
    fn image_inst(&mut self, op: Op, access: ImageAccess, is_store: bool, is_narrow: bool) -> Inst {
        use Dimension::{Cube, D1Array, D2Array, D2ArrayMsaa};
        let generation = self.target.generation();
        if access.gathers(self.target) && generation < Generation::Gfx11 {
            self.refuse("loading four samples at once");
        } else if is_narrow && generation < Generation::Gfx9 {
            self.refuse("16-bit image coordinates");
        } else if access.half && generation < Generation::Gfx8 {
            self.refuse("16-bit image data");
        } else if access.tfe && !is_store && self.target.has(Features::UNIFIED_AGPRS) {
            self.refuse("`tfe`");
        }
        let role = if is_store { Role::Store } else { Role::Load };
        // On gfx12 only the sampler's encoding, which `image_msaa_load` has, keeps these two bits.
        let has_all_bits = generation < Generation::Gfx12 || op == Op::ImageMsaaLoad;
        let (tfe, lwe) = (access.tfe && !is_store, access.lwe && !is_store);
        let inst = Inst::new(op, &[])
            .with(Field::DMASK, access.mask.into())
            .with(Field::UNORM, has_all_bits.into())
            .with(Field::A16, is_narrow.into())
            .with(Field::D16, access.half.into())
            .with(Field::TFE, (tfe || lwe && !has_all_bits).into())
            .with(Field::LWE, (lwe && has_all_bits).into())
            .with(Field::CACHE, self.given_cache_bits(access.cache, access.volatile, role));
        let inst = if generation >= Generation::Gfx10 {
            inst.with(Field::DIM, access.dimension as u32)
        } else {
            inst.with(
                Field::DA,
                matches!(access.dimension, Cube | D1Array | D2Array | D2ArrayMsaa).into(),
            )
        };
        Inst { alias: if access.volatile { Alias::ORDERED } else { Alias::UNKNOWN }, ..inst }
    }
}

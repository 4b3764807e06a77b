//! The intrinsics that load from and store to images.

use super::buffers::{CACHE_BITS, VOLATILE_BIT};
use super::{Builtin, Call, wrong_result};
use crate::ir::{Dimension, Fetch, ImageAccess, Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::types::Ty;
use crate::llvm::{Reader, Values};
use crate::{Error, Result};

pub fn find(name: &str) -> Option<Builtin> {
    let (operation, dimension) = name.strip_prefix("image.")?.rsplit_once('.')?;
    let dimension = match dimension {
        "1d" => Dimension::D1,
        "2d" => Dimension::D2,
        "3d" => Dimension::D3,
        "cube" => Dimension::Cube,
        "1darray" => Dimension::D1Array,
        "2darray" => Dimension::D2Array,
        "2dmsaa" => Dimension::D2Msaa,
        "2darraymsaa" => Dimension::D2ArrayMsaa,
        _ => return None,
    };
    let has_samples = matches!(dimension, Dimension::D2Msaa | Dimension::D2ArrayMsaa);
    let texel = ImageAccess { dimension, ..ImageAccess::default() };
    Some(match operation {
        "msaa.load" if has_samples => {
            Builtin::new(load).with(ImageAccess { fetch: Fetch::Samples, ..texel })
        }
        "msaa.load.x" if has_samples => {
            Builtin::new(load).with(ImageAccess { fetch: Fetch::SamplesX, ..texel })
        }
        "load" | "msaa.load" => Builtin::new(load).with(texel),
        "load.mip" if !has_samples => Builtin::new(load).with(ImageAccess { mip: true, ..texel }),
        "store" => Builtin::new(store).with(texel),
        "store.mip" if !has_samples => Builtin::new(store).with(ImageAccess { mip: true, ..texel }),
        _ => return None,
    })
}

impl Reader<'_> {
    /// The access for `data`, and the descriptor and coordinates, from the arguments that loads
    /// and stores share.
    fn image_access(
        &self,
        call: &Call<'_>,
        arguments: &[Value],
        data: Type,
    ) -> Result<(ImageAccess, Values)> {
        let [mask, ref coordinates @ .., image, failures, policy] = *arguments else {
            return Err(call.wrong_count());
        };
        if data.lanes() > 4 || !matches!(data.lane_bits(), 16 | 32) {
            return Err(Error::new("a texel has up to 4 channels of 16 or 32 bits"));
        }
        let (failures, policy) = (self.setting(failures, 2)?, self.setting(policy, 32)?);
        let access = ImageAccess {
            mask: self.setting(mask, 4)? as u8,
            tfe: failures & 1 != 0,
            lwe: failures & 2 != 0,
            half: data.lane_bits() == 16,
            cache: (policy & CACHE_BITS) as u8,
            volatile: policy & VOLATILE_BIT != 0,
            ..call.immediate()
        };
        Ok((access, std::iter::once(image).chain(coordinates.iter().copied()).collect()))
    }
}

/// The mask's lowest channels, up to `count` of them.
fn first_channels(mut mask: u8, count: u32) -> u8 {
    while mask.count_ones() > count {
        mask ^= 1 << mask.ilog2();
    }
    mask
}

/// The words that hold some channels.
fn words(channels: u32, access: ImageAccess) -> u32 {
    if access.half { channels.div_ceil(2) } else { channels }
}

fn load(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let Ty::Plain(data) = reader.types.field(call.result, 0).map_or(call.result, |field| field.ty)
    else {
        return Err(wrong_result());
    };
    let (mut access, operands) = reader.image_access(call, call.arguments, data)?;
    let has_status = access.tfe || access.lwe;
    if access.mask == 0 && call.result == Ty::Plain(data) {
        return Ok(reader.undef(data).into());
    }
    // Only one channel in a result of four lanes, or all of them, fits the form that came later.
    let fits_samples = data.lanes() == 4 && matches!(access.mask.count_ones(), 1 | 4);
    if access.fetch == Fetch::Samples && !fits_samples {
        access.fetch = Fetch::SamplesX;
    }
    access.mask = first_channels(access.mask.max(1), data.lanes());
    let channels = if access.fetch == Fetch::Samples { 4 } else { access.mask.count_ones() };
    let data_words = words(channels, access);
    let ty = Type::I32.by(data_words + u32::from(has_status)).ok_or_else(wrong_result)?;
    let loaded = reader.emit_with(Opcode::ImageLoad, access, ty, &operands);

    let texel = reader.with_lane_count(loaded, data_words);
    let lanes = data.by(data_words * 32 / data.lane_bits()).ok_or_else(wrong_result)?;
    let texel = reader.bitcast(texel, lanes);
    let texel = reader.with_lane_count(texel, data.lanes());
    if call.result == Ty::Plain(data) {
        return Ok(texel.into());
    }
    let status = if has_status { reader.lane(loaded, data_words) } else { reader.undef(Type::I32) };
    reader.aggregate(&[texel, status])
}

fn store(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [texel, ref arguments @ ..] = *call.arguments else { return Err(call.wrong_count()) };
    let data = reader.type_of(texel);
    let (access, mut operands) = reader.image_access(call, arguments, data)?;
    let data_words = words(access.mask.count_ones(), access);
    // A mask with no channel writes nothing.
    let Some(ty) = Type::I32.by(data_words) else { return Ok(Local::Nothing) };
    let padded = reader.with_lane_count(texel, data_words * 32 / data.lane_bits());
    operands.insert(1, reader.bitcast(padded, ty));
    Ok(reader.emit_with(Opcode::ImageStore, access, Type::VOID, &operands).into())
}
